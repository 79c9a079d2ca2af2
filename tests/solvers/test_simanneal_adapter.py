"""The Metropolis test, the cooling schedules and the thread safety of `run_annealing`."""

import math
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from inpaintkit.solvers.anneal.simanneal_adapter import CoolingSchedule, run_annealing


class CounterModel:
    """Every move adds 1 to the energy, so the state counts the moves that were accepted and not rolled back."""

    def __init__(self):
        self.visited_states = []

    def energy(self, state):
        return state[0]

    def move(self, state):
        self.visited_states.append(state[0])
        state[0] += 1
        return 1.0


def anneal_counter(schedule, seed=0, trace=None):
    """Anneal a `CounterModel`, assert that its initial state is the best, and return its state before each move."""
    model = CounterModel()
    best_state, best_energy = run_annealing(model, np.zeros(1), schedule, seed, trace)
    assert best_state[0] == 0
    assert best_energy == 0
    return model.visited_states


@pytest.mark.parametrize("temperature", [0.5, 2])
def test_run_annealing_keeps_uphill_moves_at_metropolis_rate(temperature):
    visited_states = anneal_counter(CoolingSchedule(step_count=5000, t_max=temperature, t_min=temperature))
    assert visited_states[-1] / 5000 == pytest.approx(math.exp(-1 / temperature), abs=0.02)


@pytest.mark.parametrize(
    ("is_logarithmic", "compute_temperature"),
    [(False, lambda step: 10 * 0.01 ** (step / 1000)), (True, lambda step: 10 / math.log2(step + 1))],
    ids=["exponential", "logarithmic"],
)
def test_run_annealing_trace_follows_schedule(is_logarithmic, compute_temperature):
    schedule = CoolingSchedule(step_count=1000, t_max=10, t_min=0.1, is_logarithmic=is_logarithmic)
    trace_rows = []
    anneal_counter(schedule, trace=trace_rows.append)
    assert [row["step"] for row in trace_rows] == list(range(0, 1001, 10))
    expected_temperatures = [compute_temperature(row["step"]) for row in trace_rows[1:]]
    assert [row["temperature"] for row in trace_rows[1:]] == pytest.approx(expected_temperatures)


def anneal_with_seed(seed):
    return anneal_counter(CoolingSchedule(step_count=3000, t_max=2, t_min=1), seed, trace=lambda row: None)


def test_run_annealing_in_threads_depends_only_on_seed():
    serial_results = [anneal_with_seed(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(anneal_with_seed, range(4))) == serial_results
    assert serial_results[0] != serial_results[1]


def test_run_annealing_preserves_global_random_state_and_sigint_handler():
    random_state = random.getstate()
    sigint_handler = signal.getsignal(signal.SIGINT)
    anneal_with_seed(0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(anneal_with_seed, range(4)))
    assert random.getstate() == random_state
    assert signal.getsignal(signal.SIGINT) == sigint_handler
