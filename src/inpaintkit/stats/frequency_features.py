"""Multiscale statistics: histograms of Haar wavelet coefficients, and the radial power spectrum."""

import numpy as np

from inpaintkit.core.tiling import get_row_strips, get_sample_tiles
from inpaintkit.gradstat.energy_terms import BIN_WIDTH
from inpaintkit.ops.fast_marching import inpaint_telea

WAVELET_LEVEL_COUNT = 3
WAVELET_ZERO_BIN = round(1 / BIN_WIDTH)  # The middle bin, which is centered on 0.
WAVELET_BIN_COUNT = 2 * WAVELET_ZERO_BIN + 1
WAVELET_BIN_EDGES = (np.arange(WAVELET_BIN_COUNT + 1) - WAVELET_ZERO_BIN - 0.5) * BIN_WIDTH

SPECTRUM_TILE_SIZE = 256
MAX_SPECTRUM_TILES_PER_AXIS = 8
BANDS_PER_OCTAVE = 3
MIN_CYCLES_PER_TILE = 4  # The lower limit of the lowest band.
NYQUIST_FREQUENCY = 0.5  # In cycles per pixel.


def compute_wavelet_histograms(gray: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return one histogram of the Haar details of H×W `gray` for each level, from the finest.

    A histogram pools the horizontal, vertical and diagonal details that depend only on `known` pixels. The details lie
    in −1..1, and the bins are `WAVELET_BIN_EDGES`.
    """
    counts = np.zeros((WAVELET_LEVEL_COUNT, WAVELET_BIN_COUNT), np.int64)
    for strip in get_row_strips(gray.shape, 2**WAVELET_LEVEL_COUNT):
        approximation = np.where(known[strip.slices], gray[strip.slices], np.nan)
        for level in range(WAVELET_LEVEL_COUNT):
            height, width = approximation.shape
            cropped = approximation[: height - height % 2, : width - width % 2]
            # Each 2×2 block is [[a, b], [c, d]].
            a, b = cropped[::2, ::2], cropped[::2, 1::2]
            c, d = cropped[1::2, ::2], cropped[1::2, 1::2]
            approximation = (a + b + c + d) / 4
            is_valid = np.isfinite(approximation)
            for detail in (b - a + d - c, c - a + d - b, a - b - c + d):
                bins = np.rint(detail[is_valid] / 2 / BIN_WIDTH).astype(int) + WAVELET_ZERO_BIN
                counts[level] += np.bincount(bins, minlength=WAVELET_BIN_COUNT)
    return counts


def estimate_power_spectrum(gray: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the radial power spectrum of H×W `gray` by Welch's method.

    Return the edges of the frequency bands in cycles per pixel, and the mean power in each band. The power of white
    noise is its variance. Pixels that are not `known` are first filled smoothly, because the outline of a blank hole
    has power at every frequency.
    """
    tile_shape = np.minimum(gray.shape, SPECTRUM_TILE_SIZE)
    tile_height, tile_width = tile_shape
    window = np.outer(_create_hann_window(tile_height), _create_hann_window(tile_width))
    power_sum = np.zeros(tile_shape)
    window_energy_sum = 0.0
    for tile in get_sample_tiles(gray.shape, SPECTRUM_TILE_SIZE, MAX_SPECTRUM_TILES_PER_AXIS, equal_sizes=True):
        tile_known = known[tile.slices]
        if tile_known.any():
            values = inpaint_telea(gray[tile.slices][None], tile_known)[0].astype(float)
            tile_weight = tile_known.mean()  # A tile that is mostly inpainted is less reliable.
            power_sum += tile_weight * np.abs(np.fft.fft2((values - values.mean()) * window)) ** 2
            window_energy_sum += tile_weight * (window**2 * tile_known).sum()

    frequency_ratio = NYQUIST_FREQUENCY * tile_shape.max() / MIN_CYCLES_PER_TILE
    band_count = int(BANDS_PER_OCTAVE * np.log2(max(frequency_ratio, 1)))
    band_edges = NYQUIST_FREQUENCY * 2.0 ** (np.arange(-band_count, 1) / BANDS_PER_OCTAVE)
    if band_count == 0:
        return band_edges, np.zeros(0)
    radial_frequencies = np.hypot(np.fft.fftfreq(tile_height)[:, None], np.fft.fftfreq(tile_width))
    band_power_sums, _ = np.histogram(radial_frequencies, band_edges, weights=power_sum)
    band_sizes, _ = np.histogram(radial_frequencies, band_edges)
    return band_edges, band_power_sums / np.maximum(band_sizes, 1) / window_energy_sum


def _create_hann_window(length: int) -> np.ndarray:
    """Return a Hann window of `length` samples, without its zero endpoints."""
    return np.hanning(length + 2)[1:-1]
