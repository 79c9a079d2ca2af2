"""Mask files in the conventions that users' tools produce: binarization, validation and resizing."""

import json
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageDraw, ImageFont

from helpers.cli_runner import run_cli, run_cli_expecting_error, run_fill
from helpers.image_files import load_image, save_image
from helpers.mask_command import run_mask_command
from helpers.sample_images import SHAPE, create_hole_mask, create_ramp_image

STROKES = create_hole_mask() | create_hole_mask(hole=np.s_[24:32, 16:40])
LABELS = (STROKES * (1 + np.arange(SHAPE[1]) % 3)).astype(np.uint8)


def draw_strokes(foreground, background, dtype=np.uint8):
    """Return an image that is `foreground` at `STROKES`, and `background` outside them."""
    return np.where(STROKES[..., None], foreground, background).astype(dtype).squeeze()


def with_corner_pixel(pixels, value):
    pixels = pixels.copy()
    pixels[0, 0] = value
    return pixels


# Binarization.


@pytest.mark.parametrize(
    ("filename", "pixels", "options"),
    [
        ("zero-one.png", draw_strokes(1, 0), ""),
        ("white.png", draw_strokes(255, 0), ""),
        ("16-bit.png", draw_strokes(65535, 0, np.uint16), ""),
        ("16-bit-zero-one.png", draw_strokes(1, 0, np.uint16), ""),
        ("float.tif", draw_strokes(1, 0, np.float32), ""),
        ("lossy.jpg", draw_strokes(255, 0), ""),
        ("red.png", draw_strokes((255, 0, 0), 0), ""),
        ("red.jpg", draw_strokes((255, 0, 0), 0), ""),
        ("red-on-white.png", draw_strokes((255, 0, 0), 255), ""),
        ("red-and-green.png", np.dstack([LABELS == 1, LABELS > 1, np.zeros(SHAPE, bool)]) * np.uint8(200), ""),
        ("black-on-transparent.png", draw_strokes((0, 0, 0, 255), 0), ""),
        ("translucent-on-transparent.png", draw_strokes((255, 0, 0, 90), (255, 255, 255, 0)), ""),
        ("labels.png", LABELS, ""),
        ("labels.gif", LABELS, ""),
        ("viridis.png", draw_strokes((253, 231, 37), (68, 1, 84)), ""),
        ("nearly-opaque.png", with_corner_pixel(draw_strokes(255, (0, 0, 0, 255)), (0, 0, 0, 254)), ""),
        ("screenshot.png", with_corner_pixel(draw_strokes(255, (0, 0, 0, 255)), (255, 255, 255, 0)), ""),
        ("black.png", draw_strokes(0, 255), "--holes black"),
        ("black.jpg", draw_strokes(0, 255), "--holes black"),
        ("black-zero-one.png", draw_strokes(0, 1), "--holes black"),
        ("black-on-transparent.png", draw_strokes((0, 0, 0, 255), 0), "--holes black"),
        ("erased.png", np.dstack([create_ramp_image(), draw_strokes(0, 255)]), "--holes transparent"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mask_file_in_any_convention_gives_same_mask(filename, pixels, options):
    save_options = {"quality": 90, "subsampling": 0} if filename.endswith("jpg") else {}
    save_image(pixels, filename, **save_options)
    np.testing.assert_array_equal(run_mask_command(f"--mask {filename} {options}"), STROKES)


@pytest.mark.parametrize("dtype", [bool, np.int64, np.float64])
def test_npy_mask_selects_nonzero_values(dtype):
    np.save("mask.npy", LABELS.astype(dtype))
    np.testing.assert_array_equal(run_mask_command("--mask mask.npy"), STROKES)


@pytest.mark.parametrize("bit_depth", [4, 8])
def test_bmp_mask_with_two_color_palette_is_read(bit_depth):
    indices = create_hole_mask()[::-1].astype(np.uint8)
    rows = indices if bit_depth == 8 else indices[:, ::2] * 16 + indices[:, 1::2]
    height, width = SHAPE
    palette_size = 2
    pixel_offset = 62
    file_header = struct.pack("<2sI4xI", b"BM", pixel_offset + rows.nbytes, pixel_offset)
    info_header = struct.pack("<IiiHH16xI4x", 40, width, height, 1, bit_depth, palette_size)
    palette = b"\0\0\0\0\xff\xff\xff\0"
    Path("mask.bmp").write_bytes(file_header + info_header + palette + rows.tobytes())
    np.testing.assert_array_equal(run_mask_command("--mask mask.bmp"), create_hole_mask())


@pytest.mark.parametrize("background", [(0, 0, 255), (0, 255, 255)])
def test_two_color_mask_treats_lighter_color_as_white(background):
    yellow = (255, 255, 0)
    save_image(np.where(create_hole_mask()[..., None], yellow, background).astype(np.uint8), "mask.png")
    np.testing.assert_array_equal(run_mask_command("--mask mask.png --holes white"), create_hole_mask())
    np.testing.assert_array_equal(run_mask_command("--mask mask.png --holes black"), ~create_hole_mask())


@pytest.mark.parametrize(
    ("filename", "pixels"),
    [
        ("black.png", np.zeros(SHAPE, np.uint8)),
        ("transparent.png", np.full((*SHAPE, 4), (255, 255, 255, 0), np.uint8)),
        ("noisy.jpg", np.random.default_rng(0).integers(6, size=SHAPE, dtype=np.uint8)),
    ],
    ids=["black", "transparent", "noisy"],
)
def test_blank_mask_copies_input_with_message(filename, pixels):
    save_image(pixels, filename, quality=100)
    assert "copy" in run_cli(f"fill in.png {filename}").stderr
    np.testing.assert_array_equal(load_image("in-filled.png"), create_ramp_image())


def test_large_mask_with_single_pixel_is_not_blank():
    pixels = np.full((700, 900), 50, np.uint8)
    pixels[333, 777] = 255
    save_image(pixels, "in.png")
    save_image(pixels == 255, "mask.png")
    assert (load_image(run_fill("in.png mask.png")) == 50).all()


# Soft masks.


@pytest.fixture
def soft_mask():
    """Write a blurred rectangle to soft.png, and return its uint8 coverage."""
    rectangle = create_hole_mask(hole=np.s_[12:28, 14:34]) * np.uint8(255)
    coverage = cv2.GaussianBlur(rectangle, (0, 0), 2)
    save_image(coverage, "soft.png")
    return coverage


def test_soft_mask_default_threshold_is_half(soft_mask):
    np.testing.assert_array_equal(run_mask_command("--mask soft.png"), soft_mask > 127)


def test_soft_mask_explicit_threshold_is_applied(soft_mask):
    np.testing.assert_array_equal(run_mask_command("--mask soft.png --threshold 0.1"), soft_mask > 25)


@pytest.mark.usefixtures("soft_mask")
def test_soft_mask_gives_no_threshold_hint():
    assert "--threshold" not in run_cli("mask in.png --mask soft.png -o out.png").stderr


def test_label_mask_with_labels_below_threshold_gives_working_hint():
    label_grid = np.pad(np.arange(1, 21).reshape(4, 5), 1)
    labels = np.kron(label_grid, np.ones((10, 10))).astype(np.uint8)
    save_image(labels, "labels.png")
    assert "--threshold 0" in run_cli("mask labels.png --mask labels.png --holes white -o default.png").stderr
    mask = run_mask_command("--mask labels.png --holes white --threshold 0", "labels.png")
    np.testing.assert_array_equal(mask, labels > 0)


def test_feather_attenuates_halo_only_within_soft_mask(soft_mask):
    background_level = 100
    save_image((background_level + soft_mask // 2).astype(np.uint8), "in.png")
    unfeathered = load_image(run_fill("in.png soft.png"))
    feathered = load_image(run_fill("in.png soft.png --feather"))
    assert unfeathered.max() > 140
    assert feathered.max() < 120
    assert (feathered[soft_mask == 0] == background_level).all()
    partial_coverage = soft_mask[20, 12]
    assert feathered[soft_mask == partial_coverage].min() > background_level


# Size, orientation and pages.


def test_resize_mask_upscaling_stays_aligned():
    save_image(STROKES[::2, ::2], "small.png")
    assert np.count_nonzero(run_mask_command("--mask small.png --resize-mask") != STROKES) <= 8


def test_resize_mask_downscaling_keeps_thin_stroke():
    save_image(create_hole_mask((160, 192), np.s_[41, :]), "large.png")
    np.testing.assert_array_equal(run_mask_command("--mask large.png --resize-mask"), create_hole_mask(hole=np.s_[10]))


def test_mask_with_exif_orientation_is_read_as_displayed():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # Rotate clockwise for display.
    save_image(np.rot90(STROKES), "mask.png", exif=exif)
    np.testing.assert_array_equal(run_mask_command("--mask mask.png"), STROKES)


def write_two_page_mask(path):
    tifffile.imwrite(path, np.stack([STROKES, create_hole_mask()]) * np.uint8(255))


def test_multipage_mask_applies_page_by_page():
    tifffile.imwrite("in.tif", np.stack([create_ramp_image(1)] * 2))
    write_two_page_mask("mask.tif")
    report = json.loads(run_cli("fill in.tif mask.tif --method fmm --json").stdout)
    assert report["methods"] == {"fmm": STROKES.sum() + create_hole_mask().sum()}


def test_multipage_mask_for_single_page_is_rejected():
    write_two_page_mask("mask.tif")
    assert "2 pages" in run_cli_expecting_error("fill in.png mask.tif")


def test_size_mismatch_for_bands_read_as_pages_reports_page_count():
    np.save("cube.npy", np.ones((*SHAPE, 20)))
    save_image(create_hole_mask(), "mask.png")
    assert f"read as {SHAPE[0]} pages" in run_cli_expecting_error("fill cube.npy mask.png")


# Validation.


@pytest.mark.parametrize(
    ("pixels", "expected_fragments"),
    [
        (draw_strokes(0, 255), ["87.5% white", "12.5% black", "--holes white", "--holes black"]),
        (draw_strokes(0, (255, 0, 0)), ["--holes white"]),
        (draw_strokes(0, (0, 0, 0, 255)), ["--holes transparent"]),
        (np.dstack([create_ramp_image(), draw_strokes(0, 255)]), ["--holes transparent"]),
        (create_ramp_image(seed=1), ["swapped"]),
        (np.ones((20, 24), np.uint8), ["24×20", "48×40", "--resize-mask"]),
        (np.full(SHAPE, 255, np.uint8), ["nothing is left to fill from"]),
    ],
    ids=["black on white", "black on red", "transparent strokes", "erased image", "image", "wrong size", "all hole"],
)
def test_ambiguous_or_invalid_mask_is_rejected_with_remedy(pixels, expected_fragments):
    save_image(pixels, "mask.png")
    error = run_cli_expecting_error("fill in.png mask.png --method fmm")
    for fragment in expected_fragments:
        assert fragment in error


def test_dark_color_mask_with_large_white_area_is_ambiguous():
    pixels = np.full((*SHAPE, 3), 255, np.uint8)
    pixels[:, : SHAPE[1] * 2 // 3] = (0, 0, 110)
    save_image(pixels, "mask.png")
    assert "either could be the hole" in run_cli_expecting_error("fill in.png mask.png")


@pytest.mark.parametrize("image", [create_ramp_image(), LABELS * 60], ids=["photo", "drawing"])
def test_swapped_image_and_mask_are_rejected_unless_holes_is_given(image):
    save_image(image, "in.png")
    save_image(STROKES, "mask.png")
    assert "swapped" in run_cli_expecting_error("fill mask.png in.png --method fmm")
    run_cli("mask mask.png --mask in.png --holes white -o out.png")


@pytest.fixture
def text_coverage():
    """Return the uint8 coverage of antialiased text, and write its thresholded mask to mask.png."""
    image = Image.new("L", (160, 48))
    ImageDraw.Draw(image).text((8, 8), "Sample text", 255, ImageFont.load_default(26))
    coverage = np.asarray(image)
    save_image(coverage > 127, "mask.png")
    return coverage


def test_halo_check_antialiased_text_gives_working_grow_hint(text_coverage):
    save_image(255 - text_coverage, "text.png")
    assert "--grow 2" in run_cli("fill text.png mask.png --method fmm").stderr
    assert load_image("text-filled.png").min() < 250
    assert "--grow" not in run_cli("fill text.png mask.png --method fmm --grow 2 -o grown.png").stderr
    assert load_image("grown.png").min() > 250


def test_halo_check_bilevel_text_gives_no_hint(text_coverage):
    save_image(np.where(text_coverage > 127, 0, 255).astype(np.uint8), "text.png")
    assert "--grow" not in run_cli("fill text.png mask.png --method fmm").stderr
