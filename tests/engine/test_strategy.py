import numpy as np
import pytest

from inpaintkit.core.masked_frame import MaskedFrame
from inpaintkit.core.raster import Raster
from inpaintkit.engine.options import FillOptions
from inpaintkit.engine.strategy import Strategy, select_strategy

FRAME = MaskedFrame(Raster(np.zeros((4, 4))), np.zeros((4, 4, 1), bool))
FEATHERED_FRAME = MaskedFrame(FRAME.source, np.zeros((4, 4, 1), np.uint8))


@pytest.mark.parametrize(
    ("frames", "method", "content", "wrap", "expected"),
    [
        ([FRAME], "auto", "picture", None, Strategy.SINGLE_FRAME),
        ([FRAME], "auto", "measurement", None, Strategy.WINDOWED),
        ([FRAME], "fmm", "classes", None, Strategy.WINDOWED),
        ([FRAME], "patch", "measurement", None, Strategy.SINGLE_FRAME),
        ([FRAME], "auto", "measurement", "x", Strategy.SINGLE_FRAME),
        ([FEATHERED_FRAME], "auto", "measurement", None, Strategy.SINGLE_FRAME),
        ([FRAME, FRAME], "auto", "picture", None, Strategy.TEMPORAL),
        ([FRAME, FRAME], "vb", "picture", None, Strategy.SINGLE_FRAME),
        ([FRAME, FRAME], "auto", "picture", "x", Strategy.SINGLE_FRAME),
        (iter([FRAME]), "auto", "measurement", None, Strategy.TEMPORAL),
    ],
)
def test_select_strategy_frames_and_options_give_the_documented_route(frames, method, content, wrap, expected):
    assert select_strategy(frames, FillOptions.from_keywords(method, {"wrap": wrap}, content=content)) is expected
