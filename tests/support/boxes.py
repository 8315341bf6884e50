"""One sandbox on a daemon that several tests share, with only what `sbx env` hands it."""

import base64
import http.client
import json
import ssl
from functools import cached_property

from .waiting import eventually


class Box:
    def __init__(self, sbx, name):
        self.sbx, self.name = sbx, name
        self.values = []
        sbx("create", name)

    def rules(self, text="", **hosts):
        self.sbx.write_policy(f"{self.name}-rules", text=f'applies_to = "sandbox:{self.name}"\n{text}', **hosts)

    def allow(self, *hosts):
        self.sbx.write_policy(f"{self.name}-hosts", text=f'applies_to = "sandbox:{self.name}"', allow=hosts)

    def secret(self, *arguments, value=None):
        """Run `sbx secret` for this sandbox. `value` is piped in, and must never turn up in the log."""
        self.values += [value] if value else []
        self.__dict__.pop("env", None)
        return self.sbx("secret", *arguments, "--sandbox", self.name, input=value or "")

    def key_for(self, host, *options, value="real-key-4f9a1c77", variable="API_KEY"):
        """Bind a custom secret to a host, and give its placeholder."""
        self.secret("set-custom", "--host", host, "--env", variable, *options, value=value)
        return self.env[variable]

    @cached_property
    def env(self):
        return self.sbx.json("env", self.name)

    def run(self, *command, env=None, **options):
        return self.sbx.run(*command, env={**self.env, **(env or {})}, **{"check": False, **options})

    def curl(self, *arguments, **options):
        return self.run("curl", "-sS", "-m", "60", *arguments, **options)

    def fetch(self, url, *arguments):
        """The status and the body."""
        done = self.curl("--path-as-is", "-w", "\n%{http_code}", url, *arguments)
        body, _, status = done.stdout.rpartition("\n")
        return int(status), body or done.stderr

    def tls_context(self, *protocols):
        context = ssl.create_default_context(cafile=self.env["SSL_CERT_FILE"])
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        if protocols:
            context.set_alpn_protocols(protocols)
        return context

    def https(self, port, host="origin.test", context=None):
        """A connection through the proxy that stays open from one request to the next."""
        context = context or self.tls_context()
        connection = http.client.HTTPSConnection("127.0.0.1", self.sbx.port, context=context, timeout=60)
        connection.set_tunnel(host, port, self._login())
        return connection

    def tunnel(self, port, host="origin.test"):
        """A socket whose CONNECT has been accepted."""
        connection = http.client.HTTPConnection("127.0.0.1", self.sbx.port, timeout=60)
        connection.set_tunnel(host, port, self._login())
        connection.connect()
        return connection.sock

    def tls(self, port, *protocols):
        return self.tls_context(*protocols).wrap_socket(self.tunnel(port), server_hostname="origin.test")

    def _login(self):
        login = self.env["HTTPS_PROXY"].removeprefix("http://").partition("@")[0]
        return {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}

    def logged(self, section, **wanted):
        return self.sbx.logged(section, sandbox_id=self.name, **wanted)

    def events(self, count):
        """Wait until the sandbox has this many events, and give all of them."""

        def read():
            lines = self.sbx("policy", "log", self.name, "--events", "--json").stdout.splitlines()
            return len(lines) >= count and list(map(json.loads, lines))

        return eventually(read)


def ask(connection, method="GET", path="/", body=None, **headers):
    """Send one request on an open connection, and give the status and the body."""
    connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    response = connection.getresponse()
    return response.status, response.read().decode()
