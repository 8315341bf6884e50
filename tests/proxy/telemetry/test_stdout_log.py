"""`--log-stdout`, and the metrics that the proxy measures itself."""

import json
import subprocess
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from sbx.policy.model import Decision, Verdict
from sbx.store.log import writer as log_writer
from sbx.store.log.events import Event
from support.origins import TcpOrigin, echo
from support.programs import BIN, Process
from support.real_origins import free_port
from support.teams import open_tunnel
from support.waiting import eventually


def guard_blocks(commands):
    block = Decision(Verdict.DENY, "terraform_destroy", "critical")
    assert log_writer.append([Event.of(block, "build", "command", command, "guard") for command in commands])


def test_stdout_has_only_the_new_decisions_and_a_slow_reader_holds_up_no_request(sbx, state, origin):
    sbx.write_policy(allow=["origin.test", "localhost"])
    guard_blocks(["before the start"])
    info, commands = state / "run" / "daemon.json", [f'echo "é" {number}' for number in range(1500)]
    command = [BIN / "sbx", "daemon", "start", "--listen=0", "--log-stdout", "--resolver", sbx.resolver.address]
    with Process(command, env=sbx.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as daemon:
        eventually(info.exists, 90)
        proxy = json.loads(info.read_text())["listeners"]["forward"][0]
        # These are more than a pipe holds.
        guard_blocks(commands)
        assert sbx.curl(origin.url("/items?token=swordfish"), proxy=proxy).stdout == "hello"
        daemon.terminate()
        output = daemon.communicate(timeout=60)[0]
    *blocked, request = map(json.loads, output.splitlines())
    assert [line["host"] for line in blocked] == commands
    assert (request["verdict"], request["path"]) == ("allow", "/items") and b"swordfish" not in output
    listed = {key: value for key, value in sbx.events()[-1].items() if not key.startswith("bytes_")}
    assert request == {"uid": request["uid"], **listed}


def test_metrics_count_open_connections_unreachable_origins_and_decisions(sbx, path_flags, closing):
    def scrape():
        with build_opener(ProxyHandler({})).open(f"http://{sbx.listeners['metrics'][0]}/metrics") as answer:
            families = text_string_to_metric_families(answer.read().decode())
        return {sample.name: sample.value for family in families for sample in family.samples}

    sbx.write_policy(allow=["origin.test", "localhost"])
    sbx.start("--metrics", "0", *path_flags)
    names = "sbx_connections_open", "sbx_upstream_errors_total", "sbx_decision_duration_seconds_count"
    assert [scrape()[name] for name in names] == [0, 0, 0]
    with open_tunnel(sbx, f"origin.test:{closing(TcpOrigin(echo)).port}"):
        # A tunnel is judged again once its first bytes show what it carries.
        assert [scrape()[name] for name in names] == [1, 0, 2]
    for url in (f"http://origin.test:{free_port()}", f"https://origin.test:{free_port()}", "https://other.test"):
        sbx.curl(url)
    eventually(lambda: scrape()["sbx_connections_open"] == 0)
    found = scrape()
    assert [found[name] for name in names] == [0, 2, 5]
    assert found["sbx_decision_duration_seconds_bucket"] == 5 and found["sbx_decision_duration_seconds_sum"] > 0
