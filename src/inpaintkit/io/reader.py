"""Read an `ImageFile` in any format."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from inpaintkit.core.palette import Palette
from inpaintkit.errors import InputError, prefix_errors
from inpaintkit.io import formats
from inpaintkit.io.formats import MAX_PIXELS, SIGNATURE_BYTES, STDIO_PATH, Format, detect_format
from inpaintkit.io.gzip_stream import is_gzipped_fits
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.orientation import Orientation
from inpaintkit.io.sidecars import find_sidecars


def read_image_file(path: Path | str, max_pixels: int = MAX_PIXELS, extension: str | None = None) -> ImageFile:
    """Read every page of `path` in its display orientation, without embedded previews. The path `-` is standard input.

    The pages of a FITS file are its science images, or those of the `extension` with this number or name.
    """
    path = Path(path)
    with open_input_file(path) as (file, format):
        image_file = _decode_file(file, format, max_pixels, extension)
        pages = list(image_file.pages)
        if format.uses_geo_sidecars and hasattr(file, "name") and find_sidecars(path):
            from inpaintkit.io.codecs import gdal

            pages[0] = gdal.apply_sidecars(pages[0], file)
        pages = [_orient_page(replace(page, metadata=page.metadata.strip_previews())) for page in pages]
        _check_pages_not_empty(pages)
        return replace(image_file, pages=pages, format=format)


def select_lossless_format(path: Path) -> Format:
    """Return the format of `path` if writing it loses nothing, or else PNG, TIFF or Matroska. No pixel is decoded."""
    with open_input_file(path) as (file, format):
        if format.is_video:
            return formats.MATROSKA
        if not format.is_writable or _is_cmyk_jpeg(file, format):
            return formats.TIFF
        if format.is_lossy or _is_lossy_webp(file, format):
            return formats.PNG
        return format


@contextmanager
def open_input_file(path: Path) -> Iterator[tuple[BinaryIO, Format]]:
    """Yield the open, seekable file and its format. Any exception in the block becomes an `InputError` about `path`."""
    with prefix_errors(path), _open_seekable_file(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # They concern Pillow's EXIF parser, whose result is unused.
        format = formats.FITS if is_gzipped_fits(file) else detect_format(file.read(SIGNATURE_BYTES), path)
        file.seek(0)
        try:
            yield file, format
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Decoders raise many exception types for a corrupt file.
            raise InputError(
                f"the {format.name} file is truncated, damaged or unsupported ({error.__cause__ or error}); "
                "get a complete copy, or save it again"
            ) from error


def _open_seekable_file(path: Path) -> BinaryIO:
    """Open `path` for reading. Standard input and a named pipe are read into memory."""
    try:
        if path == STDIO_PATH:
            if sys.stdin is None:
                raise InputError("standard input is closed; name a file")
            return io.BytesIO(sys.stdin.buffer.read())
        if path.is_fifo():
            return io.BytesIO(path.read_bytes())
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{error.strerror}; name a readable image file") from error


def _decode_file(file: BinaryIO, format: Format, max_pixels: int, extension: str | None) -> ImageFile:
    if format is formats.FITS:
        from inpaintkit.io.codecs import fits

        return fits.read_file(file, max_pixels, extension)
    return format.load_decoder().read_file(file, max_pixels)


def _is_cmyk_jpeg(file: BinaryIO, format: Format) -> bool:
    if format is not formats.JPEG:
        return False
    from inpaintkit.io.codecs import jpeg

    return jpeg.is_cmyk(file)


def _is_lossy_webp(file: BinaryIO, format: Format) -> bool:
    if format is not formats.WEBP:
        return False
    from inpaintkit.io.codecs import webp

    return webp.is_lossy(file)


def _check_pages_not_empty(pages: list[Page]) -> None:
    if not pages:
        raise InputError("the file has no pages, and so contains no pixels; get a complete copy")
    for page_number, page in enumerate(pages, 1):
        if not page.pixels.size:
            raise InputError(
                f"page {page_number} has shape {page.pixels.shape} and contains no pixels; get a complete copy"
            )


def _orient_page(page: Page) -> Page:
    """Apply the EXIF orientation of `page` to its arrays, and reset it in the metadata."""
    metadata = page.metadata
    orientation = Orientation.from_exif(metadata.orientation)
    if orientation.is_identity or metadata.is_georeferenced:  # GIS software ignores the orientation.
        return page
    if orientation.swaps_axes:
        metadata = metadata.swap_resolution_axes()
    palette = page.raster.palette
    if palette:
        palette = Palette(palette.colors, _copy_oriented_array(palette.indices, orientation))
    valid = page.raster.valid
    if valid is not None:
        valid = _copy_oriented_array(valid, orientation)
    pixels = _copy_oriented_array(page.pixels, orientation)
    page = replace(page, metadata=metadata.reset_orientation())
    return page.replace_raster_fields(pixels=pixels, palette=palette, valid=valid)


def _copy_oriented_array(array: np.ndarray, orientation: Orientation) -> np.ndarray:
    """Return a contiguous copy of the H×W or H×W×C `array`, with `orientation` applied."""
    # Copying each pixel as one element of a void dtype is several times faster than copying its channels.
    samples = np.ascontiguousarray(array).reshape(*array.shape[:2], -1)
    void_pixels = samples.view(f"V{samples[0, 0].nbytes}")
    oriented_pixels = np.ascontiguousarray(orientation.orient_array(void_pixels))
    return oriented_pixels.view(array.dtype).reshape(oriented_pixels.shape[:2] + array.shape[2:])
