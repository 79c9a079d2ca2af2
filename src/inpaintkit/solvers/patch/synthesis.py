"""The iteration of Wexler et al. (2007) at one pyramid level: match each patch that overlaps the hole, then vote."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from inpaintkit.core.box import Box
from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.ops.box_filter import apply_box_filter, create_gaussian_window, reduce_windows, sum_windows
from inpaintkit.ops.morphology import get_boundary
from inpaintkit.ops.tension_spline import interpolate_tension_spline
from inpaintkit.runtime.simd import round_up_to_lanes
from inpaintkit.runtime.threads import map_in_threads
from inpaintkit.solvers.patch.guidance_map import COLOR_PLANES, TEXTURE_PLANES, GuidanceMap
from inpaintkit.solvers.patch.patchmatch import (
    InterleavedImage,
    NearestNeighborField,
    PatchMatchParameters,
    PatchSource,
    accumulate_votes,
    run_patchmatch_sweep,
)
from inpaintkit.solvers.patch.pyramid import MIN_KNOWN_FRACTION, ExemplarLevel, iter_texture_features
from inpaintkit.solvers.patch.seam_correction import compute_seam_correction
from inpaintkit.solvers.patch.solver_context import SolverContext

MAX_BATCH_PATCH_COUNT = 1500  # The patches in one call of the search kernel.
HOLE_PIXEL_WEIGHT = 0.25  # The weight of an estimated pixel in a patch distance. A known pixel has 1.
UNSHARP_WINDOW_SIZE = 5

# A patch's vote is divided by this for each pixel of depth in the hole, so that content propagates inward.
VOTE_DEPTH_DECAY = np.float32(1.3)
MAX_VOTE_DEPTH_PIXELS = 12  # The decay stops at this depth, or the weights would underflow.
VOTE_COST_EXPONENT = 0.5  # A vote falls as this power of its cost. With a larger one, flat patches erode shapes.
REPLACED_MATCH_VOTE_WEIGHT = 0.01  # For a patch whose match from the coarser level was invalid at this level.

INITIAL_SWEEP_COUNT = 3
# Each onion-peel layer costs a full vote, and with few source patches even the coarsest hole can be deep.
MAX_PEEL_LAYER_COUNT = 32

DETAIL_SIGMA_PIXELS = 1.0  # Detail finer than a Gaussian of this width is amplified in the final result.
TARGET_TEXTURE_RATIO = 1.22  # The texture of the result, relative to that of the source patches.
MAX_DETAIL_GAIN = 1.6
DETAIL_GAIN_WINDOW_SIZE = 9


class LevelSynthesis:
    """The current estimate of a hole at one pyramid level, and its nearest-neighbor field.

    Call one of the `initialize_` methods, then alternate between `search_matches` and `vote_pixels`. All H×W arrays
    cover `box`, which is in the coordinates of the level.
    """

    def __init__(
        self,
        level: ExemplarLevel,
        source: PatchSource,
        hole: np.ndarray,
        window: Box,
        stride: int,
        parameters: PatchMatchParameters,
        guidance_maps: Sequence[GuidanceMap],
    ) -> None:
        """Prepare the synthesis of `hole` within `window`, with target patches at most `stride` pixels apart."""
        patch_size = parameters.patch_size
        self.source = source
        self.parameters = parameters
        self.patch_size = patch_size
        self.stride = min(stride, (patch_size + 1) // 2)

        # The box starts on the pixel grid of the coarsest guidance map.
        coarsest_map_level = max((guidance_map.pyramid_level for guidance_map in guidance_maps), default=0)
        alignment = 2 ** max(coarsest_map_level - level.number, 0)
        top, left, bottom, right = window.expand(patch_size, hole.shape)
        self.box = Box(top - top % alignment, left - left % alignment, bottom, right)
        self.guidance_maps = [guidance_map.crop_to_level(self.box, level.number) for guidance_map in guidance_maps]

        self.hole = hole[self.box.slices]
        self.known_fraction = level.known_fraction[self.box.slices].astype(np.float32)
        self.target = InterleavedImage.create_zeros(len(level.planes), *self.box.shape)
        self.target.planes[:] = level.planes[:, *self.box.slices]
        self.hole_indices = np.flatnonzero(self.hole)
        self.boundary_indices = np.flatnonzero(get_boundary(self.hole) & (self.known_fraction > 0))

        # A coarse pixel at the edge of the hole is partly known, and the votes replace only its unknown fraction.
        self.hole_unknown_fractions = 1 - self.known_fraction.ravel()[self.hole_indices, None]
        self.hole_known_contributions = (1 - self.hole_unknown_fractions) * self.target.pixels[self.hole_indices]
        # The chessboard distance from the nearest known pixel, or 0 everywhere if there is none.
        self.depth = ndimage.distance_transform_cdt(self.known_fraction < MIN_KNOWN_FRACTION).clip(0)
        hole_weights = np.maximum(self.known_fraction, HOLE_PIXEL_WEIGHT)
        self.pixel_weights = np.where(self.hole, hole_weights, self.known_fraction).ravel()

        self.field, self.nearest_patch_indices = create_nearest_neighbor_field(self.hole, patch_size, self.stride)
        known_counts = sum_windows(self.known_fraction, patch_size)[*self.field.positions.T]
        self.field.unknown_fractions[:] = 1 - known_counts / patch_size**2
        center_depths = self.depth[*(self.field.positions + patch_size // 2).T]
        self.patch_confidences = VOTE_DEPTH_DECAY ** -center_depths.clip(0, MAX_VOTE_DEPTH_PIXELS).astype(np.float32)

    def initialize_by_onion_peel(self, context: SolverContext) -> None:
        """Fill the hole inward, one layer at a time, and match only the pixels that are known or already filled."""
        self._set_random_matches(context.rng)
        full_weights = self.pixel_weights
        positions = tuple(self.field.positions.T)
        min_patch_depths = reduce_windows(np.minimum, self.depth, self.patch_size)[positions]
        max_patch_depths = reduce_windows(np.maximum, self.depth, self.patch_size)[positions]
        max_depth = int(self.depth[self.hole].max())
        layer_width = max_depth // MAX_PEEL_LAYER_COUNT + 1
        filled_depths = range(0, max_depth + layer_width, layer_width)
        sweep_context = context.scale_progress(1 / len(filled_depths) / INITIAL_SWEEP_COUNT)
        for filled_depth in filled_depths:
            self.pixel_weights = full_weights * (self.depth <= filled_depth).ravel()
            self.field.active[:] = (min_patch_depths <= filled_depth) & (max_patch_depths > filled_depth - layer_width)
            for _ in range(INITIAL_SWEEP_COUNT):
                self.search_matches(sweep_context, self.source.image.width)
            weight_sums = sum_windows(self.pixel_weights.reshape(self.hole.shape), self.patch_size)[positions]
            self.vote_pixels(relative_sigma=1.0, extra_weights=(weight_sums / self.patch_size**2 + 1e-3) ** 4)
            self.apply_guidance()
        self.pixel_weights = full_weights
        self.field.active[:] = True

    def initialize_from_guidance_map(self, initial_map: GuidanceMap, context: SolverContext) -> None:
        """Fill the hole from `initial_map`, cropped to `box`, or by harmonic interpolation where it has no weight."""
        planes = np.ascontiguousarray(self.target.planes)
        planes = np.array(interpolate_tension_spline(planes, self.known_fraction > 0, 1.0, 2))
        guided_planes = planes[initial_map.plane_slice]
        guided_planes += initial_map.compute_correction(guided_planes) * self.hole * (1 - self.known_fraction)
        self.target.planes[:] = planes
        self.apply_guidance()
        self._set_random_matches(context.rng)
        for _ in range(INITIAL_SWEEP_COUNT):
            self.search_matches(context.scale_progress(1 / INITIAL_SWEEP_COUNT), self.source.image.width)

    def initialize_from_coarser_level(self, coarser: "LevelSynthesis", max_color_shift: float) -> None:
        """Upsample the nearest-neighbor field of `coarser` by doubling its offsets, and vote with it."""
        valid = self.source.valid
        positions = self.field.positions + self.box.origin
        parent_indices = coarser._find_nearest_patches((positions + self.patch_size // 2) // 2)
        offsets = coarser.field.matches[parent_indices] - coarser.field.positions[parent_indices] - coarser.box.origin
        matches = self.field.matches
        matches[:] = (positions + 2 * offsets).clip(0, np.array(valid.shape) - 1)

        # Replace each invalid match by the next candidate in row-major order.
        is_invalid = ~valid[*matches.T]
        candidate_indices = self.source.candidate_indices
        invalid_indices = matches[is_invalid] @ (valid.shape[1], 1)
        replacement_indices = candidate_indices.take(np.searchsorted(candidate_indices, invalid_indices), mode="clip")
        self._set_matches(is_invalid, replacement_indices)
        self.field.costs[:] = coarser.field.costs[parent_indices]

        if max_color_shift:  # The vote shifts each match toward the target, so the target needs an estimate.
            is_unknown = self.hole & (self.known_fraction == 0)
            np.copyto(self.target.planes[COLOR_PLANES], coarser._upsample_colors(self.box), where=is_unknown)
        extra_weights = np.where(is_invalid, REPLACED_MATCH_VOTE_WEIGHT, 1)
        self.vote_pixels(relative_sigma=1.0, extra_weights=extra_weights, max_color_shift=max_color_shift)

    def search_matches(self, context: SolverContext, search_radius: int) -> None:
        """Run one PatchMatch sweep in a random direction, with a random search of up to `search_radius` pixels."""
        patch_count = len(self.field.costs)
        previous_matches = self.field.matches.copy()
        batch_count = divide_ceil(patch_count, MAX_BATCH_PATCH_COUNT)
        seeds = context.rng.integers(1 << 62, size=batch_count)
        is_reversed = context.rng.random() < 0.5
        parameters = self.parameters._replace(
            search_radius=search_radius, target_top=self.box.top, target_left=self.box.left
        )

        def search_batch(batch_index: int) -> None:
            start = patch_count * batch_index // batch_count
            stop = patch_count * (batch_index + 1) // batch_count
            index_range = (stop - 1, start - 1, -1) if is_reversed else (start, stop, 1)
            seed = seeds[batch_index]
            run_patchmatch_sweep(
                self.target,
                self.pixel_weights,
                self.source,
                self.field,
                previous_matches,
                parameters,
                index_range,
                seed,
            )

        for _ in map_in_threads(search_batch, range(batch_count), context.jobs):
            context.progress.advance(1 / batch_count)

    def vote_pixels(
        self, relative_sigma: float, extra_weights: np.ndarray | float = 1.0, max_color_shift: float = 0
    ) -> None:
        """Replace each hole pixel by the weighted mean of the matches that cover it.

        A match is weighted by a Gaussian window of `relative_sigma` patch sizes, and by its entry in `extra_weights`.
        Its colors are shifted toward the target's by at most `max_color_shift`, which hides seams between sources.
        """
        feature_count = self.target.feature_count
        row_length = self.patch_size * feature_count
        window = np.zeros((self.patch_size, round_up_to_lanes(row_length)), np.float32)
        window[:, :row_length] = create_gaussian_window(self.patch_size, relative_sigma).repeat(feature_count, axis=1)
        relative_costs = self.field.costs / self.field.costs.mean() + 0.01
        patch_weights = (self.patch_confidences * extra_weights * relative_costs**-VOTE_COST_EXPONENT).astype(
            np.float32
        )
        max_shifts = np.zeros(feature_count, np.float32)
        max_shifts[COLOR_PLANES] = max_color_shift

        value_sums = InterleavedImage.create_zeros(feature_count, *self.box.shape)
        weight_sums = InterleavedImage.create_zeros(feature_count, *self.box.shape)
        accumulate_votes(
            self.source, self.target, self.field, patch_weights, window, max_shifts, value_sums, weight_sums
        )
        means = value_sums.pixels.take(self.hole_indices, axis=0) / weight_sums.pixels.take(self.hole_indices, axis=0)
        self.target.pixels[self.hole_indices] = self.hole_known_contributions + self.hole_unknown_fractions * means
        self.boundary_value_sums = value_sums.pixels[self.boundary_indices]
        self.boundary_weight_sums = weight_sums.pixels[self.boundary_indices]

    def apply_guidance(self, unsharp_amount: float = 0) -> None:
        """Move the hole toward the guidance maps, then restore contrast that voting lost, with an unsharp mask."""
        planes = np.ascontiguousarray(self.target.planes)
        unknown_fraction = self.hole * (1 - self.known_fraction)
        for guidance_map in self.guidance_maps:
            if guidance_map.guides_search:
                guided_planes = planes[guidance_map.plane_slice]
                guided_planes += guidance_map.compute_correction(guided_planes) * unknown_fraction
        if unsharp_amount:
            for plane in planes[COLOR_PLANES]:
                plane += unsharp_amount * unknown_fraction * (plane - apply_box_filter(plane, UNSHARP_WINDOW_SIZE))
        self.target.planes[:] = planes

    def correct_seam(self) -> None:
        """Interpolate the last vote's error on the boundary over the hole, to remove seams and brightness offsets."""
        has_votes = self.boundary_weight_sums[:, 0] > 0
        indices = self.boundary_indices[has_votes]
        boundary = np.zeros(self.hole.shape, bool)
        boundary.ravel()[indices] = True
        voted_values = self.boundary_value_sums[has_votes] / self.boundary_weight_sums[has_votes]
        residuals = (self.target.pixels[indices] - voted_values)[:, COLOR_PLANES]
        self.target.planes[COLOR_PLANES] += compute_seam_correction(residuals.T, boundary) * self.hole

    def get_result_colors(self) -> np.ndarray:
        """Return the C×H×W colors of the target, moved toward each guidance map by its `result_weight`."""
        colors = np.ascontiguousarray(self.target.planes[COLOR_PLANES])
        depth = self.depth.astype(np.float32) if self.depth.any() else np.float32(np.inf)
        for guidance_map in self.guidance_maps:
            if guidance_map.result_weight is None or not guidance_map.result_weight.any():
                continue
            # Fade the correction out toward the boundary, where detail that the map lacks would leave a seam.
            fade_width = 2**guidance_map.pyramid_level * (guidance_map.sigma + 1)
            fade = np.minimum(depth / fade_width, 1) * self.hole
            colors += guidance_map._replace(weight=guidance_map.result_weight).compute_correction(colors) * fade
        return colors

    def sharpen_texture(self, colors: np.ndarray) -> np.ndarray:
        """Amplify the detail of C×H×W `colors` in place to match the voted texture features, and return `colors`."""
        has_value = self.hole | (self.known_fraction > 0)
        actual_texture = apply_box_filter(np.add(*iter_texture_features(colors, has_value)), DETAIL_GAIN_WINDOW_SIZE)
        expected_texture = apply_box_filter(self.target.planes[TEXTURE_PLANES].sum(axis=0), DETAIL_GAIN_WINDOW_SIZE)
        gain = TARGET_TEXTURE_RATIO * (expected_texture + 1e-3) / (actual_texture + 1e-3)
        amount = gain.clip(1, MAX_DETAIL_GAIN) - 1
        coverage = np.maximum(_blur_detail(has_value.astype(np.float32)), 1e-6)
        for plane in colors:
            plane += amount * (plane - _blur_detail(plane * has_value) / coverage)
        return colors

    def _find_nearest_patches(self, centers: np.ndarray) -> np.ndarray:
        """Return the index in `field` of the patch nearest to each of N×2 `centers`, in the level's coordinates."""
        grid_positions = (centers - self.patch_size // 2 - self.box.origin) // self.stride
        grid_positions = grid_positions.clip(0, np.array(self.nearest_patch_indices.shape) - 1)
        return self.nearest_patch_indices[*grid_positions.T]

    def _upsample_colors(self, finer_box: Box) -> np.ndarray:
        """Return the target's colors over `finer_box` of the next finer level, by linear interpolation."""
        height, width = self.box.shape
        rows = (np.arange(finer_box.top, finer_box.bottom) // 2 - self.box.top).clip(0, height - 1)
        columns = (np.arange(finer_box.left, finer_box.right) // 2 - self.box.left).clip(0, width - 1)
        return np.stack([apply_box_filter(plane[rows][:, columns], 3) for plane in self.target.planes[COLOR_PLANES]])

    def _set_random_matches(self, rng: np.random.Generator) -> None:
        self._set_matches(slice(None), rng.choice(self.source.candidate_indices, len(self.field.matches)))

    def _set_matches(self, selection: np.ndarray | slice, source_indices: np.ndarray) -> None:
        """Set the matches of the patches in `selection` from flat indices into `source.valid`."""
        self.field.matches[selection] = np.column_stack(np.divmod(source_indices, self.source.image.width))


def _blur_detail(plane: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(plane, DETAIL_SIGMA_PIXELS, truncate=2)


def create_nearest_neighbor_field(
    hole: np.ndarray, patch_size: int, stride: int
) -> tuple[NearestNeighborField, np.ndarray]:
    """Return a field of the patches that overlap `hole` on a grid of `stride` pixels, with uninitialized matches.

    The second result holds, for each point of the grid, the index of the nearest of these patches.
    """
    overlaps_hole = sum_windows(hole, patch_size) > 0
    rows = _get_grid_coordinates(overlaps_hole.shape[0], stride)
    columns = _get_grid_coordinates(overlaps_hole.shape[1], stride)
    has_patch = overlaps_hole[np.ix_(rows, columns)]
    y, x = np.nonzero(has_patch)
    patch_count = len(y)
    patch_indices = np.arange(patch_count)

    index_grid = np.full((len(rows) + 2, len(columns) + 2), -1)  # With a border of one cell.
    index_grid[y + 1, x + 1] = patch_indices
    neighbors = np.column_stack(
        [index_grid[y, x + 1], index_grid[y + 1, x], index_grid[y + 1, x + 2], index_grid[y + 2, x + 1]]
    )
    positions = np.column_stack([rows[y], columns[x]])
    field = NearestNeighborField(
        positions=positions,
        neighbors=np.where(neighbors < 0, patch_indices[:, None], neighbors),
        matches=np.empty_like(positions),
        costs=np.ones(patch_count, np.float32),
        unknown_fractions=np.ones(patch_count, np.float32),
        active=np.ones(patch_count, bool),
    )
    nearest_cells = ndimage.distance_transform_cdt(~has_patch, return_distances=False, return_indices=True)
    return field, index_grid[1:-1, 1:-1][*nearest_cells]


def _get_grid_coordinates(length: int, stride: int) -> np.ndarray:
    """Return coordinates from 0 to `length - 1` inclusive, `stride` apart except for the last."""
    return np.arange(0, length + stride - 1, stride).clip(max=length - 1)
