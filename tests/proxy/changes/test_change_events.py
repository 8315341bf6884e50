"""Changes of policy, settings and secrets as events, by real commands and a real daemon."""

import json
import os
import pwd
import sqlite3
from contextlib import closing as closed

from sbx.proxy.changes import journal
from sbx.store import files, sandboxes
from sbx.store.log import reader as log_reader
from sbx.store.log.reader import Filter
from sbx.store.log.writer import append
from support.decisions import connection
from support.teams import Admin, Collector, FileHost
from support.waiting import eventually

ME = pwd.getpwuid(os.getuid()).pw_name


def changes():
    return [(one.event.host, one.event.reason) for one in log_reader.events_after(0, Filter(type="change"))]


def test_commands_are_logged_once_with_their_user_and_with_no_secret(sbx, state):
    sandboxes.create(sandboxes.Sandbox("build"))
    sbx.env["USER"] = sbx.env["LOGNAME"] = "somebody-else"
    custom = ("secret", "set-custom", "--env", "KEY", "--host", "a.test", "--placeholder", "stand-in-1234")
    sbx("policy", "allow", "network", "a.test")
    sbx("policy", "allow", "network", "a.test")
    sbx("policy", "deny", "network", "--sandbox", "build", "b.test")
    sbx("policy", "audit", "build", "on")
    sbx("settings", "set", "browser.enabled", "false")
    sbx(*custom, input="swordfish-1")
    sbx(*custom, "-f", input="swordfish-2")
    append([connection("c.test:443", sandbox="default")])
    sbx("policy", "approval", "respond", sbx("policy", "approval", "ls", "-q").stdout.strip(), "--once")
    sbx("policy", "reset", "-f")

    text = sbx("policy", "log", "--type", "change", "--json").stdout
    events = list(map(json.loads, text.splitlines()))
    assert [(one["rule"], one["sandbox_id"], one["host"], one["reason"]) for one in events[:6]] == [
        ("policy", "", "local-policy.toml: added allow network a.test", "sbx policy allow network"),
        ("policy", "build", events[1]["host"], "sbx policy deny network"),
        ("policy", "build", "sandbox build: added audit mode", "sbx policy audit"),
        ("settings", "", "settings: added browser.enabled = false", "sbx settings set"),
        ("secret", "", "secrets: added secret KEY for a.test", "sbx secret set-custom"),
        ("secret", "", "secrets: changed secret KEY for a.test", "sbx secret set-custom"),
    ]
    assert [(one["rule"], one["host"].split()[0]) for one in events[6:8]] == [
        ("approval", "allowed"),
        ("approval", "withdrew"),
    ]
    assert [one["reason"] for one in events[8:]] == ["sbx policy reset"] * 2
    assert {one["user"] for one in events} == {ME}
    assert "swordfish" not in text and "stand-in" not in text
    assert [one["type"] for one in sbx.events()] == ["network"]
    assert len(sbx("policy", "log", "build", "--with-changes").stdout.splitlines()) == len(events) - 2


def test_an_edit_by_hand_is_not_put_down_to_the_next_command(sbx, state):
    sbx.write_policy(allow=["there-before.test"])
    journal.notice()
    path = sbx.write_policy(allow=["there-before.test", "a.test"])
    with journal.made_by("sbx something", print):
        assert not journal.notice()
        sbx.write_policy(allow=["a.test"])
    good = path.read_text()
    for text in (f"\ufeff# A comment\n{good}".replace("\n", "\r\n"), "token = swordfish", good):
        path.write_text(text)
        journal.notice()
    assert changes() == [
        ("test.toml: added allow network a.test", journal.NOTICED),
        ("test.toml: removed allow network there-before.test", "sbx something"),
        ("test.toml: does not load", journal.NOTICED),
        ("test.toml: loads again", journal.NOTICED),
    ]


def test_a_webhook_or_a_password_in_a_rule_is_left_out_and_a_large_list_is_not_parsed(sbx, state):
    journal.notice()
    text = """
        [[network]]
        decision = "allow"
        resources = ["hooks.test"]
        methods = ["POST"]
        paths = ["/services/swordfish"]
        [[rules]]
        id = "notify"
        action = "ask"
        command = ["curl", "--token", "swordfish", "https://u:swordfish@hooks.test/services/swordfish"]
    """
    sbx.write_policy(text=text)
    sbx.write_policy("list", deny=[f"host-{number}.test" for number in range(files.LARGE_BYTES // 10)])
    journal.notice()
    large, small = (what for what, _ in changes())
    assert large.startswith("list.toml: added a large policy of ")
    assert "allow network hooks.test (POST on 1 path #" in small
    assert "ask command curl --token *** https://hooks.test" in small
    assert "swordfish" not in small + (state / "changes" / "known.json").read_text()


def test_a_change_that_the_log_cannot_take_is_made_and_logged_later(sbx, state):
    append([connection("a.test:443")])
    warnings = []
    with closed(sqlite3.connect(state / "log.db")) as database:
        database.execute("PRAGMA user_version = 2")
        with journal.made_by("sbx something", warnings.append):
            sbx.write_policy(deny=["a.test"])
        database.execute("PRAGMA user_version = 1")
    assert len(warnings) == 1 and "newer release" in warnings[0]
    journal.notice()
    assert changes() == [("test.toml: added deny network a.test", journal.NOTICED)]


def test_the_daemon_notices_an_edit_and_a_bundle_and_exports_users_and_serials(sbx, state, tmp_path, closing):
    admin, collector = Admin(tmp_path), closing(Collector())
    first = admin.publish(deny=["a.test"], poll=1).serial
    sbx("org", "join", closing(FileHost(admin.bundle)).address, "--key", admin.key)
    sbx.start(env=collector.env).curl("http://a.test/")
    second = admin.publish(deny=["b.test"], poll=1).serial
    sbx.write_policy(deny=["c.test"])
    eventually(lambda: len(changes()) == 4, 60)
    sbx.curl("http://b.test/")
    sbx.run("safebox", "run", "true")
    eventually(lambda: len(collector.unique()) == 7, 60)

    assert set(changes()) == {
        ("organisation: added the user's enrolment with 127.0.0.1", "sbx org join"),
        (f"organisation: added bundle {first} of acme", "sbx org join"),
        (f"organisation: changed bundle {second} of acme", journal.NOTICED),
        ("test.toml: added deny network c.test", journal.NOTICED),
    }
    decisions = [one for one in collector.unique() if one["record"].event_name == "sbx.decision"]
    serials = {one["sbx.resource"]: one["sbx.bundle.serial"] for one in decisions}
    assert serials == {"a.test:80": first, "b.test:80": second, "true": second}
    assert {one["user.name"] for one in collector.records} == {ME}
    assert {one["host"]: one["bundle_serial"] for one in sbx.events()} == serials


def test_a_webhook_that_is_replaced_is_a_change_but_is_never_shown(state):
    journal.notice()
    for path in ("swordfish-1", "swordfish-2"):
        (state / "settings.toml").write_text(f'[notify]\nwebhook = "https://hooks.test/{path}"\n')
        journal.notice()
    assert [what for what, _ in changes()] == [
        f"settings: {verb} notify.webhook = ***" for verb in ("added", "changed")
    ]
    assert "swordfish" not in (state / "changes" / "known.json").read_text()
