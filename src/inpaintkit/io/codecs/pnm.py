"""The Netpbm formats PBM, PGM and PPM.

Pillow handles only PBM, because it truncates 16-bit color to 8 bits. PGM and PPM are a header followed by an array.
"""

import re
from typing import BinaryIO

import numpy as np

from inpaintkit.core.dtypes import get_white_level
from inpaintkit.errors import InputError
from inpaintkit.io.codecs import pillow
from inpaintkit.io.formats import check_pixel_count
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.metadata.image_metadata import Metadata, decode_comments, encode_comment

# The digit after the "P" that starts a file.
ASCII_PGM = 2
ASCII_PPM = 3
BINARY_PGM = 5
BINARY_PPM = 6

MAX_HEADER_BYTES = 1 << 20
COMMENT_PATTERN = re.compile(rb"# ?([^\r\n]*)")
HEADER_FIELD_REGEX = rb"(?:\s|#[^\r\n]*+)+(\d+)"  # A number that follows whitespace or comments.
# The groups are the magic number of a PGM or PPM, the width, the height and the maximum value.
HEADER_PATTERN = re.compile(rb"P([2356])" + HEADER_FIELD_REGEX * 3 + rb"\s")


def read_file(file: BinaryIO, max_pixels: int) -> ImageFile:
    """Decode the ASCII or binary Netpbm `file`, which may have up to `max_pixels` pixels."""
    header = HEADER_PATTERN.match(file.read(MAX_HEADER_BYTES))
    if not header:
        return ImageFile([pillow.to_page(pillow.open_image(file, max_pixels), Metadata())])
    magic_number, width, height, max_value = map(int, header.groups())
    check_pixel_count(width * height, max_pixels)
    shape = (height, width, 3) if magic_number in (ASCII_PPM, BINARY_PPM) else (height, width)
    dtype = np.dtype(np.uint8 if max_value <= 255 else np.uint16)
    file.seek(header.end())
    data = file.read()
    if magic_number in (ASCII_PGM, ASCII_PPM):
        values = np.array(COMMENT_PATTERN.sub(b"", data).split(), dtype)
    else:
        values = np.frombuffer(data, dtype.newbyteorder(">"), int(np.prod(shape)))
        if HEADER_PATTERN.match(data[values.nbytes :].lstrip()):
            raise InputError("the PNM file contains several images; split it with pnmsplit, or save it as a TIFF")
    metadata = Metadata(text=decode_comments(COMMENT_PATTERN.findall(header[0])))
    page = Page.from_pixels(values.astype(dtype, copy=False).reshape(shape), metadata=metadata)
    return ImageFile([page.rescale_to_full_range(max_value)])


def write_file(image_file: ImageFile, file: BinaryIO) -> None:
    """Write the only page of `image_file` to `file` as binary PBM, PGM or PPM, as its pixels require."""
    (page,) = image_file.pages
    if page.is_bilevel:
        pillow.to_image(page).convert("1").save(file, "PPM")
        return
    magic_number = BINARY_PPM if page.raster.color_model == "RGB" else BINARY_PGM
    comments = b"".join(b"# %s\n" % line for line in encode_comment(page.metadata.text).splitlines())
    height, width = page.shape
    max_value = page.max_stored_value or int(get_white_level(page.pixels.dtype))
    file.write(b"P%d\n%s%d %d\n%d\n" % (magic_number, comments, width, height, max_value))
    file.write(np.ascontiguousarray(page.stored_values, page.pixels.dtype.newbyteorder(">")).data)
