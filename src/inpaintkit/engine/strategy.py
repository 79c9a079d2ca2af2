"""The entry point of the engine: choose how to traverse the frames, and fill them."""

import enum
import functools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from inpaintkit.core.filled_window import FilledWindow
from inpaintkit.core.masked_frame import MaskedFrame
from inpaintkit.core.value_domain import ValueDomain
from inpaintkit.engine.context import FrameContext
from inpaintkit.engine.options import FillOptions
from inpaintkit.engine.postprocess import enforce_domain
from inpaintkit.engine.single_frame import fill_separate_frames
from inpaintkit.engine.temporal import fill_sequence, fill_stacks
from inpaintkit.engine.value_encodings import FrameEncoding, select_encoding
from inpaintkit.engine.windowed import fill_by_windows
from inpaintkit.errors import InputError
from inpaintkit.runtime.progress import Progress
from inpaintkit.solvers import METHODS


class Strategy(enum.Enum):
    """How the engine traverses the frames."""

    SINGLE_FRAME = enum.auto()  # Each frame by itself, in memory.
    WINDOWED = enum.auto()  # One frame, in windows around its holes.
    TEMPORAL = enum.auto()  # Each frame with the help of adjacent frames.


def fill_frames(
    frames: Iterable[MaskedFrame], options: FillOptions, stack_length: int | None = None
) -> Iterator[Iterable[FilledWindow]]:
    """Yield the filled windows of each of `frames`, in order.

    `frames` is a list that `prepare_frames` has returned, or an iterator of any length, which is read only a bounded
    distance ahead. `options.content` must not be "auto". With `stack_length`, a list holds several independent
    sequences of that length.
    """
    pending: deque[tuple[ValueDomain, FrameEncoding | None]] = deque()  # Of frames that are read and not yet filled.

    def encode_frame(frame: MaskedFrame) -> MaskedFrame:
        encoding_type = select_encoding(frame) if options.content != "classes" else None
        encoding = encoding_type(frame) if encoding_type else None
        if encoding and (options.reference or options.guide or options.source_masks):
            raise InputError("reference, source and guide are not supported for cyclic values or a raw color mosaic")
        pending.append((frame.domain, encoding))
        return encoding.encode_frame() if encoding else frame

    encoded_frames = list(map(encode_frame, frames)) if isinstance(frames, Sequence) else map(encode_frame, frames)
    for windows in _run_strategy(encoded_frames, options, stack_length):
        domain, encoding = pending.popleft()
        decoded_windows = map(encoding.decode_window, windows) if encoding else windows
        yield map(functools.partial(enforce_domain, domain), decoded_windows)


def _run_strategy(
    frames: Iterable[MaskedFrame], options: FillOptions, stack_length: int | None
) -> Iterator[Iterable[FilledWindow]]:
    strategy = select_strategy(frames, options)
    if not isinstance(frames, Sequence):
        return fill_sequence(frames, options) if strategy is Strategy.TEMPORAL else _fill_stream(frames, options)
    if strategy is Strategy.TEMPORAL:
        return fill_stacks(frames, options, stack_length or len(frames))
    if strategy is Strategy.WINDOWED:
        return iter([fill_by_windows(frames[0], options)])
    rasters = [frame.read_raster() for frame in frames]
    progress = Progress.from_total(sum(raster.count_hole_values() for raster in rasters), options.progress)
    return ([window] for window in fill_separate_frames(rasters, options, FrameContext(progress)))


def select_strategy(frames: Iterable[MaskedFrame], options: FillOptions) -> Strategy:
    """Return the strategy for `frames`, without consuming an iterator."""
    if isinstance(frames, Sequence) and len(frames) == 1:
        is_windowed = supports_windowed_fill(options) and not frames[0].has_soft_mask
        return Strategy.WINDOWED if is_windowed else Strategy.SINGLE_FRAME
    # An explicit method or method option applies to each frame separately.
    is_temporal = options.method == "auto" and not options.is_constrained
    return Strategy.TEMPORAL if is_temporal else Strategy.SINGLE_FRAME


def supports_windowed_fill(options: FillOptions) -> bool:
    """Return whether each hole's fill depends only on its surroundings. That of a picture may copy from anywhere."""
    is_local = METHODS[options.method].context_margin is not None
    return is_local and options.content != "picture" and not options.is_constrained


def _fill_stream(frames: Iterable[MaskedFrame], options: FillOptions) -> Iterator[list[FilledWindow]]:
    """Fill each frame of a stream as an image of its own."""
    loaded_frames = (frame.load_source() for frame in frames)
    if options.remote_map:
        return options.remote_map(functools.partial(_fill_stream_frame, options.to_worker_options()), loaded_frames)
    return map(functools.partial(_fill_stream_frame, replace(options, progress=None)), loaded_frames)


def _fill_stream_frame(options: FillOptions, frame: MaskedFrame) -> list[FilledWindow]:
    if not frame.mask[:, :].any():
        return []
    (windows,) = _run_strategy([frame], options, None)
    return [window.crop_to_hole() for window in windows]
