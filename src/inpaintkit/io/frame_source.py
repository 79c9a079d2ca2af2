"""Sequences that are decoded one frame at a time: a video, a list of image files, or the pages of one file."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from inpaintkit.errors import InputError, prefix_errors
from inpaintkit.io.directory import list_images, sort_naturally
from inpaintkit.io.formats import SIGNATURE_BYTES, check_pixel_count, detect_format
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.reader import read_image_file

if TYPE_CHECKING:
    from inpaintkit.io.codecs.video.decoder import VideoFile
    from inpaintkit.io.codecs.video.video_frame import VideoFrame

Frame: TypeAlias = "Page | VideoFrame"


class FrameSource:
    """The frames of a video, an image file, a directory or a list of files. It can be iterated repeatedly."""

    def __init__(self, source: Path | Sequence[Path], max_pixels: int) -> None:
        self._max_pixels = max_pixels
        self.paths = list_frame_paths(source) if isinstance(source, Path) else list(source)
        self.video: VideoFile | None = None
        if len(self.paths) == 1 and is_video(self.paths[0]):
            self.video = _open_video(self.paths[0], max_pixels)

    def __iter__(self) -> Iterator[Frame]:
        if self.video:
            with prefix_errors(self.paths[0]):
                yield from self.video.iter_frames()
        elif len(self.paths) == 1:
            yield from self.first_file.pages
        else:
            yield from (image_file.pages[0] for image_file in self.iter_files())

    @property
    def is_lossy(self) -> bool:
        """Whether the video, or the first file, has lossy compression."""
        return (self.video or self.first_file).is_lossy

    @property
    def estimated_frame_count(self) -> int:
        """The number of frames. That of a video comes from its header, and may be wrong."""
        if self.video:
            return self.video.estimated_frame_count
        return len(self.first_file.pages if len(self.paths) == 1 else self.paths)

    @functools.cached_property
    def frame_count(self) -> int:
        """The exact number of frames. A video is decoded to count them."""
        return sum(1 for _ in self) if self.video else self.estimated_frame_count

    def iter_files(self) -> Iterator[ImageFile]:
        """Read each of `paths` as one frame. They must have one page each, and the same size."""
        first_shape = None
        for path in self.paths:
            image_file = read_image_file(path, self._max_pixels)
            if len(image_file.pages) > 1:
                raise InputError(
                    f"{path}: has {len(image_file.pages)} pages, so it cannot be one frame; give it by itself"
                )
            shape = image_file.pages[0].shape
            first_shape = first_shape or shape
            if shape != first_shape:
                raise InputError(f"{path}: differs in size from {self.paths[0]}; the frames of a sequence must match")
            yield image_file

    @functools.cached_property
    def first_file(self) -> ImageFile:
        """The first of `paths`, read as an image file."""
        return read_image_file(self.paths[0], self._max_pixels)


def to_page(frame: Frame) -> Page:
    """Return `frame` as viewers show it. A video frame is converted to RGB."""
    return frame if isinstance(frame, Page) else frame.page


def is_video(path: Path) -> bool:
    """Return whether `path` is a video file. An unreadable file is left for its reader to report."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(detect_format(file.read(SIGNATURE_BYTES), path).demuxer)
    except (InputError, OSError):
        return False


def list_frame_paths(source: Path) -> list[Path]:
    """Return the images in the directory `source` in natural order, or `source` alone if it is a file."""
    if not source.is_dir():
        return [source]
    paths = [path for path in list_images(source) if path.is_file()]
    if not paths:
        raise InputError(f"{source}: no images here; name a directory with one for each frame")
    return sort_naturally(paths)


def _open_video(path: Path, max_pixels: int) -> "VideoFile":
    with prefix_errors(path):
        from inpaintkit.io.codecs.video.decoder import VideoFile  # Raises InputError without the video extra.

        video = VideoFile(path)
        check_pixel_count(video.pixels_per_frame, max_pixels)
    return video
