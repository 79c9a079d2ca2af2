"""Print a table like Table 1 of Sain, Mittal and Gupta (2015), for four 250×300 images. Needs scikit-image for them.

PSNR is computed over the entire image. ISNR is the paper's equation 11, which is the gain in PSNR.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import inpaintkit
from inpaintkit.stats.metrics import compute_isnr, compute_psnr

IMAGE_HEIGHT = 250
IMAGE_WIDTH = 300
TEST_IMAGES = {  # The loader, and the top and left of the crop. Each image is CC0 or in the public domain.
    "astronaut": (data.astronaut, 10, 70),
    "cat": (data.chelsea, 30, 90),
    "coffee": (data.coffee, 60, 140),
    "cameraman": (data.camera, 50, 110),
}
FILL_OPTIONS_BY_LABEL = {
    "vb, plane": {"method": "vb", "basis": "plane"},
    "vb": {"method": "vb"},
    "fmm": {"method": "fmm"},
}


def create_text_and_scratch_mask() -> np.ndarray:
    """Return a boolean mask of two lines of text and two scratches."""
    mask_image = Image.new("1", (IMAGE_WIDTH, IMAGE_HEIGHT))
    draw = ImageDraw.Draw(mask_image)
    draw.text((20, 40), "Variational Bayes\nfills these letters", fill=1, font=ImageFont.load_default(26), spacing=90)
    draw.arc((-120, 100, 280, 420), start=240, end=350, fill=1, width=3)
    draw.line((250, 0, 170, IMAGE_HEIGHT), fill=1, width=2)
    return np.array(mask_image.convert("L")) > 0


def main() -> None:
    """Print a row for each image, with the PSNR and the ISNR of each method in decibels."""
    hole = create_text_and_scratch_mask()
    print(f"{'dB':10}{'damaged':>8}" + "".join(f"{label:>16}" for label in FILL_OPTIONS_BY_LABEL))
    print(f"{'':10}{'PSNR':>8}" + f"{'PSNR':>9}{'ISNR':>7}" * len(FILL_OPTIONS_BY_LABEL))
    for name, (load_image, top, left) in TEST_IMAGES.items():
        original = load_image()[top : top + IMAGE_HEIGHT, left : left + IMAGE_WIDTH]
        damaged = original.copy()
        damaged[hole] = 255
        row = f"{name:10}{compute_psnr(original, damaged):8.2f}"
        for fill_options in FILL_OPTIONS_BY_LABEL.values():
            filled = inpaintkit.fill(damaged, hole, **fill_options)
            row += f"{compute_psnr(original, filled):9.2f}{compute_isnr(original, filled, damaged):7.2f}"
        print(row)


if __name__ == "__main__":
    main()
