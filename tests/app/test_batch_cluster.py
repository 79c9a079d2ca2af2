"""A batch on a Dask cluster that loses a worker or its scheduler."""

from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from inpaintkit.app import pipeline
from inpaintkit.app.batch import executors, runner
from inpaintkit.app.batch.executors import DaskExecutor

from helpers.batch_runs import (
    ARCHIVE_ARGUMENTS,
    ARCHIVE_FILE_COUNT,
    TIMEOUT_SECONDS,
    create_input_files,
    read_directory,
    run_batch,
)
from helpers.cli_runner import MASK_RECT_OPTION, run_cli

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.cluster

DASK_OPTIONS = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file cluster.json"


def connect_client():
    return distributed.Client(scheduler_file="cluster.json", timeout=TIMEOUT_SECONDS)


def test_cluster_batch_killed_worker_loses_no_file(expected_files, start_process):
    start_process(f"dask scheduler --port 0 {DASK_OPTIONS}")
    worker_command = f"dask worker --no-nanny --nthreads 1 --local-directory scratch {DASK_OPTIONS}"
    workers = [start_process(worker_command) for _ in range(2)]
    with connect_client() as client:
        client.wait_for_workers(2, timeout=TIMEOUT_SECONDS)
        address = client.scheduler.address

    process = start_process(f"inpaintkit fill {ARCHIVE_ARGUMENTS} -o out --scheduler {address}")
    process.stdout.readline()
    workers[0].kill()

    assert len(read_directory("out")) < ARCHIVE_FILE_COUNT
    assert len(process.stdout.readlines()) == ARCHIVE_FILE_COUNT - 1
    assert process.wait(TIMEOUT_SECONDS) == 0
    assert read_directory("out") == expected_files


@pytest.mark.parametrize("stop_process", [psutil.Process.kill, psutil.Process.suspend], ids=["kill", "suspend"])
def test_cluster_batch_stopped_scheduler_reports_error(stop_process, start_process, monkeypatch):
    scheduler = start_process(f"dask scheduler --port 0 {DASK_OPTIONS}")
    with connect_client() as client:
        address = client.scheduler.address
    create_input_files("in/a.png", "in/b.png", "in/c.png")
    wait_for_futures = runner.wait
    count_threads = DaskExecutor.count_threads

    def stop_scheduler_and_wait(*arguments):
        monkeypatch.setattr(executors, "SCHEDULER_TIMEOUT_SECONDS", 1)
        stop_process(psutil.Process(scheduler.pid))
        return wait_for_futures(*arguments)

    # The extra thread simulates a worker that is always busy.
    monkeypatch.setattr(DaskExecutor, "count_threads", lambda self: count_threads(self) + 1)
    monkeypatch.setattr(runner, "wait", stop_scheduler_and_wait)
    result = run_cli(f"fill in {MASK_RECT_OPTION} -o out --scheduler {address}", status=1)
    assert "scheduler has stopped" in result.stderr


def test_cluster_batch_worker_crash_fails_only_responsible_file(monkeypatch):
    create_input_files(*(f"in/{index}.png" for index in range(4)))
    crash_marker_path = Path("crashed").absolute()

    def run_or_crash(job):
        """Fail 0.png always, and 1.png once, as if it had been queued on the worker that 0.png killed."""
        killed_worker = distributed.KilledWorker(job.source.stem, SimpleNamespace(address="worker"), 3)
        if job.source.stem == "0":
            raise killed_worker
        if job.source.stem == "1" and not crash_marker_path.exists():
            crash_marker_path.touch()
            raise killed_worker
        return pipeline.run_job(job)

    monkeypatch.setattr(runner, "run_worker_job", run_or_crash)
    with distributed.LocalCluster(1, 1, processes=False, dashboard_address=None) as cluster:
        records = run_batch(f"in {MASK_RECT_OPTION} -o out --scheduler {cluster.scheduler_address}", status=1)
    assert "worker died" in records.pop("in/0.png")["error"]
    assert [record["error"] for record in records.values()] == [None] * 3
