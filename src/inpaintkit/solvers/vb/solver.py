"""The `vb` solver: crop each region, project its channels on their principal axes, and regress on the chosen basis."""

import logging
import math

import numpy as np

from inpaintkit.core.canvas import Crop
from inpaintkit.core.regions import Region, split_into_regions
from inpaintkit.matching.grain_synthesis import GrainSynthesizer, select_thick_pixels
from inpaintkit.matching.hole_partition import split_into_even_tiles
from inpaintkit.ops.morphology import erode_square
from inpaintkit.runtime.allocator import increase_mmap_threshold
from inpaintkit.solvers.hole_sizes import MIN_WIDE_THICKNESS
from inpaintkit.solvers.task import Task
from inpaintkit.solvers.vb import nonlocal_basis, plane_basis
from inpaintkit.solvers.vb.channel_variance import compute_variance_ratios
from inpaintkit.solvers.vb.overlap_add import WindowSettings

logger = logging.getLogger("inpaintkit")

CONTEXT_MARGIN = 40  # In pixels: enough for a window and most of its search radius.
TILE_OVERLAP = 8  # In pixels. Holes of adjacent tiles are also filled this far out, so that the tiles agree.
AXES_SAMPLE_ROW_COUNT = 48  # The principal axes are estimated from about this many rows.
MAX_PARALLEL_CHANNEL_COUNT = 16  # With more channels, tiles are subdivided and solved sequentially.
MAX_SUBTILE_VALUE_COUNT = 1 << 21  # Pixels times channels, in a subdivided tile.


def solve(
    task: Task,
    *,
    basis: str,
    prior: str,
    quality: str,
    window: int | None,
    grain: float | None,
    min_grain_thickness: int = 1,
    **hyperparameters: float | None,
) -> None:
    """Fill the hole of `task`. `hyperparameters` are the options `a0`, `b0`, `c0` and `d0`.

    `min_grain_thickness` is the minimum thickness, in pixels and odd, of a hole that gets grain. Only `auto` sets it.
    """
    canvas = task.canvas
    if grain and canvas.content != "picture":
        logger.warning("only pictures get grain, but content is %s; use content picture", canvas.content)
        grain = None
    basis_module = plane_basis if basis == "plane" else nonlocal_basis
    overrides = {name: value for name, value in hyperparameters.items() if value is not None}
    regression_prior = basis_module.DEFAULT_PRIOR._replace(kind=prior, **overrides)
    needs_variance = canvas.deviation is not None

    def solve_region(region: Region) -> None:
        crop = canvas.crop(region, CONTEXT_MARGIN)
        pixel_count = np.count_nonzero(region.hole)
        settings = WindowSettings(
            window_size=window or basis_module.DEFAULT_WINDOW_SIZES[quality],
            prior=regression_prior,
            quality=quality,
            jobs=task.jobs,
            needs_variance=needs_variance,
            report_progress=lambda fraction: task.progress.advance(fraction * pixel_count),
        )
        values = crop.values
        axes = _compute_principal_axes(values, crop.known)
        components = basis_module.inpaint_planes(
            _transform_channels(axes, values), crop.known, _get_target_mask(crop, region), settings
        )
        rows, columns = _find_true_coordinates(~crop.known)
        values[:, rows, columns] = _transform_channels(axes.T, components[: len(axes), rows, columns])
        deviation = None
        if needs_variance:
            deviation = np.sqrt(components[-1] * compute_variance_ratios(values, components[0]))
        if grain:
            _add_grain(crop, grain, min_grain_thickness, task.create_rng(region.box))
        canvas.write(crop, values, deviation)

    tiles = split_into_regions(task.hole)
    channel_count = canvas.raster.channel_count
    if channel_count <= MAX_PARALLEL_CHANNEL_COUNT:
        if len(tiles) > 1:
            increase_mmap_threshold()  # One tile's memory is then reused for the next.
        task.solve_regions(solve_region, tiles)
        return
    # Solving one subtile at a time bounds memory. Its windows are still processed on all threads.
    for tile in tiles:
        for subtile in _split_tile(tile, channel_count):
            solve_region(subtile)


def _add_grain(crop: Crop, strength: float, min_thickness: int, rng: np.random.Generator) -> None:
    """Add grain, scaled by `strength`, to `crop.values` wherever the hole is at least `min_thickness` thick."""
    thick_hole = select_thick_pixels(crop.hole, crop.known, min_thickness)
    if not thick_hole.any():
        return
    synthesizer = GrainSynthesizer(crop.values, crop.known, thick_hole, rng)
    rows, columns = _find_true_coordinates(thick_hole)
    crop.values[:, rows, columns] += strength * synthesizer.synthesize_grain()


def _split_tile(tile: Region, channel_count: int) -> list[Region]:
    """Split a `tile` of thin damage into smaller tiles, whose size falls with `channel_count`."""
    if erode_square(tile.hole, MIN_WIDE_THICKNESS).any():
        return [tile]
    tile_size = max(math.isqrt(MAX_SUBTILE_VALUE_COUNT // channel_count), 2 * CONTEXT_MARGIN)
    return [subtile._replace(halo=tile.halo) for subtile in split_into_even_tiles(tile, tile_size)]


def _get_target_mask(crop: Crop, region: Region) -> np.ndarray:
    """Return the unknown pixels of `crop` within `TILE_OVERLAP` of the box of `region`.

    If that area has no known pixel, return all unknown pixels, because the fill must propagate through them.
    """
    box_in_crop = region.box.translate(-crop.box.top, -crop.box.left)
    slices = box_in_crop.expand(TILE_OVERLAP, crop.box.shape).slices
    if not crop.known[slices].any():
        return ~crop.known
    target_mask = np.zeros_like(crop.hole)
    target_mask[slices] = ~crop.known[slices]
    return target_mask


def _find_true_coordinates(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the columns of the true pixels of a 2-D `mask`, like `np.nonzero`."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def _compute_principal_axes(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the principal axes of the differences between `known` C×H×W `values`, as rows of a C×C matrix.

    The axis with the largest variance is first.
    """
    sample_rows = np.s_[:: max(len(known) // AXES_SAMPLE_ROW_COUNT, 1)]
    known_values = values[:, sample_rows].reshape(len(values), -1).compress(known[sample_rows].ravel(), axis=1)
    differences = np.diff(known_values).astype(np.float64)
    _, eigenvectors = np.linalg.eigh(np.einsum("in,jn->ij", differences, differences))
    return eigenvectors.T[::-1].astype(np.float32)


def _transform_channels(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Multiply C×… `values` by a C×C `matrix`. This avoids BLAS, whose threads would compete with the solver's."""
    return np.einsum("ij,j...->i...", matrix, values)
