"""A server whose chain holds a blocked key is not sent the login for a bundle or for a package index."""

import time

import pytest

from sbx.authoring.registries import indexes
from sbx.policy.errors import SbxError
from sbx.store.daemon.outbound import OutboundRoute
from sbx.store.org.fetch import fetch
from support.blocked_chain import CAUSE, Chain, blocking
from support.origins import HttpOrigin


def pull_bundle(url, ca_file):
    fetch(url, "", OutboundRoute(lambda _url: None, (ca_file,)))


def ask_index(url, ca_file):
    list(indexes.walk(indexes.Index(url, "page", ca_file=ca_file), time.monotonic() + 20))


@pytest.mark.parametrize("ask", [pull_bundle, ask_index])
def test_the_login_is_not_sent(state, tmp_path, closing, monkeypatch, ask):
    monkeypatch.setenv("no_proxy", "*")
    chain = Chain(tmp_path, "lower")
    impostor, sound = closing(HttpOrigin(chain.server_context())), closing(HttpOrigin(chain.sound_context()))
    with blocking(chain.list_file):
        with pytest.raises(SbxError, match=CAUSE):
            ask(impostor.url(host="me:hunter2@127.0.0.1"), str(chain.root_file))
        ask(sound.url(host="me:hunter2@127.0.0.1"), str(chain.root_file))
    assert (len(impostor.requests), len(sound.requests)) == (0, 1)
