"""A heuristic classifier of what a raster's values represent, which decides what a good fill is.

The content type is "picture" (the fill should look plausible), "measurement" (the best estimate, with nothing
invented) or "classes" (only values that occur). Labels that are taken for a drawing come to no harm, because a picture
that `is_hard_edged` gets no new value either. `value_sample` defines the statistics.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from inpaintkit.core.dtypes import get_white_level, is_normalized_integer
from inpaintkit.core.raster import COLOR_CHANNEL_COUNTS, Raster, RasterSource
from inpaintkit.core.tiling import get_sample_tiles
from inpaintkit.core.value_sample import MIN_TRANSITION_COUNT, TILE_SIZE, ValueSample, sample_channels, sample_tiles

Frame = TypeVar("Frame")

SAMPLE_FRAME_COUNT = 3
SAMPLE_BAND_COUNT = 8
CLASS_BAND_INDICES = (0, -2, -1)  # The bands in which satellite scenes store flags or classes.

# Hard-edged data.
MAX_BLEND_FRACTION = 0.2  # Of the transitions. A photograph has about a third, and an anti-aliased drawing a half.
MIN_FLAT_FRACTION = 0.5  # Of the runs.
MAX_TYPICAL_CLASS_COUNT = 64
MIN_MANY_CLASSES_FLAT_FRACTION = 0.8  # Of the runs, with more than `MAX_TYPICAL_CLASS_COUNT` classes.
MIN_CRISP_FRACTION = 0.25  # Of the transitions.

# A quantized gradient is piecewise constant too, but has evenly spaced levels, and changes by one level at a time.
MIN_EVEN_SPACING_FRACTION = 0.8  # Of the differences between consecutive levels.
MAX_SPACING_RATIO = 1.5  # Of such a difference to the one before it, if they are to count as even.
LEGEND_CODE_SPACING = 5  # Legends often count in fives or tens.
MAX_FIRST_CLASS_CODE = 20  # Levels that start between 0 and this look like class codes.
MAX_TRIVIAL_CODE_COUNT = 3  # Up to this many levels are classes if they look like codes or are spaced by more than 1.
MAX_CHANCE_ADJACENCY_LEVEL_COUNT = 4  # Among so few levels, most transitions are to an adjacent level by chance.
MIN_GRADIENT_ADJACENT_FRACTION = 0.6  # Of the transitions: those to an adjacent level.
MIN_STRICT_GRADIENT_ADJACENT_FRACTION = 0.95  # The same, for levels that look like class codes or are few.

# Class maps that were classified pixel by pixel.
MIN_COMMON_CODE_FRACTION = 0.01  # Of the pixels. The spacing of rarer codes is ignored.
MIN_COMMON_CODE_COUNT = 3  # Fewer codes have no spacings to compare.
MIN_COMMON_CODES_TOTAL_FRACTION = 0.8  # Of the pixels, if uneven spacing of the common codes is to count.
MIN_NEIGHBOR_AGREEMENT = 0.25  # Cohen's kappa of adjacent pixels: 0 by chance, and 1 if all are equal.
MIN_UNORDERED_DISTANCE_RATIO = 0.8  # The mean rank distance of unequal neighbors, over that of random unequal pixels.

# Gray pictures.
MAX_8_BIT_VALUE = 255
MAX_8_BIT_ROUNDING_ERROR = 0.1  # In 8-bit levels.
MAX_LABEL_BEFORE_IGNORE_VALUE = 40  # Labels up to this may come with one high value, such as 255, for "ignore".
MIN_DRAWING_EDGE_FRACTION = 0.05  # The median transition over the range. A field that is mostly zero rises more gently.
MIN_GRAIN_FRACTION = 0.003  # The median second difference over the value, in 16 bits. A surface is smoother.
MIN_DIM_GRAIN_FRACTION = 0.01  # The same, if no value reaches half of white.
MAX_ELEVATION_METERS = 9000  # The values of a dim scan are below this too.
MAX_TERRAIN_ROUGHNESS = 0.95  # The mean absolute second difference over the first. Film grain has a higher ratio.


def detect_content_type(frames: Sequence[RasterSource]) -> str:
    """Return the content type of `frames`, from their tags, then their dtype and channels, then their values."""
    info = frames[0].info
    is_scientific = info.has_scientific_tags
    may_be_image = not is_scientific and is_normalized_integer(info.dtype)
    if info.has_palette:
        is_picture = not is_scientific
    elif info.color_model != "gray":
        is_picture = not is_scientific or info.dtype.itemsize == 1
    else:
        is_picture = may_be_image and 1 < info.band_count <= COLOR_CHANNEL_COUNTS["CMYK"]
    if is_picture:
        return "picture"

    bands = np.unique(np.linspace(0, info.band_count - 1, SAMPLE_BAND_COUNT, dtype=int)).tolist()
    samples = sample_channels(select_sample_frames(frames), bands)
    if info.has_palette:
        return "classes" if _is_class_map(_select_richest_sample(samples)) else "picture"
    is_class_map = all(_is_class_map(sample) for sample in samples)
    if info.band_count == 1 and not is_scientific:
        (sample,) = samples
        if _has_gray_levels(sample) and not (is_class_map and _has_serial_numbers(sample)):
            return "picture"
        if may_be_image and not is_class_map and (info.dtype.itemsize == 1 or _has_grain(sample)):
            return "picture"
    return "classes" if is_class_map else "measurement"


def find_class_bands(frames: Sequence[RasterSource]) -> tuple[int, ...]:
    """Return the bands of a multi-band measurement that hold classes, such as a satellite scene's quality flags."""
    info = frames[0].info
    if info.band_count <= 1 or info.has_palette:
        return ()
    bands = sorted({index % info.band_count for index in CLASS_BAND_INDICES})
    samples = sample_channels(select_sample_frames(frames), bands)
    return tuple(band for band, sample in zip(bands, samples, strict=True) if _is_class_map(sample))


def is_hard_edged(raster: Raster) -> bool:
    """Return whether `raster` has few values and no blends of them, as labels, pixel art and bilevel scans do."""
    tiles = get_sample_tiles(raster.shape, TILE_SIZE, 2, equal_sizes=True)
    (sample,) = sample_tiles(raster, tiles, [0])  # This suffices for most photographs.
    if len(sample.levels) > MAX_TYPICAL_CLASS_COUNT and sample.flat_fraction < MIN_FLAT_FRACTION:
        return False
    sample = _select_richest_sample(sample_channels([raster], range(raster.channel_count)))
    if len(sample.levels) < 2 or sample.blend_fraction > MAX_BLEND_FRACTION:
        return False
    has_few_tones = len(sample.levels) <= MAX_TYPICAL_CLASS_COUNT and _has_steep_edges(sample)
    return (has_few_tones or _is_piecewise_constant(sample)) and not _is_quantized_gradient(sample, may_be_codes=False)


def select_sample_frames(frames: Sequence[Frame]) -> list[Frame]:
    """Return the evenly spaced elements of `frames` whose values decide the content type."""
    return [frames[index] for index in np.unique(np.linspace(0, len(frames) - 1, SAMPLE_FRAME_COUNT, dtype=int))]


def _select_richest_sample(samples: Sequence[ValueSample]) -> ValueSample:
    """Return the channel with the most levels, which is the first to show blends or a gradient."""
    return max(samples, key=lambda sample: len(sample.levels))


def _has_serial_numbers(sample: ValueSample) -> bool:
    """Return whether the levels count objects. A picture's methods would take such close levels for one shade."""
    levels = sample.levels
    if levels.dtype.kind != "u" or len(levels) <= MAX_TRIVIAL_CODE_COUNT:
        return False
    return bool(len(levels) > levels[-1] / 2 or levels[-2] <= MAX_LABEL_BEFORE_IGNORE_VALUE)


def _has_gray_levels(sample: ValueSample) -> bool:
    """Return whether the levels span black to white, in the steps of an 8-bit image or as the tones of a drawing."""
    dtype = sample.levels.dtype
    if not sample.levels.size or not (dtype.kind == "f" or is_normalized_integer(dtype)):
        return False
    levels = sample.levels.astype(float) / get_white_level(dtype)
    if levels[0] < 0 or levels[-1] > 1 or (dtype.kind != "f" and levels[-1] < 0.5):
        return False
    if np.abs(levels * MAX_8_BIT_VALUE - np.rint(levels * MAX_8_BIT_VALUE)).max() < MAX_8_BIT_ROUNDING_ERROR:
        return True
    has_many_labels = dtype.kind == "u" and len(levels) > MAX_CHANCE_ADJACENCY_LEVEL_COUNT and _is_class_map(sample)
    return bool(sample.flat_fraction >= MIN_FLAT_FRACTION and _has_steep_edges(sample) and not has_many_labels)


def _has_steep_edges(sample: ValueSample) -> bool:
    """Return whether most transitions are edges, and not noise or shading."""
    heights = np.abs(np.diff(sample.transitions[1:3].astype(float), axis=0))
    return not heights.size or np.median(heights) >= MIN_DRAWING_EDGE_FRACTION * np.ptp(sample.levels.astype(float))


def _has_grain(sample: ValueSample) -> bool:
    """Return whether 16-bit values show the grain of a photograph, unlike depth, terrain, or data too sparse to tell.

    A measurement's fill is the harmless one: it only lacks texture, whereas a picture's fill terraces a slope.
    """
    white_level = get_white_level(sample.levels.dtype)
    runs = sample.runs[:, ((sample.runs > 0) & (sample.runs < white_level)).all(axis=0)].astype(float)
    if runs.shape[1] < MIN_TRANSITION_COUNT:
        return False
    curvatures = np.abs(np.diff(runs, 2, axis=0))
    is_smooth = curvatures.mean() < MAX_TERRAIN_ROUGHNESS * np.abs(np.diff(runs, axis=0)).mean()
    if is_smooth and MAX_8_BIT_VALUE < sample.levels[-1] < MAX_ELEVATION_METERS:
        return False
    min_grain = MIN_DIM_GRAIN_FRACTION if sample.levels[-1] < white_level / 2 else MIN_GRAIN_FRACTION
    return bool(np.median(curvatures / runs[1:3]) >= min_grain)


def _is_class_map(sample: ValueSample) -> bool:
    levels = sample.levels
    is_integral = levels.dtype.kind != "f" or (levels == np.rint(levels)).all()
    max_level_count = sample.runs.shape[1] // 2 if is_integral else MAX_TYPICAL_CLASS_COUNT  # Sparse data has few runs.
    if not 2 <= len(levels) <= max_level_count:
        return False
    if is_integral and _is_speckled_class_map(sample):
        return True
    return _is_piecewise_constant(sample) and not _is_quantized_gradient(sample, may_be_codes=bool(is_integral))


def _is_speckled_class_map(sample: ValueSample) -> bool:
    """Return whether `sample` looks classified pixel by pixel.

    Such a map has few flat areas, but its few codes form clusters, and are unevenly spaced or have no order.
    """
    codes, ranks, counts = np.unique(sample.runs[1:3], return_inverse=True, return_counts=True)
    frequencies = counts / max(counts.sum(), 1)
    is_common = frequencies >= MIN_COMMON_CODE_FRACTION
    common_codes = codes[is_common].astype(float)
    if len(common_codes) < MIN_COMMON_CODE_COUNT or len(codes) > MAX_TYPICAL_CLASS_COUNT:
        return False
    chance_agreement = np.square(frequencies).sum()
    if sample.flat_fraction - chance_agreement < MIN_NEIGHBOR_AGREEMENT * (1 - chance_agreement):
        return False

    spacings = np.diff(common_codes)
    if spacings.max() > 2 * spacings.min() and frequencies[is_common].sum() > MIN_COMMON_CODES_TOTAL_FRACTION:
        return True

    all_ranks = np.arange(len(codes))
    rank_distances = np.abs(np.subtract.outer(all_ranks, all_ranks))
    mean_random_distance = frequencies @ rank_distances @ frequencies / (1 - chance_agreement)
    left_ranks, right_ranks = ranks.reshape(2, -1)
    transition_count = np.count_nonzero(left_ranks != right_ranks)
    min_total_distance = MIN_UNORDERED_DISTANCE_RATIO * mean_random_distance * transition_count
    is_unordered = np.abs(left_ranks - right_ranks).sum() >= min_total_distance > 0
    return bool(is_unordered and len(common_codes) > MAX_CHANCE_ADJACENCY_LEVEL_COUNT)


def _is_piecewise_constant(sample: ValueSample) -> bool:
    has_many_levels = len(sample.levels) > MAX_TYPICAL_CLASS_COUNT
    is_flat = sample.flat_fraction >= (MIN_MANY_CLASSES_FLAT_FRACTION if has_many_levels else MIN_FLAT_FRACTION)
    return is_flat and sample.crisp_fraction >= MIN_CRISP_FRACTION and sample.blend_fraction <= MAX_BLEND_FRACTION


def _is_quantized_gradient(sample: ValueSample, may_be_codes: bool) -> bool:
    """Return whether `sample`, with at least two levels, is a gentle slope that was rounded."""
    levels = sample.levels.astype(float)
    spacings = np.diff(levels)
    spacing = spacings.min()
    # The spacing may grow slowly, as that of depths from a rounded disparity does.
    is_evenly_spaced = (
        np.mean(spacings < MAX_SPACING_RATIO * np.r_[spacing, spacings[:-1]]) >= MIN_EVEN_SPACING_FRACTION
    )
    is_legend = may_be_codes and spacing % LEGEND_CODE_SPACING == 0 and np.median(spacings) == spacing
    if not is_evenly_spaced or is_legend:
        return False
    starts_like_codes = may_be_codes and 0 <= levels[0] <= MAX_FIRST_CLASS_CODE
    is_unit_step = spacing == 1 and (may_be_codes or sample.levels.dtype.kind != "f")  # In a float picture, 1 is white.
    if (starts_like_codes or not is_unit_step) and len(levels) <= MAX_TRIVIAL_CODE_COUNT:
        return False

    rank_steps = np.abs(np.diff(np.searchsorted(sample.levels, sample.transitions[1:3]), axis=0))
    is_strict = starts_like_codes or len(levels) <= MAX_CHANCE_ADJACENCY_LEVEL_COUNT
    min_adjacent_fraction = MIN_STRICT_GRADIENT_ADJACENT_FRACTION if is_strict else MIN_GRADIENT_ADJACENT_FRACTION
    return bool(np.count_nonzero(rank_steps == 1) >= min_adjacent_fraction * rank_steps.size)
