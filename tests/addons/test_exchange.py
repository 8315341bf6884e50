"""A hook fails closed, and says so, even when it cannot make a refusal."""

from unittest.mock import Mock

from mitmproxy.test import tflow

from sbx.addons import exchange


class Idle:
    @exchange.request_hook
    def requestheaders(self, _exchange):
        pass


def test_an_error_outside_the_hook_kills_the_flow_and_is_reported(monkeypatch):
    error, report, flow = RuntimeError(), Mock(), tflow.tflow()
    monkeypatch.setattr(exchange, "session_of", Mock(side_effect=error))
    monkeypatch.setattr(exchange, "log_internal_error", report)
    Idle().requestheaders(flow)
    assert flow.error.msg == flow.error.KILLED_MESSAGE
    report.assert_called_once_with(error)
