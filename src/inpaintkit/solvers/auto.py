"""Assign each hole, or each part of one, to the method that scores best on its kind of damage."""

from collections import Counter
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from inpaintkit.contours.line_art_detection import is_drawing
from inpaintkit.core.regions import Region, find_components, measure_thickness, rasterize_regions, split_into_regions
from inpaintkit.matching.plain_background import MIN_HOLE_THICKNESS, find_plain_background, may_have_plain_background
from inpaintkit.ops.morphology import dilate_square, erode_square
from inpaintkit.solvers import BACKGROUND_METHOD, METHODS
from inpaintkit.solvers.anneal import select_model
from inpaintkit.solvers.ensemble import fill_with_ensemble
from inpaintkit.solvers.hole_sizes import MIN_WIDE_THICKNESS
from inpaintkit.solvers.task import SolverReport, Task

MIN_GRAIN_THICKNESS = 5  # In a thinner hole, the lack of grain is not visible.
# A branch of at least this thickness belongs to the wide part that it joins within this distance.
MIN_BRANCH_THICKNESS = 9
MAX_BRANCH_LENGTH = 128
# In a drawing, `anneal` scores best on compact holes (gaps) in this range of thickness.
MIN_GAP_THICKNESS = 7
MAX_GAP_THICKNESS = 32
MAX_GAP_ASPECT_RATIO = 4  # Length over thickness.
MAX_CONTOUR_THICKNESS = 128  # Up to this, the contour model takes a thicker hole if it finds simple shapes around it.


def solve(task: Task, **options: Any) -> SolverReport:
    """Fill `task` with the methods that suit its content and holes. `options` are those of all methods."""
    model = select_model(options)
    method_counts = Counter[str]()

    def run_method(method: str, hole: np.ndarray, **overrides: Any) -> None:
        pixel_count = int(np.count_nonzero(hole))
        if pixel_count:
            METHODS[method].solve(replace(task, hole=hole), **METHODS[method].select_options(options) | overrides)
            task.canvas.mark_known(Region(task.canvas.box, hole))
            method_counts[method] += pixel_count

    requests_copying = options["source"] is not None or options["reference"] is not None
    if options["guide"] is not None:
        run_method("patch", task.hole)
    elif not requests_copying and (task.canvas.content == "classes" or task.covariates):
        run_method("krige", task.hole)
    elif not requests_copying and task.canvas.content == "measurement":
        return fill_with_ensemble(task, options)
    elif task.canvas.deviation is not None:
        run_method("vb", task.hole)
    else:
        tiles = split_into_regions(task.hole)
        if not requests_copying and (background_holes := _fill_background_holes(task, tiles, options["grain"])):
            method_counts[BACKGROUND_METHOD] = sum(int(np.count_nonzero(region.hole)) for region in background_holes)
            task = replace(task, hole=_subtract_regions(task.hole, background_holes))
            tiles = split_into_regions(task.hole) if task.hole.any() else []
        gaps, thick_holes = _classify_drawing_holes(task, tiles) if options["source"] is None else ([], [])
        contour_holes = _try_contour_model(task, thick_holes, options) if thick_holes and model != "pixel" else []
        for region in contour_holes:
            method_counts["anneal"] += int(np.count_nonzero(region.hole))
        remaining_hole = _subtract_regions(task.hole, gaps + contour_holes)
        wide_regions = [wide for tile in tiles if (wide := _find_wide_region(remaining_hole, tile))]

        # The most reliable fills come first, and become data for the others.
        thin_hole = _subtract_regions(remaining_hole, wide_regions)
        run_method("vb", thin_hole, **_get_grain_options(task, tiles, options["grain"]))
        for method, regions in (("anneal", gaps), ("patch", wide_regions)):
            if regions:
                run_method(method, rasterize_regions(regions, task.hole.shape))
    return SolverReport(method_counts)


def _fill_background_holes(task: Task, tiles: list[Region], grain: float | None) -> list[Region]:
    """Fill the holes in which only a plain background belongs, such as erased text, and return them."""
    candidate_tiles = [
        tile
        for tile in tiles
        if _has_thickness([tile], MIN_HOLE_THICKNESS) and may_have_plain_background(task.canvas, tile)
    ]
    if not candidate_tiles:
        return []
    is_candidate = rasterize_regions(candidate_tiles, task.hole.shape)
    filled_regions = []
    for region in find_components(task.hole):
        if is_candidate[region.box.slices].any() and (background := find_plain_background(task.canvas, region)):
            values = background.shading.copy()
            grain_values = background.synthesize_grain(task.create_rng(region.box))
            values[:, background.crop.hole] += grain_values if grain is None else grain * grain_values
            task.canvas.write(background.crop, values)
            task.canvas.mark_known(region)
            task.progress.advance(np.count_nonzero(region.hole))
            filled_regions.append(region)
    return filled_regions


def _get_grain_options(task: Task, tiles: list[Region], requested_grain: float | None) -> dict[str, Any]:
    """Return the options with which `vb` adds grain to a photograph's thick holes, unless the user set `grain`."""
    if requested_grain is not None or task.canvas.content != "picture":
        return {}
    if not _has_thickness(tiles, MIN_GRAIN_THICKNESS) or is_drawing(task.canvas):
        return {}
    return {"grain": 1.0, "min_grain_thickness": MIN_GRAIN_THICKNESS}


def _has_thickness(tiles: list[Region], thickness: int) -> bool:
    return any(erode_square(tile.hole, thickness).any() for tile in tiles)


def _classify_drawing_holes(task: Task, tiles: list[Region]) -> tuple[list[Region], list[Region]]:
    """Return the gaps of a drawing, and its thicker holes that the contour model may fill. A photograph has neither."""
    if not _has_thickness(tiles, MIN_GAP_THICKNESS) or not is_drawing(task.canvas):
        return [], []
    gaps = []
    thick_holes = []
    for region in find_components(task.hole):
        length = max(region.box.shape)
        if min(region.box.shape) < MIN_GAP_THICKNESS or length > MAX_GAP_ASPECT_RATIO * MAX_CONTOUR_THICKNESS:
            continue
        thickness = measure_thickness(region)
        if MIN_GAP_THICKNESS <= thickness <= MAX_GAP_THICKNESS and length <= MAX_GAP_ASPECT_RATIO * thickness:
            gaps.append(region)
        elif MIN_WIDE_THICKNESS <= thickness <= MAX_CONTOUR_THICKNESS:
            thick_holes.append(region)
    return gaps, thick_holes


def _try_contour_model(task: Task, regions: list[Region], options: dict[str, Any]) -> list[Region]:
    """Offer `regions` to the contour model, and return those that it filled."""
    from inpaintkit.solvers.anneal.solver import fill_contours

    contour_options = {name: options[name] for name in ("reference", "trace", "steps", "t_max", "t_min")}
    filled_regions = list(compress(regions, fill_contours(task, regions, **contour_options)))
    for region in filled_regions:
        task.canvas.mark_known(region)
    return filled_regions


def _find_wide_region(hole: np.ndarray, tile: Region) -> Region | None:
    """Return the pixels of `tile` that are in or near a wide part of `hole` or one of its branches."""
    box = tile.box.expand(2 * MIN_WIDE_THICKNESS + MAX_BRANCH_LENGTH, hole.shape)
    wide_core = erode_square(hole[box.slices], MIN_WIDE_THICKNESS)
    if not wide_core.any():
        return None
    from scipy import ndimage

    branch_core = erode_square(hole[box.slices], MIN_BRANCH_THICKNESS)
    branches = ndimage.binary_dilation(wide_core, np.ones((3, 3)), MAX_BRANCH_LENGTH, branch_core)
    is_near = dilate_square(wide_core, 2 * MIN_WIDE_THICKNESS + 1) | dilate_square(
        branches, 2 * MIN_BRANCH_THICKNESS + 1
    )
    wide_hole = is_near[tile.box.get_relative_slices(box)] & hole[tile.box.slices] & tile.hole
    return Region(tile.box, wide_hole) if wide_hole.any() else None


def _subtract_regions(hole: np.ndarray, regions: list[Region]) -> np.ndarray:
    return hole & ~rasterize_regions(regions, hole.shape) if regions else hole
