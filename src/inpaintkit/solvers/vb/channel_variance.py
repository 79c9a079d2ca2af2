"""Distribute a predictive variance over the channels, in proportion to their local high-pass energy."""

import numpy as np

from inpaintkit.ops.box_filter import apply_box_filter

BLUR_SIZE = 5  # High-pass detail is what a box filter of this size removes.
ENERGY_WINDOW_SIZE = 15
GLOBAL_ENERGY_WEIGHT = 1e-3  # Of a plane's mean energy, which is added to its local energy.
EPSILON = 1e-12


def compute_variance_ratios(values: np.ndarray, first_component: np.ndarray) -> np.ndarray:
    """Return the local high-pass energy of C×H×W `values`, divided by that of the H×W principal `first_component`."""
    energies = np.square(_apply_high_pass(np.concatenate([values, first_component[None]])))
    local_energies = np.stack(
        [apply_box_filter(energy, ENERGY_WINDOW_SIZE) + GLOBAL_ENERGY_WEIGHT * energy.mean() for energy in energies]
    )
    return (local_energies[:-1] + EPSILON / len(values)) / (local_energies[-1] + EPSILON)


def _apply_high_pass(planes: np.ndarray) -> np.ndarray:
    return np.stack([plane - apply_box_filter(plane, BLUR_SIZE) for plane in planes])
