"""`sbx secret set kubernetes` reads kubeconfigs as people have them, and an unguarded cluster is reported."""

import json
import os
from pathlib import Path

import pytest

from sbx.credentials import backends
from sbx.credentials import index as secrets
from sbx.credentials.registry import kind_of
from sbx.policy.errors import SbxError
from sbx.store import written_folders
from support.runs import MOUNT_ALL, Box, need_sandboxes, write_program

CONFIG = """\
# Made by hand.
current-context: prod
clusters:
- name: c
  cluster:
    server: https://K8s.Example.test:6443/
contexts:
- name: prod
  context: {cluster: c, user: u, namespace: web}
users:
- name: u
  user:
    token: real-token-51c7
"""


@pytest.fixture
def kubeconfig(sbx):
    path = Path(sbx.env["HOME"], ".kube", "config")
    path.parent.mkdir()
    path.write_text(CONFIG)
    return path


def handed(sbx):
    return json.loads(Path(sbx.json("env")["KUBECONFIG"]).read_text())


def test_the_current_context_is_stored_listed_allowed_and_removed(sbx, kubeconfig):
    kubeconfig.write_bytes(b"\xef\xbb\xbf" + CONFIG.replace("\n", "\r\n").encode())
    sbx("secret", "set", "kubernetes", "--allow")
    assert handed(sbx)["contexts"] == [
        {"name": "prod", "context": {"cluster": "prod", "user": "prod", "namespace": "web"}}
    ]
    assert sbx.json("secret", "ls")["secrets"][0]["hosts"] == ["k8s.example.test:6443"]
    sbx("policy", "check", "network", "k8s.example.test:6443")
    # In a shell that has run `sbx env`, KUBECONFIG names the sandbox's file.
    sbx("secret", "set", "kubernetes", env=sbx.json("env"))
    sbx("secret", "rm", "kubernetes", "--context", "prod")
    assert "KUBECONFIG" not in sbx.json("env")


def test_several_files_are_merged_and_k3d_s_address_means_loopback(sbx, kubeconfig, tmp_path):
    first = {"clusters": [{"name": "c", "cluster": {"server": "https://0.0.0.0:40001"}}], "users": None}
    (tmp_path / "first").write_text(json.dumps(first))
    sbx("secret", "set", "kubernetes", env={"KUBECONFIG": f"{tmp_path}/missing:{tmp_path}/first:{kubeconfig}"})
    assert handed(sbx)["clusters"][0]["cluster"]["server"] == "https://127.0.0.1:40001"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("current-context: prod", "current-context: prd", 'no context "prd"'),
        ("https:", "http:", "not an https URL"),
        ("6443/", "6443\n    insecure-skip-tls-verify: true", "always verifies"),
        ("6443/", "6443\n    certificate-authority-data: DATA+OMITTED", "not PEM in base64"),
        ("token: real-token-51c7", "token: [real-token-51c7", "not valid YAML"),
        ("token: real-token-51c7", "auth-provider: {name: oidc}", "--command"),
        ("token: real-token-51c7", "exec: {command: no-such-plugin}", "was not found"),
        ("token: real-token-51c7", "exec: {command: echo, args: [real-token-51c7]}", "did not print an ExecCredential"),
        ("token: real-token-51c7", "client-certificate-data: aGVsbG8=", "not PEM"),
        ("token: real-token-51c7", "token: sbx-kube-0123456789abcdef", "holds no login"),
        ("- name: u\n  user:\n", "  - - - ", "must hold keys"),
    ],
)
def test_a_context_that_cannot_work_is_refused_with_its_cause(sbx, kubeconfig, old, new, cause):
    kubeconfig.write_text(CONFIG.replace(old, new))
    done = sbx("secret", "set", "kubernetes", check=False)
    assert done.returncode == 1 and cause in done.stderr and "real-token" not in done.stderr
    assert not (sbx.home / "secrets" / "index.json").exists()


def test_a_plugin_that_a_sandbox_could_have_changed_is_not_run(sbx, state, kubeconfig, tmp_path):
    output = json.dumps({"kind": "ExecCredential", "status": {"token": "real-token-51c7"}})
    plugin = write_program(tmp_path / "work" / "plugin", f"echo '{output}'")
    kubeconfig.write_text(CONFIG.replace("token: real-token-51c7", f"exec: {{command: {plugin}}}"))
    sbx("secret", "set", "kubernetes")
    written_folders.add([os.path.realpath(plugin.parent)])
    (secret,) = secrets.load().secrets
    stored = backends.read(secret.id, secret.storage)
    assert "real-token-51c7" in kind_of(secret).resolve(secret, stored)
    write_program(plugin, f"touch {tmp_path}/ran")
    with pytest.raises(SbxError, match="has changed since it was stored"):
        kind_of(secret).resolve(secret, stored)
    assert not (tmp_path / "ran").exists()


def cluster_findings(sbx):
    return [
        (one["status"], one["detail"]) for one in sbx.json("doctor", check=False)["checks"] if one["name"] == "clusters"
    ]


def test_doctor_warns_of_a_cluster_that_can_be_reached_unguarded(sbx, kubeconfig):
    sbx.write_policy(allow=["other.test"])
    assert [status for status, _ in cluster_findings(sbx)] == ["ok"]
    sbx.write_policy(allow=["*.example.test"])
    sbx("create", "build")
    sbx("secret", "set", "kubernetes", "--sandbox", "build")
    ((status, detail),) = cluster_findings(sbx)
    assert status == "warning" and "k8s.example.test:6443 (context prod) can be reached from sandbox default," in detail
    sbx("secret", "set", "kubernetes")
    assert [status for status, _ in cluster_findings(sbx)] == ["ok"]


def test_sbx_run_warns_of_it_too(sbx, kubeconfig, tmp_path):
    need_sandboxes()
    sbx.write_policy(allow=["*.example.test"], text=MOUNT_ALL)
    box = Box(sbx.start(), "agent", tmp_path / "work")
    assert "try: sbx secret set kubernetes --context prod" in box("true").stderr
    sbx("secret", "set", "kubernetes")
    done = box('cat "$KUBECONFIG"')
    assert "cluster" not in done.stderr and "real-token" not in done.stdout and '"prod"' in done.stdout
