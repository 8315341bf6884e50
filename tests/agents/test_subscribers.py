"""One login that serves all of a real agent's sandboxes, though each refresh token works only once."""

import json
import re

import pytest
from agents.commands import AGENTS

pytestmark = pytest.mark.slow


def claude_login(tokens):
    names = {"accessToken": tokens["access_token"], "refreshToken": tokens["refresh_token"]}
    return {"claudeAiOauth": {**names, "expiresAt": 1, "scopes": tokens["scope"].split()}}


def codex_login(tokens):
    kept = {name: tokens[name] for name in ("id_token", "access_token", "refresh_token")}
    return {"auth_mode": "chatgpt", "tokens": {**kept, "account_id": "account"}, "last_refresh": "2020-01-01T00:00:00Z"}


def gemini_login(tokens):
    return {**tokens, "expiry_date": 1}


LOGINS = {
    "claude": ("ANTHROPIC_API_KEY", ".claude/.credentials.json", claude_login),
    "codex": ("CODEX_API_KEY", ".codex/auth.json", codex_login),
    "gemini": ("GEMINI_API_KEY", ".gemini/oauth_creds.json", gemini_login),
}


@pytest.mark.parametrize("agent", LOGINS)
def test_a_login_serves_other_sandboxes_across_refreshes(world, agent):
    variable, file, login = LOGINS[agent]
    server, first, second = world.apis.tokens, world.project(), world.project()
    hosts_own = server.issue()
    world.write(world.home, {file: json.dumps(login(hosts_own))})
    leave = f"cat > ~/{file}"
    world.sbx("run", agent, "--version", cwd=first)
    world.sbx("run", "--home", "kept", "--", "sh", "-c", leave, input=json.dumps(login(server.issue(-60))), cwd=first)

    def token_used(project, *options):
        # The hours pass: the stored access token has run out, and the stored refresh token is all there is.
        if (stored := world.sbx.home / "logins" / agent / file.rpartition("/")[2]).exists():
            (refresh_token,) = re.findall(r"refresh-\w+", stored.read_text())
            stored.write_text(json.dumps(login({**server.issue(-60), "refresh_token": refresh_token})))
        task = world.apis.task()
        world.sbx("run", *options, agent, *AGENTS[agent].first, task.prompt, cwd=project)
        return task.turns[-1].credential

    used = [token_used(project, "-e", f"{variable}=") for project in (first, second)]
    # A run with the stored key in between does the login no harm.
    token_used(second)
    used += [token_used(project, "-e", f"{variable}=") for project in (second, first)]

    assert server.refused == []
    assert set(used) <= {tokens["access_token"] for tokens in server.issued} - {hosts_own["access_token"]}
    assert len(set(used)) == len(used)
    assert json.loads((world.home / file).read_text()) == login(hosts_own)
