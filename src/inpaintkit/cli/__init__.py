"""The `inpaint` command line, which only parses arguments and prints.

The module `cli.NAME` defines each command as `run_NAME_command`. It imports numpy only inside that function, so that
help and usage errors are fast.
"""

import atexit
import gc
import importlib
import os
import signal
import sys
import threading
from typing import Any, NoReturn

import click

from inpaintkit import __version__
from inpaintkit.cli.console import print_error, print_log_messages
from inpaintkit.errors import OptionError, format_error

COMMANDS = ("fill", "mask", "stats", "score", "compare", "paint", "warmup")

EXIT_FAILED = 1
EXIT_BAD_USAGE = 2
EXIT_INTERRUPTED = 128 + signal.SIGINT

GC_THRESHOLD_OBJECT_COUNT = 50_000  # The number of new objects that triggers a garbage collection.
INTERRUPT_RETRY_DELAY_SECONDS = 0.05

_interrupt_was_suppressed = threading.Event()


class _LazyCommandGroup(click.Group):
    """Imports a command's module only when the command is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the names of the commands, in the order of the help text."""
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import and return the command `cmd_name`, or return None if there is no such command."""
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{cmd_name}")
        return getattr(module, f"run_{cmd_name}_command")

    def invoke(self, ctx: click.Context) -> Any:
        """Run a command, and convert any exception to one error line and an exit status."""
        try:
            with print_log_messages():
                return super().invoke(ctx)
        except click.UsageError as error:
            command_path = (error.ctx or ctx).command_path
            _exit_with_error(f"{error.format_message()} (see {command_path} --help)", EXIT_BAD_USAGE)
        except OptionError as error:
            _exit_with_error(str(error), EXIT_BAD_USAGE)
        except (click.exceptions.Exit, BrokenPipeError):
            raise  # Click exits without a message, as --help and `inpaint ... | head` require.
        except Exception as error:
            if _interrupt_was_suppressed.is_set():  # The error is only a consequence of the suppressed Ctrl-C.
                _exit_with_error("interrupted", EXIT_INTERRUPTED)
            _exit_with_error(format_error(error), EXIT_FAILED)
        except KeyboardInterrupt:
            _exit_with_error("interrupted", EXIT_INTERRUPTED)


def _handle_unraisable_exception(unraisable: Any) -> None:
    """Resend a Ctrl-C that arrived in one of the compiler's callbacks, where Python suppresses exceptions."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
        return
    _interrupt_was_suppressed.set()
    timer = threading.Timer(INTERRUPT_RETRY_DELAY_SECONDS, signal.raise_signal, [signal.SIGINT])
    timer.daemon = True
    timer.start()


def _exit_with_error(message: str, exit_status: int) -> NoReturn:
    print_error(message)
    sys.exit(exit_status)


@click.group("inpaint", cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="inpaint")
def main() -> None:
    """Fill holes in images from the damaged image alone.

    \b
    Examples:
      inpaint fill photo.jpg mask.png
      inpaint fill scans/ --detect dust -o clean/
      inpaint paint photo.jpg

    \b
    Shell completion (also zsh_source and fish_source):
      eval "$(_INPAINT_COMPLETE=bash_source inpaint)"
    """
    # Numba creates many objects that live until exit, so scanning them for garbage only slows start-up and exit.
    gc.set_threshold(GC_THRESHOLD_OBJECT_COUNT)
    atexit.register(gc.freeze)
    sys.unraisablehook = _handle_unraisable_exception
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads would spin on the cores that a fill needs.
