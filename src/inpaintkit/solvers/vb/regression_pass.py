"""One pass of nonlocal regression: regress each window that overlaps the hole on its best matches."""

from typing import NamedTuple

import numpy as np

from inpaintkit.matching.block_matching import (
    MAX_COST,
    PaddedFlatIndex,
    find_nearest_windows,
    get_cache_order,
    get_search_offsets,
)
from inpaintkit.ops.box_filter import create_gaussian_window, reduce_windows
from inpaintkit.runtime.simd import round_up_to_lanes
from inpaintkit.runtime.threads import map_in_threads
from inpaintkit.solvers.vb.design_matrix import NonlocalBasis, Stencil, build_design_matrices, combine_matches
from inpaintkit.solvers.vb.overlap_add import OverlapAccumulator, WindowPredictions, WindowSettings
from inpaintkit.solvers.vb.variational_regression import (
    Posterior,
    RegressionBatch,
    compute_predictive_moments,
    fit_posterior,
)

BATCH_PIXEL_COUNT = 14_000  # Windows times pixels, in one batch of regressions.
HOLE_CONFIDENCE = 0.75  # In the search, the weight of a difference at an estimated pixel.
MATCH_WEIGHT_EXPONENT = 0.3  # A match's weight falls as this power of its cost.
MATCH_WEIGHT_ROLLOFF = 0.9  # It also falls linearly, by this fraction at the worst match, so that the cutoff is soft.
OBSERVATION_WEIGHT = 0.17  # Adjacent residuals are correlated, so a pixel counts as this fraction of an observation.
# It counts as less, by this power of the local fraction of known pixels, because the columns then hold estimates too.
KNOWN_DENSITY_EXPONENT = 0.7
KNOWN_DENSITY_WINDOW_SIZE = 24
ROW_TAPER_RELATIVE_SIGMA = 0.2  # In window sizes. Rows have the most weight near the window's center.
MAX_MINOR_CHANNEL_COUNT = 3  # The number of channels, after the first, that contribute rows.
GRADIENT_SAMPLE_ROW_COUNT = 128  # The mean squared gradient is estimated from about this many rows.
# A window's weight in the overlap-add rises with its fraction of known pixels, and falls with its mean squared error.
KNOWN_FRACTION_EXPONENT = 1.5
FIT_ERROR_EXPONENT = 0.5
# That error is pooled with this many pixels at the mean squared gradient, because a few pixels are easily overfitted.
FIT_ERROR_PSEUDOCOUNT = 3.0


class PassPlan(NamedTuple):
    """The parameters of one pass."""

    overlap_count: int  # The number of windows that cover a pixel, along each axis.
    match_count: int  # The number of columns of the design matrix. It must be a multiple of LANE_COUNT.
    search_radius: int  # In pixels.
    search_channel_count: int = 1
    iteration_count: int = 2  # Of the variational updates.
    margin_fraction: float = 1 / 6  # A window is skipped if only its margin, of this relative width, overlaps the hole.
    min_row_weight: float = 0.1  # Rows with a smaller taper are omitted, to save time.
    minor_channel_stride: int = 4  # Each channel after the first contributes a row at one pixel in this many.


class IterationState:
    """The current estimate of the image, and the masks that do not change. All arrays are flattened by `flat_index`."""

    def __init__(
        self, flat_index: PaddedFlatIndex, initial_values: np.ndarray, known: np.ndarray, hole: np.ndarray
    ) -> None:
        self.flat_index = flat_index
        self.planes = flat_index.flatten_image(initial_values, mirrored=True)
        self.known = flat_index.flatten_image(known)
        self.hole = flat_index.flatten_image(hole)
        self.mirrored_known = flat_index.flatten_image(known, mirrored=True)
        self.confidence = np.full(flat_index.size, HOLE_CONFIDENCE, np.float32)
        np.copyto(self.confidence, 1, where=self.known)
        row_stride = max(len(known) // GRADIENT_SAMPLE_ROW_COUNT, 1)
        sample = initial_values[0, ::row_stride].ravel()
        self.mean_squared_gradient = np.mean(np.square(np.gradient(np.pad(sample, 1, "edge")))) + 1e-8


class RegressionPass:
    """Predicts windows of `state` from their matches, as `plan` specifies. It does not modify `state`."""

    def __init__(self, state: IterationState, plan: PassPlan, settings: WindowSettings) -> None:
        self._state = state
        self._flat_index = state.flat_index
        self._plan = plan
        self._settings = settings
        self._cell_size = max(round(settings.window_size / plan.overlap_count), 1)  # Also the stride between windows.
        self._window_size = self._cell_size * plan.overlap_count
        self._search_offsets = get_search_offsets(plan.search_radius, state.flat_index.width)
        self._stencil = self._create_stencil()
        # Only `_predict_variance` uses this mask.
        self._all_pixels = np.ones(state.flat_index.size if settings.needs_variance else 0, bool)

    def create_accumulator(self) -> OverlapAccumulator:
        """Return an empty accumulator for the predictions of this pass."""
        channel_count = len(self._state.planes)
        plane_count = channel_count + 1 if self._settings.needs_variance else channel_count
        return OverlapAccumulator(self._flat_index, plane_count, self._window_size)

    def accumulate_predictions(
        self, active: np.ndarray, grid_shift: tuple[float, float], accumulator: OverlapAccumulator
    ) -> None:
        """Predict the windows that contain pixels of the flat mask `active`, and add them to `accumulator`.

        The grid of windows is shifted down and right by `grid_shift`, in fractions of its stride.
        """
        window_indices = self._select_windows(active, grid_shift)
        batch_size = round_up_to_lanes(BATCH_PIXEL_COUNT // self._window_size**2 - 1)
        batches = [window_indices[start : start + batch_size] for start in range(0, len(window_indices), batch_size)]
        for predictions in map_in_threads(self._predict_windows, batches, self._settings.jobs):
            accumulator.add_predictions(predictions)

    def _create_stencil(self) -> Stencil:
        """Select the samples with enough taper: all those of the first channel, and a lattice in the minor channels."""
        taper = create_gaussian_window(self._window_size, ROW_TAPER_RELATIVE_SIGMA)
        channel_count = min(len(self._state.planes), 1 + MAX_MINOR_CHANNEL_COUNT)
        c, y, x = np.indices((channel_count, self._window_size, self._window_size))
        is_on_lattice = (x + 2 * y + c) % self._plan.minor_channel_stride == 0
        is_selected = (taper >= self._plan.min_row_weight) & ((c == 0) | is_on_lattice)
        coordinates = y[is_selected], x[is_selected]
        return Stencil(
            self._flat_index.get_window_offsets(self._window_size)[coordinates], c[is_selected], taper[coordinates]
        )

    def _select_windows(self, active: np.ndarray, grid_shift: tuple[float, float]) -> np.ndarray:
        """Return the flat indices of the windows that have a known pixel, and an `active` pixel inside their margin."""
        width = self._flat_index.width
        stride = self._cell_size
        top = int(stride * grid_shift[0])
        left = int(stride * grid_shift[1])
        margin = int(self._plan.margin_fraction * self._window_size)
        has_active = reduce_windows(np.logical_or, active.reshape(-1, width), self._window_size - 2 * margin)
        rows, columns = np.nonzero(has_active[top + margin :: stride, left + margin :: stride])
        window_indices = (rows * stride + top) * width + columns * stride + left
        window_indices = window_indices[get_cache_order(columns, self._plan.overlap_count)]
        known_counts = self._flat_index.sum_selected_windows(self._state.known, window_indices, self._window_size)
        return window_indices[known_counts > 0]

    def _predict_windows(self, window_indices: np.ndarray) -> WindowPredictions:
        """Regress the known pixels of each window on its matches, and predict all of its pixels."""
        basis = self._find_basis(window_indices)
        batch = RegressionBatch.from_shape(
            len(window_indices), len(self._stencil.pixel_offsets), self._plan.match_count
        )
        contrasts = build_design_matrices(self._state.planes, self._state.known, self._stencil, basis, batch)
        posterior = fit_posterior(batch, self._plan.match_count, self._settings.prior, self._plan.iteration_count)
        weights = self._compute_window_weights(window_indices, posterior, contrasts)
        predictions = WindowPredictions(window_indices, weights, self._predict_mean(basis, posterior))
        if not self._settings.needs_variance:
            return predictions
        return predictions.with_variance(self._predict_variance(basis, posterior, contrasts))

    def _find_basis(self, window_indices: np.ndarray) -> NonlocalBasis:
        """Find the matches of each window by block matching, and weight them by their costs."""
        shape = len(window_indices), self._plan.match_count
        match_indices = np.empty(shape, np.int64)
        costs = np.empty(shape, np.float32)
        find_nearest_windows(
            self._state.planes[: self._plan.search_channel_count],
            self._state.confidence,
            self._flat_index.width,
            window_indices,
            self._cell_size,
            self._plan.overlap_count,
            self._search_offsets,
            match_indices,
            costs,
        )
        worst_costs = np.where(costs < MAX_COST, costs, 0).max(axis=1, keepdims=True)
        match_weights = costs**-MATCH_WEIGHT_EXPONENT * np.maximum(1 - MATCH_WEIGHT_ROLLOFF * costs / worst_costs, 0)
        match_weights /= match_weights.sum(axis=1, keepdims=True)
        observation_weights = OBSERVATION_WEIGHT * self._measure_known_density(window_indices) ** KNOWN_DENSITY_EXPONENT
        return NonlocalBasis(window_indices, match_indices, match_weights, np.sqrt(match_weights), observation_weights)

    def _measure_known_density(self, window_indices: np.ndarray) -> np.ndarray:
        """Return the fraction of known pixels in a square centered on each window."""
        square_size = max(KNOWN_DENSITY_WINDOW_SIZE, self._window_size)
        square_indices = self._flat_index.shift_diagonally(window_indices, (square_size - self._window_size) // 2)
        return (
            self._flat_index.sum_selected_windows(self._state.mirrored_known, square_indices, square_size)
            / square_size**2
        )

    def _compute_window_weights(
        self, window_indices: np.ndarray, posterior: Posterior, contrasts: np.ndarray
    ) -> np.ndarray:
        """Return the weight of each window in the overlap-add."""
        known_counts = self._flat_index.sum_selected_windows(self._state.known, window_indices, self._window_size)
        squared_errors = posterior.mean_squared_error[: len(window_indices)] * contrasts**2 * known_counts
        prior_squared_error = FIT_ERROR_PSEUDOCOUNT * self._state.mean_squared_gradient
        pooled_errors = (squared_errors + prior_squared_error) / (known_counts + FIT_ERROR_PSEUDOCOUNT)
        known_fractions = known_counts / self._window_size**2
        return known_fractions**KNOWN_FRACTION_EXPONENT / pooled_errors**FIT_ERROR_EXPONENT

    def _predict_mean(self, basis: NonlocalBasis, posterior: Posterior) -> np.ndarray:
        """Return the mean of the matches plus Xm in all channels, as B×C×rows×padded columns."""
        # That sum is itself a linear combination of the matches, so X is not needed.
        window_count = len(basis.window_indices)
        coefficients = posterior.mean[:window_count] * basis.column_scales
        coefficients += basis.match_weights * (1 - coefficients.sum(axis=1, keepdims=True))
        planes = self._state.planes
        even_row_count = self._window_size + self._window_size % 2
        means = np.empty((window_count, len(planes), even_row_count, round_up_to_lanes(self._window_size)), np.float32)
        combine_matches(planes, self._flat_index.width, basis.match_indices, coefficients, means)
        return means

    def _predict_variance(self, basis: NonlocalBasis, posterior: Posterior, contrasts: np.ndarray) -> np.ndarray:
        """Return the B×size×size predictive variance d/c + xᵀSx of the first channel."""
        window_count = len(contrasts)
        pixel_offsets = self._flat_index.get_window_offsets(self._window_size).ravel()
        stencil = Stencil(pixel_offsets, np.zeros_like(pixel_offsets), np.ones(len(pixel_offsets), np.float32))
        batch = RegressionBatch.from_shape(window_count, len(pixel_offsets), self._plan.match_count)
        design_scales = build_design_matrices(self._state.planes, self._all_pixels, stencil, basis, batch)
        _, scaled_variances = compute_predictive_moments(batch.design, batch.row_counts, posterior)
        model_variances = scaled_variances[:window_count] * design_scales[:, None] ** 2
        noise_variances = posterior.noise_variance[:window_count] * contrasts**2
        return (model_variances + noise_variances[:, None]).reshape(window_count, self._window_size, self._window_size)
