"""Read a georeferenced raster one window at a time, without loading it into memory."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from inpaintkit.core.box import Box
from inpaintkit.core.raster import Raster
from inpaintkit.errors import InputError
from inpaintkit.io.formats import STDIO_PATH, TIFF, Format, check_pixel_count, count_effective_pixels
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.reader import open_input_file

if TYPE_CHECKING:
    from inpaintkit.io.codecs.gdal import GdalDataset

# Only the window around a very large hole has more pixels, and then it is checked against `max_pixels`.
MAX_UNCHECKED_WINDOW_PIXELS = 2048 * 2048


class GdalRasterSource:
    """A `RasterSource` on an open GDAL dataset. Any thread may read from it."""

    def __init__(self, dataset: "GdalDataset", corner_page: Page, format: Format, max_pixels: int) -> None:
        """Take the metadata and the pixel format from `corner_page`, which holds the first pixel of `dataset`."""
        self._dataset = dataset
        self._max_pixels = max_pixels
        self._lock = threading.Lock()  # A GDAL dataset serves one thread at a time.
        placeholder = replace(corner_page.broadcast_to(dataset.shape), metadata=corner_page.metadata.strip_previews())
        self.template = ImageFile([placeholder], format)  # The complete file, except for its pixel values.
        self.info = placeholder.info

    def read_page(self, box: Box) -> Page:
        """Return the pixels in `box`, with the file's metadata."""
        if box.area > MAX_UNCHECKED_WINDOW_PIXELS:
            check_pixel_count(count_effective_pixels(box.shape, self._dataset.channel_count), self._max_pixels)
        try:
            with self._lock:
                page = self._dataset.read_page(box)
        except OSError as error:
            raise InputError(
                f"the file is truncated or damaged ({error.__cause__ or error}); get a complete copy"
            ) from error
        return page.replace_raster_fields(origin=box.origin)

    def read_window(self, box: Box) -> Raster:
        """Return the pixels in `box`."""
        return self.read_page(box).raster


@contextmanager
def open_large_raster(path: Path, min_pixels: int, max_pixels: int) -> Iterator[GdalRasterSource | None]:
    """Yield a source for `path` if it is one georeferenced raster of more than `min_pixels`, and otherwise None."""
    with ExitStack() as exit_stack:
        source = None
        if path != STDIO_PATH and path.is_file():
            with open_input_file(path) as (file, format):
                source = _open_source(file, format, min_pixels, max_pixels, exit_stack)
        yield source


def _open_source(
    file: BinaryIO, format: Format, min_pixels: int, max_pixels: int, exit_stack: ExitStack
) -> GdalRasterSource | None:
    """Return the source that `open_large_raster` yields. Its dataset stays open until `exit_stack` closes."""
    tiff_ifd = None
    if format is TIFF:
        from inpaintkit.io.codecs import tiff

        tiff_ifd = tiff.read_large_geotiff_ifd(file, min_pixels)
    if tiff_ifd is None and not format.is_gdal_only:
        return None
    from inpaintkit.io.codecs import gdal

    dataset = exit_stack.enter_context(gdal.open_first_dataset(file))
    if count_effective_pixels(dataset.shape, dataset.channel_count) <= min_pixels:
        return None
    check_pixel_count(count_effective_pixels(dataset.block_shape, dataset.channel_count), max_pixels)
    corner_page = dataset.read_page(Box(0, 0, 1, 1))
    if tiff_ifd is not None:
        corner_page = tiff.attach_tags(corner_page, tiff_ifd)
    return GdalRasterSource(dataset, corner_page, format, max_pixels)
