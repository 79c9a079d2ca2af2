"""Fill the frames of a sequence or the slices of a volume, each with the help of the others.

The frames are a stream. A frame's fill depends only on the frames near it, and not on how the work is distributed.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

from inpaintkit.core.filled_window import FilledWindow
from inpaintkit.core.masked_frame import MaskedFrame
from inpaintkit.engine.empty_bands import report_empty_bands
from inpaintkit.engine.options import FillOptions
from inpaintkit.engine.temporal.chunks import FrameChunk, group_into_batches, split_into_chunks
from inpaintkit.runtime.progress import Progress

SLICE_SEARCH_RADIUS = 12  # The number of slices on each side that may predict a slice.


def fill_sequence(frames: Iterable[MaskedFrame], options: FillOptions) -> Iterator[list[FilledWindow]]:
    """Yield one filled window for each of `frames`, or none if it has no hole or cannot be filled."""
    if _uses_flow_propagation(options):
        chunks = split_into_chunks(frames, overlap_before=0, overlap_after=1)
    else:
        chunks = split_into_chunks(frames, SLICE_SEARCH_RADIUS, SLICE_SEARCH_RADIUS)
    if options.remote_map:
        batches = group_into_batches(chunks, with_context=_uses_flow_propagation(options))
        fill_batch = functools.partial(_fill_batch, options.to_worker_options())
        windows: Iterable[FilledWindow | None] = itertools.chain.from_iterable(options.remote_map(fill_batch, batches))
    else:
        windows = _fill_chunks(options, chunks)
    return ([window] if window else [] for window in windows)


def fill_stacks(frames: Sequence[MaskedFrame], options: FillOptions, stack_length: int) -> Iterator[list[FilledWindow]]:
    """Apply `fill_sequence` to each `stack_length` consecutive `frames`, and report progress and empty frames."""
    progress = Progress.from_total(len(frames), options.progress)
    skipped_count = 0
    has_filled_pixels = False
    for start in range(0, len(frames), stack_length):
        stack = frames[start : start + stack_length]
        for frame, windows in zip(stack, fill_sequence(stack, options), strict=True):
            if not windows and frame.mask[:, :].any():
                skipped_count += 1
            has_filled_pixels = has_filled_pixels or any(window.method_counts for window in windows)
            yield windows
            progress.advance(1)
    report_empty_bands(skipped_count, len(frames), has_filled_pixels)


def _uses_flow_propagation(options: FillOptions) -> bool:
    """Return False if uncertainty is requested, because only regression gives calibrated intervals."""
    return options.content == "picture" and not options.uncertainty


def _fill_chunks(options: FillOptions, chunks: Iterable[FrameChunk]) -> Iterator[FilledWindow | None]:
    # These import scipy and compile kernels that the fill of a single image does not need.
    from inpaintkit.engine.temporal.keyframes import fill_by_flow_propagation
    from inpaintkit.engine.temporal.slice_stack import fill_slices

    if _uses_flow_propagation(options):
        return fill_by_flow_propagation(chunks, options)
    return fill_slices(chunks, options)


def _fill_batch(options: FillOptions, batch: list[FrameChunk]) -> list[FilledWindow | None]:
    return list(_fill_chunks(options, batch))
