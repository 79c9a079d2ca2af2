"""Measure the wall time and the peak memory of a command in a subprocess."""

import contextlib
import math
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import psutil

POLL_INTERVAL_SECONDS = 0.01
POLLS_PER_CHILD_SCAN = 20  # Listing the child processes is slow, so it is not done in every poll.
MAX_REASON_LENGTH = 120


class Measurement(NamedTuple):
    """The cost of one run of a command. If `failure` is set, `seconds` and `megabytes` are NaN."""

    seconds: float
    megabytes: float  # The peak of the sampled resident memory of the process and its descendants together.
    output: str = ""
    failure: str = ""

    def __str__(self) -> str:
        return self.failure or f"{self.seconds:9.3f} s {self.megabytes:6.0f} MB"


def measure_command(command: Sequence[object], timeout_seconds: float, repeat_count: int = 1) -> Measurement:
    """Return the fastest of `repeat_count` runs of `command`, or the first that fails or exceeds `timeout_seconds`."""
    measurements = []
    for _ in range(repeat_count):
        measurement = _measure_once([str(argument) for argument in command], timeout_seconds)
        if measurement.failure:
            return measurement
        measurements.append(measurement)
    return min(measurements)


def _measure_once(command: list[str], timeout_seconds: float) -> Measurement:
    with tempfile.TemporaryFile("w+") as stdout_file, tempfile.TemporaryFile("w+") as stderr_file:
        finished = threading.Event()
        memory_samples = [0]
        start_time = time.perf_counter()
        process = subprocess.Popen(command, stdout=stdout_file, stderr=stderr_file)
        monitor = threading.Thread(
            target=_poll_process_tree,
            args=(psutil.Process(process.pid), start_time + timeout_seconds, finished, memory_samples),
        )
        monitor.start()
        try:
            exit_status = process.wait()
            seconds = time.perf_counter() - start_time
        finally:
            finished.set()
            monitor.join()
        stdout_file.seek(0)
        stderr_file.seek(0)
        if exit_status == 0:
            return Measurement(seconds, max(memory_samples) / 1e6, stdout_file.read())
        if seconds > timeout_seconds:
            reason = f"over {timeout_seconds:g} s"
        else:
            error_lines = stderr_file.read().strip().splitlines()
            reason = error_lines[-1] if error_lines else f"status {exit_status}"
        return Measurement(math.nan, math.nan, failure=f"failed: {reason[:MAX_REASON_LENGTH]}")


def _poll_process_tree(
    root_process: psutil.Process, deadline: float, finished: threading.Event, memory_samples: list[int]
) -> None:
    """Append the resident bytes of `root_process` and its descendants to `memory_samples` until `finished` is set.

    Kill them when `time.perf_counter()` passes `deadline`.
    """
    processes = [root_process]
    while not finished.wait(POLL_INTERVAL_SECONDS):
        is_timed_out = time.perf_counter() > deadline
        with contextlib.suppress(psutil.NoSuchProcess):
            if is_timed_out or len(memory_samples) % POLLS_PER_CHILD_SCAN == 0:
                processes = [*root_process.children(recursive=True), root_process]
        resident_bytes = 0
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                resident_bytes += process.memory_info().rss
                if is_timed_out:
                    process.kill()
        memory_samples.append(resident_bytes)
