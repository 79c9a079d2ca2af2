"""One frame of pixels. This module alone defines which values are data, and what range they have."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.dtypes import get_dtype_limits, get_white_level, is_normalized_integer
from inpaintkit.core.palette import Palette
from inpaintkit.core.sentinels import find_nodata_sentinels
from inpaintkit.core.tiling import get_row_strips
from inpaintkit.core.value_domain import ValueDomain
from inpaintkit.ops.arithmetic import divide_ceil

COLOR_CHANNEL_COUNTS = {"gray": 1, "RGB": 3, "CMYK": 4, "Lab": 3}
SAMPLE_PIXEL_COUNT = 16384  # From the whole frame, and at most as many again from each side of its holes.
FLAT_COLOR_LAG = 16  # A flat color repeats at this distance in pixels, which an enlarged photograph does not.
MAX_LOW_COUNT = 3  # Upper limit of the 90th percentile of a low-count image.
ALL_PIXELS = np.s_[:, :]

PixelIndex = Any  # Rows and columns: two slices, or two integer arrays.


@dataclass(frozen=True)
class RasterInfo:
    """What is known about a raster without reading its pixels. The fields are those of `Raster`."""

    shape: tuple[int, int]
    dtype: np.dtype
    channel_count: int
    color_model: str = "gray"
    has_alpha: bool = False
    is_premultiplied: bool = False
    nodata: float | None = None
    is_scientific: bool = False
    has_palette: bool = False
    domain: ValueDomain = field(default_factory=ValueDomain)

    @property
    def band_count(self) -> int:
        """The number of channels other than alpha."""
        return self.channel_count - self.has_alpha

    @property
    def has_scientific_tags(self) -> bool:
        """Whether the file is marked as scientific data, or declares a nodata value."""
        return self.is_scientific or self.nodata is not None

    @property
    def channel_layout(self) -> str:
        """A description of the channels, such as "RGB with alpha"."""
        layout = self.color_model
        if self.is_premultiplied:
            layout += " with premultiplied alpha"
        elif self.has_alpha:
            layout += " with alpha"
        extra_band_count = self.band_count - COLOR_CHANNEL_COUNTS[self.color_model]
        if extra_band_count:
            layout += f" and {extra_band_count} more {'channels' if extra_band_count > 1 else 'channel'}"
        return layout

    @property
    def pixel_format(self) -> str:
        """The size, dtype and channel layout, as text. Frames with equal formats can be compared or stacked."""
        return f"{self.shape[1]}×{self.shape[0]} {self.dtype.name} {self.channel_layout}"


class RasterSource(Protocol):
    """A frame that is read one window at a time: a `Raster`, a raster in a file, or a video frame."""

    @property
    def info(self) -> RasterInfo:
        """The size and pixel format."""

    def read_window(self, box: Box) -> "Raster":
        """Return the pixels in `box`, with `origin` at its top-left corner."""


@dataclass(frozen=True, eq=False)
class Raster:
    """One frame. A stack of frames is a list of these.

    Every array is 3-D. A mask is H×W×1 if it applies to complete pixels, and H×W×C if to single values. An H×W array
    that is passed to the constructor gains the channel axis.
    """

    pixels: np.ndarray  # H×W×C, with any palette applied.
    hole: np.ndarray = field(default_factory=lambda: np.broadcast_to(False, (1, 1, 1)))  # The values to fill.
    _: KW_ONLY
    valid: np.ndarray | None = None  # A mask band: false where there is no data.
    soft_mask: np.ndarray | None = None  # uint8 coverage of `hole`, if the fill is to be feathered.
    palette: Palette | None = None  # The same pixels in indexed form.
    origin: tuple[int, int] = (0, 0)  # The row and column of the first pixel, if this is a window of a larger frame.
    color_model: str = "gray"  # A key of COLOR_CHANNEL_COUNTS. Any further channels are alpha or data bands.
    has_alpha: bool = False  # The last channel is opacity.
    is_premultiplied: bool = False
    nodata: float | None = None  # With a palette, this is an index.
    is_scientific: bool = False  # The file has geospatial, astronomy or microscopy tags.
    domain: ValueDomain = field(default_factory=ValueDomain)  # What the file declares about the values.

    def __post_init__(self) -> None:
        for name in ("pixels", "hole", "valid", "soft_mask"):
            array = getattr(self, name)
            if array is not None and array.ndim == 2:
                object.__setattr__(self, name, array[..., None])
        if self.hole.shape[:2] != self.shape and not self._has_hole_mask:
            object.__setattr__(self, "hole", np.broadcast_to(False, (*self.shape, 1)))

    @classmethod
    def from_image(cls, pixels: np.ndarray, **fields: Any) -> "Raster":
        """Return a raster whose 1 to 4 channels are gray, gray with alpha, RGB or RGBA, unless `fields` differ."""
        channel_count = np.atleast_3d(pixels).shape[2]
        defaults: dict[str, Any] = {
            "color_model": "RGB" if channel_count in (3, 4) else "gray",
            "has_alpha": channel_count in (2, 4),
        }
        return cls(pixels, **defaults | fields)

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width."""
        return self.pixels.shape[:2]

    @property
    def box(self) -> Box:
        """The extent in the coordinates of the complete frame."""
        return Box.from_shape(self.shape).translate(*self.origin)

    @property
    def channel_count(self) -> int:
        """The number of channels, with alpha."""
        return self.pixels.shape[2]

    @property
    def band_count(self) -> int:
        """The number of channels other than alpha."""
        return self.channel_count - self.has_alpha

    @property
    def dtype(self) -> np.dtype:
        """The type of the pixel values."""
        return self.pixels.dtype

    @property
    def has_straight_alpha(self) -> bool:
        """Whether there is an alpha channel by which the colors are not yet multiplied."""
        return self.has_alpha and not self.is_premultiplied

    @property
    def info(self) -> RasterInfo:
        """The size and pixel format."""
        return RasterInfo(
            self.shape,
            self.dtype,
            self.channel_count,
            self.color_model,
            self.has_alpha,
            self.is_premultiplied,
            self.nodata,
            self.is_scientific,
            has_palette=self.palette is not None,
            domain=self.domain,
        )

    @property
    def _has_hole_mask(self) -> bool:
        """False for the default `hole`, one broadcast value, which lets callers skip a pass over the frame."""
        return any(self.hole.strides) or bool(self.hole[:1, :1].any())

    # Derived rasters.

    def read_window(self, box: Box) -> "Raster":
        """Return the pixels in `box`, which is relative to this raster. The arrays are views."""
        slices = box.slices
        return replace(
            self,
            pixels=self.pixels[slices],
            hole=self.hole[slices],
            valid=None if self.valid is None else self.valid[slices],
            soft_mask=None if self.soft_mask is None else self.soft_mask[slices],
            palette=self.palette and Palette(self.palette.colors, self.palette.indices[slices]),
            origin=box.translate(*self.origin).origin,
        )

    def select_bands(self, channels: Sequence[int]) -> "Raster":
        """Return a copy of `channels` as plain bands. Colors that a dropped alpha channel hid remain missing."""
        raster = self.with_palette_nodata_as_mask()
        keeps_alpha = self.has_alpha and self.channel_count - 1 in channels

        def select_channels(mask: np.ndarray) -> np.ndarray:
            return mask if mask.shape[2] == 1 else mask[..., channels]

        valid = None if raster.valid is None else select_channels(raster.valid)
        if self.has_alpha and not keeps_alpha:
            is_visible = self.pixels[..., -1:] != 0
            valid = is_visible if valid is None else valid & is_visible
        return replace(
            raster,
            pixels=self.pixels.take(channels, axis=2),
            hole=select_channels(self.hole),
            valid=valid,
            soft_mask=None,
            palette=None,
            color_model="gray",
            has_alpha=keeps_alpha and len(channels) > 1,
        )

    def to_palette_indices(self) -> "Raster":
        """Return the one-band raster of the indices of a raster that has a palette."""
        assert self.palette
        return replace(self, pixels=self.palette.indices, palette=None, color_model="gray", has_alpha=False)

    def copy_pixels(self) -> "Raster":
        """Return this raster with its own C-contiguous copy of the pixels, which the caller may modify."""
        return replace(self, pixels=np.array(self.pixels, order="C"))

    def with_mask(self, mask: np.ndarray) -> "Raster":
        """Return this raster with its hole set to the nonzero values of a bool or uint8 (soft) `mask`."""
        if mask.dtype == bool:
            return replace(self, hole=mask, soft_mask=None)
        return replace(self, hole=mask.astype(bool), soft_mask=mask)

    def without_hole(self) -> "Raster":
        """Return this raster with nothing to fill, so that the values in its hole count as data."""
        return self.with_mask(np.broadcast_to(False, (*self.shape, 1)))

    def with_valid_hole(self) -> "Raster":
        """Return this raster with its hole marked in `valid`, as it will be once it is filled."""
        return self if self.valid is None else replace(self, valid=self.valid | self.hole)

    def with_palette_nodata_as_mask(self) -> "Raster":
        """Return this raster with a `nodata` index expressed in `valid`, where it no longer depends on the palette."""
        if self.palette is None or self.nodata is None:
            return self
        valid = self.palette.indices[..., None] != self.nodata
        if self.valid is not None:
            valid = valid & self.valid
        return replace(self, valid=valid, nodata=None, is_scientific=True)

    # Which values are data.

    def get_missing_mask(self, index: PixelIndex = ALL_PIXELS) -> np.ndarray:
        """Return, for each value at `index`, whether the file declares it missing: by NaN, nodata or a mask band."""
        return self._merge_masks(self._iter_missing_masks(index), index)

    def get_data_mask(self, index: PixelIndex = ALL_PIXELS) -> np.ndarray:
        """Return, for each value at `index`, whether it is not missing, a sentinel, in the hole, or under alpha 0."""
        is_data = ~self._merge_masks(self._iter_gap_masks(index), index)
        if self.has_alpha:
            is_data[..., :-1] &= self.pixels[index][..., -1:] != 0
        return is_data

    def get_known_mask(self, index: PixelIndex = ALL_PIXELS, exclude_hole: bool = True) -> np.ndarray:
        """Return, for each pixel at `index`, whether no channel is missing, a sentinel or in the hole.

        Pixels with alpha 0 count as known. Without `exclude_hole`, so do those in the hole.
        """
        shape = self.pixels[..., :0][index].shape[:-1]  # With no channels, no values are gathered.
        known = np.ones(shape, bool)
        for gap_mask in self._iter_gap_masks(index, include_hole=exclude_hole):
            for plane in np.moveaxis(gap_mask, -1, 0):
                known &= ~plane
        return known

    def count_hole_values(self) -> int:
        """Return the number of values, not pixels, in the hole."""
        return int(np.count_nonzero(self.hole)) * (self.channel_count // self.hole.shape[2])

    def _iter_missing_masks(self, index: PixelIndex) -> Iterator[np.ndarray]:
        if self.dtype.kind == "f":
            yield ~np.isfinite(self.pixels[index])
        if self.nodata is not None:
            yield self._get_nodata_mask(index)
        if self.valid is not None:
            yield ~self.valid[index]

    def _iter_gap_masks(
        self, index: PixelIndex, include_hole: bool = True, include_sentinels: bool = True
    ) -> Iterator[np.ndarray]:
        yield from self._iter_missing_masks(index)
        if include_hole and self._has_hole_mask:
            yield self.hole[index]
        if include_sentinels:
            for sentinel in self._sentinels:
                yield self.pixels[index] == sentinel

    def _merge_masks(self, masks: Iterator[np.ndarray], index: PixelIndex) -> np.ndarray:
        union = np.zeros(self.pixels[index].shape, bool)
        for mask in masks:
            union |= mask
        return union

    def _get_nodata_mask(self, index: PixelIndex) -> np.ndarray:
        if self.palette:
            return self.palette.indices[index][..., None] == self.nodata
        with np.errstate(over="ignore"):
            is_nodata = self.pixels[index] == self.nodata
        if self.has_alpha:
            is_nodata[..., -1] = False  # Transparent and opaque are never nodata.
        if self._has_pure_colors:
            is_nodata[..., :3] &= is_nodata[..., :1] & is_nodata[..., 1:2] & is_nodata[..., 2:3]
        return is_nodata

    @functools.cached_property
    def _has_pure_colors(self) -> bool:
        """Whether pixels with `nodata` in only some channels are flat colors, such as pure red with nodata 0.

        Where a channel has really dropped out, the other channels keep varying.
        """
        if self.color_model != "RGB" or not is_normalized_integer(self.dtype):
            return False
        repeat_count = 0
        pair_count = 0
        for box in get_row_strips(self.shape):
            colors = self.pixels[box.slices][..., :3]
            red, green, blue = np.moveaxis(colors == self.nodata, -1, 0)
            partial_colors = colors[(red != green) | (green != blue)]
            is_repeat = (partial_colors[FLAT_COLOR_LAG:] == partial_colors[:-FLAT_COLOR_LAG]).all(axis=1)
            repeat_count += int(np.count_nonzero(is_repeat))
            pair_count += len(is_repeat)
        return 2 * repeat_count > pair_count

    @functools.cached_property
    def _sentinels(self) -> list[np.generic]:
        if is_normalized_integer(self.dtype):
            return []
        index = self.sample_coordinates
        is_gap = self._merge_masks(self._iter_gap_masks(index, include_sentinels=False), index)
        return find_nodata_sentinels(self.pixels[index][~is_gap])

    # What range they have.

    @functools.cached_property
    def sample_coordinates(self) -> PixelIndex:
        """The rows and columns of a sample of the whole frame and of the boundary of its hole."""
        height, width = self.shape
        pixel_count = height * width
        flat_indices = [np.arange(0, pixel_count, divide_ceil(pixel_count, SAMPLE_PIXEL_COUNT) | 1)]
        if self._has_hole_mask:
            flat_hole = to_pixel_mask(self.hole).ravel()
            hole_indices = np.flatnonzero(flat_hole)
            for offset in (-width, -1, 1, width):
                neighbors = (hole_indices + offset).clip(0, pixel_count - 1)
                boundary = neighbors[~flat_hole[neighbors]]
                flat_indices.append(boundary[:: len(boundary) // SAMPLE_PIXEL_COUNT + 1])
        return np.divmod(np.concatenate(flat_indices), width)

    @functools.cached_property
    def known_sample(self) -> np.ndarray:
        """C×N: a sample of the known pixels, in which a visible color replaces those under alpha 0."""
        rows, columns = self.sample_coordinates
        known = self.get_known_mask(self.sample_coordinates)
        known_pixels = self.pixels[rows[known], columns[known]]
        if not known_pixels.size:
            known_pixels = self.pixels[self.get_known_mask()]
        sample = np.ascontiguousarray(known_pixels.T)
        if self.has_straight_alpha:
            is_visible = sample[-1] > 0
            sample[:-1, ~is_visible] = sample[:-1, [is_visible.argmax()]] if is_visible.any() else 0
        return sample

    @functools.cached_property
    def value_range(self) -> np.ndarray:
        """2×C: the minimum and maximum of each channel's data, or inf and -inf if it has none. It reads every value."""
        minima = np.full(self.channel_count, np.inf)
        maxima = np.full(self.channel_count, -np.inf)
        lowest, highest = get_dtype_limits(self.dtype)
        for box in get_row_strips(self.pixels.shape):
            pixels = self.pixels[box.slices]
            is_data = self.get_data_mask(box.slices)
            # Reducing over the rows first keeps numpy's inner loop long and contiguous.
            has_data = is_data.any(axis=0).any(axis=0)
            strip_minima = pixels.min(axis=0, where=is_data, initial=highest).min(axis=0)
            strip_maxima = pixels.max(axis=0, where=is_data, initial=lowest).max(axis=0)
            np.minimum(minima, strip_minima, out=minima, where=has_data)
            np.maximum(maxima, strip_maxima, out=maxima, where=has_data)
        return np.array([minima, maxima])

    @functools.cached_property
    def is_low_count(self) -> list[bool]:
        """Whether each channel is shot noise of about one count for each pixel, as in an X-ray image."""
        rows, columns = index = self.sample_coordinates
        left_index = (rows, np.maximum(columns - 1, 0))
        is_pair = self.get_data_mask(index) & self.get_data_mask(left_index)
        channels = zip(self.pixels[index].T, self.pixels[left_index].T, is_pair.T, strict=True)
        return [_is_shot_noise(values[keep].astype(float), neighbors[keep]) for values, neighbors, keep in channels]


def get_value_range(frames: Sequence[Raster]) -> np.ndarray:
    """Return `Raster.value_range` over all `frames`."""
    ranges = np.array([frame.value_range for frame in frames])
    return np.array([ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)])


def get_black_and_white_levels(frames: Sequence[Raster]) -> tuple[float, float]:
    """Return the values that stand for black and for white in `frames`.

    They are the dtype's limits for up to 16 unsigned bits, 0 and 1 if that range holds the data, and otherwise the
    data's own minimum and maximum.
    """
    dtype = frames[0].dtype
    if is_normalized_integer(dtype):
        return 0, get_white_level(dtype)
    minima, maxima = get_value_range(frames)[:, : frames[0].band_count]
    minimum = float(minima.min())
    maximum = float(maxima.max())
    if minimum >= 0 and maximum <= 1:
        return 0, 1
    return minimum, maximum if maximum > minimum else minimum + abs(minimum)


def to_pixel_mask(mask: np.ndarray) -> np.ndarray:
    """Return the H×W maximum over the channels of an H×W×C `mask`. An H×W mask is returned as it is."""
    return mask if mask.ndim == 2 else functools.reduce(np.maximum, np.moveaxis(mask, -1, 0))


def _is_shot_noise(values: np.ndarray, neighbors: np.ndarray) -> bool:
    if not values.size or values.min() != 0:
        return False
    is_uncorrelated = np.square(values - neighbors).mean() > values.mean()
    return bool(is_uncorrelated and np.percentile(values, 90) <= MAX_LOW_COUNT)
