"""Variational Bayesian linear regression (Sain, Mittal and Gupta 2015; Bishop 2006, section 10.3), in batches.

The model is y = Xβ + noise, with β ~ N(0, 1/α), noise ~ N(0, 1/λ), α ~ Gamma(a₀, b₀) and λ ~ Gamma(c₀, d₀). For X of
N rows and M columns, these updates give the mean-field posteriors β ~ N(m, S), α ~ Gamma(a, b) and λ ~ Gamma(c, d):

    q(β):  S = (E[α] I + E[λ] XᵀX)⁻¹    m = E[λ] S Xᵀy
    q(α):  a = a₀ + M/2                 b = b₀ + (mᵀm + tr S)/2
    q(λ):  c = c₀ + N/2                 d = d₀ + (‖y − Xm‖² + tr(XᵀX S))/2

Each SIMD lane holds one regression, so the kernels read as a single regression but solve a group of `LANE_COUNT`. In
shapes, "lanes" is that axis, and "padded" is rounded up to a multiple of `LANE_COUNT`.
"""

from typing import NamedTuple

import numpy as np

from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import (
    LANE_COUNT,
    Lanes,
    broadcast_scalar,
    load_lanes,
    load_scalar,
    maximum,
    reduce_sum,
    round_up_to_lanes,
    sqrt,
    store_lanes,
)

STUDENT_DEGREES_OF_FREEDOM = 4.0
STUDENT_REWEIGHTING_COUNT = 2
MIN_CONTRAST = np.float32(1e-5)  # Data are divided by their contrast, which is 0 in a uniform window.
MIN_RIDGE_FRACTION = 1e-5  # Of the Gram matrix's diagonal. In float32, a smaller ridge cannot keep a pivot positive.
MIN_OBSERVATION_COUNT = 1e-5  # Prevents a division by zero in a regression without rows.


class Prior(NamedTuple):
    """The model, and the shapes and rates of α ~ Gamma(`a0`, `b0`) and λ ~ Gamma(`c0`, `d0`).

    `kind` is "gamma" for one α, "ard" (automatic relevance determination) for an α per weight, or "student" for one α
    and Student-t noise, which has a scale for each row.
    """

    kind: str
    a0: float
    b0: float
    c0: float
    d0: float


class RegressionBatch(NamedTuple):
    """The data of B regressions, each with up to N rows and M columns. B is a multiple of `LANE_COUNT`."""

    design: np.ndarray  # B×N×padded M: X.
    targets: np.ndarray  # B×N: y.
    weights: np.ndarray  # B×N: the exponent of each row's likelihood, which is 1 for an independent observation.
    row_counts: np.ndarray  # B: the number of rows in use.

    @classmethod
    def from_shape(cls, regression_count: int, max_row_count: int, column_count: int) -> "RegressionBatch":
        """Return an uninitialized batch with no rows in use. `regression_count` and `column_count` are padded."""
        shape = (round_up_to_lanes(regression_count), max_row_count)
        design = np.empty((*shape, round_up_to_lanes(column_count)), np.float32)
        return cls(design, np.empty(shape, np.float32), np.empty(shape, np.float32), np.zeros(shape[0], np.int64))


class Posterior(NamedTuple):
    """The parameters of q(β) = N(m, S), and the expectations under q(α) and q(λ), for G groups of regressions."""

    mean: np.ndarray  # B×padded M: m.
    covariance_factor: np.ndarray  # G×M×M×lanes: the lower triangular R with S = RᵀR.
    weight_precision: np.ndarray  # G×M×lanes: E[α] = a/b.
    noise_variance: np.ndarray  # B: 1/E[λ] = d/c.
    mean_squared_error: np.ndarray  # B: the weighted mean of the squared residuals.


def fit_posterior(batch: RegressionBatch, column_count: int, prior: Prior, iteration_count: int) -> Posterior:
    """Run `iteration_count` updates on the first `column_count` columns of `batch`, starting from the prior means."""
    regression_count, _, padded_column_count = batch.design.shape
    group_count = regression_count // LANE_COUNT
    posterior = Posterior(
        np.zeros((regression_count, padded_column_count), np.float32),
        np.empty((group_count, column_count, column_count, LANE_COUNT), np.float32),
        np.full((group_count, column_count, LANE_COUNT), prior.a0 / prior.b0, np.float32),
        np.full(regression_count, prior.d0 / prior.c0, np.float32),
        np.empty(regression_count, np.float32),
    )
    hyperparameters = prior.a0, prior.b0, prior.c0, prior.d0
    uses_ard = prior.kind == "ard"
    _run_coordinate_ascent(*batch, batch.weights, *posterior, hyperparameters, uses_ard, iteration_count)
    if prior.kind == "student":
        for _ in range(STUDENT_REWEIGHTING_COUNT):
            robust_weights = _compute_student_weights(batch, posterior)
            _run_coordinate_ascent(*batch, robust_weights, *posterior, hyperparameters, uses_ard, iteration_count)
    return posterior


def compute_predictive_moments(
    design: np.ndarray, row_counts: np.ndarray, posterior: Posterior
) -> tuple[np.ndarray, np.ndarray]:
    """Return the B×N means xᵀm and variances xᵀSx of the first `row_counts` rows x of `design`, and 0 after them.

    The predictive variance of a new pixel also includes the noise variance d/c.
    """
    means, variances = np.zeros((2, *design.shape[:2]), np.float32)
    _evaluate_rows(design, row_counts, posterior.mean, posterior.covariance_factor, means, variances)
    return means, variances


def _compute_student_weights(batch: RegressionBatch, posterior: Posterior) -> np.ndarray:
    """Return each row's weight times E[u]. Its noise precision is λu with u ~ Gamma(ν/2, ν/2), small for an outlier."""
    means, variances = compute_predictive_moments(batch.design, batch.row_counts, posterior)
    is_used = np.arange(means.shape[1]) < batch.row_counts[:, None]
    residuals = np.where(is_used, batch.targets, 0) - means
    normalized_errors = (residuals**2 + variances) / posterior.noise_variance[:, None]
    weights = np.where(is_used, batch.weights, 0)
    return weights * (STUDENT_DEGREES_OF_FREEDOM + 1) / (STUDENT_DEGREES_OF_FREEDOM + normalized_errors)


@kernel
def _run_coordinate_ascent(
    design: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    row_counts: np.ndarray,
    robust_weights: np.ndarray,
    means: np.ndarray,
    covariance_factors: np.ndarray,
    alphas: np.ndarray,
    noise_variances: np.ndarray,
    mean_squared_errors: np.ndarray,
    hyperparameters: tuple[float, float, float, float],
    uses_ard: bool,
    iteration_count: int,
) -> None:
    """Update q(β), q(α) and q(λ) in turn, `iteration_count` times, starting from `alphas` and `noise_variances`.

    The first four arrays are the fields of a `RegressionBatch`. The B×N `robust_weights` weight the squared residuals,
    while `weights` count the observations. The next five arrays are the fields of a `Posterior`, updated in place.
    """
    a0, b0, c0, d0 = hyperparameters
    column_count = covariance_factors.shape[1]
    padded_column_count = design.shape[2]
    products = np.empty((padded_column_count + 1, padded_column_count), np.float32)
    gram = np.empty((column_count + 1, column_count, LANE_COUNT), np.float32)  # XᵀX, with Xᵀy as an extra row.
    mean = np.empty((column_count, LANE_COUNT), np.float32)  # m.
    variance = np.empty((column_count, LANE_COUNT), np.float32)  # The diagonal of S.
    target_energies = np.empty(LANE_COUNT, np.float32)  # yᵀy.
    observation_counts = np.empty(LANE_COUNT, np.float32)  # N.
    for group in range(len(covariance_factors)):
        group_start = group * LANE_COUNT
        factor = covariance_factors[group]
        alpha = alphas[group]

        # Compute the sufficient statistics of each regression, and transpose them into its lane.
        for lane in range(LANE_COUNT):
            b = group_start + lane
            _compute_gram_matrix(design[b], targets[b], robust_weights[b], row_counts[b], column_count, products)
            for i in range(column_count + 1):
                for j in range(min(i + 1, column_count)):
                    gram[i, j, lane] = load_scalar(products, (i if i < column_count else padded_column_count, j))
            target_energies[lane] = 0
            observation_counts[lane] = 0
            for n in range(row_counts[b]):
                target_energies[lane] += robust_weights[b, n] * targets[b, n] * targets[b, n]
                observation_counts[lane] += weights[b, n]
        target_energy = load_lanes(target_energies, 0)
        observation_count = load_lanes(observation_counts, 0)

        noise_variance = load_lanes(noise_variances, group_start)
        squared_error = target_energy
        for _ in range(iteration_count):
            # q(β)
            _compute_covariance_factor(gram, alpha, noise_variance, factor)
            _compute_weight_moments(factor, gram, noise_variance, mean, variance)
            squared_error, trace = _compute_expected_error(gram, target_energy, mean, variance, alpha, noise_variance)
            # q(α)
            _update_weight_precision(mean, variance, a0, b0, uses_ard, alpha)
            # q(λ), as 1/E[λ] = d/c
            noise_variance = (d0 + 0.5 * (squared_error + trace)) / (c0 + 0.5 * observation_count)

        store_lanes(noise_variances, group_start, noise_variance)
        store_lanes(mean_squared_errors, group_start, squared_error / maximum(observation_count, MIN_OBSERVATION_COUNT))
        for lane in range(LANE_COUNT):
            for i in range(column_count):
                means[group_start + lane, i] = mean[i, lane]


@kernel
def _compute_gram_matrix(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, row_count: int, column_count: int, out: np.ndarray
) -> None:
    """Write the lower triangle of XᵀWX to `out`, and XᵀWy to its last row, for one regression with W = `weights`."""
    for j in range(0, column_count, LANE_COUNT):
        for i in range(j, column_count, 4):  # The sums of four rows stay in registers.
            sum_0 = sum_1 = sum_2 = sum_3 = broadcast_scalar(0)
            for n in range(row_count):
                weighted_row = load_lanes(x, (n, j)) * weights[n]
                sum_0 += weighted_row * load_scalar(x, (n, i))
                sum_1 += weighted_row * load_scalar(x, (n, i + 1))
                sum_2 += weighted_row * load_scalar(x, (n, i + 2))
                sum_3 += weighted_row * load_scalar(x, (n, i + 3))
            store_lanes(out, (i, j), sum_0)
            store_lanes(out, (i + 1, j), sum_1)
            store_lanes(out, (i + 2, j), sum_2)
            store_lanes(out, (i + 3, j), sum_3)
        target_sum = broadcast_scalar(0)
        for n in range(row_count):
            target_sum += load_lanes(x, (n, j)) * (weights[n] * y[n])
        store_lanes(out, (len(out) - 1, j), target_sum)


@kernel
def _compute_covariance_factor(gram: np.ndarray, alpha: np.ndarray, noise_variance: Lanes, factor: np.ndarray) -> None:
    """Write L⁻¹ to the M×M×lanes `factor`, where L Lᵀ = S⁻¹ = diag(`alpha`) + XᵀX / `noise_variance`."""
    column_count = len(factor)
    noise_precision = 1 / noise_variance
    # The Cholesky factorization, which stores the reciprocals of the diagonal.
    for i in range(column_count):
        for j in range(i + 1):
            remainder = load_lanes(gram, (i, j, 0)) * noise_precision
            for k in range(j):
                remainder -= load_lanes(factor, (i, k, 0)) * load_lanes(factor, (j, k, 0))
            if j < i:
                store_lanes(factor, (i, j, 0), remainder * load_lanes(factor, (j, j, 0)))
            else:
                min_ridge = load_lanes(gram, (i, i, 0)) * noise_precision * MIN_RIDGE_FRACTION
                pivot = maximum(remainder, 0) + maximum(load_lanes(alpha, (i, 0)), min_ridge)
                store_lanes(factor, (i, i, 0), 1 / sqrt(pivot))
    # The inversion of L in place, by forward substitution.
    for i in range(column_count):
        for j in range(i):
            remainder = broadcast_scalar(0)
            for k in range(j, i):
                remainder -= load_lanes(factor, (i, k, 0)) * load_lanes(factor, (k, j, 0))
            store_lanes(factor, (i, j, 0), remainder * load_lanes(factor, (i, i, 0)))


@kernel
def _compute_weight_moments(
    factor: np.ndarray, gram: np.ndarray, noise_variance: Lanes, mean: np.ndarray, variance: np.ndarray
) -> None:
    """Write m = E[λ] S Xᵀy to `mean` and the diagonal of S to `variance`, both M×lanes, for S = `factor`ᵀ `factor`."""
    column_count = len(factor)
    for i in range(column_count):
        projection = broadcast_scalar(0)
        for j in range(i + 1):
            projection += load_lanes(factor, (i, j, 0)) * load_lanes(gram, (column_count, j, 0))
        projection = projection / noise_variance
        store_lanes(mean, (i, 0), broadcast_scalar(0))
        store_lanes(variance, (i, 0), broadcast_scalar(0))
        for j in range(i + 1):
            entry = load_lanes(factor, (i, j, 0))
            store_lanes(mean, (j, 0), load_lanes(mean, (j, 0)) + entry * projection)
            store_lanes(variance, (j, 0), load_lanes(variance, (j, 0)) + entry * entry)


@kernel
def _compute_expected_error(
    gram: np.ndarray,
    target_energy: Lanes,
    mean: np.ndarray,
    variance: np.ndarray,
    alpha: np.ndarray,
    noise_variance: Lanes,
) -> tuple[Lanes, Lanes]:
    """Return ‖y − Xm‖² and tr(XᵀX S), whose sum is the expected squared error under q(β). `target_energy` is yᵀy.

    Both follow from the equations for S and m without a matrix product, so `alpha` and `noise_variance` must be the
    values that gave `mean` and `variance`.
    """
    column_count = len(mean)
    squared_error = target_energy
    trace = broadcast_scalar(0)
    for i in range(column_count):
        m = load_lanes(mean, (i, 0))
        ridge = load_lanes(alpha, (i, 0)) * noise_variance
        squared_error -= m * (load_lanes(gram, (column_count, i, 0)) + ridge * m)
        trace += noise_variance - ridge * load_lanes(variance, (i, 0))
    return maximum(squared_error, 0), maximum(trace, 0)


@kernel
def _update_weight_precision(
    mean: np.ndarray, variance: np.ndarray, a0: float, b0: float, uses_ard: bool, alpha: np.ndarray
) -> None:
    """Write E[α] = a/b to the M×lanes `alpha`: for each weight separately if `uses_ard`, else one value for all."""
    column_count = len(mean)
    second_moment_sum = broadcast_scalar(0)  # mᵀm + tr S.
    for i in range(column_count):
        m = load_lanes(mean, (i, 0))
        second_moment = m * m + load_lanes(variance, (i, 0))
        second_moment_sum += second_moment
        if uses_ard:
            store_lanes(alpha, (i, 0), (a0 + 0.5) / (b0 + 0.5 * second_moment))
    if not uses_ard:
        for i in range(column_count):
            store_lanes(alpha, (i, 0), (a0 + 0.5 * column_count) / (b0 + 0.5 * second_moment_sum))


@kernel
def _evaluate_rows(
    design: np.ndarray,
    row_counts: np.ndarray,
    weight_means: np.ndarray,
    covariance_factors: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Write xᵀm to the B×N `means` and xᵀSx = ‖Rx‖² to the B×N `variances`, for the rows x of `design` in use."""
    column_count = covariance_factors.shape[1]
    transposed_factor = np.zeros((column_count, design.shape[2]), np.float32)
    for b in range(len(design)):
        for i in range(column_count):
            for j in range(i + 1):
                transposed_factor[j, i] = load_scalar(covariance_factors, (b // LANE_COUNT, i, j, b % LANE_COUNT))
        for n in range(row_counts[b]):
            mean_terms = variance_terms = broadcast_scalar(0)
            for i in range(0, column_count, LANE_COUNT):
                whitened = broadcast_scalar(0)
                for j in range(min(i + LANE_COUNT, column_count)):
                    whitened += load_lanes(transposed_factor, (j, i)) * load_scalar(design, (b, n, j))
                variance_terms += whitened * whitened
                mean_terms += load_lanes(design, (b, n, i)) * load_lanes(weight_means, (b, i))
            means[b, n] = reduce_sum(mean_terms)
            variances[b, n] = reduce_sum(variance_terms)
