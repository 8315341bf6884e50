"""An API call's target, and the line of text by which the log, a refusal and an approval show the call.

The line is the operation and then its target: `api:aws:ec2:StopInstances region=eu-west-1 resource=i-1,i-2`. Two calls
have the same line only if they have the same operation and target, so an approval can be for the line.
"""

from __future__ import annotations

# The log and the approval queue write an API operation with this before it, to tell it from a shell command.
API_PREFIX = "api:"

# What a call acts on, as pairs of a fact and its value. A fact that rules can test has its condition's name, such as
# `kube_namespace`. A fact that is repeated may have any of its values.
Facts = tuple[tuple[str, str], ...]
# The value of a fact that the request does not show.
NOT_KNOWN = "?"

# The log keeps 500 characters. No one fact may take so many that the others are not shown.
_MAX_LINE = 470
_MAX_FACT = 240


def values_of(target: Facts, fact: str) -> list[str]:
    return [value for name, value in target if name == fact]


def call_text(operation: str, target: Facts) -> str:
    """The line for a call. One that leaves anything out ends in `#` and a hash of the whole."""
    words = [API_PREFIX + _escaped(operation), *_words(target)]
    whole, shown = " ".join(words), _shortened(words)
    if shown == whole:
        return whole
    import hashlib

    return f"{shown} #{hashlib.sha256(whole.encode()).hexdigest()[:24]}"


def target_text(target: Facts) -> str:
    """A target alone, for a message."""
    return _shortened(_words(target))


def split_call(text: str) -> tuple[str, dict[str, str]]:
    """A call's line without its target, and the target. Any other text comes back whole, with no target."""
    if not text.startswith(API_PREFIX):
        return text, {}
    name, *words = text.split(" ")
    return name, dict(word.partition("=")[::2] for word in words if "=" in word)


def _words(target: Facts) -> list[str]:
    """The operation names the family already, so `kube_namespace` is shown as `namespace`."""
    values: dict[str, list[str]] = {}
    for fact, value in target:
        values.setdefault(fact.rpartition("_")[2], []).append(_escaped(value))
    return [f"{fact}={','.join(listed)}" for fact, listed in values.items()]


def _escaped(text: str) -> str:
    """The client chose this text, so it must not be able to pose as a further value or fact."""
    return "".join(char if char.isprintable() and char not in " ,%" else _percent_encoded(char) for char in text)


def unescaped(text: str) -> str:
    from urllib.parse import unquote

    return unquote(text, errors="surrogatepass")


def _percent_encoded(char: str) -> str:
    return "".join(f"%{byte:02X}" for byte in char.encode(errors="surrogatepass"))


def _shortened(words: list[str]) -> str:
    return _cut(" ".join(_cut(word, _MAX_FACT) for word in words), _MAX_LINE)


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
