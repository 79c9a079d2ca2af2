"""Iterated nonlocal regression, in which the basis of each window is the most similar windows nearby.

Those windows contain estimated pixels too, so the fill and its basis improve together over several passes.
"""

from itertools import cycle

import numpy as np

from inpaintkit.matching.block_matching import PaddedFlatIndex, get_search_extent
from inpaintkit.ops.morphology import dilate_square, erode_square
from inpaintkit.ops.resample import downsample_2x, upsample_2x
from inpaintkit.ops.tension_spline import interpolate_tension_spline
from inpaintkit.solvers.vb.overlap_add import OverlapAccumulator, WindowSettings
from inpaintkit.solvers.vb.regression_pass import IterationState, PassPlan, RegressionPass
from inpaintkit.solvers.vb.variational_regression import Prior

DEFAULT_WINDOW_SIZES = {"fast": 12, "normal": 12, "best": 16}
DEFAULT_PRIOR = Prior("gamma", a0=3.0, b0=3.0, c0=1.0, d0=0.08)
PLANS = {
    "fast": [PassPlan(overlap_count=2, match_count=16, search_radius=8)] * 3,
    "normal": (
        [PassPlan(overlap_count=3, match_count=32, search_radius=12)] * 3
        + [PassPlan(overlap_count=3, match_count=32, search_radius=32)] * 2
    ),
    "best": (
        [PassPlan(overlap_count=4, match_count=48, search_radius=16, search_channel_count=3)] * 2
        + [PassPlan(overlap_count=4, match_count=64, search_radius=64, search_channel_count=3)] * 5
    ),
}
# A speck is surrounded by known pixels, so the windows that are centered on it suffice.
_SPECK_PLAN = PassPlan(
    overlap_count=3, match_count=32, search_radius=12, margin_fraction=1 / 3, min_row_weight=0.3, minor_channel_stride=8
)
SPECK_PLANS = PLANS | {
    "normal": [
        *[_SPECK_PLAN] * 3,
        _SPECK_PLAN._replace(search_radius=32),
        _SPECK_PLAN._replace(search_radius=32, search_channel_count=3),
    ]
}
SPECK_OUTLINE_SIZE = 23  # A hole pixel is in a speck if the outline of this square around it has no hole pixel.
MIN_SPECK_FRACTION = 0.7  # Of the hole pixels, for SPECK_PLANS to apply.
MAX_SPECK_SAMPLE_COUNT = 200
# Of the window grid in successive passes, in fractions of its stride.
GRID_SHIFTS = [(0, 0), (0.5, 0.5), (0, 0.5), (0.5, 0), (0.25, 0.25), (0.75, 0.75), (0.25, 0.75), (0.75, 0.25)]
EXTRA_BORDER_WIDTH = 4  # A window's size is rounded to a multiple of its cell size, and to an even number of rows.

FULL_PASS_COUNT = 2  # Later passes skip the pixels that have converged.
# A pixel has converged if no update in a square around it exceeded a fraction of the root mean square gradient.
CONVERGENCE_WINDOW_SIZE = 9
CONVERGENCE_GRADIENT_FRACTION = 0.2
INITIAL_FILL_TENSION = 0.1
INITIAL_FILL_SWEEP_COUNT = 8
MIN_MULTISCALE_THICKNESS = 11  # A hole this thick is first filled at half resolution, where a window spans more of it.
BOUNDARY_RESIDUAL_WEIGHT = 0.5  # Of the residuals at adjacent known pixels, in a hole pixel's prediction.
# Both accelerate the interior pixels, which would otherwise need many more passes.
MOMENTUM = 0.4
INTERIOR_RELAXATION_FACTOR = 1.3

# Measured: the variance next to known pixels is this multiple of the regression's, and grows as a power of the depth.
VARIANCE_CALIBRATION_FACTOR = 1.7
VARIANCE_DEPTH_EXPONENT = 0.6
UNIFORM_VARIANCE = 1 / 12  # Of a uniform distribution over the image's range, 0 to 1.


def inpaint_planes(values: np.ndarray, known: np.ndarray, hole: np.ndarray, settings: WindowSettings) -> np.ndarray:
    """Return the C×H×W `values` with the H×W `hole` filled from the `known` pixels.

    With `settings.needs_variance`, an additional last plane holds the predictive variance of the first channel.
    """
    search_extent = max(get_search_extent(plan.search_radius) for plan in PLANS[settings.quality])
    flat_index = PaddedFlatIndex(known.shape, search_extent + settings.window_size + EXTRA_BORDER_WIDTH)
    state = IterationState(flat_index, _compute_initial_fill(values, known, hole, settings), known, hole)
    plans = SPECK_PLANS[settings.quality] if _is_speck_damage(state) else PLANS[settings.quality]
    passes = {plan: RegressionPass(state, plan, settings._replace(needs_variance=False)) for plan in set(plans)}
    relaxation = _Relaxation(state, passes[plans[0]].create_accumulator())
    for pass_index, (plan, grid_shift) in enumerate(zip(plans, cycle(GRID_SHIFTS), strict=False)):
        active = state.hole if pass_index < FULL_PASS_COUNT else relaxation.find_unconverged_pixels()
        relaxation.apply_pass(passes[plan], active, grid_shift)
        settings.report_progress(1 / len(plans))
    filled = flat_index.to_image(state.planes)
    if not settings.needs_variance:
        return filled
    return np.concatenate([filled, _estimate_variance(state, PLANS[settings.quality][-1], settings)])


def _is_speck_damage(state: IterationState) -> bool:
    """Return whether at least `MIN_SPECK_FRACTION` of a sample of the hole pixels are in isolated specks."""
    flat_index = state.flat_index
    hole_indices = np.flatnonzero(state.hole)
    sample_indices = hole_indices[:: len(hole_indices) // MAX_SPECK_SAMPLE_COUNT + 1]

    def count_hole_pixels(square_size: int) -> np.ndarray:
        return flat_index.sum_selected_windows(
            state.hole, flat_index.shift_diagonally(sample_indices, square_size // 2), square_size
        )

    is_in_speck = count_hole_pixels(SPECK_OUTLINE_SIZE) == count_hole_pixels(SPECK_OUTLINE_SIZE - 2)
    return bool(np.count_nonzero(is_in_speck) >= MIN_SPECK_FRACTION * len(sample_indices))


class _Relaxation:
    """Updates the hole pixels of `state` toward the predictions of each pass, by over-relaxation with momentum."""

    def __init__(self, state: IterationState, accumulator: OverlapAccumulator) -> None:
        flat_index = state.flat_index
        self._state = state
        self._accumulator = accumulator
        self._hole_indices = np.flatnonzero(state.hole)
        self._updates = np.zeros((len(state.planes), len(self._hole_indices)), np.float32)

        # The border mirrors the image, so it holds copies of the hole pixels near the image's edge.
        mirrored_hole = flat_index.flatten_image(flat_index.to_image(state.hole), mirrored=True)
        self._mirror_indices = np.flatnonzero(mirrored_hole & ~state.hole)
        self._mirror_source_indices = flat_index.get_mirror_sources(self._mirror_indices)

        # There is one entry for each pair of a hole pixel and a known 4-neighbor.
        neighbor_indices = self._hole_indices + np.array([[-flat_index.width], [-1], [1], [flat_index.width]])
        is_known_neighbor = state.known[neighbor_indices]
        self._boundary_indices = neighbor_indices[is_known_neighbor]
        self._boundary_hole_ids = np.nonzero(is_known_neighbor)[1]  # Indices into `_hole_indices`.
        self._relaxation_factors = np.where(
            is_known_neighbor.any(axis=0), np.float32(1), np.float32(INTERIOR_RELAXATION_FACTOR)
        )

    def apply_pass(self, regression_pass: RegressionPass, active: np.ndarray, grid_shift: tuple[float, float]) -> None:
        """Run `regression_pass` with `grid_shift`, and update the pixels of the flat mask `active` that it covers."""
        regression_pass.accumulate_predictions(active, grid_shift, self._accumulator)
        hole_predictions, is_hole_covered = self._accumulator.get_means(self._hole_indices)
        boundary_predictions, is_boundary_covered = self._accumulator.get_means(self._boundary_indices)
        self._accumulator.clear_pixels(np.concatenate([self._hole_indices, self._boundary_indices]))
        is_updated = is_hole_covered & active[self._hole_indices]
        for c, plane in enumerate(self._state.planes):
            boundary_residuals = (plane[self._boundary_indices] - boundary_predictions[c]) * is_boundary_covered
            mean_residuals = np.bincount(self._boundary_hole_ids, boundary_residuals, len(self._hole_indices)) / 4
            differences = hole_predictions[c] + BOUNDARY_RESIDUAL_WEIGHT * mean_residuals - plane[self._hole_indices]
            self._updates[c] = (differences * self._relaxation_factors + MOMENTUM * self._updates[c]) * is_updated
            plane[self._hole_indices] += self._updates[c]
            plane[self._mirror_indices] = plane[self._mirror_source_indices]

    def find_unconverged_pixels(self) -> np.ndarray:
        """Return the flat mask of the hole pixels that are near a large update of the last pass."""
        tolerance = CONVERGENCE_GRADIENT_FRACTION * np.sqrt(self._state.mean_squared_gradient)
        has_changed = np.zeros_like(self._state.hole)
        has_changed[self._hole_indices] = np.abs(self._updates).max(axis=0) > tolerance
        is_near_change = dilate_square(has_changed.reshape(-1, self._state.flat_index.width), CONVERGENCE_WINDOW_SIZE)
        return self._state.hole & is_near_change.ravel()


def _compute_initial_fill(
    values: np.ndarray, known: np.ndarray, hole: np.ndarray, settings: WindowSettings
) -> np.ndarray:
    """Return a smooth fill of the C×H×W `values`, corrected by a fill at half resolution where `hole` is thick."""
    smooth_fill = interpolate_tension_spline(values, known, INITIAL_FILL_TENSION, INITIAL_FILL_SWEEP_COUNT)
    if min(hole.shape) < 2 * settings.window_size:
        return smooth_fill
    hole_core = erode_square(hole, MIN_MULTISCALE_THICKNESS)
    if not hole_core.any():
        return smooth_fill
    coarse_known = downsample_2x(known.astype(np.float32)) >= 0.5
    if not coarse_known.any():
        return smooth_fill
    coarse_core = downsample_2x(hole_core.astype(np.float32)) > 0
    coarse_hole = ~coarse_known & dilate_square(coarse_core, MIN_MULTISCALE_THICKNESS)
    coarse_values = downsample_2x(smooth_fill)
    coarse_settings = settings._replace(needs_variance=False, report_progress=lambda fraction: None)
    coarse_fill = inpaint_planes(coarse_values, coarse_known, coarse_hole, coarse_settings)
    correction = (coarse_fill - coarse_values) * coarse_hole
    return smooth_fill + upsample_2x(correction, hole.shape) * hole


def _estimate_variance(state: IterationState, plan: PassPlan, settings: WindowSettings) -> np.ndarray:
    """Return the calibrated 1×H×W predictive variance of the first channel, from one more pass with `plan`.

    Windows fit their known pixels better than they predict, and increasingly so with the depth into a hole.
    """
    from scipy import ndimage

    flat_index = state.flat_index
    hole_indices = np.flatnonzero(state.hole)
    variance_pass = RegressionPass(state, plan, settings)
    accumulator = variance_pass.create_accumulator()
    variance_pass.accumulate_predictions(state.hole, GRID_SHIFTS[0], accumulator)
    means, is_covered = accumulator.get_means(hole_indices)
    if not is_covered.any():
        return np.full((1, *flat_index.shape), UNIFORM_VARIANCE, np.float32)

    flat_variance = np.zeros_like(state.planes[:1])
    flat_variance[0, hole_indices] = means[-1]
    has_variance = np.zeros_like(state.hole)
    has_variance[hole_indices] = is_covered
    variance = interpolate_tension_spline(
        flat_index.to_image(flat_variance), flat_index.to_image(has_variance), tension=1.0, sweeps=2
    ).clip(0)
    depth = ndimage.distance_transform_edt(~flat_index.to_image(state.known))
    return (VARIANCE_CALIBRATION_FACTOR * variance * np.maximum(depth, 1) ** VARIANCE_DEPTH_EXPONENT).astype(np.float32)
