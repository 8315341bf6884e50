"""Record what a release stores, answers and offers, for the tests in tests/released.

    .venv/bin/python tools/record_release.py RELEASED_VENV/bin tests/released/COMMIT

It uses the release's installed programs as a user would, in a temporary home and with servers on loopback. The release
needs its `aws` and `otel` extras, and the machine must be able to `sbx run`. tests/released/recording.py describes the
result. A recording is a promise: never edit one to make a test pass.
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import sqlite3
import sys
import tempfile
import time
import tomllib
from contextlib import ExitStack, closing
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from released.comparing import LIVE_QUESTIONS, key_paths
from released.machine import AGENT_SETTINGS, AWS_KEYS, Machine
from released.recording import CA_KEY, LOG, private_key_file, stored_name

from support.waiting import eventually

# The files that the user writes by hand.
USER_FILES = {
    "state/policies/reviewers.toml": """\
# For sandboxes that review code.
version = 1
name = "reviewers"
applies_to = "profile:review"

[[network]]
id = "review-hosts"
name = "Review tools"
description = "Where reviews are kept"
decision = "allow"
resources = ["reviews.example.test:443"]

[[rules]]
id = "no_releases"
description = "Releases are made by CI"
action = "block"
severity = "high"
command = ["deploy-site"]
requires_any = ["--live"]
unless = ["--dry-run"]
api = ["aws:cloudfront:Update*"]
safer = "add --dry-run"
match = ["deploy-site --live"]
not_match = ["deploy-site --live --dry-run"]
""",
    "home/kit/spec.yaml": """\
schemaVersion: "2"
kind: mixin
name: notes
permissions:
  network:
    allow: ["notes.origin.test", "*.cdn.example.test"]
    deny: ["ads.cdn.example.test"]
credentials:
  - service: notes
    apiKey:
      name: NOTES_KEY
      proxyManaged: true
      inject:
        - {domain: notes.origin.test, header: X-Notes-Key, format: "%s"}
""",
    "home/src/app/README": "A workspace.\n",
    "home/src/vendor/README": "A read-only workspace.\n",
    "home/printed.txt": "example-from-command\n",
}

ORG_POLICY = """\
version = 1
name = "base"

[[network]]
id = "org-hosts"
decision = "allow"
resources = ["org.example.test", "localhost"]

[[network]]
id = "org-denied"
decision = "deny"
resources = ["banned.example.test"]

[[filesystem]]
id = "org-folders"
decision = "allow"
resources = ["~/src/**"]

[[rules]]
id = "org_no_rollback"
action = "block"
command = ["helm", "rollback"]
"""

SETUP = """
sbx policy allow network 'origin.test,*.origin.test,localhost'
sbx policy deny network denied.origin.test,192.0.2.0/24
sbx policy allow network bounded.test --method GET --path '/v1/**'
sbx policy deny network api.example.test --method DELETE --path '/v1/**'
sbx policy allow network api.example.test
sbx policy deny filesystem '~/src/vendor/**' --write
sbx policy deny filesystem '**/.env'
sbx policy deny command 'npm publish'
sbx policy allow command 'kubectl delete pod'
sbx policy ask command 'helm upgrade'
sbx policy ask command 'aws ec2 stop-instances'
sbx settings set browser.enabled false
sbx settings set wire.decrypt always
sbx settings set wire.aws_endpoints aws.origin.test
sbx settings set wire.kubernetes_servers cluster.origin.test:6443
sbx create build --workspace home/src/app --workspace home/src/vendor:ro \
    --kit home/kit --kit-secret notes=notes.origin.test
sbx create review --profile review --source 127.0.0.9/32
sbx create trial --audit
sbx policy allow network build.test --sandbox build
sbx policy deny command 'helm install' --sandbox build
sbx secret set github --host github.origin.test --value example-in-keyring
sbx secret set notes --sandbox build --value example-for-kit
sbx secret set-custom --host command.origin.test --env COMMAND_KEY --command 'cat ~/printed.txt' --refresh 5m
safebox setup --tool helm
"""

# With no keyring, the release keeps these in files.
SETUP_WITHOUT_KEYRING = f"""
sbx secret set aws --host aws.origin.test --value {AWS_KEYS}
sbx secret set-custom --host custom.origin.test --env CUSTOM_KEY --header X-Key --placeholder key-{{rand}} \
    --value example-in-file
sbx secret set-custom --host custom.origin.test --env CUSTOM_KEY --header X-Key --sandbox review \
    --value example-for-review
"""

QUESTIONS = """
sbx ls
sbx settings ls
sbx secret ls
sbx secret ls --sandbox build
sbx policy ls --include-inactive
sbx policy inspect reviewers
sbx policy inspect review-hosts
sbx policy profile ls
sbx policy log
sbx policy log --events
sbx policy approval ls
sbx policy approval ls --granted
sbx org status
sbx daemon status
sbx policy check network github.com
sbx policy check network denied.origin.test
sbx policy check network 192.0.2.7:22
sbx policy check network build.test --sandbox build
sbx policy check network build.test
sbx policy check network a.cdn.example.test --sandbox build
sbx policy check network ads.cdn.example.test --sandbox build
sbx policy check network reviews.example.test --sandbox review
sbx policy check network unlisted.example.test --sandbox trial
sbx policy check http https://bounded.test/v1/items
sbx policy check http https://bounded.test/v2/items
sbx policy check http https://api.example.test/v1/items --method DELETE
sbx policy check filesystem home/src/vendor/README --read
sbx policy check filesystem home/src/vendor/README --write
sbx policy check filesystem home/src/app/.env --read
sbx policy check command 'helm install app' --sandbox build
sbx policy check command 'deploy-site --live' --sandbox review
sbx policy check command 'deploy-site --live --dry-run' --sandbox review
safebox check 'npm publish'
safebox check 'kubectl delete pod web'
safebox check 'helm upgrade app'
safebox check 'env terraform destroy'
"""

QUESTIONS_WHEN_ENROLLED = """
sbx org status
sbx policy ls --include-inactive --type network
sbx policy check network org.example.test
sbx policy check network banned.example.test
sbx policy check network origin.test
sbx policy check filesystem home/src/app
safebox check 'helm rollback app'
safebox check 'npm publish'
"""

# What the release makes again when it is needed, and which holds this machine's roots, paths or process ids.
NOT_KEPT = re.compile(r"state/(run/.|ca/bundle|log\.db-)|.*__pycache__")


def run_lines(machine: Machine, lines: str, **variables: str) -> None:
    for line in lines.strip().splitlines():
        program, *arguments = shlex.split(line)
        machine.run(machine.programs / program, *arguments, env=variables)


def set_up(machine: Machine) -> None:
    machine("policy", "init", "balanced")
    for name, text in USER_FILES.items():
        (machine.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (machine.folder / name).write_text(text)
    run_lines(machine, SETUP)
    run_lines(machine, SETUP_WITHOUT_KEYRING, PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring")
    run_lines(machine, "safebox setup " + " ".join(f"--agent {agent}" for agent in AGENT_SETTINGS))
    listeners = ("--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0", "--dns", "127.0.0.1:0")
    upstream = ("--resolver", machine.resolver.address, "--upstream-ca", machine.authority.file)
    machine("daemon", "install", *listeners, *upstream, env=machine.collector.env)


def use_the_proxy(machine: Machine) -> None:
    """Fill the log with network, API and mount rows, and have them exported."""
    origin = machine.origin
    machine.start_service()
    assert machine.fetch("default", origin.url("/items")) == 200
    assert machine.fetch("build", origin.url(host="build.test")) == 200
    assert machine.fetch("trial", origin.url(host="audited.test")) == 200
    assert machine.fetch("build", machine.tls_origin.url(host="custom.origin.test")) == 200
    for host in ("denied.origin.test", "waiting.test", "waiting.test"):
        assert machine.fetch("build", f"https://{host}/") == 403
    for host in ("once.test", "timed.test", "always.test"):
        assert machine.fetch("build", origin.url(host=host)) == 403
    assert machine.fetch("build", origin.url("/files", "bounded.test"), "-X", "PROPFIND") == 403
    assert machine.call_ec2("build", "TerminateInstances") == 403
    machine("run", "--name", "build", "--", "true", cwd=machine.folder / "home/src/app")
    eventually(lambda: len(machine.collector.records) == len(machine.events()), 60)
    machine.stop()


def respond(machine: Machine, title: str, *answer: str) -> None:
    (request,) = (one for one in machine.json("policy", "approval", "ls")["approvals"] if title in one["title"])
    machine("policy", "approval", "respond", request["id"], *answer)


def use_the_guard_and_approve(machine: Machine) -> None:
    """The daemon is down, so these rows are left for the next export."""
    assert machine.shim("terraform plan") == (0, True)
    assert machine.shim("terraform destroy") == (1, False)
    for name in ("waiting", "once", "timed", "standing"):
        assert machine.shim(f"helm upgrade {name}") == (1, False)
    respond(machine, "once.test", "--once")
    respond(machine, "timed.test", "--for", "2h")
    respond(machine, "always.test", "--always")
    respond(machine, "PROPFIND", "--always")
    respond(machine, "upgrade once", "--once")
    respond(machine, "upgrade timed", "--for", "2h")
    respond(machine, "upgrade standing", "--always")
    # The hook spends this approval, and leaves one pass for the shim and one for the command's API calls.
    assert machine.hook("codex", "aws ec2 stop-instances")
    respond(machine, "stop-instances", "--once")
    assert machine.hook("codex", "aws ec2 stop-instances") is None


def enrol(machine: Machine) -> None:
    """Join an organisation, which then publishes a newer bundle that the machine has not pulled."""
    (machine.folder / "base.toml").write_text(ORG_POLICY)
    (key,) = set(re.findall(r"ed25519:[0-9a-f]{64}", machine("org", "keygen", "acme.key").stdout))
    publish = "sbx org publish base.toml --name acme --key acme.key --support-message 'Ask the platform team' --out"
    run_lines(machine, f"{publish} site/acme.bundle")
    machine("org", "join", machine.folder / "site/acme.bundle", "--key", key)
    (machine.folder / "base.toml").write_text(ORG_POLICY.replace("org.example.test", "newer.example.test"))
    run_lines(machine, f"{publish} site/newer.bundle")


def dump_log(path: Path) -> str:
    """SQL that builds the log again. sqlite3's own dump leaves out the pragmas, and respells the times."""
    with closing(sqlite3.connect(path)) as database:
        pragmas = ("journal_mode", "user_version")
        lines = [f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]}" for name in pragmas]
        schema = database.execute("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL").fetchall()
        lines += ["BEGIN", *(sql for _, name, sql in schema if name != "sqlite_sequence")]
        for table in (name for kind, name, _ in schema if kind == "table"):
            if table == "sqlite_sequence":
                lines.append("DELETE FROM sqlite_sequence")
            for row in database.execute(f"SELECT * FROM {table}"):
                lines.append(f"INSERT INTO {table} VALUES ({', '.join(map(sql_literal, row))})")
    return "".join(f"{line};\n" for line in [*lines, "COMMIT"])


def sql_literal(value: str | float) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value)


class Recorder:
    """Writes a machine's files and answers to a folder, with markers in place of what is particular to this run."""

    def __init__(self, machine: Machine, folder: Path) -> None:
        self._machine, self._folder = machine, folder
        self._markers = machine.markers()
        for path in (machine.home / "sandboxes").glob("*.json"):
            self._markers[f"{{{{token-{path.stem}}}}}"] = json.loads(path.read_text())["token"]

    def write(self, name: str, text: str) -> None:
        for marker, value in self._markers.items():
            text = text.replace(value, marker)
        assert "PRIVATE KEY" not in text, name
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / name).write_text(text)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, json.dumps(value, indent=1) + "\n")

    def write_lines(self, name: str, entries: dict[str, object]) -> None:
        """A JSON object with a line for each entry."""
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        self.write(name, "{\n" + ",\n".join(lines) + "\n}\n")

    def write_part(self, part: str, *folders: str) -> None:
        root, modes = self._machine.folder, {}
        for path in sorted(path for folder in folders for path in (root / folder, *(root / folder).rglob("*"))):
            name = f"{path.relative_to(root)}/" if path.is_dir() else str(path.relative_to(root))
            if NOT_KEPT.match(name):
                continue
            modes[name] = f"{path.stat().st_mode & 0o777:o}"
            if name == CA_KEY:
                assert path.read_bytes() == private_key_file(load_pem_private_key(path.read_bytes(), None))
            elif not path.is_dir():
                self.write(f"{part}/{stored_name(name)}", dump_log(path) if name == LOG else path.read_text())
        self.write_json(f"{part}.modes.json", modes)

    def write_answers(self, part: str, questions: str) -> None:
        answers = {question: self._machine.answer(question) for question in questions.strip().splitlines()}
        self.write_lines(f"{part}.answers.json", answers)


def key_paths_of_reports(machine: Machine) -> dict[str, list[str]]:
    """The keys of the reports whose values depend on the machine."""
    return {question: sorted(key_paths(machine.answer(question)["json"])) for question in LIVE_QUESTIONS}


def shipped_rules(machine: Machine) -> dict[str, object]:
    """The id of each shipped command rule, with one of its own examples that it decides. Nothing is run."""
    found: dict[str, object] = {}
    for pack in sorted(Path(machine.markers()["{{package}}"], "config", "commands").glob("*.toml")):
        for rule in tomllib.loads(pack.read_text()).get("rules", []):
            for example in rule.get("match", []):
                if machine.answer(f"safebox check {shlex.quote(example)}")["json"]["rule_id"] == rule["id"]:
                    found[rule["id"]] = example
                    break
            else:
                print(f"note: no example of {rule['id']} stands on its own, so the id is not recorded")
    return found


def record(machine: Machine, folder: Path) -> None:
    rules = shipped_rules(machine)
    set_up(machine)
    use_the_proxy(machine)
    exported = list(machine.collector.records)
    use_the_guard_and_approve(machine)
    recorded_at = int(time.time())

    recorder = Recorder(machine, folder)
    recorder.write_part("local", "home", "keyring", "state")
    waiting = machine.json("policy", "approval", "ls")["approvals"][0]["id"]
    recorder.write_answers("local", f"sbx policy approval inspect {waiting}{QUESTIONS}")
    recorder.write_lines("rules.json", rules)
    surface = machine.surface()
    recorder.write_lines("commands.json", surface.pop("commands"))
    recorder.write_json("python.json", surface)
    commands = ("terraform plan", "terraform destroy", "helm upgrade unapproved")
    replies = {agent: {command: machine.hook(agent, command) for command in commands} for agent in AGENT_SETTINGS}
    recorder.write_json("hook-replies.json", replies)

    enrol(machine)
    recorder.write_part("enrolled", "state/org", "site")
    recorder.write_answers("enrolled", QUESTIONS_WHEN_ENROLLED)
    machine.start_service()
    release = {
        "recorded_at": recorded_at,
        "exported_events": len(exported),
        "log_id": exported[0]["log.record.uid"].partition("-")[0],
        "otlp_attributes": sorted({name for record in exported for name in record} - {"record"}),
        "metrics": machine.metric_names(),
        "report_keys": key_paths_of_reports(machine),
        "variables": {
            name: value.replace(f":{machine.port}", ":{{proxy-port}}")
            for name, value in machine.variables("build").items()
        },
    }
    recorder.write_json("release.json", release)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", type=Path, help="the folder of the release's sbx, safebox and python")
    parser.add_argument("recording", type=Path, help="the folder to make")
    options = parser.parse_args()
    if options.recording.exists():
        parser.error(f"{options.recording} exists; a recording is never written over")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        record(Machine(folder, stack, options.programs.absolute()), options.recording)


if __name__ == "__main__":
    main()
