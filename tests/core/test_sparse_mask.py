"""The block-sparse mask, compared with a dense array."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from inpaintkit.core.sparse_mask import SparseMask

MASK_SHAPE = (700, 600, 2)


def sample_window(rng):
    """Return random row and column slices, which may extend beyond `MASK_SHAPE`."""
    return tuple(slice(*np.sort(rng.integers(0, 750, 2))) for _ in range(2))


@given(st.integers(0, 999))
def test_sparse_mask_slicing_matches_dense_array(seed):
    rng = np.random.default_rng(seed)
    dense_mask = np.zeros(MASK_SHAPE, bool)
    sparse_mask = SparseMask(MASK_SHAPE)
    for _ in range(3):
        write_window = sample_window(rng)
        read_window = sample_window(rng)
        values = rng.random(dense_mask[write_window].shape) < rng.choice([0, 0.5])
        dense_mask[write_window] = values
        sparse_mask[write_window] = values
        assert np.array_equal(sparse_mask[read_window], dense_mask[read_window])
