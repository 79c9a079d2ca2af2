"""Masks of flags, labels and single values, from files and from arrays."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import inpaintkit

from helpers.cli_runner import run_cli, run_cli_expecting_error, run_fill
from helpers.geo_rasters import read_geo_raster, write_geo_raster
from helpers.image_files import load_image, save_image
from helpers.mask_command import run_mask_command
from helpers.sample_images import SHAPE, create_hole_mask, create_ramp_image

HOLE = create_hole_mask()
BAND_COUNT = 6
MASK_DTYPES = ["bool", "uint8", "int16", "uint16", "int32", "float32"]
METHODS = ["auto", "fmm", "krige", "vb", "patch", "bp", "anneal"]


def write_bands(path, pixels, **options):
    """Write H×W or H×W×C `pixels` as a GeoTIFF, a FITS cube, a .npy array or a plain TIFF (.tiff)."""
    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    if path.endswith(".npy"):
        np.save(path, pixels)
    elif path.endswith(".fits"):
        fits.writeto(path, bands.squeeze(), overwrite=True)
    elif path.endswith(".tiff"):
        layout = {"photometric": "minisblack", "planarconfig": "contig"} if len(bands) > 1 else {}
        tifffile.imwrite(path, pixels, **layout)
    else:
        write_geo_raster(path, pixels, **options)


def create_scene(band_count=BAND_COUNT):
    return np.random.default_rng(0).normal(1000, 50, (*SHAPE, band_count)).astype(np.float32)


def create_band_mask(band_count=BAND_COUNT, band=2):
    return HOLE[..., None] & (np.arange(band_count) == band)


@pytest.mark.parametrize("path", ["mask.fits", "mask.tif", "mask.npy", "mask.tiff"])
@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "float32"])
@pytest.mark.parametrize("flagged_fraction", [0.02, 0.9])
def test_flag_mask_any_density_marks_every_nonzero_value(path, dtype, flagged_fraction):
    rng = np.random.default_rng(0)
    flags = (rng.integers(-(2**14), 2**14, SHAPE) * (rng.random(SHAPE) < flagged_fraction)).astype(dtype)
    flags[flags == 65535] = 1
    write_bands(path, flags)
    np.testing.assert_array_equal(run_mask_command(f"--mask {path}"), flags != 0)


@pytest.mark.parametrize(("dtype", "nodata"), [("uint8", 255), ("int16", -9999), ("float32", np.nan)])
def test_flag_mask_nodata_beside_flags_marks_nothing(dtype, nodata):
    flags = HOLE.astype(dtype)
    flags[:, -5:] = nodata
    write_bands("mask.tif", flags, nodata=nodata)
    np.testing.assert_array_equal(run_mask_command("--mask mask.tif"), HOLE)


@pytest.mark.parametrize("nodata", [0, 255])
def test_flag_mask_of_two_values_ignores_nodata_tag(nodata):
    write_bands("mask.tif", HOLE * np.uint8(255), nodata=nodata)
    np.testing.assert_array_equal(run_mask_command("--mask mask.tif"), HOLE)
    np.testing.assert_array_equal(run_mask_command("--mask mask.tif --holes black"), ~HOLE)


def test_flag_mask_options_select_by_magnitude():
    flags = np.broadcast_to(np.arange(SHAPE[1]) * -2, SHAPE)
    magnitudes = -flags
    np.save("mask.npy", flags)
    np.testing.assert_array_equal(run_mask_command("--mask mask.npy --holes white"), flags != 0)
    np.testing.assert_array_equal(run_mask_command("--mask mask.npy --holes black"), flags == 0)
    np.testing.assert_array_equal(run_mask_command("--mask mask.npy --threshold 0.25"), magnitudes > 0.25 * 94)
    run_cli("mask in.png --mask mask.npy --feather -o soft.png")
    np.testing.assert_array_equal(load_image("soft.png"), np.ceil(magnitudes * 255 / 47).clip(max=255))


@pytest.mark.parametrize(("dtype", "white_level"), [("uint16", 65535), ("float32", 1)])
def test_plain_tiff_mask_from_black_to_white_has_soft_edge(dtype, white_level):
    coverage = np.broadcast_to(np.linspace(0, 1, SHAPE[1]), SHAPE)
    write_bands("mask.tiff", (coverage * white_level).astype(dtype))
    np.testing.assert_array_equal(run_mask_command("--mask mask.tiff --holes white"), coverage > 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("path", ["mask.fits", "mask.tif", "mask.npy", "mask.tiff"])
@pytest.mark.parametrize("band_count", [2, 3, 4, 6, 20])
def test_band_mask_of_any_format_changes_only_marked_values(path, band_count):
    scene = create_scene(band_count)
    mask = create_band_mask(band_count, band=1)
    write_bands("scene.tif", scene)
    write_bands(path, mask.astype(np.uint8))
    np.testing.assert_array_equal(read_geo_raster(run_fill(f"scene.tif {path}")) != scene, mask)


@pytest.mark.slow
@pytest.mark.parametrize("is_on_disk", [False, True], ids=["in memory", "on disk"])
def test_band_protect_combines_with_other_sources(is_on_disk, monkeypatch):
    if is_on_disk:
        monkeypatch.setattr("inpaintkit.app.inputs.MIN_WINDOWED_PIXEL_COUNT", 100)
    scene = create_scene()
    band_mask = np.roll(create_band_mask(), 20, axis=0)
    protected = create_band_mask(band=4)
    write_bands("scene.tif", scene)
    write_bands("mask.tif", band_mask.astype(np.uint8))
    write_bands("protect.tif", protected.astype(np.uint8))
    options = "--mask-rect 10,8,8,6 --protect protect.tif --max-hole-size 100"
    for mask_option, expected in [("", HOLE[..., None]), ("--mask mask.tif", band_mask | HOLE[..., None])]:
        filled = read_geo_raster(run_fill(f"scene.tif {mask_option} {options}", "krige"))
        np.testing.assert_array_equal(filled != scene, expected & ~protected)


def test_band_mask_of_sequence_changes_only_marked_values():
    scene = create_scene()
    write_bands("mask.tif", create_band_mask().astype(np.uint8))
    for index in range(2):
        write_bands(f"frame{index}.tif", scene + index)
    run_fill("frame0.tif frame1.tif --mask mask.tif --sequence -o out/")
    np.testing.assert_array_equal(read_geo_raster("out/frame1.tif") != scene + 1, create_band_mask())


@pytest.mark.parametrize("band_count", [2, 3, 5])
def test_band_mask_with_other_band_count_is_rejected(band_count):
    write_bands("scene.tif", create_scene())
    write_bands("mask.tif", create_band_mask(band_count, band=0).astype(np.uint8))
    assert f"{band_count} bands but the image has 6" in run_cli_expecting_error("fill scene.tif mask.tif")


@pytest.mark.slow
@pytest.mark.parametrize("path", ["out.tif", "out.npy", "out.fits"])
@pytest.mark.parametrize("band_count", [3, 6])
def test_mask_command_band_mask_round_trips(path, band_count):
    scene = create_scene(band_count)
    write_bands("scene.tif", scene)
    np.save("mask.npy", create_band_mask(band_count))
    run_cli(f"mask scene.tif --mask mask.npy -o {path}")
    np.testing.assert_array_equal(read_geo_raster(run_fill(f"scene.tif {path}")) != scene, create_band_mask(band_count))


@pytest.mark.parametrize("scale", [np.uint8(1), np.float32(1 / 255)])
def test_fill_rgb_mask_for_color_image_marks_all_channels(scale):
    image = create_ramp_image() * scale
    expected = inpaintkit.fill(image, HOLE, method="fmm")
    image[HOLE] = 250
    red_strokes = create_band_mask(3, band=0) * np.uint8(255)
    np.testing.assert_array_equal(inpaintkit.fill(image, red_strokes, method="fmm"), expected)


def test_mask_image_for_three_data_bands_marks_single_values():
    write_bands("scene.tif", create_scene(3))
    save_image(create_band_mask(3) * np.uint8(255), "mask.png")
    np.testing.assert_array_equal(
        read_geo_raster(run_fill("scene.tif mask.png")) != create_scene(3), create_band_mask(3)
    )


def test_fill_soft_band_mask_changes_only_marked_values():
    scene = create_scene()
    filled = inpaintkit.fill(scene, create_band_mask() * 0.5, feather=True, method="fmm")
    np.testing.assert_array_equal(filled != scene, create_band_mask())


def test_fill_color_classes_never_reads_masked_values():
    rng = np.random.default_rng(0)
    image = (rng.integers(1, 5, (*SHAPE, 3)) * 100).astype(np.int16)
    damaged = image.copy()
    damaged[HOLE] = rng.integers(0, 500, image[HOLE].shape)
    expected = inpaintkit.fill(image, HOLE, method="fmm", content="classes")
    np.testing.assert_array_equal(inpaintkit.fill(damaged, HOLE, method="fmm", content="classes"), expected)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=10, phases=[Phase.generate])
@given(
    seed=st.integers(0, 999),
    mask_dtype=st.sampled_from(MASK_DTYPES),
    shape=st.sampled_from([(18, 20), (18, 20, 2), (18, 20, 3), (18, 20, 5), (3, 18, 20)]),
    has_image_shape=st.booleans(),
    content=st.sampled_from(["picture", "measurement", "classes"]),
)
def test_fill_any_mask_changes_only_masked_values_and_never_reads_them(
    method, seed, mask_dtype, shape, has_image_shape, content
):
    rng = np.random.default_rng(seed)
    is_volume = shape[-1] == 20 and len(shape) == 3
    image = (rng.integers(1, 5, shape) * 100 if content == "classes" else rng.normal(500, 50, shape)).astype(np.int16)
    mask_shape = shape if has_image_shape else (18, 20)
    mask = (rng.integers(1, 200, mask_shape) * (rng.random(mask_shape) < 0.03)).astype(mask_dtype)
    is_masked = np.broadcast_to(
        mask != 0 if has_image_shape or is_volume or len(shape) == 2 else mask[..., None] != 0, shape
    )
    options = {"method": method, "content": content, "axes": "TYX" if is_volume else None}

    filled = inpaintkit.fill(image, mask, **options)
    np.testing.assert_array_equal(filled[~is_masked], image[~is_masked])

    np.save("damaged.npy", np.where(is_masked, rng.integers(-30000, 30000, shape), image).astype(np.int16))
    np.save("mask.npy", mask)
    sequence_option = "--sequence" if is_volume else ""
    path = run_fill(f"damaged.npy mask.npy --content {content} {sequence_option}", method)
    np.testing.assert_array_equal(np.load(path), filled)
    Path(path).unlink()
