"""Firing mitmproxy's `response` hook for a request that the proxy answered as soon as it had the headers."""

from __future__ import annotations

from mitmproxy import ctx, http
from mitmproxy.proxy.layers.http._hooks import HttpResponseHook


async def fire_response_hook(flow: http.HTTPFlow) -> None:
    """`http_layer` sends such an answer with no further hook, but mitmdump prints and saves a flow in this one."""
    await ctx.master.addons.trigger_event(HttpResponseHook(flow))
