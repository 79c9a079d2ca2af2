"""A model of the infrared channel of a film scan without its defects.

    log infrared = crosstalk(colors) + illumination(row, column) + noise

It is fitted on a grid of sample pixels, so its cost does not depend on the size of the scan.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.legendre import legvander2d
from scipy import ndimage

from inpaintkit.core.box import Box
from inpaintkit.errors import InputError
from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.ops.morphology import dilate_square, erode_square, label_components

MAX_GRID_SIZE = 256
# A defect is narrower than the larger of these. A wider region is the film holder or part of the image.
DEFECT_WIDTH_LIMIT_PIXELS = 24
DEFECT_WIDTH_LIMIT_FRACTION = 0.03  # Of the longer side: about 1 mm of a 35 mm frame.
HOLDER_WIDTH_DIVISOR = 4  # A bar of the holder or a sprocket hole may be this many times narrower than that limit.
MARGIN_WIDTH_DIVISOR = 4  # The margin around an excluded region is this many times narrower than that limit.
MIN_HOLDER_LENGTH_FRACTION = 0.5  # Of the height or the width.

BRIGHT_PERCENTILE = 95
MIN_RELATIVE_VALUE = 1 / 256  # Of a channel's bright level. It bounds the logarithm.
MAX_OPAQUE_TRANSMISSION = 0.2
MIN_CLEAR_COLOR_FRACTION = 0.75  # Without film, each color has this fraction of its maximum, despite vignetting.
MIN_CLEAR_LOG_GAIN = 0.03  # Without film, the log infrared exceeds its median by at least this.

ILLUMINATION_DEGREE = 4
MEDIANS_PER_DEFECT_WIDTH = 4
REGRESSION_ITERATION_COUNT = 8
# For each sample, in units of the noise variance. What noise or the illumination can explain is not crosstalk.
CROSSTALK_RIDGE = 3
ILLUMINATION_RIDGE = 1e-4
HUBER_THRESHOLD = 0.005
TUKEY_THRESHOLD_SIGMAS = 4.685
MAX_TYPICAL_DETAIL_SIGMAS = 2
REGION_THRESHOLD_SIGMAS = 4
SIGMA_PER_MAD = 1.4826  # The standard deviation of a normal distribution over its median absolute deviation.
MIN_LOG_SIGMA = 0.0015  # The precision of the model, which is the noise of a noise-free channel.
MIN_SIGMA_LEVELS = 0.3  # The same for rounding to integers.
# Dust darkens the colors too. If the infrared follows more than this fraction of that, dust looks like the image.
MAX_CROSSTALK_SLOPE = 0.5


@dataclass(frozen=True)
class InfraredModel:
    """The expected log infrared of a scan. `illumination` and `is_excluded` are on a grid from corner to corner."""

    shape: tuple[int, ...]
    infrared_level: float  # The unit of the infrared values.
    color_levels: np.ndarray  # The unit of each color.
    crosstalk_coefficients: np.ndarray
    median_crosstalk: float
    illumination: np.ndarray
    is_excluded: np.ndarray  # The holder, areas without film, and dark regions that are too wide for defects.
    min_sigma: float

    def predict_crosstalk(self, colors: np.ndarray) -> np.ndarray:
        """Return the H×W change of the log infrared that the H×W×C `colors` cause, which is 0 for typical colors."""
        features = _compute_color_features(compute_log_ratio(colors, self.color_levels))
        return features @ self.crosstalk_coefficients - np.float32(self.median_crosstalk)

    def predict_illumination(self, box: Box) -> np.ndarray:
        """Return the log infrared of typical colors in `box`."""
        return self._interpolate_grid(self.illumination, box)

    def get_excluded_mask(self, box: Box) -> np.ndarray:
        """Return the mask of the pixels in `box` that cannot be defects."""
        return self._interpolate_grid(self.is_excluded, box) > 0

    def _interpolate_grid(self, grid: np.ndarray, box: Box) -> np.ndarray:
        rows, columns = (
            np.linspace(0, grid_length - 1, length)[axis_slice]
            for grid_length, length, axis_slice in zip(grid.shape, self.shape, box.slices, strict=True)
        )
        return _interpolate_separably(grid, rows, columns)


def fit_infrared_model(infrared: np.ndarray, colors: np.ndarray) -> InfraredModel:
    """Return the model of the H×W `infrared` channel of the H×W×C image `colors`.

    Raise `InputError` if the channel shows the image so strongly that defects cannot be distinguished from it.
    """
    stride = divide_ceil(max(infrared.shape), MAX_GRID_SIZE)
    width_limit = round(max(DEFECT_WIDTH_LIMIT_PIXELS, DEFECT_WIDTH_LIMIT_FRACTION * max(infrared.shape)) / stride)
    grid = np.ix_(*(np.linspace(0, size - 1, divide_ceil(size, stride)).round().astype(int) for size in infrared.shape))
    samples = np.nan_to_num(np.dstack([infrared[grid], colors[grid]]).astype(float), posinf=0, neginf=0)
    levels = np.percentile(samples, BRIGHT_PERCENTILE, axis=(0, 1))
    levels[levels <= 0] = 1
    log_samples = compute_log_ratio(samples, levels)
    log_infrared = log_samples[..., 0]
    log_colors = log_samples[..., 1:]
    rounding_sigma = MIN_SIGMA_LEVELS / levels[0] if infrared.dtype.kind in "iu" else 0
    min_sigma = max(MIN_LOG_SIGMA, float(rounding_sigma))

    is_opaque = log_infrared < np.log(MAX_OPAQUE_TRANSMISSION)
    if is_opaque.all():
        raise InputError("the mask channel is black or negative, so it shows no dust; give --threshold")
    is_white = (samples[..., 1:] >= MIN_CLEAR_COLOR_FRACTION * samples[..., 1:].max(axis=(0, 1))).all(axis=2)
    is_clear = is_white & (log_infrared > np.median(log_infrared[~is_opaque]) + MIN_CLEAR_LOG_GAIN)
    is_film = ~is_opaque & ~is_clear

    is_inner_film = is_film & ~_add_margin(_remove_narrow_parts(~is_film, 3), width_limit)
    coefficients, polynomial = _fit_crosstalk_and_illumination(log_samples, is_inner_film, width_limit, min_sigma)
    crosstalk = _compute_color_features(log_colors) @ coefficients
    darkened_crosstalk = _compute_color_features(log_colors - np.log(2)) @ coefficients
    slope = np.median((crosstalk - darkened_crosstalk)[is_film]) / np.log(2)
    if slope > MAX_CROSSTALK_SLOPE:
        raise InputError(
            f"the mask channel shows the image at {slope:.0%} of its contrast, as the infrared of silver film does, "
            "so dust cannot be distinguished in it; use --detect dust, or give --threshold"
        )

    median_crosstalk = float(np.median(crosstalk[is_film]))
    residuals = log_infrared - (crosstalk - median_crosstalk) - polynomial
    film_level = np.median(residuals[is_film])
    residuals -= film_level
    smoothed_residuals = ndimage.median_filter(residuals, 3)
    region_threshold = REGION_THRESHOLD_SIGMAS * estimate_sigma(smoothed_residuals[is_film], min_sigma)
    is_bright = smoothed_residuals > region_threshold
    is_dark = smoothed_residuals < -region_threshold
    # Without bright regions, the film between two sprocket holes is not darker than its background.
    step = _get_median_step(width_limit)
    local_medians = _compute_medians(np.where(is_bright, 0, residuals), width_limit, step)
    return InfraredModel(
        shape=infrared.shape,
        infrared_level=float(levels[0]),
        color_levels=levels[1:],
        crosstalk_coefficients=coefficients.astype(np.float32),
        median_crosstalk=median_crosstalk,
        illumination=polynomial + film_level + _upsample_medians(local_medians, step, residuals.shape),
        is_excluded=_find_excluded_regions(is_dark, is_opaque, is_clear & is_bright, width_limit),
        min_sigma=min_sigma,
    )


def compute_log_ratio(values: np.ndarray, level: float | np.ndarray) -> np.ndarray:
    """Return the float32 logarithm of `values` / `level`, which is at least that of `MIN_RELATIVE_VALUE`."""
    return np.log(np.maximum(np.divide(values, level, dtype=np.float32), np.float32(MIN_RELATIVE_VALUE)))


def estimate_sigma(residuals: np.ndarray, min_sigma: float) -> float:
    """Return a robust standard deviation of `residuals` about 0, which is at least `min_sigma`."""
    return max(SIGMA_PER_MAD * float(np.median(np.abs(residuals))), min_sigma) if residuals.size else min_sigma


def _compute_color_features(log_colors: np.ndarray) -> np.ndarray:
    """Return the logarithm, the square root and the value of each color, which span the usual transfer curves."""
    roots = np.exp(log_colors / 2)
    return np.concatenate([log_colors, roots, roots**2], axis=-1)


def _fit_crosstalk_and_illumination(
    log_samples: np.ndarray, is_film: np.ndarray, width_limit: int, min_sigma: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients of the color features, and a polynomial illumination on the grid, up to a constant.

    `log_samples` has the infrared, then the colors. The regression is on differences between nearby samples, so a
    region at another level is an outlier only at its edge. Dust darkens the colors and the infrared alike, and must
    not be mistaken for crosstalk. So the regression starts on local medians, and then adds only the samples whose
    colors are typically close to those.
    """
    rows, columns = np.meshgrid(*(np.linspace(-1, 1, size) for size in is_film.shape), indexing="ij")
    degrees = np.add.outer(*[np.arange(ILLUMINATION_DEGREE + 1)] * 2).ravel()
    basis = legvander2d(rows, columns, [ILLUMINATION_DEGREE] * 2)[..., (degrees > 0) & (degrees <= ILLUMINATION_DEGREE)]

    def collect_differences(log_values: np.ndarray, is_usable: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the design matrix and the targets of `log_values`, which are at every `step`-th grid point."""
        table = np.dstack([_compute_color_features(log_values[..., 1:]), basis[::step, ::step], log_values[..., 0]])
        is_valid = is_usable[::step, ::step] & (log_values[..., 0] >= np.log(MAX_OPAQUE_TRANSMISSION))
        lag = max(width_limit // (2 * step), 1)
        vertical = (table[lag:] - table[:-lag])[is_valid[lag:] & is_valid[:-lag]]
        horizontal = (table[:, lag:] - table[:, :-lag])[is_valid[:, lag:] & is_valid[:, :-lag]]
        differences = np.concatenate([vertical, horizontal])
        return differences[:, :-1], differences[:, -1]

    feature_count = _compute_color_features(log_samples[0, 0, 1:]).size
    ridge = np.diag([CROSSTALK_RIDGE] * feature_count + [ILLUMINATION_RIDGE] * basis.shape[2])

    def solve_weighted(design: np.ndarray, targets: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
        weighted_design = design.T * (weights / max(len(weights), 1))
        return np.linalg.solve(weighted_design @ design + sigma**2 * ridge, weighted_design @ targets)

    step = _get_median_step(width_limit)
    medians = np.dstack([_compute_medians(plane, width_limit // 2, step) for plane in np.moveaxis(log_samples, 2, 0)])
    design, targets = collect_differences(medians, is_film, step)
    coefficients = np.zeros(len(ridge))
    for _ in range(REGRESSION_ITERATION_COUNT):
        huber_weights = HUBER_THRESHOLD / np.maximum(np.abs(targets - design @ coefficients), HUBER_THRESHOLD)
        coefficients = solve_weighted(design, targets, huber_weights, HUBER_THRESHOLD)

    brightness = log_samples[..., 1:].sum(axis=2)
    detail = brightness - _upsample_medians(medians[..., 1:].sum(axis=2), step, is_film.shape)
    is_typical = np.abs(detail) <= MAX_TYPICAL_DETAIL_SIGMAS * estimate_sigma(detail[is_film], min_sigma)
    sample_design, sample_targets = collect_differences(log_samples[::2, ::2], is_film & is_typical, 2)
    design = np.concatenate([design, sample_design])
    targets = np.concatenate([targets, sample_targets])
    for _ in range(REGRESSION_ITERATION_COUNT):
        residuals = targets - design @ coefficients
        sigma = estimate_sigma(residuals, min_sigma)
        tukey_weights = np.maximum(1 - (residuals / (TUKEY_THRESHOLD_SIGMAS * sigma)) ** 2, 0) ** 2
        coefficients = solve_weighted(design, targets, tukey_weights, sigma)
    return coefficients[:feature_count], basis @ coefficients[feature_count:]


def _find_excluded_regions(
    is_dark: np.ndarray, is_opaque: np.ndarray, is_clear: np.ndarray, width_limit: int
) -> np.ndarray:
    """Return the wide dark regions, the long opaque bars and the areas without film, with a margin for their edges."""
    min_holder_width = width_limit // HOLDER_WIDTH_DIVISOR
    is_excluded = _remove_narrow_parts(is_dark, width_limit) | _remove_narrow_parts(is_clear, min_holder_width)
    labels, _ = label_components(_remove_narrow_parts(is_opaque, min_holder_width))
    for label, slices in enumerate(ndimage.find_objects(labels), 1):
        if np.divide(labels[slices].shape, labels.shape).max() >= MIN_HOLDER_LENGTH_FRACTION:
            is_excluded |= labels == label
    return _add_margin(is_excluded, width_limit)


def _add_margin(mask: np.ndarray, width_limit: int) -> np.ndarray:
    return dilate_square(mask, 2 * (width_limit // MARGIN_WIDTH_DIVISOR) + 1)


def _remove_narrow_parts(mask: np.ndarray, width: int) -> np.ndarray:
    """Return the opening of `mask` by a square of about `width`. A region at the border continues beyond it."""
    size = width | 1
    opened = dilate_square(erode_square(np.pad(mask, size, "edge"), size), size)
    return opened[size:-size, size:-size]


def _get_median_step(width_limit: int) -> int:
    return max(width_limit // MEDIANS_PER_DEFECT_WIDTH, 1)


def _compute_medians(plane: np.ndarray, radius: int, step: int) -> np.ndarray:
    """Return the median of the square of `radius` around every `step`-th row and column of `plane`."""
    windows = sliding_window_view(np.pad(plane, radius, "symmetric"), (2 * radius + 1,) * 2)
    return np.array([np.median(row, axis=(1, 2)) for row in windows[::step, ::step]])


def _upsample_medians(medians: np.ndarray, step: int, shape: tuple[int, ...]) -> np.ndarray:
    """Interpolate the result of `_compute_medians` to the `shape` of its input."""
    rows, columns = (np.arange(size) / step for size in shape)
    return _interpolate_separably(medians, rows, columns)


def _interpolate_separably(plane: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the bilinear interpolation of `plane` at each combination of the fractional `rows` and `columns`."""
    result = plane.astype(np.float32)
    for positions in (rows, columns):
        lower_indices = positions.astype(int)
        upper_indices = np.minimum(lower_indices + 1, len(result) - 1)
        fractions = (positions - lower_indices).astype(np.float32)[:, None]
        result = (result[lower_indices] * (1 - fractions) + result[upper_indices] * fractions).T
    return result
