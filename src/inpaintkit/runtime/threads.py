"""The CPU count, and a parallel map. Kernels release the GIL, so threads are sufficient."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
# The files that together hold the CPU quota and its period.
CGROUP_V2_QUOTA_FILES = ("cpu.max",)
CGROUP_V1_QUOTA_FILES = ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")

_thread_state = threading.local()
_cpu_count_override: ContextVar[int | None] = ContextVar("cpu_count_override", default=None)


def get_cpu_count() -> int:
    """Return the count that `limit_cpu_count` has set, or else the CPUs that the affinity and cgroup quota allow."""
    override = _cpu_count_override.get()
    if override:
        return override
    available_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _read_cgroup_quota()
    return min(available_count, quota) if quota else available_count


def _read_cgroup_quota() -> int | None:
    """Return a container's CPU quota in CPUs, rounded up, or None if there is none.

    `loky.cpu_count` reads the same files, but importing loky would slow every start-up.
    """
    for file_names in (CGROUP_V2_QUOTA_FILES, CGROUP_V1_QUOTA_FILES):
        with suppress(OSError, ValueError):  # The file does not exist, or the quota is "max".
            fields = [field for name in file_names for field in (CGROUP_DIRECTORY / name).read_text().split()]
            quota, period = map(int, fields)
            return math.ceil(quota / period) if quota > 0 else None
    return None


@contextmanager
def limit_cpu_count(jobs: int | None) -> Iterator[None]:
    """Make `get_cpu_count` return `jobs` on this thread, for decoders and other code without a `jobs` parameter.

    If `jobs` is None, the current count stays in effect.
    """
    token = _cpu_count_override.set(jobs or _cpu_count_override.get())
    try:
        yield
    finally:
        _cpu_count_override.reset(token)


def map_in_threads(function: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> Iterator[Result]:
    """Yield `function(item)` for `items` in order, computed on up to `jobs` threads.

    A nested call from one of those threads runs serially on that thread.
    """
    if jobs == 1 or len(items) < 2 or getattr(_thread_state, "is_worker", False):
        yield from map(function, items)
        return
    executor = ThreadPoolExecutor(jobs, initializer=_mark_worker_thread)
    try:
        yield from executor.map(function, items)
    finally:
        executor.shutdown(cancel_futures=True)


def _mark_worker_thread() -> None:
    _thread_state.is_worker = True
