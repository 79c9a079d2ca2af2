"""Detection of film dirt by Kokaram's spike detection on motion-compensated frames.

Dirt is in one frame and in neither adjacent frame. The test rejects those detections of the spatial detector that
belong to the scene, and adds the dirt that it missed.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from inpaintkit.core.canvas import Canvas
from inpaintkit.core.normalization import Normalization
from inpaintkit.core.raster import Raster
from inpaintkit.detect.moving_objects import remove_moving_objects
from inpaintkit.ops.box_filter import reduce_windows
from inpaintkit.ops.morphology import dilate_square, label_components
from inpaintkit.ops.optical_flow import align_by_flow
from inpaintkit.runtime.threads import get_cpu_count, map_in_threads

FLOW_SMOOTHING_SIGMA = 2.0  # In nodes of the flow grid. Without smoothing, the flow would bend around the dirt.
MEDIAN_SAMPLE_STRIDE = 5
MEDIAN_WINDOW_SIZE = 7  # In samples.

# An adjacent frame is ignored where its alignment error exceeds a fraction of the local contrast, combined with grain.
MAX_ALIGNMENT_ERROR_FRACTION = 0.5
GRAIN_LEVEL = 0.025  # Fraction of the white level.

MIN_NOISE_LEVEL = 0.006  # Fraction of the white level.
MIN_SEED_SPIKE = 0.08  # Fraction of the white level.
MIN_SEED_SNR = 9.0  # The high threshold of the hysteresis.
MIN_EXTENT_SNR = 4.0  # The low threshold.

MIN_TRANSIENT_CONTRAST_FRACTION = 0.3  # A detection belongs to the scene if less of its contrast is a spike.

# A spike that a moving limb causes has other changing pixels around it.
MOTION_CHECK_RADIUS = 8
MIN_MOTION_DIFFERENCE_FRACTION = 0.25  # Of the largest frame difference in the spike.
MAX_MOVING_PIXEL_FRACTION = 0.06


class FrameComparison(NamedTuple):
    """The H×W comparison of a frame's gray levels with those of one motion-compensated adjacent frame."""

    difference: np.ndarray  # The displaced frame difference, corrected for flicker.
    alignment_error: np.ndarray  # The local median of the magnitude of `difference`.
    is_reliable: np.ndarray
    spike: np.ndarray  # The part of `difference` that no one-pixel shift explains. NaN where it is not reliable.


def find_dirt(
    raster: Raster, neighbors: list[Raster], spatial_mask: np.ndarray, sensitivity: float, marks: str
) -> np.ndarray:
    """Return the H×W mask of the dirt in `raster`, given its adjacent frames `neighbors`, of which there are up to 2.

    `spatial_mask` is the H×W dust that was detected in `raster` alone. Dirt is added to it only with 2 `neighbors`.
    `sensitivity` is that of `detect.find`. `marks` restricts the polarity if it is "light" or "dark".
    """
    if not neighbors or not raster.get_known_mask().any():
        return spatial_mask
    normalization = Normalization.from_levels([raster])
    planes = _read_planes(raster, normalization)
    gray = planes.mean(axis=0)
    neighbor_planes = [_read_planes(neighbor, normalization) for neighbor in neighbors]
    aligned_neighbors = list(
        map_in_threads(lambda neighbor: _align_neighbor(neighbor, gray), neighbor_planes, get_cpu_count())
    )

    local_contrast = _compute_local_median(np.abs(gray - _compute_local_median(gray)))
    max_alignment_error = np.hypot(MAX_ALIGNMENT_ERROR_FRACTION * local_contrast, GRAIN_LEVEL)
    comparisons = [_compare_frames(gray, neighbor.mean(axis=0), max_alignment_error) for neighbor in aligned_neighbors]
    spike = _combine_spikes([comparison.spike for comparison in comparisons], marks)

    mask = _remove_persistent_components(spatial_mask, gray, spike)
    if len(comparisons) > 1:
        mask |= _segment_spikes(spike, comparisons, sensitivity) & raster.get_known_mask()
    return remove_moving_objects(mask, planes, aligned_neighbors)


def _read_planes(raster: Raster, normalization: Normalization) -> np.ndarray:
    """Return the normalized C×H×W values of `raster`, with NaN at unknown pixels."""
    canvas = Canvas(raster, normalization=normalization)
    values, known = canvas.read_window(canvas.box)
    return np.where(known, values, np.float32(np.nan))


def _align_neighbor(neighbor_planes: np.ndarray, gray: np.ndarray) -> np.ndarray:
    """Warp C×H×W `neighbor_planes` along the optical flow, so that they match the H×W frame `gray`."""
    neighbor_gray = neighbor_planes.mean(axis=0)
    return align_by_flow(neighbor_planes, np.isfinite(neighbor_gray), gray, neighbor_gray, FLOW_SMOOTHING_SIGMA)


def _compute_local_median(plane: np.ndarray, nan_value: float = 0) -> np.ndarray:
    """Return a subsampled median filter of H×W `plane`, which is robust to dirt. NaN counts as `nan_value`."""
    stride = MEDIAN_SAMPLE_STRIDE
    samples = np.nan_to_num(plane[::stride, ::stride], nan=nan_value, posinf=np.inf)
    medians = ndimage.median_filter(samples, MEDIAN_WINDOW_SIZE, mode="mirror")
    return medians.repeat(stride, axis=0).repeat(stride, axis=1)[: plane.shape[0], : plane.shape[1]]


def _compare_frames(gray: np.ndarray, neighbor_gray: np.ndarray, max_alignment_error: np.ndarray) -> FrameComparison:
    """Compare `gray` with the motion-compensated `neighbor_gray`. All arguments are H×W."""
    difference = gray - neighbor_gray
    difference -= _compute_local_median(difference)  # Old film flickers.
    alignment_error = _compute_local_median(np.abs(difference), nan_value=np.inf)
    is_reliable = (alignment_error < max_alignment_error) & np.isfinite(difference)

    # The spike is the distance from the range of 3×3 pixels, so that a slight misalignment does not count.
    padded_neighbor = np.pad(neighbor_gray, 1, "edge")
    neighbor_min = reduce_windows(np.fmin, padded_neighbor, 3)
    neighbor_max = reduce_windows(np.fmax, padded_neighbor, 3)
    deflickered_gray = neighbor_gray + difference
    spike = deflickered_gray - deflickered_gray.clip(neighbor_min, neighbor_max)
    return FrameComparison(difference, alignment_error, is_reliable, np.where(is_reliable, spike, np.nan))


def _combine_spikes(spikes: list[np.ndarray], marks: str) -> np.ndarray:
    """Return the smallest magnitude of the H×W signed `spikes` where they agree in sign, and 0 where they do not.

    NaN is ignored, unless all `spikes` are NaN. If `marks` is "light" or "dark", the opposite sign gives 0.
    """
    light_spike = np.fmin.reduce(spikes).clip(0)
    dark_spike = -np.fmax.reduce(spikes).clip(max=0)
    if marks == "light":
        return light_spike
    if marks == "dark":
        return dark_spike
    return light_spike + dark_spike


def _expand_slices(slices: tuple[slice, ...], margin: int) -> tuple[slice, ...]:
    return tuple(slice(max(axis_slice.start - margin, 0), axis_slice.stop + margin) for axis_slice in slices)


def _remove_persistent_components(mask: np.ndarray, gray: np.ndarray, spike: np.ndarray) -> np.ndarray:
    """Return `mask` without the components whose `spike` is small relative to their contrast in `gray`.

    A component is kept if `spike` is NaN at most of its pixels. All arguments are H×W.
    """
    labels, label_count = label_components(mask)
    is_dirt = np.zeros(label_count + 1, bool)  # By label.
    for label, slices in enumerate(ndimage.find_objects(labels), 1):
        window = _expand_slices(slices, 2)
        component = labels[window] == label
        values = np.nan_to_num(gray[window])
        background = np.median(values if component.all() else values[~component])
        contrast = np.abs(values[component] - background).max()
        component_spikes = spike[window][component]
        is_mostly_unknown = np.isnan(component_spikes).mean() > 0.5
        is_dirt[label] = is_mostly_unknown or np.nanmax(component_spikes) > MIN_TRANSIENT_CONTRAST_FRACTION * contrast
    return np.asarray(is_dirt[labels])


def _segment_spikes(spike: np.ndarray, comparisons: list[FrameComparison], sensitivity: float) -> np.ndarray:
    """Return the H×W dirt mask from hysteresis thresholding of `spike`, given the `comparisons` with two frames."""
    previous, following = comparisons
    alignment_error = np.maximum(previous.alignment_error, following.alignment_error)
    # Where the two adjacent frames differ from each other, the flow has missed some motion.
    disagreement = np.abs(previous.difference - following.difference)
    noise = np.maximum(alignment_error, MIN_NOISE_LEVEL) + disagreement / MIN_EXTENT_SNR
    snr = np.where(previous.is_reliable & following.is_reliable, spike / noise, 0)

    threshold_scale = 2 ** (1 - 2 * sensitivity)
    seeds = (snr > MIN_SEED_SNR * threshold_scale) & (spike > MIN_SEED_SPIKE * threshold_scale)
    candidates = dilate_square(snr > MIN_EXTENT_SNR, 3)
    max_difference = np.nan_to_num(np.fmax(np.abs(previous.difference), np.abs(following.difference)))
    return _select_isolated_components(candidates, seeds, max_difference)


def _select_isolated_components(candidates: np.ndarray, seeds: np.ndarray, difference: np.ndarray) -> np.ndarray:
    """Return the components of `candidates` that contain one of `seeds` and have little motion around them.

    `difference` is the magnitude of the displaced frame difference. All arguments are H×W.
    """
    labels, label_count = label_components(candidates)
    component_slices = ndimage.find_objects(labels)
    is_dirt = np.zeros(label_count + 1, bool)  # By label.
    for label in np.unique(labels[seeds]).tolist():
        window = _expand_slices(component_slices[label - 1], MOTION_CHECK_RADIUS)
        component = labels[window] == label
        surroundings = dilate_square(component, 2 * MOTION_CHECK_RADIUS + 1) & (labels[window] == 0)
        min_motion_difference = MIN_MOTION_DIFFERENCE_FRACTION * difference[window][component].max()
        moving_pixel_count = np.count_nonzero(difference[window][surroundings] > min_motion_difference)
        is_dirt[label] = moving_pixel_count <= MAX_MOVING_PIXEL_FRACTION * np.count_nonzero(surroundings)
    return np.asarray(is_dirt[labels])
