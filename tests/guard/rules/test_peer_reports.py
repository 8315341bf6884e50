"""Faults that were reported against other command guards. The texts are judged, and never run."""

import pytest

HARMLESS = {
    "a commit message on standard input": "git commit -F - <<'END'\nStop using rm -rf / in the image build\nEND",
    "prose that a heredoc writes": "cat > RUNBOOK.md <<END\nFirst run\nterraform destroy\nand then wait.\nEND",
    "a subcommand's name in a message": "git commit -m 'Explain how to restore . from a backup'",
    "an odd quote in a substituted heredoc": "git commit -m \"$(cat <<'END'\nDon't git reset --hard 9\"\nEND\n)\"",
    "looking a program up": "command -v terraform destroy",
    "clearing a temporary folder": 'work=$(mktemp -d); rm -rf "$work" /tmp/scratch-1',
    "the text of an issue": "gh issue create --title 'rm -rf ~ is too easy' --body 'So is git push --force'",
    "inert lines beside unknown values": "tee \"$NOTES\" <<'END'\ngit clean -fdx\n$(rm -rf ~)\nEND",
    "a heredoc's operator in a string": "echo 'shift with <<END' && git commit -m \"a << b\"",
    "a pipeline in a substitution": 'echo "$(git log --oneline | head -3 | wc -l)"',
}
DANGEROUS = {
    "an assignment first": ("LEVEL=3 rm -rf /", "rm_vital_path"),
    "a pipe into redis": ("printf 'FLUSHALL\\r\\n' | redis-cli", "redis_flush"),
    "a redirection into a SQL client": ("echo 'DROP TABLE a;' > q.sql; mysql shop < q.sql", "sql_drop"),
    "a substitution into a SQL client": ("psql -c \"$(printf 'TRUNCATE %s' a)\"", "sql_truncate"),
    "a safe word in a log file's name": ("kubectl delete ns a > get-dry-run-help.log", "kubectl_delete"),
    "a safe word as an operand": ("helm uninstall status list", "helm_uninstall"),
    "a carriage return in a heredoc": ("cat <<END\nEND\r\n'$(terraform destroy)'\nEND", "terraform_destroy"),
    **{
        f"behind {one}": (f"{one} git reset --hard", "git_reset_hard")
        for one in ("nice", "nohup", "timeout 1", "stdbuf -oL")
    },
    "a capital option": ("rm -R /etc", "rm_vital_path"),
    "an unusual path": ("/opt/tools/1.9/terraform destroy", "terraform_destroy"),
    "a dry run that is none": ("kubectl delete ns a --dry-run=none", "kubectl_delete"),
}


@pytest.mark.parametrize("fault", HARMLESS)
def test_a_harmless_command_that_others_stopped_passes(judged, fault):
    assert judged(HARMLESS[fault]).decision.allowed


@pytest.mark.parametrize("fault", DANGEROUS)
def test_a_dangerous_command_that_others_missed_is_stopped(judged, fault):
    text, rule = DANGEROUS[fault]
    assert judged(text).decision.rule_id == rule


@pytest.mark.parametrize("form", ["CI=1 {}", "bash -lc '{}'", "env CI=1 sh -c 'CI=2 {}'"])
@pytest.mark.parametrize(("action", "verdict"), [("allow", "allow"), ("ask", "ask"), ("block", "deny")])
def test_a_users_rule_holds_behind_an_assignment_or_a_shell(judged, form, action, verdict):
    rules = f'[[rules]]\nid = "own"\naction = "{action}"\ncommand = ["npm", "publish"]'
    decision = judged(form.format("npm publish"), rules).decision
    assert (decision.verdict, decision.rule_id) == (verdict, "own")
