"""Fill frames that are in memory, each from its own pixels. The other strategies call this for their windows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from inpaintkit.core.filled_window import FilledWindow
from inpaintkit.core.guide_image import GuideImage
from inpaintkit.core.palette import Palette, extract_palette
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.engine.channel_groups import fill_channel_groups
from inpaintkit.engine.context import FrameContext
from inpaintkit.engine.empty_bands import exclude_empty_bands, report_empty_bands
from inpaintkit.engine.options import FillOptions
from inpaintkit.engine.periodic_boundary import fill_periodic, plan_passes
from inpaintkit.engine.postprocess import finalize_window
from inpaintkit.engine.preprocess import convert_reference
from inpaintkit.errors import InputError


def fill_single_frame(raster: Raster, options: FillOptions, context: FrameContext | None = None) -> FilledWindow:
    """Return a filled copy of `raster`, or raise `NoDataError` if it has no data to fill from."""
    (window,) = fill_separate_frames([raster], options, context or FrameContext())
    return window


def fill_separate_frames(
    rasters: Sequence[Raster], options: FillOptions, context: FrameContext
) -> Iterator[FilledWindow]:
    """Yield a filled copy of each of `rasters`. They share the guide, the seams and the ensemble weights.

    A band or frame that has no data is left unchanged. If no other has a hole, the iterator ends with `NoDataError`.
    """
    if options.guide:
        context = replace(context, guide=GuideImage.from_raster(options.guide, rasters))
    wrap_passes = plan_passes(rasters, options.wrap) if options.wrap else []
    skipped_count = 0
    has_filled_pixels = False
    for index, original in enumerate(rasters):
        if options.source_masks:
            context = replace(context, source_mask=options.source_masks[index % len(options.source_masks)])
        raster, empty_band_count = exclude_empty_bands(original, needs_all_bands=_has_color_classes(original, options))
        window = _fill_frame(raster, wrap_passes, options, context)
        context = replace(context, ensemble_weights=window.ensemble_weights)
        skipped_count += empty_band_count
        has_filled_pixels = has_filled_pixels or bool(window.method_counts)
        yield window
    report_empty_bands(skipped_count, len(rasters) * rasters[0].channel_count, has_filled_pixels)


def _fill_frame(
    raster: Raster, wrap_passes: Sequence[np.ndarray], options: FillOptions, context: FrameContext
) -> FilledWindow:
    def fill_values(target: Raster) -> FilledWindow:
        if wrap_passes:
            return fill_periodic(target, wrap_passes, options, context)
        return fill_channel_groups(target, options, context)

    if options.content == "measurement":
        return finalize_window(fill_values(raster), raster)
    if options.content == "picture":
        references = [convert_reference(options.reference, raster)] if options.reference else []
        return finalize_window(fill_values(raster), raster, [raster, *references, *context.neighbors], options.wrap)
    if not _has_color_classes(raster, options):
        return fill_values(raster)
    if options.reference:
        raise InputError("reference is not supported for colors whose content is classes; set content to picture")
    # Each palette entry is a class; without a palette, each distinct color is.
    hole = to_pixel_mask(raster.hole)
    known_color = raster.pixels[np.unravel_index(hole.argmin(), hole.shape)]  # Masked colors must not shift the labels.
    palette = raster.palette or extract_palette(np.where(hole[..., None], known_color, raster.pixels))
    labels = replace(
        raster,
        hole=hole,
        valid=raster.get_known_mask(exclude_hole=False),
        palette=palette,
        nodata=None,
    ).to_palette_indices()
    return _convert_labels_to_colors(fill_values(labels), raster, palette.colors)


def _has_color_classes(raster: Raster, options: FillOptions) -> bool:
    return options.content == "classes" and (raster.palette is not None or raster.color_model != "gray")


def _convert_labels_to_colors(window: FilledWindow, original: Raster, colors: np.ndarray) -> FilledWindow:
    palette = Palette(colors, window.raster.pixels[..., 0])
    pixels = np.where(original.hole, np.atleast_3d(palette.to_pixels()), original.pixels)
    raster = replace(original, pixels=pixels, palette=palette if original.palette else None)
    deviation = None if window.deviation is None else window.deviation.repeat(original.channel_count, axis=2)
    return replace(window, raster=raster, deviation=deviation)
