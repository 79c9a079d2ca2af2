"""Random numbers and smooth noise for the generators of scenes and defects."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

Item = TypeVar("Item")

MAX_HEADING_RADIANS = 7  # A little more than 2π.


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Return a number from `low` to `high` whose logarithm is uniformly distributed."""
    return low * (high / low) ** rng.random()


def sample_heading(rng: Generator) -> float:
    """Return a random direction in radians."""
    return rng.uniform(0, MAX_HEADING_RADIANS)


def sample_complex_normal(rng: Generator, sigma: float) -> complex:
    """Return a displacement x + y·j whose coordinates are normally distributed with standard deviation `sigma`."""
    return complex(*rng.normal(0, sigma, 2))


def choose_item(rng: Generator, items: Sequence[Item]) -> Item:
    """Return a uniformly chosen element of `items`."""
    return items[rng.integers(len(items))]


def generate_noise_1d(rng: Generator, length: int, period: float) -> np.ndarray:
    """Return `length` samples of value noise of about unit amplitude, with one knot every `period` samples."""
    knots = rng.normal(size=int(length / period) + 2)
    return np.interp(np.arange(length) / period, np.arange(len(knots)), knots)


def generate_noise_2d(rng: Generator, size: int, period: float) -> np.ndarray:
    """Return `size`×`size` float32 value noise of about unit amplitude, with one knot about every `period` pixels."""
    knot_count = int(size / period) + 2
    knots = rng.standard_normal((knot_count, knot_count), np.float32)
    return cv2.resize(knots, (size, size), interpolation=cv2.INTER_CUBIC)
