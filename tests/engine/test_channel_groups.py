"""Rasters whose bands have different holes, or no data at all."""

import numpy as np
import pytest
import tifffile

import inpaintkit
from inpaintkit.engine.channel_groups import _find_covariate_bands

from helpers.cli_runner import run_cli, run_fill
from helpers.geo_rasters import GDAL_NODATA_TAG
from helpers.sample_images import create_hole_mask, create_ramp_image

NODATA = -9999
TRUE_BANDS = create_ramp_image(3, np.float32) * 100
MIDDLE_BAND_GAP = create_hole_mask()[..., None] & [False, True, False]
DAMAGED_BANDS = np.where(MIDDLE_BAND_GAP, NODATA, TRUE_BANDS)


@pytest.fixture
def damaged_file():
    nodata_tag = (GDAL_NODATA_TAG, "s", 0, str(NODATA))
    tifffile.imwrite("in.tif", DAMAGED_BANDS, photometric="minisblack", planarconfig="contig", extratags=[nodata_tag])


@pytest.mark.parametrize("mask_options", ["", "--grow 2", "--mask-rect 40,30,2,2"])
def test_gap_in_one_band_leaves_intact_bands_unchanged(damaged_file, mask_options):
    filled = tifffile.imread(run_fill(f"in.tif --mask-nodata {mask_options} --uncertainty sd.tif", "auto"))
    deviation = tifffile.imread("sd.tif")
    intact_index = np.s_[:30, :, ::2]  # The first and last bands, above the rectangle.
    assert np.array_equal(filled[intact_index], TRUE_BANDS[intact_index])
    assert not deviation[intact_index].any()
    assert np.abs(filled - TRUE_BANDS).max() < 15
    assert deviation[MIDDLE_BAND_GAP].all()


def test_gap_in_one_band_cli_equals_python_api(damaged_file):
    expected = inpaintkit.fill(DAMAGED_BANDS, MIDDLE_BAND_GAP, nodata=NODATA)
    assert np.array_equal(tifffile.imread(run_fill("in.tif --mask-nodata", "auto")), expected)


@pytest.mark.parametrize(
    ("band_axis", "layout"),
    [(2, {"planarconfig": "contig"}), (0, {"imagej": True, "metadata": {"axes": "ZYX"}}), (0, {})],
    ids=["bands", "slices", "pages"],
)
def test_empty_band_stays_empty_while_others_are_filled(band_axis, layout):
    is_missing = create_hole_mask()[..., None] | [False, True, False]
    bands = np.where(is_missing, np.nan, create_ramp_image(3, np.float32))
    tifffile.imwrite("in.tif", np.moveaxis(bands, 2, band_axis), photometric="minisblack", **layout)
    assert "no data at all" in run_cli("fill in.tif --mask-nodata -o out.tif").stderr
    filled = np.moveaxis(tifffile.imread("out.tif"), band_axis, 2)
    assert np.isnan(filled).mean(axis=(0, 1)).tolist() == [0, 1, 0]


def test_fully_masked_band_is_named_in_error():
    image = create_ramp_image(5, np.float32)
    mask = create_hole_mask(image.shape, np.s_[..., 1])
    with pytest.raises(inpaintkit.InputError, match="nothing of band 2,"):
        inpaintkit.fill(image, mask)


def test_find_covariate_bands_many_bands_returns_nearest_measured():
    hole = np.eye(3, dtype=bool)
    is_data = np.ones((3, 3, 2000), bool)
    is_data[hole, 701] = False
    bands = _find_covariate_bands(is_data, [5, 700], hole, class_bands=(4,))
    assert bands == [6, 699, 3, 7, 698, 702, 2, 8, 697, 703, 1, 9, 696, 704, 0, 10]
