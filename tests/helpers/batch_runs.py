"""Create the inputs of a batch, run it, and read what it wrote."""

import json
from pathlib import Path

from helpers.cli_runner import run_cli
from helpers.image_files import save_image
from helpers.sample_images import corrupt_masked_pixels, create_hole_mask, create_ramp_image

ARCHIVE_ARGUMENTS = "in --mask-rect 20,20,100,100 --method fmm --json"  # Fills the inputs of `expected_files`.
ARCHIVE_FILE_COUNT = 40
TIMEOUT_SECONDS = 120


def create_input_files(*paths):
    """Write a mask to each of `paths` that contains "mask", and a damaged image to the others."""
    for path in paths:
        pixels = create_hole_mask() if "mask" in path else corrupt_masked_pixels(create_ramp_image())
        save_image(pixels, path)


def read_directory(directory):
    """Return the bytes of every file under `directory`, by relative path."""
    paths = [path for path in Path(directory).rglob("*") if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def run_batch(arguments, status=0):
    """Run `inpaint fill`, assert its exit `status`, and return its JSON records by input path."""
    lines = run_cli(f"fill {arguments} --method fmm --json", status).stdout.splitlines()
    return {record["input"]: record for record in map(json.loads, lines)}
