"""The `axes` keyword of the Python API."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import inpaintkit
from inpaintkit import InputError, OptionError

from helpers.sample_images import create_hole_mask, create_ramp_image

AXIS_LENGTHS = {"T": 2, "Z": 4, "Y": 9, "X": 11, "C": 3}


def remove_axes(axes, removed_axes):
    return "".join(name for name in axes if name not in removed_axes)


def transpose_axes(array, source_axes, target_axes):
    return np.einsum(f"{source_axes}->{target_axes}", array)


@pytest.mark.slow
@given(
    permutation=st.permutations("TZYXC"),
    absent_axes=st.sets(st.sampled_from("TZC")),
    broadcast_axes=st.sampled_from(["TZC", "C", ""]),  # One mask for all frames, for each frame, or for each channel.
)
def test_fill_permuted_axes_gives_identical_result(permutation, absent_axes, broadcast_axes):
    axes = remove_axes("TZYXC", absent_axes)
    permuted_axes = remove_axes(permutation, absent_axes)
    mask_axes = remove_axes(axes, broadcast_axes)
    permuted_mask_axes = remove_axes(permuted_axes, broadcast_axes)
    rng = np.random.default_rng(0)
    image = rng.integers(0, 200, [AXIS_LENGTHS[name] for name in axes], np.uint8)
    mask = rng.random([AXIS_LENGTHS[name] for name in mask_axes]) < 0.1
    broadcast_shape = [AXIS_LENGTHS[name] if name in mask_axes else 1 for name in axes]
    hole = np.broadcast_to(mask.reshape(broadcast_shape), image.shape)
    damaged = np.where(hole, 255, image).astype(np.uint8)

    expected = inpaintkit.fill(image, mask, axes=axes, method="fmm")
    permuted_result = inpaintkit.fill(
        transpose_axes(damaged, axes, permuted_axes),
        transpose_axes(mask, mask_axes, permuted_mask_axes),
        axes=permuted_axes,
        method="fmm",
    )

    assert np.array_equal(transpose_axes(permuted_result, permuted_axes, axes), expected)
    assert np.array_equal(expected[~hole], image[~hole])


@pytest.mark.parametrize(("axes", "error_type"), [("YY", OptionError), ("TC", OptionError), ("TYX", InputError)])
def test_fill_invalid_axes_are_rejected(axes, error_type):
    with pytest.raises(error_type, match="axes"):
        inpaintkit.fill(create_ramp_image(1), create_hole_mask(), axes=axes)
