"""How `auto` selects a method for each hole of an image, and forwards options to it."""

import numpy as np
import pytest

import inpaintkit
from inpaintkit import InputError, OptionError

from helpers.sample_images import create_disk_mask, create_scratch_mask, load_photo
from helpers.synthetic_drawings import create_square_mask

WIDE_HOLE = create_disk_mask((128, 128), 60, 66, 20)


def create_square_drawing():
    """Return a drawing of a black square, and a wide hole over one of its corners."""
    drawing = np.full((160, 160), 255, np.uint8)
    drawing[60:140, 60:140] = 0
    return drawing, create_disk_mask(drawing.shape, 60, 60, 28)


def test_auto_scratch_crossing_wide_hole_is_split_between_vb_and_patch():
    scratches = create_scratch_mask()
    hole = WIDE_HOLE | scratches
    pixel_counts = inpaintkit.repair(load_photo(), hole).methods
    assert pixel_counts.keys() == {"vb", "patch"}
    assert sum(pixel_counts.values()) == hole.sum()
    assert WIDE_HOLE.sum() <= pixel_counts["patch"] < WIDE_HOLE.sum() + scratches.sum() / 3


def test_auto_hole_in_drawing_selects_anneal():
    drawing = np.full((128, 128), 255, np.uint8)
    drawing[20:50, 20:50] = 0
    drawing[70:110, 60:110] = 0
    hole = create_square_mask(128, 14, 14, 14)
    result = inpaintkit.repair(drawing * ~hole, hole)
    assert result.methods == {"anneal": 196}
    assert np.array_equal(result.image, drawing)


def test_auto_smooth_raster_does_not_select_anneal():
    y, x = np.indices((900, 900))
    image = np.sin(y / 200) + x / 900
    assert "anneal" not in inpaintkit.repair(image, create_disk_mask(image.shape, 400, 400, 8)).methods


def test_auto_fills_hole_too_thick_for_anneal():
    drawing = (np.indices((300, 300))[0] > 150).astype(np.uint8)
    hole = create_disk_mask(drawing.shape, 150, 150, 125)
    with pytest.raises(InputError, match="use method patch"):
        inpaintkit.fill(drawing, hole, method="anneal")
    assert np.mean(inpaintkit.fill(drawing, hole) != drawing) < 0.03


def test_auto_scratches_forward_options_to_vb():
    image = load_photo()
    hole = create_scratch_mask()
    expected = inpaintkit.fill(image, hole, method="vb", quality="fast")
    assert np.array_equal(inpaintkit.fill(image, hole, quality="fast", patch_size=5), expected)


def test_auto_wide_hole_forwards_options_to_patch():
    image = load_photo()
    expected = inpaintkit.fill(image, WIDE_HOLE, method="patch", patch_size=5)
    assert np.array_equal(inpaintkit.fill(image, WIDE_HOLE, quality="fast", patch_size=5), expected)


def test_auto_wide_hole_with_uncertainty_selects_vb():
    assert inpaintkit.repair(load_photo(), WIDE_HOLE, uncertainty=True).methods.keys() == {"vb"}


def test_auto_wide_hole_in_drawing_selects_method_by_model_option():
    drawing, hole = create_square_drawing()
    assert inpaintkit.repair(drawing, hole).methods.keys() == {"anneal"}
    assert inpaintkit.repair(drawing, hole, model="pixel").methods.keys() == {"patch"}


def test_auto_t_min_above_t_max_raises_option_error():
    drawing, hole = create_square_drawing()
    with pytest.raises(OptionError, match="must not be above"):
        inpaintkit.fill(drawing, hole, t_max=1, t_min=2)
