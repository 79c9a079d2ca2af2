"""The texture model: add grain to a smooth estimate until the hole has the histograms of similar known areas.

Each hole pixel takes its value from one of several layers: the estimate alone, or the estimate plus the grain of one
of its nearby matches. The moves are those of the pixel model, and the energy is `gradstat.Mismatch`.
"""

from collections.abc import Collection

import numpy as np

from inpaintkit import gradstat
from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Crop
from inpaintkit.core.regions import Region, find_components
from inpaintkit.gradstat.energy_terms import STENCIL_RADIUS
from inpaintkit.gradstat.histogram_distance import compute_fine_bins, count_fine_bins
from inpaintkit.matching.grain_synthesis import (
    GRAIN_EPSILON,
    GRAIN_SEARCH_RADIUS,
    GRAIN_WINDOW_SIZE,
    GrainSynthesizer,
    select_thick_pixels,
)
from inpaintkit.matching.hole_partition import split_into_even_tiles
from inpaintkit.ops.tension_spline import interpolate_tension_spline
from inpaintkit.solvers.anneal.pixel_model import PixelModel
from inpaintkit.solvers.anneal.simanneal_adapter import CoolingSchedule, TraceCallback, draw_seed, run_annealing

TEXTURE_FEATURES = ("magnitude", "angle", "wavelet")
TEXTURE_CONTEXT_MARGIN = GRAIN_SEARCH_RADIUS + GRAIN_WINDOW_SIZE  # The context that a crop needs, in pixels.
MIN_TEXTURED_THICKNESS = 25  # In a hole this many pixels thick, the estimate is made of patches and has texture.

# There is one layer for each of the best matches and each blur size, which gives fine or coarser detail.
LAYER_MATCH_COUNT = 4
DETAIL_BLUR_SIZES = (3, 5)
GRAIN_GAIN = 1.1  # Above 1, because moves to the plain estimate can weaken the grain, but no move can amplify it.
# The cost of typical grain at one pixel. Of two fills with the same histograms, the smoother has the smaller error.
GRAIN_COST = 0.03

MAX_TILE_SIZE = 24  # In pixels. Each tile is annealed separately.
MAX_ZONE_SIZE = 8  # In pixels. Each zone of a tile has its own histograms.
# A zone's target histograms come from the matches of nearby windows, with Gaussian weights by distance.
WINDOW_WEIGHT_SIGMA = 0.35 * MAX_ZONE_SIZE
MAX_WINDOW_DISTANCE = MAX_TILE_SIZE  # From the center of the tile.
MATCH_INTERIOR = np.s_[2:-2, 2:-2]  # The pixels of a match that are counted.
TARGET_GRADIENT_GAIN = 1.15  # Measured: the matches of a smooth estimate are smoother than the ground truth.

STEPS_PER_PIXEL = 1
MIN_STEP_COUNT = 20
T_MAX = 0.3
T_MIN = 0.03


def fill_with_texture_model(
    crop: Crop,
    rng: np.random.Generator,
    features: Collection[str] | None = None,
    steps: int | None = None,
    t_max: float | None = None,
    t_min: float | None = None,
    trace: TraceCallback | None = None,
) -> np.ndarray:
    """Return the C×H×W values of `crop`, with texture added to the estimate that its hole already holds.

    `features` selects the histograms to match. `steps`, `t_max` and `t_min` override the schedule of each tile.
    """
    if not crop.known.any():
        return crop.values
    layers = _GrainLayers(crop, TEXTURE_FEATURES if features is None else features, rng)
    for component in find_components(crop.hole):
        for tile in split_into_even_tiles(component, MAX_TILE_SIZE):
            field = layers.create_field(tile)
            default_step_count = max(STEPS_PER_PIXEL * int(tile.hole.sum()), MIN_STEP_COUNT)
            schedule = CoolingSchedule(default_step_count, T_MAX, T_MIN).with_overrides(steps, t_max, t_min)
            model = PixelModel(field, rng, use_patch_moves=True)
            best_state, _ = run_annealing(model, field.initial_state, schedule, draw_seed(rng), trace)
            layers.apply_labels(tile, field.get_labels(best_state)[field.hole])
    return layers.values


class _GrainLayers:
    """The grain layers of a crop, and the statistics of its matches. `values` is the C×H×W result so far."""

    def __init__(self, crop: Crop, features: Collection[str], rng: np.random.Generator) -> None:
        self._features = features
        self._valid = crop.known | crop.hole
        self.values = np.array(interpolate_tension_spline(crop.values, self._valid, tension=1.0, sweeps=2))

        textured = select_thick_pixels(crop.hole, crop.known, MIN_TEXTURED_THICKNESS)
        self._grain = GrainSynthesizer(self.values, crop.known, crop.hole, rng, textured)
        grain_layers = [
            GRAIN_GAIN * layer
            for rank in range(LAYER_MATCH_COUNT)
            for layer in self._grain.synthesize_layers(rank, DETAIL_BLUR_SIZES)
        ]
        # L×C×N offsets for the N hole pixels. Layer 0 leaves the estimate unchanged.
        self._layers = np.stack([np.zeros_like(grain_layers[0]), *grain_layers])
        self._hole_indices = np.zeros(crop.hole.shape, np.int32)
        self._hole_indices[crop.hole] = np.arange(self._layers.shape[2])

        gray = self.values.mean(axis=0)
        self._min_gray = gray.min()
        self._gray_range = np.ptp(gray) + GRAIN_EPSILON
        padding = self._grain.flat_index
        bins = compute_fine_bins(self._normalize_gray(gray), crop.known, features, TARGET_GRADIENT_GAIN)
        self._flat_bins = padding.flatten_image(np.moveaxis(bins, -1, 0), mirrored=True).T
        window_corners = np.column_stack(np.divmod(self._grain.window_indices, padding.width)) - padding.border
        self._window_centers = window_corners + (GRAIN_WINDOW_SIZE - 1) / 2

    def create_field(self, tile: Region) -> gradstat.Mismatch:
        """Return the energy of the choice of layers in `tile`, given the current `values` around it."""
        box = tile.box.expand(STENCIL_RADIUS, self._valid.shape)
        hole = np.zeros(box.shape, bool)
        hole[tile.box.get_relative_slices(box)] = tile.hole

        zones = split_into_even_tiles(tile, MAX_ZONE_SIZE)
        zone_map = np.zeros(box.shape, np.int64)
        for zone_index, zone in enumerate(zones):
            zone_map[zone.box.get_relative_slices(box)] = zone_index
        target_histograms = self._compute_target_histograms([zone.box for zone in zones])

        gray_offsets = np.zeros((len(self._layers), *box.shape), np.float32)
        gray_offsets[:, hole] = self._layers[..., self._hole_indices[box.slices][hole]].mean(axis=1)
        gray_layers = self._normalize_gray(self.values[:, *box.slices].mean(axis=0) + gray_offsets)
        mean_grain_power = np.mean(gray_offsets[1:, hole] ** 2) + GRAIN_EPSILON
        unary_costs = GRAIN_COST * gray_offsets**2 / mean_grain_power
        return gradstat.Mismatch(
            gray_layers, self._valid[box.slices], hole, unary_costs, zone_map, target_histograms, self._features
        )

    def apply_labels(self, tile: Region, labels: np.ndarray) -> None:
        """Add to `values` the grain of the layers that `labels` selects, one for each hole pixel of `tile`."""
        hole_indices = self._hole_indices[tile.box.slices][tile.hole]
        self.values[:, *tile.box.slices][:, tile.hole] += self._layers[labels, :, hole_indices].T

    def _normalize_gray(self, gray: np.ndarray) -> np.ndarray:
        """Map the crop's range of gray levels to 0..1, so that the bins also suit a low-contrast image."""
        return ((gray - self._min_gray) / self._gray_range).clip(0, 1)

    def _compute_target_histograms(self, zone_boxes: list[Box]) -> np.ndarray:
        """Return zones×measures×bins histograms of the known windows that match each of `zone_boxes`."""
        zone_centers = (np.reshape(zone_boxes, (-1, 2, 2)).sum(axis=1) - 1) / 2
        window_offsets = self._window_centers - zone_centers.mean(axis=0)
        nearby_windows = np.flatnonzero((np.abs(window_offsets) < MAX_WINDOW_DISTANCE).all(axis=1))
        scaled_offsets = (zone_centers[:, None] - self._window_centers[nearby_windows]) / WINDOW_WEIGHT_SIGMA
        weights = np.exp(-0.5 * np.square(scaled_offsets).sum(axis=2))

        interior_offsets = self._grain.flat_index.get_window_offsets(GRAIN_WINDOW_SIZE)[MATCH_INTERIOR].ravel()
        matched_pixels = self._grain.match_indices[:, nearby_windows, None] + interior_offsets
        window_count = len(nearby_windows)
        window_histograms = count_fine_bins(
            self._flat_bins[matched_pixels], np.arange(window_count)[:, None], window_count
        )
        return np.einsum("zw,wtb->ztb", weights, window_histograms)
