"""Keep values inside a raster's declared range, and off its markers of missing data."""

import math
from typing import Any

import numpy as np

from inpaintkit.core.dtypes import get_dtype_limits
from inpaintkit.core.value_domain import Marker, ValueDomain, ValueRange
from inpaintkit.errors import InputError


def apply_declared_limits(
    pixels: np.ndarray, is_filled: np.ndarray, domain: ValueDomain, nodata: float | None, typical_pixel: np.ndarray
) -> None:
    """Move each filled value of N×B `pixels` to the nearest value that `domain` and `nodata` allow, in place.

    `is_filled` is N×B, and B counts the bands without alpha. A value on a marker moves towards `typical_pixel`.
    """
    limits = [_get_representable_range(domain.get_valid_range(band), pixels.dtype) for band in range(pixels.shape[1])]
    for band, (minimum, maximum) in enumerate(limits):
        np.clip(pixels[:, band], minimum, maximum, out=pixels[:, band], where=is_filled[:, band])
    nodata_markers = [] if nodata is None or math.isnan(nodata) else [(ValueRange(nodata, nodata),)]
    # Leaving one marker may enter another. Each step goes further in one direction, so this many rounds are enough.
    for _ in range(len(domain.markers) + len(nodata_markers)):
        for marker in domain.markers:
            _move_off_marker(pixels, is_filled, marker, limits, typical_pixel)
        for marker in nodata_markers:
            for band in range(pixels.shape[1]):
                bands = np.s_[band : band + 1]
                _move_off_marker(pixels[:, bands], is_filled[:, bands], marker, limits[bands], typical_pixel[bands])


def _get_representable_range(valid_range: ValueRange | None, dtype: np.dtype) -> tuple[np.generic, np.generic]:
    """Return the smallest and the largest finite value of `dtype` in `valid_range`."""
    minimum, maximum = get_dtype_limits(dtype)
    if valid_range is None:
        return dtype.type(minimum), dtype.type(maximum)
    minimum = max(minimum, valid_range.minimum)
    maximum = min(maximum, valid_range.maximum)
    if dtype.kind != "f":
        minimum = math.ceil(minimum)
        maximum = math.floor(maximum)
    if minimum > maximum:
        raise InputError(f"valid_range {valid_range.minimum:g},{valid_range.maximum:g} holds no value of type {dtype}")
    lowest = dtype.type(minimum)
    highest = dtype.type(maximum)
    if dtype.kind == "f" and minimum < maximum:  # Rounding to float32 may have left the range.
        lowest = lowest if float(lowest) >= minimum else np.nextafter(lowest, highest)
        highest = highest if float(highest) <= maximum else np.nextafter(highest, lowest)
    return lowest, highest


def _move_off_marker(
    pixels: np.ndarray,
    is_filled: np.ndarray,
    marker: Marker,
    limits: list[tuple[np.generic, np.generic]],
    typical_pixel: np.ndarray,
) -> None:
    """Move each pixel that is inside `marker` out of it, along the filled band that needs the smallest change."""
    marker = marker[: pixels.shape[1]]
    with np.errstate(over="ignore"):
        matches = [(pixels[:, band] >= low) & (pixels[:, band] <= high) for band, (low, high) in enumerate(marker)]
    rows = np.flatnonzero(np.logical_and.reduce(matches))
    if not rows.size:
        return
    exits = [_find_exit(interval, limits[band], typical_pixel[band]) for band, interval in enumerate(marker)]
    changes = np.full((len(rows), len(marker)), np.inf)
    for band, exit_value in enumerate(exits):
        if exit_value is not None:
            distances = np.abs(pixels[rows, band].astype(float) - float(exit_value))
            changes[:, band] = np.where(is_filled[rows, band], distances, np.inf)
    for band, exit_value in enumerate(exits):
        if exit_value is not None:
            pixels[rows[(changes.argmin(axis=1) == band) & np.isfinite(changes[:, band])], band] = exit_value


def _find_exit(interval: ValueRange, limits: tuple[np.generic, np.generic], typical_value: float) -> np.generic | None:
    """Return the value next to `interval` on the side of `typical_value`, or the other side, if within `limits`."""
    lowest, highest = limits
    dtype = lowest.dtype
    below: Any
    above: Any
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            below = np.nextafter(dtype.type(interval.minimum), dtype.type(-np.inf))
            above = np.nextafter(dtype.type(interval.maximum), dtype.type(np.inf))
    else:
        below = math.ceil(interval.minimum) - 1
        above = math.floor(interval.maximum) + 1
    candidates = [value for value in (below, above) if lowest.item() <= value <= highest.item()]
    if not candidates:
        return None
    return dtype.type(candidates[-1] if typical_value >= interval.minimum else candidates[0])
