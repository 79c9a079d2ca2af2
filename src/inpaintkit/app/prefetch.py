"""Start-up work that runs on the idle cores while a large file is being decoded."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from inpaintkit.masks import MaskSpec
from inpaintkit.masks.reader import read_mask_pages
from inpaintkit.runtime.threads import get_cpu_count

MIN_PREFETCH_FILE_BYTES = 2_000_000
PREFETCH_THREAD_COUNT = 2  # One for numba and the mask, and one for the caller.


def should_prefetch(path: Path) -> bool:
    """Return whether `path` is a large file, and there is a second core to use while it is decoded."""
    is_file = os.path.isfile(path)  # noqa: PTH113 (Path.is_file can raise)
    return is_file and path.stat().st_size > MIN_PREFETCH_FILE_BYTES and get_cpu_count() > 1


@contextmanager
def prefetch_during_decode(path: Path, mask_spec: MaskSpec, max_pixels: int) -> Iterator[ThreadPoolExecutor]:
    """Initialize numba and read the mask file of `mask_spec` in the background, while the block decodes `path`.

    This happens only if `should_prefetch(path)`. The yielded executor has a free thread to decode a second image.
    """

    def load_numba_and_mask() -> None:
        from inpaintkit.runtime.jit import initialize_numba  # The import is slow too, so this thread does it.

        initialize_numba()
        read_mask_pages(mask_spec, max_pixels)  # An error is raised again when the caller reads the mask.

    with ThreadPoolExecutor(PREFETCH_THREAD_COUNT) as executor:
        if should_prefetch(path):
            executor.submit(load_numba_and_mask)
        yield executor
