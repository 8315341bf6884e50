"""A guest, a gateway and the world outside, as three machines. Without rules, the gateway routes everything."""

import os
import socket

import pytest

from .namespaces import Machine, SbxOn, need
from .resolver import Resolver

GATEWAY, GUEST, NEIGHBOUR, STRANGER = "10.77.0.1", "10.77.0.2", "10.77.0.3", "10.77.0.99"
GATEWAY_6, GUEST_6 = "fd77::1", "fd77::2"
# Addresses that are set aside for examples. They count as public, and exist only on the outside machine.
SERVER, OTHER_SERVER, SERVER_6 = "198.51.100.10", "198.51.100.11", "2001:db8::10"
PORTS = ("--to", "3129", "--dns-to", "3153")


class Lab:
    """All is undone when `stack` unwinds."""

    def __init__(self, folder, stack):
        need("iptables", "ip6tables", "curl")
        if not os.path.exists("/proc/net/if_inet6"):
            pytest.skip("needs a kernel with IPv6")
        self._stack = stack
        self.guest, self.gateway, self.outside = (self.keep(Machine()) for _ in range(3))
        guests = [f"{GUEST}/24", f"{NEIGHBOUR}/24", f"{STRANGER}/24", f"{GUEST_6}/64"]
        servers = [f"{SERVER}/24", f"{OTHER_SERVER}/24", f"{SERVER_6}/64"]
        self.gateway.plug("guests", [f"{GATEWAY}/24", f"{GATEWAY_6}/64"], self.guest, guests)
        self.gateway.plug("world", ["198.51.100.1/24", "2001:db8::1/64"], self.outside, servers)
        self.gateway.sh("cd /proc/sys/net; echo 1 > ipv4/ip_forward; echo 1 > ipv6/conf/all/forwarding")
        self.guest.sh(f"ip route add default via {GATEWAY}; ip route add default via {GATEWAY_6}")
        self.outside.sh("ip route add default via 198.51.100.1; ip route add default via 2001:db8::1")
        (folder / "resolv.conf").write_text(f"nameserver {SERVER}\n")
        for machine in (self.guest, self.gateway):
            machine.sh('mount --bind "$1" /etc/resolv.conf', folder / "resolv.conf")
        self.resolver = self.serve(Resolver, SERVER, 53)
        self.sbx = SbxOn(self.gateway, folder, self.resolver)
        stack.callback(self.sbx.stop)

    def keep(self, thing):
        self._stack.callback(thing.close)
        return thing

    def serve(self, server, *arguments, **options):
        with self.outside.network():
            return self.keep(server(*arguments, **options))

    def start(self, *flags, **options):
        self.sbx.start("--listen", "[::]:3128", "--transparent", "[::]:3129", "--dns", "[::]:3153", *flags, **options)

    def police(self, *flags, **options):
        """Start the daemon, and send it all from the guest, which is the sandboxes `guest` and `neighbour`."""
        self.sbx("create", "guest", "--source", GUEST, "--source", GUEST_6)
        self.sbx("create", "neighbour", "--source", NEIGHBOUR)
        self.start(*flags, **options)
        self.sbx("transparent", "apply", "--interface", "guests", *PORTS)

    def connect(self, address, port, source=None):
        with self.guest.network():
            return self.keep(socket.create_connection((address, port), 30, source and (source, 0)))

    def curl(self, *arguments):
        return self.guest.run("curl", "-sS", "-m", "30", *arguments)
