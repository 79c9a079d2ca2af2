"""Moving neighborhoods for kriging.

Holes are partitioned into overlapping cells. A cell is one kriging system: its targets are the pixels that it
predicts, and its neighbors are the known pixels that it predicts them from.
"""

from typing import NamedTuple

import numpy as np

from inpaintkit.ops.morphology import label_components
from inpaintkit.ops.threshold_bisection import find_cost_threshold
from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import LANE_COUNT

# A long hole has a cell at each point of a grid with this spacing, whose weight falls to 0 at the adjacent points.
CELL_SPACING_PIXELS = 16
MAX_UNSPLIT_LENGTH_PIXELS = 20  # A hole is not split along an axis on which it is at most this long.
MAX_CELLS_PER_PIXEL = 4

# Small holes, whose height and width are at most this, form one group with one variogram in each square block.
MAX_SMALL_HOLE_SIZE_PIXELS = 8
GROUP_BLOCK_SIZE_PIXELS = 16
UNGROUPED_BLOCK_ID = 1 << 62  # For a larger hole, each of whose cells is a separate group.

# The neighbor count of a cell grows with its number of targets on the hole's edge, and with its maximum depth.
MIN_NEIGHBOR_COUNT = 16
MAX_NEIGHBOR_COUNT = 200
NEIGHBORS_PER_EDGE_TARGET = 2
NEIGHBORS_PER_DEPTH_PIXEL = 8
MAX_EDGE_DEPTH_PIXELS = 1.5

# The search radius is measured from the centroid of the targets. It is their radius, plus a term for their depth.
MIN_SEARCH_RADIUS_PIXELS = 3
MAX_SEARCH_RADIUS_PIXELS = 40
SEARCH_RADIUS_PER_DEPTH_PIXEL = 1.5

# Added to each distance, so that the known pixels within it of the centroid have similar chances of selection.
DISTANCE_OFFSET_PIXELS = 3.0
# The R2 low-discrepancy sequence: multiples of these cover 0..1 evenly in two dimensions.
DITHER_ROW_FACTOR = 0.7548776662
DITHER_COLUMN_FACTOR = 0.5698402910
MIN_DITHER = 0.02  # Keeps every cost positive.

BISECTION_STEP_COUNT = 10
MAX_COST_RATIO = 1e9  # The upper end of the bisection interval, as a multiple of the lowest cost.
DIAGONAL_DISTANCE = np.float32(2**0.5)


class PixelLists(NamedTuple):
    """One list of pixels for each cell, concatenated as in a compressed sparse row matrix."""

    starts: np.ndarray  # Cell k has the pixels from `starts[k]` to `starts[k + 1]`, exclusive.
    rows: np.ndarray
    columns: np.ndarray


class Cells(NamedTuple):
    """The kriging systems of a plane."""

    targets: PixelLists
    blend_weights: np.ndarray  # One for each target. The weights of a pixel in all of its cells sum to 1.
    neighbors: PixelLists  # The first of each cell has the lowest selection cost, and is the reference pixel.
    group_starts: (
        np.ndarray
    )  # The cells from element k to element k + 1, exclusive, form group k and have one variogram.


def build_cells(known: np.ndarray, target_mask: np.ndarray, depth: np.ndarray, origin: tuple[int, int]) -> Cells:
    """Return the cells that predict H×W `target_mask` from the `known` pixels.

    `depth` is the H×W distance from the measured pixels. `origin` is the position of the arrays in the full raster.
    The cells are aligned to that raster, so that they do not depend on the crop.
    """
    labels, label_count = label_components(~known)
    label_bounds = _find_label_bounds(labels, label_count)
    hole_block_ids = _get_block_ids(label_bounds[1:], origin)
    label_order = 1 + np.argsort(hole_block_ids, kind="stable")
    target_arrays, blend_weights, cell_labels = _collect_targets(labels, target_mask, label_bounds, label_order, origin)
    targets = PixelLists(*target_arrays)

    cell_block_ids = hole_block_ids[cell_labels - 1]
    is_new_block = np.diff(cell_block_ids, prepend=UNGROUPED_BLOCK_ID) != 0
    is_group_start = is_new_block | (cell_block_ids == UNGROUPED_BLOCK_ID)
    group_starts = np.append(np.flatnonzero(is_group_start), len(cell_block_ids))
    neighbors = PixelLists(*_select_neighbors(known, depth, compute_chamfer_distance(known), targets, origin))
    return Cells(targets, blend_weights, neighbors, group_starts)


def _get_block_ids(hole_bounds: np.ndarray, origin: tuple[int, int]) -> np.ndarray:
    """Return the ID of the block that holds the top-left corner of each small hole, else `UNGROUPED_BLOCK_ID`."""
    minimums = hole_bounds[:, :, 0]
    maximums = hole_bounds[:, :, 1]
    block_rows, block_columns = ((minimums + origin) // GROUP_BLOCK_SIZE_PIXELS).T
    is_small = (maximums - minimums < MAX_SMALL_HOLE_SIZE_PIXELS).all(axis=1)
    return np.where(is_small, (block_rows << 32) + block_columns, UNGROUPED_BLOCK_ID)


@kernel
def compute_chamfer_distance(mask: np.ndarray) -> np.ndarray:
    """Return the float32 distance of each pixel of H×W `mask` from a false pixel, by the two-pass chamfer transform."""
    height, width = mask.shape
    padded = np.full((height + 2, width + 2), np.float32(height + width), np.float32)
    for y in range(height):
        for x in range(width):
            diagonal = min(padded[y, x], padded[y, x + 2]) + DIAGONAL_DISTANCE
            straight = min(padded[y + 1, x], padded[y, x + 1]) + np.float32(1)
            padded[y + 1, x + 1] = min(straight, diagonal) * mask[y, x]
    result = np.empty((height, width), np.float32)
    for y in range(height, 0, -1):
        for x in range(width, 0, -1):
            diagonal = min(padded[y + 1, x - 1], padded[y + 1, x + 1]) + DIAGONAL_DISTANCE
            distance = min(diagonal, padded[y, x])
            straight = min(padded[y, x + 1], padded[y + 1, x]) + np.float32(1)
            result[y - 1, x - 1] = padded[y, x] = min(straight, distance)
    return result


@kernel
def _find_label_bounds(labels: np.ndarray, label_count: int) -> np.ndarray:
    """Return the inclusive bounds of H×W `labels`, indexed by label, by axis, and by 0 for minimum or 1 for maximum."""
    bounds = np.empty((label_count + 1, 2, 2), np.int64)
    for label in range(label_count + 1):
        bounds[label, 0, 0] = bounds[label, 1, 0] = 1 << 30
        bounds[label, 0, 1] = bounds[label, 1, 1] = -1
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            label = labels[y, x]
            if label:
                bounds[label, 0, 0] = min(bounds[label, 0, 0], y)
                bounds[label, 0, 1] = y
                bounds[label, 1, 0] = min(bounds[label, 1, 0], x)
                bounds[label, 1, 1] = max(bounds[label, 1, 1], x)
    return bounds


@kernel
def _get_cell_grid(first: int, last: int, origin: int) -> tuple[int, int, int]:
    """Return the start and stop of the cell centers along one axis of a hole, and the exclusive radius of a cell.

    The hole extends from `first` to `last`, inclusive, in a plane that begins at `origin` of the full raster.
    """
    if last - first < MAX_UNSPLIT_LENGTH_PIXELS:
        return first, first + 1, MAX_UNSPLIT_LENGTH_PIXELS
    return first - (first + origin) % CELL_SPACING_PIXELS, last + CELL_SPACING_PIXELS, CELL_SPACING_PIXELS


@kernel
def _compute_taper(offset: int, cell_radius: int) -> float:
    """Return the smoothstep weight of a pixel at `offset` from the center of its cell, or 1 on an unsplit axis."""
    ramp = 1 - abs(offset) / CELL_SPACING_PIXELS
    return 1.0 if cell_radius == MAX_UNSPLIT_LENGTH_PIXELS else ramp * ramp * (3 - 2 * ramp)


@kernel
def _collect_targets(
    labels: np.ndarray,
    target_mask: np.ndarray,
    label_bounds: np.ndarray,
    label_order: np.ndarray,
    origin: tuple[int, int],
) -> tuple:
    """Split the holes of H×W `labels` into cells, in `label_order`, omitting cells with no pixel of `target_mask`.

    Return the fields of the targets' `PixelLists`, the blend weight of each target, and the label of each cell.
    """
    capacity = 0
    for is_target in target_mask.ravel():
        capacity += MAX_CELLS_PER_PIXEL * is_target
    starts = np.zeros(capacity + 1, np.int64)
    rows = np.empty(capacity, np.int32)
    columns = np.empty(capacity, np.int32)
    blend_weights = np.empty(capacity, np.float32)
    cell_labels = np.empty(capacity, np.int64)
    target_count = 0
    cell_count = 0
    for label in label_order:
        top, bottom = label_bounds[label, 0, 0], label_bounds[label, 0, 1]
        left, right = label_bounds[label, 1, 0], label_bounds[label, 1, 1]
        start_y, stop_y, radius_y = _get_cell_grid(top, bottom, origin[0])
        start_x, stop_x, radius_x = _get_cell_grid(left, right, origin[1])
        for center_y in range(start_y, stop_y, CELL_SPACING_PIXELS):
            for center_x in range(start_x, stop_x, CELL_SPACING_PIXELS):
                for y in range(max(center_y - radius_y + 1, top), min(center_y + radius_y, bottom + 1)):
                    for x in range(max(center_x - radius_x + 1, left), min(center_x + radius_x, right + 1)):
                        if target_mask[y, x] and labels[y, x] == label:
                            weight = _compute_taper(y - center_y, radius_y) * _compute_taper(x - center_x, radius_x)
                            rows[target_count] = y
                            columns[target_count] = x
                            blend_weights[target_count] = weight
                            target_count += 1
                if target_count > starts[cell_count]:
                    cell_labels[cell_count] = label
                    starts[cell_count + 1] = target_count
                    cell_count += 1
    target_arrays = (starts[: cell_count + 1], rows[:target_count], columns[:target_count])
    return target_arrays, blend_weights[:target_count], cell_labels[:cell_count]


@kernel
def _get_search_parameters(targets: PixelLists, cell: int, depth: np.ndarray) -> tuple[float, float, int, int]:
    """Return the row and column of the centroid of `cell`, its search radius, and its maximum neighbor count."""
    start, stop = targets.starts[cell], targets.starts[cell + 1]
    row_sum = column_sum = 0.0
    max_depth = 0.0
    edge_target_count = 0
    for i in range(start, stop):
        target_depth = depth[targets.rows[i], targets.columns[i]]
        row_sum += targets.rows[i]
        column_sum += targets.columns[i]
        max_depth = max(max_depth, target_depth)
        edge_target_count += target_depth < MAX_EDGE_DEPTH_PIXELS
    center_y = row_sum / (stop - start)
    center_x = column_sum / (stop - start)
    cell_radius = 0.0
    for i in range(start, stop):
        cell_radius = max(cell_radius, abs(targets.rows[i] - center_y), abs(targets.columns[i] - center_x))
    search_radius = int(cell_radius + SEARCH_RADIUS_PER_DEPTH_PIXEL * max_depth) + MIN_SEARCH_RADIUS_PIXELS
    neighbor_count = int(
        MIN_NEIGHBOR_COUNT + NEIGHBORS_PER_EDGE_TARGET * edge_target_count + NEIGHBORS_PER_DEPTH_PIXEL * max_depth
    )
    return center_y, center_x, min(search_radius, MAX_SEARCH_RADIUS_PIXELS), min(neighbor_count, MAX_NEIGHBOR_COUNT)


@kernel
def _select_neighbors(
    known: np.ndarray, depth: np.ndarray, hole_distance: np.ndarray, targets: PixelLists, origin: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Select the `known` pixels with the lowest dithered costs for each cell, and return the fields of `PixelLists`.

    The nearby boundary pixels are all selected. The density falls with the distance from the cell, and with
    `hole_distance`, the H×W distance from the unknown pixels.
    """
    height, width = known.shape
    cell_count = len(targets.starts) - 1
    starts = np.zeros(cell_count + 1, np.int64)
    rows = np.empty(cell_count * MAX_NEIGHBOR_COUNT, np.int32)
    columns = np.empty(cell_count * MAX_NEIGHBOR_COUNT, np.int32)
    max_window_size = 2 * MAX_SEARCH_RADIUS_PIXELS + 1
    costs = np.empty(max_window_size * max_window_size + LANE_COUNT, np.float32)
    candidates = np.empty((max_window_size * max_window_size, 2), np.int32)
    total_count = 0
    for cell in range(cell_count):
        center_y, center_x, radius, max_count = _get_search_parameters(targets, cell, depth)
        center_row, center_column = int(center_y + 0.5), int(center_x + 0.5)
        candidate_count = 0
        best_index = 0
        for y in range(max(center_row - radius, 0), min(center_row + radius + 1, height)):
            for x in range(max(center_column - radius, 0), min(center_column + radius + 1, width)):
                if known[y, x]:
                    phase = (y + origin[0]) * DITHER_ROW_FACTOR + (x + origin[1]) * DITHER_COLUMN_FACTOR
                    distance = np.sqrt((y - center_y) ** 2 + (x - center_x) ** 2) + DISTANCE_OFFSET_PIXELS
                    dither = phase - np.floor(phase) + MIN_DITHER
                    costs[candidate_count] = dither * distance**3 * hole_distance[y, x] ** 2
                    candidates[candidate_count, 0] = y
                    candidates[candidate_count, 1] = x
                    best_index = candidate_count if costs[candidate_count] < costs[best_index] else best_index
                    candidate_count += 1
        for i in range(candidate_count, candidate_count + LANE_COUNT):
            costs[i] = np.inf
        min_cost = costs[best_index]
        max_cost = np.float32(MAX_COST_RATIO * min_cost)
        # With `min_count` above `max_count`, every step runs. At most `max_count` costs are below the lower bound.
        threshold, _ = find_cost_threshold(
            costs, candidate_count, max_count + 1, max_count, min_cost, max_cost, BISECTION_STEP_COUNT
        )
        rows[total_count] = candidates[best_index, 0]
        columns[total_count] = candidates[best_index, 1]
        total_count += 1
        for i in range(candidate_count):
            if costs[i] < threshold and i != best_index:
                rows[total_count] = candidates[i, 0]
                columns[total_count] = candidates[i, 1]
                total_count += 1
        starts[cell + 1] = total_count
    return starts, rows[:total_count], columns[:total_count]
