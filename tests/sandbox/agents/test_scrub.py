import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.sandbox.agents.scrub import is_secret_file, scrub_settings, scrub_text

SECRET = "Zq81mXv0Lr5TbN3kWy7cHd92"


@pytest.mark.parametrize(
    "server",
    [
        {"env": {"ANY_NAME": SECRET}},
        {"headers": {"Authorization": f"Bearer {SECRET}"}},
        {"http_headers": {"X-Team": SECRET}},
        {"args": ["--api-key", SECRET]},
        {"args": [f"--token={SECRET}"]},
        {"args": ["--header", f"Authorization: Bearer {SECRET}"]},
        {"args": ["run", "-e", f"DB_PASSWORD={SECRET}", "image"]},
        {"args": [f"postgresql://app:{SECRET}@db/shop"]},
        {"command": ["npx", "server", "--access-token", SECRET]},
        {"url": f"https://mcp.example/s/{SECRET}/sse"},
        {"url": f"https://mcp.example/sse?key={SECRET}"},
        {"oauth": {"clientSecret": SECRET}},
        {"options": {"apiKey": SECRET}},
        {"experimental_bearer_token": SECRET},
    ],
    ids=str,
)
def test_a_secret_in_settings_is_left_out_and_named(server):
    left_out = []
    assert SECRET not in json.dumps([scrub_settings({"server": server}, left_out), left_out])
    assert left_out[0].startswith("server.")


@pytest.mark.parametrize(
    "settings",
    [
        {"env": {"TOKEN": "${GITHUB_TOKEN}", "ANTHROPIC_MODEL": "opus", "DEBUG": "1", "DATA": "~/data"}},
        {"headers": {"Authorization": "Bearer {env:TOKEN}"}},
        {"args": ["-y", "@modelcontextprotocol/server-filesystem", "/srv/shop"]},
        {"url": "https://mcp.example/v1/sse"},
        {"env_key": "MY_KEY", "bearer_token_env_var": "TOKEN", "maxTokens": 4096},
        {"permissions": {"allow": ["Bash(npm run test:*)"]}},
    ],
    ids=str,
)
def test_ordinary_settings_stay_whole(settings):
    left_out = []
    assert (scrub_settings(settings, left_out), left_out) == (settings, [])


@pytest.mark.parametrize("form", ["ghp_{}", "sk-ant-{}", "export API_KEY={}", "https://me:{}@host/", "Bearer {}"])
@given(before=st.sampled_from(["", "Use ", "`", '"', "é\r\n"]), after=st.sampled_from(["", "\n", "` here", '"']))
def test_a_token_in_prose_is_hidden_and_the_rest_stays(form, before, after):
    clean = scrub_text((before + form.format(SECRET) + after).encode()).decode()
    assert SECRET not in clean and clean.startswith(before) and clean.endswith(after)


@pytest.mark.parametrize(
    "text", [b"Use the task-runner skill.", b"token = read_token_from_file2(path)", b"\0ghp_" + b"A" * 36]
)
def test_prose_code_and_binary_files_stay_whole(text):
    assert scrub_text(text) == text


def test_files_that_hold_logins_are_known_by_name():
    names = [".env", ".env.local", "id_rsa", "server.PEM", "auth.json", ".env.example", "auth.md", "tokens.py"]
    assert list(filter(is_secret_file, names)) == names[:5]
