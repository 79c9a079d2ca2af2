"""Build design matrices whose columns are matching windows, and evaluate linear combinations of those windows."""

from typing import NamedTuple

import numpy as np

from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import (
    LANE_COUNT,
    broadcast_scalar,
    gather_lanes,
    load_lanes,
    load_scalar,
    reduce_sum,
    store_lanes,
)
from inpaintkit.solvers.vb.variational_regression import MIN_CONTRAST, RegressionBatch


class Stencil(NamedTuple):
    """The N samples of a window that can become rows of its design matrix."""

    pixel_offsets: np.ndarray  # N: from the window's top-left corner, in the flat image.
    channels: np.ndarray  # N.
    taper: np.ndarray  # N: the weights of the rows.


class NonlocalBasis(NamedTuple):
    """The M matches of each of B windows. Column k is √weight × (match k − the weighted mean of the matches)."""

    window_indices: np.ndarray  # B.
    match_indices: np.ndarray  # B×M. M is a multiple of LANE_COUNT.
    match_weights: np.ndarray  # B×M. Each row sums to 1.
    column_scales: np.ndarray  # B×M: the square roots of `match_weights`.
    observation_weights: np.ndarray  # B: the fraction of an independent observation that each row counts as.


@kernel
def build_design_matrices(
    planes: np.ndarray, valid: np.ndarray, stencil: Stencil, basis: NonlocalBasis, out: RegressionBatch
) -> np.ndarray:
    """Write a row to `out` for each sample of `stencil` on a `valid` pixel of the flat `planes`, for all B windows.

    The rows are divided by their window's contrast, which is the weighted root mean square of its targets. Return the
    B contrasts.
    """
    column_count = basis.match_indices.shape[1]
    contrasts = np.empty(len(basis.window_indices), np.float32)
    for b in range(len(basis.window_indices)):
        row_count = 0
        squared_sum = np.float32(0)
        weight_sum = MIN_CONTRAST  # Not 0, so that a window without rows causes no division by zero.
        for i in range(len(stencil.pixel_offsets)):
            offset = stencil.pixel_offsets[i]
            channel = stencil.channels[i]
            if not load_scalar(valid, basis.window_indices[b] + offset):
                continue
            weight = stencil.taper[i]
            lane_sums = broadcast_scalar(0)
            for k in range(0, column_count, LANE_COUNT):
                match_values = gather_lanes(planes, (channel, offset), basis.match_indices, (b, k))
                store_lanes(out.design, (b, row_count, k), match_values)
                lane_sums += match_values * load_lanes(basis.match_weights, (b, k))
            match_mean = reduce_sum(lane_sums)
            for k in range(0, column_count, LANE_COUNT):
                centered = load_lanes(out.design, (b, row_count, k)) - match_mean
                store_lanes(out.design, (b, row_count, k), centered * load_lanes(basis.column_scales, (b, k)))
            target = load_scalar(planes, (channel, basis.window_indices[b] + offset)) - match_mean
            out.targets[b, row_count] = target
            out.weights[b, row_count] = weight
            squared_sum += weight * target * target
            weight_sum += weight
            row_count += 1

        out.row_counts[b] = row_count
        contrasts[b] = np.sqrt(squared_sum / weight_sum) + MIN_CONTRAST
        inverse_contrast = np.float32(1) / contrasts[b]
        for n in range(row_count):
            out.targets[b, n] *= inverse_contrast
            out.weights[b, n] *= basis.observation_weights[b]
            for k in range(0, column_count, LANE_COUNT):
                store_lanes(out.design, (b, n, k), load_lanes(out.design, (b, n, k)) * inverse_contrast)
    return contrasts


@kernel
def combine_matches(
    planes: np.ndarray, width: int, match_indices: np.ndarray, coefficients: np.ndarray, out: np.ndarray
) -> None:
    """Set `out[b]` to the sum over k of `coefficients[b, k]` times the window of `planes` at `match_indices[b, k]`.

    `planes` are flat, with padded `width`. `out` is B×C×rows×columns, with an even number of rows and a multiple of
    `LANE_COUNT` columns.
    """
    for b in range(len(out)):
        for c in range(out.shape[1]):
            for y in range(0, out.shape[2], 2):
                for x in range(0, out.shape[3], LANE_COUNT):
                    upper_row = lower_row = broadcast_scalar(0)
                    for k in range(match_indices.shape[1]):
                        index = load_scalar(match_indices, (b, k)) + y * width + x
                        coefficient = load_scalar(coefficients, (b, k))
                        upper_row += load_lanes(planes, (c, index)) * coefficient
                        lower_row += load_lanes(planes, (c, index + width)) * coefficient
                    store_lanes(out, (b, c, y, x), upper_row)
                    store_lanes(out, (b, c, y + 1, x), lower_row)
