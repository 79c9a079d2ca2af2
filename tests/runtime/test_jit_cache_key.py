import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import inpaintkit

CALLER = """from inpaintkit.ops.bilinear import interpolate_bilinear
from inpaintkit.runtime.jit import kernel

@kernel
def get_center():
    return interpolate_bilinear(0.0, 2.0, 2.0, 4.0, 0.5, 0.5)

print(get_center(), sum(get_center.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_kernel_cache_shared_kernel_edit_recompiles_its_callers():
    shutil.copytree(Path(inpaintkit.__file__).parent, "inpaintkit", ignore=shutil.ignore_patterns("__pycache__"))
    Path("caller.py").write_text(CALLER)

    def run_caller():
        return subprocess.check_output([sys.executable, "caller.py"], text=True).split()

    assert run_caller() == ["2.0", "0"]
    assert run_caller() == ["2.0", "1"]
    shared_file = Path("inpaintkit/ops/bilinear.py")
    shared_file.write_text(shared_file.read_text().replace("return top +", "return 100 + top +"))
    assert run_caller() == ["102.0", "0"]
