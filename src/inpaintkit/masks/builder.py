"""Build each frame's mask from a `MaskSpec`: the union of its sources, then its filters."""

import functools
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.masked_frame import MaskedFrame, to_coverage
from inpaintkit.core.raster import Raster, RasterInfo, to_pixel_mask
from inpaintkit.core.sparse_mask import SparseMask
from inpaintkit.core.tiling import get_grid_tiles
from inpaintkit.detect import find_in_raster
from inpaintkit.errors import InputError
from inpaintkit.io.formats import MAX_PIXELS, PNG
from inpaintkit.io.frame_source import Frame, FrameSource, to_page
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.reader import read_image_file
from inpaintkit.io.windowed_reader import GdalRasterSource
from inpaintkit.masks import pixel_selectors
from inpaintkit.masks.mask_filters import apply_mask_filters, apply_sparse_mask_filters
from inpaintkit.masks.mask_pages import attach_mask_pages, is_mask_page, read_paired_mask
from inpaintkit.masks.nodata import find_nodata_holes
from inpaintkit.masks.pixel_selectors import select_by_channel, select_color, select_nodata, select_transparent
from inpaintkit.masks.reader import FileMasks, iter_frame_masks, read_mask_pages, read_page_masks, resize_mask
from inpaintkit.masks.reduced_pages import RESAMPLING_RADIUS, find_reduced_pages
from inpaintkit.masks.spec import MaskSpec
from inpaintkit.ops.morphology import dilate_disk
from inpaintkit.runtime.progress import Progress, ProgressCallback

TILE_SIZE = 2048

logger = logging.getLogger("inpaintkit")


class MaskBuilder:
    """Builds the masks that `spec` describes, for the pages of a file, a stream of frames, or a raster on disk.

    All three combine their sources in `_combine_sources`, so equal pixels give equal masks.
    """

    def __init__(self, spec: MaskSpec, max_pixels: int = MAX_PIXELS) -> None:
        self.spec = spec
        self.max_pixels = max_pixels

    def read_image(self, path: Path) -> ImageFile:
        """Read the file that `spec` applies to. A channel that shows the holes is not treated as alpha."""
        image_file = read_image_file(path, self.max_pixels, self.spec.page)
        pages = []
        for page in image_file.pages:
            if self.spec.channel == page.raster.channel_count - 1:
                page = page.replace_raster_fields(has_alpha=False, is_premultiplied=False)
            if self.spec.keep_alpha and page.raster.has_alpha:
                # A palette, or a PNG's transparent color, ties each color to its opacity.
                storage = None if image_file.format is PNG else page.storage
                page = replace(page.replace_raster_fields(palette=None), storage=storage)
            pages.append(page)
        image_file = replace(image_file, pages=pages)
        return attach_mask_pages(image_file, path, self.spec, self.max_pixels) if self.spec.mask_page else image_file

    def build_page_masks(self, pages: Sequence[Page], is_time_series: bool = False) -> list[np.ndarray]:
        """Return a `MaskedFrame.mask` for each of `pages`. With `spec.mask_page`, they come from `read_image`."""
        if self.spec.page or any(map(is_mask_page, pages)):
            named = find_named_pages(pages, self.spec.page) if self.spec.page else range(len(pages))
            selected = [index for index in named if not is_mask_page(pages[index])]
            if not selected:
                raise InputError(f"--page {self.spec.page} is also the --mask-page, which is never filled; change one")
            builder = MaskBuilder(replace(self.spec, page=None), self.max_pixels)
            masks = dict(zip(selected, builder.build_page_masks([pages[index] for index in selected]), strict=True))
            return [masks.get(index, np.zeros((*page.shape, 1), bool)) for index, page in enumerate(pages)]

        # A reduced copy of a page gets the holes of that page, wherever a rectangle or a detector would fall on it.
        full_size_indices = find_reduced_pages(list(pages))
        if full_size_indices and len(read_mask_pages(self.spec, self.max_pixels)) == len(pages):
            full_size_indices = {}
        primary = {index: page for index, page in enumerate(pages) if index not in full_size_indices}
        file_masks = read_page_masks(list(primary.values()), self.spec, self.max_pixels)
        if self.spec.mask_page:
            file_masks = [
                inputs._replace(drawn=_merge_masks(inputs.drawn, read_paired_mask(page, self.spec)))
                for page, inputs in zip(primary.values(), file_masks, strict=True)
            ]
        frames = self._iter_masked_frames(primary.values(), file_masks, is_time_series, len(primary) > 1)
        masks = {index: mask for index, (_, mask) in zip(primary, frames, strict=True)}
        for index, full_size_index in full_size_indices.items():
            full_size_mask = masks[full_size_index] > 0
            if pages[index].raster.palette or full_size_mask.shape[2] != pages[index].raster.channel_count:
                full_size_mask = to_pixel_mask(full_size_mask)[..., None]
            masks[index] = dilate_disk(resize_mask(full_size_mask, pages[index].shape), RESAMPLING_RADIUS)
        if self.spec.keep_alpha:
            return [_exclude_alpha(masks[index], page.info) for index, page in enumerate(pages)]
        return [masks[index] for index in range(len(pages))]

    def build_pixel_masks(self, pages: Sequence[Page], is_time_series: bool = False) -> list[np.ndarray]:
        """Return `build_page_masks` as H×W masks, in which a pixel is marked if any of its values is."""
        return [to_pixel_mask(mask) for mask in self.build_page_masks(pages, is_time_series)]

    def iter_stream_masks(
        self, source: FrameSource, frames: Iterator[Frame] | None = None, mask_paths: list[Path] | None = None
    ) -> Iterator[tuple[Frame, np.ndarray]]:
        """Yield each frame of `source` with its mask, reading one frame ahead.

        `frames` replaces a new pass over `source`, and `mask_paths`, one for each frame, replace `spec.file`.
        """
        if self.spec.page:
            raise InputError(
                f"--page {self.spec.page} selects a page of an image, not a frame; give a mask for each frame"
            )
        if self.spec.mask_page:
            raise InputError(
                f"--mask-page {self.spec.mask_page} selects a page of an image, not a frame; "
                "give a mask for each frame, or fill the files without --sequence"
            )
        frames = frames or iter(source)
        first_frame = next(frames)
        file_masks = iter_frame_masks(source, to_page(first_frame).raster, self.spec, self.max_pixels, mask_paths)
        frames = itertools.chain([first_frame], frames)
        del first_frame
        yield from self._iter_masked_frames(frames, file_masks, is_time_series=True, is_one_of_many=True)

    def build_sparse_mask(self, source: GdalRasterSource, progress: ProgressCallback | None = None) -> MaskedFrame:
        """Return `source` with its mask, which is built tile by tile. `spec.is_local` must hold."""
        spec = self.spec
        (template,) = source.template.pages
        shape = template.shape
        mask = SparseMask((*shape, 1))
        if spec.nodata:
            pixel_selectors.check_has_nodata(template)
            mask = find_nodata_holes(source, spec.fill_outside, Progress.from_total(shape[0] * shape[1], progress))
        (file_masks,) = read_page_masks([template], spec, self.max_pixels)
        tile_builder = MaskBuilder(replace(spec, nodata=False), self.max_pixels)
        if tile_builder.spec.is_given:
            nodata_holes = mask
            drawn_channel_count = 1 if file_masks.drawn is None else file_masks.drawn.shape[2]
            mask = SparseMask((*shape, max(nodata_holes.shape[2], drawn_channel_count)))
            for box in get_grid_tiles(shape, TILE_SIZE):
                page = source.read_page(box) if tile_builder.spec.reads_pixels else None
                drawn = None if file_masks.drawn is None else file_masks.drawn[box.slices]
                mask[box.slices] = nodata_holes[box.slices] | tile_builder._combine_sources(page, drawn, box, shape)
        return MaskedFrame(source, apply_sparse_mask_filters(mask, file_masks.protected, spec))

    def _iter_masked_frames(
        self, frames: Iterable[Frame], file_masks: Iterable[FileMasks], is_time_series: bool, is_one_of_many: bool
    ) -> Iterator[tuple[Frame, np.ndarray]]:
        """Yield each frame with its mask. Consecutive frames share one array if the mask cannot differ."""
        spec = self.spec
        previous_inputs = None
        mask = np.zeros((0, 0, 1), bool)
        for (frame, adjacent_frames), inputs in zip(_iter_with_neighbors(frames), file_masks, strict=False):
            is_repeat = previous_inputs is not None and previous_inputs.is_identical_to(inputs)
            if spec.reads_pixels or not is_repeat or mask.shape[:2] != frame.shape:
                page = to_page(frame) if spec.reads_pixels else None
                neighbors = (
                    [to_page(other).raster for other in adjacent_frames] if spec.detect and is_time_series else []
                )
                builder = self._skip_empty_page(page) if page and is_one_of_many else self
                mask = builder._combine_sources(page, inputs.drawn, Box.from_shape(frame.shape), frame.shape, neighbors)
                mask = apply_mask_filters(mask, inputs.protected, spec)
            previous_inputs = inputs
            yield frame, mask

    def _skip_empty_page(self, page: Page) -> "MaskBuilder":
        """Return the builder for one of several pages. A page that is all nodata is not filled from the others."""
        spec = self.spec
        raster = page.raster
        if not spec.nodata or spec.fill_outside:
            return self
        if not raster.get_missing_mask(np.s_[:1, :]).all() or not raster.get_missing_mask().all():
            return self
        logger.info("a page has no data at all, and is left as it is")
        return MaskBuilder(replace(spec, nodata=False), self.max_pixels)

    def _combine_sources(
        self,
        page: Page | None,
        drawn: np.ndarray | None,
        box: Box,
        frame_shape: tuple[int, int],
        neighbors: Sequence[Raster] = (),
    ) -> np.ndarray:
        """Return the union of all sources within `box` of a frame.

        `page` has the pixels in `box` if `spec.reads_pixels`, and `drawn` is the mask file's part of it.
        """
        selections = itertools.chain(
            self._iter_pixel_selections(page, neighbors) if page else (),
            (pixel_selectors.select_rectangle(rectangle, box, frame_shape) for rectangle in self.spec.rects),
        )
        mask = functools.reduce(_merge_masks, map(np.atleast_3d, selections), drawn)
        return np.zeros((*box.shape, 1), bool) if mask is None else mask

    def _iter_pixel_selections(self, page: Page, neighbors: Sequence[Raster]) -> Iterator[np.ndarray]:
        spec = self.spec
        if spec.alpha:
            yield select_transparent(page, only_zero_alpha=spec.keep_alpha)
        if spec.nodata:
            yield select_nodata(page, spec.fill_outside)
        if spec.channel is not None:
            yield select_by_channel(page, spec.channel, spec.threshold)
        for color in spec.colors:
            yield select_color(page, color, spec.tolerance)

        has_temporal_dust = "dust" in spec.detect and bool(neighbors)
        spatial_kinds = [kind for kind in spec.detect if kind != "dust" or not has_temporal_dust]
        if spatial_kinds:
            yield find_in_raster(page.raster, spatial_kinds, spec.sensitivity, spec.marks, None)
        if has_temporal_dust:
            from inpaintkit.detect.temporal_dirt import find_dirt

            dust = find_in_raster(page.raster, ["dust"], spec.sensitivity, spec.marks, None)
            yield find_dirt(page.raster, list(neighbors), dust, spec.sensitivity, spec.marks)


def find_named_pages(pages: Sequence[Page], name: str) -> list[int]:
    """Return the indices of the pages that `--page name` selects."""
    indices = [
        index for index, page in enumerate(pages) if name.upper() in map(str.upper, page.names or [str(index + 1)])
    ]
    if not indices:
        raise InputError(f"the file has no page {name}; give --page a number from 1 to {len(pages)}")
    return indices


def _merge_masks(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Return the union of two optional H×W×1 or H×W×C masks. It is uint8 coverage if either is."""
    if first is None or second is None:
        return second if first is None else first
    if first.dtype != second.dtype:
        return np.maximum(to_coverage(first), to_coverage(second))
    return np.maximum(first, second)


def _iter_with_neighbors(frames: Iterable[Frame]) -> Iterator[tuple[Frame, list[Frame]]]:
    """Yield each of `frames` with the one before it and the one after it, where they exist."""
    frames = iter(frames)
    before: list[Frame] = []
    current = list(itertools.islice(frames, 1))
    while current:
        after = list(itertools.islice(frames, 1))
        yield current[0], before + after
        before = current
        current = after


def _exclude_alpha(mask: np.ndarray, info: RasterInfo) -> np.ndarray:
    if not info.has_alpha:
        return mask
    if info.is_premultiplied:
        raise InputError("--keep-alpha needs straight alpha, but this file's is premultiplied; drop --keep-alpha")
    return mask * (np.arange(info.channel_count) < info.band_count)
