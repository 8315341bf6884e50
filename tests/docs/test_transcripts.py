"""The checker of the manual's examples fails a page that is wrong, and only such a page."""

import pytest

from support.transcripts import check_transcript, examples

BLOCKED = "BLOCK: Blocked by policy rule: terraform_destroy\n  command: terraform destroy\n"
DENIED = "Denied:     ads.test:443\nContext:    global\nRule:       domain-blocked (e369018d02cc in local-policy)\n"


def faults(page, output, status):
    (example,) = examples(page)
    return list(example.faults(output, status))


@pytest.mark.parametrize(
    ("page", "output", "status"),
    [
        ("$ x", "anything\n", 0),
        (f"$ x\n{BLOCKED}", BLOCKED, 1),
        ("$ x\nBLOCK: Blocked by policy rule: terraform_destroy", BLOCKED, 1),
        ("$ x\nDenied: ads.test:443\n...\nRule: domain-blocked (0123456789ab in local-policy)", DENIED, 1),
        ("$ x\nDenied: ads.test:443\nRule: domain-blocked …", DENIED, 1),
        ("$ x   # exits 1", DENIED, 1),
        ("$ x   # a usage error: exits 2\nerror: no such option", "error: no such option\n", 2),
        ("$ x\nseen 09:02:11 02-Mar at 127.0.0.1:3128", "seen  23:59:00 26-Dec  at 127.0.0.1:40001\n", 0),
        ("$ x\nwrote /home/me/.config/sbx-policy/a.toml", "wrote ~/.local/state/sbx-policy/a.toml\n", 0),
    ],
)
def test_a_true_example_passes(page, output, status):
    assert faults(page, output, status) == []


@pytest.mark.parametrize(
    ("page", "output", "status", "fault"),
    [
        ("$ x\nALLOW: No current deny rule matched.", BLOCKED, 0, "not printed"),
        ("$ x\nBLOCK: Blocked by policy rule: terraform_apply", BLOCKED, 1, "not printed"),
        ("$ x\nBLOCK: Blocked by policy rule: terraform", BLOCKED, 1, "not printed"),
        ("$ x\nDenied: ads.test:80", DENIED, 1, "not printed"),
        ("$ x\nDenied: ads.test:443\nRule: path-blocked (e369018d02cc in local-policy)", DENIED, 1, "not printed"),
        ("$ x\nRule: domain-blocked ...\nDenied: ads.test:443", DENIED, 1, "not in this order"),
        ("$ x # exits 1\nContext: global", DENIED, 1, "printed, but not shown: Denied"),
        ("$ x # exits 1\n...", DENIED, 1, "printed, but not shown: Denied"),
        ("$ x", "error: no such sandbox\n", 0, "printed, but not shown: error"),
        ("$ x # exits 1", "Traceback (most recent call last):\n", 1, "printed, but not shown: Traceback"),
        ("$ x", DENIED, 1, "exit status 1, where the page implies 0"),
        (f"$ x\n{BLOCKED}", BLOCKED, 0, "exit status 0, where the page implies 1"),
        ("$ x # exits 2", "", 1, "exit status 1, where the page implies 2"),
    ],
)
def test_a_wrong_example_fails(page, output, status, fault):
    assert fault in "\n".join(faults(page, output, status))


def test_a_command_takes_its_continuation_lines_and_here_document():
    first, second = examples("$ cat \\\n  - <<'END'\n$ text\nEND\n$ cat <<< word\nword\n")
    assert (first.command, first.shown) == ("cat \\\n  - <<'END'\n$ text\nEND", [])
    assert (second.command, second.shown) == ("cat <<< word", ["word"])


def test_only_the_wrong_examples_of_a_real_run_are_reported(sbx):
    check = '$ safebox check "terraform $verb"'
    blocks = [
        f"$ verb=destroy\n{check} # true\nBLOCK: Blocked by policy rule: terraform_destroy",
        f"{check} # verdict\nALLOW: No current deny rule matched.",
        f"{check} # rule\nBLOCK: Blocked by policy rule: terraform_apply",
        f"{check} # status",
    ]
    reported = [report.splitlines()[0] for report in check_transcript(sbx, blocks)]
    assert reported == [f"{check} # verdict", f"{check} # rule", f"{check} # status"]


def test_a_page_that_ends_the_shell_fails(sbx):
    with pytest.raises(AssertionError, match="the shell ended at: exit"):
        check_transcript(sbx, ["$ exit\n$ true"])
