"""A real git server: `git http-backend` behind a test origin, which wants a password."""

import base64
import os
import subprocess


def serve_git(origin, folder, password, name="repo.git"):
    """Make an empty repository at the path `name`, and give its folder."""
    repository = folder / name
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", repository], env=variables, check=True)

    def answer(handler):
        login = base64.b64decode(handler.headers.get("Authorization", " ").partition(" ")[2]).decode()
        if login.partition(":")[2] != password:
            handler.reply(b"", 401, WWW_Authenticate='Basic realm="git"')
            return
        path, _, query = handler.path.partition("?")
        request = {
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "tester",
            "REQUEST_METHOD": handler.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": handler.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": handler.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": handler.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], env=variables | request, input=handler.body, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        handler.reply(body, **dict(line.split(": ", 1) for line in head.decode().split("\r\n")))

    for path in ("info/refs", "git-upload-pack", "git-receive-pack"):
        origin.routes[f"/{name}/{path}"] = answer
    return repository
