"""Search for self-similar regions: translated, mirrored or perspective copies of the image around a hole.

Each window on the hole is matched by an exhaustive translation search, and the best matches are refined to
homographies. Unlike a patch, a window spans the hole, so it constrains both sides of it together.
"""

import math
from typing import NamedTuple

import numpy as np

from inpaintkit.ops.resample import downsample_weighted
from inpaintkit.ops.sampling import resample_systematic
from inpaintkit.runtime.simd import LANE_COUNT, round_up_to_lanes
from inpaintkit.runtime.threads import map_in_threads
from inpaintkit.solvers.patch.guidance_map import COLOR_PLANES, TEXTURE_PLANES
from inpaintkit.solvers.patch.hole_context import CONTEXT_MARGIN_PIXELS, ReducedHoleContext
from inpaintkit.solvers.patch.homography import (
    ALIGNMENT_FEATURE_COUNT,
    GRADIENT_X_FEATURE,
    GRADIENT_Y_FEATURE,
    GRAY_FEATURE,
    KNOWN_FEATURE,
    refine_homographies,
)
from inpaintkit.solvers.patch.patchmatch import InterleavedImage
from inpaintkit.solvers.patch.pyramid import MIN_KNOWN_FRACTION
from inpaintkit.solvers.patch.solver_context import SolverContext
from inpaintkit.solvers.patch.translation_search import NO_MINIMUM_COST, compute_translation_costs, find_local_minima

WINDOW_SPACING_THICKNESS_FRACTION = 0.45
MIN_WINDOW_SPACING_PIXELS = 20
# A window is a Gaussian whose standard deviation is the sum of these two terms.
WINDOW_SIGMA_THICKNESS_FRACTION = 0.3
WINDOW_SIGMA_BASE_PIXELS = 14
WINDOW_RADIUS_SIGMAS = 2.5
# A grid cell with a smaller fraction of the fullest cell's hole pixels is left to the adjacent windows.
MIN_CELL_OCCUPANCY_FRACTION = 0.15

BOUNDARY_BAND_WIDTH_PIXELS = 40
BOUNDARY_DECAY_PIXELS = 10  # The sampling weight of a known pixel falls by a factor of e over this distance.
BOUNDARY_POINTS_PER_WINDOW = 100
MIN_WINDOW_POINT_COUNT = 16

MAX_SEARCH_THICKNESS_PIXELS = 48  # Translations are searched at a pyramid level where the hole is no thicker.
SEARCH_BOUNDARY_POINT_COUNT = 64
SEARCH_HOLE_POINT_COUNT = 16
SEARCH_TEXTURE_WEIGHT = 0.35  # Without a texture feature, a uniform area would be the best match for any textured one.
MIRRORED_TRANSLATION_PENALTY = 1.15

TRANSLATIONS_PER_WINDOW = 16  # These are aligned at the search level.
HOMOGRAPHIES_PER_WINDOW = 8  # The best of them are aligned again at the next finer level.
ALIGNMENT_POINT_COUNTS = (200, 400)  # At these two levels.
ALIGNMENT_ITERATION_COUNTS = (5, 5)


class HomographyMatches(NamedTuple):
    """Homographies that map the surroundings of a hole onto similar regions of the image."""

    homographies: np.ndarray  # N×3×3
    window_centers: np.ndarray  # N×2: of the window that each homography was found for.


def find_homographies(hole_context: ReducedHoleContext, context: SolverContext) -> HomographyMatches | None:
    """Return the best homographies of all windows on the hole of `hole_context`, or None if there are none."""
    searcher = _HomographySearcher(hole_context, context.rng)
    centers = list(searcher.window_centers)
    homographies: list[np.ndarray] = []
    window_centers = []
    results = map_in_threads(searcher.search_window, centers, context.jobs)
    for center, window_homographies in zip(centers, results, strict=True):
        homographies.extend(window_homographies)
        window_centers += [center] * len(window_homographies)
        context.progress.advance(1 / len(centers))
    if not homographies:
        return None
    return HomographyMatches(np.array(homographies), np.array(window_centers))


class _HomographySearcher:
    """The sample points and downsampled images that all windows use. Points are in pixels of the hole context."""

    def __init__(self, hole_context: ReducedHoleContext, rng: np.random.Generator) -> None:
        thickness = hole_context.thickness
        self.window_spacing = max(MIN_WINDOW_SPACING_PIXELS, WINDOW_SPACING_THICKNESS_FRACTION * thickness)
        self.window_sigma = WINDOW_SIGMA_BASE_PIXELS + WINDOW_SIGMA_THICKNESS_FRACTION * thickness
        self.hole_points = np.argwhere(hole_context.hole[::2, ::2]) * 2 + 0.5
        self.window_centers = _compute_cell_centroids(self.hole_points, self.window_spacing)
        point_count = BOUNDARY_POINTS_PER_WINDOW * len(self.window_centers) + 4 * ALIGNMENT_POINT_COUNTS[-1]
        self.boundary_points = _sample_boundary_points(hole_context, point_count, rng)

        search_level = max(math.ceil(math.log2(thickness / MAX_SEARCH_THICKNESS_PIXELS)), 1)
        pyramid = _build_feature_pyramid(hole_context, search_level)
        self.search_scale = 2**search_level
        self.search_features, self.search_known = pyramid[-1]
        self.alignment_images = [
            _create_alignment_image(features[0], known) for features, known in (pyramid[-1], pyramid[-2])
        ]

        # The search kernel does not check bounds, so pad the planes by the radius of a window.
        window_radius = max(WINDOW_RADIUS_SIGMAS * self.window_sigma, self.window_spacing)
        self.padding = int(window_radius / self.search_scale) + 2
        planes = np.concatenate([self.search_features, self.search_known[None]])
        self.padded_planes = np.pad(
            planes, ((0, 0), (self.padding, self.padding), (self.padding, self.padding + LANE_COUNT))
        )

    def search_window(self, center: np.ndarray) -> np.ndarray:
        """Return the best K×3×3 homographies for the window around the point `center`. K can be 0."""
        center = (center // self.search_scale + 0.5) * self.search_scale
        squared_distances = np.square((self.boundary_points - center) / self.window_sigma) @ np.ones(2)
        is_in_window = squared_distances < WINDOW_RADIUS_SIGMAS**2
        points = self.boundary_points[is_in_window]
        if len(points) < MIN_WINDOW_POINT_COUNT:
            return np.empty((0, 3, 3))
        weights = np.exp(-squared_distances[is_in_window] / 2)

        search_points = points[resample_systematic(weights, SEARCH_BOUNDARY_POINT_COUNT)]
        homographies = self._search_translations(center, search_points)
        if not len(homographies):
            return homographies
        for pass_index in range(len(self.alignment_images)):
            point_indices = np.unique(resample_systematic(weights, ALIGNMENT_POINT_COUNTS[pass_index]))
            homographies = self._align_homographies(homographies, center, points[point_indices], pass_index)

        image_to_window = np.array([[1, 0, -center[0]], [0, 1, -center[1]], [0, 0, self.window_sigma]])
        is_finite = np.isfinite(homographies).all(axis=(1, 2))
        return homographies[is_finite] @ (image_to_window / self.window_sigma)

    def _search_translations(self, center: np.ndarray, boundary_points: np.ndarray) -> np.ndarray:
        """Return the best translations of a window, mirrored or not, as K×3×3 homographies from window coordinates.

        Window coordinates have their origin at `center`, and `window_sigma` as their unit.
        """
        scale = self.search_scale
        center_pixel = (center // scale).astype(int)
        boundary_pixels = (boundary_points // scale).astype(int)
        boundary_pixels = boundary_pixels[self.search_known[*boundary_pixels.T]]
        hole_points = self.hole_points[np.abs(self.hole_points - center) @ np.ones(2) < self.window_spacing]
        if len(boundary_pixels) < MIN_WINDOW_POINT_COUNT or not len(hole_points):
            return np.empty((0, 3, 3))
        hole_points = hole_points[resample_systematic(np.ones(len(hole_points)), SEARCH_HOLE_POINT_COUNT)]
        hole_pixels = (hole_points // scale).astype(int)
        boundary_features = np.ascontiguousarray(self.search_features[:, *boundary_pixels.T].T)

        search_radius = CONTEXT_MARGIN_PIXELS // scale
        search_origin = np.maximum(center_pixel - search_radius, 0)
        row_count, column_count = np.minimum(center_pixel + search_radius, self.search_known.shape) - search_origin
        costs = np.empty((row_count, round_up_to_lanes(column_count)), np.float32)
        padded_width = self.padded_planes.shape[2]
        origin_offset = (search_origin + self.padding) @ (padded_width, 1)
        candidate_groups = []
        for x_sign, penalty in ((1, 1), (-1, MIRRORED_TRANSLATION_PENALTY)):
            boundary_offsets = (boundary_pixels - center_pixel) @ (padded_width, x_sign) + origin_offset
            hole_offsets = (hole_pixels - center_pixel) @ (padded_width, x_sign) + origin_offset
            compute_translation_costs(self.padded_planes, boundary_offsets, boundary_features, hole_offsets, costs)
            minima = find_local_minima(costs, TRANSLATIONS_PER_WINDOW) * (penalty, 1, 1)
            candidate_groups.append(np.column_stack([minima, np.full(TRANSLATIONS_PER_WINDOW, x_sign)]))

        candidates = np.concatenate(candidate_groups)  # Rows of cost, y, x and x_sign.
        count = min(TRANSLATIONS_PER_WINDOW, np.count_nonzero(candidates[:, 0] < NO_MINIMUM_COST))
        candidates = candidates[np.argsort(candidates[:, 0])[:count]]
        homographies = np.zeros((len(candidates), 3, 3))
        homographies[:, 0, 0] = self.window_sigma
        homographies[:, 1, 1] = candidates[:, 3] * self.window_sigma
        homographies[:, 2, 2] = 1
        homographies[:, :2, 2] = (candidates[:, 1:3] + search_origin + 0.5) * scale
        return homographies

    def _align_homographies(
        self, homographies: np.ndarray, center: np.ndarray, points: np.ndarray, pass_index: int
    ) -> np.ndarray:
        """Refine `homographies` in place, `pass_index` levels below the search level, and return the best of them."""
        image = self.alignment_images[pass_index]
        scale = self.search_scale >> pass_index
        pixels = (points // scale).astype(int)
        features = image.pixels[pixels @ (image.width, 1)]
        is_known = features[:, KNOWN_FEATURE] > 0
        window_points = (((pixels[is_known] + 0.5) * scale - center) / self.window_sigma).astype(np.float32)
        target_grays = features[is_known, GRAY_FEATURE]
        iteration_count = ALIGNMENT_ITERATION_COUNTS[pass_index]
        homographies[:, :2] /= scale
        errors = refine_homographies(
            image, window_points, target_grays, homographies, self.window_sigma / scale, iteration_count
        )
        homographies[:, :2] *= scale
        return homographies[np.argsort(errors)[:HOMOGRAPHIES_PER_WINDOW]]


def _compute_cell_centroids(points: np.ndarray, cell_size: float) -> np.ndarray:
    """Return the centroid of the N×2 `points` in each grid cell that has enough of them."""
    if not len(points):
        return points
    cells = (points // cell_size).astype(int)
    cell_indices = np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1)
    counts = np.bincount(cell_indices)
    is_occupied = counts > MIN_CELL_OCCUPANCY_FRACTION * counts.max()
    return np.column_stack(
        [np.bincount(cell_indices, coordinates)[is_occupied] / counts[is_occupied] for coordinates in points.T]
    )


def _sample_boundary_points(hole_context: ReducedHoleContext, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the centers of `count` random known pixels, denser near the hole, or none if no such pixel is near it."""
    pixels, distances = hole_context.find_boundary_band(BOUNDARY_BAND_WIDTH_PIXELS)
    if len(pixels):
        weights = np.exp(-distances / BOUNDARY_DECAY_PIXELS)
        pixels = pixels[rng.choice(len(pixels), count, p=weights / weights.sum())]
    return pixels + 0.5


def _build_feature_pyramid(hole_context: ReducedHoleContext, max_level: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the 3×H×W search features and the known mask at each level from 0 to `max_level`."""
    features = _compute_search_features(hole_context.planes)
    known = hole_context.known
    pyramid = [(features, known)]
    for _ in range(max_level):
        features, known_fraction = downsample_weighted(features, known)
        known = known_fraction > MIN_KNOWN_FRACTION
        pyramid.append((features, known))
    return pyramid


def _compute_search_features(planes: np.ndarray) -> np.ndarray:
    """Reduce F×H×W `planes` to gray, one chroma channel and texture, which suffice to rank translations."""
    colors = planes[COLOR_PLANES]
    gray = colors.sum(axis=0) / math.sqrt(len(colors))
    chroma = (colors[0] - colors[:3][-1]) / math.sqrt(2)  # Red minus blue, in an RGB image.
    texture = SEARCH_TEXTURE_WEIGHT * planes[TEXTURE_PLANES].sum(axis=0)
    return np.stack([gray, chroma, texture])


def _create_alignment_image(gray: np.ndarray, known: np.ndarray) -> InterleavedImage:
    """Interleave `gray`, its central differences and `known`. A difference is 0 unless both its pixels are known."""
    image = InterleavedImage.create_zeros(ALIGNMENT_FEATURE_COUNT, *gray.shape)
    planes = image.planes
    planes[GRAY_FEATURE] = gray
    planes[KNOWN_FEATURE] = known
    planes[GRADIENT_Y_FEATURE, 1:-1] = (gray[2:] - gray[:-2]) * (known[2:] & known[:-2]) / 2
    planes[GRADIENT_X_FEATURE, :, 1:-1] = (gray[:, 2:] - gray[:, :-2]) * (known[:, 2:] & known[:, :-2]) / 2
    return image
