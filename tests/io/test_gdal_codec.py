"""Georeferenced rasters keep their values, georeferencing and sidecars."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from rasterio.control import GroundControlPoint
from rasterio.transform import Affine

from inpaintkit.core.box import Box
from inpaintkit.io import formats
from inpaintkit.io.codecs import gdal

from helpers.cli_runner import MASK_RECT_OPTION, run_cli, run_cli_expecting_error, run_fill
from helpers.comparisons import assert_repaired
from helpers.geo_rasters import (
    CRS,
    EPSG_CODE,
    GDAL_NODATA_TAG,
    PIXEL_SCALE_TAG,
    TIEPOINT_TAG,
    TRANSFORM,
    read_dataset_attributes,
    read_geo_raster,
    write_geo_raster,
)
from helpers.image_files import save_image
from helpers.sample_images import HOLE, SHAPE, corrupt_masked_pixels, create_hole_mask, create_ramp_image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

KNOWN = ~create_hole_mask()
HALF_HOLE = np.s_[8:14, 10:14]
HALF_HOLE_OPTION = "--mask-rect 10,8,4,6"
PRIVATE_TAG = 65000
UNUSUAL_FILENAMES = ["a #1?.tif", "zip:b!.tif", os.fsdecode(b"caf\xe9.tif")]


def create_ramp_with_white_hole():
    return np.where(KNOWN, create_ramp_image(1), 255).astype(np.uint8)


# Metadata and georeferencing.


def test_geotiff_metadata_is_preserved_except_stale_statistics():
    pixels = create_ramp_image(2, np.int16)
    write_geo_raster("in.tif", pixels, nodata=-1, crs="EPSG:32633+5773", compress="lzw", predictor=2)
    with rasterio.open("in.tif", "r+") as dataset:
        dataset.descriptions = ("red", "a <b>")
        dataset.units = ("m", "K")
        dataset.scales = (0.5, 2)
        dataset.update_tags(SURVEY="north", AREA_OR_POINT="Point")
        dataset.update_tags(ns="custom", a="b")
        dataset.update_tags(1, STATISTICS_MAXIMUM=9, WAVELENGTH=650)
    run_fill(f"in.tif {MASK_RECT_OPTION}")
    names = ("profile", "descriptions", "units", "scales", "colorinterp")
    assert read_dataset_attributes("in-filled.tif", *names) == read_dataset_attributes("in.tif", *names)
    with rasterio.open("in-filled.tif") as result:
        assert result.tags() == {"SURVEY": "north", "AREA_OR_POINT": "Point"}
        assert result.tags(ns="custom") == {"a": "b"}
        assert result.tags(1) == {"WAVELENGTH": "650"}
        assert result.tags(ns="IMAGE_STRUCTURE")["PREDICTOR"] == "2"


def test_geotiff_tags_unknown_to_gdal_are_preserved_in_every_page():
    tags = {PIXEL_SCALE_TAG: (30, 30, 0), TIEPOINT_TAG: (0, 0, 0, 5e5, 4e6, 0), PRIVATE_TAG: (1.5, 2.5)}
    extra_tags = [(code, "d", len(values), values) for code, values in tags.items()]
    truth = np.stack([create_ramp_image(1, seed=index) for index in range(2)])
    tifffile.imwrite("in.tif", truth * KNOWN, extratags=extra_tags, metadata=None, description="Sheet 7")
    with tifffile.TiffFile(run_fill(f"in.tif {MASK_RECT_OPTION}")) as result:
        for page, expected in zip(result.pages, truth, strict=True):
            assert_repaired(page.asarray(), expected)
            assert {code: page.tags[code].value for code in tags} == tags
        assert result.pages[0].description == "Sheet 7"


def test_uncertainty_has_input_georeferencing_without_nodata():
    write_geo_raster("in.tif", corrupt_masked_pixels(create_ramp_image(1, np.int16)), nodata=0)
    run_fill("in.tif --mask-nodata --uncertainty sd.tif", "auto")
    assert read_dataset_attributes("sd.tif", "crs", "transform", "nodata") == [CRS, TRANSFORM, None]
    assert read_geo_raster("sd.tif")[HOLE].all()


def test_extend_translates_rotated_transform():
    write_geo_raster("in.tif", create_ramp_image(1), transform=Affine(2, 0.5, 1000, 0.25, -2, 5000))
    with rasterio.open(run_fill("in.tif --extend 4,8,1,2")) as result:
        assert result.transform == Affine(2, 0.5, 988, 0.25, -2, 5015)


def test_extend_translates_ground_control_points():
    write_geo_raster("in.tif", create_ramp_image(1), transform=None, gcps=[GroundControlPoint(row=1, col=2, x=7, y=9)])
    with rasterio.open(run_fill("in.tif --extend 4,8,1,2")) as result:
        points, crs = result.gcps
    assert [(point.row, point.col, point.x, point.y) for point in points] == [(9, 6, 7, 9)]
    assert crs == CRS


# Nodata and mask bands.


@pytest.fixture(params=[True, False], ids=["internal", "external"])
def geotiff_with_mask_band(request):
    """Write a GeoTIFF whose internal or external mask band marks `HOLE` as invalid, and return its path."""
    write_geo_raster("in.tif", corrupt_masked_pixels(create_ramp_image()))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=request.param), rasterio.open("in.tif", "r+") as dataset:
        dataset.write_mask(KNOWN)
    return "in.tif"


def test_mask_band_partial_fill_marks_only_filled_pixels_valid(geotiff_with_mask_band):
    with rasterio.open(run_fill(f"{geotiff_with_mask_band} {HALF_HOLE_OPTION}")) as result:
        np.testing.assert_array_equal(result.read_masks(1) > 0, KNOWN | create_hole_mask(hole=HALF_HOLE))
        assert result.read()[:, *HALF_HOLE].min() > 50  # The invalid zeros next to the hole were not used as data.


def test_mask_band_mask_nodata_fills_all_invalid_pixels(geotiff_with_mask_band):
    output_path = run_fill(f"{geotiff_with_mask_band} --mask-nodata")
    assert_repaired(read_geo_raster(output_path), create_ramp_image())
    with rasterio.open(output_path) as result:
        assert result.read_masks().all()


def test_nodata_rounded_tag_matches_float32_minimum():
    truth = create_ramp_image(1, np.float32)
    pixels = np.where(KNOWN, truth, np.finfo(np.float32).min)
    tifffile.imwrite("in.tif", pixels, extratags=[(GDAL_NODATA_TAG, "s", 0, "-3.40282e+38")])
    assert_repaired(read_geo_raster(run_fill("in.tif --mask-nodata")), truth)


def test_geotiff_4_bit_fill_never_rounds_to_nodata():
    """The stripes average to the nodata value. --mask-color is in the file's 4-bit units too."""
    stripes = np.where(np.indices(SHAPE)[1] % 2, 8, 6)
    write_geo_raster("in.tif", np.where(KNOWN, stripes, 15).astype(np.uint8), nbits=4, nodata=7)
    filled = read_geo_raster(run_fill("in.tif --mask-color 15 --content picture"))
    assert set(filled.flat) == {6, 8}


# Sidecars and overviews.


@pytest.mark.parametrize(
    ("image_name", "world_file_name"), [("in.tif", "in.tfw"), ("in.png", "in.pgw"), ("in.jpg", "in.wld")]
)
def test_sidecar_world_file_and_projection_are_written_for_output(image_name, world_file_name):
    save_image(create_ramp_image(), image_name)
    Path(world_file_name).write_text("30\n0\n0\n-30\n500015\n3999985\n")
    Path("in.prj").write_text(CRS.to_wkt(version="WKT1_ESRI"))
    with rasterio.open(run_fill(f"{image_name} --extend 2,1,0,0")) as result:
        assert result.crs.to_epsg() == EPSG_CODE
        assert result.transform == Affine(30, 0, 499_940, 0, -30, 4_000_030)
    output_world_file = next(Path().glob("in-filled.??w"))
    assert np.loadtxt(output_world_file).tolist() == [30, 0, 0, -30, 499955, 4000015]
    assert Path("in-filled.prj").read_text() == Path("in.prj").read_text()


def test_sidecar_nodata_and_mask_band_apply_to_bmp():
    write_geo_raster("source.tif", corrupt_masked_pixels(create_ramp_image(1)), nodata=7)
    rasterio.shutil.copy("source.tif", "in.bmp", driver="BMP")
    with rasterio.open("in.bmp", "r+") as dataset:
        dataset.write_mask(KNOWN)
    with rasterio.open(run_fill(f"in.bmp {HALF_HOLE_OPTION}")) as result:
        np.testing.assert_array_equal(result.read_masks(1) > 0, KNOWN | create_hole_mask(hole=HALF_HOLE))
        assert result.nodata == 7
        assert result.transform == TRANSFORM


def test_sidecar_lookup_ignores_latex_aux_file():
    save_image(create_ramp_image(), "paper/figure.png")
    Path("paper/figure.aux").write_text("\\relax")
    run_fill(f"paper/figure.png {MASK_RECT_OPTION}")
    assert len(list(Path("paper").iterdir())) == 3


def test_sidecar_of_unrelated_dataset_is_not_overwritten():
    write_geo_raster("in.tif", create_ramp_image(1, np.float64))
    Path("roads.prj").write_text("the projection of a shapefile")
    assert "roads.prj" in run_cli_expecting_error(f"fill in.tif {MASK_RECT_OPTION} --method fmm -o roads.asc")


@pytest.mark.parametrize("output_name", ["in.tif", "other.tif"])
@pytest.mark.parametrize("gdal_option", ["TIFF_USE_OVR", "USE_RRD"])
def test_overwrite_replaces_stale_external_overviews(output_name, gdal_option):
    for filename in ("in.tif", "other.tif"):
        write_geo_raster(filename, create_ramp_with_white_hole())
        with rasterio.Env(**{gdal_option: True}), rasterio.open(filename, "r+") as dataset:
            dataset.build_overviews([2])
    run_fill(f"in.tif {MASK_RECT_OPTION} -o {output_name} --overwrite")
    with rasterio.open(output_name) as result:
        assert result.files == [output_name]
    assert read_geo_raster(output_name, overview_level=0).max() < 220
    assert len(list(Path().iterdir())) == 3  # The raster that was not overwritten keeps its overview file.


# Drivers.


def test_cog_input_gives_cog_output():
    write_geo_raster("in.tif", np.tile(create_ramp_with_white_hole(), (7, 6)), "COG", blocksize=128)
    output_path = run_fill("in.tif --mask-color 255")
    with rasterio.open(output_path) as result:
        assert result.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert result.overviews(1) == [2, 4]
        assert result.block_shapes == [(128, 128)]
    assert read_geo_raster(output_path, overview_level=1).max() < 220


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_envi_cube_preserves_interleave_and_wavelengths(interleave):
    wavelengths = "{450, 550, 650, 750, 850}"
    write_geo_raster(f"in.{interleave}", create_ramp_image(5, np.uint16), "ENVI", interleave=interleave)
    Path(f"in.{interleave}.aux.xml").unlink(missing_ok=True)
    Path("in.hdr").write_text(Path("in.hdr").read_text() + f"wavelength = {wavelengths}\n")
    header = run_fill(f"in.{interleave} {MASK_RECT_OPTION}").with_suffix(".hdr").read_text()
    assert f"interleave = {interleave}" in header
    assert wavelengths in header
    assert ".part" not in header  # The suffix of the temporary output.


@pytest.mark.parametrize(
    ("driver", "input_suffix", "expected_suffix"),
    [
        ("HFA", "img", "img"),
        ("AAIGrid", "asc", "asc"),
        ("EHdr", "bil", "bil"),
        ("ENVI", "bsq", "bsq"),
        ("SAGA", "sdat", "sdat"),
        ("GS7BG", "grd", "grd"),
        ("VRT", "vrt", "tif"),
        ("netCDF", "nc", "tif"),
        ("GPKG", "gpkg", "tif"),
    ],
)
def test_gdal_format_is_preserved_or_converted_to_geotiff(driver, input_suffix, expected_suffix):
    truth = create_ramp_image(1, np.float32)
    input_name = f"in.{input_suffix}"
    write_geo_raster("source.tif", np.where(KNOWN, truth, -9999), nodata=-9999)
    rasterio.shutil.copy("source.tif", input_name, driver=driver)
    output_path = run_fill(f"{input_name} --mask-nodata")
    assert output_path.name == f"in-filled.{expected_suffix}"
    assert_repaired(read_geo_raster(output_path).astype(np.float32), truth)
    with rasterio.open(input_name) as original, rasterio.open(output_path) as result:
        assert result.transform == original.transform
        assert result.nodata == original.nodata
        assert result.crs.to_epsg() == EPSG_CODE


def test_gdal_format_unable_to_store_dtype_is_rejected():
    write_geo_raster("in.tif", create_ramp_image(1, np.float64))
    assert "write a .tif" in run_cli_expecting_error(f"fill in.tif {MASK_RECT_OPTION} --method fmm -o out.bil")


def write_srtm_tile(path):
    """Write an SRTM tile with voids in `HOLE`, and return its heights. Only `path` gives its coordinates."""
    heights = np.add.outer(np.arange(1201), np.arange(1201)).astype(">i2")
    heights[HOLE] = -32768
    heights.tofile(path)
    return heights


def test_srtm_output_with_same_name_is_hgt():
    heights = write_srtm_tile("N45E006.hgt")
    output_path = run_fill("N45E006.hgt --mask-nodata -o clean/")
    filled = np.fromfile(output_path, ">i2").reshape(heights.shape)
    assert filled[HOLE].min() > 10
    assert np.count_nonzero(filled != heights) == heights[HOLE].size


def test_srtm_output_with_default_name_is_geotiff():
    write_srtm_tile("N45E006.hgt")
    output_path = run_fill("N45E006.hgt --mask-nodata")
    with rasterio.open("N45E006.hgt") as original, rasterio.open(output_path) as result:
        assert result.driver == "GTiff"
        assert result.bounds == original.bounds


def test_srtm_output_with_different_tile_name_is_rejected():
    write_srtm_tile("N45E006.hgt")
    assert "write a .tif" in run_cli_expecting_error("fill N45E006.hgt --mask-nodata --method fmm -o N10E010.hgt")


# Paths, streams and windows.


@pytest.mark.parametrize("filename", UNUSUAL_FILENAMES)
def test_geotiff_unusual_filename_gives_same_bytes_as_stdin(filename):
    write_geo_raster("in.tif", corrupt_masked_pixels(create_ramp_image()))
    input_path = Path("in.tif").rename(filename)
    run_cli(f"fill '{filename}' {MASK_RECT_OPTION} --method fmm -o 'out {filename}'")
    piped = run_cli(f"fill - {MASK_RECT_OPTION} --method fmm", stdin=input_path.read_bytes())
    assert Path(f"out {filename}").read_bytes() == piped.stdout_bytes


def test_geotiff_from_stdin_preserves_georeferencing():
    write_geo_raster("in.tif", corrupt_masked_pixels(create_ramp_image()))
    piped = run_cli(f"fill - {MASK_RECT_OPTION} --method fmm", stdin=Path("in.tif").read_bytes())
    Path("out.tif").write_bytes(piped.stdout_bytes)
    assert read_dataset_attributes("out.tif", "crs", "transform") == [CRS, TRANSFORM]


def test_write_windows_copies_raster_exactly():
    write_geo_raster("in.tif", create_ramp_image(3, np.uint16), nodata=0, tiled=True, blockxsize=16, blockysize=16)
    boxes = [Box(top, left, top + 20, left + 24) for top in (0, 20) for left in (0, 24)]
    for dataset in gdal.iter_datasets(Path("in.tif").absolute()):
        windows = ((box, dataset.read_page(box)) for box in boxes)
        gdal.write_windows(dataset.geo_metadata, dataset.shape, windows, Path("out.tif").absolute(), formats.TIFF)
    np.testing.assert_array_equal(read_geo_raster("out.tif"), read_geo_raster("in.tif"))
    assert read_dataset_attributes("out.tif", "profile") == read_dataset_attributes("in.tif", "profile")


def test_file_without_georeferencing_does_not_import_rasterio():
    save_image(create_ramp_image(), "in.png")
    tifffile.imwrite("in.tif", create_ramp_image(1, np.float32), extratags=[(GDAL_NODATA_TAG, "s", 0, "-9999")])
    script = """
        import sys

        from inpaintkit.io.reader import read_image_file
        from inpaintkit.io.writer import write_image_file

        for suffix in ("png", "tif"):
            write_image_file(read_image_file(f"in.{suffix}"), f"out.{suffix}")
        sys.exit("rasterio" in sys.modules)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)
    assert read_dataset_attributes("out.tif", "nodata") == [-9999]


def test_geotiff_last_strip_of_zeros_does_not_become_nodata():
    pixels = np.zeros((61, 619), np.float32)
    write_geo_raster("in.tif", pixels, nodata=-9999, compress="deflate")
    assert np.array_equal(read_geo_raster(run_fill(f"in.tif {MASK_RECT_OPTION}")), pixels)
