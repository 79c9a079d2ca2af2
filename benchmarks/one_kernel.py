"""Call one cached numba kernel. The run time is the lower bound for any program that has one."""

import numba
import numpy as np


@numba.njit(cache=True)
def sum_values(values: np.ndarray) -> float:
    """Return the sum of `values`."""
    return values.sum()


sum_values(np.ones(3))
