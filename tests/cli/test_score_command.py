"""`inpaint score`."""

import json
import math

import numpy as np
import pytest
import tifffile
from skimage import data

from helpers.cli_runner import run_cli
from helpers.geo_rasters import GDAL_NODATA_TAG
from helpers.image_files import save_image
from helpers.sample_images import create_hole_mask, create_ramp_image

HOLE_MASK = create_hole_mask((40, 40), np.s_[18:22, 15:25])  # A fortieth of the image.
ORIGINAL = data.camera()[200:240, 200:240] // 2
FILLED = np.uint8(ORIGINAL + 5 * HOLE_MASK)
DAMAGED = np.uint8(ORIGINAL + 50 * HOLE_MASK)


def run_score(arguments, status=0):
    """Return the JSON records of `inpaint score`. NaN and Infinity, which are not valid JSON, fail the test."""
    lines = run_cli(f"score {arguments} --json", status).stdout.splitlines()
    return [json.loads(line, parse_constant=pytest.fail) for line in lines]


def test_score_text_output_lists_all_metrics():
    save_image(ORIGINAL, "original.png")
    save_image(FILLED, "filled.png")
    save_image(DAMAGED, "damaged.png")
    save_image(HOLE_MASK, "mask.png")
    result = run_cli("score original.png filled.png --mask mask.png --damaged damaged.png")
    assert result.stdout.startswith("PSNR 50.17 dB  holes 34.15 dB  ISNR 20.00 dB  SSIM 0.9")


def test_score_invalid_files_do_not_stop_valid_file():
    save_image(ORIGINAL, "original.png")
    tifffile.imwrite("deep.tif", ORIGINAL.astype(np.uint16))
    deep_record, missing_record, valid_record = run_score("original.png deep.tif missing.png original.png", status=1)
    assert "uint16" in deep_record["error"]
    assert "missing.png" in missing_record["error"]
    assert valid_record == {"input": "original.png", "psnr": None, "ssim": pytest.approx(1), "mse": 0}


def test_score_directories_are_paired_by_name():
    save_image(ORIGINAL, "originals/x.png")
    save_image(FILLED, "clean/x-filled.png")
    save_image(DAMAGED, "clean/y.png")
    save_image(HOLE_MASK, "masks/x_mask.png")
    paired_record, unpaired_record = run_score("originals clean --mask masks", status=1)
    assert paired_record["psnr_hole"] == pytest.approx(20 * math.log10(51))
    assert "add y.png" in unpaired_record["error"]


def test_score_recursive_pairs_by_relative_path():
    for seed, directory in enumerate((".", "box")):
        save_image(create_ramp_image(seed=seed), f"originals/{directory}/a.png")
        save_image(create_ramp_image(seed=seed) + 1, f"clean/{directory}/a.png")
    assert [record["mse"] for record in run_score("originals clean --recursive")] == [1, 1]


def test_score_ignores_nodata_in_original():
    ramp = np.tile(np.linspace(0, 100, 40, dtype=np.float32), (40, 1))
    original = np.where(HOLE_MASK, np.float32(-9999), ramp)
    tifffile.imwrite("original.tif", original, extratags=[(GDAL_NODATA_TAG, "s", 0, "-9999")])
    tifffile.imwrite("filled.tif", ramp + 1)
    (record,) = run_score("original.tif filled.tif")
    assert record["psnr"] == pytest.approx(40)
