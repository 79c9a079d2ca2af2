"""Repeat the five experiments of Hsu (2017) with the default model and with the paper's, and count the wrong pixels.

python hsu_experiments.py [SHEET.png]

The contact sheet has a column for each experiment: damaged, the default fill, the fill of `--preset paper`, original.
"""

import sys

import numpy as np
from PIL import Image

import inpaintkit

IMAGE_SIZE_PIXELS = 30
ZOOM_FACTOR = 6
HOLE_GRAY_LEVEL = 128
BORDER_GRAY_LEVEL = 128


def create_experiment(
    foreground: np.ndarray, *, top: int, left: int, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return an image of the boolean `foreground` in black on white, and the mask of a rectangular hole."""
    hole = np.zeros(foreground.shape, bool)
    hole[top : top + height, left : left + width] = True
    return np.where(foreground, 0, 255).astype(np.uint8), hole


def create_experiments() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the original image and the hole of each experiment, by name."""
    y, x = np.mgrid[:IMAGE_SIZE_PIXELS, :IMAGE_SIZE_PIXELS]
    arc = np.hypot(y - 29, x - 29) <= 22.5
    circle = np.hypot(y - 14.5, x - 14.5) <= 10
    square = (abs(y - 14.5) < 8) & (abs(x - 14.5) < 8)
    return {
        "arc, 1x10 hole": create_experiment(arc, top=13, left=8, height=1, width=10),
        "circle, 3x3 hole": create_experiment(circle, top=6, left=6, height=3, width=3),
        "square, 3x3 hole": create_experiment(square, top=6, left=6, height=3, width=3),
        "circle, 4x4 hole": create_experiment(circle, top=6, left=6, height=4, width=4),
        "circle, 7x7 hole": create_experiment(circle, top=4, left=4, height=7, width=7),
    }


def main() -> None:
    """Print the error counts of each experiment, and save the contact sheet if a path is given."""
    columns = []
    for name, (original, hole) in create_experiments().items():
        damaged = np.where(hole, HOLE_GRAY_LEVEL, original).astype(np.uint8)
        default_fill = inpaintkit.fill(damaged, hole, method="anneal")
        paper_fill = inpaintkit.fill(damaged, hole, method="anneal", preset="paper")
        default_error_count = np.count_nonzero(default_fill != original)
        paper_error_count = np.count_nonzero(paper_fill != original)
        print(
            f"{name}: {default_error_count} of {hole.sum()} pixels wrong; {paper_error_count} with the paper's choices"
        )
        panels = [damaged, default_fill, paper_fill, original]
        columns.append(np.vstack([np.pad(panel, 1, constant_values=BORDER_GRAY_LEVEL) for panel in panels]))
    if len(sys.argv) > 1:
        contact_sheet = np.hstack(columns).repeat(ZOOM_FACTOR, axis=0).repeat(ZOOM_FACTOR, axis=1)
        Image.fromarray(contact_sheet).save(sys.argv[1])


if __name__ == "__main__":
    main()
