"""The check, at start-up, that the installed mitmproxy, h11 and h2 still have what this package leans on.

Python does not complain when a patched name or an overridden method has been renamed: our code is just never called,
and traffic might pass unjudged. So all of it is listed here, and a test keeps the list in step with the code. This
module imports those libraries only by name, so that it can run before the modules that would fail to import.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from importlib import import_module

from ...policy.errors import SbxError

_HTTP = "mitmproxy.proxy.layers.http"

# For each `module` or `module:Class`, its members that we patch, override or use.
# A member with brackets is a function, and must have exactly those parameters, apart from `self`.
RELIED_ON = {
    "h11._readers:ChunkedReader": ["__call__(buf)"],
    "h11._receivebuffer:ReceiveBuffer": ["maybe_extract_at_most(count)", "maybe_extract_lines()"],
    "h2.connection:H2Connection": [
        "_data_to_send",
        "_prepare_for_sending(frames)",
        "_receive_data_frame(frame)",
        "_receive_rst_stream_frame(frame)",
        "decoder",
        "incoming_buffer",
    ],
    "h2.frame_buffer:FrameBuffer": ["__init__(server)", "add_data(data)", "max_frame_size"],
    "h2.stream:H2Stream": [
        "_actual_content_length",
        "_expected_content_length",
        "outbound_flow_control_window",
        "reset_stream(error_code)",
        "state_machine",
    ],
    "mitmproxy.addons.proxyserver:Proxyserver": ["connections", "listen_addrs()"],
    "mitmproxy.http:Headers": ["__contains__(key)", "fields", "get(key, default)", "get_all(name)"],
    "mitmproxy.master:Master": ["_legacy_log_events"],
    "mitmproxy.net.http.http1": ["assemble_request_head(request)", "read_response_head(lines)"],
    "mitmproxy.net.http.http1.read": ["_read_request_line(line)", "read_response_head(lines)"],
    "mitmproxy.proxy.commands": [
        "CloseConnection",
        "CloseTcpConnection",
        "Command",
        "OpenConnection",
        "RequestWakeup",
        "SendData",
        "StartHook",
    ],
    "mitmproxy.proxy.context:Context": ["__init__(client, options)", "fork()", "layers"],
    "mitmproxy.proxy.events": [
        "ConnectionClosed",
        "ConnectionEvent",
        "DataReceived",
        "Event",
        "HookCompleted",
        "Start",
        "Wakeup",
    ],
    "mitmproxy.proxy.layer": ["CommandGenerator", "NextLayer"],
    "mitmproxy.proxy.layer:Layer": [
        "__init__(context)",
        "_handle_event(event)",
        "_paused_event_queue",
        "handle_event(event)",
    ],
    "mitmproxy.proxy.layers:ClientTLSLayer": ["__init__(context)", "child_layer"],
    "mitmproxy.proxy.layers:ServerTLSLayer": ["__init__(context, conn)", "_handle_command(command)", "child_layer"],
    "mitmproxy.proxy.layers:TCPLayer": ["__init__(context, ignore)"],
    "mitmproxy.proxy.server:ConnectionHandler": [
        "client",
        "close_connection(connection, half_close)",
        "max_conns",
        "server_event(event)",
        "transports",
    ],
    "mitmproxy.proxy.server:ConnectionIO": ["handler", "reader", "writer"],
    "mitmproxy.proxy.server:LiveConnectionHandler": [
        "__init__(reader, writer, options, mode)",
        "drain_writers()",
        "handle_client()",
        "handle_connection(connection)",
        "handle_hook(hook)",
        "layer",
        "log(message, level, exc_info)",
        "timeout_watchdog",
    ],
    "mitmproxy.proxy.server:TimeoutWatchdog": ["timeout"],
    _HTTP: ["DropStream", "HTTPMode", "Http1Client", "Http1Server", "Http2Client", "Http2Server", "SendHttp"],
    f"{_HTTP}:GetHttpConnection": [
        "__init__(address, tls, via, transport_protocol)",
        "connection_spec_matches(connection)",
    ],
    "mitmproxy.tls:ClientHello": ["__init__(raw_client_hello, dtls)", "alpn_protocols", "sni"],
    f"{_HTTP}:HttpLayer": [
        "__init__(context, mode)",
        "_handle_event(event)",
        "connections",
        "event_to_child(child, event)",
        "get_connection(event, reuse)",
        "handle_event(event)",
        "make_stream(stream_id)",
        "streams",
        "waiting_for_establishment",
    ],
    f"{_HTTP}:HttpStream": [
        "__init__(context, stream_id)",
        "_handle_event(event)",
        "check_killed(emit_error_hook)",
        "child_layer",
        "client_state",
        "flow_done()",
        "handle_connect_regular()",
        "handle_protocol_error(event)",
        "make_server_connection()",
        "passthrough(event)",
        "request_body_buf",
        "send_response(already_streamed)",
        "server_state",
        "start_response_stream()",
        "state_consume_request_body(event)",
        "state_done",
        "state_errored",
        "state_stream_request_body(event)",
        "state_wait_for_request_headers(event)",
        "state_wait_for_response_headers",
    ],
    f"{_HTTP}._base": ["HttpConnection", "HttpEvent", "ReceiveHttp"],
    f"{_HTTP}._events": [
        "RequestData",
        "RequestEndOfMessage",
        "RequestHeaders",
        "RequestProtocolError",
        "RequestTrailers",
        "ResponseData",
        "ResponseEndOfMessage",
        "ResponseHeaders",
        "ResponseProtocolError",
    ],
    f"{_HTTP}._events:RequestProtocolError": ["__init__(stream_id, message, code)", "code"],
    f"{_HTTP}._events:ResponseProtocolError": ["__init__(stream_id, message, code)", "code"],
    f"{_HTTP}._hooks": ["HttpRequestHook", "HttpResponseHook"],
    f"{_HTTP}._http1": ["ChunkedReader"],
    f"{_HTTP}._http1:Http1Client": ["read_headers(event)", "send(event)"],
    f"{_HTTP}._http1:Http1Connection": ["buf", "conn", "done", "request", "state", "stream_id", "wait"],
    f"{_HTTP}._http1:Http1Server": ["read_headers(event)"],
    f"{_HTTP}._http2": ["BufferedH2Connection", "StreamState"],
    f"{_HTTP}._http2:Http2Client": [
        "__init__(context)",
        "_handle_event(event)",
        "close_connection(msg)",
        "handle_h2_event(event)",
        "our_stream_id",
        "provisional_max_concurrency",
        "stream_queue",
        "their_stream_id",
    ],
    f"{_HTTP}._http2:Http2Connection": ["h2_conn", "is_closed(stream_id)", "streams"],
    f"{_HTTP}._http2:Http2Server": ["_handle_event(event)", "close_connection(msg)", "handle_h2_event(event)"],
    f"{_HTTP}._http_h2": ["SendH2Data"],
    f"{_HTTP}._http_h2:BufferedH2Connection": [
        "__init__(config)",
        "_receive_frame(frame)",
        "acknowledge_received_data(acknowledged_size, stream_id)",
        "send_data(stream_id, data, end_stream, pad_length)",
        "stream_buffers",
        "stream_trailers",
        "stream_window_updated(stream_id)",
        "streams",
    ],
}

# A patch replaces a name, so it works only while this function still looks those names up.
CALL_SITES = {
    "h2.connection:H2Connection.receive_data": ["_receive_frame", "incoming_buffer"],
    "mitmproxy.net.http.http1.read:read_request_head": ["_read_request_line"],
    "mitmproxy.proxy.server:ConnectionHandler.open_connection": ["open_connection"],
    f"{_HTTP}:HttpClient._handle_event": ["Http1Client", "Http2Client"],
    f"{_HTTP}:HttpLayer._handle_event": ["Http1Server", "Http2Client", "Http2Server"],
    f"{_HTTP}._http1:Http1Client.read_headers": ["http1", "read_response_head"],
    f"{_HTTP}._http1:make_body_reader": ["ChunkedReader"],
    f"{_HTTP}._http2:Http2Connection.__init__": ["BufferedH2Connection"],
}

# mitmproxy finds an addon's method by the hook's name.
HOOKS = [
    "client_connected",
    "client_disconnected",
    "error",
    "http_connect",
    "next_layer",
    "request",
    "requestheaders",
    "response",
    "responseheaders",
    "server_connect",
    "server_connected",
    "server_disconnected",
    "tls_clienthello",
    "tls_established_server",
    "tls_failed_client",
    "tls_failed_server",
    "tls_start_client",
    "tls_start_server",
]


def check() -> None:
    """Raise an `SbxError` that names each difference, if there is any."""
    if found := list(dict.fromkeys(_differences())):
        raise SbxError(
            f"the installed mitmproxy is not one that sbx can enforce a policy with: {'; '.join(found)}",
            "install sbx-policy again, in an environment of its own, so that it gets the versions that it asks for",
        )


def _differences() -> Iterator[str]:
    for place, members in RELIED_ON.items():
        if (owner := _find(place)) is None:
            yield f"{place} is missing"
            continue
        for member in members:
            name, is_function, _ = member.partition("(")
            if not _has(owner, name):
                yield f"{place}.{name} is missing"
            elif is_function and (actual := _signature(owner, name)) != member:
                yield f"{place}.{member} is now {actual}"
    for place, names in CALL_SITES.items():
        used = _names_used_by(_find(place))
        yield from (f"{place} no longer uses {name}" for name in names if name not in used)
    known_hooks = _find("mitmproxy.hooks:all_hooks")
    for hook in HOOKS:
        if not isinstance(known_hooks, dict) or hook not in known_hooks:
            yield f"the hook {hook} is missing"


def _find(place: str) -> object | None:
    module, _, path = place.partition(":")
    try:
        found = import_module(module)
        for name in path.split(".") if path else ():
            found = getattr(found, name)
    except (ImportError, AttributeError):
        return None
    return found


def _has(owner: object, name: str) -> bool:
    """An instance's attribute counts if its class annotates it or a constructor mentions it."""
    if hasattr(owner, name):
        return True
    return any(
        name in inspect.get_annotations(base) or name in _names_used_by(base.__init__)
        for base in getattr(owner, "__mro__", ())
    )


def _names_used_by(function: object) -> tuple[str, ...]:
    return inspect.unwrap(function).__code__.co_names if inspect.isfunction(function) else ()


def _signature(owner: object, name: str) -> str:
    function = getattr(owner, name, None)
    if not callable(function):
        return "no function"
    parameters = [parameter for parameter in inspect.signature(function).parameters if parameter != "self"]
    return f"{name}({', '.join(parameters)})"
