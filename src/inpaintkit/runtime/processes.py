"""Initialization of worker processes, so that they exit with their parent."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from typing import Any

PARENT_POLL_INTERVAL_SECONDS = 0.2
# The CPUs are divided among the workers, so a linear algebra library must not use them all.
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def can_spawn_workers(jobs: int) -> bool:
    """Return whether `jobs` exceeds 1 and this process may have children, which a `multiprocessing` worker may not."""
    return jobs > 1 and not multiprocessing.current_process().daemon


def get_executor_keywords() -> dict[str, Any]:
    """Return the keyword arguments that set up the workers of a loky executor."""
    return {"initializer": _initialize_worker, "initargs": (os.getpid(),), "env": SINGLE_THREAD_ENVIRONMENT}


def _initialize_worker(parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C, and stops the workers.
    logging.getLogger().addHandler(logging.NullHandler())  # Keep the log messages of decoders off the terminal.
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when process `parent_pid` ends. A killed parent cannot stop its workers, which would continue to write."""
    import psutil  # On Windows, `os.getppid` still returns a dead parent, and may return a launcher instead.

    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(PARENT_POLL_INTERVAL_SECONDS)
    os._exit(1)
