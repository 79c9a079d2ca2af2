"""PNG and animated PNG (APNG).

Pillow truncates 16-bit color to 8 bits and writes slowly. So libpng decodes direct color and ISA-L compresses it, and
Pillow handles only palettes and animations.
"""

import io
import struct
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np
from isal import isal_zlib

from inpaintkit.core.box import Box
from inpaintkit.core.dtypes import get_white_level
from inpaintkit.core.tiling import get_row_strips
from inpaintkit.errors import InputError
from inpaintkit.io.codecs import pillow
from inpaintkit.io.codecs.png_chunks import (
    COLOR_TYPE_GRAY,
    COLOR_TYPE_GRAY_ALPHA,
    COLOR_TYPE_INDEXED,
    COLOR_TYPE_RGB,
    COLOR_TYPE_RGBA,
    IHDR_BODY_END,
    IHDR_BODY_START,
    Chunk,
    PngHeader,
    iter_chunks,
    open_chunks_in_pillow,
    write_chunks,
)
from inpaintkit.io.codecs.png_metadata import decode_metadata, encode_metadata
from inpaintkit.io.formats import check_pixel_count
from inpaintkit.io.frame_compositor import Layer, build_animation, composite_layers
from inpaintkit.io.image_file import ImageFile, Page, rescale_integers
from inpaintkit.io.metadata.image_metadata import Metadata
from inpaintkit.runtime.threads import get_cpu_count, map_in_threads

PIXEL_CHUNK_TYPES = (b"IDAT", b"fdAT")
# Unknown chunks are not copied, because they may contain previews.
COPIED_CHUNK_TYPES = (b"pHYs", b"tIME", b"oFFs", b"pCAL", b"sCAL", b"sTER", b"mDCV", b"cLLI")
PIXEL_FORMAT_CHUNK_TYPES = (b"sBIT", b"bKGD", b"tRNS")  # Valid only with the original bit depth and color type.
COLOR_TYPES_BY_CHANNEL_COUNT = {1: COLOR_TYPE_GRAY, 2: COLOR_TYPE_GRAY_ALPHA, 3: COLOR_TYPE_RGB, 4: COLOR_TYPE_RGBA}
PALETTE_BIT_DEPTHS = (1, 2, 4, 8)

FRAME_CONTROL = struct.Struct(">4xIIIIHHBB")  # The body of an fcTL chunk.
SEQUENCE_NUMBER_BYTES = 4  # At the start of an fdAT chunk.
DEFAULT_DELAY_DENOMINATOR = 100

SUB_FILTER = 1  # Each byte is stored as its difference from the same byte of the pixel to its left.
ISAL_COMPRESSION_LEVEL = 2
PILLOW_COMPRESSION_LEVEL = 3
ZLIB_HEADER = b"\x78\x01"
FINAL_DEFLATE_BLOCK = b"\x03\x00"  # An empty block that ends the stream.
INITIAL_ADLER32 = 1


@dataclass(frozen=True)
class PngStorage:
    """The details of a PNG file that are reused when its page is written as PNG again."""

    header: PngHeader
    chunks: dict[bytes, bytes]  # The bodies of ancillary chunks, by chunk type.


class _ApngFrame(NamedTuple):
    """The undecoded data of one frame of an animation."""

    control: bytes | memoryview  # The body of its fcTL chunk.
    idat_chunks: list[Chunk]


def read_file(file: BinaryIO, max_pixels: int) -> ImageFile:
    """Decode the PNG or APNG `file`, which may have up to `max_pixels` pixels in all its frames."""
    header = PngHeader.from_bytes(file.read(IHDR_BODY_END)[IHDR_BODY_START:])
    check_pixel_count(header.width * header.height, max_pixels)
    file.seek(0)
    data = file.read()
    chunks = [
        (chunk_type, bytes(body)) for chunk_type, body in iter_chunks(data) if chunk_type not in PIXEL_CHUNK_TYPES
    ]
    bodies_by_type = dict(chunks)
    metadata = decode_metadata(chunks)
    if b"acTL" in bodies_by_type:
        return _read_animation(data, header, max_pixels, metadata)

    if header.color_type == COLOR_TYPE_INDEXED:
        page = pillow.to_page(pillow.open_image(file, max_pixels), metadata)
    elif header.bit_depth < 8:
        page = _decode_low_depth_gray(data, header.bit_depth, bodies_by_type.get(b"tRNS"), metadata)
    else:
        page = Page.from_pixels(imagecodecs.png_decode(data), metadata=metadata)

    stored_types = COPIED_CHUNK_TYPES + PIXEL_FORMAT_CHUNK_TYPES
    stored_chunks = {chunk_type: body for chunk_type, body in chunks if chunk_type in stored_types}
    if metadata.dpi:
        stored_chunks.pop(b"pHYs", None)  # The chunk is needed only for an aspect ratio without units.
    return ImageFile([replace(page, storage=PngStorage(header, stored_chunks))])


def _decode_low_depth_gray(data: bytes, bit_depth: int, color_key: bytes | None, metadata: Metadata) -> Page:
    """Decode 1, 2 or 4-bit gray to a page with a palette. `color_key` is the body of the tRNS chunk, if any."""
    pixels = imagecodecs.png_decode(data)
    indices = np.atleast_3d(pixels)[..., 0] >> (8 - bit_depth)  # libpng has rescaled the levels to 8 bits.
    levels = np.arange(2**bit_depth)
    palette_channels = [rescale_integers(levels, 2**bit_depth - 1, 255)]
    if color_key is not None:
        is_transparent = levels == int.from_bytes(color_key)
        palette_channels.append(np.where(is_transparent, np.uint8(0), np.uint8(255)))
    return Page.from_indices(np.stack(palette_channels, axis=1), indices, metadata=metadata)


def _read_animation(data: bytes, header: PngHeader, max_pixels: int, metadata: Metadata) -> ImageFile:
    """Decode the APNG file `data` to its frames as they are displayed."""
    if header.bit_depth > 8:
        raise InputError(
            f"a {header.bit_depth}-bit animated PNG cannot be read without loss; save its frames as a TIFF"
        )
    chunks = list(iter_chunks(data))
    frames = _group_frame_chunks(chunks)
    check_pixel_count(header.width * header.height * len(frames), max_pixels)
    _, ihdr_body = chunks[0]
    color_chunks = [chunk for chunk in chunks if chunk[0] in (b"PLTE", b"tRNS")]
    layers = (_decode_frame(frame, ihdr_body, color_chunks, max_pixels) for frame in frames)
    loop_count = int.from_bytes(dict(chunks)[b"acTL"][4:])  # It follows the frame count.
    return build_animation(composite_layers((header.height, header.width), layers), metadata, loop_count)


def _group_frame_chunks(chunks: Iterable[Chunk]) -> list[_ApngFrame]:
    """Return the frames in `chunks`. An image before the first frame is for viewers without APNG, and is skipped."""
    frames: list[_ApngFrame] = []
    for chunk_type, body in chunks:
        if chunk_type == b"fcTL":
            frames.append(_ApngFrame(body, []))
        elif frames and chunk_type in PIXEL_CHUNK_TYPES:
            pixel_data = body[SEQUENCE_NUMBER_BYTES:] if chunk_type == b"fdAT" else body
            frames[-1].idat_chunks.append((b"IDAT", pixel_data))
    return frames


def _decode_frame(
    frame: _ApngFrame, ihdr_body: bytes | memoryview, color_chunks: list[Chunk], max_pixels: int
) -> Layer:
    """Decode `frame` as a separate PNG file, with the `ihdr_body` and the `color_chunks` of its animation."""
    width, height, left, top, delay_numerator, delay_denominator, disposal, blend_operation = FRAME_CONTROL.unpack(
        frame.control
    )
    check_pixel_count(width * height, max_pixels)
    size_fields = struct.pack(">II", width, height)
    header_chunk = (b"IHDR", size_fields + ihdr_body[len(size_fields) :])
    image = open_chunks_in_pillow([header_chunk, *color_chunks, *frame.idat_chunks])
    return Layer(
        pixels=np.asarray(image.convert("RGBA")),
        top=top,
        left=left,
        is_blended=bool(blend_operation),
        disposal=disposal,
        duration_ms=1000 * delay_numerator / (delay_denominator or DEFAULT_DELAY_DENOMINATOR),
    )


def write_file(image_file: ImageFile, file: BinaryIO) -> None:
    """Write `image_file` to `file` as PNG, or as APNG if it has several pages."""
    page = image_file.pages[0]
    if len(image_file.pages) > 1:
        chunks = _encode_animation(image_file)
    elif pillow.has_small_palette(page):
        chunks = _encode_indexed_color(page)
    else:
        chunks = _encode_direct_color(page)

    _, ihdr_body = chunks[0]
    copied_chunks = _select_copied_chunks(page.storage, PngHeader.from_bytes(ihdr_body))
    background = copied_chunks.pop(b"bKGD", None)
    if background is not None:  # Of the copied chunks, only this one must follow the palette.
        data_index = next(index for index, chunk in enumerate(chunks) if chunk[0] in (b"IDAT", b"acTL"))
        chunks.insert(data_index, (b"bKGD", background))
    write_chunks([chunks[0], *encode_metadata(page.metadata), *copied_chunks.items(), *chunks[1:]], file)


def _select_copied_chunks(storage: PngStorage | None, header: PngHeader) -> dict[bytes, bytes]:
    """Return the chunks of `storage` that are valid under the new `header`. The encoders write tRNS themselves."""
    if storage is None:
        return {}
    excluded_types = (b"tRNS",) if storage.header.has_same_pixel_format(header) else PIXEL_FORMAT_CHUNK_TYPES
    return {chunk_type: body for chunk_type, body in storage.chunks.items() if chunk_type not in excluded_types}


def _encode_direct_color(page: Page) -> list[Chunk]:
    """Return the IHDR and IDAT chunks of `page`, with a tRNS chunk instead of alpha if its input had a color key."""
    color_key = _get_color_key(page)
    if color_key is None:
        return _encode_pixels(page.pixels)
    colors = _apply_color_key(page.pixels, np.frombuffer(color_key, ">u2"))
    header_chunk, *idat_chunks = _encode_pixels(colors)
    return [header_chunk, (b"tRNS", color_key), *idat_chunks]


def _get_color_key(page: Page) -> bytes | None:
    """Return the body of the input's tRNS chunk, if it is one color that can replace the alpha channel of `page`."""
    if page.storage is None or page.storage.header.color_type not in (COLOR_TYPE_GRAY, COLOR_TYPE_RGB):
        return None
    color_key = page.storage.chunks.get(b"tRNS")
    if not color_key:
        return None
    key_channel_count = len(color_key) // 2  # Its samples have 16 bits at any depth.
    return color_key if page.raster.channel_count == key_channel_count + 1 else None


def _apply_color_key(pixels: np.ndarray, key_color: np.ndarray) -> np.ndarray:
    """Return H×W×C `pixels` without their alpha channel, with `key_color` where they are less than half opaque.

    An opaque pixel of `key_color` changes by one level. Only filled pixels can be such, or be partly transparent.
    """
    colors = pixels[..., :-1].copy()
    colors[(colors == key_color).all(axis=2), 0] ^= 1
    colors[pixels[..., -1] < get_white_level(pixels.dtype) / 2] = key_color
    return colors


def _encode_pixels(pixels: np.ndarray) -> list[Chunk]:
    """Return the IHDR and IDAT chunks of H×W or H×W×C `pixels`, which are uint8 or uint16.

    Strips of rows are compressed in parallel. Each ends on a byte boundary, so together they form one zlib stream.
    """
    height, width, channel_count = np.atleast_3d(pixels).shape
    bytes_per_pixel = channel_count * pixels.itemsize

    def compress_strip(box: Box) -> tuple[memoryview, bytes]:
        """Return the filtered scanlines in `box`, and their deflate blocks."""
        scanlines = _apply_sub_filter(pixels[box.slices], bytes_per_pixel).data
        compressor = isal_zlib.compressobj(ISAL_COMPRESSION_LEVEL, wbits=-isal_zlib.MAX_WBITS)
        return scanlines, compressor.compress(scanlines) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)

    header = PngHeader(width, height, 8 * pixels.itemsize, COLOR_TYPES_BY_CHANNEL_COUNT[channel_count])
    chunks = [header.to_chunk(), (b"IDAT", ZLIB_HEADER)]
    checksum = INITIAL_ADLER32
    for scanlines, deflate_blocks in map_in_threads(compress_strip, get_row_strips((height, width)), get_cpu_count()):
        chunks.append((b"IDAT", deflate_blocks))
        checksum = isal_zlib.adler32(scanlines, checksum)
    chunks.append((b"IDAT", FINAL_DEFLATE_BLOCK + checksum.to_bytes(4)))
    return chunks


def _apply_sub_filter(pixels: np.ndarray, bytes_per_pixel: int) -> np.ndarray:
    """Return a uint8 scanline for each row of `pixels`: the filter type, then the filtered big-endian bytes."""
    samples = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    row_bytes = samples.reshape(len(samples), -1).view(np.uint8)
    scanlines = np.empty((len(row_bytes), 1 + row_bytes.shape[1]), np.uint8)
    scanlines[:, 0] = SUB_FILTER
    filtered_bytes = scanlines[:, 1:]
    filtered_bytes[:, :bytes_per_pixel] = row_bytes[:, :bytes_per_pixel]
    np.subtract(
        row_bytes[:, bytes_per_pixel:], row_bytes[:, :-bytes_per_pixel], out=filtered_bytes[:, bytes_per_pixel:]
    )
    return scanlines


def _encode_indexed_color(page: Page) -> list[Chunk]:
    """Return the IHDR, PLTE, tRNS and IDAT chunks, as needed, of a `page` with up to 256 palette colors."""
    palette = page.raster.palette
    assert palette is not None
    bit_depth = next(depth for depth in PALETTE_BIT_DEPTHS if len(palette.colors) <= 2**depth)
    if page.storage:
        bit_depth = max(bit_depth, page.storage.header.bit_depth)
    buffer = io.BytesIO()
    pillow.to_indexed_image(palette).save(buffer, "PNG", bits=bit_depth, compress_level=PILLOW_COMPRESSION_LEVEL)
    idat_chunks = [chunk for chunk in iter_chunks(buffer.getvalue()) if chunk[0] == b"IDAT"]

    height, width = page.shape
    if page.raster.color_model == "RGB":
        header = PngHeader(width, height, bit_depth, COLOR_TYPE_INDEXED)
        chunks = [header.to_chunk(), (b"PLTE", palette.colors[:, :3].tobytes())]
        if page.raster.has_alpha:
            opacities = palette.colors[:, -1].tobytes().rstrip(b"\xff")  # Omitted entries are opaque.
            chunks.append((b"tRNS", opacities or b"\xff"))
    else:
        # A gray palette is a ramp, and its indices are packed exactly as 1, 2 or 4-bit gray levels are.
        chunks = [PngHeader(width, height, bit_depth, COLOR_TYPE_GRAY).to_chunk()]
        if page.raster.has_alpha:
            transparent_level = palette.colors[:, -1].argmin()
            chunks.append((b"tRNS", struct.pack(">H", transparent_level)))
    return chunks + idat_chunks


def _encode_animation(image_file: ImageFile) -> list[Chunk]:
    """Return the chunks of an APNG with the pages of `image_file` as its frames."""
    if image_file.pages[0].pixels.dtype != np.uint8:
        raise InputError("PNG cannot hold 16-bit pages; write a .tif")
    images = [pillow.to_image(page) for page in image_file.pages]
    buffer = io.BytesIO()
    pillow.save_images(image_file, images, buffer, "PNG")
    return list(iter_chunks(buffer.getvalue()))
