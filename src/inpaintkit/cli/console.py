"""Terminal output. Results go to stdout; log messages, errors and progress bars go to stderr."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from inpaintkit.runtime.log_capture import capture_log_records
from inpaintkit.runtime.progress import ProgressCallback

Item = TypeVar("Item")

STDOUT_DESCRIPTOR = 1
STDERR_DESCRIPTOR = 2
# These log harmless irregularities in files. For a real fault they raise an exception.
DECODER_LOGGER_NAMES = ("imagecodecs", "tifffile", "PIL")
FRACTION_BAR_FORMAT = "{percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
FRACTION_BAR_DELAY_SECONDS = 0.5  # A shorter job shows no bar.

logger = logging.getLogger("inpaintkit")


def print_path(path: Path | str) -> None:
    """Print `path` to stdout as the bytes that name it, which need not be valid text."""
    click.echo(os.fsencode(path))


def print_json(fields: dict[str, Any]) -> None:
    """Print `fields` to stdout as one line of JSON. Values may be paths."""
    click.echo(json.dumps(fields, default=os.fspath))


def print_error(message: str) -> None:
    """Print `message` to stderr as one line that starts with "error:"."""
    _print_to_stderr(f"error: {message}")


@contextmanager
def print_log_messages() -> Iterator[None]:
    """Print the package's log messages, from the level INFO up, to stderr during the block."""
    _open_closed_streams()
    for name in DECODER_LOGGER_NAMES:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    previous_level = logger.level
    logger.setLevel(logging.INFO)
    try:
        with capture_log_records(lambda record: _print_to_stderr(record.getMessage())):
            yield
    finally:
        logger.setLevel(previous_level)


def enable_quiet_mode() -> None:
    """Hide INFO messages and progress bars until the block of `print_log_messages` ends."""
    logger.setLevel(logging.WARNING)


@contextmanager
def open_progress_bar() -> Iterator[ProgressCallback | None]:
    """Yield a callback that sets a progress bar to a fraction from 0 to 1, or None if bars are not shown."""
    if not _should_show_progress():
        yield None
        return
    from tqdm import tqdm

    with tqdm(total=1.0, bar_format=FRACTION_BAR_FORMAT, leave=False, delay=FRACTION_BAR_DELAY_SECONDS) as bar:
        yield lambda fraction: bar.update(fraction - bar.n)


def iter_with_progress(items: Iterator[Item], total: int, unit: str = "file") -> Iterator[Item]:
    """Yield `items` while a progress bar counts them up to `total`. What the caller prints appears above the bar."""
    if not _should_show_progress():
        yield from items
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit) as bar:
        for item in items:
            with tqdm.external_write_mode():
                yield item
            bar.update()


def _should_show_progress() -> bool:
    return sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)


def _print_to_stderr(text: str) -> None:
    """Print `text` as one line. Unprintable characters are escaped, because a file name may contain any."""
    click.echo("".join(map(_escape_character, text)), err=True)


def _escape_character(character: str) -> str:
    return character if character.isprintable() else repr(character).strip("'")


def _open_closed_streams() -> None:
    """Open the null device on each closed standard descriptor.

    After `2>&-`, the next file to be opened would get descriptor 2, and receive whatever a C library prints.
    """
    descriptor = os.open(os.devnull, os.O_RDWR)
    while descriptor <= STDERR_DESCRIPTOR:
        os.set_inheritable(descriptor, True)
        descriptor = os.open(os.devnull, os.O_RDWR)
    os.close(descriptor)
    # Libraries assume that these are not None.
    for descriptor, name in ((STDOUT_DESCRIPTOR, "stdout"), (STDERR_DESCRIPTOR, "stderr")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(descriptor, "w", errors="replace", closefd=False))  # noqa: SIM115
