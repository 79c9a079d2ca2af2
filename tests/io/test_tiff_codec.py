"""TIFF files keep their storage, color model and page structure."""

import numpy as np
import pytest
import tifffile

from helpers.cli_runner import MASK_RECT_OPTION, run_cli_expecting_error, run_fill
from helpers.comparisons import assert_repaired
from helpers.image_files import load_image
from helpers.sample_images import SHAPE, corrupt_masked_pixels, create_hole_mask, create_ramp_image

KNOWN = ~create_hole_mask()
STACK_OPTIONS = [{"imagej": True}, {"ome": True}, {}, {"compression": "zlib"}]


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (16, 16), "compression": "lzw", "predictor": True},
        {"planarconfig": "separate", "compression": "zlib"},
        {"bigtiff": True, "byteorder": ">"},
        {"compression": "packbits"},
    ],
    ids=str,
)
def test_tiff_storage_options_are_preserved(options):
    truth = create_ramp_image(3, np.uint16)
    stored_axes = (2, 0, 1) if "planarconfig" in options else (0, 1, 2)
    tifffile.imwrite("in.tif", corrupt_masked_pixels(truth).transpose(stored_axes), photometric="rgb", **options)
    output_path = run_fill(f"in.tif {MASK_RECT_OPTION}")
    with tifffile.TiffFile("in.tif") as original, tifffile.TiffFile(output_path) as result:
        assert_repaired(result.asarray().transpose(np.argsort(stored_axes)), truth)
        assert result.is_bigtiff == original.is_bigtiff
        assert result.byteorder == original.byteorder
        for name in ("compression", "predictor", "tilewidth", "planarconfig"):
            assert getattr(result.pages[0], name) == getattr(original.pages[0], name)


@pytest.mark.parametrize(
    ("channel_count", "dtype", "options"),
    [
        (4, "uint16", {"photometric": "separated"}),
        (1, "uint8", {"photometric": "miniswhite"}),
        (3, "uint8", {"photometric": "cielab"}),
        (4, "uint8", {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
        (6, "float32", {"photometric": "minisblack", "planarconfig": "contig"}),
        (1, "float16", {}),
    ],
    ids=str,
)
def test_tiff_color_model_is_preserved(channel_count, dtype, options):
    truth = create_ramp_image(channel_count, dtype)
    if options.get("photometric") == "cielab":
        truth //= 2  # The a and b channels are signed, so the ramp must stay below 128.
    tifffile.imwrite("in.tif", corrupt_masked_pixels(truth), **options)
    output_path = run_fill(f"in.tif {MASK_RECT_OPTION}")
    with tifffile.TiffFile("in.tif") as original, tifffile.TiffFile(output_path) as result:
        assert_repaired(result.asarray(), truth)
        assert result.pages[0].photometric == original.pages[0].photometric
        assert result.pages[0].extrasamples == original.pages[0].extrasamples


def test_tiff_miniswhite_is_inverted_for_png_output():
    truth = create_ramp_image(1)
    tifffile.imwrite("in.tif", 255 - corrupt_masked_pixels(truth), photometric="miniswhite")
    assert_repaired(load_image(run_fill(f"in.tif {MASK_RECT_OPTION} -o out.png")), truth)


def test_tiff_12_bit_values_keep_their_scale():
    truth = create_ramp_image(1, np.uint16) >> 4
    tifffile.imwrite("in.tif", corrupt_masked_pixels(truth), bitspersample=12)
    assert_repaired(load_image(run_fill(f"in.tif {MASK_RECT_OPTION}")), truth)


def test_tiff_jpeg_compressed_input_has_no_generation_loss():
    tifffile.imwrite("in.tif", create_ramp_image(), compression="jpeg")
    filled = load_image(run_fill(f"in.tif {MASK_RECT_OPTION}"))
    np.testing.assert_array_equal(filled[KNOWN], tifffile.imread("in.tif")[KNOWN])


def write_corrupted_stack(path, options):
    """Write a Z stack of three pages, which could be mistaken for RGB planes, and return its truth."""
    truth = np.stack([create_ramp_image(1, np.uint16, seed=index) // (index + 1) for index in range(3)])
    tifffile.imwrite(path, truth * KNOWN, photometric="minisblack", metadata={"axes": "ZYX"}, **options)
    return truth


@pytest.mark.parametrize("options", STACK_OPTIONS, ids=str)
def test_tiff_stack_is_filled_in_every_page(options):
    truth = write_corrupted_stack("in.tif", options)
    with tifffile.TiffFile(run_fill(f"in.tif {MASK_RECT_OPTION}")) as result:
        assert result.series[0].axes == "ZYX"
        for page, expected in zip(result.asarray(), truth, strict=True):
            assert_repaired(page, expected)


@pytest.mark.parametrize("options", STACK_OPTIONS, ids=str)
def test_tiff_stack_is_extended_in_every_page(options):
    write_corrupted_stack("in.tif", options)
    assert tifffile.imread(run_fill("in.tif --extend 1,2,3,4")).shape == (3, 46, 52)


def test_tiff_stack_with_single_ifd_is_rejected():
    tifffile.imwrite("in.tif", np.zeros((5, *SHAPE), np.uint8), imagej=True, truncate=True)
    assert "stack" in run_cli_expecting_error(f"fill in.tif {MASK_RECT_OPTION}")
