"""pgbench through the daemon beside a direct connection, and the daemon's memory during a large git push."""

import json
import os
import re
import ssl
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from rig import GIB
from rounds import medians
from rows import Row

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.certificates import Authority
from support.git_origin import serve_git
from support.origins import HttpOrigin
from support.postgres import Postgres, programs

WORKLOADS = {
    "TPC-B, simple protocol": ["-Msimple"],
    "TPC-B, prepared": ["-Mprepared"],
    "SELECT only, simple protocol": ["-S", "-Msimple"],
    "SELECT only, prepared": ["-S", "-Mprepared"],
}


def pgbench(rig):
    if not programs():
        sys.exit("error: pgbench is missing\n  try: apt-get install postgresql")
    with closing(Postgres(Authority(rig.folder))) as database:
        database.sql("CREATE DATABASE bench OWNER app")
        direct = database.url("bench", "sslmode=require")
        _output(programs() / "pgbench", "-i", "-s4", direct)
        server = rig.sbx()
        server.run("secret", "set", "postgres", "--allow", input=direct.encode())
        urls = {"sbx": json.loads(server.run("env", "--json"))["DATABASE_URL"], "direct": direct}

        def transactions(url, flags):
            command = [programs() / "pgbench", "-n", "-c4", "-T3", *flags, url]
            return lambda: float(re.search(r"tps = ([\d.]+)", _output(*command))[1])

        for name, flags in WORKLOADS.items():
            figures = medians({who: transactions(url, flags) for who, url in urls.items()}, rounds=3)
            yield Row(f"pgbench, {name}", "a second", figures, None)


def large_push(rig):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(rig.folder / "origin.pem")
    with closing(HttpOrigin(context)) as origin:
        remote = serve_git(origin, rig.folder, "token")
        # A confinement names an owner, so the repository is served under one too.
        (rig.folder / "acme").symlink_to(rig.folder)
        origin.routes |= {f"/acme{path}": answer for path, answer in origin.routes.items()}
        server, place = rig.sbx(), f"localhost:{origin.port}/acme/repo"
        server.run("policy", "confine", "git", place, "--branch", "agent/*")
        env = {"PATH": os.environ["PATH"], "GIT_SSL_CAINFO": json.loads(server.run("env", "--json"))["SSL_CERT_FILE"]}
        (work := rig.folder / "work").mkdir()
        # Without compression, the pack is as large as the file.
        settings = ("core.compression=0", f"http.proxy={server.url}", "user.name=bench", "user.email=bench@localhost")
        git = ["git", "-C", work, *(word for setting in settings for word in ("-c", setting))]
        push = [*git, "push", f"https://agent:token@{place}.git"]

        def commit(size):
            with open(work / "file", "wb") as sparse:
                sparse.truncate(size)
            for words in (["init"], ["add", "file"], ["commit", "-m", "Grow the file"]):
                _output(*git, *words, env=env)

        commit(1)
        refused = subprocess.run([*push, "HEAD:refs/heads/main"], env=env, capture_output=True, text=True)
        assert "remote rejected" in refused.stderr, refused.stderr
        _output(*push, "HEAD:refs/heads/agent/a", env=env)
        commit(GIB)
        before = server.resident_mb()
        _output(*push, "HEAD:refs/heads/agent/a", env=env)
        assert len(origin.requests[-1].body) > GIB
        assert int(_output("git", "-C", remote, "cat-file", "-s", "agent/a:file", env=env)) == GIB
        yield Row("Growth, a confined git push of 1 GiB", "MB", {"sbx": server.peak_mb() - before}, 30)


def _output(*command, env=None):
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
