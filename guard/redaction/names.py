"""Telling from a name, such as `GITHUB_PAT` or `--api-key`, that its value is a secret."""

from __future__ import annotations

from functools import cache

from ...store.policies.packs import shipped_table


def is_secret_name(name: str) -> bool:
    parts, words = _parts(name), _words()
    if name.lower().endswith(words["always_ending_in"]):
        return True
    # `PRIMARY_KEY` and `--ask-become-pass` hold no secret, but `PRIMARY_DB_PASSWORD` does.
    first_decides = len(parts) == 2 or name.startswith("-")
    if not parts or (first_decides and parts[0] in words["unless_first"]) or parts[-1] in words["unless_last"]:
        return False
    return any(part.endswith(words["ending_in"]) or part in words["exactly"] for part in parts)


def is_secret_file(path: str) -> bool:
    return path.lower().removesuffix(".txt").endswith(_words()["files_ending_in"])


def may_name_a_secret(text: str) -> bool:
    """A quick test of a text in lower case, which spares most commands a closer look."""
    words = _words()
    return any(word in text for word in (*words["ending_in"], *words["exactly"]))


def _parts(name: str) -> list[str]:
    """`db.adminPassword2` has the parts db, admin and password."""
    spaced = [
        f" {char}" if char.isupper() and before.islower() else char if char.isalpha() else " "
        for before, char in zip(f" {name}", name, strict=False)
    ]
    return "".join(spaced).lower().split()


@cache
def _words() -> dict[str, tuple[str, ...]]:
    return {key: tuple(words.split()) for key, words in shipped_table("shell/secrets").values["names"].items()}
