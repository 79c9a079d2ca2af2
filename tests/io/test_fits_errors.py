"""The error extensions of a filled FITS image."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from helpers.cli_runner import MASK_RECT_OPTION, run_cli
from helpers.sample_images import HOLE, create_hole_mask, create_ramp_image

SKY_IMAGE = 1000 * create_ramp_image(1, np.float32)
OLD_ERRORS = np.full(SKY_IMAGE.shape, 7, np.float32)
KNOWN = ~create_hole_mask()
FILL_COMMAND = f"fill in.fits {MASK_RECT_OPTION} -o out.fits"


def write_extensions(*hdus):
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto("in.fits", checksum=True)


def create_hdu(name, values=OLD_ERRORS, version=None, **cards):
    return fits.ImageHDU(values, fits.Header(cards), name=name, ver=version)


def find_changed_indices():
    """Return the indices of the HDUs whose bytes differ between in.fits and out.fits."""

    def read_hdu_bytes(path):
        with fits.open(path, checksum=True) as hdus:
            locations = [hdu.fileinfo() for hdu in hdus]
        return [Path(path).read_bytes()[info["hdrLoc"] : info["datLoc"] + info["datSpan"]] for info in locations]

    pairs = zip(read_hdu_bytes("in.fits"), read_hdu_bytes("out.fits"), strict=True)
    return [index for index, (before, after) in enumerate(pairs) if before != after]


@pytest.mark.parametrize(
    ("name", "cards", "exponent"),
    [
        ("ERR", {}, 1),
        ("VAR", {}, 2),
        ("IVAR", {}, -2),
        ("UNCERT", {"UTYPE": "VarianceUncertainty"}, 2),
        ("ERRS", {"ERRTYPE": "INVRMSE"}, -1),
    ],
)
def test_error_extension_any_form_gets_deviation_at_filled_pixels(name, cards, exponent):
    write_extensions(create_hdu(name, **cards), create_hdu("SCI", SKY_IMAGE), create_hdu("DQ"))
    run_cli(FILL_COMMAND)
    errors = fits.getdata("out.fits", name)
    assert 20 < np.mean(errors[HOLE] ** (1 / exponent)) < 45  # The noise has a standard deviation of 29.
    assert np.array_equal(errors[KNOWN], OLD_ERRORS[KNOWN])
    assert find_changed_indices() == [1, 2]


@pytest.mark.parametrize("plane_count", [1, 3])
@pytest.mark.parametrize("content", ["auto", "picture"])
def test_error_extension_presence_does_not_change_fill(plane_count, content):
    cube = np.squeeze([1000 * create_ramp_image(1, np.float32, seed=seed) for seed in range(plane_count)])
    write_extensions(create_hdu("SCI", cube), create_hdu("ERR", np.full_like(cube, 7)))
    fits.writeto("plain.fits", cube)
    run_cli(f"{FILL_COMMAND} --content {content}")
    run_cli(f"fill plain.fits {MASK_RECT_OPTION} --content {content}")
    assert np.array_equal(fits.getdata("out.fits", "SCI"), fits.getdata("plain-filled.fits"))
    assert np.array_equal(fits.getdata("out.fits", "ERR") == 7, np.broadcast_to(KNOWN, cube.shape))


@pytest.mark.parametrize(
    ("names", "versions", "expected_index"),
    [
        (["SCI", "SCI", "ERR", "ERR"], [1, 2, 2, 1], 3),
        (["SCI", "SCI", "ERR", "ERR"], [None] * 4, 4),
        (["A.SCI", "B.SCI", "B.ERR", "A.ERR"], [None] * 4, 3),
    ],
)
def test_error_extension_of_other_image_is_unchanged(names, versions, expected_index):
    write_extensions(*(create_hdu(name, SKY_IMAGE, version) for name, version in zip(names, versions, strict=True)))
    run_cli(f"{FILL_COMMAND} --page 2")
    assert find_changed_indices() == [2, expected_index]


@pytest.mark.parametrize(
    ("name", "dtype", "cards", "expected"),
    [
        ("ERR", "f4", {}, np.nan),
        ("IVAR", "f4", {}, 0),
        ("ERR", "i2", {}, 32767),
        ("ERR", "i2", {"BLANK": -1}, -1),
        ("ERR", "i2", {"BLANK": -1, "BSCALE": 0.5}, -1),
    ],
)
def test_error_extension_method_without_deviation_marks_unknown(name, dtype, cards, expected):
    error_hdu = create_hdu(name, OLD_ERRORS.astype(dtype))
    error_hdu.header.update(cards)
    write_extensions(create_hdu("SCI", SKY_IMAGE), error_hdu)
    assert "48 filled pixel(s) as unknown" in run_cli(f"{FILL_COMMAND} --method fmm").stderr
    stored_values = fits.getdata("out.fits", name, do_not_scale_image_data=True)
    np.testing.assert_array_equal(stored_values, np.where(KNOWN, 7, expected))


@pytest.mark.parametrize(
    ("name", "values", "cards"),
    [("WHT", OLD_ERRORS, {}), ("VAR_POISSON", OLD_ERRORS, {}), ("ERR", None, {}), ("ERR", OLD_ERRORS, {"BUNIT": "%"})],
)
def test_error_extension_uncertain_meaning_is_kept_and_reported(name, values, cards):
    write_extensions(create_hdu("SCI", SKY_IMAGE, BUNIT="adu"), create_hdu(name, values, **cards))
    assert f"extension 2 ({name}) keeps its old values" in run_cli(FILL_COMMAND).stderr
    assert find_changed_indices() == [1]


def test_error_extension_tile_compressed_sequence_gets_deviation():
    Path("frames").mkdir()
    for seed in range(2):
        primary_hdu = fits.PrimaryHDU(1000 * create_ramp_image(1, np.float32, seed=seed))
        fits.HDUList([primary_hdu, fits.CompImageHDU(OLD_ERRORS, name="ERR")]).writeto(f"frames/{seed}.fits")
    run_cli(f"fill frames --sequence {MASK_RECT_OPTION} -o out/")
    errors = fits.getdata("out/1.fits", "ERR")
    assert 20 < errors[HOLE].mean() < 45
    assert np.array_equal(errors[KNOWN], OLD_ERRORS[KNOWN])
