"""The reader of a push's list of refs, on input that is split and damaged, and beside the real `git receive-pack`."""

import gzip
import random
import subprocess

import pytest

from sbx.apis.git.push import MAX_LIST_BYTES, PushReader
from sbx.guard.rules.judge import judge
from sbx.store.policies.packs import pack_words

NONE = "0" * 40


def packets(*lines):
    return b"".join(b"%04x%s" % (len(line.encode()) + 4, line.encode()) for line in lines) + b"0000"


def pushes(commit):
    """Lists that create two branches: plain, from a shallow clone with options, and signed."""
    first, second = (f"{NONE} {commit} refs/heads/{name}" for name in ("agent/a", "agent/b"))
    head = ["push-cert\0 report-status", "certificate version 0.1\n", "pusher a\n", "\n"]
    signature = ["-----BEGIN PGP SIGNATURE-----\n", "-----END PGP SIGNATURE-----\n", "push-cert-end\n"]
    return [
        packets(f"{first}\0 report-status", f"{second}\n"),
        packets(f"shallow {commit}", f"{first}\0 push-options", second) + packets("ci.skip"),
        packets(*head, f"{first}\n", f"{second}\n", *signature),
    ]


def read(body, chance, *encodings):
    reader, place = PushReader(encodings), 0
    while place < len(body) and not reader.feed(body[place : (end := place + chance.choice([1, 3, 50, 999]))]):
        place = end
    return reader


def damaged(body, chance):
    data = bytearray(body)
    for _ in range(chance.randint(1, 2)):
        place = chance.randrange(len(data))
        data[place : place + chance.choice([0, 1, 1, 1, 4])] = chance.choice(
            [b"", b"\n", b"\0", b" ", b"0", b"a", b"0000"]
        )
    return bytes(data)


@pytest.mark.parametrize("body", pushes("a" * 40), ids=["plain", "options", "signed"])
def test_the_pieces_do_not_matter_and_no_part_of_a_list_passes_for_the_whole(body):
    chance = random.Random(1)
    for _ in range(50):
        for reader in (read(body + b"PACK\xff", chance), read(gzip.compress(body + b"PACK"), chance, "gzip")):
            assert reader.has_list and [one.ref for one in reader.changes] == [
                "refs/heads/agent/a",
                "refs/heads/agent/b",
            ]
    assert not any(read(body[:end], chance).has_list for end in range(len(body)))


def test_git_changes_no_ref_that_the_reader_did_not_see(tmp_path):
    def git(*words, **options):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.test", "-C", tmp_path, *words]
        return subprocess.run(command, capture_output=True, **options).stdout

    git("init", "--bare")
    commit = git("commit-tree", "-m", "a", git("mktree", input=b"").strip()).decode().strip()
    pack, chance, created = git("pack-objects", "--stdout", input=b""), random.Random(2), 0
    for body in (damaged(one, chance) for _ in range(400) for one in pushes(commit)):
        reader = read(body + pack, chance)
        if reader.has_list and chance.random() < 0.5:
            git("receive-pack", "--stateless-rpc", ".", input=body + pack)
            made = [path for path in (tmp_path / "refs").rglob("*") if path.is_file()]
            assert {str(path.relative_to(tmp_path)) for path in made} <= {one.ref for one in reader.changes}, body
            created += len([path.unlink() for path in made])
    assert created > 20


def test_a_list_past_the_limit_is_refused_even_if_it_is_compressed():
    body = packets(*[f"{NONE} {'a' * 40} refs/heads/{'x' * 900}"] * (MAX_LIST_BYTES // 900))
    for reader, data in ((PushReader(), body), (PushReader(["gzip"]), gzip.compress(body))):
        assert reader.feed(data) and not reader.has_list
    assert "encoding" in PushReader(["br"]).fault


def test_the_wire_and_the_shell_protect_the_same_branches():
    names = {*pack_words("git", "shared"), "release", "staging", "dev"}
    in_shell = {name for name in names if not judge(f"git push origin --delete {name}").decision.allowed}
    assert in_shell == set(pack_words("git", "shared"))
