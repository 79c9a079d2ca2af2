"""The kernel cache, and compilation in a background process."""

import pickle
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from inpaintkit.runtime import jit
from inpaintkit.runtime.background_compile import compile_in_background
from inpaintkit.solvers.anneal.solver import warm_up_pixel_model

PICKLE_OF_MISSING_CLASS = b"cinpaintkit.missing\nVector\n."


@pytest.mark.slow
def test_kernel_cache_of_earlier_release_is_ignored(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")
    command = [sys.executable, "-c", "from inpaintkit.runtime import jit; jit.initialize_numba()"]
    subprocess.run(command, check=True)
    (index_path,) = Path("cache").rglob("*.nbi")
    index_path.write_bytes(pickle.dumps(numba.__version__) + PICKLE_OF_MISSING_CLASS)
    subprocess.run(command, check=True)


@pytest.mark.slow
@pytest.mark.parametrize("should_compile", [False, True])
def test_compile_in_background_runs_only_if_kernel_is_compiled(should_compile, monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    marker_path = tmp_path / "warmed_up"

    def warm_up():
        warm_up_pixel_model()
        marker_path.touch()

    with compile_in_background(warm_up, is_enabled=True) as compiler:
        if should_compile:
            jit.kernel(lambda: 1)()
        compiler.wait_until_done()
    assert marker_path.exists() == should_compile
