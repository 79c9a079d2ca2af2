"""Bands and frames that have no data at all. Nothing can be learned about them, so they are left unchanged."""

import logging
from dataclasses import replace

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.raster import Raster, RasterSource
from inpaintkit.core.tiling import get_grid_tiles
from inpaintkit.errors import NO_KNOWN_PIXELS_MESSAGE, NoDataError

CORNER_SIZE = 16  # A corner of this size nearly always shows that every band has data.
TILE_SIZE = 1024

logger = logging.getLogger("inpaintkit")


def find_empty_bands(source: RasterSource) -> np.ndarray:
    """Return, for each channel of `source`, whether all its values are missing."""
    shape = source.info.shape
    corner = Box(0, 0, CORNER_SIZE, CORNER_SIZE).clip_to(shape)
    is_empty = np.ones(1, bool)
    for box in (corner, *get_grid_tiles(shape, TILE_SIZE)):
        is_empty = is_empty & source.read_window(box).get_missing_mask().all(axis=(0, 1))
        if not is_empty.any():
            break
    return is_empty


def exclude_empty_bands(raster: Raster, *, needs_all_bands: bool = False) -> tuple[Raster, int]:
    """Return `raster` without the holes of its empty bands, and the number of bands that lost a hole.

    With `needs_all_bands`, as for colors that stand for classes, one empty band makes all of them empty.
    """
    is_empty = find_empty_bands(raster)
    if not is_empty.any():
        return raster, 0
    is_empty |= needs_all_bands
    skipped_count = int(np.count_nonzero(is_empty & raster.hole.any(axis=(0, 1))))
    if skipped_count:
        raster = replace(raster, hole=raster.hole & ~is_empty)
    return raster, skipped_count


def report_empty_bands(skipped_count: int, total_count: int, has_filled_pixels: bool) -> None:
    """Log that `skipped_count` of `total_count` bands or frames were left, or raise if nothing else was filled."""
    if skipped_count == total_count:
        raise NoDataError(NO_KNOWN_PIXELS_MESSAGE)
    if skipped_count and not has_filled_pixels:
        raise NoDataError(
            f"nothing is left to fill from in {skipped_count} band(s) or frame(s), and the others have no holes"
        )
    if skipped_count:
        logger.info("%d band(s) or frame(s) have no data at all, and are left as they are", skipped_count)
