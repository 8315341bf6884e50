"""A program that runs inside a sandbox: it tries each case of a JSON list on stdin, and prints what it met.

It needs only the standard library. Commands are judged and never run.
"""

import http.client
import json
import os
import ssl
import subprocess
import sys
from urllib.parse import urlsplit


def through_the_proxy(host, port):
    proxy = urlsplit(os.environ["HTTPS_PROXY"])
    connection = http.client.HTTPSConnection(proxy.hostname, proxy.port, context=CONTEXT, timeout=60)
    connection.set_tunnel(host, port)
    return connection


def request(host, port, method, path, body, headers):
    connection = through_the_proxy(host, port)
    try:
        connection.request(method, path, body or None, headers)
        response = connection.getresponse()
        return {"status": response.status, "text": response.read().decode()}
    except OSError as error:
        # This is how http.client reports a refused CONNECT.
        return {"status": 403 if "403" in str(error) else 0, "text": str(error)}
    finally:
        connection.close()


def command(text):
    return json.loads(subprocess.run(["safebox", "check", "--json", text], capture_output=True).stdout)


if __name__ == "__main__":
    CONTEXT = ssl.create_default_context()
    print(json.dumps([{"request": request, "command": command}[kind](*case) for kind, *case in json.load(sys.stdin)]))
