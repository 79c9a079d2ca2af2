"""The Cramér–von Mises distance between the gradient histograms of a hole and target histograms.

The most probable gradient is a small one, so the fill with the highest potential is too smooth. A fill that has the
same histograms as the image is not (Zhu, Wu and Mumford's FRAME, 1998).
"""

from collections.abc import Collection

import numpy as np

from inpaintkit.gradstat.energy_terms import (
    FINE_BIN_COUNT,
    MAGNITUDE,
    MEASURE_COUNT,
    apply_mismatch_move,
    assign_fine_bins,
    compute_cramer_von_mises,
)
from inpaintkit.gradstat.histograms import find_valid_measures, measure, scale_to_unit_range

MEASURE_WEIGHTS = np.array([2, 0.5, 0.5, 1, 1])  # Of each measure's histogram in the distance.
INVALID_BIN = FINE_BIN_COUNT  # The bin of a measure that is not requested, or whose stencil has an unknown pixel.
MAX_ZONE_PIXEL_COUNT = np.iinfo(np.uint8).max  # The state stores a zone's counts as uint8.


def compute_fine_bins(
    gray: np.ndarray, known: np.ndarray, features: Collection[str], magnitude_scale: float = 1
) -> np.ndarray:
    """Return the H×W×5 uint8 bins of the measures of H×W `gray`, on a scale that resolves weak gradients.

    The magnitudes are first multiplied by `magnitude_scale`. Measures without weight get `INVALID_BIN`.
    """
    measures, weights = measure(gray, known, features=features)
    measures[..., MAGNITUDE] *= magnitude_scale
    bins = np.full(measures.shape, INVALID_BIN, np.uint8)
    assign_fine_bins(measures, weights, bins)
    return bins


def count_fine_bins(bins: np.ndarray, group_indices: np.ndarray, group_count: int) -> np.ndarray:
    """Return `group_count`×5×`FINE_BIN_COUNT` histograms of the …×5 `bins`, one set for each group of pixels.

    `group_indices` broadcasts to the shape of `bins` without its last axis.
    """
    bins_per_histogram = FINE_BIN_COUNT + 1  # With `INVALID_BIN`, which is dropped.
    histogram_indices = group_indices[..., None] * MEASURE_COUNT + np.arange(MEASURE_COUNT)
    flat_indices = histogram_indices * bins_per_histogram + bins
    counts = np.bincount(flat_indices.ravel(), minlength=group_count * MEASURE_COUNT * bins_per_histogram)
    return counts.reshape(group_count, MEASURE_COUNT, -1)[..., :FINE_BIN_COUNT]


class Mismatch:
    """A histogram-matching energy, whose labels select one of L gray layers for each hole pixel, as in `Field`.

    The hole is partitioned into Z zones. The energy of a zone is the Cramér–von Mises statistic: the sum of squared
    differences between its cumulative histograms and the target's, both normalized, times its number of samples.

    A state is a 1-D uint8 array that concatenates the labels, the bin of each measure and the counts of each zone.

    Parameters
    ----------
    layers : ndarray, shape (L, H, W)
        The candidate gray images, on the scale of `measure`. They must be equal at the `known` pixels.
    known : ndarray of bool, shape (H, W)
        The pixels whose values are fixed.
    hole : ndarray of bool, shape (H, W)
        The pixels whose labels can change.
    biases : ndarray, shape (L, H, W)
        An additional cost of each label at each hole pixel.
    zones : ndarray of int, shape (H, W)
        The zone index of each hole pixel. A zone has at most 255 pixels.
    targets : ndarray, shape (Z, 5, 24)
        The target histograms of each zone, at any scale, as from `count_fine_bins`. An empty histogram is ignored.
    features : collection of str
        Any of "magnitude", "angle", "intensity" and "wavelet".

    Attributes
    ----------
    layers : ndarray of float32, shape (L, H, W, 1)
    hole : ndarray of bool, shape (H, W)
    initial_state : ndarray of uint8
        The state in which every label is 0.

    Examples
    --------
    The target has only zero gradients, so a black fill matches it and a white pixel does not.

    >>> import numpy as np
    >>> from inpaintkit import gradstat
    >>> hole = np.pad(np.ones((3, 3), bool), 2)
    >>> layers = np.array([np.zeros(hole.shape), hole])
    >>> biases = np.zeros(layers.shape)
    >>> zones = np.zeros(hole.shape, int)
    >>> targets = np.zeros((1, 5, 24))
    >>> targets[0, 0, 0] = 1
    >>> mismatch = gradstat.Mismatch(layers, ~hole, hole, biases, zones, targets, ["magnitude"])
    >>> state = mismatch.initial_state.copy()
    >>> mismatch.compute_energy(state)
    0.0
    >>> mismatch.apply_move(state, np.array([3, 3, 4, 4, 1])) > 0
    True
    """

    def __init__(
        self,
        layers: np.ndarray,
        known: np.ndarray,
        hole: np.ndarray,
        biases: np.ndarray,
        zones: np.ndarray,
        targets: np.ndarray,
        features: Collection[str],
    ) -> None:
        self.layers = np.ascontiguousarray(scale_to_unit_range(layers)[..., None], np.float32)
        self.hole = np.ascontiguousarray(hole)
        self._biases = np.ascontiguousarray(biases, np.float32)
        zones = np.ascontiguousarray(zones, np.int64)
        assert np.bincount(zones[hole]).max() <= MAX_ZONE_PIXEL_COUNT

        central = True
        has_value = known | hole
        weights = (find_valid_measures(has_value, central, features) & hole[..., None]).astype(np.float32)
        bins = np.where(weights, compute_fine_bins(layers[0], has_value, features), INVALID_BIN)
        counts = count_fine_bins(bins[hole], zones[hole], len(targets))
        self.initial_state = np.concatenate([np.zeros(hole.size), bins.ravel(), counts.ravel()]).astype(np.uint8)

        sample_counts = counts.sum(axis=2)
        target_totals = targets.sum(axis=2)
        target_factors = sample_counts / np.where(target_totals, target_totals, 1)
        self._expected_counts = targets.cumsum(axis=2) * target_factors[..., None]
        self._scales = np.where(target_totals > 0, MEASURE_WEIGHTS, 0) / np.maximum(sample_counts, 1)

        gradients = np.zeros((*hole.shape, 2), np.float32)
        measures = np.zeros_like(weights)
        self._kernel_arrays = (
            self.layers,
            central,
            weights,
            self._biases,
            zones,
            self._expected_counts,
            self._scales,
            gradients,
            measures,
        )

    def get_labels(self, state: np.ndarray) -> np.ndarray:
        """Return the labels of a state.

        Parameters
        ----------
        state : ndarray of uint8
            `initial_state`, or a copy of it after any number of moves.

        Returns
        -------
        ndarray of uint8, shape (H, W)
            The layer index of each pixel, as a view of `state`.
        """
        return state[: self.hole.size].reshape(self.hole.shape)

    def compute_energy(self, state: np.ndarray) -> float:
        """Compute the energy of a state.

        Parameters
        ----------
        state : ndarray of uint8
            `initial_state`, or a copy of it after any number of moves.

        Returns
        -------
        float
            The weighted sum of the statistics of all zones and measures, plus the biases.
        """
        selected_biases = np.take_along_axis(self._biases, self.get_labels(state)[None], axis=0)
        bias_sum = selected_biases[0, self.hole].sum(dtype=float)
        counts = state[-self._expected_counts.size :]
        return float(bias_sum + compute_cramer_von_mises(counts, self._expected_counts, self._scales))

    def apply_move(self, state: np.ndarray, move: np.ndarray) -> float:
        """Assign one label to the hole pixels of a rectangle.

        Parameters
        ----------
        state : ndarray of uint8
            A copy of `initial_state`, after any number of moves. It is modified in place.
        move : ndarray of int, shape (5,)
            The rectangle and the label, as for `Field.apply_move`.

        Returns
        -------
        float
            The change in energy.
        """
        return apply_mismatch_move(state, self.hole, move, self._kernel_arrays)
