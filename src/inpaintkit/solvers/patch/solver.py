"""Partition the holes into regions, select their exemplars, and fill them in an order that leaves no seams."""

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Canvas
from inpaintkit.core.guide_image import GuideImage
from inpaintkit.core.regions import (
    MAX_COMPACT_AREA_RATIO,
    Region,
    find_components,
    group_nonadjacent_regions,
    measure_thickness,
    rasterize_regions,
    split_into_regions,
)
from inpaintkit.errors import InputError
from inpaintkit.runtime.blas_threads import limit_blas_threads
from inpaintkit.solvers.patch.alpha_edges import sharpen_alpha_edges
from inpaintkit.solvers.patch.coarse_to_fine import synthesize_hole
from inpaintkit.solvers.patch.guidance_map import GuidanceMap
from inpaintkit.solvers.patch.pyramid import Exemplar
from inpaintkit.solvers.patch.solver_context import SolverContext
from inpaintkit.solvers.task import Task

# Patches are copied from a margin around the hole, which is the larger of these two.
MIN_SOURCE_MARGIN_PIXELS = 192
SOURCE_MARGIN_THICKNESS_FRACTION = 0.6

# An object is a connected component of the hole that is filled at once, and never split into tiles.
MIN_OBJECT_PIXEL_COUNT = 1000
MAX_OBJECT_BOX_AREA = 1200**2  # An object's box may be larger only if the hole is dense in it.
MAX_OBJECT_GAP_PIXELS = 16  # Holes that are this close belong to one object.

# A tile is synthesized this far into its neighbors, so that its edge is consistent with the image beyond it.
TILE_OVERLAP_PIXELS = 48
# A region with a larger box is filled on the calling thread, because only that thread receives Ctrl-C.
MAX_WORKER_BOX_AREA = 512**2


@limit_blas_threads()
def solve(
    task: Task, *, patch_size: int, source: np.ndarray | None, reference: Canvas | None, guide: GuideImage | None
) -> None:
    """Fill `task.hole` in `task.canvas` with patches of `patch_size`×`patch_size` pixels.

    Patches come from the H×W `source` mask if it is given, else from around each hole, and also from `reference`.
    `guide` sets the low-frequency content of the fill.
    """
    canvas = task.canvas
    extra_exemplars = _read_extra_exemplars(canvas, source, reference)

    def solve_region(region: Region) -> None:
        expanded_region = _add_overlap(task, region)
        thickness = measure_thickness(expanded_region)
        crop = canvas.crop(
            expanded_region, max(MIN_SOURCE_MARGIN_PIXELS, int(SOURCE_MARGIN_THICKNESS_FRACTION * thickness))
        )
        local_exemplar = Exemplar(crop.values, crop.known, allowed=np.full(crop.known.shape, source is None))
        guide_map = GuidanceMap.from_guide(guide, crop, canvas.normalization, thickness) if guide else None
        progress = task.progress.with_weight(int(region.hole.sum()))
        context = SolverContext(task.create_rng(region.box), task.jobs, progress)
        synthesize_hole(canvas, crop, [local_exemplar, *extra_exemplars], guide_map, patch_size, thickness, context)
        if canvas.normalization.opaque_alpha:
            sharpen_alpha_edges(crop, canvas.normalization)
        # Write the region without its overlap.
        crop.hole[:] = False
        crop.hole[region.box.get_relative_slices(crop.box)] = region.hole
        canvas.write(crop, crop.values)

    # The regions of one hole must continue each other, so each group treats the earlier groups as known pixels.
    for group in group_nonadjacent_regions(_partition_hole(task.hole)):
        task.solve_regions(solve_region, [region for region in group if region.hole.size <= MAX_WORKER_BOX_AREA])
        for region in group:
            if region.hole.size > MAX_WORKER_BOX_AREA:
                solve_region(region)
        for region in group:
            canvas.mark_known(region)


def _read_extra_exemplars(canvas: Canvas, source: np.ndarray | None, reference: Canvas | None) -> list[Exemplar]:
    """Return the exemplars that all regions use: the bounding box of the `source` mask, and the `reference` image."""
    exemplars = []
    if source is not None and source.any():
        source_box = Box.from_mask(source)
        values, known = canvas.read_window(source_box)
        exemplars.append(Exemplar(values, known, allowed=source[source_box.slices]))
    if reference is not None:
        values, known = reference.read_window(reference.box)
        exemplars.append(Exemplar(values, known, allowed=known))
    if source is not None and not any((exemplar.known & exemplar.allowed).any() for exemplar in exemplars):
        raise InputError(
            f"the source mask selects {np.count_nonzero(source)} pixels and none is known, so there is "
            "nothing to copy from; select pixels outside the holes"
        )
    return exemplars


def _partition_hole(hole: np.ndarray) -> list[Region]:
    """Return one region for each object in `hole`, including its thin protrusions, and tiles for the remainder."""
    tiles = split_into_regions(hole)
    if len(tiles) == 1:
        return tiles
    objects = [component for component in find_components(hole, MAX_OBJECT_GAP_PIXELS) if _is_object(component)]
    if not objects:
        return tiles
    remaining_hole = hole & ~rasterize_regions(objects, hole.shape)
    if not remaining_hole.any():
        return objects
    return objects + split_into_regions(remaining_hole)


def _is_object(component: Region) -> bool:
    pixel_count = int(np.count_nonzero(component.hole))
    max_box_area = max(MAX_OBJECT_BOX_AREA, MAX_COMPACT_AREA_RATIO * pixel_count)
    return pixel_count >= MIN_OBJECT_PIXEL_COUNT and component.hole.size <= max_box_area


def _add_overlap(task: Task, region: Region) -> Region:
    """Return `region` with the unfilled hole pixels within `TILE_OVERLAP_PIXELS` of its box."""
    box = region.box.expand(TILE_OVERLAP_PIXELS, task.hole.shape)
    _, known = task.canvas.read_window(box)
    return Region.from_mask(task.hole[box.slices] & ~known, box.top, box.left)
