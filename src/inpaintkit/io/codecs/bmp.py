"""BMP. This module adds what Pillow does not read: the ICC profile, and alpha that the header does not declare."""

import io
import struct
from dataclasses import replace
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import Image

from inpaintkit.io.codecs import pillow
from inpaintkit.io.image_file import ImageFile, Page

INCHES_PER_METER = 39.3701
MAX_PIXELS_PER_METER = 2**31 - 1

FILE_HEADER_BYTES = 14
CORE_HEADER_BYTES = 12  # The oldest version of the DIB header, which follows the file header.
V5_HEADER_BYTES = 124  # Its newest version.

# The offsets of the header fields in the file.
FILE_SIZE_OFFSET = 2
PIXEL_START_OFFSET = 10  # The size of the DIB header follows.
HEIGHT_OFFSET = 22
CORE_BIT_DEPTH_OFFSET = 24
BIT_DEPTH_OFFSET = 28  # The compression method follows.
RESOLUTION_OFFSET = 38
COLOR_SPACE_OFFSET = 70
RENDERING_INTENT_OFFSET = 122
PROFILE_START_OFFSET = 126  # The size of the profile follows.

GRAY_MODE_BIT_DEPTHS = {"1": 1, "L": 8}
UNCOMPRESSED_32_BIT_FIELDS = struct.pack("<HI", 32, 0)  # The bit depth, and neither compression nor bit masks.
COLOR_SPACE_EMBEDDED_PROFILE = b"DEBM"
RENDERING_INTENT_PERCEPTUAL = 4


def read_file(file: BinaryIO, max_pixels: int) -> ImageFile:
    """Decode the BMP `file`, which may have up to `max_pixels` pixels."""
    image = pillow.open_image(file, max_pixels)
    file.seek(0)
    headers = file.read(FILE_HEADER_BYTES + V5_HEADER_BYTES)
    pixel_start, dib_header_size = struct.unpack_from("<II", headers, PIXEL_START_OFFSET)
    bit_depth = headers[CORE_BIT_DEPTH_OFFSET if dib_header_size == CORE_HEADER_BYTES else BIT_DEPTH_OFFSET]
    if image.mode in GRAY_MODE_BIT_DEPTHS and bit_depth != GRAY_MODE_BIT_DEPTHS[image.mode]:
        image = _open_with_gray_palette(file, FILE_HEADER_BYTES + dib_header_size)
    page = pillow.to_page(image, pillow.extract_metadata(image.info))

    if dib_header_size >= V5_HEADER_BYTES and headers.startswith(COLOR_SPACE_EMBEDDED_PROFILE, COLOR_SPACE_OFFSET):
        page = replace(page, metadata=replace(page.metadata, icc=_read_icc_profile(file, headers)))
    is_rgb = not page.raster.has_alpha and page.raster.channel_count == 3
    if is_rgb and headers.startswith(UNCOMPRESSED_32_BIT_FIELDS, BIT_DEPTH_OFFSET):
        alpha = _read_undeclared_alpha(file, headers, pixel_start, page.shape)
        if alpha is not None:
            page = Page.from_pixels(np.dstack([page.pixels, alpha]), metadata=page.metadata)
    return ImageFile([page])


def _open_with_gray_palette(file: BinaryIO, palette_start: int) -> Image.Image:
    """Open `file` in mode P, although the palette at the offset `palette_start` is gray.

    Pillow drops such a palette, and then assumes a depth of 1 or 8 bits. So it gets a copy in which the first entry
    is blue instead of black.
    """
    file.seek(0)
    data = bytearray(file.read())
    data[palette_start] = 255
    image = Image.open(io.BytesIO(data))
    palette_values = image.getpalette() or []
    image.putpalette([0, 0, 0, *palette_values[3:]])
    return image


def _read_icc_profile(file: BinaryIO, headers: bytes) -> bytes:
    profile_start, profile_size = struct.unpack_from("<II", headers, PROFILE_START_OFFSET)
    file.seek(FILE_HEADER_BYTES + profile_start)
    return file.read()[:profile_size]


def _read_undeclared_alpha(
    file: BinaryIO, headers: bytes, pixel_start: int, shape: tuple[int, int]
) -> np.ndarray | None:
    """Return the fourth byte of each 32-bit pixel as an array of `shape`, or None if the image is opaque.

    Viewers take that byte for opacity, unless it is 0 everywhere.
    """
    height, width = shape
    file.seek(pixel_start)
    alpha = np.frombuffer(file.read(4 * width * height), np.uint8)[3::4].reshape(shape)
    if not alpha.any() or alpha.min() == 255:
        return None
    (signed_height,) = struct.unpack_from("<i", headers, HEIGHT_OFFSET)
    is_bottom_up = signed_height > 0
    return alpha[::-1] if is_bottom_up else alpha


def write_file(image_file: ImageFile, file: BinaryIO) -> None:
    """Write the only page of `image_file` to `file` as BMP."""
    (page,) = image_file.pages
    data = bytearray(_encode_page(page))
    pixels_per_meter = [min(round(dpi * INCHES_PER_METER), MAX_PIXELS_PER_METER) for dpi in page.metadata.dpi or (0, 0)]
    struct.pack_into("<ii", data, RESOLUTION_OFFSET, *pixels_per_meter)
    if page.metadata.icc:
        _embed_icc_profile(data, page.metadata.icc)
    file.write(data)


def _encode_page(page: Page) -> bytes | bytearray:
    """Return a BMP file with the pixels of `page`, without its metadata."""
    if page.raster.has_alpha:  # Pillow writes a header with which readers ignore the alpha channel.
        return imagecodecs.bmp_encode(np.ascontiguousarray(page.pixels))
    if page.is_bilevel:
        image = pillow.to_image(page).convert("1")
    elif page.raster.palette and pillow.has_small_palette(page):
        image = pillow.to_indexed_image(page.raster.palette)
    else:
        image = pillow.to_image(page)
    buffer = io.BytesIO()
    image.save(buffer, "BMP")
    return buffer.getvalue()


def _embed_icc_profile(data: bytearray, icc_profile: bytes) -> None:
    """Append `icc_profile` to the BMP file `data` in place, and extend its DIB header to version 5."""
    pixel_start, dib_header_size = struct.unpack_from("<II", data, PIXEL_START_OFFSET)
    header_end = FILE_HEADER_BYTES + dib_header_size
    added_bytes = V5_HEADER_BYTES - dib_header_size
    data[header_end:header_end] = bytes(added_bytes)  # Each version only appends fields to the previous one.
    struct.pack_into("<II", data, PIXEL_START_OFFSET, pixel_start + added_bytes, V5_HEADER_BYTES)
    struct.pack_into("4s", data, COLOR_SPACE_OFFSET, COLOR_SPACE_EMBEDDED_PROFILE)
    struct.pack_into("<I", data, RENDERING_INTENT_OFFSET, RENDERING_INTENT_PERCEPTUAL)
    struct.pack_into("<II", data, PROFILE_START_OFFSET, len(data) - FILE_HEADER_BYTES, len(icc_profile))
    data += icc_profile
    struct.pack_into("<I", data, FILE_SIZE_OFFSET, len(data))
