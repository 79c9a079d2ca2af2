"""Input files of each size, bit depth and hole type, generated on first use and cached in a directory."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from damage import generate_dust_mask, load_images
from PIL import Image, ImageDraw

from inpaintkit.io.reader import read_image_file
from inpaintkit.io.writer import write_array
from inpaintkit.ops.arithmetic import divide_ceil

SHAPES_BY_SIZE = {
    "256": (256, 256),
    "0.4MP": (512, 768),
    "2MP": (1200, 1600),
    "2.4MP": (1265, 1897),
    "24MP": (4000, 6000),
}
# The factor that converts 8-bit values to each bit depth and its dtype.
SCALES_BY_DEPTH = {"8": np.uint8(1), "16": np.uint16(257), "float": np.float32(1 / 255)}
SPECK_COVERAGE_FRACTIONS = {"specks": 0.008, "few-specks": 0.0008}
HOLE_TYPES = ("small", "specks", "scratch", "rim", "huge")
MOSAIC_TILE_SIZE_PIXELS = 300


@dataclass(frozen=True)
class Scene:
    """An original image, a mask and the damaged image, as files in `directory`."""

    directory: Path
    size: str  # A key of `SHAPES_BY_SIZE`.
    depth: str = "8"  # A key of `SCALES_BY_DEPTH`.
    hole_type: str = "specks"

    @functools.cached_property
    def original_path(self) -> Path:
        """The path of the undamaged image."""
        return self._ensure_file(
            f"{self.size}-{self.depth}{self._image_suffix}",
            lambda: _generate_mosaic(SHAPES_BY_SIZE[self.size]) * SCALES_BY_DEPTH[self.depth],
        )

    @functools.cached_property
    def mask_path(self) -> Path:
        """The path of the mask."""
        return self._ensure_file(
            f"{self.size}-{self.hole_type}.png", lambda: _generate_mask(SHAPES_BY_SIZE[self.size], self.hole_type)
        )

    @functools.cached_property
    def damaged_path(self) -> Path:
        """The path of the image with white holes."""

        def generate_damaged_image() -> np.ndarray:
            hole = _read_pixels(self.mask_path) > 0
            return np.where(hole[..., None], 255 * SCALES_BY_DEPTH[self.depth], _read_pixels(self.original_path))

        file_name = f"{self.size}-{self.depth}-{self.hole_type}{self._image_suffix}"
        return self._ensure_file(file_name, generate_damaged_image)

    def create_batch_directory(self, image_count: int) -> Path:
        """Return a directory with `image_count` hard links to the damaged image."""
        batch_directory = self.directory / f"{self.damaged_path.stem}-x{image_count}"
        batch_directory.mkdir(exist_ok=True)
        for index in range(image_count):
            link_path = batch_directory / f"{index}{self.damaged_path.suffix}"
            if not link_path.exists():
                os.link(self.damaged_path, link_path)
        return batch_directory

    @property
    def _image_suffix(self) -> str:
        return ".png" if self.depth == "8" else ".tif"

    def _ensure_file(self, file_name: str, generate_pixels: Callable[[], np.ndarray]) -> Path:
        """Return the path of `file_name`, after writing the result of `generate_pixels` if it does not exist."""
        path = self.directory / file_name
        if not path.exists():
            write_array(generate_pixels(), path)
        return path


def _read_pixels(path: Path) -> np.ndarray:
    return read_image_file(path).pages[0].pixels


def _generate_mosaic(shape: tuple[int, int]) -> np.ndarray:
    """Tile `shape` with sample photographs, and add grain. One enlarged photograph is too smooth for a fair test."""
    rng = np.random.default_rng(0)
    samples = np.array(list(load_images(None, MOSAIC_TILE_SIZE_PIXELS).values()))
    grid_shape = [divide_ceil(length, MOSAIC_TILE_SIZE_PIXELS) for length in shape]
    tiles = samples[rng.integers(len(samples), size=grid_shape)]
    mosaic = np.vstack([np.hstack(tile_row) for tile_row in tiles])[: shape[0], : shape[1]]
    return mosaic.clip(0, 252) + rng.integers(0, 4, mosaic.shape, np.uint8)


def _generate_mask(shape: tuple[int, int], hole_type: str) -> np.ndarray:
    if hole_type in SPECK_COVERAGE_FRACTIONS:
        return generate_dust_mask(shape, np.random.default_rng(0), SPECK_COVERAGE_FRACTIONS[hole_type])
    height, width = shape
    mask_image = Image.new("L", (width, height))
    draw = ImageDraw.Draw(mask_image)
    if hole_type == "scratch":
        draw.line((0, 0, width, height), fill=255, width=4)
    elif hole_type == "rim":
        draw.rectangle((0, 0, width - 1, height - 1), outline=255, width=height // 50)
    else:
        radius = 10 if hole_type == "small" else height // 10
        draw.circle((width // 2, height // 2), radius, fill=255)
    return np.array(mask_image) > 0
