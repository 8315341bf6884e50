"""One log for every way out."""

from support.gateway import GATEWAY, SERVER
from support.origins import NAMES, HttpOrigin, TcpOrigin, echo
from support.runs import MOUNT_ALL, Box, need_sandboxes, recording_browser, recording_stub
from support.waiting import eventually
from support.wire import read_exactly


def test_one_log_has_all_five_labels_and_a_blocked_command(lab, authority, tmp_path):
    need_sandboxes()
    sbx, box = lab.sbx, Box(lab.sbx, "agent", tmp_path / "project")
    web, raw = lab.serve(HttpOrigin, host=SERVER, port=80), lab.serve(TcpOrigin, echo, host=SERVER, port=22)
    secure = lab.serve(HttpOrigin, authority.server_context(*NAMES), SERVER, 443)
    lab.resolver.records |= {f"{label}.example.test": [SERVER] for label in ("www", "api", "git", "docs", "ads")}
    allowed = ["www.example.test", "api.example.test", "git.example.test:22", "docs.example.test"]
    sbx.write_policy(allow=allowed, text=MOUNT_ALL)
    browser, opened = recording_browser(tmp_path)
    lab.police(env=browser)
    lab.gateway.sh("cd /proc/sys/net; echo 0 > ipv4/ip_forward; echo 0 > ipv6/conf/all/forwarding")
    sbx.env["PATH"] = f"{recording_stub(tmp_path / 'tools' / 'terraform').parent}:{sbx.env['PATH']}"

    proxy, roots = ("-x", f"http://{GATEWAY}:3128"), ("--cacert", authority.file)
    assert lab.curl(*proxy, "http://www.example.test/forward").stdout == "hello"
    assert lab.curl(*proxy, *roots, "https://api.example.test/bypass").stdout == "hello"
    assert lab.curl(*roots, "https://www.example.test/transparent").stdout == "hello"
    assert lab.curl("http://ads.example.test/").returncode == 6
    sock = lab.connect(lab.guest.sh("getent ahostsv4 git.example.test").split()[0], 22)
    sock.sendall(b"SSH-2.0-client\r\n")
    assert read_exactly(sock, 16) == b"SSH-2.0-client\r\n"
    done = box("xdg-open https://docs.example.test/guide && terraform plan && terraform destroy", check=False)

    assert (done.returncode, done.stderr.splitlines()[0]) == (1, "BLOCK: Blocked by policy rule: terraform_destroy")
    assert (box.workspace / "ran").read_text() == "terraform plan\n"
    assert opened.read_text() == "https://docs.example.test/guide\n"
    assert [seen.target for seen in web.requests + secure.requests] == ["/forward", "/bypass", "/transparent"]
    assert raw.connections == 1
    assert "ads.example.test" not in lab.resolver.asked

    def rows(section):
        return {(row["sandbox_id"], row["type"], row["host"], row["proxy_type"]) for row in sbx.rows(section)}

    eventually(lambda: len(rows("blocked")) == 2)
    assert rows("blocked") == {
        ("guest", "network", "ads.example.test", "network"),
        ("agent", "command", "terraform destroy", "guard"),
    }
    assert rows("allowed") == {
        ("guest", "network", "www.example.test:80", "forward"),
        ("guest", "network", "api.example.test:443", "forward-bypass"),
        ("guest", "network", "www.example.test:443", "transparent"),
        ("guest", "network", "git.example.test:22", "network"),
        ("agent", "network", "docs.example.test:443", "browser-open"),
        ("agent", "filesystem", str(box.workspace), "mount"),
    }
