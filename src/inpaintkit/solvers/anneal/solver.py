"""Group the holes, assign each to the contour, texture or pixel model, and anneal them in parallel."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inpaintkit.contours.line_art_detection import is_drawing
from inpaintkit.core.canvas import Canvas, Crop
from inpaintkit.core.raster import Raster
from inpaintkit.core.regions import Region, rasterize_regions, split_into_regions
from inpaintkit.errors import OptionError
from inpaintkit.matching.hole_partition import find_fillable_holes, read_piece, split_hole
from inpaintkit.runtime.background_compile import compile_in_background
from inpaintkit.runtime.processes import can_spawn_workers, get_executor_keywords
from inpaintkit.runtime.progress import Progress
from inpaintkit.solvers.anneal import OPTIONS, pixel_model, select_model
from inpaintkit.solvers.anneal.contour import (
    estimate_contour_statistics,
    fill_with_contour_model,
    get_contour_context_margin,
)
from inpaintkit.solvers.anneal.pixel_model import THOROUGH_SEARCH_PLAN, estimate_potential, fill_with_pixel_model
from inpaintkit.solvers.anneal.simanneal_adapter import TraceCallback
from inpaintkit.solvers.anneal.texture_model import TEXTURE_CONTEXT_MARGIN, fill_with_texture_model
from inpaintkit.solvers.task import Task

MAX_CONTOUR_REGION_SIZE = 128  # The contour model takes a longer scratch in pieces.
REGION_OVERHEAD_PIXELS = 200  # Setting up a region takes about as long as annealing this many pixels.
MIN_PARALLEL_PIXELS = 25_000  # About twice the cost of starting worker processes.
REGIONS_PER_WORKER = 16  # The number in flight, which bounds memory.
WARMUP_IMAGE_SIZE = 48

# Returns the filled values of one crop, or None if the model declines. It is picklable, and takes the keyword `trace`.
RegionFill = Callable[..., np.ndarray | None]


def solve(
    task: Task,
    *,
    model: str | None,
    steps: int | None,
    t_max: float | None,
    t_min: float | None,
    trace: TraceCallback | None,
    reference: Canvas | None,
    **pixel_options: Any,
) -> None:
    """Fill `task` with `model`. By default, the contour model goes first and another takes the holes it declines."""
    schedule: dict[str, Any] = {"steps": steps, "t_max": t_max, "t_min": t_min}
    model = select_model({"model": model, "reference": reference, **schedule, **pixel_options})
    is_continuous_tone = task.canvas.content == "picture"
    if model == "texture" and not is_continuous_tone:
        raise OptionError(f"model texture is for pictures, not content {task.canvas.content}; use content picture")

    # A noisy drawing and a photograph of objects against the sky are hard to tell apart, so edges still get contours.
    is_photograph = model is None and is_continuous_tone and reference is None and not is_drawing(task.canvas)
    regions = find_fillable_holes(task.hole, "anneal")
    if model in (None, "contour"):
        regions = [piece for region in regions for piece in split_hole(region, MAX_CONTOUR_REGION_SIZE)]
        contour_options = {"force": model == "contour", "needs_edges": is_photograph, **schedule}
        may_need_pixel_model = model is None and not is_photograph
        with compile_in_background(
            warm_up_pixel_model, may_need_pixel_model and can_spawn_workers(task.jobs)
        ) as compiler:
            are_filled = fill_contours(task, regions, reference=reference, trace=trace, **contour_options)
            regions = [region for region, is_filled in zip(regions, are_filled, strict=True) if not is_filled]
            if regions:
                compiler.wait_until_done()
    if not regions:
        return
    if model == "texture" or is_photograph:
        fill_texture(task, regions, trace=trace, features=pixel_options["features"], **schedule)
    else:
        fill_pixels(task, regions, reference=reference, trace=trace, **schedule, **pixel_options)


def fill_contours(
    task: Task,
    regions: Sequence[Region],
    *,
    reference: Canvas | None = None,
    trace: TraceCallback | None = None,
    force: bool = False,
    **options: Any,
) -> list[bool]:
    """Try the contour model on each of `regions`, and return whether it filled each."""
    statistics = estimate_contour_statistics(task.canvas, reference or task.canvas, force) if regions else None
    if statistics is None:
        return [False] * len(regions)

    def prepare_region(region: Region) -> tuple[Crop, RegionFill]:
        crop = task.canvas.crop(region, get_contour_context_margin(region))
        return crop, partial(
            fill_with_contour_model, crop, statistics, task.create_rng(region.box), force=force, **options
        )

    return list(_anneal_regions(task, regions, prepare_region, trace))


def fill_texture(task: Task, regions: Sequence[Region], *, trace: TraceCallback | None = None, **options: Any) -> None:
    """Fill `regions` with the texture model, starting from `task.fill_initial_estimate`."""
    hole = rasterize_regions(regions, task.hole.shape)
    stage_task = replace(task, hole=hole, progress=task.progress.with_weight(0.5))  # Each stage is half of the work.
    assert task.fill_initial_estimate
    task.fill_initial_estimate(stage_task)
    task.canvas.mark_known(Region(task.canvas.box, hole))

    def prepare_region(region: Region) -> tuple[Crop, RegionFill]:
        crop = task.canvas.crop(region, TEXTURE_CONTEXT_MARGIN)
        crop.known[hole[crop.box.slices]] = False  # The initial estimate has no texture to learn from.
        return crop, partial(fill_with_texture_model, crop, task.create_rng(region.box), **options)

    list(_anneal_regions(stage_task, split_into_regions(hole), prepare_region, trace))


def fill_pixels(
    task: Task,
    regions: Sequence[Region],
    *,
    reference: Canvas | None = None,
    trace: TraceCallback | None = None,
    **options: Any,
) -> None:
    """Fill `regions` with the pixel model. `options` are the schedule and the `PIXEL_OPTIONS`."""
    settings = pixel_model.PixelSettings.from_options(**options)
    potential = estimate_potential(reference or task.canvas, settings)

    def prepare_region(region: Region) -> tuple[Crop, RegionFill]:
        piece = read_piece(task.canvas, region, reference, THOROUGH_SEARCH_PLAN.radius_per_thickness)
        return piece.crop, partial(fill_with_pixel_model, piece, potential, settings, task.create_rng(region.box))

    pieces = [piece for region in regions for piece in split_hole(region)]
    list(_anneal_regions(task, pieces, prepare_region, trace))


def _anneal_regions(
    task: Task,
    regions: Sequence[Region],
    prepare_region: Callable[[Region], tuple[Crop, RegionFill]],
    trace: TraceCallback | None,
) -> Iterator[bool]:
    """Anneal and write each region in order, and yield whether it was filled."""
    with _open_executor(task.jobs, regions) as (map_function, batch_size):
        for start in range(0, len(regions), batch_size):
            crops, fills = zip(*map(prepare_region, regions[start : start + batch_size]), strict=True)
            results = map_function(partial(_run_fill, records_trace=trace is not None), fills)
            for crop, (values, trace_rows) in zip(crops, results, strict=True):
                if trace:
                    for row in trace_rows:
                        trace(row)
                if values is not None:
                    task.canvas.write(crop, values)
                    task.progress.advance(int(crop.hole.sum()))
                yield values is not None


@contextmanager
def _open_executor(jobs: int, regions: Sequence[Region]) -> Iterator[tuple[Callable[..., Iterator], int]]:
    """Yield a `map`, and how many regions to give it at once. It uses processes, since simanneal's loop is Python."""
    pixel_counts = [int(region.hole.sum()) for region in regions]
    parallel_work = sum(pixel_counts) - max(pixel_counts) + REGION_OVERHEAD_PIXELS * len(regions)
    if not can_spawn_workers(jobs) or parallel_work <= MIN_PARALLEL_PIXELS:
        yield map, 1
        return
    from loky import ProcessPoolExecutor

    # A pool that outlived the call would be inherited by a forked child, without the threads that serve it.
    with ProcessPoolExecutor(jobs, **get_executor_keywords()) as pool:
        yield pool.map, REGIONS_PER_WORKER * jobs


def _run_fill(fill_region: RegionFill, records_trace: bool) -> tuple[np.ndarray | None, list[dict]]:
    trace_rows: list[dict] = []
    return fill_region(trace=trace_rows.append if records_trace else None), trace_rows


def warm_up_pixel_model() -> None:
    """Fill a small image with the pixel model, which compiles and caches its kernels."""
    y, x = np.indices((WARMUP_IMAGE_SIZE, WARMUP_IMAGE_SIZE)) - WARMUP_IMAGE_SIZE // 2
    hole = np.hypot(y, x) < 3
    canvas = Canvas(Raster(np.dstack([np.float32(y > x)] * 3), hole))
    options = {option.name: option.default for option in OPTIONS}
    options["model"] = "pixel"
    solve(Task(canvas, hole, seed=0, jobs=1, progress=Progress()), **options)
