"""Fill an image whose opposite borders meet (`wrap`), with any method.

The image is shifted cyclically so that its seam falls where there is no hole. A hole that spans a complete period is
filled in two passes, of which the second continues the first.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from inpaintkit.core.filled_window import FilledWindow, create_zero_deviation
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.core.regions import find_components, rasterize_regions
from inpaintkit.engine.channel_groups import fill_channel_groups
from inpaintkit.engine.context import FrameContext
from inpaintkit.engine.options import FillOptions

MIN_SEAM_CONTEXT = 256  # Pixels that a hole sees across the seam, unless the period is shorter.


def plan_passes(frames: Sequence[Raster], wrap: str) -> list[np.ndarray]:
    """Partition the union of the holes of `frames` into H×W masks that each leave a seam free along `wrap`."""
    hole = np.logical_or.reduce([to_pixel_mask(frame.hole) for frame in frames])
    return list(_split_at_seams(hole, ["yx".index(name) for name in wrap]))


def fill_periodic(
    raster: Raster, passes: Sequence[np.ndarray], options: FillOptions, context: FrameContext
) -> FilledWindow:
    """Return a filled copy of `raster`, with one call of the method for each of `passes`."""
    filled = raster.copy_pixels()
    deviation = create_zero_deviation(raster) if options.uncertainty else None
    method_counts = Counter[str]()
    unfilled = np.logical_or.reduce(passes)
    for pass_mask in passes:
        window = _fill_pass(filled, deviation, pass_mask, unfilled, options, context)
        method_counts.update(window.method_counts)
        context = replace(context, ensemble_weights=window.ensemble_weights)
        unfilled = unfilled & ~pass_mask
        if filled.valid is not None:
            filled = replace(filled, valid=filled.valid | (raster.hole & pass_mask[..., None]))
    return FilledWindow(filled, deviation, method_counts, context.ensemble_weights)


def _split_at_seams(hole: np.ndarray, axes: list[int]) -> Iterator[np.ndarray]:
    """Yield subsets of `hole` that each leave a complete row or column free along each of `axes`."""
    spanned_axes = [axis for axis in axes if hole.any(axis=1 - axis).all() and hole.shape[axis] > 1]
    if not spanned_axes:
        if hole.any():
            yield hole
        return
    axis = spanned_axes[0]
    length = hole.shape[axis]
    seam_regions = [
        region for region in find_components(hole) if region.box[axis] == 0 or region.box[axis + 2] == length
    ]
    is_near_seam = np.expand_dims((np.arange(length) + length // 4) % length < length // 2, 1 - axis)
    deferred = rasterize_regions(seam_regions, hole.shape) & is_near_seam
    yield from _split_at_seams(hole & ~deferred, axes)
    yield from _split_at_seams(deferred, axes)


def _get_shifted_indices(pass_mask: np.ndarray, axis: int, wrap: str) -> tuple[np.ndarray, slice]:
    """Return the indices along `axis` of the shifted image with its context, and the slice of one period in them.

    The period starts in the middle of the widest gap of `pass_mask`.
    """
    length = pass_mask.shape[axis]
    if "yx"[axis] not in wrap:
        return np.arange(length), slice(None)
    masked_lines = np.flatnonzero(pass_mask.any(axis=1 - axis))
    gap_widths = np.diff(masked_lines, append=masked_lines[0] + length) - 1
    half_gap = int(gap_widths.max()) // 2
    start = masked_lines[gap_widths.argmax()] + 1 + half_gap
    margin = min(max(MIN_SEAM_CONTEXT - half_gap, 0), length)
    return np.arange(start - margin, start + length + margin) % length, slice(margin, margin + length)


def _fill_pass(
    raster: Raster,
    deviation: np.ndarray | None,
    pass_mask: np.ndarray,
    unfilled: np.ndarray,
    options: FillOptions,
    context: FrameContext,
) -> FilledWindow:
    """Fill the hole within `pass_mask` into `raster` and `deviation`, and return the fill of the shifted image.

    The other `unfilled` pixels, and the repeats of `pass_mask` in the context, are not data.
    """
    rows, period_rows = _get_shifted_indices(pass_mask, 0, options.wrap)
    columns, period_columns = _get_shifted_indices(pass_mask, 1, options.wrap)

    def shift_array(array: np.ndarray) -> np.ndarray:
        return array.take(rows, axis=0).take(columns, axis=1)

    target_mask = np.zeros((len(rows), len(columns)), bool)
    target_mask[period_rows, period_columns] = shift_array(pass_mask)[period_rows, period_columns]
    hole = shift_array(raster.hole)
    valid = ~(hole & (shift_array(unfilled) & ~target_mask)[..., None])
    if raster.valid is not None:
        valid = valid & shift_array(raster.valid)
    shifted = replace(
        raster,
        pixels=shift_array(raster.pixels),
        hole=hole & target_mask[..., None],
        valid=None if valid.all() else valid,
        soft_mask=None,
        palette=None,
    )
    context = replace(
        context,
        source_mask=None if context.source_mask is None else shift_array(context.source_mask),
        guide=context.guide and replace(context.guide, origin=(rows[0], columns[0]), wrap=options.wrap),
    )

    window = fill_channel_groups(shifted, options, context)

    shifted_index = np.nonzero(target_mask)
    original_index = rows[shifted_index[0]], columns[shifted_index[1]]
    raster.pixels[original_index] = window.raster.pixels[shifted_index]
    if deviation is not None and window.deviation is not None:
        deviation[original_index] = window.deviation[shifted_index]
    return window
