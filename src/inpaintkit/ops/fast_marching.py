"""Inpainting by the fast marching method (Telea 2004).

Pixels are filled in the order in which a front from the hole's boundary reaches them. The kernels address pixels by
flat index in a padded image whose row length is `width`.
"""

import numpy as np

from inpaintkit.runtime.jit import kernel

MAX_NEIGHBOR_VISITS_PER_CALL = 4_000_000  # Ctrl-C is handled only between kernel calls.
GRADIENT_DECAY = np.float32(0.98)  # A gradient decays as it is propagated inwards, or a wide hole would overshoot.
MIN_DIRECTION_WEIGHT = np.float32(0.05)  # The weight of a neighbor whose offset is tangent to the front.
MAX_DIFFERENCE_COUNT = 3  # The finite differences from which one component of a gradient is estimated.
INFINITY = np.float32(np.inf)

# The flags of a pixel. The first two are the values of a bool `known` mask.
UNKNOWN = 0
KNOWN = 1
KNOWN_WITH_GRADIENT = 2
OUTSIDE = 3

# A heap entry has the bits of a float32 arrival time above a flat index. Positive floats sort as their bits do.
HEAP_INDEX_BITS = 32
HEAP_INDEX_MASK = (1 << HEAP_INDEX_BITS) - 1


def inpaint_telea(values: np.ndarray, known: np.ndarray, radius: int = 3) -> np.ndarray:
    """Return float32 C×H×W `values`, with each pixel outside the H×W `known` filled from neighbors within `radius`."""
    padding = radius + 2  # Lets the kernels read any neighbor, and two pixels beyond it, without a bounds check.
    interior = np.s_[..., padding:-padding, padding:-padding]
    flags = create_padded_flags(known, padding)
    width = flags.shape[1]
    padded = np.zeros((len(values), *flags.shape), np.float32)
    padded[interior] = values
    fill_order, arrival_times = compute_arrival_times(flags.ravel(), width)

    flat_offsets, neighborhood = _create_neighborhood(radius, width)
    planes = padded.reshape(len(values), -1)
    gradients = np.empty((*planes.shape, 2), np.float32)
    batch_size = MAX_NEIGHBOR_VISITS_PER_CALL // len(flat_offsets)
    for start in range(0, len(fill_order), batch_size):
        batch = fill_order[start : start + batch_size]
        _fill_pixels(planes, gradients, flags.ravel(), arrival_times, batch, flat_offsets, neighborhood, width)
    return padded[interior]


def create_padded_flags(known: np.ndarray, padding: int) -> np.ndarray:
    """Return the uint8 flags of an H×W `known` mask, with `padding` pixels of `OUTSIDE` on each side."""
    flags = np.full((known.shape[0] + 2 * padding, known.shape[1] + 2 * padding), OUTSIDE, np.uint8)
    flags[padding:-padding, padding:-padding] = known
    return flags


def _create_neighborhood(radius: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat offsets of the K neighbors within `radius`, and a 3×K array of their dy, dx and distance⁻³."""
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    is_neighbor = (dy * dy + dx * dx <= radius * radius) & ((dy != 0) | (dx != 0))
    dy, dx = dy[is_neighbor], dx[is_neighbor]
    return dy * width + dx, np.array([dy, dx, np.hypot(dy, dx) ** -3], np.float32)


@kernel
def compute_arrival_times(flags: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the `UNKNOWN` pixels in flat `flags` in order of arrival, and all pixels' arrival times."""
    times = np.empty(flags.size, np.float32)
    unknown_count = 0
    for p in range(flags.size):
        times[p] = 0 if flags[p] == KNOWN else INFINITY
        unknown_count += flags[p] == UNKNOWN

    # The initial front, which is adjacent to known pixels, comes first and needs no heap.
    fill_order = np.empty(unknown_count, np.int64)
    front_size = 0
    for p in range(width, flags.size - width):
        if flags[p] == UNKNOWN and min(times[p - 1], times[p + 1], times[p - width], times[p + width]) == 0:
            fill_order[front_size] = p
            front_size += 1
    for i in range(front_size):
        p = fill_order[i]
        has_horizontal_neighbor = flags[p - 1] == KNOWN or flags[p + 1] == KNOWN
        has_vertical_neighbor = flags[p - width] == KNOWN or flags[p + width] == KNOWN
        times[p] = np.sqrt(0.5) if has_horizontal_neighbor and has_vertical_neighbor else 1

    heap = np.empty(4 * (unknown_count - front_size) + 1, np.int64)
    heap_size = 0
    time_bits = times.view(np.int32)
    for i in range(unknown_count):
        if i >= front_size:
            # Discard the entries that an earlier arrival time has superseded.
            while heap[0] >> HEAP_INDEX_BITS != time_bits[heap[0] & HEAP_INDEX_MASK]:
                heap_size = _pop_heap(heap, heap_size)
            fill_order[i] = heap[0] & HEAP_INDEX_MASK
            heap_size = _pop_heap(heap, heap_size)
        p = fill_order[i]
        for q in (p - width, p - 1, p + 1, p + width):
            if flags[q] == UNKNOWN and times[q] > max(times[p], 1):
                time = _solve_eikonal(min(times[q - 1], times[q + 1]), min(times[q - width], times[q + width]))
                if time < times[q]:
                    times[q] = time
                    heap_size = _push_heap(heap, heap_size, np.int64(time_bits[q]) << HEAP_INDEX_BITS | q)
    return fill_order, times


@kernel
def _solve_eikonal(horizontal_time: float, vertical_time: float) -> np.float32:
    """Return the upwind solution of |∇T| = 1, given the arrival time of the earlier neighbor on each axis."""
    difference = abs(horizontal_time - vertical_time)
    if difference >= 1:
        return np.float32(min(horizontal_time, vertical_time) + 1)
    return np.float32((horizontal_time + vertical_time + np.sqrt(2 - difference * difference)) / 2)


@kernel
def _push_heap(heap: np.ndarray, size: int, entry: int) -> int:
    """Insert `entry` into the binary min-heap `heap[:size]`, and return the new size."""
    index = size
    while index > 0 and heap[(index - 1) >> 1] > entry:
        parent = (index - 1) >> 1
        heap[index] = heap[parent]
        index = parent
    heap[index] = entry
    return size + 1


@kernel
def _pop_heap(heap: np.ndarray, size: int) -> int:
    """Remove the minimum from the binary min-heap `heap[:size]`, and return the new size."""
    size -= 1
    entry = heap[size]
    index = 0
    while 2 * index + 1 < size:
        child = 2 * index + 1
        child += heap[child + 1] < heap[child]  # Select the smaller child without a branch.
        if heap[child] >= entry:
            break
        heap[index] = heap[child]
        index = child
    heap[index] = entry
    return size


@kernel
def _fill_pixels(
    planes: np.ndarray,
    gradients: np.ndarray,
    flags: np.ndarray,
    times: np.ndarray,
    fill_order: np.ndarray,
    flat_offsets: np.ndarray,
    neighborhood: np.ndarray,
    width: int,
) -> None:
    """Set each pixel p in `fill_order` to a weighted mean of first-order estimates from its known neighbors q.

    This is Telea's equation 2. For P padded pixels, it updates the C×P `planes`, the C×P×2 `gradients` (y, x) and the
    P `flags` in place. `flat_offsets` and `neighborhood` are the results of `_create_neighborhood`.
    """
    known_neighbors = np.empty(len(flat_offsets), np.uint64)
    weights = np.empty(len(flat_offsets), np.float32)
    for p in fill_order:
        known_count = 0
        for k in range(len(flat_offsets)):
            known_neighbors[known_count] = k
            # One comparison, and no branch, tests for KNOWN or KNOWN_WITH_GRADIENT: UNKNOWN wraps around to 255.
            known_count += ((flags[p + flat_offsets[k]] - KNOWN) & 0xFF) < KNOWN_WITH_GRADIENT
        normal_y = _compute_upwind_derivative(times, p, width)
        normal_x = _compute_upwind_derivative(times, p, 1)

        weight_sum = np.float32(0)
        for i in range(known_count):
            j = known_neighbors[i]
            q = np.uint64(p + flat_offsets[j])
            if flags[q] == KNOWN:
                _estimate_minmod_gradient(planes, gradients, flags, times, p + flat_offsets[j], width)
            direction_weight = abs(neighborhood[0, j] * normal_y + neighborhood[1, j] * normal_x) + MIN_DIRECTION_WEIGHT
            weights[i] = direction_weight * neighborhood[2, j] / (np.float32(1) + abs(times[p] - times[q]))
            weight_sum += weights[i]

        for channel in range(len(planes)):
            value_sum = gradient_y_sum = gradient_x_sum = np.float32(0)
            for i in range(known_count):
                j = known_neighbors[i]
                q = np.uint64(p + flat_offsets[j])
                value_sum += weights[i] * (
                    planes[channel, q]
                    - gradients[channel, q, 0] * neighborhood[0, j]
                    - gradients[channel, q, 1] * neighborhood[1, j]
                )
                gradient_y_sum += weights[i] * gradients[channel, q, 0]
                gradient_x_sum += weights[i] * gradients[channel, q, 1]
            planes[channel, p] = value_sum / weight_sum
            gradients[channel, p, 0] = GRADIENT_DECAY * gradient_y_sum / weight_sum
            gradients[channel, p, 1] = GRADIENT_DECAY * gradient_x_sum / weight_sum
        flags[p] = KNOWN_WITH_GRADIENT


@kernel
def _compute_upwind_derivative(times: np.ndarray, p: int, stride: int) -> np.float32:
    """Return the component of the front's normal at pixel `p` along the axis whose flat stride is `stride`."""
    previous_time = times[p - stride]
    next_time = times[p + stride]
    magnitude = max(times[p] - min(previous_time, next_time), np.float32(0))
    return magnitude if previous_time < next_time else -magnitude


@kernel
def _estimate_minmod_gradient(
    planes: np.ndarray, gradients: np.ndarray, flags: np.ndarray, times: np.ndarray, q: int, width: int
) -> None:
    """Set `gradients` at the known pixel `q` by the minmod limiter, and update its flag.

    Each component is the nearby finite difference of smallest magnitude, or 0 if their signs differ or there are fewer
    than two. This is exact on a ramp, and does not amplify noise or edges.
    """
    for axis in range(2):
        stride = 1 if axis else width
        # Find a run of pixels that contains q and was known from the start.
        first = last = q
        while first > q - MAX_DIFFERENCE_COUNT * stride and times[first - stride] == 0:
            first -= stride
        while last < first + MAX_DIFFERENCE_COUNT * stride and times[last + stride] == 0:
            last += stride
        for channel in range(len(planes)):
            min_difference = INFINITY
            max_difference = -INFINITY
            for index in range(first, last, stride):
                difference = planes[channel, index + stride] - planes[channel, index]
                min_difference = min(min_difference, difference)
                max_difference = max(max_difference, difference)
            gradients[channel, q, axis] = (
                np.maximum(min_difference, 0) + np.minimum(max_difference, 0) if last > first + stride else 0
            )
    flags[q] = KNOWN_WITH_GRADIENT
