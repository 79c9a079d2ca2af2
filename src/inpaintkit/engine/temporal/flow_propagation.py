"""Propagation of known and filled pixels along the optical flow, from a source frame into the holes of a target frame.

An estimate of a frame is an N×(C+1) float32 array with one row for each hole pixel, in row-major order. Its columns are
the normalized channels, and then an error variance: an approximation of the squared error.
"""

import functools
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.normalization import Normalization
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.core.regions import Region, split_into_regions
from inpaintkit.engine.temporal.shot_detection import (
    NO_SCENE_CHANGE,
    FramePair,
    FrameWindow,
    SceneChange,
    detect_scene_changes,
)
from inpaintkit.ops.morphology import dilate_square, label_components
from inpaintkit.ops.optical_flow import MAX_DISPLACEMENT, NODE_STRIDE, estimate_flow, to_masked_gray, warp_by_flow
from inpaintkit.ops.sparse_laplace import interpolate_membrane
from inpaintkit.runtime.threads import map_in_threads

BOUNDARY_WIDTH = 3  # A source frame is evaluated on a band of this many pixels around a hole.
ROUGHNESS_LAG = 3  # The error of a spatial fill is predicted from the differences of pixels this far apart.
VARIANCE_BLUR_LEVEL = 3  # Variances on the boundary are averaged over blocks of size 2 to this power.
MIN_WARP_VARIANCE = 1e-15  # Of one propagation from a source frame to a target frame.
MIN_SPATIAL_FILL_VARIANCE = 1e-5  # Of a fill from the frame itself.
VARIANCE_EPSILON = 1e-5  # Regularizes a comparison with a variance that may be 0.
MIN_FUSION_PRECISION = 1e-5
UNOBSERVED_VARIANCE = 1.0  # The variance of a pixel that has not been observed in any frame.
MIN_FLOW_IMPROVEMENT_RATIO = 1.15  # A hole is static unless the flow fits its boundary this many times better.
# The local brightness correction decays over this depth in pixels, and leaves only the median of the whole boundary.
# Otherwise a codec's errors would accumulate into a tint.
LOCAL_CORRECTION_DECAY_DEPTH = 12
STATIC_VARIANCE_FRACTION = 0.2  # The fraction of the warp variance that accumulates in a static hole.
MIN_CUT_ERROR_RATIO = 1.5  # At a cut, most errors on a boundary exceed this multiple of its RMS roughness.
# During a dissolve, a variance grows exponentially at this rate per radian, from this fraction of the spatial fill's.
DISSOLVE_VARIANCE_GROWTH_RATE = 4.0
DISSOLVE_INITIAL_VARIANCE_FRACTION = 0.05
# The growth stops before a pixel counts as unobserved, or each frame of rough water would get a separate spatial fill.
MAX_DISSOLVE_VARIANCE = 0.25


class HoleRegion:
    """A region of a frame's holes, with the band of known pixels around it: its boundary.

    It has N hole pixels and M boundary pixels, whose coordinates are relative to `box`.
    """

    box: Box  # The window in which the flow is estimated.
    inner_box: Box  # The part of `box`, relative to it, that contains the pixels.
    pixels: np.ndarray  # (N+M)×2 coordinates: `hole_pixels`, and then `boundary_pixels`.
    hole_pixels: np.ndarray
    boundary_pixels: np.ndarray
    component_labels: np.ndarray  # N+M: the connected hole to which each pixel belongs.
    estimate_rows: np.ndarray  # N: the row of each hole pixel in an estimate of the frame.
    boundary_values: np.ndarray  # M×C.
    boundary_roughness: np.ndarray  # M mean squared differences from nearby known pixels.
    local_correction_weights: np.ndarray  # N×1: 1 next to a known pixel, and decreasing with depth.
    spatial_fill_variance: np.ndarray  # N: the predicted error variance of a fill from the frame itself.

    def __init__(self, frame: "PropagationFrame", region: Region, partition: Box) -> None:
        from scipy import ndimage

        def expand_region(margin: int) -> Box:
            return region.box.expand(margin + region.halo, frame.raster.shape).intersect(partition)

        self.box = expand_region(MAX_DISPLACEMENT)
        window = expand_region(BOUNDARY_WIDTH + ROUGHNESS_LAG)
        self.inner_box = window.translate(-self.box.top, -self.box.left)
        values, known = frame.read_window(window)
        hole = np.zeros(window.shape, bool)
        hole[region.box.get_relative_slices(window)] = region.hole
        # A region that is part of a wider hole uses the boundary of that hole.
        full_hole = frame.hole[window.slices] if region.halo else hole
        dilated_hole = dilate_square(full_hole, 2 * BOUNDARY_WIDTH + 1)

        window_hole_pixels = _get_true_coordinates(hole)
        window_boundary_pixels = _get_true_coordinates(dilated_hole & known)
        window_pixels = np.concatenate([window_hole_pixels, window_boundary_pixels])
        self.pixels = window_pixels + np.array(self.inner_box.origin, np.int32)
        self.hole_pixels, self.boundary_pixels = np.split(self.pixels, [len(window_hole_pixels)])
        labels, _ = label_components(dilated_hole, connectivity=4)
        self.component_labels = labels[*window_pixels.T]
        self.estimate_rows = frame.get_estimate_rows(self.hole_pixels + self.box.origin)
        self.boundary_values = np.ascontiguousarray(values[:, *window_boundary_pixels.T].T)
        self.boundary_roughness = _measure_roughness(values, known, window_boundary_pixels)

        depths = ndimage.distance_transform_cdt(~known)[hole].clip(1).astype(np.float32)
        self.local_correction_weights = np.exp((1 - depths) / LOCAL_CORRECTION_DECAY_DEPTH)[:, None]
        if len(self.boundary_pixels):
            hole_roughness = interpolate_membrane(
                self.boundary_roughness[:, None], self.boundary_pixels, self.hole_pixels, VARIANCE_BLUR_LEVEL
            )
            self.spatial_fill_variance = hole_roughness[:, 0] * depths + MIN_SPATIAL_FILL_VARIANCE
        else:
            self.spatial_fill_variance = np.full_like(depths, UNOBSERVED_VARIANCE)

    @functools.cached_property
    def membrane_fill(self) -> np.ndarray:
        """The N×C values of a smooth fill from the boundary."""
        return interpolate_membrane(self.boundary_values, self.boundary_pixels, self.hole_pixels)


class PropagationFrame:
    """One frame, prepared as a source and as a target of propagation.

    `partition_boxes` are the frame's letterbox partitions. No region crosses from one to another.
    """

    def __init__(self, raster: Raster, normalization: Normalization, partition_boxes: list[Box]) -> None:
        hole = raster.hole
        assert hole is not None
        self.raster = raster
        self.normalization = normalization
        self.hole = to_pixel_mask(hole)
        self.hole_indices = np.flatnonzero(self.hole)  # The flat pixel index of each row of an estimate.
        self.partitions = [box for box in partition_boxes if self.hole[box.slices].any()]
        self.regions = [
            HoleRegion(self, region._replace(box=region.box.translate(*partition.origin)), partition)
            for partition in self.partitions
            for region in split_into_regions(self.hole[partition.slices])
        ]
        self.spatial_fill_variance = np.empty(len(self.hole_indices), np.float32)  # For each row of an estimate.
        for region in self.regions:
            self.spatial_fill_variance[region.estimate_rows] = region.spatial_fill_variance

    def read_window(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Return the normalized C×H×W values of `box`, and its H×W known mask."""
        known = self.raster.get_known_mask(box.slices)
        return self.normalization.normalize(self.raster.pixels[box.slices], known), known

    def read_gray(self, box: Box) -> np.ndarray:
        """Return the H×W gray values of `box`, with NaN at unknown pixels."""
        return to_masked_gray(*self.read_window(box))

    def read_filled_window(self, box: Box, estimate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the C×H×W values and H×W variances of `box`, with `estimate` in its holes.

        The variance is 0 at a known pixel, and infinite at a pixel that has no data and is not in a hole.
        """
        values, known = self.read_window(box)
        variances = np.where(known, np.float32(0), np.float32(np.inf))
        flat_indices = np.flatnonzero(self.hole[box.slices])
        if len(flat_indices) < len(estimate):
            pixels = np.stack(np.divmod(flat_indices, box.shape[1]), axis=1) + box.origin
            estimate = estimate[self.get_estimate_rows(pixels)]
        for plane, column in zip((*values, variances), estimate.T, strict=True):
            plane.ravel()[flat_indices] = column
        return values, variances

    def get_estimate_rows(self, pixels: np.ndarray) -> np.ndarray:
        """Return the row of an estimate for each of the N×2 hole `pixels`, which are in frame coordinates."""
        return np.searchsorted(self.hole_indices, pixels[:, 0] * np.int64(self.hole.shape[1]) + pixels[:, 1])

    def create_initial_estimate(self) -> np.ndarray:
        """Return an estimate that uses no other frame: a membrane fill with the variance of unobserved pixels."""
        estimate = np.full((len(self.hole_indices), self.raster.channel_count + 1), UNOBSERVED_VARIANCE, np.float32)
        for region in self.regions:
            estimate[region.estimate_rows, :-1] = region.membrane_fill
        return estimate


class RegionFlow(NamedTuple):
    """The correspondence of a `HoleRegion` with a source frame."""

    flow: np.ndarray  # Its grid starts at the origin of `source_box`.
    source_box: Box  # The part of the region's `box`, relative to it, that the flow can reach.
    follows_flow: np.ndarray  # For each of the region's `pixels`, whether it moves.
    is_cut: np.ndarray  # For each of the region's `pixels`, whether the boundary of its hole does not match.
    scene_change: SceneChange = NO_SCENE_CHANGE  # Measured in the region's whole `box`.


_RegionMatch = tuple[RegionFlow, FramePair]


def estimate_sweep_flows(
    frames: Sequence[PropagationFrame], jobs: int
) -> tuple[list[list[RegionFlow]], list[list[RegionFlow]]]:
    """Return the region flows of a forward sweep over `frames` and of a backward sweep, computed on `jobs` threads.

    Each sweep has an entry for each frame after its first, in sweep order. The entry has a flow for each of that
    frame's regions, which points into the previous frame of the sweep.
    """
    matches = list(map_in_threads(lambda pair: _match_bidirectionally(*pair), list(pairwise(frames)), jobs))
    forward_matches = [forward for forward, _ in matches]
    backward_matches = [backward for _, backward in reversed(matches)]
    return _attach_scene_changes(forward_matches), _attach_scene_changes(backward_matches)


def _match_bidirectionally(
    earlier: PropagationFrame, later: PropagationFrame
) -> tuple[list[_RegionMatch], list[_RegionMatch]]:
    """Match the regions of `later` in `earlier`, and those of `earlier` in `later`."""

    @functools.lru_cache(maxsize=2)  # A single static region has the same box in both directions.
    def get_window(frame: PropagationFrame, box: Box) -> FrameWindow:
        return FrameWindow.from_gray(box, frame.read_gray(box))

    def match_regions(target: PropagationFrame, source: PropagationFrame) -> list[_RegionMatch]:
        return [
            _match_region(region, get_window(target, region.box), get_window(source, region.box))
            for region in target.regions
        ]

    return match_regions(later, earlier), match_regions(earlier, later)


def _attach_scene_changes(sweep_matches: list[list[_RegionMatch]]) -> list[list[RegionFlow]]:
    """Return the region flows of one sweep, with `scene_change` set."""
    sweep_changes = detect_scene_changes([[pair for _, pair in matches] for matches in sweep_matches])
    return [
        [region_flow._replace(scene_change=change) for (region_flow, _), change in zip(matches, changes, strict=True)]
        for matches, changes in zip(sweep_matches, sweep_changes, strict=True)
    ]


def _match_region(region: HoleRegion, target: FrameWindow, source: FrameWindow) -> _RegionMatch:
    """Estimate the flow of `region` from `target` to `source`, which are windows at its `box`."""
    flow = estimate_flow(target.gray, source.gray, region.hole_pixels)
    follows_flow, is_cut = _classify_components(region, target.gray, source.gray, flow)
    source_box = _get_source_box(region, flow)
    source_flow = flow[source_box.top // NODE_STRIDE :, source_box.left // NODE_STRIDE :].copy()
    region_flow = RegionFlow(
        source_flow, source_box, follows_flow[region.component_labels], is_cut[region.component_labels]
    )
    return region_flow, FramePair.from_windows(target, source, flow)


def _classify_components(
    region: HoleRegion, target_gray: np.ndarray, source_gray: np.ndarray, flow: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each component label of `region` whether its boundary follows `flow`, and whether it is at a cut."""
    boundary = region.boundary_pixels
    labels = region.component_labels[len(region.hole_pixels) :]
    label_count = region.component_labels.max() + 1
    all_pixels = np.ones(len(boundary), bool)

    def average_by_label(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        sums = np.bincount(labels[valid], values[valid], label_count)
        return sums / np.bincount(labels[valid], minlength=label_count).clip(1)

    source_variances = np.where(np.isnan(source_gray), np.float32(np.inf), np.float32(0))
    warped_gray, warped_variances = warp_by_flow(source_gray[None], source_variances, flow, boundary, all_pixels)
    target_values = target_gray[*boundary.T]
    flow_errors = np.abs(warped_gray[:, 0] - target_values) + warped_variances  # Not finite where there is no data.
    static_errors = np.abs(source_gray[*boundary.T] - target_values)
    is_comparable = np.isfinite(flow_errors + static_errors)
    mean_flow_errors = average_by_label(flow_errors, is_comparable)
    follows_flow = MIN_FLOW_IMPROVEMENT_RATIO * mean_flow_errors < average_by_label(static_errors, is_comparable)

    errors = np.where(follows_flow[labels], flow_errors, static_errors)
    rms_roughness = np.sqrt(average_by_label(region.boundary_roughness, all_pixels) + VARIANCE_EPSILON)
    is_outlier = errors > MIN_CUT_ERROR_RATIO * rms_roughness[labels]
    is_cut = average_by_label(is_outlier, np.isfinite(errors)) > 0.5
    return follows_flow, is_cut


def _get_source_box(region: HoleRegion, flow: np.ndarray) -> Box:
    """Return the part of `region.box` that `flow` can reach from the region's pixels, with its origin at a node."""
    top, left, bottom, right = (coordinate // NODE_STRIDE for coordinate in region.inner_box)
    max_displacement = int(np.abs(flow[top : bottom + 1, left : right + 1]).max())
    box = region.inner_box.expand(max_displacement + NODE_STRIDE, region.box.shape)
    return box._replace(top=box.top - box.top % NODE_STRIDE, left=box.left - box.left % NODE_STRIDE)


def propagate_estimate(
    target: PropagationFrame, region_flows: list[RegionFlow], source: PropagationFrame, source_estimate: np.ndarray
) -> np.ndarray:
    """Return an estimate of `target`, by warping `source` with `source_estimate` in its holes along `region_flows`.

    The residuals on each region's boundary correct the warped values, and increase their variance.
    """
    estimate = np.empty((len(target.hole_indices), source_estimate.shape[1]), np.float32)
    for region, region_flow in zip(target.regions, region_flows, strict=True):
        values, variances = _propagate_region(region, region_flow, source, source_estimate)
        estimate[region.estimate_rows, :-1] = values
        estimate[region.estimate_rows, -1] = np.minimum(variances, UNOBSERVED_VARIANCE)
    return estimate


def _propagate_region(
    region: HoleRegion, region_flow: RegionFlow, source: PropagationFrame, source_estimate: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the N×C values and N variances of the hole pixels of `region`."""
    source_box = region_flow.source_box
    planes, source_variances = source.read_filled_window(source_box.translate(*region.box.origin), source_estimate)
    pixels = region.pixels - np.array(source_box.origin, np.int32)
    warped_values, warped_variances = warp_by_flow(
        planes, source_variances, region_flow.flow, pixels, region_flow.follows_flow
    )
    hole_count = len(region.hole_pixels)
    values = warped_values[:hole_count]
    variances = warped_variances[:hole_count]
    residuals = region.boundary_values - warped_values[hole_count:]
    correction, warp_variances = _interpolate_residuals(region, residuals, warped_variances, region_flow.follows_flow)
    values += correction

    scene_change = region_flow.scene_change
    if scene_change.angle > 0:
        variances = _apply_dissolve(variances, region.spatial_fill_variance, scene_change.angle)
    # In a static hole the residuals are noise, which does not accumulate.
    static_variances = np.maximum(variances, warp_variances) + STATIC_VARIANCE_FRACTION * warp_variances
    variances = np.where(region_flow.follows_flow[:hole_count], variances + warp_variances, static_variances)

    is_unobserved = (variances == np.inf) | region_flow.is_cut[:hole_count] | scene_change.is_cut
    if is_unobserved.any():
        values[is_unobserved] = region.membrane_fill[is_unobserved]
        variances[is_unobserved] = UNOBSERVED_VARIANCE
    return values, variances


def _interpolate_residuals(
    region: HoleRegion, residuals: np.ndarray, warped_variances: np.ndarray, follows_flow: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return an N×C correction of the hole pixels and the N variances of the warp, from M×C boundary `residuals`.

    `warped_variances` and `follows_flow` have an element for each of the N+M `region.pixels`.
    """
    hole, boundary = region.hole_pixels, region.boundary_pixels
    hole_count = len(hole)
    has_source = warped_variances[hole_count:] < np.inf
    has_known_source = warped_variances[hole_count:] == 0
    # A static boundary is compared with known source pixels only, if there are any.
    is_reliable = has_source
    if has_known_source.any():
        is_reliable = np.where(follows_flow[hole_count:], has_source, has_known_source)

    squared_residuals = np.square(residuals[is_reliable]).mean(axis=1, keepdims=True)
    mean_squares = interpolate_membrane(squared_residuals, boundary[is_reliable], hole, VARIANCE_BLUR_LEVEL)
    warp_variances = mean_squares[:, 0] + MIN_WARP_VARIANCE

    local_correction = interpolate_membrane(residuals[has_source], boundary[has_source], hole)
    if (is_reliable != has_source).any():
        # Where the source of the boundary is a fill, the residual is that fill's error. Accurate pixels do not have it.
        total_variances = warped_variances[:hole_count] + warp_variances + VARIANCE_EPSILON
        confidence = (warp_variances + VARIANCE_EPSILON) / total_variances * ~follows_flow[:hole_count]
        reliable_correction = interpolate_membrane(residuals[is_reliable], boundary[is_reliable], hole)
        local_correction += confidence[:, None] * (reliable_correction - local_correction)
    median_residual = np.median(residuals[is_reliable], axis=0) if has_source.any() else 0
    return median_residual + region.local_correction_weights * (local_correction - median_residual), warp_variances


def _apply_dissolve(variances: np.ndarray, spatial_fill_variance: np.ndarray, angle: float) -> np.ndarray:
    """Increase the nonzero `variances` for a scene change by `angle` radians.

    A small angle has little effect, but after a complete dissolve they are far above `spatial_fill_variance`.
    """
    base_variances = variances + DISSOLVE_INITIAL_VARIANCE_FRACTION * spatial_fill_variance * (variances > 0)
    increased_variances = variances + base_variances * math.expm1(DISSOLVE_VARIANCE_GROWTH_RATE * angle)
    return np.asarray(np.maximum(variances, np.minimum(increased_variances, MAX_DISSOLVE_VARIANCE)))


def fuse_estimates(estimates: Sequence[np.ndarray], prior_weights: Sequence[np.ndarray | float] = (1, 1)) -> np.ndarray:
    """Return the inverse-variance weighted mean of two `estimates`, with the lower of their variances.

    Each weight is multiplied by its element of `prior_weights`, which is a scalar or N×1.
    """
    min_variances = np.minimum(estimates[0][:, -1:], estimates[1][:, -1:])
    weights = []
    for estimate, prior_weight in zip(estimates, prior_weights, strict=True):
        # The offset leaves an unobserved pixel almost no weight.
        precisions = (1 / estimate[:, -1:] - 1 / UNOBSERVED_VARIANCE).clip(MIN_FUSION_PRECISION)
        weights.append(prior_weight * min_variances * precisions)
    weighted_sum = sum(weight * estimate for weight, estimate in zip(weights, estimates, strict=True))
    result = np.asarray(weighted_sum / sum(weights))
    result[:, -1:] = min_variances
    return result


def _get_true_coordinates(mask: np.ndarray) -> np.ndarray:
    """Return the N×2 int32 rows and columns of the true pixels of a 2-D `mask`, as a C-contiguous array."""
    return np.stack(np.divmod(np.flatnonzero(mask), mask.shape[1]), axis=1).astype(np.int32)


def _measure_roughness(values: np.ndarray, known: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the mean squared difference of C×H×W `values` between N×2 `pixels` and `known` ones at `ROUGHNESS_LAG`."""
    square_sums = np.zeros(len(pixels), np.float32)
    known_counts = np.zeros(len(pixels), np.float32)
    center_values = values[:, *pixels.T]
    for offset in ((ROUGHNESS_LAG, 0), (-ROUGHNESS_LAG, 0), (0, ROUGHNESS_LAG), (0, -ROUGHNESS_LAG)):
        rows, columns = (pixels + offset).clip(0, np.subtract(known.shape, 1)).T
        square_sums += known[rows, columns] * np.square(values[:, rows, columns] - center_values).mean(axis=0)
        known_counts += known[rows, columns]
    return square_sums / known_counts.clip(1)
