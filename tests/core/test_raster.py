"""Which values of a raster are data, what range a fill may have, and windows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import inpaintkit
from inpaintkit.core.raster import Raster, get_black_and_white_levels
from inpaintkit.core.tiling import get_grid_tiles

from helpers.sample_images import HOLE, SHAPE, create_hole_mask


@pytest.fixture
def raster_with_gaps():
    """Return one row of gray and alpha: NaN, nodata, a sentinel, alpha 0, a hole, an invalid pixel, 6 and 7."""
    gray = [np.nan, -1, 3e38, 3, 4, 5, 6, 7]
    alpha = [1, 1, 1, 0, 1, 1, 1, 1]
    pixels = np.dstack([gray, alpha]).astype(np.float32)
    columns = np.arange(8)[None]
    return Raster(pixels, hole=columns == 4, valid=columns != 5, has_alpha=True, nodata=-1)


def test_missing_mask_contains_nan_nodata_and_invalid_pixels(raster_with_gaps):
    assert np.flatnonzero(raster_with_gaps.get_missing_mask()[..., 0]).tolist() == [0, 1, 5]


def test_data_mask_excludes_gaps_per_channel(raster_with_gaps):
    is_data = raster_with_gaps.get_data_mask()
    assert np.flatnonzero(is_data[..., 0]).tolist() == [6, 7]
    assert np.flatnonzero(is_data[..., 1]).tolist() == [0, 1, 2, 3, 6, 7]


def test_known_mask_includes_transparent_pixels(raster_with_gaps):
    assert np.flatnonzero(raster_with_gaps.get_known_mask()).tolist() == [3, 6, 7]


def test_black_and_white_levels_ignore_gaps(raster_with_gaps):
    assert get_black_and_white_levels([raster_with_gaps]) == (6, 7)


@pytest.mark.parametrize("values", [[-32768, 32767], [-9999, -9000, -12, 40], [0, 9999]])
def test_known_mask_includes_sentinel_value_consistent_with_data(values):
    assert Raster(np.array([values], np.int16)).get_known_mask().all()


def test_fill_void_in_pure_color_gets_that_color_without_nodata():
    pixels = np.full((40, 60, 3), (240, 230, 200), np.uint8)
    pixels[:, :40] = (255, 0, 0)
    filled = inpaintkit.fill(pixels, create_hole_mask(pixels.shape[:2]), nodata=0)
    assert (filled[HOLE] == (255, 1, 1)).all()


@given(height=st.integers(1, 70), width=st.integers(1, 70), tile_size=st.integers(1, 30))
def test_read_window_of_grid_tiles_gives_views_of_every_pixel_once(height, width, tile_size):
    raster = Raster(np.zeros((height, width), int))
    for box in get_grid_tiles(raster.shape, tile_size):
        raster.read_window(box).pixels[:] += 1
    assert (raster.pixels == 1).all()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_fill_rare_color_is_not_clipped(dtype):
    white_level = 1 if dtype == "f4" else np.iinfo(dtype).max
    image = np.full((1200, 1200, 3), white_level / 2).astype(dtype)
    image[701:705, 903:907] = (white_level, 0, 0)
    hole = create_hole_mask(image.shape[:2], np.s_[50:54, 50:54])
    filled = inpaintkit.fill(image, hole, method="patch", patch_size=3, source=image[..., 0] == white_level)
    assert np.abs(filled[hole] / white_level - (1, 0, 0)).max() < 0.04


def extrapolate_ramp(content):
    """Return the fill of the last columns of a ramp whose known values end at 26."""
    ramp = np.tile(np.arange(30.0), (20, 1))
    return inpaintkit.fill(ramp, create_hole_mask(ramp.shape, np.s_[:, 27:]), method="fmm", content=content)


def test_fill_of_image_is_clipped_to_known_range():
    assert extrapolate_ramp("picture").max() == 26


def test_fill_of_measurement_may_exceed_known_range():
    assert extrapolate_ramp("measurement").max() > 28


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i8"])
def test_fill_values_spanning_dtype_range_do_not_overflow(dtype):
    max_value = float(np.finfo(dtype).max) if np.dtype(dtype).kind == "f" else 2.0**63
    fractions = np.tile(np.linspace(-0.99, 0.99, SHAPE[1]), (SHAPE[0], 1))
    filled, deviation = inpaintkit.fill_with_uncertainty((fractions * max_value).astype(dtype), create_hole_mask())
    assert np.abs(filled / np.float64(max_value) - fractions).max() < 0.02
    assert np.isfinite(deviation).all()
