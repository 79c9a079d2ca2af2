"""The `kernel` decorator, which compiles a hot loop with numba and caches its machine code on disk."""

import contextlib
import functools
import logging
import pkgutil
import zlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from inpaintkit import __version__

Function = TypeVar("Function", bound=Callable[..., Any])

PACKAGE_NAME = "inpaintkit"
# Sums may be reordered, so that they vectorize. Infinity and NaN keep their meaning, unlike with full fastmath.
FAST_MATH_FLAGS = {"reassoc", "contract", "arcp", "nsz"}
JIT_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": FAST_MATH_FLAGS,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
# The files, relative to the package, whose kernels and intrinsics may be called from a kernel in any other file.
SHARED_KERNEL_FILES = ("runtime/simd.py", "ops/bilinear.py", "ops/threshold_bisection.py")


@functools.cache
def _hash_shared_kernel_files() -> int:
    """Return the CRC-32 of the source of `SHARED_KERNEL_FILES`."""
    checksum = 0
    for path in SHARED_KERNEL_FILES:
        with contextlib.suppress(OSError):  # A frozen application has no source files.
            checksum = zlib.crc32(pkgutil.get_data(PACKAGE_NAME, path) or b"", checksum)
    return checksum


class _KernelCache(FunctionCache):
    """A numba cache with a stricter version check, which loads machine code without initializing the compiler.

    The base class initializes the compiler, and imports scipy.linalg, before it looks for machine code, although that
    code needs only the runtime. This class uses numba's private API, which is one reason to cap numba's version.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # An upgrade leaves the old cache behind, and numba would unpickle types that may have moved since.
        # numba also checks only the file that defines `function`, although the machine code includes its callees.
        self._cache_file._version = (
            f"{numba.__version__} {PACKAGE_NAME} {__version__} {_hash_shared_kernel_files():08x}"
        )

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and cache the machine code if a cache directory is writable.

    A kernel may call only kernels of the same file or of `SHARED_KERNEL_FILES`, because a change in any other file
    does not invalidate its cache.
    """
    dispatcher: Any = numba.njit(**JIT_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # numba found no writable cache directory.
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def is_cached(dispatcher: Any) -> bool:
    """Return whether `dispatcher` is a kernel of this package whose machine code will be cached."""
    return isinstance(dispatcher._cache, _KernelCache)


@kernel
def initialize_numba() -> None:
    """Initialize numba's runtime in advance. The first kernel call in a process takes most of a second."""


class _CompilationListener(event.Listener):
    """Logs a message when the first kernel of this package is compiled."""

    def on_start(self, event: event.Event) -> None:
        dispatcher = event.data["dispatcher"]
        if dispatcher is not initialize_numba and dispatcher.py_func.__module__.startswith(PACKAGE_NAME):
            _log_compilation_once()

    def on_end(self, event: event.Event) -> None:
        pass


@functools.cache
def _log_compilation_once() -> None:
    logger = logging.getLogger(f"{PACKAGE_NAME}.jit")
    logger.info("compiling for this machine; later runs reuse the result (see inpaint warmup)")


event.register("numba:compile", _CompilationListener())
