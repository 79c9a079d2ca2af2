"""The chunk structure of a PNG file."""

import io
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from isal import isal_zlib
from PIL import PngImagePlugin

# Profiles and XMP can exceed Pillow's default limit of 1 MB for one chunk.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY

SIGNATURE = b"\x89PNG\r\n\x1a\n"
CHUNK_PREFIX = struct.Struct(">I4s")  # The length of the body, and the chunk type.
CRC_BYTES = 4
IHDR_BODY_START = 16  # Offsets in the file.
IHDR_BODY_END = 29

COLOR_TYPE_GRAY = 0
COLOR_TYPE_RGB = 2
COLOR_TYPE_INDEXED = 3
COLOR_TYPE_GRAY_ALPHA = 4
COLOR_TYPE_RGBA = 6

Chunk = tuple[bytes, bytes | memoryview]  # The four-letter chunk type, and the body.


class PngHeader(NamedTuple):
    """The fields of the IHDR chunk that describe the pixels."""

    width: int
    height: int
    bit_depth: int  # Of one sample or palette index.
    color_type: int

    @classmethod
    def from_bytes(cls, body: bytes | memoryview) -> "PngHeader":
        """Parse the `body` of an IHDR chunk."""
        return cls(*struct.unpack_from(">IIBB", body))

    def to_chunk(self) -> Chunk:
        """Return the IHDR chunk of an image without interlacing."""
        return b"IHDR", struct.pack(">IIBB3x", *self)

    def has_same_pixel_format(self, header: "PngHeader") -> bool:
        """Return whether `header` has the same bit depth and color type."""
        return self.bit_depth == header.bit_depth and self.color_type == header.color_type


def iter_chunks(data: bytes | bytearray) -> Iterator[Chunk]:
    """Yield the chunks before IEND of the PNG file `data`. Their bodies are views."""
    view = memoryview(data)
    offset = len(SIGNATURE)
    while True:
        body_start = offset + CHUNK_PREFIX.size
        if body_start > len(data):
            raise EOFError(f"the data ends after {len(data):,} bytes, without an IEND chunk")
        body_size, chunk_type = CHUNK_PREFIX.unpack_from(data, offset)
        if chunk_type == b"IEND":
            return
        yield chunk_type, view[body_start : body_start + body_size]
        offset = body_start + body_size + CRC_BYTES


def write_chunks(chunks: Iterable[Chunk], file: BinaryIO) -> None:
    """Write the PNG signature, `chunks` and IEND to `file`."""
    file.write(SIGNATURE)
    for chunk_type, body in (*chunks, (b"IEND", b"")):
        crc = isal_zlib.crc32(body, isal_zlib.crc32(chunk_type))
        file.writelines([CHUNK_PREFIX.pack(len(body), chunk_type), body, crc.to_bytes(CRC_BYTES)])


def open_chunks_in_pillow(chunks: Iterable[Chunk]) -> PngImagePlugin.PngImageFile:
    """Return the Pillow image of a PNG file that consists of `chunks`."""
    buffer = io.BytesIO()
    write_chunks(chunks, buffer)
    buffer.seek(0)
    return PngImagePlugin.PngImageFile(buffer)
