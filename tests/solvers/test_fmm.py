"""The `fmm` method: Telea's fast marching inpainting."""

import numpy as np
from scipy import ndimage

import inpaintkit
from inpaintkit.ops.fast_marching import inpaint_telea

from helpers.sample_images import create_disk_mask, create_hole_mask


def test_fmm_single_pixel_holes_in_plane_are_exact():
    y, x = np.indices((20, 20))
    plane = 3.0 * y - 2.0 * x
    hole = (x == 9) & (y % 8 == 3)
    assert np.allclose(inpaintkit.fill(plane, hole, method="fmm"), plane, atol=1e-3)


def test_fmm_radius_limits_neighborhood():
    image = np.zeros((15, 15))
    image[7, 11] = 1
    hole = create_hole_mask(image.shape, np.s_[7, 7])
    assert inpaintkit.fill(image, hole, method="fmm", radius=3, content="measurement")[7, 7] == 0
    assert inpaintkit.fill(image, hole, method="fmm", radius=4, content="measurement")[7, 7] > 0


def test_fmm_tiled_fill_matches_untiled_fill():
    image = ndimage.gaussian_filter(np.random.default_rng(0).random((160, 700), np.float32), 2)
    hole = create_disk_mask(image.shape, 64, 512, 17)  # It covers no complete cell, so it is split at column 512.
    expected = inpaint_telea(image[None] * ~hole, ~hole)[0]
    assert np.abs(inpaintkit.fill(image, hole, method="fmm") - expected).max() < 1e-4
