"""No TLS client of the product talks to a server whose chain holds a blocked key."""

import ssl
from urllib.error import URLError
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import pytest
import trustme

from sbx.policy.errors import SbxError
from sbx.store import blocked_keys
from sbx.store.log import writer as log_writer
from support.blocked_chain import CAUSE, PLACES, Chain, blocking
from support.decisions import connection
from support.origins import HttpOrigin
from support.teams import Collector
from support.waiting import eventually


def test_the_shipped_list_has_the_intermediate_whose_key_is_in_mitmproxy():
    fingerprint = "63ecefee431d49523bc1136c4e72d0206a477086caf606cd5cf025686c109cf8"
    assert "EM OV TLS CA - G3C" in blocked_keys.names_by_fingerprint()[fingerprint]


def test_a_fingerprint_that_could_never_match_is_an_error(tmp_path):
    (tmp_path / "list.toml").write_text('[[keys]]\nname = "Short"\nsha256 = "63ecef"\n')
    with blocking(tmp_path / "list.toml"), pytest.raises(SbxError, match="64 hexadecimal digits"):
        blocked_keys.names_by_fingerprint()


@pytest.mark.parametrize("key_type", trustme.KeyType)
@pytest.mark.parametrize("place", PLACES)
def test_a_key_is_found_at_any_depth(tmp_path, closing, place, key_type):
    chain = Chain(tmp_path, place, key_type)
    origin = closing(HttpOrigin(chain.server_context()))
    context = blocked_keys.enforce_on(ssl.create_default_context(cafile=chain.root_file))
    with blocking(chain.list_file), pytest.raises(URLError, match=CAUSE):
        build_opener(ProxyHandler({}), HTTPSHandler(context=context)).open(origin.url(host="127.0.0.1"))
    assert origin.requests == []


def test_the_collector_is_checked(sbx, state, tmp_path, closing):
    chain = Chain(tmp_path, "lower")
    collector = closing(Collector(chain.server_context()))
    assert log_writer.append([connection("a.test:443")])
    sbx.start(env={**collector.env, "OTEL_EXPORTER_OTLP_CERTIFICATE": str(chain.root_file)}, program=chain.program)
    eventually(lambda: CAUSE in sbx.json("daemon", "status")["export"]["error"], 60)
    assert collector.requests == []
    collector._context = chain.sound_context()
    eventually(lambda: collector.records, 60)
