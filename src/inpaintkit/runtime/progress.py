"""Thread-safe progress reporting."""

import threading
from collections.abc import Callable
from typing import SupportsFloat

ProgressCallback = Callable[[float], None]  # Receives the completed fraction of the work, from 0 to 1.


class Progress:
    """Accumulates completed work from any thread. Without `on_advance` it does nothing, and can be pickled."""

    def __init__(self, on_advance: Callable[[float], None] | None = None) -> None:
        self._on_advance = on_advance

    @classmethod
    def from_total(cls, total: int, callback: ProgressCallback | None) -> "Progress":
        """Return a counter that reports the completed fraction of `total` to `callback`."""
        if callback is None:
            return cls()
        completed = 0.0
        lock = threading.Lock()

        def add_work(amount: float) -> None:
            nonlocal completed
            with lock:
                completed += amount
                callback(min(completed / total, 1.0))

        return cls(add_work)

    def with_weight(self, weight: float) -> "Progress":
        """Return a view of this counter in which each unit of work counts `weight` times."""
        return Progress(lambda amount: self.advance(weight * amount))

    def advance(self, amount: SupportsFloat) -> None:
        """Record `amount` units of completed work, usually pixels."""
        if self._on_advance:
            self._on_advance(float(amount))


def scale_progress(callback: ProgressCallback | None, start: float, stop: float) -> ProgressCallback | None:
    """Return a callback for one stage of the work, which takes `callback` from `start` to `stop`."""
    if callback is None:
        return None
    return lambda fraction: callback(start + (stop - start) * fraction)
