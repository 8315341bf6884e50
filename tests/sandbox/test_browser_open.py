"""`xdg-open` inside `sbx run`. The host's browser is a stand-in that only records the URL."""

import shlex
import sys
from pathlib import Path

import pytest

from support.runs import recording_browser, write_program


@pytest.fixture
def opened(box):
    """`opened()` gives the URLs that the browser got during this test."""
    box.policy(allow=["docs.test", "localhost:80", "localhost:443"], deny=["ads.test"])
    box.sbx.opened.write_text("")
    return lambda: box.sbx.opened.read_text().splitlines()


def statuses(box, *urls):
    return box("; ".join(f"xdg-open {shlex.quote(url)}; echo $?" for url in urls)).stdout.split()


def test_an_allowed_url_opens_on_the_host_and_its_query_stays_out_of_the_log(box, opened):
    python = f"{sys.executable} -c 'import webbrowser; webbrowser.open(\"http://docs.test\")'"
    box(f"xdg-open 'https://docs.test/login?code=private#top' && $BROWSER https://docs.test/b && {python}")
    assert opened() == ["https://docs.test/login?code=private#top", "https://docs.test/b", "http://docs.test/"]
    box.logged("allowed", host="docs.test:443", proxy_type="browser-open", count=2)
    assert "private" not in str([event for event in box.sbx.events() if "docs.test" in str(event)])


def test_the_browser_gets_the_url_as_it_was_judged(box, opened):
    assert statuses(box, 'HTTPS://Docs.Test.:443/a b/$(x)`y`\'?q="é"') == ["0"]
    assert opened() == ["https://docs.test/a%20b/%24%28x%29%60y%60%27?q=%22%C3%A9%22"]


def test_a_denied_url_is_refused_with_the_reason(box, opened):
    done = box("xdg-open https://ads.test/", check=False)
    assert (done.returncode, done.stderr.splitlines()[0]) == (4, "Blocked by network policy: ads.test:443")
    assert statuses(box, "https://docs.test:8443/", "http://localhost:8080/") == ["4", "4"]
    assert opened() == []
    assert "ads.test" not in box.sbx.resolver.asked
    box.logged("blocked", host="ads.test:443", proxy_type="browser-open")


def test_only_plain_http_and_https_urls_are_opened(box, opened):
    urls = ["file:///etc/hosts", "page.html", "javascript:1", "ssh://docs.test", "https://", "https://docs.test:0/"]
    urls += ["https://ads.test\\@docs.test/", "https://me:private@docs.test/", "https://docs.test/\nx", ""]
    urls += ["https://docs.test/" + "x" * 9000]
    assert statuses(box, *urls) == ["4"] * len(urls)
    assert opened() == []
    box.logged("blocked", proxy_type="browser-open", rule="bad-request")


def test_opening_is_rate_limited(box, opened):
    assert statuses(box, *["https://docs.test/"] * 7) == ["0"] * 6 + ["4"]
    assert len(opened()) == 6
    box.logged("blocked", host="docs.test:443", proxy_type="browser-open", rule="rate-limit")


def test_it_can_be_switched_off(box, opened):
    box.sbx("settings", "set", "browser.enabled", "false")
    try:
        assert statuses(box, "https://docs.test/") == ["4"]
    finally:
        box.sbx("settings", "unset", "browser.enabled")
    assert opened() == []
    box.logged("blocked", proxy_type="browser-open", rule="browser-disabled")


def test_a_browser_that_fails_is_reported(lone_box):
    lone_box.policy(allow=["docs.test", "localhost"])
    lone_box.sbx.start(env={"BROWSER": "false"})
    assert "browser exited with status 1" in lone_box("! xdg-open https://docs.test").stderr


@pytest.mark.parametrize("folder", ["project/.venv/bin", "link/.venv/bin", "project/way-out", "project/later", "."])
def test_the_daemon_runs_no_program_from_a_workspace_on_its_path(lone_box, tmp_path, folder):
    sbx, workspace = lone_box.sbx, lone_box.workspace
    (tmp_path / "link").symlink_to(workspace)
    (workspace / "way-out").symlink_to("/usr/share")
    lone_box.policy(allow=["docs.test", "localhost"])
    (tmp_path / "tools").mkdir()
    variables, opened = recording_browser(tmp_path / "tools")
    entry = "project/.venv/bin" if folder == "." else tmp_path / folder
    sbx.start(env={"BROWSER": "browser", "PATH": f"{entry}:{Path(variables['BROWSER']).parent}:{sbx.env['PATH']}"})
    write_program(workspace / "planted", f"echo planted >> {opened}")
    lone_box("""
        rm way-out
        for folder in .venv/bin way-out later; do mkdir -p $folder; cp planted $folder/browser; done
        xdg-open https://docs.test
    """)
    assert opened.read_text() == "https://docs.test/\n"
