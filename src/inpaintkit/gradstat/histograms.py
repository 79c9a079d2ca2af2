"""The gradient measures of an image's known pixels, and their histograms."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inpaintkit.core.canvas import Canvas
from inpaintkit.core.dtypes import get_white_level
from inpaintkit.core.tiling import get_row_strips, get_sample_tiles
from inpaintkit.gradstat.energy_terms import (
    ANGLE_DOWN,
    ANGLE_RIGHT,
    BIN_COUNT,
    INTENSITY,
    MAGNITUDE,
    MEASURE_COUNT,
    STENCIL_RADIUS,
    WAVELET,
    accumulate_histograms,
    compute_measures,
)
from inpaintkit.runtime.threads import map_in_threads

FEATURE_MEASURES = {
    "magnitude": [MAGNITUDE],
    "angle": [ANGLE_RIGHT, ANGLE_DOWN],
    "intensity": [INTENSITY],
    "wavelet": [WAVELET],
}
SAMPLE_TILE_SIZE = 64
MAX_SAMPLE_TILES_PER_AXIS = 16  # An axis that is longer than these tiles cover is sampled.


@dataclass(frozen=True)
class Histograms:
    """The histograms of the five measures of an image, as returned by `count`.

    Attributes
    ----------
    counts : ndarray of int64, shape (5, 65)
        One row for each measure, in the order of `measure`. The bins are 0.05 wide and start at 0.
    """

    counts: np.ndarray

    def of(self, feature: str) -> np.ndarray:
        """Return the histogram of one feature.

        Parameters
        ----------
        feature : {"magnitude", "angle", "intensity", "wavelet"}
            The feature. "angle" is the sum over both directions.

        Returns
        -------
        ndarray of int64, shape (65,)
            The counts. The last two of "angle" are the pairs with one and with two zero gradients.
        """
        return self.counts[FEATURE_MEASURES[feature]].sum(axis=0)


class OverlappingStrip(NamedTuple):
    """A strip of rows with enough context to compute the measures of its inner rows."""

    rows: slice  # In the image, with the context.
    inner_rows: slice  # Relative to `rows`. Those of all strips partition the image.


def scale_to_unit_range(values: np.ndarray) -> np.ndarray:
    """Return integer or bool `values` as float32 fractions of their dtype's white level, and floats unchanged."""
    return values if values.dtype.kind == "f" else (values / get_white_level(values.dtype)).astype(np.float32)


def find_valid_measures(known: np.ndarray, central: bool, features: Collection[str]) -> np.ndarray:
    """Return the H×W×5 mask of the measures of `features` whose stencils contain only H×W `known` pixels."""
    padded_known = np.pad(known, 1, mode="edge")
    has_forward_neighbors = known & padded_known[1:-1, 2:] & padded_known[2:, 1:-1]
    has_cell = has_forward_neighbors & padded_known[2:, 2:]
    has_gradient = has_forward_neighbors & padded_known[1:-1, :-2] & padded_known[:-2, 1:-1] if central else has_cell

    is_valid = np.zeros((*known.shape, MEASURE_COUNT), bool)
    if "magnitude" in features:
        is_valid[..., MAGNITUDE] = has_gradient
    if "angle" in features:
        is_valid[:, :-1, ANGLE_RIGHT] = has_gradient[:, :-1] & has_gradient[:, 1:]
        is_valid[:-1, :, ANGLE_DOWN] = has_gradient[:-1] & has_gradient[1:]
    if "intensity" in features:
        is_valid[..., INTENSITY] = known
    if "wavelet" in features:
        is_valid[..., WAVELET] = has_cell
    return is_valid


def measure(
    values: np.ndarray, known: np.ndarray, central: bool = True, features: Collection[str] = FEATURE_MEASURES
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the five gradient measures of each pixel.

    Parameters
    ----------
    values : ndarray, shape (H, W) or (H, W, C)
        The image: floats in 0..1, or integers, which are divided by the maximum of their dtype.
    known : ndarray of bool, shape (H, W)
        The pixels that may be read.
    central : bool, default True
        Take gradients by central differences, as Hsu does. If False, take them over 2×2 cells.
    features : collection of str, default all
        Any of "magnitude", "angle", "intensity" and "wavelet".

    Returns
    -------
    measures : ndarray of float32, shape (H, W, 5)
        The gradient magnitude; the angles in radians with the gradients of the right and of the lower neighbor; the log
        intensity, log2(1 + 255 I) / 8; and the magnitude of the diagonal Haar detail. An angle is 3.175 if one of its
        gradients is zero, and 3.225 if both are.
    weights : ndarray of float32, shape (H, W, 5)
        1 where a measure belongs to `features` and depends only on `known` pixels, and 0 where it is to be ignored.

    Examples
    --------
    >>> import numpy as np
    >>> from inpaintkit import gradstat
    >>> image = np.array([[0.0, 0.0, 1.0, 1.0]] * 2)
    >>> measures, weights = gradstat.measure(image, np.ones(image.shape, bool))
    >>> measures[0, :, 0].tolist()
    [0.0, 0.5, 0.5, 0.0]
    """
    height, width = known.shape
    values = scale_to_unit_range(np.atleast_3d(values))
    image = np.where(known[..., None], values, 0).astype(np.float32, order="C", copy=False)
    layers = image[None]
    labels = np.zeros((height, width), np.uint8)
    weights = find_valid_measures(known, central, features).astype(np.float32)
    gradients = np.empty((height, width, 2 * layers.shape[3]), np.float32)
    measures = np.zeros(weights.shape, np.float32)
    compute_measures(layers, labels, central, weights, (0, 0, height, width), gradients, measures)
    return measures, weights


def iter_overlapping_strips(shape: tuple[int, ...]) -> Iterator[OverlappingStrip]:
    """Yield strips that cover an image of `shape`, each extended by `STENCIL_RADIUS` rows."""
    for inner_box in get_row_strips(shape):
        outer_box = inner_box.expand(STENCIL_RADIUS, shape)
        yield OverlappingStrip(rows=outer_box.slices[0], inner_rows=inner_box.get_relative_slices(outer_box)[0])


def count(
    values: np.ndarray,
    known: np.ndarray,
    central: bool = True,
    features: Collection[str] = FEATURE_MEASURES,
    jobs: int = 1,
) -> Histograms:
    """Compute the histograms of the gradient measures of an image.

    Parameters
    ----------
    values : ndarray, shape (H, W) or (H, W, C)
        The image: floats in 0..1, or integers, which are divided by the maximum of their dtype.
    known : ndarray of bool, shape (H, W)
        The pixels that may be read. A measure that depends on any other pixel is not counted.
    central : bool, default True
        Take gradients by central differences, as Hsu does. If False, take them over 2×2 cells.
    features : collection of str, default all
        Any of "magnitude", "angle", "intensity" and "wavelet". The histograms of the remaining features are zero.
    jobs : int, default 1
        The number of threads.

    Returns
    -------
    Histograms
        The counts of the values that `measure` returns, in bins of width 0.05.

    Examples
    --------
    >>> import numpy as np
    >>> from inpaintkit import gradstat
    >>> image = np.array([[0.0, 0.0, 1.0, 1.0]] * 2)
    >>> histograms = gradstat.count(image, np.ones(image.shape, bool))
    >>> histograms.of("magnitude")[:12].tolist()
    [4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 0]
    """

    def count_strip(strip: OverlappingStrip) -> np.ndarray:
        counts = np.zeros((MEASURE_COUNT, BIN_COUNT), np.int64)
        measures, weights = measure(values[strip.rows], known[strip.rows], central, features)
        accumulate_histograms(measures[strip.inner_rows], weights[strip.inner_rows], counts)
        return counts

    strips = list(iter_overlapping_strips(known.shape))
    strip_counts = list(map_in_threads(count_strip, strips, jobs))
    return Histograms(np.sum(strip_counts, axis=0))


def estimate_histograms(canvas: Canvas, central: bool, features: Collection[str]) -> Histograms:
    """Return the histograms of the known pixels of `canvas`, from evenly spaced tiles if it is large."""
    counts = np.zeros((MEASURE_COUNT, BIN_COUNT), np.int64)
    for tile in get_sample_tiles(canvas.shape, SAMPLE_TILE_SIZE, MAX_SAMPLE_TILES_PER_AXIS):
        values, known = canvas.read_window(tile)
        counts += count(np.moveaxis(values, 0, -1), known, central, features).counts
    return Histograms(counts)
