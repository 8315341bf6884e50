"""The program's own HTTP requests."""

import time

import pytest

from sbx.system import http_client


def get(origin, path, **options):
    url = origin.url(path, "127.0.0.1")
    return http_client.get(url, proxies={}, tls=http_client.tls_context(), timeout=10, **options)


def test_a_redirect_is_followed_only_when_asked_and_without_the_login(origin):
    origin.routes["/old"] = lambda handler: handler.reply(
        handler.headers["Authorization"].encode(), 302, Location="/new"
    )
    origin.routes["/new"] = lambda handler: handler.reply(str(handler.headers["Authorization"]).encode(), 404)
    login = http_client.login_in("http://a:b%40@host.test/")
    with get(origin, "/old", login=login) as answer:
        assert (answer.status, answer.read()) == (302, b"Basic YTpiQA==")
    with get(origin, "/old", login=login, follow_redirects=True) as answer:
        assert (answer.status, http_client.read_body(answer, 3, time.monotonic() + 10)) == (404, b"Non")


@pytest.mark.parametrize("location", ["/loop?key=hunter2", "file:///hunter2", "ftp://127.0.0.1/hunter2"])
def test_a_redirect_that_leads_nowhere_fails_without_quoting_the_url(origin, location):
    origin.routes["/loop"] = origin.routes["/loop?key=hunter2"] = lambda one: one.reply(b"", 302, Location=location)
    with pytest.raises(http_client.FAILURES) as error:
        get(origin, "/loop", follow_redirects=True)
    assert "hunter2" not in http_client.describe_failure(error.value)
