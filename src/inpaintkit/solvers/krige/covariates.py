"""Preparation of covariates, which are other bands or slices, for regression kriging."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.ops.tension_spline import interpolate_tension_spline

MIN_TRAINING_PIXEL_COUNT = 200
MIN_RETAINED_OVERLAP_FRACTION = 0.5  # Of the overlap with the best covariate, after others are added.
BASE_TRAINING_PIXEL_COUNT = 4000
MAX_TRAINING_PIXEL_COUNT = 60_000
DEVIATION_EPSILON = 1e-12


class CovariateSubset(NamedTuple):
    """The inputs of one regression."""

    target_mask: np.ndarray  # H×W
    covariates: np.ndarray  # B×H×W, standardized, and known at all targets.
    training_mask: np.ndarray  # H×W: the overlap, where the predicted plane and all `covariates` are known.


def create_subsets(
    groups: Iterable[tuple[list[int], np.ndarray]],
    covariates: np.ndarray,
    covariate_known: np.ndarray,
    known: np.ndarray,
) -> Iterator[CovariateSubset]:
    """Yield a subset for each of `groups` that has enough training pixels among the H×W `known` ones.

    A group is a list of indices into B×H×W `covariates` and `covariate_known`, best first, and a target mask. A
    covariate that would leave too small an overlap is omitted.
    """
    for ranked_indices, target_mask in groups:
        indices = []
        all_known = np.ones_like(known)
        min_count = MIN_TRAINING_PIXEL_COUNT
        for index in ranked_indices:
            overlap_count = int(np.count_nonzero(known & all_known & covariate_known[index]))
            if overlap_count >= min_count:
                indices.append(index)
                all_known &= covariate_known[index]
                min_count = max(min_count, int(MIN_RETAINED_OVERLAP_FRACTION * overlap_count))
        if indices:
            yield CovariateSubset(target_mask, normalize_covariates(covariates[indices], all_known), known & all_known)


def compute_gradient_correlation(values: np.ndarray, covariate: np.ndarray, both_known: np.ndarray) -> float:
    """Return the absolute, uncentered correlation of the horizontal differences of H×W `values` and `covariate`.

    A difference counts if both of its pixels are in `both_known`.
    """
    is_valid = both_known[:, 1:] & both_known[:, :-1]
    value_differences = np.diff(values)[is_valid].astype(float)
    covariate_differences = np.diff(covariate)[is_valid]
    squared_norm_product = np.square(value_differences).sum() * np.square(covariate_differences).sum()
    return abs((value_differences * covariate_differences).sum()) / np.sqrt(squared_norm_product + DEVIATION_EPSILON**2)


def expand_to_training_box(box: Box, known: np.ndarray, margin: int) -> Box:
    """Expand `box` by `margin`, doubled until it holds `MIN_TRAINING_PIXEL_COUNT` of the `known` pixels, or all."""
    min_count = min(MIN_TRAINING_PIXEL_COUNT, int(np.count_nonzero(known)))
    while True:
        expanded_box = box.expand(margin, known.shape)
        if np.count_nonzero(known[expanded_box.slices]) >= min_count:
            return expanded_box
        margin *= 2


def normalize_covariates(covariates: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Scale B×H×W `covariates` to mean 0 and variance 1 over H×W `known`, and fill the other pixels harmonically."""
    known_values = covariates[:, known]
    means = known_values.mean(axis=1)[:, None, None]
    deviations = known_values.std(axis=1)[:, None, None] + np.float32(DEVIATION_EPSILON)
    standardized = (covariates - means) / deviations
    return interpolate_tension_spline(standardized * known, known, tension=1.0, sweeps=2)


def sample_training_pixels(known: np.ndarray, extra_count: int) -> np.ndarray:
    """Return the flat indices of a systematic sample of the pixels of H×W `known`.

    There are at most `BASE_TRAINING_PIXEL_COUNT + extra_count`, and at most `MAX_TRAINING_PIXEL_COUNT`.
    """
    known_indices = np.flatnonzero(known)
    max_count = min(BASE_TRAINING_PIXEL_COUNT + extra_count, MAX_TRAINING_PIXEL_COUNT)
    return known_indices[:: len(known_indices) // max_count + 1]
