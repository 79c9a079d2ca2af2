"""Partitions of a mask into regions to fill, so that the cost depends on the holes and not on the image size."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.raster import to_pixel_mask
from inpaintkit.core.sparse_mask import Mask, SparseMask
from inpaintkit.core.tiling import get_grid_tiles, get_row_strips
from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.ops.box_filter import reduce_windows
from inpaintkit.ops.morphology import dilate_square, label_components

CELL_SIZE = 16  # Holes are located on a grid of cells of this size, in pixels. A solid cell has only hole pixels.
TILE_SIZE_IN_CELLS = 32  # Thin holes are split into tiles of this size.
TILE_SIZE = TILE_SIZE_IN_CELLS * CELL_SIZE
EDGE_WIDTH_IN_CELLS = 2  # The edge of a wide hole can be this far from its solid cells.
# A hole is compact if its bounding box has at most this many times its area. A ring or a streak is not.
MAX_COMPACT_AREA_RATIO = 6


class Region(NamedTuple):
    """A set of hole pixels that are filled together."""

    box: Box
    hole: np.ndarray  # Bool, with the shape of `box`.
    halo: int = 0  # The extra context, in pixels, that is needed because the region is part of a wider hole.

    @classmethod
    def from_mask(cls, hole: np.ndarray, top: int = 0, left: int = 0, halo: int = 0) -> "Region":
        """Return the region of the true pixels of a 2-D `hole`, whose origin in the image is (`top`, `left`)."""
        box = Box.from_mask(hole)
        return cls(box.translate(top, left), hole[box.slices], halo)


class Tile(NamedTuple):
    """The cells of a region whose pixels have not been read yet."""

    box: Box  # In cells.
    cell_mask: np.ndarray  # The cells of `box` that belong to the region.
    halo: int  # As in `Region`.
    hole_pixel_count: int  # The number of hole pixels.
    is_unsplit: bool  # The region is a compact wide hole, or all holes of an image that fits in one tile.

    def read_region(self, hole: Mask) -> Region:
        """Return the region of the pixels of the image's `hole` mask that are in this tile's cells."""
        pixel_box = Box(*(CELL_SIZE * coordinate for coordinate in self.box))
        hole_pixels = to_pixel_mask(hole[pixel_box.slices])
        height, width = hole_pixels.shape
        in_tile = self.cell_mask.repeat(CELL_SIZE, axis=1).repeat(CELL_SIZE, axis=0)[:height, :width]
        return Region.from_mask(hole_pixels & in_tile, pixel_box.top, pixel_box.left, self.halo)


def split_into_regions(hole: np.ndarray) -> list[Region]:
    """Split an H×W `hole` mask for a local method: one region for each compact wide hole, and tiles for all else."""
    if max(hole.shape) <= TILE_SIZE:
        return [Region.from_mask(hole)]
    return [tile.read_region(hole) for tile in plan_tiles(hole)]


def plan_tiles(hole: Mask) -> list[Tile]:
    """Split `hole` as `split_into_regions` does, but into cells only, so that the mask need not fit in memory."""
    pixel_counts = count_cell_pixels(hole)
    unassigned_cells = pixel_counts > 0
    solid_cells = pixel_counts == CELL_SIZE * CELL_SIZE
    is_single_tile = max(pixel_counts.shape) <= TILE_SIZE_IN_CELLS
    cell_depths = np.zeros(pixel_counts.shape, np.int32)
    tiles = []

    def count_hole_pixels(box: Box, cell_mask: np.ndarray) -> int:
        return int(pixel_counts[box.slices][cell_mask].sum())

    if not is_single_tile and solid_cells.any():
        from scipy import ndimage

        cell_depths = ndimage.distance_transform_cdt(solid_cells)
        wide_hole_cells = dilate_square(solid_cells, 2 * EDGE_WIDTH_IN_CELLS + 1) & unassigned_cells
        for box, cell_mask in _iter_components(wide_hole_cells):
            if cell_mask.size <= max(MAX_COMPACT_AREA_RATIO * cell_mask.sum(), TILE_SIZE_IN_CELLS**2):
                tiles.append(Tile(box, cell_mask, 0, count_hole_pixels(box, cell_mask), True))
                unassigned_cells[box.slices] &= ~cell_mask
    for box in get_grid_tiles(pixel_counts.shape, TILE_SIZE_IN_CELLS):
        cell_mask = unassigned_cells[box.slices]
        if cell_mask.any():
            halo = 2 * CELL_SIZE * int(cell_depths[box.slices][cell_mask].max())
            tiles.append(Tile(box, cell_mask, halo, count_hole_pixels(box, cell_mask), is_single_tile))
    return tiles


def find_components(hole: Mask, gap: int = 0) -> list[Region]:
    """Return one region for each 8-connected component of `hole`, merging those across up to `gap` pixels."""
    regions = []
    # Cluster the cells first, so that pixels are labeled only near the holes.
    dilated_cells = dilate_square(count_cell_pixels(hole) > 0, 1 + divide_ceil(gap, CELL_SIZE))
    for cell_box, cell_mask in _iter_components(dilated_cells):
        cluster = Tile(cell_box, cell_mask, 0, 0, False).read_region(hole)
        for box, component in _iter_components(dilate_square(cluster.hole, gap + 1)):
            top, left = box.translate(*cluster.box.origin).origin
            regions.append(Region.from_mask(component & cluster.hole[box.slices], top, left))
    return regions


def group_nonadjacent_regions(regions: Sequence[Region]) -> list[list[Region]]:
    """Partition `regions` by greedy graph coloring into groups within which no two regions are adjacent."""
    boxes = np.array([region.box for region in regions])
    starts, stops = boxes[:, :2], boxes[:, 2:]
    group_indices = np.zeros(len(regions), int)
    for i, region in enumerate(regions):
        candidates = np.flatnonzero(((starts[:i] <= stops[i]) & (stops[:i] >= starts[i])).all(axis=1))
        adjacent_groups = {group_indices[j] for j in candidates.tolist() if _are_adjacent(region, regions[j])}
        group_indices[i] = min(set(range(len(adjacent_groups) + 1)) - adjacent_groups)
    return [list(compress(regions, group_indices == index)) for index in range(group_indices.max() + 1)]


def measure_thickness(region: Region) -> int:
    """Return the size in pixels of the largest square inside `region`, rounded down to an odd number."""
    from scipy import ndimage

    return 2 * int(ndimage.distance_transform_cdt(np.pad(region.hole, 1)).max()) - 1


def rasterize_regions(regions: Iterable[Region], shape: tuple[int, ...]) -> np.ndarray:
    """Return the union of `regions` as a bool mask of `shape`."""
    mask = np.zeros(shape, bool)
    for region in regions:
        mask[region.box.slices] |= region.hole
    return mask


def count_cell_pixels(hole: Mask) -> np.ndarray:
    """Return the number of `hole` pixels in each cell, as a 2-D uint16 array."""
    height, width = hole.shape[:2]
    pixel_counts = np.zeros((divide_ceil(height, CELL_SIZE), divide_ceil(width, CELL_SIZE)), np.uint16)
    boxes = hole.boxes if isinstance(hole, SparseMask) else get_row_strips(hole.shape, TILE_SIZE)
    for box in boxes:
        window = to_pixel_mask(hole[box.slices])
        cell_starts = np.arange(0, window.shape[1], CELL_SIZE)
        window_counts = pixel_counts[box.top // CELL_SIZE :, box.left // CELL_SIZE :]
        for cell_row in np.unique(np.flatnonzero(window.any(axis=1)) // CELL_SIZE):
            strip = window[cell_row * CELL_SIZE : (cell_row + 1) * CELL_SIZE]
            column_sums = strip.view(np.uint8).sum(axis=0, dtype=np.uint8)
            window_counts[cell_row, : len(cell_starts)] = np.add.reduceat(column_sums, cell_starts, dtype=np.uint16)
    return pixel_counts


def _are_adjacent(first: Region, second: Region) -> bool:
    """Return whether two regions, whose boxes overlap or touch, have 8-adjacent pixels."""
    # Dilate by one pixel, also beyond the box.
    dilated_hole = reduce_windows(np.logical_or, np.pad(first.hole, 2), 3)
    dilated_box = Box(first.box.top - 1, first.box.left - 1, first.box.bottom + 1, first.box.right + 1)
    overlap = dilated_box.intersect(second.box)
    first_pixels = dilated_hole[overlap.get_relative_slices(dilated_box)]
    second_pixels = second.hole[overlap.get_relative_slices(second.box)]
    return bool((first_pixels & second_pixels).any())


def _iter_components(mask: np.ndarray) -> Iterator[tuple[Box, np.ndarray]]:
    """Yield the bounding box of each 8-connected component of a 2-D `mask`, and its mask within that box."""
    from scipy import ndimage

    labels, _ = label_components(mask)
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        yield Box(rows.start, columns.start, rows.stop, columns.stop), labels[rows, columns] == label
