"""Render masks as image files: on their own, or as a tinted overlay on the image."""

import numpy as np

from inpaintkit.core.masked_frame import to_coverage
from inpaintkit.core.raster import Raster
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.srgb_rendering import render_srgb
from inpaintkit.ops.morphology import dilate_disk

OVERLAY_COLOR = np.array([255, 0, 255], np.uint8)  # Magenta, which is rare in images.


def render_mask_file(masks: list[np.ndarray]) -> ImageFile:
    """Return H×W or H×W×C bool or uint8 `masks` as white-on-black pages, or as one page if all are equal."""
    if all(np.array_equal(mask, masks[0]) for mask in masks[1:]):
        masks = masks[:1]
    return ImageFile([Page(Raster(to_coverage(mask))) for mask in masks])


def render_preview_file(pages: list[Page], masks: list[np.ndarray]) -> ImageFile:
    """Return `pages` in sRGB with their H×W `masks` tinted, and outlined so that even a single pixel is visible."""
    previews = []
    for page, mask in zip(pages, masks, strict=True):
        preview = render_srgb(page)
        hole = mask.astype(bool)
        preview[hole] = preview[hole] // 2 + OVERLAY_COLOR // 2
        outline = hole & ~dilate_disk(hole, -1)
        preview[outline] = OVERLAY_COLOR
        previews.append(Page.from_pixels(preview, duration_ms=page.duration_ms))
    return ImageFile(previews)
