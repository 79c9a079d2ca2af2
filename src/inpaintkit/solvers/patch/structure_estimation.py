"""Estimation of a hole's large-scale structure, as guidance maps, from a homography composite and completed lines."""

from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.ops.box_filter import apply_box_filter
from inpaintkit.ops.tension_spline import interpolate_tension_spline
from inpaintkit.solvers.patch.edge_tracer import MAX_TRACE_POINT_COUNT, TRACE_STEP_PIXELS
from inpaintkit.solvers.patch.guidance_map import COLOR_PLANES, TEXTURE_PLANES, GuidanceMap
from inpaintkit.solvers.patch.hole_context import ReducedHoleContext
from inpaintkit.solvers.patch.homography_composite import HomographyComposite, build_composite
from inpaintkit.solvers.patch.homography_search import BOUNDARY_BAND_WIDTH_PIXELS, find_homographies
from inpaintkit.solvers.patch.line_completion import complete_lines
from inpaintkit.solvers.patch.solver_context import SolverContext

HALF_WEIGHT_ERROR_FRACTION = 0.38  # The composite has weight 0.5 where its error is this much of the boundary variance.
WARP_VARIANCE_ERROR_WEIGHT = 0.4  # The variance among the warps is added to that error with this weight.
RESULT_WEIGHT_EXPONENT = 1.5  # An uncertain composite has less weight in the result than in the search.
# The result weight also falls where the warp variance exceeds this many boundary errors, to avoid double images.
MAX_WARP_VARIANCE_RATIO = 1.5

# Even an uncertain composite predicts low frequencies better than patches do.
LOW_FREQUENCY_WEIGHT = 0.6
LOW_FREQUENCY_SIGMA_PIXELS = 5
LOW_FREQUENCY_FULL_CONFIDENCE = 0.15  # That weight is reduced in proportion if the composite's mean weight is lower.
TEXTURE_GUIDANCE_WEIGHT = 0.3

# A composite with this many times more, or less, texture than the boundary contains something that does not belong.
MAX_TEXTURE_EXCESS_RATIO = 2.5
MAX_TEXTURE_DEFICIT_RATIO = 2.0
MIN_TEXTURE = 0.01  # Less than this, about half an 8-bit level between adjacent pixels, counts as no texture.
TEXTURE_COMPARISON_WINDOW_SIZE = 9
LINE_PRIORITY_FACTOR = 4  # The smooth fill is not used on a line whose weight is at least the reciprocal of this.

# With lower means over the hole, the synthesis starts from an onion-peel fill instead of the composite.
MIN_INITIAL_CONFIDENCE = 0.12
MIN_INITIAL_VALID_FRACTION = 0.85

SEARCH_PROGRESS_FRACTION = 0.7


class StructureGuidance(NamedTuple):
    """The low-frequency constraints on the synthesis of one hole."""

    initial_map: GuidanceMap | None = None  # The initial fill of the coarsest level.
    maps: tuple[GuidanceMap, ...] = ()  # Each overrides those before it.
    max_color_shift: float = 0  # The largest offset that may be added to the colors of a copied patch.

    def apply_guide(self, guide_map: GuidanceMap) -> "StructureGuidance":
        """Return this guidance with the user's `guide_map` added, and with less weight where it contradicts that."""
        maps = []
        agreement = np.ones(1, np.float32)
        for guidance_map in self.maps:
            if guidance_map.plane_slice != TEXTURE_PLANES:  # A texture map uses the agreement of the map before it.
                agreement = guidance_map.compute_agreement(guide_map)
            maps.append(guidance_map.scale_weights(agreement))
        assert guide_map.result_weight is not None
        # Color shifts would preserve the approximate colors of a sketch, so they are scaled by the guide's fidelity.
        fidelity = float(guide_map.result_weight.max()) if guide_map.weight.any() else 1
        return StructureGuidance(self.initial_map, (*maps, guide_map), self.max_color_shift * fidelity)


class _ValidatedComposite(NamedTuple):
    """A composite whose implausible areas are replaced or disabled. All but `planes` are H×W, from 0 to 1."""

    planes: np.ndarray  # F×H×W
    weight: np.ndarray
    result_weight: np.ndarray
    validity: np.ndarray  # 0 where the composite has no value, or is uncertain and much smoother than the boundary.
    smooth_fill_weight: np.ndarray  # 1 where the composite is replaced by a smooth fill.


def estimate_structure(
    hole_context: ReducedHoleContext, max_color_shift: float, context: SolverContext
) -> StructureGuidance:
    """Return the guidance for the hole of `hole_context`.

    If `max_color_shift` is 0, the maps that would only shift the colors of the result are left out.
    """
    matches = find_homographies(hole_context, context.scale_progress(SEARCH_PROGRESS_FRACTION))
    line_colors, line_weight = _complete_lines_near_hole(hole_context)

    composite_context = context.scale_progress(1 - SEARCH_PROGRESS_FRACTION)
    initial_map = None
    maps: list[GuidanceMap] = []
    if matches is None:
        composite_context.progress.advance(1)
    else:
        composite = build_composite(hole_context, matches, composite_context)
        validated = _validate_composite(hole_context, composite, line_weight)
        initial_map, maps = _create_composite_maps(hole_context, validated, composite.box)

    crop_slices = hole_context.crop_box.slices
    maps.append(GuidanceMap(line_colors[:, *crop_slices], line_weight[crop_slices], None, hole_context.pyramid_level))
    effective_maps = tuple(
        guidance_map
        for guidance_map in maps
        if guidance_map.weight.any() and (guidance_map.guides_search or max_color_shift)
    )
    return StructureGuidance(initial_map, effective_maps, max_color_shift)


def _complete_lines_near_hole(hole_context: ReducedHoleContext) -> tuple[np.ndarray, np.ndarray]:
    """Return the C×H×W colors and the H×W weights of the completed lines, over all of `hole_context`."""
    max_trace_length = int(TRACE_STEP_PIXELS * MAX_TRACE_POINT_COUNT)
    slices = Box.from_mask(hole_context.hole).expand(max_trace_length, hole_context.hole.shape).slices
    colors = hole_context.planes[COLOR_PLANES]
    line_colors = np.zeros_like(colors)
    line_weight = np.zeros_like(colors[0])
    line_colors[:, *slices], line_weight[slices] = complete_lines(
        colors[:, *slices], hole_context.known[slices], hole_context.hole[slices]
    )
    return line_colors, line_weight


def _validate_composite(
    hole_context: ReducedHoleContext, composite: HomographyComposite, line_weight: np.ndarray
) -> _ValidatedComposite:
    """Weight `composite` by its error, and compare its texture with that interpolated from the boundary.

    An uncertain composite must not add objects to a uniform area, or a uniform area such as sky to a textured one.
    """
    error = composite.boundary_error + WARP_VARIANCE_ERROR_WEIGHT * composite.warp_variance
    relative_error = error / (HALF_WEIGHT_ERROR_FRACTION * composite.boundary_variance + 1e-9)
    weight = composite.covered / (1 + relative_error**2)
    relative_warp_variance = composite.warp_variance / (MAX_WARP_VARIANCE_RATIO * composite.boundary_error + 1e-4)
    result_weight = weight**RESULT_WEIGHT_EXPONENT / (1 + relative_warp_variance**2)

    smooth_planes = _interpolate_harmonic(hole_context, composite.box)
    expected_texture = _measure_texture(smooth_planes)
    actual_texture = _measure_texture(composite.planes)
    uniformity = _compare_smoothly(MIN_TEXTURE, expected_texture)
    texture_excess = _compare_smoothly(actual_texture, MAX_TEXTURE_EXCESS_RATIO * expected_texture + MIN_TEXTURE)
    texture_deficit = _compare_smoothly(expected_texture, MAX_TEXTURE_DEFICIT_RATIO * actual_texture + MIN_TEXTURE)
    line_attenuation = (1 - LINE_PRIORITY_FACTOR * line_weight[composite.box.slices]).clip(0)
    smooth_fill_weight = (1 - weight) * np.maximum(uniformity, texture_excess) * line_attenuation
    validity = composite.covered * (1 - (1 - weight) * texture_deficit)

    blend_factor = np.where(composite.covered, smooth_fill_weight, 1)
    return _ValidatedComposite(
        planes=composite.planes + blend_factor * (smooth_planes - composite.planes),
        weight=weight * validity + smooth_fill_weight,
        result_weight=result_weight * validity + smooth_fill_weight * uniformity,
        validity=validity,
        smooth_fill_weight=smooth_fill_weight,
    )


def _create_composite_maps(
    hole_context: ReducedHoleContext, composite: _ValidatedComposite, box: Box
) -> tuple[GuidanceMap | None, list[GuidanceMap]]:
    """Return the initial map, or None if `composite` is too uncertain, and its guidance maps. It covers `box`."""

    def expand_to_crop(array: np.ndarray) -> np.ndarray:
        full_array = np.zeros((*array.shape[:-2], *hole_context.hole.shape), np.float32)
        full_array[..., *box.slices] = array
        return full_array[..., *hole_context.crop_box.slices]

    pyramid_level = hole_context.pyramid_level
    hole = hole_context.hole[box.slices]
    planes = expand_to_crop(composite.planes)
    colors = planes[COLOR_PLANES]
    confidence = float(composite.weight[hole].mean())
    confidence_factor = min(confidence / LOW_FREQUENCY_FULL_CONFIDENCE, 1)
    low_frequency_weight = expand_to_crop(LOW_FREQUENCY_WEIGHT * confidence_factor * composite.validity)
    low_frequency_map = GuidanceMap(
        colors,
        weight=low_frequency_weight,
        result_weight=low_frequency_weight,
        pyramid_level=pyramid_level,
        sigma=LOW_FREQUENCY_SIGMA_PIXELS,
        guides_search=False,
    )
    color_map = GuidanceMap(
        colors, expand_to_crop(composite.weight), expand_to_crop(composite.result_weight), pyramid_level
    )
    maps = [low_frequency_map, color_map]
    initial_map = GuidanceMap(colors, expand_to_crop(hole), None, pyramid_level)

    if pyramid_level == 0:  # The texture features of a reduced context are not comparable with those of the patches.
        initial_map = initial_map._replace(values=planes, plane_slice=slice(None))
        texture_weight = np.maximum(TEXTURE_GUIDANCE_WEIGHT * composite.validity, composite.smooth_fill_weight)
        maps.append(
            GuidanceMap(planes[TEXTURE_PLANES], expand_to_crop(texture_weight), None, 0, plane_slice=TEXTURE_PLANES)
        )

    valid_fraction = np.maximum(composite.validity, composite.smooth_fill_weight)[hole].mean()
    if confidence >= MIN_INITIAL_CONFIDENCE and valid_fraction >= MIN_INITIAL_VALID_FRACTION:
        return initial_map, maps
    return None, maps


def _measure_texture(planes: np.ndarray) -> np.ndarray:
    """Return the local mean of the summed texture features of F×H×W `planes`."""
    return apply_box_filter(planes[TEXTURE_PLANES].sum(axis=0), TEXTURE_COMPARISON_WINDOW_SIZE)


def _compare_smoothly(value: np.ndarray | float, threshold: np.ndarray) -> np.ndarray:
    """Return a smooth form of `value > threshold`, from 0 to 1. Both arguments must be non-negative."""
    ratio = np.minimum(value / (threshold + 1e-6), 100) ** 4
    return ratio / (1 + ratio)


def _interpolate_harmonic(hole_context: ReducedHoleContext, box: Box) -> np.ndarray:
    """Return the F×H×W planes of `hole_context` over `box`, with the unknown pixels filled smoothly."""
    outer_box = box.expand(2, hole_context.hole.shape)
    if not hole_context.known[outer_box.slices].any():
        # The homography search has found known pixels within this distance.
        outer_box = box.expand(BOUNDARY_BAND_WIDTH_PIXELS, hole_context.hole.shape)
    planes = interpolate_tension_spline(
        hole_context.planes[:, *outer_box.slices], hole_context.known[outer_box.slices], tension=1.0, sweeps=3
    )
    return planes[:, *box.get_relative_slices(outer_box)]
