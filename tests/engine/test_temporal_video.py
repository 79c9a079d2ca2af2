"""The temporal fill of video: motion, cuts, letterbox bars and the division into chunks."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import inpaintkit
from inpaintkit.core import raster
from inpaintkit.core.filled_window import merge_windows
from inpaintkit.core.masked_frame import MaskedFrame
from inpaintkit.core.raster import Raster
from inpaintkit.engine.options import FillOptions
from inpaintkit.engine.preprocess import prepare_frames
from inpaintkit.engine.strategy import fill_frames
from inpaintkit.engine.temporal import chunks

from helpers.comparisons import compute_masked_rmse
from helpers.sample_images import corrupt_masked_pixels, create_hole_mask
from helpers.sequence_fill import fill_corrupted_stack
from helpers.synthetic_video import create_dissolve, create_moving_square_mask, create_panning_video, create_scene


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_FRAME_COUNT", 4)


@pytest.fixture
def multi_batch_video(short_chunks, monkeypatch):
    """Return a one-channel video with a dissolve and a letterbox bar, which spans several batches of chunks."""
    monkeypatch.setattr(chunks, "MAX_BATCH_CHUNK_COUNT", 2)
    first_shot = create_panning_video(13, speed=1, shape=(48, 64))
    second_shot = create_panning_video(13, speed=0, shape=(48, 64), seed=1)
    video = create_dissolve(first_shot, second_shot, start=6, length=4)[..., :1]
    video[:, 30:] = 8
    return video


def copy_by_pickling(value):
    return pickle.loads(pickle.dumps(value))


def fill_with_remote_map(video, hole, content, remote_map):
    """Fill a one-channel T×H×W×1 `video` through the engine, as a run on a cluster does."""
    damaged = corrupt_masked_pixels(video, hole)
    frames = [MaskedFrame(Raster(pixels), mask[..., None]) for pixels, mask in zip(damaged, hole, strict=True)]
    options = replace(FillOptions.from_keywords(content=content), remote_map=remote_map)
    frames, options = prepare_frames(frames, options)
    results = zip(frames, fill_frames(frames, options), strict=True)
    return np.stack([merge_windows(frame.source, windows, False).raster.pixels for frame, windows in results])


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.uint16, 251.0), (np.float32, 1 / 255)])
def test_temporal_fill_static_background_is_exact(dtype, scale, short_chunks):
    video = (create_panning_video(11, speed=0) * scale).astype(dtype)
    filled = fill_corrupted_stack(video, create_moving_square_mask(video, speed=5))
    np.testing.assert_allclose(filled, video, atol=1e-6, rtol=0)


@pytest.mark.slow
def test_temporal_fill_static_measurement_is_exact():
    video = create_panning_video(9, speed=0)[..., 0]
    filled = fill_corrupted_stack(video, create_moving_square_mask(video, speed=6), "TYX", content="measurement")
    np.testing.assert_array_equal(filled, video)


def test_temporal_fill_static_background_with_passing_object_is_exact():
    video = create_panning_video(12, speed=0)
    for index, frame in enumerate(video):
        frame[48:, 6 * index : 6 * index + 24] = create_scene((16, 24), seed=3)
    hole = create_moving_square_mask(video)
    hole[0] = False
    np.testing.assert_array_equal(fill_corrupted_stack(video, hole), video)


def test_temporal_fill_panning_camera_recovers_hidden_background():
    video = create_panning_video(12, speed=3)
    hole = create_moving_square_mask(video)
    assert compute_masked_rmse(fill_corrupted_stack(video, hole), video, hole) < 1.5


@pytest.mark.slow
def test_temporal_fill_drifting_measurement_is_tracked():
    video = create_panning_video(7, speed=9)[..., 0].astype(np.float32)
    hole = create_moving_square_mask(video, left=40)
    filled = fill_corrupted_stack(video, hole, "TYX", content="measurement")
    assert compute_masked_rmse(filled[2:5], video[2:5], hole[2:5]) < 5


def test_temporal_fill_never_visible_region_does_not_flicker(short_chunks):
    truth = create_panning_video(10, speed=0)
    video = (truth + np.random.default_rng(0).normal(0, 1, truth.shape)).astype(np.uint8)
    hole = create_moving_square_mask(video, size=24)
    filled_values = fill_corrupted_stack(video, hole)[:, hole[0]].astype(int)
    frame_differences = np.abs(np.diff(filled_values, axis=0)).mean(axis=(1, 2))
    assert frame_differences.max() < 1


@pytest.mark.slow
def test_temporal_fill_is_continuous_across_keyframes(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_FRAME_COUNT", 8)
    truth = create_panning_video(18, speed=1)
    video = (truth + np.random.default_rng(0).normal(0, 4, truth.shape)).clip(0, 255).astype(np.uint8)
    filled = fill_corrupted_stack(video, create_moving_square_mask(video, size=32)).astype(int)
    # The offset of one column compensates for the pan.
    frame_differences = np.abs(filled[1:, 26:54, 22:49] - filled[:-1, 26:54, 23:50]).mean(axis=(1, 2, 3))
    assert frame_differences.max() < 2.8 * np.median(frame_differences)


def test_temporal_fill_single_frame_shot_ignores_adjacent_shots():
    dark_shot = create_panning_video(3, speed=0) // 4
    bright_shot = create_panning_video(1, seed=1) // 4 + 190
    video = np.concatenate([dark_shot, bright_shot, dark_shot])
    video[:, 28:36, 24:32] = (255, 0, 0)
    hole = create_moving_square_mask(video)
    hole[np.arange(7) != 3] = False
    filled_colors = fill_corrupted_stack(video, hole)[hole].astype(int)
    assert np.ptp(filled_colors, axis=1).max() < 30
    assert filled_colors.min() > 180


@pytest.mark.slow
@pytest.mark.parametrize(("start", "length"), [(6, 1), (6, 10), (14, 24)])
@pytest.mark.parametrize("direction", [1, -1], ids=["forward", "backward"])
def test_temporal_fill_does_not_propagate_across_cut_or_dissolve(start, length, direction):
    """Both shots are uniform on the hole's boundary, which hides the change. Only the first has detail in the hole."""
    first_shot = create_panning_video(46, speed=0)
    second_shot = create_panning_video(46, speed=0, seed=1)
    for shot in (first_shot, second_shot):
        shot[:, 16:48, 12:44] = 128
    first_shot[:, 28:36, 24:32] = 250
    video = create_dissolve(first_shot, second_shot, start, length)
    hole = create_moving_square_mask(video)
    hole[:3] = False

    filled = fill_corrupted_stack(video[::direction], hole[::direction])[::direction]

    end = start + length
    assert np.abs(filled[end:].astype(int) - video[end:]).max() < 8
    assert compute_masked_rmse(filled[:start], video[:start], hole[:start]) < 4


@pytest.mark.slow
@pytest.mark.parametrize("axis_order", [(0, 2, 1), (0, 1, 2)], ids=["letterbox", "pillarbox"])
@pytest.mark.parametrize("is_edge_blurred", [False, True])
def test_temporal_fill_letterbox_bars_stay_static(axis_order, is_edge_blurred):
    """The camera pans across the edge of a bar, and there is a cut."""
    video = np.concatenate([create_panning_video(9, speed=3), create_panning_video(9, speed=3, seed=1) // 2])
    video[:, :, :30] = 8
    video[:, :, -30:] = 8
    if is_edge_blurred:
        video[:, :, 30] = video[:, :, 30] // 2 + 4
    hole = create_moving_square_mask(video, left=16, size=22)

    filled = fill_corrupted_stack(video.transpose(*axis_order, 3), hole.transpose(axis_order))
    filled = filled.transpose(*axis_order, 3)

    np.testing.assert_array_equal(filled[:, :, :30], video[:, :, :30])
    active_area = np.s_[:, :, 31:-30]
    cropped_video = video[active_area]
    cropped_hole = hole[active_area]
    cropped_fill = fill_corrupted_stack(cropped_video, cropped_hole)
    rmse_without_bars = compute_masked_rmse(cropped_fill, cropped_video, cropped_hole)
    assert compute_masked_rmse(filled[active_area], cropped_video, cropped_hole) < 1.2 * rmse_without_bars


def test_temporal_fill_moving_edge_is_not_letterbox():
    panorama = create_scene((64, 120))
    panorama[:, :44] = 8
    video = np.stack([panorama[:, 3 * index : 3 * index + 80] for index in range(12)])
    hole = create_moving_square_mask(video)
    assert compute_masked_rmse(fill_corrupted_stack(video, hole), video, hole) < 3


def test_temporal_fill_dark_video_is_not_treated_as_photon_counts(monkeypatch):
    video = np.random.default_rng(0).poisson(0.3, (3, 48, 48, 3)).astype(np.uint8)
    hole = create_hole_mask((48, 48), np.s_[20:28, 20:28])
    filled = inpaintkit.fill(video, hole, axes="TYXC")
    monkeypatch.setattr(raster, "MAX_LOW_COUNT", -1)  # No image is low-count.
    assert np.array_equal(filled, inpaintkit.fill(video, hole, axes="TYXC"))


@pytest.mark.slow
@pytest.mark.parametrize("content", ["picture", "measurement"])
def test_temporal_fill_is_independent_of_thread_count(content, multi_batch_video):
    hole = create_moving_square_mask(multi_batch_video, size=9)
    expected = fill_corrupted_stack(multi_batch_video, hole, content=content, jobs=1)
    np.testing.assert_array_equal(fill_corrupted_stack(multi_batch_video, hole, content=content, jobs=3), expected)


@pytest.mark.slow
@pytest.mark.parametrize("content", ["picture", "measurement"])
def test_temporal_fill_with_remote_map_equals_local_fill(content, multi_batch_video):
    hole = create_moving_square_mask(multi_batch_video, size=9)
    submitted_items = []

    def map_with_pickling(function, items):
        for item in items:
            submitted_items.append(item)
            yield copy_by_pickling(function)(copy_by_pickling(item))

    filled = fill_with_remote_map(multi_batch_video, hole, content, map_with_pickling)

    assert len(submitted_items) > 1
    np.testing.assert_array_equal(filled, fill_corrupted_stack(multi_batch_video, hole, content=content, jobs=1))
