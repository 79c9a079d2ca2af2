import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from inpaintkit.core.box import Box
from inpaintkit.core.filled_window import FilledWindow, merge_windows
from inpaintkit.core.raster import Raster

SHAPE = (12, 15, 3)


@given(seed=st.integers(0, 999), mask_channel_count=st.sampled_from([1, 3]))
def test_merge_windows_any_tile_takes_only_the_filled_values(seed, mask_channel_count):
    rng = np.random.default_rng(seed)
    original = Raster(rng.random(SHAPE), valid=rng.random(SHAPE) < 0.5)
    filled = Raster(rng.random(SHAPE) + 2, rng.random((*SHAPE[:2], mask_channel_count)) < 0.4)
    windows = [FilledWindow(filled.read_window(box)) for box in (Box(0, 0, 5, 15), Box(5, 0, 12, 7), Box(5, 7, 12, 15))]
    tile = Box(*rng.integers(0, 6, 2), *rng.integers(7, 13, 2))

    merged = merge_windows(original.read_window(tile), windows, with_deviation=False).raster

    np.testing.assert_array_equal(merged.pixels, np.where(filled.hole, filled.pixels, original.pixels)[tile.slices])
    np.testing.assert_array_equal(merged.valid, (original.valid | filled.hole)[tile.slices])
    assert original.pixels.max() < 1


def test_merge_windows_full_frame_window_is_not_copied():
    window = FilledWindow(Raster(np.ones(SHAPE), np.ones(SHAPE, bool)))
    merged = merge_windows(Raster(np.zeros(SHAPE)), [window], with_deviation=False)
    assert merged.raster.pixels is window.raster.pixels
