import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from inpaintkit.ops.morphology import dilate_square, erode_square, get_boundary


def create_random_mask(seed, density):
    return np.random.default_rng(seed).random((23, 31)) < density


@given(seed=st.integers(0, 999), size=st.integers(1, 12))
def test_dilate_square_any_size_matches_scipy(seed, size):
    mask = create_random_mask(seed, 0.02)
    np.testing.assert_array_equal(dilate_square(mask, size), ndimage.maximum_filter(mask, size, mode="constant"))


@given(seed=st.integers(0, 999), radius=st.integers(0, 5))
def test_erode_square_odd_size_matches_scipy(seed, radius):
    mask = create_random_mask(seed, 0.98)
    np.testing.assert_array_equal(erode_square(mask, 2 * radius + 1), ndimage.minimum_filter(mask, 2 * radius + 1))


@given(seed=st.integers(0, 999), width=st.integers(1, 4))
def test_get_boundary_any_width_matches_chessboard_distance(seed, width):
    mask = create_random_mask(seed, 0.02)
    distance = ndimage.distance_transform_cdt(~mask)
    np.testing.assert_array_equal(get_boundary(mask, width), (distance > 0) & (distance <= width))
