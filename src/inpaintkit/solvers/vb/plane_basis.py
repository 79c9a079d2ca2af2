"""The basis of Sain et al.: in each window and channel, a plane y = β₀ + β₁ row + β₂ column.

The hole is filled from its boundary inward, and filled pixels count as known for the later windows.
"""

import numpy as np

from inpaintkit.matching.block_matching import PaddedFlatIndex
from inpaintkit.runtime.simd import round_up_to_lanes
from inpaintkit.runtime.threads import map_in_threads
from inpaintkit.solvers.vb.overlap_add import OverlapAccumulator, WindowPredictions, WindowSettings
from inpaintkit.solvers.vb.variational_regression import (
    MIN_CONTRAST,
    Prior,
    RegressionBatch,
    compute_predictive_moments,
    fit_posterior,
)

DEFAULT_PRIOR = Prior("gamma", a0=3.0, b0=0.4, c0=25.0, d0=2.0)
OVERLAP_COUNTS = {"fast": 2, "normal": 3, "best": 5}  # The number of windows that cover a pixel, along each axis.
DEFAULT_WINDOW_SIZES = dict.fromkeys(OVERLAP_COUNTS, 10)
COLUMN_COUNT = 3
MIN_KNOWN_FRACTION = 0.25  # A window with fewer known pixels is deferred until its neighbors are filled.
ITERATION_COUNT = 4  # Of the variational updates.
BATCH_VALUE_COUNT = 32_000  # Windows times pixels times channels, in one batch of regressions.
VARIANCE_CALIBRATION_FACTOR = 1.4  # Measured: the variance in a hole over that at the known pixels that were fitted.


def inpaint_planes(values: np.ndarray, known: np.ndarray, hole: np.ndarray, settings: WindowSettings) -> np.ndarray:
    """Return the C×H×W `values` with the H×W `hole` filled from the `known` pixels.

    With `settings.needs_variance`, an additional last plane holds the predictive variance of the first channel.
    """
    channel_count = len(values)
    window_size = settings.window_size
    flat_index = PaddedFlatIndex(known.shape, 2 * window_size)
    planes = flat_index.flatten_image(np.concatenate([values, values[:1] * 0]) if settings.needs_variance else values)
    flat_known = flat_index.flatten_image(known)
    unfilled = flat_index.flatten_image(hole)
    hole_pixel_count = np.count_nonzero(hole)
    stride = max(window_size // OVERLAP_COUNTS[settings.quality], 1)
    batch_size = max(BATCH_VALUE_COUNT // (channel_count * window_size**2), 1)
    design = _create_design_matrices(window_size, batch_size * channel_count)
    pixel_offsets = flat_index.get_window_offsets(window_size).ravel()

    def predict_batch(window_indices: np.ndarray) -> WindowPredictions:
        return _predict_windows(planes[:channel_count], flat_known, window_indices, pixel_offsets, design, settings)

    while unfilled.any():
        window_indices = _select_windows(flat_index, flat_known, unfilled, window_size, stride)
        batches = np.split(window_indices, range(batch_size, len(window_indices), batch_size))
        accumulator = OverlapAccumulator(flat_index, len(planes), window_size)
        for predictions in map_in_threads(predict_batch, batches, settings.jobs):
            accumulator.add_predictions(predictions)
        unfilled_indices = np.flatnonzero(unfilled)
        means, is_covered = accumulator.get_means(unfilled_indices)
        filled_indices = unfilled_indices[is_covered]
        planes[:, filled_indices] = means[:, is_covered]
        flat_known[filled_indices] = True
        unfilled[filled_indices] = False
        settings.report_progress(len(filled_indices) / hole_pixel_count)
    return flat_index.to_image(planes)


def _select_windows(
    flat_index: PaddedFlatIndex, known: np.ndarray, unfilled: np.ndarray, window_size: int, stride: int
) -> np.ndarray:
    """Return the flat indices of the windows, on a grid of `stride`, with `unfilled` and enough `known` pixels.

    If no window has `MIN_KNOWN_FRACTION` of known pixels, select those that have the most.
    """
    has_unfilled = flat_index.count_window_pixels(unfilled, window_size)[::stride, ::stride] > 0
    known_counts = flat_index.count_window_pixels(known, window_size)[::stride, ::stride] * has_unfilled
    min_known_count = min(MIN_KNOWN_FRACTION * window_size**2, known_counts.max())
    rows, columns = np.nonzero(known_counts >= min_known_count)
    return stride * (rows * flat_index.width + columns)


def _create_design_matrices(window_size: int, regression_count: int) -> np.ndarray:
    """Return the paper's X for each regression, with the coordinates centered and scaled to unit variance."""
    coordinates = np.arange(window_size) - (window_size - 1) / 2
    coordinates /= coordinates.std()
    pixel_count = window_size**2
    design = np.zeros((round_up_to_lanes(regression_count), pixel_count, round_up_to_lanes(COLUMN_COUNT)), np.float32)
    design[..., :COLUMN_COUNT] = np.column_stack(
        [np.ones(pixel_count), coordinates.repeat(window_size), np.tile(coordinates, window_size)]
    )
    return design


def _predict_windows(
    planes: np.ndarray,
    known: np.ndarray,
    window_indices: np.ndarray,
    pixel_offsets: np.ndarray,
    design: np.ndarray,
    settings: WindowSettings,
) -> WindowPredictions:
    """Fit a plane to the `known` pixels of each of the C flat `planes` in B windows, and evaluate it at all pixels."""
    window_count = len(window_indices)
    window_size = settings.window_size
    pixel_indices = window_indices[:, None] + pixel_offsets
    weights = known[pixel_indices].astype(np.float32)
    known_counts = weights.sum(axis=1)
    # The priors have units, so each window is centered and divided by its contrast.
    y = planes.take(pixel_indices, axis=1)
    means = np.einsum("cbn,bn->cb", y, weights) / known_counts
    y -= means[..., None]
    contrasts = np.sqrt(np.einsum("cbn,cbn,bn->cb", y, y, weights) / known_counts) + MIN_CONTRAST

    batch = _create_regression_batch(y, contrasts, weights, design)
    posterior = fit_posterior(batch, COLUMN_COUNT, settings.prior, ITERATION_COUNT)
    beta = posterior.mean[: means.size, :COLUMN_COUNT].reshape(*means.shape, COLUMN_COUNT) * contrasts[..., None]
    beta[..., 0] += means

    # The first B regressions are those of the first channel.
    noise_variances = posterior.noise_variance[:window_count] * contrasts[0] ** 2
    window_weights = known_counts**2 / np.sqrt(noise_variances + noise_variances.mean() / known_counts)
    predictions = WindowPredictions(window_indices, window_weights, _evaluate_planes(beta, design[0], window_size))
    if not settings.needs_variance:
        return predictions
    _, model_variances = compute_predictive_moments(batch.design, batch.row_counts, posterior)
    variances = model_variances[:window_count] * contrasts[0, :, None] ** 2 + noise_variances[:, None]
    return predictions.with_variance(VARIANCE_CALIBRATION_FACTOR * variances.reshape(-1, window_size, window_size))


def _create_regression_batch(
    y: np.ndarray, contrasts: np.ndarray, weights: np.ndarray, design: np.ndarray
) -> RegressionBatch:
    """Return C·B regressions on `design` of the C×B×N `y` divided by the C×B `contrasts`, with B×N row `weights`."""
    regression_count = contrasts.size
    pixel_count = y.shape[2]
    batch = RegressionBatch.from_shape(regression_count, pixel_count, COLUMN_COUNT)
    np.divide(y, contrasts[..., None], out=batch.targets[:regression_count].reshape(y.shape))
    batch.weights[:regression_count].reshape(y.shape)[:] = weights
    batch.row_counts[:regression_count] = pixel_count
    return batch._replace(design=design[: len(batch.design)])


def _evaluate_planes(beta: np.ndarray, design: np.ndarray, window_size: int) -> np.ndarray:
    """Return Xβ as B×C×rows×padded columns, for C×B×3 coefficients `beta` and the `design` X of one window."""
    basis_images = np.zeros((COLUMN_COUNT, window_size, round_up_to_lanes(window_size)), np.float32)
    basis_images[..., :window_size] = design[:, :COLUMN_COUNT].T.reshape(COLUMN_COUNT, window_size, window_size)
    return np.einsum("bck,kyx->bcyx", np.ascontiguousarray(beta.swapaxes(0, 1)), basis_images)
