"""The low-pass filter that separates grain from an image."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from inpaintkit.matching.grain_synthesis import correlate_separable


@given(width=st.integers(16, 50), tap_count=st.sampled_from([5, 7, 9]))
def test_correlate_separable_interior_matches_scipy(width, tap_count):
    rng = np.random.default_rng(width)
    plane = rng.random((20, width), np.float32)
    taps = rng.random(tap_count, np.float32)
    result = np.empty_like(plane)
    correlate_separable(plane.reshape(1, -1), width, taps, result.reshape(1, -1))
    expected = ndimage.correlate(plane, np.outer(taps, taps))
    assert np.allclose(result[4:-4, 4:-4], expected[4:-4, 4:-4], rtol=1e-4)
