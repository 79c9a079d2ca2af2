"""Detection of dust, hairs and scratches where a scanner's infrared channel is darker than its model."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from inpaintkit.core.box import Box
from inpaintkit.core.tiling import get_grid_tiles, get_sample_tiles
from inpaintkit.detect.infrared_model import InfraredModel, compute_log_ratio, estimate_sigma, fit_infrared_model
from inpaintkit.ops.box_filter import reduce_windows, sum_windows

TILE_SIZE = 512
MAX_COLOR_COUNT = 4
NOISE_SAMPLE_TILE_SIZE = 64
NOISE_SAMPLE_TILES_PER_AXIS = 6

# The infrared may be displaced from the colors, or defocused, by the larger of these.
MISREGISTRATION_PIXELS = 2
MISREGISTRATION_FRACTION = 0.0007  # Of the longer side.
# The fraction of an edge's contrast that remains as an error is measured at the strongest edges.
STRONG_EDGE_PERCENTILE = 95
EDGE_ERROR_PERCENTILE = 80
EDGE_ERROR_SAFETY_FACTOR = 3
MIN_EDGE_ERROR_FRACTION = 0.25
CROSSTALK_ERROR_FRACTION = 0.1

LINE_LENGTH = 9
# Matched filters for weak defects: two sizes of speck, and lines in four directions.
FILTER_FOOTPRINTS = (
    np.ones((3, 3)),
    np.ones((5, 5)),
    np.ones((1, LINE_LENGTH)),
    np.ones((LINE_LENGTH, 1)),
    np.eye(LINE_LENGTH),
    np.eye(LINE_LENGTH)[::-1],
)
MIN_SEED_SIGMAS = 5.5  # Of a pixel or a filter's response. Gaussian noise exceeds it once in 50 million values.
MAX_FILTER_INPUT_SIGMAS = 4  # The filters' input is clipped, so that they do not spread a strong defect.
MIN_SEED_PIXEL_SIGMAS = 1  # A pixel that a filter selects must itself be this dark.
MIN_EDGE_SIGMAS = 2.5  # A defect extends from its seeds over the pixels that are this dark.
MIN_ENCLOSING_NEIGHBOR_COUNT = 5  # A pixel with this many marked neighbors of 8 is marked too.


class _Darkening(NamedTuple):
    """By how much the log infrared of a tile is below its model, scaled to a uniform noise."""

    estimate: np.ndarray
    edge_contrast: np.ndarray  # The largest part of `estimate` that misregistration could cause.
    crosstalk_error: np.ndarray  # The same for an error in the model.
    is_valid: np.ndarray  # Elsewhere the other fields are 0.


def find_infrared_defects(infrared: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Return the H×W mask of the defects in the `infrared` channel of the H×W×C image `colors`.

    Raise `InputError` if the channel shows the image so strongly that defects cannot be distinguished from it.
    """
    shape = infrared.shape
    colors = colors[..., :MAX_COLOR_COUNT]
    model = fit_infrared_model(infrared, colors)
    max_shift = max(MISREGISTRATION_PIXELS, round(MISREGISTRATION_FRACTION * max(shape)))

    sample_tiles = get_sample_tiles(shape, NOISE_SAMPLE_TILE_SIZE, NOISE_SAMPLE_TILES_PER_AXIS)
    samples = [_measure_darkening(infrared, colors, model, tile, max_shift) for tile in sample_tiles]

    def estimate_noise(footprint: np.ndarray) -> float:
        """Measure the noise of a filter's response, which falls less with its size if the noise is correlated."""
        responses = [_average_over(sample.estimate, footprint)[sample.is_valid] for sample in samples]
        return estimate_sigma(np.concatenate(responses), model.min_sigma)

    pixel_sigma = estimate_noise(np.ones((1, 1)))
    filter_sigmas = [estimate_noise(footprint) for footprint in FILTER_FOOTPRINTS]

    edge_error_fraction = _estimate_edge_error_fraction(samples)

    edge_width = max_shift + 1
    mask = np.empty(shape, bool)
    for tile in get_grid_tiles(shape, TILE_SIZE):
        expanded_tile = tile.expand(max_shift + LINE_LENGTH // 2 + edge_width + 1, shape)
        darkening = _measure_darkening(infrared, colors, model, expanded_tile, max_shift)
        lower_bound = darkening.estimate - edge_error_fraction * darkening.edge_contrast - darkening.crosstalk_error
        seeds = _find_seeds(lower_bound, pixel_sigma, filter_sigmas)
        tile_mask = _grow_seeds(seeds, darkening.estimate > MIN_EDGE_SIGMAS * pixel_sigma, edge_width)
        mask[tile.slices] = (tile_mask & darkening.is_valid)[tile.get_relative_slices(expanded_tile)]
    return mask


def _measure_darkening(
    infrared: np.ndarray, colors: np.ndarray, model: InfraredModel, box: Box, max_shift: int
) -> _Darkening:
    """Compare `infrared` with `model` in `box`. The colors may be displaced by up to `max_shift` pixels."""
    with np.errstate(invalid="ignore"):  # An infinite value gives NaN, and is invalid.
        crosstalk = model.predict_crosstalk(colors[box.slices])
        illumination = model.predict_illumination(box)
        attenuation = illumination - compute_log_ratio(infrared[box.slices], model.infrared_level)
        min_crosstalk = reduce_windows(np.fmin, np.pad(crosstalk, max_shift, "edge"), 2 * max_shift + 1)
        # Additive noise is larger, relative to the signal, where less light arrives.
        weights = np.exp(np.minimum(illumination + crosstalk, 0))
        estimate = (attenuation + crosstalk) * weights
        edge_contrast = (crosstalk - min_crosstalk) * weights
        crosstalk_error = CROSSTALK_ERROR_FRACTION * np.abs(crosstalk) * weights
    is_valid = np.isfinite(estimate) & ~model.get_excluded_mask(box)
    for plane in (estimate, edge_contrast, crosstalk_error):
        plane[~is_valid] = 0
    return _Darkening(estimate, edge_contrast, crosstalk_error, is_valid)


def _estimate_edge_error_fraction(samples: list[_Darkening]) -> float:
    """Return the fraction of `edge_contrast` to allow for, which is small if the channels are registered."""
    contrasts = np.concatenate([sample.edge_contrast[sample.is_valid] for sample in samples])
    errors = np.concatenate([np.abs(sample.estimate[sample.is_valid]) for sample in samples])
    is_strong_edge = contrasts > (np.percentile(contrasts, STRONG_EDGE_PERCENTILE) if contrasts.size else 0)
    if not is_strong_edge.any():
        return 1
    fraction = np.percentile(errors[is_strong_edge] / contrasts[is_strong_edge], EDGE_ERROR_PERCENTILE)
    return float(np.clip(EDGE_ERROR_SAFETY_FACTOR * fraction, MIN_EDGE_ERROR_FRACTION, 1))


def _find_seeds(darkening: np.ndarray, pixel_sigma: float, filter_sigmas: list[float]) -> np.ndarray:
    """Return the pixels whose `darkening` is significant, alone or in one of the `FILTER_FOOTPRINTS`."""
    seeds = darkening > MIN_SEED_SIGMAS * pixel_sigma
    input_limit = MAX_FILTER_INPUT_SIGMAS * pixel_sigma
    clipped_darkening = darkening.clip(-input_limit, input_limit)
    for footprint, sigma in zip(FILTER_FOOTPRINTS, filter_sigmas, strict=True):
        seeds |= _average_over(clipped_darkening, footprint) > MIN_SEED_SIGMAS * sigma
    return seeds & (darkening > MIN_SEED_PIXEL_SIGMAS * pixel_sigma)


def _grow_seeds(seeds: np.ndarray, is_candidate: np.ndarray, distance: int) -> np.ndarray:
    """Return `seeds`, extended by up to `distance` pixels within `is_candidate`, and with their gaps closed."""
    mask: np.ndarray = ndimage.binary_dilation(seeds, np.ones((3, 3), bool), iterations=distance, mask=is_candidate)
    return mask | (sum_windows(np.pad(mask, 1), 3) >= MIN_ENCLOSING_NEIGHBOR_COUNT)


def _average_over(plane: np.ndarray, footprint: np.ndarray) -> np.ndarray:
    """Return the mean of `plane` over `footprint` around each pixel. Values beyond the border are 0."""
    return ndimage.correlate(plane, footprint / footprint.sum(), mode="constant")
