"""Line art detection on a photograph that is surrounded by a flat margin."""

import numpy as np
import pytest

from inpaintkit.contours.line_art_detection import is_drawing
from inpaintkit.core.canvas import Canvas
from inpaintkit.core.raster import Raster

from helpers.sample_images import create_disk_mask, load_photo


@pytest.mark.parametrize("photo_name", ["astronaut", "coffee", "chelsea"])
@pytest.mark.parametrize("margin", [60, 100, 150, 230, 400])
def test_is_drawing_photograph_on_white_page_is_false(photo_name, margin):
    page = np.pad(load_photo(photo_name), [(margin, margin), (margin, margin + 17), (0, 0)], constant_values=255)
    hole = create_disk_mask(page.shape, margin + 60, margin + 60, 6)
    assert not is_drawing(Canvas(Raster(page, hole)))
