"""An integer image has the statistics of the image divided by its white level."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inpaintkit import gradstat
from inpaintkit.errors import OptionError
from inpaintkit.stats import FEATURE_NAMES
from inpaintkit.stats.report import describe

KNOWN = np.ones((24, 24), bool)


@settings(max_examples=8, deadline=None)
@given(dtype=st.sampled_from([np.uint8, np.uint16, np.int16]), seed=st.integers(0, 1000))
def test_statistics_integer_image_equal_those_of_scaled_image(dtype, seed):
    white_level = np.iinfo(dtype).max
    image = np.random.default_rng(seed).integers(0, white_level, KNOWN.shape, dtype)
    scaled = (image / white_level).astype(np.float32)
    np.testing.assert_array_equal(gradstat.measure(image, KNOWN), gradstat.measure(scaled, KNOWN))
    np.testing.assert_array_equal(gradstat.count(image, KNOWN).counts, gradstat.count(scaled, KNOWN).counts)
    assert describe(image, KNOWN, FEATURE_NAMES).to_dict() == describe(scaled, KNOWN, FEATURE_NAMES).to_dict()


def test_energies_uint8_layers_are_scaled():
    hole = np.pad(np.ones((3, 3), bool), 2)
    layers = np.array([np.zeros(hole.shape), 255 * hole], np.uint8)
    potential = gradstat.Potential.from_histograms(gradstat.count(layers[0], ~hole), True, ["magnitude"])
    field = gradstat.Field(potential, layers[..., None], ~hole, hole)
    zones = np.zeros(hole.shape, int)
    mismatch = gradstat.Mismatch(layers, ~hole, hole, np.zeros(layers.shape), zones, np.ones((1, 5, 24)), ["magnitude"])
    assert field.layers.max() == mismatch.layers.max() == 1


def test_describe_unknown_feature_raises_option_error():
    with pytest.raises(OptionError, match=r"features must be any of .*not 'spectra'"):
        describe(np.zeros(KNOWN.shape), KNOWN, ["spectra"])
