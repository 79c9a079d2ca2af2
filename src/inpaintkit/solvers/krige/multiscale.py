"""Coarse-to-fine ordinary kriging of one plane.

The interior of a wide hole is smooth, so it is predicted at half the resolution. The ring around it is then predicted
from both the interior and the known pixels, which joins them without a discontinuity.
"""

from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.ops.resample import downsample_2x, downsample_weighted
from inpaintkit.runtime.threads import map_in_threads
from inpaintkit.solvers.krige.kriging_system import solve_kriging_systems
from inpaintkit.solvers.krige.local_variance import compute_variance_factors
from inpaintkit.solvers.krige.neighborhoods import build_cells, compute_chamfer_distance
from inpaintkit.solvers.krige.variogram import (
    PaddedPlane,
    fit_global_weights,
    fit_group_weights,
    get_basis_functions,
    get_difference_model,
)

DEPENDENCY_RADIUS_PIXELS = 48  # A prediction depends on the pixels within this distance.
MIN_INTERIOR_DEPTH_PIXELS = 18  # The interior of a hole begins at this distance from the known pixels.
TYPICAL_NEIGHBOR_RADIUS_PIXELS = 24  # A cell has few neighbors that are further than this from its targets.
BATCH_TARGET_COUNT = 8000  # Per kernel call.
DOWNSAMPLING_NOISE_LOSS_FRACTION = 0.75  # The mean of 2×2 pixels removes this fraction of the variance of white noise.
MIN_BLOCK_WEIGHT = 0.25  # One pixel of a 2×2 block.
# For a position between the second and the third sample, a quarter of a pixel from the third.
CATMULL_ROM_WEIGHTS = np.array([-3, 29, 111, -9], np.float32) / 128
CATMULL_ROM_RADIUS_PIXELS = 2


class Prediction(NamedTuple):
    """The H×W mean and variance of a kriged plane."""

    mean: np.ndarray
    variance: np.ndarray  # Zero unless `KrigingContext.needs_variance` is set.


class KrigingContext(NamedTuple):
    """The position of a plane, and the settings with which it is kriged."""

    origin: tuple[int, int] = (0, 0)  # The row and column of the plane's top-left pixel in the full raster.
    needs_variance: bool = False
    jobs: int = 1
    scales_variance: bool = True  # By the factors of `local_variance`.

    def crop_to(self, box: Box) -> "KrigingContext":
        """Return the context of the window `box` of this context's plane."""
        return self._replace(origin=box.translate(*self.origin).origin)


def predict_plane(
    values: np.ndarray, known: np.ndarray, target_mask: np.ndarray, context: KrigingContext
) -> Prediction:
    """Return H×W `values` with the pixels of `target_mask` predicted from the `known` pixels.

    `known` must have a true pixel, and must not overlap `target_mask`.
    """
    values = np.ascontiguousarray(np.where(known, values, 0), np.float32)
    known = np.ascontiguousarray(known)
    prediction = Prediction(values.copy(), np.zeros_like(values))
    if not target_mask.any():
        return prediction
    depth = compute_chamfer_distance(~known)
    training_plane = PaddedPlane.from_values(values, known)
    global_weights = fit_global_weights(training_plane)

    interior = depth >= MIN_INTERIOR_DEPTH_PIXELS
    if interior.any():
        interior &= compute_chamfer_distance(~target_mask) < TYPICAL_NEIGHBOR_RADIUS_PIXELS
    if not interior.any():
        _predict_targets(prediction, known, target_mask, depth, training_plane, global_weights, context)
        return prediction

    coarse_targets = ~known & (
        compute_chamfer_distance(~interior) < MIN_INTERIOR_DEPTH_PIXELS + TYPICAL_NEIGHBOR_RADIUS_PIXELS
    )
    # Complete the partly known 2×2 blocks first, so that downsampling keeps the position and slope of the hole's edge.
    edge = coarse_targets & (depth < 2)
    _predict_targets(prediction, known, edge, depth, training_plane, global_weights, context)
    coarse = _predict_at_half_resolution(prediction.mean, known, edge, coarse_targets, context)
    # The variance on the edge is mostly noise, and the coarse variance lacks the noise that downsampling removed.
    edge_variance = np.median(prediction.variance[edge]) if edge.any() else 0
    lost_noise_variance = np.float32(DOWNSAMPLING_NOISE_LOSS_FRACTION * edge_variance)
    min_variance = (coarse.variance + lost_noise_variance) * (coarse_targets & ~edge)

    prediction.mean[interior] = coarse.mean[interior]
    ring = target_mask & ~interior
    _predict_targets(prediction, known | interior, ring, depth, training_plane, global_weights, context)
    return Prediction(prediction.mean, np.maximum(prediction.variance, min_variance))


def _predict_targets(
    prediction: Prediction,
    source_mask: np.ndarray,
    target_mask: np.ndarray,
    depth: np.ndarray,
    training_plane: PaddedPlane,
    global_weights: np.ndarray,
    context: KrigingContext,
) -> None:
    """Krige the `target_mask` pixels of `prediction`, in place, from its `source_mask` pixels.

    The variograms are fitted to `training_plane`, which holds no predicted values, starting from `global_weights`.
    `depth` is the H×W distance from the known pixels.
    """
    if not target_mask.any():
        return
    cells = build_cells(source_mask, np.ascontiguousarray(target_mask), depth, context.origin)
    group_target_starts = cells.targets.starts[cells.group_starts]
    group_count = len(cells.group_starts) - 1
    first_groups = np.searchsorted(group_target_starts, range(0, group_target_starts[-1], BATCH_TARGET_COUNT))
    batch_starts = np.unique([*first_groups, group_count]).tolist()

    def predict_batch(batch_index: int) -> np.ndarray:
        group_starts = cells.group_starts[batch_starts[batch_index] : batch_starts[batch_index + 1] + 1]
        weights = fit_group_weights(
            training_plane, cells.neighbors, group_starts, get_difference_model(), global_weights
        )
        return solve_kriging_systems(
            prediction.mean, cells, group_starts, get_basis_functions(), weights, context.needs_variance
        )

    cell_means, cell_variances, misfits = np.hstack(
        list(map_in_threads(predict_batch, range(len(batch_starts) - 1), context.jobs))
    )

    if context.needs_variance and context.scales_variance:
        cell_variances *= compute_variance_factors(prediction.mean, depth == 0, cells, cell_means, misfits)

    # Cells overlap, so each pixel takes the weighted mean of its predictions.
    pixel_indices = np.flatnonzero(target_mask)
    bin_of_pixel = np.empty(target_mask.size, np.int32)
    bin_of_pixel[pixel_indices] = np.arange(len(pixel_indices))
    bins = bin_of_pixel[cells.targets.rows * np.int64(target_mask.shape[1]) + cells.targets.columns]
    weight_sums = np.bincount(bins, cells.blend_weights)
    prediction.mean.ravel()[pixel_indices] = np.bincount(bins, cell_means * cells.blend_weights) / weight_sums
    if context.needs_variance:
        prediction.variance.ravel()[pixel_indices] = (
            np.bincount(bins, cell_variances * cells.blend_weights) / weight_sums
        )


def _predict_at_half_resolution(
    values: np.ndarray, known: np.ndarray, predicted_mask: np.ndarray, target_mask: np.ndarray, context: KrigingContext
) -> Prediction:
    """Downsample H×W `values`, krige `target_mask`, and upsample the result to H×W.

    `values` is 0 outside `known` and `predicted_mask`.
    """
    height, width = known.shape
    origin_row, origin_column = context.origin
    top = origin_row % 2
    left = origin_column % 2
    padding = [(top, (top + height) % 2), (left, (left + width) % 2)]

    def align_to_blocks(plane: np.ndarray) -> np.ndarray:
        """Return `plane` as float32, padded with zeros to complete 2×2 blocks of the full raster."""
        return np.pad(plane, padding).astype(np.float32, copy=False)

    (coarse_values,), coverage = downsample_weighted(
        align_to_blocks(values)[None], align_to_blocks(known | predicted_mask), MIN_BLOCK_WEIGHT
    )
    coarse_known = downsample_2x(align_to_blocks(known)) > 0
    # The mean of an incomplete block is off its center, so such blocks are used only if they are the majority.
    complete_blocks = coarse_known & (coverage == 1)
    if 2 * np.count_nonzero(complete_blocks) >= np.count_nonzero(coarse_known):
        coarse_known = complete_blocks
    coarse_targets = (downsample_2x(align_to_blocks(target_mask)) > 0) & ~coarse_known
    coarse_context = context._replace(origin=(origin_row // 2, origin_column // 2))
    coarse = predict_plane(coarse_values, coarse_known, coarse_targets, coarse_context)

    window = Box(top, left, top + height, left + width).slices
    return Prediction(upsample_2x_cubic(coarse.mean)[window], upsample_2x_cubic(coarse.variance)[window])


def upsample_2x_cubic(plane: np.ndarray) -> np.ndarray:
    """Enlarge an H×W `plane` by 2 with Catmull-Rom interpolation. The facets of a linear one show in a hillshade."""
    padding = [(CATMULL_ROM_RADIUS_PIXELS, CATMULL_ROM_RADIUS_PIXELS), (0, 0)]
    for _ in range(2):  # Each pass enlarges the first axis and transposes.
        length = len(plane)
        padded = np.pad(plane, padding, "reflect", reflect_type="odd")
        plane = np.empty((2 * length, plane.shape[1]), np.float32)
        plane[::2] = sum(weight * padded[k : k + length] for k, weight in enumerate(CATMULL_ROM_WEIGHTS))
        plane[1::2] = sum(weight * padded[k + 1 : k + 1 + length] for k, weight in enumerate(CATMULL_ROM_WEIGHTS[::-1]))
        plane = plane.T
    return plane
