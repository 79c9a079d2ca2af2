"""The filters that follow the union of the mask sources: --protect, --max-hole-size and --grow."""

import functools

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.sparse_mask import Mask, SparseMask
from inpaintkit.core.tiling import get_grid_tiles, get_read_tiles
from inpaintkit.masks.spec import MaskSpec
from inpaintkit.ops.morphology import dilate_disk

TILE_SIZE = 2048


def apply_mask_filters(mask: np.ndarray, protected: np.ndarray | None, spec: MaskSpec) -> np.ndarray:
    """Return `mask` without `protected` and the oversized holes, and grown. Each mask is H×W×1 or H×W×C."""
    oversized = _find_oversized_holes(mask, protected, spec.max_hole_size)
    return _filter_window(mask, Box.from_shape(mask.shape), protected, oversized, spec.grow)


def apply_sparse_mask_filters(mask: SparseMask, protected: np.ndarray | None, spec: MaskSpec) -> SparseMask:
    """Return the result of `apply_mask_filters`, computed tile by tile."""
    if protected is None and not spec.max_hole_size and not spec.grow:
        return mask
    oversized = _find_oversized_holes(mask, protected, spec.max_hole_size)
    filtered = SparseMask(_get_filtered_shape(mask, protected))
    for box in get_grid_tiles(mask.shape, TILE_SIZE):
        padded_box = box.expand(abs(spec.grow), mask.shape)
        window = _filter_window(mask, padded_box, protected, oversized, spec.grow)
        filtered[box.slices] = window[box.get_relative_slices(padded_box)]
    return filtered


def _get_filtered_shape(mask: Mask, protected: np.ndarray | None) -> tuple[int, ...]:
    return mask.shape if protected is None else np.broadcast_shapes(mask.shape, protected.shape)


def _filter_window(
    mask: Mask, box: Box, protected: np.ndarray | None, oversized: SparseMask | None, grow: int
) -> np.ndarray:
    """Return `box` of `mask` without the excluded pixels, which growing it does not enter either."""
    exclusions = [np.atleast_3d(excluded[box.slices]) for excluded in (protected, oversized) if excluded is not None]

    def remove_exclusions(window: np.ndarray) -> np.ndarray:
        for excluded in exclusions:
            window = window * ~excluded
        return window

    window = remove_exclusions(mask[box.slices])
    return remove_exclusions(dilate_disk(window, grow)) if grow else window


def _find_oversized_holes(mask: Mask, protected: np.ndarray | None, max_size: int | None) -> SparseMask | None:
    """Return the connected holes of more than `max_size` unprotected pixels, separately for each channel."""
    if not max_size:
        return None
    from inpaintkit.core.tiled_components import select_components

    def read_channel(channel: int, box: Box) -> np.ndarray:
        hole = mask[box.slices][..., channel % mask.shape[2]] > 0
        return hole if protected is None else hole & ~protected[box.slices][..., channel % protected.shape[2]]

    shape = _get_filtered_shape(mask, protected)
    readers = [functools.partial(read_channel, channel) for channel in range(shape[2])]
    channels = [select_components(shape, reader, reader, max_size) for reader in readers]
    if len(channels) == 1:
        return channels[0]
    oversized = SparseMask(shape)
    for box in get_read_tiles(mask.shape, len(channels)):
        oversized[box.slices] = np.dstack([channel[box.slices] for channel in channels])
    return oversized
