"""Detection of hot and dead pixels as isolated impulses.

Light that passed through a lens, such as a star, also raises the neighboring pixels. A sensor defect does not.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.raster import Raster
from inpaintkit.core.tiling import get_sample_tiles
from inpaintkit.detect.input_pyramid import DetectorInput
from inpaintkit.runtime.jit import kernel

TEXTURE_RADIUS = 5  # An impulse is compared with the mean impulse magnitude within this distance.
TILE_MARGIN = TEXTURE_RADIUS + 1
MIN_IMPULSE_SNR = 5.5  # At sensitivity 0.5. The denominator is the local texture plus the image's noise.
MIN_PROMINENCE_FRACTION = 0.35  # A hot value exceeds even its highest neighbor by this fraction of its impulse.

NOISE_SAMPLE_TILE_SIZE = 64
NOISE_SAMPLE_TILES_PER_AXIS = 4
MAX_NOISE_DIFFERENCE = 0.01  # Fraction of the value range. Larger differences between neighbors are edges.

NEIGHBOR_OFFSETS = (-1, 0), (1, 0), (0, -1), (0, 1)
BACKGROUND_RING_OFFSETS = (-3, 0), (-2, 2), (0, 3), (2, 2), (3, 0), (2, -2), (0, -3), (-2, -2)
# A star raises its 4 neighbors by a fraction of its peak, plus a multiple of the ring's mean absolute deviation.
MIN_HALO_PEAK_FRACTION = 0.06
MIN_HALO_DEVIATION_RATIO = 1.5
# The drop from a star's neighbor to the next pixel, as a fraction of the drop from its center to its neighbors.
MIN_HALO_FALLOFF_FRACTION = 0.2
MIN_FALLOFF_DIRECTION_COUNT = 3
SURROUNDING_OFFSETS = (*NEIGHBOR_OFFSETS, (-1, -1), (-1, 1), (1, -1), (1, 1))


def find_hot_pixels(image: DetectorInput, sensitivity: float, polarities: Sequence[int]) -> np.ndarray:
    """Return the H×W×C mask of defective values. In `polarities`, 1 selects hot values and -1 dead values."""
    if image.raster.domain.cfa_size > 1 and image.raster.channel_count == 1:
        return _find_in_mosaic(image, sensitivity, polarities)
    min_snr = MIN_IMPULSE_SNR * 3 ** (0.5 - sensitivity)
    noise = _estimate_noise(image)
    channel_count = image.raster.channel_count

    def find_in_tile(tile: Box) -> np.ndarray:
        padding = (TILE_MARGIN, TILE_MARGIN)
        planes = np.pad(image.read_planes(tile), [(0, 0), padding, padding], "reflect")
        plane_sum = planes.sum(axis=0)
        tile_masks = np.zeros((channel_count, *tile.shape), bool)
        for plane, plane_mask in zip(planes, tile_masks, strict=False):  # The mask of an alpha channel stays empty.
            signals = [plane]
            if len(planes) > 1:
                # Texture is correlated across channels, so it cancels in their difference. A hot value does not.
                signals.append(plane - (plane_sum - plane) / (len(planes) - 1))
            for signal in signals:
                impulses = _measure_impulses(signal)
                for polarity in polarities:
                    _mark_isolated_impulses(signal, impulses, plane, polarity, min_snr, noise, plane_mask)
        return tile_masks

    mask = np.empty((*image.shape, channel_count), bool)
    for tile, expanded_tile, tile_masks in image.map_tiles(find_in_tile, image.shape, TILE_MARGIN):
        for channel, plane_mask in enumerate(tile_masks):
            mask[*tile.slices, channel] = plane_mask[tile.get_relative_slices(expanded_tile)]
    return mask


def _find_in_mosaic(image: DetectorInput, sensitivity: float, polarities: Sequence[int]) -> np.ndarray:
    """Return the H×W×1 mask of a raw mosaic. Only the pixels in one phase of its filter array are comparable."""
    raster = image.raster
    cfa_size = raster.domain.cfa_size
    mask = np.zeros((*image.shape, 1), bool)
    known = raster.get_known_mask()
    for row, column in itertools.product(range(cfa_size), repeat=2):
        phase = np.s_[row::cfa_size, column::cfa_size]
        if known[phase].any():
            phase_raster = Raster(raster.pixels[phase], valid=known[phase], is_scientific=raster.is_scientific)
            mask[phase] = find_hot_pixels(DetectorInput(phase_raster, image.jobs), sensitivity, polarities)

    # A sharp star is a single pixel in each phase. Its halo is in the adjacent pixels, which have other phases.
    rows, columns = np.nonzero(mask[..., 0] & known)
    peaks, _ = _measure_phase_contrast(raster, known, rows, columns)
    contrasts = [_measure_phase_contrast(raster, known, rows + dy, columns + dx) for dy, dx in NEIGHBOR_OFFSETS]
    halos, deviations = np.mean(contrasts, axis=0)
    is_star = np.sign(peaks) * halos > MIN_HALO_PEAK_FRACTION * np.abs(peaks) + MIN_HALO_DEVIATION_RATIO * deviations
    mask[rows[is_star], columns[is_star]] = False
    return mask


def _measure_phase_contrast(
    raster: Raster, known: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the median excess of each pixel over the 8 nearest of its phase, and their median absolute deviation.

    A pixel that is not `known` or is outside `raster` contributes an excess of 0.
    """

    def read_values(offset: tuple[int, int]) -> np.ndarray:
        indices = np.array([rows, columns]) + raster.domain.cfa_size * np.array(offset)[:, None]
        clipped_indices = indices.clip(0, np.array(raster.shape)[:, None] - 1)
        is_valid = (indices == clipped_indices).all(axis=0) & known[*clipped_indices]
        return np.where(is_valid, raster.pixels[*clipped_indices, 0].astype(float), np.nan)

    excesses = np.nan_to_num(read_values((0, 0)) - [read_values(offset) for offset in SURROUNDING_OFFSETS])
    median_excess = np.median(excesses, axis=0)
    return median_excess, np.median(np.abs(excesses - median_excess), axis=0)


def _estimate_noise(image: DetectorInput) -> float:
    """Return the median nonzero difference between adjacent pixels, plus the mean clipped impulse magnitude.

    The second term raises the threshold in a sharp image, whose glints are single pixels.
    """
    tiles = get_sample_tiles(image.shape, NOISE_SAMPLE_TILE_SIZE, NOISE_SAMPLE_TILES_PER_AXIS)
    planes = [plane for tile in tiles for plane in image.read_planes(tile)]
    differences = np.concatenate([np.abs(np.diff(plane)).ravel() for plane in planes])
    if differences.any():
        median_difference = min(float(np.median(differences[differences > 0])), MAX_NOISE_DIFFERENCE)
    else:
        median_difference = MAX_NOISE_DIFFERENCE
    max_impulse = MIN_IMPULSE_SNR * median_difference
    mean_impulses = [np.abs(_measure_impulses(plane)).clip(max=max_impulse).mean() for plane in planes]
    return median_difference + float(np.mean(mean_impulses))


@kernel
def _measure_impulses(plane: np.ndarray) -> np.ndarray:
    """Return the signed distance of each value of H×W `plane` from the range of its 4 directional interpolations.

    Each interpolation is the mean of two opposite neighbors, so an edge gives 0. So does the border of `plane`.
    """
    impulses = np.zeros_like(plane)
    half = np.float32(0.5)
    zero = np.float32(0)
    for y in range(1, len(plane) - 1):
        row_above = plane[y - 1]
        row = plane[y]
        row_below = plane[y + 1]
        impulse_row = impulses[y]
        for x in range(len(row) - 2):
            horizontal_sum = row[x] + row[x + 2]
            vertical_sum = row_above[x + 1] + row_below[x + 1]
            diagonal_sum = row_above[x] + row_below[x + 2]
            antidiagonal_sum = row_above[x + 2] + row_below[x]
            center = row[x + 1]
            excess = max(center - half * max(horizontal_sum, vertical_sum, diagonal_sum, antidiagonal_sum), zero)
            deficit = min(center - half * min(horizontal_sum, vertical_sum, diagonal_sum, antidiagonal_sum), zero)
            impulse_row[x + 1] = excess + deficit
    return impulses


@kernel
def _mark_isolated_impulses(
    signal: np.ndarray,
    impulses: np.ndarray,
    plane: np.ndarray,
    polarity: int,
    min_snr: float,
    noise: float,
    mask: np.ndarray,
) -> None:
    """Set `mask` at the `impulses` of `signal` that have `polarity`, exceed `min_snr`, and have no halo.

    `signal` is the channel `plane`, or its difference from the mean of the other channels. `signal`, `impulses` and
    `plane` are larger than `mask` by `TILE_MARGIN` pixels on each side.
    """
    for y in range(TILE_MARGIN, signal.shape[0] - TILE_MARGIN):
        for x in range(TILE_MARGIN, signal.shape[1] - TILE_MARGIN):
            impulse = polarity * impulses[y, x]
            # The first comparison is implied by the second, but is much cheaper.
            if impulse > min_snr * noise and impulse > min_snr * (noise + _measure_texture(impulses, y, x)):
                min_prominence = MIN_PROMINENCE_FRACTION * impulse
                # An opposite impulse in another channel also causes an impulse in the difference signal.
                is_in_plane = polarity * (plane[y, x] - _average_neighbors(plane, y, x)) > min_prominence
                if (
                    is_in_plane
                    and _measure_prominence(signal, y, x, polarity) > min_prominence
                    and not (_has_halo(plane, y, x, polarity) or _has_halo(signal, y, x, polarity))
                ):
                    mask[y - TILE_MARGIN, x - TILE_MARGIN] = True


@kernel
def _measure_texture(impulses: np.ndarray, y: int, x: int) -> float:
    """Return the mean magnitude of `impulses` around (`y`, `x`), without the 3×3 pixels that its value affects."""
    total = 0.0
    for dy in range(-TEXTURE_RADIUS, TEXTURE_RADIUS + 1):
        for dx in range(-TEXTURE_RADIUS, TEXTURE_RADIUS + 1):
            is_unaffected = max(abs(dy), abs(dx)) > 1
            total += abs(impulses[y + dy, x + dx]) * is_unaffected
    return total / ((2 * TEXTURE_RADIUS + 1) ** 2 - 9)


@kernel
def _measure_prominence(plane: np.ndarray, y: int, x: int, polarity: int) -> float:
    """Return by how much `plane[y, x]` exceeds all 8 neighbors, in the direction of `polarity`.

    A corner or the end of a line has a neighbor of a similar value, and so no prominence.
    """
    prominence = np.inf
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if dy or dx:
                prominence = min(prominence, polarity * (plane[y, x] - plane[y + dy, x + dx]))
    return prominence


@kernel
def _average_neighbors(plane: np.ndarray, y: int, x: int) -> float:
    """Return the mean of the 4 neighbors of `plane[y, x]`."""
    return (plane[y - 1, x] + plane[y + 1, x] + plane[y, x - 1] + plane[y, x + 1]) / 4


@kernel
def _has_halo(plane: np.ndarray, y: int, x: int, polarity: int) -> bool:
    """Return whether the peak of `polarity` at `plane[y, x]` extends to its neighbors, as a star's does."""
    ring = np.array([plane[y + dy, x + dx] for dy, dx in BACKGROUND_RING_OFFSETS])
    background = ring.mean()
    peak_height = abs(plane[y, x] - background)
    ring_deviation = np.abs(ring - background).mean()
    min_halo_height = MIN_HALO_PEAK_FRACTION * peak_height + MIN_HALO_DEVIATION_RATIO * ring_deviation
    if polarity * (_average_neighbors(plane, y, x) - background) > min_halo_height:
        return True

    # A crowded field has no uniform background, but a star's profile still falls off in most directions.
    min_falloff = MIN_HALO_FALLOFF_FRACTION * abs(plane[y, x] - _average_neighbors(plane, y, x))
    direction_count = 0
    for dy, dx in NEIGHBOR_OFFSETS:
        direction_count += polarity * (plane[y + dy, x + dx] - plane[y + 2 * dy, x + 2 * dx]) > min_falloff
    return direction_count >= MIN_FALLOFF_DIRECTION_COUNT
