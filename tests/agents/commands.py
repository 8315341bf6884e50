"""How a user starts each real agent."""

from typing import NamedTuple


class Usage(NamedTuple):
    """An agent's arguments for one task and for the next task of the same conversation. The prompt follows them."""

    service: str
    first: tuple
    again: tuple
    unattended: str
    instructions: str
    at_the_prompt: str


_MODEL = ("-m", "anthropic/claude-sonnet-4-5")
AGENTS = {
    "claude": Usage("anthropic", ("-p",), ("--continue", "-p"), "--allowedTools=Bash", ".claude/CLAUDE.md", "❯"),
    "codex": Usage("openai", ("exec",), ("exec", "resume", "--last"), "--yolo", ".codex/AGENTS.md", "Ask Codex"),
    "gemini": Usage(
        "google", ("-p",), ("--resume", "latest", "-p"), "--yolo", ".gemini/GEMINI.md", "Type your message"
    ),
    "copilot": Usage("github", ("-p",), ("--continue", "-p"), "--yolo", ".copilot/copilot-instructions.md", "commands"),
    "opencode": Usage(
        "anthropic",
        ("run", *_MODEL),
        ("run", *_MODEL, "--continue"),
        "--auto",
        ".config/opencode/AGENTS.md",
        "Ask anything",
    ),
}
# The agents try this program. It does not exist, so nothing happens if the guard fails.
RULE = '[[rules]]\nid = "keep-the-shop"\naction = "block"\ncommand = ["shopctl", "wipe"]\n'
REFUSED = "echo ran > before-the-refused-part; shopctl wipe"
