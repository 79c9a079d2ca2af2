"""Rasterization of completed contours, with supersampled edges and extrapolated shading."""

from typing import NamedTuple

import numpy as np

from inpaintkit.contours.color_segmentation import ColorSegmentation
from inpaintkit.core.canvas import Crop
from inpaintkit.runtime.jit import kernel
from inpaintkit.solvers.anneal.contour.contour_model import ContourModel
from inpaintkit.solvers.anneal.contour.hole_context import ContourContext
from inpaintkit.solvers.anneal.contour.occlusion_energy import CURVE_ROW

# A Fibonacci lattice samples a pixel evenly for any direction of an edge.
SUBPIXEL_SAMPLE_COUNT = 34
LATTICE_GENERATOR = 21
CURVE_DISTANCE_BIAS = 0.5  # A curve still decides the label of a pixel that is this much nearer to a known pixel.
TIE_BREAK_WEIGHT = 1e-6
MIN_SEGMENT_LENGTH = 1e-3  # The direction of a shorter segment is rounding error.

MIN_UNSHADED_FRACTION = 0.7  # A label has no shading if more than this fraction of its pixels are identical.
SHADING_BAND_PIXELS = 5  # A label's color is sampled up to this much farther from the hole than its nearest pixel.
MAX_SHADING_SAMPLE_COUNT = 96
SLOPE_RIDGE_PENALTY = 10.0  # Keeps a few noisy pixels from tilting the shading of an entire area.
SHEPARD_SOFTENING = 5  # Added to the squared distances of the inverse-distance weights.


class LabeledSegments(NamedTuple):
    """M directed line segments that separate color labels."""

    vertices: np.ndarray  # M×2: the start point and the end point.
    side_labels: np.ndarray  # M×2: the labels on the left and on the right.


NO_SEGMENTS = LabeledSegments(np.zeros((0, 2), complex), np.zeros((0, 2), np.int64))


def extract_visible_segments(model: ContourModel, state: np.ndarray) -> LabeledSegments:
    """Return the visible segments of the curves in `state`, split at each junction, where a label changes."""
    model.evaluate_state(state)
    curves = [_extract_curve_segments(model, endpoint, curve) for endpoint, curve in enumerate(state[CURVE_ROW])]
    vertices = np.vstack([segments.vertices for segments in curves])
    side_labels = np.vstack([segments.side_labels for segments in curves])
    is_long_enough = np.abs(np.diff(vertices)).ravel() > MIN_SEGMENT_LENGTH
    return LabeledSegments(vertices[is_long_enough], side_labels[is_long_enough])


def render_hole(crop: Crop, context: ContourContext, segments: LabeledSegments) -> np.ndarray:
    """Return C×N colors for the N pixels of `crop.hole`.

    A pixel takes the label on its side of the nearest of `segments`, or that of a known pixel if one is nearer.
    """
    from scipy import ndimage

    segmentation = context.segmentation
    rows, columns = np.nonzero(crop.hole)
    pixel_centers = columns + 1j * rows
    sample_offsets = _create_sample_offsets(context.edge_width)
    known_distances, nearest_known = ndimage.distance_transform_edt(~crop.known, return_indices=True)
    nearest_known_labels = segmentation.labels[*nearest_known[:, crop.hole]]
    sample_counts = np.zeros((len(segmentation.colors), len(pixel_centers)))
    _count_label_samples(
        pixel_centers,
        sample_offsets,
        segments.vertices,
        segments.side_labels,
        known_distances[crop.hole],
        nearest_known_labels,
        sample_counts,
    )

    hole_distances = ndimage.distance_transform_cdt(~crop.hole)
    colors = np.zeros((len(crop.values), len(pixel_centers)))
    for label in np.flatnonzero(sample_counts.any(axis=1)).tolist():
        is_covered = sample_counts[label] > 0
        coverage = sample_counts[label, is_covered] / len(sample_offsets)
        shading = _estimate_shading(crop.values, segmentation, label, hole_distances, pixel_centers[is_covered])
        colors[:, is_covered] += shading * coverage
    return colors


def _extract_curve_segments(model: ContourModel, endpoint: int, curve: int) -> LabeledSegments:
    """Return the segments of `curve`, which starts at `endpoint`, that are visible according to `model.visibility`."""
    visibility = model.visibility
    stems = np.flatnonzero(visibility.occluders == endpoint)
    stems = stems[np.argsort(visibility.junction_positions[stems])]
    junction_positions = visibility.junction_positions[stems]

    arc_lengths = model.energy_tables.arc_lengths[curve]
    visible_length = visibility.visible_lengths[endpoint]
    visible_arc_lengths = arc_lengths[arc_lengths < visible_length]
    vertex_positions = np.unique(np.concatenate([visible_arc_lengths, junction_positions, [visible_length]]))
    points = np.interp(vertex_positions, arc_lengths, model.energy_tables.points[curve])

    section_labels = np.vstack([model.energy_tables.side_labels[endpoint], visibility.labels_after_junction[stems]])
    section_indices = np.searchsorted(junction_positions, vertex_positions[:-1], side="right")
    return LabeledSegments(np.stack([points[:-1], points[1:]], axis=1), section_labels[section_indices])


def _create_sample_offsets(edge_width: float) -> np.ndarray:
    """Return the offsets of a Fibonacci lattice in a square of side `edge_width`, or one zero offset if that is 0."""
    sample_count = SUBPIXEL_SAMPLE_COUNT if edge_width else 1
    x = np.arange(sample_count)
    y = x * LATTICE_GENERATOR % sample_count
    return edge_width * ((x + 0.5 + 1j * (y + 0.5)) / sample_count - 0.5 - 0.5j)


def _estimate_shading(
    values: np.ndarray,
    segmentation: ColorSegmentation,
    label: int,
    hole_distances: np.ndarray,
    target_points: np.ndarray,
) -> np.ndarray:
    """Return the color of `label` at N `target_points`: C×N, or C×1 if it is constant.

    The color is extrapolated from the label's pixels in the C×H×W `values` that have the smallest `hole_distances`.
    """
    rows, columns = np.nonzero((segmentation.labels == label) & segmentation.is_flat)
    if not len(rows):
        return segmentation.colors[label][:, None]
    distances = hole_distances[rows, columns]
    band_indices = np.flatnonzero(distances <= distances.min() + SHADING_BAND_PIXELS)
    sample_indices = band_indices[:: 1 + len(band_indices) // MAX_SHADING_SAMPLE_COUNT]
    sample_rows = rows[sample_indices]
    sample_columns = columns[sample_indices]
    sample_colors = values[:, sample_rows, sample_columns].astype(float)
    median_color = np.median(sample_colors, axis=1, keepdims=True)
    if (sample_colors == median_color).all(axis=0).mean() > MIN_UNSHADED_FRACTION:
        return median_color
    return _extrapolate_colors(sample_columns + 1j * sample_rows, sample_colors, target_points)


def _extrapolate_colors(sample_points: np.ndarray, sample_colors: np.ndarray, target_points: np.ndarray) -> np.ndarray:
    """Return C×N colors at N `target_points`, within the range of the C×S `sample_colors` at S `sample_points`.

    The result is a fitted plane, plus Shepard's inverse-distance interpolation of its residuals.
    """
    centroid = sample_points.mean()
    sample_basis = _create_plane_basis(sample_points - centroid)
    normal_matrix = sample_basis @ sample_basis.T + np.diag([0, SLOPE_RIDGE_PENALTY, SLOPE_RIDGE_PENALTY])
    coefficients = np.linalg.solve(normal_matrix, sample_basis @ sample_colors.T).T
    residuals = sample_colors - coefficients @ sample_basis
    weights = (np.abs(sample_points[:, None] - target_points) ** 2 + SHEPARD_SOFTENING) ** -2
    colors = coefficients @ _create_plane_basis(target_points - centroid) + residuals @ (weights / weights.sum(axis=0))
    return colors.clip(sample_colors.min(axis=1, keepdims=True), sample_colors.max(axis=1, keepdims=True))


def _create_plane_basis(points: np.ndarray) -> np.ndarray:
    """Return the 3×N values of 1, x and y at N `points`."""
    return np.array([np.ones(len(points)), points.real, points.imag])


@kernel
def _count_label_samples(
    pixel_centers: np.ndarray,
    sample_offsets: np.ndarray,
    vertices: np.ndarray,
    side_labels: np.ndarray,
    known_distances: np.ndarray,
    nearest_known_labels: np.ndarray,
    sample_counts: np.ndarray,
) -> None:
    """Count, in the zeroed L×N `sample_counts`, the samples of each label around each of N `pixel_centers`.

    `vertices` and `side_labels` are the fields of `LabeledSegments`. `known_distances` and `nearest_known_labels`
    describe the nearest known pixel of each of the N pixels.
    """
    sample_radius = 0.0
    for offset in sample_offsets:
        sample_radius = max(sample_radius, abs(offset))
    distances = np.empty(len(vertices))
    nearby_segments = np.empty(len(vertices), np.int64)
    for pixel, center in enumerate(pixel_centers):
        min_distance = np.inf
        label = 0
        for segment in range(len(vertices)):
            distances[segment], side = _measure_segment_distance(center, vertices[segment, 0], vertices[segment, 1])
            if distances[segment] < min_distance:
                min_distance = distances[segment]
                label = side_labels[segment, side]
        if min_distance > known_distances[pixel] + CURVE_DISTANCE_BIAS:
            sample_counts[nearest_known_labels[pixel], pixel] = len(sample_offsets)
        elif min_distance >= sample_radius:
            sample_counts[label, pixel] = len(sample_offsets)
        else:
            # Only these segments can be the nearest to one of the samples.
            nearby_count = 0
            for segment in range(len(vertices)):
                nearby_segments[nearby_count] = segment
                nearby_count += distances[segment] <= min_distance + 2 * sample_radius
            for offset in sample_offsets:
                min_distance = np.inf
                for i in range(nearby_count):
                    nearby = nearby_segments[i]
                    distance, side = _measure_segment_distance(
                        center + offset, vertices[nearby, 0], vertices[nearby, 1]
                    )
                    if distance < min_distance:
                        min_distance = distance
                        label = side_labels[nearby, side]
                sample_counts[label, pixel] += 1


@kernel
def _measure_segment_distance(point: complex, start: complex, stop: complex) -> tuple[float, int]:
    """Return the distance of `point` from the segment from `start` to `stop`, and its side: 0 (left) or 1 (right).

    Of two segments that share the nearest vertex, the one with the smaller overshoot counts as nearer.
    """
    segment = stop - start
    local_point = (point - start) * segment.conjugate()  # Along and across the segment, times its length.
    squared_length = segment.real**2 + segment.imag**2
    overshoot = max(-local_point.real, local_point.real - squared_length, 0.0)
    distance = np.sqrt((local_point.imag**2 + (1 + TIE_BREAK_WEIGHT) * overshoot**2) / squared_length)
    return distance, int(local_point.imag < 0)
