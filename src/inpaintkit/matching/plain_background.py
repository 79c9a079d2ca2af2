"""Detection and synthesis of the plain background around a hole among irregular strokes, such as paper among text.

A patch or regression method takes such strokes for a texture. They do not predict each other, so it copies fragments
of them, or their gray mean. The surroundings of the hole are therefore separated into a smooth background, its grain,
and a foreground of high contrast. If no foreground continues through the hole, only the first two are filled in.
"""

from typing import NamedTuple

import numpy as np

from inpaintkit.core.canvas import Canvas, Crop
from inpaintkit.core.regions import MAX_COMPACT_AREA_RATIO, TILE_SIZE, Region, measure_thickness
from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.ops.box_filter import apply_box_filter
from inpaintkit.ops.morphology import dilate_square, erode_square, get_boundary, label_components
from inpaintkit.ops.tension_spline import interpolate_tension_spline

MIN_HOLE_THICKNESS = 7  # A thinner hole cannot hold a line of text.

# The context of a hole is a band as wide as a multiple of its thickness, within these limits.
CONTEXT_THICKNESS_RATIO = 1.5
MIN_CONTEXT_PIXELS = 24
MAX_CONTEXT_PIXELS = 128

SCREENING_SIZE = 96  # The number of samples along the longer side of the box that `may_have_plain_background` reads.
TREND_SAMPLE_COUNT = 4000
TREND_ITERATION_COUNT = 8
MAX_INLIER_NOISE_RATIO = 4
# Percentiles of the distances from the trend. Dense, blurred text covers more than half of a page.
NOISE_PERCENTILE = 25
CONTRAST_PERCENTILE = 99.5
MIN_CONTRAST_TO_NOISE_RATIO = 16

# Fractions of the contrast.
STROKE_CONTRAST_FRACTION = 0.5
FOREGROUND_CONTRAST_FRACTION = 0.25
FAINT_CONTRAST_FRACTION = 0.03
FAINT_NOISE_RATIO = 6  # Faint foreground also exceeds this multiple of the noise.

HALO_WINDOW_SIZE = 5  # Blur and ringing surround the foreground within this window.
FAINT_HALO_WINDOW_SIZE = 3
SHADING_WINDOW_SIZE = 15  # Finer variation of the background is grain.
MIN_POLARITY = 0.9  # The magnitude of the mean foreground residual, over the mean magnitude.
MAX_BOUNDARY_STROKE_FRACTION = 0.5
MIN_CONTACT_CONTRAST_FRACTION = 0.9  # Of the contrast that a line would have where it enters the hole.
MIN_SOLID_THICKNESS = 5  # Foreground is solid, and not a stroke, if it is at least this thick,
SOLID_THICKNESS_FRACTION = 0.25  # and at least this fraction of the hole's thickness.
MAX_SOLID_FRACTION = 0.15  # Of the strokes.

MIN_PERIODIC_CORRELATION = 0.75
MIN_PERIODIC_OVERLAP_FRACTION = 0.4  # Of the foreground, for a translation to be compared.

GRAIN_BLOCK_SIZE = 8
# Grain is copied from this fraction of the background: where a window of this size has the least foreground.
GRAIN_SOURCE_FRACTION = 0.1
GRAIN_SOURCE_WINDOW_SIZE = 23


class PlainBackground(NamedTuple):
    """The background of `crop`, which is the sum of `shading` and `grain`."""

    crop: Crop
    shading: np.ndarray  # C×H×W, also in the hole.
    is_visible: np.ndarray  # H×W: the known pixels that show the background.

    def synthesize_grain(self, rng: np.random.Generator) -> np.ndarray:
        """Return C×N grain for the N pixels of `crop.hole`, copied in blocks from the visible background."""
        visible_pixels = np.argwhere(self.is_visible)
        visible_fractions = apply_box_filter(self.is_visible, GRAIN_SOURCE_WINDOW_SIZE)[self.is_visible]
        source_pixels = visible_pixels[visible_fractions >= np.quantile(visible_fractions, 1 - GRAIN_SOURCE_FRACTION)]
        grid_shape = [divide_ceil(length, GRAIN_BLOCK_SIZE) for length in self.is_visible.shape]
        blocks, offsets = np.divmod(np.argwhere(self.crop.hole), GRAIN_BLOCK_SIZE)
        sources = rng.choice(source_pixels, grid_shape)[*blocks.T] + offsets - GRAIN_BLOCK_SIZE // 2
        sources = np.abs(sources) % self.is_visible.shape
        is_hidden = ~self.is_visible[*sources.T]
        sources[is_hidden] = rng.choice(source_pixels, np.count_nonzero(is_hidden))
        return self.crop.values[:, *sources.T] - self.shading[:, *sources.T]


def may_have_plain_background(canvas: Canvas, region: Region) -> bool:
    """Return whether a sparse sample around `region` is mostly smooth, with some foreground. Few photographs are."""
    box = region.box.expand(MAX_CONTEXT_PIXELS, canvas.shape)
    values, known = canvas.read_window(box, divide_ceil(max(box.shape), SCREENING_SIZE))
    if not known.any():
        return False
    noise, contrast = _measure_noise_and_contrast((values - _fit_trend(values, known, known))[:, known])
    return contrast > MIN_CONTRAST_TO_NOISE_RATIO * noise


def find_plain_background(canvas: Canvas, region: Region) -> PlainBackground | None:
    """Return the background around the connected hole `region`, or None if something else may belong in the hole."""
    is_compact = region.hole.size <= max(MAX_COMPACT_AREA_RATIO * int(region.hole.sum()), TILE_SIZE**2)
    if not is_compact or min(region.box.shape) < MIN_HOLE_THICKNESS:
        return None
    thickness = measure_thickness(region)
    if thickness < MIN_HOLE_THICKNESS:
        return None
    margin = max(_get_max_letter_size(thickness), MIN_CONTEXT_PIXELS)
    crop = canvas.crop(region, margin)
    context = crop.known & dilate_square(crop.hole, 2 * margin + 1)
    boundary = crop.known & get_boundary(crop.hole)
    if not boundary.any():
        return None

    trend = _fit_trend(crop.values, context, boundary)
    residuals = (crop.values - trend) * crop.known
    noise, contrast = _measure_noise_and_contrast(residuals[:, context])
    if contrast <= MIN_CONTRAST_TO_NOISE_RATIO * noise:
        return None
    contrasts = _measure_distances(residuals) / contrast
    strokes = contrasts > STROKE_CONTRAST_FRACTION
    foreground = contrasts > FOREGROUND_CONTRAST_FRACTION
    is_visible = context & ~dilate_square(foreground, HALO_WINDOW_SIZE)
    if not is_visible.any() or not _has_one_polarity(residuals[:, foreground & context]):
        return None
    if not _are_thin(strokes, boundary, thickness) or _has_crossing_structure(crop, foreground, contrasts, thickness):
        return None

    # Relative to the local shading, fainter structures are detectable, such as ruled lines.
    shading = trend + _interpolate_local_means(residuals, is_visible)
    contrasts = _measure_distances(crop.values - shading) / contrast
    faint_foreground = is_visible & (contrasts > max(FAINT_CONTRAST_FRACTION, FAINT_NOISE_RATIO * noise / contrast))
    is_visible &= ~dilate_square(faint_foreground, FAINT_HALO_WINDOW_SIZE)
    if not is_visible.any() or _has_crossing_structure(crop, faint_foreground, contrasts, thickness):
        return None
    if _is_periodic(strokes, crop.known, thickness):
        return None
    return PlainBackground(crop, trend + _interpolate_local_means(residuals, is_visible), is_visible)


def _get_max_letter_size(thickness: int) -> int:
    """Return the size in pixels of the largest foreground component that does not cross a hole of `thickness`."""
    return min(int(CONTEXT_THICKNESS_RATIO * thickness), MAX_CONTEXT_PIXELS)


def _measure_distances(differences: np.ndarray) -> np.ndarray:
    """Return the root mean square of C×… `differences` over the channels."""
    return np.sqrt(np.square(differences).mean(axis=0))


def _measure_noise_and_contrast(residuals: np.ndarray) -> tuple[float, float]:
    """Return the typical magnitude of the C×N `residuals` from the trend in the background, and in the foreground."""
    noise, contrast = np.percentile(_measure_distances(residuals), (NOISE_PERCENTILE, CONTRAST_PERCENTILE))
    return float(noise), float(contrast)


def _fit_trend(values: np.ndarray, context: np.ndarray, initial_mask: np.ndarray) -> np.ndarray:
    """Return the C×H×W quadratic surface that fits most `context` pixels, by iteratively trimmed least squares.

    The iteration starts from the median of the pixels in `initial_mask`.
    """
    height, width = context.shape
    y = np.linspace(-1, 1, height, dtype=np.float32)[:, None]
    x = np.linspace(-1, 1, width, dtype=np.float32)
    terms = np.stack(np.broadcast_arrays(np.float32(1), y, x, y * y, y * x, x * x))
    coordinates = np.argwhere(context)
    rows, columns = coordinates[:: divide_ceil(len(coordinates), TREND_SAMPLE_COUNT)].T
    design = np.ascontiguousarray(terms[:, rows, columns], float)
    samples = np.ascontiguousarray(values[:, rows, columns], float)
    predictions = np.median(values[:, initial_mask], axis=1, keepdims=True)
    noise_rank = len(rows) * NOISE_PERCENTILE // 100
    for _ in range(TREND_ITERATION_COUNT):
        distances = _measure_distances(samples - predictions)
        is_inlier = distances <= MAX_INLIER_NOISE_RATIO * np.partition(distances, noise_rank)[noise_rank]
        inlier_design = design * is_inlier
        coefficients = np.linalg.lstsq(inlier_design @ design.T, inlier_design @ samples.T)[0]  # The normal equations.
        predictions = coefficients.T @ design
    return np.einsum("tc,thw->chw", coefficients.astype(np.float32), terms)


def _interpolate_local_means(values: np.ndarray, is_visible: np.ndarray) -> np.ndarray:
    """Return the local means of C×H×W `values` at the pixels of `is_visible`, and a harmonic fill elsewhere."""
    weights = apply_box_filter(is_visible.astype(np.float32), SHADING_WINDOW_SIZE)
    means = np.stack([apply_box_filter(plane * is_visible, SHADING_WINDOW_SIZE) for plane in values])
    np.divide(means, weights, out=means, where=is_visible)
    return interpolate_tension_spline(means, is_visible, tension=1.0, sweeps=4)


def _has_one_polarity(residuals: np.ndarray) -> bool:
    """Return whether the C×N foreground `residuals` have similar directions, unlike those of a natural texture."""
    return bool(_measure_distances(residuals.mean(axis=1)) >= MIN_POLARITY * _measure_distances(residuals).mean())


def _are_thin(strokes: np.ndarray, boundary: np.ndarray, thickness: int) -> bool:
    """Return whether the H×W `strokes` are thin for a hole of `thickness`, and leave most of its `boundary` plain."""
    solid_size = max(int(SOLID_THICKNESS_FRACTION * thickness), MIN_SOLID_THICKNESS) | 1
    solids = dilate_square(erode_square(strokes, solid_size), solid_size)
    if (solids & boundary).any() or solids.sum() > MAX_SOLID_FRACTION * strokes.sum():
        return False
    return bool(strokes[boundary].mean() <= MAX_BOUNDARY_STROKE_FRACTION)


def _has_crossing_structure(crop: Crop, foreground: np.ndarray, contrasts: np.ndarray, thickness: int) -> bool:
    """Return whether a component of `foreground` touches the hole, and is larger than a letter or leaves `crop`.

    A component may continue under other holes.
    `contrasts` is H×W, relative to the foreground's. A contact that is fainter than its component is only its halo.
    """
    labels, _ = label_components(foreground | ~(crop.known | crop.hole))
    is_distant = ~dilate_square(crop.hole, 2 * _get_max_letter_size(thickness) - 1)
    is_distant[[0, -1]] = is_distant[:, [0, -1]] = True
    mean_contrasts = np.bincount(labels[foreground], contrasts[foreground]) / np.bincount(labels[foreground]).clip(1)
    contacts = foreground & get_boundary(crop.hole)
    min_contrasts = np.minimum(mean_contrasts[labels[contacts]], STROKE_CONTRAST_FRACTION)
    touching_labels = labels[contacts][contrasts[contacts] >= MIN_CONTACT_CONTRAST_FRACTION * min_contrasts]
    return bool(np.isin(touching_labels, labels[is_distant]).any())


def _is_periodic(strokes: np.ndarray, known: np.ndarray, thickness: int) -> bool:
    """Return whether a translation that is at least half of `thickness` maps the H×W `strokes` onto themselves."""
    shape = [2 * length for length in known.shape]
    stroke_spectrum, known_spectrum = np.fft.rfft2(np.array([strokes, known], np.float32), shape)
    matched_counts = np.fft.irfft2(stroke_spectrum * stroke_spectrum.conj(), shape)
    # The mean number of stroke pixels that the translation, and its inverse, map to known pixels.
    compared_counts = np.fft.irfft2((stroke_spectrum * known_spectrum.conj()).real, shape)
    row_shifts, column_shifts = (np.abs(np.fft.fftfreq(length, 1 / length)) for length in shape)
    is_candidate = np.maximum.outer(row_shifts, column_shifts) >= thickness / 2
    is_candidate &= compared_counts > MIN_PERIODIC_OVERLAP_FRACTION * strokes.sum()
    return bool((is_candidate & (matched_counts > MIN_PERIODIC_CORRELATION * compared_counts)).any())
