"""PSNR, ISNR and SSIM, against scikit-image and closed forms."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from inpaintkit import InputError
from inpaintkit.core import tiling
from inpaintkit.stats.metrics import compute_isnr, compute_psnr, compute_scores, compute_ssim


def add_noise(image, seed=0):
    return (image + np.random.default_rng(seed).normal(0, 9, image.shape)).clip(0, 255).astype(np.uint8)


def create_float_image_pair():
    photo = data.camera()[100:140, 200:240]
    return photo * 3.0, add_noise(photo) * 3.0


@pytest.mark.parametrize(
    ("convert_pixels", "peak"),
    [
        (lambda pixels: pixels, 255),
        (lambda pixels: pixels * np.uint16(257), 65535),
        (lambda pixels: pixels.astype(np.int16) - 100, None),
        (lambda pixels: pixels / 255, 1),
        (lambda pixels: pixels > 128, 1),
    ],
    ids=["uint8", "uint16", "int16", "float", "bool"],
)
def test_scores_over_several_strips_match_scikit_image(convert_pixels, peak, monkeypatch):
    monkeypatch.setattr(tiling, "STRIP_PIXEL_COUNT", 2000)
    photo = data.astronaut()[:101, 200:290]
    original = convert_pixels(photo)
    noisy = convert_pixels(add_noise(photo))
    float_images = (original.astype(float), noisy.astype(float))
    data_range = peak or np.ptp(original.astype(float))
    scores = compute_scores(original, noisy)
    assert scores["psnr"] == pytest.approx(peak_signal_noise_ratio(*float_images, data_range=data_range))
    assert scores["ssim"] == pytest.approx(structural_similarity(*float_images, data_range=data_range, channel_axis=2))


def test_scores_constant_error_match_closed_forms():
    original = np.full((10, 10), 100, np.uint8)
    mask = np.zeros((10, 10), bool)
    mask[4] = True
    filled = original + 5 * mask.astype(np.uint8)
    damaged = original - 50 * mask.astype(np.uint8)
    scores = compute_scores(original, filled, mask, damaged)
    assert scores["mse"] == 2.5
    assert scores["psnr_hole"] == pytest.approx(20 * math.log10(51))
    assert scores["psnr"] == pytest.approx(20 * math.log10(51) + 10)
    assert scores["isnr"] == compute_isnr(original, filled, damaged) == pytest.approx(20)


def test_psnr_identical_images_is_infinite():
    image = data.camera()[:5, :40]
    assert compute_scores(image, image)["psnr"] == math.inf


def test_scores_with_nothing_to_measure_are_nan():
    image = data.camera()[:5, :40]  # No SSIM window fits in five rows.
    scores = compute_scores(image, image, np.zeros(image.shape, bool))
    assert math.isnan(scores["psnr_hole"])
    assert math.isnan(scores["ssim"])


def test_scores_nan_in_original_is_excluded():
    original, filled = create_float_image_pair()
    expected = compute_scores(original[:, 5:], filled[:, 5:])
    original[:, :5] = np.nan
    assert compute_scores(original, filled) == pytest.approx(expected)


def test_scores_nan_in_fill_is_propagated():
    original, filled = create_float_image_pair()
    original[:, :5] = np.nan
    filled[20, 20] = np.nan
    assert all(map(math.isnan, compute_scores(original, filled).values()))


@given(scale=st.floats(1, 1e6), seed=st.integers(0, 99))
def test_scores_float_images_are_scale_invariant(scale, seed):
    photo = data.camera()[100:120, 200:220]
    original = photo.astype(float)
    noisy = add_noise(photo, seed).astype(float)
    assert compute_psnr(original * scale, noisy * scale) == pytest.approx(compute_psnr(original, noisy))
    assert compute_ssim(original * scale, noisy * scale) == pytest.approx(compute_ssim(original, noisy))


@pytest.mark.parametrize(("filled_shape", "mask_shape"), [((8, 9), (8, 8)), ((8, 8), (8, 9))])
def test_scores_mismatched_shapes_raise(filled_shape, mask_shape):
    with pytest.raises(InputError, match="must match"):
        compute_scores(np.zeros((8, 8)), np.zeros(filled_shape), np.ones(mask_shape, bool))
