"""The random generator, thread count and progress counter that are passed to each stage of the patch solver."""

from typing import NamedTuple

import numpy as np

from inpaintkit.runtime.progress import Progress


class SolverContext(NamedTuple):
    """The resources of one stage of the solver. The stage advances `progress` by a total of 1."""

    rng: np.random.Generator
    jobs: int
    progress: Progress

    def scale_progress(self, fraction: float) -> "SolverContext":
        """Return the context of a nested stage that accounts for `fraction` of this stage's progress."""
        return self._replace(progress=self.progress.with_weight(fraction))

    def check_cancellation(self) -> None:
        """Call the progress callback without advancing, so that it can cancel the fill by raising an exception."""
        self.progress.advance(0)
