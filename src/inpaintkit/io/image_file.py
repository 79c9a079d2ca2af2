"""An image file in memory."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.dtypes import get_adjacent_value, get_white_level
from inpaintkit.core.palette import Palette
from inpaintkit.core.raster import COLOR_CHANNEL_COUNTS, Raster, RasterInfo
from inpaintkit.core.value_domain import ValueDomain, ValueRange
from inpaintkit.errors import InputError
from inpaintkit.io.formats import Format
from inpaintkit.io.metadata.image_metadata import Metadata

BLACK_AND_WHITE = np.array([[0], [255]], np.uint8)
MAX_LOOKUP_TABLE_INDEX = 65535


@dataclass(frozen=True)
class Page:
    """One image of a file: a raster, with its metadata and the details of its storage. It is a `RasterSource`."""

    raster: Raster  # As displayed: upright, at full depth, and with any palette applied.
    _: KW_ONLY
    metadata: Metadata = field(default_factory=Metadata)
    storage: Any = None  # Details that only the codec that read the page understands.
    max_stored_value: int | None = None  # Such as 4095, if the file's values were rescaled to the dtype's range.
    duration_ms: float | None = None  # For a frame of an animation.
    names: tuple[str, ...] = ()  # The values of --page that select it, if not its position in the file.
    has_stored_errors: bool = False  # The file has an error for each value, as in the ERR extension of a FITS image.
    # For such a page, H×W×C: the standard deviation of each filled value, NaN if that is unknown, and 0 elsewhere.
    fill_deviation: np.ndarray | None = None

    @classmethod
    def from_pixels(cls, pixels: np.ndarray, **fields: Any) -> "Page":
        """Return a page whose 1 to 4 channels are gray, gray with alpha, RGB or RGBA."""
        return cls(Raster.from_image(pixels), **fields)

    @classmethod
    def from_indices(cls, colors: np.ndarray, indices: np.ndarray, **fields: Any) -> "Page":
        """Return a page with the N×C palette `colors` and H×W `indices`."""
        palette = Palette(colors, indices)
        return cls(Raster.from_image(palette.to_pixels(), palette=palette), **fields)

    @property
    def pixels(self) -> np.ndarray:
        """The pixels as image libraries take them: H×W for one channel, and otherwise H×W×C."""
        pixels = self.raster.pixels
        return pixels[..., 0] if pixels.shape[2] == 1 else pixels

    @property
    def stored_values(self) -> np.ndarray:
        """`pixels` on the scale of the file. Rounding turns no filled value into nodata."""
        if self.max_stored_value is None:
            return self.pixels
        white_level = int(get_white_level(self.raster.dtype))
        values = rescale_integers(self.pixels, white_level, self.max_stored_value)
        if self.raster.nodata is not None:
            stored_nodata = np.rint(self.raster.nodata * (self.max_stored_value / white_level))
            became_nodata = (values == stored_nodata) & (self.pixels != self.raster.nodata)
            values[became_nodata] = get_adjacent_value(stored_nodata, self.max_stored_value / 2, values.dtype)
        return values

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width."""
        return self.raster.shape

    @property
    def info(self) -> RasterInfo:
        """The size and pixel format."""
        return self.raster.info

    @property
    def is_bilevel(self) -> bool:
        """Whether the file stores one bit for each pixel."""
        palette = self.raster.palette
        return palette is not None and np.array_equal(palette.colors, BLACK_AND_WHITE)

    def read_window(self, box: Box) -> Raster:
        """Return a view of the pixels in `box`."""
        return self.raster.read_window(box)

    def read_page(self, box: Box) -> "Page":
        """Return a view of the pixels in `box`, with this page's metadata."""
        return replace(self, raster=self.raster.read_window(box))

    def replace_raster_fields(self, **fields: Any) -> "Page":
        """Return this page with `fields` of its raster replaced."""
        return replace(self, raster=replace(self.raster, **fields))

    def broadcast_to(self, shape: tuple[int, int]) -> "Page":
        """Return a page of one pixel enlarged to `shape`, without allocating memory."""
        return self.replace_raster_fields(
            pixels=np.broadcast_to(self.raster.pixels, (*shape, self.raster.channel_count))
        )

    def rescale_to_full_range(self, max_stored_value: int) -> "Page":
        """Return this page with `max_stored_value` mapped to the white level of its dtype."""
        white_level = int(get_white_level(self.raster.dtype))
        if max_stored_value == white_level:
            return self
        page = self.replace_raster_fields(
            pixels=rescale_integers(self.raster.pixels, max_stored_value, white_level),
            nodata=self.raster.nodata and float(np.rint(self.raster.nodata * (white_level / max_stored_value))),
        )
        return replace(page, max_stored_value=max_stored_value)

    @property
    def stored_value_scale(self) -> float:
        """The factor from `stored_values` to `pixels`."""
        return get_white_level(self.raster.dtype) / self.max_stored_value if self.max_stored_value else 1

    def with_stored_domain(self, domain: ValueDomain) -> "Page":
        """Return this page with `domain`, which is in the units of `stored_values`."""
        if self.max_stored_value:
            scale = self.stored_value_scale

            def scale_range(interval: ValueRange, margin: float = 0) -> ValueRange:
                return ValueRange((interval.minimum - margin) * scale, (interval.maximum + margin) * scale)

            domain = replace(
                domain,
                valid_ranges=tuple(interval and scale_range(interval) for interval in domain.valid_ranges),
                periods=tuple(period and period * scale for period in domain.periods),
                # A marker includes all the finer values that round to it.
                markers=tuple(tuple(scale_range(interval, 0.5) for interval in marker) for marker in domain.markers),
            )
        return self.replace_raster_fields(domain=domain)

    def with_filled_raster(self, filled: Raster) -> "Page":
        """Return this page with `filled` as its raster.

        Palette colors that only the holes used become black, so that they do not survive. A scientific palette is a
        legend, and is kept.
        """
        palette = self.raster.palette
        if palette and filled.palette and not self.info.has_scientific_tags and not _is_gray_ramp(palette.colors):
            colors = filled.palette.colors.copy()
            is_unused = palette.get_used_entries() & ~filled.palette.get_used_entries()
            colors[is_unused, : COLOR_CHANNEL_COUNTS[filled.color_model]] = 0
            filled = replace(filled, palette=Palette(colors, filled.palette.indices))
        return replace(self, raster=filled)


PageWindows = Iterable[tuple[Box, Page]]  # Pages that together cover a larger one.


@dataclass(frozen=True)
class ImageFile:
    """The pages of one file, and how they relate."""

    pages: list[Page]
    format: Format | None = None  # The format that it was read from.
    is_lossy: bool = False
    loop_count: int | None = None  # How often an animation plays; 0 means without end.
    axis: str = ""  # "T" or "Z" if the file says that its pages are times or slices.
    stacks: tuple[tuple[int, ...], ...] = ()  # The page indices of each stack, if there are several, as for channels.
    is_gzipped: bool = False  # Whether it was read from a gzip stream.

    def get_stacks(self) -> list[tuple[int, ...]]:
        """Return the indices of the pages that are filled together: those of each stack, or each page alone."""
        if not self.axis or not self._has_uniform_stacks():
            return [(index,) for index in range(len(self.pages))]
        return self._get_declared_stacks()

    def _get_declared_stacks(self) -> list[tuple[int, ...]]:
        return list(self.stacks) or [tuple(range(len(self.pages)))]

    def _has_uniform_stacks(self) -> bool:
        pixel_formats = [(page.info.pixel_format, str(page.raster.nodata)) for page in self.pages]
        return all(len({pixel_formats[index] for index in stack}) == 1 for stack in self._get_declared_stacks())

    def as_sequence(self) -> "ImageFile":
        """Return this file with its pages on the time axis, unless it declares another axis."""
        if not self.axis and not self._has_uniform_stacks():
            pixel_formats = " and ".join(dict.fromkeys(page.info.pixel_format for page in self.pages))
            raise InputError(
                f"the pages differ in size or kind ({pixel_formats}), so they are no sequence; drop --sequence"
            )
        return replace(self, axis=self.axis or "T")

    @property
    def is_time_series(self) -> bool:
        """Whether each page follows the previous one in time."""
        return self.axis == "T" and len(self.get_stacks()) == 1


def rescale_integers(values: np.ndarray, max_value: int, new_max_value: int) -> np.ndarray:
    """Map integer `values` from 0..`max_value` to 0..`new_max_value`. Going to a finer scale and back is lossless."""
    if max_value == new_max_value:
        return values
    dtype = np.min_scalar_type(new_max_value)
    if max_value > MAX_LOOKUP_TABLE_INDEX:
        return np.rint(values.clip(0, max_value) * (new_max_value / max_value)).astype(dtype)
    lookup_table = np.rint(np.arange(max_value + 1) * (new_max_value / max_value)).astype(dtype)
    return lookup_table[values.clip(0, max_value)]


def _is_gray_ramp(colors: np.ndarray) -> bool:
    """Return whether `colors` are all the gray levels of some depth, in either order, and so reveal nothing."""
    ramp = np.linspace(0, get_white_level(colors.dtype), len(colors))[:, None]
    grays = colors[:, : 3 if colors.shape[1] > 2 else 1]
    return bool((grays == ramp).all() or (grays == ramp[::-1]).all())
