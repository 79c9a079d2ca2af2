"""Detection of sentinels: conventional nodata values that a file does not declare."""

import numpy as np

MAX_MEASUREMENT_MAGNITUDE = 1e19  # A larger value is a sentinel. Common ones are -3.4e38 and 9.97e36.
UNAMBIGUOUS_SENTINELS = (-(2.0**63), -(2.0**31), 1 - 2.0**31, 2.0**31 - 1, 2.0**32 - 1)
# These could also be the black level of a drawing, or a real depth.
AMBIGUOUS_SENTINELS = (-32768, -32767, -999999, -99999, -9999, -999, 9999, 99999, 999999)
MIN_DISTINCT_VALUE_COUNT = 3  # Data with this many distinct values is not a two-tone drawing.
MIN_RELATIVE_GAP = 0.5  # A sentinel is outside the range of the data by more than this fraction of that range.


def find_nodata_sentinels(values: np.ndarray) -> list[np.generic]:
    """Return the conventional nodata values in `values` that are far outside the range of the remaining values.

    Rasters often lose their nodata tag. A sentinel that is treated as data would leave the real values no precision
    after normalization.
    """
    candidates, data_values = _strip_conventional_extremes(values)
    if not candidates or not data_values.size:
        return []
    distinct_values = np.unique(data_values)
    data_min, data_max = float(distinct_values[0]), float(distinct_values[-1])

    def is_sentinel(candidate: np.generic) -> bool:
        gap = max(data_min - float(candidate), float(candidate) - data_max)
        is_outlier = gap > MIN_RELATIVE_GAP * (data_max - data_min)
        # If the candidate were the black level of a signed two-tone drawing, white would be near its negative.
        is_far_below_white = float(candidate) < -2 * abs(data_max)
        return is_outlier and (
            _is_unambiguous(candidate) or len(distinct_values) >= MIN_DISTINCT_VALUE_COUNT or is_far_below_white
        )

    return [candidate for candidate in candidates if is_sentinel(candidate)]


def _strip_conventional_extremes(values: np.ndarray) -> tuple[list[np.generic], np.ndarray]:
    """Remove the extremes of `values` while they are conventional sentinels. Return them and the remaining values."""
    removed_values: list[np.generic] = []
    while values.size:
        extremes = list({extreme for extreme in (values.min(), values.max()) if _is_conventional(extreme)})
        if not extremes:
            break
        removed_values += extremes
        values = values[~np.isin(values, extremes)]
    return removed_values, values


def _is_conventional(value: np.generic) -> bool:
    return _is_unambiguous(value) or float(value) in AMBIGUOUS_SENTINELS


def _is_unambiguous(value: np.generic) -> bool:
    return abs(float(value)) > MAX_MEASUREMENT_MAGNITUDE or float(value) in UNAMBIGUOUS_SENTINELS
