"""The division of a mask into regions, and of regions into groups that can be filled in parallel."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from inpaintkit.core.regions import (
    find_components,
    group_nonadjacent_regions,
    measure_thickness,
    rasterize_regions,
    split_into_regions,
)

EIGHT_CONNECTIVITY = np.ones((3, 3))
COORDINATES = st.integers(0, 599)
LENGTHS = st.integers(1, 200)
RECTANGLE_LISTS = st.lists(st.tuples(COORDINATES, COORDINATES, LENGTHS, LENGTHS), min_size=1, max_size=8)
SPLIT_FUNCTIONS = st.sampled_from([split_into_regions, find_components, lambda hole: find_components(hole, 20)])


def rasterize_rectangles(rectangles):
    hole = np.zeros((600, 700), bool)
    for top, left, height, width in rectangles:
        hole[top : top + height, left : left + width] = True
    return hole


def create_diagonal_mask(size):
    return np.eye(size, dtype=bool)


def create_border_mask(size):
    hole = np.ones((size, size), bool)
    hole[40:-40, 40:-40] = False
    return hole


@given(RECTANGLE_LISTS, SPLIT_FUNCTIONS)
def test_regions_contain_every_hole_pixel_once(rectangles, split_hole):
    hole = rasterize_rectangles(rectangles)
    region_counts = np.zeros(hole.shape, int)
    for region in split_hole(hole):
        region_counts[region.box.slices] += region.hole
    assert np.array_equal(region_counts, hole)


@given(RECTANGLE_LISTS)
def test_find_components_count_matches_scipy(rectangles):
    hole = rasterize_rectangles(rectangles)
    _, expected_count = ndimage.label(hole, EIGHT_CONNECTIVITY)
    assert len(find_components(hole)) == expected_count


@pytest.mark.parametrize("create_mask", [create_diagonal_mask, create_border_mask])
def test_split_into_regions_thin_hole_gives_small_boxes(create_mask):
    hole = create_mask(4000)
    assert sum(region.hole.size for region in split_into_regions(hole)) < hole.size / 6


def test_split_into_regions_thick_hole_across_tiles_gives_one_region():
    (region,) = split_into_regions(rasterize_rectangles([(450, 450, 120, 121)]))
    assert region.box == (450, 450, 570, 571)
    assert measure_thickness(region) == 119


@given(RECTANGLE_LISTS)
def test_group_nonadjacent_regions_separates_touching_regions(rectangles):
    hole = rasterize_rectangles(rectangles)
    groups = group_nonadjacent_regions(split_into_regions(hole))
    assert sum(region.hole.sum() for group in groups for region in group) == hole.sum()
    for group in groups:
        labels, component_count = ndimage.label(rasterize_regions(group, hole.shape), EIGHT_CONNECTIVITY)
        label_counts = [len(np.unique(labels[region.box.slices][region.hole])) for region in group]
        assert sum(label_counts) == component_count


def test_group_nonadjacent_regions_separate_holes_form_one_group():
    hole = rasterize_rectangles([(100, 100, 90, 90), (50, 50, 5, 300), (300, 50, 5, 5)])
    assert len(group_nonadjacent_regions(split_into_regions(hole))) == 1
