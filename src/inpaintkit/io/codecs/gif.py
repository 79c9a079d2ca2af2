"""GIF. An image is written only if the colors of each frame fit in a color table, so it is never quantized."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import GifImagePlugin, Image

from inpaintkit.core.palette import Palette, extract_palette
from inpaintkit.errors import InputError
from inpaintkit.io.codecs import pillow
from inpaintkit.io.formats import check_pixel_count
from inpaintkit.io.frame_compositor import (
    DISPOSE_BACKGROUND,
    DISPOSE_NONE,
    DISPOSE_PREVIOUS,
    Layer,
    build_animation,
    composite_layers,
)
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.metadata.image_metadata import encode_comment

MAX_COLOR_COUNT = 256
DELAY_UNIT_MS = 10

SIGNATURE = b"GIF89a"
EXTENSION_INTRODUCER = b"!"
GRAPHIC_CONTROL_PREFIX = b"!\xf9"
IMAGE_SEPARATOR = b","
TRAILER = b";"

SCREEN_FLAGS_OFFSET = 10  # Offsets in the file, of the logical screen descriptor's flags and of its end.
GLOBAL_COLOR_TABLE_OFFSET = 13
EXTENSION_PREFIX_BYTES = 2  # The introducer and the label.
IMAGE_DESCRIPTOR_BYTES = 10  # The last is the flags.
LZW_CODE_SIZE_BYTES = 1
CONTROL_FLAGS_OFFSET = 3  # In a graphic control extension. The delay follows.

COLOR_TABLE_FLAG = 0x80
COLOR_TABLE_SIZE_MASK = 0x07
DISPOSAL_SHIFT = 2
DISPOSAL_MASK = 0x07

GIF_DISPOSE_NONE = 1
GIF_DISPOSE_BACKGROUND = 2
GIF_DISPOSE_PREVIOUS = 3
COMPOSITOR_DISPOSALS = {GIF_DISPOSE_BACKGROUND: DISPOSE_BACKGROUND, GIF_DISPOSE_PREVIOUS: DISPOSE_PREVIOUS}


class _GifFrame(NamedTuple):
    """The undecoded blocks of one frame."""

    control_block: bytes  # The graphic control extension, or empty if there is none.
    image_block: bytes  # The image descriptor, any local color table, and the LZW data.


def read_file(file: BinaryIO, max_pixels: int) -> ImageFile:
    """Decode the GIF `file`, which may have up to `max_pixels` pixels in all its frames. Each page has a palette."""
    image = pillow.open_image(file, max_pixels)
    loop_count = _to_loop_count(image.info.get("loop"))
    metadata = pillow.extract_metadata(image.info)
    file.seek(0)
    data = file.read()
    frames = list(_iter_frames(data))
    check_pixel_count(image.width * image.height * len(frames), max_pixels)
    if len(frames) > 1:
        layers = (_decode_frame(data, frame, max_pixels) for frame in frames)
        image_file = build_animation(composite_layers((image.height, image.width), layers), metadata, loop_count)
    else:
        image_file = ImageFile([pillow.to_page(image, metadata)], loop_count=loop_count)
    pages = [page.replace_raster_fields(palette=_get_palette(page)) for page in image_file.pages]
    return replace(image_file, pages=pages)


def _to_loop_count(repeat_count: int | None) -> int:
    """Convert GIF's `repeat_count`, which excludes the first play, to the number of plays. In both, 0 is endless."""
    if repeat_count is None:
        return 1
    return repeat_count + 1 if repeat_count else 0


def _to_repeat_count(loop_count: int | None) -> int | None:
    """Invert `_to_loop_count`. An animation without a `loop_count` is endless."""
    if loop_count == 1:
        return None
    return loop_count - 1 if loop_count else 0


def _get_palette(page: Page) -> Palette:
    return page.raster.palette or extract_palette(page.pixels)


def _count_color_table_bytes(flags: int) -> int:
    """Return the size of the color table that follows a screen or image descriptor with `flags`."""
    if not flags & COLOR_TABLE_FLAG:
        return 0
    color_count = 2 ** ((flags & COLOR_TABLE_SIZE_MASK) + 1)
    return 3 * color_count


def _get_first_block_offset(data: bytes) -> int:
    return GLOBAL_COLOR_TABLE_OFFSET + _count_color_table_bytes(data[SCREEN_FLAGS_OFFSET])


def _iter_frames(data: bytes) -> Iterator[_GifFrame]:
    """Yield the frames of the GIF file `data`."""
    offset = _get_first_block_offset(data)
    control_block = b""
    while offset < len(data) and not data.startswith(TRAILER, offset):
        if not data.startswith((EXTENSION_INTRODUCER, IMAGE_SEPARATOR), offset):
            offset += 1  # Viewers skip stray bytes.
            continue
        block = data[offset : _find_block_end(data, offset)]
        offset += len(block)
        if block.startswith(IMAGE_SEPARATOR):
            yield _GifFrame(control_block, block)
            control_block = b""
        elif block.startswith(GRAPHIC_CONTROL_PREFIX):
            control_block = block


def _find_block_end(data: bytes, block_start: int) -> int:
    """Return the offset in `data` after the extension or image that begins at `block_start`."""
    if data.startswith(EXTENSION_INTRODUCER, block_start):
        offset = block_start + EXTENSION_PREFIX_BYTES
    else:
        descriptor_end = block_start + IMAGE_DESCRIPTOR_BYTES
        flags = data[descriptor_end - 1]
        offset = descriptor_end + _count_color_table_bytes(flags) + LZW_CODE_SIZE_BYTES
    while data[offset]:  # Each sub-block starts with its length, and the last one is empty.
        offset += data[offset] + 1
    return offset + 1


def _decode_frame(data: bytes, frame: _GifFrame, max_pixels: int) -> Layer:
    """Decode `frame` of the GIF file `data`. Pillow gets it as a separate file, whose screen it covers exactly."""
    left, top, size_fields = struct.unpack_from("<HH4s", frame.image_block, len(IMAGE_SEPARATOR))
    screen_header = SIGNATURE + size_fields + data[SCREEN_FLAGS_OFFSET : _get_first_block_offset(data)]
    descriptor_prefix = IMAGE_SEPARATOR + struct.pack("<HH", 0, 0)  # With the position set to the origin.
    image_block = descriptor_prefix + frame.image_block[len(descriptor_prefix) :]
    image = pillow.open_image(io.BytesIO(screen_header + frame.control_block + image_block + TRAILER), max_pixels)

    disposal = DISPOSE_NONE
    duration_ms = None
    if frame.control_block:
        flags, delay = struct.unpack_from("<BH", frame.control_block, CONTROL_FLAGS_OFFSET)
        disposal = COMPOSITOR_DISPOSALS.get((flags >> DISPOSAL_SHIFT) & DISPOSAL_MASK, DISPOSE_NONE)
        duration_ms = delay * DELAY_UNIT_MS
    pixels = np.asarray(image.convert("RGBA"))
    return Layer(pixels, top, left, is_blended=True, disposal=disposal, duration_ms=duration_ms)


def write_file(image_file: ImageFile, file: BinaryIO) -> None:
    """Write the pages of `image_file` to `file` as the frames of a GIF."""
    first_page = image_file.pages[0]
    images = [_to_frame_image(page) for page in image_file.pages]
    is_animation = len(images) > 1
    options = {
        "loop": _to_repeat_count(image_file.loop_count) if is_animation else None,
        "comment": encode_comment(first_page.metadata.text),
        "optimize": False,
    }
    if is_animation and first_page.raster.has_alpha:
        _write_transparent_animation(image_file.pages, images, file, options)
    else:
        pillow.save_images(image_file, images, file, "GIF", disposal=GIF_DISPOSE_NONE, **options)


def _write_transparent_animation(
    pages: list[Page], images: list[Image.Image], file: BinaryIO, options: dict[str, Any]
) -> None:
    """Write each of `images` as a full frame that is cleared before the next.

    Pillow's `save` would store only the differences between frames, and so lose pixels that become transparent.
    """
    header_blocks, _ = GifImagePlugin.getheader(images[0].copy(), None, options | {"duration": DELAY_UNIT_MS})
    file.writelines(header_blocks)
    for page, image in zip(pages, images, strict=True):
        frame_options: dict[str, Any] = {
            "duration": pillow.get_duration_ms(page),
            "disposal": GIF_DISPOSE_BACKGROUND,
            "include_color_table": True,
        }
        if image.has_transparency_data:
            frame_options["transparency"] = image.info["transparency"]
        file.writelines(GifImagePlugin.getdata(image, **frame_options))
    file.write(TRAILER)


def _to_frame_image(page: Page) -> Image.Image:
    """Return `page` as an indexed Pillow image with at most one transparent index."""
    palette = _get_palette(page)
    color_count = len(palette.colors)
    if color_count > MAX_COLOR_COUNT:
        raise InputError(
            f"GIF cannot hold over {MAX_COLOR_COUNT} colors in a frame, and a frame has {color_count:,}; write a .png"
        )
    if not page.raster.has_alpha:
        return pillow.to_indexed_image(palette)

    opacities = palette.colors[:, -1]
    partial_opacities = opacities[~np.isin(opacities, (0, 255))]
    if partial_opacities.size:
        raise InputError(f"GIF cannot hold partial transparency, such as alpha {partial_opacities[0]}; write a .png")
    is_transparent = opacities == 0
    if is_transparent.any():
        transparent_index = int(is_transparent.argmax())
        merged_indices = np.where(is_transparent, transparent_index, np.arange(color_count)).astype(np.uint8)
        palette = Palette(palette.colors, merged_indices[palette.indices])
    elif color_count < MAX_COLOR_COUNT:
        # Some viewers clear a frame only if it has a transparent index, so an unused one is added.
        transparent_index = color_count
        palette = replace(palette, colors=np.pad(palette.colors, [(0, 1), (0, 0)]))
    else:
        return pillow.to_indexed_image(palette)
    image = pillow.to_indexed_image(palette)
    image.info["transparency"] = transparent_index
    return image
