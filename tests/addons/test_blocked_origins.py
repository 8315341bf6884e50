"""An origin whose chain holds a blocked key is sent nothing, and the client and the log say why."""

import pytest

from support.blocked_chain import CAUSE, PLACES, Chain
from support.boxes import Box
from support.origins import HttpOrigin


@pytest.mark.parametrize("place", PLACES)
def test_no_secret_reaches_such_an_origin(sbx, tmp_path, closing, place):
    chain, box = Chain(tmp_path, place), Box(sbx, "box")
    box.allow("origin.test", "localhost")
    sbx.start("--upstream-ca", chain.root_file, program=chain.program)
    header = ("-H", f"Authorization: Bearer {box.key_for('origin.test')}")
    impostor, sound = closing(HttpOrigin(chain.server_context())), closing(HttpOrigin(chain.sound_context()))

    # The second try would get through if a refused handshake left a session to resume.
    for _ in range(2):
        status, body = box.fetch(impostor.url(), *header)
        assert (status, CAUSE in body) == (502, True)
    assert impostor.requests == []
    assert CAUSE in box.logged("allowed", host=f"origin.test:{impostor.port}")["reason"]
    assert CAUSE in sbx.output()
    assert box.fetch(sound.url(), *header)[0] == (502 if place == "root" else 200)
