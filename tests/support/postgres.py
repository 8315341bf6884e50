"""A real Postgres server on loopback, and a sandbox whose stored URL leads to a database of its own there."""

import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psycopg

from .unprivileged import NOBODY, reachable_folder
from .waiting import eventually

PASSWORD = "real-pg-p@ss/7c1e"
IN_URL = "real-pg-p%40ss%2F7c1e"
# Each role has its own way to log in.
_ACCESS = """
local all postgres trust
host all by_trust 127.0.0.1/32 trust
host all by_md5 127.0.0.1/32 md5
host all by_password 127.0.0.1/32 password
host all all 127.0.0.1/32 scram-sha-256
"""


def programs():
    """The folder of Debian's newest server, or None."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return found[-1].parent if found else None


class Postgres:
    """The server refuses to run as root. Its certificate is for `localhost` and `db.test`."""

    def __init__(self, authority):
        self._stack = ExitStack()
        self.folder = self._stack.enter_context(reachable_folder())
        key = self.folder / "server.pem"
        authority.issue("localhost", "db.test").private_key_and_cert_chain_pem.write_to_path(key)
        key.chmod(0o600)
        (self.folder / "access").write_text(_ACCESS)
        how = {"cwd": self.folder, "env": {}, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:
            how |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            for path in (self.folder, key):
                os.chown(path, NOBODY, NOBODY)
        subprocess.run([programs() / "initdb", "-N", "-Upostgres", "-Atrust", "-EUTF8", "data"], check=True, **how)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": self.folder}
        settings |= {"ssl": "on", "ssl_cert_file": key, "ssl_key_file": key, "hba_file": self.folder / "access"}
        settings |= {"fsync": "off", "autovacuum": "off"}
        command = [programs() / "postgres", "-Ddata", *(f"--{name}={value}" for name, value in settings.items())]
        with open(self.folder / "log", "w") as log:
            server = self._stack.enter_context(subprocess.Popen(command, stderr=log, **how))
        self._stack.callback(server.send_signal, 3)
        eventually(lambda: "ready to accept" in (self.folder / "log").read_text() or server.poll() is not None, 60)
        for role in ("app", "by_trust", "by_password"):
            self.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
        self.sql(f"SET password_encryption = md5; CREATE ROLE by_md5 LOGIN PASSWORD '{PASSWORD}'")

    def sql(self, text, database="postgres"):
        """Run it past the proxy, as the superuser."""
        with psycopg.connect(
            host=str(self.folder), port=self.port, user="postgres", dbname=database, autocommit=True
        ) as connection:
            cursor = connection.execute(text)
            return cursor.fetchall() if cursor.description else None

    def url(self, database="postgres", query="", user="app", host="localhost", password=IN_URL):
        return f"postgresql://{user}:{password}@{host}:{self.port}/{database}{query and f'?{query}'}"

    def close(self):
        self._stack.close()


class Database:
    """One with the table `users` of three rows, whose URL is stored for a sandbox."""

    def __init__(self, server, box):
        self.server, self.box, self.name = server, box, box.name
        server.sql(f"CREATE DATABASE {self.name} OWNER app")
        self.reset()
        box.values += [PASSWORD, IN_URL]
        box.secret("set", "postgres", "--allow", value=server.url(self.name))
        self.url = box.env["DATABASE_URL"]

    def reset(self):
        self.directly(
            "DROP SCHEMA public CASCADE; SET ROLE app; CREATE SCHEMA public;"
            "CREATE TABLE users (id int PRIMARY KEY, name text, key text);"
            "INSERT INTO users VALUES (1, 'a'), (2, 'b'), (3, 'c')"
        )

    def directly(self, text):
        return self.server.sql(text, self.name)

    def names(self):
        return "".join(name for (name,) in self.directly("SELECT name FROM users ORDER BY id"))

    def connect(self, **options):
        return psycopg.connect(self.url, **{"autocommit": True, **options})

    def run(self, program, *arguments, **options):
        return self.box.run(programs() / program, "-d", self.url, *arguments, **options)
