"""Detection of the soft, round, gray shadows of dust on a camera's sensor, by multiscale least-squares fitting.

A shadow multiplies the intensity, so the search uses its logarithm. A cubic background and a round shadow are fitted
around each local extremum. The shadow is a spot if its depth is large relative to the residuals of the fit.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from inpaintkit.core.box import Box
from inpaintkit.detect.input_pyramid import DetectorInput, PyramidLevel

SHADOW_RADII = 3.0, 3.8, 4.8  # At half depth, in the pixels of a level. The next level continues from 6.
MIN_LEVEL_SIZE = 64
TILE_MARGIN = 24
FIT_RADIUS_RATIO = 2.6  # The radius of the fitted patch, relative to the shadow's.
MASK_RADIUS_RATIO = 1.7  # The distance at which a shadow has vanished, relative to its radius.
INTENSITY_OFFSET = 0.03  # Fraction of the value range. It keeps the logarithm from amplifying noise in dark areas.

MIN_DEPTH = 0.02  # In log intensity.
MAX_DEPTH = 0.4
MIN_CANDIDATE_SNR = 11.0
MIN_CONFIDENT_SNR = 23.0
MAX_RESIDUAL_WEIGHT = 0.02  # The noise of a fit is its median residual, plus its largest residual times this.
# The depths in the color channels may differ by a fraction of the depth, plus a constant for the noise.
MAX_TINT_FRACTION = 0.35
TINT_NOISE_TOLERANCE = 0.03

# Candidates are accepted if enough of the spots with a similar radius are confident.
MAX_SIMILAR_RADIUS_RATIO = 1.7
MIN_CONFIDENT_SPOT_COUNT = 3
MIN_CONFIDENT_SPOT_FRACTION = 0.15  # Below this, the candidates of that radius are the texture of the scene.


class Spot(NamedTuple):
    """A fitted shadow."""

    snr: float  # The depth divided by the noise of the fit.
    center: complex  # Column + row·j.
    radius: float  # At half depth.


class ShadowModel(NamedTuple):
    """A linear model of a round patch of N pixels with K basis functions, of which the first is the shadow."""

    offsets: np.ndarray  # 2×N rows and columns, relative to the center.
    design_matrix: np.ndarray  # N×K.
    pseudoinverse: np.ndarray  # K×N.


def find_sensor_spots(image: DetectorInput, sensitivity: float, polarities: Sequence[int]) -> np.ndarray:
    """Return the H×W mask of spots. In `polarities`, -1 selects shadows and 1 the light spots of a negative."""
    threshold_scale = 3 ** (0.5 - sensitivity)
    candidates = []
    for level in image.iter_levels(MIN_LEVEL_SIZE):
        for polarity in polarities:
            candidates += _find_level_candidates(image, level, polarity, threshold_scale)
    mask = np.zeros(image.shape, bool)
    for spot in _select_spots(_suppress_duplicates(candidates), threshold_scale):
        _draw_disk(spot.center, MASK_RADIUS_RATIO * spot.radius, mask)
    return mask


def _draw_disk(center: complex, radius: float, mask: np.ndarray) -> None:
    row = min(round(center.imag), mask.shape[0] - 1)
    column = min(round(center.real), mask.shape[1] - 1)
    box = Box(row, column, row + 1, column + 1).expand(int(radius) + 1, mask.shape)
    rows, columns = np.ogrid[box.slices]
    mask[box.slices] |= np.abs(columns + 1j * rows - center) <= radius


def _suppress_duplicates(candidates: list[Spot]) -> list[Spot]:
    """Apply non-maximum suppression by SNR, because one shadow is found at several radii."""
    spots: list[Spot] = []
    centers = np.zeros(len(candidates), complex)
    radii = np.zeros(len(candidates))
    for candidate in sorted(candidates, key=lambda spot: -spot.snr):
        spot_count = len(spots)
        distances = np.abs(centers[:spot_count] - candidate.center)
        is_duplicate = (distances < np.maximum(radii[:spot_count], candidate.radius)).any()
        if not is_duplicate:
            centers[spot_count] = candidate.center
            radii[spot_count] = candidate.radius
            spots.append(candidate)
    return spots


def _select_spots(candidates: list[Spot], threshold_scale: float) -> list[Spot]:
    """Return the confident `candidates`, and those whose radius is common among the confident ones.

    The aperture gives all spots of one image a similar radius.
    """
    radii = np.array([spot.radius for spot in candidates])
    is_confident = np.array([spot.snr > MIN_CONFIDENT_SNR * threshold_scale for spot in candidates], bool)

    def is_common_radius(radius: float) -> bool:
        is_similar = np.abs(np.log(radii / radius)) < np.log(MAX_SIMILAR_RADIUS_RATIO)
        votes = is_confident[is_similar]
        return votes.sum() >= MIN_CONFIDENT_SPOT_COUNT and votes.mean() >= MIN_CONFIDENT_SPOT_FRACTION

    distinct_radii = {spot.radius for spot in candidates}
    common_radii = {radius for radius in distinct_radii if is_common_radius(radius)}
    return [spot for index, spot in enumerate(candidates) if is_confident[index] or spot.radius in common_radii]


def _find_level_candidates(
    image: DetectorInput, level: PyramidLevel, polarity: int, threshold_scale: float
) -> list[Spot]:
    """Return the candidate spots of `polarity` in `level`, in the full-resolution coordinates of `image`."""

    def find_in_tile(tile: Box) -> list[Spot]:
        intensity = (level.planes[:, *tile.slices] - np.float32(image.black_level)).clip(0)
        log_planes = polarity * np.log(intensity + INTENSITY_OFFSET)
        return [spot for radius in SHADOW_RADII for spot in _fit_shadows(log_planes, radius, threshold_scale)]

    scale_factor = level.scale_factor
    block_center = (scale_factor - 1) / 2 * (1 + 1j)
    candidates = []
    for tile, expanded_tile, tile_spots in image.map_tiles(find_in_tile, level.shape, TILE_MARGIN):
        for spot in tile_spots:
            center = spot.center + complex(expanded_tile.left, expanded_tile.top)
            if tile.top <= center.imag < tile.bottom and tile.left <= center.real < tile.right:
                candidates.append(Spot(spot.snr, scale_factor * center + block_center, scale_factor * spot.radius))
    return candidates


def _fit_shadows(log_planes: np.ndarray, radius: float, threshold_scale: float) -> list[Spot]:
    """Return the colorless round peaks of about `radius` pixels in C×H×W `log_planes`, in which spots are positive."""
    gray = ndimage.gaussian_filter(log_planes.mean(axis=0), radius / 4)  # Keeps a spot, and removes most noise.
    min_depth = MIN_DEPTH * threshold_scale
    rows, columns = _find_blob_centers(gray, radius, min_response=min_depth / 4)

    model = _build_shadow_model(radius)
    patch_rows = (rows[:, None] + model.offsets[0]).clip(0, gray.shape[0] - 1)
    patch_columns = (columns[:, None] + model.offsets[1]).clip(0, gray.shape[1] - 1)
    patches = gray[patch_rows, patch_columns]
    coefficients = patches @ model.pseudoinverse.T
    depths = coefficients[:, 0]
    residuals = np.abs(patches - coefficients @ model.design_matrix.T)
    snrs = depths / (np.median(residuals, axis=1) + MAX_RESIDUAL_WEIGHT * residuals.max(axis=1) + 1e-6)
    indices = np.flatnonzero((depths > min_depth) & (depths < MAX_DEPTH) & (snrs > MIN_CANDIDATE_SNR * threshold_scale))

    channel_depths = log_planes[:, patch_rows[indices], patch_columns[indices]] @ model.pseudoinverse[0]
    is_colorless = np.ptp(channel_depths, axis=0) < MAX_TINT_FRACTION * depths[indices] + TINT_NOISE_TOLERANCE
    return [Spot(snrs[index], complex(columns[index], rows[index]), radius) for index in indices[is_colorless]]


def _find_blob_centers(gray: np.ndarray, radius: float, min_response: float) -> tuple[np.ndarray, ...]:
    """Return the rows and columns of the local maxima of H×W `gray` after a band-pass filter tuned to `radius`."""
    smoothed = ndimage.gaussian_filter(gray, radius / 2, truncate=3)
    response = smoothed - ndimage.uniform_filter(smoothed, 2 * round(1.5 * radius) + 1)
    return np.nonzero((response > min_response) & (response == ndimage.maximum_filter(response, 3)))


@functools.cache
def _build_shadow_model(radius: float) -> ShadowModel:
    """Return the model of a shadow that has half its depth at `radius` pixels, on a cubic polynomial background."""
    patch_radius = FIT_RADIUS_RATIO * radius
    max_offset = int(patch_radius)
    offsets = np.mgrid[-max_offset : max_offset + 1, -max_offset : max_offset + 1].reshape(2, -1)
    offsets = offsets[:, np.hypot(*offsets) <= patch_radius]
    y, x = offsets / radius
    shadow = 0.5 ** (np.hypot(y, x) ** 3)
    penumbra = shadow * (1 - shadow)  # Its terms absorb small errors of the radius and of the center.
    monomials = [y**y_degree * x**x_degree for y_degree in range(4) for x_degree in range(4 - y_degree)]
    design_matrix = np.stack([shadow, penumbra, penumbra * y, penumbra * x, *monomials], axis=1).astype(np.float32)
    return ShadowModel(offsets, design_matrix, np.linalg.pinv(design_matrix))
