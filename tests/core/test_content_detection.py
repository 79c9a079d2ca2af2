"""Detection of the content type from a raster's tags, dtype and values."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import inpaintkit
from inpaintkit.core.content_detection import detect_content_type, find_class_bands, is_hard_edged
from inpaintkit.core.palette import Palette
from inpaintkit.core.raster import Raster

from helpers.class_maps import LAND_COVER_CODES, MAP_SHAPE, create_class_map, create_smooth_field
from helpers.cli_runner import MASK_RECT_OPTION, run_cli
from helpers.image_files import save_image
from helpers.sample_images import create_disk_mask, load_photo


def create_speckled_class_map():
    """Return class indices as a per-pixel classifier gives them: the largest of six noisy scores."""
    scores = [create_smooth_field(seed, blur=4) + create_smooth_field(seed + 9, blur=0.3) for seed in range(6)]
    return np.argmax(scores, axis=0)


def create_sparse_label_image():
    labels = np.zeros((1024, 1024), np.uint16)
    labels[60:90, 60:90] = 50
    labels[60:90, 90:110] = 70
    return labels


def create_depth_map(noise):
    """Return depths in millimeters of two boxes before a slanted wall."""
    rows, columns = np.indices(MAP_SHAPE)
    depth = 3000.0 + 5 * rows + 3 * columns
    depth[30:90, 20:70] -= 1500
    depth[100:140, 80:150] -= 2100
    return depth + np.random.default_rng(0).normal(0, noise, MAP_SHAPE)


FIELD = create_smooth_field()
GENTLE_FIELD = create_smooth_field(blur=20)
CLASS_MAP = create_class_map()
LAND_COVER = LAND_COVER_CODES[CLASS_MAP]
SPECKLED_CLASS_MAP = create_speckled_class_map()
ANTIALIASED_DISK = np.clip(50 - np.hypot(*(np.indices(MAP_SHAPE) - 80)), 0, 1)

# The image, the keywords of `repair`, and the expected content type.
CASES = {
    "photograph": (load_photo(), {}, "picture"),
    "orthophoto": (load_photo(), {"nodata": 0}, "picture"),
    "float RGB": (load_photo() / 300, {}, "picture"),
    "16-bit film": (data.camera() * np.uint16(250), {}, "picture"),
    "12-bit scan in uint16": (data.gravel() * np.uint16(16), {}, "picture"),
    "float gray": (data.camera() / 255, {}, "picture"),
    "drawing": (np.uint8(ANTIALIASED_DISK > 0.5) * 255, {}, "picture"),
    "anti-aliased float drawing": (ANTIALIASED_DISK, {}, "picture"),
    "uint16 elevation": (np.uint16(900 + 200 * FIELD), {}, "measurement"),
    "depth": (np.uint16(create_depth_map(3)), {}, "measurement"),
    "noisy depth": (np.uint16(create_depth_map(15)), {}, "measurement"),
    "quantized depth": (np.uint16(5 * 350_000 / np.rint(350_000 / create_depth_map(1))), {}, "measurement"),
    "noisy field of few levels": (np.int16(FIELD + create_smooth_field(1, blur=0.5) + 50), {}, "measurement"),
    "plain of three levels": (np.int16(100 + np.rint(FIELD).clip(-1, 1)), {}, "measurement"),
    "rain": ((FIELD / 5 - 0.1).clip(0), {}, "measurement"),
    "16-bit bands": (load_photo() * np.uint16(30), {"nodata": 0}, "measurement"),
    "many bands": (np.dstack([load_photo(), load_photo()]), {}, "measurement"),
    "untagged floats": (FIELD, {}, "measurement"),
    "plain in meters": (np.int16(2 * GENTLE_FIELD + 120), {}, "measurement"),
    "coastal plain": (np.int16(2 * GENTLE_FIELD + 6), {"nodata": -9999}, "measurement"),
    "island": (np.int16((300 * FIELD - 300).clip(0)), {"nodata": -9999}, "measurement"),
    "photon counts": (np.random.default_rng(0).poisson(0.1, MAP_SHAPE), {}, "measurement"),
    "speckled land cover": (np.uint8(LAND_COVER_CODES[SPECKLED_CLASS_MAP]), {"nodata": 0}, "classes"),
    "speckled, numbered from 1": (np.uint8(SPECKLED_CLASS_MAP + 1), {"nodata": 0}, "classes"),
    "scattered 16-bit labels": (np.uint16([0, 911, 5000, 23456, 40001, 61000])[CLASS_MAP], {}, "classes"),
    "three consecutive codes": (np.uint8(41 + create_class_map(3)), {}, "classes"),
    "few objects in a large frame": (create_sparse_label_image(), {}, "classes"),
    "two codes": (np.uint8(create_class_map(2) * 40 + 41), {"nodata": 0}, "classes"),
    "ordered codes in tens": (np.uint8(np.rint(GENTLE_FIELD) * 10 + 60), {"nodata": 0}, "classes"),
    "two bands of land cover": (np.uint8(np.dstack([LAND_COVER, LAND_COVER.T])), {"nodata": 0}, "classes"),
    "labels with an ignore value": (np.uint8([0, 1, 2, 8, 13, 255])[CLASS_MAP], {}, "classes"),
    "land cover": (np.uint8(LAND_COVER), {}, "classes"),
    "numbered from 1": (np.uint8(CLASS_MAP + 1), {"nodata": 0}, "classes"),
    "float land cover": (np.float32(LAND_COVER), {"nodata": -9999}, "classes"),
    "fractional codes": (np.float32([0.5, 1.25, 7.1, 3.3, 9.9, 0.1])[CLASS_MAP], {}, "classes"),
    "labeled objects": (ndimage.label(create_smooth_field(blur=2) > 1)[0], {}, "classes"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case_name", CASES)
def test_repair_detects_expected_content_type(case_name):
    image, options, expected_content = CASES[case_name]
    hole = create_disk_mask(image.shape, 20, 20, 3)
    assert inpaintkit.repair(image, hole, method="fmm", **options).content == expected_content


def test_fill_command_reports_detected_content():
    save_image(np.uint8(CLASS_MAP), "in.png")
    assert "content: classes" in run_cli(f"fill in.png {MASK_RECT_OPTION} --method fmm").stderr


def test_content_option_overrides_detection():
    save_image(np.uint8(CLASS_MAP), "in.png")
    result = run_cli(f"fill in.png {MASK_RECT_OPTION} --method fmm --content picture --json")
    assert '"content": "picture"' in result.stdout


@pytest.mark.parametrize("density", [0.02, 0.1, 0.3, 0.6])
@pytest.mark.parametrize("row_stride", [1, 4])
def test_detect_content_type_sparse_depth_is_measurement(density, row_stride):
    is_valid = np.random.default_rng(1).random(MAP_SHAPE) < density
    is_valid &= np.indices(MAP_SHAPE)[0] % row_stride == 0
    assert detect_content_type([Raster(np.uint16(5 * create_depth_map(3)), ~is_valid)]) == "measurement"


def test_detect_content_type_many_bands_reads_no_window_twice():
    raster = Raster(np.uint8(LAND_COVER)[:64, :64, None].repeat(500, axis=2), nodata=0)
    boxes = []

    class CountingSource:
        info = raster.info

        def read_window(self, box):
            boxes.append(box)
            return raster.read_window(box)

    assert detect_content_type([CountingSource()]) == "classes"
    assert len(boxes) == len(set(boxes))


def test_find_class_bands_color_palette_returns_none():
    palette = Palette(np.uint8(np.arange(18).reshape(6, 3) * 9), np.uint8(CLASS_MAP))
    assert find_class_bands([Raster.from_image(palette.to_pixels(), palette=palette)]) == ()


RAMP = np.indices(MAP_SHAPE)[1]
HARD_EDGE_CASES = {
    "bilevel": (np.uint8(data.text() > 110) * 255, True),
    "dithered": (np.uint8(np.random.default_rng(0).random(MAP_SHAPE) < 0.5) * 255, True),
    "colored labels": (np.random.default_rng(0).integers(0, 256, (6, 3), np.uint8)[CLASS_MAP], True),
    "photograph": (load_photo(), False),
    "dim photograph": (data.camera() // 8, False),
    "anti-aliased drawing": (np.uint8(255 * ANTIALIASED_DISK), False),
    "coarse gradient": (np.uint8(RAMP // 10 * 15), False),
    "color gradient": (np.uint8(np.dstack([RAMP / 4, RAMP.T / 8, RAMP / 30 + 200])), False),
}


@pytest.mark.parametrize("case_name", HARD_EDGE_CASES)
def test_is_hard_edged_sample_image_gives_expected_answer(case_name):
    image, expected = HARD_EDGE_CASES[case_name]
    assert is_hard_edged(Raster.from_image(image)) == expected
