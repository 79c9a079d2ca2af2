"""The result of every fill."""

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.palette import Palette
from inpaintkit.core.raster import Raster, to_pixel_mask

EnsembleWeights = np.ndarray  # 2×4: the weight of each estimator of `solvers.ensemble`, in thin and in wide holes.


@dataclass(frozen=True)
class FilledWindow:
    """A rectangle of one frame after its fill. It may cover the complete frame."""

    raster: Raster  # Its `origin` is its position in the frame, and its `hole` marks the values that were filled.
    deviation: np.ndarray | None = None  # H×W×C standard deviations, if uncertainty was requested.
    method_counts: Counter[str] = field(default_factory=Counter)  # The number of pixels that each method filled.
    ensemble_weights: EnsembleWeights | None = None  # For reuse in further windows and frames of the same data.

    def crop_to_hole(self) -> "FilledWindow":
        """Return a view of the bounding box of the filled values."""
        hole = to_pixel_mask(self.raster.hole)
        if not hole.any():
            return self
        box = Box.from_mask(hole)
        deviation = None if self.deviation is None else self.deviation[box.slices]
        return replace(self, raster=self.raster.read_window(box), deviation=deviation)

    def paste_into(self, target: Raster, target_deviation: np.ndarray | None = None) -> None:
        """Write the filled values that lie within `target.box` into the arrays of `target`, and mark them valid."""
        overlap = self.raster.box.intersect(target.box)
        if overlap.is_empty:
            return
        source_slices = overlap.get_relative_slices(self.raster.box)
        target_slices = overlap.get_relative_slices(target.box)
        hole = self.raster.hole[source_slices]
        if target.palette and self.raster.palette:  # An index stands for all channels of a pixel.
            hole = to_pixel_mask(hole)[..., None]
            indices = self.raster.palette.indices[source_slices]
            np.copyto(target.palette.indices[target_slices], indices, where=hole[..., 0])
        np.copyto(target.pixels[target_slices], self.raster.pixels[source_slices], where=hole)
        if target.valid is not None:
            _mark_valid(target.valid[target_slices], hole)
        if target_deviation is not None and self.deviation is not None:
            np.copyto(target_deviation[target_slices], self.deviation[source_slices], where=hole)


def paste_windows(original: Raster, windows: Iterable[FilledWindow], with_deviation: bool) -> FilledWindow:
    """Return a copy of `original` with the holes of all `windows` pasted in, and their total pixel counts."""
    return _paste_all(_copy_frame(original, with_deviation), windows)


def merge_windows(original: Raster, windows: Iterable[FilledWindow], with_deviation: bool) -> FilledWindow:
    """Return the result of `paste_windows`, for `windows` that hold the pixels of `original` outside their holes.

    The engine's windows do. If the first one covers the frame, its arrays become the result, which saves a second copy
    of a large image.
    """
    windows = iter(windows)
    first = next(windows, None)
    if first is None:
        return _copy_frame(original, with_deviation)
    if first.raster.box == original.box:
        return _paste_all(_reuse_window_arrays(original, first), windows)
    return paste_windows(original, itertools.chain([first], windows), with_deviation)


def create_zero_deviation(raster: Raster) -> np.ndarray:
    """Return H×W×C zeros of the float type that holds the standard deviations of `raster`."""
    return np.zeros(raster.pixels.shape, np.result_type(raster.dtype, np.float32))


def _copy_frame(original: Raster, with_deviation: bool) -> FilledWindow:
    raster = replace(
        original.copy_pixels(),
        valid=None if original.valid is None else original.valid.copy(),
        palette=original.palette and Palette(original.palette.colors, original.palette.indices.copy()),
    )
    return FilledWindow(raster, create_zero_deviation(original) if with_deviation else None)


def _reuse_window_arrays(original: Raster, window: FilledWindow) -> FilledWindow:
    valid = None if original.valid is None else original.valid.copy()
    if valid is not None:
        _mark_valid(valid, window.raster.hole)
    palette = window.raster.palette  # If nothing was filled, its indices are still the caller's.
    palette = palette and Palette(palette.colors, palette.indices.copy())
    raster = replace(original, pixels=window.raster.pixels, palette=palette, valid=valid)
    return FilledWindow(raster, window.deviation, Counter(window.method_counts))


def _paste_all(target: FilledWindow, windows: Iterable[FilledWindow]) -> FilledWindow:
    for window in windows:
        window.paste_into(target.raster, target.deviation)
        target.method_counts.update(window.method_counts)
    return target


def _mark_valid(valid: np.ndarray, hole: np.ndarray) -> None:
    valid |= hole if valid.shape[2] > 1 else to_pixel_mask(hole)[..., None]
