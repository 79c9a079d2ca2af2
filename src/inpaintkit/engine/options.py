"""The options of one fill. This module imports no numpy, so that the command line rejects bad options quickly."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from inpaintkit.core.value_domain import ValueRange, validate_valid_range
from inpaintkit.errors import OptionError
from inpaintkit.runtime.progress import ProgressCallback
from inpaintkit.runtime.threads import get_cpu_count
from inpaintkit.solvers import validate_method_options
from inpaintkit.solvers.options import CONTENT, JOBS, PERIOD, SEED

if TYPE_CHECKING:
    import numpy as np

    from inpaintkit.core.raster import Raster

Margins = tuple[int, int, int, int]  # Left, top, right and bottom.
MapFunction = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # Like the built-in `map`.
TraceCallback = Callable[[dict[str, Any]], object]  # Receives each row of an annealing trace.


@dataclass(frozen=True)
class FillOptions:
    """How to fill. `from_keywords` validates the values once; the caller then adds the arrays and callbacks."""

    method: str
    method_options: Mapping[str, Any] = field(default_factory=dict)  # Every numeric and choice option of `method`.
    content: str = "auto"
    seed: int = 0
    jobs: int | None = None
    uncertainty: bool = False
    wrap: str = ""  # The axes along which the image repeats.
    extend: Margins | None = None
    valid_range: ValueRange | None = None  # This and `period` replace what a file declares. See `MaskedFrame.domain`.
    period: float | None = None

    source_masks: Sequence["np.ndarray"] = ()  # H×W: where `patch` may copy from. One for all frames, or one for each.
    reference: "Raster | None" = None
    guide: "Raster | None" = None
    trace: TraceCallback | None = None
    progress: ProgressCallback | None = None
    remote_map: MapFunction | None = None  # Runs windows or chunks of frames on a cluster.

    class_bands: tuple[int, ...] = ()  # The bands of a measurement that hold classes. Set by content detection.

    @classmethod
    def from_keywords(
        cls,
        method: str = "auto",
        method_options: Mapping[str, Any] | None = None,
        *,
        content: str = "auto",
        seed: int = 0,
        jobs: int | None = None,
        uncertainty: bool = False,
        extend: Margins | None = None,
        valid_range: Iterable[float | None] | None = None,
        period: float | None = None,
    ) -> "FillOptions":
        """Return validated options, or raise `OptionError`.

        `method_options` are those that the user gave. Of an option that holds an array, a file or a callback, only
        the name is checked.
        """
        validated = validate_method_options(method, method_options or {}, uncertainty)
        wrap = validated.pop("wrap")
        return cls(
            method,
            validated,
            CONTENT.validate_value(content),
            SEED.validate_value(seed),
            JOBS.validate_value(jobs),
            uncertainty,
            wrap,
            None if extend is None else _validate_margins(extend),
            validate_valid_range(valid_range),
            PERIOD.validate_value(period),
        )

    @property
    def thread_count(self) -> int:
        """`jobs`, or the number of available cores if that is not set."""
        return self.jobs or get_cpu_count()

    @property
    def is_constrained(self) -> bool:
        """Whether the user has said where the fill comes from, so that it may depend on any part of the frame."""
        return bool(self.wrap or self.source_masks or self.reference or self.guide)

    def to_worker_options(self) -> "FillOptions":
        """Return the options for one thread of a cluster worker. They can be pickled."""
        return replace(self, jobs=1, progress=None, remote_map=None, trace=None)


def _validate_margins(extend: Margins) -> Margins:
    import numpy as np

    margins = np.asarray(extend)
    if margins.shape != (4,) or margins.dtype.kind not in "iu" or margins.min() < 0:
        raise OptionError(f"extend must be four integers of 0 or more (left, top, right, bottom), not {extend!r}")
    left, top, right, bottom = margins.tolist()
    return left, top, right, bottom
