"""Masks from a channel or page that shows the defects: a saved selection, or a scanner's infrared."""

import numpy as np

from inpaintkit.core.dtypes import get_white_level
from inpaintkit.masks.spec import DEFAULT_THRESHOLD
from inpaintkit.ops.sampling import sample_pixels

MAX_DARK_FRACTION = 0.2  # A value is dark if it is below this fraction of the channel's maximum.
MIN_BILEVEL_FRACTION = 0.9  # Of the pixels of a selection, at least this fraction is black or white.
# A dark channel with a higher rank correlation with the image is a scan of dense film, or mostly of the film holder.
MAX_SELECTION_CORRELATION = 0.3


def find_channel_defects(plane: np.ndarray, colors: np.ndarray, threshold: float | None) -> np.ndarray:
    """Return the H×W mask of the defects in `plane`, which belongs to the H×W×C image `colors`.

    The marks of a selection are bright if `plane` is dark, and otherwise dark. `threshold` is a fraction of the
    distance from the median to that extreme. Without it, a `plane` that is not a selection is an infrared scan.
    """
    samples = sample_pixels(plane)[:, 0].astype(float)
    is_finite = np.isfinite(samples)
    if not is_finite.any():
        return np.zeros(plane.shape, bool)
    samples = samples[is_finite]
    median = float(np.median(samples))
    minimum = float(np.nanmin(plane))
    maximum = float(np.nanmax(plane))
    if minimum == maximum:
        return np.zeros(plane.shape, bool)
    is_dark = median < MAX_DARK_FRACTION * maximum

    if threshold is None:
        is_selection = _is_bilevel(samples, minimum, maximum, get_white_level(plane.dtype)) or (
            is_dark and not _is_correlated_with_image(samples, sample_pixels(colors)[is_finite])
        )
        if not is_selection:
            from inpaintkit.detect.infrared_defects import find_infrared_defects

            return find_infrared_defects(plane, colors)
        threshold = DEFAULT_THRESHOLD
    if is_dark:
        return plane > median + (maximum - median) * threshold
    return plane < median - (median - minimum) * threshold


def _is_bilevel(samples: np.ndarray, minimum: float, maximum: float, white_level: float) -> bool:
    """Return whether `samples` have only a dark and a bright level, or are black and white apart from soft edges."""
    if minimum >= MAX_DARK_FRACTION * maximum:
        return False
    is_extreme = (samples == minimum) | (samples == maximum)
    if (minimum, maximum) != (0, white_level):
        return bool(is_extreme.all())
    return bool(is_extreme.mean() >= MIN_BILEVEL_FRACTION)


def _is_correlated_with_image(samples: np.ndarray, color_samples: np.ndarray) -> bool:
    """Return whether the N `samples` of a channel increase with the brightness of the N×C `color_samples`."""
    channel_ranks = _compute_centered_ranks(samples)
    image_ranks = _compute_centered_ranks(color_samples.sum(axis=1, dtype=float))
    norm_product = np.linalg.norm(channel_ranks) * np.linalg.norm(image_ranks)
    return bool(channel_ranks @ image_ranks > MAX_SELECTION_CORRELATION * norm_product)


def _compute_centered_ranks(values: np.ndarray) -> np.ndarray:
    """Return the ranks of 1-D `values` minus their mean. Equal values share their mean rank."""
    sorted_values = np.sort(values)
    return (np.searchsorted(sorted_values, values) + np.searchsorted(sorted_values, values, "right") - len(values)) / 2
