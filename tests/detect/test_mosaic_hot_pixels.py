"""Hot and dead pixels in a raw mosaic with stars."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inpaintkit import detect
from inpaintkit.core.raster import Raster
from inpaintkit.core.value_domain import ValueDomain
from inpaintkit.errors import OptionError

SHAPE = 127, 129
NOISE_SIGMA = 20
DEFECTS = np.s_[10:120:19, 10:120:19]  # An odd stride covers all four phases.


def create_star_mosaic(star_sigma, seed):
    """Return an RGGB frame with 10 stars."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices(SHAPE)
    luminance = np.full(SHAPE, 3000.0)
    for row, column, peak in rng.uniform((3, 3, 500), (124, 124, 8000), (10, 3)):
        luminance += peak * np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * star_sigma**2))
    gains = np.array([[0.6, 1], [1, 0.4]])[rows % 2, columns % 2]
    return luminance * gains + rng.normal(0, NOISE_SIGMA, SHAPE)


def find_in_mosaic(pixels, marks="auto"):
    raster = Raster(pixels, is_scientific=True, domain=ValueDomain(cfa_size=2))
    return detect.find_in_raster(raster, ["hot-pixels"], 0.5, marks, 1)


@settings(max_examples=10, deadline=None)
@given(star_sigma=st.floats(0.8, 2.5), seed=st.integers(0, 1000))
def test_find_hot_pixels_mosaic_marks_defects_and_no_stars(star_sigma, seed):
    frame = create_star_mosaic(star_sigma, seed)
    frame[DEFECTS] += 100 * NOISE_SIGMA
    mask = find_in_mosaic(frame.astype(np.uint16))
    assert mask[DEFECTS].mean() >= 0.8
    assert mask.sum() == mask[DEFECTS].sum()


def test_find_hot_pixels_mosaic_with_nan_marks_dead_pixels():
    frame = create_star_mosaic(1.8, seed=0)
    frame[DEFECTS] = 0
    frame[10, 11] = np.nan
    mask = find_in_mosaic(frame, "dark")
    assert mask[10, 10]
    assert mask[DEFECTS].mean() >= 0.8
    assert mask.sum() == mask[DEFECTS].sum()


def test_find_kind_none_raises_option_error():
    with pytest.raises(OptionError, match=r"kind must be one of dust.*not None"):
        detect.find(np.zeros((8, 8)), None)
