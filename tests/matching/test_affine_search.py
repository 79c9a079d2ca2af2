"""The search for affine matches of the band around a hole."""

import numpy as np
import pytest

import inpaintkit
from inpaintkit.matching import affine_search
from inpaintkit.matching.affine_search import scan_positions


@pytest.mark.parametrize("island_radius", [0, 2])
def test_scan_positions_hole_around_known_island_stays_in_bounds(monkeypatch, island_radius):
    def scan_with_bounds_check(planes, width, offsets, probe_values, sector_weights, distance_costs, *outputs):
        row_count, column_count = distance_costs.shape
        last_position = (row_count - 1) * width + column_count - 1
        assert 0 <= offsets.min() <= offsets.max() + last_position < len(planes)
        scan_positions(planes, width, offsets, probe_values, sector_weights, distance_costs, *outputs)

    monkeypatch.setattr(affine_search, "scan_positions", scan_with_bounds_check)
    y, x = np.indices((61, 61))
    hole = np.maximum(abs(y - 30), abs(x - 30)) > island_radius
    inpaintkit.fill(x + y, hole, method="bp")
