"""How measurements and class maps are filled differently from photographs."""

import numpy as np
import pytest

import inpaintkit
from inpaintkit.solvers import METHODS

from helpers.class_maps import LAND_COVER_CODES, MAP_SHAPE, create_class_map, create_smooth_field
from helpers.sample_images import create_disk_mask, load_photo


def create_central_hole(radius):
    return create_disk_mask(MAP_SHAPE, 80, 80, radius)


def create_color_class_map():
    class_colors = load_photo()[0, :60:10]
    return class_colors[create_class_map()]


def test_auto_measurement_does_not_use_patch():
    assert "patch" not in inpaintkit.repair(create_smooth_field(), create_central_hole(25)).methods


@pytest.mark.parametrize("method", METHODS)
def test_fill_class_map_uses_only_existing_codes(method):
    filled = inpaintkit.fill(LAND_COVER_CODES[create_class_map()], create_central_hole(9), method=method)
    assert np.isin(filled, LAND_COVER_CODES).all()


def test_fill_color_classes_uses_only_adjacent_colors():
    red = (255, 0, 0)
    blue = (0, 0, 255)
    purple = (128, 0, 128)
    image = np.full((40, 40, 3), red, np.uint8)
    image[:, 20:] = blue
    image[:3] = purple
    hole = create_disk_mask(image.shape, 20, 20, 6)
    filled = inpaintkit.fill(image, hole, content="classes")
    assert {tuple(color) for color in filled[hole]} == {red, blue}


@pytest.mark.parametrize("options", [{}, {"wrap": "x"}])
def test_uncertainty_color_classes_is_probability_per_channel(options):
    image = create_color_class_map()
    _, error_probability = inpaintkit.fill_with_uncertainty(image, create_central_hole(9), content="classes", **options)
    assert error_probability.shape == image.shape
    assert 0 < error_probability.max() <= 1


def test_fill_color_classes_with_reference_raises():
    image = create_color_class_map()
    with pytest.raises(ValueError, match="content is classes"):
        inpaintkit.fill(image, create_central_hole(9), content="classes", reference=image)


@pytest.mark.parametrize("data", [np.zeros(MAP_SHAPE), create_class_map(2), 2000 * create_smooth_field() + 6000])
@pytest.mark.parametrize("sentinels", [(-9999, -9999), (-32768, -32768), (-32768, -9999)])
def test_fill_undeclared_sentinels_are_not_data(data, sentinels):
    values = data.astype(np.int16)
    values[:80, 83:] = sentinels[0]
    values[80:, 83:] = sentinels[1]
    hole = create_central_hole(6)
    assert inpaintkit.fill(values, hole)[hole].min() >= data.min()


def test_fill_with_opaque_alpha_regresses_on_other_bands():
    band = 9000 + 2000 * create_smooth_field(blur=1)
    image = np.uint16(np.dstack([band, 2 * band, np.full(MAP_SHAPE, 65535)]))
    hole = np.zeros(image.shape, bool)
    hole[70:90, 70:90, 0] = True
    hole[10:20, 10:20, 1] = True
    filled = inpaintkit.fill(image * ~hole, hole, alpha=True, nodata=0, content="measurement")
    assert np.abs(filled - image.astype(float)).max() < 100


def test_extend_empty_band_stays_empty():
    image = np.dstack([create_smooth_field(), np.full(MAP_SHAPE, np.nan)])
    extended = inpaintkit.fill(image, np.zeros(MAP_SHAPE, bool), extend=(2, 0, 0, 0))
    assert np.isnan(extended).mean(axis=(0, 1)).tolist() == [0, 1]


def test_fill_flag_band_of_measurement_uses_only_existing_codes():
    flag_codes = LAND_COVER_CODES * 64
    measurement_bands = [3000 + 500 * create_smooth_field(seed) for seed in range(4)]
    scene = np.uint16(np.dstack([*measurement_bands, flag_codes[create_class_map()]]))
    result = inpaintkit.repair(scene, create_central_hole(20), nodata=0)
    assert result.content == "measurement"
    assert set(np.unique(result.image[..., -1])) == set(flag_codes)


@pytest.mark.parametrize("rate", [0.05, 0.3, 1.4])
def test_fill_integer_counts_preserves_flux(rate):
    counts = np.random.default_rng(0).poisson(rate, MAP_SHAPE)
    diagonal_stripes = np.indices(MAP_SHAPE).sum(axis=0) % 20 < 5
    filled_counts = inpaintkit.fill(counts, diagonal_stripes)[diagonal_stripes]
    assert filled_counts.min() >= 0
    assert filled_counts.mean() == pytest.approx(rate, rel=0.15)


def test_fill_color_classes_with_empty_band_raises():
    image = create_color_class_map().astype(np.float32)
    image[..., 1] = np.nan
    with pytest.raises(inpaintkit.InputError, match="nothing is left to fill from"):
        inpaintkit.fill(image / 255, create_central_hole(9), content="classes", method="fmm")
