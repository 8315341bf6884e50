import shlex
import sys

import click
import pytest

from sbx.cli import tree
from sbx.cli.main import sbx as root

HEAVY = ("mitmproxy", "textual", "cryptography", "botocore", "keyring")


def find(words):
    """The deepest command that the words name, and the words that are left."""
    found = root
    while words and isinstance(found, click.Group) and (below := found.get_command(None, words[0])):
        found, words = below, words[1:]
    return found, words


@pytest.mark.parametrize("words", ["", *tree.GROUPS, *tree.COMMANDS])
def test_every_help_has_an_example_whose_options_exist(words):
    command, _ = find(words.split())
    examples = command.get_help(click.Context(command)).partition("Example:")[2]
    assert f"sbx {words}" in examples
    for line in examples.splitlines():
        if line.strip().startswith("sbx "):
            shown, rest = find(shlex.split(line.split(" | ")[0], comments=True)[1:])
            shown.make_parser(click.Context(shown)).parse_args(rest)


@pytest.mark.parametrize("words", ["--help", "policy --help", "daemon --help", "policy ls", "policy log"])
def test_everyday_commands_import_nothing_heavy(sbx, words):
    imports = sbx.run(sys.executable, "-X", "importtime", "-m", "sbx", *words.split()).stderr
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert "click" in packages
    assert not packages.intersection(HEAVY)


def test_bash_completes_commands_and_sandbox_names(sbx):
    sbx("create", "build")
    script = """
        eval "$(sbx completion bash)"
        offer() {
            COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); COMPREPLY=()
            _sbx_completion sbx; echo "${COMPREPLY[@]}"
        }
        offer sbx pol; offer sbx policy allow n; offer sbx policy log b
    """
    assert sbx.run("bash", "-c", script).stdout.splitlines() == ["policy", "network", "build"]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script(sbx, shell):
    assert f"_SBX_COMPLETE={shell}_complete" in sbx("completion", shell).stdout
