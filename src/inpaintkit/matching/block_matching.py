"""Exhaustive block matching: the k nearest neighbors of each window among all offsets within a radius.

A window is a square of cells. Overlapping windows have cells in common, so the cost of a cell is cached and reused.
Images are padded and flattened, and a window is identified by the flat index of its top-left pixel.
"""

import functools
from typing import NamedTuple

import numpy as np

from inpaintkit.ops.box_filter import sum_windows
from inpaintkit.ops.threshold_bisection import find_cost_threshold
from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import (
    LANE_COUNT,
    broadcast_scalar,
    is_less_than,
    load_lanes,
    load_scalar,
    minimum,
    reduce_sum,
    store_lanes,
)

RUN_LENGTH = 2 * LANE_COUNT  # The number of consecutive offsets in a row that are compared together.
CACHE_COLUMN_COUNT = 12  # The cost cache holds this many cells of each row of cells.
OFFSET_GROUP_COUNT = 8 * LANE_COUNT  # The minima of this many groups of offsets bound the k-th cost from above.
DISTANCE_EXPONENT = 0.2  # A cost grows as this power of the offset's length, because near windows predict better.
MIN_COST = np.float32(1e-7)
MAX_COST = np.float32(1e13)
MAX_BISECTION_STEP_COUNT = 24


class PaddedFlatIndex(NamedTuple):
    """The indexing of a padded and flattened image, in which a pixel, a window or an offset is one integer."""

    shape: tuple[int, int]  # Of the image without its border.
    border: int  # In pixels, on all four edges.

    @property
    def width(self) -> int:
        """The width of the padded image, which is the offset from a pixel to the pixel below it."""
        return self.shape[1] + 2 * self.border

    @property
    def size(self) -> int:
        """The number of pixels of the padded image."""
        return (self.shape[0] + 2 * self.border) * self.width

    def flatten_image(self, array: np.ndarray, mirrored: bool = False) -> np.ndarray:
        """Pad a …×H×W `array` with zeros, or by reflection if `mirrored`, and flatten it to …×`size`."""
        pad_widths = [(0, 0)] * (array.ndim - 2) + [(self.border, self.border)] * 2
        padded = np.pad(array, pad_widths, "symmetric" if mirrored else "constant")
        return padded.reshape(*array.shape[:-2], -1)

    def to_image(self, flat_array: np.ndarray) -> np.ndarray:
        """Return the …×H×W view of a …×`size` `flat_array` that excludes the border."""
        padded = flat_array.reshape(*flat_array.shape[:-1], -1, self.width)
        return padded[..., self.border : -self.border, self.border : -self.border]

    def count_window_pixels(self, flat_mask: np.ndarray, window_size: int) -> np.ndarray:
        """Count the true pixels of `flat_mask` in every window. The result is 2-D, indexed by top-left corner."""
        return sum_windows(flat_mask.reshape(-1, self.width), window_size)

    def sum_selected_windows(self, plane: np.ndarray, window_indices: np.ndarray, window_size: int) -> np.ndarray:
        """Return the float32 sum of the flat `plane` over each of the windows at `window_indices`."""
        window_sums = np.empty(len(window_indices), np.float32)
        _sum_selected_windows(plane, self.width, window_indices, window_size, window_sums)
        return window_sums

    def get_mirror_sources(self, pixel_indices: np.ndarray) -> np.ndarray:
        """Return the indices of the image pixels that are reflected to `pixel_indices` in the border."""
        source_rows = np.pad(np.arange(self.shape[0]), self.border, "symmetric") + self.border
        source_columns = np.pad(np.arange(self.shape[1]), self.border, "symmetric") + self.border
        rows, columns = np.divmod(pixel_indices, self.width)
        return source_rows[rows] * self.width + source_columns[columns]

    def get_window_offsets(self, window_size: int) -> np.ndarray:
        """Return the `window_size`×`window_size` offsets from a window's top-left corner to its pixels."""
        return np.arange(window_size)[:, None] * self.width + np.arange(window_size)

    def shift_diagonally(self, pixel_indices: np.ndarray, distance: int) -> np.ndarray:
        """Return the indices of the pixels `distance` rows above and `distance` columns left of `pixel_indices`."""
        return pixel_indices - distance * (self.width + 1)


class SearchOffsets(NamedTuple):
    """The flat offsets from a window to its candidates, as R runs of `RUN_LENGTH` consecutive offsets."""

    run_starts: np.ndarray  # R: the first offset of each run.
    distance_factors: np.ndarray  # R·RUN_LENGTH float32: the factor on the cost of each offset, infinite for offset 0.


class _DiskRuns(NamedTuple):
    """`SearchOffsets` as rows and columns, which do not depend on the image width."""

    row_offsets: np.ndarray
    column_offsets: np.ndarray
    distance_factors: np.ndarray


@functools.lru_cache(maxsize=16)
def _get_disk_runs(radius: int) -> _DiskRuns:
    """Return an even number of runs that cover a disk of `radius`, or a strip if the disk is narrower than a run."""
    rows = np.arange(-radius, radius)
    chord_lengths = 2 * np.sqrt(radius**2 - (rows + 0.5) ** 2)
    run_counts = np.maximum(np.rint(chord_lengths / RUN_LENGTH), 1).astype(int)
    row_offsets = rows.repeat(run_counts)
    column_offsets = np.concatenate([RUN_LENGTH * np.arange(count) - RUN_LENGTH * count // 2 for count in run_counts])
    # The subpixel shift breaks ties between offsets of equal length.
    lengths = np.hypot(row_offsets[:, None] + 0.013, column_offsets[:, None] + np.arange(RUN_LENGTH) + 0.007)
    distance_factors = np.where(lengths < 0.5, np.inf, lengths**DISTANCE_EXPONENT)
    return _DiskRuns(row_offsets, column_offsets, distance_factors.astype(np.float32).ravel())


def get_search_offsets(radius: int, width: int) -> SearchOffsets:
    """Return the offsets of a search within `radius` pixels, in a flat image whose padded width is `width`."""
    disk = _get_disk_runs(radius)
    return SearchOffsets(disk.row_offsets * width + disk.column_offsets, disk.distance_factors)


def get_search_extent(radius: int) -> int:
    """Return the largest offset along either axis, in pixels, of a search within `radius`."""
    return max(radius, -int(_get_disk_runs(radius).column_offsets.min()))


def get_cache_order(cell_columns: np.ndarray, cells_per_axis: int) -> np.ndarray:
    """Return a permutation that groups row-major windows into vertical strips which fit in the cost cache.

    `cell_columns` holds the column of each window, in cells.
    """
    strip_width = CACHE_COLUMN_COUNT + 1 - cells_per_axis
    return np.argsort(cell_columns // strip_width, kind="stable")


@kernel
def _sum_selected_windows(
    plane: np.ndarray, width: int, window_indices: np.ndarray, window_size: int, out: np.ndarray
) -> None:
    """Write the sum of the flat `plane` over each of the windows at `window_indices` to `out`."""
    for b in range(len(window_indices)):
        total = np.float32(0)
        for y in range(window_size):
            for x in range(window_size):
                total += load_scalar(plane, window_indices[b] + y * width + x)
        out[b] = total


@kernel
def find_nearest_windows(
    features: np.ndarray,
    confidence: np.ndarray,
    width: int,
    window_indices: np.ndarray,
    cell_size: int,
    cells_per_axis: int,
    search_offsets: SearchOffsets,
    match_indices: np.ndarray,
    match_costs: np.ndarray,
) -> None:
    """Write the K best matches of B `window_indices`, unsorted, to the B×K `match_indices` and `match_costs`.

    `features` holds C flat float32 planes of padded `width`. A cost is the sum of their squared differences, each
    weighted by the square of the flat `confidence` at the window's pixel, times the offset's distance factor. If ties
    leave fewer than K matches, the first is repeated at `MAX_COST`. If they leave none, the window matches itself.
    """
    offset_count = len(search_offsets.distance_factors)
    match_count = match_indices.shape[1]
    slot_count = cells_per_axis * CACHE_COLUMN_COUNT
    cached_costs = np.empty((slot_count, offset_count), np.float32)
    cached_cells = np.full(slot_count, -1, np.int64)
    slots = np.empty(cells_per_axis * cells_per_axis, np.int64)
    costs = np.empty(offset_count, np.float32)
    group_minima = np.empty(OFFSET_GROUP_COUNT, np.float32)
    candidate_costs = np.empty(offset_count + OFFSET_GROUP_COUNT, np.float32)
    candidate_ids = np.empty(offset_count + OFFSET_GROUP_COUNT, np.int64)
    for b in range(len(window_indices)):
        for k in range(cells_per_axis * cells_per_axis):
            cell_index = window_indices[b] + (k // cells_per_axis * width + k % cells_per_axis) * cell_size
            cache_row = cell_index // width // cell_size % cells_per_axis
            cache_column = cell_index % width // cell_size % CACHE_COLUMN_COUNT
            slot = cache_row * CACHE_COLUMN_COUNT + cache_column
            slots[k] = slot
            if cached_cells[slot] != cell_index:
                cached_cells[slot] = cell_index
                _compute_cell_costs(
                    features, confidence, width, cell_index, cell_size, search_offsets.run_starts, cached_costs[slot]
                )
        _sum_cell_costs(cached_costs, slots, search_offsets.distance_factors, costs, group_minima)

        # The group minima give a loose threshold cheaply. The exact threshold is found among the costs below it.
        max_group_count = match_count + LANE_COUNT // 2
        _, threshold = find_cost_threshold(
            group_minima, OFFSET_GROUP_COUNT, match_count, max_group_count, MIN_COST, MAX_COST, MAX_BISECTION_STEP_COUNT
        )
        candidate_count = _select_candidates(costs, threshold, candidate_costs, candidate_ids)
        threshold, _ = find_cost_threshold(
            candidate_costs, candidate_count, match_count, match_count, MIN_COST, MAX_COST, MAX_BISECTION_STEP_COUNT
        )

        stored_count = 0
        for k in range(candidate_count):
            if candidate_costs[k] <= threshold and stored_count < match_count:
                offset = search_offsets.run_starts[candidate_ids[k] // RUN_LENGTH] + candidate_ids[k] % RUN_LENGTH
                match_indices[b, stored_count] = window_indices[b] + offset
                match_costs[b, stored_count] = candidate_costs[k]
                stored_count += 1
        for k in range(stored_count, match_count):
            match_indices[b, k] = match_indices[b, 0] if k > 0 else window_indices[b]
            match_costs[b, k] = MAX_COST if k > 0 else 1


@kernel
def _compute_cell_costs(
    features: np.ndarray,
    confidence: np.ndarray,
    width: int,
    cell_index: int,
    cell_size: int,
    run_starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the weighted sum of squared differences of the cell at `cell_index`, for every offset, to `out`."""
    for run in range(0, len(run_starts), 2):  # Two runs give four independent sums, which hides their latency.
        sum_0 = sum_1 = sum_2 = sum_3 = broadcast_scalar(0)
        for c in range(len(features)):
            for row_start in range(cell_index, cell_index + cell_size * width, width):
                for pixel in range(row_start, row_start + cell_size):
                    weight = load_scalar(confidence, pixel)
                    target = load_scalar(features, (c, pixel)) * weight
                    first_source = pixel + load_scalar(run_starts, run)
                    second_source = pixel + load_scalar(run_starts, run + 1)
                    difference = load_lanes(features, (c, first_source)) * weight - target
                    sum_0 += difference * difference
                    difference = load_lanes(features, (c, first_source + LANE_COUNT)) * weight - target
                    sum_1 += difference * difference
                    difference = load_lanes(features, (c, second_source)) * weight - target
                    sum_2 += difference * difference
                    difference = load_lanes(features, (c, second_source + LANE_COUNT)) * weight - target
                    sum_3 += difference * difference
        store_lanes(out, run * RUN_LENGTH, sum_0)
        store_lanes(out, run * RUN_LENGTH + LANE_COUNT, sum_1)
        store_lanes(out, (run + 1) * RUN_LENGTH, sum_2)
        store_lanes(out, (run + 1) * RUN_LENGTH + LANE_COUNT, sum_3)


@kernel
def _sum_cell_costs(
    cached_costs: np.ndarray,
    slots: np.ndarray,
    distance_factors: np.ndarray,
    costs: np.ndarray,
    group_minima: np.ndarray,
) -> None:
    """Write a window's cost for every offset to `costs`, from the rows `slots` of `cached_costs`.

    `group_minima[g]` receives the minimum of `costs[g::OFFSET_GROUP_COUNT]`.
    """
    for start in range(0, OFFSET_GROUP_COUNT, LANE_COUNT):
        store_lanes(group_minima, start, broadcast_scalar(np.inf))
    for start in range(0, len(costs), LANE_COUNT):
        cost = broadcast_scalar(MIN_COST)
        for k in range(len(slots)):
            cost += load_lanes(cached_costs, (load_scalar(slots, k), start))
        cost *= load_lanes(distance_factors, start)
        store_lanes(costs, start, cost)
        group = start % OFFSET_GROUP_COUNT
        store_lanes(group_minima, group, minimum(cost, load_lanes(group_minima, group)))


@kernel
def _select_candidates(
    costs: np.ndarray, threshold: np.float32, candidate_costs: np.ndarray, candidate_ids: np.ndarray
) -> int:
    """Write the `costs` below `threshold` to `candidate_costs` and their indices to `candidate_ids`, and count them.

    `candidate_costs` is terminated with `LANE_COUNT` infinities.
    """
    count = 0
    for start in range(0, len(costs), LANE_COUNT):
        if reduce_sum(is_less_than(load_lanes(costs, start), threshold)):
            for k in range(start, start + LANE_COUNT):
                # Branchless: the next entry overwrites this one unless `count` advances.
                cost = load_scalar(costs, k)
                candidate_costs[np.uint64(count)] = cost
                candidate_ids[np.uint64(count)] = k
                count += cost < threshold
    store_lanes(candidate_costs, count, broadcast_scalar(np.inf))
    return count
