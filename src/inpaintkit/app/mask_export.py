"""Write the mask that a fill would use, and a preview of it, for `inpaint mask`."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from inpaintkit.app.prefetch import prefetch_during_decode
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.errors import prefix_errors
from inpaintkit.io.atomic_write import check_output_path, check_paths_distinct
from inpaintkit.io.formats import NPY, PNG, STDIO_PATH, get_output_format
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.writer import select_output_format, write_image_file
from inpaintkit.masks import MaskSpec
from inpaintkit.masks.builder import MaskBuilder
from inpaintkit.masks.mask_pages import is_mask_page
from inpaintkit.masks.overlay import render_mask_file, render_preview_file
from inpaintkit.masks.reduced_pages import find_reduced_pages
from inpaintkit.runtime.log_capture import suppress_repeated_messages

logger = logging.getLogger("inpaintkit")


class MaskCoverage(NamedTuple):
    """The size of the holes, over all pages."""

    pixel_count: int
    fraction: float  # Of all pixels.


def export_mask(
    image_path: Path,
    mask_spec: MaskSpec,
    output_path: Path | None,
    preview_path: Path | None,
    *,
    is_sequence: bool,
    overwrite: bool,
    max_pixels: int,
) -> MaskCoverage:
    """Build the mask of `image_path`. Write it to `output_path`, and the tinted image to `preview_path`, if given."""
    written_paths = [path for path in (output_path, preview_path) if path]
    check_paths_distinct(written_paths, [image_path, mask_spec.protect])
    check_paths_distinct([preview_path], [mask_spec.file])  # `output_path` may replace the mask file, as to grow it.
    for path in written_paths:
        check_output_path(path, overwrite)

    builder = MaskBuilder(mask_spec, max_pixels)
    with prefetch_during_decode(image_path, mask_spec, max_pixels):
        image_file = builder.read_image(image_path)
    with prefix_errors(image_path), suppress_repeated_messages():
        if is_sequence:
            image_file = image_file.as_sequence()
        pages = image_file.pages
        if mask_spec.mask_page and not mask_spec.page:  # The mask is of the images, not of itself or their previews.
            pages = [page for page in pages if not is_mask_page(page)]
            reduced_indices = find_reduced_pages(pages)
            pages = [page for index, page in enumerate(pages) if index not in reduced_indices]
        masks = builder.build_page_masks(pages, image_file.is_time_series)
    holes = [to_pixel_mask(mask) for mask in masks]

    files_by_path = {}
    if output_path:
        files_by_path[output_path] = _render_for_format(masks, output_path)
    if preview_path:
        files_by_path[preview_path] = render_preview_file(pages, holes)
    _write_files(files_by_path, overwrite)

    hole_pixel_count = sum(int(np.count_nonzero(hole)) for hole in holes)
    return MaskCoverage(hole_pixel_count, hole_pixel_count / sum(hole.size for hole in holes))


def _render_for_format(masks: list[np.ndarray], path: Path) -> ImageFile:
    """Return the mask file for `path`. It has a band for each channel of `masks` if the format can hold that."""
    channel_count = max(mask.shape[2] for mask in masks)
    if channel_count == 1:
        return render_mask_file(masks)
    with prefix_errors(path):
        format = PNG if path == STDIO_PATH else get_output_format(path)
    if format.channel_layouts is not None:
        logger.info("the holes differ between bands, but %s marks whole pixels; write a .tif to keep the bands", path)
        return render_mask_file([to_pixel_mask(mask) for mask in masks])
    if format is NPY:  # As bool, three or four bands are not read as colors.
        return ImageFile([Page(Raster(np.broadcast_to(mask != 0, (*mask.shape[:2], channel_count)))) for mask in masks])
    return render_mask_file(masks)


def _write_files(files_by_path: dict[Path, ImageFile], overwrite: bool) -> None:
    """Write each file to its path, or none if the format of any path cannot hold its file."""
    for path, image_file in files_by_path.items():
        select_output_format(image_file, path)
    for path, image_file in files_by_path.items():
        write_image_file(image_file, path, overwrite=overwrite)
