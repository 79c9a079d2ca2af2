"""The one pipeline: read, mask, fill, write. Only the source and the sink differ between kinds of file."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from inpaintkit.app.frame_stacks import FrameStack, build_stacks, create_page_stacks
from inpaintkit.app.inputs import Source, detect_stream_content, find_frame_mask_paths, open_input
from inpaintkit.app.job import Job, JobConfig, JobResult
from inpaintkit.app.job_files import check_job_outputs, check_stream_options, load_fill_options
from inpaintkit.app.sinks import DirectorySink, ImageSink, MemorySink, Sink, VideoSink, WindowedSink
from inpaintkit.core.filled_window import FilledWindow
from inpaintkit.engine.options import FillOptions, MapFunction
from inpaintkit.engine.preprocess import prepare_frames
from inpaintkit.engine.strategy import fill_frames
from inpaintkit.engine.temporal.chunks import CHUNK_FRAME_COUNT
from inpaintkit.errors import NoDataError, prefix_errors
from inpaintkit.io.atomic_write import check_paths_distinct
from inpaintkit.io.directory import sort_naturally
from inpaintkit.io.frame_source import FrameSource
from inpaintkit.io.image_file import ImageFile
from inpaintkit.io.windowed_reader import GdalRasterSource
from inpaintkit.masks import MaskSpec
from inpaintkit.runtime.log_capture import suppress_repeated_messages
from inpaintkit.runtime.progress import ProgressCallback, scale_progress
from inpaintkit.runtime.read_ahead import prefetch_in_thread
from inpaintkit.runtime.threads import get_cpu_count, limit_cpu_count
from inpaintkit.solvers import BACKGROUND_METHOD, COMMON_OPTIONS, METHODS

logger = logging.getLogger("inpaintkit")

FrameCounter = Callable[
    [Iterator[Any], int], Iterator[Any]
]  # Passes items on, and shows how many of a total have passed.


@dataclass(frozen=True)
class RunHooks:
    """What the calling process adds to a job. Unlike a `Job`, these cannot be sent to another process."""

    progress: ProgressCallback | None = None
    count_frames: FrameCounter | None = None  # For a stream, in place of `progress`.
    remote_map: MapFunction | None = None


NO_HOOKS = RunHooks()


class FillSummary(NamedTuple):
    """The totals over all frames of one source."""

    method_counts: dict[str, int]
    content: str  # Several, with commas, if the stacks differ.


def run_job(job: Job, hooks: RunHooks = NO_HOOKS) -> JobResult:
    """Fill `job.source` into `job.output`."""
    check_job_outputs(job)
    with limit_cpu_count(job.config.options.jobs), ExitStack() as exit_stack:
        source = open_input(job, exit_stack)
        sink = _open_sink(job, source, hooks, exit_stack)
        with prefix_errors(job.source):
            summary = _run_pipeline(source, sink, job.config, hooks)
        del source  # The encoder can use the memory of the decoded input.
        sink.finish_output(summary.content)
    _log_ineffective_options(job, summary)
    return JobResult(job.source, job.output, summary.method_counts, summary.content)


def run_sequence(
    items: list[Job | JobResult], config: JobConfig, hooks: RunHooks, report_result: Callable[[JobResult], None]
) -> None:
    """Fill the files of a batch plan as the frames of one sequence. Those that it skips still provide data."""
    check_stream_options(config, is_video=False)
    failures = [item for item in items if isinstance(item, JobResult) and item.error]
    for failure in failures:
        report_result(failure)
    if failures:
        return
    items_by_source = {item.source: item for item in items}
    source = FrameSource(sort_naturally(items_by_source), config.max_pixels)
    mask_paths = find_frame_mask_paths(source.paths, config.mask)
    check_paths_distinct([item.output for item in items], [*(mask_paths or ()), config.mask.protect])
    ordered_items = [items_by_source[path] for path in source.paths]
    sink = DirectorySink(ordered_items, source, report_result, rereads_input=hooks.remote_map is not None)
    with limit_cpu_count(config.options.jobs):
        _run_pipeline(source, sink, config, hooks, mask_paths)


def fill_image_file(
    image_file: ImageFile, masks: Sequence[np.ndarray], options: FillOptions
) -> tuple[ImageFile, FillSummary]:
    """Return `image_file` with the holes in `masks`, one for each page, filled in memory."""
    sink = MemorySink(image_file)
    summary = _write_stacks(create_page_stacks(image_file, masks), sink, options, count_frames=None)
    return sink.image_file, summary


def _open_sink(job: Job, source: Source, hooks: RunHooks, exit_stack: ExitStack) -> Sink:
    if isinstance(source, FrameSource):
        return VideoSink(job, source, exit_stack, rereads_input=hooks.remote_map is not None)
    if isinstance(source, GdalRasterSource):
        return WindowedSink(job, source, hooks.progress)
    return ImageSink(job, source)


def _run_pipeline(
    source: Source, sink: Sink, config: JobConfig, hooks: RunHooks, mask_paths: list[Path] | None = None
) -> FillSummary:
    with suppress_repeated_messages(), load_fill_options(config, source) as options:
        if isinstance(source, FrameSource) and options.content == "auto":
            options = replace(options, content=detect_stream_content(source, config.max_pixels))
        fill_start, fill_stop = sink.fill_progress_range
        stacks = build_stacks(source, sink, config, scale_progress(hooks.progress, 0, fill_start), mask_paths)
        fill_progress = scale_progress(hooks.progress, fill_start, fill_stop)
        options = replace(options, progress=fill_progress, remote_map=hooks.remote_map)
        return _write_stacks(stacks, sink, options, hooks.count_frames)


def _write_stacks(
    stacks: list[FrameStack], sink: Sink, options: FillOptions, count_frames: FrameCounter | None
) -> FillSummary:
    """Fill each of `stacks` into `sink`. A stack that has no data is left unchanged, unless all are so."""
    stack_counts: list[tuple[str, Counter[str]]] = []
    errors: list[NoDataError] = []
    stores_errors = sink.stores_errors
    for stack_index, stack in enumerate(stacks):
        progress = scale_progress(options.progress, stack_index / len(stacks), (stack_index + 1) / len(stacks))
        stack_options = replace(options, progress=progress)
        if isinstance(stack.frames, Sequence):
            frames, stack_options = prepare_frames(stack.frames, stack_options)
            stack = stack._replace(frames=frames)
        if stores_errors and _has_neutral_deviation(stack_options):
            stack_options = replace(stack_options, uncertainty=True)
        try:
            method_counts = _write_stack(stack, sink, stack_options, count_frames)
        except NoDataError as error:
            errors.append(error)
            if len(errors) == len(stacks) or options.extend:
                raise errors[0] from None
            method_counts = Counter()
            for index in stack.indices:
                sink.write_frame(index, [], stack_options)
        stack_counts.append((stack_options.content, method_counts))
    if errors:
        logger.info("%d page(s) have no data at all, and are left as they are", len(errors))

    total_counts = sum((counts for _, counts in stack_counts), Counter[str]())
    contents = dict.fromkeys(content for content, counts in stack_counts if counts or not total_counts)
    return FillSummary(dict(total_counts), ",".join(contents))


def _has_neutral_deviation(options: FillOptions) -> bool:
    """Return whether a fill with `options` can give standard deviations without any change to its values."""
    copies_pixels = options.source_masks or options.reference or options.guide
    return METHODS[options.method].gives_uncertainty and options.content == "measurement" and not copies_pixels


def _write_stack(
    stack: FrameStack, sink: Sink, options: FillOptions, count_frames: FrameCounter | None
) -> Counter[str]:
    """Fill one stack into `sink`, and return the number of pixels that each method filled."""
    method_counts = Counter[str]()

    def count_pixels(windows: Iterable[FilledWindow]) -> Iterator[FilledWindow]:
        for window in windows:
            method_counts.update(window.method_counts)
            yield window

    filled_frames = fill_frames(stack.frames, options)
    with ExitStack() as exit_stack:
        if not isinstance(stack.frames, Sequence):
            if get_cpu_count() > 1:  # Later frames are filled while earlier ones are encoded.
                filled_frames = exit_stack.enter_context(prefetch_in_thread(filled_frames, CHUNK_FRAME_COUNT))
            if count_frames:
                filled_frames = count_frames(filled_frames, stack.estimated_frame_count)
        for position, windows in enumerate(filled_frames):
            sink.write_frame(stack.indices[position] if stack.indices else position, count_pixels(windows), options)
    return method_counts


def _log_ineffective_options(job: Job, summary: FillSummary) -> None:
    if not summary.method_counts:
        logger.info("%s: %s, so the output is a copy", job.source, _describe_empty_mask(job.config.mask))
        return
    used_methods = [method for name, method in METHODS.items() if name in summary.method_counts]
    used_options = {option.name for method in used_methods for option in method.options}
    used_options |= {option.name for option in COMMON_OPTIONS}
    if BACKGROUND_METHOD in summary.method_counts:
        used_options.add("grain")
    flags = [f"--{name.replace('_', '-')}" for name in job.config.given_option_names if name not in used_options]
    if flags:
        logger.info(
            "%s had no effect on holes that auto filled with %s; choose with --method",
            ", ".join(flags),
            " and ".join(summary.method_counts),
        )


def _describe_empty_mask(spec: MaskSpec) -> str:
    if spec.protect or spec.max_hole_size:
        return "no hole may be filled"
    if spec.file:
        return "the mask marks nothing"
    if spec.nodata:
        return "no void was found (for a value that the file does not declare, give --mask-color)"
    return "no holes were found"
