"""A fill of a video changes only the masked samples, and preserves its pixel format, timing and orientation."""

import json
import socket
from pathlib import Path

import av
import numpy as np
import pytest

import inpaintkit
from inpaintkit.io.codecs.video.video_frame import get_planar_format_name, get_plane_arrays

from helpers.cli_runner import run_cli, run_cli_expecting_error
from helpers.comparisons import compute_masked_rmse
from helpers.image_files import load_image, save_image
from helpers.sample_images import corrupt_masked_pixels
from helpers.synthetic_video import create_moving_square_mask
from helpers.video_files import VIDEO, VIDEO_HOLE, VIDEO_RECT_OPTION, decode_frames, decode_rgb, write_video

# FFmpeg's AVFieldOrder.
FIELD_ORDER_UNKNOWN = 0
TOP_FIELD_FIRST = 2
BOTTOM_FIELD_FIRST = 3

MOVING_HOLE = create_moving_square_mask(VIDEO, speed=3)


def convert_to_planes(frame):
    return get_plane_arrays(frame.reformat(format=get_planar_format_name(frame.format)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("codec", "pixel_format", "filename"),
    [
        ("libx264", "yuv420p", "in.mp4"),
        ("mjpeg", "yuvj422p", "in.mov"),
        ("rawvideo", "uyvy422", "in.mov"),
        ("ffv1", "yuv420p10le", "in.mkv"),
        ("ffv1", "gray", "in.mkv"),
    ],
)
def test_video_fill_changes_only_masked_samples(codec, pixel_format, filename):
    write_video(filename, corrupt_masked_pixels(VIDEO, VIDEO_HOLE), codec, pixel_format)
    result = run_cli(f"fill {filename} --mask-rect 19,23,18,18")  # Rows 23 to 40, and columns 19 to 36.
    assert result.stdout.strip() == "in-filled.mkv"
    if codec == "libx264":
        assert "without loss" in result.stderr
    for original, filled in zip(decode_frames(filename), decode_frames("in-filled.mkv"), strict=True):
        assert filled.time == pytest.approx(original.time, abs=1e-3)
        for original_plane, filled_plane in zip(convert_to_planes(original), convert_to_planes(filled), strict=True):
            y_subsampling = VIDEO.shape[1] // original_plane.shape[0]
            x_subsampling = VIDEO.shape[2] // original_plane.shape[1]
            masked_rows = slice(23 // y_subsampling, 40 // y_subsampling + 1)
            masked_columns = slice(19 // x_subsampling, 36 // x_subsampling + 1)
            changed = original_plane != filled_plane
            changed[masked_rows, masked_columns] = False
            assert not changed.any()
    assert compute_masked_rmse(decode_rgb("in-filled.mkv").mean(axis=3), VIDEO.mean(axis=3), VIDEO_HOLE) < 10


# Masks.


@pytest.fixture
def moving_hole_videos():
    """Write truth.mkv, in.mkv and mask.mkv, as lossless RGB, for `MOVING_HOLE`."""
    write_video("truth.mkv", pixel_format="bgr0")
    write_video("in.mkv", corrupt_masked_pixels(VIDEO, MOVING_HOLE), pixel_format="bgr0")
    write_video("mask.mkv", np.stack([MOVING_HOLE * np.uint8(255)] * 3, axis=3), pixel_format="bgr0")


@pytest.mark.usefixtures("moving_hole_videos")
def test_video_mask_fill_command_matches_python_api():
    run_cli("fill in.mkv mask.mkv -o out.mkv")
    # The planes of an RGB video are in the order green, blue, red.
    corrupted_gbr = corrupt_masked_pixels(VIDEO, MOVING_HOLE)[..., [1, 2, 0]]
    expected_gbr = inpaintkit.fill(corrupted_gbr, MOVING_HOLE, axes="TYXC")
    np.testing.assert_array_equal(decode_rgb("out.mkv"), expected_gbr[..., [2, 0, 1]])


@pytest.mark.usefixtures("moving_hole_videos")
def test_video_mask_score_command_reports_mse_of_all_frames():
    run_cli("fill in.mkv mask.mkv -o out.mkv")
    scores = json.loads(run_cli("score truth.mkv out.mkv --mask mask.mkv --json").stdout)
    expected_mse = np.mean(np.square(decode_rgb("out.mkv").astype(float) - VIDEO))
    assert scores["mse"] == pytest.approx(expected_mse)


@pytest.mark.usefixtures("moving_hole_videos")
def test_video_mask_compare_command_writes_sheet():
    run_cli("compare in.mkv mask.mkv --original truth.mkv --method auto --method fmm -o sheet.png")
    assert load_image("sheet.png").shape[1] > 1000


def test_video_mask_with_different_frame_count_is_rejected():
    write_video("in.mkv")
    write_video("mask.mkv", np.zeros_like(VIDEO[:4]))
    assert "the mask has 4 frames but the sequence has 6" in run_cli_expecting_error("fill in.mkv mask.mkv")


@pytest.mark.parametrize("rotation_degrees", [90, 180, -90])
def test_rotated_video_mask_applies_to_displayed_frame(rotation_degrees):
    hole = create_moving_square_mask(VIDEO, top=10, left=6)
    write_video("in.mkv", corrupt_masked_pixels(VIDEO, hole), pixel_format="bgr0", rotation_degrees=rotation_degrees)
    save_image(np.rot90(hole[0], rotation_degrees // 90), "mask.png")
    run_cli("fill in.mkv mask.png -o out.mkv --method fmm")
    changed = (decode_rgb("out.mkv") != decode_rgb("in.mkv")).any(axis=3)
    np.testing.assert_array_equal(changed, hole)
    input_rotation = decode_frames("in.mkv")[0].rotation
    assert input_rotation != 0
    assert decode_frames("out.mkv")[0].rotation == input_rotation


# Color, alpha and interlacing.


@pytest.mark.parametrize("output_name", ["out.mp4", "out.webm"])
def test_lossy_video_output_preserves_colors(output_name):
    frames = np.full_like(VIDEO, [240, 40, 20])
    write_video("in.mkv", frames, pixel_format="bgr0")
    run_cli(f"fill in.mkv {VIDEO_RECT_OPTION} -o {output_name}")
    assert np.abs(decode_rgb(output_name).astype(int) - frames).max() <= 3


def write_transparent_webm(path, codec):
    """Write `VIDEO` with a horizontal ramp as its alpha, and return that T×H×W alpha."""
    alpha = np.broadcast_to(np.linspace(0, 255, VIDEO.shape[2]).astype("u1"), VIDEO_HOLE.shape)
    write_video(path, np.concatenate([VIDEO, alpha[..., None]], axis=3), codec, "yuva420p")
    return alpha


def decode_alpha(path, codec=None):
    """Return the T×H×W alpha of `path`. WebM needs a libvpx `codec`, since the default decoders ignore its alpha."""
    with av.open(path) as container:
        decoder = av.CodecContext.create(codec, "r") if codec else container.streams.video[0].codec_context
        frames = [frame for packet in container.demux(video=0) for frame in decoder.decode(packet)]
        return np.array([get_plane_arrays(frame)[3] for frame in frames], int)


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_mkv_output_preserves_webm_alpha_exactly(codec):
    write_transparent_webm("in.webm", codec)
    run_cli(f"fill in.webm {VIDEO_RECT_OPTION} -o out.mkv")
    np.testing.assert_array_equal(decode_alpha("out.mkv")[~VIDEO_HOLE], decode_alpha("in.webm", codec)[~VIDEO_HOLE])
    assert b"alpha_mode" not in Path("out.mkv").read_bytes().lower()


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_webm_output_preserves_alpha(codec):
    alpha = write_transparent_webm("in.webm", codec)
    run_cli(f"fill in.webm {VIDEO_RECT_OPTION} -o out.webm")
    assert np.abs(decode_alpha("out.webm", "libvpx-vp9") - alpha).mean() < 2


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_mp4_output_rejects_transparency(codec):
    write_transparent_webm("in.webm", codec)
    assert "transparency" in run_cli_expecting_error(f"fill in.webm {VIDEO_RECT_OPTION} -o out.mp4")


def test_mp4_output_accepts_opaque_alpha():
    write_video("in.webm", codec="libvpx", pixel_format="yuva420p")
    run_cli(f"fill in.webm {VIDEO_RECT_OPTION} -o out.mp4")
    assert np.abs(decode_rgb("out.mp4").astype(int) - decode_rgb("in.webm"))[~VIDEO_HOLE].mean() < 3


def test_12_bit_video_with_alpha_is_written_as_16_bit():
    """Older FFV1 decoders do not support 12 bits with alpha."""
    write_video("in.mov", codec="prores_ks", pixel_format="yuva444p10le")
    run_cli(f"fill in.mov {VIDEO_RECT_OPTION} -o out.mkv")
    known = ~VIDEO_HOLE[0]
    for original, filled in zip(decode_frames("in.mov"), decode_frames("out.mkv"), strict=True):
        assert original.format.name == "yuva444p12le"
        assert filled.format.name == "yuva444p16le"
        for original_plane, filled_plane in zip(get_plane_arrays(original), get_plane_arrays(filled), strict=True):
            np.testing.assert_array_equal(original_plane[known], filled_plane[known] >> 4)
        assert get_plane_arrays(filled)[3].min() == 65535


@pytest.mark.slow
@pytest.mark.parametrize(
    ("codec", "pixel_format", "field_order", "height", "output_name"),
    [
        ("png", "rgb24", TOP_FIELD_FIRST, 64, "out.mp4"),
        ("png", "rgb24", BOTTOM_FIELD_FIRST, 64, "out.mov"),
        ("png", "rgb24", BOTTOM_FIELD_FIRST, 62, "out.mp4"),
        ("dvvideo", "yuv411p", BOTTOM_FIELD_FIRST, 480, "out.mp4"),
        ("dvvideo", "yuv411p", BOTTOM_FIELD_FIRST, 480, "out.mkv"),
    ],
)
def test_interlaced_video_preserves_fields(codec, pixel_format, field_order, height, output_name):
    is_dv = codec == "dvvideo"
    width = 720 if is_dv else 96
    frames = np.zeros((2, height, width, 3), "u1")
    frames[:, ::2, :, 0] = 200  # A red top field.
    frames[:, 1::2, :, 2] = 200  # A blue bottom field.
    stream_field_order = FIELD_ORDER_UNKNOWN if is_dv else field_order  # DV stores the order only in its frames.
    write_video("in.mov", frames, codec, pixel_format, field_order=stream_field_order)
    run_cli(f"fill in.mov {VIDEO_RECT_OPTION} --method fmm -o {output_name}")
    with av.open(output_name) as container:
        assert container.streams.video[0].codec_context.field_order == field_order
    for frame in decode_frames(output_name):
        assert frame.interlaced_frame
        cb_plane = get_plane_arrays(frame)[1]
        assert cb_plane[:2, 0].tolist() == pytest.approx([103, 216], abs=10)  # Red and blue have not been mixed.


# Invalid inputs.


@pytest.mark.parametrize("kept_fraction", [0.3, 0.9, 0.99])
@pytest.mark.parametrize("filename", ["in.mkv", "in.mov", "in.mp4", "in.avi"])
def test_truncated_video_is_rejected(filename, kept_fraction):
    container_options = {"movflags": "faststart"} if filename == "in.mp4" else {}
    write_video(filename, codec="mjpeg", pixel_format="yuvj420p", container_options=container_options)
    data = Path(filename).read_bytes()
    Path(filename).write_bytes(data[: int(kept_fraction * len(data))])
    assert "truncated" in run_cli_expecting_error(f"fill {filename} {VIDEO_RECT_OPTION}")


@pytest.mark.parametrize("filename", ["list.m3u8", "list.mp4", "list.ts"])
@pytest.mark.parametrize(
    "template",
    [
        pytest.param("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n", id="hls"),
        pytest.param("ffconcat version 1.0\nfile {url}\n", id="ffconcat"),
    ],
)
def test_playlist_is_rejected_without_connection(filename, template):
    with socket.create_server(("127.0.0.1", 0)) as server:
        _, port = server.getsockname()
        Path(filename).write_text(template.format(url=f"http://127.0.0.1:{port}/a.ts"))
        run_cli_expecting_error(f"fill {filename} {VIDEO_RECT_OPTION} -o out.mkv")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
