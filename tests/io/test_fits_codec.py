"""FITS files, with astropy as the independent writer and reader."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from helpers.cli_runner import MASK_RECT_OPTION, run_cli, run_cli_expecting_error, run_fill
from helpers.sample_images import HOLE, corrupt_masked_pixels, create_hole_mask, create_ramp_image

SKY_IMAGE = 1000 * create_ramp_image(1, np.float64)
KNOWN = ~create_hole_mask()
CARD_SIZE_BYTES = 80
BLOCK_SIZE_BYTES = 2880
NONSTANDARD_CARD = b"ESO-LOG 03:04:08>-START EXPO / it is no standard card".ljust(CARD_SIZE_BYTES)


def read_verified_hdu(path, index=0):
    """Return the data and header of HDU `index`, and fail if any checksum in `path` is wrong."""
    with warnings.catch_warnings(), fits.open(path, checksum=True, memmap=False) as hdus:
        warnings.filterwarnings("error", ".*verification failed")
        hdus.readall()
        return hdus[index].data, hdus[index].header


def assert_filled(filled, truth):
    """Assert that `filled` equals `truth` outside `HOLE`, and is within a fifth of the value range inside."""
    assert filled.dtype == truth.dtype
    assert np.array_equal(filled[KNOWN], truth[KNOWN])
    float_truth = truth.astype(float)
    assert np.abs(filled[HOLE] - float_truth[HOLE]).max() < 0.2 * np.ptp(float_truth)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"])
def test_fits_any_dtype_preserves_values_and_cards_with_new_checksum(dtype):
    truth = (SKY_IMAGE / 8).astype(dtype)
    fits.PrimaryHDU(corrupt_masked_pixels(truth), fits.Header({"OBJECT": "M 51"})).writeto("in.fits", checksum=True)
    filled, header = read_verified_hdu(run_fill(f"in.fits {MASK_RECT_OPTION}", "auto"))
    original, original_header = read_verified_hdu("in.fits")
    assert_filled(filled, truth.astype(original.dtype))
    original_keywords = [keyword for keyword in original_header if keyword]
    assert [keyword for keyword in header if keyword] == [*original_keywords, "HISTORY"]
    assert header["OBJECT"] == "M 51"
    assert header["CHECKSUM"] != original_header["CHECKSUM"]


@pytest.fixture(params=[(1, 0), (1, 32768), (2.5, 700.25)], ids=str)
def bscale(request):
    """Write in.fits with BLANK in `HOLE`, for several pairs of BSCALE and BZERO, and return BSCALE."""
    scale, offset = request.param
    hdu = fits.PrimaryHDU(np.where(KNOWN, SKY_IMAGE, -32768).astype("i2"), fits.Header({"CRPIX1": 3.5}))
    hdu.header.update(BSCALE=scale, BZERO=offset, BLANK=-32768)
    hdu.writeto("in.fits")
    return scale


@pytest.mark.usefixtures("bscale")
def test_fits_blank_value_is_nodata():
    run_cli("fill in.fits --mask-nodata -o out.fits --uncertainty sd.fits")
    assert_filled(fits.getdata("out.fits", do_not_scale_image_data=True), SKY_IMAGE.astype(">i2"))


def test_fits_uncertainty_is_in_physical_units(bscale):
    run_cli("fill in.fits --mask-nodata -o out.fits --uncertainty sd.fits")
    deviation, header = read_verified_hdu("sd.fits")
    assert 20 < deviation[HOLE].mean() / bscale < 45  # The noise in `SKY_IMAGE` has a standard deviation of 29.
    assert header["CRPIX1"] == 3.5


@pytest.mark.parametrize(
    ("compression", "dtype"), [("RICE_1", "i2"), ("RICE_1", "u2"), ("RICE_1", "f4"), ("HCOMPRESS_1", "i4")]
)
def test_fits_tile_compressed_input_is_recompressed_losslessly(compression, dtype):
    hdu = fits.CompImageHDU(
        SKY_IMAGE.astype(dtype), fits.Header({"OBJECT": "M 13"}), compression_type=compression, tile_shape=(20, 24)
    )
    hdu.add_checksum()  # The image's checksum, in addition to that of its compressed table.
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto("in.fits", checksum=True)
    filled, header = read_verified_hdu(run_fill(f"in.fits {MASK_RECT_OPTION}", "auto"), 1)
    original, original_header = read_verified_hdu("in.fits", 1)
    assert_filled(filled, original)
    assert header["OBJECT"] == "M 13"
    with fits.open("in-filled.fits") as hdus:
        assert ("CHECKSUM" in hdus[1].header) == ("CHECKSUM" in original_header)
    with fits.open("in-filled.fits", disable_image_compression=True) as hdus:
        assert hdus[1].header["ZTILE1"] == 24
        assert hdus[1].verify_checksum() == 1


def write_multi_extension_file(path):
    """Write an empty primary HDU, four image extensions, and a table of two blocks."""
    images = [fits.ImageHDU(SKY_IMAGE, name=name) for name in ("SCI", "WHT", "DQ", "SKYFIT")]
    table = fits.BinTableHDU.from_columns([fits.Column("x", "E", array=[1, 2])])
    fits.HDUList([fits.PrimaryHDU(), *images, table]).writeto(path, checksum=True)


@pytest.mark.parametrize(("page_option", "expected_index"), [("", 1), ("--page skyfit", 4), ("--page 2", 2)])
def test_fits_multi_extension_fills_only_science_or_named_page(page_option, expected_index):
    write_multi_extension_file("in.fits")
    output_path = run_fill(f"in.fits {MASK_RECT_OPTION} {page_option}")
    table_bytes = slice(-2 * BLOCK_SIZE_BYTES, None)
    assert output_path.read_bytes()[table_bytes] == Path("in.fits").read_bytes()[table_bytes]
    changed_indices = [
        index for index in range(1, 5) if not np.array_equal(read_verified_hdu(output_path, index)[0], SKY_IMAGE)
    ]
    assert changed_indices == [expected_index]


def test_fits_page_without_image_lists_image_extensions():
    write_multi_extension_file("in.fits")
    assert "1 (SCI), 2 (WHT)" in run_cli_expecting_error(f"fill in.fits {MASK_RECT_OPTION} --page 5")


@pytest.mark.parametrize("name", ["BADPIX", "PIXELDQ", "WEIGHTMAP", "RMS", "SEGMENTATION", "PSF", "ANYTHING"])
def test_fits_extension_after_primary_image_is_unchanged(name):
    fits.HDUList([fits.PrimaryHDU(SKY_IMAGE), fits.ImageHDU(SKY_IMAGE, name=name)]).writeto("in.fits")
    output_path = run_fill(f"in.fits {MASK_RECT_OPTION}", "auto")
    assert not np.array_equal(fits.getdata(output_path), SKY_IMAGE)
    assert np.array_equal(fits.getdata(output_path, name), SKY_IMAGE)


def test_fits_cube_with_nonstandard_card_preserves_header_bytes_and_axes():
    cube = np.array([[SKY_IMAGE, SKY_IMAGE + 50, SKY_IMAGE + 90]], "f4")
    fits.PrimaryHDU(np.where(KNOWN, cube, np.nan), fits.Header({"DUMMY": 1})).writeto("standard.fits")
    data = bytearray(Path("standard.fits").read_bytes())
    card_start = data.index(b"DUMMY ")
    card_end = card_start + CARD_SIZE_BYTES
    data[card_start:card_end] = NONSTANDARD_CARD
    Path("in.fits").write_bytes(data)
    output_path = run_fill("in.fits --mask-nodata", "auto")
    assert output_path.read_bytes()[:card_end] == data[:card_end]
    with warnings.catch_warnings(action="ignore"):
        assert np.abs(fits.getdata(output_path) - cube).max() < 120


def test_fits_cubes_are_filled_independently_except_empty_planes():
    truth = SKY_IMAGE * np.array([1, 2, 3, np.nan])[:, None, None]
    cube = truth.copy()
    cube[1][HOLE] = np.nan
    extensions = [fits.ImageHDU(cube * gain, name="SCI") for gain in (1, 5)]
    fits.HDUList([fits.PrimaryHDU(), *extensions]).writeto("in.fits")
    run_cli("fill in.fits --mask-nodata -o out.fits")
    assert np.allclose(fits.getdata("out.fits", 2), 5 * truth, rtol=0.01, equal_nan=True)


def test_fits_truncated_file_is_rejected():
    fits.PrimaryHDU(SKY_IMAGE).writeto("complete.fits")
    Path("in.fits").write_bytes(Path("complete.fits").read_bytes()[:8000])
    assert "truncated" in run_cli_expecting_error(f"fill in.fits {MASK_RECT_OPTION}")


def test_fits_mask_and_output_work_with_npy_input():
    np.save("in.npy", corrupt_masked_pixels(SKY_IMAGE))
    fits.PrimaryHDU(create_hole_mask().astype("u1")).writeto("mask.fits")
    filled, _ = read_verified_hdu(run_fill("in.npy mask.fits -o out.fits"))
    assert_filled(filled.astype(float), SKY_IMAGE)
