"""Read and write image files with Pillow, independently of the package's codecs."""

from pathlib import Path

import numpy as np
from PIL import Image


def save_image(pixels, path, **options):
    """Write `pixels` to `path`, creating its directory. A bool array is written as black and white."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels * np.uint8(255) if pixels.dtype == bool else pixels).save(path, **options)


def load_image(path, mode=None):
    """Return the pixels of `path`, converted to Pillow's `mode` if it is given."""
    with Image.open(path) as image:
        return np.asarray(image.convert(mode) if mode else image)
