"""Read mask files, and match their pages, bands and size to those of the image."""

import functools
import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from inpaintkit.core.dtypes import get_white_level
from inpaintkit.core.masked_frame import to_coverage
from inpaintkit.core.raster import Raster
from inpaintkit.errors import InputError, prefix_errors
from inpaintkit.io.atomic_write import get_file_stamp
from inpaintkit.io.frame_source import FrameSource, to_page
from inpaintkit.io.image_file import Page
from inpaintkit.masks.band_matching import BinarizedMask, ChannelRole, match_bands
from inpaintkit.masks.binarization import MaskEncoding, binarize_mask
from inpaintkit.masks.spec import MaskSpec
from inpaintkit.ops.sampling import sample_pixels

logger = logging.getLogger("inpaintkit")


class FileMasks(NamedTuple):
    """The H×W×1 or H×W×C masks that files give for one frame."""

    drawn: np.ndarray | None  # From `MaskSpec.file` and `MaskSpec.mask_page`.
    protected: np.ndarray | None  # From `MaskSpec.protect`.

    def is_identical_to(self, other: "FileMasks") -> bool:
        """Return whether both hold the same array objects."""
        return self.drawn is other.drawn and self.protected is other.protected


def read_page_masks(pages: Sequence[Page], spec: MaskSpec, max_pixels: int) -> list[FileMasks]:
    """Return the masks from the files of `spec` for each of `pages`."""
    drawn = _read_masks_for_pages(pages, spec, max_pixels)
    protected = _read_masks_for_pages(pages, spec.with_only_file(spec.protect), max_pixels)
    return list(map(FileMasks, drawn, protected))


def iter_frame_masks(
    source: FrameSource, image: Raster, spec: MaskSpec, max_pixels: int, mask_paths: list[Path] | None
) -> Iterator[FileMasks]:
    """Return an iterator of the masks for each frame of `source`, whose first is `image`.

    Any `mask_paths` replace `spec.file`.
    """
    drawn = _iter_masks_for_frames(mask_paths or spec.file, source, image, spec, max_pixels)
    protected = _iter_masks_for_frames(spec.protect, source, image, spec.with_only_file(spec.protect), max_pixels)
    return map(FileMasks, drawn, protected)


def read_mask_pages(spec: MaskSpec, max_pixels: int) -> list[BinarizedMask]:
    """Read and cache each page of `spec.file`. A stream can be read only once, so it gives no pages here."""
    return _read_binarized_pages(spec.file, spec, max_pixels) if spec.file and spec.file.is_file() else []


def resize_mask(mask: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return an H×W or H×W×C bool or uint8 `mask` resampled to `shape`."""
    if mask.ndim == 3:
        return np.dstack([resize_mask(plane, shape) for plane in np.moveaxis(mask, -1, 0)])
    is_reduced = shape[0] * shape[1] < mask.size
    image = Image.fromarray(to_coverage(mask))
    resized = np.asarray(image.resize(shape[::-1], Image.Resampling.BOX if is_reduced else Image.Resampling.BILINEAR))
    if mask.dtype != bool:
        return resized
    return resized > (0 if is_reduced else 127)  # In a reduction any overlap counts, or thin strokes would vanish.


def _read_masks_for_pages(pages: Sequence[Page], spec: MaskSpec, max_pixels: int) -> Sequence[np.ndarray | None]:
    if spec.file is None:
        return [None] * len(pages)
    masks = _read_binarized_pages(spec.file, spec, max_pixels)
    height, width = pages[0].shape
    with prefix_errors(spec.file):
        masks = _regroup_planes(masks, pages[0].raster, len(pages))
        if len(masks) not in (1, len(pages)):
            raise InputError(f"the mask has {len(masks)} pages but the image has {len(pages)}; give one, or as many")
        if not spec.holes and _is_black_and_white(pages[0]) and masks[0].color_count > 2:
            raise InputError(
                "the image is black and white and this mask has more colors; are IMAGE and MASK swapped? "
                "If not, give --holes white or black"
            )
        is_misread_as_pages = len(pages) > 1 and masks[0].hole.shape[:2] == (len(pages), height) != (height, width)
        if is_misread_as_pages and not spec.resize:
            raise InputError(
                f"the image was read as {len(pages)} pages of {width}×{height}; "
                "if its last axis is bands, move that to the front, or save it as a TIFF"
            )
        keys = [(index % len(masks), page.info.pixel_format, page.info.has_palette) for index, page in enumerate(pages)]
        fitted_masks = {}  # Pages of one pixel format share a common mask.
        for key, page in zip(keys, pages, strict=True):
            if key not in fitted_masks:
                fitted_masks[key] = fit_mask(masks[key[0]], page.raster, spec)
        return [fitted_masks[key] for key in keys]


def _regroup_planes(masks: list[BinarizedMask], image: Raster, page_count: int) -> list[BinarizedMask]:
    """Return `masks` with pages as bands, or bands as pages, to match an image of `page_count` pages."""
    band_count = masks[0].hole.shape[2]
    if len(masks) == 1:
        is_cube = band_count == page_count > 1 and image.channel_count == 1 and masks[0].role is ChannelRole.BANDS
        if not is_cube:
            return masks
        return [replace(masks[0], hole=hole) for hole in np.split(masks[0].hole, band_count, axis=2)]
    if page_count > 1 or band_count > 1 or image.palette or len({mask.hole.shape for mask in masks}) > 1:
        return masks
    if len(masks) == image.channel_count and masks[0].role is not ChannelRole.COLORS:
        planes = [mask.hole for mask in masks]
        if any(plane.dtype != bool for plane in planes):
            planes = [to_coverage(plane) for plane in planes]
        return [BinarizedMask(np.dstack(planes), ChannelRole.BANDS)]
    if (len(masks), *masks[0].hole.shape[:2]) == image.pixels.shape:  # A .npy file with many bands is read as pages.
        return [BinarizedMask(np.stack([mask.hole[..., 0] != 0 for mask in masks]), ChannelRole.BANDS)]
    return masks


def _iter_masks_for_frames(
    paths: Path | list[Path] | None, source: FrameSource, image: Raster, spec: MaskSpec, max_pixels: int
) -> Iterator[np.ndarray | None]:
    if paths is None:
        return itertools.repeat(None)
    mask_source = FrameSource(paths, max_pixels)
    path = paths if isinstance(paths, Path) else paths[0].parent
    is_common = mask_source.estimated_frame_count == 1 and not path.is_dir()
    if not is_common and mask_source.frame_count != source.frame_count:
        raise InputError(
            f"{path}: the mask has {mask_source.frame_count} frames but the sequence has {source.frame_count}; "
            "give one, or as many"
        )

    def convert_frame(page: Page, encoding: MaskEncoding) -> np.ndarray:
        with prefix_errors(path):
            return fit_mask(binarize_mask(page, encoding, spec), image, spec)

    masks = itertools.starmap(convert_frame, _iter_encoded_pages(mask_source))
    return itertools.repeat(next(masks)) if is_common else masks


def _iter_encoded_pages(source: FrameSource) -> Iterator[tuple[Page, MaskEncoding]]:
    if source.video:
        yield from ((to_page(frame), MaskEncoding(None, source.is_lossy)) for frame in source)
        return
    for image_file in source.iter_files() if len(source.paths) > 1 else [source.first_file]:
        encoding = MaskEncoding(image_file.format, image_file.is_lossy)
        yield from ((page, encoding) for page in image_file.pages)


def fit_mask(mask: BinarizedMask, image: Raster, spec: MaskSpec) -> np.ndarray:
    """Return the holes of `mask` as H×W×1 or H×W×C for `image`, or raise an `InputError` if they do not fit it."""
    if mask.has_faint_areas:
        logger.info("the mask's fainter areas are not holes; --threshold 0 takes them too")
    shape = image.shape
    mask_shape = mask.hole.shape[:2]
    if mask_shape == shape:
        return match_bands(mask, image)
    if spec.resize:
        return resize_mask(match_bands(mask, image), shape)
    remedy = "rotate it to match the image as viewers show it, or give" if mask_shape == shape[::-1] else "give"
    raise InputError(
        f"the mask is {mask_shape[1]}×{mask_shape[0]} but the image is {shape[1]}×{shape[0]}; "
        f"{remedy} --resize-mask to resize it"
    )


def _read_binarized_pages(path: Path, spec: MaskSpec, max_pixels: int) -> list[BinarizedMask]:
    cache_key = get_file_stamp(path) if path.is_file() else object()  # A stream never matches.
    return _read_binarized_pages_cached(path, cache_key, spec, max_pixels)


@functools.lru_cache(maxsize=2)  # A batch often has one mask for all files, and one to protect.
def _read_binarized_pages_cached(path: Path, cache_key: object, spec: MaskSpec, max_pixels: int) -> list[BinarizedMask]:
    masks = []
    for page, encoding in _iter_encoded_pages(FrameSource(path, max_pixels)):
        with prefix_errors(path):
            masks.append(binarize_mask(page, encoding, spec))
    return masks


def _is_black_and_white(page: Page) -> bool:
    def has_only_black_and_white(values: np.ndarray) -> bool:
        is_extreme = (values == 0) | (values == get_white_level(values.dtype))
        return bool(is_extreme.all() and (values == values[:, :1]).all())

    colors = page.raster.pixels[..., : page.raster.band_count]
    if not has_only_black_and_white(colors[0]):  # The first row usually decides.
        return False
    sample = sample_pixels(colors)
    return has_only_black_and_white(sample) and sample.min() != sample.max()
