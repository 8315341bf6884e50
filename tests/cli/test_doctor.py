import json
import sys

import pytest

from sbx.cli import doctor_checks
from sbx.store.org import enrolment as org_enrolment
from support.programs import BIN
from support.teams import Admin
from support.terminal import on_terminal, plain

pytestmark = pytest.mark.slow


def examine(sbx, **variables):
    """The worst result of each check, and whether all is well, which the exit status must agree with."""
    done = sbx("doctor", "--json", env=variables, check=False)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    assert all(check["remedy"] for check in report["checks"] if check["status"] in ("warning", "problem"))
    assert "hunter2" not in done.stdout
    order = ["ok", "note", "warning", "problem"]
    checks = sorted(report["checks"], key=lambda check: order.index(check["status"]))
    return {"ok": report["ok"], **{check["name"]: check for check in checks}}


@pytest.fixture
def running(sbx):
    sbx("policy", "init", "deny-all")
    return sbx.start()


def test_a_fresh_machine_is_told_what_to_do_and_is_not_changed(sbx):
    found = examine(sbx)
    assert not found["ok"]
    assert found["daemon"]["remedy"].startswith("sbx daemon start -d")
    assert found["policy files"]["remedy"] == "sbx policy init balanced"
    assert found["mitmproxy"]["status"] == ("warning" if sys.version_info < (3, 12) else "ok")
    assert not sbx.home.exists()


def test_a_working_set_up_passes_even_without_bubblewrap(running):
    running("create", "build")
    found = examine(running, **running.json("env", "build"), PATH=str(BIN))
    assert found["ok"]
    assert {found[name]["status"] for name in ("daemon", "proxy variables", "CA trust", "file modes")} == {"ok"}


def test_wrong_proxy_variables_are_told_apart(running):
    ours = running.json("env")
    for change, status, said in [
        ({"https_proxy": "http://me:hunter2@127.0.0.1:9"}, "warning", "https_proxy: not the address"),
        ({"HTTP_PROXY": running.proxy.replace("//", "//gone:hunter2@")}, "problem", "token is not known"),
        ({"http_proxy": ""}, "warning", "http_proxy: not set"),
    ]:
        found = examine(running, **ours | change)["proxy variables"]
        assert (found["status"], said in found["detail"]) == (status, True)


def test_the_ca_matters_once_something_is_decrypted(running):
    variables = running.json("env") | {"SSL_CERT_FILE": "/nowhere"}
    assert examine(running, **variables)["CA trust"]["status"] == "note"
    running("policy", "allow", "network", "api.example", "--method", "GET")
    assert examine(running, **variables)["CA trust"]["detail"].startswith("SSL_CERT_FILE: without the CA")


def test_a_readable_key_is_a_problem_that_its_remedy_mends(running):
    running("env")
    (running.home / "ca" / "ca-key.pem").chmod(0o644)
    found = examine(running)
    assert not found["ok"]
    running.run("sh", "-c", found["file modes"]["remedy"])
    assert examine(running)["ok"]


def test_each_broken_file_is_named_and_stops_no_other_check(sbx):
    path = sbx.write_policy(text="nmae = 'x'")
    (sbx.home / "log.db").write_text("not a database" * 100)
    (sbx.home / "org").mkdir()
    (sbx.home / "org" / "enrolment.toml").write_text("url = 1")
    found = examine(sbx)
    assert found["policy files"]["detail"] == f'{path}:2: unknown key "nmae"'
    assert (found["log"]["status"], found["org sync"]["status"]) == ("problem", "problem")


def test_a_sandbox_whose_profile_is_gone_is_named(sbx):
    profile = sbx.write_policy(text='applies_to = "profile:web"', deny=["ads.example"])
    sbx("create", "build", "--profile", "web")
    assert examine(sbx)["policy files"]["status"] == "ok"
    profile.write_text('applies_to = "profile:site"')
    assert "sandbox build has none of its rules" in examine(sbx)["policy files"]["detail"]


def test_a_machine_enrolment_that_users_can_change_is_a_problem(state, tmp_path, monkeypatch):
    file = tmp_path / "org.toml"
    file.write_text(f'url = "x"\nkeys = ["{"0" * 64}"]')
    file.chmod(0o666)
    monkeypatch.setattr(org_enrolment, "MACHINE_FILE", str(file))
    assert "other than root can change it" in next(doctor_checks._org_sync())[1]


def test_shims_and_hooks_are_followed_from_missing_to_working(sbx):
    (sbx.folder / "home" / ".claude").mkdir()
    found = examine(sbx)
    assert (found["shims"]["status"], found["agent hooks"]["status"]) == ("note", "warning")
    sbx.run("sh", "-c", f"{found['shims']['remedy']} && {found['agent hooks']['remedy']}")
    found = examine(sbx)
    assert (found["shims"]["status"], found["agent hooks"]["detail"]) == ("warning", "installed for claude")
    path = sbx.run("sh", "-c", f'{found["shims"]["remedy"]}; printf %s "$PATH"').stdout
    assert examine(sbx, PATH=path)["shims"]["status"] == "ok"


def test_the_report_fits_a_terminal(sbx):
    lines = plain(on_terminal(sbx, "doctor")).splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[-1].startswith("1 problem, ")


def test_an_organisation_s_rule_that_rests_on_a_local_setting_is_named(sbx, tmp_path):
    admin = Admin(tmp_path / "admin")
    admin.publish(text='[[rules]]\nid = "keep"\naction = "block"\ncommand = ["kubectl", "delete"]')
    sbx("settings", "set", "wire.kubernetes_servers", "k8s.test:6443")
    sbx("org", "join", admin.bundle, "--key", admin.key)
    assert "rule keep stops API calls to k8s.test:6443 only while" in sbx("doctor", check=False).stdout
