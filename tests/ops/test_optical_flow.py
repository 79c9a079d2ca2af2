"""Optical flow between frames that have holes."""

import numpy as np
import pytest
from scipy import ndimage

from inpaintkit.ops.optical_flow import estimate_flow

from helpers.synthetic_video import create_scene


@pytest.mark.parametrize("shift", [(0.5, -0.25), (-3.3, 6.7), (11, 17)])
def test_estimate_flow_inside_hole_recovers_shift(shift):
    frame = create_scene((160, 160)).mean(axis=2, dtype=np.float32) / 255
    shifted_frame = ndimage.shift(frame, shift, mode="nearest")
    hole = np.s_[64:96, 64:96]
    frame[hole] = np.nan
    shifted_frame[hole] = np.nan
    node_flow = estimate_flow(frame, shifted_frame, np.argwhere(np.isnan(frame)))
    assert np.abs(node_flow[16:24, 16:24] - shift).max() < 0.25
