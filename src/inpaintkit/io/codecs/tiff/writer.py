"""Write the pages of a TIFF file."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffWriter

from inpaintkit.io import formats
from inpaintkit.io.codecs.tiff.storage import TiffStorage, create_default_storage, flip_photometric_bits, to_color_map
from inpaintkit.io.codecs.tiff.tags import add_missing_tags, build_directory, get_description, to_writer_arguments
from inpaintkit.io.image_file import ImageFile, Page, PageWindows
from inpaintkit.io.metadata.ifd import Directory, TiffEncoding
from inpaintkit.runtime.threads import get_cpu_count

DEFLATE_LEVEL = 2  # The default, 6, takes several times as long for a slightly smaller file.
MAX_CLASSIC_TIFF_PIXEL_BYTES = 2**32 - 2**25  # The limit of 32-bit offsets, less a reserve for tags.
STACK_DESCRIPTION_PATTERN = re.compile(rb'ImageJ=|\{"shape"')  # The start of ImageJ's description, or tifffile's.


def write_file(image_file: ImageFile, file: BinaryIO) -> None:
    """Encode the pages of `image_file` into `file`, as a BigTIFF if the input was one or the size requires it."""
    pages = [replace(page, storage=page.storage or create_default_storage(page)) for page in image_file.pages]
    directories = [_build_page_directory(page) for page in pages]
    encoding: TiffEncoding = pages[0].storage.encoding
    if sum(page.pixels.nbytes for page in pages) > MAX_CLASSIC_TIFF_PIXEL_BYTES:
        encoding = replace(encoding, is_bigtiff=True)
    is_contiguous_stack = _needs_contiguous_pages(pages[0])
    with TiffWriter(file, bigtiff=encoding.is_bigtiff, byteorder=encoding.byte_order, ome=False) as writer:
        for page, directory in zip(pages, directories, strict=True):
            stored_pixels, write_options = _prepare_pixels(page)
            writer.write(
                stored_pixels,
                **write_options,
                **to_writer_arguments(directory),
                contiguous=is_contiguous_stack and not get_description(page.metadata),
                metadata=None,
                maxworkers=get_cpu_count(),
            )
    if any(directory.children for directory in directories):
        add_missing_tags(file, encoding, directories)


def write_geotiff(image_file: ImageFile, path: Path, windows: PageWindows | None) -> None:
    """Write `path` with `gdal.write_pages`, which may add sidecars, and then add the tags that GDAL ignores."""
    from inpaintkit.io.codecs import gdal

    gdal.write_pages(image_file.pages, path, formats.TIFF, windows)
    directories = [_build_page_directory(page) for page in image_file.pages]
    geo_metadata = image_file.pages[0].metadata.geo
    with path.open("r+b") as file:
        signature = file.read(4)
        encoding = TiffEncoding("<" if signature.startswith(b"II") else ">", is_bigtiff=b"+" in signature)
        add_missing_tags(file, encoding, directories, is_cog=bool(geo_metadata and geo_metadata.is_cog))


def _needs_contiguous_pages(first_page: Page) -> bool:
    """Return whether the pixels of all pages must be adjacent.

    ImageJ reads an uncompressed stack as one range of bytes, and so does tifffile for a stack that it has written.
    """
    options = first_page.storage.write_options
    if options["compression"] != COMPRESSION.NONE or options.get("tile"):
        return False
    return bool(STACK_DESCRIPTION_PATTERN.match(get_description(first_page.metadata)))


def _build_page_directory(page: Page) -> Directory:
    storage: TiffStorage = page.storage or create_default_storage(page)
    return build_directory(page, storage.tags, storage.original_shape)


def _prepare_pixels(page: Page) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the array to pass to `TiffWriter.write`, and the keyword arguments that describe its storage."""
    storage: TiffStorage = page.storage
    options: dict[str, Any] = storage.write_options | {"photometric": storage.photometric}
    palette = page.raster.palette
    if palette and storage.photometric == PHOTOMETRIC.PALETTE:
        # A fill sets the entries that only the holes used to black. tifffile writes only 8-bit and 16-bit indices, so
        # a shorter color map is padded.
        is_nonblack = palette.colors.any(axis=1, keepdims=True)
        colors = options["colormap"].T[: len(palette.colors)] * is_nonblack
        return palette.indices, options | {"colormap": to_color_map(colors)}
    if options["compression"] in (COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE):
        options["compressionargs"] = {"level": DEFLATE_LEVEL}
    pixels = page.pixels.astype(bool) if storage.bit_depth == 1 else page.pixels
    pixels = flip_photometric_bits(pixels, storage.photometric, storage.bit_depth)
    if options.get("planarconfig") == PLANARCONFIG.SEPARATE:
        pixels = np.moveaxis(pixels, -1, 0)
    return pixels, options
