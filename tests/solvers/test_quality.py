"""A ceiling for each method's error on scratched photographs, relative to the error of OpenCV's Telea method."""

import cv2
import numpy as np
import pytest

import inpaintkit
from inpaintkit.solvers import METHODS

from helpers.comparisons import compute_masked_rmse
from helpers.sample_images import CROP_ORIGINS, corrupt_masked_pixels, create_scratch_mask, load_photo

ERROR_RATIO_CEILINGS = [
    ("auto", {}, 0.7),
    ("anneal", {}, 0.9),
    ("bp", {}, 1.0),
    ("vb", {}, 0.7),
    ("vb", {"quality": "fast"}, 0.8),
    ("vb", {"quality": "best"}, 0.7),
    ("vb", {"prior": "ard"}, 0.75),
    ("vb", {"prior": "student"}, 0.75),
    ("vb", {"window": 20}, 0.8),
    ("vb", {"basis": "plane"}, 1.3),
    ("krige", {}, 0.8),
    ("patch", {}, 1.0),
    ("fmm", {}, 1.0),
]


@pytest.mark.slow
@pytest.mark.parametrize(("method", "options", "ceiling"), ERROR_RATIO_CEILINGS, ids=str)
def test_fill_error_relative_to_telea_is_below_ceiling(method, options, ceiling):
    hole = create_scratch_mask()
    error_ratios = []
    for truth in map(load_photo, CROP_ORIGINS):
        corrupted = corrupt_masked_pixels(truth, hole)
        telea_fill = cv2.inpaint(corrupted, hole.view(np.uint8), 3, cv2.INPAINT_TELEA)
        filled = inpaintkit.fill(corrupted, hole, method=method, **options)
        error_ratios.append(compute_masked_rmse(filled, truth, hole) / compute_masked_rmse(telea_fill, truth, hole))
    assert np.mean(error_ratios) < ceiling


def test_ceilings_include_every_method():
    assert {method for method, _, _ in ERROR_RATIO_CEILINGS} == set(METHODS)
