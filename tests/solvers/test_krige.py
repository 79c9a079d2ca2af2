"""The `krige` method, and how `auto` fills measurements and classes."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.restoration import inpaint_biharmonic
from threadpoolctl import threadpool_info, threadpool_limits

import inpaintkit
from inpaintkit.solvers.krige import neighborhoods
from inpaintkit.solvers.krige.neighborhoods import build_cells, compute_chamfer_distance

from helpers.comparisons import compute_masked_rmse
from helpers.sample_images import create_disk_mask, create_random_field

Z_SCORE_90_PERCENT = 1.645  # Half the width of the central 90% interval of a standard normal distribution.


def create_speck_mask(shape, disk_count, radius, seed=0):
    """Return a mask of disks at random positions."""
    centers = np.random.default_rng(seed).uniform(radius, np.subtract(shape, radius), (disk_count, 2))
    return np.any([create_disk_mask(shape, y, x, radius) for y, x in centers], axis=0)


def create_star_field():
    """Return a 200×200 image of blurred point sources on a noisy background of 100."""
    rng = np.random.default_rng(1)
    fluxes = 3e4 * rng.random(120) ** 4
    rows, columns = rng.integers(0, 200, (2, 120))
    sources = np.zeros((200, 200))
    sources[rows, columns] = fluxes
    return 100 + ndimage.gaussian_filter(sources, 1.3) + rng.normal(0, 1, sources.shape)


def compute_biharmonic_rmse(truth, hole):
    return compute_masked_rmse(inpaint_biharmonic(truth * ~hole, hole), truth, hole)


@pytest.mark.parametrize("hole_size", [60, 280])
def test_measurement_fill_wide_hole_restores_plane(hole_size):
    hole = np.pad(np.ones((hole_size, hole_size)), 14)
    plane = np.tensordot([0.6, -0.9], np.indices(hole.shape), 1)
    assert np.abs(inpaintkit.fill(plane, hole) - plane).max() < hole_size / 200


def test_measurement_fill_restores_peak_above_known_range():
    hill = 100 + 1000 * np.exp(-np.square(np.indices((128, 128)) - 64).sum(axis=0) / 800)
    hole = create_disk_mask(hill.shape, 64, 64, 16)
    assert np.abs(inpaintkit.fill(hill, hole) - hill).max() < 30


@pytest.mark.slow
@pytest.mark.parametrize(("disk_count", "radius"), [(60, 4), (9, 22)])
@pytest.mark.parametrize("noise_sigma", [0, 0.2])
def test_measurement_uncertainty_on_random_field_is_calibrated(disk_count, radius, noise_sigma):
    coverages = []
    for seed in range(3):
        noise = np.random.default_rng(seed).normal(0, noise_sigma, (256, 256))
        truth = create_random_field((256, 256), seed) + noise
        hole = create_speck_mask(truth.shape, disk_count, radius, seed)
        filled, deviation = inpaintkit.fill_with_uncertainty(truth, hole)
        assert np.array_equal(filled, inpaintkit.fill(truth, hole))
        is_in_interval = np.abs(filled - truth) < Z_SCORE_90_PERCENT * deviation
        coverages.append(is_in_interval[hole].mean())
    assert 0.84 < np.mean(coverages) < 0.96


def test_measurement_uncertainty_in_wide_hole_is_near_noise_level():
    noisy_ramp = np.indices((200, 200))[1] + np.random.default_rng(0).normal(0, 2, (200, 200))
    hole = create_disk_mask(noisy_ramp.shape, 100, 100, 60)
    _, deviation = inpaintkit.fill_with_uncertainty(noisy_ramp, hole)
    assert deviation[hole].min() > 1.6
    assert 1.9 < np.median(deviation[hole]) < 3


def test_measurement_fill_wide_hole_in_star_field_adds_no_star():
    image = create_star_field()
    filled = inpaintkit.fill(image, create_disk_mask(image.shape, 100, 100, 40))
    interior = create_disk_mask(image.shape, 100, 100, 32)
    assert filled[interior].max() < 130


@pytest.mark.slow
def test_measurement_fill_dead_columns_in_star_field_halves_biharmonic_error():
    truth = create_star_field()
    hole = np.indices(truth.shape)[1] % 19 == 5
    filled = inpaintkit.fill(truth, hole)
    assert compute_masked_rmse(filled, truth, hole) < 0.5 * compute_biharmonic_rmse(truth, hole)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_measurement_fill_is_clipped_to_adjacent_saturation_level(dtype):
    y, x = np.indices((160, 160))
    heights = (7 + 8 * (x - 80 + 5 * np.sin(y / 9)).clip(0)).astype(dtype)
    hole = create_disk_mask(heights.shape, 40, 75, 16) | create_disk_mask(heights.shape, 110, 80, 6)
    assert inpaintkit.fill(heights, hole, content="measurement")[hole].min() == 7
    assert inpaintkit.fill(-heights, hole, content="measurement")[hole].max() == -7


def test_measurement_fill_continues_a_depression_that_shows_below_sea_level():
    y, x = np.indices((160, 160))
    coast = (2.0 * x - 80).clip(0, 40)  # Saturated at sea level, 0, up to column 40.
    pit_depths = 80 * np.exp(-((y - 80) ** 2 + (x - 115) ** 2) / 400)
    heights = np.where(x > 60, coast - pit_depths, coast)
    hole = np.hypot(y - 84, x - 119) < 14
    assert heights[~hole].min() > -30
    assert inpaintkit.fill(heights, hole).min() == pytest.approx(-40, abs=3)


@pytest.mark.slow
@pytest.mark.parametrize("content", ["measurement", "picture"])
def test_band_regression_predicts_masked_band_from_known_bands(content):
    shape = (96, 96)
    first_band = create_random_field(shape, seed=1, blur=1)
    second_band = create_random_field(shape, seed=2, blur=1)
    dependent_band = 2 * first_band - second_band + 0.3 * first_band * second_band
    truth = np.dstack([first_band, second_band, dependent_band])
    hole = np.zeros(truth.shape, bool)
    hole[..., 0] = create_disk_mask(shape, 25, 25, 9)
    hole[60:72, :, 2] = True
    assert compute_masked_rmse(inpaintkit.fill(truth, hole, content=content), truth, hole) < 0.1 * truth.std()


@pytest.mark.slow
def test_band_regression_is_independent_of_jobs():
    shape = (96, 96)
    common_field = create_random_field(shape)
    bands = np.dstack([common_field + 0.2 * create_random_field(shape, seed) for seed in range(1, 6)])
    holes = np.dstack([create_speck_mask(shape, disk_count=3, radius=6, seed=seed) for seed in range(5)])
    assert np.array_equal(inpaintkit.fill(bands, holes, jobs=1), inpaintkit.fill(bands, holes, jobs=3))


@pytest.mark.parametrize("class_codes", [[1, 2, 3], [2**60 + 1, -7, 2**60]], ids=["small", "large"])
def test_categorical_fill_continues_class_boundary_for_any_codes(class_codes):
    y, x = np.indices((90, 90))
    class_indices = np.where(y > 0.5 * x + 22, 0, np.where(x > 80, 1, 2))
    truth = np.array(class_codes)[class_indices]
    hole = create_disk_mask(truth.shape, 45, 45, 12)
    filled, error_probability = inpaintkit.fill_with_uncertainty(truth, hole, content="classes")
    assert np.mean(filled[hole] != truth[hole]) < 0.04
    assert class_codes[1] not in filled[hole]
    assert error_probability[45, 45] > 0.25  # On the class boundary.
    assert error_probability[35, 45] < 0.25


def test_krige_anisotropic_field_halves_biharmonic_error():
    truth = create_random_field((200, 200), blur=(1.5, 12))
    hole = create_speck_mask(truth.shape, disk_count=25, radius=6)
    filled = inpaintkit.fill(truth, hole, method="krige")
    assert compute_masked_rmse(filled, truth, hole) < 0.5 * compute_biharmonic_rmse(truth, hole)


def test_krige_long_hole_has_no_seam_between_tiles():
    truth = create_random_field((120, 1100), blur=6)
    hole = np.abs(np.indices(truth.shape)[0] - 60) < 7
    filled = inpaintkit.fill(truth, hole, method="krige")
    second_differences = np.abs(np.diff(filled[58:63], 2, axis=1)).max(axis=0)
    tile_border_columns = [510, 511, 1022, 1023]
    assert second_differences[tile_border_columns].max() <= np.percentile(second_differences, 99)


def test_krige_shared_variogram_for_specks_preserves_accuracy(monkeypatch):
    truth = create_random_field((96, 96), blur=2)
    hole = create_speck_mask(truth.shape, disk_count=200, radius=1.5)
    cells = build_cells(~hole, hole, compute_chamfer_distance(hole), origin=(0, 0))
    assert len(cells.group_starts) < len(cells.targets.starts) / 2
    shared_rmse = compute_masked_rmse(inpaintkit.fill(truth, hole, method="krige"), truth, hole)
    monkeypatch.setattr(neighborhoods, "MAX_SMALL_HOLE_SIZE_PIXELS", 0)
    separate_rmse = compute_masked_rmse(inpaintkit.fill(truth, hole, method="krige"), truth, hole)
    assert shared_rmse < 1.1 * separate_rmse


def test_krige_restores_blas_thread_count():
    values = np.random.default_rng(0).normal(size=(60, 900))
    hole = np.indices(values.shape).sum(axis=0) % 300 == 30
    with threadpool_limits(3, "blas"):
        inpaintkit.fill(values, hole, method="krige", jobs=2)
        assert 1 not in {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}
