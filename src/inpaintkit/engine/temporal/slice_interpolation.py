"""Take a slice's values directly from adjacent slices: for classes, and for a slice that has no data of its own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from inpaintkit.core.canvas import Canvas, Crop
from inpaintkit.core.filled_window import FilledWindow, create_zero_deviation
from inpaintkit.core.palette import Palette
from inpaintkit.core.raster import PixelIndex, Raster, to_pixel_mask
from inpaintkit.core.regions import find_components, measure_thickness
from inpaintkit.engine.options import FillOptions
from inpaintkit.engine.postprocess import finalize_window
from inpaintkit.engine.single_frame import fill_single_frame
from inpaintkit.engine.temporal.chunks import NEIGHBOR_FRAMES_METHOD
from inpaintkit.errors import NoDataError
from inpaintkit.ops.morphology import dilate_square

BOUNDARY_BAND_WIDTH = 6  # An adjacent slice's classes are compared on this many pixels around a hole.
MIN_COMPARED_FRACTION = 0.25  # Of that band, which an adjacent slice must have data on.
UNKNOWN_MISMATCH = 0.5  # The error probability of a copy where there is nothing to compare.
# A slice's own fill is about as wrong as a copy of the slice that is shifted by this fraction of the hole's thickness.
EQUIVALENT_SHIFT_FRACTION = 0.25
VARIANCE_WINDOW_SIZE = 9  # The squared difference between two slices is averaged over this window.


class AdjacentSlices(NamedTuple):
    """The slices on each side of one slice, nearest first."""

    before: list[Raster]
    after: list[Raster]


def fill_from_adjacent_slices(raster: Raster, adjacent: AdjacentSlices, options: FillOptions) -> FilledWindow | None:
    """Fill `raster` from `adjacent`, and what remains from itself. Return None if none of them has data."""
    palette = raster.palette and Palette(raster.palette.colors, raster.palette.indices.copy())
    filled = replace(raster.copy_pixels(), palette=palette, soft_mask=None)
    deviation = create_zero_deviation(raster)
    if options.content == "classes":
        is_copied = _copy_classes(filled, adjacent, deviation)
    else:
        is_copied = _interpolate_linearly(filled, adjacent, deviation)
    copied_hole = raster.hole & is_copied[..., None]
    window = FilledWindow(filled.with_mask(copied_hole).with_valid_hole(), deviation if options.uncertainty else None)
    if options.content != "classes":
        window = finalize_window(window, filled)

    hole = raster.hole
    if is_copied.any() and raster.get_missing_mask().all():  # An empty slice takes the outline of the others' data.
        neighbors = [neighbor for neighbor in adjacent.before + adjacent.after if neighbor.get_known_mask().any()]
        outline = np.logical_or.reduce([is_copied, *(to_pixel_mask(neighbor.hole) for neighbor in neighbors)])
        hole = hole & outline[..., None]
    remaining_hole = hole & ~copied_hole
    if remaining_hole.any():
        try:
            window = fill_single_frame(window.raster.with_mask(remaining_hole), options)
        except NoDataError:
            return None
        if window.deviation is not None:
            window.deviation[is_copied] = deviation[is_copied]
    window.method_counts.update(+Counter({NEIGHBOR_FRAMES_METHOD: int(np.count_nonzero(is_copied))}))
    return replace(window, raster=window.raster.with_mask(hole))


def _copy_classes(target: Raster, adjacent: AdjacentSlices, deviation: np.ndarray) -> np.ndarray:
    """Copy into each hole of `target` from the slices that best match its boundary. Return the H×W mask of copies."""
    by_distance = sorted([*enumerate(adjacent.before), *enumerate(adjacent.after)], key=lambda pair: pair[0])
    neighbors = [neighbor for _, neighbor in by_distance if _has_same_palette(neighbor, target)]
    is_copied = np.zeros(target.shape, bool)
    for region in find_components(to_pixel_mask(target.hole)):
        box = region.box.expand(BOUNDARY_BAND_WIDTH, target.shape)
        window = target.read_window(box)
        unfilled = np.zeros(box.shape, bool)
        unfilled[region.box.get_relative_slices(box)] = region.hole
        boundary_band = dilate_square(unfilled, 2 * BOUNDARY_BAND_WIDTH + 1) & target.get_known_mask(box.slices)
        shift = max(round(EQUIVALENT_SHIFT_FRACTION * measure_thickness(region)), 1)
        candidates = [neighbor.read_window(box) for neighbor in neighbors]
        for mismatch, source in _rank_by_mismatch(window, candidates, boundary_band, shift):
            copy_mask = unfilled & source.get_known_mask()
            value_mask = window.hole & copy_mask[..., None]
            np.copyto(window.pixels, source.pixels, where=value_mask)
            np.copyto(deviation[box.slices], mismatch, where=value_mask)
            if window.palette and source.palette:
                window.palette.indices[copy_mask] = source.palette.indices[copy_mask]
            is_copied[box.slices] |= copy_mask
            unfilled &= ~copy_mask
    return is_copied


def _has_same_palette(source: Raster, target: Raster) -> bool:
    if not target.palette:
        return True
    return bool(source.palette and np.array_equal(source.palette.colors, target.palette.colors))


def _rank_by_mismatch(
    target: Raster, candidates: Sequence[Raster], boundary_band: np.ndarray, shift: int
) -> list[tuple[float, Raster]]:
    """Return the `candidates` that differ from `target` less than `target` shifted by `shift` does, best first.

    Each comes with the fraction of `boundary_band` on which it differs.
    """
    if not boundary_band.any():
        return [(UNKNOWN_MISMATCH, candidate) for candidate in candidates]
    pixels = target.pixels
    known = target.get_known_mask()
    shifted_pairs: list[tuple[PixelIndex, PixelIndex]] = [
        (np.s_[shift:], np.s_[:-shift]),
        (np.s_[:, shift:], np.s_[:, :-shift]),
    ]
    differs_from_shifted = np.concatenate(
        [(pixels[first] != pixels[second]).any(axis=2)[known[first] & known[second]] for first, second in shifted_pairs]
    )
    max_mismatch = differs_from_shifted.mean() if differs_from_shifted.size else 1

    ranked = []
    for candidate in candidates:
        compared = boundary_band & candidate.get_known_mask()
        if np.count_nonzero(compared) >= MIN_COMPARED_FRACTION * np.count_nonzero(boundary_band):
            mismatch = float((candidate.pixels != pixels).any(axis=2)[compared].mean())
            if mismatch <= max_mismatch:
                ranked.append((mismatch, candidate))
    return sorted(ranked, key=lambda pair: pair[0])


def _interpolate_linearly(target: Raster, adjacent: AdjacentSlices, deviation: np.ndarray) -> np.ndarray:
    """Interpolate each hole pixel between the nearest slices with data there. Return the H×W mask of those filled."""
    by_offset = [(-distance, neighbor) for distance, neighbor in enumerate(adjacent.before, 1)]
    by_offset += enumerate(adjacent.after, 1)
    by_offset = [(offset, neighbor) for offset, neighbor in by_offset if neighbor.get_known_mask().any()]
    if not by_offset:
        return np.zeros(target.shape, bool)
    canvas = Canvas(target, "measurement", Canvas(by_offset[0][1]).normalization)
    canvas.deviation = deviation
    before_values, before_distance = _read_nearest_values(canvas, adjacent.before)
    after_values, after_distance = _read_nearest_values(canvas, adjacent.after)
    is_filled = to_pixel_mask(target.hole) & (np.minimum(before_distance, after_distance) < np.inf)
    if not is_filled.any():
        return is_filled
    total_weight = 1 / before_distance + 1 / after_distance
    with np.errstate(invalid="ignore"):
        values = np.nan_to_num((before_values / before_distance + after_values / after_distance) / total_weight)
    variance_rate = _estimate_variance_rate(canvas, sorted(by_offset, key=lambda pair: abs(pair[0]))[:2])
    variance = variance_rate / (total_weight + ~is_filled)  # A Brownian bridge.
    canvas.write(Crop(canvas.box, values, np.zeros_like(is_filled), is_filled), values, np.sqrt(variance))
    return is_filled


def _estimate_variance_rate(canvas: Canvas, nearest: list[tuple[int, Raster]]) -> np.ndarray:
    """Return the C×H×W variance that a random walk gains in one slice, from the `nearest` one or two, with offsets."""
    first_offset, first = nearest[0]
    second_offset, second = nearest[-1]
    first_values, first_known = canvas.add_reference(first).read_window(canvas.box)
    second_values, second_known = canvas.add_reference(second).read_window(canvas.box)
    if first_offset == second_offset:
        squares = np.square(first_values - first_values.mean(axis=(1, 2), keepdims=True))
    else:
        squares = np.square(first_values - second_values) / abs(second_offset - first_offset)
    both_known = first_known & second_known
    if both_known.any():
        squares[:, ~both_known] = squares[:, both_known].mean(axis=1, keepdims=True)
    return np.asarray(ndimage.uniform_filter(squares, VARIANCE_WINDOW_SIZE, axes=(1, 2)).clip(0))


def _read_nearest_values(canvas: Canvas, slices: list[Raster]) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's values in the first of `slices` where it is known, and that distance (inf if none)."""
    values = np.zeros((canvas.raster.channel_count, *canvas.shape), np.float32)
    distances = np.full(canvas.shape, np.inf, np.float32)
    for distance, neighbor in enumerate(slices, 1):
        neighbor_values, known = canvas.add_reference(neighbor).read_window(canvas.box)
        is_new = known & (distances == np.inf)
        values[:, is_new] = neighbor_values[:, is_new]
        distances[is_new] = distance
    return values, distances
