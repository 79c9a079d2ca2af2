"""Estimation of the position, tangent and curvature of each edge at the point where it enters a hole."""

from typing import NamedTuple

import numpy as np

from inpaintkit.contours.boundary_tracer import Outlines
from inpaintkit.solvers.anneal.contour.arc_fitting import fit_arcs
from inpaintkit.solvers.anneal.contour.arcs import Arcs, normalize_vectors
from inpaintkit.solvers.anneal.contour.hole_context import ContourContext

# The support of a fit is the number of edge points that it uses. Each of these is tried.
SUPPORT_SIZES = np.array([2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, 64])
MAX_SUPPORT = SUPPORT_SIZES[-1]
MAX_UNCHECKED_SUPPORT = 3  # A fit to so few points is accepted whatever its residual.
MIN_CIRCLE_SUPPORT = 6
CIRCLE_HEADING_POINT_INDEX = 6  # The chord to this edge point is the initial heading of a circle fit.
HEADING_BIAS = 1e-3  # The weight of the outline's first direction, which decides where that chord has length 0.

# The largest distance of a traced point from the true edge, in pixels.
HARD_EDGE_TOLERANCE = 0.6
ANTIALIASED_EDGE_TOLERANCE = 0.16
MAX_RESIDUAL_PENALTY = 1.0  # The score of a fit is the log of its support, minus up to this for its residual.
LINE_SCORE_BONUS = 0.4  # A line is a simpler model than a circle.


class EdgeEndpoints(NamedTuple):
    """The N points at which edges enter a gap."""

    edge_points: np.ndarray  # N×T points of known edge, leading away from the gap. The last is repeated as padding.
    side_labels: np.ndarray  # N×2: the color labels on the left and on the right, looking into the gap.
    line_fit: Arcs  # The straight continuation into the gap.
    best_fit: Arcs  # The same, or a circle where that fits much more of the edge.
    support: np.ndarray  # The number of `edge_points` that `best_fit` uses.
    relative_residual: np.ndarray  # The largest residual of `best_fit`, as a fraction of `residual_tolerance`.
    has_hard_edges: bool

    @property
    def endpoint_count(self) -> int:
        """The number of endpoints, N."""
        return len(self.edge_points)

    @property
    def residual_tolerance(self) -> float:
        """The largest residual of an acceptable fit, in pixels."""
        return _get_residual_tolerance(self.has_hard_edges)


class _EdgeFits(NamedTuple):
    arcs: Arcs
    support: np.ndarray
    relative_residual: np.ndarray


def fit_edge_endpoints(context: ContourContext, max_count: int) -> EdgeEndpoints:
    """Fit a line or a circle to each edge that enters `context.gap`, or to the `max_count` of highest contrast."""
    outline_indices, side_labels = _select_strongest_edges(context, max_count)
    edge_points, point_counts = _gather_edge_points(context.outlines, outline_indices)
    outward_directions = _get_initial_directions(context.outlines, outline_indices, context.gap.shape[1])
    has_hard_edges = not context.edge_width

    lines = _fit_best_support(edge_points, point_counts, outward_directions, has_hard_edges, is_curved=False)
    circles = _fit_best_support(edge_points, point_counts, outward_directions, has_hard_edges, is_curved=True)
    best = _select_line_or_circle(lines, circles)

    # Of the two outlines of an edge, the one with the longer fits is smoother, and predicts the edge better.
    smoother_outline = (best.support + lines.support).argmax(axis=0)
    selection = (smoother_outline, np.arange(len(outline_indices)))
    return EdgeEndpoints(
        edge_points[selection],
        side_labels,
        line_fit=lines.arcs.select_subset(selection).reverse_direction(),
        best_fit=best.arcs.select_subset(selection).reverse_direction(),
        support=best.support[selection],
        relative_residual=best.relative_residual[selection],
        has_hard_edges=has_hard_edges,
    )


def _get_residual_tolerance(has_hard_edges: bool) -> float:
    return HARD_EDGE_TOLERANCE if has_hard_edges else ANTIALIASED_EDGE_TOLERANCE


def _select_strongest_edges(context: ContourContext, max_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of at most `max_count` entering outlines, by decreasing contrast, and their side labels."""
    outlines = context.outlines
    # An outline leads away from the gap, so its left and right are swapped.
    side_pixels = outlines.pixel_pairs[outlines.start_indices[context.entering_outlines], ::-1]
    side_labels = context.segmentation.labels.ravel()[side_pixels].astype(np.int64)
    contrasts = np.abs(np.diff(context.segmentation.colors[side_labels], axis=1)).max(axis=(1, 2))
    strongest = np.argsort(-contrasts, kind="stable")[:max_count]
    return context.entering_outlines[strongest], side_labels[strongest]


def _gather_edge_points(outlines: Outlines, outline_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return 2×N×T points that lead away from the gap along N edges, and the 2×N point counts of their outlines.

    An edge belongs to the outlines of both its labels, which separate at the first junction. One of them starts at
    the gap and is in `outline_indices`. Its twin ends at the gap, and is read backwards.
    """
    starts = outlines.start_indices[:-1]
    lengths = np.diff(outlines.start_indices)
    lasts = starts + lengths - 1
    outline_by_last_pixels = {tuple(outlines.pixel_pairs[lasts[index]]): index for index in range(outlines.open_count)}
    twin_indices = np.array(
        [outline_by_last_pixels[tuple(outlines.pixel_pairs[starts[index], ::-1])] for index in outline_indices], int
    )
    point_counts = lengths[np.array([outline_indices, twin_indices])]
    offsets = np.minimum(np.arange(MAX_SUPPORT), point_counts[..., None] - 1)
    point_indices = np.array([starts[outline_indices, None] + offsets[0], lasts[twin_indices, None] - offsets[1]])
    return outlines.points[point_indices], point_counts


def _get_initial_directions(outlines: Outlines, outline_indices: np.ndarray, crop_width: int) -> np.ndarray:
    """Return the axis-aligned unit vector along which each of the outlines in `outline_indices` starts."""
    rows, columns = np.divmod(outlines.pixel_pairs[outlines.start_indices[outline_indices]], crop_width)
    left_to_right = (np.diff(columns) + 1j * np.diff(rows)).ravel()
    return 1j * left_to_right


def _fit_best_support(
    edge_points: np.ndarray,
    point_counts: np.ndarray,
    outward_directions: np.ndarray,
    has_hard_edges: bool,
    is_curved: bool,
) -> _EdgeFits:
    """Fit a circle or a line to each row of the 2×N×T `edge_points`, with the support that scores best."""
    supports = np.minimum(SUPPORT_SIZES, point_counts[..., None])
    chord_end_indices = np.minimum(supports - 1, CIRCLE_HEADING_POINT_INDEX if is_curved else MAX_SUPPORT)
    chords = np.take_along_axis(edge_points, chord_end_indices, -1) - edge_points[..., :1]
    headings = normalize_vectors(chords + HEADING_BIAS * outward_directions[:, None])
    point_mask = np.arange(MAX_SUPPORT) < supports[..., None]
    arcs, residuals = fit_arcs(edge_points[..., None, :], point_mask, headings, is_curved, has_hard_edges)
    relative_residuals = residuals / _get_residual_tolerance(has_hard_edges)

    is_close = (relative_residuals < 1) | (SUPPORT_SIZES <= MAX_UNCHECKED_SUPPORT)
    is_acceptable = np.logical_and.accumulate(is_close, axis=-1)  # All shorter fits must be close too.
    scores = np.where(is_acceptable, _score_fits(supports, relative_residuals), -np.inf)
    selection = (*np.indices(point_counts.shape), scores.argmax(axis=-1))
    return _EdgeFits(arcs.select_subset(selection), supports[selection], relative_residuals[selection])


def _select_line_or_circle(lines: _EdgeFits, circles: _EdgeFits) -> _EdgeFits:
    """Return each of `lines`, or the corresponding one of `circles` where that is clearly better."""
    line_scores = _score_fits(lines.support, lines.relative_residual)
    circle_scores = _score_fits(circles.support, circles.relative_residual)
    is_straight = (circle_scores - line_scores <= LINE_SCORE_BONUS) | (circles.support < MIN_CIRCLE_SUPPORT)
    return _EdgeFits(
        lines.arcs.keep_where(is_straight, circles.arcs),
        np.where(is_straight, lines.support, circles.support),
        np.where(is_straight, lines.relative_residual, circles.relative_residual),
    )


def _score_fits(support: np.ndarray, relative_residual: np.ndarray) -> np.ndarray:
    """Return the quality of fits. The longest acceptable one may be biased by a corner, so a closer one can win."""
    return np.log(support) - MAX_RESIDUAL_PENALTY * np.minimum(relative_residual, 1)
