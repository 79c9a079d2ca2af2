"""Segmentation of a drawing by color quantization, with two-color unmixing along anti-aliased edges.

The palette holds the colors of flat areas and of thin strokes. Palette colors that merge by smooth shading share one
label. The private functions take colors that are scaled so that the color tolerance is a Euclidean distance of 1.
"""

from typing import NamedTuple

import numpy as np

from inpaintkit.runtime.jit import kernel

UNKNOWN = -1  # The label, the palette index and the pixel type of a pixel that is not known.

# Pixel types.
FLAT = 0  # In a 2×2 block of one color.
RIDGE = 1  # Not flat, and a local extremum of color, as in a thin stroke.
RAMP = 2  # Not flat, and between its neighbors in color.

# Noise estimation. Differences and tolerances are root-mean-square over the channels.
MIN_COLOR_TOLERANCE = 0.03  # Colors closer than this are the same, even in an image without noise.
MAX_COLOR_TOLERANCE = 0.09
MAX_NOISE_DIFFERENCE = 0.08  # A larger difference between neighbors is an edge.
RINGING_OFFSETS_PIXELS = np.array([-4, -3, 3, 4])  # From an edge.
NOISE_PERCENTILE = 60
TOLERANCE_TO_NOISE_RATIO = 4.0
DIFFERENCE_SAMPLE_COUNT = 24000  # For each axis.

# The palette. Distances are in tolerances.
MAX_PALETTE_SIZE = 40
PALETTE_SAMPLE_COUNT = 3000
MIN_STROKE_PIXEL_COUNT = 3  # Fewer pixels of a color are a speck.
MIN_STROKE_DISTANCE = 3.0  # Of a color that occurs only in thin strokes, from every blend of two palette colors.
FRINGE_CONTRAST_FRACTION = 0.2  # JPEG's colors deviate from a true blend by this fraction of an edge's contrast.
MAX_SHADING_DISTANCE = 0.35  # A smaller difference between neighbors is shading, not an edge.
MIN_SHADING_VOTE_COUNT = 3  # Smooth transitions minus abrupt ones, for two palette colors to share a label.

# Unmixing. Distances and penalties are in tolerances.
CERTAIN_MATCH_DISTANCE = 0.5  # Palette colors are about 1 or more apart, so the search can stop at one this close.
NEIGHBORHOOD_RADIUS_PIXELS = 2  # A blend is made of palette colors that occur unmixed within this radius...
ABSENT_COLOR_PENALTY = 1.5  # ...unless a different color reduces the residual by this much.
PENALTY_PER_PIXEL = 0.1  # Of the distance to the nearest unmixed occurrence.
MIN_STROKE_COVERAGE = 0.3  # A ridge pixel belongs to its stroke from this coverage on.


class ColorSegmentation(NamedTuple):
    """The K color labels of a drawing, and the label and the coverage of each pixel."""

    labels: np.ndarray  # H×W int32: the label that covers most of the pixel, or `UNKNOWN`. Rarer labels are higher.
    coverage: np.ndarray  # H×W float32: the fraction of the pixel that its label covers.
    residuals: np.ndarray  # H×W float32: the distance from the fitted blend, in tolerances.
    is_flat: np.ndarray  # H×W bool: the pixels in flat areas, whose colors are unmixed.
    colors: np.ndarray  # K×C: the most frequent color of each label.


def sample_neighbor_differences(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the root-mean-square color differences between `known` neighbors of C×H×W `values`.

    The result is 1-D, in order along evenly spaced rows and then along evenly spaced columns.
    """
    stride = 1 + known.size // DIFFERENCE_SAMPLE_COUNT
    samples = []
    for oriented_values, oriented_known in ((values, known), (values.swapaxes(1, 2), known.T)):
        line_values = oriented_values[:, ::stride]
        line_known = oriented_known[::stride]
        differences = np.sqrt(np.square(np.diff(line_values)).mean(axis=0))
        samples.append(differences[line_known[:, 1:] & line_known[:, :-1]])
    return np.concatenate(samples)


def estimate_color_tolerance(values: np.ndarray, known: np.ndarray) -> float:
    """Estimate from the noise of C×H×W `values` the distance per channel within which two colors are the same."""
    differences = sample_neighbor_differences(values, known)
    # JPEG ringing occurs only next to edges, so the noise is measured there.
    edge_indices = np.flatnonzero(differences > MAX_NOISE_DIFFERENCE)
    ringing_indices = (edge_indices[:, None] + RINGING_OFFSETS_PIXELS).clip(0, len(differences) - 1)
    noise_samples = differences[ringing_indices] if ringing_indices.size else differences
    noise_samples = noise_samples[noise_samples <= MAX_NOISE_DIFFERENCE]
    noise_level = float(np.percentile(noise_samples, NOISE_PERCENTILE)) if noise_samples.size else 0.0
    return min(max(TOLERANCE_TO_NOISE_RATIO * noise_level, MIN_COLOR_TOLERANCE), MAX_COLOR_TOLERANCE)


def segment_colors(values: np.ndarray, known: np.ndarray, tolerance: float) -> ColorSegmentation:
    """Segment the `known` pixels of C×H×W `values` by color. `tolerance` is from `estimate_color_tolerance`."""
    from scipy import ndimage

    color_scale = np.float32(tolerance * len(values) ** 0.5)
    image = np.ascontiguousarray(np.moveaxis(values, 0, -1) / color_scale, np.float32)
    pixel_types = _classify_pixels(image, np.ascontiguousarray(known))
    is_flat = pixel_types == FLAT

    # In a noisy image, the fringes of edges are classified as flat too.
    is_noisy = tolerance > MIN_COLOR_TOLERANCE
    is_interior = ndimage.binary_erosion(is_flat) if is_noisy else is_flat
    palette = _find_dominant_colors(_sample_colors(image, is_interior if is_interior.any() else known))
    ridge_colors = _sample_colors(image, known & ~is_interior & (pixel_types != RAMP))
    palette = _add_stroke_colors(palette, ridge_colors, FRINGE_CONTRAST_FRACTION if is_noisy else 0.0)

    palette_indices, coverage, residuals = _unmix_pixels(image, pixel_types, palette)
    representatives = _group_shaded_colors(image, palette_indices, is_flat, len(palette))
    label_to_palette_index, palette_index_to_label = np.unique(representatives, return_inverse=True)
    # `UNKNOWN` is -1, so it indexes the appended element.
    labels = np.append(palette_index_to_label, UNKNOWN).astype(np.int32)[palette_indices]
    return ColorSegmentation(labels, coverage, residuals, is_flat, palette[label_to_palette_index] * color_scale)


def _sample_colors(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the N×C colors of about `PALETTE_SAMPLE_COUNT` pixels of H×W×C `image` where `mask` is true."""
    indices = np.flatnonzero(mask)
    odd_stride = (len(indices) // PALETTE_SAMPLE_COUNT) | 1
    return image.reshape(mask.size, -1)[indices[::odd_stride]]


def _find_dominant_colors(colors: np.ndarray) -> np.ndarray:
    """Cluster N×C `colors` greedily from the most frequent one, with radius 1, and return the clusters' medians."""
    channel_count = colors.shape[1]
    # Irrational weights give each cell of a grid in color space a distinct key.
    cell_keys = np.rint(2 * colors) @ np.sqrt(np.arange(channel_count) + np.pi)
    _, cell_indices, cell_counts = np.unique(cell_keys, return_inverse=True, return_counts=True)
    remaining_colors = colors[np.lexsort((cell_indices, -cell_counts[cell_indices]))]
    palette: list[np.ndarray] = []
    while len(remaining_colors) and len(palette) < MAX_PALETTE_SIZE:
        is_member = np.square(remaining_colors - remaining_colors[0]).sum(axis=1) < 1
        sorted_members = np.sort(remaining_colors[is_member], axis=0)
        palette.append(sorted_members[len(sorted_members) // 2])
        remaining_colors = remaining_colors[~is_member]
    return np.array(palette or [np.zeros(channel_count)], np.float32)


def _add_stroke_colors(palette: np.ndarray, ridge_colors: np.ndarray, fringe_fraction: float) -> np.ndarray:
    """Return `palette` extended by the `ridge_colors` that are not blends of two of its colors.

    The most extreme color is added first, because the remaining ones may be its blends.
    """
    while len(palette) < MAX_PALETTE_SIZE:
        contrasts = np.linalg.norm(palette[:, None] - palette, axis=2)
        residuals = _compute_blend_residuals(ridge_colors, palette, fringe_fraction * contrasts)
        is_unexplained = residuals > MIN_STROKE_DISTANCE
        ridge_colors = ridge_colors[is_unexplained]
        if len(ridge_colors) < MIN_STROKE_PIXEL_COUNT:
            break
        second_farthest_index = np.argsort(residuals[is_unexplained])[-2]
        palette = np.vstack([palette, ridge_colors[second_farthest_index]])
    return palette


def _group_shaded_colors(
    image: np.ndarray, palette_indices: np.ndarray, is_flat: np.ndarray, palette_size: int
) -> np.ndarray:
    """Return, for each palette color, the lowest palette index that is connected to it by smooth shading."""
    votes = np.zeros((palette_size, palette_size), int)
    orientations = (image, palette_indices, is_flat), (image.swapaxes(0, 1), palette_indices.T, is_flat.T)
    for colors, indices, flat_mask in orientations:
        y, x = np.nonzero((indices[1:] != indices[:-1]) & flat_mask[1:] & flat_mask[:-1])
        is_smooth = np.square(colors[y + 1, x] - colors[y, x]).sum(axis=1) < MAX_SHADING_DISTANCE**2
        np.add.at(votes, (indices[y, x], indices[y + 1, x]), np.where(is_smooth, 1, -1))
    is_connected = (votes + votes.T >= MIN_SHADING_VOTE_COUNT) | np.eye(palette_size, dtype=bool)
    for _ in range(palette_size.bit_length()):  # Transitive closure by repeated squaring.
        is_connected = is_connected @ is_connected
    return is_connected.argmax(axis=1)


@kernel
def _classify_pixels(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the H×W int8 pixel types of H×W×C `image`: `FLAT`, `RIDGE`, `RAMP` or `UNKNOWN`."""
    height, width = known.shape
    pixel_types = np.empty((height, width), np.int8)
    for y in range(height):
        for x in range(width):
            pixel_types[y, x] = RIDGE if known[y, x] else UNKNOWN
            if y and x and known[y, x] and known[y - 1, x] and known[y, x - 1] and known[y - 1, x - 1]:
                squared_range = 0.0
                for c in range(image.shape[2]):
                    block = image[y, x, c], image[y - 1, x, c], image[y, x - 1, c], image[y - 1, x - 1, c]
                    squared_range += (max(block) - min(block)) ** 2
                if squared_range < 1:
                    pixel_types[y, x] = pixel_types[y, x - 1] = FLAT
                    pixel_types[y - 1, x] = pixel_types[y - 1, x - 1] = FLAT
    for y in range(height):
        for x in range(width):
            if pixel_types[y, x] == RIDGE and _is_ramp(image, known, y, x):
                pixel_types[y, x] = RAMP
    return pixel_types


@kernel
def _is_ramp(image: np.ndarray, known: np.ndarray, y: int, x: int) -> bool:
    """Return whether the color is monotonic at (`y`, `x`) rather than extremal, summed over both axes."""
    monotonicity = 0.0
    for dy in range(2):
        dx = 1 - dy
        has_both_neighbors = dy <= y < known.shape[0] - dy and dx <= x < known.shape[1] - dx
        if has_both_neighbors and known[y - dy, x - dx] and known[y + dy, x + dx]:
            for c in range(image.shape[2]):
                center = image[y, x, c]
                monotonicity += (center - image[y - dy, x - dx, c]) * (image[y + dy, x + dx, c] - center)
        else:
            monotonicity += 1  # With one axis missing, only a clear extremum is a ridge.
    return monotonicity > 0


@kernel
def _fit_blend(colors: np.ndarray, color_index: int, palette: np.ndarray, a: int, b: int) -> tuple[float, float]:
    """Project `colors[color_index]` onto the segment from `palette[a]` to `palette[b]`.

    Return the fraction of `palette[b]` in that blend, and the distance from it.
    """
    dot_product = 0.0
    squared_length = 0.0
    squared_offset = 0.0
    for c in range(palette.shape[1]):
        direction = palette[b, c] - palette[a, c]
        offset = colors[color_index, c] - palette[a, c]
        dot_product += direction * offset
        squared_length += direction * direction
        squared_offset += offset * offset
    fraction = min(max(dot_product / squared_length, 0.0), 1.0) if squared_length > 0 else 0.0
    squared_distance = squared_offset - 2 * fraction * dot_product + fraction * fraction * squared_length
    return fraction, np.sqrt(max(squared_distance, 0.0))


@kernel
def _compute_blend_residuals(colors: np.ndarray, palette: np.ndarray, allowances: np.ndarray) -> np.ndarray:
    """Return the distance of each of N×C `colors` from the nearest blend, minus that pair's K×K `allowances`.

    A result below `MIN_STROKE_DISTANCE` is only an upper bound.
    """
    residuals = np.empty(len(colors), np.float32)
    for color_index in range(len(colors)):
        min_residual = np.inf
        for a in range(len(palette)):
            for b in range(a + 1):
                _, distance = _fit_blend(colors, color_index, palette, a, b)
                min_residual = min(min_residual, distance - allowances[a, b])
            if min_residual < MIN_STROKE_DISTANCE:
                break
        residuals[color_index] = min_residual
    return residuals


def _unmix_pixels(
    image: np.ndarray, pixel_types: np.ndarray, palette: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return three H×W arrays: each pixel's main palette index, the coverage of that color, and the residual."""
    palette_indices = np.full(pixel_types.shape, UNKNOWN, np.int64)
    unmixed_indices = np.full(pixel_types.shape, UNKNOWN, np.int64)
    coverage = np.ones(pixel_types.shape, np.float32)
    residuals = np.zeros(pixel_types.shape, np.float32)
    colors = image.reshape(pixel_types.size, -1)
    _assign_nearest_colors(
        colors, pixel_types.ravel(), palette, palette_indices.ravel(), unmixed_indices.ravel(), residuals.ravel()
    )
    _resolve_blends(colors, pixel_types, palette, unmixed_indices, palette_indices, coverage, residuals)
    return palette_indices, coverage, residuals


@kernel
def _assign_nearest_colors(
    colors: np.ndarray,
    pixel_types: np.ndarray,
    palette: np.ndarray,
    palette_indices: np.ndarray,
    unmixed_indices: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Write each known pixel's nearest palette color to flat `palette_indices`, and its distance to `residuals`.

    The index is also written to `unmixed_indices` if the pixel is certainly not a blend.
    """
    for pixel in range(len(colors)):
        if pixel_types[pixel] != UNKNOWN:
            residuals[pixel] = np.inf
            for a in range(len(palette)):
                _, distance = _fit_blend(colors, pixel, palette, a, a)
                if distance < residuals[pixel]:
                    palette_indices[pixel] = a
                    residuals[pixel] = distance
                if distance < CERTAIN_MATCH_DISTANCE:
                    break
            if pixel_types[pixel] == FLAT or (pixel_types[pixel] == RIDGE and residuals[pixel] < 1):
                unmixed_indices[pixel] = palette_indices[pixel]


@kernel
def _resolve_blends(
    colors: np.ndarray,
    pixel_types: np.ndarray,
    palette: np.ndarray,
    unmixed_indices: np.ndarray,
    palette_indices: np.ndarray,
    coverage: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Fit a blend of two palette colors to each known pixel that is not in `unmixed_indices`.

    Colors that occur unmixed nearby are preferred. H×W `palette_indices`, `coverage` and `residuals` are updated.
    """
    height, width = pixel_types.shape
    radius = NEIGHBORHOOD_RADIUS_PIXELS
    penalties = np.empty(len(palette), np.float32)
    for y in range(height):
        for x in range(width):
            if pixel_types[y, x] == UNKNOWN or unmixed_indices[y, x] != UNKNOWN:
                continue

            for a in range(len(palette)):
                penalties[a] = ABSENT_COLOR_PENALTY
            for v in range(max(y - radius, 0), min(y + radius + 1, height)):
                for u in range(max(x - radius, 0), min(x + radius + 1, width)):
                    if unmixed_indices[v, u] != UNKNOWN:
                        a = unmixed_indices[v, u]
                        penalties[a] = min(penalties[a], PENALTY_PER_PIXEL * ((v - y) ** 2 + (u - x) ** 2) ** 0.5)

            nearest_index = palette_indices[y, x]
            major_index = minor_index = nearest_index
            minor_fraction = 0.0
            best_cost = residuals[y, x] + 2 * penalties[nearest_index]
            for a in range(len(palette)):
                if penalties[a] < ABSENT_COLOR_PENALTY or a == nearest_index:
                    for b in range(len(palette)):
                        fraction, distance = _fit_blend(colors, y * width + x, palette, a, b)
                        cost = distance + penalties[a] + penalties[b]
                        if cost < best_cost:
                            best_cost = cost
                            residuals[y, x] = distance
                            major_index, minor_index = (b, a) if fraction > 0.5 else (a, b)
                            minor_fraction = 1 - fraction if fraction > 0.5 else fraction

            # A faint stroke covers less than half of its pixels, but more than of their neighbors.
            if minor_fraction > MIN_STROKE_COVERAGE and pixel_types[y, x] == RIDGE:
                mean_fraction = _compute_mean_fraction(colors, pixel_types, palette, y, x, major_index, minor_index)
                if mean_fraction < minor_fraction:
                    major_index = minor_index
                    minor_fraction = 1 - minor_fraction
            palette_indices[y, x] = major_index
            coverage[y, x] = 1 - minor_fraction


@kernel
def _compute_mean_fraction(
    colors: np.ndarray, pixel_types: np.ndarray, palette: np.ndarray, y: int, x: int, a: int, b: int
) -> float:
    """Return the mean fraction of `palette[b]`, in a blend with `palette[a]`, of the 3×3 pixels around (`y`, `x`)."""
    height, width = pixel_types.shape
    fraction_sum = 0.0
    pixel_count = 0
    for v in range(max(y - 1, 0), min(y + 2, height)):
        for u in range(max(x - 1, 0), min(x + 2, width)):
            if pixel_types[v, u] != UNKNOWN:
                fraction, _ = _fit_blend(colors, v * width + u, palette, a, b)
                fraction_sum += fraction
                pixel_count += 1
    return fraction_sum / pixel_count
