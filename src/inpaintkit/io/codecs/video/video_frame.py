"""A decoded frame as a raster.

A frame is filled in its native color space, such as YUV, so that the samples outside the holes do not change.
"""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.dtypes import MIN_OPAQUE_FRACTION
from inpaintkit.core.raster import Raster, RasterInfo, to_pixel_mask
from inpaintkit.io.image_file import Page
from inpaintkit.io.orientation import Orientation

PLANAR_FORMAT_PATTERN = re.compile(r"(gray|gbra?p|yuv[aj]?4\d\dp)(\d+le)?")
# The J:a:b notation for each pair of vertical and horizontal chroma subsampling factors.
CHROMA_SUBSAMPLING_NAMES = {(1, 1): "444", (1, 2): "422", (2, 2): "420", (2, 1): "440", (1, 4): "411", (4, 4): "410"}
CHROMA_PLANE_INDICES = (1, 2)


class Plane(NamedTuple):
    """One channel of a frame, in display orientation."""

    samples: np.ndarray  # A view of the frame's memory.
    row_indices: np.ndarray  # For each row of pixels, its row in `samples`.
    column_indices: np.ndarray  # For each column of pixels, its column in `samples`.


def has_alpha(pixel_format: Any) -> bool:
    """Return whether the PyAV `pixel_format` has an alpha component."""
    return any(component.is_alpha for component in pixel_format.components)


def get_bit_depth(pixel_format: Any) -> int:
    """Return the number of bits of the deepest component of `pixel_format`, but at least 8."""
    return max(8, *(int(component.bits) for component in pixel_format.components))


def get_chroma_subsampling(pixel_format: Any) -> tuple[int, int]:
    """Return the numbers of pixel rows and of pixel columns per chroma sample in `pixel_format`."""
    return 4 // pixel_format.chroma_height(4), 4 // pixel_format.chroma_width(4)


def get_planar_format_name(pixel_format: Any) -> str:
    """Return the name of a format with one plane per channel that represents the same values as `pixel_format`."""
    if PLANAR_FORMAT_PATTERN.fullmatch(pixel_format.name):
        return str(pixel_format.name)
    depth_suffix = _get_depth_suffix(get_bit_depth(pixel_format))
    component_count = len(pixel_format.components)
    if component_count == 1 and not pixel_format.has_palette:
        return f"gray{depth_suffix}"
    alpha_letter = "a" if has_alpha(pixel_format) else ""
    if pixel_format.is_rgb or component_count < 3:
        return f"gbr{alpha_letter}p{depth_suffix}"
    subsampling_name = CHROMA_SUBSAMPLING_NAMES[get_chroma_subsampling(pixel_format)]
    return f"yuv{alpha_letter}{subsampling_name}p{depth_suffix}"


def _get_depth_suffix(bit_depth: int) -> str:
    """Return the suffix in the name of a little-endian planar format with at least `bit_depth` bits."""
    if bit_depth == 8:
        return ""
    return f"{bit_depth}le" if bit_depth in (10, 12) else "16le"


def get_plane_arrays(av_frame: Any) -> list[np.ndarray]:
    """Return a 2-D view of each plane of the planar PyAV frame `av_frame`, without the row padding."""
    dtype = np.uint8 if get_bit_depth(av_frame.format) == 8 else np.dtype("<u2")
    return [np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] for plane in av_frame.planes]


class VideoFrame:
    """One frame, addressed in display orientation. Samples of more than 8 bits are scaled to 16 bits."""

    def __init__(self, decoded_frame: Any, orientation: Orientation) -> None:
        format_name = get_planar_format_name(decoded_frame.format)
        if format_name != decoded_frame.format.name:
            decoded_frame = decoded_frame.reformat(format=format_name)
        self.av_frame = decoded_frame  # Planar, in the stored orientation.
        self._orientation = orientation
        self._bit_shift = -get_bit_depth(decoded_frame.format) % 8
        stored_shape = decoded_frame.height, decoded_frame.width
        self.shape = stored_shape[::-1] if orientation.swaps_axes else stored_shape

    @property
    def info(self) -> RasterInfo:
        """The size and pixel format of the rasters that `read_window` returns."""
        return replace(self.read_window(Box(0, 0, 1, 1)).info, shape=self.shape)

    def read_window(self, box: Box) -> Raster:
        """Return the pixels in `box`, with one channel per plane. Subsampled chroma is replicated."""
        rows, columns = box.slices
        channels = [
            plane.samples[plane.row_indices[rows]].take(plane.column_indices[columns], axis=1)
            for plane in self._get_planes()
        ]
        pixels = np.stack(channels, axis=2)
        pixels <<= self._bit_shift
        color_model = "RGB" if len(channels) > 1 else "gray"
        return Raster(pixels, color_model=color_model, has_alpha=has_alpha(self.av_frame.format), origin=box.origin)

    def convert_mask(self, hole: np.ndarray) -> np.ndarray:
        """Convert the pixel mask `hole` to a mask of the values that `read_window` returns.

        A chroma sample is masked if any of its pixels is. The result is H×W if that masks no further pixel,
        and H×W×C otherwise.
        """
        hole = to_pixel_mask(hole)
        planes = self._get_planes()
        subsampling = get_chroma_subsampling(self.av_frame.format)
        if subsampling == (1, 1) or not hole.any():
            return hole
        box = Box.from_mask(hole).expand(max(subsampling), hole.shape)
        luma_mask = hole[box.slices]
        chroma_mask = _expand_to_sample_blocks(luma_mask, box, planes[CHROMA_PLANE_INDICES[0]])
        if np.array_equal(chroma_mask, luma_mask):
            return hole
        yuva_masks = [luma_mask, chroma_mask, chroma_mask, luma_mask]
        channel_mask = np.zeros((*hole.shape, len(planes)), hole.dtype)
        channel_mask[box.slices] = np.dstack(yuva_masks[: len(planes)])
        return channel_mask

    def paste_window(self, box: Box, pixels: np.ndarray, hole: np.ndarray) -> None:
        """Copy the values of the H×W×C window `pixels` into `box`, where the H×W or H×W×C mask `hole` is set.

        A subsampled chroma sample receives the mean of its masked pixels.
        """
        self.av_frame.make_writable()
        channel_mask = np.broadcast_to(np.atleast_3d(hole), pixels.shape)
        max_sample = np.iinfo(pixels.dtype).max >> self._bit_shift
        for channel, plane in enumerate(self._get_planes()):
            y, x = np.nonzero(channel_mask[..., channel])
            rows = plane.row_indices[y + box.top]
            columns = plane.column_indices[x + box.left]
            values = pixels[y, x, channel] / (1 << self._bit_shift)
            is_subsampled = plane.samples.shape != self.shape
            if is_subsampled and len(y):
                sample_ids = (rows - rows[0]) * (columns.max() + 1) + columns
                values = np.bincount(sample_ids, values)[sample_ids] / np.bincount(sample_ids)[sample_ids]
            plane.samples[rows, columns] = np.rint(values).clip(max=max_sample)

    @property
    def page(self) -> Page:
        """The frame in RGB or RGBA, as a viewer displays it. Not cached, because many frames are buffered."""
        av_frame = self.av_frame
        if get_bit_depth(av_frame.format) == 8:
            format_name = "rgba" if has_alpha(av_frame.format) else "rgb24"
        else:
            format_name = "rgba64le" if has_alpha(av_frame.format) else "rgb48le"
        pixels = self._orientation.orient_array(av_frame.reformat(format=format_name, threads=1).to_ndarray())
        duration_ms = None
        if av_frame.duration and av_frame.time_base:
            duration_ms = 1000 * float(av_frame.duration * av_frame.time_base)
        return Page.from_pixels(np.ascontiguousarray(pixels), duration_ms=duration_ms)

    @property
    def is_transparent(self) -> bool:
        """Whether the alpha of any pixel is below `MIN_OPAQUE_FRACTION` of its range."""
        pixel_format = self.av_frame.format
        if not has_alpha(pixel_format):
            return False
        alpha = get_plane_arrays(self.av_frame)[-1]
        max_sample = 2 ** get_bit_depth(pixel_format) - 1
        return bool(alpha.min() < MIN_OPAQUE_FRACTION * max_sample)

    def cast_pixel_format(self, format_name: str) -> Any:
        """Return a PyAV frame with the same samples in `format_name`, which must have the same memory layout."""
        # Reformatting copies the tags and flags, some of which PyAV cannot set.
        result = self.av_frame.reformat(format=format_name)
        for target_samples, source_samples in zip(
            get_plane_arrays(result), get_plane_arrays(self.av_frame), strict=True
        ):
            target_samples[:] = source_samples
        result.color_range = self.av_frame.color_range
        return result

    def _get_planes(self) -> list[Plane]:
        av_frame = self.av_frame
        orientation = self._orientation
        planes = []
        for index, samples in enumerate(get_plane_arrays(av_frame)):
            is_chroma = index in CHROMA_PLANE_INDICES
            row_factor, column_factor = get_chroma_subsampling(av_frame.format) if is_chroma else (1, 1)
            row_indices = np.arange(av_frame.height) // row_factor
            column_indices = np.arange(av_frame.width) // column_factor
            if orientation.swaps_axes:
                row_indices, column_indices = column_indices, row_indices
            if orientation.row_stride < 0:
                row_indices = _mirror_indices(row_indices)
            if orientation.column_stride < 0:
                column_indices = _mirror_indices(column_indices)
            planes.append(Plane(orientation.orient_array(samples), row_indices, column_indices))
        return planes


def _mirror_indices(sample_indices: np.ndarray) -> np.ndarray:
    """Return the pixel-to-sample map `sample_indices` for an axis whose pixels and samples are both reversed."""
    return sample_indices[-1] - sample_indices[::-1]


def _expand_to_sample_blocks(mask: np.ndarray, box: Box, plane: Plane) -> np.ndarray:
    """Return `mask`, which covers `box`, extended to all pixels that use the same sample of `plane` as a masked one."""
    rows, columns = box.slices
    for axis, sample_indices in enumerate((plane.row_indices[rows], plane.column_indices[columns])):
        block_starts = np.flatnonzero(np.diff(sample_indices, prepend=-1))
        mask = np.maximum.reduceat(mask, block_starts, axis).take(sample_indices - sample_indices[0], axis)
    return mask
