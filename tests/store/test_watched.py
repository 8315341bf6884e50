"""A folder of policies keeps a list's denies while the list is on its way to another file."""

import pytest

from sbx.store.policies.parse import load_policy
from sbx.store.watched import EditedPolicies, StillLoading
from support.host_lists import one_rule


@pytest.mark.parametrize("end", ["filled", "deleted"])
def test_a_renamed_list_that_is_emptied_before_it_has_loaded_keeps_its_denies(tmp_path, end):
    old, new = tmp_path / "old.toml", tmp_path / "new.toml"
    slow = {str(new)}

    def load(path):
        if path in slow:
            raise StillLoading
        return load_policy(path, "local")

    def denied():
        folder.refresh()
        return [host for policy in folder.values() for rule in policy.network for host in rule.resources]

    folder = EditedPolicies(str(tmp_path), ".toml", load)
    old.write_text(one_rule(["a.test"]))
    assert denied() == ["a.test"]
    old.rename(new)
    assert denied() == ["a.test"]
    slow.clear()
    new.write_text("")
    assert denied() == denied() == ["a.test"]
    if end == "filled":
        new.write_text(one_rule(["b.test"]))
    else:
        new.unlink()
    assert denied() == (["b.test"] if end == "filled" else [])
