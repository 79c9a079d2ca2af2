"""The files of a job other than its image and mask: checks of their paths, and loading them into `FillOptions`."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from inpaintkit.app.job import Job, JobConfig
from inpaintkit.app.uncertainty_output import check_uncertainty_path
from inpaintkit.engine.options import FillOptions
from inpaintkit.errors import InputError, OptionError
from inpaintkit.io.atomic_write import check_output_path, check_paths_distinct, create_atomic_output
from inpaintkit.io.formats import STDIO_PATH
from inpaintkit.io.image_file import ImageFile
from inpaintkit.io.reader import read_image_file
from inpaintkit.masks.builder import MaskBuilder


def check_job_outputs(job: Job) -> None:
    """Raise `InputError`, before any work, if an output of `job` cannot be written or would replace an input."""
    config = job.config
    extra_outputs = [path for path in (config.uncertainty_path, config.option_paths.get("trace")) if path]
    check_output_path(job.output, config.overwrite)
    check_paths_distinct([job.output, *extra_outputs], [])
    check_paths_distinct(extra_outputs, [job.source, config.mask.file, config.mask.protect, *config.option_input_paths])
    for path in extra_outputs:
        if path == STDIO_PATH:
            raise InputError("-: the uncertainty and a trace cannot go to stdout; name a file")
        check_output_path(path, config.overwrite)
    if config.uncertainty_path:
        check_uncertainty_path(config.uncertainty_path)


def check_stream_options(config: JobConfig, is_video: bool) -> None:
    """Raise `OptionError` if `config` has an option that needs all frames in memory, or that a video cannot hold."""
    flags: dict[str, object] = {f"--{name}": path for name, path in config.option_paths.items()}
    flags["--extend"] = config.options.extend
    flags["--uncertainty"] = is_video and config.uncertainty_path
    flags["--valid-range"] = is_video and config.options.valid_range
    flags["--period"] = is_video and config.options.period
    flags["--keep-alpha"] = config.mask.keep_alpha
    for flag, value in flags.items():
        if value:
            subject = "a video" if is_video else "--sequence"
            raise OptionError(f"{flag} does not work with {subject}; leave it out, or fill the frames as images")


@contextmanager
def load_fill_options(config: JobConfig, source: object) -> Iterator[FillOptions]:
    """Yield `config.options` with the files in `config.option_paths` loaded. The trace is written at the end."""
    paths = config.option_paths
    options = config.options
    if "reference" in paths:
        options = replace(options, reference=read_image_file(paths["reference"], config.max_pixels).pages[0].raster)
    if "guide" in paths:
        options = replace(options, guide=read_image_file(paths["guide"], config.max_pixels).pages[0].raster)
    if "source" in paths:
        assert isinstance(source, ImageFile)  # Other sources do not accept this option.
        pages = source.pages
        builder = MaskBuilder(config.mask.with_only_file(paths["source"]), config.max_pixels)
        options = replace(options, source_masks=builder.build_pixel_masks(pages[:1]))
        if len({page.shape for page in pages}) > 1:
            raise InputError("the pages differ in size, so one --source cannot fit them; fill them as separate files")
    if "trace" not in paths:
        yield options
        return
    trace_rows: list[dict[str, Any]] = []
    yield replace(options, trace=trace_rows.append)
    _write_trace(trace_rows, paths["trace"], config.overwrite)


def _write_trace(rows: list[dict[str, Any]], path: Path, overwrite: bool) -> None:
    with create_atomic_output(path, overwrite) as partial_path, partial_path.open("w", newline="") as file:
        # With `auto`, several models may report, each with its own columns.
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
