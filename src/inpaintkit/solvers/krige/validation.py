"""Shrink regression kriging towards ordinary kriging, by its leverage and by its errors on held-out blocks."""

from collections.abc import Callable, Iterable

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.solvers.krige.covariates import DEVIATION_EPSILON, CovariateSubset, expand_to_training_box
from inpaintkit.solvers.krige.multiscale import KrigingContext, Prediction, predict_plane

VALIDATION_MARGIN_PIXELS = 80  # Around one target. It bounds the cost of a validation.
MAX_GAP_SHIFT_COUNT = 16
TARGET_HELD_OUT_FRACTION = 0.25  # Of the training pixels.
MAX_HELD_OUT_FRACTION = 0.5
MIN_HELD_OUT_PIXEL_LIMIT = 600  # At most this many pixels are held out, or as many as there are targets.
MAX_HELD_OUT_PIXEL_LIMIT = 2400  # More would cost time, and hardly change the weight.
PIXELS_PER_INDEPENDENT_SAMPLE = 300  # Adjacent residuals are correlated.
PRIOR_REGRESSION_WEIGHT = 0.3  # It counts as one independent sample.
# The usual rule for a high leverage: twice the mean, which is 1 for each covariate. Nearer targets are interpolated.
MAX_INTERPOLATION_LEVERAGE = 2
COVARIANCE_EPSILON = 1e-4  # Of standardized covariates.
# A prediction is weighted by its precision to this power, because the errors of the two are strongly correlated.
PRECISION_EXPONENT = 3

# Predicts the targets of a subset from H×W values.
Regressor = Callable[[np.ndarray, CovariateSubset, KrigingContext], Prediction]


def predict_with_validation(
    values: np.ndarray,
    known: np.ndarray,
    target_mask: np.ndarray,
    subsets: Iterable[CovariateSubset],
    regress: Regressor,
    context: KrigingContext,
) -> Prediction:
    """Krige `target_mask` of H×W `values` from the `known` pixels, and blend in a regression on each of `subsets`."""
    context = context._replace(needs_variance=True)
    prediction = predict_plane(values, known, target_mask, context)
    for subset in subsets:
        weight = _fit_regression_weight(values, known, subset, regress, context)
        ordinary = _select_pixels(prediction, subset.target_mask)
        blended = _blend_predictions(ordinary, _run_regression(values, subset, regress, context), weight)
        prediction.mean[subset.target_mask] = blended.mean
        prediction.variance[subset.target_mask] = blended.variance
    return prediction


def _fit_regression_weight(
    values: np.ndarray, known: np.ndarray, subset: CovariateSubset, regress: Regressor, context: KrigingContext
) -> float:
    """Return the weight for `_blend_predictions`, in 0..1, with the least squared error on held-out pixels."""
    target_indices = np.flatnonzero(subset.target_mask)
    row, column = divmod(int(target_indices[len(target_indices) // 2]), known.shape[1])
    box = expand_to_training_box(Box(row, column, row + 1, column + 1), subset.training_mask, VALIDATION_MARGIN_PIXELS)
    window = box.slices
    context = context.crop_to(box)
    held_out = _select_held_out_blocks(~known[window], subset.training_mask[window])
    max_count = min(
        max(len(target_indices), MIN_HELD_OUT_PIXEL_LIMIT),
        MAX_HELD_OUT_PIXEL_LIMIT,
        int(MAX_HELD_OUT_FRACTION * np.count_nonzero(subset.training_mask[window])),
    )
    held_out = _keep_nearest_pixels(held_out, (row - box.top, column - box.left), max_count)
    if not held_out.any():
        return PRIOR_REGRESSION_WEIGHT

    held_out_subset = CovariateSubset(held_out, subset.covariates[:, *window], subset.training_mask[window] & ~held_out)
    regression = _run_regression(values[window], held_out_subset, regress, context)
    ordinary = _select_pixels(predict_plane(values[window], known[window] & ~held_out, held_out, context), held_out)
    errors = values[window][held_out] - ordinary.mean
    corrections = _blend_predictions(ordinary, regression, 1).mean - ordinary.mean
    weight = np.clip(corrections @ errors / (corrections @ corrections + DEVIATION_EPSILON**2), 0, 1)
    # The precision of a least-squares weight grows as the errors that remain become smaller.
    error_ratio = errors @ errors / (np.square(errors - weight * corrections).sum() + DEVIATION_EPSILON**2)
    sample_count = error_ratio * len(errors) / PIXELS_PER_INDEPENDENT_SAMPLE
    return float((sample_count * weight + PRIOR_REGRESSION_WEIGHT) / (sample_count + 1))


def _select_held_out_blocks(gaps: np.ndarray, training_mask: np.ndarray) -> np.ndarray:
    """Return the pixels of H×W `training_mask` under shifted copies of `gaps`."""
    rng = np.random.default_rng(0)  # Kriging does not depend on the seed of the fill.
    training_count = np.count_nonzero(training_mask)
    held_out = np.zeros(gaps.shape, bool)
    for _ in range(MAX_GAP_SHIFT_COUNT):
        held_out |= np.roll(gaps, rng.integers(gaps.shape), (0, 1)) & training_mask
        if np.count_nonzero(held_out) >= TARGET_HELD_OUT_FRACTION * training_count:
            break
    return held_out


def _keep_nearest_pixels(mask: np.ndarray, center: tuple[int, int], max_count: int) -> np.ndarray:
    """Return the `max_count` pixels of H×W `mask` that are nearest to `center`, which keeps blocks contiguous."""
    points = np.argwhere(mask)
    order = np.argsort(np.square(points - center).sum(axis=1), kind="stable")
    nearest = np.zeros_like(mask)
    nearest[*points[order[:max_count]].T] = True
    return nearest


def _run_regression(
    values: np.ndarray, subset: CovariateSubset, regress: Regressor, context: KrigingContext
) -> Prediction:
    """Return the prediction at the N targets of `subset`, with a variance that includes that of the coefficients."""
    context = context._replace(scales_variance=False)  # A residual is not a signal level.
    mean, variance = _select_pixels(regress(values, subset, context), subset.target_mask)
    return Prediction(mean, variance * (1 + _compute_leverage(subset)))


def _compute_leverage(subset: CovariateSubset) -> np.ndarray:
    """Return each target's excess squared Mahalanobis distance from the training covariates, per independent sample."""
    training = subset.covariates[:, subset.training_mask]
    offsets = subset.covariates[:, subset.target_mask] - training.mean(axis=1, keepdims=True)
    covariance = np.cov(training) + COVARIANCE_EPSILON * np.eye(len(training))
    squared_distances = (offsets * (np.linalg.inv(covariance) @ offsets)).sum(axis=0)
    excess = (squared_distances - MAX_INTERPOLATION_LEVERAGE * len(training)).clip(0)
    return np.asarray(excess * PIXELS_PER_INDEPENDENT_SAMPLE / training.shape[1])


def _select_pixels(prediction: Prediction, mask: np.ndarray) -> Prediction:
    return Prediction(prediction.mean[mask].astype(float), prediction.variance[mask].astype(float))


def _blend_predictions(ordinary: Prediction, regression: Prediction, weight: float) -> Prediction:
    """Average two predictions by their precisions to the power `PRECISION_EXPONENT`.

    The weight of `regression` is then multiplied by `weight`.
    """
    precision_fraction = 1 - regression.variance / (ordinary.variance + regression.variance + DEVIATION_EPSILON**2)
    regression_weight = weight / (
        1 + ((1 - precision_fraction) / (precision_fraction + DEVIATION_EPSILON)) ** PRECISION_EXPONENT
    )
    # The errors are correlated, so the deviations add linearly.
    deviation = (1 - regression_weight) * np.sqrt(ordinary.variance) + regression_weight * np.sqrt(regression.variance)
    return Prediction(ordinary.mean + regression_weight * (regression.mean - ordinary.mean), np.square(deviation))
