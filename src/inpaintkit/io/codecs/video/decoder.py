"""Validate a video file, and decode its frames any number of times."""

import io
import struct
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import av
from av.stream import Disposition

from inpaintkit.errors import InputError
from inpaintkit.io.codecs.video.video_frame import VideoFrame
from inpaintkit.io.formats import detect_format
from inpaintkit.io.orientation import Orientation
from inpaintkit.runtime.threads import get_cpu_count

THUMBNAIL_DISPOSITIONS = Disposition.attached_pic | Disposition.timed_thumbnails
MATROSKA_SEGMENT_ID = b"\x18\x53\x80\x67"  # The element that contains all the data of a Matroska file.
MAX_EBML_ELEMENT_HEADER_BYTES = 12  # The element's ID and its size.
FILE_HEADER_BYTES = 256  # The Segment element starts within this prefix.
Y4M_FRAME_HEADER_BYTES = 6
TRAILING_FRAME_COUNT = 4  # A decoding error in this many last frames is treated as truncation.
DURATION_TOLERANCE_SECONDS = 1.0  # The packets may end this long before the declared duration.
MAX_DECODER_THREAD_COUNT = 8  # Each thread buffers a frame.
# FFmpeg's native VP8 and VP9 decoders ignore the alpha channel, which is coded as a second image.
ALPHA_DECODER_NAMES = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
COLOR_ATTRIBUTES = ("color_range", "colorspace", "color_primaries", "color_trc", "chroma_sample_location")


class VideoFile:
    """A file with exactly one video stream. The constructor rejects a file that is detectably truncated."""

    def __init__(self, file: BinaryIO | Path) -> None:
        self._file = file
        with self.open_container() as (container, stream):
            context = stream.cctx
            matrix_bytes = context.coded_side_data.get("display_matrix")
            self.display_matrix = list(struct.unpack("=9i", matrix_bytes)) if matrix_bytes else None
            self.pixels_per_frame = context.width * context.height
            self.is_lossy = bool(context.codec.lossy)
            # The packet count nearly always equals the frame count, and needs no decoding.
            self.estimated_frame_count = _count_and_validate_packets(container, stream)

    @contextmanager
    def open_container(self, **demuxer_options: str) -> Iterator[tuple[Any, Any]]:
        """Open the file with FFmpeg's `demuxer_options`, and yield the PyAV container and its video stream."""
        with ExitStack() as stack:
            file = stack.enter_context(self._file.open("rb")) if isinstance(self._file, Path) else self._file
            file_size = file.seek(0, io.SEEK_END)
            file.seek(0)
            header = file.read(FILE_HEADER_BYTES)
            file.seek(0)
            # With an explicit demuxer and no allowed protocol, a file cannot make FFmpeg open another file or a URL.
            demuxer = detect_format(header, Path(getattr(file, "name", ""))).demuxer
            options = demuxer_options | {"protocol_whitelist": "none"}
            with _translate_ffmpeg_errors():
                container = stack.enter_context(av.open(file, "r", demuxer, options))
            expected_size = max(_parse_declared_size(header), _get_indexed_size(container))
            if file_size < expected_size:
                raise _create_damage_error(f"{file_size} bytes, expected at least {expected_size}")
            yield container, _select_video_stream(container)

    def iter_frames(self) -> Generator[VideoFrame, None, None]:
        """Open the file, and yield its decoded frames."""
        with self.open_container() as (container, stream):
            yield from self.iter_frames_and_packets(container, stream, [])

    def iter_frames_and_packets(
        self, container: Any, video_stream: Any, packet_streams: list[Any]
    ) -> Generator[Any, None, None]:
        """Yield each `VideoFrame` of `video_stream`, interleaved with the undecoded packets of `packet_streams`."""
        alpha_decoder = _create_alpha_decoder(video_stream)
        decoder = alpha_decoder or video_stream.cctx
        decoder.thread_type = "AUTO"
        decoder.thread_count = min(get_cpu_count(), MAX_DECODER_THREAD_COUNT)
        orientation = Orientation.from_display_matrix(self.display_matrix)
        recent_error_flags = deque[bool](maxlen=TRAILING_FRAME_COUNT)
        first_layout = None
        with _translate_ffmpeg_errors():
            for packet in container.demux(video_stream, *packet_streams):
                if packet.stream.index != video_stream.index:
                    if packet.size:
                        yield packet
                    continue
                for av_frame in decoder.decode(packet):
                    if alpha_decoder and av_frame.format.name == "yuv420p":  # An opaque frame may omit its alpha.
                        av_frame = av_frame.reformat(format="yuva420p")
                    layout = f"{av_frame.width}×{av_frame.height} {av_frame.format.name}"
                    first_layout = first_layout or layout
                    if layout != first_layout:
                        raise InputError(
                            f"the frames change in size or pixel format, from {first_layout} to {layout}; "
                            "split the video there, or convert it"
                        )
                    recent_error_flags.append(bool(av_frame.is_corrupt or av_frame.decode_error_flags))
                    yield VideoFrame(av_frame, orientation)
        if not recent_error_flags:
            raise _create_damage_error("no frames")
        if any(recent_error_flags):
            raise _create_damage_error(f"decoding errors in the last {len(recent_error_flags)} frames")


def _select_video_stream(container: Any) -> Any:
    """Return the only video stream of `container` that is neither cover art nor thumbnails."""
    streams = [stream for stream in container.streams.video if not stream.disposition & THUMBNAIL_DISPOSITIONS]
    if len(streams) != 1:
        raise InputError(f"found {len(streams)} video streams; give a file with exactly one")
    stream = streams[0]
    if not stream.cctx or not stream.cctx.format:
        raise _create_damage_error(f"video stream {stream.index} cannot be decoded")
    return stream


def _create_alpha_decoder(stream: Any) -> Any:
    """Return a decoder that outputs the alpha channel of the VP8 or VP9 `stream`, or None if it has no such channel."""
    decoder_name = ALPHA_DECODER_NAMES.get(stream.cctx.codec.canonical_name)
    if not decoder_name:
        return None
    if not any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items()):
        return None
    decoder = av.CodecContext.create(decoder_name, "r")
    for attribute in COLOR_ATTRIBUTES:
        setattr(decoder, attribute, getattr(stream.cctx, attribute))
    return decoder


def _count_and_validate_packets(container: Any, video_stream: Any) -> int:
    """Return the number of displayed packets of `video_stream`. Raise InputError if the packets end prematurely."""
    packet_count = 0
    end_seconds = 0.0
    end_offset = 0
    with _translate_ffmpeg_errors():
        for packet in container.demux():
            if packet.stream.index == video_stream.index and packet.size > 0 and not packet.is_discard:
                packet_count += 1
            end_offset = max(end_offset, (packet.pos or 0) + packet.size)
            if packet.pts is not None:
                end_seconds = max(end_seconds, float((packet.pts + (packet.duration or 0)) * packet.time_base))
    _check_duration(container, end_seconds)
    # The Y4M demuxer does not report an incomplete last frame.
    if container.format.name == "yuv4mpegpipe" and end_offset + Y4M_FRAME_HEADER_BYTES < container.size:
        raise _create_damage_error(f"incomplete frame at byte {end_offset}")
    return packet_count


def _check_duration(container: Any, end_seconds: float) -> None:
    """Raise InputError if the packets end at `end_seconds`, well before the duration that `container` declares."""
    if container.format.name.startswith(("mov", "matroska", "avi")):
        return  # These are validated by their size in bytes, which is exact.
    if not container.duration or container.duration_estimation_method != "stream":
        return
    declared_seconds = container.duration / av.time_base
    if end_seconds + DURATION_TOLERANCE_SECONDS < declared_seconds:
        raise _create_damage_error(f"{end_seconds:.1f} s long, expected {declared_seconds:.1f} s")


def _get_indexed_size(container: Any) -> int:
    """Return the minimum file size in bytes that the packet index of `container` implies."""
    end_offsets = (entry.pos + entry.size for stream in container.streams for entry in stream.index_entries)
    return int(max(end_offsets, default=0))


def _parse_declared_size(header: bytes) -> int:
    """Return the minimum file size in bytes that an AVI or Matroska `header` declares, or 0 if it declares none.

    A file that was written as a stream has all bits of its size field set, which means unknown.
    """
    if header.startswith(b"RIFF"):
        return (int.from_bytes(header[4:8], "little") + 1) % 2**32
    segment_offset = header.find(MATROSKA_SEGMENT_ID)
    if not 0 < segment_offset < len(header) - MAX_EBML_ELEMENT_HEADER_BYTES:
        return 0
    # The size is an EBML variable-length integer: the position of its first set bit gives its length.
    field_offset = segment_offset + len(MATROSKA_SEGMENT_ID)
    field_length = 9 - header[field_offset].bit_length()
    data_offset = field_offset + field_length
    value_mask = (1 << 7 * field_length) - 1
    segment_size = int.from_bytes(header[field_offset:data_offset]) & value_mask
    return 0 if segment_size == value_mask else data_offset + segment_size


@contextmanager
def _translate_ffmpeg_errors() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise _create_damage_error(error.strerror) from error


def _create_damage_error(cause: str | None) -> InputError:
    return InputError(f"the video is truncated, damaged or unsupported ({cause}); get a complete copy")
