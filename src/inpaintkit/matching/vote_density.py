"""Weighted kernel density estimates of each hole pixel's color, from the votes of matching patches.

A match votes for the color that it has at the pixel. Its weight depends on how well it fits the boundary band, mostly
near that pixel. There are N hole pixels, R band pixels, C channels, K matches, and M votes for each hole pixel.
"""

from typing import NamedTuple

import numpy as np

from inpaintkit.matching.affine_search import BoundaryBand, sample_matches, sample_unknown_fractions
from inpaintkit.runtime.jit import kernel

MAX_DIFFERENCE = np.float32(0.25)  # Differences from the band are truncated at this.
UNKNOWN_PIXEL_DIFFERENCE = np.float32(0.02)  # Added where a match's band pixel is unknown.
NOISE_FLOOR = np.float32(0.01)  # Mean differences well below this are equally good.
WEIGHT_EXPONENT = 6.0  # A vote's weight falls with this power of the match's mean difference.
# That mean is geometric: the difference over the entire band has this exponent, and the local difference the remainder.
GLOBAL_EXPONENT = 0.3
LOCAL_EXPONENT = 1 - GLOBAL_EXPONENT
ROTATION_PENALTY_NATS = 1.0  # Rotated matches fit by chance more often than unrotated matches.
UNKNOWN_VOTE_PENALTY = 20  # The relative increase in cost where a match would vote with an unknown pixel.
MIN_RELATIVE_WEIGHT = np.float32(2e-3)  # Band pixels with less than this fraction of the largest weight are skipped.
MAX_COLOR_OFFSET = np.float32(0.15)  # The largest correction of a vote, to fit the band of a shaded image.
MAX_SMOOTH_FILL_WEIGHT = 0.8  # In the blend with the votes of poor matches.
POOR_MATCH_DIFFERENCE = 0.1  # At this mean difference, the smooth fill has half of its maximum weight.
# The kernel's radius without shading and with full shading. Votes this far apart do not support each other.
UNIFORM_BANDWIDTH = 0.15
SHADED_BANDWIDTH = 0.5
OUTLIER_LIKELIHOOD = 0.01  # Of a color that has no votes.


class VoteDensity(NamedTuple):
    """A kernel density estimate of the color of each hole pixel."""

    colors: np.ndarray  # N×C×M: the colors of each hole pixel in its best matches.
    weights: np.ndarray  # N×M. Each row sums to 1.
    match_ids: np.ndarray  # N×M: the indices of those matches' transforms.
    bandwidth: float

    def evaluate_density(self, colors: np.ndarray) -> np.ndarray:
        """Return the N×L weighted fraction of the votes that agree with each of N×C×L `colors`."""
        return _evaluate_density(self.colors, self.weights, np.ascontiguousarray(colors), np.float32(self.bandwidth))

    def compute_costs(self, colors: np.ndarray) -> np.ndarray:
        """Return the N×L negative log likelihood of N×C×L `colors`, scaled to be equally steep at any bandwidth."""
        return -np.log(self.evaluate_density(colors) + OUTLIER_LIKELIHOOD) * (self.bandwidth / UNIFORM_BANDWIDTH) ** 2

    def find_modes(self, count: int) -> np.ndarray:
        """Return N×C×`count` colors: each pixel's main mode, then the mode of the votes that disagree, and so on."""
        return _find_modes(self.colors, self.weights.copy(), count, np.float32(self.bandwidth))


def collect_votes(
    pixels: np.ndarray,
    transforms: np.ndarray,
    band: BoundaryBand,
    hole_points: np.ndarray,
    smooth_colors: np.ndarray,
    max_vote_count: int,
    shading: float,
) -> VoteDensity:
    """Return the best `max_vote_count` votes of the K×2×3 `transforms` into `pixels`, for each of N×2 `hole_points`.

    `shading` runs from 0 among uniform colors to 1 in a photograph. In proportion to it, the votes are offset to fit
    `band`, and those of poor matches are blended with the N×C `smooth_colors`.
    """
    all_match_ids = np.tile(np.arange(len(transforms)), (len(band.points), 1))
    band_samples = sample_matches(pixels, transforms, band.points, all_match_ids)
    residuals = band.values[..., None] - band_samples[:, :-1]
    costs = _compute_match_costs(residuals, band_samples[:, -1], transforms, band, hole_points)
    costs *= 1 + UNKNOWN_VOTE_PENALTY * sample_unknown_fractions(pixels, transforms, hole_points) ** 2

    count = min(max_vote_count, len(transforms))
    match_ids = np.ascontiguousarray(np.argpartition(costs, count - 1, axis=1)[:, :count])
    costs = np.take_along_axis(costs, match_ids, axis=1)
    best_costs = costs.min(axis=1, keepdims=True)
    weights = (costs / best_costs) ** np.float32(-WEIGHT_EXPONENT * LOCAL_EXPONENT)
    colors = np.ascontiguousarray(sample_matches(pixels, transforms, hole_points, match_ids)[:, :-1])
    if shading:
        color_offsets = residuals.clip(-MAX_COLOR_OFFSET, MAX_COLOR_OFFSET) * np.float32(shading)
        _add_interpolated_offsets(colors, match_ids, color_offsets, band.points, hole_points)
        best_differences = best_costs**LOCAL_EXPONENT
        smooth_weights = MAX_SMOOTH_FILL_WEIGHT * shading / (1 + (POOR_MATCH_DIFFERENCE / best_differences) ** 2)
        colors += smooth_weights[..., None] * (smooth_colors[..., None] - colors)
    bandwidth = UNIFORM_BANDWIDTH + shading * (SHADED_BANDWIDTH - UNIFORM_BANDWIDTH)
    return VoteDensity(colors, weights / weights.sum(axis=1, keepdims=True), match_ids, bandwidth)


def _compute_match_costs(
    residuals: np.ndarray,
    unknown_fractions: np.ndarray,
    transforms: np.ndarray,
    band: BoundaryBand,
    hole_points: np.ndarray,
) -> np.ndarray:
    """Return the N×K cost of each match at each hole pixel, from its R×C×K `residuals` and R×K `unknown_fractions`.

    A cost is the mean difference to the power `1 / LOCAL_EXPONENT`, so that the large N×K array needs no power.
    """
    differences = np.minimum(np.abs(residuals).max(axis=1), MAX_DIFFERENCE)
    differences += UNKNOWN_PIXEL_DIFFERENCE * unknown_fractions
    global_differences = np.average(differences, axis=0, weights=band.weights) + NOISE_FLOOR
    rotation_strengths = np.minimum(3 * (np.abs(transforms[:, 0, 1]) + np.abs(transforms[:, 1, 0])), 1)
    rotation_penalties = np.exp(ROTATION_PENALTY_NATS / WEIGHT_EXPONENT * rotation_strengths)
    match_factors = (global_differences**GLOBAL_EXPONENT * rotation_penalties) ** (1 / LOCAL_EXPONENT)
    return _compute_local_differences(differences, band.points, band.weights, hole_points) * match_factors


@kernel
def _compute_distance_weights(points: np.ndarray, y: float, x: float, out: np.ndarray) -> np.float32:
    """Write 1 / (1 + d²)² to `out`, for the distances d from (`y`, `x`) to R×2 `points`, and return the maximum."""
    max_weight = np.float32(0)
    for r in range(len(points)):
        inverse = np.float32(1) / ((points[r, 0] - y) ** 2 + (points[r, 1] - x) ** 2 + np.float32(1))
        out[r] = inverse * inverse
        max_weight = max(max_weight, out[r])
    return max_weight


@kernel
def _compute_local_differences(
    differences: np.ndarray, band_points: np.ndarray, band_weights: np.ndarray, hole_points: np.ndarray
) -> np.ndarray:
    """Return N×K inverse-distance-weighted means of the R×K `differences` at `hole_points`, plus `NOISE_FLOOR`."""
    means = np.zeros((len(hole_points), differences.shape[1]), np.float32)
    distance_weights = np.empty(len(band_points), np.float32)
    for n in range(len(hole_points)):
        max_weight = _compute_distance_weights(band_points, hole_points[n, 0], hole_points[n, 1], distance_weights)
        min_weight = MIN_RELATIVE_WEIGHT * max_weight
        total_weight = np.float32(0)
        for r in range(len(band_points)):
            if distance_weights[r] >= min_weight:
                weight = distance_weights[r] * band_weights[r]
                total_weight += weight
                for k in range(differences.shape[1]):
                    means[n, k] += weight * differences[r, k]
        for k in range(differences.shape[1]):
            means[n, k] = means[n, k] / total_weight + NOISE_FLOOR
    return means


@kernel
def _add_interpolated_offsets(
    colors: np.ndarray,
    match_ids: np.ndarray,
    color_offsets: np.ndarray,
    band_points: np.ndarray,
    hole_points: np.ndarray,
) -> None:
    """Add the R×C×K `color_offsets` to the N×C×M `colors` by inverse distance weighting, to avoid a seam."""
    distance_weights = np.empty(len(band_points), np.float32)
    for n in range(len(hole_points)):
        max_weight = _compute_distance_weights(band_points, hole_points[n, 0], hole_points[n, 1], distance_weights)
        min_weight = 10 * MIN_RELATIVE_WEIGHT * max_weight
        total_weight = np.float32(0)
        for r in range(len(band_points)):
            total_weight += distance_weights[r] if distance_weights[r] >= min_weight else np.float32(0)
        for r in range(len(band_points)):
            if distance_weights[r] >= min_weight:
                for c in range(colors.shape[1]):
                    for m in range(colors.shape[2]):
                        match_id = np.uint64(match_ids[n, m])
                        colors[n, c, m] += distance_weights[r] / total_weight * color_offsets[r, c, match_id]


@kernel
def _evaluate_epanechnikov(
    vote_colors: np.ndarray, colors: np.ndarray, pixel: int, color_index: int, bandwidth: np.float32, out: np.ndarray
) -> None:
    """Write the Epanechnikov kernel between `colors[pixel, :, color_index]` and each vote of `pixel` to `out`.

    The distance between two colors is their largest difference in any channel.
    """
    for m in range(len(out)):
        out[m] = 1
    for c in range(vote_colors.shape[1]):
        value = colors[pixel, c, color_index]
        for m in range(len(out)):
            distance = (vote_colors[pixel, c, m] - value) / bandwidth
            out[m] = min(out[m], max(np.float32(1) - distance**2, np.float32(0)))


@kernel
def _evaluate_density(
    vote_colors: np.ndarray, weights: np.ndarray, colors: np.ndarray, bandwidth: np.float32
) -> np.ndarray:
    """Return the N×L density, at N×C×L `colors`, of the N×C×M `vote_colors` with N×M `weights`."""
    densities = np.empty((len(vote_colors), colors.shape[2]), np.float32)
    kernel_values = np.empty(vote_colors.shape[2], np.float32)
    for n in range(len(vote_colors)):
        for color_index in range(colors.shape[2]):
            _evaluate_epanechnikov(vote_colors, colors, n, color_index, bandwidth, kernel_values)
            density = np.float32(0)
            for m in range(len(kernel_values)):
                density += weights[n, m] * kernel_values[m]
            densities[n, color_index] = density
    return densities


@kernel
def _find_modes(vote_colors: np.ndarray, weights: np.ndarray, count: int, bandwidth: np.float32) -> np.ndarray:
    """Return N×C×`count` modes, each found by one mean shift step from the vote with the highest density.

    After each mode, the N×M `weights` of the votes near it are reduced in place.
    """
    mode_colors = np.empty((len(vote_colors), vote_colors.shape[1], count), np.float32)
    kernel_values = np.empty(vote_colors.shape[2], np.float32)
    for rank in range(count):
        densities = _evaluate_density(vote_colors, weights, vote_colors, bandwidth)
        for n in range(len(vote_colors)):
            best = int(np.intp(0))  # A literal would compile `_evaluate_epanechnikov` a second time.
            for m in range(len(kernel_values)):
                best = m if densities[n, m] > densities[n, best] else best
            _evaluate_epanechnikov(vote_colors, vote_colors, n, best, bandwidth, kernel_values)
            for c in range(vote_colors.shape[1]):
                shift = np.float32(0)
                for m in range(len(kernel_values)):
                    shift += weights[n, m] * kernel_values[m] * (vote_colors[n, c, m] - vote_colors[n, c, best])
                mode_colors[n, c, rank] = vote_colors[n, c, best] + (shift / densities[n, best] if shift else 0)
            for m in range(len(kernel_values)):
                weights[n, m] *= np.float32(1) - kernel_values[m]
    return mode_colors
