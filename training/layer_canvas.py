"""Drawing, cropping and compositing of layers, for both scenes and defects.

A layer is a `LAYER_SIZE`×`LAYER_SIZE` uint8 opacity map. Points are complex numbers x + y·j, in the layer's pixels.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from random_sampling import generate_noise_1d, sample_log_uniform

SAMPLE_SIZE = 128
LAYER_SIZE = 224  # Many different samples are cropped from one layer.
SUPERSAMPLING = 4  # Layers are drawn this many times as large, so that a line can be narrower than a pixel.
BLOB_VERTEX_COUNT = 16


class LayerCanvas:
    """A supersampled layer that is being drawn."""

    def __init__(self) -> None:
        self.pixels = np.zeros((LAYER_SIZE * SUPERSAMPLING, LAYER_SIZE * SUPERSAMPLING), np.uint8)

    def draw_stroke(self, points: np.ndarray, width: float | np.ndarray, opacity: float | np.ndarray) -> None:
        """Draw a polyline through `points`. `width` and `opacity` are scalars, or have one element for each point."""
        vertices = _convert_to_canvas_coordinates(points).tolist()
        thicknesses = np.broadcast_to(width * SUPERSAMPLING, len(points))
        # A line is at least one canvas pixel wide, so a narrower one is drawn with less opacity.
        levels = (255 * np.clip(opacity, 0, 1) * thicknesses.clip(0, 1)).tolist()
        for start, end, thickness, level in zip(vertices, vertices[1:], thicknesses.tolist(), levels, strict=False):
            if level >= 1:
                cv2.line(self.pixels, start, end, level, max(1, round(thickness - 0.5)))

    def draw_blob(
        self, rng: Generator, center: complex, radius: float, opacity: float, raggedness: float = 0.0
    ) -> None:
        """Fill a random ellipse at `center`. `raggedness` is the amplitude of the noise in its log `radius`."""
        angles = np.linspace(0, 2 * np.pi, BLOB_VERTEX_COUNT, endpoint=False)
        elongation = sample_log_uniform(rng, 1, 1.3 + 2 * raggedness)
        outline = np.cos(angles) * elongation + 1j * np.sin(angles) / elongation
        log_radii = raggedness * generate_noise_1d(rng, BLOB_VERTEX_COUNT, 2)
        rotation = rng.uniform(0, np.pi)
        outline *= radius * np.exp(log_radii + 1j * rotation)
        cv2.fillPoly(self.pixels, [_convert_to_canvas_coordinates(center + outline)], 255 * min(opacity, 1))


DrawFunction = Callable[[Generator, LayerCanvas], None]


def _convert_to_canvas_coordinates(points: np.ndarray) -> np.ndarray:
    return np.rint(SUPERSAMPLING * np.stack([points.real, points.imag], axis=1)).astype(np.int32)


def render_layer(rng: Generator, draw: DrawFunction) -> np.ndarray:
    """Return the anti-aliased layer that `draw` draws on an empty canvas."""
    canvas = LayerCanvas()
    draw(rng, canvas)
    return cv2.resize(canvas.pixels, (LAYER_SIZE, LAYER_SIZE), interpolation=cv2.INTER_AREA)


def sample_position(rng: Generator) -> complex:
    """Return a uniformly distributed point in a layer."""
    return complex(*rng.uniform(0, LAYER_SIZE, 2))


def integrate_curve(midpoint: complex, headings: np.ndarray) -> np.ndarray:
    """Return points one pixel apart on the curve through `midpoint` that follows `headings`, in radians."""
    points = np.cumsum(np.exp(1j * headings))
    return points - points[len(points) // 2] + midpoint


def crop_layer(rng: Generator, layer: np.ndarray) -> np.ndarray:
    """Return a random `SAMPLE_SIZE` square of `layer` as float32 opacities of 0..1, in one of its 8 orientations."""
    top, left = rng.integers(LAYER_SIZE - SAMPLE_SIZE + 1, size=2)
    crop = layer[top : top + SAMPLE_SIZE, left : left + SAMPLE_SIZE]
    is_transposed, flip_index = divmod(int(rng.integers(8)), 4)
    if is_transposed:
        crop = cv2.transpose(crop)
    if flip_index:
        crop = cv2.flip(crop, flip_index - 2)  # OpenCV's flip codes are -1, 0 and 1.
    return crop * np.float32(1 / 255)


def blur_plane(plane: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian filter of `sigma` pixels to an H×W `plane`."""
    return cv2.GaussianBlur(plane, (0, 0), sigma)


def composite_over(background: np.ndarray, foreground: ArrayLike, alpha: np.ndarray) -> np.ndarray:
    """Blend `foreground` over C×H×W `background` by H×W `alpha`. `foreground` is a gray level, a color or an image."""
    foreground = np.asarray(foreground, np.float32)
    if foreground.ndim == 1:
        foreground = foreground[:, None, None]
    return background + (foreground - background) * alpha
