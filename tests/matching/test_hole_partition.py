"""Splitting holes into pieces."""

import numpy as np

from inpaintkit.core.regions import Region
from inpaintkit.matching.hole_partition import DEFAULT_PIECE_SIZE, find_fillable_holes, split_hole

from helpers.sample_images import create_hole_mask
from helpers.synthetic_drawings import create_square_mask


def test_split_hole_partitions_image_border_into_small_pieces():
    border_mask = ~create_hole_mask((400, 700), np.s_[5:395, 5:695])
    (hole,) = find_fillable_holes(border_mask, "anneal")
    piece_counts = np.zeros(border_mask.shape, int)
    for piece in split_hole(hole):
        assert max(piece.box.shape) <= DEFAULT_PIECE_SIZE
        piece_counts[piece.box.slices] += piece.hole
    assert np.array_equal(piece_counts, border_mask)


def test_split_hole_keeps_compact_hole_in_one_piece():
    hole = Region.from_mask(create_square_mask(99, 5, 5, 64))
    assert len(split_hole(hole)) == 1
