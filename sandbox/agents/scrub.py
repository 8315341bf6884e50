"""Taking secrets out of the user's files before a sandbox gets copies of them."""

from __future__ import annotations

import re
from typing import Any

from ...guard.redact import HIDDEN, redact

_SECRET_WORD = r"(?:token|secret|pass(?:word|wd|phrase)?|credentials?|authorization|cookie|bearer|pat|key)s?"
# A setting or an option whose name ends in such a word: `apiKey`, `client_secret`, `--access-token`.
_SECRET_NAME = re.compile(rf"(?:^|[_-]|(?<=[a-z])(?=[A-Z]))(?i:(?:api)?{_SECRET_WORD})$")
# These name a variable or a keystroke, and hold no secret.
_HARMLESS_NAME = re.compile(r"(?i)env_?key|keybinds|keymap|keybindings")
# Tables whose names are the user's own, so that any value may be a secret.
_OPEN_TABLES = ("env", "environment", "headers", "http_headers", "query_params", "set")
_REFERENCE = r"(?:\$\w+|\$\{(?:env:)?\w+\}|\{env:\w+\})"
_HARMLESS_VALUE = re.compile(
    rf"(?i)(?:(?:bearer|token|basic) )?{_REFERENCE}|true|false|on|off|yes|no|\d{{0,6}}"
    rf"|(?:~|{_REFERENCE})?(?:/[\w.-]+)+/?"
    r"|debug|info|warn|warning|error|development|production|test|application/json"
)
# The names of variables whose values are plainly choices, such as ANTHROPIC_MODEL.
_HARMLESS_VARIABLE = re.compile(r"(?i)(?:^|_)(?:model|region|level|mode|lang|tz|effort)$")
# Some MCP servers take their key as a part of the URL.
_KEY_IN_URL = re.compile(r"(?i)://[^\s]*[/=](?=[\w-]*\d)(?=[\w-]*[a-z])[\w=-]{24,}")
_SECRET_FILE = re.compile(
    r"(?i)\.env(?:\.(?!example|sample).*)?|.*\.(?:env|pem|key|p12|pfx)|id_(?:rsa|ecdsa|ed25519)|\.(?:netrc|npmrc|pypirc)"
    r"|\.?(?:git-)?(?:credentials?|secrets?|tokens?|auth|oauth_creds)(?:\.(?:json|ya?ml|toml|txt))?"
)
# In prose and scripts, only what is a secret beyond doubt. The first group that matched is kept.
_SECRET_IN_TEXT = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?"
    rb"|\b(?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|xox\w-|AIza|npm_|hf_|hvs\.|pypi-|gsk_|xai-|eyJ)"
    rb"(?=[\w.-]{0,200}[\dA-Z])[\w.-]{16,}|\bA[KS]IA[A-Z\d]{16}\b"
    rb"|(://[^\s/:@]{0,100}:)[^\s/@$<{]{1,200}(?=@)"
    rb"""|((?i:(?:token|secret|password|api[_-]?key)["']? ?[=:] ?["']?|bearer ))"""
    rb"""(?=[\w+/=-]{0,200}\d)[\w+/=-]{16,}+(?![.(])"""
)


def is_secret_file(name: str) -> bool:
    return _SECRET_FILE.fullmatch(name) is not None


def scrub_text(content: bytes) -> bytes:
    """A file with `***` for each token, private key or password in a URL. A binary file is left as it is."""
    if b"\0" in content:
        return content
    return _SECRET_IN_TEXT.sub(lambda found: (found[1] or found[2] or b"") + HIDDEN.encode(), content)


def scrub_settings(settings: dict[str, Any], left_out: list[str], above: tuple[str, ...] = ()) -> dict[str, Any]:
    """The settings without what may be a secret. The dotted name of each part that was changed joins `left_out`."""
    kept: dict[str, Any] = {}
    for name, value in settings.items():
        if _may_be_secret(name, value, above):
            left_out.append(".".join((*above, name)))
        else:
            kept[name] = _scrub_value(value, left_out, (*above, name))
    return kept


def _may_be_secret(name: str, value: Any, above: tuple[str, ...]) -> bool:
    if isinstance(value, dict | bool) or value is None or _HARMLESS_VALUE.fullmatch(str(value)):
        return False
    if above and above[-1] in _OPEN_TABLES:
        return not _HARMLESS_VARIABLE.search(name)
    return bool(_SECRET_NAME.search(name)) and not any(map(_HARMLESS_NAME.fullmatch, (*above, name)))


def _scrub_value(value: Any, left_out: list[str], keys: tuple[str, ...]) -> Any:
    if isinstance(value, dict):
        return scrub_settings(value, left_out, keys)
    if isinstance(value, list):
        return [
            _scrub_value(_hide_after(before, one, left_out, keys), left_out, keys)
            for before, one in zip([None, *value], value, strict=False)
        ]
    if not isinstance(value, str):
        return value
    clean = _scrub_string(value, is_command_line=not {"args", "command", "url", "httpUrl"}.isdisjoint(keys))
    if clean != value:
        left_out.append(".".join(keys))
    return clean


def _hide_after(before: Any, word: Any, left_out: list[str], keys: tuple[str, ...]) -> Any:
    """In a list of arguments, a secret follows its option."""
    follows_option = isinstance(before, str) and before.startswith("-") and _SECRET_NAME.search(before)
    if not follows_option or not isinstance(word, str) or word.startswith("-") or _HARMLESS_VALUE.fullmatch(word):
        return word
    left_out.append(".".join(keys))
    return HIDDEN


def _scrub_string(text: str, *, is_command_line: bool) -> str:
    text = scrub_text(text.encode(errors="replace")).decode()
    if not is_command_line or re.fullmatch(rf"[\w-]+(?:=|: ?)(?:Bearer )?{_REFERENCE}", text):
        return text
    # `redact` would cut a long text short.
    text = redact(text) if len(text) < 3000 else text
    return _KEY_IN_URL.sub(lambda found: re.sub(r"(?<=[/=])[\w=-]{24,}$", HIDDEN, found[0]), text)
