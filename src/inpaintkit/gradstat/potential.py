"""The exponential family P(I) ∝ exp(V), where V sums Φ(measure) over the image (Hsu 2017, section 3)."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from inpaintkit.gradstat.energy_terms import (
    MAGNITUDE,
    ONE_ZERO_GRADIENT_BIN,
    apply_field_move,
    compute_field_energy,
    compute_pairwise_costs,
    compute_unary_costs,
)
from inpaintkit.gradstat.histograms import FEATURE_MEASURES, Histograms, find_valid_measures, scale_to_unit_range

HISTOGRAM_SMOOTHING_WEIGHTS = (0.1, 0.8, 0.1)
PSEUDOCOUNT = 0.5  # So that an empty bin has a finite cost.
REGULAR_BINS = slice(None, ONE_ZERO_GRADIENT_BIN)
ZERO_GRADIENT_BINS = slice(ONE_ZERO_GRADIENT_BIN, None)


@dataclass(frozen=True)
class Potential:
    """The score Φ of each bin of each measure. Its sum over an image is the potential V.

    Use `from_histograms` to learn one from an image.

    Parameters
    ----------
    costs : ndarray, shape (5, 65)
        −Φ for each measure and bin.
    central : bool
        Whether gradients are central differences. If False, they are taken over 2×2 cells.
    features : collection of str
        The features that contribute to V: any of "magnitude", "angle", "intensity" and "wavelet".

    Examples
    --------
    Hsu's potential of a step edge. Each of the 8 magnitudes has frequency 1/2, and all 10 angles are 0.

    >>> import numpy as np
    >>> from inpaintkit import gradstat
    >>> image = np.array([[0.0, 0.0, 1.0, 1.0]] * 2)
    >>> histograms = gradstat.count(image, np.ones(image.shape, bool))
    >>> potential = gradstat.Potential.from_histograms(
    ...     histograms, central=True, features=["magnitude", "angle"], raw=True, flat_is_zero=True
    ... )
    >>> potential.compute_total(histograms)
    14.0
    """

    costs: np.ndarray
    central: bool
    features: Collection[str]

    @classmethod
    def from_histograms(
        cls,
        histograms: Histograms,
        central: bool,
        features: Collection[str],
        raw: bool = False,
        flat_is_zero: bool = False,
    ) -> "Potential":
        """Learn Φ from the histograms of an image. Hsu's definition has both `raw` and `flat_is_zero`.

        Parameters
        ----------
        histograms : Histograms
            The result of `count`.
        central : bool
            Whether gradients are central differences, as passed to `count`.
        features : collection of str
            The features that contribute to V.
        raw : bool, default False
            Use the relative frequency of each bin as Φ. If False, use the logarithm of the smoothed frequency.
        flat_is_zero : bool, default False
            Give a pair with a zero gradient the angle 0. If False, such pairs have two separate bins.

        Returns
        -------
        Potential
            The potential. Φ is 0 for the measures that are not in `features`.
        """
        costs = np.zeros(histograms.counts.shape)
        for feature in FEATURE_MEASURES.keys() & features:
            counts = histograms.of(feature).astype(float)
            merges_zero_gradient_bins = flat_is_zero and feature == "angle"
            if merges_zero_gradient_bins:
                counts[0] += counts[ZERO_GRADIENT_BINS].sum()
                counts[ZERO_GRADIENT_BINS] = 0
            if raw:
                phi = counts / max(counts.sum(), 1)
            else:
                counts[REGULAR_BINS] = np.convolve(counts[REGULAR_BINS], HISTOGRAM_SMOOTHING_WEIGHTS, "same")
                counts += PSEUDOCOUNT
                phi = np.log(counts / counts.sum())
            if merges_zero_gradient_bins:
                phi[ZERO_GRADIENT_BINS] = phi[0]
            costs[FEATURE_MEASURES[feature]] = -phi
        return cls(costs, central, features)

    def compute_total(self, histograms: Histograms) -> float:
        """Compute the potential V of an image.

        Parameters
        ----------
        histograms : Histograms
            The histograms of the image, from `count`.

        Returns
        -------
        float
            The sum of Φ over all counted measures.
        """
        return 0.0 - float((self.costs * histograms.counts).sum())  # Negation would give -0.0 for an empty sum.


class Field:
    """A Markov random field with energy −V, whose labels select one of L candidate layers for each hole pixel.

    A term counts if it depends on a hole pixel, and on no pixel that is neither known nor in the hole.

    Parameters
    ----------
    potential : Potential
        The scores Φ.
    layers : ndarray, shape (L, H, W, C)
        The candidate images, on the scale of `measure`. They must be equal at the `known` pixels.
    known : ndarray of bool, shape (H, W)
        The pixels whose values are fixed.
    hole : ndarray of bool, shape (H, W)
        The pixels whose labels can change.
    biases : ndarray, shape (L, H, W), optional
        An additional cost of each label at each pixel.
    boundary_weight : float, default 1
        The weight of the magnitude terms that depend on both hole pixels and known pixels.

    Attributes
    ----------
    layers : ndarray of float32, shape (L, H, W, C)
    hole : ndarray of bool, shape (H, W)

    Examples
    --------
    In a black image, a white pixel raises the energy.

    >>> import numpy as np
    >>> from inpaintkit import gradstat
    >>> hole = np.zeros((7, 7), bool)
    >>> hole[3, 3] = True
    >>> layers = np.zeros((2, 7, 7, 1))
    >>> layers[1, hole] = 1
    >>> histograms = gradstat.count(layers[0], ~hole)
    >>> potential = gradstat.Potential.from_histograms(histograms, central=True, features=["magnitude"])
    >>> field = gradstat.Field(potential, layers, ~hole, hole)
    >>> labels = np.zeros(hole.shape, np.uint8)
    >>> field.apply_move(labels, np.array([3, 3, 4, 4, 1])) > 0
    True
    >>> field.compose_image(labels)[0, 3].tolist()
    [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]
    """

    def __init__(
        self,
        potential: Potential,
        layers: np.ndarray,
        known: np.ndarray,
        hole: np.ndarray,
        biases: np.ndarray | None = None,
        boundary_weight: float = 1,
    ) -> None:
        self.layers = np.ascontiguousarray(scale_to_unit_range(layers), np.float32)
        self.hole = np.ascontiguousarray(hole)

        is_valid = find_valid_measures(known | hole, potential.central, potential.features)
        is_constant = find_valid_measures(known, potential.central, potential.features)
        is_inside_hole = find_valid_measures(hole, potential.central, potential.features)
        weights = (is_valid & ~is_constant).astype(np.float32)
        weights[~is_inside_hole[..., MAGNITUDE], MAGNITUDE] *= boundary_weight

        biases = np.zeros(layers.shape[:3], np.float32) if biases is None else np.ascontiguousarray(biases, np.float32)
        gradients = np.zeros((*hole.shape, 2 * layers.shape[3]), np.float32)
        measures = np.zeros_like(weights)
        self._kernel_arrays = (self.layers, potential.central, weights, potential.costs, biases, gradients, measures)

    def compute_energy(self, labels: np.ndarray) -> float:
        """Compute the energy of a labeling.

        Parameters
        ----------
        labels : ndarray of uint8, shape (H, W)
            The layer index of each pixel.

        Returns
        -------
        float
            −V over the terms that count, plus the biases.
        """
        height, width = labels.shape
        return compute_field_energy(labels, (0, 0, height, width), self._kernel_arrays)

    def apply_move(self, labels: np.ndarray, move: np.ndarray) -> float:
        """Assign one label to the hole pixels of a rectangle.

        Only the bounding box of the pixels whose color changes is relabeled.

        Parameters
        ----------
        labels : ndarray of uint8, shape (H, W)
            The layer index of each pixel. It is modified in place.
        move : ndarray of int, shape (5,)
            The rectangle's top, left, bottom and right (both exclusive), and the label. A negative label -1 - i means
            the label of the pixel at flat index i.

        Returns
        -------
        float
            The change in energy.
        """
        return apply_field_move(labels, self.hole, move, self._kernel_arrays)

    def compose_image(self, labels: np.ndarray) -> np.ndarray:
        """Compose the image that a labeling selects.

        Parameters
        ----------
        labels : ndarray of uint8, shape (H, W)
            The layer index of each pixel.

        Returns
        -------
        ndarray of float32, shape (C, H, W)
            The value of each pixel in its layer.
        """
        image = np.take_along_axis(self.layers, labels[None, ..., None], axis=0)[0]
        return np.moveaxis(image, -1, 0)

    def compute_factor_tables(self, states: np.ndarray, compatible_states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tabulate the energy as factors over 2×2 cells, for belief propagation. The potential must not be `central`.

        Parameters
        ----------
        states : ndarray of uint8, shape (S, 2, 2)
            The labelings of a cell.
        compatible_states : ndarray of int, shape (2, S, J)
            For each state, the indices of the states of the right and of the lower cell that agree with it.

        Returns
        -------
        unary_costs : ndarray of float32, shape (H, W, S)
            The energy of each state of each cell, without the angle terms.
        pairwise_costs : ndarray of float32, shape (2, H, W, S, J)
            The angle term of each state with each of its `compatible_states`.
        """
        channel_count = self.layers.shape[3]
        scratch_labels = np.zeros(self.hole.shape, np.uint8)
        unary_costs = np.empty((*self.hole.shape, len(states)), np.float32)
        cell_gradients = np.empty((*unary_costs.shape, 2 * channel_count + 1), np.float32)
        compute_unary_costs(scratch_labels, states, self._kernel_arrays, unary_costs, cell_gradients)
        pairwise_costs = np.zeros((2, *unary_costs.shape, compatible_states.shape[2]), np.float32)
        compute_pairwise_costs(cell_gradients, compatible_states, self._kernel_arrays, pairwise_costs)
        return unary_costs, pairwise_costs
