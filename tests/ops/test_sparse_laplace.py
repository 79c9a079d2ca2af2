"""Membrane interpolation on lists of pixels."""

import numpy as np

from inpaintkit.ops.sparse_laplace import interpolate_membrane


def test_sparse_laplace_reproduces_linear_function():
    hole = np.pad(np.ones((20, 30), bool), 4)
    boundary_coordinates = np.argwhere(~hole).astype(np.int32, order="C")
    hole_coordinates = np.argwhere(hole).astype(np.int32, order="C")
    boundary_values = boundary_coordinates.astype(np.float32)
    interpolated = interpolate_membrane(boundary_values, boundary_coordinates, hole_coordinates)
    assert np.abs(interpolated - hole_coordinates).mean() < 1
