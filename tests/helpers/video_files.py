"""Read and write video files with PyAV, independently of the package's codecs."""

from fractions import Fraction

import av
import numpy as np

from helpers.synthetic_video import create_moving_square_mask, create_panning_video

VIDEO = create_panning_video(frame_count=6, speed=4)
VIDEO_HOLE = create_moving_square_mask(VIDEO)
VIDEO_RECT_OPTION = "--mask-rect 20,24,16,16"  # The same pixels as `VIDEO_HOLE`.
FRAME_RATE = 25
TIMESTAMPS_MS = [0, 40, 80, 200, 230, 400]  # A variable frame rate.
MILLISECOND = Fraction(1, 1000)


def write_video(path, frames=VIDEO, codec="ffv1", pixel_format="yuv420p", *, container_options=None, **stream_options):
    """Write T×H×W×3 or T×H×W×4 `frames`. `stream_options` are passed to `add_video_stream`."""
    with av.open(path, "w", container_options=container_options or {}) as container:
        stream = add_video_stream(container, frames, codec, pixel_format, **stream_options)
        encode_frames(container, stream, frames)


def add_video_stream(container, frames, codec="ffv1", pixel_format="yuv420p", rotation_degrees=0, field_order=0):
    """Add a video stream of the size of `frames` to `container`, and return it."""
    height, width = frames.shape[1:3]
    stream = container.add_stream(codec, FRAME_RATE, width=width, height=height, pix_fmt=pixel_format)
    stream.time_base = MILLISECOND
    stream.codec_context.time_base = MILLISECOND
    if codec == "libvpx":
        stream.codec_context.options = {"auto-alt-ref": "0"}  # VP8 requires this to encode alpha.
    stream.set_display_rotation(rotation_degrees)
    stream.codec_context.field_order = field_order
    return stream


def encode_frames(container, stream, frames):
    """Encode RGB or RGBA `frames` at `TIMESTAMPS_MS`, and flush the encoder of `stream`."""
    source_format = "rgba" if frames.shape[3] == 4 else "rgb24"
    for timestamp_ms, pixels in zip(TIMESTAMPS_MS, frames, strict=False):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), source_format)
        frame.pts = timestamp_ms
        frame.time_base = MILLISECOND
        container.mux(stream.encode(frame))
    container.mux(stream.encode())


def decode_frames(path):
    """Return the `av.VideoFrame`s of the first video stream of `path`."""
    with av.open(path) as container:
        return list(container.decode(video=0))


def decode_rgb(path):
    """Return the first video stream of `path` as a T×H×W×3 uint8 array."""
    return np.array([frame.to_ndarray(format="rgb24") for frame in decode_frames(path)])
