"""Representations in which cyclic values and raw color mosaics can be filled like any other measurement.

An encoding presents a frame to the engine with other channels, and converts each filled window back.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import replace

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.dtypes import get_dtype_limits
from inpaintkit.core.filled_window import FilledWindow, create_zero_deviation
from inpaintkit.core.masked_frame import MaskedFrame
from inpaintkit.core.raster import Raster, RasterInfo, to_pixel_mask
from inpaintkit.core.sparse_mask import Mask, SparseMask
from inpaintkit.core.tiling import get_grid_tiles, get_sample_tiles
from inpaintkit.core.value_domain import ValueDomain
from inpaintkit.ops.arithmetic import divide_ceil

MASK_TILE_SIZE = 1024
SAMPLE_TILE_SIZE = 64
SAMPLE_TILE_COUNT = 8  # Along each axis.
FLAT_CELL_DEGREES = -1  # The aspect that GIS software gives a cell without a slope.


class FrameEncoding(ABC):
    """A `RasterSource` that shows `frame` in another representation."""

    info: RasterInfo

    def __init__(self, frame: MaskedFrame) -> None:
        self.frame = frame

    @abstractmethod
    def read_window(self, box: Box) -> Raster:
        """Return the encoded pixels in `box`, which is in encoded coordinates."""

    @abstractmethod
    def decode_window(self, window: FilledWindow) -> FilledWindow:
        """Return the fill of `frame` that the encoded `window` stands for."""

    @abstractmethod
    def _read_mask(self, box: Box) -> np.ndarray:
        """Return the encoded mask in `box`."""

    def encode_frame(self) -> MaskedFrame:
        """Return the encoded frame with its encoded mask."""
        mask: Mask
        if isinstance(self.frame.mask, SparseMask):
            mask = SparseMask((*self.info.shape, self._read_mask(Box(0, 0, 1, 1)).shape[2]))
            for box in get_grid_tiles(self.info.shape, MASK_TILE_SIZE):
                mask[box.slices] = self._read_mask(box)
        else:
            mask = np.ascontiguousarray(self._read_mask(Box.from_shape(self.info.shape)))
        return MaskedFrame(self, mask)


class CyclicEncoding(FrameEncoding):
    """Replaces each cyclic band by its cosine and its sine, which are continuous where the angle wraps.

    In an aspect band with flat cells, those are a zero vector, and a third channel is 1 for them and 0 for the others.
    """

    def __init__(self, frame: MaskedFrame) -> None:
        super().__init__(frame)
        info = frame.info
        periods = {band: frame.domain.get_period(band) for band in range(info.band_count)}
        self._periods = {band: period for band, period in periods.items() if period}
        self._starts: dict[int, float] = {}
        self._flat_values: dict[int, float] = {}
        self._infer_conventions()
        # The original channel of each encoded channel, and the first encoded channel of each original one.
        repeat_counts = [
            1 + (channel in self._periods) + (channel in self._flat_values) for channel in range(info.channel_count)
        ]
        self._source_channels = np.repeat(np.arange(info.channel_count), repeat_counts)
        self.first_channels = np.cumsum([0, *repeat_counts[:-1]]).tolist()
        self.info = replace(
            info,
            dtype=np.result_type(info.dtype, np.float32),
            channel_count=len(self._source_channels),
            color_model="gray",
            nodata=None,
            has_palette=False,
            domain=ValueDomain(),
        )

    def read_window(self, box: Box) -> Raster:
        """Return floats, with NaN for what is not data."""
        raster = self.frame.read_window(box)
        pixels = np.where(raster.get_data_mask(), raster.pixels, np.nan).astype(self.info.dtype)
        pixels[raster.hole & ~raster.get_missing_mask()] = 0
        pixels = pixels.take(self._source_channels, axis=2)
        for band, period in self._periods.items():
            channel = self.first_channels[band]
            radians = pixels[..., channel] * (math.tau / period)
            pixels[..., channel] = np.cos(radians)
            pixels[..., channel + 1] = np.sin(radians)
            if band in self._flat_values:
                is_flat = pixels[..., channel + 2] == self._flat_values[band]
                pixels[is_flat, channel : channel + 2] = 0
                pixels[..., channel + 2] = np.where(np.isnan(radians), np.nan, is_flat)
        return Raster(pixels, origin=box.origin, has_alpha=raster.has_alpha, is_scientific=True)

    def decode_window(self, window: FilledWindow) -> FilledWindow:
        """Convert each cosine and sine to an angle in the interval that the frame uses."""
        raster = self.frame.read_window(window.raster.box).copy_pixels()
        hole = window.raster.hole if window.raster.hole.shape[2] == 1 else window.raster.hole[..., self.first_channels]
        values = window.raster.pixels[..., self.first_channels].astype(float)
        deviation = None if window.deviation is None else window.deviation[..., self.first_channels]
        is_integer = raster.dtype.kind != "f"
        for band, period in self._periods.items():
            channels = np.s_[..., self.first_channels[band] : self.first_channels[band] + 2]
            cosine, sine = np.moveaxis(window.raster.pixels[channels].astype(float), -1, 0)
            angle = np.arctan2(sine, cosine) * (period / math.tau)
            values[..., band] = (
                (np.rint(angle) if is_integer else angle) - self._starts[band]
            ) % period + self._starts[band]
            if band in self._flat_values:
                is_flat = window.raster.pixels[..., self.first_channels[band] + 2] > 0.5
                values[is_flat, band] = self._flat_values[band]
            if deviation is not None and window.deviation is not None:
                deviation[..., band] = _propagate_deviation(cosine, sine, window.deviation[channels]) * (
                    period / math.tau
                )
        values = np.nan_to_num(np.rint(values) if is_integer else values).clip(*get_dtype_limits(raster.dtype))
        np.copyto(raster.pixels, values, casting="unsafe", where=hole)
        return _create_window(window, raster.with_mask(hole), deviation)

    def _read_mask(self, box: Box) -> np.ndarray:
        mask = self.frame.mask[box.slices]
        return mask if mask.shape[2] == 1 else mask[..., self._source_channels]

    def _infer_conventions(self) -> None:
        """Find the value of flat cells in each band that has them, and where each band's angles start.

        They start as declared, or at minus half a period if they are signed, or at 0.
        """
        boxes = get_sample_tiles(self.frame.info.shape, SAMPLE_TILE_SIZE, SAMPLE_TILE_COUNT)
        ranges = np.array([self.frame.read_window(box).value_range for box in boxes])
        for band, period in self._periods.items():
            minimum = ranges[:, 0, band].min()
            valid_range = self.frame.domain.get_valid_range(band)
            declared_start = valid_range.minimum if valid_range else -math.inf
            if math.isclose(minimum, FLAT_CELL_DEGREES * period / 360) and not -math.inf < declared_start < minimum:
                self._flat_values[band] = minimum
                self._starts[band] = 0.0
            elif math.isfinite(declared_start):
                self._starts[band] = declared_start
            else:
                is_signed = minimum < 0 and ranges[:, 1, band].max() <= period * 0.5001
                self._starts[band] = -period / 2 if is_signed else 0.0


class MosaicEncoding(FrameEncoding):
    """Makes each position of the color filter array a band of a smaller image. The bands then predict each other."""

    def __init__(self, frame: MaskedFrame) -> None:
        super().__init__(frame)
        self.size = frame.domain.cfa_size
        height, width = frame.info.shape
        shape = divide_ceil(height, self.size), divide_ceil(width, self.size)
        self.info = replace(frame.info, shape=shape, channel_count=self.size**2, domain=ValueDomain())

    def read_window(self, box: Box) -> Raster:
        """Return the bands. Positions beyond the border of a frame of odd size are invalid."""
        raster = self.frame.source.read_window(self._to_frame_box(box))
        valid = np.ones((*raster.shape, 1), bool) if raster.valid is None else raster.valid
        return replace(
            raster.without_hole(),
            pixels=self.split_phases(raster.pixels),
            valid=self.split_phases(valid),
            origin=box.origin,
            domain=ValueDomain(),
        )

    def decode_window(self, window: FilledWindow) -> FilledWindow:
        """Interleave the bands again."""
        raster = self.frame.source.read_window(self._to_frame_box(window.raster.box))

        def join_phases(bands: np.ndarray) -> np.ndarray:
            height, width = window.raster.shape
            blocks = np.broadcast_to(bands, window.raster.pixels.shape).reshape(height, width, self.size, self.size)
            mosaic = blocks.swapaxes(1, 2).reshape(height * self.size, width * self.size, 1)
            return np.array(mosaic[: raster.shape[0], : raster.shape[1]])

        raster = replace(raster, pixels=join_phases(window.raster.pixels), hole=join_phases(window.raster.hole))
        return _create_window(window, raster, None if window.deviation is None else join_phases(window.deviation))

    def split_phases(self, mosaic: np.ndarray) -> np.ndarray:
        """Return an H×W×1 `mosaic` as one band for each position of the filter array, padded with zeros."""
        padded = np.pad(mosaic[..., 0], [(0, -length % self.size) for length in mosaic.shape[:2]])
        height, width = (length // self.size for length in padded.shape)
        return padded.reshape(height, self.size, width, self.size).swapaxes(1, 2).reshape(height, width, -1)

    def _read_mask(self, box: Box) -> np.ndarray:
        return self.split_phases(self.frame.mask[self._to_frame_box(box).slices])

    def _to_frame_box(self, box: Box) -> Box:
        return Box(*(self.size * coordinate for coordinate in box)).clip_to(self.frame.info.shape)


def select_encoding(frame: MaskedFrame) -> type[FrameEncoding] | None:
    """Return the encoding that the domain of `frame` calls for, if any."""
    if any(frame.domain.periods) and not frame.info.has_palette:
        return CyclicEncoding
    if frame.domain.cfa_size > 1 and frame.info.channel_count == 1:
        return MosaicEncoding
    return None


def _propagate_deviation(cosine: np.ndarray, sine: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return the angle's standard deviation in radians by the delta method, at most that of a uniform angle."""
    squared_length = np.maximum(cosine**2 + sine**2, 1e-12)
    deviation = np.hypot(sine * deviations[..., 0], cosine * deviations[..., 1]) / squared_length
    return np.asarray(np.nan_to_num(deviation).clip(max=math.tau / math.sqrt(12)))


def _create_window(encoded: FilledWindow, raster: Raster, deviation: np.ndarray | None) -> FilledWindow:
    """Return `raster` as a window, with the method counts of `encoded` scaled to its number of filled pixels."""
    pixel_count = int(np.count_nonzero(to_pixel_mask(raster.hole)))
    encoded_count = encoded.method_counts.total()
    counts = Counter({name: count * pixel_count // encoded_count for name, count in encoded.method_counts.items()})
    for name, _ in encoded.method_counts.most_common(1):
        counts[name] += pixel_count - counts.total()
    if deviation is not None:
        deviation = deviation.astype(create_zero_deviation(raster).dtype, copy=False)
    return FilledWindow(raster, deviation, +counts)
