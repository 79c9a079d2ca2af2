"""Gzipped FITS files, with the gzip module and astropy as the independent writers and readers."""

import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from inpaintkit.errors import InputError
from inpaintkit.io import formats
from inpaintkit.io.output_paths import find_unused_path
from inpaintkit.io.reader import read_image_file

from helpers.cli_runner import MASK_RECT_OPTION, run_cli, run_cli_expecting_error, run_fill
from helpers.sample_images import HOLE, create_hole_mask, create_ramp_image


@pytest.fixture
def gzipped_bytes():
    """Write in.fits, and return its gzip stream."""
    fits.writeto("in.fits", 1000 * create_ramp_image(1, np.float32))
    return gzip.compress(Path("in.fits").read_bytes())


@pytest.mark.parametrize(
    ("name", "expected_parts", "expected_format"),
    [
        ("a.b.FITS.gz", ("a.b", ".FITS.gz"), formats.FITS),
        ("a.fits.fz", ("a", ".fits.fz"), formats.FITS),
        ("a.fits.png", ("a.fits", ".png"), formats.PNG),
        ("a.tar.gz", ("a.tar", ".gz"), None),
        ("a", ("a", ""), None),
    ],
)
def test_split_suffix_double_suffix_is_one_only_for_known_format(name, expected_parts, expected_format):
    assert formats.split_suffix(Path(name)) == expected_parts
    assert formats.get_format_by_name(Path(name)) is expected_format


def test_find_unused_path_double_suffix_follows_number():
    Path("a.fits.fz").touch()
    assert find_unused_path(Path("a.fits.fz"), "a.fits", ".fz") == Path("a-2.fits.fz")


@pytest.mark.parametrize("suffix", [".fits.gz", ".fit.gz", ".FTS.GZ"])
def test_gzipped_fits_default_output_is_gzipped_plain_result(gzipped_bytes, suffix):
    Path(f"in{suffix}").write_bytes(gzipped_bytes)
    output_path = run_fill(f"in{suffix} {MASK_RECT_OPTION}")
    assert output_path.name == f"in-filled{suffix}"
    assert gzip.decompress(output_path.read_bytes()) == run_fill(f"in.fits {MASK_RECT_OPTION}").read_bytes()


def test_gzipped_fits_stdin_gives_gzipped_stdout_unless_format_is_given(gzipped_bytes):
    arguments = f"fill - {MASK_RECT_OPTION} --method fmm"
    expected_bytes = run_fill(f"in.fits {MASK_RECT_OPTION}").read_bytes()
    assert gzip.decompress(run_cli(arguments, stdin=gzipped_bytes).stdout_bytes) == expected_bytes
    assert run_cli(f"{arguments} --format fits", stdin=gzipped_bytes).stdout_bytes == expected_bytes


@pytest.mark.usefixtures("gzipped_bytes")
def test_gzipped_fits_mask_and_uncertainty_are_supported():
    fits.writeto("mask.fits.gz", create_hole_mask().astype("u1"))
    run_cli("fill in.fits mask.fits.gz -o out.fits --uncertainty sd.fits.gz")
    assert gzip.decompress(Path("sd.fits.gz").read_bytes()).startswith(b"SIMPLE")
    deviation = fits.getdata("sd.fits.gz")
    assert np.count_nonzero(deviation) == np.count_nonzero(deviation[HOLE]) == deviation[HOLE].size


@pytest.mark.parametrize("length", [5, 30, 2000, -9, -1])
def test_gzipped_fits_truncated_stream_is_rejected(gzipped_bytes, length):
    Path("in.fits.gz").write_bytes(gzipped_bytes[:length])
    assert "truncated" in run_cli_expecting_error(f"fill in.fits.gz {MASK_RECT_OPTION}")


def test_gzip_stream_of_other_format_is_rejected():
    Path("in.fits.gz").write_bytes(gzip.compress(b"plain text"))
    assert "not an image in a known format" in run_cli_expecting_error(f"fill in.fits.gz {MASK_RECT_OPTION}")


def test_gzipped_fits_over_pixel_limit_is_rejected_in_constant_memory(gzipped_bytes):
    Path("in.fits.gz").write_bytes(gzipped_bytes + 64 * gzip.compress(bytes(2**20)))
    read_image_file("in.fits")  # This imports the codec.
    tracemalloc.start()
    with pytest.raises(InputError, match="--max-pixels"):
        read_image_file("in.fits.gz", max_pixels=4_000_000)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 2**22
