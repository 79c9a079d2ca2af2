"""Conversion of a page of any dtype and color model to 8-bit sRGB, for display."""

import numpy as np
from PIL import Image

from inpaintkit.core.dtypes import get_white_level
from inpaintkit.core.raster import COLOR_CHANNEL_COUNTS, Raster, get_black_and_white_levels
from inpaintkit.core.tiling import get_row_strips
from inpaintkit.io.image_file import Page

PILLOW_MODES = {"gray": "L", "RGB": "RGB", "CMYK": "CMYK"}
LCMS_NO_OPTIMIZE_FLAG = 0x100  # Disables a coarse lookup table, which would lose the shadows of linear gray.
DISPLAY_RANGE_PERCENTILES = (0.5, 99.5)  # They become black and white, for data that has no scale.
# Values without a profile that stay below this fraction of white are from a camera with fewer bits than the dtype.
MAX_LOW_DEPTH_FRACTION = 1 / 16
FLOAT_LAB_RANGES = ((0, 100), (-128, 127), (-128, 127))  # Of L, a and b.
BACKGROUND_COLOR = (204, 204, 204)


def render_srgb(page: Page, range_page: Page | None = None) -> np.ndarray:
    """Return `page` as H×W×3 uint8 sRGB, composited over gray where it is transparent.

    Data that has no scale is rescaled from the value range of `range_page`, which is `page` by default.
    """
    pixels = np.atleast_3d(page.pixels)
    colors = pixels[..., : COLOR_CHANNEL_COUNTS[page.raster.color_model]]
    if page.raster.color_model == "Lab":
        image = _convert_lab_to_srgb(colors)
    else:
        image = _convert_device_colors_to_srgb(colors, page, _get_display_range(range_page or page))
    if page.raster.has_alpha:
        alpha = Image.fromarray(_rescale_values(pixels[..., -1], 0, get_white_level(pixels.dtype)))
        image = Image.composite(image, Image.new("RGB", image.size, BACKGROUND_COLOR), alpha)
    return np.array(image)


def _get_display_range(page: Page) -> tuple[float, float]:
    """Return the values of `page` that are displayed as black and as white.

    They are its nominal levels, unless the data would then look dark or flat, and no profile confirms that it is.
    """
    raster = page.raster
    white_level = get_white_level(raster.dtype)
    nominal_range = get_black_and_white_levels([raster])
    uses_dtype_range = nominal_range == (0, white_level)
    if raster.dtype in (np.uint8, bool) or (uses_dtype_range and page.metadata.icc):
        return nominal_range
    sample = _sample_color_values(raster)
    if not sample.size:
        return 0, 1
    low, high = np.percentile(sample.astype(float), DISPLAY_RANGE_PERCENTILES)
    if uses_dtype_range and high > white_level * MAX_LOW_DEPTH_FRACTION:
        return nominal_range
    if high > low:
        return float(low), float(high)
    return float(low), float(low + (abs(low) or 1))  # Constant data needs a range that is not empty.


def _sample_color_values(raster: Raster) -> np.ndarray:
    """Return a 1-D sample of the values that are data in the color channels of `raster`."""
    coordinates = raster.sample_coordinates
    color_channel_count = COLOR_CHANNEL_COUNTS[raster.color_model]
    values = raster.pixels[coordinates][:, :color_channel_count]
    is_data = raster.get_data_mask(coordinates)[:, :color_channel_count]
    return values[is_data]


def _rescale_values(values: np.ndarray, low: float, high: float, dtype: type = np.uint8) -> np.ndarray:
    """Map `values` linearly from `low`..`high` to the range of the unsigned `dtype`, with clipping. NaN becomes 0."""
    white_level = get_white_level(np.dtype(dtype))
    if values.dtype == dtype and (low, high) == (0, white_level):
        return np.ascontiguousarray(values)
    result: np.ndarray = np.empty(values.shape, dtype)
    for strip in get_row_strips(values.shape):
        rows, _ = strip.slices
        fractions = (values[rows].astype(float).clip(low, high) - low) / (high - low)
        result[rows] = np.rint(np.nan_to_num(fractions) * white_level)
    return result


def _convert_device_colors_to_srgb(colors: np.ndarray, page: Page, display_range: tuple[float, float]) -> Image.Image:
    """Convert the H×W×C gray, RGB or CMYK `colors` of `page`, through its ICC profile if it has a usable one."""
    if page.metadata.icc:
        image = _apply_icc_profile(colors, page, display_range)
        if image is not None:
            return image
    height, width = page.shape
    mode = PILLOW_MODES[page.raster.color_model]
    return Image.frombytes(mode, (width, height), _rescale_values(colors, *display_range)).convert("RGB")


def _apply_icc_profile(colors: np.ndarray, page: Page, display_range: tuple[float, float]) -> Image.Image | None:
    """Convert `colors` from the profile of `page` to sRGB. Return None if the profile does not apply to them."""
    import imagecodecs  # Pillow converts only 8 bits, which would cause banding in the shadows of a linear image.

    values = _rescale_values(colors, *display_range, np.uint8 if colors.itemsize == 1 else np.uint16)
    is_gray = page.raster.color_model == "gray"
    is_16_bit_gray = is_gray and values.itemsize > 1
    try:
        srgb_pixels = imagecodecs.cms_transform(
            values[..., 0] if is_gray else values,
            page.metadata.icc,
            imagecodecs.cms_profile("srgb"),
            colorspace=page.raster.color_model.lower(),  # As Little CMS names it.
            outcolorspace="rgb",
            outdtype="uint8",
            planar=False,
            flags=LCMS_NO_OPTIMIZE_FLAG if is_16_bit_gray else 0,
        )
    except imagecodecs.CmsError:  # Viewers also ignore such a profile.
        return None
    return Image.fromarray(srgb_pixels)


def _convert_lab_to_srgb(colors: np.ndarray) -> Image.Image:
    """Convert H×W×3 CIELAB `colors`. In an unsigned dtype, a and b have their zero in the middle of the range."""
    if colors.dtype.kind == "f":
        planes = [
            _rescale_values(colors[..., channel], low, high) for channel, (low, high) in enumerate(FLOAT_LAB_RANGES)
        ]
    else:
        level_count = 2 ** (8 * colors.itemsize)
        lightness = colors[..., 0].view(f"u{colors.itemsize}")  # L is unsigned even if a and b are signed.
        levels_per_chroma_unit = level_count // 256
        min_chroma = -128 * levels_per_chroma_unit if colors.dtype.kind == "i" else 0
        max_chroma = min_chroma + 255 * levels_per_chroma_unit
        planes = [
            _rescale_values(lightness, 0, level_count - 1),
            _rescale_values(colors[..., 1], min_chroma, max_chroma),
            _rescale_values(colors[..., 2], min_chroma, max_chroma),
        ]
    return Image.merge("LAB", [Image.fromarray(plane) for plane in planes]).convert("RGB")
