"""The candidate continuations of each edge inside a hole, with costs from the image's turning-angle statistics."""

from typing import NamedTuple

import numpy as np

from inpaintkit.contours.color_segmentation import UNKNOWN
from inpaintkit.contours.turning_angles import compute_curve_costs
from inpaintkit.core.box import Box
from inpaintkit.solvers.anneal.contour.completion_curves import CURVE_POINT_COUNT, Links, generate_links
from inpaintkit.solvers.anneal.contour.edge_endpoints import EdgeEndpoints
from inpaintkit.solvers.anneal.contour.hole_context import ContourContext
from inpaintkit.solvers.anneal.contour.occlusion_energy import NO_MATE

# The known depth of a point is its distance from the nearest unknown pixel.
MAX_HIDDEN_DEPTH = 1.0  # A curve at a greater known depth would be visible in the image.
MAX_HIDDEN_END_DEPTH = MAX_HIDDEN_DEPTH / 2
MAX_INTRUSION_AREA = 3.0  # The integral of the excess known depth along a link, in square pixels.
MIN_RAY_LENGTH = 2  # An edge starts among the known pixels, and needs this many pixels to leave them.
CURVATURE_RANGE_RATIO = 4  # A fitted curvature holds for this many times the length of its support.
MAX_LINKS_PER_PAIR = 3
MAX_LINKS_PER_ENDPOINT = 12

# Costs are in nats.
ANGLE_COST_WEIGHT = 1.5
LENGTH_COST_PER_PIXEL = 0.03
INTRUSION_COST_PER_PIXEL = 3.0
RIGHT_ANGLE_TURN_COST = 0.3  # A U-turn costs twice as much.


class CurveCandidates(NamedTuple):
    """The K curves that N endpoints can take.

    Curve e < N is the ray of endpoint e, which extrapolates its edge. Curve N + e has length 0, and ends that edge at
    once. The remaining curves are links, by increasing cost. Each link is listed once from each of its endpoints, so
    that the reverse of link k is `k ^ 1`.
    """

    points: np.ndarray  # K×CURVE_POINT_COUNT.
    endpoint_pairs: np.ndarray  # K×2: the first endpoint, and the last one or NO_MATE.
    costs: np.ndarray
    has_hidden_end: np.ndarray  # Whether the curve ends outside the known pixels, and so needs no junction to end at.


def generate_curve_candidates(
    endpoints: EdgeEndpoints, context: ContourContext, angle_pair_costs: np.ndarray
) -> CurveCandidates:
    """Return the curves from which annealing chooses. `angle_pair_costs` comes from `ContourStatistics`."""
    from scipy import ndimage

    known_depth = ndimage.distance_transform_edt(context.segmentation.labels != UNKNOWN)
    endpoint_count = endpoints.endpoint_count
    rays, has_hidden_end = _extrapolate_edges(endpoints, known_depth, context.gap)
    empty_curves = np.repeat(endpoints.best_fit.start[:, None], CURVE_POINT_COUNT, axis=1)
    unpaired = np.stack([np.arange(endpoint_count), np.full(endpoint_count, NO_MATE)], axis=1)

    links = _score_links(endpoints, known_depth, context.gap_size, angle_pair_costs)
    links = links.select_subset(_find_cheapest_links(links, endpoint_count))
    return CurveCandidates(
        points=np.vstack([rays, empty_curves, _interleave_reversed(links.points)]),
        endpoint_pairs=np.vstack([unpaired, unpaired, _interleave_reversed(links.endpoint_pairs)]),
        costs=np.concatenate([np.zeros(2 * endpoint_count), links.costs.repeat(2)]),
        has_hidden_end=np.pad(has_hidden_end, (0, endpoint_count + 2 * len(links.points))),
    )


def _interleave_reversed(rows: np.ndarray) -> np.ndarray:
    """Return the 2-D array `rows` with the reverse of each row inserted after it."""
    return np.stack([rows, rows[:, ::-1]], axis=1).reshape(-1, rows.shape[1])


def _sample_bilinear(plane: np.ndarray, points: np.ndarray, mode: str = "nearest") -> np.ndarray:
    """Interpolate the H×W `plane` at complex `points`, with scipy's border `mode`."""
    from scipy import ndimage

    return ndimage.map_coordinates(plane, [points.imag, points.real], float, order=1, mode=mode)


def _extrapolate_edges(
    endpoints: EdgeEndpoints, known_depth: np.ndarray, gap: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return N×CURVE_POINT_COUNT rays that extend each edge until it leaves `gap`, and whether each end is hidden."""
    max_length = sum(Box.from_mask(gap).shape)
    curvature_confidence = np.minimum(1, CURVATURE_RANGE_RATIO * endpoints.support / max_length)
    curvature = endpoints.best_fit.curvature * curvature_confidence
    rays = endpoints.best_fit._replace(curvature=curvature).select_subset(np.s_[:, None])

    lengths = np.arange(MIN_RAY_LENGTH, max_length + 2 * MIN_RAY_LENGTH)
    points = rays.advance_by(lengths).start
    depths = _sample_bilinear(known_depth, points)
    has_left_gap = (_sample_bilinear(gap, points, "grid-constant") == 0) & (lengths >= 2 * MIN_RAY_LENGTH)
    must_stop = (depths > MAX_HIDDEN_DEPTH) | has_left_gap
    stop_indices = np.where(must_stop.any(axis=1), must_stop.argmax(axis=1), -1)

    has_hidden_end = depths[np.arange(len(stop_indices)), stop_indices] < MAX_HIDDEN_END_DEPTH
    sample_lengths = lengths[stop_indices, None] * np.linspace(0, 1, CURVE_POINT_COUNT)
    return rays.advance_by(sample_lengths).start, has_hidden_end


def _score_links(
    endpoints: EdgeEndpoints, known_depth: np.ndarray, gap_size: int, angle_pair_costs: np.ndarray
) -> Links:
    """Return the links between `endpoints` that stay out of the known pixels, with their total costs."""
    points, pairs, shape_costs = generate_links(endpoints, gap_size)
    segment_lengths = np.abs(np.diff(points))
    midpoints = (points[:, 1:] + points[:, :-1]) / 2
    excess_depths = np.maximum(_sample_bilinear(known_depth, midpoints) - MAX_HIDDEN_DEPTH, 0)
    intrusion_areas = (excess_depths * segment_lengths).sum(axis=1)
    directions = endpoints.best_fit.direction
    # 0 for a straight link, 1 for a right angle, and 2 for a U-turn.
    turn_amounts = 1 + (directions[pairs[:, 0]] * directions[pairs[:, 1]].conj()).real
    path_costs = (
        INTRUSION_COST_PER_PIXEL * intrusion_areas
        + LENGTH_COST_PER_PIXEL * segment_lengths.sum(axis=1)
        + RIGHT_ANGLE_TURN_COST * turn_amounts
    )
    links = Links(points, pairs, shape_costs + path_costs).select_subset(intrusion_areas < MAX_INTRUSION_AREA)

    known_points = endpoints.edge_points[:, 1:]
    turning_costs = compute_curve_costs(links.points, links.endpoint_pairs, known_points, angle_pair_costs, gap_size)
    return links._replace(costs=links.costs + ANGLE_COST_WEIGHT * turning_costs)


def _find_cheapest_links(links: Links, endpoint_count: int) -> list[int]:
    """Return the indices of the few cheapest `links` of each pair and of each endpoint, by increasing cost."""
    counts_by_pair = np.zeros((endpoint_count, endpoint_count), int).tolist()
    counts_by_endpoint = [0] * endpoint_count
    order = np.argsort(links.costs, kind="stable")
    selected_indices = []
    for link_index, (first, second) in zip(order.tolist(), links.endpoint_pairs[order].tolist(), strict=True):
        if (
            counts_by_pair[first][second] < MAX_LINKS_PER_PAIR
            and min(counts_by_endpoint[first], counts_by_endpoint[second]) < MAX_LINKS_PER_ENDPOINT
        ):
            counts_by_pair[first][second] += 1
            counts_by_endpoint[first] += 1
            counts_by_endpoint[second] += 1
            selected_indices.append(link_index)
    return selected_indices
