"""Fill video by bidirectional flow propagation between keyframes. Only keyframes are inpainted spatially.

The first frame of each chunk is a keyframe. A forward sweep brings it estimates from earlier frames, and a backward
sweep through its chunk brings those from later frames; pixels that remain uncertain are inpainted from the frame
itself. Each other frame is a blend of the sweeps from the keyframes on either side. A keyframe that starts a batch
depends on only one earlier chunk, so batches can be filled independently.

An estimate is N×(C+1) float32: for each hole pixel of a frame, its normalized channels and then their error variance.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Canvas, Crop
from inpaintkit.core.filled_window import FilledWindow
from inpaintkit.core.normalization import Normalization
from inpaintkit.core.raster import Raster
from inpaintkit.engine.options import FillOptions
from inpaintkit.engine.postprocess import finalize_window
from inpaintkit.engine.single_frame import fill_single_frame
from inpaintkit.engine.temporal.chunks import NEIGHBOR_FRAMES_METHOD, FrameChunk, try_fill_single_frame
from inpaintkit.engine.temporal.flow_propagation import (
    UNOBSERVED_VARIANCE,
    PropagationFrame,
    estimate_sweep_flows,
    fuse_estimates,
    propagate_estimate,
)
from inpaintkit.engine.temporal.letterbox import find_letterbox_partitions
from inpaintkit.errors import NoDataError
from inpaintkit.runtime.threads import map_in_threads

FORWARD = 1
BACKWARD = -1
MAX_OBSERVED_VARIANCE = 0.5 * UNOBSERVED_VARIANCE  # An estimate with more variance has not been observed.
# A keyframe inpaints the pixels whose variance is above this multiple of the variance of a spatial fill.
MAX_KEYFRAME_VARIANCE_RATIO = 1.0
INPAINTED_VARIANCE_RATIO = 0.3  # Those pixels then have this multiple.
MIN_UNOBSERVED_FRACTION = 0.1  # Between keyframes, a smaller fraction of the hole is not worth a spatial fill.
FADE_LENGTH_DIVISOR = 4  # Fills fade into those beyond a keyframe over a chunk's length divided by this.
SMOOTH_FILL_WEIGHT = 0.3  # The weight of a membrane fill, which takes over as the variance grows.


class Keyframe(NamedTuple):
    """A keyframe's estimate, from which the backward sweep through the preceding chunk starts."""

    estimate: np.ndarray
    normalization: Normalization


def fill_by_flow_propagation(chunks: Iterable[FrameChunk], options: FillOptions) -> Iterator[FilledWindow | None]:
    """Yield the fill of each target frame of `chunks`, or None if it has no hole or cannot be filled."""
    previous = None
    for chunk in chunks:
        current = _ChunkPropagator(chunk, options)
        if chunk.target_indices or previous:
            keyframe = current.create_first_keyframe(previous)
            if previous and previous.chunk.target_indices:
                yield from previous.fill_target_frames(keyframe)
        previous = current
    if previous and previous.chunk.target_indices:
        yield from previous.fill_target_frames(previous.create_last_keyframe())


class _ChunkPropagator:
    """One chunk with its optical flow and its sweeps. Its last frame is the first frame of the next chunk."""

    def __init__(self, chunk: FrameChunk, options: FillOptions) -> None:
        self.chunk = chunk
        self.options = options
        self.normalization = Normalization.from_levels(chunk.frames)
        panes = find_letterbox_partitions(chunk.frames, self.normalization)

        def prepare_frame(index: int) -> PropagationFrame:
            return PropagationFrame(chunk.frames[index], self.normalization, panes[index])

        self.frames: list[PropagationFrame] = list(
            map_in_threads(prepare_frame, range(len(chunk.frames)), options.thread_count)
        )
        forward_flows, backward_flows = estimate_sweep_flows(self.frames, options.thread_count)
        # For each direction, the flow into each frame from the frame that the sweep visits before it.
        self.flows = {FORWARD: [[], *forward_flows], BACKWARD: [*backward_flows[::-1], []]}
        self.forward_estimates: list[np.ndarray] = []
        self.unseeded_estimates: dict[int, deque[np.ndarray]] = {}  # The last steps of each unseeded sweep.
        self.spatial_method_counts: dict[int, Counter[str]] = {}

    def create_first_keyframe(self, previous: "_ChunkPropagator | None") -> Keyframe:
        """Make the first frame a keyframe, and sweep forward from it."""
        if previous is None:
            from_earlier = self.frames[0].create_initial_estimate()
        else:
            arrival = previous.sweep_unseeded(FORWARD) if self.chunk.starts_batch else previous.forward_estimates[-1]
            from_earlier = self._convert_estimate(arrival, previous.normalization)
        forward_seed, keyframe = self._create_keyframe(0, from_earlier, self.sweep_unseeded(BACKWARD))
        if previous is None:
            self.unseeded_estimates.clear()  # There is no earlier frame to fade into.
        if self.chunk.target_indices:
            self.forward_estimates = list(self._iter_sweep(FORWARD, forward_seed))
        return keyframe

    def create_last_keyframe(self) -> Keyframe:
        """Make the last frame of the complete sequence a keyframe."""
        _, keyframe = self._create_keyframe(
            len(self.frames) - 1, self.forward_estimates[-1], self.frames[-1].create_initial_estimate()
        )
        return keyframe

    def sweep_unseeded(self, direction: int) -> np.ndarray:
        """Return the estimate at the end of a sweep that starts with no observation."""
        start_frame = self.frames[0 if direction == FORWARD else -1]
        fade_length = len(self.frames) // FADE_LENGTH_DIVISOR + 1
        self.unseeded_estimates[direction] = deque(
            self._iter_sweep(direction, start_frame.create_initial_estimate()), fade_length
        )
        return self.unseeded_estimates[direction][-1]

    def fill_target_frames(self, next_keyframe: Keyframe) -> Iterator[FilledWindow | None]:
        """Sweep backward from `next_keyframe`, and yield the blend of both sweeps for each target frame."""
        backward_seed = self._convert_estimate(next_keyframe.estimate, next_keyframe.normalization)
        backward_estimates = list(self._iter_sweep(BACKWARD, backward_seed))[::-1]
        self._inpaint_unobserved_frames(backward_estimates)

        def fill_frame(index: int) -> FilledWindow | None:
            return self._create_window(index, self._blend_frame(index, backward_estimates[index]))

        return map_in_threads(fill_frame, self.chunk.target_indices, self.options.thread_count)

    def _create_keyframe(
        self, index: int, from_earlier: np.ndarray, from_later: np.ndarray
    ) -> tuple[np.ndarray, Keyframe]:
        """Return the seeds of the forward and the backward sweep, inpainted where both estimates are uncertain."""
        frame = self.frames[index]
        fused = fuse_estimates([from_earlier, from_later])
        max_variance = np.minimum(MAX_KEYFRAME_VARIANCE_RATIO * frame.spatial_fill_variance, MAX_OBSERVED_VARIANCE)
        inpainted = self._inpaint_pixels(index, fused, fused[:, -1] > max_variance)
        # Where the frames on each side will favor one sweep, both must start alike, or the fill would jump.
        common_weight = _get_uncertainty_fraction(frame, fused[:, -1])
        forward_seed = (1 - common_weight) * from_earlier + common_weight * inpainted
        backward_seed = (1 - common_weight) * from_later + common_weight * inpainted
        return forward_seed, Keyframe(backward_seed, self.normalization)

    def _inpaint_unobserved_frames(self, backward_estimates: list[np.ndarray]) -> None:
        """Inpaint what neither sweep reaches, such as a short shot between two cuts, and propagate that forward."""
        for index in range(1, len(self.frames) - 1):
            forward = self.forward_estimates[index]
            backward = backward_estimates[index]
            is_unobserved = np.minimum(forward[:, -1], backward[:, -1]) > MAX_OBSERVED_VARIANCE
            if np.count_nonzero(is_unobserved) > MIN_UNOBSERVED_FRACTION * len(is_unobserved):
                inpainted = self._inpaint_pixels(index, fuse_estimates([forward, backward]), is_unobserved)
                self.forward_estimates[index] = np.where(is_unobserved[:, None], inpainted, forward)
                self._update_forward_sweep(index)

    def _blend_frame(self, index: int, backward_estimate: np.ndarray) -> np.ndarray:
        frame = self.frames[index]
        position = (index + 0.5) / len(self.frames)
        estimates = {FORWARD: self.forward_estimates[index], BACKWARD: backward_estimate}
        blended = _blend_sweeps(frame, position, estimates)
        # The frames beyond a keyframe know only what an unseeded sweep brought them, so anything else fades in.
        for direction, unseeded in self.unseeded_estimates.items():
            distance = index if direction == BACKWARD else len(self.frames) - 1 - index
            if distance < len(unseeded):
                limited = _blend_sweeps(frame, position, estimates | {direction: unseeded[-1 - distance]})
                weight = (1 - (distance + 0.5) / len(unseeded)) * (limited[:, -1:] < MAX_OBSERVED_VARIANCE)
                blended += weight * (limited - blended)
        return blended

    def _propagate_into(self, index: int, direction: int, estimate: np.ndarray) -> np.ndarray:
        source = self.frames[index - direction]
        return propagate_estimate(self.frames[index], self.flows[direction][index], source, estimate)

    def _iter_sweep(self, direction: int, estimate: np.ndarray) -> Iterator[np.ndarray]:
        yield estimate
        for index in range(len(self.frames))[::direction][1:]:
            estimate = self._propagate_into(index, direction, estimate)
            yield estimate

    def _update_forward_sweep(self, changed_index: int) -> None:
        """Propagate a changed estimate forward until it makes no difference."""
        estimates = self.forward_estimates
        for index in range(changed_index + 1, len(estimates)):
            old_estimate = estimates[index]
            estimates[index] = self._propagate_into(index, FORWARD, estimates[index - 1])
            if np.array_equal(old_estimate, estimates[index]):
                return

    def _convert_estimate(self, estimate: np.ndarray, normalization: Normalization) -> np.ndarray:
        """Convert `estimate` from another chunk's `normalization` to this chunk's."""
        scale = normalization.scale[0] / self.normalization.scale[0]
        offset = (normalization.offset - self.normalization.offset) / self.normalization.scale
        return np.column_stack([estimate[:, :-1] * scale + offset, estimate[:, -1]]).astype(np.float32)

    def _inpaint_pixels(self, index: int, estimate: np.ndarray, is_selected: np.ndarray) -> np.ndarray:
        """Return `estimate` with its selected rows inpainted from the frame and from its other rows."""
        if not is_selected.any():
            return estimate
        frame = self.frames[index]
        hole = np.zeros_like(frame.hole)
        hole.ravel()[frame.hole_indices[is_selected]] = True
        raster = replace(frame.raster.with_mask(frame.hole), palette=None)
        if not is_selected.all():
            raster = self._write_estimate(raster, frame, estimate)
        raster = raster.with_mask(hole)

        result = estimate.copy()
        self.spatial_method_counts[index] = Counter()
        for pane in frame.partitions:
            pane_hole = hole[pane.slices]
            rows = frame.get_estimate_rows(np.argwhere(pane_hole) + pane.origin)
            is_single_line = min(pane.shape) == 1 < min(hole.shape)  # The edge of a letterbox bar has no texture.
            if is_single_line:
                result[rows, :-1] = frame.create_initial_estimate()[rows, :-1]
            elif len(rows):
                try:
                    window = fill_single_frame(raster.read_window(pane), self.options)
                except NoDataError:
                    continue
                pixels = window.raster.pixels[pane_hole][None]
                result[rows, :-1] = self.normalization.normalize(pixels, np.ones((1, len(rows)), bool))[:, 0].T
                self.spatial_method_counts[index] += window.method_counts
            result[rows, -1] = INPAINTED_VARIANCE_RATIO * frame.spatial_fill_variance[rows].clip(
                max=MAX_OBSERVED_VARIANCE
            )
        return result

    def _write_estimate(self, raster: Raster, frame: PropagationFrame, estimate: np.ndarray) -> Raster:
        """Return a copy of `raster` with `estimate` in its hole."""
        filled = raster.copy_pixels().with_valid_hole()
        box = Box.from_mask(frame.hole)
        hole = frame.hole[box.slices]
        values = np.zeros((raster.channel_count, *box.shape), np.float32)
        values[:, hole] = estimate[:, :-1].T
        canvas = Canvas(filled, "picture", self.normalization)
        canvas.references += self.chunk.frames  # The estimate may take any value that the chunk shows.
        canvas.write(Crop(box, values, np.zeros_like(hole), hole), values)
        return filled

    def _create_window(self, index: int, estimate: np.ndarray) -> FilledWindow | None:
        raster = self.chunk.frames[index]
        if not len(estimate):
            return None
        if estimate[:, -1].min() > MAX_OBSERVED_VARIANCE:
            return try_fill_single_frame(raster, self.options)
        spatial_counts = self.spatial_method_counts.get(index, Counter())
        method_counts = +Counter({**spatial_counts, NEIGHBOR_FRAMES_METHOD: len(estimate) - spatial_counts.total()})
        window = FilledWindow(self._write_estimate(raster, self.frames[index], estimate), None, method_counts)
        return finalize_window(window, raster, self.chunk.frames).crop_to_hole()


def _get_uncertainty_fraction(frame: PropagationFrame, variance: np.ndarray) -> np.ndarray:
    """Return N×1 values from 0, for a direct observation, to 1, for `variance` at least that of an inpainted pixel."""
    inpainted_variance = INPAINTED_VARIANCE_RATIO * frame.spatial_fill_variance.clip(max=MAX_OBSERVED_VARIANCE)
    return np.asarray(variance / inpainted_variance).clip(max=1)[:, None]


def _blend_sweeps(frame: PropagationFrame, position: float, estimates: dict[int, np.ndarray]) -> np.ndarray:
    """Fuse the two sweeps at `position`, from 0 to 1, in the chunk.

    Observations are weighted by inverse variance. What two keyframes inpainted is cross-faded.
    """
    forward = estimates[FORWARD]
    backward = estimates[BACKWARD]
    fade_exponent = _get_uncertainty_fraction(frame, np.minimum(forward[:, -1], backward[:, -1]))
    fused = fuse_estimates([forward, backward], [(1 - position) ** fade_exponent, position**fade_exponent])
    smooth = frame.create_initial_estimate()
    smooth[:, -1] = np.maximum(frame.spatial_fill_variance, fused[:, -1] * (fused[:, -1] > MAX_OBSERVED_VARIANCE))
    return fuse_estimates([fused, smooth], [1, SMOOTH_FILL_WEIGHT])
