"""`inpaint fill` and the Python API give identical results."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import inpaintkit

from helpers.cli_runner import MASK_RECT_OPTION, run_cli, run_fill
from helpers.image_files import load_image, save_image
from helpers.sample_images import HOLE, SHAPE, corrupt_masked_pixels, create_hole_mask, create_ramp_image


@pytest.fixture
def input_files():
    save_image(corrupt_masked_pixels(create_ramp_image()), "in.png")
    save_image(create_hole_mask(), "mask.png")


def create_opaque_image(channel_count, seed=0):
    """Return a gray, RGB or opaque RGBA image."""
    if channel_count == 4:
        return np.dstack([create_ramp_image(seed=seed), np.full(SHAPE, 255, np.uint8)])
    return create_ramp_image(channel_count, seed=seed)


def format_csv_row(row):
    return {column: "" if value is None else str(value) for column, value in row.items()}


def test_method_option_matches_python_api(input_files):
    expected = inpaintkit.fill(create_ramp_image(), create_hole_mask(), method="fmm", radius=9)
    np.testing.assert_array_equal(load_image(run_fill("in.png mask.png --radius 9")), expected)
    assert (load_image(run_fill("in.png mask.png")) != expected).any()


def test_source_option_matches_python_api(input_files):
    save_image(create_hole_mask(hole=np.s_[25:, :]), "source.png")
    expected = inpaintkit.fill(create_ramp_image(), create_hole_mask(), method="patch", source=load_image("source.png"))
    np.testing.assert_array_equal(load_image(run_fill("in.png mask.png --source source.png", "patch")), expected)


def test_trace_option_matches_python_api(input_files):
    reference = create_ramp_image(seed=1)
    rows = []
    inpaintkit.fill(create_ramp_image(), create_hole_mask(), method="anneal", reference=reference, trace=rows.append)
    assert rows

    save_image(reference, "reference.png")
    run_fill("in.png mask.png --reference reference.png --trace trace.csv", "anneal")
    with Path("trace.csv").open() as file:
        assert list(csv.DictReader(file)) == [format_csv_row(row) for row in rows]


@pytest.mark.parametrize("image_channel_count", [3, 4])
@pytest.mark.parametrize("reference_channel_count", [1, 3, 4])
def test_reference_with_other_channels_matches_python_api(image_channel_count, reference_channel_count):
    image = create_opaque_image(image_channel_count)
    reference = create_opaque_image(reference_channel_count, seed=1)
    save_image(image, "in.png")
    save_image(reference, "reference.png")

    filled = load_image(run_fill(f"in.png {MASK_RECT_OPTION} --reference reference.png", "patch"))

    assert np.abs(filled.astype(int) - image).max() < 50
    assert (filled[..., 3:] == 255).all()
    has_alpha = image_channel_count == 4
    expected = inpaintkit.fill(image, create_hole_mask(), method="patch", reference=reference, alpha=has_alpha)
    assert np.array_equal(filled, expected)


def test_palette_image_matches_python_api():
    image = Image.fromarray(create_ramp_image()).quantize(12)
    image.save("in.png")
    palette = np.reshape(image.getpalette(), (-1, 3)).astype(np.uint8)
    expected = inpaintkit.fill(np.asarray(image), create_hole_mask(), palette=palette)
    assert np.array_equal(load_image(run_fill(f"in.png {MASK_RECT_OPTION}", "auto")), expected)


def test_feather_option_matches_python_api():
    y, x = np.indices(SHAPE)
    image = create_ramp_image()
    save_image(image, "in.png")
    save_image((255 * (9 - np.hypot(y - 20, x - 20)) / 6).clip(0, 255).astype(np.uint8), "soft.png")
    run_cli("mask in.png --mask soft.png --feather -o coverage.png")
    coverage = load_image("coverage.png")
    expected = inpaintkit.fill(image, coverage, feather=True)
    assert np.array_equal(load_image(run_fill("in.png soft.png --feather", "auto")), expected)
    assert not np.array_equal(expected, inpaintkit.fill(image, coverage))


def test_slice_stack_matches_python_api():
    stack = np.stack([create_ramp_image(1, np.uint16, seed=seed) for seed in range(4)])
    tifffile.imwrite("in.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    record = json.loads(run_cli(f"fill in.tif {MASK_RECT_OPTION} -o out.tif --json").stdout)
    assert record["content"] == "measurement"
    expected = inpaintkit.fill(stack, create_hole_mask(), axes="ZYX", content="measurement")
    assert np.array_equal(tifffile.imread("out.tif"), expected)
    assert (expected[:, *HOLE] != stack[:, *HOLE]).any()
