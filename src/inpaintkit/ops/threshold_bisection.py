"""Selection of the k lowest costs by bisection. This file is one of `jit.SHARED_KERNEL_FILES`."""

import numpy as np

from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import LANE_COUNT, broadcast_scalar, is_less_than, load_lanes, reduce_sum


@kernel
def find_cost_threshold(
    costs: np.ndarray,
    cost_count: int,
    min_count: int,
    max_count: int,
    lower_bound: np.float32,
    upper_bound: np.float32,
    max_step_count: int,
) -> tuple[np.float32, np.float32]:
    """Narrow `lower_bound` and `upper_bound` around a threshold with `min_count` to `max_count` of `costs` below it.

    The bisection is on a logarithmic scale, so the bounds must be positive. They come back equal if it finds such a
    threshold, which ties can prevent. `costs` is 1-D float32; after its first `cost_count` elements, it must be padded
    with infinity to a multiple of `LANE_COUNT`.
    """
    for _ in range(max_step_count):
        threshold = np.sqrt(lower_bound * upper_bound)
        lane_counts = broadcast_scalar(0)
        for start in range(0, cost_count, LANE_COUNT):
            lane_counts += is_less_than(load_lanes(costs, start), threshold)
        count_below = reduce_sum(lane_counts)
        if count_below <= max_count:
            lower_bound = threshold
        if count_below >= min_count:
            upper_bound = threshold
        if lower_bound == upper_bound:
            break
    return lower_bound, upper_bound
