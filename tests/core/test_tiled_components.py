"""Connected-component labeling by tiles, compared with scipy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from inpaintkit.core import tiled_components
from inpaintkit.core.tiled_components import select_components


@pytest.mark.slow
@given(seed=st.integers(0, 999), tile_size=st.integers(1, 9), count_threshold=st.integers(0, 12))
def test_select_components_joins_components_across_tiles(seed, tile_size, count_threshold):
    mask = np.random.default_rng(seed).random((14, 17)) < 0.35
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    is_large_component = np.bincount(labels.ravel()) > count_threshold

    def read_mask(box):
        return mask[box.slices]

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(tiled_components, "TILE_SIZE", tile_size)
        selected = select_components(mask.shape, read_mask, read_mask, count_threshold)
    assert np.array_equal(selected[:, :], mask & is_large_component[labels])
