"""Voids whose boundary is a contour line, such as a lake that is stored as nodata.

Continuing the slopes of the shores would dig a basin. A level boundary around a rise is different: it is what masking a
saturated peak leaves, so that fill is kept unless the boundary is closed and exactly constant.
"""

import numpy as np

from inpaintkit.ops.morphology import dilate_square, erode_square, label_components

MIN_VOID_THICKNESS = 3  # The boundary of a thinner hole is often level by chance.
BOUNDARY_PERCENTILES = (10, 90)  # The first is the level.
# A boundary is level if it varies by less than this fraction of the depth of the basin that the fill would be.
MAX_VARIATION_PER_DEPTH = 0.5
# A steep shore is level if this fraction of its pixels are within this many pixels of the level, at their own slope.
MIN_CONTOUR_FRACTION = 0.8
MAX_CONTOUR_DISTANCE = 1.5


def flatten_level_voids(fill: np.ndarray, plane: np.ndarray, known: np.ndarray, hole: np.ndarray) -> None:
    """Set each void of `hole` with a level boundary to that level, in `fill`.

    `fill` has a value for each pixel of the H×W `hole`, in row-major order. `plane` is read only where `known`.
    """
    cores = erode_square(hole, MIN_VOID_THICKNESS)
    if not cores.any():
        return
    labels, label_count = label_components(dilate_square(~known, 3))  # `hole` may be one tile of a larger void.
    rows, columns = np.nonzero(known & (labels > 0))
    boundary_values = plane[rows, columns].astype(float)
    boundary_labels = labels[rows, columns]
    fill_labels = labels[hole]

    boundary_minima = _find_label_minima(boundary_values, boundary_labels, label_count)
    is_basin = _find_label_minima(fill, fill_labels, label_count) < boundary_minima
    is_plateau = boundary_minima == -_find_label_minima(-boundary_values, boundary_labels, label_count)
    is_plateau[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = False
    is_candidate = np.zeros(label_count + 1, bool)
    is_candidate[labels[cores]] = True
    is_candidate &= (is_basin | is_plateau) & np.isfinite(boundary_minima)

    boundaries = _group_by_label(boundary_labels, is_candidate)
    for label, void in _group_by_label(fill_labels, is_candidate).items():
        boundary = boundaries[label]
        values = boundary_values[boundary]
        level, high = np.percentile(values, BOUNDARY_PERCENTILES, method="nearest")
        slopes = _measure_steepest_ascent(plane, known, rows[boundary], columns[boundary])
        is_contour = np.mean(values - level <= MAX_CONTOUR_DISTANCE * slopes) >= MIN_CONTOUR_FRACTION
        if is_contour or high - level < MAX_VARIATION_PER_DEPTH * (level - fill[void].min()):
            fill[void] = level


def _find_label_minima(values: np.ndarray, labels: np.ndarray, label_count: int) -> np.ndarray:
    minima = np.full(label_count + 1, np.inf)
    np.minimum.at(minima, labels, values)
    return minima


def _group_by_label(labels: np.ndarray, is_selected: np.ndarray) -> dict[int, np.ndarray]:
    """Return the indices into the 1-D `labels` of each label that `is_selected`."""
    indices = np.flatnonzero(is_selected[labels])
    indices = indices[np.argsort(labels[indices], kind="stable")]
    unique_labels, starts = np.unique(labels[indices], return_index=True)
    return dict(zip(unique_labels.tolist(), np.split(indices, starts[1:]), strict=False))


def _measure_steepest_ascent(plane: np.ndarray, known: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return how much higher than each of N known pixels its highest known neighbor is, or 0."""
    row_offsets, column_offsets = np.indices((3, 3)).reshape(2, 9, 1) - 1
    neighbors = (rows + row_offsets).clip(0, plane.shape[0] - 1), (columns + column_offsets).clip(0, plane.shape[1] - 1)
    return np.asarray(np.where(known[neighbors], plane[neighbors], -np.inf).max(axis=0) - plane[rows, columns])
