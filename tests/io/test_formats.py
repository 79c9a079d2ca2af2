"""A fill preserves each format's pixel type and structure. Other libraries write the inputs and read the results."""

import struct
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageSequence

from inpaintkit.io import formats
from inpaintkit.io.reader import read_image_file
from inpaintkit.io.writer import write_array

from helpers.cli_runner import MASK_RECT_OPTION, run_fill
from helpers.comparisons import assert_repaired
from helpers.image_files import load_image, save_image
from helpers.png_encoder import COLOR_TYPE_GRAY, encode_png, pack_scanlines
from helpers.sample_images import SHAPE, corrupt_masked_pixels, create_hole_mask, create_ramp_image

KNOWN = ~create_hole_mask()


def read_with_opencv(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


# Pixel types.


@pytest.mark.parametrize(
    ("suffix", "channel_count", "dtype"),
    [
        *(("png", channel_count, dtype) for channel_count in (1, 3, 4) for dtype in ("uint8", "uint16")),
        *(("tif", channel_count, dtype) for channel_count in (1, 3) for dtype in ("uint8", "uint16", "float32")),
        *(("tif", 1, dtype) for dtype in ("int8", "int16", "int32", "float64")),
        *(("pnm", channel_count, dtype) for channel_count in (1, 3) for dtype in ("uint8", "uint16")),
        *(("bmp", channel_count, "uint8") for channel_count in (1, 3, 4)),
        *(("webp", channel_count, "uint8") for channel_count in (3, 4)),
    ],
)
def test_lossless_format_preserves_pixels_and_dtype(suffix, channel_count, dtype):
    truth = create_ramp_image(channel_count, dtype)
    cv2.imwrite(f"in.{suffix}", corrupt_masked_pixels(truth))
    output_path = run_fill(f"in.{suffix} {MASK_RECT_OPTION}")
    assert output_path.name == f"in-filled.{suffix}"
    assert_repaired(read_with_opencv(output_path), truth)


@pytest.mark.parametrize(
    ("suffix", "options"), [("png", {}), ("tif", {"compression": "group4"}), ("bmp", {}), ("pbm", {})]
)
def test_bilevel_input_gives_bilevel_output(suffix, options):
    truth = create_hole_mask(hole=np.s_[:24])
    Image.fromarray(corrupt_masked_pixels(truth)).save(f"in.{suffix}", **options)
    with Image.open(run_fill(f"in.{suffix} {MASK_RECT_OPTION}")) as result:
        assert result.mode == "1"
        np.testing.assert_array_equal(np.asarray(result.convert("L")) > 0, truth)


@pytest.mark.parametrize("input_suffix", ["gif", "bmp", "tif", "png"])
@pytest.mark.parametrize("output_suffix", ["gif", "bmp", "tif", "png"])
def test_palette_input_gives_palette_output(input_suffix, output_suffix):
    Image.fromarray(create_ramp_image()).quantize(20).save(f"in.{input_suffix}")
    original = load_image(f"in.{input_suffix}", "RGB")
    with Image.open(run_fill(f"in.{input_suffix} {MASK_RECT_OPTION} -o out.{output_suffix}")) as result:
        assert result.mode == "P"
        filled = np.asarray(result.convert("RGB"))
    np.testing.assert_array_equal(filled[KNOWN], original[KNOWN])
    hole_colors = set(map(tuple, filled[~KNOWN]))
    known_colors = set(map(tuple, original[KNOWN]))
    assert hole_colors <= known_colors


@given(
    file_format=st.sampled_from([formats.PNG, formats.TIFF, formats.NPY]),
    pixels=arrays(st.sampled_from(["u1", "u2"]), st.tuples(st.integers(1, 5), st.integers(1, 5), st.integers(2, 4))),
)
def test_write_array_small_array_round_trips(file_format, pixels):
    path = f"any{file_format.suffixes[0]}"
    write_array(pixels, path, overwrite=True)
    np.testing.assert_array_equal(read_image_file(path).pages[0].pixels, pixels, strict=True)


# PNG.


def test_png_gray_with_alpha_is_preserved():
    truth = create_ramp_image(2)
    save_image(corrupt_masked_pixels(truth), "in.png")
    assert_repaired(load_image(run_fill(f"in.png {MASK_RECT_OPTION}")), truth)


@pytest.mark.parametrize("bit_depth", [1, 2, 4])
def test_png_low_bit_depth_is_preserved(bit_depth):
    levels = np.random.default_rng(0).integers(2**bit_depth, size=SHAPE, dtype=np.uint8)
    Path("in.png").write_bytes(encode_png(SHAPE, bit_depth, COLOR_TYPE_GRAY, pack_scanlines(levels, bit_depth)))
    output_path = run_fill(f"in.png {MASK_RECT_OPTION}")
    assert tuple(output_path.read_bytes()[24:26]) == (bit_depth, COLOR_TYPE_GRAY)  # Two fields of IHDR.
    level_spacing = 255 // (2**bit_depth - 1)
    np.testing.assert_array_equal(read_with_opencv(output_path)[KNOWN], levels[KNOWN] * level_spacing)


def test_png_color_key_is_not_converted_to_alpha():
    color_key = (1, 2, 3)
    pixels = create_ramp_image()
    pixels[:, :13] = color_key
    save_image(pixels, "in.png", transparency=color_key)
    with Image.open(run_fill(f"in.png {MASK_RECT_OPTION}")) as result:
        assert result.mode == "RGB"
        assert result.info["transparency"] == color_key
        np.testing.assert_array_equal(np.asarray(result)[KNOWN], pixels[KNOWN])


# Netpbm, BMP and NPY.


def test_pgm_12_bit_values_keep_their_scale():
    truth = create_ramp_image(1, np.uint16) >> 4
    samples = " ".join(map(str, corrupt_masked_pixels(truth).flat))
    Path("in.pgm").write_text(f"P2\n# a note\n48 40\n4095\n{samples}\n")
    output_path = run_fill(f"in.pgm {MASK_RECT_OPTION}")
    assert output_path.read_bytes().startswith(b"P5\n# a note\n48 40\n4095\n")
    assert_repaired(read_with_opencv(output_path), truth)


def test_netpbm_color_input_named_pgm_gives_pnm_output():
    save_image(create_ramp_image(), "misnamed.pgm", format="PPM")
    assert run_fill(f"misnamed.pgm {MASK_RECT_OPTION}").name == "misnamed-filled.pnm"


def write_32_bit_bmp(path, colors, fourth_byte):
    """Write a BMP with a BITMAPINFOHEADER, which does not say whether each pixel's `fourth_byte` is alpha."""
    height, width = fourth_byte.shape
    rows = np.dstack([colors[..., ::-1], fourth_byte])[::-1].tobytes()
    pixel_offset = 54
    file_header = struct.pack("<2sI4xI", b"BM", pixel_offset + len(rows), pixel_offset)
    info_header = struct.pack("<IiiHH24x", 40, width, height, 1, 32)
    Path(path).write_bytes(file_header + info_header + rows)


def test_bmp_nonzero_fourth_byte_is_alpha():
    colors = create_ramp_image()
    alpha = create_ramp_image(4)[..., 3]
    write_32_bit_bmp("in.bmp", colors, alpha)
    filled = load_image(run_fill(f"in.bmp {MASK_RECT_OPTION}"))
    np.testing.assert_array_equal(filled[KNOWN], np.dstack([colors, alpha])[KNOWN])


def test_bmp_all_zero_fourth_byte_is_padding():
    colors = create_ramp_image()
    write_32_bit_bmp("in.bmp", colors, np.zeros(SHAPE, np.uint8))
    filled = load_image(run_fill(f"in.bmp {MASK_RECT_OPTION}"))
    np.testing.assert_array_equal(filled[KNOWN], colors[KNOWN])


@pytest.mark.parametrize("shape", [SHAPE, (*SHAPE, 5), (3, *SHAPE), (2, *SHAPE, 3)])
def test_npy_shape_is_preserved(shape):
    np.save("in.npy", np.full(shape, -7, ">i4"))
    filled = np.load(run_fill(f"in.npy {MASK_RECT_OPTION}"))
    assert filled.shape == shape
    assert (filled == -7).all()


# Animations.


@pytest.mark.parametrize(("suffix", "options"), [("gif", {"disposal": 2}), ("png", {}), ("webp", {"lossless": True})])
@pytest.mark.parametrize("has_transparency", [False, True])
def test_animation_is_filled_in_every_frame(suffix, options, has_transparency):
    durations_ms = [50, 120, 70]
    truth = [np.full((*SHAPE, 4), (60 * index, 200, 90, 255), np.uint8) for index in range(3)]
    for index, frame in enumerate(truth):
        frame[30:, 10 * index : 10 * index + 10] = 0 if has_transparency else 255
    images = [Image.fromarray(np.where(KNOWN[..., None], frame, 255)) for frame in truth]
    images[0].save(f"in.{suffix}", save_all=True, append_images=images[1:], duration=durations_ms, loop=3, **options)

    filled_frames = []
    filled_durations_ms = []
    with Image.open(run_fill(f"in.{suffix} {MASK_RECT_OPTION}")) as result:
        assert result.format.lower() == suffix
        assert result.info["loop"] == 3
        for image in ImageSequence.Iterator(result):
            filled_frames.append(np.asarray(image.convert("RGBA")))
            filled_durations_ms.append(image.info["duration"])
    assert filled_durations_ms == durations_ms
    for frame, expected in zip(filled_frames, truth, strict=True):
        is_visible = frame[..., 3:] > 0
        np.testing.assert_array_equal(frame * is_visible, expected)


# Lossy formats.


@pytest.mark.parametrize(
    ("filename", "mode", "options", "expected_suffix"),
    [
        ("in.jpg", "RGB", {"progressive": True}, ".png"),
        ("in.jpg", "L", {}, ".png"),
        ("in.jpg", "CMYK", {}, ".tif"),
        ("in.webp", "RGB", {"quality": 80}, ".png"),
        ("in.avif", "RGB", {}, ".png"),
    ],
)
def test_lossy_input_gives_lossless_output(filename, mode, options, expected_suffix):
    Image.fromarray(create_ramp_image()).convert(mode).save(filename, **options)
    output_path = run_fill(f"{filename} {MASK_RECT_OPTION}")
    assert output_path.suffix == expected_suffix
    np.testing.assert_array_equal(load_image(output_path)[KNOWN], load_image(filename)[KNOWN])


def test_webp_lossless_input_preserves_transparent_colors():
    pixels = create_ramp_image(4)
    pixels[30:, :, 3] = 0
    save_image(pixels, "in.webp", lossless=True, exact=True)
    output_path = run_fill(f"in.webp {MASK_RECT_OPTION}")
    assert b"VP8L" in output_path.read_bytes()
    np.testing.assert_array_equal(load_image(output_path)[KNOWN], pixels[KNOWN])


def assert_10_bit_precision(path, truth):
    """Assert that `path` is a 16-bit file whose known pixels are within 2 levels of the 10-bit `truth`."""
    filled = read_with_opencv(path)[..., ::-1]
    assert filled.dtype == np.uint16
    assert np.abs((filled >> 6).astype(int) - truth)[KNOWN].max() <= 2


def test_avif_10_bit_input_keeps_its_precision():
    truth = create_ramp_image(3, np.uint16) >> 6
    Path("in.avif").write_bytes(imagecodecs.avif_encode(truth, 100, bitspersample=10, speed=10))
    assert_10_bit_precision(run_fill(f"in.avif {MASK_RECT_OPTION}"), truth)


def test_heic_10_bit_input_keeps_its_precision():
    truth = create_ramp_image(3, np.uint16) >> 6
    pillow_heif.encode("RGB;16", SHAPE[::-1], (truth << 6).tobytes(), "in.heic", quality=-1, chroma=444)
    assert_10_bit_precision(run_fill(f"in.heic {MASK_RECT_OPTION}"), truth)


@pytest.mark.parametrize("suffix", ["jpg", "avif", "heic"])
def test_lossy_output_is_near_truth(suffix):
    truth = create_ramp_image()
    save_image(corrupt_masked_pixels(truth), "in.png")
    output_path = run_fill(f"in.png {MASK_RECT_OPTION} -o out.{suffix}")
    filled = np.asarray(pillow_heif.open_heif(output_path)) if suffix == "heic" else load_image(output_path)
    assert np.abs(filled.astype(int) - truth).mean() < 6


def test_jpeg_output_reuses_quantization_tables_and_subsampling():
    save_image(create_ramp_image(), "in.jpg", quality=61, subsampling="4:2:2")
    output_path = run_fill(f"in.jpg {MASK_RECT_OPTION} -o out.jpg")
    with Image.open("in.jpg") as original, Image.open(output_path) as result:
        assert result.quantization == original.quantization
        assert result.layer == original.layer
