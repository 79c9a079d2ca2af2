"""Plots of an image's statistics: Hsu's figures 1 to 6, and one panel for each additional feature."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from inpaintkit import gradstat
from inpaintkit.errors import InputError, OptionError
from inpaintkit.gradstat.energy_terms import ANGLE_BIN_COUNT, ANGLE_DOWN, ANGLE_RIGHT, BIN_WIDTH, MAGNITUDE
from inpaintkit.gradstat.histograms import iter_overlapping_strips
from inpaintkit.io.atomic_write import check_output_path, create_atomic_output
from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.stats import HSU_FEATURES
from inpaintkit.stats.report import Report, Series

try:
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError as error:
    raise InputError("plots need matplotlib; install it with: pip install 'inpaintkit[plot]'") from error

PLOT_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
COLUMN_COUNT = 4
PANEL_WIDTH_INCHES = 4.0
PANEL_HEIGHT_INCHES = 3.3
MAX_MAP_SIZE = 512  # In pixels. The maps of a larger image show block means.
EXCLUDED_PIXEL_COLOR = "0.75"
HOLE_COLOR = "tab:red"


class PlotData(NamedTuple):
    """The data that is plotted for one image."""

    title: str
    report: Report
    gradient_maps: np.ndarray  # From `compute_gradient_maps`.
    hole_counts: dict[str, np.ndarray]  # From `compute_hole_histograms`.


def validate_plot_path(path: Path, overwrite: bool) -> None:
    """Raise an error if `save_figure` could not write to `path`, so that a command can fail before any work."""
    if _get_format(path) not in PLOT_FORMATS:
        suffixes = ", ".join(f".{plot_format}" for plot_format in PLOT_FORMATS)
        raise OptionError(f"{path}: a plot's name must end in one of {suffixes}")
    check_output_path(path, overwrite)


def compute_gradient_maps(gray: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return 2×h×w maps of H×W `gray`: the gradient magnitude, and the larger angle with the right or lower neighbor.

    The maps are reduced by block means to about `MAX_MAP_SIZE`. They are NaN where no measure in a block is valid.
    """
    block_size = divide_ceil(max(gray.shape), MAX_MAP_SIZE)
    reduced_strips = []
    for strip in iter_overlapping_strips(gray.shape):
        measures, weights = gradstat.measure(gray[strip.rows], known[strip.rows], features=HSU_FEATURES)
        measures[measures > ANGLE_BIN_COUNT * BIN_WIDTH] = 0  # Hsu's angle is 0 at a zero gradient.
        measures = np.where(weights, measures, np.nan)[strip.inner_rows]
        angles = np.fmax(measures[..., ANGLE_RIGHT], measures[..., ANGLE_DOWN])
        reduced_strips.append(_compute_block_means(np.array([measures[..., MAGNITUDE], angles]), block_size))
    return np.concatenate(reduced_strips, axis=1)


def draw_figure(plots: Sequence[PlotData]) -> Figure:
    """Draw a figure with one grid of panels for each of `plots`, which must have the same features."""
    features = list(dict.fromkeys(series.feature for series in plots[0].report.series.values()))
    map_count = len(HSU_FEATURES)
    row_count = divide_ceil(map_count + len(features), COLUMN_COUNT)
    figure_size = (PANEL_WIDTH_INCHES * COLUMN_COUNT, PANEL_HEIGHT_INCHES * row_count * len(plots))
    figure = Figure(figsize=figure_size, layout="constrained")
    subfigures = figure.subfigures(len(plots), squeeze=False).flat
    for subfigure, plot in zip(subfigures, plots, strict=True):
        title = plot.title.encode(errors="replace").decode()  # A file name can contain surrogates.
        subfigure.suptitle(f"{title}    V = {plot.report.potential:.1f}", parse_math=False)
        magnitude_map, angle_map = plot.gradient_maps
        _draw_map(subfigure.add_subplot(row_count, COLUMN_COUNT, 1), "magnitude", magnitude_map, max_value=None)
        _draw_map(subfigure.add_subplot(row_count, COLUMN_COUNT, 2), "angle", angle_map, max_value=np.pi)
        for panel_number, feature in enumerate(features, map_count + 1):
            _draw_histograms(subfigure.add_subplot(row_count, COLUMN_COUNT, panel_number), feature, plot)
    return figure


def save_figure(plots: Sequence[PlotData], path: Path, overwrite: bool = False) -> None:
    """Draw `plots` and write the figure to `path`, in the format of its suffix."""
    with create_atomic_output(path, overwrite) as temporary_path:
        draw_figure(plots).savefig(temporary_path, format=_get_format(path))


def _get_format(path: Path) -> str:
    return path.suffix[1:].lower()


def _compute_block_means(planes: np.ndarray, block_size: int) -> np.ndarray:
    """Return the mean of the finite values in each block of C×H×W `planes`, or NaN if there are none."""
    sums_and_counts = np.array([np.nan_to_num(planes), np.isfinite(planes)])
    for axis in (2, 3):
        block_starts = np.arange(0, sums_and_counts.shape[axis], block_size)
        sums_and_counts = np.add.reduceat(sums_and_counts, block_starts, axis=axis)
    sums, counts = sums_and_counts
    return sums / np.where(counts, counts, np.nan)


def _draw_map(axes: Axes, feature: str, values: np.ndarray, max_value: float | None) -> None:
    colormap = colormaps["magma"].with_extremes(bad=EXCLUDED_PIXEL_COLOR)
    image = axes.imshow(values, colormap, vmin=0, vmax=max_value)
    axes.figure.colorbar(image, ax=axes)
    axes.set(title=f"{feature} map", xticks=[], yticks=[])


def _draw_histograms(axes: Axes, feature: str, plot: PlotData) -> None:
    """Draw all series of `plot` that belong to `feature`."""
    series_by_name = {name: series for name, series in plot.report.series.items() if series.feature == feature}
    for name, series in series_by_name.items():
        if series.values.any():
            _draw_series(axes, name, series, plot.hole_counts.get(name), is_only_series=len(series_by_name) == 1)
            axes.set_yscale("log")  # One bin usually has nearly all the counts.
        axes.set(title=feature, xlabel=series.axis, ylabel=series.quantity)
    if feature == "spectrum":
        axes.set_xscale("log", base=2)
    else:
        axes.set_ylim(bottom=0.5)  # So that a count of 1 is visible.
    if not axes.patches:
        axes.text(0.5, 0.5, "none found", ha="center", transform=axes.transAxes)
    if len(axes.patches) > 1:
        axes.legend(fontsize="small")


def _draw_series(axes: Axes, name: str, series: Series, hole_counts: np.ndarray | None, is_only_series: bool) -> None:
    """Draw `series`, and over it `hole_counts` scaled to the same total."""
    is_filled = is_only_series and series.quantity == "counts"
    known_patch = axes.stairs(series.values, series.edges, fill=is_filled, label="the rest" if is_only_series else name)
    if hole_counts is None:
        return
    scaled_counts = hole_counts * (series.values.sum() / hole_counts.sum())
    if is_only_series:
        axes.stairs(scaled_counts, series.edges, label="holes, scaled", color=HOLE_COLOR)
    else:
        color = known_patch.get_edgecolor()
        axes.stairs(scaled_counts, series.edges, label=f"{name} in holes", color=color, linestyle="--")
