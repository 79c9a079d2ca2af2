"""`--mask-channel` on synthetic film scans whose defects are known, and on selections."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data

from inpaintkit.detect import infrared_defects
from inpaintkit.errors import InputError
from inpaintkit.masks.defect_channel import find_channel_defects

PHOTO = data.coffee()[::2, ::2] / 320 + 0.05
SHAPE = PHOTO.shape[:2]
ROWS, COLUMNS = np.indices(SHAPE)


class Scan(NamedTuple):
    infrared: np.ndarray
    colors: np.ndarray
    opacity: np.ndarray


def create_scan(
    attenuation=0.08, noise=0.005, crosstalk=0.1, *, vignetting=0, shift=0, dtype="uint16", seed=0, colors=PHOTO
):
    """Return a scan with specks, a hair and a scratch in its center. Infrared follows red to the power `crosstalk`."""
    rng = np.random.default_rng(seed)
    opacity = np.exp(-(((ROWS - 100 - 15 * np.sin(COLUMNS / 20)) / 1.2) ** 2)) * (np.abs(COLUMNS - 150) < 60)
    opacity[70:130, 120] = 1
    for row, column, radius in rng.uniform((75, 90, 1.5), (125, 210, 4), (8, 3)):
        opacity = np.maximum(opacity, np.exp(-((np.hypot(ROWS - row, COLUMNS - column) / radius) ** 4)))
    infrared = ndimage.shift(0.8 * colors[..., 0] ** crosstalk, shift, order=1, mode="nearest")
    illumination = 1 - 2 * vignetting * ((ROWS / SHAPE[0] - 0.5) ** 2 + (COLUMNS / SHAPE[1] - 0.5) ** 2)
    pixels = np.dstack([infrared, colors]) * (illumination * (1 - attenuation * opacity))[..., None]
    pixels = (pixels + rng.normal(0, noise, pixels.shape)).clip(0, 1)
    if np.dtype(dtype).kind == "u":
        pixels = np.round(pixels * np.iinfo(dtype).max)
    pixels = pixels.astype(dtype)
    return Scan(pixels[..., 0], pixels[..., 1:], opacity * (attenuation > 0))


def assert_only_defects_marked(scan, min_recall=0.95):
    mask = find_channel_defects(scan.infrared, scan.colors, None)
    is_clean = ~ndimage.binary_dilation(scan.opacity > 0.05, iterations=3)
    assert np.count_nonzero(mask[scan.opacity > 0.5]) >= min_recall * np.count_nonzero(scan.opacity > 0.5)
    assert mask[is_clean].mean() < 2e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"noise": 0},
        {"noise": 0, "dtype": "uint8", "vignetting": 0.3},
        {"attenuation": 0, "crosstalk": 0.3, "vignetting": 0.4},
        {"attenuation": 0.95},
        {"attenuation": 0.4, "crosstalk": 0.3, "shift": 1.5},
        {"crosstalk": 0, "colors": np.full(PHOTO.shape, 0.5)},
    ],
    ids=["weak", "noise-free", "8-bit", "dust-free", "opaque", "misregistered", "uniform"],
)
def test_find_channel_defects_scan_marks_only_defects(options):
    assert_only_defects_marked(create_scan(**options))


@pytest.mark.slow
@settings(max_examples=6, deadline=None)
@given(
    seed=st.integers(0, 1000),
    noise=st.floats(0, 0.01),
    crosstalk=st.floats(0, 0.3),
    vignetting=st.floats(0, 0.3),
    dtype=st.sampled_from(["uint8", "uint16", "float32"]),
)
def test_find_channel_defects_random_scan_marks_only_defects(seed, noise, crosstalk, vignetting, dtype):
    assert_only_defects_marked(create_scan(0.3, noise, crosstalk, vignetting=vignetting, dtype=dtype, seed=seed))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("region", "level"),
    [
        (ROWS < 3 + COLUMNS / 50, 500),
        ((np.abs(ROWS - 100) > 55) | (np.abs(COLUMNS - 150) > 100), 500),
        (np.abs(COLUMNS - 40) < 6, 500),
        ((ROWS < 6) | ((np.abs(ROWS - 20) < 8) & (COLUMNS % 28 < 14)), 63000),
    ],
    ids=["thin-holder", "mostly-holder", "holder-bar", "sprocket-holes"],
)
def test_find_channel_defects_area_without_film_is_not_marked(region, level):
    scan = create_scan()
    scan.infrared[region] = scan.colors[region] = level
    assert_only_defects_marked(scan)


@pytest.mark.parametrize("crosstalk", [1, 3])
def test_find_channel_defects_silver_film_raises_input_error(crosstalk):
    scan = create_scan(crosstalk=crosstalk, noise=0.002)
    with pytest.raises(InputError, match=r"channel shows the image.*--threshold"):
        find_channel_defects(scan.infrared, scan.colors, None)


def test_find_channel_defects_without_colors_marks_only_defects():
    scan = create_scan(crosstalk=0)
    assert_only_defects_marked(scan._replace(colors=scan.colors[..., :0]))


def test_find_channel_defects_nan_is_not_marked():
    scan = create_scan(dtype="float32")
    scan.infrared[20:23, 20:23] = scan.colors[30:33, 40:43] = np.nan
    assert_only_defects_marked(scan)


def test_find_channel_defects_tile_size_does_not_change_mask(monkeypatch):
    scan = create_scan(attenuation=0.04)
    expected = find_channel_defects(scan.infrared, scan.colors, None)
    monkeypatch.setattr(infrared_defects, "TILE_SIZE", 100)
    np.testing.assert_array_equal(find_channel_defects(scan.infrared, scan.colors, None), expected)


@pytest.mark.parametrize(("background", "foreground"), [(0, 255), (255, 0), (0, 1), (230, 20)])
@pytest.mark.parametrize("blur", [0, 0.7])
def test_find_channel_defects_wide_selection_is_marked_completely(background, foreground, blur):
    selection = COLUMNS < 80
    is_soft = blur and 0 in (background, foreground)
    coverage = ndimage.gaussian_filter(selection.astype(float), blur if is_soft else 0)
    plane = np.round(background + (foreground - background) * coverage).astype(np.uint8)
    np.testing.assert_array_equal(find_channel_defects(plane, PHOTO, None), selection)


def test_find_channel_defects_noisy_dark_channel_marks_bright_pixels():
    selection = (ROWS % 40 < 3) & (COLUMNS % 40 < 3)
    plane = np.random.default_rng(0).normal(0.05, 0.01, SHAPE) + 0.8 * selection
    np.testing.assert_array_equal(find_channel_defects(plane, PHOTO, None), selection)


def test_find_channel_defects_threshold_is_fraction_of_largest_darkening():
    plane = np.full(SHAPE, 200, np.uint8)
    plane[0, :3] = 100, 160, 180
    assert np.argwhere(find_channel_defects(plane, PHOTO, 0.3)).tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (1, 9), (9, 1), (3, 3), (2, 700)])
@pytest.mark.parametrize("levels", [(0,), (200, 201)])
def test_find_channel_defects_tiny_uniform_scan_marks_nothing(shape, levels):
    plane = np.resize(np.array(levels, np.uint8), shape)
    assert not find_channel_defects(plane, np.full((*shape, 3), 90, np.uint8), None).any()
