"""Variational linear regression, compared with the equations of Bishop (2006), section 10.3, in float64."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import digamma

from inpaintkit.solvers.vb.variational_regression import (
    Prior,
    RegressionBatch,
    compute_predictive_moments,
    fit_posterior,
)

PAPER_PRIOR = Prior("gamma", a0=3.0, b0=0.4, c0=25.0, d0=2.0)
NOISE_SIGMA = 0.3

SEEDS = st.integers(0, 999)
ROW_COUNTS = st.integers(1, 90)
COLUMN_COUNTS = st.sampled_from([1, 3, 16, 19, 48])
PRIOR_KINDS = st.sampled_from(["gamma", "ard"])


class PosteriorMoments(NamedTuple):
    """The moments of q(β) q(α) q(λ)."""

    mean: np.ndarray  # m
    covariance: np.ndarray  # S
    weight_precision: np.ndarray  # E[α]
    noise_precision: float  # E[λ]


def create_regression_data(seed, row_count, column_count):
    """Return a random design matrix, and noisy targets that depend linearly on it."""
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(row_count, column_count))
    weights = rng.normal(0, 0.4, column_count)
    return design, design @ weights + rng.normal(0, NOISE_SIGMA, row_count)


def create_batch(design, targets):
    """Return a `RegressionBatch` whose first regression has `design` and `targets`."""
    row_count, column_count = design.shape
    batch = RegressionBatch.from_shape(1, row_count, column_count)
    batch.design[:] = 0
    batch.design[0, :, :column_count] = design
    batch.targets[0] = targets
    batch.weights[0] = 1
    batch.row_counts[0] = row_count
    return batch


def fit_moments(design, targets, prior, iteration_count):
    """Return the `PosteriorMoments` that `fit_posterior` finds."""
    column_count = design.shape[1]
    posterior = fit_posterior(create_batch(design, targets), column_count, prior, iteration_count)
    covariance_factor = np.tril(posterior.covariance_factor[0, ..., 0]).astype(float)
    return PosteriorMoments(
        mean=posterior.mean[0, :column_count].astype(float),
        covariance=covariance_factor.T @ covariance_factor,
        weight_precision=posterior.weight_precision[0, :, 0],
        noise_precision=1 / posterior.noise_variance[0],
    )


def compute_expected_residual(design, targets, mean, covariance):
    """Return E[‖y − Xβ‖²] for β ~ N(`mean`, `covariance`)."""
    return np.sum((targets - design @ mean) ** 2) + np.trace(design.T @ design @ covariance)


def fit_reference_moments(design, targets, prior, iteration_count):
    """Return the `PosteriorMoments` that Bishop's update equations give."""
    row_count, column_count = design.shape
    weight_precision = np.full(column_count, prior.a0 / prior.b0)
    noise_precision = prior.c0 / prior.d0
    for _ in range(iteration_count):
        covariance = np.linalg.inv(np.diag(weight_precision) + noise_precision * design.T @ design)
        mean = noise_precision * covariance @ design.T @ targets
        weight_squares = mean**2 + covariance.diagonal()
        if prior.kind == "ard":
            weight_precision[:] = (prior.a0 + 0.5) / (prior.b0 + weight_squares / 2)
        else:
            weight_precision[:] = (prior.a0 + column_count / 2) / (prior.b0 + weight_squares.sum() / 2)
        residual = compute_expected_residual(design, targets, mean, covariance)
        noise_precision = (prior.c0 + row_count / 2) / (prior.d0 + residual / 2)
    return PosteriorMoments(mean, covariance, weight_precision, noise_precision)


def compute_precision_terms(prior_shape, prior_rate, value_count, precision, square_sum):
    """Return the lower bound's terms for one Gamma precision, shared by `value_count` Gaussian values."""
    shape = prior_shape + value_count / 2
    rate = shape / float(precision)
    expected_log_precision = digamma(shape) - np.log(rate)
    log_likelihood = value_count / 2 * expected_log_precision - precision * square_sum / 2
    entropy = stats.gamma(shape, scale=1 / rate).entropy()
    return log_likelihood + (prior_shape - 1) * expected_log_precision - prior_rate * precision + entropy


def compute_lower_bound(design, targets, prior, moments):
    """Return E[log p(y, β, α, λ)] − E[log q(β) q(α) q(λ)], up to a constant."""
    row_count, column_count = design.shape
    weight_squares = moments.mean**2 + moments.covariance.diagonal()
    if prior.kind == "ard":
        weight_terms = sum(
            compute_precision_terms(prior.a0, prior.b0, 1, precision, square)
            for precision, square in zip(moments.weight_precision, weight_squares, strict=True)
        )
    else:
        precision = moments.weight_precision[0]
        weight_terms = compute_precision_terms(prior.a0, prior.b0, column_count, precision, weight_squares.sum())
    residual = compute_expected_residual(design, targets, moments.mean, moments.covariance)
    noise_terms = compute_precision_terms(prior.c0, prior.d0, row_count, moments.noise_precision, residual)
    _, log_determinant = np.linalg.slogdet(moments.covariance)
    return weight_terms + noise_terms + log_determinant / 2


@given(
    seed=SEEDS, row_count=ROW_COUNTS, column_count=COLUMN_COUNTS, kind=PRIOR_KINDS, iteration_count=st.integers(1, 5)
)
def test_fit_posterior_matches_reference_updates(seed, row_count, column_count, kind, iteration_count):
    design, targets = create_regression_data(seed, row_count, column_count)
    prior = PAPER_PRIOR._replace(kind=kind)
    actual_moments = fit_moments(design, targets, prior, iteration_count)
    expected_moments = fit_reference_moments(design, targets, prior, iteration_count)
    for actual, expected in zip(actual_moments, expected_moments, strict=True):
        assert np.allclose(actual, expected, rtol=2e-3, atol=1e-4)


@pytest.mark.slow
@given(seed=SEEDS, row_count=ROW_COUNTS, column_count=COLUMN_COUNTS, kind=PRIOR_KINDS)
def test_fit_posterior_lower_bound_increases_monotonically(seed, row_count, column_count, kind):
    design, targets = create_regression_data(seed, row_count, column_count)
    prior = Prior(kind, a0=1.0, b0=5.0, c0=1.0, d0=5.0)
    lower_bounds = []
    for iteration_count in range(1, 7):
        moments = fit_moments(design, targets, prior, iteration_count)
        lower_bounds.append(compute_lower_bound(design, targets, prior, moments))
    assert np.diff(lower_bounds).min() > -1e-3
    assert lower_bounds[-1] > lower_bounds[0]


def test_fit_posterior_estimates_noise_sigma():
    design, targets = create_regression_data(seed=1, row_count=2000, column_count=3)
    moments = fit_moments(design, targets, Prior("gamma", a0=1.0, b0=1.0, c0=1.0, d0=1.0), iteration_count=5)
    assert moments.noise_precision**-0.5 == pytest.approx(NOISE_SIGMA, rel=0.06)


def test_fit_posterior_student_noise_is_robust_to_outliers():
    design, targets = create_regression_data(seed=2, row_count=80, column_count=3)
    expected_weights = np.linalg.lstsq(design, targets)[0]
    targets[:4] += 10 * np.sign(design[:4, 0])
    gaussian_weights = fit_moments(design, targets, PAPER_PRIOR, iteration_count=3).mean
    student_weights = fit_moments(design, targets, PAPER_PRIOR._replace(kind="student"), iteration_count=3).mean
    assert np.abs(student_weights - expected_weights).max() < np.abs(gaussian_weights - expected_weights).max() / 4


def test_compute_predictive_moments_matches_reference():
    design, targets = create_regression_data(seed=0, row_count=40, column_count=19)
    batch = create_batch(design, targets)
    posterior = fit_posterior(batch, 19, PAPER_PRIOR, 3)
    means, variances = compute_predictive_moments(batch.design, batch.row_counts, posterior)
    expected = fit_reference_moments(design, targets, PAPER_PRIOR, iteration_count=3)
    assert np.allclose(means[0], design @ expected.mean, atol=1e-3)
    assert np.allclose(variances[0], np.diag(design @ expected.covariance @ design.T), rtol=1e-3)
