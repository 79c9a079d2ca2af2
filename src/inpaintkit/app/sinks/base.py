"""The interface of a sink."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from inpaintkit.core.filled_window import FilledWindow
from inpaintkit.engine.options import FillOptions
from inpaintkit.io.frame_source import Frame, FrameSource

Item = TypeVar("Item")


class Sink(ABC):
    """The destination of a fill. Its constructor rejects an output that cannot hold the input, before any work."""

    # The part of the progress bar that filling takes. Masking comes before it, and writing after it.
    fill_progress_range = (0.0, 1.0)

    @property
    def stores_errors(self) -> bool:
        """Whether the output holds an error for each value, which a fill must replace by its deviation."""
        return False

    @abstractmethod
    def write_frame(self, index: int, windows: Iterable[FilledWindow], options: FillOptions) -> None:
        """Take all `windows` of frame `index`, which were filled with `options`."""

    def finish_output(self, content: str) -> None:  # noqa: B027 (optional)
        """Complete the output after the last frame."""


class StreamSink(Sink, Generic[Item]):
    """A sink that writes each frame as it arrives. It keeps each decoded input item until then."""

    def __init__(self, source: FrameSource, items: Iterator[Item], rereads_input: bool) -> None:
        """Write `items`, a pass over `source`.

        A cluster works too far ahead for the frames to wait in memory, so with `rereads_input` they are decoded twice.
        """
        self._source = source
        self._items = items
        self._rereads_input = rereads_input
        self._pending_items: deque[Item] = deque()

    def iter_input_frames(self) -> Iterator[Frame]:
        """Yield the frames to fill."""
        if self._rereads_input:
            yield from self._source
            return
        for item in self._items:
            self._pending_items.append(item)
            if (frame := self._get_frame(item)) is not None:
                yield frame

    @abstractmethod
    def _get_frame(self, item: Item) -> "Frame | None":
        """Return the frame that `item` holds, if any."""

    def _take_item(self) -> Item | None:
        """Return the oldest item that has not been written, or None after the last."""
        if self._rereads_input:
            return next(self._items, None)
        return self._pending_items.popleft() if self._pending_items else None
