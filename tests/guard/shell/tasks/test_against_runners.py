"""Generated Makefiles, justfiles and packages, run by the real make, just and npm over a stub that records its calls.

The analysis must report exactly the calls that the stub got, each with its folder, its arguments and one variable.
"""

import json
import os
import random
import shlex
import shutil
import subprocess

import pytest

from sbx.guard.shell.analyser import Analyser
from sbx.guard.shell.environment import local_scope
from sbx.guard.shell.values import UNSET

ROUNDS = int(os.environ.get("GUARD_TASK_ROUNDS", 1))
STUB = '#!/bin/sh\nline="$(pwd)\037$E"\nfor word; do line="$line\037$word"; done\nprintf "%s\036" "$line" >> "$CALLS"\n'


@pytest.fixture
def compare(tmp_path):
    """`compare(files, argv)` runs the real program, holds the analysis against it, and gives the number of calls."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "note").write_text(STUB)
    (tmp_path / "bin" / "note").chmod(0o755)
    calls, folder = tmp_path / "calls", tmp_path / "work"
    environment = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "HOME": str(tmp_path), "CALLS": str(calls)}
    environment |= {"OUTER": "outer", "npm_config_update_notifier": "false", "npm_config_offline": "true"}

    def compare(files, argv):
        if not shutil.which(argv[0]):
            pytest.skip(f"needs {argv[0]}")
        shutil.rmtree(folder, ignore_errors=True)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        calls.write_text("")
        found = set()

        def observe(call):
            if call.program == "note" and not call.context.guess:
                found.add(
                    (*call.paths("."), *call.scope.environment("E"), *(one for one in call.argv[1:] if one != UNSET))
                )

        Analyser(observe).analyse(shlex.join(argv), local_scope(environment, str(folder)))
        done = subprocess.run(argv, cwd=folder, env=environment, capture_output=True, text=True, timeout=60)
        case = "\n".join([shlex.join(argv), done.stderr, *(f"--- {name}\n{text}" for name, text in files.items())])
        assert done.returncode == 0, case
        made = {tuple(call.split("\037")) for call in calls.read_text().split("\036")[:-1]}
        assert found == made, f"{case}\nonly read: {found - made}\nonly run: {made - found}"
        return len(found)

    return compare


MAKE_SETTINGS = [
    *("A = one", "A := $(B) two", "A ?= three", "A += four", "B = b.c x/y.c", "B ::= $(OUTER)", "override A = five"),
    *(
        "export E = $(A)",
        "E = hidden",
        "export E",
        "A = a \\\n   b # comment",
        "B != echo ran",
        "undefine B",
        "OUTER = in",
    ),
    *("ifeq ($(A),one)\nB = yes\nelse ifdef B\nB := again\nelse\nB = no\nendif", 'ifneq "$(B)" ""\n  A = set\nendif'),
    *("ifndef A\nifeq (a, a)\nA = inner\nendif\nendif", "include part.mk", "-include none.mk $(wildcard p*.mk)"),
    *(".DEFAULT_GOAL := t2", "t1: A = own", "t0: export E = target", "%.o: A = pattern", "X := $(shell note read)"),
    *("ifeq ($(MAKECMDGOALS),t1)\nA = goal\nendif", ".EXPORT_ALL_VARIABLES:", "export"),
]
MAKE_WORDS = (
    """
$(A);${B};$@;$<;$^;$(@F);$(B:.c=.o);$(B:%.c=o/%);$(patsubst %.c,%,$(B));$(subst o,0,$(A));$(if $(A),y,n)
$(or $(U),$(A),z)
$(and $(A),$(B));$(foreach v,1 2,$(v)$(A));$(call F,p,q);$(filter %.c,$(B));$(filter-out one,$(A));$(word 2,$(A));$$E
$(words $(B));$(dir $(B));$(notdir $(B));$(basename $(B));$(addprefix -,$(A));$(sort $(B) $(A));$(origin A);$(OUTER)
$(wildcard *.c);$(CURDIR);$(shell echo hi);$(findstring o,$(A));$(lastword $(MAKEFILE_LIST));'a b';a\\@\tb
$(strip  a  b )
""".strip()
    .replace("\n", ";")
    .replace("\\@", " \\\n")
    .split(";")
)
MAKE_LINES = ["note {}", "@note {}", "-note {}", "+note {}", "cd sub && note {}", "$(MAKE) -C sub", "$(CANNED)"]
MAKE_LINES += ["$(MAKE) -s -f sub/Makefile inner B=passed", "@# note never", "for v in 1 2; do note $$v {}; done"]
MAKE_RULES = """
F = $(2)-$(1)
define CANNED
@note first $@
note second
endef
define RULE
$(1): ; note made $$@ $(1)
endef
$(foreach name,g1 g2,$(eval $(call RULE,$(name))))
%.o: %.c | g1
\tnote compile $^ $* $(A)
%.o: %.none
\tnote never
s1.x s2.x: %.x: %.o ; note static $* $<
twice::
\tnote once
twice:: g2
\tnote twice
db\\:drop:
\tnote $@
s1.c s2.c:
"""


def makefile(chance):
    lines = chance.sample(MAKE_SETTINGS, 6)
    for number in range(4):
        later = [f"t{n}" for n in range(number + 1, 4)]
        lines.append(f"t{number}: " + " ".join(chance.sample([*later, "a.o", "s1.x", "twice", "g2", "db\\:drop"], 2)))
        for form in chance.sample(MAKE_LINES, 2):
            line = "\t" + form.format(" ".join(chance.sample(MAKE_WORDS, 3)))
            lines.append(chance.choice([line, line, f"\n# a comment\n{line}", f"ifdef A\n{line}\nendif"]))
    return "\n".join([*lines, MAKE_RULES])


def test_make_runs_what_was_read(compare):
    total = 0
    for seed in range(60 * ROUNDS):
        chance = random.Random(seed)
        files = {"Makefile": makefile(chance), "part.mk": "B += part\n", "a.c": ""}
        files["sub/Makefile"] = "A ?= own\ninner:\n\tnote $(A) $(B) $(MAKELEVEL)\n"
        extras = ["t1", "t3", "A=given", "B=x y", "-n", "-j2", "-ks", "-e", "--file=Makefile", "-C.", "db:drop"]
        total += compare(files, ["make", *chance.sample(extras, chance.randrange(4))])
    assert total > 200


JUST_SETTINGS = ["set positional-arguments", "set export", 'set shell := ["bash", "-uc"]', "export E := a + '!'"]
JUST_SETTINGS += ["set working-directory := 'sub'", "unused := `note backtick`", "# comment: with a colon"]
JUST_VALUES = [
    "'one'",
    '"t w"',
    "'x' / 'y'",
    "env('OUTER')",
    "env_var_or_default('U', 'd')",
    "`echo hi`",
    "os_family()",
]
JUST_VALUES += ["if 'a' == 'b' { 'c' } else if 'a' != 'b' { 'd' } else { 'e' }", "(\n  'p' +\n  'q'\n)", "'''r'''"]
JUST_WORDS = ["{{a}}", "{{ b }}", "'{{p}}'", "{{ quote(p + b) }}", "{{uppercase(a)}}", "{{justfile_directory()}}", "x"]
JUST_WORDS += ['{{ if p == "v" { "same" } else { p } }}', "'{{{{'", "\\\n    more", '"${1:-none}"', '"${a:-none}"']
JUST_PARAMETERS = ["p='d'", "p=a", "*p", "+p='m'", "$E='e' p=(b + 'z')", 'p="v" q="w"']


def justfile(chance):
    lines = [
        *chance.sample(JUST_SETTINGS, 2),
        f"a := {chance.choice(JUST_VALUES)}",
        "b := a + '-b'",
        "alias short := r2",
    ]
    lines += ["import 'more.just'", "import? 'none.just'", "mod sub", "[windows]\nr3:\n  note never"]
    for number in range(4):
        later = [form.format(n) for n in range(number + 1, 4) for form in ("r{}", "(r{} p)")] + ["imported"]
        needs = chance.choice(["", "{}", "&& {}"]).format(chance.choice(later))
        lines += chance.choice([[], [], ["[no-cd]"], ["[group('g'), private]"]]) + ["[unix]"] * (number == 3)
        lines.append(f"{chance.choice(['', '@'])}r{number} {chance.choice(JUST_PARAMETERS)}: {needs}")
        start = chance.choice(["", "@", "-", "#!/bin/sh\n  cd ..\n  "])
        lines += [f"  {start}note {' '.join(chance.sample(JUST_WORDS, 3))}", "", f"  note end {number}"]
    return "\n".join(lines) + "\n"


def test_just_runs_what_was_read(compare):
    total = 0
    for seed in range(60 * ROUNDS):
        chance = random.Random(seed)
        files = {"justfile": justfile(chance), "more.just": "imported:\n\tnote imported {{a}}\n"}
        files["sub/mod.just"] = "inner p='i':\n  note inner {{p}}\n"
        options = chance.choice(["", "", "a=given", "--set a set", "-f justfile -d .", "--no-deps", "--dry-run"])
        recipes = chance.choice(["", "r1", "r1 v", "short v", "imported r3", "sub inner v", "sub::inner", "./r0 v"])
        options = "" if "/" in recipes else options
        total += compare(files, ["just", *options.split(), *recipes.split()])
    assert total > 100


def package(chance, name, **fields):
    bodies = [
        "note {0}",
        "E=set note {0} $npm_lifecycle_event",
        "note {0} $npm_config_stage && note",
        "npm run leaf --",
    ]
    scripts = {"leaf": f"note leaf {name}", "preleaf": "note $npm_package_name"}
    for script in ("test", "db:reset", "start"):
        scripts[script] = chance.choice(bodies).format(script)
        scripts |= {f"{hook}{script}": f"note {hook}" for hook in ("pre", "post") if chance.random() < 0.5}
    return json.dumps({"name": name, "scripts": scripts, **fields}, indent=2)


NPM_CALLS = """
t -- --watch 'a b'; run-script db:reset plain --stage=prod -- -x; --prefix packages/a start
run db:reset --ignore-scripts
run db:reset -w @s/b; test --workspaces --include-workspace-root; run -s leaf --workspace=packages/a
run none --if-present; restart; run test --dry-run; run
"""


@pytest.mark.parametrize(
    "call", ["--env prod up", "up a b -e prod --yes", "--env=prod", "-y -e prod", "-e prod -- --yes"]
)
def test_just_reads_a_recipes_options_as_was_read(compare, call):
    justfile = """\
[arg("env", long, short="e")]
[arg("force", long="yes", short="y", value="true")]
go env verb="plan" force="no" *rest:
    note {{env}} {{verb}} {{force}} {{rest}} {{ f'in-{{env}}' }} {{ absolute_path("a/../b") }}
"""
    assert compare({"justfile": justfile}, ["just", "go", *call.split()]) == 1


@pytest.mark.slow
def test_npm_runs_what_was_read(compare):
    total = 0
    for seed, call in enumerate(NPM_CALLS.strip().replace("\n", ";").split(";") * ROUNDS):
        chance = random.Random(seed)
        files = {"package.json": package(chance, "root", workspaces=["packages/*"])}
        files |= {f"packages/{name[-1]}/package.json": package(chance, name) for name in ("a", "@s/b")}
        total += compare(files, ["npm", *shlex.split(call)])
    assert total > 20
