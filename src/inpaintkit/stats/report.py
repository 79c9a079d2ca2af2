"""A report of the selected statistics of a gray image."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from inpaintkit import gradstat
from inpaintkit.core.tiling import get_sample_tiles
from inpaintkit.errors import InputError, OptionError
from inpaintkit.gradstat.energy_terms import ANGLE_BIN_COUNT, BIN_WIDTH
from inpaintkit.gradstat.histograms import scale_to_unit_range
from inpaintkit.stats import FEATURE_NAMES, HSU_FEATURES
from inpaintkit.stats.frequency_features import WAVELET_BIN_EDGES, compute_wavelet_histograms, estimate_power_spectrum

MAGNITUDE_BIN_COUNT = 29  # They cover √2, the largest magnitude of one-sided differences.
INTENSITY_BIN_COUNT = 20
CONTOUR_TILE_SIZE = 512
MAX_CONTOUR_TILES_PER_AXIS = 4
SAMPLED_FEATURES = {"spectrum", "contour"}  # Estimated from sample tiles, and not counted at every pixel.


class Series(NamedTuple):
    """One histogram or spectrum of a `Report`.

    Attributes
    ----------
    feature : str
        The feature that the series belongs to. "wavelet" and "contour" have several series.
    axis : str
        The label of the quantity that `edges` measures.
    edges : ndarray, shape (N + 1,)
        The bin edges.
    values : ndarray, shape (N,)
        The count or the mean power in each bin.
    quantity : {"counts", "power"}
        The meaning of `values`.
    """

    feature: str
    axis: str
    edges: np.ndarray
    values: np.ndarray
    quantity: str = "counts"


@dataclass(frozen=True)
class Report:
    """The statistics of an image, as returned by `describe`.

    Attributes
    ----------
    pixel_count : int
        The number of known pixels.
    series : dict of str to Series
        "magnitude" and "angle", and if requested "intensity", "wavelet_1" to "wavelet_3", "spectrum", and "contour_2"
        to "contour_32".
    zero_gradient_pairs : int
        The number of pairs in the first bin of "angle" that have a zero gradient. Their angle is 0 only by convention.
    potential : float
        Hsu's V: the sum, over all magnitudes and angles, of the relative frequency of their bin.
    """

    pixel_count: int
    series: dict[str, Series]
    zero_gradient_pairs: int
    potential: float

    def to_dict(self) -> dict[str, Any]:
        """Return the report as built-in types that can be serialized to JSON."""
        series_records: dict[str, Any] = {
            name: {"edges": series.edges.round(6).tolist(), series.quantity: series.values.tolist()}
            for name, series in self.series.items()
        }
        series_records["angle"]["zero_gradient_pairs"] = self.zero_gradient_pairs
        return {"pixels": self.pixel_count, **series_records, "potential": self.potential}


def describe(grey: np.ndarray, known: np.ndarray, features: Collection[str] = (), jobs: int = 1) -> Report:
    """Compute Hsu's gradient histograms and potential of a gray image, and optionally further features.

    Parameters
    ----------
    grey : ndarray, shape (H, W)
        The gray levels: floats in 0..1, or integers, which are divided by the maximum of their dtype.
    known : ndarray of bool, shape (H, W)
        The pixels to measure. A measure that depends on any other pixel is not counted.
    features : collection of str, optional
        Any of "intensity", "wavelet", "spectrum" and "contour". "magnitude" and "angle" are always reported.
    jobs : int, default 1
        The number of threads for the gradient histograms.

    Returns
    -------
    Report
        The potential in `potential`, and the histograms and the spectrum by name in `series`.

    Raises
    ------
    InputError
        If `known` has no true pixel.
    OptionError
        If `features` has an unknown name.

    Examples
    --------
    >>> import numpy as np
    >>> from inpaintkit.stats.report import describe
    >>> image = np.array([[0, 0, 1, 1]] * 2, np.float32)
    >>> report = describe(image, known=np.ones(image.shape, bool), features=["intensity"])
    >>> list(report.series)
    ['magnitude', 'angle', 'intensity']
    >>> report.series["angle"].values[:3].tolist()
    [10, 0, 0]
    >>> report.potential
    14.0
    """
    features = [features] if isinstance(features, str) else features
    for feature in features:
        if feature not in FEATURE_NAMES:
            raise OptionError(f"features must be any of {', '.join(FEATURE_NAMES)}, not {feature!r}")
    if not known.any():
        raise InputError(f"no pixel can be measured: all {known.size} are masked or have no data; check the mask")
    grey = scale_to_unit_range(grey)
    counted_features = set(HSU_FEATURES)
    if "intensity" in features:
        counted_features.add("intensity")
    histograms = gradstat.count(grey, known, features=counted_features, jobs=jobs)

    angle_counts, zero_gradient_counts = np.split(histograms.of("angle"), [ANGLE_BIN_COUNT])
    zero_gradient_pair_count = int(zero_gradient_counts.sum())
    angle_counts[0] += zero_gradient_pair_count
    series = {
        "magnitude": _create_series("magnitude", "gradient magnitude", histograms.of("magnitude"), MAGNITUDE_BIN_COUNT),
        "angle": _create_series("angle", "angle between neighbors' gradients (rad)", angle_counts, ANGLE_BIN_COUNT),
    }
    if "intensity" in features:
        intensity_counts = histograms.of("intensity")
        series["intensity"] = _create_series("intensity", "log2(1 + 255 I) / 8", intensity_counts, INTENSITY_BIN_COUNT)
    if "wavelet" in features:
        for level, counts in enumerate(compute_wavelet_histograms(grey, known), 1):
            series[f"wavelet_{level}"] = Series("wavelet", "Haar coefficient", WAVELET_BIN_EDGES, counts)
    if "spectrum" in features:
        band_edges, power = estimate_power_spectrum(grey, known)
        series["spectrum"] = Series("spectrum", "cycles per pixel", band_edges, power, quantity="power")
    if "contour" in features:
        series.update(_compute_contour_series(grey, known))

    potential = gradstat.Potential.from_histograms(
        histograms, central=True, features=HSU_FEATURES, raw=True, flat_is_zero=True
    )
    return Report(int(np.count_nonzero(known)), series, zero_gradient_pair_count, potential.compute_total(histograms))


def compute_hole_histograms(
    known_report: Report, gray: np.ndarray, valid: np.ndarray, jobs: int = 1
) -> dict[str, np.ndarray]:
    """Return the counts that the holes add to each series of `known_report`, by name.

    H×W `gray` and `valid` include the holes. A stencil that only touches a hole counts for the hole, so that a seam
    shows. Series of `SAMPLED_FEATURES`, and series to which the holes add nothing, are omitted.
    """
    features = {series.feature for series in known_report.series.values()} - SAMPLED_FEATURES
    full_report = describe(gray, valid, features, jobs)
    hole_counts = {
        name: series.values - known_report.series[name].values for name, series in full_report.series.items()
    }
    return {name: counts for name, counts in hole_counts.items() if counts.any()}


def _create_series(feature: str, axis_label: str, counts: np.ndarray, bin_count: int) -> Series:
    """Return a series of the first `bin_count` bins of `counts`. The last of them absorbs all higher bins."""
    edges = np.arange(bin_count + 1) * BIN_WIDTH
    return Series(feature, axis_label, edges, np.add.reduceat(counts, np.arange(bin_count)))


def _compute_contour_series(gray: np.ndarray, known: np.ndarray) -> dict[str, Series]:
    """Return the histogram of turning angles for each chord length, summed over sample tiles."""
    from inpaintkit.contours import ANGLE_BIN_EDGES, CHORD_LENGTHS, compute_angle_histograms

    counts = np.zeros((len(CHORD_LENGTHS), len(ANGLE_BIN_EDGES) - 1), np.int64)
    for tile in get_sample_tiles(gray.shape, CONTOUR_TILE_SIZE, MAX_CONTOUR_TILES_PER_AXIS):
        if known[tile.slices].any():
            tile_histograms = compute_angle_histograms(gray[tile.slices][None].copy(), known[tile.slices].copy())
            counts += list(tile_histograms.values())
    return {
        f"contour_{chord_length}": Series("contour", "angle between chords (rad)", ANGLE_BIN_EDGES, angle_counts)
        for chord_length, angle_counts in zip(CHORD_LENGTHS, counts, strict=True)
    }
