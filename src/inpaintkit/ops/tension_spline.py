"""Interpolation by a spline in tension, solved from coarse to fine by successive over-relaxation (SOR).

It initializes other methods, and hides seams.
"""

import numpy as np

from inpaintkit.ops.resample import downsample_weighted
from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import load_scalar

PADDING = 2  # The radius of the stencil, in pixels.
OVER_RELAXATION_FACTOR = 1.4
MIN_KNOWN_FRACTION = 0.25  # Of a 2×2 block that has a known pixel. As a lower bound, it prevents a division by 0.


def interpolate_tension_spline(values: np.ndarray, known: np.ndarray, tension: float, sweeps: int) -> np.ndarray:
    """Return C×H×W `values` u, with the unknown pixels minimizing (1 − `tension`) |Δu|² + `tension` |∇u|².

    A `tension` of 0 gives the biharmonic fill, and 1 the harmonic one. The H×W mask `known` must have a true pixel.
    `sweeps` is the number of SOR iterations on each pyramid level.
    """
    if known.all():
        return values
    height, width = known.shape
    coarse_values, known_fractions = downsample_weighted(values, known, MIN_KNOWN_FRACTION)
    coarse_fill = interpolate_tension_spline(coarse_values, known_fractions > 0, min(2 * tension, 1.0), sweeps)

    # Initialize each unknown pixel from its parent on the coarser level.
    planes = np.empty((len(values), height + 2 * PADDING, width + 2 * PADDING), np.float32)
    planes[:, PADDING:-PADDING, PADDING:-PADDING] = values
    rows, columns = np.divmod(np.flatnonzero(~known), width)
    unknown_indices = (rows + PADDING) * planes.shape[2] + columns + PADDING
    parent_indices = rows // 2 * coarse_fill.shape[2] + columns // 2
    flat_planes = planes.reshape(len(planes), -1)
    flat_planes[:, unknown_indices] = coarse_fill.reshape(len(coarse_fill), -1).take(parent_indices, axis=1)

    # Sweeping every third diagonal in turn lets successive updates overlap in the processor's pipeline.
    diagonal_classes = ((rows + columns) % 3).astype(np.uint8)
    unknown_indices = unknown_indices[np.argsort(diagonal_classes, kind="stable")]
    for plane in planes:
        _run_sor_sweeps(plane, unknown_indices, float(tension), sweeps)
    return planes[:, PADDING:-PADDING, PADDING:-PADDING]


@kernel
def _run_sor_sweeps(plane: np.ndarray, unknown_indices: np.ndarray, tension: float, sweep_count: int) -> None:
    """Update a padded 2-D `plane` in place at the flat `unknown_indices`, with the 13-point biharmonic stencil."""
    height, width = plane.shape
    stiffness = 1 - tension
    step_size = OVER_RELAXATION_FACTOR / (20 * stiffness + 4 * tension)
    adjacent_weight = np.float32((8 * stiffness + tension) * step_size)
    diagonal_weight = np.float32(-2 * stiffness * step_size)
    distant_weight = np.float32(-stiffness * step_size)
    center_weight = np.float32(1 - OVER_RELAXATION_FACTOR)
    u = plane.ravel()
    for _ in range(sweep_count):
        for k in range(PADDING):  # Mirror the image into its padding.
            for x in range(width):
                plane[PADDING - 1 - k, x] = plane[PADDING + k, x]
                plane[height - PADDING + k, x] = plane[height - PADDING - 1 - k, x]
            for y in range(height):
                plane[y, PADDING - 1 - k] = plane[y, PADDING + k]
                plane[y, width - PADDING + k] = plane[y, width - PADDING - 1 - k]
        for p in unknown_indices:
            above = p - width
            below = p + width
            result = center_weight * load_scalar(u, p)
            result += adjacent_weight * (
                load_scalar(u, above) + load_scalar(u, p - 1) + load_scalar(u, p + 1) + load_scalar(u, below)
            )
            result += diagonal_weight * (
                load_scalar(u, above - 1)
                + load_scalar(u, above + 1)
                + load_scalar(u, below - 1)
                + load_scalar(u, below + 1)
            )
            result += distant_weight * (
                load_scalar(u, above - width)
                + load_scalar(u, p - 2)
                + load_scalar(u, p + 2)
                + load_scalar(u, below + width)
            )
            u[p] = result
