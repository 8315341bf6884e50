"""Generated scripts, run by real bash over stubs that only record their arguments.

Every call that bash makes must be one that the analysis reported, with unknown stretches standing for any text.
"""

import os
import random
import re
import shutil
import subprocess

import pytest

from sbx.guard.shell.analyser import Analyser
from sbx.guard.shell.environment import local_scope
from sbx.guard.shell.values import MARKERS, Unanalysable, is_known

SCRIPTS = int(os.environ.get("GUARD_SCRIPTS", 150))
STUBS = ("alpha", "beta")
REAL = ("bash", "sh", "cat", "env", "xargs", "timeout", "nice", "tee", "chmod")
# One write for each call, so that the calls of a pipeline do not mix.
STUB = '#!/bin/sh\nline="${0##*/}"\nfor word; do line="$line\037$word"; done\nprintf "%s\036" "$line" >> "$CALLS"\n'

PROGRAMS = r"""
alpha beta 'alpha' "beta" \alpha al'ph'a b""eta $'\x61lpha' $P "$P" ${P:-beta} ${none:-beta}
""".strip().split()
PROGRAMS += ["al\\\npha", "$(echo beta)", "`echo alpha`", "{alpha,x}", "command alpha", "K=1 beta", "env K=2 alpha"]
PROGRAMS += ["timeout 9 beta", "nice -n 1 alpha", "2>/dev/null beta", "time alpha", "! beta"]
WORDS = r"""
one two -x --k=v 'a"b' "a'b" a\;b a#b \# '' "" $A "$A" ${A} $B "$B" x$A "x$B"y ${A:-d} ${U:-d} "${U:-d}"
${A:+e} ${A#o} ${A%%n*} ${A/n/m} ${B//b/c} ${A^^} ${A:1} ${#A} ${L[1]} "${L[@]}" ${L[*]} "${L[*]}" ${#L[@]} "${L[@]:1}"
$1 "$2" "$@" $* "$*" $# {p,q} x{1..3} {a,b}{c,d} {} a{b $'a\tb' $'it\'s' $"t" \$A '$A' "\$A" "\\" $((1+2)) = a=b ]] !
if done { } "<<" \> ${U-} ${U:=g} "${A}"'z' $ a$ "$" ~+x ${!R} "${U+s}"
""".strip().split()
WORDS += ["'a b'", '"a  b"', "a\\ b", "a\\\nb", '"a\\\nb"', "'a\nb'", ">/dev/null", "2>&1", "</dev/null", '"${B#* }"']
WORDS += ["${A: -1}", "${U:-a b}", '${U:-"a b"}', "$(printf '%s ' a b)", '"$(echo "a  b")"', "a\rb"]
STATE = ["A=one", "A=two", "A='x y'", "A=", "B='a b'", "A=$B", "A+=z", "unset A", "P=beta", "P=alpha", "export A"]
STATE += ["L=(l m)", "L+=('n o')", "L[1]=k", "set -- s 't u'", "shift", "IFS=n", "unset IFS", "read A <<< r", "R=B"]
STATE += ["declare A=d", "printf -v A %s v", "true", "false", "export B=e", "A=t true", "((A=3))", "A=1 B=$A"]
STATE += ["readonly B=fixed", "IFS=", "A=(a b)", "unset 'L[0]'", "declare -u A", "set --", "eval A=v", "U=u"]
STATE += ["declare -n N=A; N=n", "IFS=' n'", "B+=' c'", "let A=2", "mapfile -t L <<< m"]
STATE += ["# alpha no", "local A=l 2>/dev/null", ": ${A:=h}", "for A in f g; do :; done", "[[ $A = one ]]"]
# `@` is a list of commands, `%` one simple command, and a lone `&` after a word is a list in single quotes.
FORMS = [
    *("@ && @", "@ || @", "@; @", "@\n@", "% | %", "% |& %", "{ @\n}", "( @\n)", "% &\nwait", "% &&\n%", "% |\n%"),
    *("if @\nthen @\nfi", "if false; then @\nelif @\nthen @\nelse @\nfi", "for A in i 'j k'; do @\ndone"),
    *("for B in $A {u,v}; do @\ndone", "for A; do @\ndone", "while @\ndo @\nbreak; done", "until true; do @\ndone"),
    *("for n in 1 2; do @\ncontinue; @\ndone", "for ((i=0;i<2;i++)); do @\ndone", "{ @\n} >/dev/null"),
    *("case $A in one) @\n;; t*|x) @\n;& (z) @\n;; *) @\nesac", "fN() { @\n}; fN p 'q r'", "function fN { @\n}\nfN"),
    *("fN() { @\nreturn; @\n}; fN $A", "fN() ( @\n); A=w fN", ': "$( @\n)"', ": $( @\n)", "X=$( @\n)", "cat <( @\n)"),
    *(": ${U:-$( @\n)}", "[[ -n $( @\n) ]]", "cat <<E\n$( %\n)\nE\n:", "cat <<E\n`alpha $A`\nE\n:"),
    *("cat <<'E'\nalpha no\nE\n%", "cat <<E; cat <<-F\nx\nE\n\t$(beta $B)\n\tF\n%", "cat <<E\nE\r\n$(alpha cr)\nE\n:"),
    *("eval &", "bash -c &", "bash -c & zero first", "trap & EXIT", "echo & | bash", "bash <<< &", ". <(echo &)"),
    *("echo & > sN; bash sN a", "echo & > sN; . ./sN", "bash <<'EN'\n@\nEN\n:", "echo a b | xargs alpha", "eval %"),
    *("echo a b | xargs -n1 beta", "echo a | xargs -I{} alpha x{}", "C='alpha c'; $C", 'C=(beta "c d"); "${C[@]}"'),
    *("echo a b | while read A B; do @\ndone", 'bash -c "alpha $A"', "bash <<E\nbeta $B \\$A\nE\n:"),
]


class Writer:
    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0

    def simple(self):
        return " ".join([self.random.choice(PROGRAMS), *self.random.choices(WORDS, k=self.random.randrange(4))])

    def commands(self, depth):
        if depth == 0 or self.random.random() < 0.2:
            return self.random.choice([self.simple(), f"{{ {self.random.choice(STATE)}\n{self.simple()}\n}}"])
        self.count += 1
        form = re.sub(r"(?<=\b[fsE])N", str(self.count), self.random.choice(FORMS))

        def fill(found):
            text = self.simple() if found[0] == "%" else self.commands(depth - 1)
            return "'" + text.replace("'", "'\\''") + "'" if found[0] == "&" else text

        return re.sub(r"@(?!\])|%|(?<=[a-z<] )&|(?<=-c )&", fill, form)

    def script(self):
        lines = (line for _ in range(3) for line in (self.random.choice(STATE), self.commands(2)))
        return "\n".join(["A=one B='b b' P=alpha R=A L=(x 'y z'); set -- first 'se cond'", *lines])


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """All that is on PATH. Nothing in it can do harm."""
    folder = tmp_path_factory.mktemp("tools")
    for name in STUBS:
        (folder / name).write_text(STUB)
        (folder / name).chmod(0o755)
    for name in REAL:
        (folder / name).symlink_to(shutil.which(name))
    return folder


def made_by_bash(script, environment, folder):
    calls = folder / "calls"
    calls.write_text("")
    environment = {**environment, "CALLS": str(calls)}
    subprocess.run(["bash", "-c", script], env=environment, cwd=folder, input=b"", capture_output=True, timeout=60)
    return set(calls.read_bytes().decode().split("\036")[:-1])


def reported(script, environment, folder):
    seen = set()
    Analyser(lambda call: seen.add("\037".join(call.argv))).analyse(script, local_scope(environment, str(folder)))
    return seen


def stands_for(report, call):
    # An unknown word may also be no word at all, or several.
    pieces = re.split(f"\037?[{MARKERS}][{MARKERS}\037]*", report)
    return re.fullmatch(".*".join(map(re.escape, pieces)), call, re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(2))
def test_every_call_that_bash_makes_was_seen_or_marked_unknown(tools, tmp_path, batch):
    environment = {"PATH": str(tools), "HOME": str(tmp_path)}
    calls = exact = analysed = 0
    for seed in range(batch * SCRIPTS, (batch + 1) * SCRIPTS):
        script, folder = Writer(seed).script(), tmp_path / str(seed)
        folder.mkdir()
        try:
            seen = reported(script, environment, folder)
        except Unanalysable:
            continue
        made = made_by_bash(script, environment, folder)
        missed = [call for call in made - seen if not any(stands_for(one, call) for one in seen if not is_known(one))]
        assert not missed, f"seed {seed} missed {missed}:\n{script}"
        calls, exact, analysed = calls + len(made), exact + len(made & seen), analysed + 1
    # Refusing every script, or calling every word unknown, would satisfy the above.
    assert analysed > 0.8 * SCRIPTS
    assert exact > 0.7 * calls > 2 * SCRIPTS


@pytest.mark.parametrize(
    "script",
    [
        "al\\\npha o\\\nne",
        "cat <<E\n`alpha one`\nE",
        "alpha >out one",
        "true\n\\alpha one",
        "cat <<A; bash <<B\nbeta\nA\nalpha one\nB",
        "cat <<E\nE\r\n'$(alpha one)'\nE",
    ],
    ids=["continued word", "backticks", "word after a redirection", "backslash", "two heredocs", "carriage return"],
)
def test_where_tree_sitter_reads_differently_the_guard_reads_as_bash_does(tools, tmp_path, script):
    environment = {"PATH": str(tools)}
    seen = {call for call in reported(script, environment, tmp_path) if call.startswith(STUBS)}
    assert seen == made_by_bash(script, environment, tmp_path) == {"alpha\037one"}
