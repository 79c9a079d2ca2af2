"""Restrict the fill of a hard-edged picture to values that exist, and that are plausible where they are put.

The nearest existing value is not enough, because a blend of two labels is often nearest to an unrelated third. Instead,
the values around each hole grow into it, along the paths on which they differ least from the method's estimate. A value
that does not border the hole enters only where the method has copied a block of pixels that holds it.

Reference: Falcão, Stolfi and Lotufo, "The image foresting transform", 2004. https://doi.org/10.1109/TPAMI.2004.1261076
"""

import heapq
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.dtypes import get_white_level
from inpaintkit.core.palette import find_nearest_colors, find_unique_rows, premultiply_colors
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.core.tiling import get_row_strips
from inpaintkit.ops.box_filter import reduce_windows
from inpaintkit.ops.morphology import dilate_square, erode_square, get_boundary
from inpaintkit.runtime.jit import kernel

BLOCK_SIZE = 3  # A square of this size that equals one in a source counts as copied.
# These three are color differences, as fractions of white.
MAX_COPY_ERROR = 0.04  # Methods average their copies, and shift their colors.
MIN_COPY_CONTRAST = 0.012  # A smaller step may be the rounding of a smooth estimate.
MIN_STEP_ERROR = 0.0001  # Among labels that match equally well, this lets the nearest win.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
UNASSIGNED = -1


# Each frame of a sequence is a source for many others.
_color_cache: WeakKeyDictionary[Raster, np.ndarray] = WeakKeyDictionary()
_block_hash_cache: WeakKeyDictionary[Raster, np.ndarray] = WeakKeyDictionary()


def restrict_to_existing_values(
    filled_pixels: np.ndarray, original: Raster, sources: Sequence[Raster], may_have_copied: bool, wrap: str = ""
) -> None:
    """Replace the estimate in the hole of `original`, in H×W×C `filled_pixels`, by known values of `sources`.

    Values grow across the borders of the axes in `wrap`.
    """
    box = Box.from_mask(to_pixel_mask(original.hole)).expand(BLOCK_SIZE, original.shape)
    if wrap:
        box = Box.from_shape(original.shape)
    top, left = (length // 2 if axis in wrap else 0 for axis, length in zip("yx", box.shape, strict=True))
    estimate, hole, known = (
        np.pad(array, [(top, top), (left, left), (0, 0)][: array.ndim], "wrap")
        for array in (filled_pixels[box.slices], original.hole[box.slices], original.get_known_mask(box.slices))
    )
    _replace_estimate(estimate, hole, known, sources, may_have_copied)
    filled_pixels[box.slices] = estimate[Box.from_shape(box.shape).translate(top, left).slices]


def _replace_estimate(
    estimate: np.ndarray, value_hole: np.ndarray, known: np.ndarray, sources: Sequence[Raster], may_have_copied: bool
) -> None:
    hole = to_pixel_mask(value_hole)
    is_boundary = known & get_boundary(hole)
    colors = estimate[is_boundary]  # Usually no others can enter, which avoids reading the whole image.
    if may_have_copied or not len(colors) or not value_hole[hole].all():
        colors = np.concatenate([_get_known_colors(source) for source in sources])
    if not len(colors):
        return
    colors = find_unique_rows(colors)[0]
    # An alpha that is kept says nothing about the color under it, so it is not compared.
    keeps_alpha = sources[0].has_straight_alpha and not value_hole[..., -1].any()
    has_alpha = sources[0].has_straight_alpha and not keeps_alpha
    channels = slice(-1 if keeps_alpha else None)
    color_features = premultiply_colors(colors[:, channels], has_alpha).astype(np.float32)
    hole_features = premultiply_colors(estimate[hole, channels], has_alpha).astype(np.float32)
    nearest = find_nearest_colors(estimate[hole, channels], colors[:, channels], has_alpha)

    seeds = np.full(hole.shape, UNASSIGNED, np.int32)
    seeds[is_boundary] = find_nearest_colors(estimate[is_boundary, channels], colors[:, channels], has_alpha)
    is_unknown = value_hole[hole, channels].all(axis=1)  # Elsewhere, the known channels show what is there.
    seeds[hole] = np.where(is_unknown, UNASSIGNED, nearest)

    def grow_seeds() -> np.ndarray:
        labels = grow_labels(
            np.pad(seeds, 1, constant_values=UNASSIGNED), np.pad(hole, 1), hole_features, color_features
        )
        return np.where(labels == UNASSIGNED, nearest, labels)  # Missing data may surround a hole.

    def measure_errors(labels: np.ndarray) -> np.ndarray:
        return np.asarray(np.abs(color_features[labels] - hole_features).max(axis=1))

    labels = grow_seeds()
    rounding_errors = measure_errors(nearest)
    is_near = rounding_errors <= MAX_COPY_ERROR
    is_unexplained = is_near & (measure_errors(labels) > 2 * rounding_errors + MIN_COPY_CONTRAST)
    if may_have_copied and is_unexplained.any():
        rounded = estimate.copy()
        rounded[hole] = np.where(is_near[:, None], colors[nearest], estimate[hole])
        is_copy = is_unexplained & _find_copied_blocks(rounded, hole, sources)[hole]
        seeds[hole] = np.where(is_copy, nearest, seeds[hole])
        labels = grow_seeds()
    estimate[hole] = np.where(value_hole[hole], colors[labels], estimate[hole])


def _find_copied_blocks(pixels: np.ndarray, hole: np.ndarray, sources: Sequence[Raster]) -> np.ndarray:
    """Return the H×W mask of the blocks of H×W×C `pixels` that are centered in `hole` and occur in `sources`."""
    is_center = hole.copy()
    if len(sources) == 1:  # A constant block may equal any label by chance, but other frames show what is really there.
        contrast = np.zeros(hole.shape, np.float32)
        for plane in np.moveaxis(pixels, -1, 0):
            padded = np.pad(plane.astype(np.float32), BLOCK_SIZE // 2, "edge")
            maxima, minima = (reduce_windows(operation, padded, BLOCK_SIZE) for operation in (np.maximum, np.minimum))
            contrast = np.maximum(contrast, maxima - minima)
        is_center &= contrast > MAX_COPY_ERROR * get_white_level(pixels.dtype)
    source_hashes = np.concatenate([_get_known_block_hashes(source) for source in sources])
    is_center[is_center] = np.isin(_hash_blocks(pixels)[is_center], source_hashes)
    return dilate_square(is_center, BLOCK_SIZE)


def _get_known_colors(source: Raster) -> np.ndarray:
    """Return the N×C colors of the known pixels of `source`, with few repetitions."""
    if source not in _color_cache:
        colors = []
        for strip in get_row_strips(source.shape):
            pixels = source.pixels[strip.slices]
            known = source.get_known_mask(strip.slices)
            starts_run = known.copy()  # Only the first pixel of a run is sorted.
            starts_run[:, 1:] &= ~known[:, :-1] | to_pixel_mask(pixels[:, 1:] != pixels[:, :-1])
            colors.append(find_unique_rows(pixels[starts_run])[0])
        _color_cache[source] = np.concatenate(colors)
    return _color_cache[source]


def _get_known_block_hashes(source: Raster) -> np.ndarray:
    if source not in _block_hash_cache:
        hashes = []
        for strip in get_row_strips(source.shape):
            slices = strip.expand(BLOCK_SIZE // 2, source.shape).slices
            is_known_block = erode_square(source.get_known_mask(slices), BLOCK_SIZE)
            hashes.append(np.unique(_hash_blocks(source.pixels[slices])[is_known_block]))
        _block_hash_cache[source] = np.concatenate(hashes)
    return _block_hash_cache[source]


def _hash_blocks(pixels: np.ndarray) -> np.ndarray:
    """Return an H×W hash of the block around each of H×W×C `pixels`."""
    height, width = pixels.shape[:2]
    pixel_hashes = np.zeros((height, width), np.uint64)
    for plane in np.moveaxis(pixels, -1, 0):
        pixel_hashes = _mix_hash(pixel_hashes, plane.view(f"u{plane.itemsize}"))
    padded = np.pad(pixel_hashes, BLOCK_SIZE // 2, "edge")
    hashes = np.zeros_like(pixel_hashes)
    for top, left in np.ndindex(BLOCK_SIZE, BLOCK_SIZE):
        hashes = _mix_hash(hashes, padded[top : top + height, left : left + width])
    return hashes


def _mix_hash(hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray((hashes ^ (hashes >> np.uint64(32))) * HASH_MULTIPLIER + values)


@kernel
def grow_labels(seed_labels: np.ndarray, hole: np.ndarray, estimates: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Return, for each of the N pixels of `hole`, the label of the seed with the cheapest path to it (Dijkstra).

    `seed_labels` is H×W, with an index into M×C `colors` or `UNASSIGNED`. Neither a seed nor the H×W `hole` may touch
    the border. A step costs more the more the label's color differs from the pixel's row of N×C `estimates`.
    """
    width = hole.shape[1]
    labels = seed_labels.ravel().copy()
    is_open = hole.ravel() & (labels == UNASSIGNED)
    hole_indices = np.flatnonzero(hole)
    estimate_rows = np.zeros(hole.size, np.int32)
    estimate_rows[hole_indices] = np.arange(len(hole_indices))
    costs = np.full(len(hole_indices), np.inf)
    heap = [(0.0, index) for index in np.flatnonzero(labels != UNASSIGNED)]
    while heap:
        cost, index = heapq.heappop(heap)
        if is_open[index] and cost > costs[estimate_rows[index]]:
            continue
        is_open[index] = False
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                neighbor = index + dy * width + dx
                if not is_open[neighbor]:
                    continue
                row = estimate_rows[neighbor]
                squared_error = 0.0
                for channel in range(colors.shape[1]):
                    squared_error += (estimates[row, channel] - colors[labels[index], channel]) ** 2
                # The root keeps a label that matches a blend from spreading far along an edge.
                new_cost = cost + np.sqrt((dy * dy + dx * dx) * (MIN_STEP_ERROR + np.sqrt(squared_error)))
                if new_cost < costs[row]:
                    costs[row] = new_cost
                    labels[neighbor] = labels[index]
                    heapq.heappush(heap, (new_cost, neighbor))
    return labels[hole_indices]
