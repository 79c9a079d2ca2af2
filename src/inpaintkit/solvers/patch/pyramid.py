"""The image pyramid of the exemplars that patches are copied from, with color and texture features."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.tiling import get_row_strips
from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.ops.box_filter import apply_box_filter, sum_windows
from inpaintkit.ops.morphology import dilate_square
from inpaintkit.ops.resample import downsample_2x, downsample_weighted
from inpaintkit.ops.tension_spline import interpolate_tension_spline
from inpaintkit.solvers.patch.patchmatch import TEXTURE_FEATURE_COUNT, InterleavedImage, PatchSource

# The pyramid's colors are more saturated than the image's, because a hue error is more visible than a gray error.
SATURATION_GAIN = 2.0
TEXTURE_FEATURE_WEIGHT = 2.4  # Relative to the colors.
TEXTURE_WINDOW_SIZE = 5

MIN_KNOWN_FRACTION = 0.7  # A coarse pixel counts as known if this fraction of its area is.
# If fewer of the patches are fully known, as with scattered damage, those with the fewest unknown pixels are used.
MIN_COMPLETE_PATCH_FRACTION = 0.03
INCOMPLETE_PATCH_QUANTILE = 0.2  # The fraction of the patches that is then used.
CANDIDATE_SUBSAMPLING_COUNT = 100_000  # Longer lists of valid patches are subsampled to roughly this length.

MAX_BOUNDARY_SAMPLE_COUNT = 192
DISSIMILARITY_LEVEL_OFFSET = 2  # Dissimilarity is evaluated on a grid that is this many pyramid levels coarser.
DISSIMILARITY_TOLERANCE = 0.06  # The feature distance from the nearest boundary sample up to which there is no cost.
DISSIMILARITY_COST_WEIGHT = 8.0


class Exemplar(NamedTuple):
    """A window of an image from which patches may be copied."""

    values: np.ndarray  # C×H×W
    known: np.ndarray  # H×W bool
    allowed: np.ndarray  # H×W bool: the pixels that a source patch may cover.


class ExemplarLevel(NamedTuple):
    """One pyramid level of the exemplars, which are stacked vertically in one image."""

    planes: np.ndarray  # F×H×W: the color channels, then the texture features.
    known_fraction: np.ndarray  # H×W: of each pixel's area. It is bool at full resolution.
    allowed: np.ndarray  # H×W bool: the pixels that a source patch may cover.
    number: int = 0  # The level is 2**number times smaller than the image.

    @classmethod
    def from_exemplars(
        cls, exemplars: Sequence[Exemplar], size_multiple: int, check_cancellation: Callable[[], None]
    ) -> "ExemplarLevel":
        """Return level 0, with the first of `exemplars` at the top left, and a shape divisible by `size_multiple`."""
        channel_count = len(exemplars[0].values)
        # At least one unknown row below each exemplar separates it from the next.
        padded_heights = [(len(exemplar.known) // size_multiple + 1) * size_multiple for exemplar in exemplars]
        max_width = max(exemplar.known.shape[1] for exemplar in exemplars)
        shape = (sum(padded_heights), divide_ceil(max_width, size_multiple) * size_multiple)
        planes = np.zeros((channel_count + TEXTURE_FEATURE_COUNT, *shape), np.float32)
        known = np.zeros(shape, bool)
        allowed = np.zeros(shape, bool)
        top = 0
        for exemplar, padded_height in zip(exemplars, padded_heights, strict=True):
            slices = Box.from_shape(exemplar.known.shape).translate(top, 0).slices
            known[slices] = exemplar.known
            allowed[slices] = exemplar.allowed
            planes[:channel_count, *slices] = exemplar.values
            scale_saturation(planes[:channel_count, *slices], SATURATION_GAIN)
            texture_features = iter_texture_features(exemplar.values, exemplar.known)
            for plane, texture_feature in zip(planes[channel_count:], texture_features, strict=True):
                plane[slices] = texture_feature
                check_cancellation()
            top += padded_height
        return cls(planes, known, allowed)

    def downsample_2x(self) -> "ExemplarLevel":
        """Return the next coarser level. A pixel of it is allowed only if all four of its finer pixels are."""
        planes, known_fraction = downsample_weighted(self.planes, self.known_fraction)
        allowed_rows = self.allowed[::2] & self.allowed[1::2]
        allowed = allowed_rows[:, ::2] & allowed_rows[:, 1::2]
        return ExemplarLevel(planes, known_fraction, allowed, self.number + 1)

    def find_valid_patches(self, patch_size: int) -> tuple[np.ndarray, bool]:
        """Return a mask of the patches that may be copied, by top-left pixel, and whether any has unknown pixels."""
        patch_area = patch_size * patch_size
        unknown_counts = sum_windows(self.known_fraction < MIN_KNOWN_FRACTION, patch_size)
        eligible = sum_windows(self.allowed, patch_size) == patch_area
        eligible &= unknown_counts < patch_area
        complete = eligible & (unknown_counts == 0)
        if np.count_nonzero(complete) >= MIN_COMPLETE_PATCH_FRACTION * np.count_nonzero(eligible):
            return complete, False
        max_unknown_count = np.quantile(unknown_counts[eligible], INCOMPLETE_PATCH_QUANTILE)
        return eligible & (unknown_counts <= max_unknown_count), True

    def compute_boundary_dissimilarity(self, hole: np.ndarray, patch_size: int) -> np.ndarray:
        """Return a cost for each position whose mean color and texture occur nowhere on the boundary of `hole`.

        Deep in a hole, only this cost stops a uniform patch such as sky, which matches itself very well, from growing
        in a wall. The result is `2**DISSIMILARITY_LEVEL_OFFSET` times smaller than this level.
        """
        window_size = patch_size | 1  # The box filter needs an odd size.
        coverage = apply_box_filter(self.known_fraction.astype(np.float32), window_size)
        local_means = np.stack([apply_box_filter(plane * self.known_fraction, window_size) for plane in self.planes])
        local_means /= coverage + 1e-6

        boundary_band = dilate_square(hole, window_size) & (coverage[Box.from_shape(hole.shape).slices] > 0.5)
        boundary_rows, boundary_columns = np.nonzero(boundary_band)
        boundary_means = local_means[:, boundary_rows, boundary_columns]
        sample_stride = boundary_means.shape[1] // MAX_BOUNDARY_SAMPLE_COUNT + 1
        boundary_means = boundary_means[:, ::sample_stride]
        grid_stride = 2**DISSIMILARITY_LEVEL_OFFSET
        grid_means = local_means[:, ::grid_stride, ::grid_stride]
        if not boundary_means.size:
            return np.zeros(grid_means.shape[1:], np.float32)

        min_squared_distances = [
            np.square(row_means[..., None] - boundary_means[:, None]).sum(axis=0).min(axis=1)
            for row_means in grid_means.swapaxes(0, 1)
        ]
        min_distances = np.sqrt(np.stack(min_squared_distances))
        return DISSIMILARITY_COST_WEIGHT * np.maximum(min_distances - DISSIMILARITY_TOLERANCE, 0) ** 2

    def create_source(
        self, valid_patches: np.ndarray, has_unknown_pixels: bool, check_cancellation: Callable[[], None]
    ) -> PatchSource:
        """Return this level as input for PatchMatch, given the two results of `find_valid_patches`."""
        planes = self.planes
        if has_unknown_pixels:
            planes = interpolate_tension_spline(planes, self.known_fraction > 0, tension=0.3, sweeps=4)
        feature_count, height, width = planes.shape
        image = InterleavedImage.create_zeros(feature_count, height, width)
        for strip in get_row_strips(planes.shape[1:]):
            image.planes[:, *strip.slices] = planes[:, *strip.slices]
            check_cancellation()

        valid = np.zeros((2, height, width), bool)
        patch_slices = Box.from_shape(valid_patches.shape).slices
        valid[0, *patch_slices] = valid_patches
        valid[1, *patch_slices] = valid_patches[:, ::-1]
        valid_indices = np.flatnonzero(valid)
        odd_stride = (len(valid_indices) // CANDIDATE_SUBSAMPLING_COUNT) | 1
        return PatchSource(image, valid.reshape(-1, width), valid_indices[::odd_stride].copy())


def downsample_hole(hole: np.ndarray) -> np.ndarray:
    """Return a mask of the 2×2 blocks of `hole` that contain a hole pixel."""
    return downsample_2x(hole.astype(np.float32)) > 0


def scale_saturation(colors: np.ndarray, factor: float) -> np.ndarray:
    """Scale the saturation of the first three channels of C×H×W `colors` by `factor` in place, and return `colors`."""
    if len(colors) >= 3:
        gray = colors[:3].mean(axis=0)
        for plane in colors[:3]:
            plane += (factor - 1) * (plane - gray)
    return colors


def iter_texture_features(colors: np.ndarray, known: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the vertical and the horizontal H×W texture feature of C×H×W `colors` (Newson et al. 2017).

    Without these features, a smooth patch matches a textured one too well.
    """
    brightness = colors.sum(axis=0) * np.float32(TEXTURE_FEATURE_WEIGHT / np.sqrt(len(colors)))
    for axis in range(TEXTURE_FEATURE_COUNT):
        yield _compute_texture_feature(brightness, known, axis)


def _compute_texture_feature(brightness: np.ndarray, known: np.ndarray, axis: int) -> np.ndarray:
    """Return the local mean of the absolute differences in `brightness` between known neighbors along `axis`."""
    current = np.s_[:, :-1] if axis == 1 else np.s_[:-1]
    neighbor = np.s_[:, 1:] if axis == 1 else np.s_[1:]
    known_pairs = np.zeros_like(known)
    known_pairs[current] = known[neighbor] & known[current]
    differences = np.zeros_like(brightness)
    differences[current] = np.abs(brightness[neighbor] - brightness[current])
    differences *= known_pairs
    coverage = np.maximum(apply_box_filter(known_pairs, TEXTURE_WINDOW_SIZE), 1e-6)
    return apply_box_filter(differences, TEXTURE_WINDOW_SIZE) / coverage
