"""The grain that `vb`, `anneal` and `auto` add to a smooth fill."""

import numpy as np
import pytest
from scipy import ndimage, stats

import inpaintkit

from helpers.sample_images import CROP_ORIGINS, create_disk_mask, create_hole_mask, create_scratch_mask, load_photo
from helpers.solver_inputs import create_block_grid_mask, create_noise_image

parametrize_method = pytest.mark.parametrize(
    "options", [{}, {"method": "vb", "grain": 1}, {"method": "anneal"}], ids=["auto", "vb", "anneal"]
)


def compute_gradient_magnitudes(image):
    return np.hypot(*np.gradient(image.mean(axis=2)))


def compute_gradient_distance(filled, truth, mask):
    """Return the Kolmogorov–Smirnov distance between the gradient magnitudes of two RGB images in `mask`."""
    return stats.ks_2samp(compute_gradient_magnitudes(filled)[mask], compute_gradient_magnitudes(truth)[mask]).statistic


def assert_auto_equals_vb(image, hole, **options):
    assert np.array_equal(inpaintkit.fill(image, hole, **options), inpaintkit.fill(image, hole, method="vb", **options))


@pytest.mark.parametrize(
    ("grain", "min_ratio", "max_ratio"), [(None, 0, 0.4), (0, 0, 0.4), (0.5, 0.4, 0.7), (1, 0.8, 1.2)]
)
def test_vb_grain_sets_fraction_of_restored_noise(grain, min_ratio, max_ratio):
    truth = create_noise_image((96, 96))
    hole = create_disk_mask(truth.shape, 48, 48, 10)
    filled = inpaintkit.fill(truth, hole, method="vb", grain=grain)
    assert min_ratio < filled[hole].std() / truth.std() < max_ratio


def test_vb_grain_covers_center_of_hole_wider_than_search_radius():
    truth = create_noise_image((170, 170))
    filled = inpaintkit.fill(truth, create_disk_mask(truth.shape, 85, 85, 65), method="vb", quality="fast", grain=1)
    hole_center = create_disk_mask(truth.shape, 85, 85, 20)
    assert filled[hole_center].std() == pytest.approx(truth.std(), rel=0.3)


@pytest.mark.slow
@parametrize_method
def test_grain_on_photos_restores_gradient_distribution(options):
    hole = create_block_grid_mask()
    interior = ndimage.binary_erosion(hole)
    for truth in map(load_photo, CROP_ORIGINS):
        smooth_distance = compute_gradient_distance(inpaintkit.fill(truth, hole, method="vb"), truth, interior)
        textured_distance = compute_gradient_distance(inpaintkit.fill(truth, hole, **options), truth, interior)
        assert textured_distance < 0.6 * smooth_distance


@parametrize_method
def test_grain_in_noiseless_sky_ignores_adjacent_edges_and_texture(options):
    y, x = np.indices((96, 96))
    truth = np.where(y < 48, 180 + y // 3, create_noise_image((96, 96), sigma=25)).astype(np.uint8)
    truth[:48, 66:69] = 20
    hole = (abs(y - 34) < 8) & (abs(x - 52) < 8)
    assert np.abs(inpaintkit.fill(truth, hole, **options) - truth.astype(int)).max() <= 3


@parametrize_method
def test_grain_across_edge_matches_local_noise_level(options):
    y, x = np.indices((96, 96))
    weak_noise = create_noise_image((96, 96), mean=200, sigma=2)
    strong_noise = create_noise_image((96, 96), mean=70, sigma=15)
    hole = (abs(y - 48) < 9) & (abs(x - 48) < 10)
    filled = inpaintkit.fill(np.where(x < 48, weak_noise, strong_noise), hole, **options)
    assert filled[hole & (x < 45)].std() < 4
    assert 10 < filled[hole & (x > 50)].std() < 20


def test_auto_thin_scratch_adds_no_grain():
    assert_auto_equals_vb(load_photo(), create_hole_mask((128, 128), np.s_[39:42]))


def test_auto_grain_zero_adds_no_grain():
    assert_auto_equals_vb(load_photo(), create_block_grid_mask(), grain=0)


def test_auto_drawing_adds_no_grain():
    y, x = np.indices((128, 128))
    drawing = (np.hypot(y - 64, x - 64) // 14 % 2 * 255).astype(np.uint8)
    assert_auto_equals_vb(drawing, abs(y - 40) < 3)


def test_grain_on_measurement_is_ignored_with_warning(caplog):
    heights = np.random.default_rng(0).normal(500, 5, (64, 64))
    hole = create_scratch_mask(64)
    assert np.array_equal(inpaintkit.fill(heights, hole, grain=1), inpaintkit.fill(heights, hole))
    assert "only pictures get grain" in caplog.text
