"""What an access key's id says of its account. The guard imports this module, so it must stay cheap to import."""

from __future__ import annotations

# The id that a sandbox has in place of keys that were stored with no profile name.
UNNAMED_PLACEHOLDER = "SBXPROXYMANAGEDKEYID"
# The variable that tells the guard in a sandbox which account those keys belong to.
UNNAMED_ACCOUNT_VARIABLE = "SBX_AWS_ACCOUNT"
# How the placeholder of a profile begins. The twelve digits of its account follow, if that is known.
PROFILE_PLACEHOLDER = "SBXP"

_BASE32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"


def is_account(text: str) -> bool:
    return len(text) == 12 and text.isascii() and text.isdecimal()


def encoded_account(key_id: str) -> str:
    """The account of a key that AWS has issued since 2019, or an empty string. The first 13 characters decide it.

    After `AKIA` or `ASIA` the id is base32: one set bit, then the account in 40 bits. Older ids have that bit clear.
    """
    digits = key_id[4:13]
    if not key_id.startswith(("AKIA", "ASIA")) or len(digits) < 9 or digits.strip(_BASE32):
        return ""
    number = 0
    for digit in digits:
        number = number * 32 + _BASE32.index(digit)
    has_account, number = divmod(number >> 4, 1 << 40)
    account = f"{number:012d}"
    return account if has_account and is_account(account) else ""


def public_start(key_id: str) -> str:
    """As much of a key's id as shows its account: all of a placeholder, the start of a real one, or nothing."""
    if key_id.startswith(PROFILE_PLACEHOLDER):
        return key_id
    return key_id[:13] if encoded_account(key_id) else ""


def placeholder_account(key_id: str) -> str:
    """The account in a profile's placeholder, or an empty string. The proxy signs for no altered placeholder."""
    account = key_id.removeprefix(PROFILE_PLACEHOLDER)[:12]
    return account if key_id.startswith(PROFILE_PLACEHOLDER) and is_account(account) else ""
