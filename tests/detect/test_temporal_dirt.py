"""Detection of dirt that appears in only one frame of a video."""

import numpy as np
import pytest
from scipy import ndimage

from inpaintkit.core.raster import Raster
from inpaintkit.detect.temporal_dirt import find_dirt

from helpers.sample_images import create_disk_mask, create_hole_mask
from helpers.synthetic_video import create_panning_video, create_scene

SENSITIVITY = 0.5
WHITE = 255
YELLOW = (220, 250, 40)
FRAME_SHAPE = (96, 128)
DIRT_MASK = create_hole_mask(FRAME_SHAPE, np.s_[20:24, 30:35])
SCENE_DETAIL_MASK = create_hole_mask(FRAME_SHAPE, np.s_[60:63, 40:43])
BALL_MASK = create_hole_mask(FRAME_SHAPE, np.s_[70:76, 80:86])


def create_background(shape):
    """Return three panning frames of reduced contrast."""
    return create_panning_video(3, speed=2, shape=shape) // 2 + 30


@pytest.fixture
def frames():
    """Return three rasters with a white detail of the scene and a white ball. Only the middle one has dirt."""
    video = create_background(FRAME_SHAPE)
    for offset, frame in enumerate(video, -1):
        frame[np.roll(SCENE_DETAIL_MASK, -2 * offset, axis=1)] = WHITE
        frame[np.roll(BALL_MASK, 20 * offset, axis=1)] = WHITE
    video[1][DIRT_MASK] = WHITE
    return [Raster.from_image(frame) for frame in video]


def measure_detected_fractions(centers_by_frame, color, is_spatially_detected=False):
    """Draw disks in three frames, and return the fraction of each disk of the middle frame that is detected as dirt."""
    shape = (96, 192)
    video = create_background(shape)
    disks_by_frame = [[create_disk_mask(shape, y, x, 5) for y, x in centers] for centers in centers_by_frame]
    for frame, disks in zip(video, disks_by_frame, strict=True):
        for disk in disks:
            frame[disk] = color
    previous_frame, current_frame, next_frame = map(Raster.from_image, video)
    current_disks = disks_by_frame[1]
    spatial_mask = np.any(current_disks, axis=0) if is_spatially_detected else np.zeros(shape, bool)
    detected = find_dirt(current_frame, [previous_frame, next_frame], spatial_mask, SENSITIVITY, "auto")
    return [detected[disk].mean() for disk in current_disks]


def test_find_dirt_detects_only_single_frame_defect(frames):
    previous_frame, current_frame, next_frame = frames
    detected = find_dirt(current_frame, [previous_frame, next_frame], SCENE_DETAIL_MASK, SENSITIVITY, "auto")
    assert detected[DIRT_MASK].all()
    assert not detected[~ndimage.binary_dilation(DIRT_MASK, iterations=3)].any()


def test_find_dirt_dark_polarity_ignores_light_defect(frames):
    previous_frame, current_frame, next_frame = frames
    assert not find_dirt(current_frame, [previous_frame, next_frame], SCENE_DETAIL_MASK, SENSITIVITY, "dark").any()


def test_find_dirt_neighbors_from_other_shot_detect_nothing(frames):
    unrelated_frame = Raster.from_image(255 - create_scene(FRAME_SHAPE, seed=5))
    spatial_mask = np.zeros(FRAME_SHAPE, bool)
    assert not find_dirt(frames[1], [unrelated_frame, unrelated_frame], spatial_mask, SENSITIVITY, "auto").any()


@pytest.mark.parametrize("is_spatially_detected", [False, True])
@pytest.mark.parametrize(
    ("centers_by_frame", "color"),
    [
        pytest.param([[(40, 30)], [(44, 90)], [(50, 150)]], WHITE, id="fast"),
        pytest.param([[], [(40, 20)], [(44, 60)]], WHITE, id="entering"),
        pytest.param([[(20, 45)], [(70, 90)], [(25, 135)]], WHITE, id="bouncing"),
        pytest.param([[(15, 40)], [(44, 90)], []], YELLOW, id="colored and then occluded"),
    ],
)
def test_find_dirt_ignores_moving_object(centers_by_frame, color, is_spatially_detected):
    assert measure_detected_fractions(centers_by_frame, color, is_spatially_detected) == [0]


def test_find_dirt_detects_white_speck_with_one_match():
    assert measure_detected_fractions([[(15, 40)], [(44, 90)], []], WHITE) == [1]


def test_find_dirt_detects_colored_speck_without_match():
    assert measure_detected_fractions([[], [(44, 90)], []], YELLOW) == [1]


def test_find_dirt_detects_specks_with_ambiguous_trajectory():
    assert min(measure_detected_fractions([[(20, 45)], [(70, 90), (20, 170)], [(25, 135)]], WHITE)) > 0.5
