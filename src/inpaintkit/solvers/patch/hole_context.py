"""The image around a hole, at the pyramid level at which the hole's structure is estimated."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Canvas, Crop
from inpaintkit.solvers.patch.pyramid import Exemplar, ExemplarLevel, downsample_hole

# A thicker hole is downsampled, so that structure estimation has the same cost at any image size.
MAX_STRUCTURE_THICKNESS_PIXELS = 128
CONTEXT_MARGIN_PIXELS = 192  # After downsampling.


class ReducedHoleContext(NamedTuple):
    """The feature planes and masks around a hole. All lengths are in pixels of `pyramid_level`."""

    planes: np.ndarray  # F×H×W: the color channels, then the texture features.
    known: np.ndarray  # H×W bool
    hole: np.ndarray  # H×W bool
    thickness: float
    pyramid_level: int
    crop_box: Box  # The position of the crop in these arrays.

    @classmethod
    def from_crop(cls, canvas: Canvas, crop: Crop, finest_level: ExemplarLevel, thickness: int) -> "ReducedHoleContext":
        """Return the context of `crop.hole`: a view of `finest_level`, or for a thick hole a window of `canvas`."""
        pyramid_level = get_structure_level(thickness)
        if pyramid_level == 0:
            crop_box = Box.from_shape(crop.box.shape)
            return cls(finest_level.planes[:, *crop_box.slices], crop.known, crop.hole, thickness, 0, crop_box)

        scale = 2**pyramid_level
        level, crop_origin = _read_reduced_window(canvas, crop, scale)
        crop_hole = crop.hole
        for _ in range(pyramid_level):
            crop_hole = downsample_hole(crop_hole)
        crop_box = Box.from_shape(crop_hole.shape).translate(*crop_origin)

        height, width = level.known_fraction.shape
        padding = [(0, max(crop_box.bottom - height, 0)), (0, max(crop_box.right - width, 0))]
        planes = np.pad(level.planes, [(0, 0), *padding])
        known = np.pad(level.known_fraction == 1, padding)
        hole = np.zeros_like(known)
        hole[crop_box.slices] = crop_hole
        return cls(planes, known & ~hole, hole, thickness / scale, pyramid_level, crop_box)

    def find_boundary_band(self, width: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the N×2 coordinates of the known pixels closer to the hole than `width`, and their N distances."""
        box = Box.from_mask(self.hole).expand(math.ceil(width), self.hole.shape)
        distances = ndimage.distance_transform_edt(~self.hole[box.slices])
        coordinates = np.argwhere(self.known[box.slices] & (distances < width))
        return coordinates + box.origin, distances[*coordinates.T]


def get_structure_level(thickness: int) -> int:
    """Return the finest pyramid level at which a hole of `thickness` is at most `MAX_STRUCTURE_THICKNESS_PIXELS`."""
    return max(math.ceil(math.log2(thickness / MAX_STRUCTURE_THICKNESS_PIXELS)), 0)


def _read_reduced_window(canvas: Canvas, crop: Crop, scale: int) -> tuple[ExemplarLevel, tuple[int, int]]:
    """Return a window around `crop`, `scale` times smaller, and the row and column at which the crop starts in it.

    Repeated structures are farther away than similar texture, so the window is larger than the crop.
    """
    hole_box = Box.from_mask(crop.hole).translate(*crop.box.origin)
    context_box = hole_box.expand(CONTEXT_MARGIN_PIXELS * scale, canvas.shape)
    crop_top = max(crop.box.top - context_box.top, 0) // scale
    crop_left = max(crop.box.left - context_box.left, 0) // scale
    # Each reduced pixel is the mean of 2×2 samples, centered in a cell of the crop's downsampled grid.
    window = Box(
        crop.box.top - crop_top * scale + scale // 4,
        crop.box.left - crop_left * scale + scale // 4,
        max(context_box.bottom, crop.box.bottom),
        max(context_box.right, crop.box.right),
    )
    values, known = canvas.read_window(window, scale // 2)
    exemplar = Exemplar(values, known, allowed=known)
    level = ExemplarLevel.from_exemplars([exemplar], size_multiple=2, check_cancellation=lambda: None)
    return level.downsample_2x(), (crop_top, crop_left)
