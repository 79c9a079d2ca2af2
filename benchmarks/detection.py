"""Draw damage on clean images, detect it, fill it, and print the gain in the PSNR of the full image.

The column "ideal" is the gain with the true mask, which is about the upper bound for any detector. For hot pixels and
spots, the script prints how many are detected. The network was trained on scikit-image's samples, so give a directory
of other images.
"""

import argparse
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from damage import (
    DAMAGE_STYLES,
    apply_damage,
    generate_crack_mask,
    generate_dust_mask,
    generate_scratch_mask,
    load_images,
)
from scipy import ndimage

from inpaintkit import detect, fill
from inpaintkit.core.raster import to_pixel_mask
from inpaintkit.stats.metrics import compute_isnr

MASK_GENERATORS = {"dust": generate_dust_mask, "scratches": generate_scratch_mask, "cracks": generate_crack_mask}
TARGET_GAIN_DB = 8
HOT_PIXEL_COUNT = 100
MIN_HOT_PIXEL_INCREASE = 60
SPOT_SPACING_PIXELS = 64
SPOT_WINDOW_RADIUS_PIXELS = 24
# A spot is invisible on texture, so it counts only if the relative deviation of its background is below this.
MAX_BACKGROUND_DEVIATION = 0.02

Coordinates = tuple[np.ndarray, ...]  # One array for each axis.


class TrialResult(NamedTuple):
    """The result of detecting and filling the damage on one image."""

    gain_db: float
    ideal_gain_db: float
    recall_percent: float


def add_hot_pixels(image: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Coordinates]:
    """Return `image` with random values set to 255, and the coordinates of those that rose by enough to count."""
    coordinates = tuple(rng.integers(0, length, HOT_PIXEL_COUNT) for length in image.shape)
    damaged = image.copy()
    damaged[coordinates] = 255
    is_visible = image[coordinates] <= 255 - MIN_HOT_PIXEL_INCREASE
    return damaged, tuple(indices[is_visible] for indices in coordinates)


def add_sensor_spots(image: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Coordinates]:
    """Return `image` with a grid of shadows 4 to 15% deep, and the centers of those on a uniform background."""
    log_gray = ndimage.gaussian_filter(np.log(image.mean(axis=2) + 8), 1)
    damaged = image.astype(float)
    spot_radius = rng.uniform(4, 9)
    offsets = np.arange(-SPOT_WINDOW_RADIUS_PIXELS, SPOT_WINDOW_RADIUS_PIXELS + 1)
    relative_distances = np.hypot(offsets[:, None], offsets) / spot_radius
    margin = SPOT_SPACING_PIXELS // 2
    center_ranges = [range(margin, length - margin, SPOT_SPACING_PIXELS) for length in log_gray.shape]
    visible_centers = []
    for row, column in itertools.product(*center_ranges):
        window = np.ix_(row + offsets, column + offsets)
        attenuation = rng.uniform(0.04, 0.15)
        falloff_exponent = rng.uniform(2, 4)
        damaged[window] *= 1 - attenuation * 0.5 ** (relative_distances[..., None] ** falloff_exponent)
        if log_gray[window][relative_distances < 2.5].std() < MAX_BACKGROUND_DEVIATION:
            visible_centers.append((row, column))
    return damaged.round().astype(np.uint8), tuple(np.array(visible_centers, int).reshape(-1, 2).T)


SENSOR_DEFECT_GENERATORS = {"hot-pixels": add_hot_pixels, "spots": add_sensor_spots}


def run_trial(
    image: np.ndarray, kind: str, is_light: bool, style: str, rng: np.random.Generator, arguments: argparse.Namespace
) -> TrialResult:
    """Draw damage of `kind` and `style` on `image`, and fill it with the detected mask and with the true mask."""
    mask = MASK_GENERATORS[kind](image.shape[:2], rng)
    damaged = apply_damage(image, mask, is_light, style, rng)
    detected_mask = detect.find(damaged, kind, arguments.sensitivity)
    ideal_mask = ndimage.binary_dilation(mask) if style == "soft" else mask

    def compute_gain(hole: np.ndarray) -> float:
        return compute_isnr(image, fill(damaged, hole, method=arguments.method), damaged)

    return TrialResult(compute_gain(detected_mask), compute_gain(ideal_mask), 100 * detected_mask[mask].mean())


def print_false_positive_rate(images: Sequence[np.ndarray], kind: str, sensitivity: float) -> None:
    """Print the mean and the maximum fraction of the pixels of clean `images` that is detected as `kind`."""
    fractions = [to_pixel_mask(detect.find(image, kind, sensitivity)).mean() for image in images]
    print(f"\n{kind}: {np.mean(fractions):.2%} of the clean pictures flagged, and at most {max(fractions):.2%}")


def print_sensor_defect_recall(images: Sequence[np.ndarray], kind: str, sensitivity: float) -> None:
    """Add sensor defects of `kind` to `images`, and print how many of the visible ones are detected."""
    rng = np.random.default_rng(1)
    detections = []
    for image in images:
        damaged, coordinates = SENSOR_DEFECT_GENERATORS[kind](image, rng)
        detections.append(detect.find(damaged, kind, sensitivity)[coordinates])
    is_detected = np.concatenate(detections)
    print(f"{is_detected.sum()} of {is_detected.size} found")


def print_gain_table(images: Sequence[np.ndarray], kind: str, arguments: argparse.Namespace) -> None:
    """Print one row of gains for each polarity and style of the damage `kind`."""
    print(f"{'':18} gain dB  ideal  worst  found %  pictures over {TARGET_GAIN_DB} dB")
    for polarity, style in itertools.product(("light", "dark"), arguments.style):
        rng = np.random.default_rng(1)
        results = [run_trial(image, kind, polarity == "light", style, rng, arguments) for image in images]
        gains, ideal_gains, recalls = np.transpose(results)
        figures = f"{gains.mean():7.1f} {ideal_gains.mean():6.1f} {gains.min():6.1f} {recalls.mean():8.0f}"
        print(f"{polarity:5} {style:12} {figures}  {np.sum(gains >= TARGET_GAIN_DB)} of {len(gains)}", flush=True)


def main() -> None:
    """Print the results for each selected kind of damage."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directory", metavar="folder", nargs="?", type=Path, help="clean photographs (default: scikit-image's samples)"
    )
    parser.add_argument("--kind", nargs="+", choices=detect.KIND.choices, default=detect.KIND.choices)
    parser.add_argument("--style", nargs="+", choices=DAMAGE_STYLES, default=DAMAGE_STYLES)
    parser.add_argument("--size", type=int, default=256, help="the side of the central crop")
    parser.add_argument("--sensitivity", type=float, default=0.5)
    parser.add_argument("--method", default="fmm")
    arguments = parser.parse_args()
    images = list(load_images(arguments.directory, arguments.size).values())
    for kind in arguments.kind:
        print_false_positive_rate(images, kind, arguments.sensitivity)
        if kind in SENSOR_DEFECT_GENERATORS:
            print_sensor_defect_recall(images, kind, arguments.sensitivity)
        else:
            print_gain_table(images, kind, arguments)


if __name__ == "__main__":
    main()
