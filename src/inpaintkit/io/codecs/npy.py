"""NumPy's .npy format, for an array that is H×W, H×W×C, or a stack of either."""

import math
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np

from inpaintkit.core.raster import Raster
from inpaintkit.errors import InputError
from inpaintkit.io.formats import check_pixel_count, count_effective_pixels
from inpaintkit.io.image_file import ImageFile, Page

MAX_CHANNEL_COUNT = 16  # In a 3-D array, a longer last axis is the width of a stack of pages.


class NpyStorage(NamedTuple):
    """The optional axes that the array had, even if their length was 1."""

    is_stack: bool
    has_channel_axis: bool


def read_file(file: BinaryIO, max_pixels: int) -> ImageFile:
    """Load the array in `file`, which may have up to `max_pixels` pixels in all its pages. No channel is alpha."""
    shape, dtype = _read_header(file)
    if len(shape) not in (2, 3, 4) or dtype.kind not in "biuf":
        raise InputError(f"an array of {dtype} with shape {shape} is not an image; save numbers as H×W or H×W×C")
    has_channel_axis = len(shape) == 4 or (len(shape) == 3 and shape[-1] <= MAX_CHANNEL_COUNT)
    if has_channel_axis:
        *outer_lengths, width, channel_count = shape
        pixel_count = count_effective_pixels((math.prod(outer_lengths), width), channel_count)
    else:
        pixel_count = math.prod(shape)
    check_pixel_count(pixel_count, max_pixels)

    file.seek(0)
    array = np.load(file).astype(dtype.newbyteorder("="), copy=False)
    frame_axis_count = 3 if has_channel_axis else 2
    storage = NpyStorage(is_stack=len(shape) > frame_axis_count, has_channel_axis=has_channel_axis)
    frames = array if storage.is_stack else [array]
    return ImageFile([Page(Raster.from_image(pixels, has_alpha=False), storage=storage) for pixels in frames])


def _read_header(file: BinaryIO) -> tuple[tuple[int, ...], np.dtype]:
    """Return the shape and the dtype of the array in `file`."""
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return shape, dtype


def copy_storage_settings(pages: list[Page], source_pages: list[Page]) -> list[Page]:
    """Return `pages` set to be saved as a stack if `source_pages` were, and without an axis for a single channel."""
    storage = NpyStorage(source_pages[0].storage.is_stack, has_channel_axis=False)
    return [replace(page, storage=storage) for page in pages]


def write_file(image_file: ImageFile, file: BinaryIO) -> None:
    """Write the pages of `image_file` to `file` as one array, with any axes of length 1 that a .npy input had."""
    storage = image_file.pages[0].storage or NpyStorage(is_stack=False, has_channel_axis=False)
    frames = [page.raster.pixels if storage.has_channel_axis else page.pixels for page in image_file.pages]
    is_stack = len(frames) > 1 or storage.is_stack
    np.save(file, np.stack(frames) if is_stack else frames[0])
