"""Detection of letterbox and pillarbox bars. They are static while the image moves, so they are filled separately.

A line is a row or a column, and lines are numbered from one border of the frame inwards. `distances` is a
lines×samples array of each sampled pixel's color distance from the bar, with NaN at unknown pixels.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.normalization import Normalization
from inpaintkit.core.raster import Raster

MAX_SAMPLES_PER_LINE = 48
PROBE_FRAME_STRIDE = 8  # All frames are searched only if a frame at this stride, or the last, has an edge.
COLOR_TOLERANCE = 0.02  # A pixel within this distance of the bar's color has that color. White is 1.
MIN_BAR_COLOR_FRACTION = 0.4  # This fraction of a bar has its color, even with subtitles.
# At an edge, a quantile of the distances in the bar is below `MAX_RINGING_RATIO` times a quantile just beyond it.
BAR_QUANTILE = 0.85
IMAGE_QUANTILE = 0.6
MAX_RINGING_RATIO = 0.2
# A bar's edge is at the same line in this fraction of the frames that have any edge, and in this many frames.
MIN_VOTE_FRACTION = 1 / 3
MIN_VOTE_COUNT = 3
EDGE_BLUR_RADIUS = 2  # Scaling and chroma subsampling blur an edge over this many lines in each direction.
# The lines of a blurred edge are between these fractions of the contrast between the image and the bar.
MIN_EDGE_CONTRAST_FRACTION = 0.03
MAX_EDGE_CONTRAST_FRACTION = 0.85


def find_letterbox_partitions(frames: Sequence[Raster], normalization: Normalization) -> list[list[Box]]:
    """Return boxes that partition each of `frames`: the image, any bars, and each line of a bar's blurred edge."""
    height, width = frames[0].shape
    rows = np.arange(height)
    columns = np.arange(width)
    sampled_rows = rows[None, :: height // MAX_SAMPLES_PER_LINE + 1]
    sampled_columns = columns[None, :: width // MAX_SAMPLES_PER_LINE + 1]
    top_edges = _find_edge_lines(frames, normalization, rows[:, None], sampled_columns)
    bottom_edges = _find_edge_lines(frames, normalization, rows[::-1, None], sampled_columns)
    left_edges = _find_edge_lines(frames, normalization, sampled_rows, columns[:, None])
    right_edges = _find_edge_lines(frames, normalization, sampled_rows, columns[::-1, None])

    partitions = []
    for index in range(len(frames)):
        row_intervals = _split_axis(top_edges[index], bottom_edges[index], height)
        column_intervals = _split_axis(left_edges[index], right_edges[index], width)
        partitions.append(
            [Box(top, left, bottom, right) for top, bottom in row_intervals for left, right in column_intervals]
        )
    return partitions


def _split_axis(offsets_from_start: list[int], offsets_from_end: list[int], length: int) -> list[tuple[int, int]]:
    """Return the (start, stop) intervals that result from splitting an axis of `length` at the given offsets."""
    split_points = {0, length, *offsets_from_start, *(length - offset for offset in offsets_from_end)}
    return list(pairwise(sorted(split_points)))


def _find_edge_lines(
    frames: Sequence[Raster], normalization: Normalization, rows: np.ndarray, columns: np.ndarray
) -> list[list[int]]:
    """Return for each frame the lines at which a new partition starts, for the bar at one border.

    `rows` and `columns` broadcast to the lines×samples coordinates of the sampled pixels.
    """
    from scipy import ndimage

    edge_lines: list[list[int]] = [[] for _ in frames]
    probe_frames = (*frames[:-1:PROBE_FRAME_STRIDE], frames[-1])
    probe_distances = (_measure_color_distances(frame, normalization, rows, columns) for frame in probe_frames)
    if not any(distances is not None and _find_edge_candidates(distances).any() for distances in probe_distances):
        return edge_lines

    frame_distances: dict[int, np.ndarray] = {}  # Of the frames with a uniform border.
    frame_candidates: dict[int, np.ndarray] = {}  # Of the frames with any edge.
    for index, frame in enumerate(frames):
        distances = _measure_color_distances(frame, normalization, rows, columns)
        if distances is not None:
            frame_distances[index] = distances
            candidates = _find_edge_candidates(distances)
            if candidates.any():
                frame_candidates[index] = candidates

    votes = np.sum(list(frame_candidates.values()), axis=0)
    min_votes = max(MIN_VOTE_FRACTION * len(frame_candidates), min(MIN_VOTE_COUNT, len(frames)))
    run_labels, _ = ndimage.label(votes >= min_votes)
    for (run,) in ndimage.find_objects(run_labels):
        window = slice(run.start, run.stop + 2 * EDGE_BLUR_RADIUS)
        voter_indices = [index for index, candidates in frame_candidates.items() if candidates[run].any()]
        first_line, last_line = _locate_blurred_edge(np.array([frame_distances[i][window] for i in voter_indices]))
        for index, distances in frame_distances.items():
            # A dark scene has no visible edge, but may still have the bar.
            if _compute_bar_color_fractions(distances[: run.start + 1])[-1] >= MIN_BAR_COLOR_FRACTION:
                edge_lines[index] += range(run.start + first_line, run.start + last_line + 1)
    return edge_lines


def _locate_blurred_edge(distances: np.ndarray) -> tuple[int, int]:
    """Return the first line of an edge in frames×lines×samples `distances`, and the first line of the image."""
    contrast = np.nansum(distances, axis=(0, 2)) / np.isfinite(distances).sum(axis=(0, 2)).clip(1)
    contrast -= contrast[0]
    return (
        int(np.argmax(contrast >= MIN_EDGE_CONTRAST_FRACTION * contrast.max())),
        int(np.argmax(contrast >= MAX_EDGE_CONTRAST_FRACTION * contrast.max())),
    )


def _measure_color_distances(
    frame: Raster, normalization: Normalization, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray | None:
    """Return the distances of `frame` at `rows` and `columns` from line 0's color, or None if that is not uniform."""

    def read_lines(lines: slice | int) -> np.ndarray:
        """Return C×lines×samples normalized values, with NaN at unknown pixels."""
        coordinates = tuple(np.atleast_2d(grid[lines]) for grid in np.broadcast_arrays(rows, columns))
        known = frame.get_known_mask(coordinates)
        return np.where(known, normalization.normalize(frame.pixels[coordinates], known), np.nan)

    border_values = read_lines(0)[:, 0]
    border_values = border_values[:, np.isfinite(border_values[0])]
    if not border_values.size:
        return None
    bar_color = np.median(border_values, axis=1, keepdims=True)
    has_bar_color = np.abs(border_values - bar_color).max(axis=0) < COLOR_TOLERANCE
    if has_bar_color.mean() < MIN_BAR_COLOR_FRACTION:
        return None
    return np.asarray(np.abs(read_lines(slice(None)) - bar_color[..., None]).max(axis=0))


def _compute_bar_color_fractions(distances: np.ndarray) -> np.ndarray:
    """Return for each line the fraction of the known samples, up to and including it, that have the bar's color."""
    bar_color_counts = (distances < COLOR_TOLERANCE).sum(axis=1).cumsum()
    known_counts = np.isfinite(distances).sum(axis=1).cumsum()
    return np.asarray(bar_color_counts / known_counts)


def _find_edge_candidates(distances: np.ndarray) -> np.ndarray:
    """Return for each line whether it could be one of the last lines of a bar, with the image just beyond."""
    sorted_distances = np.sort(distances, axis=1)  # NaN sorts last.
    last_known_indices = (np.isfinite(distances).sum(axis=1) - 1).clip(0)

    def get_line_quantiles(quantile: float) -> np.ndarray:
        return sorted_distances[np.arange(len(distances)), (quantile * last_known_indices).astype(int)]

    bar_distances = get_line_quantiles(BAR_QUANTILE)
    line_offset = EDGE_BLUR_RADIUS + 1
    image_distances = np.pad(get_line_quantiles(IMAGE_QUANTILE), (0, line_offset))[line_offset:]
    is_step = (bar_distances < MAX_RINGING_RATIO * image_distances) & (image_distances > COLOR_TOLERANCE)
    return np.asarray(is_step & (_compute_bar_color_fractions(distances) >= MIN_BAR_COLOR_FRACTION))
