"""Binarize a page of a mask file. A mask image is thresholded by each pixel's distance from the background color."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inpaintkit.core.dtypes import LUMA_WEIGHTS, get_white_level, is_normalized_integer
from inpaintkit.core.palette import find_unique_rows
from inpaintkit.core.raster import COLOR_CHANNEL_COUNTS
from inpaintkit.core.tiling import get_row_strips
from inpaintkit.errors import InputError
from inpaintkit.io.formats import NPY, TIFF, Format
from inpaintkit.io.image_file import Page
from inpaintkit.masks.band_matching import BinarizedMask, ChannelRole
from inpaintkit.masks.flags import binarize_flags, create_soft_mask, has_few_levels
from inpaintkit.masks.spec import DEFAULT_THRESHOLD, MaskSpec
from inpaintkit.masks.validation import (
    check_has_flat_colors,
    check_has_flat_levels,
    check_polarity_is_unambiguous,
    has_faint_areas,
)
from inpaintkit.ops.sampling import sample_pixels

MAX_LOSSY_NOISE_FRACTION = 1 / 8  # Of white. The strongest foreground of a lossy mask exceeds this.
MAX_RINGING_FRACTION = 1 / 32  # Of the strongest foreground. The ringing of a lossy mask is mostly below this.
# A color this close to the per-channel minimum or maximum stands for it. A fraction of the widest channel's range.
MAX_EXTREME_DISTANCE_FRACTION = 1 / 8
MIN_UNIFORM_OPACITY_FRACTION = 0.5  # A mask of one color with a lower opacity anywhere is ambiguous.


class MaskEncoding(NamedTuple):
    """How a mask is stored."""

    format: Format | None  # None for a video.
    is_lossy: bool  # Whether it may have compression artifacts.


class _Background(NamedTuple):
    """The background that a sample of a mask image suggests."""

    color: np.ndarray  # The most frequent visible color.
    is_transparent: bool  # Whether fully transparent pixels are more frequent than `color`.


def binarize_mask(page: Page, encoding: MaskEncoding, spec: MaskSpec) -> BinarizedMask:
    """Return the holes of `page`: the foreground of a mask image, and the nonzero values of any other mask."""
    raster = page.raster
    role = _get_channel_role(page, encoding)
    is_rgb = raster.color_model == "RGB"
    if not _is_mask_image(page, encoding, role) and spec.holes != "transparent":
        return BinarizedMask(binarize_flags(raster, spec), role, is_rgb, raster.has_alpha)
    mask = _binarize_mask_image(page, encoding.is_lossy, spec)
    is_exact_rgb = is_rgb and not (raster.has_alpha or raster.palette or encoding.is_lossy)
    return replace(mask, role=role, colors=raster.pixels if is_exact_rgb else None)


def _get_channel_role(page: Page, encoding: MaskEncoding) -> ChannelRole:
    raster = page.raster
    if encoding.is_lossy or encoding.format is None or encoding.format.dtypes is not None:
        return ChannelRole.COLORS
    if encoding.format is NPY:
        return ChannelRole.from_dtype(raster.dtype)
    is_plain_tiff = encoding.format is TIFF and not page.metadata.is_georeferenced and raster.nodata is None
    has_extra_bands = raster.band_count > COLOR_CHANNEL_COUNTS[raster.color_model]
    return ChannelRole.UNDECLARED if is_plain_tiff and not has_extra_bands else ChannelRole.BANDS


def _is_mask_image(page: Page, encoding: MaskEncoding, role: ChannelRole) -> bool:
    """Return whether `page` is a drawing, with a background and soft edges, and not an array of flags or labels.

    A plain TIFF holds either. It is a drawing if it has up to 8 bits, or else if its values end at the white level.
    """
    if encoding.format is not TIFF or role is not ChannelRole.UNDECLARED:
        return role is ChannelRole.COLORS
    pixels = page.raster.pixels
    if is_normalized_integer(pixels.dtype):
        is_gray_16_bit = pixels.itemsize > 1 and pixels.shape[2] == 1
        return not is_gray_16_bit or bool(pixels.max() == get_white_level(pixels.dtype))
    return pixels.dtype.kind == "f" and bool(pixels.min() >= 0 and pixels.max() <= 1)


def _binarize_mask_image(page: Page, is_lossy: bool, spec: MaskSpec) -> BinarizedMask:
    """Return the foreground of the mask image `page`. `is_lossy` says that it may have compression artifacts.

    Unless `spec.holes` gives the polarity, infer it, and raise an `InputError` if `page` is ambiguous or is no mask.
    """
    colors, opacity = _split_colors_and_opacity(page)
    background, color_count = _estimate_background(colors, opacity)
    if spec.holes:
        distance = _compute_distance_for_polarity(colors, opacity, spec.holes, is_lossy)
    elif opacity is not None and background.is_transparent:
        distance = opacity
    else:
        distance = _compute_color_distance(colors, background.color, opacity)

    max_distance = float(distance.max())
    if max_distance <= _get_noise_level(distance.dtype, is_lossy):
        is_blank = spec.holes or background.is_transparent or not _is_foreground(background.color, opacity, is_lossy)
        return BinarizedMask(np.full((*page.shape, 1), not is_blank), color_count=1)

    is_label_mask = not is_lossy and has_few_levels(distance)
    default_threshold = 0 if is_label_mask else DEFAULT_THRESHOLD
    cutoff = max_distance * (default_threshold if spec.threshold is None else spec.threshold)
    hole = distance > (int(cutoff) if distance.dtype.kind == "u" else cutoff)
    if not spec.holes and background.is_transparent:
        check_has_flat_colors(colors, hole)
    elif not spec.holes:
        if not is_label_mask:
            check_has_flat_levels(distance, max_distance, has_alpha=opacity is not None)
        check_polarity_is_unambiguous(colors, hole, background.color, max_distance)

    color_count = max(color_count, 2)  # The sample may have missed a small foreground.
    if spec.feather and cutoff:
        ringing_level = MAX_RINGING_FRACTION * max_distance if is_lossy else 0.0
        return BinarizedMask(
            create_soft_mask(distance, hole, ringing_level, cutoff)[..., None], color_count=color_count
        )
    may_lose_labels = bool(cutoff) and spec.threshold is None and not is_lossy
    return BinarizedMask(
        hole[..., None], color_count=color_count, has_faint_areas=may_lose_labels and has_faint_areas(distance, hole)
    )


def _split_colors_and_opacity(page: Page) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the H×W×C colors of `page`, unsigned or float, and its H×W opacity if it has alpha."""
    values = np.atleast_3d(page.pixels)
    if values.dtype.kind in "bi":  # A negative value becomes a large one, and so remains foreground.
        values = values.view(f"u{values.itemsize}")
    elif values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=1, posinf=1, neginf=1)
    colors = values[..., :-1] if page.raster.has_alpha else values
    opacity = values[..., -1] if page.raster.has_alpha else None
    if page.raster.color_model == "CMYK":
        white_level = values.dtype.type(get_white_level(values.dtype))
        colors = white_level - np.maximum(colors[..., :3], colors[..., 3:4])
    return colors, opacity


def _estimate_background(colors: np.ndarray, opacity: np.ndarray | None) -> tuple[_Background, int]:
    """Return the background of a sample of the pixels, and the number of visible colors in that sample."""
    sampled_colors = sample_pixels(colors)
    unique_colors, color_indices = find_unique_rows(sampled_colors)
    is_visible = None if opacity is None else sample_pixels(opacity)[:, 0] > 0
    visible_counts = np.bincount(color_indices, weights=is_visible)
    transparent_count = len(sampled_colors) - visible_counts.sum()
    background = _Background(unique_colors[visible_counts.argmax()], bool(transparent_count > visible_counts.max()))
    return background, int(np.count_nonzero(visible_counts))


def _compute_distance_for_polarity(
    colors: np.ndarray, opacity: np.ndarray | None, polarity: str, is_lossy: bool
) -> np.ndarray:
    """Return the H×W distance from the background that `--holes polarity` implies."""
    if polarity != "transparent":
        return _compute_color_distance(colors, _find_opposite_color(colors, polarity, is_lossy), opacity)
    if opacity is None:
        raise InputError("--holes transparent needs a mask with transparency; use --holes white or black")
    return opacity.dtype.type(get_white_level(opacity.dtype)) - opacity


def _find_opposite_color(colors: np.ndarray, polarity: str, is_lossy: bool) -> np.ndarray:
    """Return the background color: the darkest of `colors` if `polarity` is "white", and otherwise the lightest."""
    are_holes_white = polarity == "white"
    planes = np.moveaxis(colors, -1, 0)
    minima = np.array([plane.min() for plane in planes])
    maxima = np.array([plane.max() for plane in planes])
    value_range = (maxima - minima).max()
    noise_level = _get_noise_level(colors.dtype, is_lossy)
    if value_range <= noise_level:  # A uniform mask: black and white have their absolute meanings.
        if are_holes_white:
            return np.zeros_like(minima)
        is_black = maxima.max() <= noise_level
        return np.full_like(minima, get_white_level(colors.dtype) if is_black else maxima.max())

    extreme_color = minima if are_holes_white else maxima
    if len(planes) != len(LUMA_WEIGHTS):
        return extreme_color
    if _compute_color_distance(colors, extreme_color, None).min() <= value_range * MAX_EXTREME_DISTANCE_FRACTION:
        return extreme_color
    # No pixel is extreme in all channels, as with yellow on blue, so luma decides.
    luma = sum(plane * np.float32(weight) for plane, weight in zip(planes, LUMA_WEIGHTS, strict=True))
    flat_index = np.argmin(luma) if are_holes_white else np.argmax(luma)
    return np.asarray(colors[np.unravel_index(flat_index, colors.shape[:2])])


def _compute_color_distance(colors: np.ndarray, background_color: np.ndarray, opacity: np.ndarray | None) -> np.ndarray:
    """Return the H×W Chebyshev distance of `colors` from `background_color`, after compositing over that color."""
    if colors.shape[2] == 1 and background_color[0] == 0 and opacity is None and colors.dtype.kind == "u":
        return colors[..., 0]
    distance = np.zeros(colors.shape[:2], colors.dtype)
    for strip in get_row_strips(colors.shape):
        rows, _ = strip.slices
        planes = np.moveaxis(colors[rows], -1, 0).copy()
        for plane, background_level in zip(planes, background_color, strict=True):
            background_row = np.full_like(plane[0], background_level)  # numpy is faster with a row than a scalar.
            absolute_difference = np.maximum(plane, background_row) - np.minimum(plane, background_row)
            np.maximum(distance[rows], absolute_difference, out=distance[rows])
        if opacity is None:
            continue
        opaque_level = get_white_level(opacity.dtype)
        if opacity[rows].min() < opaque_level:
            visible_distance = distance[rows] * (opacity[rows] / np.float32(opaque_level))
            distance[rows] = visible_distance if distance.dtype.kind == "f" else np.rint(visible_distance)
    return distance


def _get_noise_level(dtype: np.dtype, is_lossy: bool) -> float:
    """Return the largest difference between values of `dtype` that counts as compression noise."""
    return MAX_LOSSY_NOISE_FRACTION * get_white_level(dtype) if is_lossy else 0.0


def _is_foreground(color: np.ndarray, opacity: np.ndarray | None, is_lossy: bool) -> bool:
    """Return whether `color`, the only one in a mask, marks holes. The mask must be opaque."""
    if opacity is not None and opacity.min() < MIN_UNIFORM_OPACITY_FRACTION * get_white_level(opacity.dtype):
        raise InputError(
            "the mask has one color and transparency, and either could be the hole; "
            "give --holes transparent for the transparent pixels, or --holes white or black for the opaque ones"
        )
    return bool(color.max() > _get_noise_level(color.dtype, is_lossy))
