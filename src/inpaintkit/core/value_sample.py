"""A bounded sample of a raster's values, from which its content is detected.

The statistics come from *runs* of four adjacent pixels in a row or column. A run is *flat* if its two middle values are
equal, and is otherwise a *transition*. A transition is *crisp* if each middle value equals its outer neighbor, and is a
*blend* if the second value lies strictly between the first and the third, as on a slope or an anti-aliased edge.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.raster import Raster, RasterSource
from inpaintkit.core.tiling import get_read_tiles, get_sample_tiles

TILE_SIZE = 40  # In pixels.
TILES_PER_AXIS = 8
RUN_LENGTH = 4
MIN_TRANSITION_COUNT = 100  # If the regular tiles have fewer in every channel, the raster is searched for more.


class ValueSample(NamedTuple):
    """A sample of the data of one channel."""

    runs: np.ndarray  # 4×N.
    levels: np.ndarray  # The distinct values, in ascending order.

    @property
    def transitions(self) -> np.ndarray:
        """The 4×M runs whose two middle values differ."""
        return self.runs[:, self.runs[1] != self.runs[2]]

    @property
    def flat_fraction(self) -> float:
        """The fraction of the runs that are flat."""
        return _get_true_fraction(self.runs[1] == self.runs[2])

    @property
    def crisp_fraction(self) -> float:
        """The fraction of the transitions that are crisp."""
        first, second, third, fourth = self.transitions
        return _get_true_fraction((first == second) & (third == fourth))

    @property
    def blend_fraction(self) -> float:
        """The fraction of the transitions that are blends."""
        first, second, third, _ = self.transitions
        return _get_true_fraction((first != second) & ((first < second) == (second < third)))


def sample_channels(frames: Sequence[RasterSource], channels: Sequence[int]) -> list[ValueSample]:
    """Return a sample of each of `channels` of `frames`. A nearly constant raster is sampled at its transitions too."""
    tiles = get_sample_tiles(frames[0].info.shape, TILE_SIZE, TILES_PER_AXIS)
    windows = _read_tiles(frames, tiles, channels)
    samples = _sample_windows(windows)
    if len(tiles) > 1 and all(sample.transitions.shape[1] < MIN_TRANSITION_COUNT for sample in samples):
        extra_tiles = islice(_iter_transition_tiles(frames[0], channels), TILES_PER_AXIS**2)
        samples = _sample_windows(windows + _read_tiles(frames, extra_tiles, channels))
    return samples


def sample_tiles(frame: RasterSource, tiles: Iterable[Box], channels: Sequence[int]) -> list[ValueSample]:
    """Return a sample of each of `channels` in `tiles` of `frame`."""
    return _sample_windows(_read_tiles([frame], tiles, channels))


class _Window(NamedTuple):
    planes: np.ndarray  # C×H×W.
    is_data: np.ndarray  # C×H×W.


def _read_tiles(frames: Sequence[RasterSource], tiles: Iterable[Box], channels: Sequence[int]) -> list[_Window]:
    return [_extract_channels(frame.read_window(tile), channels) for tile in tiles for frame in frames]


def _extract_channels(raster: Raster, channels: Sequence[int]) -> _Window:
    if raster.color_model == "gray" and not raster.has_alpha:  # No band's data mask depends on another band.
        raster = raster.select_bands(channels)
        channels = range(len(channels))
    return _Window(*(np.moveaxis(array, -1, 0)[list(channels)] for array in (raster.pixels, raster.get_data_mask())))


def _iter_transition_tiles(frame: RasterSource, channels: Sequence[int]) -> Iterator[Box]:
    """Yield tiles that are centered on horizontal transitions."""
    for read_tile in get_read_tiles(frame.info.shape, frame.info.channel_count):
        planes, is_data = _extract_channels(frame.read_window(read_tile), channels)
        is_transition = (planes[..., 1:] != planes[..., :-1]) & is_data[..., 1:] & is_data[..., :-1]
        coordinates = np.argwhere(is_transition.any(axis=0)) + read_tile.origin
        for y, x in coordinates[:: max(len(coordinates) // TILES_PER_AXIS, TILE_SIZE)].tolist():
            yield Box(y, x, y, x).expand(TILE_SIZE // 2, frame.info.shape)


def _sample_windows(windows: Sequence[_Window]) -> list[ValueSample]:
    """Return the levels of each channel of `windows`, and its runs in every second row and column."""
    samples = []
    for channel in range(len(windows[0].planes)):
        runs = []
        values = []
        for window in windows:
            plane, is_data = window.planes[channel], window.is_data[channel]
            values.append(plane[is_data])
            runs.append(_extract_row_runs(plane[::2], is_data[::2]))
            runs.append(_extract_row_runs(plane.T[::2], is_data.T[::2]))
        samples.append(ValueSample(np.concatenate(runs, axis=1), np.unique(np.concatenate(values))))
    return samples


def _extract_row_runs(plane: np.ndarray, is_data: np.ndarray) -> list[np.ndarray]:
    """Return four arrays: the first to fourth value of each horizontal run in `plane` that is all data."""
    runs_per_row = max(plane.shape[1] - RUN_LENGTH + 1, 0)
    shifted_slices = [np.s_[:, offset : offset + runs_per_row] for offset in range(RUN_LENGTH)]
    is_complete = np.logical_and.reduce([is_data[slices] for slices in shifted_slices])
    return [plane[slices][is_complete] for slices in shifted_slices]


def _get_true_fraction(flags: np.ndarray) -> float:
    return np.count_nonzero(flags) / max(len(flags), 1)
