"""Vectorized fitting of lines and circles to edge points, by least squares or by Lawson's minimax iteration."""

import numpy as np

from inpaintkit.solvers.anneal.contour.arcs import EPSILON, Arcs, normalize_vectors, replace_zeros

RIDGE_PENALTY = EPSILON**0.5
LINE_CURVATURE_PENALTY = 1e9  # Large enough to force the curvature to 0.
LAWSON_ITERATION_COUNT = 6
# These two keep the reweighting stable.
MIN_POINT_TOLERANCE = 0.1  # In pixels.
LAWSON_DAMPING = 0.2
RASTERIZATION_BIAS = 0.08  # The circles of drawing programs are flatter on the diagonals, by up to twice this, in px.


def fit_arcs(
    points: np.ndarray, point_mask: np.ndarray, heading: np.ndarray, is_curved: bool, has_hard_edges: bool
) -> tuple[Arcs, np.ndarray]:
    """Fit a circle, or a line unless `is_curved`, to the `points` that `point_mask` selects along the last axis.

    Return the arcs, and the largest residual of each in pixels. An arc starts next to its first point, roughly in the
    direction of the unit vector `heading`, which lacks the last axis.

    A point on a hard edge is off by at most half a pixel. With `has_hard_edges` the largest residual is therefore
    minimized, which is far more accurate than least squares.
    """
    local_points = (points - points[..., :1]) / heading[..., None]
    local_half_intervals = _get_half_intervals(points) / heading[..., None]
    # The algebraic model is y = a + b x + c (x² + y²).
    design = np.stack([np.ones(local_points.shape), local_points.real, np.abs(local_points) ** 2], axis=-1)
    penalty = np.zeros((*heading.shape, 3, 3))
    penalty[..., 1, 1] = RIDGE_PENALTY
    penalty[..., 2, 2] = RIDGE_PENALTY if is_curved else LINE_CURVATURE_PENALTY

    weights = point_mask.astype(float)
    lawson_weights = np.ones(point_mask.shape)
    for _ in range(LAWSON_ITERATION_COUNT if has_hard_edges else 1):
        weighted_design = (design * weights[..., None]).swapaxes(-1, -2)
        normal_matrix = weighted_design @ design + penalty
        coefficients = np.linalg.solve(normal_matrix, weighted_design @ local_points.imag[..., None])
        residuals = np.abs((design @ coefficients)[..., 0] - local_points.imag) * point_mask
        if has_hard_edges:
            normals = coefficients[..., 1, :] - 1j + 2 * coefficients[..., 2, :] * local_points
            tolerances = np.abs((normals * local_half_intervals.conj()).real) + MIN_POINT_TOLERANCE
            lawson_weights = lawson_weights * (residuals / tolerances + LAWSON_DAMPING)
            weights = lawson_weights * point_mask / tolerances**2

    a, b, c = np.moveaxis(coefficients[..., 0], -1, 0)
    tangent_norm = np.hypot(1, b)
    gradient_norm = np.sqrt(np.maximum(1 + b * b - 4 * a * c, EPSILON))  # Converts algebraic residuals to distances.
    tangent = (1 + 1j * b) / tangent_norm
    start = points[..., 0] + heading * 1j * tangent * 2 * a / (tangent_norm + gradient_norm)
    curvature = 2 * c / gradient_norm * is_curved  # Exactly 0 for a line.
    return Arcs(start, heading * tangent, curvature), residuals.max(axis=-1) / gradient_norm


def snap_circles_to_grid(circles: Arcs, points: np.ndarray, point_mask: np.ndarray, target_points: np.ndarray) -> Arcs:
    """Center N `circles` on the half-pixel grid, as drawing programs do, where they still separate the same pixels.

    `point_mask` selects the N×P `points` of hard edge to which the circles were fitted. A centered circle is
    symmetric, so its visible parts determine exactly which pixels it contains near its point in `target_points`.
    """
    curvature = replace_zeros(circles.curvature)
    center = np.round(2 * (circles.start + 1j * circles.direction / curvature)) / 2
    radial_vectors = points - center[:, None]
    half_intervals = _get_half_intervals(points)
    # The fourth power of a direction has the fourfold symmetry of the grid.
    phase_differences = normalize_vectors(radial_vectors) ** 4 - normalize_vectors(target_points - center)[:, None] ** 4
    slack = RASTERIZATION_BIAS * np.abs(phase_differences.real)

    pixel_radii = np.abs([radial_vectors - half_intervals, radial_vectors + half_intervals])
    inner_radii, outer_radii = np.sort(pixel_radii, axis=0)
    min_radius = np.where(point_mask, inner_radii - slack, 0).max(axis=1)
    max_radius = np.where(point_mask, outer_radii + slack, np.inf).min(axis=1)
    radius = (min_radius + max_radius) / 2

    start_normal = normalize_vectors(circles.start - center)
    orientation = np.sign(curvature)
    snapped = Arcs(center + radius * start_normal, 1j * start_normal * orientation, orientation / radius)
    has_enough_points = point_mask.sum(axis=1) > 2 * radius
    return snapped.keep_where((min_radius < max_radius) & has_enough_points, circles)


def _get_half_intervals(points: np.ndarray) -> np.ndarray:
    """Return the vector from each of the `points` of a hard edge to one of the two pixel centers that it separates.

    The true edge may cross anywhere between these centers.
    """
    is_between_columns = np.abs(points.real % 1 - 0.5) < 0.25
    return np.where(is_between_columns, 0.5, 0.5j)
