"""Hard-edged data with few values gets no new value, and no unrelated one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inpaintkit
from inpaintkit.core.raster import Raster
from inpaintkit.engine.existing_values import restrict_to_existing_values

from helpers.sample_images import create_disk_mask, create_random_field

SHAPE = (64, 64)


def create_labels(seed, label_count, channel_count, dtype=np.uint8):
    """Return H×W×C Voronoi cells with random values."""
    rng = np.random.default_rng(seed)
    centers = rng.uniform(0, SHAPE[0], (label_count, 2, 1, 1))
    cells = np.square(np.indices(SHAPE) - centers).sum(axis=1).argmin(axis=0)
    return rng.integers(1, np.iinfo(dtype).max, (label_count, channel_count)).astype(dtype)[cells]


def get_colors(pixels):
    return set(map(tuple, pixels.reshape(len(pixels), -1).tolist()))


@pytest.mark.slow
@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    label_count=st.integers(6, 40),
    channel_count=st.sampled_from([1, 3]),
    dtype=st.sampled_from([np.uint8, np.uint16]),
    method=st.sampled_from(["auto", "fmm", "krige", "vb", "patch"]),
)
def test_fill_random_labels_gives_no_new_value(seed, label_count, channel_count, dtype, method):
    labels = create_labels(seed, label_count, channel_count, dtype).squeeze()
    hole = create_random_field(SHAPE, seed, 2) > 1.2
    filled = inpaintkit.fill(labels, hole, method=method)
    assert get_colors(filled[hole]) <= get_colors(labels[~hole])
    assert np.array_equal(filled[~hole], labels[~hole])


@pytest.mark.parametrize("method", ["auto", "fmm", "krige", "vb"])
def test_fill_edge_between_two_labels_avoids_intermediate_labels(method):
    labels = np.full(SHAPE, 20, np.uint8)
    labels[:, 32:] = 220
    labels[:8] = np.repeat([50, 130, 90, 170, 110, 190, 70, 150], 8)
    hole = create_disk_mask(SHAPE, 38, 32, 9)
    filled = inpaintkit.fill(labels, hole, method=method, content="picture")
    assert set(filled[hole].tolist()) == {20, 220}
    assert (filled == labels)[hole].mean() > 0.9


def test_fill_colored_labels_is_as_accurate_as_classes():
    labels = create_labels(0, 30, 3)
    hole = create_random_field(SHAPE, 0, 2) > 1
    default_errors, class_errors = (
        np.count_nonzero((inpaintkit.fill(labels, hole, content=content) != labels).any(axis=2))
        for content in ("auto", "classes")
    )
    assert default_errors <= 1.25 * class_errors


def test_fill_repeated_pattern_keeps_copied_objects():
    pattern = np.full((16, 16), 240, np.uint8)
    pattern[5:11, 5:11] = 30
    image = np.tile(pattern, (6, 6))
    hole = np.zeros(image.shape, bool)
    hole[32:64, 32:64] = True
    filled = inpaintkit.fill(image, hole, method="patch")
    assert (filled == image)[hole].mean() > 0.95


def test_restrict_to_existing_values_object_from_other_frame_is_kept():
    background = np.full(SHAPE, 200, np.uint8)
    background[:10] = 0
    with_object = background.copy()
    with_object[30:36, 30:36] = 90
    original = Raster(background, create_disk_mask(SHAPE, 33, 33, 10))
    filled = with_object[..., None].copy()
    restrict_to_existing_values(filled, original, [original, Raster(with_object)], may_have_copied=True)
    assert np.array_equal(filled[..., 0], with_object)


def test_fill_explicit_measurement_may_give_new_values():
    labels = create_labels(0, 10, 1)[..., 0]
    hole = create_disk_mask(SHAPE, 32, 32, 16)
    assert not get_colors(inpaintkit.fill(labels, hole, content="measurement")[hole]) <= get_colors(labels[~hole])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fill_bilevel_float_image_stays_bilevel(dtype):
    y, x = np.indices(SHAPE)
    image = (np.hypot(y - 32, x - 32) < 18).astype(dtype)
    hole = np.maximum(abs(y - 20), abs(x - 20)) <= 4
    assert np.unique(inpaintkit.fill(image, hole, method="fmm", content="picture")[hole]).tolist() == [0, 1]
