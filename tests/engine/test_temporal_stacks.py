"""The fill of volumes and other stacks from adjacent slices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.restoration import inpaint_biharmonic

import inpaintkit

from helpers.comparisons import compute_masked_rmse
from helpers.sample_images import corrupt_masked_pixels, create_hole_mask, create_random_field
from helpers.sequence_fill import fill_corrupted_stack
from helpers.synthetic_video import create_moving_square_mask, create_panning_video

Z_SCORE_90_PERCENT = 1.645


def create_volume(shape=(9, 64, 64), blur=2):
    """Return a float32 Z×H×W field. `blur` is the sigma for all axes, or one for each."""
    return create_random_field(shape, blur=blur).astype(np.float32)


def create_volume_mask(volume):
    """Return a mask with one square in three consecutive slices, and another in a single slice."""
    hole = create_hole_mask(volume.shape, np.s_[2:5, 24:40, 20:36])
    hole[6, 40:56, 40:56] = True
    return hole


def fill_volume_with_uncertainty(truth, hole):
    return inpaintkit.fill_with_uncertainty(corrupt_masked_pixels(truth, hole), hole, axes="ZYX")


def measure_interval_coverage(truth, hole):
    """Return the fraction of `hole` where `truth` lies in the fill's 90% interval."""
    filled, deviation = fill_volume_with_uncertainty(truth, hole)
    is_covered = np.abs(filled - truth) <= Z_SCORE_90_PERCENT * deviation
    return is_covered[hole].mean()


def test_stack_fill_correlated_slices_outperforms_biharmonic():
    truth = create_volume()
    hole = create_volume_mask(truth)
    filled, _ = fill_volume_with_uncertainty(truth, hole)
    biharmonic_fill = inpaint_biharmonic(corrupt_masked_pixels(truth, hole), hole)
    assert compute_masked_rmse(filled, truth, hole) < 0.8 * compute_masked_rmse(biharmonic_fill, truth, hole)


def test_stack_fill_correlated_slices_has_calibrated_interval():
    truth = create_volume()
    assert 0.75 < measure_interval_coverage(truth, create_volume_mask(truth)) < 0.99


@pytest.mark.slow
def test_stack_fill_uncorrelated_slices_is_as_accurate_as_separate_fills():
    truth = create_volume(blur=(0, 2, 2))
    hole = create_moving_square_mask(truth, speed=3, size=10)
    damaged = corrupt_masked_pixels(truth, hole)
    separate_fills = np.stack([inpaintkit.fill(plane, mask) for plane, mask in zip(damaged, hole, strict=True)])
    filled = fill_corrupted_stack(truth, hole, "ZYX")
    assert compute_masked_rmse(filled, truth, hole) < 1.15 * compute_masked_rmse(separate_fills, truth, hole)


@pytest.mark.parametrize("content", ["picture", "measurement"])
@pytest.mark.parametrize("missing_value", [0, np.nan])
def test_stack_fill_missing_frame_comes_from_neighbors(content, missing_value):
    truth = create_panning_video(5, speed=0)[..., 0] + np.arange(5, dtype=np.float32)[:, None, None]
    hole = create_hole_mask(truth.shape, np.s_[2])
    filled = inpaintkit.fill(np.where(hole, missing_value, truth), hole, axes="TYX", content=content)
    assert np.abs(filled - truth).max() < 1.01


def test_stack_fill_missing_slice_has_calibrated_interval():
    truth = np.random.default_rng(0).normal(size=(5, 40, 40)).cumsum(axis=0)
    assert 0.85 < measure_interval_coverage(truth, create_hole_mask(truth.shape, np.s_[2])) < 0.95


def test_stack_fill_empty_slice_inherits_nodata_of_neighbors():
    volume = create_volume((3, 40, 40))
    volume[:, :, :10] = np.nan
    volume[1] = np.nan
    filled = inpaintkit.fill(volume, create_hole_mask(volume.shape, np.s_[1]), axes="ZYX")
    np.testing.assert_allclose(filled[1], (volume[0] + volume[2]) / 2, atol=1e-5)


def test_stack_fill_classes_are_copied_without_mixing():
    labels = np.digitize(create_volume(blur=(6, 2.5, 2.5)), [-0.4, 0.4])
    truth = np.array([3, 40, 7], np.uint8)[labels]
    hole = create_moving_square_mask(truth, size=24)
    hole[np.arange(9) % 3 != 1] = False
    hole[7] = True
    filled = fill_corrupted_stack(truth, hole, "ZYX", content="classes")
    assert set(np.unique(filled)) == {3, 7, 40}
    assert np.mean(filled[hole] != truth[hole]) < 0.1


def test_stack_fill_time_points_are_independent():
    first_stack = create_panning_video(3, speed=0)
    second_stack = first_stack.copy()
    second_stack[:, 28:36, 24:32] = 255
    stacks = np.stack([first_stack, second_stack])
    hole = np.zeros(stacks.shape[:4], bool)
    # The last slice of the first stack and the first slice of the second are adjacent in memory.
    hole[0, 2, 24:40, 20:36] = True
    hole[1, 0, 24:40, 20:36] = True
    np.testing.assert_array_equal(fill_corrupted_stack(stacks, hole, "TZYXC"), stacks)


@pytest.mark.slow
@given(
    shape=st.tuples(st.integers(2, 5), st.integers(1, 30), st.integers(2, 30), st.integers(1, 4)),
    dtype=st.sampled_from(["bool", "uint8", "int16", "uint64", "float16", "float64"]),
    content=st.sampled_from(["picture", "measurement", "classes"]),
    hole_fraction=st.sampled_from([0.02, 0.5]),
    is_mask_per_channel=st.booleans(),
    alpha=st.booleans(),
)
def test_stack_fill_random_input_meets_fill_contract(shape, dtype, content, hole_fraction, is_mask_per_channel, alpha):
    rng = np.random.default_rng(shape)
    stack = (rng.integers(0, 5, shape) * 9).astype(dtype)
    hole = rng.random(shape if is_mask_per_channel else shape[:3]) < hole_fraction
    if hole_fraction > 0.1:
        hole[-1] = True
    hole[:-1, 0, 0] = False
    stack[:, 0, 0] = 9

    filled = inpaintkit.fill(stack, hole, axes="TYXC", content=content, alpha=alpha)

    assert filled.dtype == stack.dtype
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(filled[~hole], stack[~hole])
    np.testing.assert_array_equal(fill_corrupted_stack(stack, hole, content=content, alpha=alpha), filled)
    if content == "classes":
        assert np.isin(filled, stack[~hole]).all()
