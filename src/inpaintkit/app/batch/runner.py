"""Run jobs on a pool of workers, so that no file's failure, not even a crash, stops another file."""

import logging
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import replace
from pathlib import Path

from inpaintkit.app.batch.executors import (
    HEALTH_CHECK_INTERVAL_SECONDS,
    PENDING_TASKS_PER_WORKER,
    WorkerPool,
    open_cluster_pool,
    open_local_pool,
)
from inpaintkit.app.job import Job, JobResult
from inpaintkit.errors import InputError, format_error
from inpaintkit.io.atomic_write import check_output_path, remove_partial_files
from inpaintkit.runtime.log_capture import capture_log_records
from inpaintkit.runtime.threads import get_cpu_count

logger = logging.getLogger("inpaintkit")


def run_jobs(
    items: list[Job | JobResult], cpu_count: int | None = None, scheduler_address: str | None = None
) -> Iterator[JobResult]:
    """Yield a result for each of the planned `items`, in order of completion.

    The jobs run on the Dask cluster at `scheduler_address`, or else on local processes that share `cpu_count` cores.
    """
    yield from (item for item in items if isinstance(item, JobResult))
    queue = deque(item for item in items if isinstance(item, Job))
    try:
        if not queue:
            return
        if scheduler_address:
            with open_cluster_pool(scheduler_address) as pool:
                yield from _run_with_retries(queue, pool, threads_per_job=1)
        else:
            cpu_count = cpu_count or get_cpu_count()
            worker_count = min(cpu_count, len(queue))
            with open_local_pool(worker_count) as pool:
                yield from _run_with_retries(queue, pool, threads_per_job=cpu_count // worker_count)
    finally:
        remove_partial_files(item.output for item in items if item.output)


def run_worker_job(job: Job) -> JobResult:
    """Run `job` in a worker. Its error or its log messages are returned in the result, for the parent to print."""
    from inpaintkit.app.pipeline import run_job  # This imports numba, which the parent does not need.

    thread_id = threading.get_ident()
    messages: list[str] = []

    def collect_message(record: logging.LogRecord) -> None:
        if record.thread == thread_id:  # A Dask worker runs other jobs on its other threads.
            messages.append(record.getMessage())

    logger.setLevel(logging.INFO)
    try:
        with capture_log_records(collect_message):
            result = run_job(job)
    except InputError as error:
        return JobResult(job.source, error=str(error))
    except Exception as error:
        return JobResult(job.source, error=f"{job.source}: {format_error(error)}")
    return replace(result, log_messages=tuple(messages))


def _run_with_retries(queue: deque[Job], pool: WorkerPool, threads_per_job: int) -> Iterator[JobResult]:
    """Run all jobs in `queue`. When a worker dies, retry the jobs that were pending, one at a time."""
    while queue:
        max_pending_count = PENDING_TASKS_PER_WORKER * pool.count_workers()
        lost_jobs = yield from _run_until_broken(queue, pool, max_pending_count, threads_per_job)
        for job in lost_jobs:
            yield from _retry_in_isolation(job, pool, threads_per_job)
        if lost_jobs:
            logger.info("a worker died, so the pending files were retried")


def _retry_in_isolation(job: Job, pool: WorkerPool, threads_per_job: int) -> Iterator[JobResult]:
    """Run `job` with no other job pending, so that it fails only if it is the one that kills its worker."""
    # The first attempt may have written the output just before the worker died.
    retry = replace(job, config=replace(job.config, overwrite=True))
    lost_jobs = yield from _run_until_broken(deque([retry]), pool, max_pending_count=1, threads_per_job=threads_per_job)
    if lost_jobs:
        pool.check_health()
        message = f"{job.source}: the worker died, possibly out of memory; fill this file alone, or with fewer --jobs"
        yield JobResult(job.source, error=message)


def _run_until_broken(
    queue: deque[Job], pool: WorkerPool, max_pending_count: int, threads_per_job: int
) -> Generator[JobResult, None, list[Job]]:
    """Run jobs from `queue` and yield their results, until it is empty or a dead worker breaks the executor.

    Return the jobs that were lost with the executor.
    """
    pending_jobs: dict[Future[JobResult], Job] = {}
    lost_jobs: list[Job] = []
    executor = pool.get_executor()
    while pending_jobs or (queue and not lost_jobs):
        while queue and not lost_jobs and len(pending_jobs) < max_pending_count:
            job = queue.popleft()
            try:
                check_output_path(job.output, job.config.overwrite)
            except InputError as error:
                yield JobResult(job.source, error=str(error))
                continue
            try:
                future = executor.submit(run_worker_job, _to_worker_job(job, threads_per_job))
                pending_jobs[future] = job
            except BrokenExecutor:
                lost_jobs.append(job)

        finished_futures = wait(pending_jobs, HEALTH_CHECK_INTERVAL_SECONDS, FIRST_COMPLETED).done
        if lost_jobs or not finished_futures:
            pool.check_health()
        for future in finished_futures:
            job = pending_jobs.pop(future)
            try:
                yield _restore_user_paths(future.result(), job)
            except BrokenExecutor:
                lost_jobs.append(job)
            except Exception as error:  # A job's errors are in its result, so this one is from the cluster.
                yield JobResult(job.source, error=f"{job.source}: {format_error(error)}")
    return lost_jobs


def _to_worker_job(job: Job, thread_count: int) -> Job:
    """Return `job` with absolute paths, for a worker in any working directory, which uses `thread_count` threads."""
    config = job.config
    mask_spec = replace(config.mask, file=_to_absolute(config.mask.file), protect=_to_absolute(config.mask.protect))
    worker_config = replace(
        config,
        mask=mask_spec,
        options=replace(config.options, jobs=thread_count),
        option_paths={name: path.absolute() for name, path in config.option_paths.items()},
        uncertainty_path=_to_absolute(config.uncertainty_path),
        overwrite=True,  # The worker may be repeating the job of one that died just after writing.
    )
    return Job(job.source.absolute(), job.output.absolute(), worker_config)


def _to_absolute(path: Path | None) -> Path | None:
    return path.absolute() if path else None


def _restore_user_paths(result: JobResult, job: Job) -> JobResult:
    """Return `result` with the paths of `job`, as the user gave them, in place of the worker's absolute paths."""
    user_paths = [path for path in (job.source, job.output, job.config.mask.file, job.config.mask.protect) if path]

    def replace_absolute_paths(message: str) -> str:
        for path in user_paths:
            message = message.replace(f"{path.absolute()}: ", f"{path}: ")
        return message

    return replace(
        result,
        source=job.source,
        output=job.output if result.output else None,
        error=result.error and replace_absolute_paths(result.error),
        log_messages=tuple(map(replace_absolute_paths, result.log_messages)),
    )
