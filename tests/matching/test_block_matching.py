"""Exhaustive block matching and its flat indexing, compared with numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inpaintkit.matching.block_matching import RUN_LENGTH, PaddedFlatIndex, find_nearest_windows, get_search_offsets

MATCH_COUNT = 16


@pytest.mark.slow
@given(
    seed=st.integers(0, 999),
    radius=st.sampled_from([8, 12, 32]),
    window_layout=st.sampled_from([(4, 3), (5, 2), (3, 4)]),
)
def test_find_nearest_windows_matches_brute_force(seed, radius, window_layout):
    cell_size, cells_per_axis = window_layout
    width = 160
    rng = np.random.default_rng(seed)
    features = rng.random((2, width * width), np.float32)
    confidence = rng.random(width * width, np.float32)
    window_indices = 60 * width + 60 + cell_size * np.array([0, 1, width, width + 1])
    search_offsets = get_search_offsets(radius, width)
    match_indices = np.empty((len(window_indices), MATCH_COUNT), np.int64)
    match_costs = np.empty(match_indices.shape, np.float32)

    find_nearest_windows(
        features,
        confidence,
        width,
        window_indices,
        cell_size,
        cells_per_axis,
        search_offsets,
        match_indices,
        match_costs,
    )

    window_size = cell_size * cells_per_axis
    pixel_offsets = (np.arange(window_size)[:, None] * width + np.arange(window_size)).ravel()
    candidate_offsets = (search_offsets.run_starts[:, None] + np.arange(RUN_LENGTH)).ravel()
    for window_index, costs in zip(window_indices, match_costs, strict=True):
        pixel_indices = window_index + pixel_offsets
        differences = features[:, pixel_indices + candidate_offsets[:, None]] - features[:, None, pixel_indices]
        squared_errors = np.square(differences * confidence[pixel_indices]).sum(axis=(0, 2))
        candidate_costs = (squared_errors + 1e-7) * search_offsets.distance_factors
        assert np.allclose(np.sort(costs), np.sort(candidate_costs)[:MATCH_COUNT], rtol=1e-4)


@given(height=st.integers(1, 30), width=st.integers(1, 30))
def test_get_mirror_sources_matches_mirrored_padding(height, width):
    flat_index = PaddedFlatIndex((height, width), border=7)
    image = np.arange(height * width, dtype=np.float32).reshape(height, width)
    expected = flat_index.flatten_image(image, mirrored=True)
    source_indices = flat_index.get_mirror_sources(np.arange(expected.size))
    assert np.array_equal(flat_index.flatten_image(image)[source_indices], expected)


@given(height=st.integers(1, 30), width=st.integers(1, 30))
def test_sum_selected_windows_matches_numpy(height, width):
    flat_index = PaddedFlatIndex((height, width), border=7)
    image = np.arange(height * width, dtype=np.float32).reshape(height, width)
    plane = flat_index.flatten_image(image, mirrored=True)
    window_indices = np.array([0, flat_index.width + 2])
    expected = plane[window_indices[:, None, None] + flat_index.get_window_offsets(5)].sum(axis=(1, 2))
    assert flat_index.sum_selected_windows(plane, window_indices, 5) == pytest.approx(expected)
