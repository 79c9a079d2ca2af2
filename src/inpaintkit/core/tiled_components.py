"""Out-of-core connected-component labeling with 8-connectivity: a mask of any size is read one tile at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from inpaintkit.core.box import Box
from inpaintkit.core.sparse_mask import SparseMask
from inpaintkit.core.tiling import get_grid_tiles
from inpaintkit.ops.morphology import label_components

TILE_SIZE = 1024  # In pixels.

MaskReader = Callable[[Box], np.ndarray]  # Returns the bool pixels of a box.


class _LabelGraph(NamedTuple):
    """The components of all tiles, under global labels from 1. Label 0 is the background."""

    tile_labels: dict[Box, slice]  # The range of global labels of each tile that has any.
    pixel_counts: np.ndarray  # The counted pixels of each label.
    equivalences: np.ndarray  # 2×N pairs of labels, in adjacent tiles, that belong to the same component.


def select_components(
    shape: tuple[int, ...], read_mask: MaskReader, read_counted: MaskReader, count_threshold: int
) -> SparseMask:
    """Return the components of a mask of `shape` that contain more than `count_threshold` counted pixels.

    `read_mask` and `read_counted` return a box of the H×W mask, and of the pixels to count.
    """
    graph = _build_label_graph(shape, read_mask, read_counted)
    label_count = len(graph.pixel_counts)
    edge_values = np.ones(graph.equivalences.shape[1], bool)
    adjacency = sparse.coo_array((edge_values, graph.equivalences), (label_count, label_count))
    _, component_indices = connected_components(adjacency, directed=False)
    component_pixel_counts = np.bincount(component_indices, graph.pixel_counts)
    is_selected = (component_pixel_counts > count_threshold)[component_indices]

    result = SparseMask(shape[:2])
    for tile, global_labels in graph.tile_labels.items():
        if is_selected[global_labels].any():
            window = _extend_tile(tile, shape)
            local_labels, _ = label_components(read_mask(window))
            lookup_table = np.append(False, is_selected[global_labels])
            result[tile.slices] = lookup_table[local_labels[tile.get_relative_slices(window)]]
    return result


def _extend_tile(tile: Box, shape: tuple[int, ...]) -> Box:
    """Add the first row and column of the following tiles to `tile`. Labels are merged through this overlap."""
    return tile._replace(bottom=tile.bottom + 1, right=tile.right + 1).clip_to(shape)


def _build_label_graph(shape: tuple[int, ...], read_mask: MaskReader, read_counted: MaskReader) -> _LabelGraph:
    """Label each tile separately, and record which labels meet in the overlap of two tiles."""
    tile_labels = {}
    pixel_counts = [np.zeros(1, np.int64)]
    equivalences = [np.zeros((2, 1), np.int64)]
    # The global labels of each overlapping row and column, by the origin of the following tile.
    overlap_rows: dict[tuple[int, int], np.ndarray] = {}
    overlap_columns: dict[tuple[int, int], np.ndarray] = {}
    label_offset = 0
    for tile in get_grid_tiles(shape, TILE_SIZE):
        window = _extend_tile(tile, shape)
        mask = read_mask(window)
        if not mask.any():
            continue
        labels, label_count = label_components(mask)
        counted_labels = labels[tile.get_relative_slices(window)][read_counted(tile)]
        pixel_counts.append(np.bincount(counted_labels, minlength=label_count + 1)[1:])

        for overlaps, first_line in ((overlap_rows, labels[0]), (overlap_columns, labels[:, 0])):
            previous_labels = overlaps.pop(tile.origin, None)
            if previous_labels is not None:
                pairs = np.array([previous_labels, _to_global_labels(first_line, label_offset)])
                equivalences.append(pairs[:, (pairs > 0).all(axis=0)])
        overlap_rows[tile.bottom, tile.left] = _to_global_labels(labels[-1], label_offset)
        overlap_columns[tile.top, tile.right] = _to_global_labels(labels[:, -1], label_offset)
        tile_labels[tile] = slice(label_offset + 1, label_offset + label_count + 1)
        label_offset += label_count
    return _LabelGraph(tile_labels, np.concatenate(pixel_counts), np.hstack(equivalences))


def _to_global_labels(local_labels: np.ndarray, label_offset: int) -> np.ndarray:
    return np.where(local_labels, local_labels + label_offset, 0)
