"""Checking a transcript: the `$ ` commands of a page's `console` blocks, each followed by the output that it shows.

docs/contributing.md says how to write one.
"""

import re
from dataclasses import dataclass, field

HERE_DOCUMENT = re.compile(r"""(?m)(?<!<)<<-?\s*['"]?(\w+)['"]?(\s*[>|#].*)?$""")
STATED_STATUS = re.compile(r"(?m)\s#.*\bexits (\d+)\b")
# The line with which `safebox check` or `sbx policy check` answers.
VERDICT = re.compile(r"(ALLOW|BLOCK|ASK|Allowed|Denied):")
FAILURE = re.compile(r"(BLOCK|ASK|Denied|[Ee]rror):")
CRASH_OR_ERROR = re.compile(r"Traceback|[Ee]rror:")

ELISION = re.compile(r"\.\.\.|…")
# What differs from run to run. Wherever a page shows one of these, any other of its kind will do.
VARYING = {
    "timestamp": r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?",
    "time": r"\b\d\d:\d\d:\d\d(?: \d\d-[A-Z][a-z]{2})?\b",
    "uuid": r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    "id": r"(?<![\w.])(?:[0-9a-f]{4}){2,}(?!\w|\.\w)",
    "port": r"(?<=127\.0\.0\.1:)\d+|(?<=localhost:)\d+",
}
# A page writes the user's home folder as `~`, or in one of these ways.
SHOWN_HOME = r"(?<![\w/])/(?:home|Users)/\w+"
# A test keeps both of these in the one folder SBX_HOME.
CONFIG_FOLDER, STATE_FOLDER = "~/.config/sbx-policy", "~/.local/state/sbx-policy"


@dataclass
class Example:
    """One command of a transcript, and the lines of output that the page shows below it."""

    command: str
    shown: list[str] = field(default_factory=list)

    @property
    def status(self):
        """The exit status that the page leads its reader to expect."""
        if stated := STATED_STATUS.search(self.command):
            return int(stated[1])
        return 1 if any(FAILURE.match(line) for line in self.shown) else 0

    def faults(self, output, status):
        """The ways in which the page is wrong about a command that printed `output` and exited with `status`."""
        printed = lines_of(output)
        if status != self.status:
            yield f"exit status {status}, where the page implies {self.status} (state another with `# exits N`)"

        # The page may leave lines out, but those that it shows are printed, in that order.
        unread = iter(printed)
        for line in self.shown:
            if not any(is_shown_as(real, line) for real in unread):
                yield f"not printed, or not in this order: {line}"
                break

        for real in printed:
            matters = CRASH_OR_ERROR.match(real) or (self.shown and VERDICT.match(real))
            if matters and not any(is_shown_as(real, line) for line in self.shown if not ELISION.match(line)):
                yield f"printed, but not shown: {real}"


def lines_of(text):
    """The lines that hold something, with their padding removed, since a column's width depends on its content."""
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def is_shown_as(real, shown):
    """Whether a line of real output is the one that the page shows, but for what varies and what is elided."""
    pieces = (re.escape(steady(piece)) for piece in ELISION.split(shown))
    return re.fullmatch(".*".join(pieces), steady(real)) is not None


def steady(text):
    for name, pattern in VARYING.items():
        text = re.sub(pattern, f"<{name}>", text)
    return re.sub(SHOWN_HOME, "~", text).replace(CONFIG_FOLDER, STATE_FOLDER)


def examples(block):
    """The examples of one console block. A command includes its continuation lines and its here-document."""
    found = []
    lines = iter(block.splitlines())
    for line in lines:
        if line.startswith("$ "):
            command = line.removeprefix("$ ")
            while command.endswith("\\"):
                command += "\n" + next(lines)
            if marker := HERE_DOCUMENT.search(command):
                while command.rpartition("\n")[2] != marker[1]:
                    command += "\n" + next(lines)
            found.append(Example(command))
        elif line.strip():
            assert found, f"a console block begins with a `$ ` command, not with: {line}"
            found[-1].shown += lines_of(line)
    return found


def check_transcript(sbx, blocks):
    """Run the blocks as the user `sbx`, and return a report for each example that is wrong."""
    steps = [example for block in blocks for example in examples(block)]
    # One shell runs them all, so that a variable or a change of folder lasts.
    script = "".join(f"{step.command}\nprintf '\\0%s\\0' $?\n" for step in steps)
    printed = sbx.run("bash", "-c", f"exec 2>&1\n{script}", check=False, timeout=170).stdout
    printed = (
        printed.replace(sbx.env["HOME"], "~").replace(str(sbx.home), STATE_FOLDER).replace(str(sbx.folder), "~/project")
    )
    *results, rest = printed.split("\0")
    assert len(results) == 2 * len(steps), f"the shell ended at: {steps[len(results) // 2].command}\n{rest}"

    reports = []
    for step, output, status in zip(steps, results[::2], results[1::2], strict=True):
        if faults := list(step.faults(output, int(status))):
            reports.append("\n".join([f"$ {step.command}", output.rstrip(), *(f"=> {fault}" for fault in faults)]))
    return reports
