"""Hsu's potential, and the Markov random field that it defines."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inpaintkit import gradstat
from inpaintkit.gradstat.energy_terms import BIN_COUNT, MEASURE_COUNT

from helpers.markov_fields import draw_random_move
from helpers.solver_inputs import ALL_FEATURES

given_field_parameters = given(
    seed=st.integers(0, 1000),
    central=st.booleans(),
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    channel_count=st.integers(1, 3),
)


def create_field_inputs(rng, central, shape, channel_count):
    """Return the potential, three layers, known mask and hole of a random field. Some pixels are in neither mask."""
    pixel_types = rng.choice(3, shape, p=[0.4, 0.5, 0.1])
    known = pixel_types == 0
    hole = pixel_types == 1
    layers = rng.integers(0, 3, (3, *shape, channel_count)) / 2
    layers[:, known] = layers[0, known]
    histograms = gradstat.count(rng.random((9, 9)), np.ones((9, 9), bool))
    return gradstat.Potential.from_histograms(histograms, central, ALL_FEATURES), layers, known, hole


def test_potential_of_step_edge_matches_hand_calculation():
    # Each row has magnitudes 0, ½, ½, 0, so each of the 8 has frequency ½. All 10 angles are 0.
    histograms = gradstat.count(np.array([[0, 0, 1, 1.0]] * 2), np.ones((2, 4), bool))
    potential = gradstat.Potential.from_histograms(
        histograms, central=True, features=("magnitude", "angle"), raw=True, flat_is_zero=True
    )
    assert potential.compute_total(histograms) == pytest.approx(8 * 0.5 + 10)


@given_field_parameters
def test_field_apply_move_returns_change_in_total_potential(seed, central, shape, channel_count):
    rng = np.random.default_rng(seed)
    potential, layers, known, hole = create_field_inputs(rng, central, shape, channel_count)
    field = gradstat.Field(potential, layers, known, hole)

    def compute_reference_energy(labels):
        image = np.moveaxis(field.compose_image(labels), 0, -1)
        return -potential.compute_total(gradstat.count(image, known | hole, central))

    labels = np.zeros(shape, np.uint8)
    for _ in range(10):
        previous_energy = compute_reference_energy(labels)
        energy_change = field.apply_move(labels, draw_random_move(rng, shape))
        assert energy_change == pytest.approx(compute_reference_energy(labels) - previous_energy, abs=1e-6)


@given_field_parameters
def test_field_apply_move_with_biases_and_boundary_weight_returns_energy_change(seed, central, shape, channel_count):
    rng = np.random.default_rng(seed)
    potential, layers, known, hole = create_field_inputs(rng, central, shape, channel_count)
    unweighted_field = gradstat.Field(potential, layers, known, hole)
    field = gradstat.Field(potential, layers, known, hole, biases=rng.random((3, *shape)), boundary_weight=5)

    labels = np.zeros(shape, np.uint8)
    for _ in range(10):
        move = draw_random_move(rng, shape)
        previous_labels = labels.copy()
        unweighted_field.apply_move(labels, move)
        expected_change = field.compute_energy(labels) - field.compute_energy(previous_labels)
        assert field.apply_move(previous_labels, move) == pytest.approx(expected_change, abs=1e-6)


def test_field_boundary_weight_scales_only_magnitudes_across_boundary():
    hole = np.pad(np.ones((3, 3), bool), 3)
    potential = gradstat.Potential(np.ones((MEASURE_COUNT, BIN_COUNT)), central=False, features=("magnitude",))
    field = gradstat.Field(potential, np.zeros((1, 9, 9, 1)), ~hole, hole, boundary_weight=10)
    # Of the 2×2 cells, 4 are inside the hole and 12 cross its boundary.
    assert field.compute_energy(np.zeros((9, 9), np.uint8)) == 4 + 12 * 10
