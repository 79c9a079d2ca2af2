"""`auto` for measurements: a weighted mean of kriging and `vb`, with weights that are fitted on held-out pixels."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Canvas, Crop
from inpaintkit.core.filled_window import EnsembleWeights
from inpaintkit.core.raster import Raster
from inpaintkit.core.regions import Region, measure_thickness, split_into_regions
from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.ops.morphology import dilate_square, erode_square, label_components
from inpaintkit.runtime.progress import Progress
from inpaintkit.solvers import METHODS
from inpaintkit.solvers.hole_sizes import CONTEXT_MARGIN_FRACTION, MIN_WIDE_THICKNESS
from inpaintkit.solvers.task import SolverReport, Task


class Estimator(NamedTuple):
    """One member of the ensemble."""

    method: str
    uses_asinh: bool  # It fills the asinh of the values, on which a star is a smooth peak.


class RobustStatistics(NamedTuple):
    """Statistics of each channel."""

    median: np.ndarray
    low: np.ndarray  # The 0.1th percentile.
    high: np.ndarray  # The 99.9th percentile.
    median_deviation: np.ndarray


ESTIMATORS = (Estimator("krige", False), Estimator("krige", True), Estimator("vb", False), Estimator("vb", True))
# Prior weights of the estimators, in thin holes and in wide holes. An estimator with weight 0 is not tried.
DEFAULT_PRIOR_WEIGHTS = np.array([[0.8, 0, 0.2, 0], [1, 0, 0, 0]])
PEAKED_PRIOR_WEIGHTS = np.array([[0.05, 0.45, 0.1, 0.4], [0.1, 0.9, 0, 0]])
KRIGING_ONLY_WEIGHTS = np.array([1.0, 0, 0, 0])
CONTEXT_MARGIN = 64

# Peaked data, such as the sky, rises above its median much further than it falls below it.
MIN_PEAK_ASYMMETRY = 6
MIN_PEAK_HEIGHT_DEVIATIONS = 20
# The asinh is linear up to the larger of these: a multiple of the median deviation, and the peaks divided by a ratio.
ASINH_LINEAR_DEVIATIONS = 3
MAX_ASINH_COMPRESSION = 200
MAX_HIDDEN_PEAK_RATIO = 1.5  # A filled peak is at most this many times as high as the highest known one.
MAX_ASINH_DEVIATION = 5
STATISTICS_SAMPLE_COUNT = 20_000

VALIDATION_CROP_SIZE = 384
MAX_VALIDATION_BAND_COUNT = 3
TARGET_HELD_OUT_FRACTION = 0.12
MAX_HOLE_SHIFT_COUNT = 8
HELD_OUT_CLEARANCE_SIZE = 5  # A held-out pixel is at the center of a known square of this size.
MIN_HELD_OUT_PIXEL_COUNT = 400
PRIOR_SAMPLE_COUNT = 12.0  # The prior weights count as this many independent errors.
ERROR_CORRELATION_LENGTHS = (2, 40)  # This many adjacent errors count as one, in thin and in wide holes.
WEIGHT_GRID_STEP_COUNT = 10
MIN_RMSE_GAIN_FRACTION = 0.02  # The ensemble must improve on kriging alone by this much.
MIN_ESTIMATOR_WEIGHT = 0.12  # An estimator with less weight is not worth its time.


def fill_with_ensemble(task: Task, options: dict[str, Any]) -> SolverReport:
    """Fill `task`. Each pixel is counted for the method with the larger weight in it."""
    weights = task.ensemble_weights if task.ensemble_weights is not None else _fit_weights(task, options)
    if (weights[:, 0] == 1).all():
        METHODS["krige"].solve(task)
        return SolverReport({"krige": int(np.count_nonzero(task.hole))}, weights)
    pixel_counts: list[tuple[str, int]] = []

    def solve_region(region: Region) -> None:
        crop = task.canvas.crop(region, CONTEXT_MARGIN + int(CONTEXT_MARGIN_FRACTION * measure_thickness(region)))
        mean, deviation = np.zeros((2, *crop.values.shape), np.float32)
        for hole, hole_weights in zip(_split_thin_and_wide(crop.hole), weights, strict=True):
            if not hole.any():
                continue
            mean[:, hole], deviation[:, hole] = _compute_weighted_estimate(
                task, crop._replace(hole=hole), hole_weights, options
            )
            kriging_weight = hole_weights[:2].sum()
            pixel_counts.append(("krige" if kriging_weight >= 0.5 else "vb", int(np.count_nonzero(hole))))
        task.canvas.write(crop, mean, deviation)
        task.progress.advance(np.count_nonzero(region.hole))

    task.solve_regions(solve_region, split_into_regions(task.hole))
    method_counts = Counter[str]()
    for method, pixel_count in sorted(pixel_counts):  # Threads append in any order.
        method_counts[method] += pixel_count
    return SolverReport(method_counts, weights)


def _compute_weighted_estimate(
    task: Task, crop: Crop, weights: np.ndarray, options: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the C×N means and deviations of the estimators in `crop.hole`, averaged with their `weights`."""
    mean: Any = 0
    deviation: Any = 0
    for weight, estimator in zip(weights, ESTIMATORS, strict=True):
        if weight:
            estimator_mean, estimator_deviation = _run_estimator(task, crop, estimator, options)
            mean = mean + weight * estimator_mean
            deviation = deviation + weight * estimator_deviation
    return mean, deviation


def _split_thin_and_wide(hole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split `hole` by connected component, because two ensembles in one component would meet in a step."""
    wide_core = erode_square(hole, MIN_WIDE_THICKNESS)
    if not wide_core.any():
        return hole, wide_core
    labels, _ = label_components(hole)
    wide_hole = np.isin(labels, np.unique(labels[wide_core]))
    return hole & ~wide_hole, wide_hole


def _run_estimator(
    task: Task, crop: Crop, estimator: Estimator, options: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the C×N means and standard deviations of `estimator` in `crop.hole`."""
    if not estimator.uses_asinh:
        return _run_method(task, crop, estimator.method, options)
    statistics = _compute_robust_statistics(crop.values[:, crop.known])
    median = statistics.median[:, None]
    scale = np.maximum(
        ASINH_LINEAR_DEVIATIONS * statistics.median_deviation,
        (statistics.high - statistics.median) / MAX_ASINH_COMPRESSION,
    )
    scale = np.maximum(scale, np.float32(1e-12))[:, None]
    compressed = np.arcsinh((crop.values - median[..., None]) / scale[..., None])
    mean, deviation = _run_method(task, crop._replace(values=compressed), estimator.method, options)
    known_values = compressed[:, crop.known]
    lower_bound = np.arcsinh(MAX_HIDDEN_PEAK_RATIO * np.sinh(known_values.min(axis=1, keepdims=True)))
    upper_bound = np.arcsinh(MAX_HIDDEN_PEAK_RATIO * np.sinh(known_values.max(axis=1, keepdims=True)))
    mean = mean.clip(lower_bound, upper_bound)
    return median + scale * np.sinh(mean), scale * np.cosh(mean) * np.sinh(deviation.clip(max=MAX_ASINH_DEVIATION))


def _run_method(task: Task, crop: Crop, method: str, options: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the C×N means and standard deviations of `method` in `crop.hole`, computed on a canvas of its own."""
    pixels = np.array(np.moveaxis(crop.values, 0, -1), np.float32, order="C")
    origin = crop.box.translate(*task.canvas.raster.origin).origin
    canvas = Canvas(Raster(pixels, crop.hole, valid=crop.known | crop.hole, origin=origin), "measurement")
    canvas.deviation = None if task.canvas.deviation is None else np.zeros_like(pixels)
    subtask = replace(task, canvas=canvas, hole=crop.hole, progress=Progress())
    METHODS[method].solve(subtask, **METHODS[method].select_options(options))
    mean = pixels[crop.hole].T
    return mean, np.zeros_like(mean) if canvas.deviation is None else canvas.deviation[crop.hole].T


def _compute_robust_statistics(values: np.ndarray) -> RobustStatistics:
    sample = values[:, :: values.shape[1] // STATISTICS_SAMPLE_COUNT | 1]
    median, low, high = np.percentile(sample, [50, 0.1, 99.9], axis=1).astype(np.float32)
    return RobustStatistics(median, low, high, np.median(np.abs(sample - median[:, None]), axis=1))


def _is_peaked(values: np.ndarray) -> bool:
    """Return whether most channels of C×N `values` have tall, one-sided peaks."""
    median, low, high, median_deviation = _compute_robust_statistics(values)
    is_asymmetric = high - median > MIN_PEAK_ASYMMETRY * (median - low)
    is_tall = (high - median > MIN_PEAK_HEIGHT_DEVIATIONS * median_deviation) & (median_deviation > 0)
    return bool(np.mean(is_asymmetric & is_tall) > 0.5)


def _fit_weights(task: Task, options: dict[str, Any]) -> EnsembleWeights:
    """Fit the weights by filling held-out known pixels, arranged like the real holes."""
    if any(task.canvas.raster.is_low_count):  # vb would take single counts for outliers, and lose their flux.
        return np.array([KRIGING_ONLY_WEIGHTS, KRIGING_ONLY_WEIGHTS])
    crop = _read_validation_crop(task)
    is_peaked = _is_peaked(crop.values[:, crop.known])
    all_weights = (PEAKED_PRIOR_WEIGHTS if is_peaked else DEFAULT_PRIOR_WEIGHTS).copy()
    hole_classes = zip(_split_thin_and_wide(crop.hole), ERROR_CORRELATION_LENGTHS, all_weights, strict=True)
    for hole, correlation_length, weights in hole_classes:
        candidates = np.flatnonzero(weights)
        held_out = _select_held_out_pixels(hole, crop.known, task.create_rng(crop.box))
        if len(candidates) > 1 and np.count_nonzero(held_out) >= MIN_HELD_OUT_PIXEL_COUNT:
            validation_crop = crop._replace(known=crop.known & ~held_out, hole=held_out)
            means = [_run_estimator(task, validation_crop, ESTIMATORS[index], options)[0] for index in candidates]
            errors = (np.array(means) - crop.values[:, held_out]).reshape(len(candidates), -1)
            weights[candidates] = _optimize_weights(errors, weights[candidates], correlation_length)
        elif not is_peaked:
            weights[:] = KRIGING_ONLY_WEIGHTS
        weights[weights < MIN_ESTIMATOR_WEIGHT] = 0
        weights /= weights.sum()
    return all_weights


def _read_validation_crop(task: Task) -> Crop:
    """Return a few bands of a square around the middle hole pixel of the region with the most hole pixels."""
    region = max(split_into_regions(task.hole), key=lambda candidate: np.count_nonzero(candidate.hole))
    center = np.argwhere(region.hole)[np.count_nonzero(region.hole) // 2] + region.box.origin
    max_origin = np.subtract(task.hole.shape, VALIDATION_CROP_SIZE)
    top, left = np.minimum(center - VALIDATION_CROP_SIZE // 2, max_origin).clip(0).tolist()
    box = Box(top, left, top + VALIDATION_CROP_SIZE, left + VALIDATION_CROP_SIZE).clip_to(task.hole.shape)
    crop = task.canvas.crop(Region(box, task.hole[box.slices]), 0)
    return crop._replace(values=crop.values[:: divide_ceil(len(crop.values), MAX_VALIDATION_BAND_COUNT)])


def _select_held_out_pixels(hole: np.ndarray, known: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return randomly shifted copies of `hole` on `known` pixels. They cover at most half of those."""
    held_out = np.zeros_like(hole)
    if not hole.any():
        return held_out
    is_clear = ~dilate_square(~known, HELD_OUT_CLEARANCE_SIZE)
    for _ in range(MAX_HOLE_SHIFT_COUNT):
        enlarged = held_out | (np.roll(hole, rng.integers(hole.shape), (0, 1)) & is_clear)
        has_enough = np.count_nonzero(held_out) > TARGET_HELD_OUT_FRACTION * held_out.size
        if has_enough or np.count_nonzero(enlarged) > np.count_nonzero(known) / 2:
            break
        held_out = enlarged
    return held_out


def _optimize_weights(errors: np.ndarray, prior_weights: np.ndarray, correlation_length: int) -> np.ndarray:
    """Return the weights that minimize the squared K×N `errors`, shrunk towards `prior_weights` if errors are few."""
    first_only = np.eye(len(prior_weights))[0]
    errors = errors.astype(float)
    squared_errors = np.square(prior_weights @ errors)
    if not squared_errors.any():
        return first_only
    # Kish's effective sample size: one bright star can outweigh all other errors.
    sample_count = squared_errors.sum() ** 2 / np.square(squared_errors).sum() / correlation_length
    gram_matrix = errors @ errors.T / squared_errors.sum()
    grid = np.ndindex(*[WEIGHT_GRID_STEP_COUNT + 1] * len(prior_weights))
    simplex = np.array([point for point in grid if sum(point) == WEIGHT_GRID_STEP_COUNT]) / WEIGHT_GRID_STEP_COUNT
    best_weights = simplex[np.einsum("ni,ij,nj->n", simplex, gram_matrix, simplex).argmin()]
    weights = (sample_count * best_weights + PRIOR_SAMPLE_COUNT * prior_weights) / (sample_count + PRIOR_SAMPLE_COUNT)
    lacks_gain = weights @ gram_matrix @ weights > (1 - MIN_RMSE_GAIN_FRACTION) ** 2 * gram_matrix[0, 0]
    return first_only if prior_weights[0] > 0.5 and lacks_gain else weights
