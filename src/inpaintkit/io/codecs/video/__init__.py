"""Video files, through PyAV. `decoder` and `encoder` stream the frames; this module loads a short video into memory."""

from importlib.util import find_spec
from typing import BinaryIO

from inpaintkit.errors import InputError
from inpaintkit.io.formats import check_pixel_count
from inpaintkit.io.image_file import ImageFile

if not find_spec("av"):
    raise InputError("video needs the video extra; run: pip install 'inpaintkit[video]'")


def read_file(file: BinaryIO, max_pixels: int) -> ImageFile:
    """Decode each frame of `file` to an RGB or RGBA page. `max_pixels` limits the total over all frames."""
    from inpaintkit.io.codecs.video.decoder import VideoFile

    video = VideoFile(file)
    check_pixel_count(video.estimated_frame_count * video.pixels_per_frame, max_pixels)
    pages = [frame.page for frame in video.iter_frames()]
    return ImageFile(pages, is_lossy=video.is_lossy, loop_count=0, axis="T")
