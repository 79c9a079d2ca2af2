"""`inpaint fill` on animations, multi-page files and directories of frames."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageSequence

from inpaintkit.engine.temporal import chunks

from helpers.cli_runner import MASK_RECT_OPTION, run_cli, run_cli_expecting_error, run_fill
from helpers.comparisons import compute_masked_rmse
from helpers.image_files import load_image, save_image
from helpers.sample_images import corrupt_masked_pixels, create_hole_mask, create_ramp_image
from helpers.sequence_fill import fill_corrupted_stack
from helpers.synthetic_video import create_moving_square_mask, create_panning_video

FRAME_COUNT = 11
VIDEO = create_panning_video(FRAME_COUNT, speed=3)
VIDEO_HOLE = create_moving_square_mask(VIDEO, speed=1)
SEQUENCE_ARGUMENTS = "fill frames masks --sequence -o out/"


@pytest.fixture
def frame_directories(monkeypatch):
    """Write `VIDEO` to directories that number their files differently. It spans several chunks."""
    monkeypatch.setattr(chunks, "CHUNK_FRAME_COUNT", 4)
    damaged = corrupt_masked_pixels(VIDEO, VIDEO_HOLE)
    for index in range(FRAME_COUNT):
        save_image(damaged[index], f"frames/f{index}.png")
        save_image(VIDEO[index], f"truth/{index:03}.png")
        save_image(VIDEO_HOLE[index], f"masks/{index + 1:04}.png")


@pytest.fixture
def three_pages():
    """Write three equal pages to in.tif, and return them."""
    pages = np.array([create_ramp_image(1)] * 3)
    tifffile.imwrite("in.tif", pages, photometric="minisblack")
    return pages


@pytest.mark.slow
def test_sequence_directory_is_filled_in_natural_order(frame_directories):
    run_cli(SEQUENCE_ARGUMENTS)
    filled = [load_image(f"out/f{index}.png") for index in range(FRAME_COUNT)]
    np.testing.assert_array_equal(filled, fill_corrupted_stack(VIDEO, VIDEO_HOLE))


@pytest.mark.slow
def test_sequence_skip_existing_writes_only_missing_frame(frame_directories):
    run_cli(SEQUENCE_ARGUMENTS)
    missing_path = Path("out/f5.png")
    missing_path.unlink()
    assert run_cli(f"{SEQUENCE_ARGUMENTS} --skip-existing").stdout.split() == [str(missing_path)]
    np.testing.assert_array_equal(load_image(missing_path), fill_corrupted_stack(VIDEO, VIDEO_HOLE)[5])


@pytest.mark.slow
def test_sequence_score_pools_all_frames(frame_directories):
    run_cli(SEQUENCE_ARGUMENTS)
    rmse = compute_masked_rmse(fill_corrupted_stack(VIDEO, VIDEO_HOLE), VIDEO, VIDEO_HOLE)
    expected_psnr = 20 * np.log10(255 / rmse)
    assert f"holes {expected_psnr:.2f} dB" in run_cli("score truth out --sequence --mask masks").stdout


def test_sequence_wrong_mask_count_is_rejected(frame_directories):
    Path("masks/0001.png").unlink()
    assert "10 frames but the sequence has 11" in run_cli_expecting_error(SEQUENCE_ARGUMENTS)


@pytest.mark.parametrize(("option", "is_exact"), [("", False), ("--sequence", True)])
def test_untagged_pages_form_sequence_only_with_option(option, is_exact):
    video = create_panning_video(3, speed=0)
    hole = create_moving_square_mask(video, speed=16)
    tifffile.imwrite("in.tif", corrupt_masked_pixels(video, hole), photometric="rgb")
    tifffile.imwrite("mask.tif", hole * np.uint8(255), photometric="minisblack")
    run_cli(f"fill in.tif mask.tif -o out.tif {option}")
    assert np.array_equal(tifffile.imread("out.tif"), video) == is_exact


def test_animated_gif_static_background_is_exact():
    video = create_panning_video(4, speed=0) // 64 * 64
    damaged = video.copy()
    damaged[create_moving_square_mask(video, speed=12)] = 255
    first_frame, *later_frames = map(Image.fromarray, damaged)
    first_frame.save("in.gif", save_all=True, append_images=later_frames, duration=50)
    run_cli("fill in.gif --mask-color white -o out.gif")
    with Image.open("out.gif") as animation:
        for frame in ImageSequence.Iterator(animation):
            assert np.array_equal(frame.convert("RGB"), video[0])


@pytest.mark.parametrize("tiff_options", [{"imagej": True}, {"ome": True}])
def test_hyperstack_channels_are_independent(tiff_options):
    first_channel = create_panning_video(1)[0, ..., 0]
    second_channel = first_channel.copy()
    second_channel[28:36, 24:32] = 255
    stack = np.array([[first_channel, second_channel]] * 4)
    hole = create_hole_mask(stack.shape, np.s_[1, :, 24:40, 20:36])
    damaged = corrupt_masked_pixels(stack, hole)
    tifffile.imwrite("in.tif", damaged, metadata={"axes": "ZCYX"}, photometric="minisblack", **tiff_options)
    tifffile.imwrite("mask.tif", hole.reshape(8, 64, 96) * np.uint8(255), photometric="minisblack")
    run_cli("fill in.tif mask.tif -o out.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), stack)


def test_page_option_fills_only_selected_page(three_pages):
    filled = tifffile.imread(run_fill(f"in.tif {MASK_RECT_OPTION} --page 2"))
    assert (filled != three_pages).any(axis=(1, 2)).tolist() == [False, True, False]


def test_page_option_out_of_range_is_rejected(three_pages):
    assert "from 1 to 3" in run_cli_expecting_error(f"fill in.tif {MASK_RECT_OPTION} --page 0")
