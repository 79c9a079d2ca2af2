"""Georeferenced rasters, through GDAL and rasterio.

`iter_datasets` opens the pages of a file, a `GdalDataset` reads any window of one, and `write_windows` stores windows
as they arrive. `read_file` and `write_pages` do the same for complete pages.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from inpaintkit.core.box import Box
from inpaintkit.io.codecs.gdal.reader import GdalDataset, iter_datasets
from inpaintkit.io.codecs.gdal.safe_open import ensure_utf8_path
from inpaintkit.io.codecs.gdal.writer import write_windows
from inpaintkit.io.formats import Format, check_pixel_count, count_effective_pixels
from inpaintkit.io.image_file import ImageFile, Page, PageWindows
from inpaintkit.io.metadata.georeferencing import GeoMetadata
from inpaintkit.io.sidecars import find_full_name_sidecars


def read_file(file: BinaryIO, max_pixels: int) -> ImageFile:
    """Decode all pages of `file`. `max_pixels` limits their total size."""
    pages = []
    pixel_count = 0
    with ensure_utf8_path(file) as path:
        for dataset in iter_datasets(path):
            pixel_count += count_effective_pixels(dataset.shape, dataset.channel_count, dataset.block_shape)
            check_pixel_count(pixel_count, max_pixels)
            pages.append(dataset.read_page(Box.from_shape(dataset.shape)))
    return ImageFile(pages)


@contextmanager
def open_first_dataset(file: BinaryIO) -> Iterator[GdalDataset]:
    """Yield the first page of `file`, without reading its pixels."""
    with ensure_utf8_path(file) as path, closing(iter_datasets(path)) as dataset_iterator:
        yield next(dataset_iterator)


def apply_sidecars(page: Page, file: BinaryIO) -> Page:
    """Add the georeferencing, nodata value and mask band in the sidecars of `file` to its decoded `page`."""
    with ensure_utf8_path(file) as path:
        for dataset in iter_datasets(path):
            geo_metadata = replace(dataset.geo_metadata, in_sidecars=True)
            if not geo_metadata.is_georeferenced and not find_full_name_sidecars(path):
                continue  # The files merely have the same stem, such as LaTeX's .aux.
            # GDAL reports a transparent color as nodata, but the page already has it as alpha.
            nodata = None if page.raster.has_alpha else dataset.reader.nodata
            valid = dataset.read_valid_mask(Box.from_shape(page.shape))
            page = replace(page, metadata=replace(page.metadata, geo=geo_metadata))
            page = page.replace_raster_fields(is_scientific=geo_metadata.is_georeferenced, nodata=nodata, valid=valid)
            page = page.with_stored_domain(dataset.domain)
    return page


def write_pages(pages: list[Page], path: Path, format: Format, windows: PageWindows | None = None) -> None:
    """Write `pages` to `path`. If there is one page, `windows` may supply its pixels.

    GDAL may create sidecars next to `path`, so its directory should be a new one.
    """
    for page in pages:
        page_windows = windows or [(Box.from_shape(page.shape), page)]
        write_windows(page.metadata.geo or GeoMetadata(), page.shape, page_windows, path, format)
