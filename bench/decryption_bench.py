"""What decrypting costs, beside Squid with ssl-bump. Both swap a header, without which the origin refuses."""

from proxy_bench import cpu_for, curl, hey, interleaved
from rig import GIB
from rounds import medians
from rows import Row

REQUESTS = 6400
CONNECTIONS = 640


def decryption(rig):
    ours, squid = rig.sbx(decrypt=True), rig.squid(decrypt=True)
    servers = {"sbx": ours, "Squid": squid}
    roots = {ours: ours.variables["SSL_CERT_FILE"], squid: rig.squid_ca}
    login = ("-H", f"Authorization: Bearer {ours.variables['KEY']}")

    def milliseconds_each(count, *flags):
        def ask(server):
            hey(server, f"{rig.https}/private", count, *login, *flags)

        return interleaved(servers, lambda server: cpu_for(server, ask) / count * 1e3)

    def download(server, version):
        def fetch(server):
            assert int(curl(rig, server, f"{rig.https}/large", version, ca=roots[server]).communicate()[0]) == GIB

        return lambda: cpu_for(server, fetch)

    yield Row("CPU for a decrypted request, header swapped", "ms", milliseconds_each(REQUESTS), 6)
    yield Row("CPU for a new decrypted connection", "ms", milliseconds_each(CONNECTIONS, "-disable-keepalive"), 6)
    # Squid does not speak HTTP/2, so both rows are compared with its HTTP/1.1.
    ways = {"HTTP/1.1": (ours, "--http1.1"), "HTTP/2": (ours, "--http2"), "Squid": (squid, "--http1.1")}
    seconds = medians({name: download(*way) for name, way in ways.items()}, rounds=3)
    for version, limit in (("HTTP/1.1", 1.2), ("HTTP/2", 2.5)):
        figures = {"sbx": seconds[version], "Squid": seconds["Squid"]}
        yield Row(f"CPU for 1 GiB decrypted, {version}", "s", figures, limit)
