"""Detection of shot transitions around the holes: cuts, and gradual ones such as dissolves and fades.

Thumbnails of consecutive frames are compared by a block-wise normalized difference, the dissimilarity. In a dissolve,
that of a single frame pair is indistinguishable from noise. So a frame is also compared with an earlier anchor frame,
along the composed flow of all the pairs between them.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.ops.bilinear import interpolate_bilinear
from inpaintkit.ops.optical_flow import NODE_STRIDE, create_thumbnail
from inpaintkit.runtime.jit import kernel

BLOCK_SIZE = 6  # Thumbnails are compared in blocks of this size, each with its mean subtracted.
# A block is featureless if its variance is below the minimum, plus this fraction of the grain's variance.
MIN_VARIANCE_FLOOR = 1e-5
GRAIN_VARIANCE_FRACTION = 0.1
GRAIN_SAMPLE_STRIDE = 7  # Grain is measured on rows and columns at this stride,
GRAIN_LAG = 3  # between pixels this far apart.
MIN_BLOCK_COUNT = 4  # For a valid comparison.
MIN_ANCHOR_OVERLAP_FRACTION = 0.4  # Of the anchor's blocks, for a valid comparison with it.
MIN_CUT_DISSIMILARITY = 0.45
MIN_CUT_PEAK_RATIO = 2.5  # A cut is this many times as dissimilar as the adjacent pairs. Fast motion is not.
# The flow is used only if it fits this many times better than no motion. It is unreliable on a uniform background.
MIN_FLOW_IMPROVEMENT_RATIO = 1.15
MAX_ANCHOR_DISSIMILARITY = 0.6  # A frame that is more dissimilar to its anchor becomes the next anchor.
NEGLIGIBLE_DISSIMILARITY = 0.02
NOISE_QUANTILE = 0.25  # This quantile of the pairs' dissimilarities is attributed to noise.
MIN_DISSOLVE_ANGLE = 1.0  # The total of a dissolve, in radians.
MIN_DISSOLVE_PAIR_ANGLE = 0.02  # A dissolve ends when the angles of
DISSOLVE_GAP_PAIR_COUNT = 4  # this many consecutive pairs are at most that.
DISSOLVE_END_ANGLE_FRACTION = 0.9  # A dissolve is practically complete after this fraction of its total angle,
DISSOLVE_END_DELAY = 2  # plus this many pairs.


class FrameWindow(NamedTuple):
    """A box of one frame."""

    box: Box
    gray: np.ndarray  # With NaN at unknown pixels.
    thumbnail: np.ndarray  # `gray` with one pixel for each flow node.
    grain_variance: float

    @classmethod
    def from_gray(cls, box: Box, gray: np.ndarray) -> "FrameWindow":
        """Return the window whose masked gray image in `box` is `gray`."""
        return cls(box, gray, create_thumbnail(gray), _estimate_grain_variance(gray))


class Comparison(NamedTuple):
    """The result of comparing two thumbnails."""

    dissimilarity: float  # From 0 if they are equal to about 1 if they are unrelated.
    block_count: int  # The blocks that are known in both.


class FramePair(NamedTuple):
    """The thumbnails of a box in a target frame, and in the source frame that precedes it in a sweep."""

    box: Box
    target_thumbnail: np.ndarray
    source_thumbnail: np.ndarray
    variance_floor: float  # The variance of a featureless block.
    source_coordinates: np.ndarray  # Rows×columns×2: the position of each target pixel in `source_thumbnail`.
    comparison: Comparison

    @classmethod
    def from_windows(cls, target: FrameWindow, source: FrameWindow, flow: np.ndarray) -> "FramePair":
        """Compare `target` with `source` along `flow`, or without motion unless `flow` fits clearly better."""
        grain_variance = min(target.grain_variance, source.grain_variance)
        variance_floor = MIN_VARIANCE_FLOOR + GRAIN_VARIANCE_FRACTION * grain_variance
        static_coordinates = np.dstack([*np.indices(flow.shape[:2], np.float32)])
        moved_coordinates = static_coordinates + flow / NODE_STRIDE
        static = _compare_thumbnails(target.thumbnail, source.thumbnail, variance_floor, None)
        moved = _compare_thumbnails(target.thumbnail, source.thumbnail, variance_floor, moved_coordinates)
        is_flow_better = MIN_FLOW_IMPROVEMENT_RATIO * moved.dissimilarity < static.dissimilarity
        if moved.block_count >= MIN_BLOCK_COUNT and is_flow_better:
            return cls(target.box, target.thumbnail, source.thumbnail, variance_floor, moved_coordinates, moved)
        return cls(target.box, target.thumbnail, source.thumbnail, variance_floor, static_coordinates, static)


class SceneChange(NamedTuple):
    """How much the scene changes in one frame pair."""

    is_cut: bool
    angle: (
        float  # The pair's contribution to the angle between two scenes' details, which is π/2 if they are unrelated.
    )


NO_SCENE_CHANGE = SceneChange(is_cut=False, angle=0)

Track = list[tuple[int, int]]  # The frame index and the region index of pairs in consecutive frames.


def detect_scene_changes(frame_pairs: Sequence[Sequence[FramePair]]) -> list[list[SceneChange]]:
    """Return a change for each of `frame_pairs`, which is indexed by frame, in sweep order, and then by region."""
    changes = [[NO_SCENE_CHANGE] * len(pairs) for pairs in frame_pairs]
    for track in _build_tracks(frame_pairs):
        pairs = [frame_pairs[frame_index][region_index] for frame_index, region_index in track]
        for (frame_index, region_index), change in zip(track, _detect_track_changes(pairs), strict=True):
            changes[frame_index][region_index] = change
    return changes


def _build_tracks(frame_pairs: Sequence[Sequence[FramePair]]) -> list[Track]:
    """Link the pairs of consecutive frames whose boxes are about the same."""
    tracks: list[Track] = []
    previous_tracks: dict[Box, Track] = {}  # By their last box.
    for frame_index, pairs in enumerate(frame_pairs):
        current_tracks: dict[Box, Track] = {}
        for region_index, pair in enumerate(pairs):
            previous_box = next((box for box in previous_tracks if _are_boxes_similar(box, pair.box)), None)
            if previous_box is None:
                track: Track = []
                tracks.append(track)
            else:
                track = previous_tracks.pop(previous_box)
            track.append((frame_index, region_index))
            current_tracks[pair.box] = track
        previous_tracks = current_tracks
    return tracks


def _are_boxes_similar(first: Box, second: Box) -> bool:
    """Return whether the intersection has more than half the height and half the width of both boxes."""
    overlap = first.intersect(second)
    return all(2 * overlap.shape[axis] > max(first.shape[axis], second.shape[axis]) for axis in range(2))


def _detect_track_changes(pairs: list[FramePair]) -> list[SceneChange]:
    """Return a change for each of the consecutive `pairs` of one track."""
    dissimilarities = np.array([pair.comparison.dissimilarity for pair in pairs])
    padded = np.pad(dissimilarities, 1, "reflect") if len(pairs) > 2 else np.zeros(len(pairs) + 2)
    adjacent_dissimilarities = np.maximum(padded[:-2], padded[2:])
    is_cut = dissimilarities > np.maximum(MIN_CUT_DISSIMILARITY, MIN_CUT_PEAK_RATIO * adjacent_dissimilarities)
    noise_level = np.quantile(dissimilarities, NOISE_QUANTILE, method="lower") + NEGLIGIBLE_DISSIMILARITY

    angles = np.zeros(len(pairs))
    start = 0
    while start < len(pairs):
        if is_cut[start]:
            start += 1
            continue
        next_cut = start + int(np.argmax([*is_cut[start:], True]))
        anchor_dissimilarities = _compare_with_anchor(pairs[start:next_cut])
        # The minimum over all later frames ignores flicker and passing objects.
        persistent_dissimilarities = np.minimum.accumulate(anchor_dissimilarities[::-1])[::-1]
        anchor_angles = np.arccos(1 - (persistent_dissimilarities - noise_level).clip(0, 1))
        stop = start + len(anchor_angles)
        angles[start:stop] = np.diff(anchor_angles, prepend=0)
        start = stop
    return list(map(SceneChange, is_cut.tolist(), _mark_dissolve_ends(angles).tolist()))


def _mark_dissolve_ends(angles: np.ndarray) -> np.ndarray:
    """Return a copy of `angles` in which one pair at the end of each dissolve has its total angle, up to π/2.

    A pixel that was observed late in a dissolve has accumulated only a small angle, but is still a mix of two scenes.
    """
    result = angles.copy()
    changing_indices = np.flatnonzero(angles > MIN_DISSOLVE_PAIR_ANGLE)
    run_starts = np.flatnonzero(np.diff(changing_indices) > DISSOLVE_GAP_PAIR_COUNT) + 1
    for run_indices in np.split(changing_indices, run_starts):
        total_angle = angles[run_indices].sum()
        if total_angle > MIN_DISSOLVE_ANGLE:
            is_complete = angles[run_indices].cumsum() >= DISSOLVE_END_ANGLE_FRACTION * total_angle
            end_index = run_indices[np.argmax(is_complete)] + DISSOLVE_END_DELAY
            result[min(end_index, len(angles) - 1)] = min(total_angle, np.pi / 2)
    return result


def _compare_with_anchor(pairs: list[FramePair]) -> list[float]:
    """Return the dissimilarity of each pair's target frame to the anchor, which is the first pair's source frame.

    The list ends early if too little of the anchor remains in view, or after it exceeds `MAX_ANCHOR_DISSIMILARITY`.
    """
    first_pair = pairs[0]
    anchor_thumbnail = first_pair.source_thumbnail
    anchor_coordinates = first_pair.source_coordinates
    min_block_count = max(MIN_ANCHOR_OVERLAP_FRACTION * first_pair.comparison.block_count, MIN_BLOCK_COUNT)
    dissimilarities = [first_pair.comparison.dissimilarity]
    for previous_pair, pair in pairwise(pairs):
        box_offset = np.subtract(pair.box.origin, previous_pair.box.origin, dtype=np.float32) / NODE_STRIDE
        anchor_coordinates = _sample_bilinear(anchor_coordinates, pair.source_coordinates + box_offset)
        dissimilarity, block_count = _compare_thumbnails(
            pair.target_thumbnail, anchor_thumbnail, pair.variance_floor, anchor_coordinates
        )
        if block_count < min_block_count:
            break
        if dissimilarity > NEGLIGIBLE_DISSIMILARITY and pair.box == first_pair.box:
            # With grain, the composed flow of a static scene drifts.
            static = _compare_thumbnails(pair.target_thumbnail, anchor_thumbnail, pair.variance_floor, None)
            dissimilarity = min(dissimilarity, static.dissimilarity)
        dissimilarities.append(dissimilarity)
        if dissimilarity > MAX_ANCHOR_DISSIMILARITY:
            break
    return dissimilarities


def _compare_thumbnails(
    target: np.ndarray, source: np.ndarray, variance_floor: float, source_coordinates: np.ndarray | None
) -> Comparison:
    """Compare `target` with `source`, which is first sampled at `source_coordinates` unless they are None.

    The dissimilarity is the median of the blocks, which ignores an independently moving object. It is 0 if there are
    fewer than `MIN_BLOCK_COUNT` blocks.
    """
    if source_coordinates is not None:
        source = _sample_bilinear(source[..., None], source_coordinates)[..., 0]
    block_dissimilarities = _compute_block_dissimilarities(target, source, variance_floor)
    block_count = len(block_dissimilarities)
    return Comparison(float(np.median(block_dissimilarities)) if block_count >= MIN_BLOCK_COUNT else 0, block_count)


def _estimate_grain_variance(gray: np.ndarray) -> float:
    """Return the median squared difference of known pixels of `gray` that are `GRAIN_LAG` columns apart."""
    sampled_rows = gray[::GRAIN_SAMPLE_STRIDE]
    right_values = sampled_rows[:, GRAIN_LAG::GRAIN_SAMPLE_STRIDE]
    left_values = sampled_rows[:, :-GRAIN_LAG:GRAIN_SAMPLE_STRIDE]
    squared_differences = np.square(right_values - left_values)
    squared_differences = squared_differences[np.isfinite(squared_differences)]
    return float(np.median(squared_differences)) if squared_differences.size else 0


@kernel
def _sample_bilinear(image: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Sample an H×W×C `image` at rows×columns×2 `coordinates` (y, x). The result is NaN outside the image."""
    result = np.full((coordinates.shape[0], coordinates.shape[1], image.shape[2]), np.nan, np.float32)
    for row in range(coordinates.shape[0]):
        for column in range(coordinates.shape[1]):
            y, x = coordinates[row, column, 0], coordinates[row, column, 1]
            if 0 <= y <= image.shape[0] - 1 and 0 <= x <= image.shape[1] - 1:
                top, left = int(y), int(x)
                bottom, right = math.ceil(y), math.ceil(x)
                for channel in range(image.shape[2]):
                    result[row, column, channel] = interpolate_bilinear(
                        image[top, left, channel],
                        image[top, right, channel],
                        image[bottom, left, channel],
                        image[bottom, right, channel],
                        y - top,
                        x - left,
                    )
    return result


@kernel
def _compute_block_dissimilarities(target: np.ndarray, source: np.ndarray, variance_floor: float) -> np.ndarray:
    """Return the zero-mean normalized squared difference of each block that is at least half known in both thumbnails.

    It is 0 if `target` and `source` are equal in the block, and about 1 if they are unrelated.
    """
    result = np.empty((target.shape[0] // BLOCK_SIZE + 1) * (target.shape[1] // BLOCK_SIZE + 1))
    block_count = 0
    for top in range(0, target.shape[0], BLOCK_SIZE):
        for left in range(0, target.shape[1], BLOCK_SIZE):
            known_count = target_sum = source_sum = square_sum = product_sum = 0.0
            for y in range(top, min(top + BLOCK_SIZE, target.shape[0])):
                for x in range(left, min(left + BLOCK_SIZE, target.shape[1])):
                    target_value = np.float64(target[y, x])
                    source_value = np.float64(source[y, x])
                    if not math.isnan(target_value) and not math.isnan(source_value):
                        known_count += 1
                        target_sum += target_value
                        source_sum += source_value
                        square_sum = square_sum + target_value * target_value + source_value * source_value
                        product_sum += target_value * source_value
            if 2 * known_count >= BLOCK_SIZE**2:
                energy = square_sum - (target_sum * target_sum + source_sum * source_sum) / known_count
                cross_term = product_sum - target_sum * source_sum / known_count
                result[block_count] = (energy - 2 * cross_term) / (energy + variance_floor * known_count)
                block_count += 1
    return result[:block_count]
