"""Rejection of dirt detections that are small moving objects, such as a ball.

Like dirt, such an object is at its position in only one frame. Unlike dirt, it appears nearby in the adjacent frames.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from inpaintkit.core.box import Box
from inpaintkit.ops.morphology import label_components

# The search radius is the largest displacement between frames. It is proportional to an object's length, within limits.
SEARCH_RADIUS_LENGTH_RATIO = 8
MIN_SEARCH_RADIUS = 40
MAX_SEARCH_RADIUS = 256

MIN_CORE_CONTRAST_FRACTION = 0.5  # Of the highest contrast in the speck.
COLOR_TOLERANCE_FRACTION = 0.4  # Of the speck's contrast.
MAX_AREA_RATIO = 2.0  # Between the areas of one object in two frames.
# At a constant velocity, two successive displacements differ by less than a constant plus a fraction of their length.
ACCELERATION_TOLERANCE_PIXELS = 2.0
ACCELERATION_TOLERANCE_FRACTION = 0.2
MAX_DIRT_TINT = 0.08  # Fraction of the white level. Dirt only darkens or whitens the scene.


class Speck(NamedTuple):
    """A connected component of the dirt mask, described by its core: the pixels of high contrast."""

    label: int
    center: np.ndarray  # Row and column.
    area: int
    length: int  # The longer side of the bounding box.
    color: np.ndarray
    background_color: np.ndarray  # At the same pixels in the adjacent frames.

    @property
    def color_tolerance(self) -> float:
        """The Euclidean distance below which a color matches `color`."""
        return COLOR_TOLERANCE_FRACTION * float(np.linalg.norm(self.color - self.background_color))


def remove_moving_objects(mask: np.ndarray, frame: np.ndarray, aligned_neighbors: list[np.ndarray]) -> np.ndarray:
    """Return the H×W `mask` without the components that are moving objects in the C×H×W `frame`.

    `aligned_neighbors` are one or two adjacent frames, motion-compensated to `frame`, with NaN where unknown.
    """
    labels, label_count = label_components(mask)
    specks = []
    for label, slices in enumerate(ndimage.find_objects(labels), 1):
        coordinates = np.argwhere(labels[slices] == label) + [axis_slice.start for axis_slice in slices]
        speck = _measure_speck(label, coordinates, frame, aligned_neighbors)
        if speck is not None:
            specks.append(speck)

    colors = np.array([speck.color for speck in specks])
    centers = np.array([speck.center for speck in specks])
    is_dirt = np.arange(label_count + 1) > 0  # By label. Label 0 is the background.
    for speck in specks:
        has_similar_color = np.linalg.norm(colors - speck.color, axis=1) < speck.color_tolerance
        is_distant = np.linalg.norm(centers - speck.center, axis=1) > 2 * speck.length
        is_unique = not (has_similar_color & is_distant).any()
        is_dirt[speck.label] = not _is_moving_object(speck, is_unique, frame, aligned_neighbors)
    return np.asarray(is_dirt[labels])


def _measure_speck(
    label: int, coordinates: np.ndarray, frame: np.ndarray, aligned_neighbors: list[np.ndarray]
) -> Speck | None:
    """Return the speck at the N×2 `coordinates`, or None if no adjacent frame shows a background that differs."""
    rows, columns = coordinates.T
    colors = frame[:, rows, columns]
    neighbor_colors = np.array([neighbor[:, rows, columns] for neighbor in aligned_neighbors])
    contrasts = np.fmin.reduce(np.linalg.norm(neighbor_colors - colors, axis=1))
    if not (contrasts > 0).any():
        return None
    is_core = contrasts >= MIN_CORE_CONTRAST_FRACTION * np.nanmax(contrasts)
    core_coordinates = coordinates[is_core]
    return Speck(
        label=label,
        center=core_coordinates.mean(axis=0),
        area=len(core_coordinates),
        length=int(np.ptp(core_coordinates, axis=0).max()) + 1,
        color=np.median(colors[:, is_core], axis=1),
        background_color=np.nanmean(neighbor_colors[..., is_core], axis=(0, 2)),
    )


def _is_moving_object(speck: Speck, is_unique: bool, frame: np.ndarray, aligned_neighbors: list[np.ndarray]) -> bool:
    """Return whether `speck` has matches in `aligned_neighbors` that form a plausible trajectory.

    If `frame` has other specks of its color, a match can be a coincidence, so only a constant velocity counts.
    A speck that `is_unique` may also bounce, or enter or leave the frame. If it has a tint, one match is enough.
    """
    has_two_neighbors = len(aligned_neighbors) > 1
    first_displacements = _find_matches(speck, frame, aligned_neighbors[0])
    if not len(first_displacements) and not is_unique:
        return False
    second_displacements = _find_matches(speck, frame, aligned_neighbors[1]) if has_two_neighbors else np.empty((0, 2))

    # At a constant velocity, the displacements to the previous and the next frame cancel.
    accelerations = np.linalg.norm(first_displacements[:, None] + second_displacements, axis=2)
    speeds = np.linalg.norm(second_displacements, axis=1)
    if (accelerations < ACCELERATION_TOLERANCE_PIXELS + ACCELERATION_TOLERANCE_FRACTION * speeds).any():
        return True

    displacements = np.concatenate([first_displacements, second_displacements])
    if not is_unique or not len(displacements):
        return False
    matches_all_neighbors = accelerations.size > 0 or not has_two_neighbors
    extrapolated_centers = speck.center - displacements
    leaves_frame = ((extrapolated_centers < 0) | (extrapolated_centers >= frame.shape[1:])).any()
    return bool(matches_all_neighbors or leaves_frame or _measure_tint(speck) > MAX_DIRT_TINT)


def _find_matches(speck: Speck, frame: np.ndarray, neighbor: np.ndarray) -> np.ndarray:
    """Return N×2 displacements from `speck` to blobs of a similar color and area in `neighbor` but not in `frame`."""
    y, x = speck.center.astype(int).tolist()
    search_radius = min(max(MIN_SEARCH_RADIUS, SEARCH_RADIUS_LENGTH_RATIO * speck.length), MAX_SEARCH_RADIUS)
    box = Box(y, x, y + 1, x + 1).expand(search_radius, frame.shape[1:])
    frame_window = frame[:, *box.slices]
    neighbor_window = neighbor[:, *box.slices]

    squared_color_distances = np.square(neighbor_window - speck.color[:, None, None]).sum(axis=0)
    rows, columns = np.nonzero(squared_color_distances < speck.color_tolerance**2)
    frame_differences = np.linalg.norm(frame_window[:, rows, columns] - neighbor_window[:, rows, columns], axis=0)
    has_changed = frame_differences > speck.color_tolerance
    rows = rows[has_changed]
    columns = columns[has_changed]

    blob_mask = np.zeros(box.shape, bool)
    blob_mask[rows, columns] = True
    labels, _ = label_components(blob_mask)
    pixel_labels = labels[rows, columns]
    areas = np.bincount(pixel_labels)
    coordinate_sums = np.transpose([np.bincount(pixel_labels, rows), np.bincount(pixel_labels, columns)])
    has_similar_area = (MAX_AREA_RATIO * areas > speck.area) & (areas < MAX_AREA_RATIO * speck.area)
    centroids = coordinate_sums[has_similar_area] / areas[has_similar_area, None] + box.origin
    return np.asarray(centroids - speck.center)


def _measure_tint(speck: Speck) -> float:
    """Return the distance of the color of `speck` from the nearest mixture of a gray and its background color."""
    chroma = speck.color - speck.color.mean()
    background_chroma = speck.background_color - speck.background_color.mean()
    squared_norm = max(background_chroma @ background_chroma, np.finfo(np.float32).tiny)
    background_weight = np.clip(chroma @ background_chroma / squared_norm, 0, 1)
    return float(np.linalg.norm(chroma - background_weight * background_chroma))
