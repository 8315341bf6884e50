"""The start of a push over smart HTTP, which lists the refs to change, and the report that refuses them.

It is a series of pkt-lines, each after four hexadecimal digits of length. `0000` ends the list, and then the push
options. The pack follows, and is never read.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...policy.text import printable
from ..denials import Denial, forbidden

# About 30,000 refs.
MAX_LIST_BYTES = 4 << 20

_FLUSH = b"0000"
_LENGTH = re.compile(rb"[0-9a-fA-F]{4}")
_COMMAND = re.compile(rb"([0-9a-fA-F]{40}|[0-9a-fA-F]{64}) ([0-9a-fA-F]{40}|[0-9a-fA-F]{64}) ([^\0\n]+)")
# The most that the smaller of the two side bands carries in a packet.
_BAND_BYTES = 995


class RefChange(NamedTuple):
    """One line of the list. An id of all zeros stands for no commit."""

    old: str
    new: str
    ref: str

    @property
    def action(self) -> str:
        if not self.new.strip("0"):
            return "delete"
        return "update" if self.old.strip("0") else "create"


class PushReader:
    """A reader that is fed a push's body piece by piece, and stops at the pack.

    `has_list` is true once the list and any options are whole. `fault` says why they never can be.
    """

    def __init__(self, encodings: Sequence[str] = ()) -> None:
        self.changes: list[RefChange] = []
        self.capabilities: list[str] = []
        self.options: list[str] = []
        self.has_list = False
        encodings = [name for name in (one.strip().lower() for one in encodings) if name != "identity"]
        self._inflater = zlib.decompressobj(wbits=31) if encodings in (["gzip"], ["x-gzip"]) else None
        self.fault = "its body has an encoding that is not read" if encodings and not self._inflater else ""
        self._unread, self._size, self._flushes = bytearray(), 0, 0
        # For a signed push, the part of its certificate that is being read.
        self._certificate = ""

    @property
    def is_probe(self) -> bool:
        """Whether the body so far is the bare `0000` that git sends before a large push."""
        return self._flushes == 1 and self._size == len(_FLUSH) and not self._unread

    def feed(self, data: bytes) -> bool:
        """True once no more is needed."""
        if self.has_list or self.fault:
            return True
        try:
            self._unread += self._inflater.decompress(data, MAX_LIST_BYTES + 1) if self._inflater else data
            while not self.has_list and self._size <= MAX_LIST_BYTES and self._read_packet():
                pass
            if self._size + (0 if self.has_list else len(self._unread)) > MAX_LIST_BYTES:
                self.has_list = False
                raise ValueError(f"its list of refs is over the limit of {MAX_LIST_BYTES >> 20} MiB")
        except zlib.error:
            self.fault = "its body is not valid gzip"
        except ValueError as error:
            self.fault = str(error)
        return self.has_list or bool(self.fault)

    def _read_packet(self) -> bool:
        if self._unread and self._flushes and not self.changes:
            raise ValueError("it sends data for no ref")
        if len(self._unread) < len(_FLUSH):
            return False
        if not _LENGTH.fullmatch(head := bytes(self._unread[:4])) or 0 < int(head, 16) <= len(_FLUSH):
            raise ValueError("its list of refs is malformed")
        if (size := int(head, 16) or len(_FLUSH)) > len(self._unread):
            return False
        line = bytes(self._unread[4:size])
        del self._unread[:size]
        self._size += size
        if head == _FLUSH:
            self._end_section()
        elif self._flushes:
            self.options.append(_text(line).strip())
        else:
            # The server joins a certificate's packets and cuts them into lines again, which could hide a ref.
            if self._certificate and not line.endswith(b"\n"):
                raise ValueError("its certificate is malformed")
            self._read_line(line.removesuffix(b"\n"))
        return True

    def _end_section(self) -> None:
        if self._certificate not in ("", "ended"):
            raise ValueError("its certificate has no end")
        self._flushes += 1
        sections = 2 if "push-options" in self.capabilities else 1
        self.has_list = bool(self.changes) and self._flushes == sections

    def _read_line(self, line: bytes) -> None:
        line, _, capabilities = line.partition(b"\0")
        self.capabilities += _text(capabilities).split()
        if b"\n" in line or self._certificate == "ended" or (capabilities and self._certificate):
            raise ValueError("its list of refs is malformed")
        if found := _COMMAND.fullmatch(line):
            self.changes.append(RefChange(*map(_text, found.groups())))
        elif line == b"push-cert" and not self._certificate:
            self._certificate = "head"
        elif self._certificate:
            self._read_certificate(line)
        elif not line.startswith(b"shallow "):
            raise ValueError("its list of refs is malformed")

    def _read_certificate(self, line: bytes) -> None:
        """It has a head, an empty line, the list, and a signature."""
        if line == b"push-cert-end":
            self._certificate = "ended"
        elif self._certificate == "head":
            self._certificate = "head" if line else "list"
        elif line.startswith(b"-----BEGIN "):
            self._certificate = "signature"
        elif self._certificate == "list":
            raise ValueError("its list of refs is malformed")


def report(reader: PushReader, reasons: Mapping[str, str], otherwise: str) -> Denial:
    """A refusal that git prints beside each ref. `reasons` are by ref; `otherwise` is used where there is none."""
    if not reader.has_list or not {"report-status", "report-status-v2"} & set(reader.capabilities):
        return forbidden({"Content-Type": "text/plain; charset=utf-8"}, f"{printable(otherwise, 1000)}\n".encode())
    others = "not pushed, as sbx refused another ref" if reasons else otherwise
    lines = [f"ng {one.ref[:8000]} {printable(reasons.get(one.ref, others), 1000)}\n" for one in reader.changes]
    body = b"".join(_packet(line.encode(errors="surrogateescape")) for line in ["unpack ok\n", *lines]) + _FLUSH
    if {"side-band", "side-band-64k"} & set(reader.capabilities):
        pieces = (body[start : start + _BAND_BYTES] for start in range(0, len(body), _BAND_BYTES))
        body = b"".join(_packet(b"\1" + piece) for piece in pieces) + _FLUSH
    return Denial(200, {"Content-Type": "application/x-git-receive-pack-result", "Cache-Control": "no-cache"}, body)


def _packet(data: bytes) -> bytes:
    return b"%04x%s" % (len(data) + 4, data)


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
