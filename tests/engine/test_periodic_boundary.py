"""The `wrap` option, for images that repeat."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import inpaintkit
from inpaintkit import OptionError
from inpaintkit.solvers import METHODS

from helpers.sample_images import create_disk_mask, create_hole_mask

TILE_SHAPE = (96, 96)


def create_periodic_image():
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=TILE_SHAPE), 6, mode="wrap")
    return (128 + 40 * field / field.std()).clip(0, 255).astype(np.uint8)


def swap_quadrants(array):
    """Shift `array` cyclically by half its size. This operation is its own inverse."""
    return np.roll(array, (48, 48), axis=(0, 1))


def measure_seam_difference(image, hole, axis):
    """Return the mean absolute difference, in `hole`, between the first and last lines of `image` along `axis`."""
    first_line = np.take(image, 0, axis).astype(int)
    last_line = np.take(image, -1, axis).astype(int)
    return np.abs(first_line - last_line)[np.take(hole, 0, axis)].mean()


@pytest.mark.parametrize("method", METHODS)
def test_wrap_corner_hole_equals_shifted_center_hole(method):
    image = create_periodic_image()
    hole = create_disk_mask(TILE_SHAPE, 48, 48, 7)
    center_fill = inpaintkit.fill(image, hole, method=method, wrap="xy")
    corner_fill = inpaintkit.fill(swap_quadrants(image), swap_quadrants(hole), method=method, wrap="xy")
    assert np.array_equal(swap_quadrants(corner_fill), center_fill)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fmm", "vb", "patch"])
def test_wrap_border_hole_makes_image_seamless(method):
    y, x = np.indices(TILE_SHAPE)
    image = (create_periodic_image() // 4 + x + y).astype(np.uint8)
    hole = ~create_hole_mask(TILE_SHAPE, np.s_[8:-8, 8:-8])
    wrapped_fill = inpaintkit.fill(image, hole, method=method, wrap="xy")
    default_fill = inpaintkit.fill(image, hole, method=method)
    for axis in range(2):
        default_difference = measure_seam_difference(default_fill, hole, axis)
        assert measure_seam_difference(wrapped_fill, hole, axis) < default_difference / 3


def test_wrap_one_axis_leaves_other_axis_bounded():
    image = np.zeros((40, 40), np.uint8)
    image[-6:] = 200
    hole = create_hole_mask(image.shape, np.s_[:3, 10:30])
    assert inpaintkit.fill(image, hole, method="fmm", wrap="x")[0, 20] == 0
    assert inpaintkit.fill(image, hole, method="fmm", wrap="y")[0, 20] > 100


def test_wrap_unknown_axis_is_rejected():
    with pytest.raises(OptionError, match="x, y, xy"):
        inpaintkit.fill(create_periodic_image(), create_hole_mask(TILE_SHAPE), wrap="z")


@pytest.mark.slow
@settings(max_examples=40)
@given(
    shape=st.tuples(st.integers(1, 2), st.integers(1, 12), st.integers(2, 12), st.integers(1, 3)),
    hole_fraction=st.sampled_from([0.1, 0.5, 1.0]),
    wrap=st.sampled_from(["x", "y", "xy"]),
    is_mask_per_channel=st.booleans(),
    seed=st.integers(0, 99),
)
def test_wrap_random_mask_fills_exactly_the_hole(shape, hole_fraction, wrap, is_mask_per_channel, seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(shape if is_mask_per_channel else shape[:3]) < hole_fraction
    mask[:, 0, 0] = True
    mask[:, 0, 1] = False
    hole = np.broadcast_to(mask if is_mask_per_channel else mask[..., None], shape)
    image = np.where(hole, np.nan, rng.random(shape))
    progress_fractions = []

    result = inpaintkit.repair(image, mask, axes="TYXC", method="fmm", wrap=wrap, progress=progress_fractions.append)

    assert np.isfinite(result.image).all()
    assert np.array_equal(result.image[~hole], image[~hole])
    assert progress_fractions[-1] == pytest.approx(1)


def test_wrap_uncertainty_is_aligned_with_hole():
    hole = np.roll(create_disk_mask(TILE_SHAPE, 48, 48, 4), 48, axis=1)
    _, deviation = inpaintkit.fill_with_uncertainty(create_periodic_image(), hole, wrap="x")
    assert np.array_equal(deviation > 0, hole)
