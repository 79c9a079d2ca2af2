"""The contour model: complete the edges that enter a hole, with curves whose turning angles are typical of the image.

The stages are `hole_context` (color labels and outlines), `edge_endpoints`, `curve_candidates`, `contour_model`
(annealing) and `render`. `suitability` decides whether the model applies to a hole.

A point or a direction is the complex number x + iy. "Left" of a direction d is the side of i·d. Costs are in nats.
"""

import numpy as np

from inpaintkit.contours.line_art_detection import is_possible_drawing
from inpaintkit.core.canvas import Canvas, Crop
from inpaintkit.core.regions import Region
from inpaintkit.solvers.anneal.contour.contour_model import ContourModel
from inpaintkit.solvers.anneal.contour.contour_statistics import ContourStatistics, measure_contour_statistics
from inpaintkit.solvers.anneal.contour.curve_candidates import generate_curve_candidates
from inpaintkit.solvers.anneal.contour.edge_endpoints import fit_edge_endpoints
from inpaintkit.solvers.anneal.contour.hole_context import analyze_hole_context, find_uniform_boundary_color
from inpaintkit.solvers.anneal.contour.render import NO_SEGMENTS, extract_visible_segments, render_hole
from inpaintkit.solvers.anneal.contour.suitability import (
    has_label_conflicts,
    has_unreliable_directions,
    is_simple_context,
)
from inpaintkit.solvers.anneal.simanneal_adapter import TraceCallback, draw_seed, run_annealing

MARGIN_TO_HOLE_SIZE_RATIO = 7
MIN_MARGIN_PIXELS = 16
MAX_MARGIN_PIXELS = 52
MAX_ENDPOINT_COUNT = 40  # Only `force` admits more edges. Those of the lowest contrast are then ignored.


def estimate_contour_statistics(canvas: Canvas, source_canvas: Canvas, force: bool = False) -> ContourStatistics | None:
    """Return the statistics for filling `canvas`, with the turning angles of `source_canvas`.

    Return None if `canvas` is not a flat drawing, unless `force` is true.
    """
    if force or is_possible_drawing(canvas):
        return measure_contour_statistics(canvas, source_canvas)
    return None


def get_contour_context_margin(region: Region) -> int:
    """Return the width in pixels of the context that `fill_with_contour_model` needs around `region`."""
    return min(max(MARGIN_TO_HOLE_SIZE_RATIO * max(region.box.shape), MIN_MARGIN_PIXELS), MAX_MARGIN_PIXELS)


def fill_with_contour_model(
    crop: Crop,
    statistics: ContourStatistics,
    rng: np.random.Generator,
    steps: int | None = None,
    t_max: float | None = None,
    t_min: float | None = None,
    trace: TraceCallback | None = None,
    force: bool = False,
    needs_edges: bool = False,
) -> np.ndarray | None:
    """Return the C×H×W values of `crop` with its hole filled, or None if the model does not suit the hole.

    `steps`, `t_max` and `t_min` override the default schedule. `force` skips the tests in `suitability`. With
    `needs_edges`, the result is also None if no edge enters the hole, unless its boundary has a single color.
    """
    boundary_color = find_uniform_boundary_color(crop)
    if boundary_color is not None:  # True of most specks on a drawing, which need no annealing.
        return np.where(crop.hole, boundary_color[:, None, None], crop.values)

    context = analyze_hole_context(crop, statistics)
    has_edges = len(context.entering_outlines) > 0
    if not force and not is_simple_context(context):
        return None
    if needs_edges and not has_edges:
        return None

    segments = NO_SEGMENTS
    if has_edges:
        endpoints = fit_edge_endpoints(context, MAX_ENDPOINT_COUNT)
        if not force and has_unreliable_directions(endpoints):
            return None
        candidates = generate_curve_candidates(endpoints, context, statistics.angle_pair_costs)
        model = ContourModel(candidates, endpoints.side_labels, context, rng)
        schedule = model.create_default_schedule().with_overrides(steps, t_max, t_min)
        initial_state = model.create_initial_state()
        best_state, _ = run_annealing(model, initial_state, schedule, draw_seed(rng), trace)
        if not force and has_label_conflicts(model, best_state):
            return None
        segments = extract_visible_segments(model, best_state)

    values = crop.values.copy()
    values[:, crop.hole] = render_hole(crop, context, segments)
    return values
