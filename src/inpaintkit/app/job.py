"""The description and the result of one file's fill. They hold no arrays, so they are cheap to send to a worker."""

from dataclasses import dataclass, field
from pathlib import Path

from inpaintkit.engine.options import FillOptions
from inpaintkit.io.formats import MAX_PIXELS, Format, get_format_by_name
from inpaintkit.masks.spec import MaskSpec


@dataclass(frozen=True)
class JobConfig:
    """What to do with each input file."""

    mask: MaskSpec = field(default_factory=MaskSpec)
    options: FillOptions = field(default_factory=FillOptions.from_keywords)  # Without what the paths below name.
    option_paths: dict[str, Path] = field(default_factory=dict)  # Of reference, source, guide and trace, if given.
    given_option_names: tuple[str, ...] = ()  # The method options that the user gave.
    uncertainty_path: Path | None = None
    format: Format | None = None  # For an output whose name the user does not give.
    sequence: bool = False  # The pages, or the files, are the frames of one sequence.
    overwrite: bool = False
    max_pixels: int = MAX_PIXELS

    @property
    def option_input_paths(self) -> list[Path]:
        """The files that method options read."""
        return [path for name, path in self.option_paths.items() if name != "trace"]


@dataclass(frozen=True)
class Job:
    """One input file and its output."""

    source: Path
    output: Path
    config: JobConfig

    @property
    def output_format(self) -> Format | None:
        """The format that --format or the suffix of `output` names, if any."""
        return self.config.format or get_format_by_name(self.output)


@dataclass(frozen=True)
class JobResult:
    """What happened to one input file."""

    source: Path
    output: Path | None = None
    method_counts: dict[str, int] = field(default_factory=dict)  # The number of pixels that each method filled.
    content: str | None = None  # The content type, or a comma-separated list if the pages differ.
    error: str | None = None
    is_skipped: bool = False
    log_messages: tuple[str, ...] = ()  # From a worker process, for the parent to print.

    @property
    def status(self) -> str:
        """The `status` of --json: failed, skipped, filled or unchanged."""
        if self.error:
            return "failed"
        if self.is_skipped:
            return "skipped"
        return "filled" if self.method_counts else "unchanged"
