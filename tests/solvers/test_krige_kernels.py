"""The kernels of the `krige` method, compared with numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inpaintkit.runtime.simd import LANE_COUNT
from inpaintkit.solvers.krige.kriging_system import solve_kriging_systems
from inpaintkit.solvers.krige.neighborhoods import build_cells, compute_chamfer_distance
from inpaintkit.solvers.krige.variogram import (
    DIFFERENCE_LAGS,
    DIFFERENCE_ORDER_COUNT,
    PADDING_PIXELS,
    PaddedPlane,
    evaluate_basis_functions,
    get_basis_functions,
    sum_squared_differences,
)

from helpers.sample_images import create_disk_mask, create_random_field


@pytest.mark.slow
@given(seed=st.integers(0, 999))
def test_solve_kriging_systems_matches_ordinary_kriging_equations(seed):
    rng = np.random.default_rng(seed)
    values = rng.random((24, 24), np.float32)
    center_y, center_x = rng.uniform(0, 23, 2)
    hole = create_disk_mask(values.shape, center_y, center_x, radius=rng.uniform(1, 6))
    cells = build_cells(~hole, hole, compute_chamfer_distance(hole), origin=(0, 0))
    basis = get_basis_functions()
    basis_weights = rng.random((1, basis.variograms.shape[2]))
    neighbor_points = np.array(cells.neighbors[1:])  # 2×N: the rows and the columns.
    target_points = np.array(cells.targets[1:])

    def compute_semivariances(first_points, second_points):
        lag_y, lag_x = first_points[:, :, None] - second_points[:, None]
        return np.tensordot(basis_weights[0], evaluate_basis_functions(lag_y, lag_x), 1)

    # The last row and column constrain the weights to sum to 1, with a Lagrange multiplier.
    matrix = np.pad(compute_semivariances(neighbor_points, neighbor_points), (0, 1), constant_values=1)
    matrix[-1, -1] = 0
    right_sides = np.pad(compute_semivariances(neighbor_points, target_points), [(0, 1), (0, 0)], constant_values=1)
    solutions = np.linalg.solve(matrix, right_sides)

    means, variances, misfits = solve_kriging_systems(values, cells, cells.group_starts, basis, basis_weights, True)

    assert means == pytest.approx(values[*neighbor_points] @ solutions[:-1], abs=1e-4)
    assert variances == pytest.approx((solutions * right_sides).sum(axis=0), rel=1e-4)
    assert (misfits > 0).all()


@pytest.mark.slow
@given(seed=st.integers(0, 999))
def test_build_cells_blend_weights_sum_to_one_in_hole(seed):
    hole = create_random_field((70, 90), seed, blur=4) > 0.5
    cells = build_cells(~hole, hole, compute_chamfer_distance(hole), origin=(seed, 2 * seed))
    weight_sums = np.zeros(hole.shape)
    np.add.at(weight_sums, cells.targets[1:], cells.blend_weights)
    assert weight_sums == pytest.approx(hole.astype(float), abs=1e-6)


@given(seed=st.integers(0, 999))
def test_build_cells_neighbors_are_outside_hole(seed):
    hole = create_random_field((70, 90), seed, blur=4) > 0.5
    cells = build_cells(~hole, hole, compute_chamfer_distance(hole), origin=(seed, 2 * seed))
    assert not hole[cells.neighbors[1:]].any()


@given(seed=st.integers(0, 999))
def test_sum_squared_differences_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    values = rng.random((30, 50), np.float32)
    known = rng.random((30, 50)) > 0.2
    plane = PaddedPlane.from_values(values, known)
    y, x = rng.integers((30, 50)) + PADDING_PIXELS
    square_sums = np.empty((2, DIFFERENCE_ORDER_COUNT, LANE_COUNT), np.float32)
    counts = np.empty_like(square_sums)

    sum_squared_differences(plane, np.array([y * plane.width + x]), square_sums.ravel(), counts.ravel())

    padded_values = np.pad(np.where(known, values, np.nan), PADDING_PIXELS, constant_values=np.nan)
    lag_multiples = np.array([[0, 1, 2, 3], [0, -1, -2, -3]])  # Forward and backward.
    for lag_index, (lag_y, lag_x) in enumerate(DIFFERENCE_LAGS):
        samples = padded_values[y + lag_multiples * lag_y, x + lag_multiples * lag_x]
        squares = np.array([np.diff(samples, order)[:, 0] ** 2 for order in (1, 2, 3)])
        vector_index, lane = divmod(lag_index, LANE_COUNT)
        assert square_sums[vector_index, :, lane] == pytest.approx(np.nansum(squares, axis=1), abs=1e-4)
        assert counts[vector_index, :, lane].tolist() == np.isfinite(squares).sum(axis=1).tolist()
