"""Traced outlines, compared with the geometry that was drawn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inpaintkit.contours.boundary_tracer import estimate_edge_width, trace_outlines
from inpaintkit.contours.color_segmentation import MIN_COLOR_TOLERANCE, segment_colors

from helpers.solver_inputs import convert_to_planes
from helpers.synthetic_drawings import BLUE, RED, define_disk, render_drawing


@pytest.mark.slow
@given(radius=st.floats(8, 20), y_offset=st.floats(0, 1), x_offset=st.floats(0, 1))
def test_trace_outlines_antialiased_disk_has_subpixel_accuracy(radius, y_offset, x_offset):
    center = complex(23 + x_offset, 23 + y_offset)
    image = render_drawing(48, (define_disk(center.imag, center.real, radius), BLUE), antialias=True)
    outlines = trace_outlines(segment_colors(*convert_to_planes(image), MIN_COLOR_TOLERANCE))
    outline_count = len(outlines.start_indices) - 1
    assert outline_count == 2  # One for the disk, and one for the background.
    assert outlines.open_count == 0
    assert np.abs(np.abs(outlines.points - center) - radius).max() < 0.2


@pytest.mark.parametrize(("antialias", "expected_width"), [(False, 0), (True, 1)])
def test_estimate_edge_width_detects_antialiasing(antialias, expected_width):
    image = render_drawing(48, (define_disk(24, 24, 15), RED), antialias=antialias)
    segmentation = segment_colors(*convert_to_planes(image), MIN_COLOR_TOLERANCE)
    edge_width = estimate_edge_width(segmentation, trace_outlines(segmentation), default_width=9)
    assert edge_width == pytest.approx(expected_width, abs=0.15)
