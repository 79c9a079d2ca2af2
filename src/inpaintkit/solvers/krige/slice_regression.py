"""Regression kriging on neighboring slices: regress a slice on their 3×3 windows, and krige the residuals."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from inpaintkit.solvers.krige.covariates import CovariateSubset, compute_gradient_correlation, sample_training_pixels
from inpaintkit.solvers.krige.multiscale import KrigingContext, Prediction, predict_plane
from inpaintkit.solvers.krige.ridge_regression import fit_ridge_regression

MIN_CORRELATION = 0.1
MAX_SLICE_COUNT = 6  # In one regression.
# A pattern is the set of slices that predict a pixel. A pixel with a rarer pattern is predicted from one slice.
MAX_PATTERN_COUNT = 6
TRAINING_PIXELS_PER_TARGET = 50


def group_targets_by_slices(
    values: np.ndarray, known: np.ndarray, target_mask: np.ndarray, covariates: np.ndarray, covariate_known: np.ndarray
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield the ranked indices of the slices that predict H×W `values`, each with a disjoint part of `target_mask`.

    `covariates` and `covariate_known` are B×H×W, and hold the same band of B other slices. Targets that those cannot
    predict are in no group.
    """
    ranked_slices = _rank_slices(values, known, covariates, covariate_known)
    for ranks, pattern_targets in _group_targets_by_pattern(covariate_known[ranked_slices], target_mask):
        yield [ranked_slices[rank] for rank in ranks], pattern_targets


def regress_on_slices(values: np.ndarray, subset: CovariateSubset, context: KrigingContext) -> Prediction:
    """Predict the targets of `subset` in H×W `values` by regression kriging."""
    target_mask, covariates, known = subset
    trend = _predict_trend(values, known, covariates, int(np.count_nonzero(target_mask)))
    residual = predict_plane(values - trend, known, target_mask, context)
    return Prediction(trend + residual.mean, residual.variance)


def _rank_slices(
    values: np.ndarray, known: np.ndarray, covariates: np.ndarray, covariate_known: np.ndarray
) -> list[int]:
    """Return the indices of the `covariates` that have at least `MIN_CORRELATION` with `values`, best first."""
    correlations = np.array(
        [
            compute_gradient_correlation(values, covariate, both_known)
            for covariate, both_known in zip(covariates, known & covariate_known, strict=True)
        ]
    )
    return [index for index in np.argsort(-correlations).tolist() if correlations[index] >= MIN_CORRELATION]


def _group_targets_by_pattern(
    slice_known: np.ndarray, target_mask: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield sets of indices into B×H×W `slice_known`, each with the H×W mask of the targets that it predicts.

    A target is predicted from the first `MAX_SLICE_COUNT` slices in which it is known.
    """
    slice_indices = np.arange(len(slice_known))
    is_known = slice_known[:, target_mask]
    is_used = is_known & (is_known.cumsum(axis=0) <= MAX_SLICE_COUNT)
    patterns = (1 << slice_indices) @ is_used
    distinct_patterns, counts = np.unique(patterns[patterns > 0], return_counts=True)
    frequent_patterns = distinct_patterns[np.argsort(-counts, kind="stable")[:MAX_PATTERN_COUNT]]
    lowest_bits = patterns & -patterns
    patterns = np.where(np.isin(patterns, frequent_patterns), patterns, lowest_bits)
    for pattern in np.unique(patterns[patterns > 0]):
        pattern_targets = np.zeros_like(target_mask)
        pattern_targets[target_mask] = patterns == pattern
        yield np.flatnonzero((pattern >> slice_indices) & 1), pattern_targets


def _predict_trend(values: np.ndarray, known: np.ndarray, covariates: np.ndarray, target_count: int) -> np.ndarray:
    """Predict H×W `values` as the sum of a fitted 3×3 filter of each of the B×H×W `covariates`.

    Slices correlate too weakly for more features, which would also make the prediction intervals too narrow.
    """
    windows = sliding_window_view(np.pad(covariates, [(0, 0), (1, 1), (1, 1)], "edge"), (3, 3), (1, 2))

    def compute_features(pixel_indices: np.ndarray) -> np.ndarray:
        rows, columns = np.divmod(pixel_indices, known.shape[1])
        window_values = np.moveaxis(windows[:, rows, columns], 1, -1).reshape(-1, len(pixel_indices))
        return np.vstack([np.ones(len(pixel_indices)), window_values])

    training_indices = sample_training_pixels(known, TRAINING_PIXELS_PER_TARGET * target_count)
    training_values = values.ravel()[training_indices]
    mean = training_values.mean()
    coefficients = fit_ridge_regression(compute_features, training_indices, training_values - mean)
    intercept = coefficients[0]
    filters = coefficients[1:].reshape(-1, 3, 3)
    filtered_sum = sum(
        ndimage.correlate(covariate, weights, mode="nearest")
        for covariate, weights in zip(covariates, filters, strict=True)
    )
    return np.asarray(mean + intercept + filtered_sum)
