"""Coarse-to-fine synthesis of one hole: the loop over pyramid levels and its schedule."""

import math
from typing import NamedTuple

import numpy as np

from inpaintkit.contours.line_art_detection import is_drawing
from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Canvas, Crop
from inpaintkit.core.tiling import get_grid_tiles
from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.runtime.threads import map_in_threads
from inpaintkit.solvers.patch.guidance_map import GuidanceMap
from inpaintkit.solvers.patch.hole_context import ReducedHoleContext, get_structure_level
from inpaintkit.solvers.patch.patchmatch import TEXTURE_FEATURE_COUNT, PatchMatchParameters, PatchSource
from inpaintkit.solvers.patch.pyramid import (
    DISSIMILARITY_LEVEL_OFFSET,
    SATURATION_GAIN,
    Exemplar,
    ExemplarLevel,
    downsample_hole,
    scale_saturation,
)
from inpaintkit.solvers.patch.solver_context import SolverContext
from inpaintkit.solvers.patch.structure_estimation import StructureGuidance, estimate_structure
from inpaintkit.solvers.patch.synthesis import LevelSynthesis

MAX_COARSEST_THICKNESS_PATCHES = 3.0  # The pyramid ends where the hole is at most this many patch sizes thick.
MIN_SOURCE_PATCH_COUNT = 64  # A level with fewer valid source patches is too coarse.
MIN_STRUCTURE_THICKNESS_PIXELS = 15  # A patch almost spans a thinner hole, so that needs no structure estimation.

# An iteration is one search and one vote. The finest level comes first, and all coarser levels use the last entry.
ITERATION_COUNTS = (2, 4, 6)
SEARCH_RADII_PIXELS = (16, 96, 64)
DISTANCE_PENALTY_PER_PIXEL = 0.014  # At full resolution.
# Voting blurs the target, and a blurred target matches flat patches, so it gets an unsharp mask before each search.
UNSHARP_AMOUNT = 0.55
VOTE_SIGMA_PATCHES = 1.0
FINAL_VOTE_SIGMA_PATCHES = 0.25  # A narrow window in the last vote keeps the texture sharp.
MAX_COLOR_SHIFT = 0.2  # The offset by which a patch may be adapted to its target, except in a drawing or class map.

# The spacing of target patches depends on the number of hole pixels at the level.
DEFAULT_STRIDE = 2
DENSE_STRIDE = 1
DENSE_STRIDE_MAX_PIXEL_COUNT = 2500  # Only at the levels that use the last entry of `ITERATION_COUNTS`.
SPARSE_STRIDE = 4
SPARSE_STRIDE_MIN_PIXEL_COUNT = 200_000

# A level at which the hole's box has a larger area is refined in parallel tiles, which are cross-faded.
MAX_UNTILED_BOX_AREA = 576**2
MAX_TILE_SIZE_PIXELS = 320
CROSSFADE_PIXELS = 32
COARSE_RESULT_SIGMA_PIXELS = 0.7  # The blur of a thick hole's coarse result, as a guidance map for the finer levels.

ONION_PEEL_RUN_COUNT = 3
ONION_PEEL_ITERATION_COUNT = 3
# With few source patches the pyramid ends early. If the coarsest hole is then this large, it gets only one run.
SINGLE_RUN_MIN_PIXEL_COUNT = 10_000

STRUCTURE_PROGRESS_FRACTION = 0.5  # Of the hole's progress, if the structure is estimated at full resolution.
INITIALIZATION_PROGRESS_FRACTION = 0.5  # Of the coarsest level's progress.


class SynthesisStage(NamedTuple):
    """The inputs and the schedule of the synthesis at one pyramid level."""

    level: ExemplarLevel
    hole: np.ndarray  # The hole mask of the crop, at this level.
    source: PatchSource
    parameters: PatchMatchParameters

    @property
    def schedule_index(self) -> int:
        """The index into `ITERATION_COUNTS` and `SEARCH_RADII_PIXELS`."""
        return min(self.level.number, len(ITERATION_COUNTS) - 1)

    @property
    def relative_cost(self) -> float:
        """The estimated running time, in iterations at full resolution."""
        return ITERATION_COUNTS[self.schedule_index] / 4**self.level.number


def synthesize_hole(
    canvas: Canvas,
    crop: Crop,
    exemplars: list[Exemplar],
    guide_map: GuidanceMap | None,
    patch_size: int,
    thickness: int,
    context: SolverContext,
) -> None:
    """Fill `crop.hole`, which is `thickness` pixels thick, in `crop.values`.

    Patches are copied from `exemplars`, of which the first must be the crop itself.
    """
    is_user_guided = len(exemplars) > 1 or guide_map is not None
    stages = _create_stages(crop.hole, exemplars, patch_size, thickness, is_user_guided, context)

    max_color_shift = 0 if canvas.content == "classes" or is_drawing(canvas) else MAX_COLOR_SHIFT
    guidance = StructureGuidance(max_color_shift=max_color_shift)
    if len(exemplars) == 1 and thickness >= MIN_STRUCTURE_THICKNESS_PIXELS:
        hole_context = ReducedHoleContext.from_crop(canvas, crop, stages[-1].level, thickness)
        structure_fraction = STRUCTURE_PROGRESS_FRACTION / 4**hole_context.pyramid_level
        guidance = estimate_structure(hole_context, max_color_shift, context.scale_progress(structure_fraction))
        context = context.scale_progress(1 - structure_fraction)
    if guide_map is not None:
        guidance = guidance.apply_guide(guide_map)

    hole_box = Box.from_mask(crop.hole)
    context = context.scale_progress(1 / sum(stage.relative_cost for stage in stages))
    structure_level = get_structure_level(thickness)
    coarse_stages = [stage for stage in stages if stage.level.number >= structure_level] or stages[:1]
    synthesis = _run_stages(coarse_stages, None, guidance, hole_box, context)

    fine_stages = stages[len(coarse_stages) :]
    if fine_stages:
        coarse_result = _convert_to_guidance_map(synthesis, coarse_stages[-1])
        guidance = StructureGuidance(maps=(coarse_result,), max_color_shift=guidance.max_color_shift)
    untiled_stages = [stage for stage in fine_stages if hole_box.area <= MAX_UNTILED_BOX_AREA * 4**stage.level.number]
    synthesis = _run_stages(untiled_stages, synthesis, guidance, hole_box, context)

    tiled_stages = fine_stages[len(untiled_stages) :]
    if tiled_stages:
        _run_stages_in_tiles(crop, tiled_stages, synthesis, guidance, context)
    else:
        crop.values[:, *synthesis.box.slices] = _finalize_colors(synthesis, context)


def _create_stages(
    hole: np.ndarray,
    exemplars: list[Exemplar],
    patch_size: int,
    thickness: int,
    is_user_guided: bool,
    context: SolverContext,
) -> list[SynthesisStage]:
    """Build the pyramid and return its stages, coarsest first. `patch_size` is reduced until a source patch fits."""
    max_level_number = max(math.ceil(math.log2(thickness / (MAX_COARSEST_THICKNESS_PATCHES * patch_size))), 0)
    level = ExemplarLevel.from_exemplars(exemplars, 2**max_level_number, context.check_cancellation)
    patch_size = min(patch_size, *hole.shape)
    valid_patches, has_unknown_pixels = level.find_valid_patches(patch_size)
    while not valid_patches.any():
        patch_size -= 1
        valid_patches, has_unknown_pixels = level.find_valid_patches(patch_size)

    pyramid = [(level, hole, level.create_source(valid_patches, has_unknown_pixels, context.check_cancellation))]
    for _ in range(max_level_number):
        context.check_cancellation()
        level = level.downsample_2x()
        hole = downsample_hole(hole)
        if min(hole.shape) < patch_size:
            break
        valid_patches, has_unknown_pixels = level.find_valid_patches(patch_size)
        if np.count_nonzero(valid_patches) < MIN_SOURCE_PATCH_COUNT:
            break
        source = level.create_source(valid_patches, has_unknown_pixels, context.check_cancellation)
        pyramid.append((level, hole, source))

    # Keep only one copy of each large level in memory.
    for index, (level, hole, source) in enumerate(pyramid[: get_structure_level(thickness)]):
        pyramid[index] = (level._replace(planes=source.image.planes), hole, source)

    coarsest_level, coarsest_hole, _ = pyramid[-1]
    dissimilarity = coarsest_level.compute_boundary_dissimilarity(coarsest_hole, patch_size)
    if is_user_guided:
        dissimilarity[:] = 0  # The user has chosen what to copy, and it need not resemble the boundary.

    stages = []
    for level, hole, source in reversed(pyramid):
        parameters = PatchMatchParameters(
            patch_size=patch_size,
            distance_penalty=DISTANCE_PENALTY_PER_PIXEL * 2**level.number,
            dissimilarity=dissimilarity,
            dissimilarity_level=DISSIMILARITY_LEVEL_OFFSET + coarsest_level.number - level.number,
        )
        stages.append(SynthesisStage(level, hole, source, parameters))
    return stages


def _run_stages(
    stages: list[SynthesisStage],
    coarser: LevelSynthesis | None,
    guidance: StructureGuidance,
    box: Box,
    context: SolverContext,
) -> LevelSynthesis:
    """Synthesize `box`, in full-resolution crop coordinates, at each of `stages`, and return the finest synthesis.

    `coarser` is the synthesis of the level above the first stage, or None if that stage is the coarsest.
    """
    for stage in stages:
        coarser = _run_stage(stage, coarser, guidance, box, context.scale_progress(stage.relative_cost))
    assert coarser is not None
    return coarser


def _run_stage(
    stage: SynthesisStage, coarser: LevelSynthesis | None, guidance: StructureGuidance, box: Box, context: SolverContext
) -> LevelSynthesis:
    """Initialize the synthesis of one level, then alternate between search and vote."""
    level = stage.level
    scale = 2**level.number
    window = Box(box.top // scale, box.left // scale, divide_ceil(box.bottom, scale), divide_ceil(box.right, scale))
    hole_pixel_count = int(np.count_nonzero(stage.hole))
    stride = _choose_stride(stage, hole_pixel_count)
    synthesis = LevelSynthesis(level, stage.source, stage.hole, window, stride, stage.parameters, guidance.maps)
    context.check_cancellation()

    if coarser is not None:
        synthesis.initialize_from_coarser_level(coarser, guidance.max_color_shift)
    else:
        initial_context = context.scale_progress(INITIALIZATION_PROGRESS_FRACTION)
        if guidance.initial_map is not None:
            initial_map = guidance.initial_map.crop_to_level(synthesis.box, level.number)
            synthesis.initialize_from_guidance_map(initial_map, initial_context)
        else:
            run_count = ONION_PEEL_RUN_COUNT if hole_pixel_count < SINGLE_RUN_MIN_PIXEL_COUNT else 1
            _initialize_from_consensus(synthesis, run_count, initial_context)

    iteration_count = ITERATION_COUNTS[stage.schedule_index]
    remaining_fraction = 1 if coarser is not None else 1 - INITIALIZATION_PROGRESS_FRACTION
    iteration_context = context.scale_progress(remaining_fraction / iteration_count)
    for iteration in range(iteration_count):
        context.check_cancellation()
        synthesis.apply_guidance(UNSHARP_AMOUNT)
        synthesis.search_matches(iteration_context, SEARCH_RADII_PIXELS[stage.schedule_index])
        is_final_vote = level.number == 0 and iteration == iteration_count - 1
        relative_sigma = FINAL_VOTE_SIGMA_PATCHES if is_final_vote else VOTE_SIGMA_PATCHES
        synthesis.vote_pixels(relative_sigma, max_color_shift=guidance.max_color_shift)
    return synthesis


def _choose_stride(stage: SynthesisStage, hole_pixel_count: int) -> int:
    is_coarse = stage.schedule_index == len(ITERATION_COUNTS) - 1
    if is_coarse and hole_pixel_count < DENSE_STRIDE_MAX_PIXEL_COUNT:
        return DENSE_STRIDE
    return DEFAULT_STRIDE if hole_pixel_count < SPARSE_STRIDE_MIN_PIXEL_COUNT else SPARSE_STRIDE


def _initialize_from_consensus(synthesis: LevelSynthesis, run_count: int, context: SolverContext) -> None:
    """Initialize `synthesis` with the mean of `run_count` onion-peel fills, because one can copy the wrong object."""
    search_count = (run_count + 1) * ONION_PEEL_ITERATION_COUNT
    context = context.scale_progress(1 / (run_count + search_count))
    search_radius = SEARCH_RADII_PIXELS[-1]
    target_sum = np.zeros_like(synthesis.target.data)
    for _ in range(run_count):
        synthesis.initialize_by_onion_peel(context)
        for _ in range(ONION_PEEL_ITERATION_COUNT):
            synthesis.search_matches(context, search_radius)
            synthesis.vote_pixels(VOTE_SIGMA_PATCHES)
            synthesis.apply_guidance()
        target_sum += synthesis.target.data
    synthesis.target.data[:] = target_sum / run_count
    for _ in range(ONION_PEEL_ITERATION_COUNT):
        synthesis.search_matches(context, search_radius)


def _convert_to_guidance_map(synthesis: LevelSynthesis, stage: SynthesisStage) -> GuidanceMap:
    """Finish the colors of `synthesis` in place, and return them as a guidance map for the finer levels.

    In a thick hole, the patches of those levels are too small to repair seams or to preserve low frequencies.
    """
    synthesis.correct_seam()
    result_colors = synthesis.get_result_colors()
    synthesis.target.planes[:-TEXTURE_FEATURE_COUNT] = result_colors
    level_colors = np.zeros((len(result_colors), *stage.hole.shape), np.float32)
    level_colors[:, *synthesis.box.slices] = result_colors
    weight = stage.hole.astype(np.float32)
    return GuidanceMap(level_colors, weight, weight, stage.level.number, COARSE_RESULT_SIGMA_PIXELS)


def _run_stages_in_tiles(
    crop: Crop,
    stages: list[SynthesisStage],
    coarser: LevelSynthesis,
    guidance: StructureGuidance,
    context: SolverContext,
) -> None:
    """Run the last `stages` on overlapping tiles in parallel, and cross-fade the results into `crop.values`."""
    hole_box = Box.from_mask(crop.hole)
    tiles = _get_overlapping_tiles(crop.hole, hole_box)
    tile_rngs = dict(zip(tiles, context.rng.spawn(len(tiles)), strict=True))

    def synthesize_tile(tile: Box) -> np.ndarray:
        tile_context = context.scale_progress(1 / len(tiles))._replace(rng=tile_rngs[tile])
        synthesis = _run_stages(stages, coarser, guidance, tile, tile_context)
        return _finalize_colors(synthesis, tile_context)[:, *tile.get_relative_slices(synthesis.box)]

    for tile, tile_colors in zip(tiles, map_in_threads(synthesize_tile, tiles, context.jobs), strict=True):
        height, width = tile.shape
        row_weights = _create_fade_in(height) if tile.top > hole_box.top else np.ones(height)
        column_weights = _create_fade_in(width) if tile.left > hole_box.left else np.ones(width)
        destination = crop.values[:, *tile.slices]
        destination += np.outer(row_weights, column_weights) * (tile_colors - destination)


def _get_overlapping_tiles(hole: np.ndarray, hole_box: Box) -> list[Box]:
    """Return the tiles of `hole_box` that contain hole pixels. They overlap by `CROSSFADE_PIXELS`."""
    # Divide the box evenly, so that the last tile is not much narrower than the others.
    height, width = hole_box.shape
    tile_height = divide_ceil(height, divide_ceil(height, MAX_TILE_SIZE_PIXELS))
    tile_width = divide_ceil(width, divide_ceil(width, MAX_TILE_SIZE_PIXELS))
    tiles = [
        tile.translate(*hole_box.origin).expand(CROSSFADE_PIXELS // 2, hole.shape)
        for tile in get_grid_tiles(hole_box.shape, tile_height, tile_width)
    ]
    return [tile for tile in tiles if hole[tile.slices].any()]


def _create_fade_in(length: int) -> np.ndarray:
    """Return `length` weights that rise linearly to 1 over the first `CROSSFADE_PIXELS`."""
    return np.minimum(np.arange(1, length + 1) / CROSSFADE_PIXELS, 1)


def _finalize_colors(synthesis: LevelSynthesis, context: SolverContext) -> np.ndarray:
    """Return the C×H×W output of a full-resolution `synthesis`, with the saturation of the input image."""
    synthesis.correct_seam()
    context.check_cancellation()
    colors = synthesis.sharpen_texture(synthesis.get_result_colors())
    return scale_saturation(colors, 1 / SATURATION_GAIN)
