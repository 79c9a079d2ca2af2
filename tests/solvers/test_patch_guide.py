"""The `guide` option, which gives the `patch` method the layout of a fill."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data

import inpaintkit
from inpaintkit import InputError, OptionError

from helpers.cli_runner import run_cli
from helpers.comparisons import compute_masked_rmse
from helpers.image_files import load_image
from helpers.sample_images import create_disk_mask

HOLE = create_disk_mask((128, 192), 64, 130, 30)
STROKE = np.s_[56:72, 112:148]
STROKE_INTERIOR = np.s_[60:68, 118:142]
RED = (190, 60, 50)
GREEN = (60, 150, 70)


def create_two_texture_image():
    """Return an image that is noisy red on the left, and noisy green around `HOLE`."""
    column_colors = np.where(np.arange(192)[:, None] < 60, RED, GREEN)
    return (column_colors + np.random.default_rng(0).normal(0, 10, (128, 192, 1))).astype(np.uint8)


def create_stroke_guide():
    """Return an RGBA guide that is pure red at `STROKE`, and transparent elsewhere."""
    guide = np.zeros((128, 192, 4), np.uint8)
    guide[..., 2] = 255  # Blue under alpha 0, which must be ignored.
    guide[STROKE] = (255, 0, 0, 255)
    return guide


@pytest.mark.parametrize("stride", [1, 4])
def test_guide_stroke_is_filled_with_nearest_texture_of_image(stride):
    result = inpaintkit.repair(create_two_texture_image(), HOLE, guide=create_stroke_guide()[::stride, ::stride])
    stroke_pixels = result.image[STROKE_INTERIOR]
    unguided_pixels = result.image[36:44, 122:138]
    assert result.methods.keys() == {"patch"}
    assert np.abs(stroke_pixels.mean(axis=(0, 1)) - RED).max() < 12
    assert stroke_pixels[..., 1].std() > 5
    assert np.abs(unguided_pixels.mean(axis=(0, 1)) - GREEN).max() < 12


def test_guide_from_downsampled_truth_reduces_error():
    truth = data.astronaut()[20:212, 130:322]
    hole = create_disk_mask(truth.shape, 96, 96, 40)
    guide = np.array(Image.fromarray(truth).reduce(8))
    unguided_rmse = compute_masked_rmse(inpaintkit.fill(truth, hole, guide=None), truth, hole)
    guided_rmse = compute_masked_rmse(inpaintkit.fill(truth, hole, guide=guide), truth, hole)
    assert guided_rmse < 0.6 * unguided_rmse


@pytest.mark.parametrize(
    "convert_image",
    [
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image / np.float32(255),
        lambda image: image[..., 1],
    ],
    ids=["uint16", "float32", "grayscale"],
)
def test_guide_in_8_bit_rgb_is_converted_to_image_type(convert_image):
    green_channel = create_two_texture_image()[..., 1]
    image = convert_image(np.dstack([green_channel] * 3))
    guide = np.full((16, 24, 3), 150, np.uint8)
    guide[6:10, 14:19] = 60
    filled = inpaintkit.fill(image, HOLE, guide=guide)
    assert filled[60:68, 124:138].mean() == pytest.approx(image[:, :60].mean(), rel=0.2)


def test_guide_with_wrap_stays_aligned_with_image():
    shift = 62  # Moves the center of the hole to the image border.
    image = np.roll(create_two_texture_image(), shift, axis=1)
    hole = np.roll(HOLE, shift, axis=1)
    guide = np.roll(create_stroke_guide(), shift, axis=1)
    filled = np.roll(inpaintkit.fill(image, hole, guide=guide[::2, ::2], wrap="x"), -shift, axis=1)
    is_red = ndimage.uniform_filter(filled[..., 0], 3) > 125
    assert is_red[STROKE_INTERIOR].all()
    assert not is_red[:44, 70:].any()


@pytest.mark.slow
def test_guide_flag_matches_python_api():
    image = create_two_texture_image()
    guide = create_stroke_guide()
    Image.fromarray(image).save("in.png")
    Image.fromarray(HOLE).save("mask.png")
    Image.fromarray(guide).save("guide.png")
    run_cli("fill in.png mask.png --guide guide.png --wrap xy -o out.png")
    assert np.array_equal(load_image("out.png"), inpaintkit.fill(image, HOLE, guide=guide, wrap="xy"))


def test_guide_with_vb_raises_option_error():
    with pytest.raises(OptionError, match="belongs to patch"):
        inpaintkit.fill(create_two_texture_image(), HOLE, guide=create_stroke_guide(), method="vb")


def test_guide_with_uncertainty_raises_option_error():
    with pytest.raises(OptionError, match="no uncertainty"):
        inpaintkit.fill_with_uncertainty(create_two_texture_image(), HOLE, guide=create_stroke_guide())


def test_guide_with_classes_raises_input_error():
    with pytest.raises(InputError, match="classes"):
        inpaintkit.fill(create_two_texture_image(), HOLE, guide=create_stroke_guide(), content="classes")


def test_guide_with_five_channels_raises_input_error():
    with pytest.raises(InputError, match="5 channels"):
        inpaintkit.fill(create_two_texture_image(), HOLE, guide=np.zeros((4, 4, 5)))
