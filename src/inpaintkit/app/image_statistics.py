"""Compute the statistics of image files, and collect the data of their plot, for `inpaint stats`.

Two modules are imported late. `stats.report` imports numba, which can then load while the first image is decoded.
`statistics_plots` imports matplotlib, which is optional.
"""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from inpaintkit.app.prefetch import prefetch_during_decode
from inpaintkit.core.raster import Raster
from inpaintkit.errors import prefix_errors
from inpaintkit.io.atomic_write import check_paths_distinct
from inpaintkit.masks import MaskSpec
from inpaintkit.masks.builder import MaskBuilder
from inpaintkit.runtime.log_capture import suppress_repeated_messages
from inpaintkit.runtime.threads import get_cpu_count
from inpaintkit.stats.grayscale import convert_to_grayscale

if TYPE_CHECKING:
    from inpaintkit.app.statistics_plots import PlotData
    from inpaintkit.stats.report import Report


def check_plot_output(plot_path: Path, input_paths: Sequence[Path | None], overwrite: bool) -> None:
    """Raise an error, before any work, if a plot cannot be written to `plot_path` or would replace an input."""
    from inpaintkit.app.statistics_plots import validate_plot_path

    check_paths_distinct([plot_path], input_paths)
    validate_plot_path(plot_path, overwrite)


class ImageAnalyzer:
    """Computes a `Report` for each page of image files, outside the holes of `mask_spec`.

    With `collects_plot_data`, it also appends the data of each file's first page to `plot_data`.
    """

    def __init__(
        self,
        mask_spec: MaskSpec,
        features: Collection[str],
        *,
        collects_plot_data: bool,
        jobs: int | None,
        max_pixels: int,
    ) -> None:
        self._mask_spec = mask_spec
        self._features = features
        self._collects_plot_data = collects_plot_data
        self._thread_count = jobs or get_cpu_count()
        self._max_pixels = max_pixels
        self.plot_data: list[PlotData] = []

    def iter_page_reports(self, image_path: Path) -> Iterator["Report"]:
        """Yield the report of each page of `image_path`, as soon as it is computed."""
        rasters = self._read_masked_rasters(image_path)
        from inpaintkit.stats.report import describe

        for page_index, raster in enumerate(rasters):
            gray, known = convert_to_grayscale(raster)
            with prefix_errors(image_path):
                report = describe(gray, known, self._features, self._thread_count)
            yield report
            if self._collects_plot_data and page_index == 0:
                self.plot_data.append(self._create_plot_data(image_path.name, raster, report, gray, known))

    def save_plot(self, plot_path: Path, overwrite: bool) -> None:
        """Draw `plot_data`, which must not be empty, and write the figure to `plot_path`."""
        from inpaintkit.app.statistics_plots import save_figure

        save_figure(self.plot_data, plot_path, overwrite)

    def _read_masked_rasters(self, image_path: Path) -> Iterator[Raster]:
        """Read `image_path` and build its masks now, and return an iterator that applies each mask to its page."""
        builder = MaskBuilder(self._mask_spec, self._max_pixels)
        with prefetch_during_decode(image_path, self._mask_spec, self._max_pixels):
            pages = builder.read_image(image_path).pages
            with prefix_errors(image_path), suppress_repeated_messages():
                masks = builder.build_page_masks(pages)
        return (page.raster.with_mask(mask) for page, mask in zip(pages, masks, strict=True))

    def _create_plot_data(
        self, title: str, raster: Raster, report: "Report", gray: np.ndarray, known: np.ndarray
    ) -> "PlotData":
        """Return the plot data of `raster`, whose `report` was computed from H×W `gray` and `known`."""
        from inpaintkit.app.statistics_plots import PlotData, compute_gradient_maps
        from inpaintkit.stats.report import compute_hole_histograms

        if not raster.hole.any():
            return PlotData(title, report, compute_gradient_maps(gray, known), hole_counts={})
        gray_with_holes, valid = convert_to_grayscale(raster, exclude_hole=False)
        hole_counts = compute_hole_histograms(report, gray_with_holes, valid, self._thread_count)
        return PlotData(title, report, compute_gradient_maps(gray_with_holes, valid), hole_counts)
