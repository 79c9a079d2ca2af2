"""Composite of warped images: each cell of the hole blends the homographies that best fit the boundary near it."""

from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.tiling import get_grid_tiles
from inpaintkit.ops.box_filter import apply_box_filter
from inpaintkit.ops.morphology import dilate_square
from inpaintkit.ops.sampling import resample_systematic
from inpaintkit.runtime.simd import round_up_to_lanes
from inpaintkit.solvers.patch.guidance_map import COLOR_PLANES, TEXTURE_PLANES
from inpaintkit.solvers.patch.hole_context import ReducedHoleContext
from inpaintkit.solvers.patch.homography import accumulate_warped_images, sample_warped_image
from inpaintkit.solvers.patch.homography_search import HomographyMatches
from inpaintkit.solvers.patch.patchmatch import InterleavedImage
from inpaintkit.solvers.patch.seam_correction import compute_seam_correction
from inpaintkit.solvers.patch.solver_context import SolverContext

CELL_SIZE_PIXELS = 10  # Homographies are selected for the points of a grid with this spacing.
BLOCK_SIZE_CELLS = 12  # The cells of a square block use the same boundary samples.
# A block uses the homographies and boundary pixels within this distance plus half the hole's thickness.
BLOCK_RADIUS_BASE_PIXELS = 40

BOUNDARY_BAND_WIDTH_PIXELS = 16
BOUNDARY_DECAY_PIXELS = 4  # The sampling weight of a known pixel falls by a factor of e over this distance.
BOUNDARY_SAMPLE_COUNT = 500
SAMPLE_FALLOFF_PIXELS = 5  # Beyond this distance from a cell, a sample's weight falls with the cube of the distance.

COMPOSITE_TEXTURE_WEIGHT = 0.5  # Of the texture features, relative to the colors.
OFFSET_COMPENSATION_FRACTION = 0.7  # Of a warp's mean residual. It is added to the warp, and discounted in its error.
MIN_BOUNDARY_VARIANCE = 1e-5
UNKNOWN_SAMPLE_COST_VARIANCES = 0.5  # The error of a sample whose source is unknown, in variances of the boundary.
MIN_BOUNDARY_COVERAGE = 0.05  # A warp with less of its sample weight on known pixels has 1 added to its error.
# A warp has a cost if its value at the cell is an outlier relative to the boundary, such as a face on a uniform wall.
OUTLIER_THRESHOLD_VARIANCES = 4.0
OUTLIER_COST_WEIGHT = 0.1
UNKNOWN_SOURCE_COST = 1e9  # For a warp whose source is unknown at the cell itself.

HOMOGRAPHIES_PER_CELL = 12
BLEND_COST_EXPONENT = 3  # The weight of a warp falls as this power of its cost.
MIN_COVERED_WEIGHT = 0.02
WARP_VARIANCE_WINDOW_SIZE = 5


class HomographyComposite(NamedTuple):
    """The blended warps over `box` of the hole context. Errors and variances are H×W, and summed over the features."""

    box: Box
    planes: np.ndarray  # F×H×W
    covered: np.ndarray  # H×W bool: the hole pixels for which a warp has a value.
    warp_variance: np.ndarray  # The variance among the warps.
    boundary_error: np.ndarray  # The mean squared error of the warps on the nearby boundary.
    boundary_variance: np.ndarray  # The variance of the nearby boundary.


class _CellWarps(NamedTuple):
    """The K best warps for each of N cells."""

    homographies: np.ndarray  # N×K×3×3
    weights: np.ndarray  # N×K
    feature_offsets: np.ndarray  # N×K×F
    boundary_error: np.ndarray  # N
    boundary_variance: np.ndarray  # N


class _WarpSums(NamedTuple):
    """The accumulated warps of all cells."""

    moments: np.ndarray  # H×W×2×F, as in `accumulate_warped_images`.
    cell_errors: np.ndarray  # `_CellWarps.boundary_error` on the grid of cells.
    cell_variances: np.ndarray  # `_CellWarps.boundary_variance` on the grid of cells.


def build_composite(
    hole_context: ReducedHoleContext, matches: HomographyMatches, context: SolverContext
) -> HomographyComposite:
    """Fill the hole of `hole_context` with a locally weighted mean of the image warped by `matches`."""
    feature_count = len(hole_context.planes)
    feature_weights = np.ones((feature_count, 1, 1), np.float32)
    feature_weights[TEXTURE_PLANES] = COMPOSITE_TEXTURE_WEIGHT
    image = InterleavedImage.create_zeros(feature_count + 1, *hole_context.hole.shape)
    image.planes[:-1] = hole_context.planes * feature_weights
    image.planes[-1] = hole_context.known
    box = Box.from_mask(hole_context.hole).expand(1, hole_context.hole.shape)
    moments, cell_errors, cell_variances = _accumulate_warps(image, hole_context, matches, box, context)

    weight_sum = moments[..., 0, feature_count]  # The weighted sum of the known mask.
    divisor = np.maximum(weight_sum, 1e-9)
    mean = np.moveaxis(moments[..., 0, :feature_count], 2, 0) / divisor
    mean_square = np.moveaxis(moments[..., 1, :feature_count], 2, 0) / divisor
    warp_variance = apply_box_filter((mean_square - mean**2).sum(axis=0).clip(0), WARP_VARIANCE_WINDOW_SIZE)

    planes = mean / feature_weights
    covered = weight_sum > MIN_COVERED_WEIGHT
    seam = covered & hole_context.known[box.slices]
    seam_residuals = (hole_context.planes[:, *box.slices] - planes)[COLOR_PLANES, seam]
    planes[COLOR_PLANES] += compute_seam_correction(seam_residuals, seam)
    return HomographyComposite(
        box=box,
        planes=planes,
        covered=covered & hole_context.hole[box.slices],
        warp_variance=warp_variance,
        boundary_error=_interpolate_cells(cell_errors, box.shape),
        boundary_variance=_interpolate_cells(cell_variances, box.shape),
    )


def _accumulate_warps(
    image: InterleavedImage,
    hole_context: ReducedHoleContext,
    matches: HomographyMatches,
    box: Box,
    context: SolverContext,
) -> _WarpSums:
    """Select the warps of `image` for each cell near the hole, and sum them over `box`."""
    band_pixels, hole_distances = hole_context.find_boundary_band(BOUNDARY_BAND_WIDTH_PIXELS)
    block_radius = BLOCK_RADIUS_BASE_PIXELS + hole_context.thickness / 2
    box_to_image = np.eye(3)
    box_to_image[:2, 2] = box.origin

    target_mask = dilate_square(hole_context.hole[box.slices], 3)  # Seam correction needs the boundary too.
    near_target = dilate_square(np.pad(target_mask, (0, CELL_SIZE_PIXELS)), 2 * CELL_SIZE_PIXELS + 1)
    active_cells = near_target[::CELL_SIZE_PIXELS, ::CELL_SIZE_PIXELS]
    blocks = [
        block for block in get_grid_tiles(active_cells.shape, BLOCK_SIZE_CELLS) if active_cells[block.slices].any()
    ]

    feature_count = len(hole_context.planes)
    padded_feature_count = round_up_to_lanes(image.feature_count)
    moments = np.zeros((*box.shape, 2, padded_feature_count), np.float32)
    cell_errors = np.zeros(active_cells.shape, np.float32)
    cell_variances = np.zeros(active_cells.shape, np.float32)
    for block in blocks:
        context.progress.advance(1 / len(blocks))
        cells = np.argwhere(active_cells[block.slices]) + block.origin
        centers_in_box = cells * CELL_SIZE_PIXELS
        centers = centers_in_box + box.origin
        block_distances = _compute_bounding_box_distances(band_pixels, centers)
        is_near_pixel = block_distances < block_radius
        is_near_match = _compute_bounding_box_distances(matches.window_centers, centers) < block_radius
        if not is_near_pixel.any() or not is_near_match.any():
            continue

        # Importance sampling: pixels far from the block are sampled less often, and weighted more.
        falloff = 2 * block_distances[is_near_pixel] / block_radius
        sampling_weights = np.exp(-hole_distances[is_near_pixel] / BOUNDARY_DECAY_PIXELS - falloff)
        sample_indices = resample_systematic(sampling_weights, BOUNDARY_SAMPLE_COUNT)
        sample_pixels = band_pixels[is_near_pixel][sample_indices]
        sample_weights = _compute_sample_weights(centers, sample_pixels, np.exp(falloff[sample_indices]))
        warps = _select_warps(image, matches.homographies[is_near_match], centers, sample_pixels, sample_weights)

        feature_offsets = np.zeros((warps.weights.size, padded_feature_count), np.float32)
        feature_offsets[:, :feature_count] = warps.feature_offsets.reshape(-1, feature_count)
        homographies = warps.homographies.reshape(-1, 3, 3) @ box_to_image
        weights = warps.weights.ravel()
        accumulate_warped_images(
            image, homographies, weights, feature_offsets, centers_in_box, CELL_SIZE_PIXELS, target_mask, moments
        )
        cell_errors[*cells.T] = warps.boundary_error
        cell_variances[*cells.T] = warps.boundary_variance
    return _WarpSums(moments, cell_errors, cell_variances)


def _compute_bounding_box_distances(points: np.ndarray, enclosed_points: np.ndarray) -> np.ndarray:
    """Return the distance of each of N×2 `points` from the bounding box of `enclosed_points`, or 0 inside it."""
    nearest_points = points.clip(enclosed_points.min(axis=0), enclosed_points.max(axis=0))
    return np.hypot(*(points - nearest_points).T)


def _compute_sample_weights(
    cell_centers: np.ndarray, sample_pixels: np.ndarray, importance_weights: np.ndarray
) -> np.ndarray:
    """Return the N×S weights of S×2 `sample_pixels` for N×2 `cell_centers`. Each row sums to 1."""
    row_offsets = np.subtract.outer(cell_centers[:, 0], sample_pixels[:, 0], dtype=np.float32)
    column_offsets = np.subtract.outer(cell_centers[:, 1], sample_pixels[:, 1], dtype=np.float32)
    squared_distances = row_offsets**2 + column_offsets**2
    weights = importance_weights.astype(np.float32) * (squared_distances + SAMPLE_FALLOFF_PIXELS**2) ** np.float32(-1.5)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _select_warps(
    image: InterleavedImage,
    homographies: np.ndarray,
    cell_centers: np.ndarray,
    sample_pixels: np.ndarray,
    sample_weights: np.ndarray,
) -> _CellWarps:
    """Return the best of K `homographies` for each of N `cell_centers`, by their error at S `sample_pixels`.

    `sample_weights` is N×S.
    """
    boundary_values = image.pixels[sample_pixels @ (image.width, 1)]  # S×(F+1)
    boundary_mean = sample_weights @ boundary_values
    boundary_mean_square = sample_weights @ np.square(boundary_values).sum(axis=1)
    boundary_variance = (boundary_mean_square - np.square(boundary_mean).sum(axis=1)).clip(0) + MIN_BOUNDARY_VARIANCE
    variance = boundary_variance[:, None]

    warped_samples = np.ascontiguousarray(
        sample_warped_image(image, homographies, sample_pixels + 0.5).transpose(2, 1, 0)
    )
    is_known = warped_samples[-1]  # S×K
    residuals = boundary_values.T[:-1, :, None] * is_known - warped_samples[:-1]  # F×S×K
    coverage = sample_weights @ is_known + 1e-6  # N×K
    mean_residuals = sample_weights @ residuals / coverage  # F×N×K
    errors = sample_weights @ np.einsum("fsk,fsk->sk", residuals, residuals) / coverage
    errors -= OFFSET_COMPENSATION_FRACTION * np.square(mean_residuals).sum(axis=0)
    errors = errors.clip(0) + UNKNOWN_SAMPLE_COST_VARIANCES * (1 - coverage).clip(0) * variance
    errors[coverage < MIN_BOUNDARY_COVERAGE] += 1

    feature_offsets = OFFSET_COMPENSATION_FRACTION * mean_residuals
    warped_centers = sample_warped_image(image, homographies, cell_centers).transpose(2, 1, 0)  # (F+1)×N×K
    deviations = warped_centers[:-1] + feature_offsets - boundary_mean.T[:-1, :, None]
    outlier_excess = np.square(deviations).sum(axis=0) - OUTLIER_THRESHOLD_VARIANCES * variance
    costs = errors + OUTLIER_COST_WEIGHT * outlier_excess.clip(0)
    costs = np.where(warped_centers[-1] > 0, costs, UNKNOWN_SOURCE_COST)

    best_indices = np.argsort(costs, axis=1)[:, :HOMOGRAPHIES_PER_CELL]
    cell_indices = np.arange(len(cell_centers))[:, None]
    weights = (costs[cell_indices, best_indices] / variance.astype(float) + 0.01) ** -BLEND_COST_EXPONENT
    weights /= weights.sum(axis=1, keepdims=True)
    return _CellWarps(
        homographies=homographies[best_indices],
        weights=weights,
        feature_offsets=np.moveaxis(feature_offsets[:, cell_indices, best_indices], 0, 2),
        boundary_error=(weights * errors[cell_indices, best_indices]).sum(axis=1),
        boundary_variance=boundary_variance,
    )


def _interpolate_cells(cell_values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Interpolate the 2-D `cell_values` linearly to an image of `shape`, whose first pixel is at the first cell."""
    enlarged = cell_values.repeat(CELL_SIZE_PIXELS, axis=0).repeat(CELL_SIZE_PIXELS, axis=1)
    smoothed = np.pad(apply_box_filter(enlarged, CELL_SIZE_PIXELS + 1), (0, CELL_SIZE_PIXELS), "edge")
    offset = CELL_SIZE_PIXELS // 2
    return smoothed[Box.from_shape(shape).translate(offset, offset).slices]
