"""Validated regression on covariates, and the deviations of measurements."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import inpaintkit

from helpers.comparisons import compute_masked_rmse
from helpers.sample_images import create_disk_mask

Z_SCORE_90_PERCENT = 1.645


def generate_field(rng, shape, sigma):
    """Return Gaussian-filtered noise with a standard deviation of 1."""
    field = ndimage.gaussian_filter(rng.normal(size=shape), sigma)
    return field / field.std()


def generate_series(seed, size, gap_fractions):
    """Return correlated steps, and a mask that hides each of `gap_fractions` of one step."""
    rng = np.random.default_rng(seed)
    shape = (size, size)
    common = generate_field(rng, shape, 10)
    steps = [
        0.6 * common + 0.4 * generate_field(rng, shape, 6) + 0.1 * generate_field(rng, shape, 1) for _ in gap_fractions
    ]
    clouds = [generate_field(rng, shape, 8) + 0.3 * generate_field(rng, shape, 1.5) for _ in gap_fractions]
    gaps = [cloud < np.quantile(cloud, fraction) for cloud, fraction in zip(clouds, gap_fractions, strict=True)]
    return np.array(steps, np.float32), np.array(gaps)


@pytest.mark.slow
@pytest.mark.parametrize("axes", ["CYX", "ZYX"])
def test_regression_small_overlap_is_no_worse_than_kriging_alone(axes):
    truth, gaps = generate_series(3, 96, (0.3, 0.95, 0.5, 0.9, 0.75))
    filled, deviation = inpaintkit.fill_with_uncertainty(truth, gaps, axes=axes, content="measurement")
    for step, gap, filled_step in zip(truth, gaps, filled, strict=True):
        kriged_step = inpaintkit.fill(step, gap, method="krige", content="measurement")
        assert compute_masked_rmse(filled_step, step, gap) < 1.2 * compute_masked_rmse(kriged_step, step, gap)
    assert np.mean(np.abs(filled - truth)[gaps] < Z_SCORE_90_PERCENT * deviation[gaps]) > 0.75


def test_regression_covariate_outside_training_range_is_not_extrapolated():
    rng = np.random.default_rng(0)
    shape = (48, 48)
    band = generate_field(rng, shape, 4)
    hole = ~create_disk_mask(shape, 12, 12, 10)
    covariate = band + generate_field(rng, shape, 3) + 40 * (np.indices(shape)[0] > 34)
    truth = np.array([band, covariate])
    mask = np.array([hole, np.zeros_like(hole)])
    filled = inpaintkit.fill(truth, mask, axes="CYX", content="measurement")
    kriged = inpaintkit.fill(band, hole, method="krige", content="measurement")
    assert compute_masked_rmse(filled[0], band, hole) < 1.3 * compute_masked_rmse(kriged, band, hole)


def test_krige_uncertainty_in_star_field_follows_signal_level():
    rng = np.random.default_rng(1)
    shape = (256, 256)
    sources = np.zeros(shape)
    sources[*rng.integers(0, 256, (2, 200))] = 1e5 * rng.random(200) ** 4
    signal = 100 + ndimage.gaussian_filter(sources, 1.5)
    truth = rng.poisson(signal).astype(np.float32)
    hole = ndimage.binary_dilation(rng.random(shape) < 0.015)
    filled, deviation = inpaintkit.fill_with_uncertainty(truth, hole, method="krige", content="measurement")
    is_covered = np.abs(filled - truth) < Z_SCORE_90_PERCENT * deviation
    assert 0.83 < is_covered[hole & (signal > 200)].mean() < 0.97
    assert is_covered[hole & (signal <= 200)].mean() > 0.68  # The variograms underestimate the noise here.


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "krige", "vb"])
@pytest.mark.parametrize("axes", ["YX", "CYX", "ZYX"])
@settings(max_examples=3, deadline=None)
@given(seed=st.integers(0, 1000), dtype=st.sampled_from(["f4", "u2"]), has_common_mask=st.booleans())
def test_measurement_fill_with_uncertainty_equals_fill_without(method, axes, seed, dtype, has_common_mask):
    steps, gaps = generate_series(seed, 40, (0.1, 0.4, 0.2))
    values = (1000 + 100 * steps).astype(dtype)
    mask = gaps[[0, 0, 0]] if has_common_mask else gaps
    if axes == "YX":
        values, mask = values[0], mask[0]
    options = {"method": method, "axes": axes, "content": "measurement"}
    filled, _ = inpaintkit.fill_with_uncertainty(values, mask, **options)
    assert np.array_equal(filled, inpaintkit.fill(values, mask, **options))
