"""`inpaint fill`: fill one file, a batch of files, or the files of one sequence."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from inpaintkit.app.job import Job, JobConfig, JobResult
from inpaintkit.cli import EXIT_FAILED, options
from inpaintkit.cli.console import iter_with_progress, open_progress_bar
from inpaintkit.cli.help_formatter import SectionedCommand
from inpaintkit.cli.parameter_types import MarginsType, ValidRangeType
from inpaintkit.cli.result_reporter import ResultReporter
from inpaintkit.engine.options import FillOptions, Margins
from inpaintkit.errors import InputError
from inpaintkit.io.formats import FORMATS_BY_SUFFIX, STDIO_PATH, get_format_by_name
from inpaintkit.masks import MaskSpec
from inpaintkit.solvers.options import PERIOD

WRITABLE_EXTENSIONS = [
    suffix.removeprefix(".")
    for suffix, file_format in FORMATS_BY_SUFFIX.items()
    if file_format.is_writable and suffix.count(".") == 1  # A double suffix names a compression, not a format.
]


@click.command("fill", cls=SectionedCommand)
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="IMAGE [MASK]")
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False, allow_dash=True),  # A string, because a Path would lose a trailing slash.
    help="A file, a directory, or - for stdout.  [default: NAME-filled.EXT next to the input]",
)
@options.method
@options.content
@click.option(
    "--valid-range", type=ValidRangeType(), help="Keep filled values within this.  [default: the file's, if any]"
)
@click.option("--period", type=float, metavar="DEGREES", help=PERIOD.help)
@options.mask_options
@options.mask_name
@options.keep_alpha
@click.option("--extend", type=MarginsType(), help="Add and fill this many pixels on the left, top, right and bottom.")
@click.option(
    "--uncertainty",
    "uncertainty_path",
    type=options.PATH,
    help="Also write the fill's standard deviation: .tif, .fits, .png to view, or a directory.",
)
@click.option(
    "--format",
    "output_extension",
    type=click.Choice(WRITABLE_EXTENSIONS, case_sensitive=False),
    metavar="EXT",
    help="The format for stdout or a directory, such as png or tif.  [default: the input's, or PNG if that is lossy]",
)
@options.sequence
@click.option("-r", "--recursive", is_flag=True, help="Include subdirectories, and mirror them in the output.")
@click.option("--skip-existing", is_flag=True, help="Leave outputs that exist: this resumes a batch.")
@click.option(
    "--scheduler",
    "scheduler_address",
    metavar="ADDRESS",
    help="Run on this Dask cluster, which must see the same files.",
)
@options.overwrite
@options.seed
@options.jobs
@options.max_pixels
@options.as_json
@options.quiet
@options.method_options
def run_fill_command(
    paths: tuple[Path, ...],
    output: str | None,
    method: str,
    content: str,
    valid_range: tuple[float | None, float | None] | None,
    period: float | None,
    mask_spec: MaskSpec,
    extend: Margins | None,
    uncertainty_path: Path | None,
    output_extension: str | None,
    sequence: bool,
    recursive: bool,
    skip_existing: bool,
    scheduler_address: str | None,
    overwrite: bool,
    seed: int,
    jobs: int | None,
    max_pixels: int,
    as_json: bool,
    method_options: dict[str, Any],
) -> None:
    """Fill the holes in an image or a video, or in many.

    IMAGE may be a directory, and MASK a directory of masks paired by name. With --mask, any --mask-* option or
    --detect, every argument is an image. Pixels outside the holes do not change.

    \b
    Examples:
      inpaint fill photo.jpg mask.png
      inpaint fill photo.png --mask-rect 120,80,40,40 -o clean.png
      inpaint fill scan.tif --detect dust --method fmm
      inpaint fill clip.mp4 --mask-rect -220,20,200,80 -o clean.mp4
      inpaint fill scans/ masks/ -o clean/ --recursive --skip-existing
      inpaint fill scans/*.tif --mask dust.png -o clean/
    """
    image_paths, mask_spec = _split_images_and_mask(paths, mask_spec, has_extend=extend is not None)
    fill_options = FillOptions.from_keywords(
        method,
        method_options,
        content=content,
        seed=seed,
        jobs=jobs,
        uncertainty=uncertainty_path is not None,
        extend=extend,
        valid_range=valid_range,
        period=period,
    )
    config = JobConfig(
        mask_spec,
        fill_options,
        option_paths={name: value for name, value in method_options.items() if isinstance(value, Path)},
        given_option_names=tuple(method_options),
        uncertainty_path=uncertainty_path,
        format=FORMATS_BY_SUFFIX[f".{output_extension}"] if output_extension else None,
        sequence=sequence,
        overwrite=overwrite,
        max_pixels=max_pixels,
    )
    is_batch = len(image_paths) > 1 or image_paths[0].is_dir()
    _check_option_conflicts(
        image_paths,
        output,
        config,
        is_batch=is_batch,
        recursive=recursive,
        skip_existing=skip_existing,
        as_json=as_json,
    )
    from inpaintkit.app.batch import plan_jobs, run_jobs

    items = plan_jobs(image_paths, output, config, recursive, skip_existing)
    reporter = ResultReporter(as_json)
    if not is_batch:
        (item,) = items
        reporter.report_result(_fill_single_file(item, scheduler_address) if isinstance(item, Job) else item)
    elif sequence:
        _fill_sequence(items, config, scheduler_address, reporter)
    else:
        for result in iter_with_progress(run_jobs(items, jobs, scheduler_address), len(items)):
            reporter.report_result(result)
    reporter.report_totals(is_batch)
    if reporter.has_failure:
        sys.exit(EXIT_FAILED)


def _split_images_and_mask(
    paths: tuple[Path, ...], mask_spec: MaskSpec, has_extend: bool
) -> tuple[tuple[Path, ...], MaskSpec]:
    """Return those positional `paths` that are images, and `mask_spec` completed with any that is the mask."""
    if mask_spec.name and not mask_spec.file and len(paths) == 2 and paths[1].is_dir():
        return paths[:1], replace(mask_spec, file=paths[1])
    if mask_spec.is_given or mask_spec.name:
        return paths, mask_spec
    if len(paths) > 2:
        raise click.UsageError(f"got {len(paths)} files; with many images, name the mask with --mask")
    if len(paths) == 2:
        return paths[:1], replace(mask_spec, file=paths[1])
    if has_extend:
        return paths, mask_spec
    if mask_spec.keep_alpha:
        return paths, replace(mask_spec, alpha=True)
    raise click.UsageError("say where the holes are: give a MASK, --detect, or a --mask-* option")


def _check_option_conflicts(
    image_paths: tuple[Path, ...],
    output: str | None,
    config: JobConfig,
    *,
    is_batch: bool,
    recursive: bool,
    skip_existing: bool,
    as_json: bool,
) -> None:
    """Raise `click.UsageError` for the first combination of arguments that cannot work together."""
    if skip_existing and config.overwrite:
        raise click.UsageError("give --overwrite or --skip-existing, not both")
    if is_batch and "trace" in config.option_paths:
        raise click.UsageError("--trace names one file, so give one image")

    stdin_count = [*image_paths, config.mask.file, config.mask.protect].count(STDIO_PATH)
    if is_batch and (stdin_count > 0 or output == "-"):
        raise click.UsageError("stdin and stdout hold only one image, so give one image")
    if stdin_count > 1:
        raise click.UsageError("stdin can hold the image or the mask, not both")
    writes_to_stdout = output == "-" if output else image_paths[0] == STDIO_PATH
    if as_json and writes_to_stdout:
        raise click.UsageError("--json needs stdout, so give -o a file")

    suffix_format = get_format_by_name(Path(output)) if output else None
    if suffix_format and config.format and config.format != suffix_format:
        raise click.UsageError(f"--format and the extension of -o {output} differ; drop one")
    if config.sequence and recursive:
        raise click.UsageError("--sequence takes one directory of frames; drop --recursive")


def _fill_single_file(job: Job, scheduler_address: str | None) -> JobResult:
    """Run `job` in this process. A cluster at `scheduler_address` fills only its windows or chunks of frames."""
    if job.output == STDIO_PATH and sys.stdout.isatty():
        raise click.UsageError("stdout is a terminal; redirect it, or give -o a file")
    from inpaintkit.app.batch.executors import open_remote_map
    from inpaintkit.app.pipeline import RunHooks, run_job

    try:
        with open_remote_map(scheduler_address) as remote_map, open_progress_bar() as progress:
            return run_job(job, RunHooks(progress, _iter_frames_with_progress, remote_map))
    except InputError as error:
        return JobResult(job.source, error=str(error))


def _fill_sequence(
    items: list[Job | JobResult], config: JobConfig, scheduler_address: str | None, reporter: ResultReporter
) -> None:
    """Fill the planned `items` as the frames of one sequence, and pass each frame's result to `reporter`."""
    from inpaintkit.app.batch.executors import open_remote_map
    from inpaintkit.app.pipeline import RunHooks, run_sequence

    with open_remote_map(scheduler_address) as remote_map:
        hooks = RunHooks(count_frames=_iter_frames_with_progress, remote_map=remote_map)
        run_sequence(items, config, hooks, reporter.report_result)


def _iter_frames_with_progress(frames: Iterator[Any], total: int) -> Iterator[Any]:
    return iter_with_progress(frames, total, unit="frame")
