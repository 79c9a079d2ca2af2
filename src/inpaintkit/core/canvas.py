"""One frame as solvers see it. Every read and write passes through here, which enforces the guarantees of a fill."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.dtypes import get_adjacent_value, get_dtype_limits
from inpaintkit.core.level_voids import flatten_level_voids
from inpaintkit.core.normalization import Normalization
from inpaintkit.core.overshoot import compute_covariate_excess, compute_upper_bounds
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.core.regions import Region

MAX_OVERSHOOT_RANGE_RATIO = 1  # Slopes support at most this multiple of the known range beyond it.


class Crop(NamedTuple):
    """A window of the image. Its arrays are copies, which the solver may modify."""

    box: Box
    values: np.ndarray  # C×H×W float32, with the image's range mapped to about 0..1, and 0 where not known.
    known: np.ndarray  # H×W: the pixels that are data.
    hole: np.ndarray  # H×W: the pixels to fill. Other holes, NaN and nodata are in neither `known` nor `hole`.


class Canvas:
    """Reads a raster as normalized floats, and writes fills into that raster's pixels."""

    def __init__(self, raster: Raster, content: str = "picture", normalization: Normalization | None = None) -> None:
        self.raster = raster
        self.content = content
        self.normalization = normalization or Normalization.from_raster(raster)
        self.pixels = raster.pixels
        self.shape = raster.shape
        self.box = Box.from_shape(raster.shape)
        self.deviation: np.ndarray | None = None  # H×W×C. The caller sets it to request standard deviations.
        self._unfilled = to_pixel_mask(raster.hole).copy()
        self.covariates: Sequence[Canvas] = ()  # Other bands or slices. What they show may extend a fill's range.
        self.references: list[Raster] = []  # Other rasters whose values a fill may take.

    def add_reference(self, raster: Raster) -> "Canvas":
        """Return a canvas on `raster` with this one's normalization. A fill may then take its values too."""
        self.references.append(raster)
        return Canvas(raster, self.content, self.normalization)

    def read_window(self, box: Box, stride: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return `Crop.values` and `Crop.known` for every `stride`-th row and column of `box`."""
        slices = slice(box.top, box.bottom, stride), slice(box.left, box.right, stride)
        known = self.raster.get_known_mask(slices, exclude_hole=False) & ~self._unfilled[slices]
        return self.normalization.normalize(self.pixels[slices], known), known

    def crop(self, region: Region, margin: int) -> Crop:
        """Return `region` with `margin` pixels of context, widened until it contains a known pixel."""
        margin += region.halo
        while True:
            box = region.box.expand(margin, self.shape)
            values, known = self.read_window(box)
            if known.any():
                break
            margin = 2 * margin + 1
        hole = np.zeros(box.shape, bool)
        hole[region.box.get_relative_slices(box)] = region.hole
        return Crop(box, values, known, hole)

    def write(self, crop: Crop, values: np.ndarray, deviation: np.ndarray | None = None) -> None:
        """Store the pixels in `crop.hole`, and no others, from normalized C×H×W `values` and their `deviation`."""
        fill = values.reshape(len(values), -1).take(np.flatnonzero(crop.hole), axis=1)
        if not np.isfinite(fill).all():
            raise FloatingPointError(f"a solver returned a value that is not finite in {crop.box}")
        differences = self.normalization.to_differences(fill)
        planes = [self._denormalize_channel(crop, plane, channel) for channel, plane in enumerate(differences)]
        if deviation is not None:
            with np.errstate(over="ignore"):
                deviation = deviation[:, crop.hole] * self.normalization.scale[:, None] / self.normalization.prescale
        self._store_planes(crop, planes, deviation)

    def write_raw(self, crop: Crop, values: np.ndarray, deviation: np.ndarray) -> None:
        """Store `values` like `write`, when they are already in the raster's units, such as class labels."""
        self._store_planes(crop, list(values[:, crop.hole]), deviation[:, crop.hole])

    def mark_known(self, region: Region) -> None:
        """Make the filled pixels of `region` count as known in later reads."""
        self._unfilled[region.box.slices] &= ~region.hole

    def _store_planes(self, crop: Crop, planes: list[np.ndarray], deviation: np.ndarray | None) -> None:
        """Write one vector for each channel, with an element for each pixel of `crop.hole`."""
        rows, columns = np.divmod(np.flatnonzero(crop.hole), crop.box.shape[1])
        flat_indices = (rows + crop.box.top) * self.shape[1] + columns + crop.box.left
        channel_count = len(planes)
        hole = self.raster.hole
        for channel, plane in enumerate(planes):
            is_masked = slice(None) if hole.shape[2] == 1 else hole.reshape(-1, channel_count)[flat_indices, channel]
            target_index = flat_indices[is_masked], channel
            self.pixels.reshape(-1, channel_count)[target_index] = plane[is_masked]
            if self.deviation is not None and deviation is not None:
                max_deviation = np.float64(get_dtype_limits(self.deviation.dtype)[1])
                clipped = np.minimum(deviation[channel][is_masked], max_deviation)
                self.deviation.reshape(-1, channel_count)[target_index] = clipped

    def _denormalize_channel(self, crop: Crop, differences: np.ndarray, channel: int) -> np.ndarray:
        """Return a channel's fill in the raster's dtype, within the range that the data supports, and never nodata."""
        if self.content == "classes":
            return self._round_to_classes(differences, channel)
        values = self.normalization.to_float(differences, channel)
        limited = self._limit_values(crop, values, channel)
        if self.raster.dtype.kind == "f":
            values = limited.clip(*get_dtype_limits(self.raster.dtype)).astype(self.raster.dtype)
        else:
            # The differences are exact where float64 values are not, so only those that were limited are replaced.
            differences = np.where(limited == values, differences, limited - self.normalization.offset[channel])
            values = self._round_to_integers(differences, channel)
        self._replace_nodata(values, channel)
        return values

    def _round_to_classes(self, differences: np.ndarray, channel: int) -> np.ndarray:
        classes = self._class_values[channel]
        midpoints = classes[:-1] / 2 + classes[1:] / 2
        return classes[np.searchsorted(midpoints, self.normalization.to_float(differences, channel))]

    def _limit_values(self, crop: Crop, values: np.ndarray, channel: int) -> np.ndarray:
        """Return the float64 fill `values` of one channel, limited to what the known values support."""
        if not values.size:
            return values
        is_measurement = self.content == "measurement"
        if not is_measurement and self._is_within_range(values, self.raster.known_sample[channel]):
            return values
        plane = self.pixels[(*crop.box.slices, channel)]
        known = crop.known
        is_alpha = self.raster.has_alpha and channel == self.raster.channel_count - 1
        if self.raster.has_alpha and not is_alpha:
            known = known & (self.pixels[(*crop.box.slices, -1)] != 0)
        if is_measurement and not self.covariates and not self.references:
            values = values.copy()
            flatten_level_voids(values, plane, known, crop.hole)

        known_values = plane[known]
        if not is_measurement and self._is_within_range(values, known_values):
            return values  # These two shortcuts avoid reading the whole image.

        # A measurement's range is local, so that it does not depend on the size of the raster.
        rasters = self.references if is_measurement else [self.raster, *self.references]
        ranges = [raster.value_range[:, channel] for raster in rasters]
        if known_values.size:
            ranges.append(np.array([known_values.min(), known_values.max()], float))
        minimum = min((float(low) for low, _ in ranges), default=np.inf)
        maximum = max((float(high) for _, high in ranges), default=-np.inf)
        if minimum > maximum or (minimum <= values.min() and values.max() <= maximum):
            return values
        # Floats do not say where white is, so the brightest known value must stand for it.
        if self.raster.dtype.kind == "f" and (is_alpha or not is_measurement):
            return values.clip(minimum, maximum)
        return self._limit_overshoot(crop, np.where(known, plane, 0).astype(float), known, values, minimum, maximum)

    def _limit_overshoot(
        self, crop: Crop, plane: np.ndarray, known: np.ndarray, values: np.ndarray, minimum: float, maximum: float
    ) -> np.ndarray:
        """Limit those of `values` that are outside `minimum`..`maximum` by the slopes of `plane` and the covariates."""
        limited = values.copy()
        hole_index = np.nonzero(crop.hole)
        covariates = [covariate.read_window(crop.box) for covariate in self.covariates]
        covariate_planes = [(planes[0], covariate_known) for planes, covariate_known in covariates]
        for sign, extreme in ((1, maximum), (-1, minimum)):
            is_outside = sign * values > sign * extreme
            if is_outside.any():
                index = hole_index[0][is_outside], hole_index[1][is_outside]
                bounds = compute_upper_bounds(sign * plane, np.ascontiguousarray(known), index, sign * extreme)
                bounds = bounds.clip(max=sign * extreme + MAX_OVERSHOOT_RANGE_RATIO * (maximum - minimum))
                if covariate_planes:
                    excess = compute_covariate_excess(covariate_planes, known, index)
                    bounds = np.maximum(bounds, sign * extreme + excess * (maximum - minimum))
                limited[is_outside] = sign * np.minimum(sign * values[is_outside], bounds)
        return limited

    def _is_within_range(self, values: np.ndarray, known_values: np.ndarray) -> bool:
        """Return whether `values`, once stored in the raster's dtype, are within the range of `known_values`."""
        extremes = np.array([values.min(), values.max()])
        if self.raster.dtype.kind != "f":
            extremes = np.rint(extremes).clip(*get_dtype_limits(self.raster.dtype))
        return bool(known_values.size and known_values.min() <= extremes[0] and extremes[1] <= known_values.max())

    def _round_to_integers(self, differences: np.ndarray, channel: int) -> np.ndarray:
        if self.content == "measurement" and self.raster.is_low_count[channel]:
            # Error diffusion: rounding each mean of a third of a count by itself would lose all the flux.
            cumulative_counts = np.rint(np.cumsum(self.normalization.to_float(differences, channel).clip(0)))
            differences = np.diff(cumulative_counts, prepend=0) - self.normalization.offset[channel]
        return self.normalization.to_integer(differences, channel, self.raster.dtype)

    def _replace_nodata(self, values: np.ndarray, channel: int) -> None:
        """Move any of `values` that equal nodata by one step towards the data, in place."""
        raster = self.raster
        is_alpha = raster.has_alpha and channel == raster.channel_count - 1
        if raster.nodata is None or is_alpha:
            return
        with np.errstate(over="ignore"):
            is_nodata = values == raster.nodata
        if is_nodata.any():
            data_minimum = self.normalization.to_float(np.zeros(1), channel)[0]
            values[is_nodata] = get_adjacent_value(values[is_nodata][0], data_minimum, raster.dtype)

    @functools.cached_property
    def _class_values(self) -> list[np.ndarray]:
        is_data = self.raster.get_data_mask()
        channels = range(self.raster.channel_count)
        return [np.unique(self.pixels[..., channel][is_data[..., channel]]) for channel in channels]
