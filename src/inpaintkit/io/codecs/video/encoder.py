"""Transcode a video with modified frames, and preserve its other streams, timestamps and metadata."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.codec.context import Flags

from inpaintkit.errors import InputError
from inpaintkit.io import formats
from inpaintkit.io.codecs.video.decoder import COLOR_ATTRIBUTES, VideoFile
from inpaintkit.io.codecs.video.interlace import (
    FIELD_ORDER_CODES,
    FIELD_ORDER_NAMES,
    convert_to_interlaced,
    detect_field_order,
)
from inpaintkit.io.codecs.video.stream_copy import Track, create_track
from inpaintkit.io.codecs.video.video_frame import VideoFrame, get_bit_depth, get_planar_format_name, has_alpha
from inpaintkit.io.formats import Format
from inpaintkit.runtime.threads import get_cpu_count

log = logging.getLogger("inpaintkit")


class EncoderConfig(NamedTuple):
    """FFmpeg's names of the muxer and the video encoder for one output format, and the encoder's options."""

    muxer: str
    codec: str
    options: dict[str, str]


X264_OPTIONS = {"crf": "16", "preset": "medium", "rc-lookahead": "10"}  # The default of 40 frames uses much memory.
ENCODERS = {
    formats.MATROSKA: EncoderConfig("matroska", "ffv1", {"level": "3", "g": "1"}),
    formats.MP4: EncoderConfig("mp4", "libx264", X264_OPTIONS),
    formats.QUICKTIME: EncoderConfig("mov", "libx264", X264_OPTIONS),
    formats.WEBM: EncoderConfig("webm", "libvpx-vp9", {"crf": "18", "b": "0", "cpu-used": "3", "row-mt": "1"}),
}
MAX_ENCODER_THREAD_COUNT = 16
DEFAULT_FRAMES_PER_SECOND = 25
FFV1_SLICE_COUNT = "16"  # FFV1 uses at most one thread per slice.
MIN_SLICED_FRAME_PIXELS = 500_000  # The overhead of that many slices is too high for a smaller frame.
MIN_FFV1_LEVEL_3_SIZE = 16  # A frame with fewer rows or columns is encoded at level 1, which has no slices.
# FFV1 gained these pixel formats recently, so FFmpeg 5 and the players built on it cannot decode them.
INCOMPATIBLE_PIXEL_FORMATS = {"yuva422p12le", "yuva444p12le", "gray14le", "gbrap14le"}
UNWRITABLE_SIDE_DATA = {
    "mastering_display_metadata": "HDR mastering levels",
    "dovi_conf": "Dolby Vision data",
    "spherical": "360° tag",
    "stereo_3d": "stereo tag",
}
COLORSPACE_BT709 = 1
COLOR_RANGE_LIMITED = 1
COLOR_RANGE_FULL = 2
FRAME_TYPE_UNSPECIFIED = 0  # Lets the encoder choose between I, P and B frames.
# These tags describe the source's encoding. The name of a Matroska statistics tag may end in a language code.
STALE_TAG_PATTERN = re.compile(
    r"(?i)(encoder|duration|bps|alpha_mode|number_of_\w+|_statistics_\w+|m\w+_(brand|version)|compatible_brands)"
    r"(-\w+)?"
)
STANDARD_MP4_TAGS = {
    "album",
    "album_artist",
    "artist",
    "comment",
    "composer",
    "copyright",
    "creation_time",
    "date",
    "description",
    "genre",
    "location",
    "location-eng",
    "title",
}


class VideoTranscoder:
    """Connects an input container to an output container.

    `items` yields each `VideoFrame` of the input, interleaved with its audio and subtitle packets. The caller may
    modify the frames, and passes all items to `write_item` in the same order.
    """

    def __init__(
        self, video: VideoFile, input_container: Any, input_stream: Any, output_container: Any, format: Format
    ) -> None:
        self._output_container = output_container
        self._format = format
        self._output_stream = _add_video_stream(video, input_stream, output_container, format)
        self._tracks: dict[int, Track] = {}  # By the index of the input stream.
        for stream in input_container.streams:
            if track := create_track(video, stream, output_container, format):
                _copy_stream_metadata(stream, track.output_stream)
                self._tracks[stream.index] = track
        self._time_base = input_stream.time_base
        self._last_pts = -math.inf
        self._frame_duration = round(1 / (self._time_base * self._output_stream.cctx.framerate)) or 1
        packet_streams = [input_container.streams[index] for index in self._tracks]
        self.items = video.iter_frames_and_packets(input_container, input_stream, packet_streams)

    def write_item(self, item: Any) -> None:
        """Write `item`, which is a frame or a packet from `items`, to the output container."""
        if isinstance(item, VideoFrame):
            self._write_frame(item)
        else:
            self._output_container.mux(self._tracks[item.stream.index].convert_packet(item))

    def flush_encoders(self) -> None:
        """Write the packets that the video encoder and the audio encoders still buffer."""
        self._output_container.mux(self._output_stream.encode())
        for track in self._tracks.values():
            self._output_container.mux(track.flush_packets())

    def _write_frame(self, frame: VideoFrame) -> None:
        output_context = self._output_stream.cctx
        if not has_alpha(output_context.format) and frame.is_transparent:
            raise InputError(f"{self._format.name} cannot hold the video's transparency; write a .mkv or .webm")
        pts = self._advance_pts(frame.av_frame.best_effort_timestamp)
        av_frame = _convert_for_encoder(frame, output_context)
        av_frame.pts = pts
        av_frame.time_base = self._time_base
        av_frame.pict_type = FRAME_TYPE_UNSPECIFIED
        self._output_container.mux(self._output_stream.encode(av_frame))

    def _advance_pts(self, input_pts: int | None) -> float:
        """Return the next timestamp of a strictly increasing series. Some files omit `input_pts`, or repeat it."""
        if input_pts is None:
            self._last_pts = max(self._last_pts + self._frame_duration, 0)
        else:
            self._last_pts = max(input_pts, self._last_pts + 1)
        return self._last_pts


@contextmanager
def open_transcoder(video: VideoFile, path: Path, format: Format) -> Iterator[VideoTranscoder]:
    """Yield a transcoder from `video` to a new file at `path` in `format`. Finalize the file if the block succeeds."""
    with video.open_container() as (input_container, input_stream):
        tags = _drop_stale_tags(input_container.metadata)
        has_custom_tags = any(name.lower() not in STANDARD_MP4_TAGS for name in tags)
        muxer_options = {}
        if has_custom_tags and format in (formats.MP4, formats.QUICKTIME):
            muxer_options["movflags"] = "+use_metadata_tags"
        try:
            with av.open(path, "w", ENCODERS[format].muxer, container_options=muxer_options) as output_container:
                output_container.metadata.update(tags)
                output_container.set_chapters(input_container.chapters())
                transcoder = VideoTranscoder(video, input_container, input_stream, output_container, format)
                with closing(transcoder.items):
                    yield transcoder
                transcoder.flush_encoders()
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise InputError(f"{format.name} cannot hold the video ({error.strerror}); write a .mkv or .mov") from error


def _add_video_stream(video: VideoFile, input_stream: Any, output_container: Any, format: Format) -> Any:
    """Add a stream to `output_container` that encodes the frames of `input_stream` for `format`, and return it."""
    config = ENCODERS[format]
    input_context = input_stream.cctx
    with closing(video.iter_frames()) as frames:
        first_frame = next(frames).av_frame  # The header may declare neither alpha nor interlacing.
    field_order = detect_field_order(first_frame, input_context)
    # H.264 flags frames as interlaced only if it codes them as such, which requires two fields of equal height.
    is_interlaced_coding = config.codec == "libx264" and field_order is not None and input_context.height % 2 == 0
    options = _build_encoder_options(config, input_context, field_order if is_interlaced_coding else None)
    frame_rate = input_stream.guessed_rate or input_stream.average_rate or DEFAULT_FRAMES_PER_SECOND

    output_stream = output_container.add_stream(config.codec, frame_rate, options)
    output_context = output_stream.cctx
    output_context.width = input_context.width
    output_context.height = input_context.height
    output_context.pix_fmt = _select_pixel_format(first_frame, output_context.codec, format, is_interlaced_coding)
    if is_interlaced_coding:
        output_context.flags |= Flags.interlaced_dct
    output_context.time_base = input_stream.time_base
    output_stream.time_base = input_stream.time_base
    output_context.thread_type = "SLICE" if config.codec == "ffv1" else "AUTO"
    output_context.thread_count = min(get_cpu_count(), MAX_ENCODER_THREAD_COUNT)

    _copy_color_attributes(input_context, output_context)
    output_context.field_order = input_context.field_order
    if field_order and FIELD_ORDER_NAMES.get(input_context.field_order) != field_order:
        output_context.field_order = FIELD_ORDER_CODES[field_order]
    if input_stream.sample_aspect_ratio:
        output_context.sample_aspect_ratio = input_stream.sample_aspect_ratio
    output_stream.set_display_matrix(video.display_matrix)
    _log_unwritable_side_data(input_context)
    _copy_stream_metadata(input_stream, output_stream)
    return output_stream


def _build_encoder_options(config: EncoderConfig, input_context: Any, coded_field_order: str | None) -> dict[str, str]:
    """Adapt `config.options` to the frame size, and to `coded_field_order`, which is None for progressive coding."""
    if coded_field_order:  # If x264 has to infer the field order from the frames, it flags the first ten wrongly.
        return config.options | {"x264-params": f"{coded_field_order}=1"}
    if config.codec == "ffv1":
        if input_context.width * input_context.height >= MIN_SLICED_FRAME_PIXELS:
            return config.options | {"slices": FFV1_SLICE_COUNT}
        if min(input_context.width, input_context.height) < MIN_FFV1_LEVEL_3_SIZE:
            return config.options | {"level": "1"}
    return config.options


def _select_pixel_format(av_frame: Any, codec: Any, format: Format, is_interlaced_coding: bool) -> str:
    """Return the name of the pixel format of `av_frame` if `codec` supports it, else that of the closest one."""
    supported_names = {pixel_format.name for pixel_format in codec.video_formats} - INCOMPATIBLE_PIXEL_FORMATS
    if not format.is_lossy:
        return _select_lossless_pixel_format(av_frame.format, supported_names)
    if has_alpha(av_frame.format) and format is formats.WEBM:
        return "yuva420p"
    depth_suffix = "10le" if get_bit_depth(av_frame.format) > 8 else ""
    if av_frame.width % 2 or av_frame.height % 2:
        return f"yuv444p{depth_suffix}"
    name = av_frame.format.name.replace("yuvj", "yuv").replace("yuva", "yuv")
    if name not in supported_names or not name.startswith("yuv"):
        name = f"yuv420p{depth_suffix}"
    if is_interlaced_coding and av_frame.height % 4:  # Each field has an odd height, as with NTSC's 486 rows.
        return name.replace("420", "422")
    return name


def _select_lossless_pixel_format(pixel_format: Any, supported_names: set[str]) -> str:
    """Return the narrowest of `supported_names` that represents the planar `pixel_format`, or else 16-bit YUVA."""
    name = pixel_format.name.replace("yuvj", "yuv")
    candidates = [name, re.sub(r"\d+le", "16le", name)]
    if name.startswith("gbr") and get_bit_depth(pixel_format) == 8:
        packed_name = "bgra" if has_alpha(pixel_format) else "bgr0"
        candidates.insert(0, packed_name)
    return next((candidate for candidate in candidates if candidate in supported_names), "yuva444p16le")


def _convert_for_encoder(frame: VideoFrame, output_context: Any) -> Any:
    """Return `frame` as a PyAV frame with the pixel format and the interlacing flags of `output_context`."""
    av_frame = frame.av_frame
    input_name = av_frame.format.name
    if input_name.startswith("yuvj"):  # FFmpeg's conversion would compress the full range to the limited range.
        input_name = input_name.replace("yuvj", "yuv")
        av_frame = frame.cast_pixel_format(input_name)
    is_interlaced_coding = bool(output_context.flags & Flags.interlaced_dct)
    target_name = output_context.pix_fmt
    if is_interlaced_coding and "420" not in input_name:
        # Adjacent rows belong to different fields, so vertical subsampling is left to `convert_to_interlaced`.
        target_name = target_name.replace("420", "422")
    if av_frame.format.is_rgb and not output_context.format.is_rgb:
        av_frame = av_frame.reformat(format=target_name, dst_colorspace="ITU709", dst_color_range=COLOR_RANGE_LIMITED)
    elif input_name != target_name:
        av_frame = av_frame.reformat(format=target_name)
    if is_interlaced_coding:
        return convert_to_interlaced(av_frame, FIELD_ORDER_NAMES[output_context.field_order], output_context.pix_fmt)
    return av_frame


def _copy_color_attributes(input_context: Any, output_context: Any) -> None:
    """Copy the color description to `output_context`, adjusted for the conversions of `_convert_for_encoder`."""
    for attribute in COLOR_ATTRIBUTES:
        setattr(output_context, attribute, getattr(input_context, attribute))
    if get_planar_format_name(input_context.format).startswith("gbr") and not output_context.format.is_rgb:
        output_context.colorspace = COLORSPACE_BT709
        output_context.color_range = COLOR_RANGE_LIMITED
    elif input_context.format.name.startswith("yuvj"):
        output_context.color_range = COLOR_RANGE_FULL


def _log_unwritable_side_data(input_context: Any) -> None:
    labels = [label for name, label in UNWRITABLE_SIDE_DATA.items() if name in input_context.coded_side_data]
    if labels:
        log.info("the output lacks the source's %s, which PyAV cannot write", " and ".join(labels))


def _copy_stream_metadata(input_stream: Any, output_stream: Any) -> None:
    output_stream.metadata.clear()
    output_stream.metadata.update(_drop_stale_tags(input_stream.metadata))
    output_stream.disposition = input_stream.disposition


def _drop_stale_tags(tags: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in tags.items() if not STALE_TAG_PATTERN.fullmatch(name)}
