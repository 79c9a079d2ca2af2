"""The gradient measures and their histograms, compared with Hsu's definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inpaintkit import gradstat
from inpaintkit.core import tiling
from inpaintkit.core.canvas import Canvas
from inpaintkit.core.raster import Raster
from inpaintkit.gradstat import estimate_histograms
from inpaintkit.gradstat.energy_terms import BIN_EDGE_TOLERANCE, INTENSITY, MAGNITUDE, WAVELET, compute_gradient_angle

from helpers.solver_inputs import ALL_FEATURES


def compute_reference_histograms(gray, known):
    """Return Hsu's magnitude and angle histograms by `np.gradient`, and the number of pairs with a zero gradient."""
    # NaN propagates to every measure that depends on an unknown pixel.
    gradient_y, gradient_x = np.gradient(np.where(known, gray, np.nan))
    gradients = np.where(known, gradient_x + 1j * gradient_y, np.nan)
    first_gradients = np.concatenate([gradients[:, :-1].ravel(), gradients[:-1].ravel()])
    neighbor_gradients = np.concatenate([gradients[:, 1:].ravel(), gradients[1:].ravel()])
    products = (first_gradients * neighbor_gradients.conj())[np.isfinite(first_gradients + neighbor_gradients)]
    bin_edges = np.arange(64) * 0.05 - 0.05 * BIN_EDGE_TOLERANCE
    magnitude_counts, _ = np.histogram(np.abs(gradients[np.isfinite(gradients)]), bin_edges)
    angle_counts, _ = np.histogram(np.abs(np.angle(products[products != 0])), bin_edges)
    return magnitude_counts, angle_counts, np.sum(products == 0)


@given(seed=st.integers(0, 1000), height=st.integers(2, 40), width=st.integers(2, 12))
def test_count_in_strips_matches_hsu_definitions(seed, height, width):
    rng = np.random.default_rng(seed)
    gray = rng.integers(0, 3, (height, width)) / 2
    known = rng.random((height, width)) > 0.1
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(tiling, "STRIP_PIXEL_COUNT", 1)
        histograms = gradstat.count(np.where(known, gray, np.nan), known, jobs=2)
    magnitude_counts, angle_counts, zero_gradient_count = compute_reference_histograms(gray, known)
    assert histograms.of("magnitude")[:63].tolist() == magnitude_counts.tolist()
    assert histograms.of("angle")[:63].tolist() == angle_counts.tolist()
    assert histograms.of("angle")[63:].sum() == zero_gradient_count


def test_measure_single_cell_matches_hand_calculation():
    measures, _ = gradstat.measure(np.array([[1.0, 0.0], [0.0, 0.0]]), np.ones((2, 2), bool), central=False)
    assert measures[0, 0, [MAGNITUDE, INTENSITY, WAVELET]] == pytest.approx([0.5**0.5, 1, 0.5])


def test_measure_equal_channels_matches_grayscale():
    gray = np.random.default_rng(0).random((9, 9))
    known = np.ones((9, 9), bool)
    color_measures, _ = gradstat.measure(np.dstack([gray] * 3), known)
    gray_measures, _ = gradstat.measure(gray, known)
    assert np.allclose(color_measures, gray_measures, atol=1e-3)


def test_estimate_histograms_large_image_is_sampled_evenly():
    image = np.zeros((8, 5000, 1), np.uint8)
    image[:, 2500:] = 255
    counts = estimate_histograms(Canvas(Raster(image)), central=False, features=ALL_FEATURES).of("intensity")
    assert counts[0] == 8 * 512  # The bin of black.
    assert counts[20] == 8 * 512  # The bin of white.


@given(cosine=st.floats(-1, 1))
def test_compute_gradient_angle_matches_arccos(cosine):
    assert compute_gradient_angle(cosine, 1.0, 1.0, True) == pytest.approx(np.arccos(cosine), abs=1e-11)
