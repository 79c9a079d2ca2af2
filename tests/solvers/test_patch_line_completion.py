"""The continuation of edges through a hole."""

import numpy as np

from inpaintkit.solvers.patch.line_completion import complete_lines

from helpers.sample_images import create_disk_mask


def test_complete_lines_follows_circular_edge():
    y, x = np.indices((200, 240))
    truth = (170.5 - np.hypot(y - 260, x - 120)).clip(0, 1)
    hole = create_disk_mask(truth.shape, 95, 120, 45)
    colors, weights = complete_lines(truth[None].astype(np.float32) * ~hole, ~hole, hole)
    assert (weights[:, 80:160].max(axis=0) > 0.5).all()
    assert np.abs(colors[0] - truth)[weights > 0.5].mean() < 0.1


def test_complete_lines_does_not_join_misaligned_edges():
    y, x = np.indices((200, 200))
    hole = abs(x - 100) < 25
    edge_rows = np.where(x < 100, 90, 110)
    image = np.float32(y > edge_rows) * ~hole
    colors, weights = complete_lines(image[None], ~hole, hole)
    assert weights[:, 80].any()
    assert not weights[99:103].any()
    assert np.array_equal(colors[0, [86, 94], 95].round(), [0, 1])
