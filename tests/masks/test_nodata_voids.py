"""Which nodata is filled: voids and gaps, but not the sea or a pure color."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from inpaintkit.core.raster import Raster
from inpaintkit.masks.nodata import find_nodata_holes

from helpers.cli_runner import run_cli, run_fill
from helpers.geo_rasters import GDAL_NODATA_TAG
from helpers.sample_images import HOLE, create_ramp_image
from helpers.synthetic_terrain import (
    COLUMNS,
    ROWS,
    SEA_MASK,
    VOID_MASK,
    create_elevation_model,
    read_geotiff,
    write_geotiff,
)

RED_BLOCK = np.s_[:6, :10]


@pytest.fixture
def coast_file():
    write_geotiff("in.tif", create_elevation_model()[:, 450:, :100])


def fill_image_with_red_block(red_values):
    """Return an RGB image with nodata 0, a void, and `red_values` without green or blue, and its fill."""
    pixels = np.maximum(create_ramp_image(), 1)
    pixels[RED_BLOCK] = 0
    pixels[*RED_BLOCK, 0] = red_values
    pixels[HOLE] = 0
    tifffile.imwrite("in.tif", pixels, extratags=[(GDAL_NODATA_TAG, "s", 0, "0")])
    run_cli("fill in.tif --mask-nodata -o out.tif")
    return pixels, tifffile.imread("out.tif")


@pytest.mark.parametrize("rotation_count", range(4))
def test_nodata_holes_include_gaps_but_not_sea_or_inlets(rotation_count):
    inlet = (np.abs(COLUMNS - 300 - 15 * np.sin(ROWS / 9)) < 5) & (ROWS > 380)
    stripe = np.abs(ROWS - 0.4 * COLUMNS - 150) < 1 + COLUMNS / 250
    water = SEA_MASK | inlet
    gaps = VOID_MASK | stripe
    raster = Raster(np.where(np.rot90(water | gaps, rotation_count), np.nan, 1))

    rotated_hole = find_nodata_holes(raster, False)[:, :]

    hole = np.rot90(rotated_hole.squeeze(axis=2), -rotation_count)
    assert not hole[water & ~gaps].any()
    assert hole[gaps & ~ndimage.binary_dilation(SEA_MASK, iterations=25)].all()


def test_mask_nodata_by_default_keeps_sea(coast_file):
    assert "--fill-outside" in run_cli("fill in.tif --mask-nodata -o out.tif").stderr
    assert np.array_equal(read_geotiff("out.tif"), read_geotiff("in.tif"))


def test_mask_nodata_with_fill_outside_fills_sea(coast_file):
    assert read_geotiff(run_fill("in.tif --mask-nodata --fill-outside", "auto")).min() > 500


def test_mask_nodata_keeps_flat_pure_color():
    pixels, filled = fill_image_with_red_block(200)
    assert filled[HOLE].all()
    assert np.array_equal(filled[RED_BLOCK], pixels[RED_BLOCK])


def test_mask_nodata_fills_dropped_channels():
    _, filled = fill_image_with_red_block(np.arange(100, 160).reshape(6, 10))
    assert filled[HOLE].all()
    assert filled.all()
