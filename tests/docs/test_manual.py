"""The README and the pages under docs/ tell the truth: their examples run, their policies load, their links lead."""

import re
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from sbx.store.policies.parse import parse_policy

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def fenced(page, language):
    return [token for token in tokens(page) if token.type == "fence" and token.info.strip() == language]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


def commands(block):
    """The `$ ` lines of a console block, each with its continuation lines and here-document."""
    lines = iter(block.splitlines())
    for line in lines:
        if line.startswith("$ "):
            command = line[2:]
            while command.endswith("\\"):
                command += "\n" + next(lines)
            if marker := re.search(r"""(?m)<<-?\s*['"]?(\w+)['"]?(\s*>.*)?$""", command):
                while command.rpartition("\n")[2] != marker[1]:
                    command += "\n" + next(lines)
            yield command


@each([page for page in PAGES if fenced(page, "console")])
def test_the_console_examples_run_in_order(sbx, page):
    # One shell runs the whole page, so that a variable or a change of folder lasts. A verdict may well exit 1.
    steps = [command for block in fenced(page, "console") for command in commands(block.content)]
    script = "".join(f"{command}\nprintf '\\0%s\\0' $?\n" for command in steps)
    *results, _ = sbx.run("bash", "-c", f"exec 2>&1\n{script}", timeout=170).stdout.split("\0")
    for command, output, status in zip(steps, results[::2], results[1::2], strict=True):
        failed = int(status) > 1 or re.search(r"(?m)^(error:|Traceback)", output)
        assert not failed, f"$ {command}\n{output}exit status {status}"


def whole_policies(page):
    blocks = (block for block in fenced(page, "toml") if block.content.startswith("version = 1"))
    return [block for block in blocks if re.search(r"(?m)^\[\[", block.content)]


@each([page for page in PAGES if whole_policies(page)])
def test_the_policy_examples_load(page):
    for block in whole_policies(page):
        # The blank lines make an error name the line of the page.
        policy = parse_policy("\n" * (block.map[0] + 1) + block.content, str(page))
        assert policy.network or policy.filesystem or policy.commands


def anchors(page):
    found = tokens(page)
    titles = (found[place + 1].content for place, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@each(PAGES)
def test_relative_links_lead_somewhere(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    links = [link for child in inline if (link := child.attrs.get("href") or child.attrs.get("src"))]
    broken = []
    for link in (link for link in links if not re.match(r"\w+:", link)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_command_reference_is_current(sbx):
    generated = sbx.run(sys.executable, ROOT / "tools" / "command_reference.py").stdout
    assert generated == (ROOT / "docs" / "commands.md").read_text(), "run: make docs"


def test_the_demo_shows_one_log_and_leaves_the_users_state_alone(sbx):
    shown = sbx.run(sys.executable, ROOT / "tools" / "demo.py").stdout
    assert "Hello from a local origin." in shown
    assert "Blocked by network policy: ads.example.net" in shown
    assert re.findall(r"terraform ran: (\w+)", shown) == ["plan"]
    blocked, allowed = shown.partition("Blocked requests:")[2].split("Allowed requests:")
    assert "ads.example.net" in blocked
    assert "terraform destroy" in blocked
    assert "localhost:" in allowed
    assert [path.name for path in sbx.folder.rglob("*")] == ["home"]
