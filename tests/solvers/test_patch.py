"""The `patch` method: texture, structure, sources, tiling and progress."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data

import inpaintkit
from inpaintkit import InputError
from inpaintkit.solvers.patch import coarse_to_fine, hole_context, synthesis
from inpaintkit.solvers.patch.patchmatch import accumulate_votes

from helpers.comparisons import compute_masked_rmse
from helpers.sample_images import create_disk_mask, create_hole_mask, load_photo

MIN_FOREGROUND_VALUE = 170


def fill_with_patch(image, hole, **options):
    return inpaintkit.fill(image, hole, method="patch", **options)


def create_noise_texture(size):
    """Return a square of blurred noise with mean 100."""
    return 100 + 40 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(size, size)), 1)


def create_two_tone_image():
    """Return an image that is black except at its right end, and a hole near its left end."""
    image = np.zeros((80, 700), np.uint8)
    image[:, 600:] = 200
    return image, create_disk_mask(image.shape, 40, 40, 20)


def compute_foreground_iou(filled, truth, hole):
    """Return the intersection over union of the bright pixels of `filled` and `truth` in `hole`."""
    filled_foreground = filled[hole] > MIN_FOREGROUND_VALUE
    true_foreground = truth[hole] > MIN_FOREGROUND_VALUE
    return (filled_foreground & true_foreground).sum() / (filled_foreground | true_foreground).sum()


@pytest.mark.parametrize("patch_size", [5, 7, 12])
def test_patch_continues_periodic_pattern(patch_size):
    y, x = np.indices((160, 160))
    bricks = np.where((y % 12 < 2) | ((x + 12 * (y // 12)) % 24 < 2), 230, 90).astype(np.uint8)
    hole = create_disk_mask(bricks.shape, 80, 70, 24)
    errors = fill_with_patch(bricks, hole, patch_size=patch_size).astype(int) - bricks
    assert np.mean(np.abs(errors[hole]) > 25) < 0.02


def test_patch_shaded_texture_keeps_sharpness_and_brightness():
    y, x = np.indices((200, 200))
    truth = data.gravel()[:200, :200] / 2 + 0.3 * (y + x)
    hole = create_disk_mask(truth.shape, 100, 100, 35)
    filled = fill_with_patch(truth, hole)
    filled_gradient = np.abs(np.diff(filled))[hole[:, 1:]].mean()
    true_gradient = np.abs(np.diff(truth))[hole[:, 1:]].mean()
    assert 0.75 < filled_gradient / true_gradient < 1.25
    assert abs((filled - truth)[hole].mean()) < 6


def test_patch_noisy_ramp_gets_grain_without_low_frequency_error():
    y, x = np.indices((400, 400))
    truth = 60 + 0.2 * y + 0.1 * x + np.random.default_rng(0).normal(0, 2, y.shape)
    hole = create_disk_mask(truth.shape, 200, 200, 110)
    errors = fill_with_patch(truth, hole, content="picture") - truth
    assert np.abs(ndimage.gaussian_filter(errors, 3)).max() < 3
    assert errors[hole].std() > 2.3  # A fill without grain would give 2, the sigma of the noise.


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 3])
def test_patch_continues_two_crossing_bars(scale):
    size = 240 * scale
    y, x = np.indices((size, size)) / scale - 120
    bar_distance = np.minimum(abs(0.8 * y + 0.6 * x - 12), abs(0.28 * y - 0.96 * x + 10))
    truth = np.where(bar_distance < 4, 240, create_noise_texture(size))
    hole = np.hypot(y, x) < 50
    assert compute_foreground_iou(fill_with_patch(truth, hole, content="picture"), truth, hole) > 0.8


def test_patch_continues_thin_line_on_uniform_background():
    y, x = np.indices((240, 240)) - 120
    truth = 255 * (1.5 - abs(0.96 * y + 0.28 * x)).clip(0, 1)
    hole = np.hypot(y, x) < 60
    assert compute_foreground_iou(fill_with_patch(truth, hole, content="picture"), truth, hole) > 0.7


def test_patch_continues_grid_in_perspective():
    y, x = np.indices((260, 360))
    depth = 1 + x / 500
    truth = 128 + 100 * np.tanh(6 * (np.sin((y - 130) / depth / 4.1) + np.sin(x / depth / 3.3) - 0.6))
    hole = create_disk_mask(truth.shape, 120, 170, 48)
    errors = fill_with_patch(truth, hole, content="picture") - truth
    assert np.mean(np.abs(errors[hole]) > 50) < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 3])
def test_patch_uniform_boundary_gives_uniform_fill(scale):
    y, x = np.indices((260 * scale, 260 * scale)) // scale
    is_blank = (np.hypot(y - 130, x - 130) < 80) | (y % 4 > 1) | (x % 4 > 1)
    image = np.where(is_blank, 255, 0).astype(np.uint8)
    hole = (abs(y - 130) < 50) & (abs(x - 130) < 45)
    assert fill_with_patch(image, hole)[hole].min() > 245


def test_patch_does_not_copy_nearby_object_into_uniform_region():
    image = 128 + np.random.default_rng(0).normal(0, 3, (240, 300))
    image[70:170, 20:110] = data.camera()[100:200, 170:260]  # A face.
    hole = create_disk_mask(image.shape, 120, 180, 55)
    assert np.abs(fill_with_patch(image, hole, content="picture") - 128)[hole].max() < 20


@pytest.mark.parametrize(("opacity", "max_error_fraction"), [(255, 0.05), (170, 0.7)])
def test_patch_cutout_keeps_opacity_up_to_edge(opacity, max_error_fraction):
    center_distance = np.hypot(*(np.indices((256, 256)) - 128))
    true_alpha = np.uint8(opacity * ((110 - center_distance) / 4).clip(0, 1))
    image = np.dstack([data.astronaut()[::2, ::2], true_alpha])
    hole = np.zeros((256, 256), bool)
    hole[60:105, 190:235] = True
    hole[150:190, 20:60] = True
    alpha = inpaintkit.fill(image, hole, alpha=True)[..., 3].astype(int)
    interior_errors = np.abs(alpha - opacity)[hole & (center_distance < 100)]
    assert np.mean(interior_errors > 5) < max_error_fraction
    assert alpha[hole].max() <= opacity + 30


def test_patch_source_restricts_copied_pixels():
    image, hole = create_two_tone_image()
    assert fill_with_patch(image, hole)[40, 40] == 0
    assert fill_with_patch(image, hole, source=image > 0)[40, 40] > 180


def test_patch_source_inside_hole_raises_input_error():
    image, hole = create_two_tone_image()
    with pytest.raises(InputError, match="nothing to copy"):
        fill_with_patch(image, hole, source=hole)


def test_patch_reference_with_masked_content_reduces_error():
    truth = load_photo()
    hole = create_disk_mask(truth.shape, 50, 70, 22)
    reference = np.roll(truth, (8, -12), (0, 1)).astype(np.uint16) * 257
    reference_rmse = compute_masked_rmse(fill_with_patch(truth, hole, reference=reference), truth, hole)
    baseline_rmse = compute_masked_rmse(fill_with_patch(truth, hole), truth, hole)
    assert reference_rmse < baseline_rmse / 4


@pytest.mark.slow
def test_patch_extend_continues_stripes_across_tiles():
    stripes = np.tile(np.uint8([40] * 6 + [200] * 6), (600, 110))
    filled = fill_with_patch(stripes, np.zeros(stripes.shape, bool), extend=(0, 34, 34, 34))
    assert np.mean(np.abs(filled[:, :1300].astype(int) - stripes[0, :1300]) > 40) < 0.005


def test_patch_hole_along_tile_border_has_no_seam():
    image = np.tile(data.camera()[200:400], (1, 2))[:, 250:900]
    hole = create_hole_mask(image.shape, np.s_[20:180, 499:525])
    filled = fill_with_patch(image, hole).astype(int)
    column_differences = np.abs(np.diff(filled[20:180, 505:519])).mean(axis=0)
    border_index = 6  # Between columns 511 and 512.
    assert column_differences[border_index] < 1.5 * np.delete(column_differences, border_index).mean()


def test_patch_tiled_large_hole_has_no_seam(monkeypatch):
    monkeypatch.setattr(coarse_to_fine, "MAX_UNTILED_BOX_AREA", 100**2)
    monkeypatch.setattr(coarse_to_fine, "MAX_TILE_SIZE_PIXELS", 80)
    y, x = np.indices((300, 300))
    truth = create_noise_texture(300) + 0.3 * x
    hole = (abs(y - 150) < 80) & (abs(x - 150) < 80)
    window = np.s_[70:231, 70:231]
    filled = fill_with_patch(truth, hole, content="picture")[window]
    assert np.abs(ndimage.gaussian_filter(filled - truth[window], 8)).max() < 15
    for axis in range(2):
        differences = np.abs(np.diff(filled, axis=axis)).mean(axis=1 - axis)
        assert differences[60:100].max() < 1.4 * np.median(differences)


def test_patch_mostly_masked_image_bounds_vote_count(monkeypatch):
    vote_count = 0

    def count_votes(*args):
        nonlocal vote_count
        vote_count += 1
        accumulate_votes(*args)

    monkeypatch.setattr(synthesis, "accumulate_votes", count_votes)
    image = np.tile(load_photo()[:16], (1, 4, 1))
    fill_with_patch(image, create_hole_mask(image.shape[:2], np.s_[:, 12:]))
    assert 0 < vote_count < 150


def test_patch_progress_increases_to_one_in_small_increments():
    hole = create_disk_mask((300, 300), 150, 150, 70)
    progress_fractions = [0]
    fill_with_patch(create_noise_texture(300), hole, progress=progress_fractions.append)
    assert np.diff(progress_fractions).min() >= 0
    assert np.diff(progress_fractions).max() < 0.1
    assert progress_fractions[-1] == pytest.approx(1)


def test_patch_exception_in_progress_callback_cancels_fill():
    hole = create_disk_mask((300, 300), 150, 150, 70)
    progress_fractions = []

    def cancel_after_half(fraction):
        progress_fractions.append(fraction)
        if fraction > 0.5:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fill_with_patch(create_noise_texture(300), hole, progress=cancel_after_half)
    assert progress_fractions[-1] < 0.6


@pytest.mark.slow
@settings(max_examples=20)
@given(seed=st.integers(0, 9999))
def test_patch_random_input_is_filled_at_any_downsampling(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(17, 130, 2)
    channel_count = rng.choice([1, 2, 3, 18])
    image = ndimage.gaussian_filter(rng.random((*shape, channel_count)), (2, 2, 0))
    hole = create_disk_mask(shape, *rng.integers(shape), radius=rng.integers(10, 70))
    hole[0, 0] = False
    options = {"patch_size": int(rng.choice([3, 7, 12])), "content": "picture"}
    if rng.random() < 0.3:
        nodata_mask = create_disk_mask(shape, *rng.integers(shape), radius=30)
        nodata_mask[0, 0] = False
        image[nodata_mask] = np.nan
    if rng.random() < 0.4:
        guide_shape = rng.integers(1, 200, 2)
        options["guide"] = rng.random((*guide_shape, channel_count + 1))
    progress_fractions = []

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(hole_context, "MAX_STRUCTURE_THICKNESS_PIXELS", int(rng.choice([24, 128])))
        monkeypatch.setattr(coarse_to_fine, "MAX_UNTILED_BOX_AREA", 30**2)
        monkeypatch.setattr(coarse_to_fine, "MAX_TILE_SIZE_PIXELS", 48)
        filled = fill_with_patch(image, hole, progress=progress_fractions.append, **options)

    assert np.isfinite(filled[hole]).all()
    assert np.array_equal(filled[~hole], image[~hole], equal_nan=True)
    assert progress_fractions[-1] == pytest.approx(1)
