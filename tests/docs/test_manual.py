"""The README and the pages under docs/ tell the truth: their examples run, their policies load, their links lead."""

import re
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from sbx.store.policies.parse import parse_policy
from support.transcripts import check_transcript

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def fenced(page, language):
    return [token for token in tokens(page) if token.type == "fence" and token.info.strip() == language]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


@each([page for page in PAGES if fenced(page, "console")])
@pytest.mark.slow
def test_the_console_examples_print_and_exit_as_shown(sbx, page):
    reports = check_transcript(sbx, [block.content for block in fenced(page, "console")])
    assert not reports, "\n\n".join(reports)


def whole_policies(page):
    blocks = (block for block in fenced(page, "toml") if block.content.startswith("version = 1"))
    return [block for block in blocks if re.search(r"(?m)^\[\[", block.content)]


@each([page for page in PAGES if whole_policies(page)])
def test_the_policy_examples_load(page):
    for block in whole_policies(page):
        # The blank lines make an error name the line of the page.
        policy = parse_policy("\n" * (block.map[0] + 1) + block.content, str(page))
        assert policy.network or policy.filesystem or policy.commands or policy.identities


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


@pytest.mark.daemon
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
