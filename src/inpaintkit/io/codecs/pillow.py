"""Conversion between Pillow images and pages, which several codecs share."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageSequence

from inpaintkit.core.palette import Palette
from inpaintkit.core.raster import Raster
from inpaintkit.io.formats import check_pixel_count
from inpaintkit.io.frame_compositor import DisplayedFrame, build_animation
from inpaintkit.io.image_file import BLACK_AND_WHITE, ImageFile, Page
from inpaintkit.io.metadata.image_metadata import Metadata, decode_comments, parse_exif

Image.MAX_IMAGE_PIXELS = None  # `max_pixels` is the limit, and Pillow's would warn far below it.

DEFAULT_DURATION_MS = 100
MAX_PALETTE_COLOR_COUNT = 256
MODES_BY_CHANNEL_LAYOUT = {"gray": "L", "gray with alpha": "LA", "RGB": "RGB", "RGB with alpha": "RGBA", "CMYK": "CMYK"}

# The CICP code points (ITU-T H.273) that are equivalent to what viewers assume for an untagged file.
DEFAULT_CICP_PRIMARIES = (1, 2)  # BT.709, which sRGB shares, and unspecified.
DEFAULT_CICP_TRANSFER_FUNCTIONS = (1, 2, 6, 13)  # BT.709, unspecified, BT.601 and sRGB.
CICP_RGB_MATRIX = 0
CICP_FULL_RANGE = 1


def open_image(file: BinaryIO, max_pixels: int) -> Image.Image:
    """Open `file` without decoding its pixels, and check that one frame has at most `max_pixels` of them."""
    image = Image.open(file)
    check_pixel_count(image.width * image.height, max_pixels)
    return image


def get_frame_count(image: Image.Image) -> int:
    """Return the number of frames of `image`, which is 1 for a format without animation."""
    return getattr(image, "n_frames", 1)


def decode_frames(image: Image.Image, max_pixels: int, metadata: Metadata, is_lossy: bool = False) -> ImageFile:
    """Decode each frame of `image` as it is displayed. Together they may have up to `max_pixels` pixels."""
    frame_count = get_frame_count(image)
    check_pixel_count(image.width * image.height * frame_count, max_pixels)
    if frame_count == 1:
        return ImageFile([to_page(image, metadata)], is_lossy=is_lossy)
    loop_count = image.info.get("loop", 1)
    return build_animation(_iter_displayed_frames(image), metadata, loop_count, is_lossy)


def _iter_displayed_frames(image: Image.Image) -> Iterator[DisplayedFrame]:
    for frame in ImageSequence.Iterator(image):
        pixels = np.asarray(frame.convert("RGBA"))  # Pillow sets the duration only when it decodes the frame.
        yield DisplayedFrame(pixels, frame.info.get("duration"))


def to_page(image: Image.Image, metadata: Metadata) -> Page:
    """Decode the current frame of `image` to a page with `metadata`. Bilevel and indexed images get a palette."""
    if image.mode == "1":
        return Page.from_indices(BLACK_AND_WHITE, np.asarray(image).view(np.uint8) & 1, metadata=metadata)
    if image.mode == "P":
        return Page.from_indices(_get_palette_colors(image), np.asarray(image), metadata=metadata)
    if image.mode == "CMYK":
        return Page(Raster(np.asarray(image), color_model="CMYK"), metadata=metadata)
    if "transparency" in image.info:  # A color key.
        image = image.convert(image.mode + "A")
    return Page.from_pixels(np.asarray(image), metadata=metadata)


def _get_palette_colors(image: Image.Image) -> np.ndarray:
    """Return the N×3 or N×4 uint8 palette of the indexed `image`, extended to the largest index that it uses."""
    stored_color_count = len(image.getpalette() or ()) // 3
    max_index = int(np.max(image.getextrema()))
    color_count = max(stored_color_count, max_index + 1)
    index_row = image.crop((0, 0, color_count, 1))  # A crop has the same palette and transparency.
    index_row.putdata(range(color_count))
    return np.asarray(index_row.convert("RGBA" if image.has_transparency_data else "RGB"))[0]


def extract_metadata(info: dict[Any, Any]) -> Metadata:
    """Return the ICC profile, EXIF, XMP, resolution and comment in the `info` of a Pillow image."""
    dpi = info.get("dpi", (0, 0))
    comment = info.get("comment")
    return Metadata(
        icc=info.get("icc_profile") or b"",
        exif=parse_exif(info.get("exif")),
        xmp=info.get("xmp") or b"",
        dpi=(float(dpi[0]), float(dpi[1])) if min(dpi) > 0 else None,
        text=decode_comments([comment] if isinstance(comment, bytes) else []),
    )


def with_cicp(metadata: Metadata, primaries: int, transfer_function: int) -> Metadata:
    """Return `metadata` with the CICP code points `primaries` and `transfer_function`, for pixels decoded to RGB.

    They are omitted if they are the defaults, or if there is an ICC profile.
    """
    is_default = primaries in DEFAULT_CICP_PRIMARIES and transfer_function in DEFAULT_CICP_TRANSFER_FUNCTIONS
    if metadata.icc or is_default:
        return metadata
    return replace(metadata, cicp=bytes([primaries, transfer_function, CICP_RGB_MATRIX, CICP_FULL_RANGE]))


def to_image(page: Page) -> Image.Image:
    """Return the uint8 pixels of `page` as a Pillow image, without a palette or metadata."""
    height, width = page.shape
    mode = MODES_BY_CHANNEL_LAYOUT[page.info.channel_layout]
    return Image.frombytes(mode, (width, height), np.ascontiguousarray(page.pixels))


def to_indexed_image(palette: Palette) -> Image.Image:
    """Return the indices and colors of `palette` as a Pillow image of mode P, without alpha."""
    image = Image.fromarray(palette.indices.astype(np.uint8, copy=False))
    is_gray = palette.colors.shape[1] <= 2
    rgb_channels = [0, 0, 0] if is_gray else [0, 1, 2]
    image.putpalette(palette.colors[:, rgb_channels].tobytes())
    return image


def has_small_palette(page: Page) -> bool:
    """Return whether `page` has a palette of up to 256 uint8 colors, as `to_indexed_image` requires."""
    palette = page.raster.palette
    return palette is not None and page.pixels.dtype == np.uint8 and len(palette.colors) <= MAX_PALETTE_COLOR_COUNT


def get_metadata_options(metadata: Metadata) -> dict[str, bytes]:
    """Return the options of `Image.save` that embed the ICC profile, EXIF and XMP of `metadata`."""
    return {"icc_profile": metadata.icc, "exif": metadata.serialize_exif(), "xmp": metadata.xmp}


def get_duration_ms(page: Page) -> float:
    """Return how long `page` is displayed as a frame of an animation."""
    return DEFAULT_DURATION_MS if page.duration_ms is None else page.duration_ms


def save_images(
    image_file: ImageFile, images: list[Image.Image], file: BinaryIO, format_name: str, **options: Any
) -> None:
    """Write `images`, one for each page of `image_file`, to `file` in Pillow's format `format_name`.

    Several images become an animation with the timing of `image_file`, unless `options` for `Image.save` override it.
    """
    if len(images) > 1:
        animation_options = {
            "save_all": True,
            "append_images": images[1:],
            "duration": [get_duration_ms(page) for page in image_file.pages],
            "loop": image_file.loop_count or 0,
        }
        options = animation_options | options
    images[0].save(file, format_name, **options)
