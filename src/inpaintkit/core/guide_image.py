"""The `guide`: a rough image, of any size, of what the holes should show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from inpaintkit.core.box import Box
from inpaintkit.core.color_conversion import convert_to_match
from inpaintkit.core.dtypes import get_white_level, is_normalized_integer
from inpaintkit.core.normalization import Normalization
from inpaintkit.core.raster import Raster, get_black_and_white_levels
from inpaintkit.errors import InputError
from inpaintkit.ops.arithmetic import divide_ceil

LANCZOS_RADIUS = 3


@dataclass(frozen=True)
class GuideImage:
    """A guide that is resized to the frames being filled, and converted only where it is read."""

    raster: Raster
    frames: Sequence[Raster]  # The frames being filled.
    channels: tuple[int, ...]  # The channels of `frames` that are being filled.
    origin: tuple[int, int] = (0, 0)  # The position in the frame that the boxes of `read_window` are relative to.
    wrap: str = ""  # The axes along which the guide repeats.

    @classmethod
    def from_raster(cls, guide: Raster, frames: Sequence[Raster]) -> "GuideImage":
        """Return the guide for all channels of `frames`, or raise `InputError` if its colors cannot be converted."""
        frame = frames[0]
        if guide.band_count != frame.band_count and {guide.band_count, frame.band_count} != {1, 3}:
            raise InputError(
                f"the guide has {guide.band_count} channels of color but the image has {frame.band_count}; convert it"
            )
        if guide.band_count == frame.band_count == 3 and (guide.color_model == "Lab") != (frame.color_model == "Lab"):
            raise InputError(
                f"the guide is {guide.color_model} but the image is {frame.color_model}; convert the guide"
            )
        return cls(guide, frames, tuple(range(frame.channel_count)))

    @property
    def pixel_size(self) -> float:
        """The size of one pixel of the guide, in pixels of the frame."""
        return math.sqrt(math.prod(self.frames[0].shape) / math.prod(self.raster.shape))

    def read_window(self, box: Box, normalization: Normalization, reduction: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the C×H×W values over `box` of the frame, `reduction` times smaller, and their opacity in 0..1."""
        height = divide_ceil(box.shape[0], reduction)
        width = divide_ceil(box.shape[1], reduction)
        box = Box(0, 0, reduction * height, reduction * width).translate(*box.origin)
        rows, top, bottom = self._get_source_interval(box, axis=0)
        columns, left, right = self._get_source_interval(box, axis=1)
        index = np.ix_(rows, columns)
        known = self.raster.get_known_mask(index)
        colors = np.where(known[..., None], self.raster.pixels[index], 0).astype(np.float32)
        opacity = known.astype(np.float32)
        if self.raster.has_alpha:
            opacity = (colors[..., -1] / get_white_level(self.raster.dtype)).clip(0, 1)
            colors = colors[..., :-1]
            if self.raster.is_premultiplied:
                colors /= np.maximum(opacity, 1e-6)[..., None]

        def resize_plane(plane: np.ndarray) -> np.ndarray:
            image = Image.fromarray(plane.astype(np.float32, copy=False))
            return np.asarray(image.resize((width, height), Image.Resampling.LANCZOS, (left, top, right, bottom)))

        values = normalization.normalize(self._convert_colors(colors)[..., self.channels], known)
        coverage = resize_plane(opacity)
        premultiplied = np.stack([resize_plane(plane * opacity) for plane in values])
        return premultiplied / np.maximum(coverage, 0.01), coverage.clip(0, 1)

    def _get_source_interval(self, box: Box, axis: int) -> tuple[np.ndarray, float, float]:
        """Return the guide's rows or columns that resampling `box` needs, and the box's start and stop among them."""
        length = self.raster.shape[axis]
        scale = length / self.frames[0].shape[axis]
        start = (box[axis] + self.origin[axis]) * scale
        stop = (box[axis + 2] + self.origin[axis]) * scale
        radius = math.ceil(LANCZOS_RADIUS * max(scale, 1))
        lines = np.arange(math.floor(start) - radius, math.ceil(stop) + radius)
        indices = lines % length if "yx"[axis] in self.wrap else lines.clip(0, length - 1)
        return indices, start - lines[0], stop - lines[0]

    def _convert_colors(self, colors: np.ndarray) -> np.ndarray:
        """Return H×W×C `colors` in the frame's channels and units. Black stays black, and white stays white."""
        frame = self.frames[0]
        dtype = self.raster.dtype
        white_level = get_white_level(dtype)
        if dtype.kind == "f":
            needs_rescaling = is_normalized_integer(frame.dtype) and get_black_and_white_levels([self.raster]) == (0, 1)
        else:
            needs_rescaling = dtype != frame.dtype and is_normalized_integer(dtype)
        target_levels = get_black_and_white_levels(self.frames) if needs_rescaling else (0, white_level)
        colors = convert_to_match(colors, frame.band_count, white_level, target_levels)
        if not frame.has_alpha:
            return colors
        return np.dstack([colors, np.full_like(colors[..., :1], get_white_level(frame.dtype))])
