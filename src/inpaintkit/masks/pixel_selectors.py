"""Select holes without a mask file: by alpha, color, nodata, rectangle, or the values of one channel."""

import math
from fractions import Fraction

import numpy as np
from PIL import ImageColor

from inpaintkit.core.box import Box
from inpaintkit.core.dtypes import MIN_OPAQUE_FRACTION, get_white_level
from inpaintkit.core.raster import COLOR_CHANNEL_COUNTS
from inpaintkit.core.value_domain import Marker, ValueRange
from inpaintkit.errors import InputError, OptionError
from inpaintkit.io.image_file import Page
from inpaintkit.masks.defect_channel import find_channel_defects
from inpaintkit.masks.nodata import find_nodata_holes
from inpaintkit.masks.spec import Rectangle
from inpaintkit.ops.sampling import sample_pixels


def select_transparent(page: Page, only_zero_alpha: bool = False) -> np.ndarray:
    """Return the H×W mask of the transparent pixels, with the nearly opaque edge that a soft eraser leaves.

    With `only_zero_alpha`, select only the fully transparent pixels.
    """
    if not page.raster.has_alpha:
        raise InputError(
            f"the image is {page.info.channel_layout} and has no transparency for --mask-alpha; "
            "give a mask file, --mask-color or --mask-channel"
        )
    opacity = page.pixels[..., -1]
    if only_zero_alpha:
        return opacity == 0
    min_opaque_level = MIN_OPAQUE_FRACTION * get_white_level(page.pixels.dtype)
    hole = opacity < min_opaque_level
    sampled_opacity = sample_pixels(opacity)
    opaque_values = sampled_opacity[sampled_opacity >= min_opaque_level]
    if not opaque_values.size:
        return hole
    # The reference is the median and not the white level, because some images are nowhere fully opaque.
    is_translucent = opacity < np.percentile(opaque_values, 50, method="lower")
    if np.count_nonzero(is_translucent) == np.count_nonzero(hole):
        return hole
    from scipy import ndimage

    return np.asarray(ndimage.binary_propagation(hole, mask=is_translucent))


def select_color(page: Page, color: str, tolerance: float) -> np.ndarray:
    """Return the H×W mask of the pixels within `tolerance` of `color` in each channel that `color` specifies.

    `color` is a name or #rrggbb, on the scale 0 to 255, or comma-separated values on the scale of the file.
    `tolerance` is on the same scale as `color`.
    """
    hole = np.ones(page.shape, bool)
    for plane, (minimum, maximum) in zip(_get_planes(page), get_color_marker(page, color, tolerance), strict=False):
        hole &= (plane >= minimum) & (plane <= maximum)
    return hole


def get_color_marker(page: Page, color: str, tolerance: float) -> Marker:
    """Return the interval of `page.pixels`, in each channel, that `select_color` selects."""
    channel_values, scale = _parse_color(page, color)
    dtype = page.pixels.dtype
    intervals = []
    for value in channel_values:
        minimum = (value - tolerance) * scale
        maximum = (value + tolerance) * scale
        if dtype.kind == "u" and scale > 1:  # Include all the finer values that round to `value`.
            minimum -= scale / 2
            maximum += scale / 2
        if dtype.kind in "iu":
            minimum = math.ceil(minimum)
            maximum = math.floor(maximum)
        intervals.append(ValueRange(minimum, maximum))
    return tuple(intervals)


def _parse_color(page: Page, color: str) -> tuple[list[float], float]:
    """Return the value of `color` in each leading channel, and the factor that converts those to `page.pixels`."""
    color_channel_count = COLOR_CHANNEL_COUNTS[page.raster.color_model]
    white_level = get_white_level(page.pixels.dtype)
    try:
        values = [float(number) for number in color.split(",")]
    except ValueError:
        return _parse_color_name(page, color), white_level / 255
    has_valid_length = len(values) in (1, color_channel_count, page.raster.channel_count)
    if not has_valid_length or not all(map(math.isfinite, values)):
        raise InputError(
            f"the image is {page.info.channel_layout}, "
            f"so --mask-color takes {color_channel_count} finite number(s), not {color}"
        )
    if len(values) == 1:
        values *= color_channel_count

    return values, page.stored_value_scale


def _parse_color_name(page: Page, color: str) -> list[float]:
    """Return the 8-bit value in each color channel of `page` of a CSS `color`, such as a name or #rrggbb."""
    try:
        rgb = ImageColor.getrgb(color)[:3]
    except ValueError:
        raise OptionError(f"--mask-color must be a name, #rrggbb or numbers such as 255,0,255, not {color!r}") from None
    color_model = page.raster.color_model
    is_gray = len(set(rgb)) == 1
    is_representable = color_model == "RGB" or (color_model == "gray" and is_gray)
    if not is_representable:
        raise InputError(f"the image is {color_model} and has no {color}; give --mask-color the file's own values")
    return list(rgb[: COLOR_CHANNEL_COUNTS[color_model]])


def select_nodata(page: Page, fill_outside: bool) -> np.ndarray:
    """Return `find_nodata_holes` as a dense H×W×1 or H×W×C mask.

    A value that is missing in one band does not select the other bands, whose measurements are kept.
    """
    check_has_nodata(page)
    return find_nodata_holes(page.raster, fill_outside)[:, :]


def check_has_nodata(page: Page) -> None:
    """Raise an `InputError` unless `page` can have missing values: by a nodata value, a mask band or NaN."""
    if page.raster.nodata is None and page.raster.valid is None and page.pixels.dtype.kind != "f":
        raise InputError("the file declares no nodata value for --mask-nodata; give the value with --mask-color")


def select_rectangle(rectangle: Rectangle, box: Box, frame_shape: tuple[int, int]) -> np.ndarray:
    """Return the part within `box` of the mask of `rectangle` on a frame of `frame_shape`."""
    mask = np.zeros(box.shape, bool)
    overlap = _resolve_rectangle(rectangle, frame_shape).intersect(box)
    if not overlap.is_empty:
        mask[overlap.get_relative_slices(box)] = True
    return mask


def _resolve_rectangle(rectangle: Rectangle, frame_shape: tuple[int, int]) -> Box:
    """Return the pixels of a frame that `rectangle` touches, or raise an `InputError` if there are none."""
    x, y, width, height = rectangle
    frame_height, frame_width = frame_shape
    top, bottom = _resolve_interval(y, height, frame_height)
    left, right = _resolve_interval(x, width, frame_width)
    box = Box(top, left, bottom, right).clip_to(frame_shape)
    if box.is_empty:
        raise InputError(
            f"--mask-rect at {_format_coordinate(x)},{_format_coordinate(y)} "
            f"is outside the {frame_width}×{frame_height} image; move it inside"
        )
    return box


def _resolve_interval(start: int | Fraction, length: int | Fraction, axis_size: int) -> tuple[int, int]:
    """Return the first pixel that an interval touches, and its exclusive end. A `Fraction` is of `axis_size`."""
    if isinstance(start, Fraction):
        start *= axis_size
    if isinstance(length, Fraction):
        length *= axis_size
    if start < 0:
        start += axis_size
    return max(math.floor(start), 0), max(math.ceil(start + length), 0)


def _format_coordinate(coordinate: int | Fraction) -> str:
    return f"{float(coordinate * 100):g}%" if isinstance(coordinate, Fraction) else str(coordinate)


def select_by_channel(page: Page, channel: int, threshold: float | None) -> np.ndarray:
    """Return the H×W mask of the outliers in `channel`.

    They are bright if the channel is dark, like a saved selection, and otherwise dark, like dust in a scanner's
    infrared. `threshold` is a fraction of the distance from the channel's median to its extreme.
    """
    if channel >= page.raster.channel_count:
        raise InputError(
            f"the image has no channel {channel}; "
            f"--mask-channel counts from 0, so its last is {page.raster.channel_count - 1}"
        )
    pixels = page.raster.pixels
    return find_channel_defects(pixels[..., channel], np.delete(pixels, channel, axis=2), threshold)


def _get_planes(page: Page) -> np.ndarray:
    """Return a C×H×W view of the pixels."""
    return np.moveaxis(np.atleast_3d(page.pixels), -1, 0)
