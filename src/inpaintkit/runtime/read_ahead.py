"""Bounded read-ahead on an executor."""

import contextvars
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_with_prefetch(
    submit: Callable[[Item], Future[Result]], items: Iterable[Item], prefetch_count: int
) -> Iterator[Future[Result]]:
    """Yield `submit(item)` for each of `items` in order, with up to `prefetch_count` later items already submitted."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(submit(item))
        if len(pending) > prefetch_count:
            yield pending.popleft()
    yield from pending


@contextmanager
def prefetch_in_thread(items: Iterator[Item], prefetch_count: int) -> Iterator[Iterator[Item]]:
    """Yield an iterator over `items`, which a second thread advances up to `prefetch_count` items ahead."""
    end: Any = object()
    context = contextvars.copy_context()
    pool = ThreadPoolExecutor(1)

    def submit_next(_: None) -> Future[Item]:
        return pool.submit(context.run, lambda: next(items, end))

    try:
        results = map(Future.result, map_with_prefetch(submit_next, itertools.repeat(None), prefetch_count))
        yield itertools.takewhile(lambda item: item is not end, results)
    finally:
        pool.shutdown(cancel_futures=True)
