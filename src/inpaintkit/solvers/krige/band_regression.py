"""Regression kriging on other bands: regress a band on those known at the same pixels, and krige the residuals."""

import itertools
from collections.abc import Iterator

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.regions import Region, find_components, rasterize_regions
from inpaintkit.ops.box_filter import apply_box_filter
from inpaintkit.solvers.hole_sizes import MAX_CONTEXT_MARGIN
from inpaintkit.solvers.krige.covariates import (
    DEVIATION_EPSILON,
    CovariateSubset,
    compute_gradient_correlation,
    expand_to_training_box,
    sample_training_pixels,
)
from inpaintkit.solvers.krige.multiscale import DEPENDENCY_RADIUS_PIXELS, KrigingContext, Prediction, predict_plane
from inpaintkit.solvers.krige.ridge_regression import fit_ridge_regression, predict_local_ridge, split_into_batches

MAX_BAND_COUNT = 6  # The bands that correlate best with the target band are its covariates.
CORRELATION_ROW_STRIDE = 4
# A pattern is the set of covariates that are known at a pixel. Each pattern needs a separate regression.
MAX_PATTERN_COUNT = 4
TRAINING_PIXELS_PER_TARGET = 12
MIN_TRAINING_PIXELS_PER_FEATURE = 30  # With fewer, the last features are omitted.

WINDOW_RADIUS_PIXELS = 2
# The (row, column) offsets of the window, nearest first.
WINDOW_OFFSETS = sorted(
    itertools.product(range(-WINDOW_RADIUS_PIXELS, WINDOW_RADIUS_PIXELS + 1), repeat=2),
    key=lambda offset: offset[0] ** 2 + offset[1] ** 2,
)
INNER_OFFSET_COUNT = 9  # The central 3×3 of the window.
SOFT_CLIP_DEVIATIONS = 3.0  # Products of larger values would extrapolate without bound.
WHITENING_EPSILON = 1e-4

# Multiquadric radial basis functions, centered on training pixels, let each type of surface have a separate fit.
RBF_CENTER_COUNT = 96
RBF_LOCAL_MEAN_WEIGHT = 0.7  # Of the 3×3 mean, relative to the pixel, in the distance from a center.
RBF_SQUARED_SHAPE_PARAMETER = 0.3
LOCAL_INTERCEPT_SCALE = 0.5  # The value of the constant feature of the local regression.


def group_targets_by_bands(
    values: np.ndarray, known: np.ndarray, target_mask: np.ndarray, covariates: np.ndarray, covariate_known: np.ndarray
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield the ranked indices of the bands that predict H×W `values`, each with a disjoint part of `target_mask`.

    `covariates` and `covariate_known` are B×H×W. Targets that the covariates cannot predict are in no group.
    """
    selected_bands = _select_bands(values, known, target_mask, covariates, covariate_known)
    # Bit i of a pixel's pattern is set if `selected_bands[i]` is known there.
    patterns = np.tensordot(1 << np.arange(len(selected_bands)), covariate_known[selected_bands], 1)
    remaining_mask = target_mask & (patterns > 0)
    for _ in range(MAX_PATTERN_COUNT):
        if not remaining_mask.any():
            return
        pattern = int(np.bincount(patterns[remaining_mask]).argmax())
        pattern_targets = remaining_mask & (patterns == pattern)
        remaining_mask &= ~pattern_targets
        bands = [band for bit, band in enumerate(selected_bands) if (pattern >> bit) & 1]
        yield bands, pattern_targets


def regress_on_bands(values: np.ndarray, subset: CovariateSubset, context: KrigingContext) -> Prediction:
    """Predict the targets of `subset` in H×W `values` by regression kriging.

    The regression is trained on the pixels near the targets' bounding box, or further if those are too few.
    """
    target_mask, covariates, known = subset
    box = expand_to_training_box(Box.from_mask(target_mask), known, MAX_CONTEXT_MARGIN)
    target_count = int(np.count_nonzero(target_mask))
    model = _TrendModel(values[box.slices], known[box.slices], covariates[:, *box.slices], target_count)
    return _predict_with_trend(values, known, target_mask, model, box, context)


def _select_bands(
    values: np.ndarray, known: np.ndarray, target_mask: np.ndarray, covariates: np.ndarray, covariate_known: np.ndarray
) -> list[int]:
    """Return the indices of the best `covariates`, by their coverage of `target_mask` times their correlation."""
    rows = slice(None, None, CORRELATION_ROW_STRIDE)
    scores = []
    for covariate, band_known in zip(covariates, covariate_known, strict=True):
        coverage = band_known[target_mask].mean()
        correlation = compute_gradient_correlation(values[rows], covariate[rows], (known & band_known)[rows])
        scores.append(coverage * correlation)
    best_bands = np.argsort(scores)[::-1][:MAX_BAND_COUNT].tolist()
    return [band for band in best_bands if scores[band] > 0]


def _predict_with_trend(
    values: np.ndarray,
    known: np.ndarray,
    target_mask: np.ndarray,
    model: "_TrendModel",
    model_box: Box,
    context: KrigingContext,
) -> Prediction:
    """Predict `target_mask` as the trend of `model`, which covers `model_box` of `values`, plus the kriged residual."""
    prediction = Prediction(np.zeros_like(values), np.zeros_like(values))
    for region, relative_box in _group_holes(target_mask[model_box.slices], known[model_box.slices]):
        box = relative_box.translate(*model_box.origin)
        trend = model.predict_trend(relative_box)
        hole = rasterize_regions([region], model_box.shape)[relative_box.slices]
        residual = predict_plane(values[box.slices] - trend, known[box.slices], hole, context.crop_to(box))
        prediction.mean[box.slices][hole] = (trend + residual.mean)[hole]
        prediction.variance[box.slices][hole] = residual.variance[hole]
    return prediction


def _group_holes(target_mask: np.ndarray, known: np.ndarray) -> list[tuple[Region, Box]]:
    """Return groups of nearby holes, each with the box that its fill depends on, or one group if that is less work."""
    groups = [
        (region, expand_to_training_box(region.box, known, DEPENDENCY_RADIUS_PIXELS))
        for region in find_components(target_mask, DEPENDENCY_RADIUS_PIXELS)
    ]
    if sum(box.area for _, box in groups) < known.size:
        return groups
    return [(Region.from_mask(target_mask), Box.from_shape(known.shape))]


def _blur_planes(planes: np.ndarray) -> np.ndarray:
    return np.stack([apply_box_filter(plane, 3) for plane in planes])


class _TrendModel:
    """A global ridge regression of H×W `values` on standardized B×H×W `covariates`, with a local linear correction."""

    def __init__(self, values: np.ndarray, known: np.ndarray, covariates: np.ndarray, target_count: int) -> None:
        training_indices = sample_training_pixels(known, TRAINING_PIXELS_PER_TARGET * target_count)
        covariance = np.cov(covariates.reshape(len(covariates), -1)[:, training_indices])
        eigenvalues, eigenvectors = np.linalg.eigh(np.atleast_2d(covariance))
        # Whitening with half the usual exponent lets small differences between bands count, but not their noise.
        whitening_matrix = eigenvectors / (eigenvalues.clip(0) + WHITENING_EPSILON) ** 0.25
        self.principal_components = np.tensordot(whitening_matrix.astype(np.float32), covariates, (0, 0))
        self.high_pass = covariates - _blur_planes(covariates)
        self.known = known
        self.mean = values.ravel()[training_indices].mean()
        self.centered_values = values - self.mean
        self.feature_map = _FeatureMap(covariates, self.high_pass, self.principal_components, training_indices)
        responses = self.centered_values.ravel()[training_indices]
        self.coefficients = fit_ridge_regression(self.feature_map.compute_features, training_indices, responses)
        self.deviation = responses.std() + DEVIATION_EPSILON

    def predict_trend(self, box: Box) -> np.ndarray:
        """Return the prediction in `box`: that of the global regression, plus a local regression of its residuals."""
        window = box.slices
        pixel_indices = np.ravel_multi_index(np.ogrid[window], self.known.shape).ravel()
        batch_trends = [
            self.coefficients @ self.feature_map.compute_features(batch) for batch in split_into_batches(pixel_indices)
        ]
        global_trend = np.concatenate(batch_trends).reshape(box.shape)
        local_features = [
            *self.principal_components[:, *window],
            *self.high_pass[:, *window],
            global_trend / self.deviation,
            np.full_like(global_trend, LOCAL_INTERCEPT_SCALE),
        ]
        residuals = self.centered_values[window] - global_trend
        local_correction = predict_local_ridge(np.array(local_features, np.float32), residuals, self.known[window])
        return np.asarray(self.mean + global_trend + local_correction)


class _FeatureMap:
    """The features of the global regression, from B×H×W `covariates`, `high_pass` and `principal_components`."""

    def __init__(
        self,
        covariates: np.ndarray,
        high_pass: np.ndarray,
        principal_components: np.ndarray,
        training_indices: np.ndarray,
    ) -> None:
        band_count, _, self.width = covariates.shape
        self.max_feature_count = max(len(training_indices) // MIN_TRAINING_PIXELS_PER_FEATURE, band_count + 1)
        padding = (WINDOW_RADIUS_PIXELS, WINDOW_RADIUS_PIXELS)
        self.padded_covariates = np.pad(covariates, [(0, 0), padding, padding], "edge").reshape(band_count, -1)
        self.product_factors = np.concatenate(
            [SOFT_CLIP_DEVIATIONS * np.tanh(covariates / SOFT_CLIP_DEVIATIONS), np.tanh(high_pass)]
        ).reshape(2 * band_count, -1)
        self.descriptors = np.concatenate(
            [principal_components, np.float32(RBF_LOCAL_MEAN_WEIGHT) * _blur_planes(principal_components)]
        ).reshape(2 * band_count, -1)
        center_indices = training_indices[np.linspace(0, len(training_indices) - 1, RBF_CENTER_COUNT, dtype=int)]
        self.rbf_centers = self.descriptors[:, center_indices]

    def compute_features(self, pixel_indices: np.ndarray) -> np.ndarray:
        """Return the F×N features of N flat `pixel_indices`, from the most general to the most specific.

        They are a constant, the covariates in the inner window, pairwise products, radial basis functions, and the
        covariates in the outer window.
        """
        window_values = self._gather_windows(pixel_indices)
        factors = self.product_factors.take(pixel_indices, axis=1)
        products = [factors[: index + 1] * factor for index, factor in enumerate(factors)]
        descriptors = self.descriptors.take(pixel_indices, axis=1)
        squared_distances = (
            np.square(self.rbf_centers).sum(axis=0)[:, None]
            + np.square(descriptors).sum(axis=0)
            - 2 * self.rbf_centers.T @ descriptors
        )
        multiquadrics = np.sqrt(squared_distances.clip(0) + np.float32(RBF_SQUARED_SHAPE_PARAMETER))
        features = [
            np.ones_like(descriptors[0]),
            *window_values[:INNER_OFFSET_COUNT],
            *products,
            multiquadrics,
            *window_values[INNER_OFFSET_COUNT:],
        ]
        return np.vstack(features)[: self.max_feature_count]

    def _gather_windows(self, pixel_indices: np.ndarray) -> list[np.ndarray]:
        """Return the B×N covariates at each of `WINDOW_OFFSETS` from N flat `pixel_indices`."""
        padded_width = self.width + 2 * WINDOW_RADIUS_PIXELS
        corner_indices = pixel_indices + 2 * WINDOW_RADIUS_PIXELS * (pixel_indices // self.width)
        center_indices = corner_indices + WINDOW_RADIUS_PIXELS * (padded_width + 1)
        return [self.padded_covariates.take(center_indices + (y * padded_width + x), axis=1) for y, x in WINDOW_OFFSETS]
