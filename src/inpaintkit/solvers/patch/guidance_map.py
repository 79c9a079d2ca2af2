"""Guidance maps: weighted low-frequency targets that the synthesis is pulled toward."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Crop
from inpaintkit.core.guide_image import GuideImage
from inpaintkit.core.normalization import Normalization
from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.ops.box_filter import apply_box_filter
from inpaintkit.ops.resample import downsample_2x, downsample_weighted, upsample_2x
from inpaintkit.solvers.patch.patchmatch import TEXTURE_FEATURE_COUNT
from inpaintkit.solvers.patch.pyramid import SATURATION_GAIN, scale_saturation

COLOR_PLANES = slice(-TEXTURE_FEATURE_COUNT)
TEXTURE_PLANES = slice(-TEXTURE_FEATURE_COUNT, None)

MIN_SIGMA_PIXELS = 0.4  # A smaller blur is skipped.
GUIDE_SIGMA_GUIDE_PIXELS = 0.35
# A lower bound on the guide's blur, because the flat colors of a sketch must not be matched as texture.
MIN_GUIDE_SIGMA_THICKNESS_FRACTION = 1 / 48
GUIDE_FIDELITY_ERROR_SCALE = 0.04  # A guide whose colors differ from the image's by much more is a sketch.
GUIDE_CONFLICT_ERROR_SCALE = 0.06  # A map loses its weight where the guide's colors differ from it by more.


class GuidanceMap(NamedTuple):
    """Target values and their weights. Until it is cropped, a map covers the whole crop at one pyramid level."""

    values: np.ndarray  # C×H×W
    weight: np.ndarray  # H×W: from 0 for no constraint to 1 for a hard one.
    # The same for the final result. If it is None, the map affects only which patches are matched.
    result_weight: np.ndarray | None
    pyramid_level: int  # The map is 2**pyramid_level times smaller than the image that it guides.
    sigma: float = 0  # In the map's pixels. Detail finer than a Gaussian of this width is not constrained.
    plane_slice: slice = COLOR_PLANES  # The feature planes that `values` applies to.
    guides_search: bool = True  # If false, the map is applied only to the final result.

    @classmethod
    def from_guide(cls, guide: GuideImage, crop: Crop, normalization: Normalization, thickness: int) -> "GuidanceMap":
        """Return the map of the user's `guide` over `crop`, whose hole is `thickness` pixels thick."""
        image_sigma = max(GUIDE_SIGMA_GUIDE_PIXELS * guide.pixel_size, MIN_GUIDE_SIGMA_THICKNESS_FRACTION * thickness)
        pyramid_level = max(math.floor(math.log2(image_sigma)), 0)
        sigma = image_sigma / 2**pyramid_level
        values, opacity = guide.read_window(crop.box, normalization, 2**pyramid_level)
        fidelity = _measure_guide_fidelity(values, opacity, crop, pyramid_level, sigma)
        return cls(scale_saturation(values, SATURATION_GAIN), opacity, fidelity * opacity, pyramid_level, sigma)

    def downsample_2x(self) -> "GuidanceMap":
        """Return this map at the next coarser pyramid level, without `result_weight`."""
        values, weight = downsample_weighted(self.values, self.weight)
        return self._replace(
            values=values, weight=weight, result_weight=None, pyramid_level=self.pyramid_level + 1, sigma=self.sigma / 2
        )

    def scale_weights(self, factor: np.ndarray) -> "GuidanceMap":
        """Return this map with both weights multiplied by `factor`, which must broadcast to H×W."""
        result_weight = None if self.result_weight is None else self.result_weight * factor
        return self._replace(weight=self.weight * factor, result_weight=result_weight)

    def crop_to_level(self, box: Box, pyramid_level: int) -> "GuidanceMap":
        """Return the map over `box` of the image at `pyramid_level`, downsampled if it is finer than that level.

        The `pyramid_level` of the result is relative to that level.
        """
        if self.pyramid_level < pyramid_level:
            finer_box = Box(*(2 * coordinate for coordinate in box))
            return self.crop_to_level(finer_box, pyramid_level - 1).downsample_2x()._replace(pyramid_level=0)
        relative_level = self.pyramid_level - pyramid_level
        slices = Box(*(divide_ceil(coordinate, 2**relative_level) for coordinate in box)).slices
        return self._replace(
            values=np.ascontiguousarray(self.values[:, *slices]),
            weight=self.weight[slices],
            result_weight=None if self.result_weight is None else self.result_weight[slices],
            pyramid_level=relative_level,
        )

    def compute_agreement(self, guide_map: "GuidanceMap") -> np.ndarray:
        """Return H×W values from 0 where `guide_map` contradicts this map, to 1 where it agrees or has no weight."""
        coarse_map = self
        while coarse_map.pyramid_level < guide_map.pyramid_level:
            coarse_map = coarse_map.downsample_2x()
        while guide_map.pyramid_level < coarse_map.pyramid_level:
            guide_map = guide_map.downsample_2x()
        overlapping_guide = guide_map._replace(pyramid_level=0).scale_weights(coarse_map.weight > 0)
        differences = overlapping_guide.compute_correction(coarse_map.values)
        relative_error = np.square(differences).mean(axis=0, keepdims=True) / GUIDE_CONFLICT_ERROR_SCALE**2
        agreement = 1 / (1 + relative_error**2)
        for _ in range(coarse_map.pyramid_level - self.pyramid_level):
            agreement = upsample_2x(agreement, (2 * agreement.shape[1], 2 * agreement.shape[2]))
        height, width = self.weight.shape
        return agreement[0, :height, :width]

    def compute_correction(self, planes: np.ndarray) -> np.ndarray:
        """Return the offset that moves C×H×W `planes` toward this map, which is `pyramid_level` levels coarser."""
        if self.pyramid_level:
            relative_map = self._replace(pyramid_level=self.pyramid_level - 1)
            return upsample_2x(relative_map.compute_correction(downsample_2x(planes)), planes.shape[1:])
        correction = (self.values - planes) * self.weight
        if self.sigma < MIN_SIGMA_PIXELS:
            return correction
        return ndimage.gaussian_filter(correction, (0, self.sigma, self.sigma), truncate=2.5)


def _measure_guide_fidelity(
    guide_values: np.ndarray, opacity: np.ndarray, crop: Crop, pyramid_level: int, sigma: float
) -> float:
    """Return the fraction of the known pixels of `crop` that the guide reproduces at `pyramid_level`.

    A guide that reproduces the image outside the hole has accurate colors. A sketch has only approximate ones.
    """
    image_values = crop.values
    known_fraction = crop.known.astype(np.float32)
    for _ in range(pyramid_level):
        image_values = downsample_2x(image_values)
        known_fraction = downsample_2x(known_fraction)
    overlap = opacity * (known_fraction == 1)
    window_size = 2 * math.ceil(sigma) + 1
    squared_errors = np.mean(
        [apply_box_filter(difference * overlap, window_size) ** 2 for difference in guide_values - image_values], axis=0
    )
    agreement = overlap / (1 + (squared_errors / GUIDE_FIDELITY_ERROR_SCALE**2) ** 2)
    return float(agreement.sum() / max(known_fraction.sum(), 1))
