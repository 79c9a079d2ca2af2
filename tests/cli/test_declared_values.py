"""--valid-range, --period and --mask-color bound the filled values on every route."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

from inpaintkit.app import inputs

from helpers.cli_runner import run_cli, run_cli_expecting_error
from helpers.image_files import load_image, save_image
from helpers.sample_images import create_hole_mask, create_random_field

SHAPE = (64, 80)
HOLE = create_hole_mask(SHAPE, np.s_[20:30, 10:70])
HOLE_OPTION = "--mask-rect 10,20,60,10"
PIXEL_SCALE_TAG = (33550, "d", 3, (30.0, 30.0, 0.0))
TIE_POINT_TAG = (33922, "d", 6, (0.0, 0.0, 0.0, 5e5, 5e6, 0.0))


def fill_by_route(route, values, options, monkeypatch):
    """Fill `values` as one file in memory, one file on disk, or the first of two frames, and return the result."""
    for name in ("a.tif", "b.tif"):
        tifffile.imwrite(name, values, extratags=[PIXEL_SCALE_TAG, TIE_POINT_TAG])
    if route == "windows":
        monkeypatch.setattr(inputs, "MIN_WINDOWED_PIXEL_COUNT", 1000)
    sources = "a.tif b.tif --sequence" if route == "sequence" else "a.tif"
    run_cli(f"fill {sources} {options} -o out/")
    return tifffile.imread("out/a.tif")


@pytest.mark.parametrize("route", ["memory", "windows", "sequence"])
def test_valid_range_option_bounds_only_filled_values(route, monkeypatch):
    values = (10 * create_random_field(SHAPE, blur=3)).astype(np.float32)
    filled = fill_by_route(route, values, f"{HOLE_OPTION} --valid-range -1,2", monkeypatch)
    assert (filled[HOLE].min(), filled[HOLE].max()) == (-1, 2)
    np.testing.assert_array_equal(filled[~HOLE], values[~HOLE])


@pytest.mark.parametrize("route", ["memory", "windows", "sequence"])
def test_period_option_fills_across_north(route, monkeypatch):
    angles = ((15 * create_random_field(SHAPE, blur=8)) % 360).astype(np.float32)
    assert np.ptp(angles[HOLE]) > 350
    filled = fill_by_route(route, angles, f"{HOLE_OPTION} --period 360", monkeypatch)
    assert np.abs((filled - angles + 180) % 360 - 180).max() < 3
    np.testing.assert_array_equal(filled[~HOLE], angles[~HOLE])


@pytest.mark.parametrize("route", ["memory", "windows", "sequence"])
def test_mask_color_value_inside_the_data_range_is_never_a_fill(route, monkeypatch):
    ramp = np.tile(np.arange(-40, 40, dtype=np.int16), (SHAPE[0], 1))
    filled = fill_by_route(route, ramp, "--mask-color 0 --content measurement", monkeypatch)
    assert np.abs(filled[:, 40]).tolist() == [1] * SHAPE[0]


def test_mask_color_of_an_image_is_never_a_fill():
    ramp = np.tile(np.arange(100, 180, dtype=np.uint8)[:, None], (SHAPE[0], 1, 3))
    save_image(ramp, "in.png")
    run_cli("fill in.png --mask-color 128,128,128 -o out.png")
    assert np.abs(load_image("out.png")[:, 28].astype(int) - 128).sum(axis=1).min() > 0
    assert np.abs(load_image("out.png").astype(int) - ramp).max() <= 1


def test_valid_range_option_is_on_the_scale_of_a_packed_file():
    Path("in.pgm").write_bytes(b"P5 80 64 4095\n" + np.tile(np.arange(80) * 50, (64, 1)).astype(">u2").tobytes())
    run_cli(f"fill in.pgm {HOLE_OPTION} --valid-range ,2000 --method fmm -o out.pgm")
    stored = np.fromfile("out.pgm", np.uint8)[-2 * 80 * 64 :].view(">u2").reshape(SHAPE)
    assert stored[HOLE].max() == 2000


@pytest.mark.parametrize("option", ["--valid-range 5", "--valid-range 3,2", "--valid-range a,b", "--period 0"])
def test_malformed_value_option_is_a_usage_error(option):
    run_cli_expecting_error(f"fill in.png {HOLE_OPTION} {option}", status=2)
