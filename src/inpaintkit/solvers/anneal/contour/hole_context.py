"""Analysis of the known pixels around a hole: their color labels, and the edges that enter the hole."""

from typing import NamedTuple

import numpy as np

from inpaintkit.contours.boundary_tracer import Outlines, estimate_edge_width, trace_outlines
from inpaintkit.contours.color_segmentation import ColorSegmentation, segment_colors
from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Crop
from inpaintkit.core.regions import Region, measure_thickness
from inpaintkit.ops.morphology import get_boundary, label_components
from inpaintkit.solvers.anneal.contour.contour_statistics import ContourStatistics

MAX_GAP_MARGIN = 24  # Unknown pixels connected to the hole belong to the gap, up to this many pixels from its box.
# The widths of three bands of known pixels around the hole or the gap.
UNIFORM_BAND_PIXELS = 3
OUTLIER_BAND_PIXELS = 3
THINNESS_BAND_PIXELS = 10
MAX_INLIER_ERROR = 1.5  # The distance of a pixel from the nearest blend of label colors, in color tolerances.


class ContourContext(NamedTuple):
    """The context of a hole in an H×W crop that has L color labels."""

    gap: np.ndarray  # H×W bool: the hole and the unknown pixels connected to it. Edges are completed across the gap.
    gap_size: int  # The typical length of an edge in the gap: the longer side of its box, unless it is a scratch.
    gap_thickness: int
    segmentation: ColorSegmentation
    outlines: Outlines
    entering_outlines: np.ndarray  # The indices of the outlines that start at the gap: one for each entering edge.
    edge_width: float  # In pixels: 0 for hard edges, and 1 for ordinary anti-aliasing.
    label_thinness: np.ndarray  # L: edge length over area near the gap. It is 1 for a stroke, near 0 for a background.
    shared_edge_lengths: np.ndarray  # L×L: the length of the edges between each two labels.
    outlier_fraction: float  # Of the pixels next to the gap: those that are no blend of label colors.


def find_uniform_boundary_color(crop: Crop) -> np.ndarray | None:
    """Return the C channel values that all pixels just around `crop.hole` share, or None if they differ.

    The result is also None if one of these pixels is unknown, because another hole may hide an edge.
    """
    boundary = get_boundary(crop.hole, UNIFORM_BAND_PIXELS)
    if not crop.known[boundary].all():
        return None
    colors = crop.values[:, boundary]
    if colors.size and (colors == colors[:, :1]).all():
        return colors[:, 0]
    return None


def analyze_hole_context(crop: Crop, statistics: ContourStatistics) -> ContourContext:
    """Segment the known pixels of `crop` by color, trace their outlines, and find the edges that enter its hole."""
    from scipy import ndimage

    gap = _find_gap(crop)
    gap_region = Region.from_mask(gap)
    gap_thickness = measure_thickness(gap_region)
    gap_distances = ndimage.distance_transform_cdt(~gap)

    segmentation = segment_colors(crop.values, crop.known, statistics.color_tolerance)
    outlines = trace_outlines(segmentation)
    boundary_errors = segmentation.residuals[crop.known & (gap_distances <= OUTLIER_BAND_PIXELS)]
    thinness_band = crop.known & (gap_distances <= THINNESS_BAND_PIXELS)
    return ContourContext(
        gap=gap,
        gap_size=min(max(gap_region.box.shape), 2 * gap_thickness + 2),
        gap_thickness=gap_thickness,
        segmentation=segmentation,
        outlines=outlines,
        entering_outlines=_find_entering_outlines(outlines, gap),
        edge_width=estimate_edge_width(segmentation, outlines, statistics.edge_width),
        label_thinness=_measure_label_thinness(segmentation, outlines, thinness_band),
        shared_edge_lengths=_measure_shared_edges(segmentation, outlines),
        outlier_fraction=np.count_nonzero(boundary_errors > MAX_INLIER_ERROR) / max(boundary_errors.size, 1),
    )


def _find_gap(crop: Crop) -> np.ndarray:
    """Return the H×W mask of `crop.hole` and of the nearby unknown pixels that are connected to it."""
    window = Box.from_mask(crop.hole).expand(MAX_GAP_MARGIN, crop.hole.shape).slices
    components, _ = label_components(~crop.known[window])
    gap = np.zeros_like(crop.hole)
    gap[window] = np.isin(components, components[crop.hole[window]])
    return gap


def _find_entering_outlines(outlines: Outlines, gap: np.ndarray) -> np.ndarray:
    """Return the indices of the open `outlines` that start at the H×W mask `gap`."""
    first_pixel_pairs = outlines.pixel_pairs[outlines.start_indices[: outlines.open_count]]
    rows, columns = np.divmod(first_pixel_pairs, gap.shape[1])
    # The pair of pixels that precedes the start of each outline. It may be outside the crop, hence the padding.
    preceding_rows = rows - np.diff(columns) + 1
    preceding_columns = columns + np.diff(rows) + 1
    return np.flatnonzero(np.pad(gap, 1)[preceding_rows, preceding_columns].any(axis=1))


def _measure_shared_edges(segmentation: ColorSegmentation, outlines: Outlines) -> np.ndarray:
    """Return the L×L counts of outline points, by left and right label."""
    label_count = len(segmentation.colors)
    side_labels = segmentation.labels.ravel()[outlines.pixel_pairs]
    pair_indices = side_labels[:, 0] * label_count + side_labels[:, 1]
    return np.bincount(pair_indices, minlength=label_count**2).reshape(label_count, label_count)


def _measure_label_thinness(segmentation: ColorSegmentation, outlines: Outlines, band: np.ndarray) -> np.ndarray:
    """Return each label's ratio of edge length to area within the H×W mask `band`, clipped to 1."""
    label_count = len(segmentation.colors)
    labels = segmentation.labels.ravel()
    is_in_band = band.ravel()
    inner_pixels = outlines.pixel_pairs[:, 0]
    edge_lengths = np.bincount(labels[inner_pixels[is_in_band[inner_pixels]]], minlength=label_count)
    areas = np.bincount(labels[is_in_band], minlength=label_count)
    return np.minimum(edge_lengths / (areas + 1), 1)
