"""Sinks that hold all pages in memory."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from inpaintkit.app.job import Job
from inpaintkit.app.sinks.base import Sink
from inpaintkit.app.uncertainty_output import create_uncertainty_file
from inpaintkit.core.filled_window import FilledWindow, create_zero_deviation, merge_windows
from inpaintkit.engine.options import FillOptions
from inpaintkit.engine.preprocess import pad_raster
from inpaintkit.errors import prefix_errors
from inpaintkit.io.formats import check_pixel_count
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.writer import select_output_format, write_image_file

logger = logging.getLogger("inpaintkit")


class MemorySink(Sink):
    """Builds a filled copy of an `ImageFile`, in any order of its pages."""

    def __init__(self, original: ImageFile) -> None:
        self.image_file = replace(original, pages=list(original.pages))
        self.deviations: dict[int, np.ndarray] = {}  # H×W×C, by page index, if uncertainty was requested.

    @property
    def stores_errors(self) -> bool:
        """Whether any page has errors in its file."""
        return any(page.has_stored_errors for page in self.image_file.pages)

    def write_frame(self, index: int, windows: Iterable[FilledWindow], options: FillOptions) -> None:
        """Replace page `index` by its filled copy."""
        page = self.image_file.pages[index]
        if page.has_stored_errors and not options.extend:
            windows = list(windows)
            page = _record_fill_deviation(page, windows, options.content)
        filled = merge_windows(pad_raster(page.raster, options.extend), windows, options.uncertainty)
        page = page.with_filled_raster(filled.raster)
        if options.extend and page.metadata.geo:
            left, top, _, _ = options.extend
            if left or top:
                page = replace(page, metadata=replace(page.metadata, geo=page.metadata.geo.shift_origin(left, top)))
        self.image_file.pages[index] = page
        if filled.deviation is not None:
            self.deviations[index] = filled.deviation

    def write_files(self, job: Job, content: str, overwrites_uncertainty: bool) -> None:
        """Write the outputs of `job`. The uncertainty comes first, so that a result that exists is complete."""
        config = job.config
        if config.uncertainty_path:
            deviations = [deviation for _, deviation in sorted(self.deviations.items())]
            uncertainty_file = create_uncertainty_file(self.image_file, deviations, config.uncertainty_path, content)
            write_image_file(uncertainty_file, config.uncertainty_path, overwrite=overwrites_uncertainty)
        write_image_file(self.image_file, job.output, overwrite=config.overwrite, format=config.format)


class ImageSink(MemorySink):
    """Writes one image file, and its uncertainty, after its last page."""

    def __init__(self, job: Job, original: ImageFile) -> None:
        super().__init__(original)
        config = job.config
        self._job = job
        self._format = select_output_format(original, job.output, config.format)
        if config.uncertainty_path:
            blank_pages = [Page.from_pixels(np.broadcast_to(np.uint8(0), page.shape)) for page in original.pages]
            select_output_format(ImageFile(blank_pages), config.uncertainty_path)
        left, top, right, bottom = config.options.extend or (0, 0, 0, 0)
        with prefix_errors(job.source):
            for page in original.pages:
                height, width = page.shape
                check_pixel_count((top + height + bottom) * (left + width + right), config.max_pixels)

    def finish_output(self, content: str) -> None:
        """Write the files."""
        self.write_files(self._job, content, self._job.config.overwrite)
        if self._format.is_lossy:
            logger.info("%s is lossy, so pixels outside the holes change a little too", self._format.name)


def _record_fill_deviation(page: Page, windows: list[FilledWindow], content: str) -> Page:
    """Return `page` with the values that `windows` have filled entered in its `fill_deviation`."""
    if not any(window.raster.hole.any() for window in windows):
        return page
    fill_deviation = create_zero_deviation(page.raster) if page.fill_deviation is None else page.fill_deviation.copy()
    for window in windows:
        deviation: np.ndarray | float = np.nan
        if window.deviation is not None and content != "classes":  # For classes, it is an error probability.
            deviation = np.where(window.deviation > 0, window.deviation, np.nan)
        np.copyto(fill_deviation[window.raster.box.slices], deviation, where=window.raster.hole)
    return replace(page, fill_deviation=fill_deviation)
