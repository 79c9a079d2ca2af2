"""The sink of a sequence whose frames are separate files."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from inpaintkit.app.job import Job, JobResult
from inpaintkit.app.sinks.base import StreamSink
from inpaintkit.app.sinks.image import MemorySink
from inpaintkit.core.filled_window import FilledWindow
from inpaintkit.engine.options import FillOptions
from inpaintkit.errors import InputError
from inpaintkit.io.frame_source import FrameSource
from inpaintkit.io.image_file import ImageFile, Page


class DirectorySink(StreamSink[ImageFile]):
    """Writes each frame to the output of its own job, with that file's format and metadata."""

    def __init__(
        self,
        items: list[Job | JobResult],
        source: FrameSource,
        report_result: Callable[[JobResult], None],
        rereads_input: bool,
    ) -> None:
        """`items` has the job of each frame of `source`, or its result if it is not to be written."""
        super().__init__(source, _iter_matching_files(source), rereads_input)
        self._plan = items
        self._report_result = report_result

    @property
    def stores_errors(self) -> bool:
        """Whether the first frame's file has errors."""
        return self._source.first_file.pages[0].has_stored_errors

    def write_frame(self, index: int, windows: Iterable[FilledWindow], options: FillOptions) -> None:
        """Write the file of frame `index`, and report its result."""
        image_file = self._take_item()
        assert image_file
        job = self._plan[index]
        if isinstance(job, JobResult):
            self._report_result(job)
            return
        windows = list(windows)
        file_sink = MemorySink(image_file)
        file_sink.write_frame(0, windows, options)
        # The plan has checked the uncertainty's path. A file there is from a run that stopped before its result.
        file_sink.write_files(job, options.content, overwrites_uncertainty=True)
        method_counts = sum((window.method_counts for window in windows), Counter[str]())
        self._report_result(JobResult(job.source, job.output, dict(method_counts), options.content))

    def _get_frame(self, item: ImageFile) -> Page:
        return item.pages[0]


def _iter_matching_files(source: FrameSource) -> Iterator[ImageFile]:
    first_format = None
    for path, image_file in zip(source.paths, source.iter_files(), strict=True):
        pixel_format = image_file.pages[0].info.pixel_format
        first_format = first_format or pixel_format
        if pixel_format != first_format:
            raise InputError(
                f"{path}: is {pixel_format} but {source.paths[0]} is {first_format}; "
                "the frames of a sequence must match"
            )
        yield image_file
