"""Damage images, and print the quality, time and peak memory of each method and of each installed baseline.

The scores cover the holes only. The column "wrong" is the percentage of hole pixels whose error exceeds a tenth of the
range. "detail" is the ratio of the fill's mean gradient to the original's: about 1 is correct, and a lower value shows
the blur that PSNR rewards in wide holes.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from damage import MASK_GENERATORS, load_images
from measure import measure_command
from rivals import get_fill_function, list_installed_baselines

from inpaintkit import solvers

QUANTIZATION_MSE = 1 / 12  # The error of rounding to integers. It caps the PSNR.
MAX_CORRECT_ERROR = 25.5  # A tenth of the 8-bit range.
GRADIENT_EPSILON = 0.1


class Scores(NamedTuple):
    """The quality of a fill, within its holes."""

    psnr_db: float
    wrong_pixel_percent: float
    gradient_ratio: float


def compute_scores(original: np.ndarray, filled: np.ndarray, hole: np.ndarray) -> Scores:
    """Compare the 8-bit H×W×C images `filled` and `original` within H×W `hole`."""

    def compute_mean_gradient(image: np.ndarray) -> float:
        return np.hypot(*np.gradient(image.mean(axis=2)))[hole].mean() + GRADIENT_EPSILON

    errors = filled[hole] - original[hole].astype(float)
    return Scores(
        psnr_db=10 * np.log10(255**2 / max(np.mean(errors**2), QUANTIZATION_MSE)),
        wrong_pixel_percent=100 * np.mean(np.abs(errors).max(axis=1) > MAX_CORRECT_ERROR),
        gradient_ratio=compute_mean_gradient(filled) / compute_mean_gradient(original),
    )


def run_worker(tool: str, kind: str, directory: Path | None, size: int) -> None:
    """Run `tool` on damage of `kind` in each image, and print the mean scores and seconds as a JSON list."""
    fill_image = get_fill_function(tool)
    rows = []
    for index, original in enumerate(load_images(directory, size).values()):
        hole = MASK_GENERATORS[kind](original.shape[:2], np.random.default_rng(index))
        if index == 0:  # The first call loads code, so it is not timed.
            fill_image(original * ~hole[..., None], hole)
        damaged = original * ~hole[..., None]
        start_time = time.perf_counter()
        filled = fill_image(damaged, hole)
        seconds = time.perf_counter() - start_time
        rows.append([*compute_scores(original, filled, hole), seconds])
    print(json.dumps(np.mean(rows, axis=0).tolist()))


def measure_tool(tool: str, kind: str, timeout_seconds: float) -> str:
    """Run a worker process with this script's arguments, and return its formatted figures or its failure."""
    command = [sys.executable, __file__, *sys.argv[1:], "--worker", "--kind", kind, "--tool", tool]
    measurement = measure_command(command, timeout_seconds)
    if measurement.failure:
        return measurement.failure
    psnr_db, wrong_percent, gradient_ratio, seconds = json.loads(measurement.output.splitlines()[-1])
    return f"{psnr_db:7.2f} {wrong_percent:8.1f} {gradient_ratio:7.2f} {seconds:10.3f} {measurement.megabytes:8.0f}"


def main() -> None:
    """Print one row for each selected kind of damage and tool."""
    tools = [*solvers.METHODS, *list_installed_baselines()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directory", metavar="folder", nargs="?", type=Path, help="undamaged images (default: scikit-image's samples)"
    )
    parser.add_argument("--kind", nargs="+", choices=MASK_GENERATORS, default=list(MASK_GENERATORS))
    parser.add_argument("--tool", nargs="+", choices=tools, default=tools)
    parser.add_argument("--size", type=int, default=256, help="the side of the central crop")
    parser.add_argument("--limit", type=float, default=300, help="the timeout of each row, in seconds")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        run_worker(arguments.tool[0], arguments.kind[0], arguments.directory, arguments.size)
        return
    print(f"{'damage':10} {'tool':14} PSNR dB  wrong %  detail  s/picture  peak MB")
    for kind in arguments.kind:
        for tool in arguments.tool:
            print(f"{kind:10} {tool:14} {measure_tool(tool, kind, arguments.limit)}", flush=True)


if __name__ == "__main__":
    main()
