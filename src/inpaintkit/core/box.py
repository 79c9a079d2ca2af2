"""An axis-aligned rectangle of pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Box(NamedTuple):
    """A rectangle of pixels. `bottom` and `right` are exclusive."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def from_mask(cls, mask: np.ndarray) -> "Box":
        """Return the bounding box of an H×W `mask`, which must have a true pixel."""
        rows = np.flatnonzero(mask.any(axis=1))
        columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
        return cls(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)

    @classmethod
    def from_shape(cls, shape: Sequence[int]) -> "Box":
        """Return the box that covers an array of `shape`."""
        return cls(0, 0, shape[0], shape[1])

    @property
    def slices(self) -> tuple[slice, slice]:
        """The slices of the rows and of the columns."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width."""
        return self.bottom - self.top, self.right - self.left

    @property
    def origin(self) -> tuple[int, int]:
        """The row and the column of the top-left pixel."""
        return self.top, self.left

    @property
    def area(self) -> int:
        """The number of pixels of a box that is not empty."""
        return (self.bottom - self.top) * (self.right - self.left)

    @property
    def is_empty(self) -> bool:
        """Whether the height or the width is not positive."""
        return min(self.shape) <= 0

    def expand(self, margin: int, shape: Sequence[int]) -> "Box":
        """Return this box with `margin` pixels added on each side, clipped to an image of `shape`."""
        return Box(
            max(self.top - margin, 0),
            max(self.left - margin, 0),
            min(self.bottom + margin, shape[0]),
            min(self.right + margin, shape[1]),
        )

    def clip_to(self, shape: Sequence[int]) -> "Box":
        """Return the part of this box that is inside an image of `shape`."""
        return self.expand(0, shape)

    def translate(self, row_offset: int, column_offset: int) -> "Box":
        """Return this box moved down by `row_offset` and right by `column_offset`."""
        return Box(
            self.top + row_offset, self.left + column_offset, self.bottom + row_offset, self.right + column_offset
        )

    def intersect(self, other: "Box") -> "Box":
        """Return the intersection with `other`. If there is none, the result `is_empty`."""
        return Box(
            max(self.top, other.top),
            max(self.left, other.left),
            min(self.bottom, other.bottom),
            min(self.right, other.right),
        )

    def get_relative_slices(self, outer: "Box") -> tuple[slice, slice]:
        """Return the slices that select this box from an array that covers `outer`."""
        return self.translate(-outer.top, -outer.left).slices
