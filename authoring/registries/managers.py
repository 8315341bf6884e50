"""Asking each package manager which indexes it uses. Only the user's and the system's settings count."""

from __future__ import annotations

import ast
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from ...policy.errors import SbxError
from ...store import files
from ...store.toml_reader import read_toml
from ...store.toolchain_settings import catalogue
from ...store.toolchain_settings.cleaning import Cleaner
from .indexes import Index, cargo_index, conda_index, go_index, npm_index, python_index

# Cargo is the one manager that has no command to print its default.
_CARGO_DEFAULT = "sparse+https://index.crates.io/"


def _which(*names: str) -> str | None:
    """The first of these programs on PATH. Relative entries are left out, as they lead into the current folder."""
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None)


def _run(deadline: float, *command: str) -> str:
    """Run a manager in the root folder, where it finds no project whose settings it would follow."""
    quiet = {"COLUMNS": "1000", "NO_COLOR": "1", "LC_ALL": "C", "PWD": "/"}
    # These would otherwise download another version of themselves first.
    quiet |= {"GOTOOLCHAIN": "local", "COREPACK_ENABLE_NETWORK": "0"}
    name = os.path.basename(command[0])
    try:
        process = subprocess.Popen(
            command,
            cwd="/",
            env={**os.environ, **quiet},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise SbxError(f"{name} cannot be run: {error.strerror}") from None
    with process:
        try:
            output = process.communicate(timeout=deadline - time.monotonic())[0]
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise SbxError("no answer in time") from None
    if process.returncode:
        raise SbxError(f"{name} ended with status {process.returncode}")
    return output.decode(errors="replace")


def _default_in(help_text: str, option: str) -> str:
    if found := re.search(rf"{option} <.*?default:?\s+<?(https?://[^\s>)]+)", help_text, re.DOTALL):
        return found[1]
    raise SbxError("its help names no default index")


def _variable(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def _toml(*parts: str) -> dict[str, Any]:
    path = os.path.join("/", os.path.expanduser(parts[0]), *parts[1:])
    return read_toml(files.read_text(path), path).values if os.path.isfile(path) else {}


def _pip(deadline: float) -> Iterator[Index]:
    program = _which("pip", "pip3")
    if not program and not find_spec("pip"):
        return
    pip = [program] if program else [sys.executable, "-I", "-m", "pip"]
    lines = re.findall(r"(?m)^(\S+?)=(['\"].*)$", _run(deadline, *pip, "config", "list"))
    settings = {key: ast.literal_eval(value) for key, value in lines}

    def setting(name: str) -> str:
        return next(filter(None, (settings.get(f"{part}.{name}") for part in (":env:", "install", "global"))), "")

    ca_file = setting("cert") or _variable("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    main = setting("index-url") or _default_in(_run(deadline, *pip, "download", "--help"), "--index-url")
    yield from (python_index(url, ca_file) for url in (main.strip(), *setting("extra-index-url").split()))
    yield from map(Index, setting("find-links").split())


def _uv(deadline: float) -> Iterator[Index]:
    """uv prints its settings only in a debugging format, so its documented variables and files are read."""
    if not (uv := _which("uv")):
        return
    defaults = _variable("UV_DEFAULT_INDEX", "UV_INDEX_URL").split()
    others = f"{_variable('UV_INDEX')} {_variable('UV_EXTRA_INDEX_URL')}".split()
    folders = (_variable("XDG_CONFIG_HOME") or "~/.config", _variable("XDG_CONFIG_DIRS").split(":")[0] or "/etc/xdg")
    named = _variable("UV_CONFIG_FILE")
    for config in [_toml(named)] if named else [_toml(folder, "uv", "uv.toml") for folder in (*folders, "/etc")]:
        for index in config.get("index", []):
            (defaults if index.get("default") else others).append(index["url"])
        for table in (config, config.get("pip", {})):
            if "index-url" in table:
                defaults.append(table["index-url"])
            others += table.get("extra-index-url", [])
    main = defaults[0] if defaults else _default_in(_run(deadline, uv, "pip", "install", "--help"), "--default-index")
    yield from (python_index(re.sub(r"^[\w.-]+=", "", url)) for url in (main, *others))


def _npm(deadline: float) -> Iterator[Index]:
    if not (npm := _which("npm")):
        return
    settings = json.loads(_run(deadline, npm, "config", "list", "--json", "--logs-max=0", "--no-update-notifier"))
    ca_file = settings.get("cafile") or _variable("NODE_EXTRA_CA_CERTS")
    yield npm_index(settings["registry"], ca_file)
    # A scope's registry holds no package whose name is known beforehand.
    yield from (Index(url) for key, url in settings.items() if key.endswith(":registry"))


def _pnpm(deadline: float) -> Iterator[Index]:
    if pnpm := _which("pnpm"):
        yield npm_index(_run(deadline, pnpm, "config", "get", "registry").strip(), _variable("NODE_EXTRA_CA_CERTS"))
        yield from _in_settings("pnpm")(deadline)


def _yarn(deadline: float) -> Iterator[Index]:
    if yarn := _which("yarn"):
        key = "registry" if _run(deadline, yarn, "--version").startswith("1.") else "npmRegistryServer"
        yield npm_index(_run(deadline, yarn, "config", "get", key).strip(), _variable("NODE_EXTRA_CA_CERTS"))
        yield from _in_settings("yarn")(deadline)


def _in_settings(manager: str) -> Callable[[float], Iterator[Index]]:
    """For a manager that cannot print its indexes quickly: the mirrors that the user's settings files name."""

    def indexes(_deadline: float) -> Iterator[Index]:
        cleaner = Cleaner()
        for file in catalogue.settings_files():
            if file.manager == manager:
                for path in (*file.user_files(), *filter(os.path.isfile, file.system)):
                    file.cleaned([path], cleaner)
        yield from map(Index, cleaner.urls)

    return indexes


def _apt(deadline: float) -> Iterator[Index]:
    if not (apt := _which("apt-get")):
        return
    listed = _run(deadline, apt, "update", "--print-uris")
    for source, page in re.findall(r"(?m)^'(\S+?)/((?:dists/\S+/)?InRelease)'", listed):
        mirrors = [source.removeprefix("mirror+")]
        if source.startswith("mirror+file:"):
            mirrors = re.findall(r"(?m)^\s*(https?://\S+)", files.read_text(source.removeprefix("mirror+file:")))
        yield from (Index(mirror, page) for mirror in mirrors)


def _conda(program: str) -> Callable[[float], Iterator[Index]]:
    def indexes(deadline: float) -> Iterator[Index]:
        if conda := _which(program):
            ca_file = _variable("CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY", "REQUESTS_CA_BUNDLE")
            # Each channel is listed once for each platform folder.
            for url in json.loads(_run(deadline, conda, "info", "--json"))["channels"]:
                yield conda_index(url.rstrip("/").rpartition("/")[0], ca_file if os.path.isfile(ca_file) else "")

    return indexes


def _cargo(_deadline: float) -> Iterator[Index]:
    """`cargo config get` is not stable, so the documented variables and file are read."""
    if not _which("cargo"):
        return
    home = _variable("CARGO_HOME") or "~/.cargo"
    config = _toml(home, "config") or _toml(home, "config.toml")
    registries = {name: entry["index"] for name, entry in config.get("registries", {}).items() if "index" in entry}
    for variable, url in os.environ.items():
        if found := re.fullmatch(r"CARGO_REGISTRIES_(\w+)_INDEX", variable):
            registries[found[1].lower().replace("_", "-")] = url
    sources, name = config.get("source", {}), "crates-io"
    # Sources may replace one another in a chain, which is no longer than their number.
    for _ in sources:
        name = sources.get(name, {}).get("replace-with", name)
    main = _CARGO_DEFAULT if name == "crates-io" else sources.get(name, {}).get("registry", "")
    ca_file = _variable("CARGO_HTTP_CAINFO") or config.get("http", {}).get("cainfo", "")
    yield from (cargo_index(url, ca_file) for url in (main, *registries.values()))


def _go(deadline: float) -> Iterator[Index]:
    if not (go := _which("go")):
        return
    settings = json.loads(_run(deadline, go, "env", "-json", "GOPROXY", "GOSUMDB"))
    proxies = [url.strip() for url in re.split("[,|]", settings["GOPROXY"])]
    yield from (go_index(_go_url(url)) for url in proxies if url not in ("", "direct", "off"))
    # The checksum database is `NAME`, `NAME+KEY` or `NAME+KEY URL`.
    if (database := settings["GOSUMDB"].split()) not in ([], ["off"]):
        yield Index(_go_url(database[1] if database[1:] else database[0].partition("+")[0]))


def _go_url(text: str) -> str:
    return text if "://" in text else f"https://{text}"


# Each takes a deadline, and gives nothing if the manager is not installed.
MANAGERS: dict[str, Callable[[float], Iterator[Index]]] = {
    "pip": _pip,
    "uv": _uv,
    "npm": _npm,
    "pnpm": _pnpm,
    "yarn": _yarn,
    "apt": _apt,
    **{program: _conda(program) for program in ("conda", "mamba", "micromamba")},
    "cargo": _cargo,
    "go": _go,
    **{name: _in_settings(name) for name in ("bun", "poetry", "pdm", "maven", "gradle", "gem", "nuget", "composer")},
}
