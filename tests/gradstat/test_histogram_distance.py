"""The incremental histogram-matching energy, compared with a direct computation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inpaintkit import gradstat
from inpaintkit.gradstat.energy_terms import FINE_BIN_COUNT, MEASURE_COUNT
from inpaintkit.gradstat.histogram_distance import INVALID_BIN, MEASURE_WEIGHTS, compute_fine_bins

from helpers.markov_fields import draw_random_move
from helpers.solver_inputs import ALL_FEATURES


def compute_cramer_von_mises(sample_bins, target_histogram):
    """Return the Cramér–von Mises statistic of the bin indices `sample_bins`, or 0 if there are none."""
    if not sample_bins.size:
        return 0
    sample_cdf = (sample_bins[:, None] <= np.arange(FINE_BIN_COUNT)).mean(axis=0)
    target_cdf = target_histogram.cumsum() / target_histogram.sum()
    return sample_bins.size * np.square(sample_cdf - target_cdf).sum()


@settings(max_examples=30)
@given(seed=st.integers(0, 1000), shape=st.tuples(st.integers(1, 9), st.integers(2, 9)))
def test_mismatch_energy_after_moves_matches_direct_computation(seed, shape):
    rng = np.random.default_rng(seed)
    pixel_types = rng.choice(3, shape, p=[0.3, 0.6, 0.1])
    pixel_types[0, 0] = 1
    known = pixel_types == 0
    hole = pixel_types == 1
    zones = rng.integers(2, size=shape)
    layers = np.where(hole, rng.random((3, *shape)), rng.random(shape)).astype(np.float32)
    biases = rng.random(layers.shape).astype(np.float32)
    targets = rng.random((2, MEASURE_COUNT, FINE_BIN_COUNT))
    mismatch = gradstat.Mismatch(layers, known, hole, biases, zones, targets, ALL_FEATURES)

    def compute_reference_energy(state):
        labels = mismatch.get_labels(state)
        bins = compute_fine_bins(np.choose(labels, layers), known | hole, ALL_FEATURES)
        energy = np.choose(labels, biases)[hole].sum(dtype=float)
        for zone, measure_index in np.ndindex(targets.shape[:2]):
            measure_bins = bins[..., measure_index]
            sample_bins = measure_bins[hole & (zones == zone) & (measure_bins != INVALID_BIN)]
            statistic = compute_cramer_von_mises(sample_bins, targets[zone, measure_index])
            energy += float(MEASURE_WEIGHTS[measure_index]) * statistic
        return energy

    state = mismatch.initial_state.copy()
    for _ in range(8):
        previous_energy = compute_reference_energy(state)
        energy_change = mismatch.apply_move(state, draw_random_move(rng, shape))
        expected_energy = compute_reference_energy(state)
        assert previous_energy + energy_change == pytest.approx(expected_energy)
        assert mismatch.compute_energy(state) == pytest.approx(expected_energy)
