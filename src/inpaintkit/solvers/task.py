"""The input and the report of a solver."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Canvas
from inpaintkit.core.filled_window import EnsembleWeights
from inpaintkit.core.regions import Region
from inpaintkit.runtime.progress import Progress
from inpaintkit.runtime.threads import map_in_threads


@dataclass(frozen=True)
class Task:
    """The pixels of one canvas that a solver must fill."""

    canvas: Canvas
    hole: np.ndarray  # H×W, with at least one true pixel.
    seed: int
    jobs: int
    progress: Progress
    covariates: Sequence[Canvas] = ()  # Other bands or slices, each of which has data somewhere in `hole`.
    covariates_are_slices: bool = False  # They are all adjacent slices, and none is another band.
    ensemble_weights: EnsembleWeights | None = None  # As fitted on another window or frame of the same data.
    # Fills a task by the default method. The engine supplies it, so that a solver need not import another.
    fill_initial_estimate: Callable[["Task"], object] | None = None

    def create_rng(self, box: Box) -> np.random.Generator:
        """Return a generator that depends on `seed` and `box`, and therefore not on the order of the work."""
        return np.random.default_rng([self.seed, *box])

    def solve_regions(self, solve_region: Callable[[Region], None], regions: Sequence[Region]) -> None:
        """Call `solve_region` for each of the independent `regions`, on `jobs` threads."""
        for _ in map_in_threads(solve_region, regions, self.jobs):
            pass


class SolverReport(NamedTuple):
    """What a solver that delegates to other methods returns. Every other solver returns None."""

    method_counts: Mapping[str, int]  # The number of pixels that each method filled.
    ensemble_weights: EnsembleWeights | None = None
