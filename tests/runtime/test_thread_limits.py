"""The number of threads that codecs and metrics use in a container."""

import os
from pathlib import Path

import pytest
import tifffile

from inpaintkit.runtime import threads
from inpaintkit.stats import metrics

from helpers.cli_runner import MASK_RECT_OPTION, run_cli, run_fill
from helpers.image_files import save_image
from helpers.sample_images import create_ramp_image


@pytest.fixture
def cpu_quota(monkeypatch):
    """Simulate a quota of 4.5 CPUs on a machine that has 64."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(threads, "CGROUP_DIRECTORY", Path())
    Path("cpu.max").write_text("450000 100000\n")


@pytest.fixture
def thread_counts(monkeypatch):
    """Record the thread counts that are passed to the TIFF codec and to the metrics' parallel map."""
    recorded_counts = set()

    def wrap_tiff_method(method):
        def record_and_call(*arguments, maxworkers, **keywords):
            recorded_counts.add(maxworkers)
            return method(*arguments, maxworkers=maxworkers, **keywords)

        return record_and_call

    def record_and_map(function, items, thread_count):
        recorded_counts.add(thread_count)
        return threads.map_in_threads(function, items, thread_count)

    monkeypatch.setattr(tifffile.TiffPage, "asarray", wrap_tiff_method(tifffile.TiffPage.asarray))
    monkeypatch.setattr(tifffile.TiffWriter, "write", wrap_tiff_method(tifffile.TiffWriter.write))
    monkeypatch.setattr(metrics, "map_in_threads", record_and_map)
    return recorded_counts


@pytest.mark.parametrize(("jobs_option", "expected_count"), [("--jobs 3", 3), ("", 5)])
def test_thread_count_follows_jobs_option_or_cpu_quota(jobs_option, expected_count, cpu_quota, thread_counts):
    save_image(create_ramp_image(), "in.tif")
    filled_path = run_fill(f"in.tif {MASK_RECT_OPTION} {jobs_option}")
    run_cli(f"score in.tif {filled_path} {jobs_option}")
    assert thread_counts == {expected_count}
