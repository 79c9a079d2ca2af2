"""Generated smooth fields and class maps of one size."""

import numpy as np

from helpers.sample_images import create_random_field

MAP_SHAPE = (160, 160)
LAND_COVER_CODES = np.array([11, 21, 41, 42, 81, 95])


def create_smooth_field(seed=0, blur=12):
    """Return a Gaussian random field of `MAP_SHAPE` with unit variance."""
    return create_random_field(MAP_SHAPE, seed, blur)


def create_class_map(class_count=6):
    """Return a piecewise-constant map of `MAP_SHAPE` with the class indices 0 to `class_count` - 1."""
    return np.argmax([create_smooth_field(seed, blur=4) for seed in range(class_count)], axis=0)
