"""Robust regularization of a flow, by iteratively reweighted least squares (IRLS).

Each node is attracted to its match in proportion to the match's precision, and to its four neighbors by a Charbonnier
smoothness term. The latter interpolates the flow across holes, where there are no matches.
"""

from typing import Any

import numpy as np

from inpaintkit.runtime.jit import kernel

SMOOTHNESS_WEIGHT = 2.0
CHARBONNIER_SCALE = 0.02  # The smoothness weight falls off between nodes whose flows differ by more pixels than this.
OUTLIER_DISTANCE = 4.0  # A match this many pixels from the flow has half its weight.
MIN_DATA_WEIGHT = 1e-3  # Attracts a node without a match to its initial flow.
IRLS_ITERATION_COUNT = 3
OVER_RELAXATION_FACTOR = 1.6

# The elements of a node's 2×2 linear system: its inverse matrix, and the data term of its right-hand side.
INVERSE_YY = 0
INVERSE_YX = 1
INVERSE_XX = 2
DATA_Y = 3
DATA_X = 4

float32: Any = np.float32  # In a kernel it is interchangeable with `float`, which mypy would reject.


@kernel
def smooth_flow(
    flow: np.ndarray, matches: np.ndarray, precisions: np.ndarray, active_nodes: np.ndarray, sweep_count: int
) -> None:
    """Fit a rows×columns×2 `flow` in place to `matches` of the same shape, where `active_nodes` is true.

    `precisions` is rows×columns×3 (yy, yx, xx). Each IRLS iteration runs `sweep_count` sweeps of successive
    over-relaxation.
    """
    row_count, column_count = active_nodes.shape
    rows, columns = np.nonzero(active_nodes)
    neighbor_weights = np.zeros((len(rows), 4), float32)
    systems = np.empty((len(rows), 5), float32)
    # A node starts at its match if the precision of that outweighs the smoothness term.
    for y, x in zip(rows, columns):  # noqa: B905 (numba's zip has no `strict`)
        if precisions[y, x, 0] + precisions[y, x, 2] > SMOOTHNESS_WEIGHT:
            flow[y, x, 0], flow[y, x, 1] = matches[y, x, 0], matches[y, x, 1]
    for _ in range(IRLS_ITERATION_COUNT):
        for k in range(len(rows)):
            _build_node_system(
                flow, matches, precisions, active_nodes, rows[k], columns[k], neighbor_weights[k], systems[k]
            )
        for _ in range(sweep_count):
            for k in range(len(rows)):
                y, x = rows[k], columns[k]
                above, below = max(y - 1, 0), min(y + 1, row_count - 1)
                left, right = max(x - 1, 0), min(x + 1, column_count - 1)
                above_weight, below_weight = neighbor_weights[k, 0], neighbor_weights[k, 1]
                left_weight, right_weight = neighbor_weights[k, 2], neighbor_weights[k, 3]
                rhs_y = (
                    above_weight * flow[above, x, 0]
                    + below_weight * flow[below, x, 0]
                    + left_weight * flow[y, left, 0]
                    + right_weight * flow[y, right, 0]
                )
                rhs_x = (
                    above_weight * flow[above, x, 1]
                    + below_weight * flow[below, x, 1]
                    + left_weight * flow[y, left, 1]
                    + right_weight * flow[y, right, 1]
                )
                rhs_y += systems[k, DATA_Y]
                rhs_x += systems[k, DATA_X]
                flow[y, x, 0] += float32(OVER_RELAXATION_FACTOR) * (
                    systems[k, INVERSE_YY] * rhs_y + systems[k, INVERSE_YX] * rhs_x - flow[y, x, 0]
                )
                flow[y, x, 1] += float32(OVER_RELAXATION_FACTOR) * (
                    systems[k, INVERSE_YX] * rhs_y + systems[k, INVERSE_XX] * rhs_x - flow[y, x, 1]
                )


@kernel
def _build_node_system(
    flow: np.ndarray,
    matches: np.ndarray,
    precisions: np.ndarray,
    active_nodes: np.ndarray,
    y: int,
    x: int,
    neighbor_weights: np.ndarray,
    system: np.ndarray,
) -> None:
    """Set the 4 `neighbor_weights` (above, below, left, right) and the 5 elements of `system` for node (`y`, `x`)."""
    weight_sum = MIN_DATA_WEIGHT
    for k, (i, j) in enumerate(((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1))):
        if 0 <= i < active_nodes.shape[0] and 0 <= j < active_nodes.shape[1] and active_nodes[i, j]:
            squared_difference = (flow[i, j, 0] - flow[y, x, 0]) ** 2 + (flow[i, j, 1] - flow[y, x, 1]) ** 2
            neighbor_weights[k] = SMOOTHNESS_WEIGHT / np.sqrt(1 + squared_difference / CHARBONNIER_SCALE**2)
            weight_sum += neighbor_weights[k]
    match_y, match_x = matches[y, x, 0], matches[y, x, 1]
    squared_residual = (match_y - flow[y, x, 0]) ** 2 + (match_x - flow[y, x, 1]) ** 2
    cauchy_weight = 1 / (1 + squared_residual / OUTLIER_DISTANCE**2)
    yy = cauchy_weight * precisions[y, x, 0]
    yx = cauchy_weight * precisions[y, x, 1]
    xx = cauchy_weight * precisions[y, x, 2]
    system[DATA_Y] = (yy + MIN_DATA_WEIGHT) * match_y + yx * match_x
    system[DATA_X] = yx * match_y + (xx + MIN_DATA_WEIGHT) * match_x
    yy += weight_sum
    xx += weight_sum
    determinant = max(yy * xx - yx * yx, weight_sum * weight_sum)
    system[INVERSE_YY] = xx / determinant
    system[INVERSE_YX] = -yx / determinant
    system[INVERSE_XX] = yy / determinant
