"""WebP, which is always written losslessly."""

import io
import struct
from typing import BinaryIO

from inpaintkit.io.codecs import pillow
from inpaintkit.io.image_file import ImageFile

RIFF_HEADER_BYTES = 12
CHUNK_HEADER = struct.Struct("<4sI")  # The chunk type, and the size of the body.
FRAME_HEADER_BYTES = 16  # At the start of an ANMF chunk. The frame's chunks follow.
COMPRESSION_EFFORT_OPTIONS = {"method": 2, "quality": 25}  # In lossless mode, both trade only time against size.


def is_lossy(file: BinaryIO) -> bool:
    """Return whether any frame of the WebP `file` is VP8 rather than VP8L. Only chunk headers are read."""
    file.seek(RIFF_HEADER_BYTES)
    while True:
        header = file.read(CHUNK_HEADER.size)
        if len(header) < CHUNK_HEADER.size:
            return False
        chunk_type, body_size = CHUNK_HEADER.unpack(header)
        if chunk_type == b"VP8 ":
            return True
        padded_size = body_size + body_size % 2
        file.seek(FRAME_HEADER_BYTES if chunk_type == b"ANMF" else padded_size, io.SEEK_CUR)


def read_file(file: BinaryIO, max_pixels: int) -> ImageFile:
    """Decode the WebP `file`, which may have up to `max_pixels` pixels in all its frames."""
    has_lossy_frame = is_lossy(file)
    image = pillow.open_image(file, max_pixels)
    return pillow.decode_frames(image, max_pixels, pillow.extract_metadata(image.info), is_lossy=has_lossy_frame)


def write_file(image_file: ImageFile, file: BinaryIO) -> None:
    """Write `image_file` to `file` as lossless WebP, which is animated if there are several pages."""
    first_page = image_file.pages[0]
    images = [pillow.to_image(page) for page in image_file.pages]
    metadata_options = pillow.get_metadata_options(first_page.metadata)
    if first_page.raster.color_model == "gray":  # WebP stores gray as RGB, for which a gray profile is invalid.
        del metadata_options["icc_profile"]
    pillow.save_images(
        image_file, images, file, "WEBP", lossless=True, exact=True, **COMPRESSION_EFFORT_OPTIONS, **metadata_options
    )
