"""Tuning of the C library's memory allocator."""

import numpy as np

MMAP_THRESHOLD_BYTES = 31 << 20  # Just under 32 MiB, the limit of glibc's dynamic threshold on 64-bit systems.


def increase_mmap_threshold() -> None:
    """Make glibc keep freed arrays of up to `MMAP_THRESHOLD_BYTES` for reuse, and not return them to the system.

    glibc raises its mmap and trim thresholds when a large block is freed (see M_MMAP_THRESHOLD in mallopt(3)), so this
    allocates such a block and frees it untouched. It is harmless with other allocators.
    """
    np.empty(MMAP_THRESHOLD_BYTES, np.uint8)
