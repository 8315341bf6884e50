"""What the daemon's messages say of an error, and how often."""

import errno

import pytest
from structlog.testing import capture_logs

from sbx.egress import errors


@pytest.fixture
def messages():
    errors._shown.clear()
    with capture_logs() as captured:
        yield captured


@pytest.mark.parametrize(
    ("code", "level", "cause"),
    [(errno.EMFILE, "warning", "Too many open files"), (errno.ECONNRESET, "debug", "Connection reset by peer")],
)
def test_a_failed_system_call_is_named_by_its_code(messages, code, level, cause):
    errors.log_os_error("it failed", OSError(code, "quotes-a-secret", "/quotes-a-secret"))
    assert [(message["log_level"], message["cause"]) for message in messages] == [(level, cause)]
    assert "quotes-a-secret" not in repr(messages)


def test_a_repeat_waits_for_the_next_period(messages, monkeypatch):
    for error in (KeyError(), KeyError(), ValueError()):
        errors.log_internal_error(error)
    monkeypatch.setattr(errors, "_PERIOD_SECONDS", 0)
    errors.log_internal_error(KeyError())
    assert [message["log_level"] for message in messages] == ["error", "debug", "error", "error"]


def test_a_flood_of_one_message_is_bounded_and_hides_no_other(messages):
    for number in range(500):
        errors.log_internal_error(type(f"Error{number}", (Exception,), {})())
    errors.log_os_error("it failed", OSError(errno.EMFILE, ""))
    assert [message["log_level"] for message in messages if message["log_level"] != "debug"] == [
        *["error"] * 100,
        "warning",
    ]
