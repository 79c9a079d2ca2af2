"""Convert the mask arrays of the Python API, by the rules that a .npy mask file follows."""

import math

import numpy as np
from numpy.typing import ArrayLike

from inpaintkit.core.array_conversion import Axes, validate_array
from inpaintkit.core.dtypes import get_white_level, is_normalized_integer
from inpaintkit.core.masked_frame import FULL_COVERAGE
from inpaintkit.core.raster import Raster
from inpaintkit.errors import InputError
from inpaintkit.masks.band_matching import BinarizedMask, ChannelRole, match_bands
from inpaintkit.masks.flags import binarize_flags, create_soft_mask
from inpaintkit.masks.spec import MaskSpec


def convert_mask_array(
    mask: ArrayLike, rasters: list[Raster], axes: Axes, parameter: str = "mask", feather: bool = False
) -> list[np.ndarray]:
    """Return a `MaskedFrame.mask` for each of `rasters`, the frames of an image with `axes`. They may share one."""
    array = validate_array(mask, parameter)
    role = ChannelRole.from_dtype(array.dtype)
    frame_masks = []
    for values, raster in zip(
        _infer_mask_axes(array.shape, axes, parameter).split_frames(array), rasters, strict=False
    ):
        is_soft = feather and array.dtype != bool
        hole = _convert_to_coverage(values) if is_soft else binarize_flags(Raster(values), MaskSpec())
        frame_masks.append(np.ascontiguousarray(match_bands(BinarizedMask(hole, role), raster)))
    return frame_masks * (math.prod(axes.drop_axes("YXC").shape) // len(frame_masks))


def _infer_mask_axes(mask_shape: tuple[int, ...], axes: Axes, parameter: str) -> Axes:
    frame_axes = axes.drop_axes("TZC")
    stack_axes = axes.drop_axes("C")
    with_channels = [Axes(base.names + "C", base.shape + mask_shape[-1:]) for base in (frame_axes, stack_axes)]
    for candidate in (frame_axes, stack_axes, axes, axes.drop_axes("TZ"), *with_channels):
        if candidate.shape == mask_shape:
            return candidate
    remedy = 'give axes, such as "CYX"' if mask_shape == axes.shape[1:] else "they must match"
    raise InputError(f"the {parameter} has shape {mask_shape} but the image has {axes.shape}; {remedy}")


def _convert_to_coverage(values: np.ndarray) -> np.ndarray:
    has_white_level = is_normalized_integer(values.dtype) or values.dtype.kind == "f"
    white_level = get_white_level(values.dtype) if has_white_level else FULL_COVERAGE
    return create_soft_mask(values, values >= white_level, 0, white_level)
