"""Real HTTP clients that ignore the proxy variables. Each fetches a URL with $API_KEY, and prints the body."""

import subprocess

import pytest

from .namespaces import need

_AIOHTTP = """
import asyncio, os, sys, aiohttp

async def main():
    async with aiohttp.ClientSession(headers={"Authorization": "Bearer " + os.environ["API_KEY"]}) as session:
        print(await (await session.get(sys.argv[1])).text())

asyncio.run(main())
"""
_NODE = """
fetch(process.argv[2], {headers: {Authorization: `Bearer ${process.env.API_KEY}`}})
    .then(response => response.text())
    .then(console.log);
"""
_JAVA = """
class Fetch {
    public static void main(String[] arguments) throws Exception {
        for (String url : arguments) {
            var connection = java.net.URI.create(url).toURL().openConnection();
            connection.setRequestProperty("Authorization", "Bearer " + System.getenv("API_KEY"));
            System.out.println(new String(connection.getInputStream().readAllBytes()));
        }
    }
}
"""
# Each client's program, and the name and text of its script.
FETCHERS = {
    "aiohttp": ("/usr/bin/python3", "fetch.py", _AIOHTTP),
    # From Node 24, this variable has `fetch` use the proxy.
    "node": ("env -u NODE_USE_ENV_PROXY node", "fetch.js", _NODE),
    "java": ("java", "Fetch.java", _JAVA),
}


def fetcher(client, folder):
    """Write a client's script into a folder, and give the command to put before a URL."""
    program, name, text = FETCHERS[client]
    need("javac" if client == "java" else program.split()[-1])
    if client == "aiohttp" and subprocess.run([program, "-c", "import aiohttp"], capture_output=True).returncode:
        pytest.skip("needs python3-aiohttp")
    (folder / name).write_text(text)
    return f"{program} {folder / name}"
