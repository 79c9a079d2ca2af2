"""What follows any method's fill: restriction to existing values, feathering, and quantization to the palette."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inpaintkit.core.content_detection import is_hard_edged
from inpaintkit.core.declared_limits import apply_declared_limits
from inpaintkit.core.filled_window import FilledWindow
from inpaintkit.core.masked_frame import FULL_COVERAGE
from inpaintkit.core.palette import quantize_to_palette
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.core.value_domain import ValueDomain

INTERPOLATING_METHODS = {"fmm", "krige", "vb"}  # A value that these share with a distant pixel is a coincidence.


def finalize_window(
    window: FilledWindow, original: Raster, sources: Sequence[Raster] = (), wrap: str = ""
) -> FilledWindow:
    """Return `window` blended with `original` in its feather zone, and restricted to the colors of its palette.

    For a picture, `sources` are the rasters that the fill may have copied from, `original` among them. If that is
    hard-edged, the fill takes only their values. `wrap` names the axes along which it repeats.
    """
    if sources and window.method_counts and is_hard_edged(original):
        from inpaintkit.engine.existing_values import restrict_to_existing_values

        may_have_copied = len(sources) > 1 or not window.method_counts.keys() <= INTERPOLATING_METHODS
        restrict_to_existing_values(window.raster.pixels, original, sources, may_have_copied, wrap)
        if original.nodata is not None:  # A known color may have the nodata value in some channels.
            _limit_filled_values(window.raster, ValueDomain())
    if original.soft_mask is not None:
        _blend_feather_zone(window.raster.pixels, original.without_hole(), original.soft_mask)
    return replace(window, raster=_quantize_hole(window.raster))


def enforce_domain(domain: ValueDomain, window: FilledWindow) -> FilledWindow:
    """Return `window` with its filled values moved, in place, into the valid range of `domain` and off its markers.

    Every window passes through here as it leaves the engine. A palette's fill takes only entries that known pixels use.
    """
    if domain != ValueDomain() and not window.raster.palette:
        _limit_filled_values(window.raster, domain)
    return window


def _limit_filled_values(raster: Raster, domain: ValueDomain) -> None:
    index = np.nonzero(to_pixel_mask(raster.hole))
    pixels = raster.pixels[index]
    bands = pixels[:, : raster.band_count]
    if bands.size:
        is_filled = np.broadcast_to(raster.hole[index], pixels.shape)[:, : raster.band_count]
        typical_pixel = np.median(np.nan_to_num(bands.astype(float)), axis=0)
        apply_declared_limits(bands, is_filled, domain, raster.nodata, typical_pixel)
        raster.pixels[index] = pixels


def _blend_feather_zone(filled_pixels: np.ndarray, original: Raster, soft_mask: np.ndarray) -> None:
    """Mix `original` into H×W×C `filled_pixels`, in place, where `soft_mask` is neither 0 nor full."""
    zone = np.nonzero(to_pixel_mask((soft_mask > 0) & (soft_mask < FULL_COVERAGE)))
    new_values = filled_pixels[zone]
    old_values = np.where(original.get_data_mask(zone), original.pixels[zone], new_values)
    old_weight = 1 - soft_mask[zone] / FULL_COVERAGE
    mixed = new_values + old_weight * (old_values.astype(float) - new_values)
    if filled_pixels.dtype.kind != "f":
        mixed = np.rint(mixed)
    mixed = mixed.astype(filled_pixels.dtype)
    is_nodata = replace(original, pixels=mixed[None], valid=None, palette=None).get_missing_mask()[0]
    filled_pixels[zone] = np.where(is_nodata, new_values, mixed)


def _quantize_hole(raster: Raster) -> Raster:
    if not raster.palette or not raster.hole.any():
        return raster
    hole = to_pixel_mask(raster.hole)
    known = ~hole if raster.valid is None else ~hole & to_pixel_mask(raster.valid)
    palette = quantize_to_palette(raster.palette, raster.pixels, hole, known, raster.has_alpha)
    return replace(raster, pixels=palette.to_pixels(), palette=palette)
