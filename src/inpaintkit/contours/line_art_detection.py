"""Heuristic classification of an image as a flat drawing, from the differences between neighbors in sample tiles."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from inpaintkit.contours.color_segmentation import sample_neighbor_differences
from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Canvas
from inpaintkit.core.tiling import get_sample_tiles
from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.ops.morphology import erode_square

SAMPLE_TILE_SIZE = 48
MAX_SAMPLE_TILES_PER_AXIS = 4
THUMBNAIL_SIZE = 128
BLANK_WINDOW_SIZE = 13  # A square of this size with a constant color is blank.

# Thresholds on the difference between neighbors, for values in 0..1.
MAX_FLAT_DIFFERENCE = 0.003
MAX_NOISE_DIFFERENCE = 0.012
MIN_FAINT_EDGE_DIFFERENCE = 0.024  # An edge in a pale or soft drawing.
MIN_EDGE_DIFFERENCE = 0.06  # More than shading.
MIN_LINE_DIFFERENCE = 0.15  # A drawn line.

# Fractions of the number of differences.
MIN_FLAT_FRACTION = 0.35
MIN_NOISE_FRACTION = 0.45

# Fractions of the total variation. A blurred photograph or a smooth raster is as flat as a drawing, but has less of
# its variation at edges.
MIN_FAINT_EDGE_VARIATION_FRACTION = 0.5
MIN_EDGE_VARIATION_FRACTION = 0.7
MIN_LINE_VARIATION_FRACTION = 0.45


class _DrawingClassification(NamedTuple):
    is_possible: bool
    is_certain: bool


# A canvas is classified once, so that all methods agree regardless of what has been filled since.
_classification_cache: WeakKeyDictionary[Canvas, _DrawingClassification] = WeakKeyDictionary()


def is_possible_drawing(canvas: Canvas) -> bool:
    """Return whether `canvas` is mostly flat and has edges, so that the contour model may apply."""
    return _get_classification(canvas).is_possible


def is_drawing(canvas: Canvas) -> bool:
    """Return whether `canvas` is mostly flat, and most of its total variation is at edges."""
    return _get_classification(canvas).is_certain


def _get_classification(canvas: Canvas) -> _DrawingClassification:
    if canvas not in _classification_cache:
        _classification_cache[canvas] = _classify_differences(_sample_nonblank_differences(canvas))
    return _classification_cache[canvas]


def _classify_differences(differences: np.ndarray) -> _DrawingClassification:
    total_variation = differences.sum()

    def has_variation_above(min_difference: float, min_fraction: float) -> bool:
        return bool(differences[differences > min_difference].sum() >= min_fraction * total_variation)

    is_flat = bool(np.count_nonzero(differences < MAX_FLAT_DIFFERENCE) >= MIN_FLAT_FRACTION * differences.size)
    is_flat_within_noise = bool(np.mean(differences < MAX_NOISE_DIFFERENCE) >= MIN_NOISE_FRACTION)
    has_faint_edges = has_variation_above(MIN_FAINT_EDGE_DIFFERENCE, MIN_FAINT_EDGE_VARIATION_FRACTION)
    has_edges = has_variation_above(MIN_EDGE_DIFFERENCE, MIN_EDGE_VARIATION_FRACTION)
    has_lines = has_variation_above(MIN_LINE_DIFFERENCE, MIN_LINE_VARIATION_FRACTION)
    return _DrawingClassification(
        is_possible=(is_flat and has_faint_edges) or (is_flat_within_noise and has_lines),
        is_certain=is_flat and has_edges,
    )


def _sample_nonblank_differences(canvas: Canvas) -> np.ndarray:
    """Return a non-empty sample of the differences between neighbors in `canvas`.

    Blank areas are excluded, because they are as common on the page around a photograph as in a drawing.
    """
    content_box = _find_content_box(canvas)
    samples = [np.zeros(1, np.float32)]
    for tile in get_sample_tiles(content_box.shape, SAMPLE_TILE_SIZE, MAX_SAMPLE_TILES_PER_AXIS, equal_sizes=True):
        values, known = canvas.read_window(tile.translate(*content_box.origin))
        is_varying = _find_varying_pixels(values, known)
        if is_varying.any():
            is_blank = erode_square(~is_varying, BLANK_WINDOW_SIZE)
            samples.append(sample_neighbor_differences(values, known & ~is_blank))
    return np.concatenate(samples)


def _find_content_box(canvas: Canvas) -> Box:
    """Return the box of `canvas` without its blank margins, as found in a thumbnail."""
    stride = divide_ceil(max(canvas.shape), THUMBNAIL_SIZE)
    is_varying = _find_varying_pixels(*canvas.read_window(canvas.box, stride))
    if not is_varying.any():
        return canvas.box
    top, left, bottom, right = Box.from_mask(is_varying)
    return Box(stride * top, stride * left, stride * bottom, stride * right).clip_to(canvas.shape)


def _find_varying_pixels(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the H×W mask of `known` pixels of C×H×W `values` that differ from a known upper or left neighbor."""
    vertical_differences = np.abs(np.diff(values, axis=1)).max(axis=0)
    horizontal_differences = np.abs(np.diff(values, axis=2)).max(axis=0)
    is_varying = np.zeros_like(known)
    is_varying[1:] |= (vertical_differences >= MAX_FLAT_DIFFERENCE) & known[1:] & known[:-1]
    is_varying[:, 1:] |= (horizontal_differences >= MAX_FLAT_DIFFERENCE) & known[:, 1:] & known[:, :-1]
    return is_varying
