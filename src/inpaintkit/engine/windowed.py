"""Fill a frame window by window, so that it need not fit in memory and its windows can run on other machines.

Each window holds one region of the holes and all the context that its fill depends on. A frame that does fit in memory
takes the same route, so the values do not depend on its size.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from inpaintkit.core.filled_window import FilledWindow
from inpaintkit.core.masked_frame import MaskedFrame
from inpaintkit.core.raster import Raster
from inpaintkit.core.regions import Tile, plan_tiles
from inpaintkit.core.sparse_mask import SparseMask
from inpaintkit.core.tiling import get_grid_tiles
from inpaintkit.engine.context import FrameContext
from inpaintkit.engine.empty_bands import find_empty_bands, report_empty_bands
from inpaintkit.engine.options import FillOptions
from inpaintkit.engine.single_frame import fill_single_frame
from inpaintkit.runtime.progress import Progress
from inpaintkit.runtime.threads import map_in_threads
from inpaintkit.solvers import METHODS
from inpaintkit.solvers.hole_sizes import CONTEXT_MARGIN_FRACTION

MASK_TILE_SIZE = 1024


def fill_by_windows(frame: MaskedFrame, options: FillOptions) -> Iterator[FilledWindow]:
    """Yield the filled windows of `frame`, whose mask must not be soft."""
    frame = _unmask_empty_bands(frame)
    tiles = plan_tiles(frame.mask)
    if not tiles:
        return
    progress = Progress.from_total(sum(tile.hole_pixel_count for tile in tiles), options.progress)
    base_margin = METHODS[options.method].context_margin
    assert base_margin is not None
    read_tile = functools.partial(_read_tile_with_context, frame, base_margin)

    # The ensemble weights that are fitted on the largest tile serve all others, so that tile is filled first.
    first_tile = max(tiles, key=lambda tile: tile.hole_pixel_count)
    first_raster = read_tile(first_tile)
    first_progress = progress.with_weight(first_tile.hole_pixel_count / first_raster.count_hole_values())
    first_window = _fill_window(options, FrameContext(first_progress), first_raster)
    yield first_window

    context = FrameContext(ensemble_weights=first_window.ensemble_weights)
    del first_raster, first_window
    tiles = sorted((tile for tile in tiles if tile is not first_tile), key=lambda tile: tile.box)
    if options.remote_map:
        fill_remotely = functools.partial(_fill_window, options.to_worker_options(), context)
        windows = options.remote_map(fill_remotely, map(read_tile, tiles))
    else:
        windows = map_in_threads(
            lambda tile: _fill_window(options, context, read_tile(tile)), tiles, options.thread_count
        )
    for tile, window in zip(tiles, windows, strict=True):
        yield window
        progress.advance(tile.hole_pixel_count)


def _fill_window(options: FillOptions, context: FrameContext, raster: Raster) -> FilledWindow:
    return fill_single_frame(raster, options, context).crop_to_hole()


def _unmask_empty_bands(frame: MaskedFrame) -> MaskedFrame:
    """Remove the bands that have no data from the mask. They would make the complete frame one hole."""
    is_empty = find_empty_bands(frame.source)
    if not is_empty.any():
        return frame
    shape = frame.info.shape
    mask = SparseMask((*shape, len(is_empty)))
    has_masked_empty_band = False
    for box in get_grid_tiles(shape, MASK_TILE_SIZE):
        tile_mask = frame.mask[box.slices]
        mask[box.slices] = tile_mask & ~is_empty
        has_masked_empty_band = has_masked_empty_band or bool((tile_mask & is_empty).any())
    skipped_count = int(np.count_nonzero(is_empty)) if has_masked_empty_band else 0
    report_empty_bands(skipped_count, len(is_empty), has_filled_pixels=True)
    return MaskedFrame(frame.source, mask)


def _read_tile_with_context(frame: MaskedFrame, base_margin: int, tile: Tile) -> Raster:
    """Return a window around `tile` in which each band to fill has data. Other tiles' holes are invalid in it."""
    region = tile.read_region(frame.mask)
    frame_shape = frame.info.shape
    margin = base_margin + region.halo
    if tile.is_unsplit:
        margin += int(CONTEXT_MARGIN_FRACTION * min(region.box.shape))
    while True:
        box = region.box.expand(margin, frame_shape)
        window = frame.read_window(box)
        region_slices = region.box.get_relative_slices(box)
        hole = np.zeros(window.hole.shape, bool)
        hole[region_slices] = window.hole[region_slices] & region.hole[..., None]
        valid = ~window.hole | hole
        if window.valid is not None:
            valid = valid & window.valid
        window = replace(window, hole=hole, valid=valid)
        lacks_data = hole.any(axis=(0, 1)) & ~window.get_data_mask().any(axis=(0, 1))
        if not lacks_data.any() or box.shape == frame_shape:
            return window
        margin *= 2
