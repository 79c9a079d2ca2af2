"""Subpixel tracing of the edges that enter a hole, from its boundary back into the known image.

Points and directions are (y, x). An edge's color direction is the unit vector along which the color changes across it,
and its strength is the derivative of the image along that vector and along the edge's normal.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from inpaintkit.ops.bilinear import interpolate_bilinear
from inpaintkit.ops.morphology import dilate_square, erode_square
from inpaintkit.runtime.jit import kernel

SMOOTHING_SIGMA_PIXELS = 1.0
GRADIENT_MARGIN_PIXELS = 2  # Gradients within this distance of an unknown pixel are set to 0.
MIN_SEED_STRENGTH = 0.012
MAX_SEED_OFFSET_PIXELS = 0.7  # From the peak of the edge strength.
MAX_EDGE_COUNT = 160

TRACE_STEP_PIXELS = 2.0
MAX_TRACE_POINT_COUNT = 32
MIN_DETECTED_POINT_COUNT = 5
DIRECTION_HISTORY_POINT_COUNT = 8  # A trace continues in its mean direction over this many points.
HEADING_POINT_COUNT = 16  # An edge's heading is measured over this many points.
MIN_STRENGTH_FRACTION = 0.4  # Of the seed's strength. The edge is not detected at a weaker point.
MAX_CONSECUTIVE_MISS_COUNT = 4  # A trace ends after more points than this without a detection.


class TracedEdges(NamedTuple):
    """N edges that end at a hole. P is `MAX_TRACE_POINT_COUNT`."""

    points: np.ndarray  # N×P×2: along each edge, away from the hole.
    detected: np.ndarray  # N×P bool: whether the edge was detected at the point.
    headings: np.ndarray  # N×2: unit vectors into the hole.
    contrasts: np.ndarray  # N×C: the mean color derivative across the edge, from the left to the right of its heading.

    @property
    def lengths(self) -> np.ndarray:
        """The detected length of each edge, in pixels."""
        return self.detected.sum(axis=1) * TRACE_STEP_PIXELS


def trace_edges(colors: np.ndarray, known: np.ndarray, hole: np.ndarray) -> TracedEdges:
    """Return the strongest edges of C×H×W `colors` that enter `hole`. `known` and `hole` are H×W masks."""
    has_gradient = erode_square(known, 2 * GRADIENT_MARGIN_PIXELS + 1)
    gradients = _compute_gradients(colors, known, has_gradient)
    seeds = np.argwhere(has_gradient & dilate_square(hole, 2 * GRADIENT_MARGIN_PIXELS + 5))

    # The normal is the dominant eigenvector of the color structure tensor (Di Zenzo 1986).
    gradient_y, gradient_x = gradients[*seeds.T].transpose(1, 0, 2)
    angles = np.arctan2(2 * (gradient_y * gradient_x).sum(axis=1), (gradient_x**2 - gradient_y**2).sum(axis=1)) / 2
    normals = np.column_stack([np.sin(angles), np.cos(angles)])
    color_derivatives = gradient_y * normals[:, :1] + gradient_x * normals[:, 1:]
    strengths = np.linalg.norm(color_derivatives, axis=1)
    order = np.argsort(-strengths)[: np.count_nonzero(strengths > MIN_SEED_STRENGTH)]
    color_directions = color_derivatives[order] / strengths[order, None]

    edges = TracedEdges(
        points=np.zeros((MAX_EDGE_COUNT, MAX_TRACE_POINT_COUNT, 2)),
        detected=np.zeros((MAX_EDGE_COUNT, MAX_TRACE_POINT_COUNT), bool),
        headings=np.zeros((MAX_EDGE_COUNT, 2)),
        contrasts=np.zeros((MAX_EDGE_COUNT, len(colors))),
    )
    hole = np.ascontiguousarray(hole)  # Otherwise the kernel would be compiled for two memory layouts.
    edge_count = _trace_seeds(gradients, hole, seeds[order], normals[order], color_directions, edges)
    return TracedEdges(*(array[:edge_count] for array in edges))


def _compute_gradients(colors: np.ndarray, known: np.ndarray, has_gradient: np.ndarray) -> np.ndarray:
    """Return the H×W×2×C gradients of the smoothed known `colors`, or 0 outside the `has_gradient` mask."""
    sigma = SMOOTHING_SIGMA_PIXELS
    coverage = ndimage.gaussian_filter(known.astype(np.float32), sigma, truncate=2)
    smoothed = ndimage.gaussian_filter(colors * known, (0, sigma, sigma), truncate=2) / np.maximum(coverage, 1e-3)
    gradients = np.moveaxis(np.gradient(smoothed, axis=(1, 2)), (0, 1), (2, 3))
    return np.ascontiguousarray(gradients * has_gradient[..., None, None])


@kernel
def _trace_seeds(
    gradients: np.ndarray,
    hole: np.ndarray,
    seeds: np.ndarray,
    normals: np.ndarray,
    color_directions: np.ndarray,
    edges: TracedEdges,
) -> int:
    """Trace from each of `seeds` that is on the peak of an untraced edge. Fill `edges`, and return their number."""
    visited = np.zeros(hole.shape, np.bool_)
    edge_count = 0
    for i in range(len(seeds)):
        y, x = float(seeds[i, 0]), float(seeds[i, 1])
        tangent_y, tangent_x = normals[i, 1], -normals[i, 0]
        peak_offset, strength = _locate_peak(gradients, y, x, normals[i, 0], normals[i, 1], color_directions[i])
        if visited[seeds[i, 0], seeds[i, 1]] or abs(peak_offset) > MAX_SEED_OFFSET_PIXELS or strength <= 0:
            continue
        forward_distance = _measure_hole_distance(hole, y, x, tangent_y, tangent_x)
        backward_distance = _measure_hole_distance(hole, y, x, -tangent_y, -tangent_x)
        sign = 1 if backward_distance < forward_distance else -1  # Trace away from the hole.
        if min(forward_distance, backward_distance) == MAX_TRACE_POINT_COUNT:
            continue
        points = edges.points[edge_count]
        detected = edges.detected[edge_count]
        mean_strength = _trace_edge(
            gradients, y, x, sign * tangent_y, sign * tangent_x, sign, color_directions[i], strength, points, detected
        )
        if detected.sum() >= MIN_DETECTED_POINT_COUNT:
            heading = edges.headings[edge_count]
            _compute_heading(points, detected, heading)
            _mark_visited(visited, points, detected, heading)
            for channel in range(color_directions.shape[1]):
                edges.contrasts[edge_count, channel] = sign * mean_strength * color_directions[i, channel]
            edge_count += 1
            if edge_count == MAX_EDGE_COUNT:
                break
    return edge_count


@kernel
def _compute_heading(points: np.ndarray, detected: np.ndarray, heading: np.ndarray) -> None:
    """Write to `heading` the unit vector to `points[0]` from the last detection within `HEADING_POINT_COUNT` points."""
    last_index = 0
    for index in range(HEADING_POINT_COUNT):
        if detected[index]:
            last_index = index
    offset_y, offset_x = points[0, 0] - points[last_index, 0], points[0, 1] - points[last_index, 1]
    length = max(np.hypot(offset_y, offset_x), 1e-6)
    heading[0], heading[1] = offset_y / length, offset_x / length


@kernel
def _mark_visited(visited: np.ndarray, points: np.ndarray, detected: np.ndarray, heading: np.ndarray) -> None:
    """Set `visited` along a trace and just beyond its start, where further seeds would find the same edge."""
    for position in range(-2 * GRADIENT_MARGIN_PIXELS, MAX_TRACE_POINT_COUNT):
        index = max(position, 0)
        extension = max(-position, 0)  # In pixels along `heading`.
        if detected[index]:
            row = round(points[index, 0] + extension * heading[0])
            column = round(points[index, 1] + extension * heading[1])
            visited[max(row - 1, 0) : max(row + 2, 0), max(column - 1, 0) : max(column + 2, 0)] = True


@kernel
def _measure_hole_distance(hole: np.ndarray, y: float, x: float, direction_y: float, direction_x: float) -> int:
    """Return the distance in pixels from a point to `hole` along a unit direction, up to `MAX_TRACE_POINT_COUNT`."""
    for distance in range(MAX_TRACE_POINT_COUNT):
        row, column = round(y + distance * direction_y), round(x + distance * direction_x)
        if 0 <= row < hole.shape[0] and 0 <= column < hole.shape[1] and hole[row, column]:
            return distance
    return MAX_TRACE_POINT_COUNT


@kernel
def _trace_edge(
    gradients: np.ndarray,
    y: float,
    x: float,
    direction_y: float,
    direction_x: float,
    normal_sign: int,
    color_direction: np.ndarray,
    seed_strength: float,
    points: np.ndarray,
    detected: np.ndarray,
) -> float:
    """Follow the peak of the edge strength from a seed. Fill `points` and `detected`, and return the mean strength.

    The edge's normal is to the left of the direction if `normal_sign` is 1, and to the right if it is -1.
    """
    strength_sum = 0.0
    miss_count = 0
    detected[:] = False
    for index in range(MAX_TRACE_POINT_COUNT):
        normal_y, normal_x = -normal_sign * direction_x, normal_sign * direction_y
        peak_offset, strength = _locate_peak(gradients, y, x, normal_y, normal_x, color_direction)
        detected[index] = strength > MIN_STRENGTH_FRACTION * seed_strength and abs(peak_offset) < 1
        if detected[index]:
            y, x = y + peak_offset * normal_y, x + peak_offset * normal_x
            strength_sum += strength
            miss_count = 0
        else:
            miss_count += 1
            if miss_count > MAX_CONSECUTIVE_MISS_COUNT:
                break
            if strength > MIN_STRENGTH_FRACTION * seed_strength:  # The peak is too far, so move half a pixel toward it.
                y, x = y + np.sign(peak_offset) * normal_y / 2, x + np.sign(peak_offset) * normal_x / 2
        points[index, 0], points[index, 1] = y, x
        history_start = max(index - DIRECTION_HISTORY_POINT_COUNT, 0)
        direction_y = y - points[history_start, 0] + TRACE_STEP_PIXELS * direction_y
        direction_x = x - points[history_start, 1] + TRACE_STEP_PIXELS * direction_x
        length = np.hypot(direction_y, direction_x)
        direction_y, direction_x = direction_y / length, direction_x / length
        y, x = y + TRACE_STEP_PIXELS * direction_y, x + TRACE_STEP_PIXELS * direction_x
    return strength_sum / max(detected.sum(), 1)


@kernel
def _locate_peak(
    gradients: np.ndarray, y: float, x: float, normal_y: float, normal_x: float, color_direction: np.ndarray
) -> tuple[float, float]:
    """Return the offset along the normal to the peak of the edge strength, and the strength at the point itself.

    The peak is that of a parabola through three samples, one pixel apart.
    """
    before = _sample_strength_bilinear(gradients, y - normal_y, x - normal_x, normal_y, normal_x, color_direction)
    center = _sample_strength_bilinear(gradients, y, x, normal_y, normal_x, color_direction)
    after = _sample_strength_bilinear(gradients, y + normal_y, x + normal_x, normal_y, normal_x, color_direction)
    return (after - before) / max(2 * (2 * center - before - after), 1e-9), center


@kernel
def _sample_strength_bilinear(
    gradients: np.ndarray, y: float, x: float, normal_y: float, normal_x: float, color_direction: np.ndarray
) -> float:
    """Return the edge strength at a point, interpolated from H×W×2×C `gradients`, or 0 outside the image."""
    if not (0 <= y < gradients.shape[0] - 1 and 0 <= x < gradients.shape[1] - 1):
        return 0.0
    row = int(y)
    column = int(x)
    strength = 0.0
    for axis, normal_component in enumerate((normal_y, normal_x)):
        for channel in range(len(color_direction)):
            gradient = interpolate_bilinear(
                np.float64(gradients[row, column, axis, channel]),
                np.float64(gradients[row, column + 1, axis, channel]),
                np.float64(gradients[row + 1, column, axis, channel]),
                np.float64(gradients[row + 1, column + 1, axis, channel]),
                y - row,
                x - column,
            )
            strength += gradient * normal_component * color_direction[channel]
    return strength
