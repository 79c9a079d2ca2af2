"""Fixtures for the batch tests."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest

from inpaintkit.app import pipeline
from inpaintkit.app.batch import plan_jobs, runner
from inpaintkit.app.batch.executors import WorkerPool
from inpaintkit.app.job import JobConfig
from inpaintkit.engine.options import FillOptions
from inpaintkit.masks import MaskSpec

from helpers.batch_runs import ARCHIVE_FILE_COUNT, read_directory
from helpers.image_files import save_image
from helpers.sample_images import create_ramp_image


@pytest.fixture
def inject_executor(monkeypatch):
    """Return a function that makes a batch call `get_executor` instead of starting worker processes."""

    def set_executor_factory(get_executor):
        pool = WorkerPool(get_executor, lambda: 2)
        monkeypatch.setattr(runner, "open_local_pool", lambda worker_count: nullcontext(pool))

    return set_executor_factory


@pytest.fixture
def thread_workers(inject_executor):
    """Run batch jobs on a thread of this process, for the tests that are not about processes."""
    with ThreadPoolExecutor(1) as executor:
        inject_executor(lambda: executor)
        yield


@pytest.fixture
def expected_files():
    """Write an archive of images to `in`, and return the bytes that filling them one at a time gives, by name."""
    Path("expected").mkdir()
    for index in range(ARCHIVE_FILE_COUNT):
        save_image(create_ramp_image(shape=(160, 160), seed=index), f"in/{index}.png", compress_level=0)
    config = JobConfig(MaskSpec(rects=((20, 20, 100, 100),)), FillOptions.from_keywords("fmm"))
    for job in plan_jobs([Path("in")], "expected", config):
        pipeline.run_job(job)
    return read_directory("expected")


@pytest.fixture
def start_process():
    """Return a function that runs `python -m` with `arguments` in a process, which is killed after the test."""
    with ExitStack() as exit_stack:

        def start_module(arguments):
            process = subprocess.Popen(
                [sys.executable, "-m", *arguments.split()],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            exit_stack.enter_context(process)
            exit_stack.callback(process.kill)
            return process

        yield start_module
