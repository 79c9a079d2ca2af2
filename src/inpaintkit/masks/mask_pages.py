"""--mask-page: pair each page of an input with the page or FITS extension that is its mask, and read that mask."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from inpaintkit.core.dtypes import is_normalized_integer
from inpaintkit.errors import InputError, prefix_errors
from inpaintkit.io.formats import FITS
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.reader import read_image_file
from inpaintkit.masks.band_matching import BinarizedMask
from inpaintkit.masks.binarization import MaskEncoding, binarize_mask
from inpaintkit.masks.defect_channel import find_channel_defects
from inpaintkit.masks.flags import has_few_levels
from inpaintkit.masks.reader import fit_mask
from inpaintkit.masks.spec import MaskSpec
from inpaintkit.ops.sampling import sample_pixels

# The median of an infrared page is clear film, which is bright and smooth.
HIGHLIGHT_PERCENTILE = 99
MIN_BRIGHT_MEDIAN_FRACTION = 0.25  # Of the highlight level.
MAX_SMOOTH_STEP_FRACTION = 0.1  # The median difference between adjacent pixels, as a fraction of the median.

Extensions = dict[str, list[Page]]  # The planes of FITS extensions, by extension number.


@dataclass(frozen=True, kw_only=True)
class PairedPage(Page):
    """A page of an input that was read with --mask-page."""

    mask_page: Page | None  # None if the selected mask belongs to another page, or if this page is the mask.
    encoding: MaskEncoding
    is_mask: bool


def attach_mask_pages(image_file: ImageFile, path: Path, spec: MaskSpec, max_pixels: int) -> ImageFile:
    """Return `image_file`, which was read from `path`, with each page as a `PairedPage` for `spec.mask_page`."""
    assert spec.mask_page
    pages = image_file.pages
    if image_file.format is FITS:
        mask_pages, mask_indices = _pair_fits_planes(pages, path, spec, max_pixels)
    else:
        with prefix_errors(path):
            mask_index = _find_mask_index(image_file, spec.mask_page)
        mask_indices = {mask_index}
        mask_pages = [pages[mask_index]] * len(pages)
    encoding = MaskEncoding(image_file.format, image_file.is_lossy)
    paired_pages: list[Page] = [
        PairedPage(
            **{field.name: getattr(page, field.name) for field in fields(page)},
            mask_page=None if index in mask_indices else mask_pages[index],
            encoding=encoding,
            is_mask=index in mask_indices,
        )
        for index, page in enumerate(pages)
    ]
    image_file = replace(image_file, pages=paired_pages)
    if not mask_indices:
        return image_file
    # A mask is no frame of its stack, so that no value is taken from it.
    stacks = image_file.stacks or (tuple(range(len(pages))),)
    data_stacks = (tuple(index for index in stack if index not in mask_indices) for stack in stacks)
    return replace(image_file, stacks=(*filter(None, data_stacks), *((index,) for index in sorted(mask_indices))))


def is_mask_page(page: Page) -> bool:
    """Return whether --mask-page selected `page`, which therefore has no holes."""
    return isinstance(page, PairedPage) and page.is_mask


def read_paired_mask(page: Page, spec: MaskSpec) -> np.ndarray | None:
    """Return the H×W×1 or H×W×C mask that --mask-page gives for `page`, if any."""
    if not isinstance(page, PairedPage) or page.mask_page is None:
        return None
    mask_page = page.mask_page
    if mask_page.shape != page.shape and not spec.resize:
        raise InputError(
            f"--mask-page {spec.mask_page} is {mask_page.shape[1]}×{mask_page.shape[0]} but another page is "
            f"{page.shape[1]}×{page.shape[0]}; choose the page to fill with --page, or give --resize-mask"
        )
    if spec.holes or page.encoding.format is FITS or not _is_bright_plane(mask_page):
        return fit_mask(binarize_mask(mask_page, page.encoding, spec), page.raster, spec)
    colors = page.raster.pixels[..., : page.raster.band_count]
    if mask_page.shape != page.shape:
        rows, columns = (np.arange(new) * old // new for new, old in zip(mask_page.shape, page.shape, strict=True))
        colors = colors[np.ix_(rows, columns)]
    defects = find_channel_defects(mask_page.pixels, colors, spec.threshold)
    return fit_mask(BinarizedMask(defects[..., None]), page.raster, spec)


def _is_bright_plane(page: Page) -> bool:
    """Return whether `page` has no 0, or mostly bright continuous tones, as a scanner's infrared page does."""
    dtype = page.raster.dtype
    has_tones = is_normalized_integer(dtype) or dtype.kind == "f"
    if page.raster.channel_count > 1 or page.metadata.is_georeferenced or not has_tones:
        return False
    plane = page.pixels
    if plane.all():
        return True
    median, highlight_level = np.nanpercentile(sample_pixels(plane).astype(float), (50, HIGHLIGHT_PERCENTILE))
    if median <= MIN_BRIGHT_MEDIAN_FRACTION * highlight_level or plane.shape[1] == 1 or has_few_levels(plane):
        return False
    steps = sample_pixels(plane[:, 1:]).astype(float) - sample_pixels(plane[:, :-1])
    return bool(np.nanmedian(np.abs(steps)) < MAX_SMOOTH_STEP_FRACTION * median)


def _find_mask_index(image_file: ImageFile, name: str) -> int:
    page_count = len(image_file.pages)
    if image_file.format and image_file.format.is_gdal_only:
        raise InputError(
            f"--mask-page {name} cannot select a variable or layer of a {image_file.format.name} file; "
            "save the mask as a file of its own, and give --mask"
        )
    if page_count == 1:
        raise InputError(
            f"the file has one page, so --mask-page {name} cannot be its mask; give --mask-channel or --mask"
        )
    if not name.isdecimal() or not 1 <= int(name) <= page_count:
        raise InputError(
            f"the file has no page {name}; give --mask-page a number from 1 to {page_count} "
            "(pages that are tagged as previews do not count)"
        )
    return int(name) - 1


def _pair_fits_planes(
    pages: list[Page], path: Path, spec: MaskSpec, max_pixels: int
) -> tuple[list[Page | None], set[int]]:
    """Return the mask plane of each of `pages`, and the indices of those pages that are themselves masks."""

    def read_extensions(name: str | None) -> Extensions:
        try:
            return _group_by_extension(read_image_file(path, max_pixels, name).pages)
        except InputError as error:
            raise InputError(str(error).replace("--page", "--mask-page")) from error

    if not path.is_file():
        raise InputError(f"{path}: --mask-page cannot read a FITS extension from a stream; save it to a file first")
    selected_masks = read_extensions(spec.mask_page)
    extensions = _group_by_extension(pages)
    images = {number: planes for number, planes in extensions.items() if number not in selected_masks}
    if not images:
        raise InputError(f"{path}: --mask-page {spec.mask_page} is the only image to fill; choose another extension")

    # Images and masks that share their names pair in file order, also if a number selects only one of them.
    all_images = list(images)
    all_masks = list(selected_masks)
    if spec.page in images and spec.mask_page not in selected_masks and len(all_masks) > 1:
        all_images = list(read_extensions(images[spec.page][0].names[1] or None))
    elif spec.mask_page in selected_masks and len(images) > 1 and (name := selected_masks[spec.mask_page][0].names[1]):
        all_masks = list(read_extensions(name))
    if len(all_masks) == 1:
        all_masks *= len(all_images)
    if len(all_masks) != len(all_images) or not set(images) <= set(all_images):
        raise InputError(
            f"{path}: --mask-page {spec.mask_page} cannot pair the masks in extensions {', '.join(all_masks)} with the "
            f"images in {', '.join(all_images)}; give --page and --mask-page one number each"
        )
    mask_numbers = dict(zip(all_images, all_masks, strict=True))

    mask_pages: list[Page | None] = []
    for number, planes in extensions.items():
        mask_planes: Sequence[Page | None] = selected_masks.get(mask_numbers.get(number, "")) or [None]
        if len(mask_planes) not in (1, len(planes)):
            raise InputError(
                f"{path}: --mask-page {spec.mask_page} has {len(mask_planes)} planes but extension {number} has "
                f"{len(planes)}; choose a mask with one, or as many"
            )
        mask_pages += list(mask_planes) * (len(planes) // len(mask_planes))
    return mask_pages, {index for index, page in enumerate(pages) if page.names[0] in selected_masks}


def _group_by_extension(pages: list[Page]) -> Extensions:
    extensions: Extensions = {}
    for page in pages:
        extensions.setdefault(page.names[0], []).append(page)
    return extensions
