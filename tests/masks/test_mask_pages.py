"""--mask-page: a page or FITS extension of the input is its mask."""

import numpy as np
import pytest
import tifffile
from astropy.io import fits

from helpers.cli_runner import run_cli, run_cli_expecting_error, run_fill
from helpers.mask_command import run_mask_command
from helpers.sample_images import SHAPE, create_hole_mask, create_ramp_image

HOLE = create_hole_mask()
HOT_LEVEL = 60_000


@pytest.fixture
def chip_flags():
    """Write chips.fits with two SCI/ERR/DQ groups whose flagged pixels are hot, and return the flags."""
    rng = np.random.default_rng(0)
    flags = [
        (rng.integers(-(2**14), 2**14, SHAPE) * (rng.random(SHAPE) < fraction)).astype("i2") for fraction in (0.03, 0.6)
    ]
    hdus = [fits.PrimaryHDU()]
    for version, quality in enumerate(flags, 1):
        sky = np.where(quality, HOT_LEVEL, rng.normal(100, 3, SHAPE)).astype("f4")
        planes = {"SCI": sky, "ERR": np.full(SHAPE, 3, "f4"), "DQ": quality}
        hdus += [fits.ImageHDU(plane, name=name, ver=version) for name, plane in planes.items()]
    fits.HDUList(hdus).writeto("chips.fits")
    return flags


def write_pages(path, *pages):
    with tifffile.TiffWriter(path) as writer:
        for page in pages:
            writer.write(page, metadata=None)


def read_pages(path):
    with tifffile.TiffFile(path) as tiff:
        return [page.asarray() for page in tiff.pages]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "filled_versions"),
    [("DQ", {1, 2}), ("dq", {1, 2}), ("6", {2}), ("DQ --page 4", {2}), ("3 --page 1", {1}), ("DQ --page SCI", {1, 2})],
)
def test_mask_page_fits_each_image_uses_paired_flags(chip_flags, options, filled_versions):
    path = run_fill(f"chips.fits --mask-page {options}")
    for version, flags in enumerate(chip_flags, 1):
        is_changed = fits.getdata(path, "SCI", version) != fits.getdata("chips.fits", "SCI", version)
        np.testing.assert_array_equal(is_changed, (flags != 0) & (version in filled_versions))
        np.testing.assert_array_equal(fits.getdata(path, "DQ", version), flags)


def test_mask_page_fits_unnamed_extension_is_not_filled():
    sky = np.where(HOLE, HOT_LEVEL, 100).astype("f4")
    fits.HDUList([fits.PrimaryHDU(np.stack([sky] * 2)), fits.ImageHDU(np.stack([HOLE] * 2).astype("f4"))]).writeto(
        "a.fits"
    )
    path = run_fill("a.fits --mask-page 1")
    assert (fits.getdata(path, 0) == 100).all()
    assert (fits.getdata(path, 1) == HOLE).all()


def test_mask_page_infrared_fills_scan_and_preview_only():
    scan = create_ramp_image()
    scan[HOLE] = 0
    infrared = np.random.default_rng(0).normal(np.where(HOLE, 9000, 50_000), 300).astype(np.uint16)
    preview = scan[::2, ::2]
    write_pages("scan.tif", scan, preview, infrared)
    mask = run_mask_command("--mask-page 3", "scan.tif")
    assert mask[HOLE].all()
    assert mask.sum() < 4 * HOLE.sum()
    filled_scan, filled_preview, kept_infrared = read_pages(run_fill("scan.tif --mask-page 3 --mask-rect 30,30,3,3"))
    assert filled_scan[HOLE].any(axis=1).all()
    assert filled_preview[HOLE[::2, ::2]].any(axis=1).all()
    assert (filled_scan != scan)[30:33, 30:33].any()
    np.testing.assert_array_equal(kept_infrared, infrared)


@pytest.mark.parametrize("flagged_fraction", [0.05, 0.9])
def test_mask_page_tiff_flags_mark_every_nonzero_value(flagged_fraction):
    rng = np.random.default_rng(0)
    flags = (rng.integers(1, 2**14, SHAPE) * (rng.random(SHAPE) < flagged_fraction)).astype(np.uint16)
    write_pages("a.tif", flags, create_ramp_image())
    np.testing.assert_array_equal(run_mask_command("--mask-page 1", "a.tif"), flags != 0)


def test_mask_page_in_stack_gives_no_values():
    frame = np.where(HOLE, 0, 100).astype(np.uint8)
    stack = np.stack([frame, frame, HOLE * np.uint8(255)])
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    filled = tifffile.imread(run_fill("stack.tif --mask-page 3", "auto"))
    assert (filled[:2] == 100).all()
    np.testing.assert_array_equal(filled[2], stack[2])


@pytest.mark.usefixtures("chip_flags")
def test_mask_page_stats_excludes_flagged_pixels():
    assert run_cli("stats chips.fits --mask-page DQ").stdout != run_cli("stats chips.fits").stdout


@pytest.mark.usefixtures("chip_flags")
@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("in.png --mask-page 2", "one page"),
        ("a.tif --mask-page DQ", "--mask-page a number from 1 to 2"),
        ("a.tif --mask-page 2 --page 2", "never filled"),
        ("chips.fits --mask-page BPM", "give --mask-page one of"),
        ("chips.fits --mask-page SCI", "only image"),
    ],
)
def test_mask_page_invalid_name_is_rejected_with_remedy(arguments, expected_message):
    write_pages("a.tif", create_ramp_image(), HOLE)
    assert expected_message in run_cli_expecting_error(f"fill {arguments}")


def test_mask_page_infrared_with_mask_flag_is_selected_and_kept():
    scan = create_ramp_image(dtype=np.uint16)
    infrared = np.random.default_rng(0).normal(50_000, 100, SHAPE).astype("u2")
    infrared[20:23, 20:23] = 5_000
    with tifffile.TiffWriter("scan.tif") as writer:
        writer.write(scan, metadata=None)
        writer.write(infrared, subfiletype=tifffile.FILETYPE.PAGE, metadata=None)
    with tifffile.TiffFile("scan.tif", mode="r+b") as tiff:
        tiff.pages[1].tags["NewSubfileType"].overwrite(tifffile.FILETYPE.MASK)
    mask = run_mask_command("--mask-page 2", "scan.tif")
    assert mask[20:23, 20:23].all()
    _, kept_infrared = read_pages(run_fill("scan.tif --mask-page 2"))
    np.testing.assert_array_equal(kept_infrared, infrared)


def test_mask_page_with_sequence_fills_the_other_pages():
    frames = [np.where(HOLE, 0, create_ramp_image(channels=1, seed=seed)) for seed in range(3)]
    write_pages("frames.tif", *frames, HOLE * np.uint8(255))
    *filled_frames, kept_mask = read_pages(run_fill("frames.tif --mask-page 4 --sequence"))
    assert all(frame[HOLE].all() for frame in filled_frames)
    np.testing.assert_array_equal(kept_mask > 0, HOLE)
