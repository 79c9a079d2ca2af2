"""Test images, and seeded generators of masks and damage."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, spatial

# These are included in scikit-image's wheel. Its other samples need a download.
SAMPLE_NAMES = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "immunohistochemistry", "rocket")
DAMAGE_STYLES = ("pure", "off", "mixed", "translucent", "soft", "jpeg", "grain")
PIXELS_PER_EXTRA_STROKE = 100_000  # A large mask gets more strokes between two checks of its coverage.
BLOCK_SIZE_PIXELS = 16
CRACK_CELL_SIZE_PIXELS = 25

Shape = tuple[int, int]


def load_images(directory: Path | None, size: int) -> dict[str, np.ndarray]:
    """Return the central `size`×`size` pixels, as 8-bit RGB, of each image in `directory`, or else of each sample."""
    if directory:
        paths = [path for path in sorted(directory.iterdir()) if path.suffix.lower() in Image.registered_extensions()]
        named_images = ((path.name, Image.open(path)) for path in paths)
    else:
        from skimage import data

        named_images = ((name, Image.fromarray(getattr(data, name)())) for name in SAMPLE_NAMES)
    return {name: _crop_center(np.array(image.convert("RGB")), size) for name, image in named_images}


def _crop_center(image: np.ndarray, size: int) -> np.ndarray:
    height, width = image.shape[:2]
    top = max(height - size, 0) // 2
    left = max(width - size, 0) // 2
    return image[top : top + size, left : left + size].copy()


def _draw_until_covered(
    shape: Shape, coverage: float, draw_stroke: Callable[[ImageDraw.ImageDraw], None]
) -> np.ndarray:
    """Return a bool mask of `shape`, on which `draw_stroke` is repeated until it covers the fraction `coverage`."""
    height, width = shape
    mask_image = Image.new("1", (width, height))
    while np.count_nonzero(mask_image) < coverage * height * width:
        for _ in range(1 + height * width // PIXELS_PER_EXTRA_STROKE):
            draw_stroke(ImageDraw.Draw(mask_image))
    return np.array(mask_image.convert("L")) > 0


def generate_scratch_mask(shape: Shape, rng: np.random.Generator, coverage: float = 0.04) -> np.ndarray:
    """Return a mask of `shape` with curves, 1 to 6 pixels wide, that cover the fraction `coverage`."""

    def draw_scratch(draw: ImageDraw.ImageDraw) -> None:
        headings = rng.uniform(0, 2 * np.pi) + np.linspace(0, rng.normal(0, 0.7), 16)
        segments = rng.uniform(3, 12) * np.column_stack([np.cos(headings), np.sin(headings)])
        points = rng.uniform(0, shape[::-1]) + segments.cumsum(axis=0)
        draw.line(points.ravel().tolist(), fill=1, width=int(rng.integers(1, 7)), joint="curve")

    return _draw_until_covered(shape, coverage, draw_scratch)


def generate_dust_mask(shape: Shape, rng: np.random.Generator, coverage: float = 0.02) -> np.ndarray:
    """Return a mask of `shape` with ellipses, about 1 to 10 pixels wide, that cover the fraction `coverage`."""

    def draw_speck(draw: ImageDraw.ImageDraw) -> None:
        corner = rng.uniform(0, shape[::-1])
        draw.ellipse([*corner, *(corner + rng.uniform(1, 10, 2))], fill=1)

    return _draw_until_covered(shape, coverage, draw_speck)


def generate_text_mask(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of `shape` with lines of text."""

    def draw_text(draw: ImageDraw.ImageDraw) -> None:
        font = ImageFont.load_default(int(rng.integers(14, 28)))
        draw.text(tuple(rng.uniform(0, shape[::-1])), "Sphinx of black quartz", fill=1, font=font, anchor="mm")

    return _draw_until_covered(shape, 0.06, draw_text)


def generate_block_mask(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of `shape` with aligned squares of `BLOCK_SIZE_PIXELS`, like blocks lost in transmission."""

    def draw_block(draw: ImageDraw.ImageDraw) -> None:
        corner = rng.integers(0, shape[::-1]) // BLOCK_SIZE_PIXELS * BLOCK_SIZE_PIXELS
        draw.rectangle([*corner, *(corner + BLOCK_SIZE_PIXELS - 1)], fill=1)

    return _draw_until_covered(shape, 0.05, draw_block)


def generate_scatter_mask(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of `shape` in which each pixel is set with a probability of 70%."""
    return rng.random(shape) < 0.7


def generate_gap_mask(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of `shape` with squares of 7 to 24 pixels."""

    def draw_square(draw: ImageDraw.ImageDraw) -> None:
        corner = rng.integers(0, shape[::-1])
        draw.rectangle([*corner, *(corner + rng.integers(6, 24))], fill=1)

    return _draw_until_covered(shape, 0.03, draw_square)


def generate_object_mask(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of `shape` with one wide blob of disks near its center."""

    def draw_disk(draw: ImageDraw.ImageDraw) -> None:
        center = tuple(rng.uniform(0.35, 0.65, 2) * shape[::-1])
        draw.circle(center, rng.uniform(0.06, 0.11) * min(shape), fill=1)

    return _draw_until_covered(shape, 0.06 * min(shape) / max(shape), draw_disk)


def generate_crack_mask(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of `shape` with craquelure: the borders of warped Voronoi cells of `CRACK_CELL_SIZE_PIXELS`."""
    cell_count = 2 + shape[0] * shape[1] // CRACK_CELL_SIZE_PIXELS**2
    centers = rng.uniform(0, shape, (cell_count, 2))
    displacements = ndimage.gaussian_filter(rng.normal(0, 20, (2, *shape)), (0, 4, 4))
    coordinates = np.indices(shape) + displacements
    _, cell_labels = spatial.KDTree(centers).query(np.moveaxis(coordinates, 0, -1))
    return ndimage.maximum_filter(cell_labels, 2) != ndimage.minimum_filter(cell_labels, 2)


MASK_GENERATORS = {
    "scratches": generate_scratch_mask,
    "dust": generate_dust_mask,
    "text": generate_text_mask,
    "blocks": generate_block_mask,
    "scatter": generate_scatter_mask,
    "gaps": generate_gap_mask,
    "objects": generate_object_mask,
}


def apply_damage(
    image: np.ndarray, mask: np.ndarray, is_light: bool, style: str, rng: np.random.Generator
) -> np.ndarray:
    """Return 8-bit RGB `image` with light or dark damage at H×W `mask`, in a `style` from `DAMAGE_STYLES`."""
    # The distance of the damage's color from pure white or black.
    color_offset = 0 if style == "pure" else rng.uniform(10, 30) + rng.uniform(-4, 4, 3)
    if style == "mixed":
        labels, label_count = ndimage.label(mask, np.ones((3, 3)))
        color_offset = rng.uniform(0, 45, label_count + 1)[labels, None]
    if style == "grain":
        color_offset = color_offset + rng.normal(0, 5, (*mask.shape, 1))
    opacity = mask * (0.85 if style == "translucent" else 1.0)
    if style == "soft":
        opacity = ndimage.gaussian_filter(opacity, 0.7)
    color = 255 - color_offset if is_light else color_offset
    damaged = np.rint(image + opacity[..., None] * (color - image.astype(float))).clip(0, 255).astype(np.uint8)
    if style == "jpeg":
        buffer = io.BytesIO()
        Image.fromarray(damaged).save(buffer, "JPEG", quality=90)
        return np.array(Image.open(buffer))
    return damaged
