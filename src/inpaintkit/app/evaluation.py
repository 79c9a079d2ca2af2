"""Score filled files against their originals.

`stats.metrics` imports numba, so it is imported late: numba can then load while the first images are decoded.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import numpy as np

from inpaintkit.app.file_matcher import FileMatcher, is_input_image
from inpaintkit.app.prefetch import prefetch_during_decode, should_prefetch
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.errors import InputError, prefix_errors
from inpaintkit.io.directory import iter_files, sort_naturally
from inpaintkit.io.frame_source import FrameSource, to_page
from inpaintkit.io.image_file import Page
from inpaintkit.io.output_paths import FILLED_STEM_PATTERN
from inpaintkit.io.reader import read_image_file
from inpaintkit.masks import MaskSpec
from inpaintkit.masks.builder import MaskBuilder


def expand_directories(paths: Iterable[Path], recursive: bool = False) -> list[tuple[Path, Path]]:
    """Return `paths` with each directory replaced by its images, other than masks.

    Each element is an image's path and its subdirectory, relative to the directory in `paths` that contains it.
    """
    entries = []
    for path in paths:
        if not path.is_dir():
            entries.append((path, Path()))
            continue
        image_paths = list(filter(is_input_image, iter_files(path, recursive)))
        if not image_paths:
            raise InputError(f"{path}: no images in this directory; to include its subdirectories, give --recursive")
        entries += [(image_path, image_path.parent.relative_to(path)) for image_path in image_paths]
    return entries


def open_frame_source(path: Path, max_pixels: int) -> FrameSource:
    """Return the frames of the file `path`, or the images of the directory `path` that are not named as masks."""
    if not path.is_dir():
        return FrameSource(path, max_pixels)
    frame_paths = [frame_path for frame_path, _ in expand_directories([path])]
    return FrameSource(sort_naturally(frame_paths), max_pixels)


def check_pages_comparable(pages: list[Page], original_pages: list[Page]) -> None:
    """Raise `InputError` unless `pages` and `original_pages` have the same count, sizes and pixel formats."""
    if len(pages) != len(original_pages):
        raise InputError(f"has {len(pages)} pages but the original has {len(original_pages)}; they must match")
    for page, original_page in zip(pages, original_pages, strict=True):
        pixel_format = page.info.pixel_format
        original_format = original_page.info.pixel_format
        if pixel_format != original_format:
            raise InputError(f"is {pixel_format} but the original is {original_format}; convert one to match")


def check_frame_counts_equal(source: FrameSource, original: FrameSource) -> None:
    """Raise `InputError` unless `source` has as many frames as `original`."""
    if source.frame_count != original.frame_count:
        raise InputError(
            f"has {source.frame_count} frames but the original has {original.frame_count}; they must match"
        )


def score_sequence(
    original_path: Path, filled_path: Path, damaged_path: Path | None, mask_spec: MaskSpec, max_pixels: int
) -> dict[str, float]:
    """Return one set of scores for all the frames of videos or directories, which are paired by position."""
    original = open_frame_source(original_path, max_pixels)
    compared_sources = {path: open_frame_source(path, max_pixels) for path in (filled_path, damaged_path) if path}
    for path, source in compared_sources.items():
        with prefix_errors(path):
            check_frame_counts_equal(source, original)

    def iter_score_arguments() -> Iterator[tuple[Raster, Raster, np.ndarray | None, Raster | None]]:
        """Yield the original, the filled raster, the hole and the damaged raster of each frame."""
        masked_frames = MaskBuilder(mask_spec, max_pixels).iter_stream_masks(original)
        for (original_frame, mask), *compared_frames in zip(masked_frames, *compared_sources.values(), strict=True):
            original_page = to_page(original_frame)
            pages_by_path = dict(zip(compared_sources, map(to_page, compared_frames), strict=True))
            for path, page in pages_by_path.items():
                with prefix_errors(path):
                    check_pages_comparable([page], [original_page])
            hole = to_pixel_mask(mask) if mask_spec.file else None
            damaged = pages_by_path[damaged_path].raster if damaged_path else None
            yield original_page.raster, pages_by_path[filled_path].raster, hole, damaged

    from inpaintkit.stats.metrics import compute_pooled_scores

    return compute_pooled_scores(iter_score_arguments())


class ImageScorer:
    """Scores filled images one at a time.

    The original, the damaged image and the mask are each either one file for all images, or a directory in which
    files are matched by name.
    """

    def __init__(
        self,
        original_path: Path,
        damaged_path: Path | None,
        mask_spec: MaskSpec,
        max_pixels: int,
        first_filled_path: Path,
    ) -> None:
        """Read the files that all images share. If `first_filled_path` is large, it is decoded concurrently."""
        self._original_path = original_path
        self._damaged_path = damaged_path
        self._mask_spec = mask_spec
        self._max_pixels = max_pixels
        self._matcher = FileMatcher(mask_spec.name)
        self._prefetched_pages: dict[Path, Future[list[Page]]] = {}
        with prefetch_during_decode(first_filled_path, mask_spec, max_pixels) as executor:
            if should_prefetch(first_filled_path):
                self._prefetched_pages[first_filled_path] = executor.submit(self._read_pages, first_filled_path)
            self._shared_pages = {
                path: self._read_pages(path) for path in (original_path, damaged_path) if path and not path.is_dir()
            }

    def score_file(self, filled_path: Path, subdirectory: Path = Path()) -> dict[str, float]:
        """Return one set of scores for all the pages of `filled_path`.

        Where the original, the damaged image or the mask is a directory, the match is sought in its `subdirectory`.
        """
        from inpaintkit.stats.metrics import compute_scores

        prefetched_pages = self._prefetched_pages.pop(filled_path, None)
        filled_pages = prefetched_pages.result() if prefetched_pages else self._read_pages(filled_path)
        original_pages = self._read_matching_pages(filled_path, self._original_path, subdirectory, "original")
        with prefix_errors(filled_path):
            check_pages_comparable(filled_pages, original_pages)

        damaged_rasters = None
        if self._damaged_path:
            damaged_pages = self._read_matching_pages(filled_path, self._damaged_path, subdirectory, "damaged image")
            with prefix_errors(self._damaged_path):
                check_pages_comparable(damaged_pages, original_pages)
                damaged_rasters = _get_rasters(damaged_pages)

        holes = None
        if self._mask_spec.file:
            mask_path = self._find_mask(filled_path, self._mask_spec.file, subdirectory)
            builder = MaskBuilder(replace(self._mask_spec, file=mask_path), self._max_pixels)
            holes = builder.build_pixel_masks(original_pages)

        with prefix_errors(filled_path):
            return compute_scores(_get_rasters(original_pages), _get_rasters(filled_pages), holes, damaged_rasters)

    def _read_pages(self, path: Path) -> list[Page]:
        return read_image_file(path, self._max_pixels).pages

    def _read_matching_pages(self, filled_path: Path, search_path: Path, subdirectory: Path, role: str) -> list[Page]:
        """Return the pages of `search_path` if it is a file, or else those of the match of `filled_path` in it."""
        if search_path in self._shared_pages:
            return self._shared_pages[search_path]
        with prefix_errors(filled_path):
            path = self._matcher.find_by_stem(_strip_filled_suffix(filled_path), search_path / subdirectory, role)
        return self._read_pages(path)

    def _find_mask(self, filled_path: Path, search_path: Path, subdirectory: Path) -> Path:
        """Return `search_path` if it is a file, or else the mask of `filled_path` in it."""
        if not search_path.is_dir():
            return search_path
        image_path = _strip_filled_suffix(filled_path)
        with prefix_errors(filled_path):
            if self._original_path.is_dir():
                # A mask's name may contain the extension of the original, which the filled file need not have.
                image_path = self._matcher.find_by_stem(image_path, self._original_path / subdirectory, "original")
            return self._matcher.find_mask(image_path, search_path / subdirectory)


def _strip_filled_suffix(path: Path) -> Path:
    """Return `path` without the -filled that ends its stem, unless the stem would become empty."""
    return path.with_stem(FILLED_STEM_PATTERN.sub("", path.stem) or path.stem)


def _get_rasters(pages: list[Page]) -> list[Raster]:
    """Return the rasters of `pages`, which must have the same channels to get one set of scores."""
    if len({page.info.channel_layout for page in pages}) > 1:
        raise InputError(f"the {len(pages)} pages differ in their channels; score them as separate files")
    return [page.raster for page in pages]
