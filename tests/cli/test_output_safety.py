"""No command overwrites a file by accident, leaves a partial file, or loses its result to the environment."""

import errno
import os
import resource
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import tifffile

from inpaintkit.io.codecs import png

from helpers.batch_runs import read_directory
from helpers.cli_runner import MASK_RECT_OPTION, run_cli_expecting_error, run_fill
from helpers.comparisons import assert_repaired
from helpers.image_files import load_image, save_image
from helpers.sample_images import corrupt_masked_pixels, create_hole_mask, create_ramp_image

requires_posix_shell = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")


@pytest.fixture(autouse=True)
def input_files(working_directory):
    save_image(corrupt_masked_pixels(create_ramp_image()), "in.png")
    save_image(create_hole_mask(), "mask.png")


def run_in_shell(arguments):
    return subprocess.run(f"{sys.executable} -m inpaintkit {arguments}", shell=True, capture_output=True, text=True)


@pytest.mark.parametrize(
    "arguments", ["fill in.png mask.png -o out.png", "mask in.png --mask-alpha -o out.png", "fill in.png mask.png -o ."]
)
def test_existing_output_without_overwrite_is_kept(arguments):
    Path("out.png").write_text("existing")
    assert "--overwrite" in run_cli_expecting_error(arguments)
    assert Path("out.png").read_text() == "existing"


def test_overwrite_replaces_output_with_same_permissions():
    Path("out.png").write_text("existing")
    Path("out.png").chmod(0o600)
    assert_repaired(load_image(run_fill("in.png mask.png -o out.png --overwrite")), create_ramp_image())
    assert stat.S_IMODE(Path("out.png").stat().st_mode) == 0o600


def test_overwrite_succeeds_on_file_system_without_permissions(monkeypatch):
    def raise_permission_error(*paths):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(shutil, "copymode", raise_permission_error)
    assert_repaired(load_image(run_fill(f"in.png {MASK_RECT_OPTION} -o in.png --overwrite")), create_ramp_image())
    assert sorted(Path().iterdir()) == [Path("in.png"), Path("mask.png")]


@pytest.mark.parametrize(
    "arguments",
    [
        "fill in.png mask.png -o mask.png",
        "fill in.png mask.png --reference other.png -o other.png",
        "fill in.png mask.png --source other.png --uncertainty other.png",
        "mask in.png --mask mask.png -o in.png",
        "mask in.png --mask mask.png --preview in.png",
        "mask in.png --mask mask.png --preview mask.png",
        "compare in.png mask.png -o in.png",
        "compare in.png mask.png --original other.png -o other.png",
        "stats in.png --plot in.png",
        "paint in.png --mask mask.png -o mask.png --no-browser",
    ],
)
def test_overwrite_of_input_by_unrelated_output_is_rejected(arguments):
    save_image(create_hole_mask(), "other.png")
    original_files = read_directory(".")
    assert "input" in run_cli_expecting_error(f"{arguments} --overwrite")
    assert read_directory(".") == original_files


@pytest.mark.parametrize(
    "arguments",
    [
        f"fill in.png {MASK_RECT_OPTION} -o a.tif --uncertainty A.TIF",
        f"mask in.png {MASK_RECT_OPTION} -o new.png --preview New.png",
    ],
)
def test_outputs_differing_only_in_case_are_rejected(arguments):
    assert "another output" in run_cli_expecting_error(arguments)


def test_mask_unwritable_preview_writes_nothing():
    assert "check.xyz" in run_cli_expecting_error(f"mask in.png {MASK_RECT_OPTION} -o new.png --preview check.xyz")


def test_fill_unwritable_uncertainty_writes_nothing():
    with tifffile.TiffWriter("pages.tif") as writer:
        writer.write(create_ramp_image())
        writer.write(create_ramp_image(shape=(30, 30)))
    assert "sd.png" in run_cli_expecting_error(f"fill pages.tif {MASK_RECT_OPTION} --uncertainty sd.png")


def test_fill_interrupted_write_leaves_no_file(monkeypatch):
    def write_and_interrupt(image_file, stream):
        stream.write(b"partial")
        raise KeyboardInterrupt

    monkeypatch.setattr(png, "write_file", write_and_interrupt)
    assert "interrupted" in run_cli_expecting_error("fill in.png mask.png --method fmm", status=130)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "bmp", "npy"])
def test_fill_full_disk_leaves_no_file(suffix, monkeypatch):
    run_fill("in.png mask.png")  # Caches the kernels, so that the file size limit affects only the output.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # The limit would permanently truncate a codec's .pyc file.
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, hard_limit))
    try:
        error = run_cli_expecting_error(f"fill in.png mask.png --method fmm -o out.{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert f"out.{suffix}: cannot be written" in error


@pytest.mark.slow
@requires_posix_shell
def test_fill_closed_standard_streams_still_writes_output():
    save_image(corrupt_masked_pixels(create_ramp_image()), "scans/in.png")
    assert run_in_shell(f"fill scans {MASK_RECT_OPTION} --method fmm -o out/ 2>&- >&- <&-").returncode == 0
    assert_repaired(load_image("out/in.png"), create_ramp_image())


@pytest.mark.slow
@requires_posix_shell
@pytest.mark.parametrize(("arguments", "stream_name"), [("- -o a.png <&-", "input"), ("in.png -o - >&-", "output")])
def test_mask_closed_required_stream_is_reported(arguments, stream_name):
    result = run_in_shell(f"mask {MASK_RECT_OPTION} {arguments}")
    assert result.returncode == 1
    assert f"standard {stream_name} is closed" in result.stderr
