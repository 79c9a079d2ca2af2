"""The patch prior of one piece of a hole: candidate colors and unary costs, from matches of its boundary band."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from inpaintkit.core.box import Box
from inpaintkit.matching.affine_search import (
    BoundaryBand,
    ScanPlan,
    SearchArea,
    find_transforms,
    sample_matches,
)
from inpaintkit.matching.hole_partition import Piece, get_band_width
from inpaintkit.matching.vote_density import VoteDensity, collect_votes
from inpaintkit.ops.fast_marching import inpaint_telea
from inpaintkit.ops.sampling import resample_systematic

SOURCE_BORDER_WIDTH = 2  # Of unknown pixels around a source, so that samples outside the image count as unknown.
BAND_WEIGHT_DECAY = 0.7  # A band pixel's weight falls by the exponential of this across the band.
EDGE_WEIGHT = 6  # The extra weight of a band pixel on an edge, which is more informative than a uniform color.
FULL_EDGE_CONTRAST = 0.3  # The contrast at which a pixel gets all of EDGE_WEIGHT.
UNKNOWN_PIXEL_WEIGHT = 0.02  # Of a band pixel that belongs to another hole.
# A pixel counts as shaded if its contrast is in this range.
MIN_SHADING_CONTRAST = 1e-4
MAX_SHADING_CONTRAST = 0.15
SHADED_FRACTION_RANGE = (0.3, 0.6)  # The fractions of shaded pixels that map to a shading of 0 and of 1.
MAX_UNARY_WEIGHT = 16.0  # Of the patch potential, relative to the gradient statistics.
THICKNESS_PER_EXTRA_STRIDE = 40  # Thicker holes are scanned more coarsely.


class SearchPlan(NamedTuple):
    """The parameters of the patch search for one piece."""

    scans: tuple[ScanPlan, ...]
    radius_per_thickness: int  # The search radius, as a multiple of the hole's thickness.
    max_band_pixel_count: int  # A boundary band with more pixels is subsampled.
    vote_count: int  # For each hole pixel.


class PatchPrior:
    """Candidate colors and their costs for the N hole pixels of `piece`, whose crop is H×W with C channels.

    The patch search runs, and draws from `rng`, when a result first needs it.
    """

    def __init__(self, piece: Piece, plan: SearchPlan, rng: np.random.Generator) -> None:
        self._piece = piece
        self._plan = plan
        self._rng = rng
        self.crop = piece.crop
        search_crop = piece.search_crop
        self._image_source = _create_source_pixels(search_crop.values, search_crop.known)
        self._box_in_source = piece.crop.box.translate(
            SOURCE_BORDER_WIDTH - search_crop.box.top, SOURCE_BORDER_WIDTH - search_crop.box.left
        )
        # H×W×C: the crop, with all unknown pixels filled by fast marching.
        self.smooth_fill = self._image_source[self._box_in_source.slices][..., :-1]
        self._center = np.array(self._box_in_source.shape) // 2
        self._hole_points = np.ascontiguousarray(np.argwhere(self.crop.hole) - self._center, np.float32)

    def build_layers(self, colors: np.ndarray) -> np.ndarray:
        """Return L×H×W×C copies of the crop, with N×C×L `colors` in the hole."""
        crop_copies = np.repeat(self.smooth_fill[None], colors.shape[2], axis=0)
        crop_copies[:, self.crop.hole] = colors.transpose(2, 0, 1)
        return crop_copies

    def compute_unary_costs(self, colors: np.ndarray) -> np.ndarray:
        """Return the L×H×W patch potential of N×C×L `colors`, which is 0 outside the hole."""
        weight = min(len(colors) ** 0.5, MAX_UNARY_WEIGHT)  # In a small hole, the gradient terms suffice.
        costs = np.zeros((colors.shape[2], *self.crop.hole.shape), np.float32)
        costs[:, self.crop.hole] = weight * self.votes.compute_costs(colors).T
        return costs

    def get_neighborhood_colors(self, wide: bool) -> np.ndarray:
        """Return the P×C known colors of the crop or, if `wide`, of Hsu's box of three times the hole's size."""
        if wide:
            search_crop = self._piece.search_crop
            hole_box = Box.from_mask(search_crop.hole)
            slices = hole_box.expand(max(hole_box.shape), search_crop.hole.shape).slices
            if search_crop.known[slices].any():
                return search_crop.values[:, *slices][:, search_crop.known[slices]].T
        return self.crop.values[:, self.crop.known].T

    def sample_best_matches(self, max_count: int) -> np.ndarray:
        """Return N×C×L colors of the hole in the L ≤ `max_count` matches that have the largest total vote weight."""
        match_weights = np.bincount(self.votes.match_ids.ravel(), self.votes.weights.ravel())
        best_match_ids = np.argsort(-match_weights, kind="stable")[:max_count]
        match_ids = np.tile(best_match_ids, (len(self._hole_points), 1))
        return sample_matches(self._source_pixels, self._transforms, self._hole_points, match_ids)[:, :-1]

    @cached_property
    def votes(self) -> VoteDensity:
        """The density of the colors that the matches have at each hole pixel."""
        return collect_votes(
            self._source_pixels,
            self._transforms,
            self._boundary_band,
            self._hole_points,
            self.smooth_fill[self.crop.hole],
            self._plan.vote_count,
            self._shading,
        )

    @cached_property
    def _shading(self) -> float:
        """From 0 among uniform colors to 1 where they vary gradually, as in a photograph."""
        contrast = self._contrast[self.crop.known]
        shaded_fraction = np.mean((contrast > MIN_SHADING_CONTRAST) & (contrast < MAX_SHADING_CONTRAST))
        return float(np.interp(shaded_fraction, SHADED_FRACTION_RANGE, (0, 1)))

    @cached_property
    def _contrast(self) -> np.ndarray:
        """The H×W morphological gradient of the crop, in the channel where it is largest."""
        return ndimage.morphological_gradient(self.smooth_fill, (3, 3, 1)).max(axis=2)

    @cached_property
    def _boundary_band(self) -> BoundaryBand:
        """The pixels around the hole, weighted by their distance from it and by their contrast."""
        relative_distances = ndimage.distance_transform_edt(~self.crop.hole) / get_band_width(self._piece.thickness)
        is_in_band = (relative_distances > 0) & (relative_distances <= 1)
        edge_strengths = np.minimum(self._contrast / FULL_EDGE_CONTRAST, 1)
        weights = np.exp(-BAND_WEIGHT_DECAY * relative_distances) * (1 + EDGE_WEIGHT * edge_strengths)
        weights = np.where(self.crop.known, weights, UNKNOWN_PIXEL_WEIGHT)[is_in_band]
        coordinates = np.argwhere(is_in_band)
        if len(coordinates) > self._plan.max_band_pixel_count:
            draws = resample_systematic(weights.astype(np.float64), self._plan.max_band_pixel_count, self._rng.random())
            sampled_indices, weights = np.unique(draws, return_counts=True)
            coordinates = coordinates[sampled_indices]
        points = np.ascontiguousarray(coordinates - self._center, np.float32)
        return BoundaryBand(points, self.smooth_fill[*coordinates.T], weights.astype(np.float32))

    @cached_property
    def _source_pixels(self) -> np.ndarray:
        """The searched area of the image, with that of the reference stacked below it."""
        if self._piece.reference is None:
            return self._image_source
        reference_values, reference_known = self._piece.reference
        if not reference_known.any():
            return self._image_source
        sources = self._image_source, _create_source_pixels(reference_values, reference_known)
        width = max(source.shape[1] for source in sources)
        padded_sources = [np.pad(source, [(0, 0), (0, width - source.shape[1]), (0, 0)], "edge") for source in sources]
        return np.concatenate(padded_sources)

    @cached_property
    def _transforms(self) -> np.ndarray:
        """The K×2×3 distinct matches from all scans of the plan."""
        source = SearchArea(self._source_pixels, self._center + self._box_in_source.origin)
        extra_stride = self._piece.thickness // THICKNESS_PER_EXTRA_STRIDE
        transforms = [
            find_transforms(source, self._boundary_band, self._hole_points, scan_plan, extra_stride, self._rng)
            for scan_plan in self._plan.scans
        ]
        return np.unique(np.concatenate(transforms), axis=0)


def _create_source_pixels(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return `SearchArea.pixels` for C×H×W `values`: filled where not `known`, and padded by `SOURCE_BORDER_WIDTH`."""
    border = (SOURCE_BORDER_WIDTH, SOURCE_BORDER_WIDTH)
    filled = np.pad(inpaint_telea(values, known), [(0, 0), border, border], "edge")
    unknown = ~np.pad(known, SOURCE_BORDER_WIDTH)
    return np.ascontiguousarray(np.dstack([*filled, unknown]))
