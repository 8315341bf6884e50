"""Saved plans that a real Terraform or OpenTofu makes. Their `terraform_data` resources exist only as state."""

import shutil

import pytest

RESOURCES = 'resource "terraform_data" "a" {{\n  count = {}\n  input = "{}"\n  triggers_replace = "{}"\n}}\n'


@pytest.mark.parametrize("tool", ["terraform", "tofu"])
def test_a_saved_plan_is_judged_by_what_it_destroys(sbx, judged, project, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")

    def run(*arguments):
        sbx.run(tool, *arguments, cwd=project, env={"CHECKPOINT_DISABLE": "1"})

    def plan(name, *settings, options=()):
        (project / "main.tf").write_text(RESOURCES.format(*settings))
        run("plan", f"-out={name}", *options)
        return judged(f"{tool} apply {name}")

    assert plan("create", 3, "one", "one").decision.allowed
    run("apply", "create")
    assert plan("update", 4, "two", "one").decision.allowed
    for report, note in (
        (plan("shrink", 2, "one", "one"), "1 resource: terraform_data.a[2]"),
        (plan("replace", 3, "one", "two"), "3 resources: terraform_data.a["),
        (plan("all", 3, "one", "one", options=["-destroy"]), "3 resources: terraform_data.a["),
    ):
        assert report.decision.rule_id == "terraform_destructive_plan"
        assert note in report.deciding.note
    assert not judged(f"cp shrink update && {tool} apply update").decision.allowed
    assert judged(f"cd / && {tool} -chdir={project} apply -auto-approve update").decision.allowed
    shown = sbx.run("safebox", "check", f"{tool} apply shrink", cwd=project, check=False)
    assert "destroys or replaces 1 resource: terraform_data.a[2]" in shown.stderr

    (project / "cut").write_bytes((project / "update").read_bytes()[:-40])
    assert "cannot be read" in judged(f"{tool} apply cut").deciding.note


def test_a_plan_that_cannot_be_read_is_stopped(judged, project):
    (project / "text").write_text("not a plan")
    for text in ("terraform apply text", "terraform apply missing", "terraform apply .git", 'terraform apply "$PLAN"'):
        assert not judged(text).decision.allowed, text
