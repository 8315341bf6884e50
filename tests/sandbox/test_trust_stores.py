"""Java and Chromium in `sbx run` trust the proxy's CA, and still trust what they trusted outside."""

import shutil
from pathlib import Path

import pytest

from support.certificates import Authority
from support.clients import fetcher
from support.namespaces import need
from support.origins import NAMES, HttpOrigin
from support.runs import write_program

KEY = "real-key-0b5e12"
CHROMIUM = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"


@pytest.fixture
def box(box):
    """origin.test is decrypted, as it has a secret. other.test is not."""
    box.policy(allow=["origin.test", "other.test", "localhost"])
    box.sbx("create", box.name)
    box.sbx("secret", "set-custom", "--sandbox", box.name, "--host", "origin.test", "--env", "API_KEY", input=KEY)
    return box


@pytest.fixture
def company(tmp_path, closing):
    """A root that is in no bundle, with an undecrypted origin under it."""
    root = Authority(tmp_path)
    root.origin = closing(HttpOrigin(root.server_context(*NAMES)))
    root.url = root.origin.url(host="other.test")
    return root


def unpack_jdk(folder):
    """The installed JDK in another place, with no trust store. A JDK finds its home from its launcher and its VM."""
    need("javac", "keytool")
    installed = Path(shutil.which("javac")).resolve().parents[1]

    def copy(source, target):
        if Path(source).name in ("java", "libjli.so", "libjvm.so"):
            shutil.copy2(source, target)
        else:
            Path(target).symlink_to(source)

    ignored = shutil.ignore_patterns("cacerts", "jmods", "legal", "man", "docs", "src.zip")
    shutil.copytree(installed, folder, copy_function=copy, ignore=ignored, ignore_dangling_symlinks=True)
    return folder


@pytest.mark.parametrize("kind", ["JKS", "PKCS12", "PKCS12 with no password"])
def test_a_jdk_keeps_its_own_roots_and_gains_the_ca(box, tls_origin, company, tmp_path, kind):
    jdk = unpack_jdk(tmp_path / "jdk")
    store = jdk / "lib" / "security" / "cacerts"
    unprotected = ["-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE", "-J-Dkeystore.pkcs12.macAlgorithm=NONE"]
    options = ["-storetype", kind.split()[0], *(unprotected if "no password" in kind else ["-storepass", "changeit"])]
    box.sbx.run("keytool", "-importcert", "-noprompt", "-keystore", store, "-file", company.file, *options)
    before = store.read_bytes()
    script = f"{jdk}/bin/{fetcher('java', box.workspace)} {tls_origin.url()} {company.url}"
    done = box(script, env={"JAVA_HOME": str(jdk)})
    assert (done.stdout, done.stderr, store.read_bytes()) == ("hello\nhello\n", "", before)
    assert tls_origin.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_a_jdk_in_the_workspace_is_told_of_a_store_and_is_left_alone(box, tls_origin):
    jdk = unpack_jdk(box.workspace / "jdk")
    (jdk / "lib" / "security" / "cacerts").write_text("the sandbox may have written this")
    script = f"{jdk}/bin/{fetcher('java', box.workspace)} {tls_origin.url()} && rm -r jdk"
    assert box(script, "--env", f"JAVA_HOME={jdk}").stdout == "hello\n"


def test_a_store_that_cannot_be_read_is_named_until_it_is_mended(box, tmp_path, company):
    need("keytool")
    write_program(tmp_path / "jdk" / "bin" / "java", "")
    store = tmp_path / "jdk" / "lib" / "security" / "cacerts"
    store.parent.mkdir(parents=True)
    store.write_bytes(b"\xfe\xed\xfe\xed\0\0\0\2\0\0\0\1cut")
    variables = {"JAVA_HOME": str(tmp_path / "jdk")}
    assert f"warning: {store} cannot be read as a Java trust store" in box("true", env=variables).stderr
    store.unlink()
    where = ["-keystore", str(store), "-storepass", "changeit"]
    box.sbx.run("keytool", "-importcert", "-noprompt", "-alias", "company", "-file", company.file, *where)
    done = box(f"keytool -list {' '.join(where)} | grep trustedCertEntry | cut -d, -f1", env=variables)
    assert (done.stdout.split(), done.stderr) == (["company", "sbx-policy"], "")


def test_chromium_trusts_the_ca_and_the_users_roots_and_no_other(box, tls_origin, company, closing, tmp_path):
    need("chromium", "certutil")
    database = tmp_path / "user" / ".pki" / "nssdb"
    database.mkdir(parents=True)
    box.sbx.run("certutil", "-N", "--empty-password", "-d", f"sql:{database}")
    box.sbx.run("certutil", "-A", "-n", "company", "-t", "C,,", "-i", company.file, "-d", f"sql:{database}")
    (tmp_path / "stranger").mkdir()
    stranger = closing(HttpOrigin(Authority(tmp_path / "stranger").server_context(*NAMES)))
    page = f"""<script src="{company.url}"></script><script src="{stranger.url(host="other.test")}"></script>
        <script>document.write("script " + typeof hello)</script>"""
    tls_origin.routes["/"] = lambda handler: handler.reply(page.encode(), Content_Type="text/html")
    company.origin.routes["/"] = lambda handler: handler.reply(b"hello = 1", Content_Type="text/javascript")
    assert "script number" in box(f"{CHROMIUM} {tls_origin.url()}", env={"HOME": str(tmp_path / "user")}).stdout
    assert stranger.connections
    assert not stranger.requests
    box.logged("allowed", host=f"origin.test:{tls_origin.port}", proxy_type="forward")


def test_a_kept_home_trusts_the_ca_at_each_start_and_keeps_the_roots_that_it_added(box, tls_origin, company):
    need("chromium", "certutil")
    shutil.copy(company.file, box.workspace / "company.pem")
    add_root = "certutil -A -n company -t C,, -i company.pem -d sql:$HOME/.pki/nssdb"
    first = box(f"{CHROMIUM} {tls_origin.url()} && {add_root}", "--home", "kept")
    second = box(f"{CHROMIUM} {tls_origin.url()}; {CHROMIUM} {company.url}", "--home", "kept")
    assert [done.stdout.count(">hello<") for done in (first, second)] == [1, 2]


@pytest.mark.parametrize("home", ["kept", "fresh"])
def test_a_jdk_under_the_home_folder_trusts_the_ca(box, tls_origin, tmp_path, home):
    jdk = unpack_jdk(tmp_path / "user" / ".sdkman" / "candidates" / "java" / "17")
    shutil.copy("/etc/ssl/certs/java/cacerts", jdk / "lib" / "security")
    (current := jdk.with_name("current")).symlink_to("17")
    variables = {"HOME": str(tmp_path / "user"), "PATH": f"{current}/bin:{box.sbx.env['PATH']}"}
    done = box(f"command -v java; {fetcher('java', box.workspace)} {tls_origin.url()}", "--home", home, env=variables)
    assert (done.stdout, done.stderr) == (f"{current}/bin/java\nhello\n", "")
