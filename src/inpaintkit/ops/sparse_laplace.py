"""Membrane (Laplace) interpolation on lists of pixels, by coarse-to-fine Jacobi iteration.

Only the listed pixels are processed. A list is an N×2 int32 array of non-negative rows and columns.
"""

import numpy as np

from inpaintkit.runtime.jit import kernel

JACOBI_SWEEP_COUNT = 3  # On each pyramid level.


def interpolate_membrane(values: np.ndarray, boundary: np.ndarray, hole: np.ndarray, blur_level: int = 0) -> np.ndarray:
    """Return N×C values at the N×2 pixels of `hole`, from the M×C `values` at the M×2 pixels of `boundary`.

    `values` are first averaged over blocks of size 2 ** `blur_level`. If `boundary` is empty, the result is 0.
    """
    if not len(boundary) or not len(hole):
        return np.zeros((len(hole), values.shape[1]), np.float32)
    coarse_values, coarse_boundary, coarse_hole, parent_indices = _downsample_pixel_lists(values, boundary, hole)
    coarse_fill = interpolate_membrane(coarse_values, coarse_boundary, coarse_hole, max(blur_level - 1, 0))
    parent_values = np.concatenate([coarse_values, coarse_fill])
    # A level that is finer than the blur has no boundary condition.
    boundary_count = 0 if blur_level else len(boundary)
    return _run_jacobi_sweeps(values[:boundary_count], boundary[:boundary_count], hole, parent_values, parent_indices)


@kernel
def _create_index_map(boundary: np.ndarray, hole: np.ndarray, pyramid_level: int) -> np.ndarray:
    """Return a 2-D array of −1 that covers `boundary` and `hole` at `pyramid_level`, with room for a 1-pixel border."""
    max_row = max_column = 0
    for pixels in (boundary, hole):
        for k in range(len(pixels)):
            max_row = max(max_row, pixels[k, 0])
            max_column = max(max_column, pixels[k, 1])
    return np.full(((max_row >> pyramid_level) + 3, (max_column >> pyramid_level) + 3), -1, np.int32)


@kernel
def _downsample_pixel_lists(
    values: np.ndarray, boundary: np.ndarray, hole: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return `values`, `boundary` and `hole` at half the resolution, and the index of each hole pixel's parent.

    A parent's index refers to the coarse boundary followed by the coarse hole. A parent of any boundary pixel is in the
    coarse boundary, and has the mean of their values.
    """
    index_map = _create_index_map(boundary, hole, 1)
    coarse_pixels = np.empty((len(boundary) + len(hole), 2), np.int32)
    value_sums = np.zeros(values.shape, np.float32)
    child_counts = np.zeros((len(boundary), 1), np.float32)
    parent_indices = np.empty(len(hole), np.int32)
    coarse_count = coarse_boundary_count = 0
    for k in range(len(coarse_pixels)):
        hole_index = k - len(boundary)
        is_boundary = hole_index < 0
        if is_boundary:
            y, x = boundary[k, 0] >> 1, boundary[k, 1] >> 1
        else:
            y, x = hole[hole_index, 0] >> 1, hole[hole_index, 1] >> 1
        if index_map[y, x] < 0:
            index_map[y, x] = coarse_count
            coarse_pixels[coarse_count, 0] = y
            coarse_pixels[coarse_count, 1] = x
            coarse_count += 1
        if is_boundary:
            coarse_boundary_count = coarse_count
            child_counts[index_map[y, x], 0] += 1
            for channel in range(values.shape[1]):
                value_sums[index_map[y, x], channel] += values[k, channel]
        else:
            parent_indices[hole_index] = index_map[y, x]
    return (
        value_sums[:coarse_boundary_count] / child_counts[:coarse_boundary_count],
        coarse_pixels[:coarse_boundary_count],
        coarse_pixels[coarse_boundary_count:coarse_count],
        parent_indices,
    )


@kernel
def _run_jacobi_sweeps(
    values: np.ndarray, boundary: np.ndarray, hole: np.ndarray, parent_values: np.ndarray, parent_indices: np.ndarray
) -> np.ndarray:
    """Return N×C values at the pixels of `hole`, by damped Jacobi iteration from `parent_values[parent_indices]`.

    Each sweep sets a pixel to the mean of itself and its four neighbors. The pixels of `boundary` keep their `values`.
    """
    index_map = _create_index_map(boundary, hole, 0)
    hole_count = len(hole)
    for k in range(hole_count):
        index_map[hole[k, 0] + 1, hole[k, 1] + 1] = k
    for k in range(len(boundary)):
        index_map[boundary[k, 0] + 1, boundary[k, 1] + 1] = hole_count + k

    neighbors = np.empty((hole_count, 4), np.uint32)
    for k in range(hole_count):
        y, x = hole[k, 0] + 1, hole[k, 1] + 1
        adjacent_indices = (index_map[y - 1, x], index_map[y + 1, x], index_map[y, x - 1], index_map[y, x + 1])
        for direction, index in enumerate(adjacent_indices):
            neighbors[k, direction] = k if index < 0 else index  # The pixel itself replaces an unlisted neighbor.

    result = np.empty((hole_count, parent_values.shape[1]), np.float32)
    current = np.empty(hole_count + len(boundary), np.float32)
    updated = np.empty(hole_count + len(boundary), np.float32)
    for channel in range(parent_values.shape[1]):
        for k in range(hole_count):
            current[k] = parent_values[parent_indices[k], channel]
        for k in range(len(boundary)):
            current[hole_count + k] = updated[hole_count + k] = values[k, channel]
        for _ in range(JACOBI_SWEEP_COUNT):
            for k in range(hole_count):
                neighbor_sum = (
                    current[neighbors[k, 0]]
                    + current[neighbors[k, 1]]
                    + current[neighbors[k, 2]]
                    + current[neighbors[k, 3]]
                )
                updated[k] = (neighbor_sum + current[k]) * np.float32(0.2)
            current, updated = updated, current
        for k in range(hole_count):
            result[k, channel] = current[k]
    return result
