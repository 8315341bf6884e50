"""A DNS server that remembers what it was asked."""

import socketserver
import threading

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset


class Resolver(socketserver.UDPServer):
    """`records` maps a name to its addresses, to [] for no such name, or to None for silence.

    Any other name under .test is 127.0.0.1.
    """

    def __init__(self, host="127.0.0.1", port=0):
        super().__init__((host, port), None)
        self.address = f"{host}:{self.server_address[1]}"
        self.records = {}
        self.asked = []
        self.ttl = 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, client_address):
        query = dns.message.from_wire(request[0])
        question = query.question[0]
        name = question.name.to_text(omit_final_dot=True).lower()
        self.asked.append(name)
        addresses = self.records.get(name, ["127.0.0.1"] if name.endswith(".test") else [])
        if addresses is None:
            return
        response = dns.message.make_response(query)
        kind = dns.rdatatype.to_text(question.rdtype)
        if not addresses:
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif found := [address for address in addresses if kind == ("AAAA" if ":" in address else "A")]:
            response.answer.append(dns.rrset.from_text_list(question.name, self.ttl, "IN", kind, found))
        request[1].sendto(response.to_wire(), client_address)

    def close(self):
        self.shutdown()
        self.server_close()
