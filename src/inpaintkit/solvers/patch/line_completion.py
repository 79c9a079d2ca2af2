"""Line completion: pair the edges that enter a hole, and join each pair by a straight line or a parabola."""

from typing import NamedTuple

import numpy as np

from inpaintkit.solvers.patch.edge_tracer import MAX_TRACE_POINT_COUNT, TRACE_STEP_PIXELS, TracedEdges, trace_edges
from inpaintkit.solvers.patch.homography import sample_warped_image
from inpaintkit.solvers.patch.patchmatch import InterleavedImage

MIN_HEADING_COSINE = 0.8  # Between an edge's heading and the direction to the other edge of its pair.
MIN_CONTRAST_SIMILARITY = 0.6
FIT_TOLERANCE_PIXELS = 0.6  # A pair's score falls by a factor of e if an edge has this RMS distance from the curve.
PARABOLA_PRIOR_WEIGHT = 0.5  # Relative to a straight line.
# A perfect fit has the score 1 if the length of its edges is the sum of these two terms.
SUPPORT_GAP_FRACTION = 0.1
SUPPORT_BASE_PIXELS = 4
MIN_PAIR_SCORE = 0.5
# The length of a line that may lie outside the hole is the sum of these two terms.
OUTSIDE_HOLE_GAP_FRACTION = 0.25
OUTSIDE_HOLE_BASE_PIXELS = 16

# An unpaired edge is extended in a straight line, which fades out over a fraction of the edge's length.
MIN_EXTENDED_EDGE_PIXELS = 16
EXTENSION_LENGTH_FRACTION = 0.6
EXTENSION_CONFIDENCE = 0.7

# A profile is the mean color across an edge.
PROFILE_OFFSETS_PIXELS = np.arange(-7, 7.1, 0.5)  # To the left of the edge's heading.
PROFILE_POINT_COUNT = 8  # The points of each edge that are averaged.
PROFILE_SIGMA_PIXELS = 5  # Of the Gaussian weight across a line.
PROFILE_VARIANCE_TOLERANCE = 2.7  # A profile has half weight where its variance is this many squared contrasts.
UNKNOWN_PROFILE_VARIANCE = 1e9


class CompletedLine(NamedTuple):
    """A curve through the hole that joins two edges, or extends one."""

    start_edge: int  # An index into `TracedEdges`.
    end_edge: int  # Equal to `start_edge` for an extension.
    points: np.ndarray  # N×2, less than a pixel apart.
    confidence: float  # From 0 to 1.


def complete_lines(colors: np.ndarray, known: np.ndarray, hole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Continue the edges of C×H×W `colors` through `hole`. `known` and `hole` are H×W masks.

    Return the C×H×W colors along the lines, and their H×W weights from 0 to 1.
    """
    edges = trace_edges(colors, known, hole)
    lines = _match_edges(edges, hole)
    lines += _extend_unpaired_edges(edges, lines)

    color_sums = np.zeros((len(colors), hole.size), np.float32)
    weight_sums = np.zeros(hole.size, np.float32)
    max_weights = np.zeros(hole.size, np.float32)
    if lines:
        profiles, profile_variances = _measure_profiles(colors, known, edges)
        for line in lines:
            pixel_indices = _rasterize_line(line, hole.shape)
            line_colors, line_weights = _interpolate_profiles(line, edges, profiles, profile_variances)
            np.maximum.at(max_weights, pixel_indices, line_weights)
            blend_weights = line_weights**2
            np.add.at(weight_sums, pixel_indices, blend_weights)
            for channel_sums, channel_values in zip(color_sums, line_colors.T, strict=True):
                np.add.at(channel_sums, pixel_indices, blend_weights * channel_values)
    mean_colors = color_sums / (weight_sums + 1e-12)
    return mean_colors.reshape(colors.shape), max_weights.reshape(hole.shape) * hole


def _match_edges(edges: TracedEdges, hole: np.ndarray) -> list[CompletedLine]:
    """Match `edges` greedily by score, with each edge in at most one pair, and return the lines that join them."""
    endpoints = edges.points[:, 0]
    chords = endpoints - endpoints[:, None]
    is_facing = (chords * edges.headings[:, None]).sum(axis=2) > MIN_HEADING_COSINE * np.linalg.norm(chords, axis=2)
    # The two ends of one edge have opposite headings, and therefore opposite contrasts.
    squared_contrasts = np.square(edges.contrasts).sum(axis=1)
    similarity = -2 * (edges.contrasts @ edges.contrasts.T) / (squared_contrasts[:, None] + squared_contrasts)
    start_edges, end_edges = np.nonzero(np.triu(is_facing & is_facing.T & (similarity > MIN_CONTRAST_SIMILARITY)))
    if not len(start_edges):
        return []
    curves, scores = _fit_curves(edges, start_edges, end_edges)
    scores *= similarity[start_edges, end_edges]

    lines = []
    paired_edges: set[int] = set()
    for pair_index in np.argsort(-scores)[: np.count_nonzero(scores > MIN_PAIR_SCORE)]:
        start_edge = int(start_edges[pair_index])
        end_edge = int(end_edges[pair_index])
        if start_edge in paired_edges or end_edge in paired_edges:
            continue
        gap = np.hypot(*chords[start_edge, end_edge])
        curve_parameters = np.linspace(-1, 1, int(1.5 * gap) + 2)
        points = np.vander(curve_parameters, 3, increasing=True) @ curves[pair_index]
        pixels = points.round().astype(int).clip(0, np.array(hole.shape) - 1)
        hole_fraction = hole[*pixels.T].mean()
        if hole_fraction > 0 and (1 - hole_fraction - OUTSIDE_HOLE_GAP_FRACTION) * gap < OUTSIDE_HOLE_BASE_PIXELS:
            paired_edges |= {start_edge, end_edge}
            confidence = min(scores[pair_index] - MIN_PAIR_SCORE, 1)
            lines.append(CompletedLine(start_edge, end_edge, points, confidence))
    return lines


def _extend_unpaired_edges(edges: TracedEdges, paired_lines: list[CompletedLine]) -> list[CompletedLine]:
    """Return a straight extension of each long edge that is in none of `paired_lines`."""
    paired_edges = {edge for line in paired_lines for edge in (line.start_edge, line.end_edge)}
    extensions = []
    for edge, length in enumerate(edges.lengths):
        if edge not in paired_edges and length >= MIN_EXTENDED_EDGE_PIXELS:
            distances = np.arange(0, 3 + EXTENSION_LENGTH_FRACTION * length, 0.6)
            points = edges.points[edge, 0] + np.outer(distances, edges.headings[edge])
            extensions.append(CompletedLine(edge, edge, points, EXTENSION_CONFIDENCE))
    return extensions


def _fit_curves(edges: TracedEdges, start_edges: np.ndarray, end_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a straight line or a parabola through both edges of each of N pairs.

    Return the N×3×2 coefficients of 1, t and t², where t runs from -1 to 1 across the gap, and the N scores.
    """
    start_points = edges.points[start_edges, 0]
    end_points = edges.points[end_edges, 0]
    midpoints = (start_points + end_points) / 2
    half_chords = (end_points - start_points) / 2
    gaps = np.hypot(*(end_points - start_points).T)
    normals = _rotate_left(2 * half_chords / gaps[:, None])

    points = np.concatenate([edges.points[start_edges], edges.points[end_edges]], axis=1) - midpoints[:, None]
    t = np.einsum("pnk,pk->pn", points, half_chords) / (gaps[:, None] / 2) ** 2
    normal_offsets = np.einsum("pnk,pk->pn", points, normals)
    # The shorter the gap, the less the distant points of its edges matter.
    decay = np.exp(-np.arange(MAX_TRACE_POINT_COUNT) * TRACE_STEP_PIXELS / (10 + 0.4 * gaps[:, None]))
    weights = np.concatenate([edges.detected[start_edges] * decay, edges.detected[end_edges] * decay], axis=1)
    design = np.stack([np.ones_like(t), t, t**2], axis=2)
    line_coefficients, line_quality = _fit_polynomials(design[..., :2], normal_offsets, weights)
    parabola_coefficients, parabola_quality = _fit_polynomials(design, normal_offsets, weights)

    lengths = edges.lengths[[start_edges, end_edges]]
    line_support = line_quality * np.sqrt(lengths.prod(axis=0))
    parabola_support = PARABOLA_PRIOR_WEIGHT * parabola_quality * lengths.min(axis=0)
    is_straight = line_support > parabola_support
    curves = np.where(is_straight[:, None, None], line_coefficients, parabola_coefficients) * normals[:, None]
    curves[:, :2] += np.stack([midpoints, half_chords], axis=1)
    scores = np.maximum(line_support, parabola_support) / (SUPPORT_GAP_FRACTION * gaps + SUPPORT_BASE_PIXELS)
    return curves, scores


def _fit_polynomials(design: np.ndarray, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit N×P `values` by weighted least squares, with N×P×K `design` matrices. Each half of P is one edge of a pair.

    Return the coefficients, padded with zeros to N×3×1, and a quality from 0 to 1 for the edge that fits worse.
    """
    pair_count, _, term_count = design.shape
    weighted_design = design.transpose(0, 2, 1) * weights[:, None]
    normal_matrices = weighted_design @ design + 1e-9 * np.eye(term_count)
    coefficients = np.linalg.solve(normal_matrices, weighted_design @ values[..., None])
    squared_residuals = np.square(values - (design @ coefficients)[..., 0]) * weights
    edge_shape = (pair_count, 2, -1)
    edge_errors = squared_residuals.reshape(edge_shape).sum(axis=2) / weights.reshape(edge_shape).sum(axis=2)
    quality = np.exp(-edge_errors.max(axis=1) / FIT_TOLERANCE_PIXELS**2)
    return np.pad(coefficients, ((0, 0), (0, 3 - term_count), (0, 0))), quality


def _measure_profiles(colors: np.ndarray, known: np.ndarray, edges: TracedEdges) -> tuple[np.ndarray, np.ndarray]:
    """Return the N×S×C mean colors of N `edges` at the S profile offsets, and their N×S variances along the edges."""
    image = InterleavedImage.create_zeros(len(colors) + 1, *known.shape)
    image.planes[:-1] = colors
    image.planes[-1] = known
    points = _get_profile_points(edges.points[:, :PROFILE_POINT_COUNT], edges.headings[:, None]) + 0.5
    identity = np.eye(3)[None]
    samples = sample_warped_image(image, identity, points.reshape(-1, 2)).reshape(*points.shape[:3], -1)
    values = samples[..., :-1]
    is_valid = (samples[..., -1:] > 0) & edges.detected[:, :PROFILE_POINT_COUNT, None, None]
    counts = is_valid.sum(axis=1) + 1e-6
    means = (values * is_valid).sum(axis=1) / counts
    variances = (np.square(values - means[:, None]) * is_valid).sum(axis=(1, 3)) / counts[..., 0]
    return means, np.where(counts[..., 0] < 2, UNKNOWN_PROFILE_VARIANCE, variances)


def _rasterize_line(line: CompletedLine, shape: tuple[int, ...]) -> np.ndarray:
    """Return the flat index, in an image of `shape`, of each profile offset at each point of `line`."""
    tangents = np.gradient(line.points, axis=0)
    headings = tangents / np.hypot(*tangents.T)[:, None]
    pixels = _get_profile_points(line.points, headings).round().astype(int).reshape(-1, 2)
    return np.asarray(np.ravel_multi_index(tuple(pixels.T), shape, mode="clip"))


def _interpolate_profiles(
    line: CompletedLine, edges: TracedEdges, profiles: np.ndarray, profile_variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the M×C colors and the M weights of the pixels that `_rasterize_line` gives for `line`."""
    is_extension = line.start_edge == line.end_edge
    end_direction = 1 if is_extension else -1  # The second edge of a pair has the opposite heading.
    start_profile = profiles[line.start_edge]
    end_profile = profiles[line.end_edge, ::end_direction]
    mean_variance = (profile_variances[line.start_edge] + profile_variances[line.end_edge, ::end_direction]) / 2
    error = mean_variance + np.square(start_profile - end_profile).sum(axis=1) / 4
    error /= PROFILE_VARIANCE_TOLERANCE * np.square(edges.contrasts[[line.start_edge, line.end_edge]]).sum() / 2

    window = np.exp(-0.5 * (PROFILE_OFFSETS_PIXELS / PROFILE_SIGMA_PIXELS) ** 2)
    profile_weights = (line.confidence * window / (1 + error**2)).astype(np.float32)
    fade = np.linspace(1, 0.0 if is_extension else 1.0, len(line.points), dtype=np.float32)
    weights = np.outer(fade, profile_weights).ravel()
    colors = np.linspace(start_profile, end_profile, len(line.points), dtype=np.float32)
    return colors.reshape(weights.size, -1), weights


def _get_profile_points(points: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """Return the …×S×2 points at the S profile offsets from …×2 `points`, perpendicular to their unit `headings`."""
    return points[..., None, :] + PROFILE_OFFSETS_PIXELS[:, None] * _rotate_left(headings)[..., None, :]


def _rotate_left(vectors: np.ndarray) -> np.ndarray:
    """Rotate …×2 (y, x) `vectors` by 90° counterclockwise, as the image is displayed."""
    return vectors[..., ::-1] * (-1, 1)
