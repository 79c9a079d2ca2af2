"""Reject a mask image that is ambiguous or looks like a photograph, so that the wrong pixels are not filled.

Throughout, `colors` is the H×W×C mask image, `distance` is each pixel's H×W distance from the background color,
`max_distance` is its maximum, and `hole` is the H×W bool foreground.
"""

import numpy as np

from inpaintkit.core.dtypes import get_white_level
from inpaintkit.core.palette import find_unique_rows
from inpaintkit.errors import InputError
from inpaintkit.masks.spec import DEFAULT_THRESHOLD
from inpaintkit.ops.sampling import sample_pixels, sample_true_coordinates

# A mask consists of a few flat levels with soft edges. Levels and tolerances are fractions of `max_distance`.
MAX_FLAT_LEVEL_COUNT = 6
MIN_FLAT_LEVEL_FRACTION = 0.05  # Of the foreground pixels. A rarer level belongs to an edge.
LEVEL_TOLERANCE = 1 / 24
MAX_OFF_LEVEL_FRACTION = 0.42  # Of all pixels: those on soft edges.
MAX_TEXTURED_FRACTION = 0.3  # Of the interior pixels of the foreground: those that are both off-level and uneven.
MAX_EVEN_DEVIATION = 1 / 64  # Of an even pixel from the mean of its four neighbors.
MIN_INTERIOR_PIXEL_COUNT = 100  # Fewer pixels say little about texture.

# Strokes on a transparent background have a few colors.
MAX_STROKE_COLOR_COUNT = 6
COLOR_BIN_WIDTH_FRACTION = 1 / 24  # Of white.
MAX_RARE_COLOR_FRACTION = 0.3  # Of the foreground pixels.

MAX_NEUTRAL_CHROMA_FRACTION = 1 / 4  # Of `max_distance`. Chroma is the range of a pixel's channels.
MIN_CHROMATIC_FRACTION = 0.05  # Of the foreground pixels. Fewer are only a color fringe.
MIN_PAPER_FRACTION = 0.2  # Of all pixels. A larger neutral foreground may be the paper around a dark stroke.
MAX_DARK_BACKGROUND_FRACTION = 0.5  # Of the brightest foreground value.

MIN_FAINT_AREA_PIXEL_COUNT = 100

# Row and column offsets.
NEIGHBOR_OFFSETS = ((0, 1), (1, 0), (0, -1), (-1, 0))
INTERIOR_TEST_OFFSETS = ((0, 4), (4, 0), (0, -4), (-4, 0))  # They show whether a pixel is far from an edge.


def check_has_flat_levels(distance: np.ndarray, max_distance: float, has_alpha: bool) -> None:
    """Raise an `InputError` unless `distance` consists of a few flat levels with soft edges."""
    relative_distances = sample_pixels(distance)[:, 0] / max_distance
    levels = _find_flat_levels(relative_distances)
    off_level_fraction = _is_off_level(relative_distances, levels).mean()
    textured_fraction = _measure_textured_fraction(distance, max_distance, levels)
    if off_level_fraction > MAX_OFF_LEVEL_FRACTION or textured_fraction > MAX_TEXTURED_FRACTION:
        polarities = "transparent, white or black" if has_alpha else "white or black"
        raise InputError(
            "the file looks like a photograph, not a mask; are IMAGE and MASK swapped? "
            f"If not, give --holes {polarities}"
        )


def check_has_flat_colors(colors: np.ndarray, hole: np.ndarray) -> None:
    """Raise an `InputError` unless the foreground of a mask with a transparent background has only a few colors.

    With many colors, it is probably an image from which the hole was erased.
    """
    foreground_colors = colors[sample_true_coordinates(hole)]
    if not len(foreground_colors):
        return
    bin_width = get_white_level(colors.dtype) * COLOR_BIN_WIDTH_FRACTION
    _, bin_indices = find_unique_rows((foreground_colors / bin_width).astype(int))
    sorted_counts = np.sort(np.bincount(bin_indices))
    rare_color_pixel_count = sorted_counts[:-MAX_STROKE_COLOR_COUNT].sum()
    if rare_color_pixel_count > MAX_RARE_COLOR_FRACTION * len(foreground_colors):
        raise InputError(
            "the file looks like a photograph with transparency, not a mask; are IMAGE and MASK swapped? "
            "If its transparent pixels are the hole, give --holes transparent"
        )


def check_polarity_is_unambiguous(
    colors: np.ndarray, hole: np.ndarray, background_color: np.ndarray, max_distance: float
) -> None:
    """Raise an `InputError` unless the foreground is light on a dark background, or colored on a neutral one."""
    foreground_colors = colors[sample_true_coordinates(hole)]
    if not len(foreground_colors):
        return
    brightness = foreground_colors.max(axis=1)
    chroma = np.ptp(foreground_colors, axis=1)
    max_neutral_chroma = MAX_NEUTRAL_CHROMA_FRACTION * max_distance
    hole_fraction = np.count_nonzero(hole) / hole.size
    is_lighter = brightness.min() >= background_color.max()

    if np.ptp(background_color) <= max_neutral_chroma:
        is_unambiguous = is_lighter or np.mean(chroma > max_neutral_chroma) > MIN_CHROMATIC_FRACTION
    else:
        is_background_dark = background_color.max() < MAX_DARK_BACKGROUND_FRACTION * brightness.max()
        may_be_paper = hole_fraction > MIN_PAPER_FRACTION and np.median(chroma) <= max_neutral_chroma
        is_unambiguous = is_lighter and is_background_dark and not may_be_paper
    if not is_unambiguous:
        dark_fraction = hole_fraction if foreground_colors.mean() < background_color.mean() else 1 - hole_fraction
        raise InputError(
            f"the mask is {1 - dark_fraction:.1%} white and {dark_fraction:.1%} black (or light and dark), "
            "and either could be the hole; give --holes white or --holes black"
        )


def has_faint_areas(distance: np.ndarray, hole: np.ndarray) -> bool:
    """Return whether the foreground that the threshold left out of `hole` is mostly flat.

    A soft edge is not flat, so such areas may be low-numbered labels or faint strokes.
    """
    rows, columns = sample_true_coordinates((distance > 0) & ~hole)
    neighbors = _gather_neighbors(distance, rows, columns, NEIGHBOR_OFFSETS)
    flat_count = np.count_nonzero(np.all(neighbors == distance[rows, columns], axis=0))
    return bool(flat_count > max(len(rows) / 2, MIN_FAINT_AREA_PIXEL_COUNT))


def _find_flat_levels(relative_distances: np.ndarray) -> np.ndarray:
    """Return 0, 1 and the frequent values among the 1-D `relative_distances`."""
    values, counts = np.unique(relative_distances, return_counts=True)
    top_indices = np.argsort(counts)[-MAX_FLAT_LEVEL_COUNT:]
    foreground_count = np.count_nonzero(relative_distances > LEVEL_TOLERANCE)
    is_frequent = counts[top_indices] > MIN_FLAT_LEVEL_FRACTION * foreground_count
    return np.array([0, 1, *values[top_indices][is_frequent]])


def _is_off_level(relative_distances: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return whether each of the 1-D `relative_distances` is far from all `levels`."""
    return np.abs(relative_distances[:, None] - levels).min(axis=1) > LEVEL_TOLERANCE


def _measure_textured_fraction(distance: np.ndarray, max_distance: float, levels: np.ndarray) -> float:
    """Return the fraction of the foreground's interior pixels that are both uneven and far from all `levels`."""
    rows, columns = sample_true_coordinates(distance > DEFAULT_THRESHOLD * max_distance)
    centers = distance[rows, columns] / max_distance
    neighbors = _gather_neighbors(distance, rows, columns, NEIGHBOR_OFFSETS + INTERIOR_TEST_OFFSETS) / max_distance
    is_interior = neighbors.min(axis=0) > DEFAULT_THRESHOLD
    is_uneven = np.abs(centers - neighbors[: len(NEIGHBOR_OFFSETS)].mean(axis=0)) > MAX_EVEN_DEVIATION
    textured_count = np.count_nonzero(is_interior & is_uneven & _is_off_level(centers, levels))
    return textured_count / max(int(is_interior.sum()), MIN_INTERIOR_PIXEL_COUNT)


def _gather_neighbors(
    plane: np.ndarray, rows: np.ndarray, columns: np.ndarray, offsets: tuple[tuple[int, int], ...]
) -> np.ndarray:
    """Return the K×N values of `plane` at K `offsets` from N pixels. Coordinates are clamped to the border."""
    height, width = plane.shape
    return np.array([plane[(rows + dy).clip(0, height - 1), (columns + dx).clip(0, width - 1)] for dy, dx in offsets])
