"""Inspect the mask that a set of mask options selects."""

from helpers.cli_runner import run_cli
from helpers.image_files import load_image


def run_mask_command(options, image_path="in.png"):
    """Run `inpaint mask` on `image_path` with `options`, and return the H×W bool mask that it writes."""
    run_cli(f"mask {image_path} {options} -o out.png --overwrite")
    return load_image("out.png") > 0
