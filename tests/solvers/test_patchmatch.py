"""The PatchMatch kernels, compared with numpy on a field that has a single possible match."""

from typing import NamedTuple

import numpy as np
import pytest

from inpaintkit.runtime.simd import LANE_COUNT
from inpaintkit.solvers.patch.patchmatch import (
    BRIGHTNESS_DISCOUNT_FRACTION,
    InterleavedImage,
    NearestNeighborField,
    PatchMatchParameters,
    PatchSource,
    accumulate_votes,
    run_patchmatch_sweep,
)
from inpaintkit.solvers.patch.synthesis import create_nearest_neighbor_field

HEIGHT = 12
WIDTH = 14

pytestmark = [
    pytest.mark.parametrize(("feature_count", "patch_size"), [(3, 5), (5, 7), (19, 4)]),
    pytest.mark.parametrize("is_mirrored", [False, True]),
]


class SingleMatch(NamedTuple):
    """The inputs and the result of a sweep that matches the top left patch of `target` to `source_patch`."""

    source: PatchSource
    target: InterleavedImage
    pixel_weights: np.ndarray
    field: NearestNeighborField
    source_patch: np.ndarray


def run_single_match_sweep(feature_count, patch_size, is_mirrored):
    """Run a sweep on random images, where the only valid source patch starts at row 2 and column 3."""
    rng = np.random.default_rng(0)
    source_image = InterleavedImage.create_zeros(feature_count, HEIGHT, WIDTH)
    source_image.planes[:] = rng.random((feature_count, HEIGHT, WIDTH))
    target = InterleavedImage.create_zeros(feature_count, HEIGHT, WIDTH)
    target.planes[:] = rng.random((feature_count, HEIGHT, WIDTH))
    pixel_weights = rng.random((HEIGHT, WIDTH), np.float32)

    valid = np.zeros((2 * HEIGHT, WIDTH), bool)  # The lower half refers to the mirror image.
    valid[HEIGHT + 2 if is_mirrored else 2, 3] = True
    source = PatchSource(source_image, valid, np.flatnonzero(valid))
    field, _ = create_nearest_neighbor_field(np.ones((patch_size, patch_size), bool), patch_size, stride=1)
    field.matches[:] = np.argwhere(valid)
    parameters = PatchMatchParameters(
        patch_size,
        distance_penalty=0.0,
        dissimilarity=np.zeros((HEIGHT, WIDTH), np.float32),
        dissimilarity_level=0,
        search_radius=4,
    )
    run_patchmatch_sweep(
        target, pixel_weights.ravel(), source, field, field.matches.copy(), parameters, (0, 1, 1), np.int64(1)
    )

    source_planes = source_image.planes[..., ::-1] if is_mirrored else source_image.planes
    source_patch = source_planes[:, 2 : 2 + patch_size, 3 : 3 + patch_size]
    return SingleMatch(source, target, pixel_weights, field, source_patch)


def test_patchmatch_sweep_cost_is_weighted_error_minus_brightness_discount(feature_count, patch_size, is_mirrored):
    match = run_single_match_sweep(feature_count, patch_size, is_mirrored)
    errors = match.source_patch - match.target.planes[:, :patch_size, :patch_size]
    weights = match.pixel_weights[:patch_size, :patch_size]
    weights = weights / weights.sum()
    color_count = feature_count - 2
    brightness_discount = BRIGHTNESS_DISCOUNT_FRACTION / color_count * (errors[:color_count] * weights).sum() ** 2
    assert match.field.costs[0] == pytest.approx((errors**2 * weights).sum() - brightness_discount, rel=1e-4)


def test_accumulate_votes_single_match_copies_source_patch(feature_count, patch_size, is_mirrored):
    match = run_single_match_sweep(feature_count, patch_size, is_mirrored)
    row_length = patch_size * feature_count
    window = np.pad(np.ones((patch_size, row_length), np.float32), [(0, 0), (0, -row_length % LANE_COUNT)])
    patch_weights = np.ones(1, np.float32)
    max_shifts = np.zeros(feature_count, np.float32)
    value_sums = InterleavedImage.create_zeros(feature_count, HEIGHT, WIDTH)
    weight_sums = InterleavedImage.create_zeros(feature_count, HEIGHT, WIDTH)
    accumulate_votes(
        match.source, match.target, match.field, patch_weights, window, max_shifts, value_sums, weight_sums
    )
    assert np.array_equal(value_sums.planes[:, :patch_size, :patch_size], match.source_patch)
