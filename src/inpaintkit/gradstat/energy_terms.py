"""Kernels for the gradient energies. Each pixel has five measures, and each measure's bin determines its cost.

An image is given as L×H×W×C `layers`, with H×W `labels` that select a layer for each pixel. The gradient of a color
image is the concatenation of its channels' gradients, scaled so that equal channels give the measures of a gray image.
With `central`, gradients are central differences. Otherwise they are taken over the 2×2 cell whose top-left pixel is
(y, x). A `box` is (top, left, bottom, right).

The state of an energy is passed as a tuple, whose last two arrays are scratch space for `compute_measures`:

- `field_arrays`, of a `Field`: layers, central, weights, costs, biases, gradients, measures.
- `mismatch_arrays`, of a `Mismatch`: layers, central, weights, biases, zones, expected_counts, scales, gradients,
  measures.
"""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import load_scalar

# Indices of the measures.
MAGNITUDE = 0
ANGLE_RIGHT = 1  # Between the gradients of a pixel and of its right neighbor.
ANGLE_DOWN = 2  # The same for its lower neighbor.
INTENSITY = 3
WAVELET = 4  # The magnitude of the cell's diagonal Haar detail.
MEASURE_COUNT = 5

BIN_WIDTH = 0.05
ANGLE_BIN_COUNT = 63  # They cover 0..π.
# A pair with a zero gradient has no angle, and is counted in one of two extra bins.
ONE_ZERO_GRADIENT_BIN = ANGLE_BIN_COUNT
TWO_ZERO_GRADIENTS_BIN = ANGLE_BIN_COUNT + 1
BIN_COUNT = ANGLE_BIN_COUNT + 2
BIN_EDGE_TOLERANCE = 1e-4  # In bins. Many 8-bit gradients lie exactly on a bin edge, where float32 could round down.

MIN_CENTRAL_MAGNITUDE = 1e-6  # Hsu's test for a zero gradient is exact.
MIN_CELL_MAGNITUDE = 0.02  # The direction of a weaker gradient is noise.
STENCIL_RADIUS = 2  # In pixels. The color of a pixel affects the measures up to this distance.

# Textures use fine bins, which are uniform in the square root of a magnitude.
FINE_BIN_COUNT = 24
MAX_FINE_MAGNITUDE = 0.56

# arccos(x) / √(1 − x) on 0..1, to within 1e-12, from the highest power down. The library's arccos is far slower.
_ARCCOS_SERIES = Chebyshev.interpolate(lambda x: np.arccos(x) / np.sqrt(1 - x), 13, (0, 1))
ARCCOS_COEFFICIENTS = _ARCCOS_SERIES.convert(kind=Polynomial).coef[::-1].copy()


@kernel
def compute_measures(
    layers: np.ndarray,
    labels: np.ndarray,
    central: bool,
    weights: np.ndarray,
    box: tuple[int, int, int, int],
    gradients: np.ndarray,
    measures: np.ndarray,
) -> None:
    """Write H×W×2C `gradients` within `box`, and the H×W×5 `measures` there that have nonzero `weights`.

    Magnitudes are always written. Angles with a neighbor outside `box` are not.
    """
    # The clamp lets the compiler omit the test for a negative index.
    top, left, bottom, right = max(box[0], 0), max(box[1], 0), box[2], box[3]
    last_row = labels.shape[0] - 1
    last_column = labels.shape[1] - 1
    channel_count = layers.shape[3]
    for y in range(top, bottom):
        previous_y = max(y - 1, 0)
        next_y = min(y + 1, last_row)
        for x in range(left, right):
            previous_x = max(x - 1, 0)
            next_x = min(x + 1, last_column)
            squared_gradient_sum = 0.0
            squared_detail_sum = 0.0
            value_sum = 0.0
            for channel in range(channel_count):
                # The cell is [[a, b], [c, d]].
                a = _get_value(layers, labels, y, x, channel)
                b = _get_value(layers, labels, y, next_x, channel)
                c = _get_value(layers, labels, next_y, x, channel)
                d = _get_value(layers, labels, next_y, next_x, channel)
                if central:  # One-sided at the border.
                    upper_value = _get_value(layers, labels, previous_y, x, channel)
                    dy = (c - upper_value) * (0.5 if next_y - previous_y == 2 else 1.0)
                    left_value = _get_value(layers, labels, y, previous_x, channel)
                    dx = (b - left_value) * (0.5 if next_x - previous_x == 2 else 1.0)
                else:
                    dy = ((c - a) + (d - b)) / 2
                    dx = ((b - a) + (d - c)) / 2
                gradients[y, x, 2 * channel] = dy
                gradients[y, x, 2 * channel + 1] = dx
                squared_gradient_sum += dy * dy + dx * dx
                squared_detail_sum += ((a - b) - (c - d)) ** 2 / 4
                value_sum += a
            measures[y, x, MAGNITUDE] = np.sqrt(squared_gradient_sum / channel_count)
            if weights[y, x, WAVELET]:
                measures[y, x, WAVELET] = np.sqrt(squared_detail_sum / channel_count)
            if weights[y, x, INTENSITY]:
                measures[y, x, INTENSITY] = np.log2(1 + 255 * max(value_sum / channel_count, 0)) / 8

    for y in range(top, bottom):
        for x in range(left, right):
            for direction in range(2):  # Right, then down.
                v, u = y + direction, x + 1 - direction
                if v < bottom and u < right and load_scalar(weights, (y, x, ANGLE_RIGHT + direction)):
                    dot_product = 0.0
                    for i in range(2 * channel_count):
                        dot_product += load_scalar(gradients, (y, x, i)) * load_scalar(gradients, (v, u, i))
                    magnitude = load_scalar(measures, (y, x, MAGNITUDE))
                    neighbor_magnitude = load_scalar(measures, (v, u, MAGNITUDE))
                    angle = compute_gradient_angle(dot_product / channel_count, magnitude, neighbor_magnitude, central)
                    measures[y, x, ANGLE_RIGHT + direction] = angle


@kernel
def _get_value(layers: np.ndarray, labels: np.ndarray, y: int, x: int, channel: int) -> float:
    """Return one channel of pixel (`y`, `x`), from the layer that its label selects."""
    return load_scalar(layers, (load_scalar(labels, (y, x)), y, x, channel))


@kernel
def compute_gradient_angle(dot_product: float, first_magnitude: float, second_magnitude: float, central: bool) -> float:
    """Return the angle in radians between two gradients, or the center of an extra bin if either gradient is zero."""
    min_magnitude = MIN_CENTRAL_MAGNITUDE if central else MIN_CELL_MAGNITUDE
    if min(first_magnitude, second_magnitude) < min_magnitude:
        are_both_zero = max(first_magnitude, second_magnitude) < min_magnitude
        extra_bin = TWO_ZERO_GRADIENTS_BIN if are_both_zero else ONE_ZERO_GRADIENT_BIN
        return (extra_bin + 0.5) * BIN_WIDTH
    cosine = min(abs(dot_product / (first_magnitude * second_magnitude)), 1.0)
    # Second-order Horner's method: the processor overlaps the two short chains of products.
    odd_sum = 0.0
    even_sum = 0.0
    for k in range(0, len(ARCCOS_COEFFICIENTS), 2):
        odd_sum = odd_sum * (cosine * cosine) + ARCCOS_COEFFICIENTS[k]
        even_sum = even_sum * (cosine * cosine) + ARCCOS_COEFFICIENTS[k + 1]
    acute_angle = (odd_sum * cosine + even_sum) * np.sqrt(1 - cosine)
    return np.pi / 2 - np.copysign(np.pi / 2 - acute_angle, dot_product)


@kernel
def _get_bin_index(value: float) -> int:
    """Return the bin of the measure `value`. The last bin has no upper limit."""
    return min(int(value * (1 / BIN_WIDTH) + BIN_EDGE_TOLERANCE), BIN_COUNT - 1)


@kernel
def accumulate_histograms(measures: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    """Add the H×W×5 `measures` that have nonzero `weights` to the 5×`BIN_COUNT` `counts`."""
    for y in range(measures.shape[0]):
        for x in range(measures.shape[1]):
            for measure_index in range(MEASURE_COUNT):
                if weights[y, x, measure_index]:
                    counts[measure_index, _get_bin_index(measures[y, x, measure_index])] += 1


@kernel
def _is_outside_box(measure_index: int, is_last_row: bool, is_last_column: bool) -> bool:
    """Return whether a measure is the angle with a neighbor outside the box."""
    return (measure_index == ANGLE_RIGHT and is_last_column) or (measure_index == ANGLE_DOWN and is_last_row)


@kernel
def compute_field_energy(labels: np.ndarray, box: tuple[int, int, int, int], field_arrays: tuple) -> float:
    """Return −V plus the biases, summed over the terms that lie within `box`."""
    layers, central, weights, costs, biases, gradients, measures = field_arrays
    compute_measures(layers, labels, central, weights, box, gradients, measures)
    top, left, bottom, right = box
    energy = 0.0
    for y in range(top, bottom):
        for x in range(left, right):
            energy += biases[labels[y, x], y, x]
            for measure_index in range(MEASURE_COUNT):
                weight = weights[y, x, measure_index]
                if weight and not _is_outside_box(measure_index, y == bottom - 1, x == right - 1):
                    energy += weight * costs[measure_index, _get_bin_index(measures[y, x, measure_index])]
    return energy


@kernel
def apply_field_move(labels: np.ndarray, hole: np.ndarray, move: np.ndarray, field_arrays: tuple) -> float:
    """Assign one label to the `hole` pixels of a rectangle in `labels`, and return the change in energy.

    `move` is (top, left, bottom, right, label). A negative label -1 - i means the label of the pixel at flat index i.
    """
    top, left, bottom, right = move[0], move[1], move[2], move[3]
    height, width = labels.shape
    label = move[4]
    if label < 0:
        source_index = -1 - label
        label = labels[source_index // width, source_index % width]
    layers = field_arrays[0]
    central = field_arrays[1]

    # Most moves in a drawing change few colors or none, so only the bounding box of the changes is evaluated.
    min_y, min_x = bottom, right
    stop_y, stop_x = top, left
    for y in range(top, bottom):
        for x in range(left, right):
            for channel in range(layers.shape[3] if hole[y, x] else 0):
                if layers[label, y, x, channel] != layers[labels[y, x], y, x, channel]:
                    min_y, min_x = min(min_y, y), min(min_x, x)
                    stop_y, stop_x = max(stop_y, y + 1), max(stop_x, x + 1)
    if stop_y <= min_y:
        return 0.0

    trailing_margin = STENCIL_RADIUS if central else STENCIL_RADIUS - 1  # A cell extends only down and to the right.
    affected_box = (
        max(min_y - STENCIL_RADIUS, 0),
        max(min_x - STENCIL_RADIUS, 0),
        min(stop_y + trailing_margin, height),
        min(stop_x + trailing_margin, width),
    )
    previous_energy = compute_field_energy(labels, affected_box, field_arrays)
    for y in range(min_y, stop_y):
        for x in range(min_x, stop_x):
            if hole[y, x]:
                labels[y, x] = label
    return compute_field_energy(labels, affected_box, field_arrays) - previous_energy


@kernel
def compute_unary_costs(
    labels: np.ndarray, states: np.ndarray, field_arrays: tuple, unary_costs: np.ndarray, cell_gradients: np.ndarray
) -> None:
    """Write H×W×S `unary_costs`: the energy without the angle terms, for each of the S×2×2 `states` of each cell.

    `cell_gradients` (H×W×S×(2C + 1)) receives each gradient followed by its magnitude. `labels` is scratch space.
    """
    gradients, measures = field_arrays[-2:]
    height, width = labels.shape
    for state in range(len(states)):
        for y in range(height):
            for x in range(width):
                for v in range(y, min(y + 2, height)):
                    for u in range(x, min(x + 2, width)):
                        labels[v, u] = states[state, v - y, u - x]
                unary_costs[y, x, state] = compute_field_energy(labels, (y, x, y + 1, x + 1), field_arrays)
                for i in range(gradients.shape[2]):
                    cell_gradients[y, x, state, i] = gradients[y, x, i]
                cell_gradients[y, x, state, -1] = measures[y, x, MAGNITUDE]


@kernel
def compute_pairwise_costs(
    cell_gradients: np.ndarray, compatible_states: np.ndarray, field_arrays: tuple, pairwise_costs: np.ndarray
) -> None:
    """Write 2×H×W×S×J `pairwise_costs`: the angle terms between each cell and its right and its lower neighbor.

    `compatible_states` (2×S×J) lists the neighbor's states for each state of the cell. `cell_gradients` is from
    `compute_unary_costs`.
    """
    central, weights, costs = field_arrays[1:4]
    height, width, state_count = cell_gradients.shape[:3]
    gradient_length = cell_gradients.shape[3] - 1
    magnitude_index = gradient_length
    for direction in range(2):  # Right, then down.
        measure_index = ANGLE_RIGHT + direction
        for y in range(height - direction):
            for x in range(width - 1 + direction):
                v, u = y + direction, x + 1 - direction
                for state in range(state_count):
                    for j in range(compatible_states.shape[2]):
                        neighbor_state = compatible_states[direction, state, j]
                        dot_product = 0.0
                        for i in range(gradient_length):
                            dot_product += cell_gradients[y, x, state, i] * cell_gradients[v, u, neighbor_state, i]
                        magnitude = cell_gradients[y, x, state, magnitude_index]
                        neighbor_magnitude = cell_gradients[v, u, neighbor_state, magnitude_index]
                        angle = compute_gradient_angle(
                            2 * dot_product / gradient_length, magnitude, neighbor_magnitude, central
                        )
                        cost = weights[y, x, measure_index] * costs[measure_index, _get_bin_index(angle)]
                        pairwise_costs[direction, y, x, state, j] = cost


@kernel
def _get_fine_bin_index(measure_index: int, value: float) -> int:
    """Return the fine bin of `value`, on the scale of the measure `measure_index`."""
    if ANGLE_RIGHT <= measure_index <= ANGLE_DOWN:
        # Hsu's angle is 0 at a zero gradient.
        fraction = value / np.pi if value < ONE_ZERO_GRADIENT_BIN * BIN_WIDTH else 0.0
    elif measure_index == INTENSITY:
        fraction = np.exp2(8.0 * value - 8.0)  # The gray level, from its logarithm.
    else:
        fraction = np.sqrt(value / MAX_FINE_MAGNITUDE)
    return min(int(fraction * FINE_BIN_COUNT), FINE_BIN_COUNT - 1)


@kernel
def assign_fine_bins(measures: np.ndarray, weights: np.ndarray, bins: np.ndarray) -> None:
    """Write to H×W×5 `bins` the fine bin of each of the `measures` that have nonzero `weights`."""
    for y in range(measures.shape[0]):
        for x in range(measures.shape[1]):
            for measure_index in range(MEASURE_COUNT):
                if weights[y, x, measure_index]:
                    bins[y, x, measure_index] = _get_fine_bin_index(measure_index, measures[y, x, measure_index])


@kernel
def compute_cramer_von_mises(counts: np.ndarray, expected_counts: np.ndarray, scales: np.ndarray) -> float:
    """Return the sum of squared differences between cumulative histograms, weighted by Z×5 `scales`.

    `expected_counts` (Z×5×`FINE_BIN_COUNT`) is cumulative along its bins. `counts` is flat, and not cumulative.
    """
    distance = 0.0
    for zone in range(len(expected_counts)):
        for measure_index in range(MEASURE_COUNT):
            cumulative_count = 0
            squared_error = 0.0
            for bin_index in range(FINE_BIN_COUNT):
                cumulative_count += counts[(zone * MEASURE_COUNT + measure_index) * FINE_BIN_COUNT + bin_index]
                squared_error += (cumulative_count - expected_counts[zone, measure_index, bin_index]) ** 2
            distance += scales[zone, measure_index] * squared_error
    return distance


@kernel
def apply_mismatch_move(state: np.ndarray, hole: np.ndarray, move: np.ndarray, mismatch_arrays: tuple) -> float:
    """Apply `move` (see `apply_field_move`) to the `state` of a `Mismatch`, and return the change in energy."""
    layers, central, weights, biases, zones, expected_counts, scales, gradients, measures = mismatch_arrays
    height, width = hole.shape
    labels = state[: hole.size].reshape(hole.shape)
    bins = state[hole.size :]
    counts = state[-expected_counts.size :]
    top, left, bottom, right = move[0], move[1], move[2], move[3]
    label = move[4] if move[4] >= 0 else state[-1 - move[4]]

    energy_change = 0.0
    has_changed = False
    for y in range(top, bottom):
        for x in range(left, right):
            if hole[y, x] and labels[y, x] != label:
                energy_change += np.float64(biases[label, y, x]) - biases[labels[y, x], y, x]
                labels[y, x] = label
                has_changed = True
    if not has_changed:
        return 0.0

    energy_change -= compute_cramer_von_mises(counts, expected_counts, scales)
    top, left = max(top - STENCIL_RADIUS, 0), max(left - STENCIL_RADIUS, 0)
    bottom, right = min(bottom + STENCIL_RADIUS, height), min(right + STENCIL_RADIUS, width)
    compute_measures(layers, labels, central, weights, (top, left, bottom, right), gradients, measures)
    for y in range(top, bottom):
        for x in range(left, right):
            for measure_index in range(MEASURE_COUNT):
                if weights[y, x, measure_index] and not _is_outside_box(measure_index, y == bottom - 1, x == right - 1):
                    flat_index = (y * width + x) * MEASURE_COUNT + measure_index
                    histogram_offset = (zones[y, x] * MEASURE_COUNT + measure_index) * FINE_BIN_COUNT
                    counts[histogram_offset + bins[flat_index]] -= 1
                    bins[flat_index] = _get_fine_bin_index(measure_index, measures[y, x, measure_index])
                    counts[histogram_offset + bins[flat_index]] += 1
    return energy_change + compute_cramer_von_mises(counts, expected_counts, scales)
