"""A new API family needs only its class and an entry in the list."""

import sys
from pathlib import Path

WITH_QUEUE = (sys.executable, "-m", "support.queue_family")
RULE = '[[rules]]\nid = "no_purge"\naction = "block"\ncommand = ["queuectl", "purge"]\napi = ["queue:purge"]\n'


def test_a_new_family_is_registered_checked_decrypted_and_guarded(sbx, tls_origin, authority):
    sbx.env["PYTHONPATH"] = str(Path(__file__).parents[1])
    variables = sbx.json("env")
    sbx.write_policy(allow=["origin.test", "localhost"], text=RULE)
    sbx.run(*WITH_QUEUE, "settings", "set", "wire.queue_servers", "origin.test")
    checked = sbx.run(*WITH_QUEUE, "policy", "check", "http", tls_origin.url("/purge"), check=False)
    assert (checked.returncode, "no_purge" in checked.stdout) == (1, True)

    sbx.start("--upstream-ca", authority.file, program=WITH_QUEUE)
    assert sbx.curl(tls_origin.url("/list"), env=variables).stdout == "hello"
    refused = sbx.curl(tls_origin.url("/purge"), env=variables).stdout
    assert refused.startswith("queue says: queue:purge is blocked by sbx rule no_purge")
    assert [seen.target for seen in tls_origin.requests] == ["/list"]
    assert sbx.logged("blocked", type="command", host="api:queue:purge", rule="no_purge")
