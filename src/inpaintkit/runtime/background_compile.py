"""Compile kernels in a second process on a first run. Within one process, numba compiles one kernel at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from numba.core import event

from inpaintkit.runtime.jit import is_cached
from inpaintkit.runtime.processes import get_executor_keywords

if TYPE_CHECKING:
    from concurrent.futures import Future


class BackgroundCompiler(event.Listener):
    """Runs `warm_up` in a worker process as soon as this process compiles a kernel, so that both fill the cache."""

    def __init__(self, warm_up: Callable[[], object], exit_stack: ExitStack) -> None:
        self._warm_up = warm_up
        self._exit_stack = exit_stack
        self._future: Future | None = None

    def on_start(self, event: event.Event) -> None:
        """Start the worker at the first compilation whose result is cached."""
        if self._future is None and is_cached(event.data["dispatcher"]):
            from loky import ProcessPoolExecutor

            with suppress(OSError, NotImplementedError):  # Where no process can start, the fill only takes longer.
                pool = ProcessPoolExecutor(1, **get_executor_keywords())
                self._exit_stack.callback(pool.shutdown, kill_workers=True)
                self._future = pool.submit(self._warm_up)

    def on_end(self, event: event.Event) -> None:
        """Ignore the end of a compilation."""

    def wait_until_done(self) -> None:
        """Wait for the worker. If it fails, this process compiles the kernels as usual."""
        if self._future:
            self._future.exception()


@contextmanager
def compile_in_background(warm_up: Callable[[], object], is_enabled: bool) -> Iterator[BackgroundCompiler]:
    """Yield a `BackgroundCompiler` for `warm_up`. A worker that is still running at the end of the block is killed."""
    with ExitStack() as exit_stack:
        compiler = BackgroundCompiler(warm_up, exit_stack)
        if is_enabled:
            exit_stack.enter_context(event.install_listener("numba:compile", compiler))
        yield compiler
