"""A new tunnel to a name that is looked up, beside Squid.

It runs in network and mount namespaces of its own, where the system's resolver asks a DNS server of the benchmark's.
"""

import itertools
import json
import os
import socketserver
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import dns.message
import dns.rdatatype
import dns.rrset
from proxy_bench import cpu_for, hey, interleaved
from rig import Rig, program
from rows import Row

DOMAIN = "origin.test"
# They are from a range kept for documentation, which the policy counts as public.
ADDRESSES = [f"203.0.113.{last}" for last in range(1, 5)]
TTL = 60
TUNNELS, NEW_NAMES = 1600, 400


def lookups(rig):
    (folder := rig.folder / "namespace").mkdir()
    own_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    command = [program("unshare"), *own_user, "--net", "--mount", sys.executable, __file__, folder]
    known, new = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    yield Row("CPU for a new tunnel to a name that is looked up", "ms", known, 1.5)
    yield Row("The same, with a new name and so a lookup for each", "ms", new, 1.5)


class _DnsServer(socketserver.UDPServer):
    """Gives `ADDRESSES` for every name, and remembers the names."""

    def __init__(self):
        super().__init__(("127.0.0.1", 53), None)
        self.asked = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, client_address):
        response = dns.message.make_response(dns.message.from_wire(request[0]), recursion_available=True)
        [question] = response.question
        self.asked.add(question.name.to_text(omit_final_dot=True))
        if question.rdtype == dns.rdatatype.A:
            response.answer.append(dns.rrset.from_text_list(question.name, TTL, "IN", "A", ADDRESSES))
        request[1].sendto(response.to_wire(), client_address)


def _set_up_namespaces(folder):
    links = subprocess.run([program("ip"), "-o", "link"], capture_output=True, text=True, check=True).stdout
    assert ",UP" not in links, "this must run in new namespaces; use `make bench`"
    steps = ["link set lo up", *(f"address add {address}/32 dev lo" for address in ADDRESSES)]
    subprocess.run([program("ip"), "-batch", "-"], input="\n".join(steps), text=True, check=True)
    for name, text in {"resolv.conf": "nameserver 127.0.0.1\n", "nsswitch.conf": "hosts: files dns\n"}.items():
        (folder / name).write_text(text)
        subprocess.run([program("mount"), "--bind", folder / name, f"/etc/{name}"], check=True)


def _measure(rig, resolver):
    servers, batches = {"sbx": rig.sbx(), "Squid": rig.squid()}, itertools.count()

    def to_one_name(server):
        hey(server, f"https://www.{DOMAIN}:{rig.tls_port}/small", TUNNELS, "-disable-keepalive")

    def to_new_names(server):
        prefix = f"batch{next(batches)}-"
        command = [program("curl"), "-sSf", "--no-progress-meter", "--noproxy", "", "-x", server.url]
        command += ["--cacert", rig.ca, "--parallel", "--parallel-immediate", "--parallel-max", "32"]
        url = f"https://{prefix}[1-{NEW_NAMES}].{DOMAIN}:{rig.tls_port}/small"
        assert len(subprocess.run([*command, url], stdout=subprocess.PIPE, check=True).stdout) == NEW_NAMES * 1024
        assert sum(name.startswith(prefix) for name in list(resolver.asked)) == NEW_NAMES

    return [
        interleaved(servers, lambda server: cpu_for(server, to_one_name) / TUNNELS * 1e3),
        interleaved(servers, lambda server: cpu_for(server, to_new_names) / NEW_NAMES * 1e3),
    ]


if __name__ == "__main__":
    _set_up_namespaces(Path(sys.argv[1]))
    with ExitStack() as stack:
        print(json.dumps(_measure(Rig(Path(sys.argv[1]), stack, DOMAIN), _DnsServer())))
