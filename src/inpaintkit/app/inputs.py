"""Open a job's input in the form that suits it: in memory, on disk by windows, or as a stream of frames."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from inpaintkit.app.file_matcher import FileMatcher
from inpaintkit.app.job import Job
from inpaintkit.app.job_files import check_stream_options
from inpaintkit.app.prefetch import prefetch_during_decode
from inpaintkit.core.content_detection import detect_content_type, select_sample_frames
from inpaintkit.engine.strategy import supports_windowed_fill
from inpaintkit.errors import InputError, prefix_errors
from inpaintkit.io.formats import GEO_FORMATS, STDIO_PATH, TIFF, VIDEO_FORMATS, get_output_format
from inpaintkit.io.frame_source import FrameSource, is_video, list_frame_paths, to_page
from inpaintkit.io.image_file import ImageFile
from inpaintkit.io.windowed_reader import GdalRasterSource, open_large_raster
from inpaintkit.masks import MaskSpec
from inpaintkit.masks.builder import MaskBuilder

MIN_WINDOWED_PIXEL_COUNT = 16_000_000  # A larger georeferenced raster stays on disk if it can.

Source = ImageFile | GdalRasterSource | FrameSource


def open_input(job: Job, exit_stack: ExitStack) -> Source:
    """Open `job.source`. A file that stays open is closed with `exit_stack`."""
    config = job.config
    if is_video(job.source) and (job.output_format is None or job.output_format.demuxer):
        _check_video_output(job)
        check_stream_options(config, is_video=True)
        return FrameSource(job.source, config.max_pixels)
    if _can_write_by_windows(job):
        min_pixels = min(MIN_WINDOWED_PIXEL_COUNT, config.max_pixels)
        with ExitStack() as raster_stack:
            source = raster_stack.enter_context(open_large_raster(job.source, min_pixels, config.max_pixels))
            if source and _can_fill_by_windows(job, source):
                exit_stack.push(raster_stack.pop_all())
                return source
    with prefetch_during_decode(job.source, config.mask, config.max_pixels):
        image_file = MaskBuilder(config.mask, config.max_pixels).read_image(job.source)
    with prefix_errors(job.source):
        return image_file.as_sequence() if config.sequence else image_file


def detect_stream_content(source: FrameSource, max_pixels: int) -> str:
    """Return the content of `source`, from the frames that would be sampled if all were in memory."""
    if source.video:
        return "picture"
    sample = FrameSource(select_sample_frames(source.paths), max_pixels)
    return detect_content_type([to_page(frame) for frame in sample])


def find_frame_mask_paths(frame_paths: list[Path], spec: MaskSpec) -> list[Path] | None:
    """Return a mask file for each frame: by --mask-name, or else those of a directory. Otherwise return None."""
    directory = spec.file
    if spec.name:
        matcher = FileMatcher(spec.name)
        return [matcher.find_mask(path, directory or path.parent) for path in frame_paths]
    if not directory or not directory.is_dir():
        return None
    if directory.samefile(frame_paths[0].parent):
        matcher = FileMatcher()
        return [matcher.find_mask(path, directory) for path in frame_paths]
    return list_frame_paths(directory)


def _check_video_output(job: Job) -> None:
    if job.output == STDIO_PATH or not job.output_format or not job.output_format.is_writable:
        suffixes = ", ".join(format.suffixes[0] for format in VIDEO_FORMATS if format.is_writable)
        raise InputError(f"{job.output}: a video can be written only to a file that ends in {suffixes}; name one")


def _can_write_by_windows(job: Job) -> bool:
    config = job.config
    formats = [job.output_format]
    if config.uncertainty_path:
        formats.append(get_output_format(config.uncertainty_path))
    are_gdal_formats = all(format is TIFF or format in GEO_FORMATS for format in formats)
    return are_gdal_formats and job.output != STDIO_PATH and not config.options.extend and config.mask.is_local


def _can_fill_by_windows(job: Job, source: GdalRasterSource) -> bool:
    options = job.config.options
    if job.config.option_input_paths or not supports_windowed_fill(options):
        return False
    return options.content != "auto" or supports_windowed_fill(replace(options, content=detect_content_type([source])))
