"""Partitions of an image into tiles."""

import itertools

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.ops.arithmetic import divide_ceil

STRIP_PIXEL_COUNT = 1 << 18  # Processed at a time, so that no temporary array has the size of the image.
READ_TILE_HEIGHT = 512
READ_TILE_ASPECT_RATIO = 16  # For one channel. More channels make a tile narrower.


def get_grid_tiles(shape: tuple[int, ...], height: int, width: int | None = None) -> list[Box]:
    """Return tiles that cover an image of `shape` in row-major order, clipped at its border.

    The tiles are square unless `width` is given.
    """
    width = width or height
    origins = itertools.product(range(0, shape[0], height), range(0, shape[1], width))
    return [Box(top, left, min(top + height, shape[0]), min(left + width, shape[1])) for top, left in origins]


def get_row_strips(shape: tuple[int, ...], multiple: int = 16) -> list[Box]:
    """Return full-width tiles of about `STRIP_PIXEL_COUNT` pixels, whose height is a multiple of `multiple`."""
    height = divide_ceil(STRIP_PIXEL_COUNT, shape[1] * multiple) * multiple
    return get_grid_tiles(shape, height, shape[1])


def get_read_tiles(shape: tuple[int, ...], channel_count: int) -> list[Box]:
    """Return tiles for one sequential pass over a file. They are wide, because a file may be stored in rows."""
    width = READ_TILE_HEIGHT * max(READ_TILE_ASPECT_RATIO // channel_count, 1)
    return get_grid_tiles(shape, READ_TILE_HEIGHT, width)


def get_sample_tiles(shape: tuple[int, ...], tile_size: int, max_count: int, equal_sizes: bool = False) -> list[Box]:
    """Return up to `max_count` × `max_count` evenly spaced squares, as a sample of an image of `shape`.

    An axis that the squares would cover completely is taken as one interval, or with `equal_sizes` as overlapping
    intervals of `tile_size`.
    """

    def get_intervals(length: int) -> list[tuple[int, int]]:
        if length <= tile_size * (1 if equal_sizes else max_count):
            return [(0, length)]
        count = min(divide_ceil(length, tile_size), max_count)
        starts = np.linspace(0, length - tile_size, count, dtype=int).tolist()
        return [(start, start + tile_size) for start in starts]

    return [
        Box(top, left, bottom, right)
        for top, bottom in get_intervals(shape[0])
        for left, right in get_intervals(shape[1])
    ]
