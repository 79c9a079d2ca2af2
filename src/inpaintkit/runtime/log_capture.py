"""Capture and de-duplication of the package's log messages."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger("inpaintkit")


class _CallbackHandler(logging.Handler):
    def __init__(self, callback: Callable[[logging.LogRecord], object]) -> None:
        super().__init__()
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        self._callback(record)


@contextmanager
def capture_log_records(callback: Callable[[logging.LogRecord], object]) -> Iterator[None]:
    """Pass each record that the package logs within the block, on any thread, to `callback`."""
    handler = _CallbackHandler(callback)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def suppress_repeated_messages() -> Iterator[None]:
    """Log only the first record with each format string, which every page or frame of a file would repeat."""
    logged_formats: set[str] = set()

    def is_first_record(record: logging.LogRecord) -> bool:
        is_first = record.msg not in logged_formats
        logged_formats.add(record.msg)
        return is_first

    logger.addFilter(is_first_record)
    try:
        yield
    finally:
        logger.removeFilter(is_first_record)
