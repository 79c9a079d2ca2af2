"""The detectors' view of a raster: normalized float32 tiles, and an image pyramid."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import ndimage

from inpaintkit.core.box import Box
from inpaintkit.core.dtypes import MIN_OPAQUE_FRACTION
from inpaintkit.core.normalization import Normalization
from inpaintkit.core.raster import Raster
from inpaintkit.core.tiling import get_grid_tiles
from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.ops.resample import downsample_2x
from inpaintkit.runtime.threads import map_in_threads

Result = TypeVar("Result")

TILE_SIZE = 512
MAX_LEVEL_PIXEL_COUNT = (
    13_000_000  # A larger image is downsampled for the finest level, since its finest detail is only grain.
)


class PyramidLevel(NamedTuple):
    """The image with each block of `scale_factor`×`scale_factor` pixels averaged into one pixel."""

    scale_factor: int
    planes: np.ndarray  # C×H×W float32 with at most 3 channels, in which a higher value is lighter.

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width."""
        return self.planes.shape[1], self.planes.shape[2]


class DetectorInput:
    """A raster of any dtype and value range, read as floats of about 0..1 and processed on `jobs` threads."""

    def __init__(self, raster: Raster, jobs: int) -> None:
        self.raster = raster
        self.shape = raster.shape
        self.jobs = jobs
        self.normalization = Normalization.from_raster(raster)
        self.color_channel_count = raster.channel_count - raster.has_alpha

    @property
    def black_level(self) -> float:
        """The value in a `PyramidLevel` that corresponds to zero light. It is at most 0."""
        if self.raster.color_model == "CMYK":
            return 0.0
        relative_offsets = self.normalization.offset / self.normalization.scale
        plane_count = min(self.color_channel_count, 3)
        return min(-float(np.mean(relative_offsets[:plane_count])), 0.0)

    def get_known_mask(self, box: Box) -> np.ndarray:
        """Return the mask of the pixels in `box` that have data and are opaque."""
        known = self.raster.get_known_mask(box.slices)
        if self.normalization.opaque_alpha is not None:
            alpha = self.raster.pixels[box.slices][..., -1]
            known &= alpha > MIN_OPAQUE_FRACTION * self.normalization.opaque_alpha
        return known

    def read_planes(self, box: Box) -> np.ndarray:
        """Return the normalized C×H×W values in `box`, without the alpha channel.

        Each unknown pixel gets the value of the nearest known pixel, so that it does not look like a defect.
        """
        known = self.get_known_mask(box)
        planes = self.normalization.normalize(self.raster.pixels[box.slices], known)[: self.color_channel_count]
        if known.any() and not known.all():
            rows, columns = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
            planes = np.ascontiguousarray(planes[:, rows, columns])
        return planes

    def map_tiles(
        self, function: Callable[[Box], Result], shape: tuple[int, int], margin: int
    ) -> Iterator[tuple[Box, Box, Result]]:
        """Apply `function` to each tile of an image of `shape`, expanded by `margin` pixels.

        Each item of the result is `(tile, expanded_tile, function(expanded_tile))`.
        """
        tiles = get_grid_tiles(shape, TILE_SIZE)
        expanded_tiles = [tile.expand(margin, shape) for tile in tiles]
        return zip(tiles, expanded_tiles, map_in_threads(function, expanded_tiles, self.jobs), strict=True)

    def iter_levels(self, min_size: int) -> Iterator[PyramidLevel]:
        """Yield the finest level, then each 2× downsampled level whose height and width are at least `min_size`."""
        level = self.finest_level
        yield level
        while min(level.shape) >= 2 * min_size:
            level = PyramidLevel(2 * level.scale_factor, downsample_2x(level.planes))
            yield level

    @functools.cached_property
    def finest_level(self) -> PyramidLevel:
        """The image, downsampled by a power of 2 if it has more than `MAX_LEVEL_PIXEL_COUNT` pixels."""
        downsampling_count = max(0, math.ceil(math.log(math.prod(self.shape) / MAX_LEVEL_PIXEL_COUNT, 4)))
        scale_factor = 2**downsampling_count

        def downsample_tile(tile: Box) -> np.ndarray:
            tile_planes = self._convert_to_intensity(self.read_planes(tile))
            for _ in range(downsampling_count):
                tile_planes = downsample_2x(tile_planes)
            return tile_planes

        plane_count = len(self._convert_to_intensity(np.zeros((self.color_channel_count, 1, 1))))
        level_shape = [divide_ceil(length, scale_factor) for length in self.shape]
        planes = np.empty((plane_count, *level_shape), np.float32)
        for tile, _, tile_planes in self.map_tiles(downsample_tile, self.shape, margin=0):
            level_tile = Box(*(divide_ceil(coordinate, scale_factor) for coordinate in tile))
            planes[:, *level_tile.slices] = tile_planes
        return PyramidLevel(scale_factor, planes)

    def _convert_to_intensity(self, planes: np.ndarray) -> np.ndarray:
        """Convert C×H×W `planes` in the raster's color model to at most 3 planes in which a higher value is lighter."""
        if self.raster.color_model == "CMYK":
            return (1 - planes[:3]) * (1 - planes[3])
        if self.raster.color_model == "Lab":
            return planes[:1]
        if self.raster.color_model == "RGB" or len(planes) <= 3:
            return planes[:3]
        return planes.mean(axis=0, keepdims=True)
