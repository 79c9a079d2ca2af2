"""The image that is being edited: its previews, fills and damage detection. Nothing here modifies the history."""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from inpaintkit.app import pipeline
from inpaintkit.app.job import JobConfig
from inpaintkit.core.box import Box
from inpaintkit.engine.options import FillOptions
from inpaintkit.errors import InputError, prefix_errors
from inpaintkit.io import formats
from inpaintkit.io.formats import FORMATS_BY_SUFFIX, STDIO_PATH, split_suffix
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.output_paths import get_default_output_path
from inpaintkit.io.srgb_rendering import render_srgb
from inpaintkit.io.writer import encode_image_file, write_image_file
from inpaintkit.masks import MaskSpec
from inpaintkit.masks.builder import MaskBuilder, find_named_pages
from inpaintkit.painter.history import FillAttempt, FillRound
from inpaintkit.painter.result_diff import ImageFileDiff
from inpaintkit.painter.stroke_masks import StrokeMasks, count_color_channels
from inpaintkit.painter.strokes import COMMAND_LINE_TOOL, DETECTOR_TOOL, Stroke
from inpaintkit.runtime.progress import ProgressCallback
from inpaintkit.runtime.threads import limit_cpu_count
from inpaintkit.solvers import validate_method_options

EMPTY_MASK_MESSAGE = "nothing is marked; paint over what should go"
# Many fills do not depend on the seed. A retry then uses the first of these methods that gives a new result.
FALLBACK_METHODS_BY_CONTENT = {"picture": ("patch", "vb", "fmm"), "classes": ("krige", "patch")}
DEFAULT_FALLBACK_METHODS = ("krige", "vb", "fmm")
COLOR_SAMPLE_RADIUS_PIXELS = 2  # A single pixel could be an outlier of the grain.


class ColorSample(NamedTuple):
    """The color of one pixel."""

    channel_values: list[float]  # The image's pixel values, without alpha.
    display_color: str  # As #rrggbb in sRGB.


class EditedImage:
    """The file `source`, and the operations that a session applies to it.

    A parameter named `attempts` or `previous_attempts` holds the selected attempt of each round, in order.
    """

    def __init__(self, source: Path, output: Path | None, config: JobConfig) -> None:
        if source == STDIO_PATH or source.is_fifo():
            raise InputError(f"{source}: a stream cannot be painted; save it to a file first")
        if config.mask.mask_page:
            raise InputError(
                f"{source}: the painter does not take --mask-page {config.mask.mask_page}; "
                "write that mask with `inpaint mask`, and give it with --mask"
            )
        self.path = source
        self.config = config
        self.original = MaskBuilder(config.mask, config.max_pixels).read_image(source)
        # The suffix of the files that the replay commands pass from one round to the next.
        _, self.intermediate_suffix = split_suffix(get_default_output_path(source, ensure_unique=False))
        self._output_has_intermediate_suffix = output is None or split_suffix(output)[1] == self.intermediate_suffix
        with prefix_errors(source):
            self.page_indices = self._select_page_indices()
            self.displayed_page = self.original.pages[self.page_indices[0]]
            self._check_page_shapes()
            self._protected_mask = self._build_protected_mask()
        self._get_reloaded_result = lru_cache(maxsize=1)(self._write_and_reload_result)

    @cached_property
    def original_png(self) -> bytes:
        """The displayed page of the original, as an sRGB PNG."""
        return _encode_png(render_srgb(self.displayed_page))

    def create_initial_strokes(self) -> tuple[Stroke, ...]:
        """Return the masks that the command line describes, as strokes. The detector's mask is a separate stroke."""
        spec = self.config.mask
        with prefix_errors(self.path):
            masks_by_tool = {COMMAND_LINE_TOOL: self._build_mask(self.displayed_page, replace(spec, detect=()))}
            if spec.detect:
                masks_by_tool[DETECTOR_TOOL] = self.detect_damage((), spec.detect, spec.sensitivity)
        return tuple(Stroke.from_mask(tool, mask) for tool, mask in masks_by_tool.items() if mask.any())

    def create_stroke_masks(self, strokes: Sequence[Stroke]) -> StrokeMasks:
        """Return the masks of `strokes` on this image."""
        return StrokeMasks(strokes, self.displayed_page, self._protected_mask)

    def merge_hole_masks(self, attempts: Sequence[FillAttempt], pending_strokes: Sequence[Stroke] = ()) -> np.ndarray:
        """Return the H×W union of the holes of `attempts` and of `pending_strokes`."""
        merged_mask = self.create_stroke_masks(pending_strokes).hole_mask
        for attempt in attempts:
            merged_mask |= self.create_stroke_masks(attempt.strokes).hole_mask
        return merged_mask

    def get_result(self, attempts: Sequence[FillAttempt]) -> ImageFile:
        """Return the file after `attempts`, or the original if there are none."""
        return attempts[-1].result_diff.reconstruct_file() if attempts else self.original

    def sample_color(self, attempts: Sequence[FillAttempt], x: float, y: float) -> ColorSample:
        """Return the color of the pixel near (`x`, `y`) that is closest to the local median, after `attempts`."""
        height, width = self.displayed_page.shape
        if not (0 <= y < height and 0 <= x < width):
            raise InputError(f"the point ({x:.0f}, {y:.0f}) is outside the image; pick a color inside it")
        pixel_box = Box(int(y), int(x), int(y) + 1, int(x) + 1)
        sample_box = pixel_box.expand(COLOR_SAMPLE_RADIUS_PIXELS, self.displayed_page.shape)
        window = self._get_displayed_result(attempts).read_page(sample_box)
        is_data = window.raster.get_data_mask().all(axis=2)
        if not is_data.any():
            raise InputError(f"the image has no data at ({x:.0f}, {y:.0f}); pick a color at another point")
        values = np.atleast_3d(window.pixels)[is_data][:, : count_color_channels(window)].astype(float)
        distances = np.abs(values - np.median(values, axis=0)).sum(axis=1)
        closest_index = distances.argmin()
        srgb_color = render_srgb(window, self.displayed_page)[is_data][closest_index]
        return ColorSample(values[closest_index].tolist(), f"#{srgb_color.tobytes().hex()}")

    def detect_damage(self, attempts: Sequence[FillAttempt], kinds: Sequence[str], sensitivity: float) -> np.ndarray:
        """Return the H×W mask of the damage of `kinds` in the result of `attempts`, without protected pixels."""
        spec = MaskSpec(
            detect=tuple(kinds),
            sensitivity=sensitivity,
            marks=self.config.mask.marks,
            grow=self.config.mask.grow,
            max_hole_size=self.config.mask.max_hole_size,
        )
        damage_mask = self._build_mask(self._get_displayed_result(attempts), spec)
        return damage_mask if self._protected_mask is None else damage_mask & ~self._protected_mask

    def fill_new_round(
        self,
        previous_attempts: Sequence[FillAttempt],
        strokes: Sequence[Stroke],
        method: str,
        progress: ProgressCallback,
    ) -> FillAttempt:
        """Return the first attempt at the hole of `strokes`."""
        masks = self.create_stroke_masks(strokes)
        return self._run_attempt(previous_attempts, masks, method, self.config.options.seed, progress)

    def retry_round(
        self,
        previous_attempts: Sequence[FillAttempt],
        fill_round: FillRound,
        strokes: Sequence[Stroke],
        method: str,
        progress: ProgressCallback,
    ) -> FillAttempt:
        """Return an attempt that differs from all those of `fill_round`, by `method` or else by a fallback method."""
        masks = self.create_stroke_masks(strokes)
        seed = self.config.options.seed + len(fill_round.attempts)
        methods = [method]
        if not masks.is_constrained:
            methods += FALLBACK_METHODS_BY_CONTENT.get(fill_round.selected_attempt.content, DEFAULT_FALLBACK_METHODS)
        existing_digests = {attempt.digest for attempt in fill_round.attempts}
        for candidate_method in dict.fromkeys(methods):
            attempt = self._run_attempt(previous_attempts, masks, candidate_method, seed, progress)
            if attempt.digest not in existing_digests:
                return attempt
        raise InputError("another try gives the same pixels; undo the round and mark it differently")

    def _run_attempt(
        self,
        previous_attempts: Sequence[FillAttempt],
        masks: StrokeMasks,
        method: str,
        seed: int,
        progress: ProgressCallback,
    ) -> FillAttempt:
        """Fill the hole of `masks` on every selected page."""
        validate_method_options(method, {})
        if not masks.hole_mask.any():
            raise InputError(EMPTY_MASK_MESSAGE)
        progress(0)
        options = self._create_fill_options(masks, method, seed, progress)
        input_file = self._get_round_input(previous_attempts)
        hole_masks = [
            masks.hole_mask if index in self.page_indices else np.zeros(page.shape, bool)
            for index, page in enumerate(input_file.pages)
        ]
        result, summary = pipeline.fill_image_file(input_file, hole_masks, options)
        box = Box.from_mask(masks.hole_mask)
        preview_page = result.pages[self.page_indices[0]].read_page(box)
        return FillAttempt(
            strokes=tuple(masks.strokes),
            method=options.method,
            seed=seed,
            method_counts=summary.method_counts,
            content=summary.content,
            result_diff=ImageFileDiff(result, self.original),
            digest=hashlib.sha256(b"".join(page.pixels[box.slices].tobytes() for page in result.pages)).digest(),
            box=box,
            preview_png=_encode_png(render_srgb(preview_page, self.displayed_page)),
        )

    def _create_fill_options(
        self, masks: StrokeMasks, method: str, seed: int, progress: ProgressCallback
    ) -> FillOptions:
        options = FillOptions.from_keywords(
            "patch" if masks.is_constrained else method,
            content=self.config.options.content,
            seed=seed,
            jobs=self.config.options.jobs,
        )
        return replace(
            options,
            source_masks=[] if masks.source_mask is None else [masks.source_mask],
            guide=masks.guide_page.raster if masks.guide_page else None,
            progress=progress,
        )

    def _get_round_input(self, previous_attempts: Sequence[FillAttempt]) -> ImageFile:
        """Return the file that the replay command of the round after `previous_attempts` would read."""
        if previous_attempts and not self._is_round_trip_exact():
            return self._get_reloaded_result(previous_attempts[-1])
        return self.get_result(previous_attempts)

    def _is_round_trip_exact(self) -> bool:
        """Return whether an intermediate file certainly preserves a result. It may round values or sort a palette."""
        page = self.original.pages[0]
        needs_special_encoding = (
            len(self.original.pages) > 1
            or page.raster.palette
            or page.max_stored_value
            or page.raster.has_alpha
            or page.raster.valid is not None
            or page.info.has_scientific_tags
        )
        intermediate_format = FORMATS_BY_SUFFIX[self.intermediate_suffix.lower()]
        is_tiff_to_tiff = intermediate_format is formats.TIFF and self.original.format is formats.TIFF
        is_exact_format = intermediate_format is formats.PNG or is_tiff_to_tiff
        return is_exact_format and self._output_has_intermediate_suffix and not needs_special_encoding

    def _write_and_reload_result(self, attempt: FillAttempt) -> ImageFile:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, f"round{self.intermediate_suffix}")
            write_image_file(attempt.result_diff.reconstruct_file(), path)
            return MaskBuilder(self.config.mask, self.config.max_pixels).read_image(path)

    def _get_displayed_result(self, attempts: Sequence[FillAttempt]) -> Page:
        return self.get_result(attempts).pages[self.page_indices[0]]

    def _select_page_indices(self) -> list[int]:
        """Return the indices of the pages to fill: those that --page names, or else all."""
        page_name = self.config.mask.page
        if not page_name:
            return list(range(len(self.original.pages)))
        return find_named_pages(self.original.pages, page_name)

    def _check_page_shapes(self) -> None:
        shapes = dict.fromkeys(self.original.pages[index].shape for index in self.page_indices)
        if len(shapes) > 1:
            sizes = ", ".join(f"{width}×{height}" for height, width in shapes)
            raise InputError(f"the pages differ in size ({sizes}), so one mask cannot fit them; choose one with --page")

    def _build_protected_mask(self) -> np.ndarray | None:
        spec = self.config.mask
        if not spec.protect:
            return None
        return self._build_mask(self.displayed_page, spec.with_only_file(spec.protect))

    def _build_mask(self, page: Page, spec: MaskSpec) -> np.ndarray:
        """Return the H×W mask that `spec` describes for `page`."""
        with limit_cpu_count(self.config.options.jobs):
            return MaskBuilder(replace(spec, page=None), self.config.max_pixels).build_pixel_masks([page])[0]


def encode_mask_png(mask: np.ndarray) -> bytes:
    """Return a PNG that is opaque where the H×W `mask` is true, and transparent where it is false."""
    levels = mask * np.uint8(255)
    return _encode_png(np.dstack([levels, levels]))


def _encode_png(pixels: np.ndarray) -> bytes:
    return encode_image_file(ImageFile([Page.from_pixels(pixels)]), formats.PNG)
