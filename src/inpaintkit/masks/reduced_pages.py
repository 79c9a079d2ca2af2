"""Find the pages that are untagged reduced-resolution copies of other pages, by correlating thumbnails."""

import numpy as np
from PIL import Image

from inpaintkit.io.image_file import Page
from inpaintkit.io.srgb_rendering import render_srgb

RESAMPLING_RADIUS = 2  # Resampling may have spread a defect this many pixels beyond its position in a reduced page.
MAX_REDUCED_SCALE = 0.9  # Of the full-size page's height. The sizes of separately scanned pages differ by less.
THUMBNAIL_SIZE = 12  # In pixels.
MIN_THUMBNAIL_CORRELATION = 0.9  # Of two pages that show the same image.
MAX_SUBSAMPLED_SIZE = 512  # A page is subsampled to at most this many pixels on a side before it is rendered.


def find_reduced_pages(pages: list[Page]) -> dict[int, int]:
    """Return a mapping from the index of each reduced copy in `pages` to the index of its full-size page."""
    if len({page.shape for page in pages}) == 1:
        return {}
    full_size_indices: dict[int, int] = {}
    thumbnails = [_compute_normalized_thumbnail(page) for page in pages]
    indices_by_height = sorted(range(len(pages)), key=lambda index: -pages[index].shape[0])
    for rank, page_index in enumerate(indices_by_height):
        candidate_indices = [
            index
            for index in indices_by_height[:rank]
            if index not in full_size_indices and _has_reduced_shape(pages[page_index], pages[index])
        ]
        correlations = [float(thumbnails[page_index] @ thumbnails[index]) for index in candidate_indices]
        if max(correlations, default=0) >= MIN_THUMBNAIL_CORRELATION:
            full_size_indices[page_index] = candidate_indices[int(np.argmax(correlations))]
    return full_size_indices


def _has_reduced_shape(page: Page, full_size_page: Page) -> bool:
    """Return whether `page` is smaller and has the same aspect ratio, with each dimension rounded by up to a pixel."""
    height, width = page.shape
    full_height, full_width = full_size_page.shape
    has_same_aspect_ratio = abs(height * full_width - width * full_height) <= full_width + full_height
    return height <= MAX_REDUCED_SCALE * full_height and has_same_aspect_ratio


def _compute_normalized_thumbnail(page: Page) -> np.ndarray:
    """Return a flattened gray thumbnail of `page` with mean 0 and norm 1, or zeros if it is uniform."""
    stride = max(page.shape) // MAX_SUBSAMPLED_SIZE + 1
    subsampled_page = page.replace_raster_fields(pixels=page.pixels[::stride, ::stride], valid=None, palette=None)
    gray_image = Image.fromarray(render_srgb(subsampled_page)).convert("F")
    thumbnail = np.asarray(gray_image.resize((THUMBNAIL_SIZE, THUMBNAIL_SIZE), Image.Resampling.BOX)).ravel()
    thumbnail = thumbnail - thumbnail.mean()
    return np.asarray(thumbnail / (np.linalg.norm(thumbnail) or 1))
