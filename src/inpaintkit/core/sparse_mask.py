"""A block-sparse, compressed mask, for a raster that does not fit in memory."""

import zlib
from collections.abc import Iterator

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.tiling import get_grid_tiles

BLOCK_SIZE = 512  # In pixels.
ZLIB_LEVEL = 1


class SparseMask:
    """An H×W or H×W×C bool array that is indexed by a pair of slices. Only blocks with a true value are stored."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.ndim = len(shape)
        self._compressed_blocks: dict[Box, bytes] = {}

    def __getitem__(self, slices: tuple[slice, slice]) -> np.ndarray:
        box = self._to_box(slices)
        result = np.zeros(box.shape + self.shape[2:], bool)
        for block, overlap in self._iter_overlapping_blocks(box):
            if block in self._compressed_blocks:
                block_values = self._decompress_block(block)
                result[overlap.get_relative_slices(box)] = block_values[overlap.get_relative_slices(block)]
        return result

    def __setitem__(self, slices: tuple[slice, slice], values: np.ndarray) -> None:
        box = self._to_box(slices)
        for block, overlap in self._iter_overlapping_blocks(box):
            block_values = self._decompress_block(block)
            block_values[overlap.get_relative_slices(block)] = values[overlap.get_relative_slices(box)]
            self._compressed_blocks.pop(block, None)
            if block_values.any():
                self._compressed_blocks[block] = zlib.compress(np.packbits(block_values).data, ZLIB_LEVEL)

    @property
    def boxes(self) -> list[Box]:
        """The boxes of the stored blocks, which together contain every true value."""
        return list(self._compressed_blocks)

    def _to_box(self, slices: tuple[slice, slice]) -> Box:
        rows, columns = slices
        top, bottom, _ = rows.indices(self.shape[0])
        left, right, _ = columns.indices(self.shape[1])
        return Box(top, left, bottom, right)

    def _iter_overlapping_blocks(self, box: Box) -> Iterator[tuple[Box, Box]]:
        """Yield each block that overlaps `box`, and their intersection."""
        grid_top = box.top // BLOCK_SIZE * BLOCK_SIZE
        grid_left = box.left // BLOCK_SIZE * BLOCK_SIZE
        for tile in get_grid_tiles((box.bottom - grid_top, box.right - grid_left), BLOCK_SIZE):
            top, left = grid_top + tile.top, grid_left + tile.left
            block = Box(top, left, top + BLOCK_SIZE, left + BLOCK_SIZE).clip_to(self.shape)
            yield block, block.intersect(box)

    def _decompress_block(self, block: Box) -> np.ndarray:
        """Return the values of `block` as a new array. They are false if it is not stored."""
        shape = block.shape + self.shape[2:]
        if block not in self._compressed_blocks:
            return np.zeros(shape, bool)
        packed_bits = np.frombuffer(zlib.decompress(self._compressed_blocks[block]), np.uint8)
        return np.unpackbits(packed_bits, count=np.prod(shape)).reshape(shape).view(bool)


Mask = np.ndarray | SparseMask
