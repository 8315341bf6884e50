"""A subscriber logs in to a real agent in a sandbox. The test plays the browser, and the vendor's page."""

from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from agents.world import World

from support.gateway import SERVER
from support.programs import BIN
from support.runs import recording_browser
from support.waiting import eventually

pytestmark = pytest.mark.slow

# For each agent: the variable of its key, the arguments that begin a login, and the file that then holds the tokens.
LOGINS = {
    "claude": ("ANTHROPIC_API_KEY", ["auth", "login"], ".credentials.json"),
    "codex": ("CODEX_API_KEY", ["login"], "auth.json"),
    "gemini": ("GEMINI_API_KEY", [], "oauth_creds.json"),
}


@pytest.fixture(scope="module")
def world():
    with ExitStack() as stack:
        world = World(stack)
        variables, world.opened = recording_browser(world.home)
        world.sbx.resolver.records["accounts.google.com"] = [SERVER]
        world.sbx.write_policy("google", allow=["accounts.google.com"])
        world.give(world.folder)
        world.sbx.stop()
        world.sbx.start("--upstream-ca", world.authority.file, env=variables)
        yield world


@pytest.mark.parametrize("agent", LOGINS)
def test_the_browser_comes_back_to_the_agent_which_stores_its_tokens(world, agent):
    variable, arguments, file = LOGINS[agent]
    world.opened.write_text("")
    with world.terminal([BIN / "sbx", "run", "-e", f"{variable}=", agent, *arguments], world.project()) as terminal:
        if not arguments:
            terminal.wait_for("Sign in with Google")
            assert "Failed" not in terminal.screen()
            terminal("send-keys", "Enter")
            terminal.wait_for("Do you want to continue?", 20)
            terminal("send-keys", "Enter")
        url = eventually(world.opened.read_text, 60).strip()
        asked = dict(parse_qsl(urlsplit(url).query))
        back = urlsplit(asked["redirect_uri"])
        with world.machine.network():
            browser = HTTPConnection(back.netloc, timeout=60)
            browser.request("GET", f"{back.path}?{urlencode({'code': 'the-code', 'state': asked['state']})}")
            assert b"has the login's answer" in browser.getresponse().read()
        if arguments:
            terminal.wait_for("ended with 0", 30)
        stored = world.sbx.home / "logins" / agent / file
        eventually(lambda: stored.exists() and "refresh-" in stored.read_text())
