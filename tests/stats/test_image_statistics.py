"""Gray levels, and the wavelet, spectral and contour features, on images with known answers."""

import numpy as np
import pytest

from inpaintkit.core.raster import Raster
from inpaintkit.stats import report
from inpaintkit.stats.frequency_features import compute_wavelet_histograms, estimate_power_spectrum
from inpaintkit.stats.grayscale import convert_to_grayscale

from helpers.sample_images import create_disk_mask, create_hole_mask

ZERO_BIN_INDEX = 20  # Of a wavelet histogram.


@pytest.mark.parametrize(
    ("pixels", "raster_fields", "expected"),
    [
        pytest.param(np.uint16([[0, 13107, 65535]]), {}, [0, 0.2, 1], id="uint16"),
        pytest.param(np.array([[True, False]]), {}, [1, 0], id="bool"),
        pytest.param(np.array([[0.25, np.nan, 0.5]]), {}, [0.25, 0.5], id="NaN"),
        pytest.param(np.int16([[-100, -9999, 300, 0]]), {"nodata": -9999}, [0, 1, 0.25], id="nodata"),
        pytest.param(np.uint8([[[255, 0, 0, 255], [9, 9, 9, 0]]]), {}, [0.299], id="RGBA"),
        pytest.param(
            np.uint8([[[0, 0, 0, 0], [255, 0, 255, 0], [0, 0, 0, 255]]]),
            {"color_model": "CMYK", "has_alpha": False},
            [1, 0.587, 0],
            id="CMYK",
        ),
    ],
)
def test_gray_levels_of_known_pixels_are_normalized(pixels, raster_fields, expected):
    gray, known = convert_to_grayscale(Raster.from_image(pixels, **raster_fields))
    assert gray[known] == pytest.approx(expected)


def test_wavelet_histograms_stripes_appear_only_at_matching_level():
    stripes = np.tile([0.0, 0, 1, 1], (8, 2))
    histograms = compute_wavelet_histograms(stripes, np.ones(stripes.shape, bool))
    counts_by_bin = [
        {int(index) - ZERO_BIN_INDEX: int(counts[index]) for index in np.flatnonzero(counts)} for counts in histograms
    ]
    assert counts_by_bin == [{0: 48}, {0: 8, 20: 4}, {0: 3}]


def test_power_spectrum_of_white_noise_equals_variance():
    noise = np.random.default_rng(0).normal(0.5, 0.1, (600, 600)).astype(np.float32)
    _, power = estimate_power_spectrum(noise, np.ones(noise.shape, bool))
    assert power[5:] == pytest.approx(0.01, rel=0.1)


def test_power_spectrum_with_hole_peaks_at_wave_frequency():
    frequency = 0.11
    wave = np.tile(0.5 + 0.4 * np.sin(2 * np.pi * frequency * np.arange(128, dtype=np.float32)), (128, 1))
    known = ~create_hole_mask(wave.shape, np.s_[54:74, 54:74])
    bin_edges, power = estimate_power_spectrum(wave * known, known)
    peak_index = power.argmax()
    assert bin_edges[peak_index] < frequency < bin_edges[peak_index + 1]


def test_contour_turning_angle_of_circle_is_chord_over_radius():
    radius = 20
    chord_length = 8
    disk = create_disk_mask((64, 64), 31.5, 31.5, radius).astype(np.float32)
    series = report.describe(disk, np.ones(disk.shape, bool), ["contour"]).series[f"contour_{chord_length}"]
    absolute_angles = np.abs(series.edges[1:] + series.edges[:-1]) / 2
    assert np.average(absolute_angles, weights=series.values) == pytest.approx(chord_length / radius, rel=0.1)
