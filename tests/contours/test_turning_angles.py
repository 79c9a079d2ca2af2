"""Histograms of the angles between chords, compared with the geometry that was drawn."""

import numpy as np
import pytest

from inpaintkit.contours import ANGLE_BIN_EDGES, CHORD_LENGTHS, compute_angle_histograms

from helpers.solver_inputs import convert_to_planes
from helpers.synthetic_drawings import RED, define_disk, define_square, render_drawing

ANGLE_BIN_CENTERS = (ANGLE_BIN_EDGES[1:] + ANGLE_BIN_EDGES[:-1]) / 2


@pytest.mark.parametrize("chord_length", CHORD_LENGTHS)
def test_angle_histograms_of_circle_average_chord_length_over_radius(chord_length):
    radius = 30
    values, known = convert_to_planes(render_drawing(80, (define_disk(40, 40, radius), RED), antialias=True))
    counts = compute_angle_histograms(values, known)[chord_length]
    circumference = 2 * np.pi * radius
    assert counts.sum() == pytest.approx(2 * circumference, rel=0.02)  # Once in each direction.
    assert np.average(np.abs(ANGLE_BIN_CENTERS), weights=counts) == pytest.approx(chord_length / radius, rel=0.12)


def test_angle_histograms_of_square_are_straight_except_at_corners():
    values, known = convert_to_planes(render_drawing(100, (define_square(49.5, 49.5, 40), RED)))
    counts = compute_angle_histograms(values, known)[4]
    assert counts[len(counts) // 2] > 0.85 * counts.sum()
    assert np.abs(ANGLE_BIN_CENTERS[counts > 0]).max() == pytest.approx(np.pi / 2, abs=0.3)


def test_angle_histograms_ignore_hole_boundary():
    values, known = convert_to_planes(render_drawing(40))
    values[:, 10:30, 10:30] = 0
    known[10:30, 10:30] = False
    assert not any(counts.any() for counts in compute_angle_histograms(values, known).values())
