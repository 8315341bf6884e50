"""Each kind of settings file keeps its mirror and loses its login, however it was saved."""

import random
import re
import string

import pytest

from sbx.policy.errors import SbxError
from sbx.store.toolchain_settings import catalogue
from sbx.store.toolchain_settings.cleaning import Cleaner
from sbx.store.toolchain_settings.logins import without_logins
from support.toolchains import write

MIRROR = "https://mirror.test/repo"
PRIVATE = "https://me:hunter2@mirror.test/repo"
SAMPLES = {
    ".config/pip/pip.conf": f"[global]\n# hunter2\nindex-url = {PRIVATE}\nproxy = http://me:hunter2@proxy.test\n",
    ".config/uv/uv.toml": f'publish-token = "hunter2"\n[[index]]\nurl = "{PRIVATE}"\ndefault = true\n',
    ".config/pypoetry/config.toml": f'[repositories.a]\nurl = "{PRIVATE}"\n[pypi-token]\na = "hunter2"\n',
    ".config/pdm/config.toml": f'[pypi]\nurl = "{MIRROR}"\nusername = "me"\npassword = "hunter2"\n',
    ".condarc": f"channels:\n  - {PRIVATE}\nproxy_servers:\n  http: http://me:hunter2@proxy.test\n",
    ".npmrc": f"; hunter2\nregistry = {PRIVATE}\n//mirror.test/:_authToken=hunter2\nunforeseen=hunter2\n",
    ".config/pnpm/config.yaml": f"registry: {PRIVATE}\n_auth: hunter2\n",
    ".yarnrc": f'registry "{PRIVATE}"\n_auth hunter2\n',
    ".yarnrc.yml": f"npmScopes:\n  a:\n    npmRegistryServer: {MIRROR}\n    npmAuthToken: hunter2\n",
    ".bunfig.toml": f'[install.scopes]\na = {{ url = "{MIRROR}", password = "hunter2" }}\n',
    ".cargo/config.toml": f'[registries.a]\nindex = "{PRIVATE}"\ntoken = "hunter2"\n',
    ".config/go/env": f"GOPROXY={PRIVATE},direct\nGOAUTH=echo hunter2\n",
    ".gemrc": f":sources:\n- {PRIVATE}\n:rubygems_api_key: hunter2\n",
    ".bundle/config": f'---\nBUNDLE_MIRROR__ALL: "{PRIVATE}"\nBUNDLE_MIRROR__TEST: "me:hunter2"\n'
    'BUNDLE_BUILD__TEST: "hunter2"\nBUNDLE_GEMS__TEST: "hunter2"\n',
    ".m2/settings.xml": f"<settings>\n<mirrors><mirror><url>\n{PRIVATE}\n</url></mirror></mirrors>\n"
    "<servers><server><id>a</id><password>hunter2</password></server></servers></settings>\n",
    ".gradle/gradle.properties": f"mirrorUrl={PRIVATE}\nsigning.keyId=hunter2\n",
    ".gradle/init.gradle": f"repositories {{ maven {{\nurl '{MIRROR}'\ncredentials {{ password 'hunter2' }} }} }}\n",
    ".nuget/NuGet/NuGet.Config": f'<configuration>\n<packageSources><add key="a" value="{PRIVATE}"/></packageSources>\n'
    '<config><add key="http_proxy.password" value="hunter2"/></config></configuration>\n',
    ".composer/config.json": f'{{"repositories": [{{"type": "composer", "url": "{PRIVATE}"}}],\n'
    '"config": {"github-oauth": {"github.com": "hunter2"}}}\n',
    ".terraformrc": 'credentials "a.test" {\ntoken = "hunter2"\n}\n'
    f'provider_installation {{\nnetwork_mirror {{\nurl = "{PRIVATE}"\n}}\n}}\n',
    ".config/mise/config.toml": f'[settings.node]\nmirror_url = "{PRIVATE}"\n[env]\nA = "hunter2"\n',
}


@pytest.fixture
def cleaned(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})

    def clean(name, text, cleaner=None):
        write(tmp_path / name, "").write_bytes(text.encode())
        (file,) = (file for file in catalogue.settings_files() if file.name == name)
        return file.cleaned(file.user_files(), cleaner or Cleaner())

    return clean


@pytest.mark.parametrize("name", SAMPLES)
def test_the_mirror_stays_and_the_login_goes(cleaned, name):
    text = cleaned(name, SAMPLES[name], cleaner := Cleaner())
    assert (MIRROR in text, "hunter2" in text, set(cleaner.urls)) == (True, False, {MIRROR})
    assert cleaned(name, text) == text
    assert cleaned(name, "\ufeff" + SAMPLES[name].replace("\n", "\r\n")) == text


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_refused_or_cleaned(cleaned, name):
    chance, sample = random.Random(name), SAMPLES[name]
    for _ in range(20):
        try:
            text = cleaned(name, sample[: chance.randrange(len(sample))].rpartition("\n")[0])
        except (ValueError, SbxError):
            continue
        assert "hunter2" not in text


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("https://token@a.test/x https://me:pw@b.test", "https://a.test/x https://b.test"),
        ("https://a.test/simple?key=secret", "https://a.test/simple"),
        ("https://a.test/t/ab-1234/channel", "https://a.test/channel"),
        ("https://dl.cloudsmith.io/abcdef/acme/x/", "https://dl.cloudsmith.io/login-removed/acme/x/"),
        ("https://a.test/aB3dE5gH7jK9mN1pQ3sT/simple", "https://a.test/login-removed/simple"),
        ("me:pw@proxy.a.test,direct", "proxy.a.test,direct"),
        *((same, same) for same in ("https://a.test/@scope/", "https://a.test/feed@Local/", "ssh://git@a.test/index")),
    ],
)
def test_logins_in_urls(given, kept):
    assert without_logins(given) == kept


def test_no_password_is_left_in_a_url_whatever_it_is_made_of():
    chance = random.Random(7)
    for _ in range(2000):
        password = "Z" + "".join(chance.choices(string.punctuation + " Z1", k=chance.randint(1, 10))) + "Z"
        if not re.search("://", password):
            assert without_logins(f"https://me:{password}@mirror.test/repo") == MIRROR, password


def test_variables_pass_by_the_same_rule(monkeypatch):
    given = {"UV_INDEX": f"a={PRIVATE}", "UV_INDEX_A_PASSWORD": "123456", "CARGO_REGISTRY_TOKEN": "hunter2"}
    given |= {"npm_config_save_exact": "true", "MAVEN_OPTS": "-Xmx2g -Dpassword=hunter2", "OTHER": "1"}
    monkeypatch.setattr("os.environ", given)
    passed = {"UV_INDEX": f"a={MIRROR}", "npm_config_save_exact": "true", "MAVEN_OPTS": "-Xmx2g"}
    assert catalogue.variables(Cleaner()) == passed


def test_a_key_is_not_taken_for_a_version(cleaned):
    assert cleaned(".tool-versions", "nodejs 22.2.0 system # ours\n") == "nodejs 22.2.0 system\n"
    with pytest.raises(ValueError):
        cleaned(".tool-versions", "key = aB3dE5gH7jK9mN1pQ3sT\n")
