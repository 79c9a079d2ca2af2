"""The file that --uncertainty writes."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile

import inpaintkit

from helpers.cli_runner import MASK_RECT_OPTION, run_cli, run_fill
from helpers.image_files import load_image, save_image
from helpers.sample_images import corrupt_masked_pixels, create_hole_mask, create_ramp_image
from helpers.synthetic_terrain import read_geotiff, write_geotiff

BATCH_ARGUMENTS = "fill tiles -r --mask-nodata -o filled --uncertainty filled --json --jobs 1 --method krige"
TILE_NAMES = ("a", "east/a")


@pytest.fixture
def image_and_mask_files():
    save_image(corrupt_masked_pixels(create_ramp_image()), "in.png")
    save_image(create_hole_mask(), "mask.png")


@pytest.fixture
def tile_files():
    Path("tiles/east").mkdir(parents=True)
    for name in TILE_NAMES:
        write_geotiff(f"tiles/{name}.tif", corrupt_masked_pixels(create_ramp_image(1, np.uint16))[None])


def test_uncertainty_tiff_holds_exact_deviations(image_and_mask_files):
    _, expected = inpaintkit.fill_with_uncertainty(create_ramp_image(), create_hole_mask(), method="vb")
    run_fill("in.png mask.png --uncertainty sd.tif", "vb")
    np.testing.assert_array_equal(tifffile.imread("sd.tif"), expected, strict=True)


def test_uncertainty_png_is_scaled_to_full_range(image_and_mask_files):
    run_fill("in.png mask.png --uncertainty sd.png", "vb")
    np.testing.assert_array_equal(load_image("sd.png") > 0, create_hole_mask())
    assert load_image("sd.png").max() == 255


@pytest.mark.parametrize("layout", [{"planarconfig": "separate"}, {"imagej": True, "metadata": {"axes": "ZYX"}}])
def test_uncertainty_tiff_keeps_input_shape_and_axes(layout):
    planes = np.moveaxis(create_ramp_image(3, np.uint16), -1, 0)
    tifffile.imwrite("in.tif", planes, photometric="minisblack", **layout)
    run_fill(f"in.tif {MASK_RECT_OPTION} --uncertainty sd.tif", "krige")
    with tifffile.TiffFile("in.tif") as input_file, tifffile.TiffFile("sd.tif") as uncertainty_file:
        assert uncertainty_file.series[0].shape == input_file.series[0].shape
        assert uncertainty_file.series[0].axes == input_file.series[0].axes


@pytest.mark.slow
def test_uncertainty_directory_gets_one_file_per_input(tile_files):
    run_cli(BATCH_ARGUMENTS)
    for name in TILE_NAMES:
        (deviation,) = read_geotiff(f"filled/{name}-uncertainty.tif")
        assert np.array_equal(deviation > 0, create_hole_mask())


@pytest.mark.slow
def test_uncertainty_existing_file_does_not_block_resume(tile_files):
    run_cli(BATCH_ARGUMENTS)
    Path("filled/a.tif").unlink()
    lines = run_cli(f"{BATCH_ARGUMENTS} --skip-existing").stdout.splitlines()
    assert sorted(json.loads(line)["status"] for line in lines) == ["filled", "skipped"]
