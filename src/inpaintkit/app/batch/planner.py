"""Decide, before any work, which files to fill, with which masks, and to which output paths."""

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from inpaintkit.app.file_matcher import MASK_STEM_PATTERN, FileMatcher, is_input_image
from inpaintkit.app.job import Job, JobConfig, JobResult
from inpaintkit.errors import InputError, OptionError, format_error, prefix_errors
from inpaintkit.io.atomic_write import check_output_path, get_file_identity, normalize_file_name
from inpaintkit.io.directory import iter_files
from inpaintkit.io.formats import STDIO_PATH, get_format_by_name, get_stem
from inpaintkit.io.frame_source import is_video
from inpaintkit.io.output_paths import (
    OUTPUT_STEM_PATTERN,
    get_default_output_path,
    get_output_name,
    get_uncertainty_name,
    is_directory_path,
)
from inpaintkit.masks import MaskSpec

logger = logging.getLogger("inpaintkit")


class _OutputLocations(NamedTuple):
    """The parsed values of -o and --uncertainty. Without `file` or `directory`, each output is next to its input."""

    file: Path | None
    directory: Path | None
    uncertainty_directory: Path | None


def plan_jobs(
    input_paths: Sequence[Path],
    destination: str | None,
    config: JobConfig,
    recursive: bool = False,
    skip_existing: bool = False,
) -> list[Job | JobResult]:
    """Return a `Job` for each image in `input_paths`, or a `JobResult` if the image is skipped or has already failed.

    `destination` is the text of -o: a directory, a file for a single image, or None to write next to each input.
    Output directories are created. An error that concerns the batch, rather than one image, is raised.
    """
    mask_path = config.mask.file
    if mask_path and mask_path != STDIO_PATH and not mask_path.exists():
        raise InputError(f"{mask_path}: No such file or directory; name a mask file or a directory of masks")
    is_single_file = len(input_paths) == 1 and not input_paths[0].is_dir()
    locations = _parse_output_locations(destination, config.uncertainty_path, is_single_file)
    subdirectories_by_source, ignored_paths = _find_sources(input_paths, [locations.directory, mask_path], recursive)

    is_sequence = config.sequence or (is_single_file and is_video(input_paths[0]))
    mask_directories = _get_mask_directories(subdirectories_by_source, config.mask, is_sequence)
    matcher = FileMatcher(config.mask.name)
    mask_identities = _collect_mask_identities(config.mask, mask_directories, matcher)
    _log_ignored_files(ignored_paths, subdirectories_by_source, mask_identities)

    items: list[Job | JobResult] = []
    for source, subdirectory in subdirectories_by_source.items():
        if not is_single_file and get_file_identity(source) in mask_identities:
            continue
        try:
            job = _create_job(source, subdirectory, locations, config, skip_existing)
            if mask_directories:
                job = _assign_mask(job, mask_directories[source], matcher)
            items.append(job)
        except InputError as error:
            items.append(JobResult(source, error=str(error)))
    if not items:
        raise InputError(f"{input_paths[0]}: no images to fill; to include subdirectories, give --recursive")

    file_jobs = [item for item in items if isinstance(item, Job) and item.output != STDIO_PATH]
    option_input_identities = {get_file_identity(path) for path in config.option_input_paths}
    _check_output_collisions(file_jobs, mask_identities | option_input_identities)
    return [_prepare_outputs(item, locations, skip_existing) if isinstance(item, Job) else item for item in items]


def _parse_output_locations(
    destination: str | None, uncertainty_path: Path | None, is_single_file: bool
) -> _OutputLocations:
    """Classify -o and --uncertainty as files or directories. A file is an `OptionError` unless `is_single_file`."""
    output_file = None
    output_directory = None
    if destination:
        if is_directory_path(destination):
            output_directory = Path(destination)
        elif is_single_file:
            output_file = Path(destination)
        else:
            raise OptionError(
                f"-o must be a directory for multiple images, but {destination} names a file; end it with a slash"
            )
    uncertainty_directory = None
    if uncertainty_path:
        if is_directory_path(str(uncertainty_path)):
            uncertainty_directory = uncertainty_path
        elif not is_single_file:
            raise OptionError(
                f"--uncertainty must be a directory for multiple images, but {uncertainty_path} names a file"
            )
    return _OutputLocations(output_file, output_directory, uncertainty_directory)


def _find_sources(
    input_paths: Sequence[Path], excluded_directories: Sequence[Path | None], recursive: bool
) -> tuple[dict[Path, Path], list[Path]]:
    """Return the images to fill, and the other files in the directories among `input_paths`.

    Each image is mapped to its subdirectory, relative to the input directory that contains it.
    """
    excluded_identities = {get_file_identity(path) for path in excluded_directories if path}
    subdirectories_by_source: dict[Path, Path] = {}
    ignored_paths: list[Path] = []
    for input_path in input_paths:
        if not input_path.is_dir():
            subdirectories_by_source[input_path] = Path()
            continue
        for path in iter_files(input_path, recursive, excluded_identities):
            if is_input_image(path) and not OUTPUT_STEM_PATTERN.search(get_stem(path)):
                subdirectories_by_source[path] = path.parent.relative_to(input_path)
            else:
                ignored_paths.append(path)
    return subdirectories_by_source, ignored_paths


def _get_mask_directories(
    subdirectories_by_source: dict[Path, Path], mask_spec: MaskSpec, is_sequence: bool
) -> dict[Path, Path]:
    """Return the directory in which to find each source's mask by name, or {} if masks are not matched by name."""
    mask_path = mask_spec.file
    if not mask_path:
        return {source: source.parent for source in subdirectories_by_source} if mask_spec.name else {}
    if is_sequence and not mask_spec.name:
        return {}  # A directory holds the masks of the frames, which the pipeline assigns.
    if mask_path.is_dir():
        return {source: mask_path / subdirectory for source, subdirectory in subdirectories_by_source.items()}
    if mask_spec.name:
        raise OptionError(f"--mask-name finds masks in a directory, but {mask_path} is a file; drop one")
    return {}


def _collect_mask_identities(
    mask_spec: MaskSpec, mask_directories: dict[Path, Path], matcher: FileMatcher
) -> set[object]:
    """Return the `get_file_identity` of --mask, of --protect, and of every candidate for the mask of a source."""
    mask_paths = {path for path in (mask_spec.file, mask_spec.protect) if path}
    for source, directory in mask_directories.items():
        mask_paths.update(matcher.find_mask_candidates(source, directory))
    return {get_file_identity(path) for path in mask_paths}


def _log_ignored_files(
    ignored_paths: list[Path], sources: Collection[Path], mask_identities: Collection[object]
) -> None:
    """Log those `ignored_paths` that the user may expect to be filled.

    These are videos, rasters in a format that is only read, and images that are named as a mask or an output although
    they belong to none of `sources`.
    """
    suffixless_sources = {path.parent / get_stem(path) for path in sources}

    def should_report(path: Path) -> bool:
        file_format = get_format_by_name(path)
        if not file_format or path in sources or get_file_identity(path) in mask_identities:
            return False
        if file_format.is_video or not file_format.is_writable:
            return True
        source_stem = MASK_STEM_PATTERN.sub("", OUTPUT_STEM_PATTERN.sub("", get_stem(path)))
        return path.parent / source_stem not in suffixless_sources

    reported_paths = list(filter(should_report, ignored_paths))
    if reported_paths:
        logger.info(
            "skipped %d video(s), raster(s) in a read-only format or image(s) named as masks or outputs, such as %s; "
            "name them to fill them",
            len(reported_paths),
            reported_paths[0],
        )


def _create_job(
    source: Path, subdirectory: Path, locations: _OutputLocations, config: JobConfig, skip_existing: bool
) -> Job:
    """Return the job of `source`, with the paths of its output and its uncertainty."""
    output = _get_output_path(source, subdirectory, locations, config, skip_existing)
    if locations.uncertainty_directory:
        uncertainty_path = locations.uncertainty_directory / subdirectory / get_uncertainty_name(source, output)
        config = replace(config, uncertainty_path=uncertainty_path)
    return Job(source, output, config)


def _get_output_path(
    source: Path, subdirectory: Path, locations: _OutputLocations, config: JobConfig, skip_existing: bool
) -> Path:
    if locations.file:
        return locations.file
    if source == STDIO_PATH and not locations.directory:
        return STDIO_PATH
    if source == STDIO_PATH or source.is_fifo():
        raise InputError(f"{source}: an output name cannot be derived from a stream; give -o a file")
    if locations.directory:
        return locations.directory / subdirectory / get_output_name(source, config.format)
    return get_default_output_path(source, config.format, ensure_unique=not (skip_existing or config.overwrite))


def _assign_mask(job: Job, mask_directory: Path, matcher: FileMatcher) -> Job:
    """Return `job` with the mask file that matches its source in `mask_directory`."""
    with prefix_errors(job.source):
        mask_path = matcher.find_mask(job.source, mask_directory)
    mask_spec = replace(job.config.mask, file=mask_path)
    return replace(job, config=replace(job.config, mask=mask_spec))


def _check_output_collisions(jobs: list[Job], shared_input_identities: Collection[object]) -> None:
    """Raise `InputError` if two `jobs` write the same path, or one would replace a shared input or another's source."""
    jobs_by_source_identity = {get_file_identity(job.source): job for job in jobs}
    jobs_by_written_path: dict[str, Job] = {}

    def reserve_path(path: Path, job: Job) -> Job:
        """Record that `job` writes `path`, and return the first job that does."""
        return jobs_by_written_path.setdefault(normalize_file_name(os.path.realpath(path)), job)

    for job in jobs:
        first_writer = reserve_path(job.output, job)
        if first_writer is not job:
            raise InputError(
                f"{first_writer.source} and {job.source} would both be written to {job.output}; "
                "rename one, or fill them separately"
            )
        uncertainty_path = job.config.uncertainty_path
        if uncertainty_path and reserve_path(uncertainty_path, job) is not job:
            raise InputError(
                f"{job.source}: another input's uncertainty is also {uncertainty_path}; fill them separately"
            )
        output_identity = get_file_identity(job.output)
        replaces_another_source = jobs_by_source_identity.get(output_identity, job) is not job
        if output_identity in shared_input_identities or replaces_another_source:
            raise InputError(
                f"{job.source}: the output would replace the input {job.output}; give -o another directory"
            )


def _prepare_outputs(job: Job, locations: _OutputLocations, skip_existing: bool) -> Job | JobResult:
    """Create the output directories of `job` and return it, or return a result if it is skipped or cannot write."""
    config = job.config
    try:
        if job.output != STDIO_PATH and job.output.is_file() and not config.overwrite:
            if get_file_identity(job.output) == get_file_identity(job.source):
                raise InputError(
                    f"{job.source}: the output would replace this input; give -o another path, or give --overwrite"
                )
            if skip_existing:
                return JobResult(job.source, job.output, is_skipped=True)
            raise InputError(f"{job.output}: exists; give --overwrite to replace it, or --skip-existing to keep it")
        if locations.directory:
            job.output.parent.mkdir(parents=True, exist_ok=True)
        if locations.uncertainty_directory and config.uncertainty_path:
            config.uncertainty_path.parent.mkdir(parents=True, exist_ok=True)
            # An uncertainty file without its output is from a run that was stopped between writing the two.
            check_output_path(config.uncertainty_path, config.overwrite or skip_existing)
    except InputError as error:
        return JobResult(job.source, error=str(error))
    except OSError as error:
        return JobResult(job.source, error=f"{format_error(error)}; give -o a directory that can be written")
    return job
