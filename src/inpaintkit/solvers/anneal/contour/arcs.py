"""Vectorized geometry of lines, circular arcs and Hobby splines. Points and directions are complex numbers."""

from typing import Any, NamedTuple

import numpy as np

EPSILON = 1e-9  # The smallest magnitude of a divisor.
NEWTON_ITERATION_COUNT = 4
MAX_INTERSECTION_ERROR = 0.1  # In pixels.
MIN_HOBBY_DENOMINATOR = 0.2  # Bounds the control points of a spline whose tangents point away from each other.


class Arcs(NamedTuple):
    """Oriented circles, or lines where the curvature is 0, each with a start point. All fields have one shape."""

    start: np.ndarray
    direction: np.ndarray  # The unit tangent at `start`.
    curvature: np.ndarray  # Positive for a left turn.

    def select_subset(self, index: Any) -> "Arcs":
        """Return the arcs that the numpy `index` selects from each field."""
        return Arcs(self.start[index], self.direction[index], self.curvature[index])

    def keep_where(self, condition: np.ndarray, fallback: "Arcs") -> "Arcs":
        """Return these arcs where `condition` is true, and those of `fallback` where it is false."""
        return Arcs(
            np.where(condition, self.start, fallback.start),
            np.where(condition, self.direction, fallback.direction),
            np.where(condition, self.curvature, fallback.curvature),
        )

    def advance_by(self, length: np.ndarray | float) -> "Arcs":
        """Return the same circles, with each start point moved forward by the arc length `length`."""
        half_angle = self.curvature * length / 2
        half_rotation = np.exp(1j * half_angle)
        start = self.start + self.direction * half_rotation * length * np.sinc(half_angle / np.pi)
        direction = self.direction * half_rotation * half_rotation
        return Arcs(start, direction, np.broadcast_to(self.curvature, start.shape))

    def reverse_direction(self) -> "Arcs":
        """Return the same circles and start points, with the opposite orientation."""
        return Arcs(self.start, -self.direction, -self.curvature)

    def measure_length_to(self, points: np.ndarray) -> np.ndarray:
        """Return the signed arc length to the projection of each of `points`, which is at most half a circle."""
        local_points = (points - self.start) / self.direction
        curvature = replace_zeros(self.curvature)
        return np.arctan2(curvature * local_points.real, 1 - curvature * local_points.imag) / curvature


def replace_zeros(values: np.ndarray) -> np.ndarray:
    """Return `values` with `EPSILON` in place of any smaller magnitude, so that they are safe divisors."""
    return np.where(np.abs(values) < EPSILON, EPSILON, values)


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` scaled to length 1. A zero vector also gives a unit vector."""
    return np.exp(1j * np.angle(vectors))


def compute_cross_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the 2-D cross product, which is positive where `second` points to the left of `first`."""
    return (first.conj() * second).imag


def intersect_arcs(first: Arcs, second: Arcs, max_length: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Intersect each arc of `first` with the corresponding arc of `second`, by Newton's method.

    Return the signed arc lengths to the intersection along `first` and along `second`, which are clipped to
    ±`max_length`, and whether the iteration converged.
    """
    first_length = np.zeros(first.start.shape)
    second_length = np.zeros(first.start.shape)
    for _ in range(NEWTON_ITERATION_COUNT):
        first_tangent = first.advance_by(first_length)
        second_tangent = second.advance_by(second_length)
        offset = second_tangent.start - first_tangent.start
        sine = replace_zeros(compute_cross_product(first_tangent.direction, second_tangent.direction))
        first_update = compute_cross_product(offset, second_tangent.direction) / sine
        second_update = compute_cross_product(offset, first_tangent.direction) / sine
        first_length = np.clip(first_length + first_update, -max_length, max_length)
        second_length = np.clip(second_length + second_update, -max_length, max_length)
    error = np.abs(first.advance_by(first_length).start - second.advance_by(second_length).start)
    return first_length, second_length, error < MAX_INTERSECTION_ERROR


def evaluate_hobby_splines(first: Arcs, second: Arcs, handle_scales: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Return N×len(`t`) points on the N cubics from `first.start` to `second.start`, at the parameters `t` in 0..1.

    The directions of both `first` and `second` point into the cubic. `handle_scales` is the inverse of Hobby's
    tension: 1 gives a nearly circular curve, and 0 a straight one.
    """
    chord = second.start - first.start
    departure_angle = np.angle(first.direction * chord.conj())
    arrival_angle = np.angle(-chord * second.direction.conj())
    scale = np.abs(chord) * handle_scales
    first_control = first.start + first.direction * scale * _compute_hobby_velocity(departure_angle, arrival_angle)
    second_control = second.start + second.direction * scale * _compute_hobby_velocity(arrival_angle, departure_angle)
    control_points = np.array([first.start, first_control, second_control, second.start])
    bernstein_basis = np.array([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return np.einsum("kn,kt->nt", control_points, bernstein_basis)


def _compute_hobby_velocity(theta: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Return the distance from a spline's end to its control point, as a fraction of the chord (Hobby 1986).

    `theta` is the angle between the tangent and the chord at that end, and `phi` is the angle at the opposite end.
    """
    asymmetry = (np.sin(theta) - np.sin(phi) / 16) * (np.sin(phi) - np.sin(theta) / 16) * (np.cos(theta) - np.cos(phi))
    denominator = np.maximum(1 + 0.618 * np.cos(theta) + 0.382 * np.cos(phi), MIN_HOBBY_DENOMINATOR)
    return (2 + 2**0.5 * asymmetry) / (3 * denominator)
