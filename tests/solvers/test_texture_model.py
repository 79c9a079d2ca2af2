"""The texture model of `anneal`, which matches the gradient histograms of a fill to those around it."""

import numpy as np
import pytest

import inpaintkit
from inpaintkit.solvers.anneal import solver
from inpaintkit.solvers.anneal.texture_model import fill_with_texture_model

from helpers.sample_images import create_disk_mask, create_hole_mask, create_scratch_mask, load_photo
from helpers.solver_inputs import create_block_grid_mask, create_noise_image


def test_texture_model_on_measurement_raises_option_error():
    heights = np.random.default_rng(0).normal(500, 5, (64, 64))
    with pytest.raises(inpaintkit.OptionError, match="is for pictures"):
        inpaintkit.fill(heights, create_scratch_mask(64), method="anneal", model="texture")


@pytest.mark.parametrize("options", [{"init": "random"}, {"features": "patch"}, {"reference": load_photo(size=32)}])
def test_texture_model_with_pixel_model_option_raises_option_error(options):
    with pytest.raises(inpaintkit.OptionError, match="use model pixel"):
        inpaintkit.fill(load_photo(), create_block_grid_mask(), method="anneal", model="texture", **options)


def test_texture_model_annealing_restores_noise_level():
    truth = create_noise_image((64, 64))
    hole = create_disk_mask(truth.shape, 32, 32, 9)
    trace_rows = []
    filled = inpaintkit.fill(truth, hole, method="anneal", trace=trace_rows.append)
    assert trace_rows[-1]["energy"] < trace_rows[0]["energy"] / 10
    assert filled[hole].std() == pytest.approx(truth.std(), rel=0.2)


def test_texture_model_without_features_equals_vb():
    image = create_noise_image((64, 64))
    hole = create_disk_mask(image.shape, 32, 32, 9)
    filled = inpaintkit.fill(image, hole, method="anneal", model="texture", features=[])
    assert np.array_equal(filled, inpaintkit.fill(image, hole, method="vb"))


def test_anneal_defocused_photo_selects_texture_model():
    y, x = np.indices((200, 200))
    image = (128 + 40 * np.sin(y / 40) * np.cos(x / 50)).astype(np.uint8)
    hole = create_disk_mask(image.shape, 90, 80, 9)
    default_fill = inpaintkit.fill(image, hole, method="anneal", model=None)
    texture_fill = inpaintkit.fill(image, hole, method="anneal", model="texture")
    assert np.array_equal(default_fill, texture_fill)


def test_anneal_photo_with_sharp_shapes_keeps_noise_in_sky():
    image = create_noise_image((128, 128), mean=200, sigma=1)
    image[70:, np.arange(128) % 16 < 8] -= 180
    hole = create_disk_mask(image.shape, 30, 64, 9)
    assert inpaintkit.fill(image, hole, method="anneal")[hole].std() > 0.7


def test_texture_model_tile_does_not_read_fill_of_adjacent_tile(monkeypatch):
    image = create_noise_image((40, 600))
    hole = create_hole_mask(image.shape, np.s_[15:23, 490:540])  # The tiles meet at column 512.
    baseline_fill = inpaintkit.fill(image, hole, method="anneal")

    def corrupt_left_tile(crop, *args, **kwargs):
        values = fill_with_texture_model(crop, *args, **kwargs)
        return values + 1 if crop.box.left < 460 else values

    monkeypatch.setattr(solver, "fill_with_texture_model", corrupt_left_tile)
    corrupted_fill = inpaintkit.fill(image, hole, method="anneal")
    expected_minimum = np.minimum(baseline_fill + 15, image[~hole].max())  # The canvas limits the corruption.
    assert (corrupted_fill >= expected_minimum)[15:23, 490:512].all()
    assert np.array_equal(corrupted_fill[:, 512:], baseline_fill[:, 512:])
