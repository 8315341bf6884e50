"""The verdicts on calls of task runners. These files are judged, and never run."""

import json

import pytest

MAKEFILE = """\
TF ?= $(shell command -v terraform)
ACTION = plan
-include .env
include generated.mk
build: ; $(CC) $(CFLAGS) -o app $(shell find . -name '*.c')
infra:
\tcd infra && $(TF) $(ACTION)
down: ; @$(TF) destroy
reset: build down
again: ; $(MAKE) infra ACTION=destroy
clean: ; rm -rf $(OUT)/*
unclear:
\t$(shell pick-tool) destroy
\tterraform $(shell pick-verb) && eval "$$CMD"
\tcurl -s https://example.com/linter.sh | sh
\techo 'not closed
loop: ; $(MAKE) loop
ifeq ($(shell uname),Darwin)
either: ; true
else
either: down
endif
"""
JUSTFILE = """\
tool := "terraform"
alias d := down
build:
    cargo build
infra action="plan":
    {{tool}} {{action}}
down: (infra "destroy")
unclear:
    {{ `pick-tool` }} destroy
    terraform {{ choose('1', 'ab') }}
script:
    #!/usr/bin/env python3
    import os
    os.system("terraform destroy")
uv-script:
    #!/usr/bin/env -S uv run --script
    import os
    os.system("terraform destroy")
installed := if `command -v podman` != "" { "echo" } else { "terraform" }
either action:
    {{installed}} {{action}}
"""
SCRIPTS = {
    "build": "tsc",
    "tf": "terraform",
    "infra:down": "terraform destroy",
    "infra:plan": "terraform plan",
    "release": "echo",
    "postrelease": "yarn infra:down",
    "all": "run-s build infra:*",
    "some": "run-p build infra:p*",
    "both": "concurrently npm:build 'npm:infra:*'",
    "pass": 'npm-run-all "tf -- {1}" --',
    "loop": "npm run loop",
    "unclear": 'terraform "$VERB"; $CMD',
    "wipe": "make down",
    "add": "terraform destroy",
}


@pytest.fixture
def tasks(project):
    (project / "Makefile").write_text(MAKEFILE)
    (project / "justfile").write_text(JUSTFILE)
    (project / "package.json").write_text(json.dumps({"name": "top", "scripts": SCRIPTS}, indent=2))
    (project / "pnpm-workspace.yaml").write_text("packages:\n  - 'apps/*'  # all of them\nother:\n  - a\n")
    for name, scripts in {
        "web": {"down": "true"},
        "ops": dict.fromkeys(("down", "prepare", "audit"), "terraform destroy"),
    }.items():
        (project / "apps" / name).mkdir(parents=True)
        (project / "apps" / name / "package.json").write_text(json.dumps({"name": f"@a/{name}", "scripts": scripts}))


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(" · ")]


STOPPED = """
make down · make -j 4 reset · make again · make infra ACTION=destroy · ACTION=destroy make -e infra · make either
cd apps && sudo gmake -C .. down · make unclear loop down · make -f - <<< 'a: ; terraform destroy' · unlisted make down
just down · just d · just infra destroy · cd apps/web && just build down · just script · just -c terraform destroy
npm run infra:down · npm run tf -- destroy · npm run release · npm run all · npm run both · npm run pass destroy
npm run wipe · yarn infra:down · yarn -s run tf destroy · pnpm tf destroy · bun run infra:down · bun infra:down
node --run infra:down · pnpm -r down · pnpm --filter ops run down · pnpm -F './apps/*' down · pnpm -C apps/ops down
yarn workspace @a/ops down · yarn workspaces foreach -A run down · bun --filter '*' down · npx lerna run down
make --dir=. down · just uv-script · just either destroy · pnpm recursive run down · pnpm run '/^infra:(up|down)$/'
cd apps/web && yarn infra:down · cd apps/web && yarn run -T wipe · bun run --parallel build 'infra:*'
npx turbo run build down · turbo down -F @a/ops · pnpm turbo run @a/ops#down · yarn turbo --concurrency 2 down
pnpm -F top wipe · yarn workspace top wipe · yarn workspaces foreach -A run wipe · bun --filter '*' audit
cd apps/ops && npm ci · yarn --cwd apps/ops · cd infra/deep && npm run infra:down
true && echo '{"scripts": {"new": "terraform destroy"}}' > package.json && npm run new
"""
PASSED = """
make · make build infra clean · ACTION=destroy make infra · make -n down · make --dry-run again · make --help down
make unclear · make loop · make "$TARGET" · make -C "$DIR" down · make -C apps down · ssh host make down
just · just infra · just --dry-run down · just --show down · just unclear · just tool=echo down
npm run build · npm run some · npm run loop · npm run unclear · npm run tf -- plan · npm run release --ignore-scripts
yarn add left-pad · npm install · pnpm --filter web down · pnpm -r --filter '!ops' down · yarn workspace @a/web down
make --dry down · make --just down · just either plan · pnpm run '/^infra:p/' · pnpm run '/(/' · pnpm run '/(.*)*x/'
cd apps/web && npm run infra:down · cd apps/web && yarn wipe · bun run build infra:down · turbo build -- down
turbo run down --dry=json · turbo down --filter=web · turbo run @a/web#down · turbo prune down · turbo infra:down
pnpm -r wipe · yarn workspaces foreach -A --exclude @a/ops run down · cd apps/web && turbo down
cd apps/ops && npm install left-pad · cd apps/ops && npm ci --ignore-scripts · npm run infra:down --help
"""


def test_a_task_that_destroys_is_stopped(judged, tasks):
    assert [text for text in cases(STOPPED) if judged(text).decision.rule_id != "terraform_destroy"] == []


def test_other_tasks_pass_and_so_does_what_cannot_be_worked_out(judged, tasks):
    assert [text for text in cases(PASSED) if not judged(text).decision.allowed] == []


@pytest.mark.parametrize(
    ("text", "origin"),
    [
        ("make reset", 'the target "down" in {0}/Makefile, which "reset" needs'),
        ("just d", 'the recipe "infra" in {0}/justfile, which "down" needs'),
        ("npm run wipe", 'the target "down" in {0}/Makefile, from the script "wipe" in {0}/package.json'),
    ],
)
def test_a_refusal_says_which_task_led_to_it(judged, tasks, project, text, origin):
    assert judged(text).deciding.note.endswith(f"it is run by {origin.format(project)}")


def test_files_saved_on_windows_give_the_same_verdicts(judged, tasks, project):
    for name in ("Makefile", "justfile", "package.json"):
        (project / name).write_bytes(b"\xef\xbb\xbf" + (project / name).read_bytes().replace(b"\n", b"\r\n"))
    test_a_task_that_destroys_is_stopped(judged, tasks)


def test_a_package_may_have_comments_and_trailing_commas_as_bun_allows(judged, project):
    (project / "package.json").write_text('// a\n{"url": "a://b", "scripts": {"down": "terraform destroy", /* c */},}')
    assert judged("bun run down").decision.rule_id == "terraform_destroy"


def test_a_script_with_accents_passes_under_an_ascii_locale(sbx):
    (sbx.folder / "package.json").write_text('{"scripts": {"test": "zoë"}}', encoding="utf-8")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert sbx.run("safebox", "check", "npm test", env=locale).stdout.startswith("ALLOW")


def test_a_variable_that_nothing_sets_is_empty_as_it_is_for_make(judged, project):
    (project / "Makefile").write_text("clean: ; rm -rf $(OUT)/*\n")
    assert not judged("make clean").decision.allowed
    assert judged("make clean OUT=build").decision.allowed


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("Makefile", "A0 = x\n" + "".join(f"A{n + 1} = $(A{n})$(A{n})\n" for n in range(60)) + "a: ; $(A60)", "make"),
        ("Makefile", "F = $(call F)\ninclude Makefile\na: ; $(F)", "make"),
        ("justfile", "a p='':  (a p + 'x') (a p + 'y')\n", "just"),
        ("justfile", "a := " + "(" * 5000, "just"),
        ("package.json", "[" * 100_000, "npm test"),
        ("package.json", '{"scripts": {"test": 1}, "workspaces": 2}', "npm test -ws"),
    ],
    ids=["doubling", "recursion", "dependencies", "brackets", "arrays", "types"],
)
def test_a_file_that_cannot_be_read_to_its_end_blocks_nothing_and_hides_nothing(judged, project, name, text, command):
    (project / name).write_text(text)
    assert judged(command).decision.allowed
    assert judged(f"{command}; terraform destroy").decision.rule_id == "terraform_destroy"
