"""The `sbx` program, and how its errors are shown."""

from __future__ import annotations

import sys
import threading

import click

from .. import __version__
from ..policy.errors import SbxError
from .docker_flags import verbose_flag
from .options import example
from .output import report, report_internal_error
from .tree import Branch


@click.group(
    cls=Branch,
    params=[verbose_flag(hidden=False)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog=example("sbx daemon start -d --policy balanced", 'eval "$(sbx env)"', "sbx policy log"),
)
@click.version_option(__version__, prog_name="sbx")
def sbx() -> None:
    """One policy and one log for all that a coding agent does to the outside world."""


def main() -> None:
    """Run a command. No error ends in Python's own traceback, whose message or values may hold a secret."""
    threading.excepthook = _report_thread_error
    try:
        status = sbx.main(prog_name="sbx", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.UsageError as error:
        message = " ".join(error.format_message().split())
        report(SbxError(message, f"{error.ctx.command_path} --help" if error.ctx else ""))
        status = error.exit_code
    except click.Abort:
        report(SbxError("cancelled"))
        status = 1
    except SbxError as error:
        report(error)
        status = 1
    except (OSError, UnicodeError, click.ClickException) as error:
        report(SbxError(str(error)))
        status = 1
    except Exception as error:
        report_internal_error(error)
        status = 1
    sys.exit(status)


def _report_thread_error(uncaught: threading.ExceptHookArgs) -> None:
    if isinstance(uncaught.exc_value, Exception):
        report_internal_error(uncaught.exc_value)
