"""Hsu's angle statistics, measured along the edges of flat drawings for several chord lengths."""

import numpy as np

from inpaintkit.contours.boundary_tracer import trace_outlines
from inpaintkit.contours.color_segmentation import estimate_color_tolerance, segment_colors
from inpaintkit.contours.turning_angles import ANGLE_BIN_EDGES, CHORD_LENGTHS, count_angles

__all__ = ["ANGLE_BIN_EDGES", "CHORD_LENGTHS", "compute_angle_histograms"]


def compute_angle_histograms(values: np.ndarray, known: np.ndarray) -> dict[int, np.ndarray]:
    """Return, for each chord length, the histogram of signed angles between consecutive chords along the edges.

    `values` is C×H×W, in about 0..1, and `known` is H×W bool. The bins are `ANGLE_BIN_EDGES`. Every edge is traversed
    once in each direction, with one sample for each pixel of its length.
    """
    segmentation = segment_colors(values, known, estimate_color_tolerance(values, known))
    angle_counts, _ = count_angles(trace_outlines(segmentation))
    return dict(zip(CHORD_LENGTHS, angle_counts, strict=True))
