"""Detect a mask that leaves the anti-aliased edge of its object uncovered, as a tight mask of text does."""

import numpy as np

from inpaintkit.core.dtypes import get_white_level, is_normalized_integer
from inpaintkit.core.raster import COLOR_CHANNEL_COUNTS, to_pixel_mask
from inpaintkit.io.image_file import Page
from inpaintkit.ops.sampling import sample_true_coordinates

SUGGESTED_GROW_RADIUS = 2  # A dilation by this many pixels covers the halo.
# An edge profile is four pixels in a line: the last of the hole, the boundary pixel, and two of the background.
PROFILE_OFFSETS = np.arange(4)
# A profile is distinct if its object contrasts with a background that is uniform.
MIN_CONTRAST_FRACTION = 0.15  # Of white.
MAX_BACKGROUND_VARIATION_FRACTION = 0.15  # Of the contrast.
MIN_DISTINCT_PROFILE_FRACTION = 0.3
MIN_DISTINCT_PROFILE_COUNT = 20
MIN_VISIBLE_COVERAGE = 0.12  # A boundary pixel with this weight of the object's color is a visible halo.
# Of the distinct profiles, after subtracting those that deviate as far in the opposite direction.
MIN_HALO_PROFILE_FRACTION = 0.2


def has_uncovered_halo(page: Page, hole: np.ndarray) -> bool:
    """Return whether the pixels just outside the H×W×1 or H×W×C `hole` are tinted by the colors inside it.

    This is false for a soft mask, for scientific data, and for dtypes that do not range from black to white.
    """
    if not is_normalized_integer(page.pixels.dtype) or page.raster.is_scientific or hole.dtype != bool:
        return False
    rows, columns = _sample_edge_profiles(to_pixel_mask(hole))
    color_channel_count = COLOR_CHANNEL_COUNTS[page.raster.color_model]
    profiles = np.atleast_3d(page.pixels)[rows, columns, :color_channel_count] / get_white_level(page.pixels.dtype)
    foreground, boundary, near_background, far_background = np.moveaxis(profiles, 1, 0)

    contrast = np.abs(foreground - far_background).max(axis=1, initial=0)
    background_variation = np.abs(near_background - far_background).max(axis=1, initial=0)
    is_background_uniform = background_variation < MAX_BACKGROUND_VARIATION_FRACTION * contrast
    is_distinct = (contrast > MIN_CONTRAST_FRACTION) & is_background_uniform
    if np.count_nonzero(is_distinct) < max(MIN_DISTINCT_PROFILE_FRACTION * len(profiles), MIN_DISTINCT_PROFILE_COUNT):
        return False

    # Project each boundary pixel's deviation from the background onto that of the object.
    foreground_deviation = (foreground - far_background)[is_distinct]
    boundary_deviation = (boundary - near_background)[is_distinct]
    coverage = (boundary_deviation * foreground_deviation).sum(axis=1) / np.square(foreground_deviation).sum(axis=1)
    halo_fraction = np.mean(coverage > MIN_VISIBLE_COVERAGE) - np.mean(coverage < -MIN_VISIBLE_COVERAGE)
    return bool(halo_fraction > MIN_HALO_PROFILE_FRACTION)


def _sample_edge_profiles(hole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the N×4 rows and columns of a sample of the horizontal and vertical edge profiles of an H×W `hole`."""
    height, width = hole.shape
    start_rows, start_columns = sample_true_coordinates(hole)
    directions = ((0, 1), (0, -1), (1, 0), (-1, 0))
    rows = np.concatenate([start_rows[:, None] + dy * PROFILE_OFFSETS for dy, _ in directions])
    columns = np.concatenate([start_columns[:, None] + dx * PROFILE_OFFSETS for _, dx in directions])
    is_in_image = (rows[:, -1] >= 0) & (rows[:, -1] < height) & (columns[:, -1] >= 0) & (columns[:, -1] < width)
    rows = rows[is_in_image]
    columns = columns[is_in_image]
    leaves_hole = ~hole[rows[:, 1:], columns[:, 1:]].any(axis=1)
    return rows[leaves_hole], columns[leaves_hole]
