"""Global ridge regression with generalized cross-validation, and geographically weighted ridge regression."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from inpaintkit.ops.resample import upsample_2x

# The features of this many pixels are computed at a time, so that they stay in the CPU cache.
BATCH_PIXEL_COUNT = 2048
CANDIDATE_PENALTIES = 10.0 ** np.arange(-8, 1)  # Per training pixel.

# The local regression pools square cells under the sum of a narrow and a wide Gaussian.
CELL_SIZE_PIXELS = 4  # Two calls of `upsample_2x` undo it.
NARROW_SIGMA_CELLS = 1.3
WIDE_SIGMA_CELLS = 3 * NARROW_SIGMA_CELLS
WIDE_GAUSSIAN_WEIGHT = 0.3
LOCAL_PENALTY = 0.01


def split_into_batches(array: np.ndarray) -> list[np.ndarray]:
    """Split `array` along its first axis into views of up to `BATCH_PIXEL_COUNT` elements."""
    return np.split(array, range(BATCH_PIXEL_COUNT, len(array), BATCH_PIXEL_COUNT))


def fit_ridge_regression(
    compute_features: Callable[[np.ndarray], np.ndarray], pixel_indices: np.ndarray, responses: np.ndarray
) -> np.ndarray:
    """Return the F float32 coefficients of a ridge regression, with the penalty chosen by generalized cross-validation.

    `compute_features` maps N of the flat `pixel_indices` to F×N features. `responses` has one value for each index.
    """
    gram_matrix: Any = 0
    moments: Any = 0
    for batch_indices, batch_responses in zip(
        split_into_batches(pixel_indices), split_into_batches(responses), strict=True
    ):
        features = compute_features(batch_indices).astype(float)
        gram_matrix = gram_matrix + features @ features.T
        moments = moments + features @ batch_responses

    # In the eigenbasis of the Gram matrix, every candidate penalty has a diagonal system.
    eigenvalues, eigenvectors = np.linalg.eigh(gram_matrix)
    eigenvalues = eigenvalues.clip(0)
    moments = eigenvectors.T @ moments
    sample_count = len(responses)
    inverses = 1 / (eigenvalues + sample_count * CANDIDATE_PENALTIES[:, None])
    explained_sums = (moments**2 * inverses * (2 - eigenvalues * inverses)).sum(axis=1)
    residual_sums = np.square(responses, dtype=float).sum() - explained_sums
    degrees_of_freedom = (eigenvalues * inverses).sum(axis=1)
    best_index = np.argmin(residual_sums / (sample_count - degrees_of_freedom) ** 2)
    return (eigenvectors @ (moments * inverses[best_index])).astype(np.float32)


def predict_local_ridge(features: np.ndarray, responses: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the H×W prediction of `responses` from F×H×W `features`, trained on the `known` pixels.

    A ridge regression is fitted around each cell of a grid, and its coefficients are interpolated between the cells.
    """
    feature_count = len(features)
    height, width = known.shape
    padding = [(0, 0), (0, -height % CELL_SIZE_PIXELS), (0, -width % CELL_SIZE_PIXELS)]
    samples = np.pad(np.concatenate([features, responses[None]]) * known, padding)
    cell_column_count = samples.shape[2] // CELL_SIZE_PIXELS
    cells = samples.reshape(feature_count + 1, -1, CELL_SIZE_PIXELS, cell_column_count, CELL_SIZE_PIXELS)
    cells = cells.transpose(1, 3, 0, 2, 4)
    cells = cells.reshape(*cells.shape[:3], -1)  # Cell row, cell column, feature, pixel.

    # The F×(F + 1) normal equations of each cell. The last column is the right-hand side.
    equations = cells[:, :, :feature_count] @ cells.swapaxes(2, 3) / np.float32(CELL_SIZE_PIXELS**2)
    narrow_average = ndimage.gaussian_filter(equations, NARROW_SIGMA_CELLS, axes=(0, 1), truncate=3)
    wide_average = ndimage.gaussian_filter(equations, WIDE_SIGMA_CELLS, axes=(0, 1), truncate=3)
    equations = narrow_average + np.float32(WIDE_GAUSSIAN_WEIGHT) * wide_average
    coefficients = np.linalg.solve(
        equations[..., :feature_count] + LOCAL_PENALTY * np.eye(feature_count), equations[..., feature_count:]
    )
    coefficients = np.moveaxis(coefficients[..., 0], -1, 0).astype(np.float32)
    return (upsample_2x(upsample_2x(coefficients, samples.shape[1:]), known.shape) * features).sum(axis=0)
