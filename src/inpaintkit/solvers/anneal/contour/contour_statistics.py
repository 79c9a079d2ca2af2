"""Global statistics of an image's contours: turning angles, color noise and edge width."""

from typing import NamedTuple

import numpy as np

from inpaintkit.contours.boundary_tracer import estimate_edge_width, trace_outlines
from inpaintkit.contours.color_segmentation import estimate_color_tolerance, segment_colors
from inpaintkit.contours.line_art_detection import MIN_LINE_DIFFERENCE
from inpaintkit.contours.turning_angles import compute_angle_costs, count_angles
from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Canvas
from inpaintkit.ops.arithmetic import divide_ceil

SAMPLE_TILE_SIZE = 512
MAX_SAMPLE_TILE_COUNT = 4  # A larger image is represented by the tiles with the most edges.
EDGE_MAP_SIZE = 256  # The longer side of the subsampled image in which those tiles are found.


class ContourStatistics(NamedTuple):
    """The statistics that all holes of an image share."""

    angle_pair_costs: np.ndarray  # For each chord length, the cost of each pair of consecutive turning angles.
    color_tolerance: float  # The distance within which two colors count as equal.
    edge_width: float  # The fallback for a hole whose context does not show whether edges are anti-aliased.


class _TileStatistics(NamedTuple):
    angle_pair_counts: np.ndarray
    color_tolerance: float
    edge_width: float


def measure_contour_statistics(canvas: Canvas, source_canvas: Canvas) -> ContourStatistics:
    """Return the turning-angle costs of `source_canvas`, with the color tolerance and the edge width of `canvas`."""
    tiles = _measure_sample_tiles(canvas)
    source_tiles = tiles if source_canvas is canvas else _measure_sample_tiles(source_canvas)
    angle_pair_counts = np.sum([tile.angle_pair_counts for tile in source_tiles], axis=0)
    return ContourStatistics(
        compute_angle_costs(angle_pair_counts),
        color_tolerance=max(tile.color_tolerance for tile in tiles),
        edge_width=max(tile.edge_width for tile in tiles),
    )


def _measure_sample_tiles(canvas: Canvas) -> list[_TileStatistics]:
    return [_measure_tile(canvas, box) for box in _select_sample_tiles(canvas)]


def _measure_tile(canvas: Canvas, box: Box) -> _TileStatistics:
    values, known = canvas.read_window(box)
    tolerance = estimate_color_tolerance(values, known)
    segmentation = segment_colors(values, known, tolerance)
    outlines = trace_outlines(segmentation)
    _, angle_pair_counts = count_angles(outlines)
    return _TileStatistics(angle_pair_counts, tolerance, estimate_edge_width(segmentation, outlines, default_width=0.0))


def _select_sample_tiles(canvas: Canvas) -> list[Box]:
    """Return the box of `canvas` if it is small, and else the tiles that contain the most edge pixels."""
    if canvas.box.area <= MAX_SAMPLE_TILE_COUNT * SAMPLE_TILE_SIZE**2:
        return [canvas.box]
    stride = divide_ceil(max(canvas.shape), EDGE_MAP_SIZE)
    values, known = canvas.read_window(canvas.box, stride)
    edge_map = (np.abs(np.diff(values)).max(axis=0) > MIN_LINE_DIFFERENCE) & known[:, 1:] & known[:, :-1]
    if not edge_map.any():
        return [Box(0, 0, SAMPLE_TILE_SIZE, SAMPLE_TILE_SIZE)]
    edge_tile_origins = np.argwhere(edge_map) * stride // SAMPLE_TILE_SIZE * SAMPLE_TILE_SIZE
    origins, edge_counts = np.unique(edge_tile_origins, axis=0, return_counts=True)
    selected_origins = origins[np.argsort(-edge_counts)[:MAX_SAMPLE_TILE_COUNT]]
    return [Box(top, left, top + SAMPLE_TILE_SIZE, left + SAMPLE_TILE_SIZE) for top, left in selected_origins]
