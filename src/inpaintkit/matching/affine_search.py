"""Template matching of a hole's boundary band under affine transforms.

An exhaustive scan over translations, rotations and reflections gives candidates, which a pattern search refines to
subpixel accuracy. Each of several anchors in the hole looks for matches to the pixels of the band that are near it.

A transform is a 2×3 affine map from hole coordinates (row and column, relative to the hole's center) to source
coordinates.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from inpaintkit.ops.bilinear import interpolate_bilinear
from inpaintkit.ops.sampling import resample_systematic
from inpaintkit.runtime.jit import kernel

SECTOR_COUNT = 12  # The scan sums differences by sector of the band, and each anchor weights the sectors differently.
MAX_DIFFERENCE = np.float32(0.3)  # Differences are truncated, so that all wrong colors cost the same.
UNKNOWN_ANCHOR_COST = np.float32(0.3)  # Of a match whose pixel at the anchor is unknown, as it is in the hole itself.
ANCHOR_DISTANCE_EXPONENT = 3.5  # A band pixel's weight for an anchor falls with this power of their distance.
DISTANCE_COST_PER_PIXEL = np.float32(1e-4)  # Of two equally good matches, the nearer is the more likely.
MAX_COST_DISTANCE = np.float32(150)  # In pixels. The distance cost is constant beyond it, as in a reference image.
MIN_STEP_SIZE = 0.25  # Of the refinement, in pixels.
ROUNDS_PER_STEP_SIZE = 2
MAX_ACCEPTED_COST_RATIO = np.float32(0.97)  # Of a refinement's cost to the last. Without it, exact copies would drift.
# The directions of the pattern search, as increments of a transform.
SEARCH_DIRECTIONS = np.array(
    [
        [[0, 0, 1], [0, 0, 0]],  # Translate vertically.
        [[0, 0, 0], [0, 0, 1]],  # Translate horizontally.
        [[0, -1, 0], [1, 0, 0]],  # Rotate.
        [[1, 0, 0], [0, 0, 0]],  # Scale vertically.
        [[0, 0, 0], [0, 1, 0]],  # Scale horizontally.
    ],
    np.float32,
)


class ScanPlan(NamedTuple):
    """The parameters of one scan and of the refinement of its matches."""

    rotation_count: int  # Each rotation is also tried with a reflection.
    stride: int  # Between scanned positions, in pixels.
    probe_count: int  # The number of band values compared at each position. It must be a multiple of SECTOR_COUNT.
    anchors_per_axis: int
    matches_per_anchor: int
    refinement_pixel_count: int  # The number of band pixels compared in the refinement.


class SearchArea(NamedTuple):
    """The source image in which matches are sought."""

    pixels: np.ndarray  # H×W×(C+1) float32. The last channel is 1 where the pixel is unknown and estimated, else 0.
    hole_center: np.ndarray  # The row and the column.


class BoundaryBand(NamedTuple):
    """R pixels around a hole, which are the template of the search."""

    points: np.ndarray  # R×2 float32, in hole coordinates.
    values: np.ndarray  # R×C float32.
    weights: np.ndarray  # R float32.


def find_transforms(
    source: SearchArea,
    band: BoundaryBand,
    hole_points: np.ndarray,
    plan: ScanPlan,
    extra_stride: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return K×2×3 distinct transforms under which `source` matches `band` near one of the anchors.

    `hole_points` is N×2 float32, in hole coordinates. `extra_stride` is added to the stride of `plan`.
    """
    scan_stride = plan.stride + extra_stride
    anchor_points = _select_anchors(hole_points, plan.anchors_per_axis)
    anchor_weights = _compute_anchor_weights(anchor_points, band)
    transforms, is_valid = _find_coarse_transforms(source, band, anchor_points, anchor_weights, plan, scan_stride, rng)

    band_radius = max(float(np.hypot(*band.points.T).max()), 1)
    initial_step_size = 2.0 ** (scan_stride.bit_length() - 2)  # A power of two, so that integer offsets are reachable.
    for anchor_transforms, anchor, weights in zip(transforms, anchor_points, anchor_weights, strict=True):
        sampled = resample_systematic(weights.astype(np.float64), plan.refinement_pixel_count, rng.random())
        points = band.points[sampled] - anchor
        values = band.values[sampled]
        _refine_transforms(source.pixels, anchor_transforms, anchor, points, values, initial_step_size, band_radius)
    return np.unique(transforms[is_valid], axis=0)


def _select_anchors(hole_points: np.ndarray, anchors_per_axis: int) -> np.ndarray:
    """Return the A×2 distinct `hole_points` that are nearest to a regular grid over their bounding box."""
    lower_corner = hole_points.min(axis=0)
    upper_corner = hole_points.max(axis=0)
    grid_cells = np.indices((anchors_per_axis, anchors_per_axis)).reshape(2, -1).T
    grid_points = lower_corner + (grid_cells + 0.5) / anchors_per_axis * (upper_corner - lower_corner)
    squared_distances = ((grid_points[:, None] - hole_points) ** 2).sum(axis=2)
    return hole_points[np.unique(squared_distances.argmin(axis=1))]


def _compute_anchor_weights(anchor_points: np.ndarray, band: BoundaryBand) -> np.ndarray:
    """Return the A×R weights of the pixels of `band` for each of `anchor_points`. Each row sums to 1."""
    squared_distances = ((anchor_points[:, None] - band.points) ** 2).sum(axis=2)
    weights = (squared_distances + 1) ** np.float32(-ANCHOR_DISTANCE_EXPONENT / 2) * band.weights
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _find_coarse_transforms(
    source: SearchArea,
    band: BoundaryBand,
    anchor_points: np.ndarray,
    anchor_weights: np.ndarray,
    plan: ScanPlan,
    scan_stride: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the A×M×2×3 best transforms of each anchor on a coarse grid, and the A×M mask of those that were found."""
    blur_size = scan_stride | 1
    blurred = ndimage.uniform_filter(source.pixels, (blur_size, blur_size, 1), mode="nearest")
    top, left = source.hole_center % scan_stride
    subsampled = np.moveaxis(blurred[top::scan_stride, left::scan_stride], -1, 0)
    # A hole has no band where it meets the image border, so its anchors may lie further out than the band.
    max_radius = np.hypot(*np.concatenate([band.points, anchor_points]).T).max()
    border = int(max_radius / scan_stride) + 2
    planes = np.ascontiguousarray(np.pad(subsampled, [(0, 0), (border, border), (border, border)], mode="edge"))
    width = planes.shape[2]

    # The probes are in angular order, so that consecutive probes form a sector.
    angular_order = np.argsort(np.arctan2(*band.points.T), kind="stable")
    ordered_weights = band.weights[angular_order].astype(np.float64)
    probe_indices = angular_order[resample_systematic(ordered_weights, plan.probe_count, rng.random())]
    probe_points = band.points[probe_indices]
    probe_channels = np.arange(plan.probe_count) % band.values.shape[1]  # One channel per probe: channels add no time.
    probe_values = blurred[*(probe_points.astype(int) + source.hole_center).T, probe_channels]
    sector_weights = _compute_sector_weights((anchor_weights / band.weights)[:, probe_indices])

    # A probe reads its channel, and an anchor reads the plane that marks unknown pixels.
    orientations = _create_orientations(plan.rotation_count)
    oriented_points = np.concatenate([probe_points, anchor_points]) @ orientations.transpose(0, 2, 1)
    plane_indices = np.concatenate([probe_channels, np.full(len(anchor_points), len(planes) - 1)])
    offsets = (np.rint(oriented_points / scan_stride).astype(np.int64) + border) @ [width, 1]
    offsets += plane_indices * planes[0].size

    distance_costs = _compute_distance_costs(subsampled.shape[1:], source.hole_center, scan_stride)
    best_costs = np.full((len(anchor_points), plan.matches_per_anchor), np.inf, np.float32)
    best_positions = np.zeros((*best_costs.shape, 3), np.int64)
    scan_positions(
        planes.ravel(), width, offsets, probe_values, sector_weights, distance_costs, best_costs, best_positions
    )

    translations = best_positions[..., 1:, None] * scan_stride + [[top], [left]]
    transforms = np.concatenate([orientations[best_positions[..., 0]], translations], axis=-1, dtype=np.float32)
    return transforms, np.isfinite(best_costs)


def _compute_sector_weights(probe_weights: np.ndarray) -> np.ndarray:
    """Return A×SECTOR_COUNT factors that turn the sectors' sums into a mean weighted by A×P `probe_weights`."""
    anchor_count, probe_count = probe_weights.shape
    sector_weights = probe_weights.reshape(anchor_count, SECTOR_COUNT, -1).mean(axis=2)
    sector_weights /= sector_weights.sum(axis=1, keepdims=True) * (probe_count // SECTOR_COUNT)
    return sector_weights


def _compute_distance_costs(grid_shape: tuple[int, ...], hole_center: np.ndarray, scan_stride: int) -> np.ndarray:
    """Return the cost of the distance from `hole_center` to each position of the scan grid."""
    rows, columns = np.ogrid[: grid_shape[0], : grid_shape[1]]
    distances = np.hypot(rows * scan_stride - hole_center[0], columns * scan_stride - hole_center[1], dtype=np.float32)
    return DISTANCE_COST_PER_PIXEL * np.minimum(distances, MAX_COST_DISTANCE)


def _create_orientations(count: int) -> np.ndarray:
    """Return `count` evenly spaced 2×2 rotation matrices, followed by the same with a horizontal reflection."""
    angles = np.arange(count) * (2 * np.pi / count)
    cos = np.cos(angles).round(6)
    sin = np.sin(angles).round(6)
    rotations = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
    return np.concatenate([rotations, rotations * [1, -1]])


@kernel
def scan_positions(
    planes: np.ndarray,
    width: int,
    offsets: np.ndarray,
    probe_values: np.ndarray,
    sector_weights: np.ndarray,
    distance_costs: np.ndarray,
    best_costs: np.ndarray,
    best_positions: np.ndarray,
) -> None:
    """Score every orientation at every position of the 2-D `distance_costs`, one row of positions at a time.

    `planes` is a flattened stack of planes of padded `width`. For each orientation, `offsets` holds the offsets into it
    of the P probes and then of the A anchors. Each anchor's M best matches are written to the A×M `best_costs`, and
    as (orientation, row, column) to the A×M×3 `best_positions`.
    """
    row_count, column_count = distance_costs.shape
    sector_sums = np.empty((SECTOR_COUNT, column_count), np.float32)
    row_costs = np.empty(column_count, np.float32)
    probes_per_sector = len(probe_values) // SECTOR_COUNT
    for orientation in range(len(offsets)):
        for y in range(row_count):
            for sector in range(SECTOR_COUNT):
                for x in range(column_count):
                    sector_sums[sector, x] = 0
                for probe in range(sector * probes_per_sector, (sector + 1) * probes_per_sector):
                    start = np.uint64(y * width + offsets[orientation, probe])
                    probe_value = probe_values[probe]
                    for x in range(column_count):
                        sector_sums[sector, x] += min(abs(planes[start + np.uint64(x)] - probe_value), MAX_DIFFERENCE)
            for anchor in range(len(sector_weights)):
                start = np.uint64(y * width + offsets[orientation, len(probe_values) + anchor])
                for x in range(column_count):
                    row_costs[x] = distance_costs[y, x] + UNKNOWN_ANCHOR_COST * planes[start + np.uint64(x)]
                for sector in range(SECTOR_COUNT):
                    weight = sector_weights[anchor, sector]
                    for x in range(column_count):
                        row_costs[x] += weight * sector_sums[sector, x]
                _insert_local_minima(row_costs, best_costs, best_positions, anchor, orientation, y)


@kernel
def _insert_local_minima(
    row_costs: np.ndarray, best_costs: np.ndarray, best_positions: np.ndarray, anchor: int, orientation: int, y: int
) -> None:
    """Insert the local minima of `row_costs` into the sorted `best_costs` and `best_positions` of `anchor`."""
    last_rank = best_costs.shape[1] - 1
    worst_cost = best_costs[anchor, last_rank]
    improvement_count = 0
    for x in range(len(row_costs)):
        improvement_count += row_costs[x] < worst_cost
    if improvement_count == 0:
        return
    for x in range(len(row_costs)):
        cost = row_costs[x]
        left = max(x - 1, 0)
        right = min(x + 1, len(row_costs) - 1)
        if cost < best_costs[anchor, last_rank] and cost <= min(row_costs[left], row_costs[right]):
            rank = last_rank
            while rank > 0 and best_costs[anchor, rank - 1] > cost:
                best_costs[anchor, rank] = best_costs[anchor, rank - 1]
                for i in range(3):
                    best_positions[anchor, rank, i] = best_positions[anchor, rank - 1, i]
                rank -= 1
            best_costs[anchor, rank] = cost
            best_positions[anchor, rank, 0] = orientation
            best_positions[anchor, rank, 1] = y
            best_positions[anchor, rank, 2] = x


@kernel
def _refine_transforms(
    pixels: np.ndarray,
    transforms: np.ndarray,
    anchor: np.ndarray,
    points: np.ndarray,
    values: np.ndarray,
    initial_step_size: float,
    band_radius: float,
) -> None:
    """Refine M×2×3 `transforms` in place by a pattern search, halving the step size down to `MIN_STEP_SIZE`.

    The band's `points` are relative to `anchor`, which is the center of rotation and scaling.
    """
    candidate = np.empty((2, 3), np.float32)
    for k in range(len(transforms)):
        # Iterating over `transforms` would lose the C layout, and numba would compile the callees a second time.
        transform = transforms[k]
        for i in range(2):
            transform[i, 2] += transform[i, 0] * anchor[0] + transform[i, 1] * anchor[1]
        best_cost = _compute_match_cost(pixels, transform, points, values, np.float32(np.inf))
        step_size = initial_step_size
        while step_size >= MIN_STEP_SIZE:
            for _ in range(ROUNDS_PER_STEP_SIZE):
                previous_cost = best_cost
                for move in range(2 * len(SEARCH_DIRECTIONS)):
                    signed_step = step_size if move % 2 else -step_size
                    for i in range(2):
                        for j in range(3):
                            increment = signed_step if j == 2 else 2 * signed_step / band_radius
                            candidate[i, j] = transform[i, j] + SEARCH_DIRECTIONS[move // 2, i, j] * increment
                    max_cost = MAX_ACCEPTED_COST_RATIO * best_cost
                    cost = _compute_match_cost(pixels, candidate, points, values, max_cost)
                    if cost < max_cost:
                        best_cost = cost
                        for i in range(6):
                            transform[i // 3, i % 3] = candidate[i // 3, i % 3]
                if best_cost == previous_cost:
                    break
            step_size /= 2
        for i in range(2):
            transform[i, 2] -= transform[i, 0] * anchor[0] + transform[i, 1] * anchor[1]


@kernel
def _compute_match_cost(
    pixels: np.ndarray, transform: np.ndarray, points: np.ndarray, values: np.ndarray, max_cost: np.float32
) -> np.float32:
    """Sum the truncated absolute differences between `values` and `pixels` at the transformed `points`.

    The sum stops early once it is at least `max_cost`.
    """
    height, width = pixels.shape[:2]
    cost = np.float32(0)
    for i in range(len(points)):
        y, x, y_fraction, x_fraction = _transform_point(transform, points[i, 0], points[i, 1], height, width)
        for c in range(values.shape[1]):
            source_value = _sample_bilinear(pixels, y, x, c, y_fraction, x_fraction)
            cost += min(abs(source_value - values[i, c]), MAX_DIFFERENCE)
        if cost >= max_cost:
            break
    return cost


@kernel
def sample_matches(pixels: np.ndarray, transforms: np.ndarray, points: np.ndarray, match_ids: np.ndarray) -> np.ndarray:
    """Return N×(C+1)×M samples of `pixels` at N×2 `points`, under the `transforms` that N×M `match_ids` select."""
    height, width, channel_count = pixels.shape
    samples = np.empty((len(points), channel_count, match_ids.shape[1]), np.float32)
    for i in range(len(points)):
        for k in range(match_ids.shape[1]):
            transform = transforms[match_ids[i, k]]
            y, x, y_fraction, x_fraction = _transform_point(transform, points[i, 0], points[i, 1], height, width)
            for c in range(channel_count):
                samples[i, c, k] = _sample_bilinear(pixels, y, x, c, y_fraction, x_fraction)
    return samples


@kernel
def sample_unknown_fractions(pixels: np.ndarray, transforms: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return N×K samples, from 0 (known) to 1, of the last channel of `pixels` at N×2 `points` under K `transforms`."""
    height, width, channel_count = pixels.shape
    fractions = np.empty((len(points), len(transforms)), np.float32)
    for k in range(len(transforms)):
        transform = transforms[k]
        for i in range(len(points)):
            y, x, y_fraction, x_fraction = _transform_point(transform, points[i, 0], points[i, 1], height, width)
            fractions[i, k] = _sample_bilinear(pixels, y, x, channel_count - 1, y_fraction, x_fraction)
    return fractions


@kernel
def _transform_point(transform: np.ndarray, row: float, column: float, height: int, width: int) -> tuple:
    """Return the integer y and x, and then their fractional parts, of the point (`row`, `column`) under `transform`.

    The result is clamped so that its 2×2 neighborhood is inside an image of `height` and `width`.
    """
    y = transform[0, 0] * row + transform[0, 1] * column + transform[0, 2]
    y = min(max(y, np.float32(0)), np.float32(height - 2))
    x = transform[1, 0] * row + transform[1, 1] * column + transform[1, 2]
    x = min(max(x, np.float32(0)), np.float32(width - 2))
    return np.uint32(y), np.uint32(x), y - np.floor(y), x - np.floor(x)


@kernel
def _sample_bilinear(pixels: np.ndarray, y: int, x: int, channel: int, y_fraction: float, x_fraction: float) -> float:
    """Interpolate `channel` of H×W×C `pixels` at (`y + y_fraction`, `x + x_fraction`), without a bounds check."""
    next_y = y + np.uint32(1)
    next_x = x + np.uint32(1)
    return interpolate_bilinear(
        pixels[y, x, channel],
        pixels[y, next_x, channel],
        pixels[next_y, x, channel],
        pixels[next_y, next_x, channel],
        y_fraction,
        x_fraction,
    )
