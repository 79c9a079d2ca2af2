"""The options that modify a mask (--grow, --protect, --max-hole-size), and its preview."""

import json
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from inpaintkit.ops.morphology import dilate_disk

from helpers.cli_runner import MASK_RECT_OPTION, run_cli, run_cli_expecting_error, run_fill
from helpers.comparisons import find_changed_pixels
from helpers.image_files import load_image, save_image
from helpers.mask_command import run_mask_command
from helpers.sample_images import HOLE, create_hole_mask, create_ramp_image

MASKS = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=14))
RADII = st.integers(1, 6)
PROTECTED = create_hole_mask(hole=np.s_[:, 14:20])  # This covers the right half of `HOLE`.
SMALL_RECT_OPTION = "--mask-rect 19,8,2,2"  # One column away from `HOLE`, which has 48 pixels.


def create_disk_footprint(radius):
    return np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) <= radius


@given(mask=MASKS, radius=RADII)
def test_dilate_disk_positive_radius_matches_scipy_dilation(mask, radius):
    expected = ndimage.binary_dilation(mask, create_disk_footprint(radius))
    np.testing.assert_array_equal(dilate_disk(mask, radius), expected)


@given(mask=MASKS, radius=RADII)
def test_dilate_disk_negative_radius_matches_scipy_erosion(mask, radius):
    expected = ndimage.binary_erosion(mask, create_disk_footprint(radius), border_value=1)
    np.testing.assert_array_equal(dilate_disk(mask, -radius), expected)


def test_protect_applies_before_and_after_grow():
    save_image(PROTECTED, "protected.png")
    expected = run_mask_command("--mask-rect 10,8,4,6 --grow 3") & ~PROTECTED
    np.testing.assert_array_equal(run_mask_command(f"{MASK_RECT_OPTION} --grow 3 --protect protected.png"), expected)


def test_protect_leaves_protected_pixels_unchanged():
    save_image(PROTECTED, "protected.png")
    filled = load_image(run_fill(f"in.png {MASK_RECT_OPTION} --protect protected.png"))
    np.testing.assert_array_equal(find_changed_pixels(filled, create_ramp_image()), create_hole_mask() & ~PROTECTED)


def test_protect_file_as_output_is_rejected():
    save_image(PROTECTED, "protected.png")
    arguments = f"mask in.png {MASK_RECT_OPTION} --protect protected.png -o protected.png --overwrite"
    assert "an input" in run_cli_expecting_error(arguments)


def test_max_hole_size_is_inclusive():
    rect_options = f"{MASK_RECT_OPTION} {SMALL_RECT_OPTION}"
    mask = run_mask_command(f"{rect_options} --max-hole-size 48")
    np.testing.assert_array_equal(mask, run_mask_command(rect_options))


def test_max_hole_size_excludes_large_hole_from_grown_neighbor():
    mask = run_mask_command(f"{MASK_RECT_OPTION} {SMALL_RECT_OPTION} --max-hole-size 47 --grow 3")
    expected = run_mask_command(f"{SMALL_RECT_OPTION} --grow 3") & ~create_hole_mask()
    np.testing.assert_array_equal(mask, expected)


def test_max_hole_size_uses_8_connectivity():
    diagonal_neighbor_option = "--mask-rect 18,14,1,1"
    assert not run_mask_command(f"{MASK_RECT_OPTION} {diagonal_neighbor_option} --max-hole-size 48").any()


def test_max_hole_size_is_measured_per_band():
    values = create_ramp_image(2, np.float32)
    values[HOLE][..., 0] = np.nan
    values[9, 11, 1] = np.nan
    np.save("in.npy", values)
    filled = np.load(run_fill("in.npy --mask-nodata --max-hole-size 5"))
    assert np.isnan(filled).sum(axis=(0, 1)).tolist() == [48, 0]


def test_preview_tints_only_masked_pixels():
    report = json.loads(run_cli(f"mask in.png {MASK_RECT_OPTION} --grow -1 --preview preview.png --json").stdout)
    tinted = find_changed_pixels(load_image("preview.png"), create_ramp_image())
    np.testing.assert_array_equal(tinted, create_hole_mask(hole=np.s_[9:13, 11:17]))
    assert report["pixels"] == 24
    assert not Path("out.png").exists()
