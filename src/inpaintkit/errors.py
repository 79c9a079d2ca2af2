"""The errors that inpaintkit raises on purpose. Each message is one line that gives the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager

NO_KNOWN_PIXELS_MESSAGE = "nothing is left to fill from: every pixel is masked or has no data; check the mask"


class InpaintError(Exception):
    """The base class of inpaintkit's errors."""


class InputError(InpaintError, ValueError):
    """An image, mask or file that cannot be used (exit status 1)."""


class NoDataError(InputError):
    """A raster that has no data at all. Among a file's other pages, it is left unchanged."""


class OptionError(InpaintError, ValueError):
    """An unknown method or option, or a value out of range (exit status 2)."""


def format_error(error: BaseException) -> str:
    """Return the one line that the command prints for `error`."""
    if isinstance(error, InpaintError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; use fewer --jobs, or crop the image"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"


@contextmanager
def prefix_errors(subject: object) -> Iterator[None]:
    """Begin the message of an `InputError` from the block with `subject`, usually a path, unless it already does."""
    try:
        yield
    except (InputError, MemoryError) as error:
        message = format_error(error).removeprefix(f"{subject}: ")
        raise InputError(f"{subject}: {message}") from error
