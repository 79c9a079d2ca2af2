"""The rotation and reflection with which a viewer displays a stored image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Orientation(NamedTuple):
    """One of the eight symmetries of a square: an optional transposition, followed by optional flips."""

    swaps_axes: bool = False
    row_stride: int = 1  # -1 reverses the order of the rows, after the transposition.
    column_stride: int = 1  # -1 reverses the order of the columns, after the transposition.

    @classmethod
    def from_display_matrix(cls, matrix: Sequence[int] | None) -> "Orientation":
        """Round FFmpeg's row-major 3×3 display `matrix` to a multiple of 90°. None gives the identity."""
        if not matrix:
            return cls()
        a, b, _, c, d = matrix[:5]
        swaps_axes = abs(b) > abs(a)
        row_scale = b if swaps_axes else d
        column_scale = c if swaps_axes else a
        return cls(swaps_axes, -1 if row_scale < 0 else 1, -1 if column_scale < 0 else 1)

    @classmethod
    def from_exif(cls, tag_value: int) -> "Orientation":
        """Convert the `tag_value` of EXIF's Orientation tag. A value outside 2..8 gives the identity."""
        return _EXIF_ORIENTATIONS.get(tag_value, cls())

    @property
    def is_identity(self) -> bool:
        """Whether the image is displayed as it is stored."""
        return self == Orientation()

    def orient_array(self, array: np.ndarray) -> np.ndarray:
        """Return a view of the stored H×W or H×W×C `array`, as it is displayed."""
        if self.swaps_axes:
            array = array.swapaxes(0, 1)
        return array[:: self.row_stride, :: self.column_stride]


_EXIF_ORIENTATIONS = {
    2: Orientation(column_stride=-1),
    3: Orientation(row_stride=-1, column_stride=-1),
    4: Orientation(row_stride=-1),
    5: Orientation(swaps_axes=True),
    6: Orientation(swaps_axes=True, column_stride=-1),
    7: Orientation(swaps_axes=True, row_stride=-1, column_stride=-1),
    8: Orientation(swaps_axes=True, row_stride=-1),
}
