"""The energy of a choice of curves: their occlusion in depth order, and the consistency of their color labels.

A curve is visible up to its first intersection with a curve in front of it, its occluder. That is a T-junction, with
the occluded curve as its stem, and it changes the label on one side of the occluder. The labels must agree all along
each side of each curve.

A state is a 2×N array with one column for each endpoint. Two endpoints that a link joins are each other's mate.
"""

from typing import NamedTuple

import numpy as np

from inpaintkit.runtime.jit import kernel

# The rows of a state.
CURVE_ROW = 0  # The index of each endpoint's curve.
DEPTH_RANK_ROW = 1  # A permutation, with low ranks in front.

NO_MATE = -1
NO_OCCLUDER = -1
NO_STEM = -1

# The sides of a curve.
LEFT = 0
RIGHT = 1

# The last axis of `EnergyTables.intersections`.
CURVE_POSITION = 0  # The arc length from the start of the curve to the intersection.
OCCLUDER_POSITION = 1  # The same along the occluder.
STATUS = 2

# The values of STATUS.
NOT_COMPUTED = 0
DISJOINT = 1
FROM_LEFT = 2
FROM_RIGHT = 3


class EnergyTables(NamedTuple):
    """The geometry and the costs of the K candidate curves of N endpoints, with L color labels."""

    points: np.ndarray  # K×P.
    arc_lengths: np.ndarray  # K×P: the length up to each point.
    swept_areas: np.ndarray  # K×P: the signed area swept up to each point, about the centroid of the endpoints.
    mates: np.ndarray  # K: the endpoint to which the curve leads, or NO_MATE.
    costs_per_endpoint: np.ndarray  # K: the cost of the curve to each of its endpoints.
    has_hidden_end: np.ndarray  # K: whether it ends outside the known pixels, and so needs no junction to end at.
    intersections: np.ndarray  # K×K×3: the first intersection of a curve with an occluder. Computed on demand.
    side_labels: np.ndarray  # N×2: the labels on the left and on the right of each endpoint.
    conflict_costs: np.ndarray  # L×L: the cost of two labels that meet without an edge.
    edge_costs: np.ndarray  # L×L: the cost of one pixel of edge between two labels.
    area_costs: np.ndarray  # L: the cost of one pixel of a label.
    junction_cost: float
    length_cost: float  # For each pixel of a ray, whose visible length depends on the other curves.


class Visibility(NamedTuple):
    """The visible section of the curve of each of N endpoints. The junction fields are valid only with an occluder."""

    visible_lengths: np.ndarray
    occluders: np.ndarray  # The endpoint at whose curve this curve ends, or NO_OCCLUDER.
    junction_positions: np.ndarray  # The arc length along the occluder to that junction.
    junction_sides: np.ndarray  # The side of the occluder: LEFT or RIGHT.
    final_labels: np.ndarray  # N×2: the side labels of this curve where it ends.
    labels_after_junction: np.ndarray  # N×2: the side labels of the occluder just after the junction.


@kernel
def compute_occlusion_energy(state: np.ndarray, tables: EnergyTables, visibility: Visibility) -> tuple[float, float]:
    """Return the cost of the curves, junctions and areas of a 2×N `state`, and the cost of its label conflicts.

    `visibility` is overwritten with that of `state`.
    """
    curves = state[CURVE_ROW]
    depth_order = np.empty(state.shape[1], np.int64)
    _sort_by_depth(curves, state[DEPTH_RANK_ROW], tables.mates, depth_order)
    _clip_occluded_curves(
        curves, depth_order, tables.mates, tables.points, tables.arc_lengths, tables.intersections, visibility
    )
    conflict_cost = _propagate_labels(
        curves, depth_order, tables.mates, tables.has_hidden_end, tables.side_labels, tables.conflict_costs, visibility
    )
    shape_cost = 0.0
    for endpoint in range(len(curves)):
        curve = curves[endpoint]
        occluder = visibility.occluders[endpoint]
        visible_length = visibility.visible_lengths[endpoint]
        shape_cost += tables.costs_per_endpoint[curve] + tables.junction_cost * (occluder != NO_OCCLUDER)
        shape_cost += tables.length_cost * visible_length * (tables.mates[curve] == NO_MATE)
        left_label = tables.side_labels[endpoint, LEFT]
        right_label = tables.side_labels[endpoint, RIGHT]
        shape_cost += _compute_section_cost(tables, curve, 0.0, visible_length, left_label, right_label)
        if occluder != NO_OCCLUDER:
            # The occluder's cost assumed the labels before this junction. Correct it for the section after it.
            start = visibility.junction_positions[endpoint]
            stop = visibility.visible_lengths[occluder]
            left_label = visibility.labels_after_junction[endpoint, LEFT]
            right_label = visibility.labels_after_junction[endpoint, RIGHT]
            shape_cost += _compute_section_cost(tables, curves[occluder], start, stop, left_label, right_label)
            if visibility.junction_sides[endpoint] == LEFT:
                left_label = visibility.final_labels[endpoint, RIGHT]
            else:
                right_label = visibility.final_labels[endpoint, LEFT]
            shape_cost -= _compute_section_cost(tables, curves[occluder], start, stop, left_label, right_label)
    return shape_cost, conflict_cost


@kernel
def _sort_by_depth(curves: np.ndarray, depth_ranks: np.ndarray, mates: np.ndarray, depth_order: np.ndarray) -> None:
    """Write the N endpoints to `depth_order`, from front to back.

    Links come first, by the rank of their lower endpoint, which its mate follows. Unpaired endpoints come last.
    """
    endpoints_by_rank = np.empty(len(curves), np.int64)
    for i in range(len(curves)):
        endpoints_by_rank[depth_ranks[i]] = i
    count = 0
    for endpoint in endpoints_by_rank:
        mate = mates[curves[endpoint]]
        if mate > endpoint:
            depth_order[count] = endpoint
            depth_order[count + 1] = mate
            count += 2
    for endpoint in endpoints_by_rank:
        if mates[curves[endpoint]] == NO_MATE:
            depth_order[count] = endpoint
            count += 1


@kernel
def _clip_occluded_curves(
    curves: np.ndarray,
    depth_order: np.ndarray,
    mates: np.ndarray,
    points: np.ndarray,
    arc_lengths: np.ndarray,
    intersections: np.ndarray,
    visibility: Visibility,
) -> None:
    """End each of `curves` at the first visible curve in front of it, and record the junctions in `visibility`."""
    visible_lengths = visibility.visible_lengths
    occluders = visibility.occluders
    junction_positions = visibility.junction_positions
    junction_sides = visibility.junction_sides
    for depth, endpoint in enumerate(depth_order):
        curve = curves[endpoint]
        mate = mates[curve]
        visible_lengths[endpoint] = arc_lengths[curve, -1]
        occluders[endpoint] = NO_OCCLUDER
        if NO_MATE < mate < endpoint and occluders[mate] == NO_OCCLUDER:
            visible_lengths[endpoint] = 0  # The entire link is visible, and is counted once, for the mate.
            continue
        for front_depth in range(depth):
            front_endpoint = depth_order[front_depth]
            front_curve = curves[front_endpoint]
            if front_endpoint != mate and visible_lengths[front_endpoint] > 0:
                if intersections[curve, front_curve, STATUS] == NOT_COMPUTED:
                    _find_first_intersection(points, arc_lengths, curve, front_curve, intersections)
                status = intersections[curve, front_curve, STATUS]
                position = intersections[curve, front_curve, CURVE_POSITION]
                front_position = intersections[curve, front_curve, OCCLUDER_POSITION]
                if (
                    status != DISJOINT
                    and position < visible_lengths[endpoint]
                    and front_position < visible_lengths[front_endpoint]
                ):
                    visible_lengths[endpoint] = position
                    occluders[endpoint] = front_endpoint
                    junction_positions[endpoint] = front_position
                    junction_sides[endpoint] = RIGHT if status == FROM_RIGHT else LEFT


@kernel
def _find_first_intersection(
    points: np.ndarray, arc_lengths: np.ndarray, curve: int, front_curve: int, intersections: np.ndarray
) -> None:
    """Store in `intersections` where the polyline `curve` first meets `front_curve`, and from which side."""
    intersections[curve, front_curve, STATUS] = DISJOINT
    for i in range(points.shape[1] - 1):
        segment = points[curve, i + 1] - points[curve, i]
        for j in range(points.shape[1] - 1):
            front_segment = points[front_curve, j + 1] - points[front_curve, j]
            offset = points[front_curve, j] - points[curve, i]
            determinant = segment.real * front_segment.imag - segment.imag * front_segment.real
            fraction = (offset.real * front_segment.imag - offset.imag * front_segment.real) / determinant
            front_fraction = (offset.real * segment.imag - offset.imag * segment.real) / determinant
            if determinant != 0 and 0 <= fraction <= 1 and 0 <= front_fraction <= 1:
                position = arc_lengths[curve, i] + fraction * abs(segment)
                intersections[curve, front_curve, CURVE_POSITION] = position
                front_position = arc_lengths[front_curve, j] + front_fraction * abs(front_segment)
                intersections[curve, front_curve, OCCLUDER_POSITION] = front_position
                intersections[curve, front_curve, STATUS] = FROM_LEFT if determinant > 0 else FROM_RIGHT
                return


@kernel
def _propagate_labels(
    curves: np.ndarray,
    depth_order: np.ndarray,
    mates: np.ndarray,
    has_hidden_end: np.ndarray,
    side_labels: np.ndarray,
    conflict_costs: np.ndarray,
    visibility: Visibility,
) -> float:
    """Propagate `side_labels` along each of `curves`, from back to front, and return the cost of the conflicts.

    This sets `visibility.final_labels` and `visibility.labels_after_junction`.
    """
    occluders = visibility.occluders
    junction_positions = visibility.junction_positions
    labels = visibility.final_labels
    labels_after_junction = visibility.labels_after_junction
    total_cost = 0.0
    is_pending = np.ones(len(curves), np.bool_)
    for depth in range(len(depth_order) - 1, -1, -1):
        endpoint = depth_order[depth]
        labels[endpoint, LEFT] = side_labels[endpoint, LEFT]
        labels[endpoint, RIGHT] = side_labels[endpoint, RIGHT]

        # Visit the junctions on this curve in order of position.
        while True:
            stem = NO_STEM
            for candidate in range(len(curves)):
                if (
                    occluders[candidate] == endpoint
                    and is_pending[candidate]
                    and (stem == NO_STEM or junction_positions[candidate] < junction_positions[stem])
                ):
                    stem = candidate
            if stem == NO_STEM:
                break
            is_pending[stem] = False
            side = visibility.junction_sides[stem]
            total_cost += conflict_costs[labels[endpoint, side], labels[stem, 1 - side]]
            labels[endpoint, side] = labels[stem, side]
            labels_after_junction[stem, LEFT] = labels[endpoint, LEFT]
            labels_after_junction[stem, RIGHT] = labels[endpoint, RIGHT]

        mate = mates[curves[endpoint]]
        if occluders[endpoint] == NO_OCCLUDER and mate > endpoint:
            left_cost = conflict_costs[labels[endpoint, LEFT], side_labels[mate, RIGHT]]
            right_cost = conflict_costs[labels[endpoint, RIGHT], side_labels[mate, LEFT]]
            total_cost += left_cost + right_cost
        elif occluders[endpoint] == NO_OCCLUDER and mate == NO_MATE and not has_hidden_end[curves[endpoint]]:
            # A dangling edge conflicts even if a junction has made its labels equal, or corners would cost nothing.
            total_cost += conflict_costs[side_labels[endpoint, LEFT], side_labels[endpoint, RIGHT]]
    return total_cost


@kernel
def _compute_section_cost(
    tables: EnergyTables, curve: int, start: float, stop: float, left_label: int, right_label: int
) -> float:
    """Return the edge cost and the area cost of `curve` between the arc lengths `start` and `stop`.

    By Green's theorem, the section transfers the area that it sweeps from `right_label` to `left_label`.
    """
    stop_area = _interpolate_swept_area(tables.arc_lengths, tables.swept_areas, curve, stop)
    start_area = _interpolate_swept_area(tables.arc_lengths, tables.swept_areas, curve, start)
    area = stop_area - start_area
    edge_cost = (stop - start) * tables.edge_costs[left_label, right_label]
    area_cost = area * (tables.area_costs[left_label] - tables.area_costs[right_label])
    return edge_cost + area_cost


@kernel
def _interpolate_swept_area(arc_lengths: np.ndarray, swept_areas: np.ndarray, curve: int, position: float) -> float:
    """Return the signed area that `curve` sweeps up to the arc length `position`."""
    for i in range(1, arc_lengths.shape[1]):
        if arc_lengths[curve, i] > position:
            fraction = (position - arc_lengths[curve, i - 1]) / (arc_lengths[curve, i] - arc_lengths[curve, i - 1])
            return swept_areas[curve, i - 1] + fraction * (swept_areas[curve, i] - swept_areas[curve, i - 1])
    return swept_areas[curve, -1]
