"""AVIF. Pillow would truncate 10 and 12 bits to 8, so imagecodecs decodes those depths."""

import re
import struct
from dataclasses import replace
from typing import BinaryIO

import imagecodecs

from inpaintkit.errors import InputError
from inpaintkit.io.codecs import pillow
from inpaintkit.io.image_file import ImageFile, Page, rescale_integers
from inpaintkit.io.metadata.image_metadata import ORIENTATION_TAG, Metadata

ENCODER_QUALITY = 90
# The group is the CICP code points of the primaries and of the transfer function.
NCLX_BOX_PATTERN = re.compile(rb"colrnclx(....)", re.DOTALL)
AV1C_FLAGS_OFFSET = 6  # From the type of the av1C box to the third byte of its body.
HIGH_BIT_DEPTH_FLAG = 0x40
TWELVE_BIT_FLAG = 0x20


def read_file(file: BinaryIO, max_pixels: int) -> ImageFile:
    """Decode the AVIF `file`, which may have up to `max_pixels` pixels. Depths over 8 bits are rescaled to 16."""
    image = pillow.open_image(file, max_pixels)
    file.seek(0)
    data = file.read()
    metadata = pillow.extract_metadata(image.info)
    if nclx_box := NCLX_BOX_PATTERN.search(data):
        primaries, transfer_function = struct.unpack(">HH", nclx_box[1])
        metadata = pillow.with_cicp(metadata, primaries, transfer_function)

    bit_depth = _parse_bit_depth(data)
    if bit_depth == 8:
        return pillow.decode_frames(image, max_pixels, metadata, is_lossy=True)
    if pillow.get_frame_count(image) > 1:
        raise InputError(f"a {bit_depth}-bit animated AVIF cannot be read without loss; save its frames as a TIFF")
    pixels = imagecodecs.avif_decode(data)
    if pixels.itemsize > 1:  # Otherwise `bit_depth` was that of a gain map.
        pixels = rescale_integers(pixels, 2**bit_depth - 1, 65535)
    return ImageFile([Page.from_pixels(pixels, metadata=metadata)], is_lossy=True)


def _parse_bit_depth(data: bytes) -> int:
    """Return the bit depth in the first av1C box of the AVIF file `data`."""
    flags = data[data.index(b"av1C") + AV1C_FLAGS_OFFSET]
    if not flags & HIGH_BIT_DEPTH_FLAG:
        return 8
    return 12 if flags & TWELVE_BIT_FLAG else 10


def write_file(image_file: ImageFile, file: BinaryIO) -> None:
    """Write `image_file` to `file` as lossy 8-bit AVIF, which is animated if there are several pages."""
    images = [pillow.to_image(page) for page in image_file.pages]
    # Pillow rewrites, and so corrupts, any EXIF that has an orientation. The pixels are upright, and need none.
    metadata_options = pillow.get_metadata_options(_remove_orientation_tag(image_file.pages[0].metadata))
    pillow.save_images(
        image_file, images, file, "AVIF", quality=ENCODER_QUALITY, subsampling="4:4:4", **metadata_options
    )


def _remove_orientation_tag(metadata: Metadata) -> Metadata:
    tags = {code: tag for code, tag in metadata.exif.tags.items() if code != ORIENTATION_TAG}
    return replace(metadata, exif=replace(metadata.exif, tags=tags))
