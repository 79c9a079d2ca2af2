"""JPEG. The additional images that phones embed (previews, depth maps and gain maps) are not read."""

import struct
from dataclasses import replace
from typing import Any, BinaryIO

import imagecodecs
from PIL import JpegImagePlugin

from inpaintkit.io.codecs import pillow
from inpaintkit.io.formats import check_pixel_count
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.metadata.extended_xmp import merge_extended_xmp, split_extended_xmp
from inpaintkit.io.metadata.image_metadata import EXIF_PREFIX, Metadata, decode_comments, encode_comment, get_dpi

APP1_MARKER = b"\xff\xe1"
APP13_MARKER = b"\xff\xed"
COMMENT_MARKER = b"\xff\xfe"
END_OF_IMAGE_MARKER = b"\xff\xd9"
PHOTOSHOP_PREFIX = b"Photoshop 3.0\0"
SEGMENT_LENGTH_FIELD = struct.Struct(">H")  # The length includes this field.
MAX_PAYLOAD_BYTES = 65533
DEFAULT_ENCODER_OPTIONS = {"quality": 95, "subsampling": "4:4:4"}  # For an input without quantization tables to reuse.


def is_cmyk(file: BinaryIO) -> bool:
    """Return whether the JPEG `file` has CMYK pixels. Only its header is read."""
    return JpegImagePlugin.JpegImageFile(file).mode == "CMYK"


def read_file(file: BinaryIO, max_pixels: int) -> ImageFile:
    """Decode the JPEG `file`, which may have up to `max_pixels` pixels. The page's `storage` is its encoder options."""
    image = JpegImagePlugin.JpegImageFile(file)
    scan_start = file.tell()
    check_pixel_count(image.width * image.height, max_pixels)
    metadata = _extract_metadata(image)
    encoder_options: dict[str, Any] = {
        "qtables": image.quantization,
        "subsampling": JpegImagePlugin.get_sampling(image),
        "progressive": "progressive" in image.info,
    }
    if image.mode == "CMYK":  # Pillow handles Adobe's convention of storing it inverted.
        page = replace(pillow.to_page(image, metadata), storage=encoder_options)
    else:
        file.seek(0)
        data = file.read()
        if data.rfind(END_OF_IMAGE_MARKER) < scan_start:  # libjpeg would fill the missing rows with gray.
            raise EOFError(f"the data ends after {len(data):,} bytes, without an end-of-image marker")
        page = Page.from_pixels(imagecodecs.jpeg8_decode(data), metadata=metadata, storage=encoder_options)
    return ImageFile([page], is_lossy=True)


def _extract_metadata(image: JpegImagePlugin.JpegImageFile) -> Metadata:
    """Return the metadata of `image`, including the kinds that span several segments."""

    def get_payloads(marker_name: str) -> list[bytes]:
        return [payload for name, payload in image.applist if name == marker_name]

    metadata = pillow.extract_metadata(image.info)
    photoshop_payloads = [payload for payload in get_payloads("APP13") if payload.startswith(PHOTOSHOP_PREFIX)]
    return replace(
        metadata,
        photoshop=b"".join(payload.removeprefix(PHOTOSHOP_PREFIX) for payload in photoshop_payloads),
        xmp=merge_extended_xmp(metadata.xmp, get_payloads("APP1")),
        text=decode_comments(get_payloads("COM")),
        # Without a JFIF unit, Pillow uses EXIF's horizontal resolution for both axes, or a default.
        dpi=metadata.dpi if image.info.get("jfif_unit") else get_dpi(metadata.exif.tags),
    )


def write_file(image_file: ImageFile, file: BinaryIO) -> None:
    """Write the only page of `image_file` to `file` as JPEG, with the encoder options of a JPEG input."""
    (page,) = image_file.pages
    metadata = page.metadata
    encoder_options = page.storage or DEFAULT_ENCODER_OPTIONS
    standard_xmp, extended_xmp_payloads = split_extended_xmp(metadata.xmp)
    extra_segments = (
        _encode_segments(APP1_MARKER, extended_xmp_payloads)
        + _encode_segments(APP13_MARKER, _split_into_payloads(metadata.photoshop, PHOTOSHOP_PREFIX))
        + _encode_segments(COMMENT_MARKER, _split_into_payloads(encode_comment(metadata.text)))
    )
    pillow.to_image(page).save(
        file,
        "JPEG",
        **encoder_options,
        icc_profile=metadata.icc,
        exif=EXIF_PREFIX + metadata.serialize_exif() if metadata.exif else b"",
        xmp=standard_xmp,
        dpi=metadata.dpi or (0, 0),
        extra=extra_segments,
    )


def _split_into_payloads(data: bytes, prefix: bytes = b"") -> list[bytes]:
    """Split `data` into payloads that each start with `prefix` and fit in one segment."""
    capacity = MAX_PAYLOAD_BYTES - len(prefix)
    return [prefix + data[start : start + capacity] for start in range(0, len(data), capacity)]


def _encode_segments(marker: bytes, payloads: list[bytes]) -> bytes:
    """Return one segment with `marker` for each of `payloads`, concatenated."""
    return b"".join(
        marker + SEGMENT_LENGTH_FIELD.pack(SEGMENT_LENGTH_FIELD.size + len(payload)) + payload for payload in payloads
    )
