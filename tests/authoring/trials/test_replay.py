"""Replaying what a real daemon and the guard logged."""

import pytest

from support.programs import BIN

ASKS = '[[rules]]\nid = "publish"\naction = "ask"\ncommand = ["npm", "publish"]\n'


def allows(*hosts):
    return f'[[network]]\ndecision = "allow"\nresources = {[*hosts, "127.0.0.1"]!r}\n'


@pytest.fixture
def replayed(box, tmp_path):
    """The changes for this test's sandbox under a candidate, and the causes for which any decision was not judged."""

    def replayed(text):
        (tmp_path / "new.toml").write_text(text)
        found = box.sbx.json("policy", "test", tmp_path / "new.toml", "--replay", "1h")["replay"]
        own = (one for one in found["changes"] if one["sandbox"] == box.name)
        return {one["resource"]: (one["was"], one["verdict"], one["count"]) for one in own}, found["not_judged_causes"]

    return replayed


def test_only_the_decisions_that_would_change_are_listed(box, origin, tls_origin, replayed):
    box.rules(ASKS)
    for arguments in (["/a"], ["/a"], ["/b", "-X", "DELETE"]):
        box.fetch(origin.url(arguments[0]), *arguments[1:])
    box.fetch(tls_origin.url(), "-k")
    box.fetch("https://unlisted.invalid")
    for text in ("npm publish", "terraform destroy", "echo hello"):
        box.run(BIN / "safebox", "run", text)
    box.events(8)
    plain, tunnel = f"origin.test:{origin.port}", f"origin.test:{tls_origin.port}"
    assert replayed(allows("origin.test") + ASKS)[0] == {}

    assert replayed(allows("unlisted.invalid", tunnel) + ASKS.replace("ask", "block"))[0] == {
        f"GET {plain}/a": ("allow", "deny", 2),
        f"DELETE {plain}/b": ("allow", "deny", 1),
        "unlisted.invalid:443": ("deny", "allow", 1),
        "npm publish": ("ask", "deny", 1),
    }
    no_deletes = '[[network]]\ndecision = "deny"\nresources = ["origin.test"]\nmethods = ["DELETE"]\n'
    exception = '[[rules]]\nid = "ok"\naction = "allow"\ncommand = ["terraform", "destroy"]\n'
    changes, causes = replayed(allows("origin.test") + no_deletes + exception)
    assert changes == {
        f"DELETE {plain}/b": ("allow", "deny", 1),
        "npm publish": ("ask", "allow", 1),
        "terraform destroy": ("deny", "allow", 1),
    }
    assert causes["an HTTP rule needs more of a request than is logged"] >= 1


def test_a_command_that_a_file_or_a_variable_decided_is_not_guessed_at(box, tmp_path, replayed):
    (tmp_path / "clean.sh").write_text("terraform destroy")
    box.run(BIN / "safebox", "run", "sh clean.sh", cwd=tmp_path)
    box.run(BIN / "safebox", "run", "echo kubectl; : && kubectl version --client", cwd=tmp_path)
    box.events(2)
    in_prod = '[[rules]]\nid = "prod"\naction = "block"\ncommand = ["kubectl"]\nkube_context = ["prod"]\n'
    changes, causes = replayed(in_prod)
    assert changes == {} and causes["the command's verdict depends on files or variables"] >= 2


def test_lines_and_the_home_folder_are_read_as_the_guard_read_them(box, replayed):
    texts = ["true # a note\ntrue\tpublish", "true sync ~/x"]
    for text in texts:
        box.run(BIN / "safebox", "run", text)
    box.events(2)
    home = box.sbx.env["HOME"]
    blocks = f'[[rules]]\nid = "no"\naction = "block"\ncommand = ["true", "publish"]\nalso = ["true sync {home}/x"]'
    assert list(replayed(blocks)[0].values()) == [("allow", "deny", 1)] * 2


def test_a_refusal_that_the_log_does_not_explain_is_not_listed_as_lifted(box, origin, tmp_path, replayed):
    rules = '[[network]]\ndecision = "deny"\nresources = ["origin.test"]\nmethods = ["DELETE"]\n' + ASKS
    box.rules(rules)
    assert box.fetch(origin.url(), "-X", "POST", "-H", "X-HTTP-Method-Override: DELETE")[0] == 403
    (tmp_path / "release.sh").write_text("npm publish")
    box.run(BIN / "safebox", "run", "sh release.sh", cwd=tmp_path)
    box.events(2)
    assert replayed(allows("origin.test") + rules + 'description = "Reworded"')[0] == {}


def test_api_calls_are_judged_again_by_their_targets(box, tls_origin, setting, replayed):
    setting("wire.kubernetes_servers", f"origin.test:{tls_origin.port}")
    for space in ("scratch", "payments"):
        assert box.fetch(tls_origin.url(f"/api/v1/namespaces/{space}/pods/a"), "-X", "DELETE")[0] == 403
    box.logged("blocked", host="api:kubernetes:DELETE")
    box.events(2)
    exception = (
        '[[rules]]\nid = "ok"\naction = "allow"\ncommand = ["kubectl", "delete", "po"]\nkube_namespace = "scratch"'
    )
    changes, _ = replayed(allows("origin.test") + exception)
    call = "api:kubernetes:DELETE context=? verb=delete resource=pods namespace=scratch name=a"
    assert changes == {call: ("deny", "allow", 1)}
