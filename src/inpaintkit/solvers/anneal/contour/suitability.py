"""Tests of whether the contour model suits a hole. Beyond any of these limits, copying patches gives a better fill."""

import numpy as np

from inpaintkit.contours.color_segmentation import UNKNOWN
from inpaintkit.solvers.anneal.contour.contour_model import ContourModel
from inpaintkit.solvers.anneal.contour.edge_endpoints import EdgeEndpoints
from inpaintkit.solvers.anneal.contour.hole_context import ContourContext

MAX_EDGE_COUNT = 20
MAX_THIN_HOLE_THICKNESS = 32  # In pixels.
MAX_THICK_HOLE_EDGE_COUNT = 12  # A thick hole with many edges hides entire shapes.
BASELINE_OUTLINE_COUNT = 10
MAX_OUTLINES_PER_PIXEL = 0.012  # Outlines in excess of the baseline, for each known pixel.
MAX_OUTLIER_FRACTION = 0.1
MIN_MEDIAN_SUPPORT = 7  # In edge points, which are about one pixel apart.
MAX_CONFLICT_COST = 8.0  # Allows one conflict between similar colors.


def is_simple_context(context: ContourContext) -> bool:
    """Return whether `context` consists of a few flat shapes, and not of hatching, lettering or texture."""
    max_edge_count = MAX_THICK_HOLE_EDGE_COUNT if context.gap_thickness > MAX_THIN_HOLE_THICKNESS else MAX_EDGE_COUNT
    known_count = np.count_nonzero(context.segmentation.labels != UNKNOWN)
    outlines_per_pixel = (len(context.outlines.start_indices) - BASELINE_OUTLINE_COUNT) / known_count
    return bool(
        len(context.entering_outlines) <= max_edge_count
        and outlines_per_pixel <= MAX_OUTLINES_PER_PIXEL
        and context.outlier_fraction <= MAX_OUTLIER_FRACTION
    )


def has_unreliable_directions(endpoints: EdgeEndpoints) -> bool:
    """Return whether there are more than two `endpoints`, and most edges turn too near the hole to be extrapolated."""
    return bool(endpoints.endpoint_count > 2 and np.median(endpoints.support) < MIN_MEDIAN_SUPPORT)


def has_label_conflicts(model: ContourModel, state: np.ndarray) -> bool:
    """Return whether clearly different colors meet without an edge in `state`."""
    _, conflict_cost = model.evaluate_state(state)
    return conflict_cost > MAX_CONFLICT_COST
