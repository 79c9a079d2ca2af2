"""The arrival times of the fast marching method, compared with Euclidean distances."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from inpaintkit.ops.fast_marching import compute_arrival_times, create_padded_flags


def compute_arrival_time_map(known):
    """Return the H×W arrival times of a front that starts at the `known` pixels."""
    flags = create_padded_flags(known, padding=1)
    _, arrival_times = compute_arrival_times(flags.ravel(), flags.shape[1])
    return arrival_times.reshape(flags.shape)[1:-1, 1:-1]


def test_arrival_times_of_straight_front_are_exact():
    known = np.zeros((5, 9), bool)
    known[:, 0] = True
    assert np.array_equal(compute_arrival_time_map(known), np.tile(np.arange(9), (5, 1)))


@given(seed=st.integers(0, 999), source_count=st.integers(1, 12))
def test_arrival_times_from_point_sources_approximate_euclidean_distance(seed, source_count):
    known = np.zeros((40, 50), bool)
    known.flat[np.random.default_rng(seed).integers(known.size, size=source_count)] = True
    distances = ndimage.distance_transform_edt(~known)
    assert np.all(np.abs(compute_arrival_time_map(known) - distances) <= 0.6 + 0.03 * distances)
