"""Fill one image with several methods, and describe each result as a panel of a contact sheet."""

import itertools
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba.core import event

from inpaintkit.app.contact_sheet import Panel
from inpaintkit.app.evaluation import check_frame_counts_equal, check_pages_comparable, open_frame_source
from inpaintkit.app.pipeline import FillSummary, fill_image_file
from inpaintkit.core.raster import to_pixel_mask
from inpaintkit.engine.options import FillOptions
from inpaintkit.errors import InpaintError, prefix_errors
from inpaintkit.io.frame_source import is_video, to_page
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.reader import read_image_file
from inpaintkit.io.srgb_rendering import render_srgb
from inpaintkit.masks import MaskSpec
from inpaintkit.masks.builder import MaskBuilder
from inpaintkit.stats.metrics import compute_scores, format_scores

MAX_FRAME_COUNT = 32  # The number of consecutive frames of a sequence that are filled.
MAX_TIMING_RUN_COUNT = 2  # A first run that used the compiler is repeated.


class ComparisonInput(NamedTuple):
    """The page to display, among any neighboring frames that provide data for its fill."""

    image_file: ImageFile
    holes: list[np.ndarray]  # An H×W mask for each page.
    displayed_index: int
    original: Page | None  # The undamaged version of the displayed page.

    @property
    def displayed_page(self) -> Page:
        """The damaged page that the contact sheet shows."""
        return self.image_file.pages[self.displayed_index]

    @property
    def displayed_hole(self) -> np.ndarray:
        """The H×W mask of `displayed_page`."""
        return self.holes[self.displayed_index]


class _InputFrame(NamedTuple):
    page: Page
    hole: np.ndarray
    original: Page | None


def load_comparison_input(
    image_path: Path, original_path: Path | None, mask_spec: MaskSpec, is_sequence: bool, max_pixels: int
) -> ComparisonInput:
    """Read the first page of `image_path`, or up to `MAX_FRAME_COUNT` frames around the first hole of a sequence.

    Of those frames that have holes, the middle one is displayed.
    """
    if image_path.is_dir() or is_video(image_path):
        all_frames = _iter_stream_frames(image_path, original_path, mask_spec, max_pixels)
        axis = "T"
    else:
        all_frames, axis = _read_first_stack(image_path, original_path, mask_spec, is_sequence, max_pixels)
    frames = _select_frames_around_first_hole(all_frames)
    damaged_indices = [index for index, frame in enumerate(frames) if frame.hole.any()]
    displayed_index = damaged_indices[len(damaged_indices) // 2] if damaged_indices else 0
    displayed = frames[displayed_index]
    if displayed.original:
        with prefix_errors(image_path):
            check_pages_comparable([displayed.page], [displayed.original])
    image_file = ImageFile([frame.page for frame in frames], axis=axis)
    return ComparisonInput(image_file, [frame.hole for frame in frames], displayed_index, displayed.original)


def iter_panels(comparison: ComparisonInput, fill_options: list[FillOptions]) -> Iterator[Panel]:
    """Yield a panel for the damaged image, one for each element of `fill_options`, and one for any original."""
    page = comparison.displayed_page
    original = comparison.original
    note = f"{np.count_nonzero(comparison.displayed_hole):,} pixels to fill"
    yield Panel("damaged", note, _format_page_scores(page, comparison), render_srgb(page, original), shows_holes=True)
    for options in fill_options:
        yield _create_method_panel(comparison, options)
    if original:
        yield Panel("original", "", "", render_srgb(original))


def _iter_stream_frames(
    image_path: Path, original_path: Path | None, mask_spec: MaskSpec, max_pixels: int
) -> Iterator[_InputFrame]:
    """Yield the frames of a video or a directory, which are decoded on demand."""
    source = open_frame_source(image_path, max_pixels)
    original_pages: Iterator[Page | None] = itertools.repeat(None)
    if original_path:
        original_source = open_frame_source(original_path, max_pixels)
        with prefix_errors(image_path):
            check_frame_counts_equal(source, original_source)
        original_pages = map(to_page, original_source)
    masked_frames = MaskBuilder(mask_spec, max_pixels).iter_stream_masks(source)
    for (frame, mask), original_page in zip(masked_frames, original_pages, strict=False):
        yield _InputFrame(to_page(frame), to_pixel_mask(mask), original_page)


def _read_first_stack(
    image_path: Path, original_path: Path | None, mask_spec: MaskSpec, is_sequence: bool, max_pixels: int
) -> tuple[Iterator[_InputFrame], str]:
    """Return the frames of the first stack of an image file, and the file's `ImageFile.axis`."""
    image_file = read_image_file(image_path, max_pixels)
    original_pages = read_image_file(original_path, max_pixels).pages if original_path else None
    with prefix_errors(image_path):
        if is_sequence:
            image_file = image_file.as_sequence()
        if original_pages:
            check_pages_comparable(image_file.pages, original_pages)
        holes = MaskBuilder(mask_spec, max_pixels).build_pixel_masks(image_file.pages)
    frames = (
        _InputFrame(image_file.pages[index], holes[index], original_pages[index] if original_pages else None)
        for index in image_file.get_stacks()[0]
    )
    return frames, image_file.axis


def _select_frames_around_first_hole(frames: Iterator[_InputFrame]) -> list[_InputFrame]:
    """Return up to `MAX_FRAME_COUNT` consecutive `frames`, with the first that has a hole in the first half."""
    leading_frames = deque[_InputFrame](maxlen=MAX_FRAME_COUNT // 2)
    for frame in frames:
        leading_frames.append(frame)
        if frame.hole.any():
            break
    trailing_frames = itertools.islice(frames, MAX_FRAME_COUNT - len(leading_frames))
    return [*leading_frames, *trailing_frames]


def _create_method_panel(comparison: ComparisonInput, options: FillOptions) -> Panel:
    """Fill with `options`, and return a panel with the result, or with the error if the method rejects the input."""
    page = comparison.displayed_page
    if options.method != "auto":  # Only `auto` uses the neighboring frames.
        comparison = ComparisonInput(ImageFile([page]), [comparison.displayed_hole], 0, comparison.original)
    try:
        filled_file, summary, seconds = _run_timed_fill(comparison, options)
    except InpaintError as error:
        return Panel(options.method, "refused", str(error))
    title = options.method
    if options.method not in summary.method_counts:
        title += f" ({', '.join(summary.method_counts)})"
    filled_page = filled_file.pages[comparison.displayed_index]
    scores = _format_page_scores(filled_page, comparison)
    return Panel(title, f"{seconds:.3f} s", scores, render_srgb(filled_page, comparison.original or page))


def _format_page_scores(page: Page, comparison: ComparisonInput) -> str:
    """Return the scores of `page` against the original of `comparison` as one line, or "" without an original."""
    original = comparison.original
    if original is None:
        return ""
    damaged_pixels = comparison.displayed_page.pixels
    is_damaged = not np.array_equal(damaged_pixels, original.pixels)  # Otherwise the ISNR is undefined.
    scores = compute_scores(
        original.raster, page.pixels, comparison.displayed_hole, damaged_pixels if is_damaged else None
    )
    return " · ".join(format_scores(scores))


def _run_timed_fill(comparison: ComparisonInput, options: FillOptions) -> tuple[ImageFile, FillSummary, float]:
    """Return the filled file, its summary and the seconds per frame, without compiling or loading kernels."""
    for _ in range(MAX_TIMING_RUN_COUNT):
        with event.install_recorder("numba:compiler_lock") as compiler_events:
            start_time = time.perf_counter()
            filled_file, summary = fill_image_file(comparison.image_file, comparison.holes, options)
            seconds = time.perf_counter() - start_time
        if not compiler_events.buffer:
            break
    return filled_file, summary, seconds / len(comparison.holes)
