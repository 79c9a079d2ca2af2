"""Convert a frame to gray levels from 0 to 1."""

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.dtypes import LUMA_WEIGHTS
from inpaintkit.core.raster import COLOR_CHANNEL_COUNTS, Raster, get_black_and_white_levels, to_pixel_mask
from inpaintkit.core.tiling import get_row_strips
from inpaintkit.runtime.threads import get_cpu_count, map_in_threads


def convert_to_grayscale(raster: Raster, exclude_hole: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Return the H×W float32 luma of `raster`, and the H×W mask of the pixels whose colors are data.

    The luma is 0 outside that mask. Without `exclude_hole`, the pixels in the hole count as data too, and are clipped
    to the range from black to white that the other pixels define.
    """
    channel_count = 1 if raster.color_model == "Lab" else COLOR_CHANNEL_COUNTS[raster.color_model]
    color_raster = raster if channel_count == raster.band_count else raster.select_bands(range(channel_count))
    black_level, white_level = map(np.float64, get_black_and_white_levels([color_raster]))
    if not exclude_hole:
        color_raster = color_raster.without_hole()
    gray = np.empty(raster.shape, np.float32)
    known = np.empty(raster.shape, bool)

    def convert_strip(strip: Box) -> None:
        slices = strip.slices
        if color_raster.has_alpha:
            known[slices] = ~to_pixel_mask(~color_raster.get_data_mask(slices))
        else:
            known[slices] = color_raster.get_known_mask(slices)
        planes = np.moveaxis(color_raster.pixels[slices][..., :channel_count], -1, 0)
        with np.errstate(invalid="ignore", over="ignore"):  # Values that are not data may be NaN or huge.
            normalized = np.subtract(planes, black_level, order="C")
            normalized /= white_level - black_level
            if not exclude_hole:
                normalized = normalized.clip(0, 1)
            if raster.color_model == "CMYK":
                normalized = (1 - normalized[:3]) * (1 - normalized[3:])
            is_rgb = len(normalized) == len(LUMA_WEIGHTS)
            gray[slices] = np.einsum("c,chw->hw", LUMA_WEIGHTS, normalized) if is_rgb else normalized[0]
        gray[slices][~known[slices]] = 0

    list(map_in_threads(convert_strip, get_row_strips(raster.shape), get_cpu_count()))
    return gray, known
