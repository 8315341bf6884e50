"""The reply to one DNS message. A sandbox's own bytes never go upstream: at most an allowed name and a type do."""

from __future__ import annotations

import dns.edns
import dns.exception
import dns.flags
import dns.message
import dns.opcode
import dns.rdataclass
import dns.resolver
import dns.rrset
from dns.rcode import Rcode
from dns.rdatatype import RdataType

from ...egress.attempt import Caller, Refused, Unreachable
from ...egress.dns_policy import addresses_for, check_lookup, log_refused_lookup
from ...egress.gate import EgressGate
from ...egress.identity import STRANGER, identify
from ...egress.resolver import NoSuchName
from ...policy.network.hosts import LOCALHOST

# Short, so that a client soon sees a change of policy.
TTL = 30

_UDP_PLAIN, _UDP_EDNS, _TCP = 512, 1232, 65535
_VERSIONS = {RdataType.A: 4, RdataType.AAAA: 6}
# Other types get an empty answer. HTTPS and SVCB records would have clients encrypt the server's name, or try QUIC.
_PASSED_ON = frozenset(map(RdataType.make, ("CNAME", "MX", "TXT", "SRV", "NS", "SOA", "PTR", "CAA", "NAPTR", "SSHFP")))


async def reply_to(gate: EgressGate, wire: bytes, peer: str, caller: Caller | None, *, datagram: bool) -> bytes | None:
    """None for what is no query. Without a `caller`, the sandbox is found from `peer`."""
    try:
        query = dns.message.from_wire(wire)
    except (dns.exception.DNSException, ValueError):
        return None
    if query.flags & dns.flags.QR:
        return None
    response = dns.message.make_response(query, recursion_available=True, our_payload=_UDP_EDNS, pad=0)
    if query.edns > 0:
        # The reply's own version, 0, tells the client which one to use (RFC 6891, section 6.1.3).
        response.set_rcode(Rcode.BADVERS)
    elif query.opcode() != dns.opcode.QUERY:
        response.set_rcode(Rcode.NOTIMP)
    elif len(query.question) != 1 or query.question[0].rdclass != dns.rdataclass.IN:
        response.set_rcode(Rcode.FORMERR)
    else:
        response.set_rcode(await _answer(gate, response, peer, caller))
    room = min(max(query.payload, _UDP_PLAIN), _UDP_EDNS) if datagram else _TCP
    return response.to_wire(max_size=room, prefer_truncation=True, want_shuffle=False)


async def _answer(gate: EgressGate, response: dns.message.Message, peer: str, caller: Caller | None) -> Rcode:
    question = response.question[0]
    name = question.name.to_text(omit_final_dot=True)
    try:
        caller = caller or identify(gate.refresh(), peer, redirected=True)
    except Refused as refusal:
        log_refused_lookup(gate, STRANGER, name, refusal)
        return Rcode.REFUSED
    try:
        response.answer = await _records(gate, caller, name, question)
    except Refused as refusal:
        if response.edns >= 0:
            why = dns.edns.EDEOption(dns.edns.EDECode.BLOCKED, f"sbx: {refusal.decision.rule}"[:100])
            response.use_edns(payload=_UDP_EDNS, options=[why])
        # Not REFUSED, which clients retry. Without an SOA record they do not cache it, so a new rule works at once.
        return Rcode.NXDOMAIN
    except (NoSuchName, dns.resolver.NXDOMAIN):
        return Rcode.NXDOMAIN
    except (Unreachable, dns.exception.DNSException):
        return Rcode.SERVFAIL
    return Rcode.NOERROR


async def _records(gate: EgressGate, caller: Caller, name: str, question: dns.rrset.RRset) -> list[dns.rrset.RRset]:
    kind = question.rdtype
    if kind in _VERSIONS:
        found = [str(one) for one in await addresses_for(gate, caller, name) if one.version == _VERSIONS[kind]]
        return [dns.rrset.from_text_list(question.name, TTL, "IN", kind, found)] if found else []
    host = check_lookup(gate, caller, name).host
    if kind not in _PASSED_ON or host.rpartition(".")[2] == LOCALHOST:
        return []
    records = (await gate.resolver.upstream().resolve(f"{host}.", kind, raise_on_no_answer=False)).rrset
    return [dns.rrset.from_rdata_list(question.name, min(records.ttl, TTL), list(records))] if records else []
