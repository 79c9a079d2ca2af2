"""Run the `inpaint` command in this process."""

import shlex
from pathlib import Path

from click.testing import CliRunner

from inpaintkit.cli import main

MASK_RECT_OPTION = "--mask-rect 10,8,8,6"  # The same pixels as `sample_images.HOLE`.


def run_cli(arguments, status=0, stdin=None):
    """Run the command with `arguments`, assert its exit `status`, and return click's result."""
    result = CliRunner().invoke(main, shlex.split(arguments), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def run_fill(arguments, method="fmm"):
    """Run `inpaint fill`, and return the path that it wrote."""
    return Path(run_cli(f"fill {arguments} --method {method}").stdout.strip())


def run_cli_expecting_error(arguments, status=1):
    """Assert that the command prints one error line and writes no file, and return that line."""
    existing_paths = set(Path().rglob("*"))
    result = run_cli(arguments, status)
    assert len(result.stderr.splitlines()) == 1
    assert not result.stdout
    assert {path for path in Path().rglob("*") if path.is_file()} <= existing_paths
    return result.stderr
