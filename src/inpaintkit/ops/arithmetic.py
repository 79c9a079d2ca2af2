"""Integer arithmetic."""

from typing import TypeVar

import numpy as np

Integers = TypeVar("Integers", int, np.ndarray)


def divide_ceil(dividend: Integers, divisor: int) -> Integers:
    """Return `dividend / divisor` rounded up, without a conversion to float."""
    return -(-dividend // divisor)
