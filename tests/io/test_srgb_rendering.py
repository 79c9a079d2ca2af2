"""`render_srgb` converts a page to the 8-bit sRGB that an image viewer would display."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from skimage import color, data

from inpaintkit.core.raster import Raster
from inpaintkit.io.image_file import Page
from inpaintkit.io.metadata.image_metadata import Metadata
from inpaintkit.io.reader import read_image_file
from inpaintkit.io.srgb_rendering import render_srgb

SRGB_CHROMATICITIES = {"whitepoint": (0.3127, 0.329, 1), "primaries": (0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1)}
LINEAR_PROFILES = {
    "RGB": imagecodecs.cms_profile("rgb", gamma=1.0, **SRGB_CHROMATICITIES),
    "gray": imagecodecs.cms_profile("gray", gamma=1.0),
}


def render_row(row, dtype, **raster_fields):
    """Return the rendering of one `row` of pixels, as a list of RGB lists."""
    page = Page(Raster.from_image(np.array([row], dtype), **raster_fields))
    return render_srgb(page)[0].tolist()


def test_render_srgb_16_bit_gray_is_scaled_to_8_bits():
    assert render_row([0, 0x8080, 0xFFFF], np.uint16) == [[0, 0, 0], [128, 128, 128], [255, 255, 255]]


def test_render_srgb_cmyk_is_converted():
    assert render_row([[255, 0, 0, 0]], np.uint8, color_model="CMYK", has_alpha=False) == [[0, 255, 255]]


def test_render_srgb_transparent_pixel_shows_background():
    assert render_row([[9, 9, 9, 0], [9, 8, 7, 255]], np.uint8) == [[204, 204, 204], [9, 8, 7]]


def test_render_srgb_nodata_is_excluded_from_value_range():
    assert render_row([-32768, 100, 300], np.int16, nodata=-32768)[1:] == [[0, 0, 0], [255, 255, 255]]


def test_render_srgb_12_bit_data_without_profile_is_rescaled():
    pixels = np.arange(4000, dtype="u2").reshape(40, 100)
    assert render_srgb(Page(Raster(pixels))).max() == 255


@pytest.mark.parametrize("dtype", ["u1", "u2", "i1", "i2", "f4"])
def test_render_srgb_lab_tiff_matches_original_colors(dtype):
    photo = data.chelsea()[::8, ::8]
    lab = color.rgb2lab(photo)
    if dtype != "f4":  # The integer encoding of the TIFF specification, in which a and b are signed.
        bit_depth = 8 * np.dtype(dtype).itemsize
        lightness_scale = (2**bit_depth - 1) / 100
        chroma_scale = 2 ** (bit_depth - 8)
        lab = np.rint(lab * [lightness_scale, chroma_scale, chroma_scale]).astype(int)
    tifffile.imwrite("lab.tif", lab.astype(dtype), photometric="cielab")
    rendered = render_srgb(read_image_file("lab.tif").pages[0])
    assert np.abs(rendered - photo.astype(int)).mean() < 3  # The white point is D65 in scikit-image and D50 in TIFF.


@pytest.mark.parametrize("shape", [(3, 4), (1, 12), (4, 3)])
@pytest.mark.parametrize("color_model", ["RGB", "gray"])
@pytest.mark.parametrize(("dtype", "white_level"), [("u2", 65535), ("f4", 1)])
def test_render_srgb_dark_linear_image_follows_srgb_curve(shape, color_model, dtype, white_level):
    luminance = np.linspace(0, 0.05**0.5, 12).reshape(shape) ** 2
    channel_count = 3 if color_model == "RGB" else 1
    pixels = (np.dstack([luminance] * channel_count) * white_level).astype(dtype)
    page = Page(Raster(pixels, color_model=color_model), metadata=Metadata(icc=LINEAR_PROFILES[color_model]))
    expected = 255 * np.where(luminance < 0.0031308, 12.92 * luminance, 1.055 * luminance ** (1 / 2.4) - 0.055)
    assert np.abs(render_srgb(page) - expected[..., None]).max() <= 1


@pytest.mark.parametrize("profile", [b"no profile", LINEAR_PROFILES["gray"]], ids=["invalid", "gray"])
def test_render_srgb_unusable_profile_is_ignored(profile):
    photo = data.chelsea()[:5, :7]
    page = Page.from_pixels(photo, metadata=Metadata(icc=profile))
    assert np.array_equal(render_srgb(page), photo)
