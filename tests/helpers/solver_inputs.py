"""Small inputs that the tests of several solvers share."""

import numpy as np

from helpers.synthetic_drawings import create_square_mask

ALL_FEATURES = ("magnitude", "angle", "intensity", "wavelet")


def create_corner_image(hole_size):
    """Return a 72×72 image of a white square, and a hole that is centered on one of its corners."""
    image = create_square_mask(72, 16, 16, 40).astype(np.uint8) * 255
    hole_start = 16 - hole_size // 2
    return image, create_square_mask(72, hole_start, hole_start, hole_size)


def create_noise_image(shape, mean=100, sigma=5):
    """Return Gaussian white noise as uint8."""
    return np.random.default_rng(0).normal(mean, sigma, shape).round().astype(np.uint8)


def create_block_grid_mask():
    """Return a 128×128 mask of nine squares, each 15 pixels wide."""
    y, x = np.indices((128, 128))
    return (abs(y % 42 - 22) < 8) & (abs(x % 42 - 22) < 8)


def convert_to_planes(image):
    """Return an 8-bit H×W×C `image` as C×H×W float32 values in 0..1, and a mask in which every pixel is known."""
    values = np.moveaxis(image, -1, 0).astype(np.float32) / 255
    return values, np.ones(image.shape[:2], bool)
