"""Photographs, generated images and masks."""

import numpy as np
from scipy import ndimage
from skimage import data

SHAPE = (40, 48)
HOLE = np.s_[8:14, 10:18]
CROP_ORIGINS = {"astronaut": (60, 150), "coffee": (150, 200), "chelsea": (80, 140)}


def load_photo(name="astronaut", size=128):
    """Return a square crop of one of scikit-image's photographs."""
    top, left = CROP_ORIGINS[name]
    return getattr(data, name)()[top : top + size, left : left + size].copy()


def create_ramp_image(channels=3, dtype=np.uint8, shape=SHAPE, seed=0):
    """Return noisy ramps in the middle of the range of `dtype`."""
    y, x = np.mgrid[: shape[0], : shape[1]]
    noise = np.random.default_rng(seed).random((*shape, channels))
    fractions = 0.2 + 0.3 * (y / shape[0])[..., None] + 0.2 * (x / shape[1])[..., None] + 0.1 * noise
    pixels = (fractions * (np.iinfo(dtype).max if np.dtype(dtype).kind in "iu" else 1)).astype(dtype)
    return pixels[..., 0] if channels == 1 else pixels


def create_random_field(shape, seed=0, blur=None):
    """Return a random field of unit variance: smooth with sigma `blur`, or else rough at every scale, like terrain."""
    rng = np.random.default_rng(seed)
    sigmas = [blur] if blur else [1, 2, 4, 8, 16]
    field = sum(ndimage.gaussian_filter(rng.normal(size=shape), sigma) * np.max(sigma) ** 2 for sigma in sigmas)
    return field / field.std()


def create_hole_mask(shape=SHAPE, hole=HOLE):
    """Return a mask that is true at the index `hole`."""
    mask = np.zeros(shape, bool)
    mask[hole] = True
    return mask


def create_scratch_mask(size=128):
    """Return a mask of three thin lines."""
    y, x = np.indices((size, size))
    return (abs(y - 0.6 * x - 20) < 2) | (abs(x + 0.3 * y - 90) < 1.5) | (abs(y + x - 70) < 1)


def create_disk_mask(shape, y, x, radius):
    """Return a mask of the pixels within `radius` of row `y` and column `x`."""
    rows, columns = np.indices(shape[:2])
    return np.hypot(rows - y, columns - x) < radius


def corrupt_masked_pixels(pixels, hole=HOLE):
    """Return a copy of `pixels` with zeros at `hole`, a mask or an index."""
    corrupted = pixels.copy()
    corrupted[hole] = 0
    return corrupted
