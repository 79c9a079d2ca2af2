"""Segmentation of a drawing into flat colors."""

import numpy as np

from inpaintkit.contours.color_segmentation import MIN_COLOR_TOLERANCE, estimate_color_tolerance, segment_colors

from helpers.solver_inputs import convert_to_planes
from helpers.synthetic_drawings import BACKGROUND, BLACK, BLUE, RED, define_disk, define_line, render_drawing


def test_segment_colors_antialiased_drawing_finds_thin_stroke_but_no_blends():
    image = render_drawing(64, (define_disk(30, 30, 20), RED), (define_line(30, 30, 20, 1.6), BLUE), antialias=True)
    segmentation = segment_colors(*convert_to_planes(image), MIN_COLOR_TOLERANCE)
    np.testing.assert_allclose(segmentation.colors * 255, [BACKGROUND, RED, BLUE], atol=3)


def test_segment_colors_shaded_region_has_one_color():
    ramp = np.linspace(120, 250, 64)[:, None, None]
    drawing = render_drawing(64, (define_disk(30, 30, 12), BLACK))
    image = np.where(drawing == BLACK, BLACK, ramp)
    segmentation = segment_colors(*convert_to_planes(image), MIN_COLOR_TOLERANCE)
    assert len(segmentation.colors) == 2


def test_estimate_color_tolerance_without_noise_is_minimum():
    values, known = convert_to_planes(render_drawing(64, (define_disk(30, 30, 20), RED), antialias=True))
    assert estimate_color_tolerance(values, known) == MIN_COLOR_TOLERANCE


def test_estimate_color_tolerance_with_noise_exceeds_four_sigma():
    sigma = 0.012
    values, known = convert_to_planes(render_drawing(64, (define_disk(30, 30, 20), RED), antialias=True))
    noisy_values = values + np.random.default_rng(0).normal(0, sigma, values.shape)
    assert estimate_color_tolerance(noisy_values, known) > 4 * sigma
