import numpy as np
import pytest
from PIL import Image

import inpaintkit
from inpaintkit import InputError, OptionError

IMAGE = np.arange(48, dtype=np.uint8).reshape(6, 8)
HOLE = IMAGE == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "one of auto, anneal"),
        ({"method": "fmm", "window": 5}, "belongs to vb"),
        ({"method": "fmm", "radius": 0}, "from 1 to 64, not 0"),
        ({"method": "fmm", "radius": 2.5}, "integer"),
        ({"method": "vb", "grain": float("nan")}, "from 0 to 1"),
        ({"method": "vb", "prior": "flat"}, "one of gamma, ard, student"),
        ({"colour": 1}, "no option colour"),
        ({"seed": -1}, "at least 0"),
        ({"jobs": 0}, "at least 1"),
        ({"extend": (1, 2, 3)}, "four integers"),
        ({"method": "patch", "uncertainty": True}, "use auto or vb or krige"),
    ],
)
def test_fill_invalid_option_error_names_the_remedy(options, message):
    with pytest.raises(OptionError, match=message):
        inpaintkit.fill(IMAGE, HOLE, **options)


@pytest.mark.parametrize(
    ("image", "mask", "message"),
    [
        (IMAGE, HOLE.T, "must match"),
        (IMAGE[0], HOLE[0], "H×W"),
        (IMAGE.astype(complex), HOLE, "complex"),
        (IMAGE, np.ones((6, 8)), "nothing is left"),
        (np.full((6, 8), np.nan), HOLE, "nothing is left"),
    ],
)
def test_fill_invalid_input_error_names_the_cause(image, mask, message):
    with pytest.raises(InputError, match=message):
        inpaintkit.fill(image, mask)


def test_repair_empty_mask_returns_a_copy():
    result = inpaintkit.repair(IMAGE, np.zeros((6, 8)))
    assert np.array_equal(result.image, IMAGE)
    assert not np.shares_memory(result.image, IMAGE)
    assert result.methods == {}


@pytest.mark.parametrize(
    "mask", [HOLE * 7, HOLE * -0.5, np.dstack([HOLE * 0, HOLE, HOLE * 0]), Image.fromarray(HOLE), HOLE.tolist()]
)
def test_repair_any_nonzero_mask_value_is_a_hole(mask):
    result = inpaintkit.repair(IMAGE * ~HOLE, mask, method="fmm")
    assert result.image[HOLE].item() == pytest.approx(20, abs=1)
    assert result.methods == {"fmm": 1}


def test_fill_extend_enlarges_the_image():
    filled = inpaintkit.fill(IMAGE + 9, HOLE & False, method="fmm", extend=(1, 2, 3, 0))
    assert filled.shape == (8, 12)
    assert np.array_equal(filled[2:, 1:9], IMAGE + 9)
    assert np.abs(filled[2:, 9] - (IMAGE[:, -1] + 10.0)).max() <= 1


def test_fill_extreme_outlier_keeps_precision():
    ramp = np.tile(np.arange(40, dtype=np.float32), (40, 1))
    image = ramp.copy()
    image[0, 0] = np.finfo(np.float32).min
    hole = np.zeros((40, 40), bool)
    hole[20, 20] = True
    assert inpaintkit.fill(image, hole, method="fmm")[20, 20] == pytest.approx(20, abs=1e-3)


def test_fill_masked_array_never_uses_masked_values():
    image = np.ma.masked_where(HOLE, IMAGE)
    assert np.array_equal(inpaintkit.fill(image, HOLE, method="fmm"), inpaintkit.fill(IMAGE, HOLE, method="fmm"))
    with pytest.raises(InputError, match="masked array"):
        inpaintkit.fill(image, IMAGE == 21)


def test_fill_pillow_palette_image_is_refused():
    with pytest.raises(InputError, match="indices into a palette"):
        inpaintkit.fill(Image.fromarray(IMAGE).quantize(8), HOLE)


def test_fill_opaque_mask_alpha_marks_nothing():
    mask = Image.fromarray(HOLE).convert("RGBA")
    assert np.array_equal(inpaintkit.fill(IMAGE, mask), inpaintkit.fill(IMAGE, HOLE))


def test_fill_channels_first_error_suggests_axes():
    with pytest.raises(InputError, match="CYX"):
        inpaintkit.fill(np.stack([IMAGE] * 3), HOLE)
