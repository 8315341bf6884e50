"""What Balanced lets the listed registries fetch, judged by the engine alone."""

import pytest


@pytest.mark.slow
def test_listed_hosts_finish_their_downloads_and_shared_storage_stays_closed(sbx):
    storage = "https://storage.googleapis.com"
    expected = {
        ("GET", "https://repo.maven.apache.org/maven2/a.jar"): True,
        ("GET", "https://plugins-artifacts.gradle.org/a.jar"): True,
        ("GET", "https://index.rubygems.org/versions"): True,
        ("GET", "https://api.nuget.org/v3/index.json"): True,
        ("GET", f"{storage}/proxy-golang-org-prod/3ec1-rsc.io:quote-v1.5.2.zip?Signature=a"): True,
        ("HEAD", "https://us-west1-docker.pkg.dev/v2/k8s-artifacts-prod/images/pause/manifests/3"): True,
        ("PUT", f"{storage}/proxy-golang-org-prod/a"): False,
        ("GET", f"{storage}/proxy-golang-org-prod/%2e%2e/theirs/a"): False,
        ("GET", f"{storage}/theirs/a"): False,
        ("GET", "https://us-west1-docker.pkg.dev/v2/theirs/a/manifests/1"): False,
        ("PUT", "https://quayio-production-s3.s3.amazonaws.com/a"): False,
        ("GET", "https://prod-registry-k8s-io-theirs.s3.dualstack.us-east-1.amazonaws.com/a"): False,
    }
    sbx("policy", "init", "balanced")

    def is_allowed(method, url):
        return sbx("policy", "check", "http", url, "--method", method, check=False).returncode == 0

    assert {request: is_allowed(*request) for request in expected} == expected
