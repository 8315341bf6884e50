"""HTTP/2 flow control from end to end.

mitmproxy offers each stream a 2 GiB window and acknowledges data at once, so whatever a slow reader has not taken
piles up in memory. Here the window is small, and data is acknowledged only once the other side has taken it.

Retire this patch when mitmproxy ties its acknowledgements to the pace of the other side. The large window came with
https://github.com/mitmproxy/mitmproxy/pull/7317.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import h2.config
from mitmproxy.proxy.layers.http import _http2
from mitmproxy.proxy.layers.http._http_h2 import BufferedH2Connection

STREAM_WINDOW = 2 << 20


class PacedH2Connection(BufferedH2Connection):
    """An HTTP/2 connection that holds its acknowledgements back. `owed` counts their bytes for each stream."""

    def __init__(self, config: h2.config.H2Configuration) -> None:
        super().__init__(config)
        self.local_settings.initial_window_size = STREAM_WINDOW
        self.local_settings.acknowledge()
        self.owed: Counter[int] = Counter()

    def acknowledge_received_data(self, acknowledged_size: int, stream_id: int) -> None:
        self.owed[stream_id] += acknowledged_size

    def forget_length(self, stream_id: int) -> None:
        """Let a refused upload end early, as curl's does. For h2 that is an error of the whole connection."""
        if stream := self.streams.get(stream_id):
            stream._expected_content_length = None

    def acknowledge_flowing(self, is_backed_up: Callable[[int], bool]) -> bytes:
        """Acknowledge the data of each stream that is flowing, and give the frames to send."""
        for stream_id in [stream_id for stream_id in self.owed if not is_backed_up(stream_id)]:
            super().acknowledge_received_data(self.owed.pop(stream_id), stream_id)
        return self.data_to_send()


def install() -> None:
    _http2.BufferedH2Connection = PacedH2Connection  # type: ignore[attr-defined]
