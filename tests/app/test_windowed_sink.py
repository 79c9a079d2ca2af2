import numpy as np
import pytest
import tifffile

from inpaintkit.app import inputs
from inpaintkit.core import tiling

from helpers.cli_runner import run_cli
from helpers.sample_images import create_random_field

GEO_TAGS = [(33550, "d", 3, (30.0, 30.0, 0.0)), (33922, "d", 6, (0.0, 0.0, 0.0, 5e5, 5e6, 0.0))]


@pytest.mark.parametrize("shape", [(60, 70), (600, 700)])
def test_windowed_sink_hole_that_spans_a_read_tile_keeps_known_values(shape, monkeypatch):
    monkeypatch.setattr(inputs, "MIN_WINDOWED_PIXEL_COUNT", 1000)
    monkeypatch.setattr(tiling, "READ_TILE_ASPECT_RATIO", 1)
    heights = (500 + create_random_field(shape, blur=4)).astype(np.float32)
    tifffile.imwrite("in.tif", heights, extratags=GEO_TAGS)
    is_known = np.ones(shape, bool)
    is_known[20] = is_known[:, 30] = False

    run_cli("fill in.tif --mask-rect 0,20,100%,1 --mask-rect 30,0,1,100% --method fmm -o out.tif")

    filled = tifffile.imread("out.tif")
    np.testing.assert_array_equal(filled[is_known], heights[is_known])
    assert np.abs(filled - heights).max() < 0.5
