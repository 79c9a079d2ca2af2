"""Decide whether the channels of a mask mark single values or whole pixels. Files and arrays share these rules."""

import logging
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from inpaintkit.core.dtypes import is_normalized_integer
from inpaintkit.core.raster import Raster, get_black_and_white_levels, to_pixel_mask
from inpaintkit.errors import InputError

RGB_CHANNEL_COUNTS = (3, 4)  # Without and with alpha.
ALPHA_CHANNEL_COUNTS = (2, 4)  # Gray and RGB.

logger = logging.getLogger("inpaintkit")


class ChannelRole(Enum):
    """What the format and the dtype of a mask say about its channels."""

    COLORS = auto()  # An image format, such as PNG.
    UNDECLARED = auto()  # An array of numbers, a .npy file, or a plain TIFF, whose writers default to RGB.
    BOOLEANS = auto()  # A bool array.
    BANDS = auto()  # FITS, a georeferenced raster, or a TIFF that has no color model.

    @classmethod
    def from_dtype(cls, dtype: np.dtype) -> "ChannelRole":
        """Return the role of the channels of a bare array."""
        return cls.BOOLEANS if dtype.kind == "b" else cls.UNDECLARED


@dataclass(frozen=True)
class BinarizedMask:
    """One page of a mask, after thresholding."""

    hole: np.ndarray  # H×W×K bool. If feathered it may be uint8: 255 in the hole, and less in the feather zone.
    role: ChannelRole = ChannelRole.COLORS
    is_rgb: bool = False  # Whether the file declares RGB.
    has_alpha: bool = False  # Whether the file declares the last channel of `hole` as alpha.
    # The remaining fields describe a mask image, whose channels were read together into an H×W×1 `hole`.
    colors: np.ndarray | None = None  # Its pixels, if it is lossless RGB without alpha.
    color_count: int = 0  # A lower bound.
    has_faint_areas: bool = False  # Whether flat foreground areas fell below the default threshold.


def match_bands(mask: BinarizedMask, image: Raster) -> np.ndarray:
    """Return the holes of `mask` with one channel if it marks whole pixels, or else with the channels of `image`.

    A mask with the channel count of `image` marks single values, unless it is a mask image and `image` is in color.
    """
    hole = _split_mask_image(mask, image)
    band_count = hole.shape[2]
    if band_count == 1:
        return hole
    if mask.colors is None and _has_color_channels(mask, image):
        return _merge_color_channels(mask)
    if image.palette or band_count not in (image.channel_count, image.band_count):
        image_band_count = 1 if image.palette else image.channel_count
        raise InputError(
            f"the mask has {band_count} bands but the image has {image_band_count}; "
            "give one band to mark whole pixels, or as many to mark single values"
        )
    if band_count < image.channel_count or (mask.has_alpha and image.has_alpha and hole[..., -1].all()):
        hole = np.dstack([hole[..., : image.band_count], np.zeros(hole.shape[:2], hole.dtype)])
    return hole[..., :1].copy() if (hole == hole[..., :1]).all() else hole


def _split_mask_image(mask: BinarizedMask, image: Raster) -> np.ndarray:
    """Return `mask.hole`, or a hole for each channel if `mask` is RGB on black and `image` has three data bands."""
    if mask.colors is None or mask.colors.shape[2] != image.channel_count or _is_color_image(image, mask):
        return mask.hole
    band_holes = mask.colors != 0
    if not np.array_equal(to_pixel_mask(band_holes), mask.hole[..., 0]) or (band_holes == mask.hole).all():
        return mask.hole
    logger.info("the image is not in color, so each channel of the mask marks its own band; white marks whole pixels")
    return band_holes


def _has_color_channels(mask: BinarizedMask, image: Raster) -> bool:
    """Return whether the channels of `mask.hole` are the colors of a mask image, and so are read together."""
    channel_count = mask.hole.shape[2]
    is_single_band = image.band_count == 1 or image.palette is not None
    if mask.role is ChannelRole.BANDS:
        has_image_bands = channel_count in (image.channel_count, image.band_count) and not image.palette
        is_declared_image = mask.is_rgb or (mask.has_alpha and channel_count == 2)
        return not has_image_bands and is_declared_image and (is_single_band or _is_color_image(image, mask))
    is_opaque_gray = channel_count == 2 and bool(mask.hole[..., -1].all())
    if channel_count not in RGB_CHANNEL_COUNTS and not is_opaque_gray:
        return False
    if channel_count != image.channel_count or image.palette:
        return True
    return mask.role is not ChannelRole.BOOLEANS and (is_single_band or _is_color_image(image, mask))


def _merge_color_channels(mask: BinarizedMask) -> np.ndarray:
    """Return the H×W×1 union of the channels of `mask`. An alpha channel that is nowhere 0 marks nothing."""
    hole = mask.hole
    if mask.has_alpha:
        hole = hole[..., :-1] * (hole[..., -1:] != 0)
    elif hole.shape[2] in ALPHA_CHANNEL_COUNTS and hole[..., -1].all():
        hole = hole[..., :-1]
    return to_pixel_mask(hole)[..., None]


def _is_color_image(image: Raster, mask: BinarizedMask) -> bool:
    """Return whether `image` has a color model and, unless `mask` is in an image format, the value range of colors."""
    if image.color_model == "gray":
        return False
    if mask.role is ChannelRole.COLORS or is_normalized_integer(image.dtype):
        return True
    if image.is_scientific or mask.hole.shape[:2] != image.shape:
        return False
    return get_black_and_white_levels([image.with_mask(to_pixel_mask(mask.hole)[..., None])]) == (0, 1)
