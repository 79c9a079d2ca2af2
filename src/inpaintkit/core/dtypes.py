"""The value ranges of sample dtypes."""

import numpy as np

LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # Of red, green and blue (ITU-R BT.601).
MIN_OPAQUE_FRACTION = 0.98  # A pixel with a lower fraction of full opacity counts as transparent.


def get_white_level(dtype: np.dtype) -> float:
    """Return the value of full brightness and of full opacity in `dtype`."""
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1


def get_dtype_limits(dtype: np.dtype) -> tuple[float, float]:
    """Return the minimum and the maximum finite value of `dtype`."""
    if dtype.kind == "f":
        max_value = float(np.finfo(dtype).max)
        return -max_value, max_value
    if dtype.kind == "b":
        return 0, 1
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def get_adjacent_value(nodata: float, towards: float, dtype: np.dtype) -> np.generic:
    """Return the next value of `dtype` after `nodata` in the direction of `towards`: a fill's substitute for it."""
    direction = -1 if nodata > towards else 1
    if dtype.kind == "f":
        return np.nextafter(dtype.type(nodata), dtype.type(direction * np.inf))
    return dtype.type(int(nodata) + direction)


def is_normalized_integer(dtype: np.dtype) -> bool:
    """Return whether the range of `dtype` represents black to white, as in images from cameras and scanners."""
    return dtype.kind in "bu" and dtype.itemsize <= 2
