"""Truncated files, oversized files and unsuitable output formats give a one-line error."""

import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from helpers.cli_runner import MASK_RECT_OPTION, run_cli_expecting_error
from helpers.image_files import save_image
from helpers.png_encoder import COLOR_TYPE_RGB, encode_png
from helpers.sample_images import create_ramp_image

TIFF_TYPE_LONG = 4
FIRST_IFD_OFFSET = 8


@pytest.mark.parametrize(
    ("pixels", "output_name", "expected_message"),
    [
        (create_ramp_image(3, np.uint16), "out.jpg", "JPEG cannot hold 16-bit"),
        (create_ramp_image(4), "out.jpg", "alpha"),
        (create_ramp_image(1, np.float32), "out.png", "float32"),
        (create_ramp_image(), "out.gif", "256 colo"),
        (create_ramp_image(), "out.xyz", "no known format"),
    ],
)
def test_output_format_unable_to_store_pixels_is_rejected(pixels, output_name, expected_message):
    cv2.imwrite("in.tif", pixels)
    error = run_cli_expecting_error(f"fill in.tif {MASK_RECT_OPTION} --method fmm -o {output_name}")
    assert expected_message in error


@pytest.mark.parametrize(("suffix", "expected_message"), [("pgm", "PGM cannot hold colo"), ("pbm", "bilevel")])
def test_netpbm_suffix_unable_to_store_color_is_rejected(suffix, expected_message):
    save_image(create_ramp_image(), "in.ppm")
    assert expected_message in run_cli_expecting_error(f"fill in.ppm {MASK_RECT_OPTION} -o out.{suffix}")


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "avif", "bmp", "gif", "ppm", "npy"])
def test_truncated_file_is_rejected(suffix):
    path = Path(f"in.{suffix}")
    if suffix == "npy":
        np.save(path, create_ramp_image())
    else:
        save_image(create_ramp_image(), path)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 4 // 5])
    error = run_cli_expecting_error(f"fill {path} {MASK_RECT_OPTION}")
    assert f"{path}: " in error
    assert "truncated" in error


def test_tiff_truncated_between_pages_is_rejected():
    path = Path("in.tif")
    save_image(create_ramp_image(), path, save_all=True, append_images=[Image.fromarray(create_ramp_image())])
    with tifffile.TiffFile(path) as tiff:
        second_ifd_offset = tiff.pages[1].offset
    path.write_bytes(path.read_bytes()[:second_ifd_offset])
    assert "truncated" in run_cli_expecting_error(f"fill in.tif {MASK_RECT_OPTION}")


@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp", "bmp", "gif", "ppm", "avif"])
def test_max_pixels_applies_to_every_format(suffix):
    save_image(create_ramp_image(), f"in.{suffix}")
    assert "1,920 pixels" in run_cli_expecting_error(f"fill in.{suffix} {MASK_RECT_OPTION} --max-pixels 1919")


def test_max_pixels_is_checked_from_header():
    Path("in.png").write_bytes(encode_png((40_000, 40_000), 8, COLOR_TYPE_RGB, scanlines=b""))
    error = run_cli_expecting_error(f"fill in.png {MASK_RECT_OPTION}")
    assert "1,600,000,000 pixels" in error
    assert "--max-pixels" in error


def encode_tiff_header(tags):
    """Return a TIFF file with one IFD and no pixel data. `tags` maps tag names to single integers."""
    entries = sorted((tifffile.TIFF.TAGS[name], value) for name, value in tags.items())
    ifd = struct.pack("<H", len(entries))
    ifd += b"".join(struct.pack("<HHII", code, TIFF_TYPE_LONG, 1, value) for code, value in entries)
    next_ifd_offset = 0
    return b"II*\0" + struct.pack("<I", FIRST_IFD_OFFSET) + ifd + struct.pack("<I", next_ifd_offset)


@pytest.mark.parametrize(
    "size_tags",
    [
        {"ImageWidth": 2000, "ImageLength": 2000, "SamplesPerPixel": 60_000, "StripOffsets": 8, "StripByteCounts": 8},
        {
            "ImageWidth": 16,
            "ImageLength": 16,
            "TileWidth": 131_072,
            "TileLength": 131_072,
            "TileOffsets": 8,
            "TileByteCounts": 8,
        },
    ],
    ids=["bands", "tiles"],
)
@pytest.mark.parametrize("geo_tags", [{}, {"ModelPixelScaleTag": 1}], ids=["tiff", "geotiff"])
def test_max_pixels_counts_bands_and_tile_size(size_tags, geo_tags):
    format_tags = {"BitsPerSample": 8, "Compression": 8, "PhotometricInterpretation": 1}
    Path("in.tif").write_bytes(encode_tiff_header(format_tags | size_tags | geo_tags))
    assert "--max-pixels" in run_cli_expecting_error("fill in.tif --mask-rect 1,1,2,2")
