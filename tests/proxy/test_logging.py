"""The daemon's messages, with and without --verbose."""

import pytest


@pytest.mark.parametrize("flags", [(), ("--verbose",)])
def test_verbose_shows_each_decision_and_no_header_or_query(sbx, origin, flags):
    sbx.write_policy(allow=["origin.test", "localhost"])
    sbx.start(*flags)
    assert sbx.curl("-H", "X-Key: a-secret", origin.url("/page?key=a-secret")).stdout == "hello"
    assert "403" in sbx.curl(f"https://other.test:{origin.port}/").stderr
    sbx.stop()
    decided = [line for line in sbx.output().splitlines() if "level=debug event=decided" in line]
    assert "a-secret" not in sbx.output()
    assert len(decided) == (2 if flags else 0)
    if flags:
        assert f"host=origin.test:{origin.port} channel=forward verdict=allow" in decided[0]
        assert "method=GET path=/page " in decided[0]
        assert "verdict=deny rule=domain-blocked" in decided[1]


def test_verbose_reaches_a_daemon_in_the_background(sbx, origin):
    try:
        sbx("daemon", "start", "-d", "-v", "--listen", "127.0.0.1:0")
        sbx.curl(origin.url(), proxy=sbx.json("daemon", "status")["listen"])
    finally:
        sbx("daemon", "stop")
    assert "event=decided" in (sbx.home / "daemon.log").read_text()
