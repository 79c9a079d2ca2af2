"""Which files a batch fills, with which masks, and under which output names."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from inpaintkit.app.batch import plan_jobs
from inpaintkit.app.job import Job, JobConfig
from inpaintkit.masks import MaskSpec

from helpers.batch_runs import create_input_files, read_directory, run_batch
from helpers.cli_runner import MASK_RECT_OPTION, run_cli, run_cli_expecting_error
from helpers.comparisons import assert_repaired
from helpers.image_files import load_image, save_image
from helpers.sample_images import create_hole_mask, create_ramp_image


def plan_masks(input_directory, mask_path):
    """Return the mask path of each planned input, or its error message, by file name."""
    items = plan_jobs([Path(input_directory)], "out", JobConfig(MaskSpec(Path(mask_path))), recursive=True)
    return {
        item.source.name: item.config.mask.file.as_posix() if isinstance(item, Job) else item.error for item in items
    }


def test_plan_mask_directory_pairs_by_name():
    create_input_files("in/a.tif", "in/b.tif", "in/C.tif", "in/sub/d.tif", "in/e.tif", "in/f.tif")
    create_input_files("m/a.png", "m/b_mask.png", "m/c-mask.PNG", "m/sub/d.png", "m/d.png")
    create_input_files("m/f_mask.png", "m/f-mask.png")
    masks = plan_masks("in", "m")
    assert "no mask" in masks.pop("e.tif")
    assert "keep one" in masks.pop("f.tif")
    assert masks == {"a.tif": "m/a.png", "b.tif": "m/b_mask.png", "C.tif": "m/c-mask.PNG", "d.tif": "m/sub/d.png"}


def test_plan_input_directory_skips_masks_and_earlier_outputs():
    create_input_files("in/a.tif", "in/a.png", "in/b.png", "in/b_mask.png")
    create_input_files("in/b-filled.png", "in/b-filled-2.png", "in/._b.png")
    assert plan_masks("in", "in") == {"a.tif": "in/a.png", "b.png": "in/b_mask.png"}
    assert plan_masks("in", "in/a.png") == {"a.tif": "in/a.png", "b.png": "in/a.png"}


@pytest.mark.parametrize(
    ("mask_path", "arguments"),
    [
        ("masks/a.jpg.png", "masks"),
        ("in/a.jpg.png", "in"),
        ("in/a_mask001.png", "in"),
        ("masks/m-a.png", "masks --mask-name m-{stem}.png"),
        ("in/a.jpg.holes.png", "--mask-name {name}.holes.png"),
    ],
)
def test_batch_third_party_mask_names_are_matched(thread_workers, mask_path, arguments):
    create_input_files("in/a.jpg")
    save_image(create_hole_mask(), mask_path)
    records = run_batch(f"in {arguments} -o out")
    assert {path: record["pixels"] for path, record in records.items()} == {"in/a.jpg": 48}


def test_batch_without_recursive_ignores_subdirectories(thread_workers):
    create_input_files("in/a.png", "in/deep/er/b.jpg", "in/c.TIF", "mask.png")
    assert len(run_batch("in mask.png -o out")) == 2


def test_batch_recursive_mirrors_tree_except_output_directory(thread_workers):
    create_input_files("in/a.png", "in/deep/er/b.jpg", "in/c.TIF", "mask.png")
    for _ in range(2):
        run_batch("in mask.png -o in/out --recursive --overwrite")
    assert sorted(read_directory("in/out")) == ["a.png", "c.TIF", "deep/er/b.png"]
    assert_repaired(load_image("in/out/c.TIF"), create_ramp_image())


def test_batch_with_mask_option_treats_both_arguments_as_images(thread_workers):
    create_input_files("a.png", "b.png")
    records = run_batch(f"a.png b.png {MASK_RECT_OPTION}")
    assert [record["output"] for record in records.values()] == ["a-filled.png", "b-filled.png"]


@pytest.mark.parametrize("paths", [("a.jpg", "a.png"), ("x/a.png", "y/a.png"), ("a.png", "A.PNG")])
def test_batch_colliding_output_names_are_rejected_before_filling(paths):
    create_input_files("z.png", *paths)
    assert "both" in run_cli_expecting_error(f"fill z.png {' '.join(paths)} {MASK_RECT_OPTION} -o out")


@pytest.mark.slow
def test_batch_input_directory_reports_only_unexpected_skips():
    for stem in ("a", "a_mask", "a-filled", "carnival-mask", "half-filled"):
        save_image(create_ramp_image(), f"in/{stem}.png")
    for name in ("clip.mp4", "notes.txt"):
        Path("in", name).touch()
    assert "skipped 3 " in run_cli(f"fill in {MASK_RECT_OPTION} -o out/ --jobs 1").stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.nc", "b.vrt", "b.JP2", "b.gpkg", "b.dem"])
def test_batch_read_only_format_is_reported_as_skipped(name):
    create_input_files("in/a.png")
    Path("in", name).touch()
    notice = run_cli(f"fill in {MASK_RECT_OPTION} --method fmm -o out/ --jobs 1").stderr
    assert "skipped 1 " in notice
    assert name in notice


def test_plan_compressed_fits_pairs_by_stem():
    create_input_files("m/a_mask.png")
    for name in ("in/a.fits.gz", "in/b.fit.gz", "in/a-filled.fits.gz", "in/b_mask.fits.gz", "m/b.fits.gz"):
        Path(name).parent.mkdir(exist_ok=True)
        fits.writeto(name, np.zeros((4, 4), np.uint8))
    assert plan_masks("in", "m") == {"a.fits.gz": "m/a_mask.png", "b.fit.gz": "m/b.fits.gz"}


def test_batch_empty_directory_with_mask_name_reports_no_images():
    for directory in ("empty", "masks"):
        Path(directory).mkdir()
    assert "no images to fill" in run_cli_expecting_error("fill empty/ masks/ --mask-name {stem}.png")
