"""HEIC, which needs the heif extra. Thumbnails, depth maps and gain maps are not read."""

from typing import Any, BinaryIO

import numpy as np

from inpaintkit.core.raster import Raster
from inpaintkit.errors import InputError
from inpaintkit.io.codecs import pillow
from inpaintkit.io.formats import check_pixel_count
from inpaintkit.io.image_file import ImageFile, Page

try:
    import pillow_heif
except ImportError as error:
    raise InputError("HEIC needs the heif extra; run: pip install 'inpaintkit[heif]'") from error

ENCODER_QUALITY = 90


def read_file(file: BinaryIO, max_pixels: int) -> ImageFile:
    """Decode each image of the HEIC `file` to a page. Together they may have up to `max_pixels` pixels."""
    heif_file = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
    check_pixel_count(sum(heif_image.size[0] * heif_image.size[1] for heif_image in heif_file), max_pixels)
    return ImageFile([_decode_page(heif_image) for heif_image in heif_file], is_lossy=True)


def _decode_page(heif_image: Any) -> Page:
    # libheif applies the container's orientation, which EXIF only duplicates.
    metadata = pillow.extract_metadata(heif_image.info).reset_orientation()
    if nclx_profile := heif_image.info.get("nclx_profile"):
        metadata = pillow.with_cicp(metadata, nclx_profile["color_primaries"], nclx_profile["transfer_characteristics"])
    raster = Raster.from_image(np.array(heif_image), is_premultiplied=heif_image.premultiplied_alpha)
    return Page(raster, metadata=metadata)


def write_file(image_file: ImageFile, file: BinaryIO) -> None:
    """Write the only page of `image_file` to `file` as lossy 8-bit HEIC."""
    (page,) = image_file.pages
    metadata_options = {name: block for name, block in pillow.get_metadata_options(page.metadata).items() if block}
    heif_file = pillow_heif.from_pillow(pillow.to_image(page))
    heif_file.save(file, quality=ENCODER_QUALITY, chroma=444, **metadata_options)
