"""Split a frame into groups of channels that can be filled together, and give the method a `Task` for each."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from inpaintkit.core.canvas import Canvas
from inpaintkit.core.filled_window import FilledWindow, create_zero_deviation
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.engine.context import FrameContext
from inpaintkit.engine.options import FillOptions
from inpaintkit.engine.preprocess import convert_reference
from inpaintkit.errors import InputError
from inpaintkit.runtime.threads import map_in_threads
from inpaintkit.solvers import METHODS, fill_without_grain
from inpaintkit.solvers.task import SolverReport, Task

MAX_COVARIATE_BAND_COUNT = 16  # The nearest bands that may predict a damaged one.


def fill_channel_groups(raster: Raster, options: FillOptions, context: FrameContext) -> FilledWindow:
    """Return a filled copy of `raster`. No group reads what another fills, so groups may run in parallel."""
    filled = raster.copy_pixels().with_valid_hole()
    deviation = create_zero_deviation(raster) if options.uncertainty else None
    groups = _group_channels(filled, options, has_neighbors=bool(context.neighbors))

    @functools.lru_cache(MAX_COVARIATE_BAND_COUNT + options.thread_count)  # Each band predicts many others.
    def get_band_canvas(channel: int) -> Canvas:
        return Canvas(filled.select_bands([channel]), "measurement")

    @functools.cache
    def get_data_mask() -> np.ndarray:
        return raster.get_data_mask()[..., : raster.band_count]

    def get_covariate_bands(channels: list[int], hole: np.ndarray) -> list[Canvas]:
        bands = _find_covariate_bands(get_data_mask(), channels, hole, options.class_bands)
        return [get_band_canvas(band) for band in bands]

    def fill_group(channels: list[int]) -> SolverReport:
        return _fill_channel_group(filled, deviation, channels, get_covariate_bands, options, context)

    is_parallel = options.content == "measurement" and len(groups) > options.thread_count
    reports = map_in_threads(fill_group, groups, options.thread_count if is_parallel else 1)
    method_counts = Counter[str]()
    ensemble_weights = context.ensemble_weights
    for channels, report in zip(groups, reports, strict=True):
        repeats_pixels = bool(context.neighbors) and channels[0] > 0 and filled.hole.shape[2] == 1
        if not repeats_pixels:
            method_counts.update(report.method_counts)
        if ensemble_weights is None:
            ensemble_weights = report.ensemble_weights
    return FilledWindow(filled, deviation, method_counts, ensemble_weights)


def _group_channels(raster: Raster, options: FillOptions, has_neighbors: bool) -> list[list[int]]:
    """Group the channels that have holes: those that lack the same values, and colors that mostly do."""
    has_hole = np.broadcast_to([plane.any() for plane in np.moveaxis(raster.hole, -1, 0)], raster.channel_count)
    masked_channels = np.flatnonzero(has_hole).tolist()
    class_groups = [[channel] for channel in masked_channels if channel in options.class_bands]
    channels = [channel for channel in masked_channels if channel not in options.class_bands]
    if not channels:
        return class_groups

    is_alpha_weighted = raster.has_alpha and (options.content == "picture" or raster.channel_count - 1 in channels)
    if has_neighbors and not is_alpha_weighted:
        return class_groups + [[channel] for channel in channels]
    if len(channels) == 1 or is_alpha_weighted:
        return [*class_groups, channels]
    if options.content == "picture" and _has_mostly_common_hole(raster, channels) and _has_known_sample(raster):
        return [*class_groups, channels]

    channels_by_data_mask: dict[bytes, list[int]] = {}
    is_data = raster.get_data_mask()
    for channel in channels:
        channels_by_data_mask.setdefault(np.packbits(is_data[..., channel]).tobytes(), []).append(channel)
    return class_groups + list(channels_by_data_mask.values())


def _has_mostly_common_hole(raster: Raster, channels: list[int]) -> bool:
    return raster.count_hole_values() > len(channels) * int(np.count_nonzero(to_pixel_mask(raster.hole))) / 2


def _has_known_sample(raster: Raster) -> bool:
    """Return whether the first row or the sample has a known pixel, which is quicker than testing every pixel."""
    return bool(raster.get_known_mask(np.s_[:1, :]).any() or raster.get_known_mask(raster.sample_coordinates).any())


def _fill_channel_group(
    raster: Raster,
    deviation: np.ndarray | None,
    channels: list[int],
    get_covariate_bands: Callable[[list[int], np.ndarray], list[Canvas]],
    options: FillOptions,
    context: FrameContext,
) -> SolverReport:
    """Fill `channels` of `raster`, and of `deviation`, in place."""
    is_subset = len(channels) < raster.channel_count
    is_class_band = channels[0] in options.class_bands
    group = _select_channel_group(raster, channels) if is_subset else raster
    canvas = Canvas(group, "classes" if is_class_band else options.content)
    if deviation is not None:
        canvas.deviation = deviation.take(channels, axis=2) if is_subset else deviation
    keywords = _get_solver_keywords(raster, canvas, channels, options, context)

    hole = to_pixel_mask(group.hole)
    hole_pixel_count = int(np.count_nonzero(hole))
    bands = get_covariate_bands(channels, hole) if is_subset and canvas.content != "classes" else []
    slices = [] if is_class_band else _get_covariate_slices(context.neighbors, channels, hole)
    canvas.covariates = bands + slices
    task = Task(
        canvas,
        hole,
        options.seed,
        options.thread_count,
        context.progress.with_weight(group.count_hole_values() / hole_pixel_count),
        covariates=canvas.covariates,
        covariates_are_slices=not bands,
        ensemble_weights=context.ensemble_weights,
        fill_initial_estimate=fill_without_grain,
    )
    report = METHODS[options.method].solve(task, **keywords)

    if is_subset:
        raster.pixels[..., channels] = canvas.pixels
        if deviation is not None:
            deviation[..., channels] = canvas.deviation
    return report or SolverReport({options.method: hole_pixel_count})


def _select_channel_group(raster: Raster, channels: list[int]) -> Raster:
    group = raster.select_bands(channels).with_valid_hole()
    if not _has_known_sample(group) and not group.get_known_mask().any() and raster.get_data_mask().any():
        numbers = ", ".join(str(channel + 1) for channel in channels)
        raise InputError(
            f"the mask leaves nothing of band {numbers}, so nothing can be learned about it; check the mask"
        )
    return group


def _get_solver_keywords(
    raster: Raster, canvas: Canvas, channels: list[int], options: FillOptions, context: FrameContext
) -> dict[str, Any]:
    """Return the keyword arguments of the method's `solve`, with the reference and the guide limited to `channels`."""
    reference = None
    if options.reference:
        converted = convert_reference(options.reference, raster)
        is_subset = len(channels) < raster.channel_count
        reference = canvas.add_reference(converted.select_bands(channels) if is_subset else converted)
    values = {
        **options.method_options,
        "reference": reference,
        "guide": context.guide and replace(context.guide, channels=tuple(channels)),
        "source": context.source_mask,
        "trace": options.trace,
    }
    return METHODS[options.method].select_options(values)


def _find_covariate_bands(
    is_data: np.ndarray, channels: list[int], hole: np.ndarray, class_bands: tuple[int, ...]
) -> list[int]:
    """Return the bands nearest to ascending `channels` that H×W×B `is_data` shows as measured somewhere in `hole`."""
    bands = np.setdiff1d(np.arange(is_data.shape[2]), [*channels, *class_bands], assume_unique=True)
    bounds = np.array([-np.inf, *channels, np.inf])
    upper_indices = np.searchsorted(bounds, bands)
    distances = np.minimum(bands - bounds[upper_indices - 1], bounds[upper_indices] - bands)
    rows, columns = np.nonzero(hole)
    nearest_first = map(int, bands[np.argsort(distances, kind="stable")])
    return list(
        islice((band for band in nearest_first if is_data[rows, columns, band].any()), MAX_COVARIATE_BAND_COUNT)
    )


def _get_covariate_slices(neighbors: Sequence[Raster], channels: list[int], hole: np.ndarray) -> list[Canvas]:
    """Return `channels` of those `neighbors` that were measured somewhere in `hole`."""
    bands = (neighbor.select_bands([channel]) for neighbor in neighbors for channel in channels)
    return [Canvas(band, "measurement") for band in bands if band.get_known_mask(np.nonzero(hole)).any()]
