"""The `fmm` method: Telea's fast marching (2004).

The algorithm is in `ops.fast_marching`, because other methods use its result as their initial fill.
"""

import numpy as np

from inpaintkit.core.regions import Region, split_into_regions
from inpaintkit.ops.fast_marching import inpaint_telea
from inpaintkit.ops.morphology import erode_square
from inpaintkit.solvers.task import Task

# Added to `radius`, so that the fills on both sides of a tile border agree.
CONTEXT_MARGIN_PIXELS = 16
# Values drift sideways as the front advances, so a tile border that crosses a thick hole needs a wider margin.
THICK_HOLE_CONTEXT_MARGIN_PIXELS = 64
MIN_THICK_HOLE_WIDTH_PIXELS = 7


def solve(task: Task, *, radius: int) -> None:
    """Fill the holes of `task` by fast marching, from the pixels within `radius` of each hole pixel."""

    def solve_region(region: Region) -> None:
        crop = task.canvas.crop(region, radius + CONTEXT_MARGIN_PIXELS)
        unknown_outside_region = ~crop.known & ~crop.hole
        if unknown_outside_region.any() and erode_square(unknown_outside_region, MIN_THICK_HOLE_WIDTH_PIXELS).any():
            crop = task.canvas.crop(region, radius + THICK_HOLE_CONTEXT_MARGIN_PIXELS + region.halo)
        task.canvas.write(crop, inpaint_telea(crop.values, crop.known, radius))
        task.progress.advance(np.count_nonzero(region.hole))

    task.solve_regions(solve_region, split_into_regions(task.hole))
