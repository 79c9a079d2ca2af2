"""Patch matching by dense inverse search (Kroeger et al. 2016), on the known pixels of two masked gray images.

The kernels take both images with `PADDING` pixels of NaN on each side. `patch` is a 4×`PATCH_SIZE`² work buffer, and a
match is a displacement (y, x) in pixels from the target image to the source image.
"""

import math
from typing import Any

import numpy as np

from inpaintkit.ops.bilinear import interpolate_bilinear
from inpaintkit.runtime.jit import kernel

PATCH_SIZE = 8
PADDING = PATCH_SIZE
MIN_KNOWN_PIXEL_COUNT = 10  # The pixels of a patch that must be known in both images.
# The relative cost increase if half the pixels are unknown. Without it, matches would drift into the holes.
MISSING_PIXEL_PENALTY = 1.0
BRIGHTNESS_OFFSET_WEIGHT = 0.1  # The fraction of the squared mean difference that counts towards the cost.
NOISE_VARIANCE = 1e-6  # For values from 0 to 1.
MIN_CANDIDATE_DISTANCE = 0.5  # A candidate is evaluated only if its L1 distance from the match is this many pixels.
MAX_CANDIDATE_COST_RATIO = 0.9  # A candidate replaces the match only below this fraction of its cost.
MAX_GAUSS_NEWTON_ITERATIONS = 3
GAUSS_NEWTON_DAMPING = 0.02  # Relative to the cost.
MIN_GAUSS_NEWTON_UPDATE = 0.02  # The iteration has converged if the L1 norm of an update is below this, in pixels.

# The rows of `patch`.
TARGET_VALUES = 0
TARGET_GRADIENT_Y = 1
TARGET_GRADIENT_X = 2
SOURCE_VALUES = 3

float32: Any = np.float32  # In a kernel it is interchangeable with `float`, which mypy would reject.


def match_patches(
    target_gray: np.ndarray,
    source_gray: np.ndarray,
    initial_flow: np.ndarray,
    active_nodes: np.ndarray,
    node_stride: int,
    search_radius: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Match a patch of `target_gray` in `source_gray`, for each true node of the rows×columns mask `active_nodes`.

    The images are H×W, with NaN at unknown pixels, and the nodes are `node_stride` pixels apart. The candidates are
    the rows×columns×2 `initial_flow`, the matches of adjacent nodes, and all integer displacements up to
    `search_radius`. Return rows×columns×2 matches, and rows×columns×3 precision matrices (yy, yx, xx), which are 0 for
    a node without a match.
    """
    return _match_padded_patches(
        _pad_with_nan(target_gray), _pad_with_nan(source_gray), initial_flow, active_nodes, node_stride, search_radius
    )


def _pad_with_nan(gray: np.ndarray) -> np.ndarray:
    padded = np.full((gray.shape[0] + 2 * PADDING, gray.shape[1] + 2 * PADDING), np.nan, float32)
    padded[PADDING:-PADDING, PADDING:-PADDING] = gray
    return padded


@kernel
def _match_padded_patches(
    target: np.ndarray,
    source: np.ndarray,
    initial_flow: np.ndarray,
    active_nodes: np.ndarray,
    node_stride: int,
    search_radius: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Implement `match_patches`. Good matches propagate in a forward scan of the nodes, and then in a backward scan."""
    row_count, column_count = active_nodes.shape
    node_count = row_count * column_count
    matches = initial_flow.copy()
    precisions = np.zeros((row_count, column_count, 3), float32)
    patch = np.empty((4, PATCH_SIZE * PATCH_SIZE), float32)
    patch_margin = (PATCH_SIZE - node_stride) // 2  # A patch is centered on its node's cell.
    search_size = 2 * search_radius + 1
    for direction in (1, -1):
        for index in range(node_count):
            y, x = divmod(index if direction > 0 else node_count - 1 - index, column_count)
            top = PADDING + node_stride * y - patch_margin
            left = PADDING + node_stride * x - patch_margin
            if not active_nodes[y, x] or (direction < 0 and _is_consistent_with_next_nodes(matches, y, x)):
                continue
            if _load_target_patch(target, top, left, patch) < MIN_KNOWN_PIXEL_COUNT:
                continue
            match = matches[y, x]
            cost = _compute_cost(patch, source, float(top + match[0]), float(left + match[1]))
            if cost == np.inf and search_radius == 0:
                continue  # The patch has probably moved into a hole, so any other match would be false.
            for i, j in ((y - direction, x), (y, x - direction)):
                if 0 <= i < row_count and 0 <= j < column_count:
                    neighbor_dy, neighbor_dx = float(matches[i, j, 0]), float(matches[i, j, 1])
                    cost = _try_candidate(patch, source, top, left, neighbor_dy, neighbor_dx, match, cost)
            if direction > 0:
                for search_index in range(search_size**2):
                    search_row, search_column = divmod(search_index, search_size)
                    dy, dx = float(search_row - search_radius), float(search_column - search_radius)
                    cost = _try_candidate(patch, source, top, left, dy, dx, match, cost)
            _refine_match(patch, source, top, left, match, precisions[y, x])
    return matches, precisions


@kernel
def _is_consistent_with_next_nodes(matches: np.ndarray, y: int, x: int) -> bool:
    """Return whether the matches below and to the right are too close to that of node (`y`, `x`) to be tried."""
    for i, j in ((min(y + 1, matches.shape[0] - 1), x), (y, min(x + 1, matches.shape[1] - 1))):
        distance = abs(matches[i, j, 0] - matches[y, x, 0]) + abs(matches[i, j, 1] - matches[y, x, 1])
        if distance >= MIN_CANDIDATE_DISTANCE:
            return False
    return True


@kernel
def _load_target_patch(target: np.ndarray, top: int, left: int, patch: np.ndarray) -> int:
    """Write the values and gradients of `target` from (`top`, `left`) into `patch`, and count its known pixels."""
    known_count = 0
    for y in range(PATCH_SIZE):
        for x in range(PATCH_SIZE):
            row, column = top + y, left + x
            k = y * PATCH_SIZE + x
            gradient_y = (target[row + 1, column] - target[row - 1, column]) * float32(0.5)
            gradient_x = (target[row, column + 1] - target[row, column - 1]) * float32(0.5)
            patch[TARGET_VALUES, k] = target[row, column]
            patch[TARGET_GRADIENT_Y, k] = float32(0) if math.isnan(gradient_y) else gradient_y
            patch[TARGET_GRADIENT_X, k] = float32(0) if math.isnan(gradient_x) else gradient_x
            known_count += not math.isnan(patch[TARGET_VALUES, k])
    return known_count


@kernel
def _compute_cost(patch: np.ndarray, source: np.ndarray, y: float, x: float) -> float:
    """Return the matching cost of `patch` at the corner (`y`, `x`) in `source`, and set `patch[SOURCE_VALUES]`.

    The cost is a mean squared difference that mostly ignores a brightness offset. It is infinite outside `source`, or
    with too few known pixels.
    """
    if not (0 <= y < source.shape[0] - PATCH_SIZE - 1 and 0 <= x < source.shape[1] - PATCH_SIZE - 1):
        return np.inf
    # Unsigned indices avoid numba's test for a negative index.
    top, left = np.uint64(y), np.uint64(x)
    y_fraction = float32(y - top)
    x_fraction = float32(x - left)
    for row in range(np.uint64(PATCH_SIZE)):
        for column in range(np.uint64(PATCH_SIZE)):
            i, j = top + row, left + column
            next_i, next_j = i + np.uint64(1), j + np.uint64(1)
            patch[SOURCE_VALUES, row * np.uint64(PATCH_SIZE) + column] = interpolate_bilinear(
                source[i, j], source[i, next_j], source[next_i, j], source[next_i, next_j], y_fraction, x_fraction
            )

    known_count = residual_sum = square_sum = float32(0)
    for k in range(patch.shape[1]):
        residual = patch[SOURCE_VALUES, k] - patch[TARGET_VALUES, k]
        known_count += float32(0) if math.isnan(residual) else float32(1)
        residual = float32(0) if math.isnan(residual) else residual
        residual_sum += residual
        square_sum += residual * residual
    if known_count < MIN_KNOWN_PIXEL_COUNT:
        return np.inf
    offset_term = (1 - BRIGHTNESS_OFFSET_WEIGHT) * residual_sum * residual_sum / known_count
    variance = max(square_sum - offset_term, 0) / known_count
    return (variance + NOISE_VARIANCE) * (1 + 2 * MISSING_PIXEL_PENALTY * (1 - known_count / PATCH_SIZE**2))


@kernel
def _try_candidate(
    patch: np.ndarray, source: np.ndarray, top: int, left: int, dy: float, dx: float, match: np.ndarray, cost: float
) -> float:
    """Set `match` to (`dy`, `dx`) if that costs clearly less than its current `cost`, and return the resulting cost."""
    if cost < np.inf and abs(dy - match[0]) + abs(dx - match[1]) < MIN_CANDIDATE_DISTANCE:
        return cost
    candidate_cost = _compute_cost(patch, source, top + dy, left + dx)
    if candidate_cost < MAX_CANDIDATE_COST_RATIO * cost:
        match[0] = dy
        match[1] = dx
        return candidate_cost
    return cost


@kernel
def _build_normal_equations(patch: np.ndarray) -> tuple[float, float, float, float, float]:
    """Return the Gauss–Newton matrix (yy, yx, xx) and right-hand side (y, x), divided by the patch's area.

    `_compute_cost` must have set `patch[SOURCE_VALUES]`.
    """
    known_count = residual_sum = gradient_y_sum = gradient_x_sum = float32(0)
    yy = yx = xx = rhs_y = rhs_x = float32(0)
    for k in range(patch.shape[1]):
        residual = patch[SOURCE_VALUES, k] - patch[TARGET_VALUES, k]
        weight = float32(0) if math.isnan(residual) else float32(1)
        residual = float32(0) if math.isnan(residual) else residual
        gradient_y = patch[TARGET_GRADIENT_Y, k] * weight
        gradient_x = patch[TARGET_GRADIENT_X, k] * weight
        known_count += weight
        residual_sum += residual
        gradient_y_sum += gradient_y
        gradient_x_sum += gradient_x
        yy += gradient_y * gradient_y
        yx += gradient_y * gradient_x
        xx += gradient_x * gradient_x
        rhs_y += gradient_y * residual
        rhs_x += gradient_x * residual
    centering_factor = (1 - BRIGHTNESS_OFFSET_WEIGHT) / known_count
    inverse_area = 1 / PATCH_SIZE**2
    return (
        (yy - centering_factor * gradient_y_sum * gradient_y_sum) * inverse_area,
        (yx - centering_factor * gradient_y_sum * gradient_x_sum) * inverse_area,
        (xx - centering_factor * gradient_x_sum * gradient_x_sum) * inverse_area,
        (rhs_y - centering_factor * gradient_y_sum * residual_sum) * inverse_area,
        (rhs_x - centering_factor * gradient_x_sum * residual_sum) * inverse_area,
    )


@kernel
def _refine_match(
    patch: np.ndarray, source: np.ndarray, top: int, left: int, match: np.ndarray, precision: np.ndarray
) -> None:
    """Update `match` by damped Gauss–Newton iterations while its cost decreases, and set its `precision` matrix."""
    dy, dx = float(match[0]), float(match[1])
    best_cost = np.inf
    for _ in range(MAX_GAUSS_NEWTON_ITERATIONS):
        cost = _compute_cost(patch, source, top + dy, left + dx)
        if cost >= best_cost:
            return
        yy, yx, xx, rhs_y, rhs_x = _build_normal_equations(patch)
        best_cost = cost
        match[0] = dy
        match[1] = dx
        precision[0] = yy / cost
        precision[1] = yx / cost
        precision[2] = xx / cost
        yy += GAUSS_NEWTON_DAMPING * cost
        xx += GAUSS_NEWTON_DAMPING * cost
        update_y = (xx * rhs_y - yx * rhs_x) / (yy * xx - yx * yx)
        update_x = (yy * rhs_x - yx * rhs_y) / (yy * xx - yx * yx)
        if abs(update_y) + abs(update_x) < MIN_GAUSS_NEWTON_UPDATE:
            return
        dy -= update_y
        dx -= update_x
