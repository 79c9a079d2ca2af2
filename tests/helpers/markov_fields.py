"""Markov random fields that are small enough to minimize by brute force."""

import itertools

import numpy as np

from inpaintkit import gradstat

from helpers.solver_inputs import ALL_FEATURES


def create_markov_field(rng, hole, label_count):
    """Return a `gradstat.Field` over `hole` with random layers, costs and biases."""
    layers = rng.random((label_count, *hole.shape, 1))
    layers[:, ~hole] = layers[0, ~hole]
    potential = gradstat.Potential(rng.random((5, 65)) * 3, central=False, features=ALL_FEATURES)
    biases = rng.random(layers.shape[:3]) * hole
    return gradstat.Field(potential, layers, ~hole, hole, biases)


def find_min_energy(field):
    """Return the minimum energy of `field` over all labelings of its hole."""
    labels = np.zeros(field.hole.shape, np.uint8)
    energies = []
    for hole_labels in itertools.product(range(len(field.layers)), repeat=field.hole.sum()):
        labels[field.hole] = hole_labels
        energies.append(field.compute_energy(labels))
    return min(energies)


def draw_random_move(rng, shape):
    """Return an argument for `apply_move`: a random rectangle within `shape`, and a label from -1 to 2."""
    height, width = shape
    top = rng.integers(height)
    left = rng.integers(width)
    bottom = rng.integers(top, height) + 1
    right = rng.integers(left, width) + 1
    return np.array([top, left, bottom, right, rng.integers(-1, 3)])
