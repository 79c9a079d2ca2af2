"""Split holes into pieces of bounded size, and read the context that a patch search needs for each piece."""

from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Canvas, Crop
from inpaintkit.core.regions import Region, find_components, measure_thickness
from inpaintkit.core.tiling import get_grid_tiles
from inpaintkit.errors import InputError
from inpaintkit.ops.arithmetic import divide_ceil

# All lengths are in pixels.
MAX_HOLE_THICKNESS = 160
MERGE_DISTANCE = 3  # Holes this close have terms of the potential in common, and are filled as one.
DEFAULT_PIECE_SIZE = 24  # The tile size for thin damage.
TILE_SIZE_PER_THICKNESS = 1.6  # Large enough that a compact hole is not split.
MAX_SEARCH_RADIUS = 256
MIN_SEARCH_THICKNESS = 4  # A thinner hole gets the search radius of this thickness.
MIN_BAND_WIDTH = 4
MAX_BAND_WIDTH = 20


class Piece(NamedTuple):
    """All inputs for filling one region, independent of the canvas so that they can be sent to another process."""

    crop: Crop  # The region and its boundary band.
    search_crop: Crop  # The region and the area that is searched.
    reference: tuple[np.ndarray, np.ndarray] | None  # The values and the known mask of the reference's searched area.
    thickness: int


def find_fillable_holes(mask: np.ndarray, method: str) -> list[Region]:
    """Return the separate holes of an H×W `mask`. Raise an InputError that names `method` if one is too thick."""
    components = find_components(mask, MERGE_DISTANCE)
    for hole in components:
        if min(hole.box.shape) <= MAX_HOLE_THICKNESS:
            continue
        thickness = measure_thickness(hole)
        if thickness > MAX_HOLE_THICKNESS:
            raise InputError(
                f"the hole at x={hole.box.left}, y={hole.box.top} is {thickness} px thick, but method {method} "
                f"can fill at most {MAX_HOLE_THICKNESS} px; use method patch"
            )
    return components


def split_hole(hole: Region, min_tile_size: int = DEFAULT_PIECE_SIZE) -> list[Region]:
    """Split an elongated `hole` into tiles. A compact hole, or one that fits in `min_tile_size`, stays in one piece."""
    if max(hole.box.shape) <= min_tile_size:
        return [hole]
    tile_size = int(TILE_SIZE_PER_THICKNESS * (measure_thickness(hole) + 1))
    return split_into_even_tiles(hole, max(min_tile_size, tile_size))


def split_into_even_tiles(region: Region, max_tile_size: int) -> list[Region]:
    """Split `region` by a grid of nearly equal tiles of at most `max_tile_size` pixels, and drop the empty tiles."""
    height, width = region.box.shape
    tile_height = divide_ceil(height, divide_ceil(height, max_tile_size))
    tile_width = divide_ceil(width, divide_ceil(width, max_tile_size))
    return [
        Region.from_mask(region.hole[tile.slices], region.box.top + tile.top, region.box.left + tile.left)
        for tile in get_grid_tiles(region.box.shape, tile_height, tile_width)
        if region.hole[tile.slices].any()
    ]


def get_band_width(thickness: int) -> int:
    """Return the width, in pixels, of the boundary band that is matched around a hole of `thickness`."""
    return min(MIN_BAND_WIDTH + thickness // 3, MAX_BAND_WIDTH)


def read_piece(canvas: Canvas, region: Region, reference: Canvas | None, radius_per_thickness: int) -> Piece:
    """Read `region` and its context from `canvas`, and the corresponding area of `reference` if there is one.

    The search radius is `radius_per_thickness` times the region's thickness, within limits.
    """
    thickness = measure_thickness(region)
    crop = canvas.crop(region, get_band_width(thickness))
    search_radius = min(radius_per_thickness * max(thickness + 1, MIN_SEARCH_THICKNESS), MAX_SEARCH_RADIUS)
    search_radius = max(search_radius, *crop.box.shape)
    reference_window = None
    if reference is not None:
        reference_window = reference.read_window(_get_reference_box(region.box, canvas.shape, reference.shape))
    return Piece(crop, canvas.crop(region, search_radius), reference_window, thickness)


def _get_reference_box(hole_box: Box, image_shape: tuple[int, ...], reference_shape: tuple[int, ...]) -> Box:
    """Return the area of the reference to search. In a large reference, it is around the hole's relative position."""
    y, x = (np.multiply(hole_box.origin, reference_shape) // image_shape).tolist()
    y = min(max(y, MAX_SEARCH_RADIUS), reference_shape[0] - MAX_SEARCH_RADIUS)
    x = min(max(x, MAX_SEARCH_RADIUS), reference_shape[1] - MAX_SEARCH_RADIUS)
    return Box(y, x, y, x).expand(MAX_SEARCH_RADIUS, reference_shape)
