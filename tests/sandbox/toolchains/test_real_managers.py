"""Each real package manager installs from the mirror in the user's settings, which also hold a login."""

import hashlib
import json
import os
import sys
from pathlib import Path

import pytest

from support.toolchains import INSTALLED, PASSWORD, Mirror, find, tarred, write, zipped


@pytest.fixture
def mirror(origin):
    mirror = Mirror(origin)
    yield mirror
    assert origin.requests and not mirror.saw_a_login()


def test_uv(developer, mirror):
    developer.uses("uv")
    mirror.publish_wheel()
    developer.has(".config/uv/uv.toml", f'[[index]]\nurl = "{mirror.private}/simple"\ndefault = true\n')
    script = f"uv venv -q -p {sys.executable}; uv pip install tiny 2>&1 | grep -c warning || .venv/bin/python -m tiny"
    assert developer.inside(script) == "0\ntiny works\n"


def test_pip_reaches_a_mirror_on_the_hosts_loopback(developer, origin):
    pytest.importorskip("pip")
    mirror = Mirror(origin, "127.0.0.1")
    mirror.publish_wheel()
    developer.box.policy(allow=[f"127.0.0.1:{origin.port}"])
    developer.has(".config/pip/pip.conf", f"[global]\nindex-url = {mirror.private}/simple\n")
    script = "python -m pip install -q --disable-pip-version-check --target . tiny; python -m tiny"
    assert developer.inside(script) == "tiny works\n"
    developer.box.logged("allowed", host=f"127.0.0.1:{origin.port}")
    developer.box.policy(allow=["origin.test"])
    asked = len(origin.requests)
    assert developer.inside(f"curl -so /dev/null -w '%{{http_code}}' {mirror.url}/simple/tiny/") == "403"
    assert len(origin.requests) == asked


def test_npm_trusts_the_mirrors_ca_and_sends_the_stored_token(developer, tls_origin, authority):
    developer.uses("npm")
    mirror = Mirror(tls_origin)
    mirror.publish_for_node("tiny")
    # Only the user's npm settings name the CA.
    developer.variables["SSL_CERT_FILE"] = ""
    login = f"{mirror.url.removeprefix('https:')}/:_authToken"
    settings = f"registry={mirror.url}\ncafile={authority.file}\nsave-exact=true\nupdate-notifier=false\naudit=false\n"
    developer.has(".npmrc", f"{settings}{login}=${{MIRROR_TOKEN}}\n")
    developer.variables["MIRROR_TOKEN"] = PASSWORD
    assert developer.inside("npm install tiny >&2; node -r tiny -e ''") == "tiny works\n"
    assert json.loads((developer.project / "package.json").read_text())["dependencies"] == {"tiny": "1.0.0"}
    assert not mirror.saw_a_login()
    secret = ("set-custom", "--host", "origin.test", "--env", "MIRROR_TOKEN", "--sandbox", developer.box.name)
    developer.box.sbx("secret", *secret, input=f"real-{PASSWORD}")
    assert developer.inside("npm view tiny version") == "1.0.0\n"
    assert tls_origin.requests[-1].headers["Authorization"] == f"Bearer real-{PASSWORD}"


@pytest.mark.parametrize("store", ["usual", "outside-home"])
def test_pnpm_goes_on_from_an_install_outside_and_back(developer, origin, tmp_path, store):
    developer.uses("pnpm", "node")
    mirror = Mirror(origin, "localhost")
    for name in ("one", "two", "three", "tool"):
        mirror.publish_for_node(name)
    developer.has(".config/pnpm/auth.ini", f"registry={mirror.url}/\n//other.test/:_authToken={PASSWORD}\n")
    pnpm_home = developer.home / ".local/share/pnpm" if store == "usual" else tmp_path / "elsewhere"
    developer.variables |= {"PNPM_HOME": str(pnpm_home), "pnpm_config_update_notifier": "false"}
    developer.variables["pnpm_config_fetch_retries"] = "0"
    developer.path += [str(pnpm_home), str(pnpm_home / "bin")]
    write(developer.project / "package.json", "{}")
    developer.outside("pnpm add one; pnpm add -g tool")
    stored = sorted(pnpm_home.rglob("*"))
    script = "pnpm add two >&2; node -r one -r two -e ''; tool; pnpm --silent dlx three"
    assert developer.inside(script) == "one works\ntwo works\ntool works\nthree works\n"
    assert sorted(pnpm_home.rglob("*")) == stored
    assert developer.outside("pnpm add three >&2; node -r two -e ''; ls -A").split("\n") == [
        *("two works", "node_modules", "package.json", "pnpm-lock.yaml", "")
    ]


def test_pnpm_goes_on_outside_from_an_install_inside(developer, mirror):
    developer.uses("pnpm", "node")
    mirror.publish_for_node("one")
    developer.has(".npmrc", f"registry={mirror.url}/\n")
    developer.variables["pnpm_config_update_notifier"] = "false"
    write(developer.project / "package.json", "{}")
    developer.inside("pnpm add one")
    assert developer.outside("pnpm remove one >&2; ls -A") == "node_modules\npackage.json\npnpm-lock.yaml\n"


def test_yarn_1(developer, mirror):
    developer.uses("yarn", "node")
    mirror.publish_for_node("tiny")
    developer.has(".yarnrc", f'# yarn lockfile v1\nregistry "{mirror.private}"\n"//origin.test/:_auth" {PASSWORD}\n')
    assert developer.inside("yarn -s add tiny >&2; node -r tiny -e ''") == "tiny works\n"


def test_yarn_4(developer, mirror):
    developer.uses("yarn", "node")
    mirror.publish_for_node("tiny")
    settings = f"npmRegistryServer: {mirror.url}\nnpmAuthToken: {PASSWORD}\nnpmAlwaysAuth: true\nenableTelemetry: false"
    developer.has(".yarnrc.yml", f"{settings}\nunsafeHttpWhitelist: [origin.test]\nnodeLinker: node-modules\n")
    write(developer.project / "package.json", "{}")
    yarn = INSTALLED / "npm/node_modules/yarn-berry/bin/yarn.js"
    assert developer.inside(f"node {yarn} add tiny >&2; node -r tiny -e ''") == "tiny works\n"


def test_bun(developer, mirror):
    developer.uses("bun")
    mirror.publish_for_node("tiny")
    developer.has(".bunfig.toml", f'[install]\nregistry = {{ url = "{mirror.url}", token = "{PASSWORD}" }}\n')
    assert developer.inside("bun add tiny >&2; bun node_modules/tiny/index.js") == "tiny works\n"


def test_go_asks_the_mirror_for_all_but_private_modules(developer, mirror):
    developer.uses("go")
    module = "example.test/tiny"
    mirror.publish(f"/{module}/@v/v1.0.0.info", '{"Version": "v1.0.0"}')
    mirror.publish(f"/{module}/@v/v1.0.0.mod", f"module {module}\n")
    mirror.publish(f"/{module}/@v/v1.0.0.zip", zipped({f"{module}@v1.0.0/tiny.go": "package tiny"}))
    settings = f"GOPROXY={mirror.private} GOPRIVATE=corp.test GONOSUMDB=example.test GOFLAGS=-ldflags=-X=a.b={PASSWORD}"
    developer.outside(f"go telemetry off; go env -w {settings}")
    script = f"go mod download {module}@v1.0.0; ls ~/go/pkg/mod/{module}@*; ! go mod download corp.test/secret@v1.0.0"
    assert developer.inside(script) == "tiny.go\n"
    assert not [seen for seen in mirror.origin.requests if "corp" in seen.target]
    developer.box.logged("blocked", host="corp.test:443")


def test_cargo(developer, mirror):
    developer.uses("cargo")
    developer.variables["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
    crate = tarred({"tiny-1.0.0/Cargo.toml": manifest.format("tiny"), "tiny-1.0.0/src/lib.rs": ""})
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    mirror.publish("/config.json", '{"dl": "{base}/crates"}')
    mirror.publish("/ti/ny/tiny", json.dumps(entry))
    mirror.publish("/crates/tiny/1.0.0/download", crate)
    developer.has(
        ".cargo/config.toml",
        f'[source.crates-io]\nreplace-with = "ours"\n[source.ours]\nregistry = "sparse+{mirror.url}/"\n'
        f'[registry]\ntoken = "{PASSWORD}"\n[env]\nKEY = "{PASSWORD}"\n[alias]\nget = "fetch"\n',
    )
    write(developer.project / "Cargo.toml", manifest.format("app") + '[dependencies]\ntiny = "1"\n')
    write(developer.project / "src/lib.rs", "")
    assert developer.inside("cargo get; ls ~/.cargo/registry/cache/*") == "tiny-1.0.0.crate\n"


def test_gem_and_bundler(developer, mirror):
    developer.uses("gem")
    write(developer.project / "tiny.rb", "puts 'tiny works'")
    specification = "s.name = 'tiny'; s.version = '1.0'; s.summary = 'x'; s.authors = ['x']; s.files = ['tiny.rb']"
    write(developer.project / "t.gemspec", f"Gem::Specification.new {{ |s| {specification}; s.require_paths = ['.'] }}")
    developer.outside("gem build -q t.gemspec; rm tiny.rb t.gemspec")
    info = "---\n1.0 |\n"
    mirror.publish("/versions", f"---\ntiny 1.0 {hashlib.md5(info.encode()).hexdigest()}\n")
    mirror.publish("/info/tiny", info)
    mirror.publish("/gems/tiny-1.0.gem", (developer.project / "tiny-1.0.gem").read_bytes())
    developer.has(".gemrc", f"---\n:sources:\n- {mirror.private}/\ngem: --no-document\n")
    settings = f"mirror.https://gems.test {mirror.private}", f"origin.test me:{PASSWORD}"
    developer.outside(";".join(f"bundle config set --global {setting}" for setting in settings))
    write(developer.project / "Gemfile", "source 'https://gems.test'\ngem 'tiny'\n")
    script = "bundle install >&2; bundle exec ruby -rtiny -e ''; gem sources | tail -1"
    assert developer.inside(script) == f"tiny works\n{mirror.url}/\n"


POM = "<project><modelVersion>4.0.0</modelVersion>{}</project>"
TINY = "<groupId>test</groupId><artifactId>tiny</artifactId><version>1</version>"


def test_maven(developer, mirror):
    developer.uses("mvn")
    mirror.publish("/test/tiny/1/tiny-1.pom", POM.format(f"{TINY}<packaging>pom</packaging>"))
    developer.has(
        ".m2/settings.xml",
        f"""<?xml version="1.0" encoding="UTF-8"?>
        <settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
          <!-- was {PASSWORD} -->
          <servers><server><id>ours</id><username>me</username><password>{PASSWORD}</password></server></servers>
          <mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf><url>{mirror.private}</url></mirror></mirrors>
        </settings>""",
    )
    write(developer.project / "pom.xml", POM.format(f"<parent>{TINY}</parent><artifactId>app</artifactId>"))
    assert developer.inside("mvn -B -q validate >&2; cd ~/.m2/repository/test/tiny/1; ls *.pom") == "tiny-1.pom\n"


def test_gradle(developer, mirror):
    developer.uses("gradle")
    developer.variables["JAVA_HOME"] = str(find("java").resolve().parents[1])
    mirror.publish("/test/tiny/1/tiny-1.pom", POM.format(TINY))
    mirror.publish("/test/tiny/1/tiny-1.jar", zipped({"tiny": ""}))
    developer.has(".gradle/gradle.properties", f"ourPassword={PASSWORD}\norg.gradle.daemon=false\n")
    developer.has(
        ".gradle/init.d/mirror.gradle",
        f"""allprojects {{ repositories {{ maven {{
            name = 'ours' // {PASSWORD}
            url = '{mirror.url}'
            allowInsecureProtocol = true
            credentials {{ username = 'me'; password = "{PASSWORD}" }}
        }} }} }}""",
    )
    build = "configurations { used }\ndependencies { used 'test:tiny:1' }\nprintln configurations.used.singleFile.name"
    write(developer.project / "build.gradle", f"{build}\nprintln \"[$ourPassword]\"\ntasks.register('nothing')")
    assert developer.inside("gradle -q nothing").endswith("tiny-1.jar\n[]\n")


def test_nuget(developer, mirror):
    developer.uses("dotnet")
    index = {"version": "3.0.0", "resources": [{"@id": "{base}/flat/", "@type": "PackageBaseAddress/3.0.0"}]}
    mirror.publish("/index.json", json.dumps(index))
    mirror.publish("/flat/tiny/index.json", '{"versions": ["1.0.0"]}')
    metadata = "<id>tiny</id><version>1.0.0</version><authors>x</authors><description>x</description>"
    package = zipped({"tiny.nuspec": f"<package><metadata>{metadata}</metadata></package>"})
    mirror.publish("/flat/tiny/1.0.0/tiny.1.0.0.nupkg", package)
    developer.has(
        ".nuget/NuGet/NuGet.Config",
        f"""\ufeff<?xml version="1.0" encoding="utf-8"?><configuration>
          <packageSources><clear/>
            <add key="ours" value="{mirror.url}/index.json" allowInsecureConnections="true"/></packageSources>
          <packageSourceCredentials><ours><add key="ClearTextPassword" value="{PASSWORD}"/></ours>
          </packageSourceCredentials><apikeys><add key="{mirror.url}" value="{PASSWORD}"/></apikeys></configuration>""",
    )
    properties = "<TargetFramework>net10.0</TargetFramework>"
    properties += "<DisableImplicitFrameworkReferences>true</DisableImplicitFrameworkReferences>"
    write(
        developer.project / "app.csproj",
        f'<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>{properties}<UseAppHost>false</UseAppHost></PropertyGroup>'
        '<ItemGroup><PackageReference Include="tiny" Version="1.0.0"/></ItemGroup></Project>',
    )
    script = "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 dotnet restore >&2; ls ~/.nuget/packages/tiny"
    assert developer.inside(script) == "1.0.0\n"


def test_micromamba(developer, mirror):
    developer.uses("micromamba")
    record = {"name": "tiny", "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    members = {"info/index.json": json.dumps(record), "info/files": "tiny.txt\n", "tiny.txt": "tiny works\n"}
    package = tarred(members, "w:bz2")
    record |= {"md5": hashlib.md5(package).hexdigest(), "size": len(package)}
    mirror.publish("/ours/noarch/repodata.json", json.dumps({"packages": {"tiny-1-0.tar.bz2": record}}))
    mirror.publish("/ours/noarch/tiny-1-0.tar.bz2", package)
    developer.has(".condarc", f"channels:\n  - {mirror.url}/t/{PASSWORD}/ours\n  - nodefaults\n")
    assert developer.inside("micromamba create -qy -p ./env tiny >&2; cat env/tiny.txt") == "tiny works\n"
