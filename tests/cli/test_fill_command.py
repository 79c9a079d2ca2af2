"""Output names, standard streams, reports and error messages of `inpaint fill`."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pytest

from helpers.cli_runner import MASK_RECT_OPTION, run_cli, run_cli_expecting_error, run_fill
from helpers.comparisons import assert_repaired
from helpers.image_files import load_image, save_image
from helpers.sample_images import corrupt_masked_pixels, create_hole_mask, create_ramp_image


@pytest.fixture(autouse=True)
def input_files(working_directory):
    save_image(corrupt_masked_pixels(create_ramp_image()), "in.png")
    save_image(create_hole_mask(), "mask.png")


def test_fill_default_output_is_numbered_if_it_exists():
    assert run_fill("in.png mask.png").name == "in-filled.png"
    assert run_fill("in.png mask.png").name == "in-filled-2.png"
    assert_repaired(load_image("in-filled-2.png"), create_ramp_image())


@pytest.mark.parametrize(
    ("input_name", "output_name"),
    [("Été 1.PNG", "Été 1-filled.PNG"), ("wrong.jpg", "wrong-filled.png"), ("scan.007", "scan.007-filled.png")],
)
def test_fill_unusual_file_name_is_accepted(input_name, output_name):
    Path("in.png").rename(input_name)
    assert run_fill(f"'{input_name}' mask.png") == Path(output_name)
    assert_repaired(load_image(output_name), create_ramp_image())


@pytest.mark.parametrize("output_directory", ["new", "new.d/", "old.d"])
def test_fill_output_directory_keeps_input_name(output_directory):
    Path("old.d").mkdir()
    assert run_fill(f"in.png mask.png -o {output_directory}") == Path(output_directory, "in.png")


@pytest.mark.parametrize(("option", "signature"), [("", b"\x89PNG"), ("--format tif", b"II*\0")])
def test_fill_image_from_stdin_is_written_to_stdout(option, signature):
    result = run_cli(f"fill - mask.png --method fmm {option}", stdin=Path("in.png").read_bytes())
    assert result.stdout_bytes.startswith(signature)
    assert_repaired(load_image(io.BytesIO(result.stdout_bytes)), create_ramp_image())


def test_fill_mask_from_stdin_is_accepted():
    run_cli("fill in.png - --method fmm", stdin=Path("mask.png").read_bytes())
    assert_repaired(load_image("in-filled.png"), create_ramp_image())


def test_mask_dash_output_is_written_to_stdout():
    result = run_cli(f"mask in.png {MASK_RECT_OPTION} -o -")
    np.testing.assert_array_equal(load_image(io.BytesIO(result.stdout_bytes)) > 0, create_hole_mask())


def test_fill_report_gives_pixel_count_per_method():
    result = run_cli("fill in.png mask.png --method fmm --json")
    assert "48 pixels with fmm" in result.stderr
    assert json.loads(result.stdout) == {
        "input": "in.png",
        "output": "in-filled.png",
        "status": "filled",
        "content": "picture",
        "pixels": 48,
        "methods": {"fmm": 48},
        "error": None,
    }


def test_fill_quiet_prints_nothing_to_stderr():
    assert run_cli("fill in.png mask.png --method fmm --quiet").stderr == ""


def test_fill_option_unused_by_auto_is_reported():
    assert "--radius had no effect" in run_cli("fill in.png mask.png --radius 9").stderr
    assert "no effect" not in run_cli("fill in.png mask.png --radius 9 --method fmm").stderr


@pytest.mark.parametrize(
    ("arguments", "expected_fragment"),
    [
        ("absent.png mask.png", "absent.png: No such file"),
        ("in.png absent.png", "absent.png: No such file"),
        ("'two\nlines.png' mask.png", "two\\nlines.png"),
        ("empty mask.png", "no images"),
        ("notes.png mask.png", "notes.png: not an image"),
        ("in.png mask.png -o absent/out.png", "no directory absent"),
        ("in.png mask.png -o mask.png/out/", "can be written"),
        ("in.png mask.png -o pipe.png --overwrite", "device or pipe"),
        ("in.png mask.png --uncertainty sd.jpg", "sd.jpg"),
        ("in.png mask.png --uncertainty in.png --overwrite", "also an input"),
        ("in.png mask.png -o out.png --uncertainty out.png", "also another output"),
        ("in.png mask.png --trace -", "stdout"),
        ("in.png --extend 0,0,99999,99999", "--max-pixels"),
    ],
)
def test_fill_invalid_input_gives_one_error_line(arguments, expected_fragment):
    Path("empty").mkdir()
    Path("notes.png").write_text("plain text")
    os.mkfifo("pipe.png")
    assert expected_fragment in run_cli_expecting_error(f"fill {arguments}")


@pytest.mark.parametrize(
    ("arguments", "expected_fragment"),
    [
        ("in.png", "say where the holes are"),
        ("a.png b.png c.png", "--mask"),
        ("in.png mask.png --method fmm --patch-size 5", "belongs to patch"),
        ("in.png mask.png --radius 0", "from 1 to 64"),
        ("in.png mask.png --method fmm --uncertainty sd.tif", "gives no uncertainty"),
        ("in.png mask.png --tolerance 9", "needs --mask-color"),
        ("in.png mask.png --sensitivity 0.9", "needs --detect"),
        ("in.png mask.png --nonsense", "--nonsense"),
        ("in.png mask.png -o - --json", "--json"),
        ("in.png mask.png -o out.png --format tif", "differ"),
        ("a.png b.png --mask mask.png -o out.png", "must be a directory"),
    ],
)
def test_fill_invalid_usage_gives_one_error_line(arguments, expected_fragment):
    assert expected_fragment in run_cli_expecting_error(f"fill {arguments}", status=2)


def test_fill_alpha_to_jpeg_suggests_formats():
    save_image(create_ramp_image(4), "alpha.png")
    assert "write a .png or a .tif" in run_cli_expecting_error("fill alpha.png mask.png -o out.jpg")


def test_fill_floats_to_jpeg_suggests_tiff():
    np.save("data.npy", create_ramp_image(dtype=np.float32))
    assert "write a .tif" in run_cli_expecting_error("fill data.npy mask.png -o out.jpg")
