"""Membrane interpolation of the color mismatch at a hole's boundary, as in Poisson blending."""

import numpy as np

from inpaintkit.ops.tension_spline import interpolate_tension_spline

# A mismatch that is much larger than this is an edge, not a brightness offset, and is attenuated.
SEAM_RESIDUAL_SCALE = 0.15


def compute_seam_correction(residuals: np.ndarray, boundary: np.ndarray) -> np.ndarray:
    """Return the smooth C×H×W offset that interpolates C×N `residuals` at the N pixels of the H×W `boundary` mask."""
    correction = np.zeros((len(residuals), *boundary.shape), np.float32)
    correction[:, boundary] = residuals / (1 + np.square(residuals).mean(axis=0) / SEAM_RESIDUAL_SCALE**2)
    if not residuals.size:
        return correction
    return interpolate_tension_spline(correction, boundary, tension=1.0, sweeps=4)
