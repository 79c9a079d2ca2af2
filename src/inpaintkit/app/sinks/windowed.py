"""The sink of a georeferenced raster that is too large for memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inpaintkit.app.job import Job
from inpaintkit.app.sinks.base import Sink
from inpaintkit.app.uncertainty_output import create_uncertainty_page
from inpaintkit.core.box import Box
from inpaintkit.core.filled_window import FilledWindow, create_zero_deviation, paste_windows
from inpaintkit.core.palette import Palette
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.core.tiling import get_read_tiles
from inpaintkit.engine.options import FillOptions
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.windowed_reader import GdalRasterSource
from inpaintkit.io.writer import select_output_format, write_image_file
from inpaintkit.runtime.progress import Progress, ProgressCallback, scale_progress


class WindowedSink(Sink):
    """Keeps only the filled values, and then copies the input to the output tile by tile with them pasted in."""

    fill_progress_range = (0.2, 0.6)

    def __init__(self, job: Job, source: GdalRasterSource, progress: ProgressCallback | None) -> None:
        select_output_format(source.template, job.output, job.config.format)
        self._job = job
        self._source = source
        self._windows: list[_PackedWindow] = []
        height, width = source.info.shape
        file_count = 2 if job.config.uncertainty_path else 1
        write_progress = scale_progress(progress, self.fill_progress_range[1], 1)
        self._progress = Progress.from_total(file_count * height * width, write_progress)

    def write_frame(self, index: int, windows: Iterable[FilledWindow], options: FillOptions) -> None:
        """Pack each of `windows` as it arrives."""
        self._windows.extend(map(_PackedWindow.from_window, windows))

    def finish_output(self, content: str) -> None:
        """Write the uncertainty, if requested, and then the result."""
        config = self._job.config
        if config.uncertainty_path:
            corner = self._source.read_page(Box(0, 0, 1, 1))
            template = create_uncertainty_page(corner, create_zero_deviation(corner.raster), content)
            write_image_file(
                ImageFile([template.broadcast_to(self._source.info.shape)]),
                config.uncertainty_path,
                overwrite=config.overwrite,
                windows=self._iter_uncertainty_tiles(content),
            )
        tiles = ((box, replace(page, raster=filled.raster)) for box, page, filled in self._iter_filled_tiles(False))
        write_image_file(
            self._source.template, self._job.output, overwrite=config.overwrite, format=config.format, windows=tiles
        )

    def _iter_uncertainty_tiles(self, content: str) -> Iterator[tuple[Box, Page]]:
        for box, page, filled in self._iter_filled_tiles(with_deviation=True):
            assert filled.deviation is not None
            yield box, create_uncertainty_page(page, filled.deviation, content)

    def _iter_filled_tiles(self, with_deviation: bool) -> Iterator[tuple[Box, Page, FilledWindow]]:
        """Yield each tile of the input, with its filled copy."""
        tops, lefts, bottoms, rights = np.array([window.box for window in self._windows]).reshape(-1, 4).T
        for box in get_read_tiles(self._source.info.shape, self._source.info.channel_count):
            page = self._source.read_page(box)
            overlaps = (tops < box.bottom) & (bottoms > box.top) & (lefts < box.right) & (rights > box.left)
            windows = (self._windows[index].to_window(page.raster) for index in np.flatnonzero(overlaps))
            yield box, page, paste_windows(page.raster, windows, with_deviation)
            self._progress.advance(box.area)


class _PackedWindow(NamedTuple):
    """A `FilledWindow` in memory that is proportional to its hole, and not to its box."""

    box: Box
    hole_shape: tuple[int, ...]
    hole_bits: np.ndarray
    # The remaining arrays have a row for each pixel that is in the hole in any channel.
    pixels: np.ndarray
    deviations: np.ndarray | None
    palette_indices: np.ndarray | None

    @classmethod
    def from_window(cls, window: FilledWindow) -> "_PackedWindow":
        raster = window.raster
        index = np.nonzero(to_pixel_mask(raster.hole))
        return cls(
            raster.box,
            raster.hole.shape,
            np.packbits(raster.hole),
            raster.pixels[index],
            None if window.deviation is None else window.deviation[index],
            raster.palette.indices[index] if raster.palette else None,
        )

    def to_window(self, template: Raster) -> FilledWindow:
        """Unpack the window, with the palette colors of `template`. Values outside the hole are 0."""
        hole = np.unpackbits(self.hole_bits, count=np.prod(self.hole_shape)).reshape(self.hole_shape).view(bool)
        pixel_mask = to_pixel_mask(hole)

        def scatter_rows(rows: np.ndarray) -> np.ndarray:
            array = np.zeros(self.box.shape + rows.shape[1:], rows.dtype)
            array[pixel_mask] = rows
            return array

        palette = None
        if template.palette and self.palette_indices is not None:
            palette = Palette(template.palette.colors, scatter_rows(self.palette_indices))
        raster = Raster(scatter_rows(self.pixels), hole, palette=palette, origin=self.box.origin)
        return FilledWindow(raster, None if self.deviations is None else scatter_rows(self.deviations))
