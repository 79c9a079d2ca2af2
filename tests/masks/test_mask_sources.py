"""Masks from rectangles, colors, alpha, nodata, channels and detectors."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from helpers.cli_runner import MASK_RECT_OPTION, run_cli_expecting_error, run_fill
from helpers.comparisons import assert_repaired
from helpers.image_files import load_image, save_image
from helpers.mask_command import run_mask_command
from helpers.sample_images import HOLE, SHAPE, create_hole_mask, create_ramp_image

STROKES = create_hole_mask() | create_hole_mask(hole=np.s_[24:32, 16:40])


@pytest.mark.parametrize(
    ("rectangle", "expected_slices"),
    [
        ("-10,-5,10,5", np.s_[35:, 38:]),
        ("25%,10%,50%,2", np.s_[4:6, 12:36]),
        ("-10%,0,10%,100%", np.s_[:, 43:]),
        ("-60,0,20,1", np.s_[:1, :8]),
    ],
)
def test_mask_rect_accepts_negative_and_percent_coordinates(rectangle, expected_slices):
    np.testing.assert_array_equal(run_mask_command(f"--mask-rect {rectangle}"), create_hole_mask(hole=expected_slices))


@pytest.mark.parametrize(
    ("dtype", "color_arguments"),
    [
        ("uint8", "magenta --tolerance 3"),
        ("uint8", "252,0,255"),
        ("uint16", "'#fc00ff'"),
        ("uint16", "65535,0,65535 --tolerance 800"),
    ],
)
def test_mask_color_selects_pixels_within_tolerance(dtype, color_arguments):
    pixels = create_ramp_image(3, dtype)
    pixels[STROKES] = np.array([252, 0, 255]) * (np.iinfo(dtype).max // 255)
    tifffile.imwrite("in.tif", pixels)
    np.testing.assert_array_equal(run_mask_command(f"--mask-color {color_arguments}", "in.tif"), STROKES)
    assert not run_mask_command("--mask-color magenta --tolerance 2", "in.tif").any()


def test_mask_alpha_selects_nearly_opaque_pixels_only_next_to_hole():
    """A soft eraser leaves a band of nearly opaque pixels around the transparent ones."""
    erased_slices = np.s_[7:15, 9:19]
    alpha = np.full(SHAPE, 255, np.uint8)
    alpha[erased_slices] = 253
    alpha[HOLE] = 0
    alpha[30, 30] = 253
    save_image(np.dstack([create_ramp_image(), alpha]), "in.png")
    np.testing.assert_array_equal(run_mask_command("--mask-alpha"), create_hole_mask(hole=erased_slices))


@pytest.mark.parametrize("mode", ["RGBA", "P"])
@pytest.mark.parametrize("method", ["auto", "fmm"])
def test_keep_alpha_fills_only_color_of_transparent_pixels(mode, method):
    pixels = np.full((*SHAPE, 4), (200, 90, 30, 255), np.uint8)
    pixels[:, 20:] = 0
    pixels[0, 0] = (9, 9, 9, 100)
    image = Image.fromarray(pixels)
    if mode == "P":
        image = image.quantize()
    image.save("in.png")
    filled = load_image(run_fill("in.png --keep-alpha", method))
    np.testing.assert_array_equal(filled[:, :20], pixels[:, :20])
    assert np.abs(filled[:, 20:] - np.array([200, 90, 30, 0])).max() <= 2
    assert not filled[:, 20:, 3].any()


def test_mask_nodata_in_one_band_fills_only_that_band():
    truth = create_ramp_image(3, np.float32)
    pixels = truth.copy()
    pixels[HOLE][..., 1] = np.nan
    tifffile.imwrite("in.tif", pixels, photometric="rgb")
    filled = tifffile.imread(run_fill("in.tif --mask-nodata"))
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(filled[..., ::2], pixels[..., ::2])
    assert_repaired(filled[..., 1], truth[..., 1])
    # The noise alone gives a mean error of 0.025, and a fill with the band's mean gives 0.11.
    assert np.abs(filled - truth)[HOLE][..., 1].mean() < 0.04


def test_mask_channel_selects_saved_selection():
    selection = STROKES * np.uint8(255)
    tifffile.imwrite("in.tif", np.dstack([create_ramp_image(), selection]), extrasamples=["unspecified"])
    np.testing.assert_array_equal(run_mask_command("--mask-channel 3", "in.tif"), STROKES)


def test_detect_dust_fills_bright_speck():
    pixels = np.full((96, 96), 100, np.uint8)
    pixels[8:11, 10:13] = 255
    save_image(pixels, "in.png")
    assert load_image(run_fill("in.png --detect dust")).max() == 100


def test_multiple_sources_give_their_union():
    pixels = np.dstack([create_ramp_image(), np.full(SHAPE, 250, np.uint8)])
    pixels[0, 0, 3] = 249
    pixels[1, 1, :3] = 255
    save_image(pixels, "in.png")
    save_image(create_hole_mask(hole=np.s_[2, 2]), "mask.png")
    mask = run_mask_command("--mask-alpha --mask-color white --mask mask.png --mask-rect 3,3,1,1 --mask-rect 47,39,5,5")
    assert np.argwhere(mask).tolist() == [[0, 0], [1, 1], [2, 2], [3, 3], [39, 47]]


@pytest.mark.parametrize(
    ("option", "expected_message", "expected_status"),
    [
        ("--mask-alpha", "no transparency", 1),
        ("--mask-nodata", "no nodata", 1),
        ("--mask-channel 3", "its last is 2", 1),
        ("--mask-rect 48,0,4,4", "outside", 1),
        ("--mask-rect 1,2,3", "X,Y,W,H", 2),
        ("--mask-color blurple", "blurple", 2),
        ("--mask-color 1,2", "takes 3", 1),
    ],
)
def test_inapplicable_source_is_rejected(option, expected_message, expected_status):
    assert expected_message in run_cli_expecting_error(f"fill in.png {option}", expected_status)


def test_mask_rect_is_scaled_only_for_reduced_copy_of_page():
    full_size_page = np.where(create_hole_mask(), 255, create_ramp_image(1)).astype(np.uint8)
    reduced_page = full_size_page[::2, ::2]
    unrelated_page = create_ramp_image(1)[::-2, ::-2]
    with tifffile.TiffWriter("in.tif") as writer:
        for page in (full_size_page, reduced_page, unrelated_page):
            writer.write(page, metadata=None)
    with tifffile.TiffFile(run_fill(f"in.tif {MASK_RECT_OPTION}")) as result:
        filled_pages = [page.asarray() for page in result.pages]
    assert max(page.max() for page in filled_pages) < 220
    known = ~create_hole_mask(unrelated_page.shape)
    np.testing.assert_array_equal(filled_pages[2][known], unrelated_page[known])
