"""Pools of workers: loky processes on this machine, or a Dask cluster."""

import logging
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from inpaintkit.engine.options import MapFunction
from inpaintkit.errors import InputError
from inpaintkit.runtime.processes import get_executor_keywords
from inpaintkit.runtime.read_ahead import map_with_prefetch

PENDING_TASKS_PER_WORKER = 2  # No worker waits for its next task, and memory use stays bounded.
HEALTH_CHECK_INTERVAL_SECONDS = 1
# A local worker that exited while another one finished a large file would have to start up again.
WORKER_IDLE_TIMEOUT_SECONDS = 3600

SCHEDULER_TIMEOUT_SECONDS = 10  # For connecting to the Dask scheduler, and for each request to it.
CLIENT_CLOSE_TIMEOUT_SECONDS = 1
FIRST_WORKER_POLL_INTERVAL_SECONDS = 0.2
NO_WORKER_TIMEOUT_SECONDS = 120  # A cluster that has lost every worker has this long to start another.

logger = logging.getLogger("inpaintkit")


class WorkerPool(NamedTuple):
    """The operations that local processes and a cluster have in common."""

    get_executor: Callable[[], Executor]  # Returns a working executor, even after a worker has died.
    count_workers: Callable[[], int]
    check_health: Callable[[], object] = lambda: None  # Raises `InputError` if no more work can finish.


@contextmanager
def open_local_pool(worker_count: int) -> Iterator[WorkerPool]:
    """Yield a pool of `worker_count` processes on this machine. They are killed at the end of the block."""
    import loky

    def get_executor() -> loky.ProcessPoolExecutor:
        return loky.get_reusable_executor(worker_count, timeout=WORKER_IDLE_TIMEOUT_SECONDS, **get_executor_keywords())

    try:
        yield WorkerPool(get_executor, count_workers=lambda: worker_count)
    finally:
        get_executor().shutdown(kill_workers=True)


@contextmanager
def open_cluster_pool(address: str) -> Iterator[WorkerPool]:
    """Yield a pool of the worker threads of the Dask scheduler at `address`, once there is at least one."""
    client = _connect_to_scheduler(address)
    try:
        executor = DaskExecutor(client, address)
        if not executor.count_threads():
            logger.info("waiting for a worker to join %s", address)
        while not executor.count_threads():
            time.sleep(FIRST_WORKER_POLL_INTERVAL_SECONDS)
        yield WorkerPool(
            get_executor=lambda: executor,
            count_workers=lambda: max(executor.count_threads(), 1),
            check_health=executor.check_health,
        )
    finally:
        with suppress(TimeoutError):
            client.close(timeout=CLIENT_CLOSE_TIMEOUT_SECONDS)


@contextmanager
def open_remote_map(address: str | None) -> Iterator[MapFunction | None]:
    """Yield a function like `map` that runs on the Dask cluster at `address`, or None without an `address`.

    The function consumes its items only `PENDING_TASKS_PER_WORKER` for each worker ahead of its results.
    """
    if not address:
        yield None
        return

    def wait_for_result(future: Future[Any]) -> Any:
        while not wait([future], HEALTH_CHECK_INTERVAL_SECONDS).done:
            pool.check_health()
        if isinstance(future.exception(), BrokenExecutor):
            pool.check_health()
            raise InputError(
                f"a Dask worker at {address} died while filling a window or chunk, possibly out of memory; "
                "raise the worker memory limit"
            )
        return future.result()

    def map_on_cluster(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        prefetch_count = PENDING_TASKS_PER_WORKER * pool.count_workers()
        futures = map_with_prefetch(lambda item: pool.get_executor().submit(function, item), items, prefetch_count)
        return map(wait_for_result, futures)

    with open_cluster_pool(address) as pool:
        yield map_on_cluster


def _connect_to_scheduler(address: str) -> Any:
    """Return a `distributed.Client` for `address`, or raise `InputError`."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs the cluster extra; run: pip install 'inpaintkit[cluster]'") from error
    for logger_name in ("distributed", "distributed.client"):  # They would print tracebacks for errors that we report.
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)
    try:
        return distributed.Client(address, timeout=SCHEDULER_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers ({error}); check the address") from error


class DaskExecutor(Executor):
    """An executor on a Dask client that, like a process pool, reports a dead worker as `BrokenExecutor`.

    Dask's executor waits indefinitely for a lost scheduler, and fails every task that a dying worker held.
    """

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._last_time_with_workers = time.monotonic()
        self._pending_tasks: set[Any] = set()  # Dask cancels a task that has no reference.

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        """Schedule `function(*arguments, **keywords)` on the cluster, and return a standard future for its result."""
        from distributed import KilledWorker

        future: Future[Any] = Future()

        def track_task(task: Any) -> None:
            self._pending_tasks.add(task)
            task.add_done_callback(resolve_future)

        def resolve_future(task: Any) -> None:
            self._pending_tasks.discard(task)
            try:
                future.set_result(task.result(timeout=SCHEDULER_TIMEOUT_SECONDS))
            except KilledWorker:
                future.set_exception(BrokenExecutor())
            except TimeoutError:  # The worker that held the result has died, and Dask is recomputing it.
                track_task(task)
            except BaseException as error:
                future.set_exception(BrokenExecutor() if task.cancelled() else error)

        with self._translate_scheduler_errors(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # Frames are large, but each is sent only once.
            task = self._client.submit(function, *arguments, pure=False, **keywords)
        track_task(task)
        return future

    def count_threads(self) -> int:
        """Return the total number of worker threads, by a request to the scheduler."""
        with self._translate_scheduler_errors():
            thread_counts = self._client.sync(self._client.scheduler.ncores, callback_timeout=SCHEDULER_TIMEOUT_SECONDS)
            return int(sum(thread_counts.values()))

    def check_health(self) -> None:
        """Raise `InputError` if the scheduler does not answer, or has had no worker for too long."""
        if self.count_threads():
            self._last_time_with_workers = time.monotonic()
        elif time.monotonic() - self._last_time_with_workers > NO_WORKER_TIMEOUT_SECONDS:
            raise InputError(f"{self._address}: the cluster has no workers left; start some, and give --skip-existing")

    @contextmanager
    def _translate_scheduler_errors(self) -> Iterator[None]:
        """Raise `InputError` if the client is disconnected, or if the request in the block fails."""
        try:
            if self._client.status != "running":
                raise ConnectionError
            yield
        except Exception as error:  # Dask raises many types, including `Exception` itself.
            raise InputError(
                f"{self._address}: the Dask scheduler has stopped answering; start it again, and give --skip-existing"
            ) from error
