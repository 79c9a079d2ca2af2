"""Every filled value is a possible value, for every method, content type and route."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import inpaintkit
from inpaintkit import InputError, OptionError
from inpaintkit.core.declared_limits import apply_declared_limits
from inpaintkit.core.value_domain import ValueDomain, ValueRange
from inpaintkit.solvers import METHODS

from helpers.sample_images import create_disk_mask, create_random_field

SEEDS = st.integers(0, 999)
SHAPE = (48, 56)


def create_random_holes(seed, shape=SHAPE, fraction=0.1):
    field = create_random_field(shape, seed + 1000, blur=2)
    return field > np.quantile(field, 1 - fraction)


def create_depth_map(seed):
    """Return flat, slightly blurred rectangles in front of a flat background, in millimeters."""
    rng = np.random.default_rng(seed)
    depth = np.full(SHAPE, 3000.0)
    for top, left, height, width in rng.integers((0, 0, 12, 12), (36, 44, 24, 24), (3, 4)):
        depth[top : top + height, left : left + width] = 800
    return (ndimage.gaussian_filter(depth, 0.6) + rng.normal(0, 2, SHAPE)).round().astype(np.uint16)


@pytest.mark.slow
@pytest.mark.parametrize("content", ["picture", "measurement"])
@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=4)
@given(seed=SEEDS, dtype=st.sampled_from([np.uint8, np.int16, np.float32]), frame_count=st.sampled_from([1, 3]))
def test_fill_valid_range_bounds_every_filled_value(method, content, seed, dtype, frame_count):
    frames = (100 + 20 * create_random_field((frame_count, *SHAPE), seed, blur=2)).astype(dtype)
    holes = np.array([create_random_holes(seed + index, fraction=0.02) for index in range(frame_count)])
    filled = inpaintkit.fill(frames, holes, axes="TYX", method=method, content=content, valid_range=(90.1, 105.3))
    assert filled[holes].astype(float).min() >= 90.1
    assert filled[holes].astype(float).max() <= 105.3
    np.testing.assert_array_equal(filled[~holes], frames[~holes])


@pytest.mark.slow
@pytest.mark.parametrize("content", ["picture", "measurement"])
@pytest.mark.parametrize("method", ["auto", "vb", "krige", "fmm", "patch"])
@settings(max_examples=6)
@given(seed=SEEDS)
def test_fill_step_edges_are_not_overshot(method, content, seed):
    depth = create_depth_map(seed)
    holes = create_random_holes(seed)
    filled = inpaintkit.fill(depth * ~holes, holes, method=method, content=content)
    tolerance = 0.02 * np.ptp(depth)  # Noise has slopes too.
    assert filled.min() >= depth[~holes].min() - tolerance
    assert filled.max() <= depth[~holes].max() + tolerance


@pytest.mark.parametrize("method", ["auto", "krige", "fmm"])
def test_fill_far_from_the_data_does_not_continue_a_gradient(method):
    ramp = np.tile(np.arange(300, dtype=np.float32), (40, 1))
    outside = ramp >= 30
    filled = inpaintkit.fill(ramp * ~outside, outside, method=method, content="measurement")
    assert filled[:, 30].mean() == pytest.approx(30, abs=0.5)
    assert filled.max() <= 29 + 16


@pytest.mark.slow
@given(seed=SEEDS, radius=st.integers(8, 14))
def test_fill_hidden_summit_rises_above_the_known_values(seed, radius):
    center = np.random.default_rng(seed).uniform(28, 36, 2)
    distance = np.hypot(*(np.indices((64, 64)) - center[:, None, None]))
    hill = 100 + 1000 * np.exp(-(distance**2) / (2 * 18**2))
    hole = create_disk_mask(hill.shape, 32, 32, radius)
    filled = inpaintkit.fill(hill * ~hole, hole)
    assert filled.max() - hill[~hole].max() > 0.7 * (hill.max() - hill[~hole].max())


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "krige", "vb", "fmm"])
@settings(max_examples=5)
@given(seed=SEEDS, radius=st.integers(10, 24))
def test_fill_lake_with_level_shore_is_level(method, seed, radius):
    shape = (80, 80)
    lake = np.hypot(*(np.indices(shape) - 40)) + 1.5 * create_random_field(shape, seed, blur=8) < radius
    terrain = 500 + 4 * ndimage.distance_transform_edt(~lake) * (1 + 0.1 * create_random_field(shape, seed, blur=4))
    filled = inpaintkit.fill(terrain * ~lake, lake, method=method, content="measurement")
    assert np.ptp(filled[lake]) <= 4
    assert 500 <= filled[lake].min() <= 505


@pytest.mark.slow
@pytest.mark.parametrize("start", [0, -180])
@pytest.mark.parametrize(("dtype", "axes"), [(np.float32, "YX"), (np.int16, "YX"), (np.float64, "ZYX")])
@settings(max_examples=4)
@given(seed=SEEDS)
def test_fill_period_is_accurate_where_the_angle_wraps(start, dtype, axes, seed):
    shape = SHAPE if axes == "YX" else (3, *SHAPE)
    unwrapped = np.rint(15 * create_random_field(shape, seed, blur=4))
    angles = (unwrapped % 360 + start).astype(dtype)
    holes = create_random_holes(seed, shape)
    filled, deviation = inpaintkit.fill_with_uncertainty(angles * ~holes, holes, axes=axes, period=360)
    errors = ((filled - angles.astype(float) + 180) % 360 - 180)[holes]
    linear_errors = (inpaintkit.fill(unwrapped * ~holes, holes, axes=axes, content="measurement") - unwrapped)[holes]
    assert np.abs(errors).mean() < 1.5 * np.abs(linear_errors).mean() + 0.5
    assert deviation[holes].mean() < 3 * np.abs(linear_errors).mean() + 1
    assert start <= filled.min() <= filled.max() <= start + 360
    np.testing.assert_array_equal(filled[~holes], angles[~holes])


@given(seed=SEEDS, dtype=st.sampled_from([np.uint8, np.int16, np.float32]), band_count=st.sampled_from([1, 3]))
def test_apply_declared_limits_leaves_no_marker_and_changes_only_what_it_must(seed, dtype, band_count):
    rng = np.random.default_rng(seed)
    original = rng.integers(0, 9, (200, band_count)).astype(dtype)
    is_filled = np.broadcast_to(rng.random((200, 1)) < 0.7, original.shape)
    marker_value, nodata = rng.integers(1, 8, 2).tolist()
    domain = ValueDomain((ValueRange(1, 7),), markers=((ValueRange(marker_value, marker_value),) * band_count,))

    def is_possible(pixels):
        return ((pixels >= 1) & (pixels <= 7) & (pixels != nodata)).all(axis=1) & (pixels != marker_value).any(axis=1)

    limited = original.copy()
    apply_declared_limits(limited, is_filled, domain, nodata, typical_pixel=np.full(band_count, rng.uniform(0, 8)))

    assert is_possible(limited)[is_filled[:, 0]].all()
    is_kept = is_possible(original) | ~is_filled[:, 0]
    np.testing.assert_array_equal(limited[is_kept], original[is_kept])


@pytest.mark.parametrize("valid_range", [(3, 2), (1,), "ab", 5, (float("nan"), 1), (float("inf"), None)])
def test_fill_malformed_valid_range_is_an_option_error(valid_range):
    with pytest.raises(OptionError, match="valid_range"):
        inpaintkit.fill(np.ones(SHAPE), create_random_holes(0), valid_range=valid_range)


def test_fill_valid_range_outside_the_dtype_is_an_input_error():
    with pytest.raises(InputError, match="300,400 holds no value of type uint8"):
        inpaintkit.fill(np.ones(SHAPE, np.uint8), create_random_holes(0), valid_range=(300, 400))
