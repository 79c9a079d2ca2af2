"""Drawings whose truth is known. A shape is a function from coordinates `y` and `x` to "is inside"."""

import numpy as np

BACKGROUND = (245, 238, 220)
BLACK = (15, 15, 20)
RED = (210, 50, 40)
BLUE = (30, 90, 190)


def render_drawing(size, *layers, antialias=False):
    """Return a square RGB image of `layers`, each a shape and its color, drawn in order."""
    factor = 5 if antialias else 1
    y, x = (np.mgrid[: size * factor, : size * factor] + 0.5) / factor - 0.5
    labels = np.zeros(y.shape, np.uint8)
    for label, (is_inside, _) in enumerate(layers, 1):
        labels[is_inside(y, x)] = label
    image = np.array([BACKGROUND, *(color for _, color in layers)], np.uint8)[labels]
    return np.rint(image.reshape(size, factor, size, factor, 3).mean(axis=(1, 3))).astype(np.uint8)


def define_disk(row, column, radius):
    """Return the shape of a disk."""
    return lambda y, x: np.hypot(y - row, x - column) <= radius


def define_square(row, column, half_size, rounding=0):
    """Return the shape of a square whose corners have the radius `rounding`."""
    inner = half_size - rounding
    return lambda y, x: np.hypot((abs(y - row) - inner).clip(0), (abs(x - column) - inner).clip(0)) <= rounding


def define_line(row, column, degrees, width):
    """Return the shape of an unbounded straight line through a point."""
    sine = np.sin(np.radians(degrees))
    cosine = np.cos(np.radians(degrees))
    return lambda y, x: abs((y - row) * cosine - (x - column) * sine) <= width / 2


def create_square_mask(image_size, top, left, size):
    """Return the mask of a square hole in a square image."""
    mask = np.zeros((image_size, image_size), bool)
    mask[top : top + size, left : left + size] = True
    return mask
