"""Full-reference quality metrics of a filled image: MSE, PSNR, ISNR and SSIM.

An image is a raster, a list of frames, or an H×W or H×W×C array. The images that are compared have the same shape and
units. Values that are not data in the original are excluded. A metric with nothing to measure is NaN, and a perfect
PSNR or ISNR is infinite.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.raster import PixelIndex, Raster, get_black_and_white_levels
from inpaintkit.core.tiling import get_row_strips
from inpaintkit.errors import InputError
from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import load_scalar
from inpaintkit.runtime.threads import get_cpu_count, map_in_threads

# The constants of Wang et al. (2004), with scikit-image's uniform window.
SSIM_WINDOW_SIZE = 7
SSIM_K1 = 0.01
SSIM_K2 = 0.03
SCORE_FORMATS = {
    "psnr": "PSNR {:.2f} dB",
    "psnr_hole": "holes {:.2f} dB",
    "isnr": "ISNR {:.2f} dB",
    "ssim": "SSIM {:.4f}",
}

ImageLike = Raster | list[Raster] | np.ndarray
MaskLike = np.ndarray | Sequence[np.ndarray]  # H×W, or one such mask for each frame.
# Takes a strip of the original and of the compared image, their channel count, and the number of rows that do not
# overlap the next strip. Returns a sum and the number of its terms. A strip is H×(W·C) float64, with interleaved
# channels, and the original's is NaN at excluded values.
StripReducer = Callable[[np.ndarray, np.ndarray, int, int], tuple[float, int]]


def compute_scores(
    original: ImageLike, filled: ImageLike, mask: MaskLike | None = None, damaged: ImageLike | None = None
) -> dict[str, float]:
    """Return the "psnr", "ssim" and "mse" of `filled`. A `mask` adds "psnr_hole", and `damaged` adds "isnr"."""
    return compute_pooled_scores([(_to_frames(original), filled, mask, damaged)])


def compute_pooled_scores(
    comparisons: Iterable[tuple[ImageLike, ImageLike, MaskLike | None, ImageLike | None]],
) -> dict[str, float]:
    """Return one set of scores over all `comparisons`, such as the frames of a video, which are read one at a time.

    Each comparison holds the four arguments of `compute_scores`.
    """
    totals = defaultdict[str, np.ndarray](partial(np.zeros, 2))  # A sum and the number of its terms.
    peak = 0.0
    for original, filled, mask, damaged in comparisons:
        peak = max(peak, get_peak_value(original))
        reducers: list[StripReducer] = [_sum_squared_errors, partial(_sum_ssim, peak=peak)]
        error_total, ssim_total = _reduce_strips(reducers, original, filled, overlap=SSIM_WINDOW_SIZE - 1)
        totals["mse"] += error_total
        totals["ssim"] += ssim_total
        if mask is not None:
            totals["hole_mse"] += _reduce_strips([_sum_squared_errors], original, filled, mask=mask)[0]
        if damaged is not None:
            totals["damaged_mse"] += _reduce_strips([_sum_squared_errors], original, damaged)[0]

    means = {name: _compute_mean(total) for name, total in totals.items()}
    scores = {"psnr": _to_decibels(peak**2, means["mse"])}
    if "hole_mse" in means:
        scores["psnr_hole"] = _to_decibels(peak**2, means["hole_mse"])
    if "damaged_mse" in means:
        scores["isnr"] = _to_decibels(means["damaged_mse"], means["mse"])
    return scores | {"ssim": means["ssim"], "mse": means["mse"]}


def format_scores(scores: dict[str, float]) -> list[str]:
    """Return a text such as "PSNR 31.20 dB" for each of `scores` except "mse"."""
    return [template.format(scores[name]) for name, template in SCORE_FORMATS.items() if name in scores]


def get_peak_value(original: ImageLike) -> float:
    """Return the peak signal of PSNR and SSIM: the range from the black level of `original` to its white level."""
    black_level, white_level = get_black_and_white_levels(_to_frames(original))
    return float(white_level - black_level)


def compute_mse(original: ImageLike, compared: ImageLike, mask: MaskLike | None = None) -> float:
    """Return the mean squared error of `compared`, over the pixels where `mask` is true if it is given."""
    return _compute_mean(_reduce_strips([_sum_squared_errors], original, compared, mask=mask)[0])


def compute_psnr(
    original: ImageLike, compared: ImageLike, mask: MaskLike | None = None, *, peak: float | None = None
) -> float:
    """Return the peak signal-to-noise ratio in dB, over the pixels where `mask` is true if it is given."""
    return _to_decibels((peak or get_peak_value(original)) ** 2, compute_mse(original, compared, mask))


def compute_isnr(original: ImageLike, filled: ImageLike, damaged: ImageLike) -> float:
    """Return the improvement in signal-to-noise ratio in dB (formula 11 of Sain et al.), which is the gain in PSNR."""
    return _to_decibels(compute_mse(original, damaged), compute_mse(original, filled))


def compute_ssim(original: ImageLike, compared: ImageLike, *, peak: float | None = None) -> float:
    """Return the structural similarity, averaged over the channels and over all 7×7 windows that fit in the image."""
    reducer = partial(_sum_ssim, peak=float(peak or get_peak_value(original)))
    return _compute_mean(_reduce_strips([reducer], original, compared, overlap=SSIM_WINDOW_SIZE - 1)[0])


def _to_decibels(signal_power: float, noise_power: float) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(10 * np.log10(np.float64(signal_power) / noise_power))


def _to_frames(image: ImageLike) -> list[Raster]:
    if isinstance(image, list):
        return image
    return [image if isinstance(image, Raster) else Raster(image)]


def _compute_mean(sum_and_count: np.ndarray) -> float:
    total, count = sum_and_count.tolist()
    return float(total / count) if count else math.nan


def _check_shapes_match(
    original_frames: list[Raster], compared_frames: list[Raster], masks: Sequence[np.ndarray] | None
) -> None:
    for index, (original, compared) in enumerate(zip(original_frames, compared_frames, strict=True)):
        if original.pixels.shape != compared.pixels.shape:
            raise InputError(
                f"the images have shapes {original.pixels.shape} and {compared.pixels.shape}; they must match"
            )
        if masks and masks[index].shape != original.shape:
            raise InputError(
                f"the mask has shape {masks[index].shape} but the original has {original.shape}; they must match"
            )


def _reduce_strips(
    reducers: list[StripReducer],
    original: ImageLike,
    compared: ImageLike,
    *,
    overlap: int = 0,
    mask: MaskLike | None = None,
) -> np.ndarray:
    """Return an N×2 array: the sum and the count of each of N `reducers`, over all row strips of the images.

    Each strip includes `overlap` rows of the next. With a `mask`, a strip is one row that holds its masked pixels.
    """
    original_frames = _to_frames(original)
    compared_frames = _to_frames(compared)
    masks = [mask] if isinstance(mask, np.ndarray) else mask
    _check_shapes_match(original_frames, compared_frames, masks)

    def reduce_strip(indexed_strip: tuple[int, Box]) -> list[tuple[float, int]]:
        frame_index, strip = indexed_strip
        pixel_index: PixelIndex = strip._replace(bottom=strip.bottom + overlap).slices
        if masks:
            rows, columns = np.nonzero(masks[frame_index][pixel_index])
            pixel_index = (rows[None] + strip.top, columns[None])
        original_values = original_frames[frame_index].pixels[pixel_index].astype(float, order="C")
        compared_values = compared_frames[frame_index].pixels[pixel_index].astype(float, order="C")
        is_data = original_frames[frame_index].get_data_mask(pixel_index)
        if not is_data.all():
            original_values[~is_data] = np.nan
        height, width, channel_count = original_values.shape
        original_rows = original_values.reshape(height, width * channel_count)
        compared_rows = compared_values.reshape(height, width * channel_count)
        return [reducer(original_rows, compared_rows, channel_count, strip.shape[0]) for reducer in reducers]

    indexed_strips = [
        (frame_index, strip)
        for frame_index, frame in enumerate(original_frames)
        for strip in get_row_strips(frame.pixels.shape)
    ]
    strip_totals = list(map_in_threads(reduce_strip, indexed_strips, get_cpu_count()))
    return np.asarray(np.sum(strip_totals, axis=0))


@kernel
def _sum_squared_errors(
    original: np.ndarray, compared: np.ndarray, channel_count: int, row_count: int
) -> tuple[float, int]:
    """Sum the squared errors of the first `row_count` rows where `original` is finite. A `StripReducer`."""
    total = 0.0
    count = 0
    for row in range(min(row_count, len(original))):
        for i in range(original.shape[1]):
            is_data = abs(original[row, i]) < np.inf
            error = compared[row, i] - original[row, i]
            total += error * error if is_data else 0.0
            count += is_data
    return total, count


@kernel
def _sum_ssim(
    original: np.ndarray, compared: np.ndarray, channel_count: int, row_count: int, peak: float
) -> tuple[float, int]:
    """Sum the SSIM of the windows that start in the first `row_count` rows. With `peak`, a `StripReducer`.

    As in the paper, x is `original` and y is `compared`. A window in which x is not finite is skipped.
    """
    height, width = original.shape
    window_area = SSIM_WINDOW_SIZE * SSIM_WINDOW_SIZE
    c1 = (SSIM_K1 * peak) ** 2
    c2 = (SSIM_K2 * peak) ** 2
    # The sums of x, y, x² + y² and xy are separable: first over a window's rows, then over its columns.
    column_sums_x = np.empty(width)
    column_sums_y = np.empty(width)
    column_sums_squares = np.empty(width)
    column_sums_products = np.empty(width)
    total = 0.0
    count = 0
    for top in range(min(row_count, height - SSIM_WINDOW_SIZE + 1)):
        for i in range(width):
            sum_x = sum_y = sum_squares = sum_products = 0.0
            for offset in range(SSIM_WINDOW_SIZE):
                x = load_scalar(original, (top + offset, i))
                y = load_scalar(compared, (top + offset, i))
                sum_x = sum_x + x
                sum_y = sum_y + y
                sum_squares = sum_squares + x * x + y * y
                sum_products = sum_products + x * y
            column_sums_x[i] = sum_x
            column_sums_y[i] = sum_y
            column_sums_squares[i] = sum_squares
            column_sums_products[i] = sum_products
        for left in range(width - (SSIM_WINDOW_SIZE - 1) * channel_count):
            sum_x = sum_y = sum_squares = sum_products = 0.0
            for offset in range(SSIM_WINDOW_SIZE):
                i = left + offset * channel_count
                sum_x = sum_x + load_scalar(column_sums_x, i)
                sum_y = sum_y + load_scalar(column_sums_y, i)
                sum_squares = sum_squares + load_scalar(column_sums_squares, i)
                sum_products = sum_products + load_scalar(column_sums_products, i)
            mean_x = sum_x / window_area
            mean_y = sum_y / window_area
            variance_sum = (sum_squares - window_area * (mean_x * mean_x + mean_y * mean_y)) / (window_area - 1)
            covariance = (sum_products - window_area * mean_x * mean_y) / (window_area - 1)
            numerator = (2 * mean_x * mean_y + c1) * (2 * covariance + c2)
            denominator = (mean_x * mean_x + mean_y * mean_y + c1) * (variance_sum + c2)
            similarity = numerator / denominator
            is_data = abs(mean_x) < np.inf
            total += similarity if is_data else 0.0
            count += is_data
    return total, count
