"""Grain synthesis: transfer high-pass detail from similar known windows to a smooth estimate of a hole.

Windows that overlap by half cover the hole. Block matching finds similar windows for each, and their detail is blended
and scaled until the estimate has the roughness of the matches and of the hole's boundary. Roughness is the local mean
of the absolute detail.
"""

from typing import NamedTuple, Self

import numpy as np

from inpaintkit.matching.block_matching import (
    PaddedFlatIndex,
    SearchOffsets,
    find_nearest_windows,
    get_cache_order,
    get_search_extent,
    get_search_offsets,
)
from inpaintkit.ops.box_filter import create_gaussian_window, reduce_windows
from inpaintkit.ops.morphology import dilate_square, erode_square
from inpaintkit.ops.tension_spline import interpolate_tension_spline
from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import LANE_COUNT, broadcast_scalar, load_lanes, load_scalar, store_lanes

CELL_SIZE = 5  # In pixels. It is also the stride between windows.
CELLS_PER_AXIS = 2  # Of a window.
GRAIN_WINDOW_SIZE = CELL_SIZE * CELLS_PER_AXIS
WINDOW_TAPER = create_gaussian_window(GRAIN_WINDOW_SIZE, 0.2)
GRAIN_SEARCH_RADIUS = 32  # In pixels.
MATCH_COUNT = 8  # For each window.
HOLE_CONFIDENCE = 0.6  # In the search, the weight of a difference at an estimated pixel.
# Of roughness against brightness in the search. Without it, a smooth estimate would match only smooth windows.
ROUGHNESS_WEIGHT = 3.0
UNKNOWN_PIXEL_PENALTY = 0.5  # The difference in the roughness feature at each unknown pixel of a match.
MIN_KNOWN_FRACTION = 0.5  # Of a window's best match. Below it, the window is too far from known pixels.
FINE_BLUR_SIZE = 3  # Fine detail is what two box filters of this size remove.
ROUGHNESS_WINDOW_SIZE = 7
MATCH_ROUGHNESS_WEIGHT = 0.5  # In the target roughness. The remainder is interpolated from the hole's boundary.
BOUNDARY_GAIN = 0.5  # Of the grain at pixels next to known pixels, where the estimate is accurate.
MAX_GAIN = 1.5
GRAIN_EPSILON = np.float32(1e-12)


def select_thick_pixels(hole: np.ndarray, known: np.ndarray, min_thickness: int) -> np.ndarray:
    """Return the pixels of the H×W `hole` in or next to a square, of odd size `min_thickness`, that is not `known`."""
    square_centers = erode_square(~known, min_thickness)
    return hole & dilate_square(square_centers, min_thickness + 2)


class GrainSynthesizer:
    """Synthesizes grain for the N pixels of an H×W `hole`, in row-major order.

    The C×H×W `values` hold an estimate wherever they are not `known`. `textured` marks estimated pixels that were
    copied from patches, whose roughness is therefore measured, like that of known pixels, and not interpolated.
    """

    def __init__(
        self,
        values: np.ndarray,
        known: np.ndarray,
        hole: np.ndarray,
        rng: np.random.Generator,
        textured: np.ndarray | bool = False,
    ) -> None:
        flat_index = PaddedFlatIndex(
            known.shape, get_search_extent(GRAIN_SEARCH_RADIUS) + GRAIN_WINDOW_SIZE + CELL_SIZE
        )
        flat_hole = flat_index.flatten_image(hole)
        self.flat_index = flat_index
        self._planes = flat_index.flatten_image(values, mirrored=True)
        self._known = flat_index.flatten_image(known, mirrored=True)
        self._hole_indices = np.flatnonzero(flat_hole)
        self._magnitude_buffer = np.zeros(flat_index.size, np.float32)
        self._details_by_blur_size = {FINE_BLUR_SIZE: self._extract_detail(FINE_BLUR_SIZE)}
        self._estimate_detail = self._details_by_blur_size[FINE_BLUR_SIZE].take(self._hole_indices, axis=1)
        roughness = self._estimate_roughness(known | textured)

        window_cells, grid_shape = _select_windows(flat_hole.reshape(-1, flat_index.width))
        self.window_indices = window_cells @ [CELL_SIZE * flat_index.width, CELL_SIZE]  # B top-left corners.
        self.match_indices = self._find_matches(window_cells, roughness, rng)  # MATCH_COUNT×B, best first.
        self._coverage = _WindowCoverage.from_cells(window_cells, grid_shape, self._hole_indices, flat_index.width)

        self._target_energy = self._compute_target_energy(roughness)
        self._estimate_energy = self._compute_energy(self._estimate_detail)
        self._pixel_weights = self._compute_pixel_weights()

    def synthesize_grain(self) -> np.ndarray:
        """Return the C×N fine grain from each window's best match, to be added to the hole's pixels."""
        return self.synthesize_layers(0, (FINE_BLUR_SIZE,))[0]

    def synthesize_layers(self, rank: int, blur_sizes: tuple[int, ...]) -> list[np.ndarray]:
        """Return the grain from each window's match of `rank`, as a C×N array for each of `blur_sizes`.

        A larger blur size transfers coarser detail. All arrays have the gain that suits the fine detail.
        """
        for blur_size in blur_sizes:
            if blur_size not in self._details_by_blur_size:
                self._details_by_blur_size[blur_size] = self._extract_detail(blur_size)
        source_indices = self._get_source_indices(rank)
        weights = self._coverage.tapers * self._known[source_indices] * self._pixel_weights
        blended_details = {
            blur_size: (self._details_by_blur_size[blur_size].take(source_indices, axis=1) * weights).sum(axis=1)
            for blur_size in {FINE_BLUR_SIZE, *blur_sizes}
        }
        combined_energy = self._compute_energy(self._estimate_detail + blended_details[FINE_BLUR_SIZE])
        added_energy = np.maximum(combined_energy - self._estimate_energy, GRAIN_EPSILON)
        missing_energy = self._target_energy - self._estimate_energy
        gain = np.sqrt((missing_energy / added_energy).clip(0, MAX_GAIN**2))
        return [gain * blended_details[blur_size] for blur_size in blur_sizes]

    def _extract_detail(self, blur_size: int) -> np.ndarray:
        """Return the flat planes minus their blur by two box filters of `blur_size`."""
        box_taps = np.full(blur_size, 1 / blur_size)
        blurred = self._blur_planes(self._planes, np.convolve(box_taps, box_taps))
        return np.subtract(self._planes, blurred, out=blurred)

    def _blur_planes(self, planes: np.ndarray, taps: np.ndarray) -> np.ndarray:
        blurred = np.empty_like(planes)
        correlate_separable(planes, self.flat_index.width, taps.astype(np.float32), blurred)
        return blurred

    def _estimate_roughness(self, measured: np.ndarray) -> np.ndarray:
        """Return flat roughness: a normalized convolution at the H×W `measured` pixels, interpolated between them."""
        flat_index = self.flat_index
        planes = np.empty((2, flat_index.size), np.float32)
        masked_magnitudes, weights = planes
        weights[:] = flat_index.flatten_image(measured, mirrored=True)
        np.multiply(_compute_magnitude(self._details_by_blur_size[FINE_BLUR_SIZE]), weights, out=masked_magnitudes)
        box_taps = np.full(ROUGHNESS_WINDOW_SIZE, 1 / ROUGHNESS_WINDOW_SIZE)
        roughness, mean_weights = self._blur_planes(planes, box_taps)
        roughness /= np.maximum(mean_weights, GRAIN_EPSILON, out=mean_weights)
        interpolated = interpolate_tension_spline(flat_index.to_image(roughness[None]), measured, 1.0, sweeps=2)
        return flat_index.flatten_image(interpolated[0], mirrored=True)

    def _compute_energy(self, details: np.ndarray) -> np.ndarray:
        """Return the squared roughness of C×N `details` at each hole pixel. It is additive for independent details."""
        self._magnitude_buffer[self._hole_indices] = _compute_magnitude(details)
        window_indices = self.flat_index.shift_diagonally(self._hole_indices, ROUGHNESS_WINDOW_SIZE // 2)
        magnitude_sums = self.flat_index.sum_selected_windows(
            self._magnitude_buffer, window_indices, ROUGHNESS_WINDOW_SIZE
        )
        return (magnitude_sums / ROUGHNESS_WINDOW_SIZE**2) ** 2

    def _compute_target_energy(self, roughness: np.ndarray) -> np.ndarray:
        """Return the energy to attain at each hole pixel, from the flat `roughness` there and at its best matches."""
        tapers = self._coverage.tapers
        match_roughness = (roughness[self._get_source_indices(0)] * tapers).sum(axis=0) / tapers.sum(axis=0)
        hole_roughness = roughness[self._hole_indices]
        target_roughness = MATCH_ROUGHNESS_WEIGHT * match_roughness + (1 - MATCH_ROUGHNESS_WEIGHT) * hole_roughness
        return self._compute_energy(target_roughness[None])

    def _compute_pixel_weights(self) -> np.ndarray:
        """Return the factor on the tapered sum of the windows' detail at each hole pixel."""
        neighborhood_indices = self.flat_index.shift_diagonally(self._hole_indices, 1)
        is_interior = self.flat_index.sum_selected_windows(self._known, neighborhood_indices, 3) == 0
        weights = np.where(is_interior, np.float32(1), np.float32(BOUNDARY_GAIN))
        # The L2 norm preserves the variance of independent windows, which their mean would reduce.
        weights /= np.sqrt(np.square(self._coverage.tapers).sum(axis=0))
        return weights

    def _get_source_indices(self, rank: int) -> np.ndarray:
        """Return 4×N flat indices: for each window over a hole pixel, the same pixel of its match of `rank`."""
        return self.match_indices[rank][self._coverage.window_ids] + self._coverage.pixel_offsets

    def _find_matches(self, window_cells: np.ndarray, roughness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the MATCH_COUNT×B flat indices of the matches, best first, of the windows at B×2 `window_cells`."""
        flat_index = self.flat_index
        unknown_indices = np.flatnonzero(~self._known)
        confidence = np.ones(flat_index.size, np.float32)
        confidence[unknown_indices] = HOLE_CONFIDENCE
        features = self._build_features(roughness, unknown_indices)
        disk_offsets = get_search_offsets(GRAIN_SEARCH_RADIUS, flat_index.width)
        source_offsets = SearchOffsets(disk_offsets.run_starts + flat_index.size, disk_offsets.distance_factors)

        match_indices = np.empty((len(window_cells), MATCH_COUNT), np.int64)
        costs = np.empty((len(window_cells), MATCH_COUNT), np.float32)
        find_nearest_windows(
            features,
            confidence,
            flat_index.width,
            self.window_indices,
            CELL_SIZE,
            CELLS_PER_AXIS,
            source_offsets,
            match_indices,
            costs,
        )
        cost_order = costs.argsort(axis=1, kind="stable")
        match_indices = np.take_along_axis(match_indices, cost_order, axis=1) % flat_index.size

        known_counts = flat_index.sum_selected_windows(self._known, match_indices[:, 0].copy(), GRAIN_WINDOW_SIZE)
        has_known_match = known_counts >= MIN_KNOWN_FRACTION * GRAIN_WINDOW_SIZE**2
        if has_known_match.any() and not has_known_match.all():
            from scipy import spatial

            # Windows deep in a wide hole take the shuffled matches of the nearest window that has a known match.
            _, nearest_ids = spatial.KDTree(window_cells[has_known_match]).query(window_cells[~has_known_match])
            match_indices[~has_known_match] = rng.permuted(match_indices[has_known_match][nearest_ids], axis=1)
        return np.ascontiguousarray(match_indices.T)

    def _build_features(self, roughness: np.ndarray, unknown_indices: np.ndarray) -> np.ndarray:
        """Return flat planes of brightness and of weighted `roughness`, each a target image followed by a source image.

        Block matching searches within one array, so the source is a second copy, penalized at `unknown_indices`.
        """
        features = np.empty((2, 2, self.flat_index.size), np.float32)
        (target_brightness, source_brightness), (target_roughness, source_roughness) = features
        np.mean(self._planes, axis=0, out=target_brightness)
        np.multiply(roughness, ROUGHNESS_WEIGHT, out=target_roughness)
        source_brightness[:] = target_brightness
        source_roughness[:] = target_roughness
        source_roughness[unknown_indices] -= UNKNOWN_PIXEL_PENALTY
        return features.reshape(2, -1)


class _WindowCoverage(NamedTuple):
    """The four windows that contain each of N pixels, as 4×N arrays."""

    window_ids: np.ndarray  # Indices into the list of windows, or -1 for a window that was not selected.
    pixel_offsets: np.ndarray  # From the window's top-left corner to the pixel.
    tapers: np.ndarray  # 0 for a window that was not selected.

    @classmethod
    def from_cells(
        cls, window_cells: np.ndarray, grid_shape: tuple[int, ...], pixel_indices: np.ndarray, width: int
    ) -> Self:
        """Return the coverage of N flat `pixel_indices` by the windows at B×2 `window_cells` of the grid."""
        id_grid = np.full(grid_shape, -1)
        id_grid[*window_cells.T] = np.arange(len(window_cells))
        rows, columns = np.divmod(pixel_indices, width)
        cell_row_offsets, cell_column_offsets = np.indices((CELLS_PER_AXIS, CELLS_PER_AXIS)).reshape(2, -1, 1)
        window_ids = id_grid[rows // CELL_SIZE - cell_row_offsets, columns // CELL_SIZE - cell_column_offsets]
        y = rows % CELL_SIZE + CELL_SIZE * cell_row_offsets
        x = columns % CELL_SIZE + CELL_SIZE * cell_column_offsets
        return cls(window_ids, y * width + x, WINDOW_TAPER[y, x] * (window_ids >= 0))


def _select_windows(padded_hole: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return the B×2 cell coordinates of the windows that overlap the 2-D `padded_hole`, and the shape of their grid.

    The outermost pixels of a window do not count as overlap.
    """
    overlaps_hole = reduce_windows(np.logical_or, padded_hole, GRAIN_WINDOW_SIZE - 2)[1::CELL_SIZE, 1::CELL_SIZE]
    window_cells = np.argwhere(overlaps_hole)
    return window_cells[get_cache_order(window_cells[:, 1], CELLS_PER_AXIS)], overlaps_hole.shape


def _compute_magnitude(details: np.ndarray) -> np.ndarray:
    """Return the mean absolute value of C×N `details` over the channels. Edges would dominate a root mean square."""
    magnitude = np.abs(details[0])
    for plane in details[1:]:
        magnitude += np.abs(plane)
    magnitude *= 1 / len(details)
    return magnitude


@kernel
def correlate_separable(planes: np.ndarray, width: int, taps: np.ndarray, out: np.ndarray) -> None:
    """Correlate flat `planes` of padded `width` with `taps` vertically and horizontally, and write to `out`.

    The result is not exact within `len(taps) // 2` pixels of the outer edge of the padding.
    """
    radius = len(taps) // 2
    height = planes.shape[1] // width
    row_buffer = np.zeros(width + 2 * radius, np.float32)
    for c in range(len(planes)):
        for y in range(height):
            top_index = min(max(y - radius, 0), height - len(taps)) * width
            for start in range(0, width, LANE_COUNT):
                x = min(start, width - LANE_COUNT)
                vertical_sum = broadcast_scalar(0)
                for k in range(len(taps)):
                    vertical_sum += load_lanes(planes, (c, top_index + k * width + x)) * load_scalar(taps, k)
                store_lanes(row_buffer, radius + x, vertical_sum)
            for start in range(0, width, LANE_COUNT):
                x = min(start, width - LANE_COUNT)
                horizontal_sum = broadcast_scalar(0)
                for k in range(len(taps)):
                    horizontal_sum += load_lanes(row_buffer, x + k) * load_scalar(taps, k)
                store_lanes(out, (c, y * width + x), horizontal_sum)
