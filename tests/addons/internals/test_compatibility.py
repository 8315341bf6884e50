"""What we lean on in mitmproxy is listed, and a change to any of it stops the proxy from starting."""

import ast
import inspect
import os
import shutil
import socket
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from sbx.addons.internals import compatibility
from sbx.policy.errors import SbxError
from support.programs import BIN, Process
from support.waiting import eventually

INTERNALS = Path(compatibility.__file__).parent
LIBRARIES = ("mitmproxy", "h11", "h2")
LISTED = {
    (place.partition(":")[2] or place, member.partition("(")[0])
    for place, members in compatibility.RELIED_ON.items()
    for member in members
}
HTTP = "from mitmproxy.proxy.layers import http\n"
UPGRADES = {
    "HttpStream.check_killed is missing": HTTP + "del http.HttpStream.check_killed",
    "_http1:Http1Connection is missing": HTTP + "del http._http1.Http1Connection",
}


def test_every_override_of_a_library_method_is_listed():
    overrides = set()
    for path in INTERNALS.glob("[!_]*.py"):
        module = import_module(f"sbx.addons.internals.{path.stem}")
        for _, ours in inspect.getmembers(module, inspect.isclass):
            base = ours.__base__
            if ours.__module__ == module.__name__ and base.__module__.startswith(LIBRARIES):
                methods = [name for name, value in vars(ours).items() if inspect.isfunction(value)]
                overrides |= {(base.__name__, name) for name in methods if inspect.isfunction(getattr(base, name, 0))}
    assert len(overrides) > 20
    # A dataclass's generated methods override nothing that mitmproxy calls.
    assert {pair for pair in overrides if pair[0] != "StartHook"} <= LISTED


def test_every_private_attribute_and_import_is_listed():
    used, ours = set(), set()
    for path in INTERNALS.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and not node.level and "._" in node.module:
                used |= {alias.name for alias in node.names}
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                ours.add(node.name)
            elif isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__"):
                is_set_by_us = isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
                (ours if is_set_by_us else used).add(node.attr)
    assert "_paused_event_queue" in used
    assert used - ours <= {name for pair in LISTED for name in pair}


def test_every_hook_of_the_addons_is_listed():
    from mitmproxy.hooks import all_hooks

    methods = {
        node.name
        for path in INTERNALS.parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    compatibility.check()
    assert (methods & all_hooks.keys()) - {"load", "running", "done", "tunnel_start"} <= set(compatibility.HOOKS)


@pytest.mark.parametrize(
    ("target", "replacement", "said"),
    [
        ("mitmproxy.proxy.layers.http.HttpStream.flow_done", lambda self, why: None, "is now flow_done(why)"),
        ("mitmproxy.master.Master.__init__", lambda self: None, "Master._legacy_log_events is missing"),
        ("h2.stream.H2Stream.__init__", lambda self: None, "_expected_content_length is missing"),
        ("mitmproxy.proxy.layers.http._http1.make_body_reader", lambda size: None, "no longer uses ChunkedReader"),
        ("mitmproxy.hooks.all_hooks", {}, "the hook requestheaders is missing"),
    ],
)
def test_each_kind_of_change_is_named(monkeypatch, target, replacement, said):
    compatibility.check()
    monkeypatch.setattr(target, replacement)
    with pytest.raises(SbxError) as caught:
        compatibility.check()
    assert said in str(caught.value)


@pytest.mark.parametrize("said", UPGRADES)
def test_neither_the_daemon_nor_mitmdump_starts_after_such_a_change(sbx, said):
    daemon = ("from sbx.cli.main import main; main()", "daemon", "start", "--listen", "127.0.0.1:0")
    mitmdump = ("from mitmproxy.tools.main import mitmdump; mitmdump()", "--listen-host", "127.0.0.1", "-p", "0")
    for program, *arguments in (daemon, (*mitmdump, "-s", INTERNALS.parent / "script.py")):
        done = sbx.run(sys.executable, "-c", f"{UPGRADES[said]}\n{program}", *arguments, check=False, timeout=60)
        assert done.returncode == 1
        assert said in done.stderr
        assert "try: install sbx-policy again" in done.stderr
        assert "listening" not in done.stdout


@pytest.mark.parametrize("how", ["broken", "removed"])
def test_mitmdump_ends_rather_than_go_on_without_the_script(sbx, origin, how):
    script = Path(shutil.copy(INTERNALS.parent / "script.py", sbx.folder))
    with socket.create_server(("127.0.0.1", 0)) as free:
        sbx.port = free.getsockname()[1]
    command = [BIN / "mitmdump", "--listen-host", "127.0.0.1", "-p", str(sbx.port), "-s", script]
    with Process(command, env=sbx.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as mitmdump:
        eventually(lambda: "Blocked" in sbx.curl(origin.url(host="localhost")).stdout, 60)
        if how == "broken":
            script.with_suffix(".new").write_text(script.read_text().replace("addons.chain", "addons.gone"))
            os.replace(script.with_suffix(".new"), script)
        else:
            script.unlink()
        assert mitmdump.wait(30) == 1
        assert "error: the sbx" in mitmdump.stderr.read()
    assert origin.requests == []
