"""Measure the contribution of the cooling schedule and of each gradstat feature to `anneal`, one ablation per row.

Photographs lose 16 px blocks. The columns "slopes", "angles" and "finest" compare each filled block with the original.
They are Kolmogorov-Smirnov distances in percent: of the gradient magnitudes, of the angles between neighboring
gradients, and of the diagonal differences in 2×2 cells.
Drawings of overlapping shapes lose squares on their edges. The other columns are those of quality.py.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from damage import BLOCK_SIZE_PIXELS, generate_block_mask, load_images
from PIL import Image, ImageDraw
from quality import compute_scores
from scipy import stats

import inpaintkit
from inpaintkit.core.tiling import get_grid_tiles
from inpaintkit.solvers.anneal.texture_model import TEXTURE_FEATURES

DRAWING_COUNT = 32
SHAPES_PER_DRAWING = 14
GAPS_PER_DRAWING = 10
SUPERSAMPLING_FACTOR = 4

# The keys are the labels of the rows.
SCHEDULE_OPTIONS = {
    "anneal": {},
    "  one step": {"steps": 1},
    "  always hot": {"t_max": 100, "t_min": 100},
    "  always cold": {"t_max": 1e-6},
}
FEATURE_SETS = {
    **{
        f"  without {omitted_feature}": [feature for feature in TEXTURE_FEATURES if feature != omitted_feature]
        for omitted_feature in TEXTURE_FEATURES
    },
    "  with intensity": [*TEXTURE_FEATURES, "intensity"],
}
PHOTOGRAPH_OPTIONS = {
    **{label: {"model": "texture", **options} for label, options in SCHEDULE_OPTIONS.items()},
    **{label: {"model": "texture", "features": features} for label, features in FEATURE_SETS.items()},
    "  pixel model": {"model": "pixel"},
    "auto": {"method": "auto"},
    "vb": {"method": "vb"},
}


def compute_gradient_features(block: np.ndarray) -> list[np.ndarray]:
    """Return the flat absolute gradients, angles between gradients, and diagonal differences of an RGB `block`."""
    gray = block.sum(axis=2, dtype=float)
    dy, dx = np.gradient(gray)
    gradients = dx + 1j * dy
    # Adding zero turns -0, whose angle is π, into 0.
    angles = np.angle(gradients[:, 1:] * gradients[:, :-1].conj() + 0.0)
    diagonal_differences = np.diff(np.diff(gray), axis=0)
    return [np.abs(feature).ravel() for feature in (gradients, angles, diagonal_differences)]


def compute_ks_distances(original: np.ndarray, filled: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Return the Kolmogorov-Smirnov distance in percent of each gradient feature, averaged over the lost blocks."""
    distances = []
    for box in get_grid_tiles(hole.shape, BLOCK_SIZE_PIXELS):
        if hole[box.slices].all():
            original_features = compute_gradient_features(original[box.slices])
            filled_features = compute_gradient_features(filled[box.slices])
            sample_pairs = zip(original_features, filled_features, strict=True)
            distances.append([stats.ks_2samp(*samples, method="asymp").statistic for samples in sample_pairs])
    return 100 * np.mean(distances, axis=0)


def compute_photograph_scores(original: np.ndarray, filled: np.ndarray, hole: np.ndarray) -> list[float]:
    """Return the scores of quality.py, followed by the Kolmogorov-Smirnov distances."""
    return [*compute_scores(original, filled, hole), *compute_ks_distances(original, filled, hole)]


def generate_drawing(size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a `size`×`size` RGB image of overlapping anti-aliased shapes, and a mask of squares on their edges."""
    supersampled_size = SUPERSAMPLING_FACTOR * size
    supersampled_image = Image.new("RGB", (supersampled_size, supersampled_size), "white")
    draw = ImageDraw.Draw(supersampled_image)
    for _ in range(SHAPES_PER_DRAWING):
        bounding_circle = (*rng.uniform(0, supersampled_size, 2), rng.uniform(0.3, 0.8) * size)
        color = tuple(rng.integers(0, 256, 3).tolist())
        vertex_count = int(rng.choice([3, 4, 6, 90]))
        draw.regular_polygon(bounding_circle, vertex_count, rotation=rng.uniform(0, 360), fill=color)
    image = np.array(supersampled_image.reduce(SUPERSAMPLING_FACTOR))
    edge_coordinates = np.argwhere(np.diff(image, axis=0).any(axis=2))
    hole = np.zeros((size, size), bool)
    for y, x in rng.choice(edge_coordinates, GAPS_PER_DRAWING):
        radius = rng.integers(4, 13)
        hole[max(y - radius, 0) : y + radius, max(x - radius, 0) : x + radius] = True
    return image, hole


def print_table(
    heading: str,
    options_by_label: dict[str, dict],
    cases: Sequence[tuple[np.ndarray, np.ndarray]],
    score_fill: Callable[[np.ndarray, np.ndarray, np.ndarray], Sequence[float]],
) -> None:
    """Fill each (image, hole) of `cases` with each set of options, and print the means of `score_fill`."""
    print(heading)
    for label, options in options_by_label.items():
        scores = []
        for original, hole in cases:
            filled = inpaintkit.fill(original * ~hole[..., None], hole, **{"method": "anneal", **options})
            scores.append(score_fill(original, filled, hole))
        print(f"{label:20}" + "".join(f"{mean:9.2f}" for mean in np.mean(scores, axis=0)), flush=True)


def main() -> None:
    """Print the table of photographs and the table of drawings."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directory",
        metavar="folder",
        nargs="?",
        type=Path,
        help="undamaged photographs (default: scikit-image's samples)",
    )
    parser.add_argument("--size", type=int, default=256, help="the side of the central crop")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    photographs = load_images(arguments.directory, arguments.size).values()
    print_table(
        f"{'photographs':20}  PSNR dB  wrong %   detail   slopes   angles   finest",
        PHOTOGRAPH_OPTIONS,
        [(photograph, generate_block_mask(photograph.shape[:2], rng)) for photograph in photographs],
        compute_photograph_scores,
    )
    drawings = [generate_drawing(arguments.size, rng) for _ in range(DRAWING_COUNT)]
    print_table(f"\n{'drawings':20}  PSNR dB  wrong %   detail", SCHEDULE_OPTIONS, drawings, compute_scores)


if __name__ == "__main__":
    main()
