"""The affine map between a raster's stored values and the floats of about 0..1 that solvers and detectors use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from inpaintkit.core.dtypes import get_dtype_limits, get_white_level
from inpaintkit.core.raster import Raster, get_black_and_white_levels
from inpaintkit.errors import NO_KNOWN_PIXELS_MESSAGE, InputError

MAX_CHANNEL_RANGE_RATIO = 8  # Channels have a common scale, as colors should, unless their ranges differ by more.
ROBUST_RANGE_PERCENTILES = (1, 99)
MIN_OUTLIER_RANGE_RATIO = 1000  # A range of more than this many times that between the percentiles is due to outliers.
MAX_NORMALIZED_MAGNITUDE = 1e5  # Outliers are clipped to this, so that their squares stay finite.
MIN_UNPREMULTIPLY_OPACITY = 1e-5  # The smallest divisor of a premultiplied color.
OVERFLOW_PRESCALE = 1 / 8  # Floats near the limit of their dtype are multiplied by this, so differences stay finite.
CONSTANT_INTEGER_SCALE = 255.0  # The scale of integers whose sample is constant.
MAX_EXACT_FLOAT_INTEGER = 2.0**53  # float64 represents every integer up to this.


@dataclass(frozen=True)
class Normalization:
    """The map `stored = (offset + scale * normalized) / prescale`."""

    offset: np.ndarray  # One for each channel.
    scale: np.ndarray  # One for each channel.
    prescale: float
    opaque_alpha: float | None  # The stored alpha of full opacity, or None if colors are not to be premultiplied.

    @classmethod
    def from_raster(cls, raster: Raster) -> "Normalization":
        """Return the normalization that maps the known values of `raster`, apart from outliers, to about 0..1."""
        sample = raster.known_sample
        if not sample.size:
            raise InputError(NO_KNOWN_PIXELS_MESSAGE)
        opaque_alpha = float(sample[-1].max()) if raster.has_straight_alpha else None
        if raster.dtype.kind != "f":
            minima, maxima = _estimate_robust_range(sample)
            return cls(minima, _choose_scales(maxima.astype(float) - minima, CONSTANT_INTEGER_SCALE), 1, opaque_alpha)
        _, dtype_max = get_dtype_limits(raster.dtype)
        prescale = OVERFLOW_PRESCALE if float(np.abs(sample).max()) > OVERFLOW_PRESCALE * dtype_max else 1
        minima, maxima = _estimate_robust_range(sample.astype(float) * prescale)
        constant_scale = np.abs(minima).max() or 1.0
        return cls(minima, _choose_scales(maxima - minima, constant_scale), prescale, opaque_alpha)

    @classmethod
    def from_levels(cls, frames: Sequence[Raster]) -> "Normalization":
        """Return the normalization that maps black to 0 and white to 1, whatever the brightness of `frames`."""
        raster = frames[0]
        black_level, white_level = get_black_and_white_levels(frames)
        offset = np.full(raster.channel_count, black_level if raster.dtype.kind == "f" else int(black_level))
        scale = np.full(raster.channel_count, float(white_level - black_level) or 1.0)
        opaque_alpha = float(get_white_level(raster.dtype)) if raster.has_straight_alpha else None
        return cls(offset, scale, 1, opaque_alpha)

    def normalize(self, pixels: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Return H×W×C `pixels` as normalized C×H×W float32 values, which are 0 where the H×W `known` is false."""
        normalized = np.empty((pixels.shape[2], *known.shape), np.float32)
        float_type = np.result_type(pixels.dtype, np.float32).type
        with np.errstate(invalid="ignore", over="ignore"):
            planes = np.moveaxis(pixels if self.prescale == 1 else pixels * float_type(self.prescale), -1, 0)
            for output_plane, plane, offset, scale in zip(normalized, planes, self.offset, self.scale, strict=True):
                np.divide(np.subtract(plane, float_type(offset), dtype=float_type), float_type(scale), out=output_plane)
        if pixels.dtype.itemsize > 1:
            np.copyto(normalized, 0, where=~known)
            np.clip(normalized, -MAX_NORMALIZED_MAGNITUDE, MAX_NORMALIZED_MAGNITUDE, out=normalized)
        else:
            normalized *= known
        if self.opaque_alpha is not None:
            normalized[:-1] *= self.get_opacity(normalized[-1])  # Premultiply, so that invisible colors have no weight.
        return normalized

    def to_differences(self, normalized: np.ndarray) -> np.ndarray:
        """Return C×N `normalized` values as float64 differences from `offset`, in stored units times `prescale`."""
        unpremultiplied = normalized.astype(np.float64)
        if self.opaque_alpha is not None:
            unpremultiplied[:-1] /= np.maximum(self.get_opacity(unpremultiplied[-1]), MIN_UNPREMULTIPLY_OPACITY)
        with np.errstate(over="ignore"):
            return unpremultiplied * self.scale[:, None]

    def to_float(self, differences: np.ndarray, channel: int) -> np.ndarray:
        """Return the stored values of `channel` as float64, given its row of `to_differences`."""
        with np.errstate(over="ignore"):
            return (differences + self.offset[channel]) / self.prescale

    def to_integer(self, differences: np.ndarray, channel: int, dtype: np.dtype) -> np.ndarray:
        """Return the stored values of `channel`, rounded and clipped to `dtype`, given its row of `to_differences`.

        The offset is added in integer arithmetic, because float64 cannot hold 64 bits.
        """
        offset = int(self.offset[channel])
        dtype_min, dtype_max = get_dtype_limits(dtype)
        min_difference = _to_inner_float(dtype_min - offset)
        max_difference = _to_inner_float(dtype_max - offset)
        rounded = np.rint(differences).clip(min_difference, max_difference)
        unsigned_offset = np.array(offset % 2**64, np.uint64)
        magnitudes = np.abs(rounded).astype(np.uint64)
        return np.where(rounded < 0, unsigned_offset - magnitudes, unsigned_offset + magnitudes).astype(dtype)

    def get_opacity(self, alpha: np.ndarray) -> np.ndarray:
        """Return normalized `alpha` values as fractions of `opaque_alpha`, or zeros if that is 0 or None."""
        if not self.opaque_alpha:
            return np.zeros_like(alpha)
        return (alpha * float(self.scale[-1]) + float(self.offset[-1])) / (self.opaque_alpha * self.prescale)


def _estimate_robust_range(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum of each row of a C×N `sample`, or percentiles if the row has extreme outliers."""
    minima = sample.min(axis=1)
    maxima = sample.max(axis=1)
    if sample.dtype.itemsize <= 2:
        return minima, maxima
    robust_minima, robust_maxima = np.percentile(sample, ROBUST_RANGE_PERCENTILES, axis=1, method="nearest")
    robust_ranges = robust_maxima.astype(float) - robust_minima
    full_ranges = maxima.astype(float) - minima
    has_outliers = (robust_ranges > 0) & (full_ranges / MIN_OUTLIER_RANGE_RATIO > robust_ranges)
    return np.where(has_outliers, robust_minima, minima), np.where(has_outliers, robust_maxima, maxima)


def _choose_scales(value_ranges: np.ndarray, constant_scale: float) -> np.ndarray:
    """Return each channel's scale: the largest of `value_ranges`, or `constant_scale` if all channels are constant.

    The scale of a varying channel is at most `MAX_CHANNEL_RANGE_RATIO` times its range.
    """
    common_scale = value_ranges.max() or constant_scale
    limited_scales = MAX_CHANNEL_RANGE_RATIO * np.minimum(common_scale / MAX_CHANNEL_RANGE_RATIO, value_ranges)
    return np.where(value_ranges > 0, limited_scales, common_scale)


def _to_inner_float(limit: float) -> float:
    """Return the integer `limit` as a float that is not further from 0, even if the conversion rounds."""
    converted = float(limit)
    return np.nextafter(converted, 0) if abs(converted) > MAX_EXACT_FLOAT_INTEGER else converted
