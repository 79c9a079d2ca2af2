"""Binarize a mask of flags or labels, in which every nonzero value is a hole, and no background is inferred."""

import logging

import numpy as np

from inpaintkit.core.masked_frame import FULL_COVERAGE, to_coverage
from inpaintkit.core.raster import Raster
from inpaintkit.masks.spec import DEFAULT_THRESHOLD, MaskSpec
from inpaintkit.ops.sampling import sample_true_coordinates

MAX_LABEL_LEVEL_COUNT = 16  # Up to this many foreground levels are labels or colors, and not a soft edge.
COVERAGE_DECIMALS = 4  # Rounding to these keeps a float's error from raising its coverage by one level.

logger = logging.getLogger("inpaintkit")


def binarize_flags(raster: Raster, spec: MaskSpec) -> np.ndarray:
    """Return the H×W×K holes of the mask `raster`: its nonzero values, unless `spec` has a polarity or a threshold."""
    values = raster.palette.indices[..., None] if raster.palette else raster.pixels
    has_gaps = raster.nodata is not None or raster.valid is not None
    is_undefined = _find_undefined_values(raster, values) if has_gaps else np.broadcast_to(False, values.shape)
    if not (spec.holes or spec.threshold or spec.feather):
        is_nonzero = values.astype(bool)
        return is_nonzero & ~is_undefined if has_gaps else is_nonzero

    strength = np.nan_to_num(np.abs(values, dtype=np.result_type(values.dtype, np.float32)), nan=1, posinf=1)
    defined_strength = strength[~is_undefined]
    minimum = defined_strength.min(initial=np.inf)
    maximum = defined_strength.max(initial=0)
    if spec.holes and minimum < maximum and np.isin(defined_strength, (minimum, maximum)).all():
        strength -= minimum  # Of two values, the larger one is white.
        maximum -= minimum
    threshold = spec.threshold
    if threshold is None:
        has_soft_edge = spec.feather and not has_few_levels((strength * ~is_undefined).max(axis=2))
        threshold = DEFAULT_THRESHOLD if has_soft_edge else 0
    if spec.holes == "black":
        strength = maximum - strength if threshold and maximum else (strength == 0).astype(strength.dtype)
    strength[is_undefined] = 0
    cutoff = threshold * float(strength.max())
    hole = strength > cutoff
    return create_soft_mask(strength, hole, 0, cutoff) if spec.feather and cutoff else hole


def has_few_levels(strength: np.ndarray) -> bool:
    """Return whether a sample of the H×W `strength` has at most `MAX_LABEL_LEVEL_COUNT` positive levels."""
    foreground = strength[sample_true_coordinates(strength > 0)]
    return len(np.unique(foreground.astype(float))) <= MAX_LABEL_LEVEL_COUNT


def create_soft_mask(strength: np.ndarray, hole: np.ndarray, noise_level: float, cutoff: float) -> np.ndarray:
    """Return uint8 coverage: full in `hole`, and proportional to `strength` between `noise_level` and `cutoff`."""
    coverage = to_coverage(hole)
    feather_zone = (strength > noise_level) & ~hole
    exact_coverage = strength[feather_zone] * np.float64(FULL_COVERAGE / cutoff)
    coverage[feather_zone] = np.ceil(exact_coverage.round(COVERAGE_DECIMALS)).clip(max=FULL_COVERAGE)
    return coverage


def _find_undefined_values(raster: Raster, values: np.ndarray) -> np.ndarray:
    """Return where the mask declares that it has no data. If it has no other nonzero value, those are its flags."""
    no_values = np.broadcast_to(False, values.shape)
    is_nonzero = values != 0
    is_undefined = raster.get_missing_mask()[..., : values.shape[2]] & is_nonzero
    undefined_count = np.count_nonzero(is_undefined)
    if not undefined_count:
        return no_values
    if undefined_count == np.count_nonzero(is_nonzero):
        logger.info("the mask's only nonzero values are its nodata, so they are used as flags")
        return no_values
    logger.info("the mask's own nodata values mark nothing; remove its nodata tag to make them holes")
    return is_undefined
