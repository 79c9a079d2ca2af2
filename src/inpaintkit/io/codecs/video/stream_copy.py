"""Remux the audio and subtitle streams of a video, restricted to what a player presents.

A video that was trimmed without re-encoding still contains the removed content, hidden by an edit list. That content
must not reach the output.
"""

import logging
import math
from bisect import bisect_right
from itertools import pairwise
from typing import Any

import av

from inpaintkit.errors import InputError
from inpaintkit.io import formats
from inpaintkit.io.codecs.video.decoder import VideoFile
from inpaintkit.io.formats import Format

log = logging.getLogger("inpaintkit")

MAX_PRIMING_SAMPLE_COUNT = 2112  # The delay of Apple's AAC encoder. That of the other common encoders is shorter.
PCM_CODECS = {"u8": "pcm_u8", "s16": "pcm_s16le", "s32": "pcm_s32le", "flt": "pcm_f32le"}  # By sample format.
LOSSY_AUDIO_CODECS = {formats.MP4: "aac", formats.WEBM: "libopus"}
BITS_PER_SECOND_PER_CHANNEL = 128_000
OPUS_SAMPLE_RATE_HZ = 48_000
MOV_TEXT_LENGTH_BYTES = 2


class Track:
    """An output stream that receives the packets of `input_stream` without re-encoding."""

    def __init__(self, input_stream: Any, output_container: Any, format: Format) -> None:
        self.output_stream = self._add_output_stream(input_stream, output_container, format)
        self._end_pts = _get_end_pts(input_stream)

    def convert_packet(self, packet: Any) -> list[Any]:
        """Return the output packets for one input `packet`, which may be modified."""
        if packet.pts is not None and packet.pts < self._end_pts < packet.pts + (packet.duration or 0):
            packet.duration = self._end_pts - packet.pts
        packet.stream = self.output_stream
        return [packet]

    def flush_packets(self) -> list[Any]:
        """Return the output packets that are still buffered at the end of the input."""
        return []

    def _add_output_stream(self, input_stream: Any, output_container: Any, format: Format) -> Any:
        try:
            output_stream = output_container.add_stream_from_template(input_stream, opaque=True)
        except ValueError as error:
            stream_label = f"{_get_codec_name(input_stream)} {input_stream.type} stream"
            raise InputError(f"{format.name} cannot hold the {stream_label}; write a .mkv or .mov") from error
        output_stream.time_base = input_stream.time_base
        return output_stream


class SubtitleTrack(Track):
    """Subtitles, with each cue clipped to the interval that the edit list presents."""

    def __init__(self, input_stream: Any, output_container: Any, format: Format, video: VideoFile) -> None:
        super().__init__(input_stream, output_container, format)
        is_trimmed = any(entry.is_discard for entry in input_stream.index_entries)
        self._cue_intervals = _find_cue_intervals(input_stream, video) if is_trimmed else None

    def convert_packet(self, packet: Any) -> list[Any]:
        """Return the cue in `packet` with its presented timing, or no packet if the cue is hidden."""
        if self._cue_intervals is not None:
            start_pts, end_pts = self._cue_intervals.get((packet.pos, packet.is_discard), (0, 0))
            start_pts = max(start_pts, 0)
            end_pts = min(end_pts, self._end_pts)
            if end_pts <= start_pts:
                return []
            packet = _copy_packet(packet, bytes(packet))  # The copy has no discard flag.
            packet.pts = start_pts
            packet.dts = start_pts
            if end_pts < math.inf:
                packet.duration = end_pts - start_pts
        return super().convert_packet(packet)


class SubRipTrack(SubtitleTrack):
    """MP4's mov_text subtitles, converted to Matroska's SubRip.

    A mov_text packet is the same text after a length prefix. Empty packets fill the gaps between the cues.
    """

    def convert_packet(self, packet: Any) -> list[Any]:
        """Return the cue in `packet` without its length prefix, or no packet if the cue is empty or hidden."""
        output_packets = []
        for cue_packet in super().convert_packet(packet):
            payload = bytes(cue_packet)
            text_length = int.from_bytes(payload[:MOV_TEXT_LENGTH_BYTES])
            if text_length:
                text = payload[MOV_TEXT_LENGTH_BYTES : MOV_TEXT_LENGTH_BYTES + text_length]
                output_packets.append(_copy_packet(cue_packet, text))
        return output_packets

    def _add_output_stream(self, input_stream: Any, output_container: Any, format: Format) -> Any:
        output_stream = output_container.add_mux_stream("subrip")
        output_stream.time_base = input_stream.time_base
        return output_stream


class TrimmedAudioTrack(Track):
    """Audio that is re-encoded, because a cut falls inside a packet and each packet depends on its predecessors."""

    def __init__(self, input_stream: Any, output_container: Any, format: Format) -> None:
        super().__init__(input_stream, output_container, format)
        has_complete_index = self._end_pts < math.inf  # Only MP4's index lists every packet.
        index_entries = input_stream.index_entries if has_complete_index else ()
        self._packet_start_pts = [entry.timestamp for entry in index_entries if not entry.is_discard]

    def convert_packet(self, packet: Any) -> list[Any]:
        """Decode `packet`, encode its presented samples, and return the packets that the encoder emits."""
        output_packets = []
        for frame in packet.decode():
            output_packets += self.output_stream.encode(self._trim_frame(frame))
        return output_packets

    def flush_packets(self) -> list[Any]:
        """Return the packets that the encoder still buffers."""
        return list(self.output_stream.encode())

    def _trim_frame(self, frame: Any) -> Any:
        """Return the audio `frame` without the samples after the start of the next packet, or the end of the track."""
        start_pts = frame.pts
        time_base = frame.time_base
        next_index = bisect_right(self._packet_start_pts, start_pts)
        end_pts = self._packet_start_pts[next_index] if next_index < len(self._packet_start_pts) else self._end_pts
        max_sample_count = (end_pts - start_pts) * float(time_base) * frame.sample_rate
        sample_count = round(max_sample_count) if 1 <= max_sample_count < frame.samples else frame.samples
        frame.pts = None  # The FIFO rejects a first frame with a timestamp other than 0.
        fifo = av.AudioFifo()
        fifo.write(frame)
        trimmed_frame: Any = fifo.read(sample_count)
        trimmed_frame.pts = start_pts
        trimmed_frame.time_base = time_base
        return trimmed_frame

    def _add_output_stream(self, input_stream: Any, output_container: Any, format: Format) -> Any:
        input_context = input_stream.cctx
        is_lossy = format in LOSSY_AUDIO_CODECS
        codec = LOSSY_AUDIO_CODECS.get(format) or PCM_CODECS.get(input_context.format.packed.name, "pcm_f64le")
        layout = input_context.layout
        if is_lossy and layout.name.endswith("channels"):  # A lossy encoder requires speaker positions.
            layout = f"{input_context.channels}c"
        sample_rate = OPUS_SAMPLE_RATE_HZ if codec == "libopus" else input_context.sample_rate
        output_stream = output_container.add_stream(codec, sample_rate, layout=layout)
        if is_lossy:
            output_stream.cctx.bit_rate = BITS_PER_SECOND_PER_CHANNEL * input_context.channels
            log.info("the audio is re-encoded with %s to omit the trimmed samples; a .mkv stores it losslessly", codec)
        return output_stream


def create_track(video: VideoFile, input_stream: Any, output_container: Any, format: Format) -> Track | None:
    """Add the counterpart of `input_stream` to `output_container`, and return the track that converts its packets.

    Return None for a video stream, for an attachment, which has no packets, and for a stream that is dropped.
    """
    if input_stream.type == "audio":
        track_class = TrimmedAudioTrack if _is_trimmed_audio(input_stream) else Track
        return track_class(input_stream, output_container, format)
    if input_stream.type == "video":
        return None
    codec_name = _get_codec_name(input_stream)
    if input_stream.type == "subtitle":
        subtitle_class = SubRipTrack if codec_name == "mov_text" and format is formats.MATROSKA else SubtitleTrack
        return subtitle_class(input_stream, output_container, format, video)
    if input_stream.type == "attachment" and format is formats.MATROSKA:
        output_container.add_stream_from_template(input_stream)
        return None
    # A timecode stream is preserved as a tag, and a bin_data stream as chapters.
    if "timecode" not in input_stream.metadata and codec_name != "bin_data":
        log.info("%s cannot hold the %s stream %s, so it is dropped", format.name, input_stream.type, codec_name or "")
    return None


def _is_trimmed_audio(stream: Any) -> bool:
    """Return whether `stream` hides more samples than an encoder's priming.

    Samples after the last cut do not count, because FFmpeg does not read them.
    """
    if not stream.cctx:
        return False
    max_padding = MAX_PRIMING_SAMPLE_COUNT if stream.cctx.codec.lossy else 0
    return _has_interior_cut(stream) or bool(stream.cctx.initial_padding > max_padding)


def _has_interior_cut(stream: Any) -> bool:
    """Return whether a discarded packet follows a presented one in `stream`."""
    return any(entry.is_discard and not previous.is_discard for previous, entry in pairwise(stream.index_entries))


def _get_end_pts(stream: Any) -> Any:
    """Return the end of the presentation of an MP4 `stream` in its time base, or infinity for other containers."""
    container = stream.container
    if not (container.format.name.startswith("mov") and stream.duration and container.duration):
        return math.inf
    container_duration = math.ceil(container.duration / av.time_base / float(stream.time_base))
    return max(stream.start_time or 0, 0) + min(stream.duration, container_duration)


def _find_cue_intervals(stream: Any, video: VideoFile) -> dict[tuple[int, bool], tuple[float, float]]:
    """Return the start and end times of each cue of the trimmed subtitle `stream`, by file offset and discard flag.

    FFmpeg discards the cue that contains a cut, and shifts the later cues earlier. With `advanced_editlist` off, it
    preserves their timestamps, but applies only the first edit.
    """
    entries = [(entry.pos, entry.is_discard, entry.timestamp) for entry in stream.index_entries]
    with video.open_container(advanced_editlist="0") as (container, _):
        unshifted_pts = {entry.pos: entry.timestamp for entry in container.streams[stream.index].index_entries}
    offsets = [offset for offset, _, _ in entries]
    is_contiguous = offsets == [offset for offset in unshifted_pts if offsets[0] <= offset <= offsets[-1]]
    if is_contiguous and not _has_interior_cut(stream):
        start_pts = {(offset, is_discard): unshifted_pts[offset] for offset, is_discard, _ in entries}
    else:
        start_pts = {(offset, False): pts for offset, is_discard, pts in entries if not is_discard}
    intervals = pairwise([*start_pts.values(), math.inf])
    return dict(zip(start_pts, intervals, strict=True))


def _copy_packet(packet: Any, payload: bytes) -> Any:
    """Return a new packet that contains `payload`, with the stream, timing and keyframe flag of `packet`."""
    result = av.Packet(payload)
    for attribute in ("stream", "pts", "dts", "duration", "time_base", "is_keyframe"):
        setattr(result, attribute, getattr(packet, attribute))
    return result


def _get_codec_name(stream: Any) -> Any:
    return stream.cctx.codec.canonical_name if stream.cctx else stream.name
