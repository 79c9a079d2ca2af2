"""Inputs that other inpainting tools mishandle, filled from file to file with every method."""

import cv2
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

from inpaintkit.solvers import METHODS

from helpers.cli_runner import MASK_RECT_OPTION, run_fill
from helpers.geo_rasters import EPSG_CODE, GDAL_NODATA_TAG, GEO_KEY_DIRECTORY_TAG, PIXEL_SCALE_TAG, TIEPOINT_TAG
from helpers.image_files import load_image, save_image
from helpers.sample_images import HOLE, SHAPE, corrupt_masked_pixels, create_hole_mask, create_ramp_image

pytestmark = pytest.mark.parametrize("method", METHODS)

KNOWN = ~create_hole_mask()
PROJECTED_CRS_GEO_KEY = 3072


@pytest.mark.slow
@pytest.mark.parametrize("quarter_turns", range(4))
def test_fill_border_hole_in_constant_image_is_constant(method, quarter_turns):
    mask = np.rot90(create_hole_mask(hole=np.s_[:, :16]), quarter_turns)
    save_image(np.where(mask, 0, 128).astype(np.uint8), "in.png")
    save_image(mask, "mask.png")
    assert (load_image(run_fill("in.png mask.png", method)) == 128).all()


@pytest.mark.slow
def test_fill_float_image_is_scale_equivariant(method):
    ramp = np.tile(np.linspace(0, 1, 64, dtype=np.float32), (48, 1))
    mask = create_hole_mask(ramp.shape, np.s_[14:34, 22:42])
    filled_by_scale = {}
    for scale in (1, 1000):
        tifffile.imwrite(f"{scale}.tif", corrupt_masked_pixels(ramp * scale, mask))
        filled_by_scale[scale] = load_image(run_fill(f"{scale}.tif --mask-rect 22,14,20,20", method))
    assert np.abs(filled_by_scale[1] - ramp)[mask].mean() < 0.05
    assert np.abs(filled_by_scale[1000] / 1000 - filled_by_scale[1])[mask].mean() < 0.005


def test_fill_replaces_nan_only_inside_mask(method):
    pixels = create_ramp_image(1, np.float32)
    pixels[:4, :4] = np.nan
    pixels[2, 4] = np.nan
    np.save("in.npy", pixels)
    filled = np.load(run_fill("in.npy --mask-rect 0,0,4,4", method))
    assert np.argwhere(~np.isfinite(filled)).tolist() == [[2, 4]]


@pytest.mark.parametrize("filename", ["in.png", "in.tif"])
def test_fill_48_bit_color_keeps_full_precision(method, filename):
    cv2.imwrite(filename, corrupt_masked_pixels(np.full((*SHAPE, 3), 0x1234, np.uint16)))
    output_path = run_fill(f"{filename} {MASK_RECT_OPTION}", method)
    assert (cv2.imread(str(output_path), cv2.IMREAD_UNCHANGED) == 0x1234).all()


def test_fill_transparent_hole_becomes_opaque(method):
    pixels = np.dstack([create_ramp_image(), KNOWN * np.uint8(255)])
    save_image(pixels, "in.png")
    filled = load_image(run_fill("in.png --mask-alpha", method))
    assert (filled[..., 3] == 255).all()
    np.testing.assert_array_equal(filled[KNOWN], pixels[KNOWN])


def test_fill_class_map_preserves_indices_and_transparency(method):
    indices = np.full(SHAPE, 2, np.uint8)
    indices[:, :14] = 1
    indices[30:] = 0
    indices[20:24] = 4
    indices[HOLE] = 3
    # Color 3 lies between colors 1 and 2, and color 4 duplicates color 2.
    palette = np.array([(0, 0, 0), (200, 0, 0), (0, 0, 200), (100, 0, 100), (0, 0, 200)], np.uint8)
    image = Image.fromarray(indices)
    image.putpalette(palette.tobytes())
    image.save("in.png", transparency=0)
    expected_palette = palette.copy()
    expected_palette[3] = 0  # Only the hole used this color, so it would reveal what was removed.

    with Image.open(run_fill(f"in.png {MASK_RECT_OPTION}", method)) as result:
        assert result.mode == "P"
        assert result.getpalette() == expected_palette.ravel().tolist()
        assert result.info["transparency"] == 0
        filled_indices = np.asarray(result)
    np.testing.assert_array_equal(filled_indices[KNOWN], indices[KNOWN])
    assert set(np.unique(filled_indices[HOLE])) <= {1, 2}


def test_fill_geotiff_nodata_preserves_georeferencing(method):
    heights = create_ramp_image(1, np.int16)
    tags = [
        (PIXEL_SCALE_TAG, "d", 3, (30.0, 30.0, 0.0)),
        (TIEPOINT_TAG, "d", 6, (0.0, 0.0, 0.0, 5e5, 4e6, 0.0)),
        (GEO_KEY_DIRECTORY_TAG, "H", 8, (1, 1, 0, 1, PROJECTED_CRS_GEO_KEY, 0, 1, EPSG_CODE)),
        (GDAL_NODATA_TAG, "s", 0, "-32768"),
    ]
    tifffile.imwrite("in.tif", np.where(KNOWN, heights, -32768), extratags=tags)
    output_path = run_fill("in.tif --mask-nodata", method)
    filled = cv2.imread(str(output_path), cv2.IMREAD_UNCHANGED)
    assert filled.dtype == np.int16
    assert filled.min() >= heights.min()
    with rasterio.open(output_path) as result:
        assert result.crs.to_epsg() == EPSG_CODE
        assert result.transform[:6] == (30, 0, 5e5, 0, -30, 4e6)
        assert result.nodata == -32768


def test_fill_infrared_mask_channel_is_not_treated_as_alpha(method):
    colors = create_ramp_image(3, np.uint16)
    infrared = (48000 + colors[..., 0] * 0.2).astype(np.uint16)
    infrared[HOLE] //= 2  # Dust blocks infrared light.
    scan = np.dstack([corrupt_masked_pixels(colors), infrared])
    tifffile.imwrite("alpha.tif", scan, photometric="rgb", extrasamples=["unassalpha"])
    tifffile.imwrite("unspecified.tif", scan, photometric="rgb", extrasamples=["unspecified"])
    filled = tifffile.imread(run_fill("alpha.tif --mask-channel 3", method))
    expected = tifffile.imread(run_fill(f"unspecified.tif {MASK_RECT_OPTION}", method))
    np.testing.assert_array_equal(filled, expected)
    assert filled[HOLE][..., :3].min() >= colors.min()


@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (2, 2)])
def test_fill_tiny_image_is_near_known_values(method, shape):
    pixels = np.full(shape, 90, np.uint8)
    pixels[0, 0] = 0
    pixels[-1, -1] = 100
    save_image(pixels, "in.png")
    save_image(pixels == 0, "mask.png")
    assert 80 <= load_image(run_fill("in.png mask.png", method))[0, 0] <= 100  # Linear extrapolation gives 80.
