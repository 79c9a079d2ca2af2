"""Select the missing values that are holes: voids and gaps, but not the exterior, such as the sea or a scene's collar.

The exterior is the connected components of nodata that cover a wide strip of the border.
"""

import functools
import logging
from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.raster import RasterSource, to_pixel_mask
from inpaintkit.core.sparse_mask import SparseMask
from inpaintkit.core.tiling import get_read_tiles
from inpaintkit.ops.box_filter import reduce_runs
from inpaintkit.ops.morphology import label_components
from inpaintkit.runtime.progress import Progress

# Nodata is exterior where it covers a strip of this size along the border. In pixels.
BORDER_STRIP_LENGTH = 32
BORDER_STRIP_DEPTH = 10
# A gap is a straight band of nodata with data on both sides, such as a dead column. In pixels.
MAX_GAP_WIDTH = 15
MIN_GAP_LENGTH = 64
# The RMS distance of a gap's pixels from its center line, as a fraction of its width. A straight band has 0.29.
MAX_GAP_RESIDUAL_FRACTION = 0.45

logger = logging.getLogger("inpaintkit")


class _MissingData(NamedTuple):
    """The result of one pass over a raster."""

    values: SparseMask  # H×W×1 if all channels lack the same pixels, and otherwise H×W×C.
    pixels: SparseMask  # H×W: the pixels that are missing in every channel.
    tiles: list[Box]  # The tiles with any missing value.
    has_data: bool  # Whether any value is not missing.


def find_nodata_holes(raster: RasterSource, fill_outside: bool, progress: Progress | None = None) -> SparseMask:
    """Return the missing values of `raster`, without those of the exterior unless `fill_outside` is true.

    The mask is H×W×1 if all channels lack the same pixels, and otherwise H×W×C. `progress` counts the pixels read.
    """
    missing = _scan_missing_data(raster, progress)
    if missing.has_data and not fill_outside:
        _remove_exterior(missing)
    return missing.values


def _scan_missing_data(raster: RasterSource, progress: Progress | None) -> _MissingData:
    shape = raster.info.shape
    channel_count = raster.info.channel_count
    missing_values = SparseMask((*shape, channel_count))
    missing_pixels = SparseMask(shape)
    tiles = []
    has_data = False
    are_channels_alike = True
    for tile in get_read_tiles(shape, channel_count):
        window = raster.read_window(tile)
        is_missing = window.get_missing_mask()
        if progress:
            progress.advance(tile.area)
        if window.has_alpha:
            is_missing[..., -1] = to_pixel_mask(is_missing)
        has_data = has_data or not is_missing.all()
        if not is_missing.any():
            continue
        tiles.append(tile)
        is_pixel_missing = ~to_pixel_mask(~is_missing)
        missing_pixels[tile.slices] = is_pixel_missing
        if channel_count > 1:
            missing_values[tile.slices] = is_missing
            if are_channels_alike:
                are_channels_alike = np.count_nonzero(is_missing) == channel_count * np.count_nonzero(is_pixel_missing)

    if are_channels_alike:
        missing_values = SparseMask((*shape, 1))
        for tile in tiles:
            missing_values[tile.slices] = missing_pixels[tile.slices][..., None]
    return _MissingData(missing_values, missing_pixels, tiles, has_data)


def _remove_exterior(missing: _MissingData) -> None:
    """Clear the exterior in `missing.values`, and log its size."""
    seeds = _find_border_seeds(missing.pixels)
    if seeds is None:
        return
    from inpaintkit.core.tiled_components import select_components

    exterior = select_components(
        missing.pixels.shape,
        read_mask=functools.partial(_read_without_gaps, missing.pixels),
        read_counted=lambda box: seeds[box.slices],
        count_threshold=0,
    )
    exterior_pixel_count = 0
    for tile in missing.tiles:
        is_exterior = exterior[tile.slices]
        if is_exterior.any():
            missing.values[tile.slices] = missing.values[tile.slices] & ~is_exterior[..., None]
            exterior_pixel_count += int(np.count_nonzero(is_exterior))
    logger.info(
        "left %s pixels of nodata that are open to the border, such as the sea or a collar; --fill-outside fills them",
        f"{exterior_pixel_count:,}",
    )


def _find_border_seeds(missing_pixels: SparseMask) -> SparseMask | None:
    """Return a mask of the middle of each border strip that is completely missing, or None if there is none."""
    if min(missing_pixels.shape) <= BORDER_STRIP_DEPTH:
        return None
    borders_with_depth_axes = (
        (np.s_[:BORDER_STRIP_DEPTH, :], 0),
        (np.s_[-BORDER_STRIP_DEPTH:, :], 0),
        (np.s_[:, :BORDER_STRIP_DEPTH], 1),
        (np.s_[:, -BORDER_STRIP_DEPTH:], 1),
    )
    seeds = SparseMask(missing_pixels.shape)
    has_seeds = False
    for border, depth_axis in borders_with_depth_axes:
        is_line_missing = missing_pixels[border].all(axis=depth_axis)
        cumulative_counts = np.concatenate([[0], np.cumsum(is_line_missing)])
        missing_line_counts = cumulative_counts[BORDER_STRIP_LENGTH:] - cumulative_counts[:-BORDER_STRIP_LENGTH]
        strip_starts = np.flatnonzero(missing_line_counts == BORDER_STRIP_LENGTH)
        if strip_starts.size:
            border_seeds = seeds[border]
            border_seeds.swapaxes(0, depth_axis)[:, strip_starts + BORDER_STRIP_LENGTH // 2] = True
            seeds[border] = border_seeds
            has_seeds = True
    return seeds if has_seeds else None


def _read_without_gaps(missing_pixels: SparseMask, box: Box) -> np.ndarray:
    """Return `missing_pixels` in `box` without the gaps, which would connect the exterior to voids in the scene."""
    context_box = box.expand(MIN_GAP_LENGTH + MAX_GAP_WIDTH, missing_pixels.shape)
    is_missing = missing_pixels[context_box.slices]
    if is_missing.any() and not is_missing.all():
        is_missing &= ~(_find_horizontal_gaps(is_missing) | _find_horizontal_gaps(is_missing.T).T)
    return is_missing[box.get_relative_slices(context_box)]


def _find_horizontal_gaps(is_missing: np.ndarray) -> np.ndarray:
    """Return the mask of the gaps in the H×W `is_missing` that are closer to horizontal than to vertical.

    A line is fitted by least squares to each narrow component, which is a gap if it is long and has a small residual.
    """
    is_narrow = is_missing & _close_vertically(~is_missing)
    # The horizontal closing continues a gap where another one crosses it.
    labels, component_count = label_components(is_missing & _close_vertically(is_narrow.T).T)
    rows, columns = np.nonzero(labels)
    component_indices = labels[rows, columns] - 1
    areas = np.bincount(component_indices, minlength=component_count)

    def average_per_component(values: np.ndarray) -> np.ndarray:
        return np.bincount(component_indices, values, component_count) / areas

    y = rows - average_per_component(rows)[component_indices]
    x = columns - average_per_component(columns)[component_indices]
    x_variances = average_per_component(x * x)
    y_variances = average_per_component(y * y)
    covariances = average_per_component(x * y)
    lengths = np.sqrt(12 * x_variances + 1)  # n consecutive integers have the variance (n² - 1) / 12.
    rms_residuals = np.sqrt((y_variances - covariances**2 / np.maximum(x_variances, 1e-9)).clip(0))
    is_long = lengths >= MIN_GAP_LENGTH - 0.5
    is_straight = rms_residuals <= MAX_GAP_RESIDUAL_FRACTION * areas / lengths
    return np.append(False, is_long & is_straight)[labels]


def _close_vertically(mask: np.ndarray) -> np.ndarray:
    """Return the morphological closing of an H×W `mask` that fills vertical breaks of up to `MAX_GAP_WIDTH` pixels."""
    padded = np.pad(mask, [(MAX_GAP_WIDTH, MAX_GAP_WIDTH), (0, 0)])
    dilated = reduce_runs(np.logical_or, padded, MAX_GAP_WIDTH + 1)
    return reduce_runs(np.logical_and, dilated, MAX_GAP_WIDTH + 1)
