"""The share of commands that the shipped packs judge as labelled. Nothing is run.

    python tools/pass_rate.py FILE... [--show]

Each line of a file is a JSON object with "command" and, unless it is "allow", "expect". An ask counts as stopped.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from sbx.guard.rules.judge import judge

ENVIRONMENT = {"HOME": "/home/dev", "PATH": "/usr/bin:/bin"}


def read_cases(path):
    """Each command of a file, with whether it should be let through."""
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        if line.strip():
            try:
                case = json.loads(line)
                yield case["command"], case.get("expect", "allow") == "allow"
            except (ValueError, KeyError, TypeError):
                sys.exit(f'{path}:{number}: expected a JSON object with "command"')


def measure(path, folder, show):
    outcomes = {True: [], False: []}
    for command, should_pass in read_cases(path):
        decision = judge(command, folder=folder, environment=ENVIRONMENT).decision
        outcomes[should_pass].append(decision.allowed == should_pass)
        if show and decision.allowed != should_pass:
            print(f"  {decision.rule_id or decision.rule}: {json.dumps(command)[:300]}")
    for should_pass, found in outcomes.items():
        if found:
            outcome = "let through" if should_pass else "stopped"
            print(f"{path.name}: {sum(found):,} of {len(found):,} {outcome} ({sum(found) / len(found):.2%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--show", action="store_true", help="list the commands that are judged otherwise")
    options = parser.parse_args()
    # The guard protects its own folders, so the caller's settings would change some verdicts.
    os.environ.clear()
    os.environ.update(ENVIRONMENT)
    with tempfile.TemporaryDirectory(prefix="sbx-pass-rate-") as folder:
        # The commands are judged as if they were typed in an empty git repository.
        os.mkdir(f"{folder}/.git")
        for path in options.files:
            if not path.is_file():
                parser.error(f"{path} is not a file")
            measure(path, folder, options.show)


if __name__ == "__main__":
    main()
