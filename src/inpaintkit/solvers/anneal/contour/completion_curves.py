"""Completion curves that link two edge endpoints across a hole: splines, common circles, corners and stroke caps.

A link follows the arc of its first endpoint, then a spline, and then the arc of its second endpoint backwards. The two
arc sections are its legs. Costs are in nats, and do not yet include the cost of turning angles.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from inpaintkit.solvers.anneal.contour.arc_fitting import fit_arcs, snap_circles_to_grid
from inpaintkit.solvers.anneal.contour.arcs import Arcs, evaluate_hobby_splines, intersect_arcs, normalize_vectors
from inpaintkit.solvers.anneal.contour.edge_endpoints import EdgeEndpoints

LEG_SEGMENT_COUNT = 8
SPLINE_SEGMENT_COUNT = 10
CURVE_POINT_COUNT = 2 * LEG_SEGMENT_COUNT + SPLINE_SEGMENT_COUNT + 1

CURVATURE_CHANGE_COST = 1.0  # For each radian by which a smooth link bends differently from its known edges.
KINK_COST = 0.7  # For each radian from an edge's fitted direction, times the square root of the fit's support.
KINK_REFERENCE_LENGTH = 24  # In pixels. A kink displaces a longer link farther, and costs more in proportion.

COMMON_CIRCLE_SUPPORT_FRACTIONS = (1.0, 0.5)  # Of the support of both edges, to which one circle is fitted.
COMMON_CIRCLE_BONUS = 1.0  # Two edges are unlikely to be collinear or cocircular by chance.
COMMON_LINE_EVIDENCE = 0.5  # A line is a simpler model than a circle.
EXCESS_RESIDUAL_COST = 3.0  # For a common circle that fits the edges worse than their separate arcs do.

MAX_CORNER_DISTANCE_RATIO = 3  # The largest distance from an endpoint to a corner, in gap sizes.
MAX_CORNER_SETBACK = 1  # A corner may be this many pixels behind an endpoint.
# The length that rounding removes from both legs of a corner, as a fraction of the shorter leg.
ROUNDING_FRACTIONS = np.array([0, 0.1, 0.14, 0.19, 0.25, 0.32, 0.4, 0.48, 0.57, 0.68, 0.82, 1])
MIN_ROUNDING_PIXELS = 1.5
ROUNDING_COST = 1.0

MIN_PARALLEL_COSINE = 0.8  # Of the angle between two edges that may be the sides of one stroke.
# Fractions of the gap size. Nothing indicates where a stroke ends, and a short one is the safer guess.
CAP_DEPTH_FRACTIONS = np.array([[0], [0.25]])
CAP_COSTS = np.array([[3.4], [2.8]])  # For each of those depths.
SQUARE_CAP_HANDLE_SCALE = 0.0
ROUND_CAP_HANDLE_SCALE = 1.0


class Links(NamedTuple):
    """M links, as polylines."""

    points: np.ndarray  # M×CURVE_POINT_COUNT.
    endpoint_pairs: np.ndarray  # M×2 indices of endpoints.
    costs: np.ndarray

    def select_subset(self, index: np.ndarray | list[int]) -> "Links":
        """Return the links that `index` selects, which is a bool mask or a list of indices."""
        return Links(self.points[index], self.endpoint_pairs[index], self.costs[index])


class _LinkParameters(NamedTuple):
    """M links, in parametric form. The first five fields are M×2, with one column for each leg."""

    endpoint_pairs: np.ndarray
    starts: np.ndarray
    directions: np.ndarray
    curvatures: np.ndarray
    leg_lengths: np.ndarray
    handle_scales: np.ndarray  # Of the spline; see `evaluate_hobby_splines`.
    costs: np.ndarray


def generate_links(endpoints: EdgeEndpoints, gap_size: int) -> Links:
    """Return links of every shape between all pairs of `endpoints` that bound the same color label."""
    left_matches_right = endpoints.side_labels[:, None, 0] == endpoints.side_labels[None, :, 1]
    pairs = np.argwhere(np.triu(left_matches_right | left_matches_right.T, 1))
    batches = [
        *_propose_splines(endpoints, pairs),
        *_propose_common_circles(endpoints, pairs),
        *_propose_corners(endpoints, pairs, gap_size),
        *_propose_stroke_caps(endpoints, pairs, gap_size),
    ]
    parameters = _LinkParameters(*(np.concatenate(arrays) for arrays in zip(*batches, strict=True)))
    return Links(_sample_polylines(parameters), parameters.endpoint_pairs, parameters.costs)


def _sample_polylines(links: _LinkParameters) -> np.ndarray:
    """Return M×CURVE_POINT_COUNT points along `links`."""
    leg_arcs = Arcs(links.starts, links.directions, links.curvatures).select_subset(np.s_[..., None])
    leg_samples = leg_arcs.advance_by(links.leg_lengths[..., None] * np.linspace(0, 1, LEG_SEGMENT_COUNT + 1))
    first_leg_end = leg_samples.select_subset(np.s_[:, 0, -1])
    second_leg_end = leg_samples.select_subset(np.s_[:, 1, -1])
    interior_parameters = np.linspace(0, 1, SPLINE_SEGMENT_COUNT + 1)[1:-1]
    spline_points = evaluate_hobby_splines(first_leg_end, second_leg_end, links.handle_scales, interior_parameters)
    return np.hstack([leg_samples.start[:, 0], spline_points, leg_samples.start[:, 1, ::-1]])


def _create_links(
    pairs: np.ndarray,
    first: Arcs,
    second: Arcs,
    *,
    costs: np.ndarray,
    leg_lengths: tuple[np.ndarray | float, np.ndarray | float] = (0.0, 0.0),
    handle_scale: float = 1.0,
    is_valid: np.ndarray | bool = True,
) -> _LinkParameters:
    """Return links between the arcs `first` and `second` of P×2 endpoint `pairs`, wherever `is_valid` is true.

    `costs`, `is_valid` and both `leg_lengths` broadcast to P, or to V×P for V variants of each pair's link.
    """
    first_lengths, second_lengths, all_costs, valid_mask, all_pair_indices = np.broadcast_arrays(
        *leg_lengths, costs, is_valid, np.arange(len(pairs))
    )
    pair_indices = all_pair_indices[valid_mask]
    return _LinkParameters(
        endpoint_pairs=pairs[pair_indices],
        starts=np.array([first.start, second.start]).T[pair_indices],
        directions=np.array([first.direction, second.direction]).T[pair_indices],
        curvatures=np.array([first.curvature, second.curvature]).T[pair_indices],
        leg_lengths=np.array([first_lengths[valid_mask], second_lengths[valid_mask]]).T,
        handle_scales=np.full(len(pair_indices), handle_scale),
        costs=all_costs[valid_mask],
    )


def _propose_splines(endpoints: EdgeEndpoints, pairs: np.ndarray) -> Iterator[_LinkParameters]:
    """Yield splines along both fitted directions, straight lines, and circles along one fitted direction.

    The lines and circles serve edges that are too short to have a reliable direction.
    """
    first = endpoints.best_fit.select_subset(pairs[:, 0])
    second = endpoints.best_fit.select_subset(pairs[:, 1])
    chord_direction = normalize_vectors(second.start - first.start)
    half_chord_length = np.abs(second.start - first.start) / 2
    expected_angles = np.array([first.curvature, second.curvature]) * half_chord_length
    kink_weights = np.sqrt(endpoints.support[pairs].T) * np.maximum(1, 2 * half_chord_length / KINK_REFERENCE_LENGTH)

    # 2×P directions at the first and the second endpoint.
    fitted = np.array([first.direction, second.direction])
    straight = np.array([chord_direction, -chord_direction])
    mirrored = -(chord_direction**2) / fitted[::-1]  # Those of the circle that is tangent to the opposite edge.
    tangent_to_first = np.array([fitted[0], mirrored[1]])
    tangent_to_second = np.array([mirrored[0], fitted[1]])

    for directions in (fitted, straight, tangent_to_first, tangent_to_second):
        curvature_change = np.abs(np.angle(straight / directions) - expected_angles).sum(axis=0)
        kink = (np.abs(np.angle(directions / fitted)) * kink_weights).sum(axis=0)
        yield _create_links(
            pairs,
            first._replace(direction=directions[0]),
            second._replace(direction=directions[1]),
            costs=CURVATURE_CHANGE_COST * curvature_change + KINK_COST * kink,
        )


def _propose_common_circles(endpoints: EdgeEndpoints, pairs: np.ndarray) -> Iterator[_LinkParameters]:
    """Yield lines and circles fitted to both edges of a pair, which is far more accurate than either edge's fit."""
    points_per_edge = endpoints.edge_points.shape[1]
    points = endpoints.edge_points[pairs].reshape(len(pairs), 2 * points_per_edge)
    heading = endpoints.best_fit.direction[pairs[:, 0]]
    destination = endpoints.edge_points[pairs[:, 1], 0]
    edge_curvatures = (endpoints.best_fit.curvature[pairs] * [1, -1]).T  # The link follows the second edge backwards.
    separate_residual = endpoints.relative_residual[pairs].max(axis=1)
    tolerance = endpoints.residual_tolerance

    for support_fraction in COMMON_CIRCLE_SUPPORT_FRACTIONS:
        support = np.ceil(support_fraction * endpoints.support[pairs])
        point_mask = (np.arange(points_per_edge) < support[..., None]).reshape(points.shape)
        for is_curved in (False, True):
            circle, residual = fit_arcs(points, point_mask, heading, is_curved, endpoints.has_hard_edges)
            if is_curved and endpoints.has_hard_edges:
                circle = snap_circles_to_grid(circle, points, point_mask, (points[:, 0] + destination) / 2)
            length = _measure_forward_length(circle, destination, max_radius=points.shape[1])

            costs = EXCESS_RESIDUAL_COST * np.maximum(residual / tolerance - separate_residual, 0)
            if support_fraction < 1:
                curvature_change = np.abs(circle.curvature - edge_curvatures).mean(axis=0) * length
                costs += CURVATURE_CHANGE_COST * curvature_change
            evidence = np.log(support.min(axis=1)) / 2
            if not is_curved:
                evidence += COMMON_LINE_EVIDENCE
            costs -= COMMON_CIRCLE_BONUS * support_fraction * evidence
            yield _create_links(
                pairs,
                circle,
                circle.advance_by(length).reverse_direction(),
                costs=costs,
                leg_lengths=(length / 3, length / 3),
                is_valid=(residual < tolerance) & (length > 0),
            )


def _measure_forward_length(circles: Arcs, destinations: np.ndarray, max_radius: int) -> np.ndarray:
    """Return the arc lengths to `destinations`. Only a radius below `max_radius` allows more than half a circle."""
    lengths = circles.measure_length_to(destinations)
    wraps_around = (lengths < 0) & (np.abs(circles.curvature) > 1 / max_radius)
    lengths[wraps_around] += 2 * np.pi / np.abs(circles.curvature[wraps_around])
    return lengths


def _propose_corners(endpoints: EdgeEndpoints, pairs: np.ndarray, gap_size: int) -> Iterator[_LinkParameters]:
    """Yield links that extend both edges to their intersection, with a sharp or a rounded corner."""
    has_curved_edge = (endpoints.best_fit.curvature[pairs] != 0).any(axis=1)
    # Where both best fits are straight, the line fits would give duplicates.
    for fits, is_distinct in ((endpoints.best_fit, True), (endpoints.line_fit, has_curved_edge)):
        first = fits.select_subset(pairs[:, 0])
        second = fits.select_subset(pairs[:, 1])
        first_length, second_length, intersects = intersect_arcs(first, second, MAX_CORNER_DISTANCE_RATIO * gap_size)
        shorter_length = np.minimum(first_length, second_length)
        rounding = ROUNDING_FRACTIONS[:, None] * shorter_length
        has_corner = intersects & is_distinct & (shorter_length > -MAX_CORNER_SETBACK)
        yield _create_links(
            pairs,
            first,
            second,
            costs=np.where(rounding > 0, ROUNDING_COST, 0.0),
            leg_lengths=(first_length - rounding, second_length - rounding),
            is_valid=has_corner & ((rounding == 0) | (rounding > MIN_ROUNDING_PIXELS)),
        )


def _propose_stroke_caps(endpoints: EdgeEndpoints, pairs: np.ndarray, gap_size: int) -> Iterator[_LinkParameters]:
    """Yield square and round caps for strokes that end inside the gap."""
    first = endpoints.line_fit.select_subset(pairs[:, 0])
    second = endpoints.line_fit.select_subset(pairs[:, 1])
    is_parallel = (first.direction * second.direction.conj()).real > MIN_PARALLEL_COSINE
    stroke_direction = normalize_vectors(first.direction + second.direction)
    axial_offset = ((second.start - first.start) / stroke_direction).real  # By which the second endpoint is ahead.
    depths = 1 + CAP_DEPTH_FRACTIONS * gap_size
    leg_lengths = (depths + np.maximum(axial_offset, 0), depths + np.maximum(-axial_offset, 0))
    for handle_scale in (SQUARE_CAP_HANDLE_SCALE, ROUND_CAP_HANDLE_SCALE):
        yield _create_links(
            pairs,
            first,
            second,
            costs=CAP_COSTS,
            leg_lengths=leg_lengths,
            handle_scale=handle_scale,
            is_valid=is_parallel,
        )
