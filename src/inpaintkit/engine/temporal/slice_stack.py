"""Fill a stack of measurements or classes: each slice from its own pixels, and from the adjacent slices that fit."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from inpaintkit.core.canvas import Canvas
from inpaintkit.core.filled_window import FilledWindow
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.engine.context import FrameContext
from inpaintkit.engine.options import FillOptions
from inpaintkit.engine.temporal.chunks import FrameChunk, try_fill_single_frame
from inpaintkit.engine.temporal.slice_interpolation import AdjacentSlices, fill_from_adjacent_slices
from inpaintkit.ops.optical_flow import align_by_flow, to_masked_gray
from inpaintkit.runtime.threads import map_in_threads

TARGET_OBSERVATION_COUNT = 3  # On each side, this many slices should have data at each hole pixel.
MAX_NEIGHBOR_COUNT = 6  # On each side.
MIN_NEW_DATA_FRACTION = 0.02  # A slice is used if it adds an observation to more than this fraction of the hole.
MAX_MOTION_DISTANCE = 2  # Within this many slices, motion may reveal a hole that is masked in the neighbor too.
FLOW_SMOOTHING_SIGMA = 4.0  # In flow nodes. A less smooth flow would overfit the known pixels.
MAX_ALIGNED_RESIDUAL_RATIO = 0.8  # A neighbor is warped only if that reduces its difference below this ratio.


def fill_slices(chunks: Iterable[FrameChunk], options: FillOptions) -> Iterator[FilledWindow | None]:
    """Yield the fill of each target slice of `chunks`, or None if it has no hole or cannot be filled."""
    for chunk in chunks:
        yield from map_in_threads(
            partial(_fill_slice, chunk.frames, options), chunk.target_indices, options.thread_count
        )


def _fill_slice(slices: list[Raster], options: FillOptions, index: int) -> FilledWindow | None:
    raster = slices[index]
    if not raster.hole.any():
        return None
    adjacent = AdjacentSlices(before=slices[:index][::-1], after=slices[index + 1 :])
    if options.content == "classes" or not raster.get_data_mask().any():
        window = fill_from_adjacent_slices(raster, adjacent, options)
        return window and window.crop_to_hole()
    hole = to_pixel_mask(raster.hole)
    neighbors = [
        _align_neighbor(neighbor, raster)
        for candidates in adjacent
        for neighbor in islice(_select_neighbors(candidates, hole), MAX_NEIGHBOR_COUNT)
    ]
    return try_fill_single_frame(raster, options, FrameContext(neighbors=neighbors))


def _select_neighbors(candidates: list[Raster], hole: np.ndarray) -> Iterator[Raster]:
    """Yield those `candidates`, nearest first, that have data at hole pixels where too few nearer slices do."""
    hole_index = np.nonzero(hole)
    observation_counts = np.zeros(len(hole_index[0]), int)
    for distance, candidate in enumerate(candidates, 1):
        is_observed = candidate.get_data_mask(hole_index).any(axis=1)
        may_reveal_hole = distance <= MAX_MOTION_DISTANCE and not is_observed.any() and candidate.get_known_mask().any()
        new_count = np.count_nonzero(is_observed & (observation_counts < TARGET_OBSERVATION_COUNT))
        if may_reveal_hole or new_count > MIN_NEW_DATA_FRACTION * len(observation_counts):
            observation_counts += is_observed
            yield candidate


def _align_neighbor(neighbor: Raster, target: Raster) -> Raster:
    """Return `neighbor` warped onto `target` by optical flow if that clearly fits better, and else unchanged."""
    if not target.get_known_mask().any():
        return neighbor
    canvas = Canvas(target)
    target_gray = to_masked_gray(*canvas.read_window(canvas.box))
    neighbor_values, neighbor_known = canvas.add_reference(neighbor).read_window(canvas.box)
    neighbor_gray = to_masked_gray(neighbor_values, neighbor_known)
    warped = align_by_flow(neighbor_values, neighbor_known, target_gray, neighbor_gray, FLOW_SMOOTHING_SIGMA)
    residual = neighbor_gray - target_gray
    warped_residual = warped.mean(axis=0) - target_gray
    is_comparable = np.isfinite(residual + warped_residual)
    if not is_comparable.any():
        return neighbor
    if warped_residual[is_comparable].std() >= MAX_ALIGNED_RESIDUAL_RATIO * residual[is_comparable].std():
        return neighbor
    return Raster(np.moveaxis(warped, 0, -1))
