"""A sink for each kind of output. It receives the filled windows of each frame, and writes the result."""

from inpaintkit.app.sinks.base import Sink, StreamSink
from inpaintkit.app.sinks.directory import DirectorySink
from inpaintkit.app.sinks.image import ImageSink, MemorySink
from inpaintkit.app.sinks.video import VideoSink
from inpaintkit.app.sinks.windowed import WindowedSink

__all__ = ["DirectorySink", "ImageSink", "MemorySink", "Sink", "StreamSink", "VideoSink", "WindowedSink"]
