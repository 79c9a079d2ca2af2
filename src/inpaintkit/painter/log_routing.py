"""The loggers that the painter treats specially, and the capture of log records for the page."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from inpaintkit.runtime.log_capture import capture_log_records

JIT_LOGGER_NAME = "inpaintkit.jit"  # A record of this logger means that a kernel is being compiled.
TERMINAL_LOGGER_NAME = "inpaintkit.terminal"  # The page does not display the records of this logger.

logger = logging.getLogger("inpaintkit")


@contextmanager
def capture_info_records(callback: Callable[[logging.LogRecord], object]) -> Iterator[None]:
    """Pass the package's records of level INFO and above, from any thread, to `callback`, even under --quiet.

    The logger's level is moved to its existing handlers, so that the terminal prints no more than before.
    """
    logger_level = logger.level
    handler_levels = {handler: handler.level for handler in logger.handlers}
    for handler, handler_level in handler_levels.items():
        handler.setLevel(max(handler_level, logger_level))
    logger.setLevel(logging.INFO)
    try:
        with capture_log_records(callback):
            yield
    finally:
        logger.setLevel(logger_level)
        for handler, handler_level in handler_levels.items():
            handler.setLevel(handler_level)
