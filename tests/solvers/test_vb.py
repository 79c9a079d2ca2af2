"""The `vb` method: its fills, priors and uncertainty."""

import numpy as np
import pytest

import inpaintkit
from inpaintkit.solvers.vb import nonlocal_basis, solver

from helpers.comparisons import compute_masked_rmse
from helpers.sample_images import CROP_ORIGINS, corrupt_masked_pixels, create_disk_mask, create_scratch_mask, load_photo

Z_SCORE_90_PERCENT = 1.645  # Half the width of the central 90% interval of a standard normal distribution.

parametrize_basis = pytest.mark.parametrize("basis", ["similar", "plane"])


def test_vb_restores_periodic_pattern():
    truth = np.tile(np.random.default_rng(0).random((7, 9)), (12, 10))
    hole = create_disk_mask(truth.shape, 40, 44, 5)
    assert compute_masked_rmse(inpaintkit.fill(truth, hole, method="vb"), truth, hole) < truth.std() / 5


@pytest.mark.slow
def test_vb_many_bands_in_small_tiles_preserves_accuracy(monkeypatch):
    truth = load_photo() @ np.random.default_rng(0).random((3, 20))
    hole = create_scratch_mask()
    untiled_fill = inpaintkit.fill(truth, hole, method="vb")
    monkeypatch.setattr(solver, "MAX_SUBTILE_VALUE_COUNT", 0)
    tiled_fill = inpaintkit.fill(corrupt_masked_pixels(truth, hole), hole, method="vb")
    assert compute_masked_rmse(tiled_fill, untiled_fill, hole) > 0
    assert compute_masked_rmse(tiled_fill, truth, hole) < 1.1 * compute_masked_rmse(untiled_fill, truth, hole)


def test_vb_specks_from_central_windows_only_preserves_accuracy(monkeypatch):
    truth = load_photo()
    hole = np.hypot(*(np.indices(truth.shape[:2]) % 24 - 12)) < 3
    speck_plan_fill = inpaintkit.fill(truth, hole, method="vb")
    monkeypatch.setattr(nonlocal_basis, "SPECK_PLANS", nonlocal_basis.PLANS)
    full_plan_fill = inpaintkit.fill(truth, hole, method="vb")
    assert compute_masked_rmse(speck_plan_fill, full_plan_fill, hole) > 0
    assert compute_masked_rmse(speck_plan_fill, truth, hole) < 1.05 * compute_masked_rmse(full_plan_fill, truth, hole)


@parametrize_basis
@pytest.mark.parametrize("prior_options", [{"a0": 1e4}, {"b0": 1e-4}, {"c0": 1e-3}, {"d0": 1e3}])
def test_vb_prior_parameter_changes_fill(basis, prior_options):
    image = load_photo(size=48)
    hole = create_scratch_mask(48)
    default_fill = inpaintkit.fill(image, hole, method="vb", basis=basis)
    assert not np.array_equal(inpaintkit.fill(image, hole, method="vb", basis=basis, **prior_options), default_fill)


@parametrize_basis
def test_vb_uncertainty_is_zero_outside_hole(basis):
    hole = create_scratch_mask()
    for image in map(load_photo, CROP_ORIGINS):
        _, deviation = inpaintkit.fill_with_uncertainty(image, hole, method="vb", basis=basis)
        assert deviation.shape == image.shape
        assert not deviation[~hole].any()


@pytest.mark.slow
@parametrize_basis
def test_vb_uncertainty_does_not_change_fill(basis):
    hole = create_scratch_mask()
    for image in map(load_photo, CROP_ORIGINS):
        filled, _ = inpaintkit.fill_with_uncertainty(image, hole, method="vb", basis=basis)
        assert np.array_equal(filled, inpaintkit.fill(image, hole, method="vb", basis=basis))


@parametrize_basis
def test_vb_uncertainty_on_photos_is_calibrated(basis):
    hole = create_scratch_mask()
    errors = []
    deviations = []
    for truth in map(load_photo, CROP_ORIGINS):
        filled, deviation = inpaintkit.fill_with_uncertainty(truth, hole, method="vb", basis=basis)
        errors.append(np.abs(filled[hole] - truth[hole].astype(float)))
        deviations.append(deviation[hole])
    errors = np.ravel(errors)
    deviations = np.ravel(deviations)
    assert 0.85 < np.mean(errors <= Z_SCORE_90_PERCENT * deviations) < 0.95
    errors_by_decile = np.array_split(errors[np.argsort(deviations)], 10)
    assert errors_by_decile[-1].mean() > 3 * errors_by_decile[0].mean()


def test_vb_uncertainty_is_in_channel_units():
    channel_sigmas = [1, 3, 1000]
    image = np.random.default_rng(0).normal(0, channel_sigmas, (64, 64, 3))
    hole = create_scratch_mask(64)
    _, deviation = inpaintkit.fill_with_uncertainty(image, hole, method="vb")
    assert np.median(deviation[hole], axis=0) == pytest.approx(channel_sigmas, rel=0.5)


@parametrize_basis
def test_vb_wide_hole_restores_ramp_with_higher_uncertainty_at_center(basis):
    truth = np.indices((140, 140)).sum(axis=0) + np.random.default_rng(0).normal(0, 2, (140, 140))
    hole = create_disk_mask(truth.shape, 70, 70, 40)
    outer_ring = hole & ~create_disk_mask(truth.shape, 70, 70, 38)
    filled, deviation = inpaintkit.fill_with_uncertainty(truth, hole, method="vb", basis=basis)
    assert compute_masked_rmse(filled, truth, hole) < 8
    assert deviation[70, 70] > np.median(deviation[outer_ring])
