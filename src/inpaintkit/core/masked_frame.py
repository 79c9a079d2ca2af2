"""The input of every fill."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.raster import Raster, RasterInfo, RasterSource
from inpaintkit.core.sparse_mask import Mask
from inpaintkit.core.value_domain import ValueDomain

FULL_COVERAGE = 255  # The value of a soft mask inside the hole. Lower nonzero values are the feather zone.

Source = TypeVar("Source", bound=RasterSource, covariant=True)


@dataclass(frozen=True)
class MaskedFrame(Generic[Source]):
    """A frame and the mask of what to fill in it. It is itself a `RasterSource`, whose windows have their hole set."""

    source: Source
    mask: Mask  # H×W×1 or H×W×C. It is bool, or uint8 coverage if the fill is to be feathered.
    domain_override: ValueDomain | None = None  # The source's domain with the user's options applied.

    @property
    def domain(self) -> ValueDomain:
        """The values that a fill may take."""
        return self.domain_override or self.info.domain

    @property
    def info(self) -> RasterInfo:
        """The size and pixel format of `source`."""
        return self.source.info

    @property
    def has_soft_mask(self) -> bool:
        """Whether the fill is to be feathered."""
        return isinstance(self.mask, np.ndarray) and self.mask.dtype != bool

    def read_window(self, box: Box) -> Raster:
        """Return the pixels and the mask in `box`."""
        return self.source.read_window(box).with_palette_nodata_as_mask().with_mask(self.mask[box.slices])

    def load_source(self) -> "MaskedFrame[Raster]":
        """Return this frame with its pixels in memory, so that it can be modified or pickled."""
        return MaskedFrame(self.source.read_window(Box.from_shape(self.info.shape)), self.mask, self.domain_override)

    def read_raster(self) -> Raster:
        """Return the complete frame with its mask."""
        return self.read_window(Box.from_shape(self.info.shape))


def to_coverage(mask: np.ndarray) -> np.ndarray:
    """Return a bool `mask` as uint8 coverage, and a uint8 `mask` as it is."""
    return mask * np.uint8(FULL_COVERAGE) if mask.dtype == bool else mask
