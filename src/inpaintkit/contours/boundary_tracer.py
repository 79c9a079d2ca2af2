"""Subpixel boundary tracing of a color segmentation, by crack following.

A point is the complex number x + iy, with pixel centers at integers. "Left" of a heading h is the direction ih.

A crack is the directed boundary between two 4-neighbors with different labels. It is encoded as 4 × the flat index of
its left pixel + its heading. Headings 0 to 3 are +x, +y, −x and −y, so each is a left turn from the previous one.
"""

from typing import NamedTuple

import numpy as np

from inpaintkit.contours.color_segmentation import UNKNOWN, ColorSegmentation
from inpaintkit.runtime.jit import kernel

MIN_SOFT_EDGE_BLEND_FRACTION = 0.08  # Edges that are blended less than this, on average, are hard.
MIN_SLANTED_CRACK_COUNT = 24  # Fewer changes of heading than this may all be the corners of rectangles.
MAX_POINT_SPACING_PIXELS = 2  # Consecutive points that are this far apart belong to different outlines.
EDGE_WIDTH_PER_BLEND = 8  # A ramp blends 1/4 of its width, and each edge is traced twice.
PADDING_PIXELS = 1  # Unknown pixels around the image, which stop every outline at the border.
NO_CRACK = -1


class Outlines(NamedTuple):
    """Concatenated outlines, each with its region on the left. An open one starts and ends at unknown pixels."""

    points: np.ndarray  # N complex: one for each crack.
    pixel_pairs: np.ndarray  # N×2: the flat indices of the left and the right pixel of each crack.
    start_indices: np.ndarray  # The index of each outline's first point, followed by N.
    open_count: int  # The open outlines come first.


def trace_outlines(segmentation: ColorSegmentation) -> Outlines:
    """Trace the outline of every region of `segmentation`. Each edge is traced twice, once for each of its regions."""
    width = segmentation.labels.shape[1]
    padded_width = width + 2 * PADDING_PIXELS
    labels = np.pad(segmentation.labels, PADDING_PIXELS, constant_values=UNKNOWN).ravel()
    coverage = np.pad(segmentation.coverage, PADDING_PIXELS, constant_values=1).ravel()
    heading_offsets = np.array([1, padded_width, -1, -padded_width])

    cracks = np.concatenate([_find_cracks(labels, heading_offsets, heading) for heading in range(4)])
    ordered_cracks, start_indices, open_count = _follow_cracks(labels, heading_offsets, cracks)

    left_pixels = ordered_cracks >> 2
    right_offsets = heading_offsets[(ordered_cracks & 3) - 1]
    padded_pixel_pairs = np.stack([left_pixels, left_pixels + right_offsets], axis=1)
    rows, columns = np.divmod(padded_pixel_pairs, padded_width)
    rows -= PADDING_PIXELS
    columns -= PADDING_PIXELS
    centers = columns + 1j * rows
    edge_positions = _estimate_edge_positions(labels, coverage, left_pixels, right_offsets)
    points = centers[:, 0] + edge_positions * (centers[:, 1] - centers[:, 0])
    return Outlines(points, rows * width + columns, start_indices, open_count)


def estimate_edge_width(segmentation: ColorSegmentation, outlines: Outlines, default_width: float) -> float:
    """Estimate the width in pixels over which edges blend: 0 if they are hard, and 1 for ordinary anti-aliasing.

    Axis-aligned edges can be hard in any image. If they are hard and there are no slanted ones, return `default_width`.
    """
    blend_fractions = 1 - segmentation.coverage.ravel()
    point_spacings = np.abs(np.diff(outlines.points))
    is_connected = point_spacings < MAX_POINT_SPACING_PIXELS
    right_offsets = np.diff(outlines.pixel_pairs).ravel()
    changes_heading = right_offsets[1:] != right_offsets[:-1]
    slanted_pairs = outlines.pixel_pairs[1:][is_connected & changes_heading]
    has_slanted_edges = len(slanted_pairs) >= MIN_SLANTED_CRACK_COUNT
    tested_pairs = slanted_pairs if has_slanted_edges else outlines.pixel_pairs
    if blend_fractions[tested_pairs].sum() <= MIN_SOFT_EDGE_BLEND_FRACTION * len(tested_pairs):
        return 0.0 if has_slanted_edges else default_width
    outline_length = point_spacings[is_connected].sum()
    blend_per_length = float(blend_fractions.sum() / (outline_length + 1))
    return max(1.0, EDGE_WIDTH_PER_BLEND * blend_per_length)


def _find_cracks(labels: np.ndarray, heading_offsets: np.ndarray, heading: int) -> np.ndarray:
    """Return the cracks with `heading` between known pixels of the flat `labels`."""
    right_labels = np.roll(labels, -heading_offsets[heading - 1])
    left_pixels = np.flatnonzero((labels != right_labels) & (labels != UNKNOWN) & (right_labels != UNKNOWN))
    return 4 * left_pixels + heading


def _estimate_edge_positions(
    labels: np.ndarray, coverage: np.ndarray, left_pixels: np.ndarray, right_offsets: np.ndarray
) -> np.ndarray:
    """Locate each edge between the centers of its left pixel (0) and its right pixel (1), from their `coverage`."""

    def compute_excess_coverage(pixels: np.ndarray, facing_pixels: np.ndarray, rear_pixels: np.ndarray) -> np.ndarray:
        # A stroke that is one pixel thick and offset towards this crack has its missing coverage at the rear.
        is_thin_stroke = labels[rear_pixels] == labels[facing_pixels]
        is_offset_towards_crack = coverage[rear_pixels] > coverage[facing_pixels]
        return np.where(is_thin_stroke & is_offset_towards_crack, 1, coverage[pixels]) - 0.5

    right_pixels = left_pixels + right_offsets
    left_excess = compute_excess_coverage(left_pixels, right_pixels, left_pixels - right_offsets)
    right_excess = compute_excess_coverage(right_pixels, left_pixels, right_pixels + right_offsets)
    # By area where the edge is sharp, and by interpolation where it is blurred or nearly parallel to the pixel pair.
    return 0.5 + (left_excess - right_excess) / (2 * np.clip(left_excess + right_excess, 0.25, 0.5))


@kernel
def _follow_cracks(
    labels: np.ndarray, heading_offsets: np.ndarray, cracks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Chain `cracks` into outlines, and return the ordered cracks, the start indices and the open outline count."""
    ordered_cracks = np.empty(len(cracks), np.int64)
    start_indices = np.empty(len(cracks) + 1, np.int64)
    visited = np.zeros(4 * len(labels), np.bool_)
    crack_count = 0
    outline_count = 0
    open_count = 0
    # The first pass follows the open outlines from their starts. The remaining cracks form closed outlines.
    for is_closed_pass in range(2):
        open_count = outline_count
        for crack in cracks:
            rear_pixel = (crack >> 2) - heading_offsets[crack & 3]
            right_offset = heading_offsets[(crack - 1) & 3]
            starts_at_unknown = labels[rear_pixel] == UNKNOWN or labels[rear_pixel + right_offset] == UNKNOWN
            if not visited[crack] and (is_closed_pass or starts_at_unknown):
                start_indices[outline_count] = crack_count
                outline_count += 1
                while crack != NO_CRACK and not visited[crack]:
                    visited[crack] = True
                    ordered_cracks[crack_count] = crack
                    crack_count += 1
                    crack = _find_next_crack(labels, heading_offsets, crack)
    start_indices[outline_count] = crack_count
    return ordered_cracks[:crack_count], start_indices[: outline_count + 1], open_count


@kernel
def _find_next_crack(labels: np.ndarray, heading_offsets: np.ndarray, crack: int) -> int:
    """Return the crack that continues `crack`, or `NO_CRACK` if the outline reaches an unknown pixel."""
    left_pixel = crack >> 2
    heading = crack & 3
    right_offset = heading_offsets[(heading - 1) & 3]
    front_pixel = left_pixel + heading_offsets[heading]
    label = labels[left_pixel]
    front_label = labels[front_pixel]
    diagonal_label = labels[front_pixel + right_offset]
    if front_label == UNKNOWN or diagonal_label == UNKNOWN:
        return NO_CRACK
    # Where two labels cross at a corner, the rarer (higher) one is the stroke, and stays connected.
    if diagonal_label == label and (front_label != labels[left_pixel + right_offset] or front_label <= label):
        return 4 * (front_pixel + right_offset) + ((heading - 1) & 3)  # Turn right.
    if front_label == label:
        return 4 * front_pixel + heading  # Go straight.
    return 4 * left_pixel + ((heading + 1) & 3)  # Turn left.
