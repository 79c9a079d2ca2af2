"""Sharpening of a filled alpha channel.

Synthesis blends alpha across a hole like any other channel, which would leave translucent areas in a cutout.
"""

import numpy as np
from scipy import ndimage

from inpaintkit.core.canvas import Crop
from inpaintkit.core.dtypes import MIN_OPAQUE_FRACTION
from inpaintkit.core.normalization import Normalization

MAX_EDGE_WIDTH_PIXELS = 16
# Sharpening is skipped if it would change too many of the hole's boundary pixels by more than this opacity.
MAX_BOUNDARY_OPACITY_CHANGE = 0.05
MAX_CHANGED_BOUNDARY_FRACTION = 0.1


def sharpen_alpha_edges(crop: Crop, normalization: Normalization) -> None:
    """Make the filled alpha rise from transparent to opaque within the mean width of the known alpha edges.

    The hole pixels of `crop.values`, whose last channel is alpha, are changed in place.
    """
    opacity = normalization.get_opacity(crop.values[-1])
    foreground = opacity > 0.5
    outline_length = np.count_nonzero(foreground & ndimage.binary_dilation(~foreground & crop.known) & crop.known)
    if not outline_length:
        return
    translucent = (opacity > 1 - MIN_OPAQUE_FRACTION) & (opacity < MIN_OPAQUE_FRACTION)
    translucent_count = np.count_nonzero(crop.known & translucent)
    edge_width = np.clip(translucent_count / outline_length, 1, MAX_EDGE_WIDTH_PIXELS)
    ramp = (0.5 + _compute_signed_distance(foreground) / edge_width).clip(0, 1)
    sharpened = np.where(foreground, np.maximum(opacity, ramp), np.minimum(opacity, ramp))

    boundary = crop.known & ndimage.binary_dilation(crop.hole)
    changed_count = np.count_nonzero(np.abs(sharpened - opacity)[boundary] > MAX_BOUNDARY_OPACITY_CHANGE)
    if changed_count > MAX_CHANGED_BOUNDARY_FRACTION * np.count_nonzero(boundary):
        return  # The hole borders on a translucent area, such as glass or a shadow.

    old_opacity = opacity[crop.hole]
    new_opacity = sharpened[crop.hole]
    opacity_per_alpha_unit = np.diff(normalization.get_opacity(np.arange(2.0)))
    crop.values[:-1, crop.hole] *= new_opacity / np.maximum(old_opacity, 1 - MIN_OPAQUE_FRACTION)
    crop.values[-1, crop.hole] += (new_opacity - old_opacity) / opacity_per_alpha_unit


def _compute_signed_distance(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance from the outline of `mask`, positive inside and negative outside."""
    inside_distance = ndimage.distance_transform_edt(mask)
    outside_distance = ndimage.distance_transform_edt(~mask)
    return np.where(mask, inside_distance - 0.5, 0.5 - outside_distance)
