"""Split a stream of frames into short chunks, each cropped to its holes, so that memory does not grow with length."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.filled_window import FilledWindow
from inpaintkit.core.masked_frame import MaskedFrame
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.engine.context import FrameContext
from inpaintkit.engine.options import FillOptions
from inpaintkit.engine.single_frame import fill_single_frame
from inpaintkit.errors import NoDataError

CHUNK_FRAME_COUNT = 32  # The number of frames that one chunk fills.
# A batch, which one machine fills, ends at either of these limits.
MAX_BATCH_CHUNK_COUNT = 8
MAX_BATCH_BYTES = 200_000_000
MIN_CONTEXT_MARGIN = 128  # Pixels around the holes.
NEIGHBOR_FRAMES_METHOD = "frames"  # The name under which pixels that come from other frames are counted.


class FrameChunk(NamedTuple):
    """The same window of consecutive frames."""

    frames: list[Raster]
    target_indices: range  # The frames to fill. The others only provide data.
    starts_batch: bool = False

    @property
    def byte_count(self) -> int:
        """The size of the pixels of all frames."""
        return sum(frame.pixels.nbytes for frame in self.frames)


def split_into_chunks(frames: Iterable[MaskedFrame], overlap_before: int, overlap_after: int) -> Iterator[FrameChunk]:
    """Yield chunks whose targets cover each frame once, with that many further frames before and after them."""
    frames = iter(frames)
    buffer: list[MaskedFrame] = []
    start = 0
    batch_byte_counts: list[int] = []
    while True:
        stop = start + CHUNK_FRAME_COUNT
        buffer += islice(frames, stop + overlap_after - len(buffer))
        if len(buffer) <= start:
            return
        chunk = FrameChunk(_crop_to_holes(buffer), range(start, min(stop, len(buffer))))
        buffer = buffer[max(stop - overlap_before, 0) :]
        start = min(stop, overlap_before)
        if len(batch_byte_counts) >= MAX_BATCH_CHUNK_COUNT or sum(batch_byte_counts) >= MAX_BATCH_BYTES:
            batch_byte_counts = []
        batch_byte_counts.append(chunk.byte_count)
        yield chunk._replace(starts_batch=len(batch_byte_counts) == 1)


def group_into_batches(chunks: Iterable[FrameChunk], with_context: bool) -> Iterator[list[FrameChunk]]:
    """Yield lists of chunks that can be filled independently.

    With `with_context`, each list also has the chunk before and the chunk after it, with no frames to fill.
    """

    def to_context(chunk: FrameChunk) -> list[FrameChunk]:
        return [chunk._replace(target_indices=range(0))] if with_context else []

    leading_context: list[FrameChunk] = []
    batch: list[FrameChunk] = []
    for chunk in chunks:
        if batch and chunk.starts_batch:
            yield leading_context + batch + to_context(chunk)
            leading_context = to_context(batch[-1])
            batch = []
        batch.append(chunk)
    yield leading_context + batch


def try_fill_single_frame(
    frame: Raster, options: FillOptions, context: FrameContext | None = None
) -> FilledWindow | None:
    """Fill one frame of a chunk by itself, or return None if it has no data."""
    try:
        return fill_single_frame(frame, options, context).crop_to_hole()
    except NoDataError:
        return None


def _crop_to_holes(frames: list[MaskedFrame]) -> list[Raster]:
    """Read one window, around the holes of all `frames`, from each. Frames that share a mask also share its crop."""
    masks_by_id = {id(frame.mask): frame.mask[:, :] for frame in frames}
    hole_boxes = np.array([Box.from_mask(to_pixel_mask(mask)) for mask in masks_by_id.values() if mask.any()])
    box = Box(0, 0, 1, 1)
    if len(hole_boxes):
        box = Box(*hole_boxes[:, :2].min(axis=0).tolist(), *hole_boxes[:, 2:].max(axis=0).tolist())
        box = box.expand(max(MIN_CONTEXT_MARGIN, min(box.shape) // 2), frames[0].info.shape)

    rasters = []
    first_raster_by_mask_id: dict[int, Raster] = {}
    for frame in frames:
        raster = frame.source.read_window(box).with_palette_nodata_as_mask()
        mask_id = id(frame.mask)
        if mask_id not in first_raster_by_mask_id:
            first_raster_by_mask_id[mask_id] = raster.with_mask(np.ascontiguousarray(frame.mask[box.slices]))
        first = first_raster_by_mask_id[mask_id]
        rasters.append(replace(raster, hole=first.hole, soft_mask=first.soft_mask))
    return rasters
