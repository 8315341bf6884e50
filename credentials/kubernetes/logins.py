"""A context's login: what is stored of it, and getting a token or a client certificate from that.

What is stored is a JSON object. It holds the token or the key itself, or names the files or the exec plugin that give
it. Those are read on the host each time that the login is renewed.
"""

from __future__ import annotations

import json
import os
import shutil
from typing import Any

from ...policy.errors import SbxError
from ...store import files, written_folders
from ...system.file_paths import is_within, links_on_the_way
from .. import backends
from ..exec_credential import Login, read_exec_credential
from .kubeconfig import Context, Entry

_STORED = "sbx_login"
# The daemon has not got the user's shell, so the variables by which plugins choose an account are stored with them.
_SELECTORS = (
    *("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE"),
    *("AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG", "CLOUDSDK_ACTIVE_CONFIG_NAME", "AZURE_CONFIG_DIR"),
)
# How long a login from a file is used before the file is read again. kubectl takes as long.
FILE_SECONDS = 60.0


def source_of(context: Context) -> dict[str, Any]:
    """Where a context's login comes from."""
    user = context.user
    source: dict[str, Any] = {
        "token": user.text("token"),
        "token_file": user.path("tokenFile"),
        "certificate": user.data("client-certificate"),
        "certificate_file": user.path("client-certificate"),
        "key": user.data("client-key"),
        "key_file": user.path("client-key"),
    }
    # As for kubectl, a token or a certificate in the file itself goes before a plugin.
    if given := {name: value for name, value in source.items() if value}:
        return given
    if user.settings.get("exec"):
        return {"exec": _plugin(context, user.entry("exec"))}
    kind = next((key for key in ("auth-provider", "username") if user.settings.get(key)), "")
    cause = f"logs in by {kind}, which sbx cannot do" if kind else "has no login"
    raise SbxError(f'the context "{context.name}" {cause}', "name a command that prints a token with --command")


def stored_text(source: dict[str, Any]) -> str:
    return json.dumps({_STORED: source})


def resolve(stored: str, stored_at: float) -> Login:
    """`stored` may also be a token or an ExecCredential that the user gave, or that a command printed."""
    if not stored.startswith(f'{{"{_STORED}"'):
        return read_exec_credential(stored) or Login(stored)
    source = json.loads(stored)[_STORED]
    if plugin := source.get("exec"):
        return _run(plugin, stored_at)
    token = _file_text(source["token_file"]) if "token_file" in source else source.get("token", "")
    certificate, key = (source.get(name) or _file_text(source.get(f"{name}_file")) for name in ("certificate", "key"))
    return Login(token, certificate, key)


def _file_text(path: str | None) -> str:
    return files.read_text(path).strip() if path else ""


def _plugin(context: Context, plugin: Entry) -> dict[str, Any]:
    command = plugin.text("command")
    if not (program := shutil.which(plugin.path("command") if "/" in command else command)):
        remedy = " ".join(plugin.text("installHint").split()) or "install it, or put it on PATH"
        raise SbxError(f'the exec plugin "{command}" of "{context.name}" was not found', remedy)
    if plugin.text("interactiveMode") == "Always":
        raise SbxError(f'the exec plugin of "{context.name}" needs a terminal, and the daemon has none')
    listed = plugin.settings.get("env") or []
    if not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
        raise SbxError(f'the "env" of the exec plugin of "{context.name}" must list names with their values')
    variables = {name: os.environ[name] for name in _SELECTORS if os.environ.get(name)}
    variables |= {one.text("name"): one.text("value") for one in (Entry(one, plugin.file) for one in listed)}
    variables["KUBERNETES_EXEC_INFO"] = _exec_info(context, plugin)
    return {"command": [os.path.abspath(program), *plugin.texts("args")], "env": variables}


def _exec_info(context: Context, plugin: Entry) -> str:
    spec: dict[str, Any] = {"interactive": False}
    if plugin.text("provideClusterInfo").lower() == "true":
        keys = ("server", "tls-server-name", "certificate-authority-data")
        spec["cluster"] = {key: value for key in keys if (value := context.cluster.text(key))}
        for extension in context.cluster.settings.get("extensions") or ():
            if isinstance(extension, dict) and extension.get("name") == "client.authentication.k8s.io/exec":
                spec["cluster"]["config"] = extension.get("extension")
    return json.dumps({"kind": "ExecCredential", "apiVersion": plugin.text("apiVersion"), "spec": spec}, default=str)


def _run(plugin: dict[str, Any], stored_at: float) -> Login:
    for path in plugin["command"]:
        if os.path.isabs(path) and os.path.isfile(path) and _sandbox_may_have_changed(path, stored_at):
            cause = f"{path} has changed since it was stored, in a folder that a sandbox could write to"
            raise SbxError(cause, "look the file over, then run `sbx secret set kubernetes` again")
    if (login := read_exec_credential(backends.run(plugin["command"], plugin["env"]))) is None:
        raise SbxError("the exec plugin did not print an ExecCredential")
    return login


def _sandbox_may_have_changed(path: str, since: float) -> bool:
    """The plugin runs on the host, so a sandbox must not get to choose its code. No program can set a change time."""
    folders = written_folders.load()
    places = (os.path.realpath(path), *links_on_the_way(path))
    return any(os.lstat(place).st_ctime > since for place in places if any(is_within(place, one) for one in folders))
