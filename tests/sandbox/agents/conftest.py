import pytest

from support.runs import write_program


class User:
    """Someone with a home folder of their own, whose agents are shells: `user.agent("claude", "ls")` runs `ls`."""

    def __init__(self, box, folder):
        self.box, self.home = box, folder / "user"
        self.home.mkdir()
        for name in ("claude", "codex", "gemini", "copilot", "opencode", "aider", "cursor-agent"):
            write_program(folder / "bin" / name, 'exec sh -ec "$SCRIPT" "$0" "$@"')
        self.env = {"HOME": str(self.home), "PATH": f"{folder / 'bin'}:{box.sbx.env['PATH']}"}
        self.kept_home = box.sbx.home / "homes" / box.name / "home"

    def write(self, files):
        for name, content in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def agent(self, name, script, *options, arguments=(), env=None, **settings):
        variables = {**self.env, **(env or {})}
        return self.box.run("-e", f"SCRIPT={script}", *options, name, *arguments, env=variables, **settings)


@pytest.fixture
def user(box, tmp_path):
    box.policy(allow=["**"])
    return User(box, tmp_path)


@pytest.fixture
def lone_user(lone_box, tmp_path):
    """One whose policy allows no host."""
    lone_box.sbx.start()
    return User(lone_box, tmp_path)
