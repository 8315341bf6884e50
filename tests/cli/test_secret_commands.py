"""`sbx secret`, `sbx settings` and `sbx env`."""

import json
import os
import pty
import re
import stat
from contextlib import suppress
from pathlib import Path

import pytest

from sbx.credentials import services
from sbx.credentials.aws import keys as secrets_aws
from sbx.policy.errors import SbxError
from sbx.store.variable_names import CA_VARIABLES
from support.programs import BIN, Process
from support.waiting import eventually

pytestmark = pytest.mark.slow

REAL = "real-key-4f9a1c77"
CUSTOM = ("secret", "set-custom", "--host", "origin.test", "--env", "API_KEY")


def stored(sbx):
    return sorted(path.read_text() for path in (sbx.home / "secrets" / "values").glob("*"))


def holders(folder, value):
    return [path for path in folder.rglob("*") if path.is_file() and value.encode() in path.read_bytes()]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_with_no_keyring_a_secret_goes_to_one_private_file(sbx):
    assert "in a file that only you can read" in sbx("secret", "set", "anthropic", input=f"{REAL}\r\n").stdout
    (file,) = holders(sbx.folder, REAL)
    assert (file.read_text(), mode(file), mode(file.parent)) == (REAL, 0o600, 0o700)
    shown = sbx("secret", "ls").stdout + sbx("secret", "ls", "--json").stdout + sbx("env").stdout
    assert ("(stored in file)" in shown, REAL in shown) == (True, False)
    sbx("secret", "set", "anthropic", "-t", "second-key")
    assert stored(sbx) == ["second-key"]
    sbx("secret", "rm", "anthropic")
    assert (stored(sbx), "ANTHROPIC_API_KEY" in sbx.json("env")) == ([], False)


def test_a_service_that_trades_its_key_for_real_tokens_is_stored_with_a_warning(sbx):
    warned = sbx("secret", "set", "Cursor", input=REAL).stderr
    assert warned.startswith("warning: Cursor trades this key for real access and refresh tokens")
    assert (stored(sbx), sbx("secret", "set", "groq", input=REAL).stderr) == ([REAL], "")


def test_a_secret_in_the_keyring_is_injected_unless_that_is_locked(sbx, tls_origin, authority, tmp_path):
    (ring := tmp_path / "ring").mkdir()
    sbx.env |= {"PYTHON_KEYRING_BACKEND": "support.file_keyring.FileKeyring", "KEYRING_FOLDER": str(ring)}
    sbx.env["PYTHONPATH"] = str(Path(__file__).parents[1])
    assert "in the OS keyring" in sbx(*CUSTOM, input=REAL).stdout
    assert "(stored in keyring)" in sbx("secret", "ls").stdout
    sbx.write_policy(allow=["origin.test", "localhost"])
    variables = sbx.start("--upstream-ca", authority.file).json("env")

    def fetch():
        return sbx.curl(tls_origin.url(), "-H", f"X-Key: {variables['API_KEY']}", env=variables).stdout

    ring.rename(tmp_path / "locked")
    assert ("unlock the keyring" in fetch(), tls_origin.requests) == (True, [])
    (tmp_path / "locked").rename(ring)
    eventually(lambda: fetch() == "hello")
    assert [request.headers["X-Key"] for request in tls_origin.requests] == [REAL]
    assert [path.parent for path in holders(sbx.folder, REAL)] == [ring]
    sbx("secret", "rm", "--env", "API_KEY")
    assert list(ring.iterdir()) == []


@pytest.mark.parametrize("storage", ["keyring", "file"])
@pytest.mark.parametrize(
    ("command", "status"),
    [
        (("secret", "rm", "openai", "--sandbox", "box"), 1),
        (("secret", "rm", "--all", "--force"), 1),
        (("rm", "box", "--force"), 1),
        (("secret", "set", "openai", "--sandbox", "box", "--command", "echo second-key"), 0),
    ],
    ids=["rm", "rm-all", "sandbox-rm", "replace"],
)
def test_a_value_that_cannot_be_deleted_is_reported_and_goes_out_of_use(sbx, tmp_path, storage, command, status):
    (ring := tmp_path / "ring").mkdir()
    if storage == "keyring":
        sbx.env |= {"PYTHON_KEYRING_BACKEND": "support.file_keyring.FileKeyring", "KEYRING_FOLDER": str(ring)}
        sbx.env["PYTHONPATH"] = str(Path(__file__).parents[1])
    sbx("create", "box")
    sbx("secret", "set", "openai", "--sandbox", "box", input=REAL)
    (entry,) = holders(sbx.folder, REAL)
    if storage == "keyring":
        ring.rename(tmp_path / "locked")
    else:
        # Not even root can unlink a folder.
        entry.unlink()
        entry.mkdir()
    done = sbx(*command, check=False)
    assert done.returncode == status
    assert "value of openai could not be deleted" in done.stderr
    assert entry.name in done.stderr
    assert REAL not in done.stdout + done.stderr
    assert entry.name not in (sbx.home / "secrets" / "index.json").read_text()


def test_rm_goes_on_after_a_sandbox_that_fails(sbx):
    for name in ("stuck", "newer", "plain"):
        sbx("create", name, "--deny-network", "a.test")
    sbx("secret", "set", "openai", "--sandbox", "stuck", input=REAL)
    (entry,) = holders(sbx.folder, REAL)
    entry.unlink()
    entry.mkdir()
    sbx("secret", "set", "openai", "--sandbox", "plain", input=REAL)
    record = sbx.home / "sandboxes" / "newer.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 2}))
    done = sbx("rm", "stuck", "newer", "plain", check=False)
    assert (done.returncode, done.stdout) == (1, "Removed sandbox stuck\nRemoved sandbox plain\n")
    assert re.findall(r"error: sandbox (\w+):", done.stderr) == ["stuck", "newer"]
    assert list(record.parent.glob("*.json")) == [record]
    assert [path.name for path in (sbx.home / "policies").glob("sandbox-*")] == ["sandbox-newer.toml"]
    assert not holders(sbx.folder, REAL)


@pytest.mark.parametrize(("service", "answers"), [("openai", [REAL]), ("aws", ["AKIATYPED", "typed/secret"])])
def test_a_prompt_does_not_show_what_is_typed(sbx, service, answers):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shown = b""
    with Process([BIN / "sbx", "secret", "set", service], env=sbx.env, start_new_session=True, **streams):
        os.close(theirs)
        for asked, answer in enumerate(answers):
            while shown.count(b": ") <= asked:
                shown += os.read(ours, 4096)
            os.write(ours, f"{answer}\n".encode())
        with suppress(OSError):
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    assert stored(sbx) == [":".join(answers)]
    assert not [answer for answer in answers if answer.encode() in shown]


def test_a_command_is_tried_at_once_and_its_output_is_not_kept(sbx, tmp_path):
    (tmp_path / "token").write_text(REAL)
    sbx("secret", "set", "github", "--command", f"cat {tmp_path}/token", "--refresh", "10m")
    assert "(from command, every 10m)" in sbx("secret", "ls").stdout
    assert holders(sbx.home, REAL) == []
    failing = ("secret", "set", "xai", "--command", f"cat {tmp_path}/token >&2; exit 4")
    quiet, loud = sbx(*failing, check=False), sbx(*failing, "--show-error", check=False)
    assert (quiet.returncode, "status 4" in quiet.stderr) == (1, True)
    assert (REAL in quiet.stderr, REAL in loud.stderr) == (False, True)
    assert [entry["name"] for entry in sbx.json("secret", "ls")["secrets"]] == ["github"]


def test_a_new_value_keeps_the_placeholder_unless_another_form_is_asked_for(sbx):
    def placeholder(*options):
        sbx(*CUSTOM, *options, input=REAL)
        return sbx.json("env")["API_KEY"]

    first = placeholder("--placeholder", "sk-{rand}")
    assert [placeholder("--placeholder", "sk-{rand}"), placeholder()] == [first, first]
    assert re.fullmatch("pk-[0-9a-f]{16}", placeholder("--placeholder", "pk-{rand}"))


def test_likely_slips_are_warned_of(sbx):
    assert "in quotes" in sbx("secret", "set", "github", "--host", "git.test", input=f'"{REAL}"').stderr
    assert "no longer goes to git.test" in sbx("secret", "set", "github", input=REAL).stderr
    assert sbx("secret", "set", "github", input=REAL).stderr == ""


def test_a_variable_names_its_custom_secret_or_else_its_service(sbx):
    sbx("secret", "set", "github", input=REAL)
    sbx(*CUSTOM, "--env", "GH_TOKEN", input=REAL)
    assert [sbx("secret", "rm", "GH_TOKEN").stdout.split()[1] for _ in range(2)] == ["GH_TOKEN", "github"]


def test_scopes(sbx):
    def scopes(*options):
        listed = sbx.json("secret", "ls", *options)
        return [(entry["name"], entry["scope"]) for entry in listed["secrets"] + listed["custom_secrets"]]

    sbx("create", "build")
    sbx("secret", "set", "openai", input="for-all")
    sbx("secret", "set", "openai", "--sandbox", "build", input="for-build")
    sbx(*CUSTOM, "--sandbox", "build", "--placeholder", "sk-{rand}", input="custom")
    assert scopes("--sandbox", "build") == [("openai", "sandbox:build"), ("API_KEY", "sandbox:build")]
    assert scopes("-g") == [("openai", "global")]
    assert (sbx.json("env", "build")["API_KEY"][:3], "API_KEY" in sbx.json("env")) == ("sk-", False)
    sbx("rm", "build")
    assert (scopes(), stored(sbx)) == ([("openai", "global")], ["for-all"])
    sbx("secret", "rm", "--all", "-f")
    assert (scopes(), stored(sbx)) == ([], [])


@pytest.mark.parametrize(
    ("arguments", "value", "cause"),
    [
        (("secret", "set", REAL), "x", "not a known service"),
        (("secret", "set", "openai"), "\n", "empty"),
        (("secret", "set", "openai"), f"{REAL}\nmore", "line break"),
        (("secret", "set", "openai"), REAL * 2000, "larger than"),
        (("secret", "set", "openai"), services.get("openai").placeholder, "is the placeholder"),
        (("secret", "set", "openai", "--sandbox", "missing"), REAL, "missing"),
        (("secret", "set", "openai", "-t", REAL, "--command", "true"), "", "only one of"),
        (("secret", "set", "openai", REAL), "", "too many"),
        ((*CUSTOM, REAL), "", "too many"),
        (("secret", "set", "openai"), f"OPENAI_API_KEY={REAL}", "value alone"),
        (CUSTOM, f"export API_KEY={REAL}", "value alone"),
        ((*CUSTOM, "--command", f"echo {services.get('github').placeholder}"), "", "is the placeholder"),
        (("secret", "set", "aws"), REAL, "access key id"),
        (("secret", "set", "aws"), f"AKIA1:{secrets_aws.PLACEHOLDER_SECRET_KEY}", "is the placeholder"),
        (("secret", "set", "aws"), f"AccessKeyId=A\nSecretAccessKey={REAL}\nExpiration=2001-01-01", "expired"),
        ((*CUSTOM, "--host", f"https://me:{REAL}@api.test/v1?key={REAL}"), REAL, "only a whole host"),
        (("settings", "set", "wire.kubernetes_servers", "https://k8s.test/clusters/one"), "", "only a whole host"),
        ((*CUSTOM, "--header", "Host"), REAL, "no secret is put"),
        (("secret", "ls", "--sandbox", "missing"), "", "missing"),
        ((*CUSTOM, "--host", "**"), REAL, "too wide"),
        ((*CUSTOM, "--host", "*.co.uk"), REAL, "too wide"),
        ((*CUSTOM, "--host", "*.github.io"), REAL, "too wide"),
        ((*CUSTOM, "--host", "**.amazonaws.com"), REAL, "too wide"),
        ((*CUSTOM, "--host", "10.0.0.0/8"), REAL, "too wide"),
        ((*CUSTOM, "--env", f"KEY={REAL}"), REAL, "not a variable"),
        ((*CUSTOM, "--env", "https_proxy"), REAL, "another use"),
        ((*CUSTOM, "--header", f"X-Key: {REAL}"), REAL, "name alone"),
        (("secret", "rm", "openai"), "", "no such secret"),
        (("settings", "set", "wire.decript", "always"), "", "wire.decrypt"),
        (("settings", "set", "wire.decrypt", "sometimes"), "", "cannot be"),
    ],
    ids=lambda value: " ".join(value[-2:]) if isinstance(value, tuple) else value[:12],
)
def test_bad_input_is_explained_without_quoting_a_secret(sbx, arguments, value, cause):
    done = sbx(*arguments, input=value, check=False)
    assert (done.returncode > 0, done.stdout, stored(sbx)) == (True, "", [])
    assert ("error: " in done.stderr, cause in done.stderr, REAL in done.stderr) == (True, True, False), done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "AKIA1:se/cr+et:tok=",
        json.dumps({"Version": 1, "AccessKeyId": "AKIA1", "SecretAccessKey": "se/cr+et", "SessionToken": "tok="}),
        json.dumps({"Credentials": {"AccessKeyId": "AKIA1", "SecretAccessKey": "se/cr+et", "SessionToken": "tok="}}),
        "export AWS_ACCESS_KEY_ID=AKIA1\nexport AWS_SECRET_ACCESS_KEY='se/cr+et'\nexport AWS_SESSION_TOKEN=tok=",
        "[dev]\r\naws_access_key_id = AKIA1\r\naws_secret_access_key = se/cr+et\r\naws_session_token = tok=",
    ],
    ids=["colons", "process", "sts", "exports", "profile"],
)
def test_aws_keys_are_read_in_each_form_that_aws_s_tools_print(text):
    assert tuple(secrets_aws.parse_keys(text)) == ("AKIA1", "se/cr+et", "tok=", None)


def test_aws_keys_are_read_from_the_console_s_file(sbx):
    sbx("secret", "set", "aws", input="\ufeffAccess key ID,Secret access key\r\nAKIA1,se/cr+et\r\n")
    assert tuple(secrets_aws.parse_keys(*stored(sbx))) == ("AKIA1", "se/cr+et", "", None)


def test_the_keys_of_two_profiles_are_not_mixed_up():
    with pytest.raises(SbxError, match="several profiles"):
        secrets_aws.parse_keys("[a]\naws_access_key_id=A\naws_secret_access_key=B\n[b]\naws_access_key_id=C")


def test_a_shell_that_evaluates_sbx_env_gets_what_the_json_holds(sbx):
    sbx("secret", "set", "github", input=REAL)
    sbx("secret", "set", "aws", input="AKIA1:secret")
    variables, inherited = sbx.json("env"), {"AWS_SESSION_TOKEN": REAL, "GH_TOKEN": REAL}
    printed = sbx.run("sh", "-c", 'eval "$(sbx env)"; env', env=inherited).stdout
    assert {f"{name}={value}" for name, value in variables.items()} <= set(printed.splitlines())
    assert REAL not in printed
    (bundle,) = {variables[name] for name in CA_VARIABLES}
    assert (sbx.home / "ca" / "ca.pem").read_text() in Path(bundle).read_text()
    assert ("PRIVATE KEY" in Path(bundle).read_text(), mode(sbx.home / "ca" / "ca-key.pem")) == (False, 0o600)


def test_settings_keep_their_comments_and_a_mistake_is_reported_with_its_line(sbx):
    sbx("settings", "set", "wire.kubernetes_servers", "K8s.Example.test:6443, 10.0.0.1")
    file = sbx.home / "settings.toml"
    file.write_text(f"# mine\n{file.read_text()}")
    sbx("settings", "set", "wire.decrypt", "always")
    values = sbx.json("settings", "ls")
    assert (values["wire.kubernetes_servers"], values["wire.decrypt"]) == (
        ["k8s.example.test:6443", "10.0.0.1"],
        "always",
    )
    sbx("settings", "unset", "wire.decrypt")
    assert (sbx.json("settings", "ls")["wire.decrypt"], file.read_text()[:7]) == ("run", "# mine\n")
    file.write_text('[wire]\ndecrypt = "alway"\n')
    assert "settings.toml:2" in sbx("settings", "ls", check=False).stderr
