import json
import signal
import subprocess
from datetime import datetime

import pytest

from sbx.store.log.writer import append
from support.decisions import ALLOWED, command, connection
from support.programs import BIN, Process
from support.terminal import on_terminal, plain


def at(clock):
    return datetime.fromisoformat(f"2099-03-02T{clock}+00:00").timestamp()


@pytest.fixture
def log(sbx, state):
    sbx.env["TZ"] = "UTC"
    append([command("terraform destroy", time=at("14:02:51"))])
    append([connection("api.example.com:443", ALLOWED, proxy="forward-bypass", time=at("14:03:02"))] * 57)
    append([connection("ads.example.net:443", proxy="transparent", time=at("14:03:09"))] * 3)
    return lambda *arguments: sbx("policy", "log", *arguments).stdout


def test_the_tables_in_a_pipe(log):
    assert log().splitlines() == [
        "Blocked requests:",
        "SANDBOX   TYPE      HOST                PROXY         RULE                REASON         LAST SEEN         COUNT",  # noqa: E501
        "build     network   ads.example.net     transparent   domain-blocked      default-deny   14:03:09 02-Mar   3",
        "build     command   terraform destroy   guard         terraform_destroy   critical       14:02:51 02-Mar   1",
        "",
        "Allowed requests:",
        "SANDBOX   TYPE      HOST              PROXY            RULE             REASON   LAST SEEN         COUNT",
        "build     network   api.example.com   forward-bypass   domain-allowed            14:03:02 02-Mar   57",
    ]


def test_a_wide_terminal_shows_the_same_in_colour_unless_told_not_to(sbx, log):
    coloured = on_terminal(sbx, "policy", "log", columns=140)
    assert coloured != plain(coloured) == log()
    assert on_terminal(sbx, "policy", "log", columns=140, env={"NO_COLOR": "1"}) == log()


def test_eighty_columns_put_the_rule_on_a_second_line(sbx, log):
    assert plain(on_terminal(sbx, "policy", "log")).splitlines()[:5] == [
        "Blocked requests:",
        "SANDBOX  TYPE     HOST               LAST SEEN        COUNT",
        "    PROXY · RULE · REASON",
        "build    network  ads.example.net    14:03:09 02-Mar  3",
        "    transparent · domain-blocked · default-deny",
    ]


@pytest.mark.parametrize("flags", [(), ("--events", "--limit", "3")])
def test_long_and_hostile_text_fits_and_stays_text(sbx, log, flags):
    append([command("echo \x1b]0;title\x07 [red]:smile: " + "x" * 200, time=at("14:04:00"))])
    shown = plain(on_terminal(sbx, "policy", "log", *flags))
    assert max(map(len, shown.splitlines())) <= 80
    assert "\\x1b]0;title\\x07" in shown
    assert "[red]:smile:" in shown


def test_json(log):
    result = json.loads(log("--json"))
    assert list(result) == ["updated_at", "allowed", "blocked"]
    assert result["blocked"][0] == {
        "sandbox_id": "build",
        "type": "network",
        "host": "ads.example.net:443",
        "proxy_type": "transparent",
        "rule": "domain-blocked",
        "rule_id": "",
        "reason": "default-deny",
        "count": 3,
        "first_seen": "2099-03-02T14:03:09.000000+00:00",
        "last_seen": "2099-03-02T14:03:09.000000+00:00",
    }


def test_filters(log):
    append([connection("old.example:8080", sandbox="other", time=1e9)])

    def hosts(*arguments):
        result = json.loads(log("--json", *arguments))
        return [row["host"] for row in result["blocked"] + result["allowed"]]

    assert hosts("other") == ["old.example:8080"]
    assert hosts("other", "--since", "1h") == []
    assert hosts("--type", "command") == ["terraform destroy"]
    assert hosts("--limit", "1") == ["ads.example.net:443"]


def test_events_are_json_lines_in_time_order(sbx, log):
    assert [event["verdict"] for event in sbx.events()] == ["deny"] + ["allow"] * 57 + ["deny"] * 3


def test_an_empty_log_is_no_error(sbx):
    assert sbx("policy", "log").stdout == "No requests are logged that match.\n"


def test_follow_shows_each_new_decision_once_even_in_a_new_log(sbx, log):
    arguments = [BIN / "sbx", "policy", "log", "--follow", "--json", "--limit", "1"]
    with Process(arguments, env=sbx.env, stdout=subprocess.PIPE, text=True) as tail:
        hosts = (json.loads(line)["host"] for line in tail.stdout)
        assert next(hosts) == "ads.example.net:443"
        append([connection("one.example:443"), connection("two.example:443")])
        assert [next(hosts), next(hosts)] == ["one.example:443", "two.example:443"]
        for path in sorted(sbx.home.glob("log.db*")):
            path.unlink(missing_ok=True)
        append([connection("fresh.example:443")])
        assert next(hosts) == "fresh.example:443"
        tail.send_signal(signal.SIGINT)
        assert (list(hosts), tail.wait()) == ([], 0)


def test_a_reader_that_leaves_early_causes_no_error(sbx, log):
    append([connection(f"h{number}.example:443") for number in range(3000)])
    assert sbx.run("sh", "-c", "sbx policy log --events | head -1").stderr == ""
