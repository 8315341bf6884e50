"""Reading what an origin sent just before it reset the connection.

An origin may answer an upload early and close. The next write then fails, and asyncio closes the socket and discards
all that was still to be read, the answer included.
"""

from __future__ import annotations

import asyncio
import os

from ...egress.errors import log_os_error

_READ_BYTES = 1 << 18


def keep_last_bytes(reader: asyncio.StreamReader, transport: asyncio.BaseTransport) -> None:
    """Have `reader` give all that has arrived, and then an ordinary end, if the connection fails."""
    sock = transport.get_extra_info("socket")

    def read_the_rest(_failure: BaseException) -> None:
        # The loop closes the socket only after this call. The kernel's receive buffer bounds what is left.
        try:
            while data := os.read(sock.fileno(), _READ_BYTES):
                reader.feed_data(data)
        except BlockingIOError:
            pass
        except OSError as error:
            log_os_error("an origin's last bytes cannot be read", error)
        reader.feed_eof()

    reader.set_exception = read_the_rest  # type: ignore[method-assign,assignment]
