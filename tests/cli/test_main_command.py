"""Help, shell completion, imports at start-up and Ctrl-C."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from inpaintkit import cli

from helpers.cli_runner import MASK_RECT_OPTION, run_cli
from helpers.image_files import save_image
from helpers.sample_images import create_hole_mask, create_ramp_image

COMPILER_MODULES = {"scipy.linalg", "numba.np.arraymath"}
OPTIONAL_MODULES = {"rasterio", "astropy", "av", "distributed", "loky", "flask", "matplotlib"}

# Runs each of its arguments as a command line, and prints the exit statuses and then the imported modules.
IMPORT_SCRIPT = """
import sys
from click.testing import CliRunner
from inpaintkit.cli import main

print(*[CliRunner().invoke(main, arguments).exit_code for arguments in sys.argv[1:]])
print(*sys.modules)
"""

# Python discards an exception that is raised in a finalizer or another callback.
SUPPRESSED_INTERRUPT_SCRIPT = """
import time
from inpaintkit import cli
from inpaintkit.app import warmup

class InterruptedFinalizer:
    def __del__(self):
        raise KeyboardInterrupt

def interrupt_and_wait():
    InterruptedFinalizer()
    for _ in range(500):
        time.sleep(0.01)
    return {}

warmup.create_warmup_tasks = interrupt_and_wait
cli.main(["warmup"])
"""


def list_imported_modules(*command_lines, status=0):
    """Run `command_lines` in one new process, assert that each exits with `status`, and return its module names."""
    command = [sys.executable, "-c", IMPORT_SCRIPT, *command_lines]
    statuses, modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert set(statuses.split()) == {str(status)}
    return set(modules.split())


@pytest.mark.parametrize("command_name", cli.COMMANDS)
def test_help_shows_examples(command_name):
    _, _, examples = run_cli(f"{command_name} --help").stdout.partition("Example")
    assert f"inpaint {command_name}" in examples


def test_shell_completion_lists_option_choices():
    environment = {"_INPAINT_COMPLETE": "bash_complete", "COMP_WORDS": "inpaint fill --method f", "COMP_CWORD": "3"}
    assert CliRunner().invoke(cli.main, env=environment).stdout.split() == ["plain,fmm"]


def test_help_does_not_import_numpy():
    help_lines = [f"{command_name} --help" for command_name in cli.COMMANDS]
    assert "numpy" not in list_imported_modules("--help", "--version", *help_lines)


def test_usage_error_does_not_import_numpy():
    save_image(create_ramp_image(), "in.png")
    save_image(create_hole_mask(), "mask.png")
    assert "numpy" not in list_imported_modules("fill in.png", "fill in.png mask.png --radius 0", status=2)


@pytest.mark.slow
def test_fill_with_fmm_imports_no_unused_library():
    save_image(create_ramp_image(), "in.png")
    save_image(create_hole_mask(), "mask.png")
    modules = list_imported_modules("fill in.png mask.png --method fmm --grow 1")
    assert "numba" in modules
    assert not modules & {"scipy.ndimage", "flask", "matplotlib", "tifffile", "tqdm", "loky"}


@pytest.mark.slow
def test_fill_with_cached_kernels_imports_no_compiler_or_optional_library():
    save_image(create_ramp_image(), "in.png")
    command_line = f"fill in.png {MASK_RECT_OPTION} -o out.png --overwrite"
    list_imported_modules(command_line)  # The first run may compile.
    modules = list_imported_modules(command_line)
    assert "inpaintkit.solvers.vb.solver" in modules
    assert not modules & COMPILER_MODULES
    assert not modules & OPTIONAL_MODULES


@pytest.mark.slow
def test_interrupt_in_finalizer_stops_command():
    result = subprocess.run([sys.executable, "-c", SUPPRESSED_INTERRUPT_SCRIPT], capture_output=True, check=False)
    assert result.returncode == 130
