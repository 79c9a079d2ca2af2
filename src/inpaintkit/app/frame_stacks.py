"""Pair the frames of any source with their masks, in stacks that are filled together."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from inpaintkit.app.inputs import Source
from inpaintkit.app.job import JobConfig
from inpaintkit.app.sinks import Sink, StreamSink
from inpaintkit.core.masked_frame import MaskedFrame
from inpaintkit.core.value_domain import ValueDomain, ValueRange
from inpaintkit.io.frame_source import Frame, FrameSource
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.windowed_reader import GdalRasterSource
from inpaintkit.masks.builder import MaskBuilder
from inpaintkit.masks.halo_check import SUGGESTED_GROW_RADIUS, has_uncovered_halo
from inpaintkit.masks.pixel_selectors import get_color_marker
from inpaintkit.runtime.progress import ProgressCallback

logger = logging.getLogger("inpaintkit")


class FrameStack(NamedTuple):
    """Frames that are filled together: a list, or an iterator for a stream."""

    frames: Iterable[MaskedFrame]
    indices: Sequence[int] = ()  # The page index of each frame of a list. A stream's frames count from 0.
    estimated_frame_count: int = 0  # Of a stream.


def build_stacks(
    source: Source, sink: Sink, config: JobConfig, progress: ProgressCallback | None, mask_paths: list[Path] | None
) -> list[FrameStack]:
    """Build the masks of `source`. Those of a stream are built as its frames are read, through `sink`."""
    builder = MaskBuilder(config.mask, config.max_pixels)
    if isinstance(source, FrameSource):
        assert isinstance(sink, StreamSink)
        masked_frames = builder.iter_stream_masks(source, sink.iter_input_frames(), mask_paths)
        return [
            FrameStack(_convert_stream_masks(masked_frames, config), estimated_frame_count=source.estimated_frame_count)
        ]
    if isinstance(source, GdalRasterSource):
        frame = builder.build_sparse_mask(source, progress)
        domain = _get_page_domain(source.template.pages[0], config)
        return [FrameStack([replace(frame, domain_override=domain)], indices=[0])]
    masks = builder.build_page_masks(source.pages, source.is_time_series)
    if not (config.mask.nodata or config.mask.alpha) and has_uncovered_halo(source.pages[0], masks[0]):
        logger.info(
            "the mask ends inside the soft edge of the overlay, so a halo may remain; use --grow %d",
            max(config.mask.grow, 0) + SUGGESTED_GROW_RADIUS,
        )
    return create_page_stacks(source, masks, config)


def create_page_stacks(
    image_file: ImageFile, masks: Sequence[np.ndarray], config: JobConfig | None = None
) -> list[FrameStack]:
    """Return the stacks of `image_file`, given an H×W, H×W×1 or H×W×C mask for each page."""
    frames = [
        MaskedFrame(page, np.atleast_3d(mask), _get_page_domain(page, config) if config else None)
        for page, mask in zip(image_file.pages, masks, strict=True)
    ]
    return [FrameStack([frames[index] for index in indices], indices) for indices in image_file.get_stacks()]


def _convert_stream_masks(
    masked_frames: Iterable[tuple[Frame, np.ndarray]], config: JobConfig
) -> Iterator[MaskedFrame]:
    """Extend each video frame's mask to the chroma samples that it touches. Frames that shared a mask still do."""
    previous_mask = None
    for frame, mask in masked_frames:
        if mask is not previous_mask:
            previous_mask = mask
            converted_mask = mask if isinstance(frame, Page) else np.atleast_3d(frame.convert_mask(mask))
        yield MaskedFrame(frame, converted_mask, _get_page_domain(frame, config) if isinstance(frame, Page) else None)


def _get_page_domain(page: Page, config: JobConfig) -> ValueDomain:
    """Return the domain of `page` with --valid-range, --period and --mask-color applied, in the units of its pixels."""
    scale = page.stored_value_scale
    valid_range = config.options.valid_range
    period = config.options.period
    domain = page.raster.domain.with_overrides(
        valid_range and ValueRange(valid_range.minimum * scale, valid_range.maximum * scale), period and period * scale
    )
    markers = tuple(get_color_marker(page, color, config.mask.tolerance) for color in config.mask.colors)
    return replace(domain, markers=domain.markers + markers)
