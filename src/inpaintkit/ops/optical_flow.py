"""Coarse-to-fine optical flow in and around holes, and warping by it.

On each pyramid level, `inverse_search` matches patches on their known pixels, and `flow_regularization` interpolates
the matches across the holes. A flow is a rows×columns×2 float32 grid of displacements (y, x) in pixels, with one node
for each `NODE_STRIDE`×`NODE_STRIDE` cell. A masked gray image is H×W float32, with NaN at its unknown pixels.
"""

from typing import Any

import numpy as np

from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.ops.box_filter import sum_windows
from inpaintkit.ops.flow_regularization import smooth_flow
from inpaintkit.ops.inverse_search import PATCH_SIZE, match_patches
from inpaintkit.ops.morphology import dilate_square
from inpaintkit.ops.resample import downsample_2x
from inpaintkit.runtime.jit import kernel

NODE_STRIDE = 4  # In pixels.
ACTIVE_NODE_RADIUS = 3  # On every level, the flow is estimated up to this many nodes from a requested pixel.
MAX_DISPLACEMENT = 64  # About the longest displacement that is found, in pixels.
EXHAUSTIVE_SEARCH_RADIUS = 4  # The coarsest level tries every integer displacement up to this.
MIN_SIZE_TO_DOWNSAMPLE = 3 * PATCH_SIZE  # A level with a smaller height or width is the coarsest.
SWEEP_COUNT = 5  # Of the regularization, for each set of weights.
COARSEST_SWEEP_COUNT = 20
CUBIC_COEFFICIENT = -0.6  # Keys's a. Slightly sharper than Catmull–Rom's −0.5, because a fill is warped many times.

float32: Any = np.float32  # In a kernel it is interchangeable with `float`, which mypy would reject.


def to_masked_gray(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the channel mean of C×H×W `values`, with NaN outside the H×W mask `known`."""
    return np.where(known, values.mean(axis=0), float32(np.nan))


def estimate_flow(target_gray: np.ndarray, source_gray: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the flow from positions in `target_gray` to the same content in `source_gray`.

    Both are masked gray images. The flow is valid near `pixels`, which is N×2 rows and columns.
    """
    requested_nodes = np.zeros([divide_ceil(length, NODE_STRIDE) for length in target_gray.shape], bool)
    requested_nodes[*(pixels // NODE_STRIDE).T] = True
    return _estimate_flow_recursively(target_gray, source_gray, requested_nodes, MAX_DISPLACEMENT)


def align_by_flow(
    planes: np.ndarray, known: np.ndarray, target_gray: np.ndarray, source_gray: np.ndarray, flow_sigma: float
) -> np.ndarray:
    """Warp C×H×W `planes`, whose masked gray image is `source_gray`, into alignment with `target_gray`.

    The flow is smoothed by a Gaussian of `flow_sigma` nodes. The result is NaN where its source is outside the H×W mask
    `known` or outside the image.
    """
    from scipy import ndimage

    pixels = np.indices(known.shape, np.int32).reshape(2, -1).T.copy()
    flow = estimate_flow(target_gray, source_gray, pixels)
    flow = ndimage.gaussian_filter(flow, flow_sigma, mode="nearest", axes=(0, 1))
    variances = np.where(known, float32(0), float32(np.inf))
    warped_values, warped_variances = warp_by_flow(planes, variances, flow, pixels, np.ones(len(pixels), bool))
    return np.where(warped_variances == 0, warped_values.T, float32(np.nan)).reshape(planes.shape)


def create_thumbnail(gray: np.ndarray) -> np.ndarray:
    """Reduce a masked `gray` image to one pixel for each flow node, smoothed so that it can be interpolated."""
    padded = np.pad(_downsample_gray(_downsample_gray(gray)), 1, "edge")
    return np.ascontiguousarray(sum_windows(sum_windows(padded, 2), 2) / float32(16))  # A 3×3 binomial filter.


def _estimate_flow_recursively(
    target_gray: np.ndarray, source_gray: np.ndarray, requested_nodes: np.ndarray, max_displacement: int
) -> np.ndarray:
    """Return the flow of one pyramid level near the rows×columns mask `requested_nodes`, refining the coarser ones."""
    flow = np.zeros((*requested_nodes.shape, 2), float32)
    is_coarsest = max_displacement <= 2 * EXHAUSTIVE_SEARCH_RADIUS or min(target_gray.shape) < MIN_SIZE_TO_DOWNSAMPLE
    if not is_coarsest:
        coarse_flow = _estimate_flow_recursively(
            _downsample_gray(target_gray),
            _downsample_gray(source_gray),
            downsample_2x(requested_nodes.astype(float32)) > 0,
            max_displacement // 2,
        )
        _upsample_flow(coarse_flow, flow)
    active_nodes = np.ascontiguousarray(dilate_square(requested_nodes, 2 * ACTIVE_NODE_RADIUS + 1))
    search_radius = EXHAUSTIVE_SEARCH_RADIUS if is_coarsest else 0
    matches, precisions = match_patches(target_gray, source_gray, flow, active_nodes, NODE_STRIDE, search_radius)
    smooth_flow(flow, matches, precisions, active_nodes, COARSEST_SWEEP_COUNT if is_coarsest else SWEEP_COUNT)
    return flow


@kernel
def _downsample_gray(gray: np.ndarray) -> np.ndarray:
    """Return the means of the 2×2 blocks of an H×W `gray` image. An odd last row or column is repeated."""
    height, width = gray.shape
    result = np.empty(((height + 1) // 2, (width + 1) // 2), float32)
    for y in range(len(result)):
        upper_row = gray[2 * y]
        lower_row = gray[min(2 * y + 1, height - 1)]
        for x in range(width // 2):
            block_sum = upper_row[2 * x] + upper_row[2 * x + 1] + lower_row[2 * x] + lower_row[2 * x + 1]
            result[y, x] = block_sum * float32(0.25)
        if width % 2:
            result[y, -1] = (upper_row[-1] + lower_row[-1]) * float32(0.5)
    return result


@kernel
def _sample_flow(flow: np.ndarray, y: float, x: float) -> tuple[float, float]:
    """Interpolate `flow` bilinearly at node coordinates `y` and `x`, which are clamped to the grid."""
    y = min(max(y, 0.0), flow.shape[0] - 1.0)
    x = min(max(x, 0.0), flow.shape[1] - 1.0)
    top, left = int(y), int(x)
    bottom = min(top + 1, flow.shape[0] - 1)
    right = min(left + 1, flow.shape[1] - 1)
    y_fraction = y - top
    x_fraction = x - left
    w00 = (1 - y_fraction) * (1 - x_fraction)
    w01 = (1 - y_fraction) * x_fraction
    w10 = y_fraction * (1 - x_fraction)
    w11 = y_fraction * x_fraction
    dy = (
        w00 * flow[top, left, 0]
        + w01 * flow[top, right, 0]
        + w10 * flow[bottom, left, 0]
        + w11 * flow[bottom, right, 0]
    )
    dx = (
        w00 * flow[top, left, 1]
        + w01 * flow[top, right, 1]
        + w10 * flow[bottom, left, 1]
        + w11 * flow[bottom, right, 1]
    )
    return dy, dx


@kernel
def _upsample_flow(coarse_flow: np.ndarray, flow: np.ndarray) -> None:
    """Write `coarse_flow` into `flow`, which has twice its resolution."""
    for y in range(flow.shape[0]):
        for x in range(flow.shape[1]):
            dy, dx = _sample_flow(coarse_flow, y / 2 - 0.25, x / 2 - 0.25)
            flow[y, x, 0] = 2 * dy
            flow[y, x, 1] = 2 * dx


@kernel
def _compute_cubic_weights(fraction: float) -> tuple[float, float, float, float]:
    """Return the four weights of Keys's cubic convolution, for a position `fraction` past the second sample."""
    t = float32(fraction)
    s = float32(1) - t
    a = float32(CUBIC_COEFFICIENT)
    first = a * t * s * s
    fourth = a * s * t * t
    second = ((a + float32(2)) * t - (a + float32(3))) * t * t + float32(1)
    third = float32(1) - first - second - fourth
    return first, second, third, fourth


@kernel
def warp_by_flow(
    planes: np.ndarray, variances: np.ndarray, flow: np.ndarray, pixels: np.ndarray, follows_flow: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sample C×H×W `planes` and H×W `variances` at N×2 `pixels`, displaced by `flow` where `follows_flow` is true.

    Return N×C bicubic values and N bilinear variances. An infinite variance marks a pixel without data; near one, the
    nearest pixel is taken instead. The variance is also infinite for a position more than a pixel outside the image.
    """
    channel_count, height, width = planes.shape
    rows, columns = pixels[:, 0], pixels[:, 1]
    warped_values = np.empty((len(rows), channel_count), float32)
    warped_variances = np.empty(len(rows), float32)
    for k in range(len(rows)):
        dy, dx = _sample_flow(flow, (rows[k] + 0.5) / NODE_STRIDE - 0.5, (columns[k] + 0.5) / NODE_STRIDE - 0.5)
        dy *= follows_flow[k]
        dx *= follows_flow[k]
        y = min(max(rows[k] + dy, 0.0), height - 1.0)
        x = min(max(columns[k] + dx, 0.0), width - 1.0)
        top, left = int(y), int(x)
        is_outside = abs(y - rows[k] - dy) + abs(x - columns[k] - dx) > 1

        # The rows and columns of the 4×4 bicubic support.
        tap_rows = max(top - 1, 0), top, min(top + 1, height - 1), min(top + 2, height - 1)
        y0, y1, y2, y3 = tap_rows
        x0, x1, x2, x3 = max(left - 1, 0), left, min(left + 1, width - 1), min(left + 2, width - 1)
        y_fraction = y - top
        x_fraction = x - left
        corner_sum = variances[y0, x0] + variances[y0, x3] + variances[y3, x0] + variances[y3, x3]
        variance = (1 - y_fraction) * ((1 - x_fraction) * variances[y1, x1] + x_fraction * variances[y1, x2])
        variance += y_fraction * ((1 - x_fraction) * variances[y2, x1] + x_fraction * variances[y2, x2])

        has_data = corner_sum + variance < np.inf  # False also for the NaN of 0 × infinity.
        if not has_data or (y_fraction == 0 and x_fraction == 0):
            variance = variances[int(y + 0.5), int(x + 0.5)]
            for channel in range(channel_count):
                warped_values[k, channel] = planes[channel, int(y + 0.5), int(x + 0.5)]
        else:
            row_weights = _compute_cubic_weights(y_fraction)
            w0, w1, w2, w3 = _compute_cubic_weights(x_fraction)
            for channel in range(channel_count):
                value = float32(0)
                for tap in range(4):
                    row = tap_rows[tap]
                    value += row_weights[tap] * (
                        w0 * planes[channel, row, x0]
                        + w1 * planes[channel, row, x1]
                        + w2 * planes[channel, row, x2]
                        + w3 * planes[channel, row, x3]
                    )
                warped_values[k, channel] = value
        warped_variances[k] = np.inf if is_outside else variance
    return warped_values, warped_variances
