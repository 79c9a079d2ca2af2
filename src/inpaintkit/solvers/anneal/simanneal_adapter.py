"""Adapter for the simanneal library, which runs the cooling loop, the Metropolis test and the rollback of moves."""

import math
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from simanneal import Annealer

TRACE_ROW_COUNT = 100  # For each run, not counting the row of step 0.

TraceCallback = Callable[[dict], None]  # Receives a row with the keys step, temperature, energy and acceptance.

_global_random_lock = threading.RLock()  # simanneal draws from the `random` module, which all threads share.


class AnnealingModel(Protocol):
    """An energy function and a random move over states that are arrays."""

    def energy(self, state: np.ndarray) -> float:
        """Return the total energy of `state`. Lower is better."""

    def move(self, state: np.ndarray) -> float:
        """Change `state` in place at random, and return the exact change in energy. Keep no reference to `state`."""


@dataclass(frozen=True)
class CoolingSchedule:
    """Exponential cooling from `t_max` to `t_min` in `step_count` moves.

    If `is_logarithmic`, the temperature is Hsu's C / log n instead. It starts at `t_max`, and `t_min` is unused.
    """

    step_count: int
    t_max: float
    t_min: float
    is_logarithmic: bool = False

    def with_overrides(self, step_count: int | None, t_max: float | None, t_min: float | None) -> "CoolingSchedule":
        """Return a copy in which each argument that is not None replaces its field.

        If only one temperature is given, the other is clamped to it, so that the temperature never rises.
        """
        t_max = t_max or max(self.t_max, t_min or 0)
        t_min = t_min or min(self.t_min, t_max)
        return CoolingSchedule(step_count or self.step_count, t_max, t_min, self.is_logarithmic)


def draw_seed(rng: np.random.Generator) -> int:
    """Draw a `seed` for `run_annealing` from `rng`."""
    return int(rng.integers(2**32))


def run_annealing(
    model: AnnealingModel,
    initial_state: np.ndarray,
    schedule: CoolingSchedule,
    seed: int,
    trace: TraceCallback | None = None,
) -> tuple[np.ndarray, float]:
    """Anneal a copy of `initial_state`, and return the best state found and its energy.

    `seed` determines the acceptance tests. The state of the `random` module is restored afterwards.
    """
    annealer_class = _LogarithmicAnnealer if schedule.is_logarithmic else _ExponentialAnnealer
    annealer = annealer_class(model, initial_state, schedule, trace)
    with _global_random_lock:
        saved_random_state = random.getstate()
        random.seed(int(seed))
        try:
            return annealer.anneal()
        finally:
            random.setstate(saved_random_state)


class _ExponentialAnnealer(Annealer):
    """A simanneal `Annealer` that delegates to an `AnnealingModel`."""

    copy_strategy = "method"

    def __init__(
        self, model: AnnealingModel, initial_state: np.ndarray, schedule: CoolingSchedule, trace: TraceCallback | None
    ) -> None:
        # Annealer.__init__ is skipped: it installs a permanent SIGINT handler, which raises outside the main thread.
        self.model = model
        self.trace = trace
        self.state = initial_state.copy()
        self.steps = schedule.step_count
        self.Tmax = schedule.t_max
        self.Tmin = schedule.t_min
        self.updates = TRACE_ROW_COUNT if trace else 0

    def energy(self) -> float:
        """Return the energy of the current state."""
        return float(self.model.energy(self.state))

    def move(self) -> float:
        """Apply a random move to the current state, and return the change in energy."""
        return float(self.model.move(self.state))  # A float32 would make simanneal's running total float32.

    def update(self, step: int, temperature: float, energy: float, acceptance: float | None, _: float | None) -> None:
        """Pass simanneal's progress report to `trace`."""
        if self.trace:
            self.trace({"step": step, "temperature": temperature, "energy": energy, "acceptance": acceptance})


class _LogarithmicAnnealer(_ExponentialAnnealer):
    """An annealer with the temperature C / log n.

    simanneal only cools exponentially. If `Tmin` equals `Tmax` at the start, it uses `Tmax` as the temperature of
    every step, so `move` lowers that attribute.
    """

    def __init__(
        self, model: AnnealingModel, initial_state: np.ndarray, schedule: CoolingSchedule, trace: TraceCallback | None
    ) -> None:
        super().__init__(model, initial_state, schedule, trace)
        self.Tmin = self.Tmax
        self.iteration = 2  # n, which starts at the first integer whose logarithm is positive.
        self.cooling_constant = schedule.t_max * math.log(self.iteration)

    def move(self) -> float:
        """Set the temperature of the next step, then apply a random move."""
        self.iteration += 1
        self.Tmax = self.cooling_constant / math.log(self.iteration)
        return super().move()
