"""The two limits of the tension spline: biharmonic and harmonic interpolation."""

import numpy as np
from skimage.restoration import inpaint_biharmonic

from inpaintkit.ops.tension_spline import interpolate_tension_spline


def test_tension_spline_zero_tension_matches_biharmonic_inpainting():
    image = np.random.default_rng(0).random((20, 20), np.float32)
    image[0, :2] = -9, 9  # scikit-image clips its result to the range of the known values.
    known = np.ones((20, 20), bool)
    known[7:12, 6:13] = False
    filled = interpolate_tension_spline(image[None] * known, known, tension=0, sweeps=300)
    assert np.allclose(filled[0], inpaint_biharmonic(image, ~known), atol=1e-3)


def test_tension_spline_full_tension_restores_harmonic_function():
    y, x = np.indices((20, 20), np.float32)
    saddle = (x * x - y * y)[None] / 400
    known = np.hypot(y - 10, x - 10) > 6
    filled = interpolate_tension_spline(saddle * known, known, tension=1, sweeps=60)
    assert np.allclose(filled, saddle, atol=1e-4)
