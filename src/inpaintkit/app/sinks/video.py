"""The sink of a video file."""

import logging
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from inpaintkit.app.job import Job
from inpaintkit.app.sinks.base import StreamSink
from inpaintkit.core.filled_window import FilledWindow
from inpaintkit.engine.options import FillOptions
from inpaintkit.errors import prefix_errors
from inpaintkit.io.atomic_write import create_atomic_output
from inpaintkit.io.frame_source import Frame, FrameSource

logger = logging.getLogger("inpaintkit")


class VideoSink(StreamSink[Any]):
    """Encodes the frames, and copies the packets of the other streams between them in their original order."""

    def __init__(self, job: Job, source: FrameSource, exit_stack: ExitStack, rereads_input: bool) -> None:
        """Start the output. It is discarded if `exit_stack` closes with an error before `finish_output`."""
        from inpaintkit.io.codecs.video.encoder import open_transcoder  # PyAV is an extra.
        from inpaintkit.io.codecs.video.video_frame import VideoFrame

        assert source.video and job.output_format
        self._frame_type = VideoFrame
        self._is_lossless_from_lossy = source.is_lossy and not job.output_format.is_lossy
        self._output_stack = exit_stack.enter_context(ExitStack())
        partial_path = self._output_stack.enter_context(create_atomic_output(job.output, job.config.overwrite))
        self._output_stack.enter_context(prefix_errors(job.source))
        self._transcoder = self._output_stack.enter_context(
            open_transcoder(source.video, partial_path, job.output_format)
        )
        super().__init__(source, self._transcoder.items, rereads_input)

    def write_frame(self, index: int, windows: Iterable[FilledWindow], options: FillOptions) -> None:
        """Copy the packets that precede the next frame, then paste `windows` into that frame and encode it."""
        while not isinstance(item := self._take_item(), self._frame_type):
            self._transcoder.write_item(item)
        for window in windows:
            item.paste_window(window.raster.box, window.raster.pixels, window.raster.hole)
        self._transcoder.write_item(item)

    def finish_output(self, content: str) -> None:
        """Copy the remaining packets, and close the file."""
        while (packet := self._take_item()) is not None:
            self._transcoder.write_item(packet)
        self._output_stack.close()
        if self._is_lossless_from_lossy:
            logger.info("the video is written without loss (FFV1), so it is large; give -o NAME.mp4 for a small one")

    def _get_frame(self, item: Any) -> "Frame | None":
        return item if isinstance(item, self._frame_type) else None
