"""A limit of one BLAS thread. More would compete with the threads of `map_in_threads`, and halve the speed."""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_get_controller = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_active_limit = ExitStack()
_reference_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run numpy's linear algebra on the calling thread only.

    The limit is process-wide, so the first thread to enter the context sets it, and the last one to exit removes it.
    """
    global _reference_count
    with _lock:
        if _reference_count == 0:
            _active_limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if _reference_count == 0:
                _active_limit.close()
