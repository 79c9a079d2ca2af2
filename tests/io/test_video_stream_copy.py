"""A video's audio, subtitles and tags are copied in sync, without the ranges that an edit list excludes."""

import struct
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pytest

from helpers.cli_runner import run_cli, run_cli_expecting_error
from helpers.image_files import save_image
from helpers.video_files import (
    FRAME_RATE,
    MILLISECOND,
    VIDEO,
    VIDEO_RECT_OPTION,
    add_video_stream,
    decode_frames,
    decode_rgb,
    encode_frames,
)

SAMPLE_RATE_HZ = 48000
CLIP_DURATION_SECONDS = 2
MOVIE_TIMESCALE = 1000  # Ticks per second.
ELST_ENTRY_SIZE_BYTES = 12
NORMAL_PLAYBACK_RATE = 1 << 16  # 1.0 in 16.16 fixed point.
BT709 = 1  # FFmpeg's code for these primaries, transfer function and matrix.


class Edit(NamedTuple):
    """An entry of an MP4 edit list: a range of the media that is played."""

    start_seconds: float
    duration_seconds: float


def create_subtitle_packet(stream, payload, start_ms, duration_ms):
    packet = av.Packet(payload)
    packet.stream = stream
    packet.time_base = MILLISECOND
    packet.pts = start_ms
    packet.dts = start_ms
    packet.duration = duration_ms
    return packet


def encode_audio(stream, samples, sample_format, sample_rate):
    """Return all packets of `stream` for the mono float32 `samples`."""
    frame = av.AudioFrame.from_ndarray(samples[None], sample_format, "mono")
    frame.sample_rate = sample_rate
    frame.pts = 0
    return [*stream.encode(frame), *stream.encode()]


def write_video_with_extra_streams(path):
    """Write `VIDEO` with color tags, a title, audio, a subtitle and cover art."""
    save_image(VIDEO[0], "cover.png")
    with av.open(path, "w") as container:
        container.metadata["title"] = "Café"
        video_stream = add_video_stream(container, VIDEO)
        video_stream.codec_context.color_primaries = BT709
        video_stream.codec_context.color_trc = BT709
        video_stream.codec_context.colorspace = BT709
        video_stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        audio_stream = container.add_stream("aac", 8000, layout="mono")
        audio_stream.metadata["language"] = "fra"
        subtitle_stream = container.add_mux_stream("subrip")
        container.add_attachment("cover.png", "image/png", Path("cover.png").read_bytes())

        container.mux(encode_audio(audio_stream, np.sin(np.arange(4096, dtype="f4")), "fltp", 8000))
        container.mux(create_subtitle_packet(subtitle_stream, b"Hello", start_ms=50, duration_ms=100))
        encode_frames(container, video_stream, VIDEO)


def write_clip(path, audio_codec, edits=()):
    """Write a clip with an audio chirp and three subtitles, whose frame `index` has the gray level 4 × `index`."""
    height, width = VIDEO.shape[1:3]
    with av.open(path, "w", container_options={"movie_timescale": str(MOVIE_TIMESCALE)}) as container:
        video_stream = container.add_stream("libx264", FRAME_RATE, width=width, height=height)
        audio_stream = container.add_stream(audio_codec, SAMPLE_RATE_HZ, layout="mono")
        subtitle_stream = container.add_mux_stream("mov_text")

        times = np.arange(CLIP_DURATION_SECONDS * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
        chirp = np.sin(2000 * np.square(times + 0.5)).astype("f4") / 2
        container.mux(encode_audio(audio_stream, chirp, "flt", SAMPLE_RATE_HZ))
        for start_ms, duration_ms, text in [(0, 800, b"early"), (800, 1000, b"middle"), (1800, 200, b"late")]:
            payload = len(text).to_bytes(2) + text
            container.mux(create_subtitle_packet(subtitle_stream, payload, start_ms, duration_ms))
        for index in range(CLIP_DURATION_SECONDS * FRAME_RATE):
            frame = av.VideoFrame.from_ndarray(np.full_like(VIDEO[0], 4 * index), "rgb24")
            container.mux(video_stream.encode(frame))
        container.mux(video_stream.encode())
    if edits:
        replace_edit_lists(path, edits)


def replace_edit_lists(path, edits):
    """Replace the single-entry edit list of every track in the MP4 or MOV file `path` with `edits`."""
    data = bytearray(Path(path).read_bytes())
    moov_offset = data.rfind(b"moov")
    added_byte_count = ELST_ENTRY_SIZE_BYTES * (len(edits) - 1)
    elst_offset = data.rfind(b"elst", moov_offset)  # Last track first, so that earlier offsets stay valid.
    while elst_offset > 0:
        (media_timescale,) = struct.unpack_from(">I", data, data.find(b"mdhd", elst_offset) + 16)
        count_offset = elst_offset + 8
        _, _, priming_ticks = struct.unpack_from(">3I", data, count_offset)
        table = len(edits).to_bytes(4)
        for edit in edits:
            duration_ticks = round(MOVIE_TIMESCALE * edit.duration_seconds)
            start_ticks = priming_ticks + round(media_timescale * edit.start_seconds)
            table += struct.pack(">3I", duration_ticks, start_ticks, NORMAL_PLAYBACK_RATE)
        data[count_offset : count_offset + 4 + ELST_ENTRY_SIZE_BYTES] = table

        for box_type in (b"elst", b"edts", b"trak", b"moov"):
            size_offset = data.rfind(box_type, 0, elst_offset + 4) - 4
            (box_size,) = struct.unpack_from(">I", data, size_offset)
            struct.pack_into(">I", data, size_offset, box_size + added_byte_count)
        elst_offset = data.rfind(b"elst", moov_offset, elst_offset)
    Path(path).write_bytes(data)


def read_packets(path, stream_type):
    """Return the payload and the time in seconds of each packet of the first stream of `stream_type`."""
    with av.open(path) as container:
        packets = container.demux(**{stream_type: 0})
        return [(bytes(packet), float(packet.pts * packet.time_base)) for packet in packets if packet.size]


def read_audio_payloads(path):
    return [payload for payload, _ in read_packets(path, "audio")]


def decode_audio(path, **options):
    """Return the start time in seconds and the float samples of the mono audio of `path`."""
    resampler = av.AudioResampler("flt")
    with av.open(path, options=options) as container:
        frames = list(container.decode(audio=0))
        chunks = [resampled.to_ndarray()[0] for frame in frames for resampled in resampler.resample(frame)]
        return frames[0].time, np.concatenate(chunks)


def test_mkv_output_preserves_streams_and_tags_except_cover_art():
    write_video_with_extra_streams("in.mkv")
    run_cli(f"fill in.mkv {VIDEO_RECT_OPTION} -o out.mkv")
    assert read_packets("out.mkv", "audio") == read_packets("in.mkv", "audio")
    assert read_packets("out.mkv", "subtitles") == read_packets("in.mkv", "subtitles")
    with av.open("out.mkv") as container:
        assert [stream.type for stream in container.streams] == ["video", "audio", "subtitle"]
        assert container.metadata["title"] == "Café"
        assert container.streams.audio[0].language == "fra"
        video_stream = container.streams.video[0]
        assert video_stream.sample_aspect_ratio == Fraction(4, 3)
        assert video_stream.codec_context.color_primaries == BT709
        assert video_stream.codec_context.colorspace == BT709


def test_mp4_output_rejects_unsupported_subtitle_codec():
    write_video_with_extra_streams("in.mkv")
    assert "subtitle" in run_cli_expecting_error(f"fill in.mkv {VIDEO_RECT_OPTION} -o out.mp4")


@pytest.mark.slow
@pytest.mark.parametrize("edits", [[Edit(0.8, 0.6)], [Edit(0, 0.32), Edit(1.28, 0.4)]])
@pytest.mark.parametrize(
    ("codec", "output_name", "max_error"),
    [("aac", "out.mkv", 0.002), ("pcm_s16le", "out.mkv", 0), ("aac", "out.mov", 0.002), ("aac", "out.mp4", 0.02)],
)
def test_edit_list_trimmed_audio_is_excluded(codec, output_name, max_error, edits):
    write_clip("untrimmed.mov", codec)
    _, untrimmed_samples = decode_audio("untrimmed.mov")
    segments = []
    for edit in edits:
        start_index = round(edit.start_seconds * SAMPLE_RATE_HZ)
        sample_count = round(edit.duration_seconds * SAMPLE_RATE_HZ)
        segments.append(untrimmed_samples[start_index : start_index + sample_count])
    expected = np.concatenate(segments)

    write_clip("in.mov", codec, edits)
    run_cli(f"fill in.mov {VIDEO_RECT_OPTION} -o {output_name}")

    start_seconds, samples = decode_audio(output_name)
    assert start_seconds == 0
    assert len(samples) == len(expected)
    assert np.std(samples - expected) <= max_error
    _, stored_samples = decode_audio(output_name, ignore_editlist="1")
    assert len(stored_samples) <= len(expected) + 2048  # The priming and padding of a new encoder.
    if len(edits) == 1:
        with av.open(output_name) as container:
            assert container.duration / av.time_base == pytest.approx(edits[0].duration_seconds, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("output_name", ["out.mkv", "out.mp4"])
def test_edit_list_trimmed_frames_are_excluded(output_name):
    write_clip("in.mp4", "aac", [Edit(1.6, 0.32)])
    run_cli(f"fill in.mp4 {VIDEO_RECT_OPTION} -o {output_name}")
    assert decode_rgb(output_name).mean(axis=(1, 2, 3)) == pytest.approx(list(range(160, 192, 4)), abs=3)


@pytest.mark.slow
@pytest.mark.parametrize("output_name", ["out.mkv", "out.mp4"])
def test_edit_list_trimmed_subtitles_are_excluded(output_name):
    write_clip("in.mp4", "aac", [Edit(1.6, 0.32)])
    run_cli(f"fill in.mp4 {VIDEO_RECT_OPTION} -o {output_name}")
    data = Path(output_name).read_bytes()
    assert b"early" not in data
    assert b"middle" in data
    assert b"late" in data
    with av.open(output_name) as container:
        # An empty mov_text cue consists of its 2-byte length.
        cues = [packet for packet in container.demux(subtitles=0) if packet.size > 2]
        assert [float(cue.pts * cue.time_base) for cue in cues] == pytest.approx([0, 0.2])
        assert [float(cue.duration * cue.time_base) for cue in cues] == pytest.approx([0.2, 0.12])


@pytest.mark.slow
@pytest.mark.parametrize("output_name", ["out.mkv", "out.mp4"])
@pytest.mark.parametrize(("codec", "edits"), [("aac", []), ("libopus", []), ("aac", [Edit(0, 1.2)])])
def test_audio_with_only_priming_or_end_trim_is_copied_in_sync(codec, edits, output_name):
    write_clip("in.mp4", codec, edits)
    run_cli(f"fill in.mp4 {VIDEO_RECT_OPTION} -o {output_name}")
    assert read_audio_payloads(output_name) == read_audio_payloads("in.mp4")
    start_seconds, samples = decode_audio(output_name)
    assert start_seconds == pytest.approx(decode_frames(output_name)[0].time, abs=1e-3)
    _, expected = decode_audio("in.mp4")
    np.testing.assert_array_equal(samples[: len(expected)], expected)
    assert len(samples) < len(expected) + 960  # FFmpeg plays all of the last Opus packet in an MP4.
    if edits:
        assert len(samples) == round(edits[0].duration_seconds * SAMPLE_RATE_HZ)
