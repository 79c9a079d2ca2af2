"""Kernels for the nearest-neighbor field: PatchMatch search (Barnes et al. 2009) and voting (Wexler et al. 2007).

A patch is identified by the row and column of its top-left pixel. A match whose row is beyond the source's height
refers to a horizontally mirrored copy of the source. That copy is never stored: the patch that is compared with it, or
copied from it, is mirrored instead.

A patch buffer holds one patch row after another, each padded to a multiple of `LANE_COUNT` values.
"""

from typing import NamedTuple

import numpy as np

from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import (
    LANE_COUNT,
    broadcast_scalar,
    load_lanes,
    load_scalar,
    reduce_sum,
    round_up_to_lanes,
    store_lanes,
)

TEXTURE_FEATURE_COUNT = 2  # These features follow the color channels.
BRIGHTNESS_DISCOUNT_FRACTION = (
    0.6  # The fraction of the squared mean brightness difference that is subtracted from a patch distance.
)
NO_MATCH_COST = 1e30
MIN_MATCH_COST = 1e-6  # Added to each distance, so that the nearest of several exact matches has the best score.
MIRRORED_MATCH_PENALTY = 1.3

# Knuth's 64-bit linear congruential generator.
LCG_MULTIPLIER = 6364136223846793005
LCG_INCREMENT = 1442695040888963407

# The order in which a patch tests candidates. Random search around the best match follows these.
CURRENT_MATCH_CANDIDATE = 0
LAST_PROPAGATION_CANDIDATE = 4  # Candidates 1 to 4 are propagated from the adjacent patches.
GLOBAL_RANDOM_CANDIDATE = 5  # From anywhere in the source.
MIRRORED_CANDIDATE = 6  # A mirrored patch near the target patch.


class InterleavedImage(NamedTuple):
    """A float32 image in H×W×F order, so that each row of a patch is contiguous in memory."""

    data: np.ndarray  # Flat, with `LANE_COUNT` values of padding at the end.
    width: int
    feature_count: int

    @classmethod
    def create_zeros(cls, feature_count: int, height: int, width: int) -> "InterleavedImage":
        """Return an image of zeros."""
        return cls(np.zeros(feature_count * height * width + LANE_COUNT, np.float32), width, feature_count)

    @property
    def pixels(self) -> np.ndarray:
        """An N×F view, with the pixels in row-major order."""
        return self.data[:-LANE_COUNT].reshape(-1, self.feature_count)

    @property
    def planes(self) -> np.ndarray:
        """An F×H×W view."""
        return self.data[:-LANE_COUNT].reshape(-1, self.width, self.feature_count).transpose(2, 0, 1)


class PatchSource(NamedTuple):
    """The image that patches are copied from, and the patches that are valid in it."""

    image: InterleavedImage
    valid: np.ndarray  # 2H×W bool: whether each patch may be copied. The lower half is for the mirrored image.
    candidate_indices: np.ndarray  # Sorted flat indices into `valid`: an evenly spaced sample of the valid patches.


class NearestNeighborField(NamedTuple):
    """The best known source patch for each of N target patches."""

    positions: np.ndarray  # N×2: of the target patches.
    neighbors: np.ndarray  # N×4: the indices of the adjacent patches, or the patch's own index where there is none.
    matches: np.ndarray  # N×2: the positions of the source patches.
    costs: np.ndarray  # N: the weighted mean squared difference between each patch and its match.
    unknown_fractions: np.ndarray  # N: from 0 if all pixels of the patch are known, to 1 if all are estimates.
    active: np.ndarray  # N bool: whether the patch is searched.


class PatchMatchParameters(NamedTuple):
    """The parameters of a PatchMatch sweep. Lengths are in pixels of the current pyramid level."""

    patch_size: int
    distance_penalty: float  # A cost grows by this fraction for each pixel of distance, up to a factor of 2.
    dissimilarity: np.ndarray  # An additional cost for each position in the unmirrored source, on a coarser grid.
    dissimilarity_level: int  # That grid is 2**dissimilarity_level times smaller than the source.
    search_radius: int = 0  # The largest radius of the random search.
    target_top: int = 0  # The position of the target in the source.
    target_left: int = 0


@kernel
def run_patchmatch_sweep(
    target: InterleavedImage,
    pixel_weights: np.ndarray,
    source: PatchSource,
    field: NearestNeighborField,
    previous_matches: np.ndarray,
    parameters: PatchMatchParameters,
    index_range: tuple[int, int, int],
    random_state: int,
) -> None:
    """Improve the matches and costs in `field` of the patches `range(*index_range)`, by propagation and random search.

    `pixel_weights` is flat, with one float32 for each pixel of `target`. Matches outside `index_range` are read from
    `previous_matches`, so that several ranges can run concurrently with a deterministic result.
    """
    size = parameters.patch_size
    start, stop, direction = index_range
    height, width = source.valid.shape
    row_length = round_up_to_lanes(size * target.feature_count)
    # Buffer 0 holds the target patch, and buffer 1 its mirror image.
    patch_buffers = np.zeros((2, size * row_length + LANE_COUNT), np.float32)
    weight_buffers = np.zeros((2, size * row_length + LANE_COUNT), np.float32)
    brightness_weights = np.zeros(row_length, np.float32)
    channel_count = target.feature_count - TEXTURE_FEATURE_COUNT
    for k in range(size * target.feature_count):
        brightness_weights[k] = (
            np.sqrt(BRIGHTNESS_DISCOUNT_FRACTION / channel_count) if k % target.feature_count < channel_count else 0
        )

    for i in range(start, stop, direction):
        if not field.active[i]:
            continue
        y, x = field.positions[i, 0], field.positions[i, 1]
        target_index = y * target.width + x
        for mirrored in range(2):
            _copy_patch(target, target_index, size, mirrored, patch_buffers, mirrored)
            weight_sum = _copy_patch_weights(target, pixel_weights, target_index, size, mirrored, weight_buffers)
        best_y, best_x = field.matches[i, 0], field.matches[i, 1]
        best_score = NO_MATCH_COST
        best_cost = NO_MATCH_COST
        radius = 2 * parameters.search_radius
        candidate = -1
        while radius > 1:
            candidate += 1
            random_state = random_state * LCG_MULTIPLIER + LCG_INCREMENT
            match_y, match_x = best_y, best_x
            if CURRENT_MATCH_CANDIDATE < candidate <= LAST_PROPAGATION_CANDIDATE:
                j = field.neighbors[i, candidate - 1]
                is_in_range = (j - start) * direction >= 0 and (stop - j) * direction > 0
                match_y = (field.matches[j, 0] if is_in_range else previous_matches[j, 0]) + y - field.positions[j, 0]
                match_x = (field.matches[j, 1] if is_in_range else previous_matches[j, 1]) + x - field.positions[j, 1]
            elif candidate == GLOBAL_RANDOM_CANDIDATE:
                random_31_bits = (random_state >> 33) & 0x7FFFFFFF
                random_index = (random_31_bits * len(source.candidate_indices)) >> 31
                match_y, match_x = divmod(source.candidate_indices[random_index], width)
            elif candidate == MIRRORED_CANDIDATE:
                match_y = height // 2 + parameters.target_top + y + _draw_offset(random_state >> 48, size)
                mirrored_x = width - size - parameters.target_left - x
                match_x = mirrored_x + _draw_offset(random_state >> 32, parameters.search_radius)
            elif candidate > MIRRORED_CANDIDATE:
                radius >>= 1
                match_y += _draw_offset(random_state >> 48, radius)
                match_x += _draw_offset(random_state >> 32, radius)

            if not (0 <= match_y < height and 0 <= match_x < width):
                continue
            if candidate != CURRENT_MATCH_CANDIDATE and match_y == best_y and match_x == best_x:
                continue
            if not load_scalar(source.valid, (match_y, match_x)):
                continue
            mirrored, source_y, source_x = _resolve_match(match_y, match_x, size, height, width)
            source_index = source_y * width + source_x
            distance = _compute_patch_distance(
                patch_buffers,
                weight_buffers,
                mirrored,
                weight_sum,
                brightness_weights,
                source.image,
                source_index,
                size,
            )
            cost = distance + MIN_MATCH_COST
            if cost < best_score:  # A score is never below its cost.
                score = _score_match(cost, field.unknown_fractions[i], parameters, y, x, source_y, source_x, mirrored)
                if score < best_score:
                    best_y, best_x = match_y, match_x
                    best_score = score
                    best_cost = cost
        field.matches[i, 0], field.matches[i, 1] = best_y, best_x
        field.costs[i] = best_cost


@kernel
def _draw_offset(random_bits: int, radius: int) -> int:
    """Map the low 16 of `random_bits` to an integer from `-radius` to `radius`."""
    return (((random_bits & 0xFFFF) * (2 * radius + 1)) >> 16) - radius


@kernel
def _resolve_match(match_y: int, match_x: int, patch_size: int, height: int, width: int) -> tuple[int, int, int]:
    """Return 1 if a match is mirrored or else 0, and the row and column of its patch in the stored source image.

    `height` and `width` are those of `PatchSource.valid`.
    """
    if match_y >= height // 2:
        return 1, match_y - height // 2, width - patch_size - match_x
    return 0, match_y, match_x


@kernel
def _score_match(
    cost: float,
    unknown_fraction: float,
    parameters: PatchMatchParameters,
    target_y: int,
    target_x: int,
    source_y: int,
    source_x: int,
    mirrored: int,
) -> float:
    """Return `cost` with the penalties for dissimilarity from the hole's boundary, for distance and for mirroring.

    Lighting, focus and perspective vary across an image, so nearby and unmirrored patches are preferred.
    """
    half_size = parameters.patch_size // 2
    offset_y = source_y - parameters.target_top - target_y
    offset_x = source_x - parameters.target_left - target_x
    distance_penalty = min(parameters.distance_penalty * np.sqrt(offset_y**2 + offset_x**2), 1.0)
    grid_y = (source_y + half_size) >> parameters.dissimilarity_level
    grid_x = (source_x + half_size) >> parameters.dissimilarity_level
    dissimilarity = load_scalar(parameters.dissimilarity, (grid_y, grid_x))
    penalized_cost = (cost + unknown_fraction * dissimilarity) * (1 + distance_penalty)
    return penalized_cost * (MIRRORED_MATCH_PENALTY if mirrored else 1.0)


@kernel
def _copy_patch(
    image: InterleavedImage, patch_index: int, patch_size: int, mirrored: int, buffers: np.ndarray, buffer_index: int
) -> None:
    """Copy the patch whose top-left pixel has the flat index `patch_index` in `image` to `buffers[buffer_index]`.

    Each vector store runs past its pixel, and the next store overwrites the excess.
    """
    row_length = (buffers.shape[1] - LANE_COUNT) // patch_size
    for row in range(patch_size):
        for column in range(patch_size):
            pixel_index = patch_index + row * image.width + (patch_size - 1 - column if mirrored else column)
            for k in range(0, image.feature_count, LANE_COUNT):
                values = load_lanes(image.data, pixel_index * image.feature_count + k)
                store_lanes(buffers, (buffer_index, row * row_length + column * image.feature_count + k), values)


@kernel
def _copy_patch_weights(
    target: InterleavedImage,
    pixel_weights: np.ndarray,
    patch_index: int,
    patch_size: int,
    mirrored: int,
    buffers: np.ndarray,
) -> float:
    """Write the weight of each value of a patch to `buffers[mirrored]`, and return the sum of its `pixel_weights`.

    The padding of each row gets the weight 0.
    """
    row_length = (buffers.shape[1] - LANE_COUNT) // patch_size
    weight_sum = 1e-6
    for row in range(patch_size):
        for column in range(patch_size):
            pixel_index = patch_index + row * target.width + (patch_size - 1 - column if mirrored else column)
            weight = load_scalar(pixel_weights, pixel_index)
            weight_sum += weight
            for k in range(0, target.feature_count, LANE_COUNT):
                offset = row * row_length + column * target.feature_count + k
                store_lanes(buffers, (mirrored, offset), broadcast_scalar(weight))
        store_lanes(buffers, (mirrored, row * row_length + patch_size * target.feature_count), broadcast_scalar(0))
    return weight_sum


@kernel
def _compute_patch_distance(
    patch_buffers: np.ndarray,
    weight_buffers: np.ndarray,
    buffer_index: int,
    weight_sum: float,
    brightness_weights: np.ndarray,
    source_image: InterleavedImage,
    source_index: int,
    patch_size: int,
) -> float:
    """Return the weighted mean squared difference between a buffered patch and the source patch at `source_index`.

    The squared mean of the difference's projection on `brightness_weights`, which covers one row, is subtracted.
    """
    row_length = len(brightness_weights)
    squared_sums = broadcast_scalar(0)
    brightness_sums = broadcast_scalar(0)
    for row in range(patch_size):
        row_start = (source_index + row * source_image.width) * source_image.feature_count
        row_squared_sums = broadcast_scalar(0)
        for k in range(0, row_length, LANE_COUNT):
            buffer_position = (buffer_index, row * row_length + k)
            difference = load_lanes(source_image.data, row_start + k) - load_lanes(patch_buffers, buffer_position)
            weighted_difference = difference * load_lanes(weight_buffers, buffer_position)
            row_squared_sums += difference * weighted_difference
            brightness_sums += weighted_difference * load_lanes(brightness_weights, k)
        squared_sums += row_squared_sums
    return max(reduce_sum(squared_sums) - reduce_sum(brightness_sums) ** 2 / weight_sum, 0) / weight_sum


@kernel
def accumulate_votes(
    source: PatchSource,
    target: InterleavedImage,
    field: NearestNeighborField,
    patch_weights: np.ndarray,
    window: np.ndarray,
    max_shifts: np.ndarray,
    value_sums: InterleavedImage,
    weight_sums: InterleavedImage,
) -> None:
    """Add each weighted match to `value_sums` at the position of its target patch, and its weights to `weight_sums`.

    A value's weight is the product of `patch_weights` (N) and `window` (patch size × padded row length, and 0 in the
    padding). Each match is first shifted toward the mean of its patch in `target`, by at most `max_shifts` (F).
    """
    size, row_length = window.shape
    height, width = source.valid.shape
    match_buffer = np.zeros((1, size * row_length + LANE_COUNT), np.float32)
    shifts = np.zeros(row_length, np.float32)
    has_shifts = max_shifts.any()
    for i in range(len(patch_weights)):
        if not patch_weights[i]:
            continue
        patch_offset = (field.positions[i, 0] * value_sums.width + field.positions[i, 1]) * value_sums.feature_count
        mirrored, source_y, source_x = _resolve_match(field.matches[i, 0], field.matches[i, 1], size, height, width)
        _copy_patch(source.image, source_y * width + source_x, size, mirrored, match_buffer, 0)
        if has_shifts:
            _compute_mean_shifts(target, patch_offset, match_buffer, size, max_shifts, shifts)
        for row in range(size):
            for k in range(0, row_length, LANE_COUNT):
                weight = load_lanes(window, (row, k)) * patch_weights[i]
                offset = patch_offset + row * value_sums.width * value_sums.feature_count + k
                value = load_lanes(match_buffer, (0, row * row_length + k)) + load_lanes(shifts, k)
                store_lanes(value_sums.data, offset, load_lanes(value_sums.data, offset) + weight * value)
                store_lanes(weight_sums.data, offset, load_lanes(weight_sums.data, offset) + weight)


@kernel
def _compute_mean_shifts(
    target: InterleavedImage,
    patch_offset: int,
    match_buffer: np.ndarray,
    patch_size: int,
    max_shifts: np.ndarray,
    shifts: np.ndarray,
) -> None:
    """Fill `shifts`, one patch row, with each feature's mean difference between a target patch and `match_buffer`.

    The patch starts at `target.data[patch_offset]`. The differences are clamped to ±`max_shifts`.
    """
    feature_count = target.feature_count
    for k in range(0, len(shifts), LANE_COUNT):
        column_sums = broadcast_scalar(0)
        for row in range(patch_size):
            column_sums += load_lanes(target.data, patch_offset + row * target.width * feature_count + k)
            column_sums -= load_lanes(match_buffer, (0, row * len(shifts) + k))
        store_lanes(shifts, k, column_sums)
    for feature in range(feature_count):
        difference_sum = np.float32(0)
        for column in range(patch_size):
            difference_sum += load_scalar(shifts, column * feature_count + feature)
        shift = min(max(difference_sum / patch_size**2, -max_shifts[feature]), max_shifts[feature])
        for column in range(patch_size):
            shifts[np.uint64(column * feature_count + feature)] = shift
