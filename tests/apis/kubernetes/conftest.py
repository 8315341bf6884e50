import pytest

from support.kubelet import Kubelet


@pytest.fixture
def kube(box, cluster, tmp_path):
    """A sandbox with the contexts `dev`, which has a client certificate, and `prod`, which has a token."""
    users = {"dev": cluster.certificate_login("dev-admin"), "prod": {"token": cluster.token}}
    kubeconfig = cluster.kubeconfig(tmp_path / "config", users)
    box.secret("set", "kubernetes", "--kubeconfig", kubeconfig, "--context", "dev", "--context", "prod")
    return box


@pytest.fixture
def kubelet(box, cluster, closing):
    return closing(Kubelet(cluster, f"node-{box.name}"))
