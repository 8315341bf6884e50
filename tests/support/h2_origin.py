"""An origin that speaks only HTTP/2."""

import h2.config
import h2.connection
import h2.events

from .origins import NAMES, TcpOrigin


class H2Origin(TcpOrigin):
    """Answers each request with the length of its body. `requests` holds their headers."""

    def __init__(self, authority):
        context = authority.server_context(*NAMES)
        context.set_alpn_protocols(["h2"])
        self.requests = []
        super().__init__(self._speak, context)

    def url(self, path="/"):
        return f"https://origin.test:{self.port}{path}"

    def _speak(self, sock):
        peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False, header_encoding="utf-8"))
        peer.initiate_connection()
        lengths = {}
        while True:
            sock.sendall(peer.data_to_send())
            if not (data := sock.recv(65536)):
                return
            for event in peer.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    self.requests.append(dict(event.headers))
                    lengths[event.stream_id] = 0
                elif isinstance(event, h2.events.DataReceived):
                    lengths[event.stream_id] += len(event.data)
                    peer.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                elif isinstance(event, h2.events.StreamEnded):
                    peer.send_headers(event.stream_id, [(":status", "200")])
                    peer.send_data(event.stream_id, f"{lengths.pop(event.stream_id)}\n".encode(), end_stream=True)
