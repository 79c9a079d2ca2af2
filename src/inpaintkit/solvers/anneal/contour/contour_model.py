"""The state and the moves of contour annealing. A state assigns a curve and a depth rank to each edge endpoint."""

from collections.abc import Iterator

import numpy as np

from inpaintkit.solvers.anneal.contour.arcs import compute_cross_product
from inpaintkit.solvers.anneal.contour.curve_candidates import LENGTH_COST_PER_PIXEL, CurveCandidates
from inpaintkit.solvers.anneal.contour.hole_context import ContourContext
from inpaintkit.solvers.anneal.contour.occlusion_energy import (
    CURVE_ROW,
    DEPTH_RANK_ROW,
    NO_MATE,
    EnergyTables,
    Visibility,
    compute_occlusion_energy,
)
from inpaintkit.solvers.anneal.simanneal_adapter import CoolingSchedule

# Costs and temperatures are in nats, like the costs of turning angles.
JUNCTION_COST = 1.5
UNPAIRED_COST = 0.6  # For an edge that does not leave the hole again.
CONFLICT_COST = 18.0  # For two labels that meet without an edge, and for a dangling edge.
FULL_CONFLICT_CONTRAST = 0.2  # A conflict between more similar colors costs proportionally less.
MIN_CONFLICT_COST_FRACTION = 0.3
THIN_LABEL_COST_PER_PIXEL = 0.02  # For the area of a label that occurs only as strokes, so that they stay thin.
# For an edge between two labels that are never adjacent in the context, such as those that an outline separates.
NOVEL_EDGE_COST_PER_PIXEL = 0.3
HALF_COST_SHARED_EDGE_LENGTH = 3.0  # That cost is halved if the labels share this many pixels of edge.
REFERENCE_GAP_SIZE = 24  # In a larger gap the costs per pixel are reduced, or they would outweigh the angle costs.

# Probabilities among all moves. The remaining moves change a curve without relinking.
DEPTH_SWAP_PROBABILITY = 0.2
RELINK_PROBABILITY = 0.7
RANDOM_BATCH_SIZE = 256  # The number of moves whose random numbers are drawn at once.

# The default number of steps for N endpoints is STEP_COUNT_FACTOR * N**STEP_COUNT_EXPONENT.
STEP_COUNT_FACTOR = 50
STEP_COUNT_EXPONENT = 1.5
T_MAX = 6.0
T_MIN = 0.2


class ContourModel:
    """An `AnnealingModel` that chooses among `candidates` for N endpoints with N×2 `side_labels`.

    `occlusion_energy` describes the layout of a state.
    """

    def __init__(
        self, candidates: CurveCandidates, side_labels: np.ndarray, context: ContourContext, rng: np.random.Generator
    ) -> None:
        self.energy_tables = _build_energy_tables(candidates, side_labels, context)
        self.visibility = _allocate_visibility(side_labels)
        self._endpoint_count = len(side_labels)
        self._endpoint_pairs: list[list[int]] = candidates.endpoint_pairs.tolist()
        self._curves_by_endpoint = [
            np.flatnonzero(candidates.endpoint_pairs[:, 0] == endpoint).tolist()
            for endpoint in range(self._endpoint_count)
        ]
        self._cheapest_curve_by_pair: dict[tuple[int, ...], int] = {}
        for curve, pair in enumerate(self._endpoint_pairs):  # Links are sorted by cost.
            self._cheapest_curve_by_pair.setdefault(tuple(pair), curve)
        self._rng = rng
        self._random_triples = _generate_random_triples(rng)
        self._energy_cache: dict[bytes, float] = {}  # Annealing revisits the same few states.

    def create_default_schedule(self) -> CoolingSchedule:
        """Return the cooling schedule for this number of endpoints."""
        return CoolingSchedule(round(STEP_COUNT_FACTOR * self._endpoint_count**STEP_COUNT_EXPONENT), T_MAX, T_MIN)

    def create_initial_state(self) -> np.ndarray:
        """Return a 2×N state in which each endpoint has its ray, in a random depth order."""
        return np.array([np.arange(self._endpoint_count), self._rng.permutation(self._endpoint_count)], np.int64)

    def evaluate_state(self, state: np.ndarray) -> tuple[float, float]:
        """Set `visibility` to that of `state`, and return the shape cost and the conflict cost of `state`."""
        return compute_occlusion_energy(state, self.energy_tables, self.visibility)

    def energy(self, state: np.ndarray) -> float:
        """Return the sum of the shape cost and the conflict cost of `state`."""
        key = state.tobytes()
        if key not in self._energy_cache:
            self._energy_cache[key] = sum(self.evaluate_state(state))
        return self._energy_cache[key]

    def move(self, state: np.ndarray) -> float:
        """Swap two depth ranks in `state`, or give one endpoint another curve. Return the change in energy."""
        previous_energy = self.energy(state)
        move_draw, endpoint_draw, choice_draw = next(self._random_triples)
        endpoint = int(endpoint_draw * self._endpoint_count)
        if move_draw < DEPTH_SWAP_PROBABILITY:
            second_endpoint = int(choice_draw * self._endpoint_count)
            ranks = state[DEPTH_RANK_ROW]
            ranks[endpoint], ranks[second_endpoint] = ranks[second_endpoint], ranks[endpoint]
        else:
            choices = self._curves_by_endpoint[endpoint]
            new_curve = choices[int(choice_draw * len(choices))]
            self._replace_curve(state[CURVE_ROW], new_curve, should_relink=move_draw > 1 - RELINK_PROBABILITY)
        return self.energy(state) - previous_energy

    def _replace_curve(self, curves: np.ndarray, new_curve: int, should_relink: bool) -> None:
        """Assign `new_curve` to its endpoints in `curves`.

        An endpoint that loses its mate gets its ray. With `should_relink`, two such endpoints get their cheapest link
        instead, if they have one.
        """
        new_pair = self._endpoint_pairs[new_curve]
        orphans: tuple[int, ...] = ()
        for endpoint in new_pair:
            if endpoint == NO_MATE:
                continue
            former_mate = self._endpoint_pairs[curves[endpoint]][1]
            if former_mate != NO_MATE and former_mate not in new_pair:
                curves[former_mate] = former_mate  # A ray has the index of its endpoint.
                orphans += (former_mate,)
        self._assign_curve(curves, new_curve)
        if should_relink and orphans in self._cheapest_curve_by_pair:
            self._assign_curve(curves, self._cheapest_curve_by_pair[orphans])

    def _assign_curve(self, curves: np.ndarray, curve: int) -> None:
        """Assign `curve` to its first endpoint in `curves`, and its reverse to the mate."""
        endpoint, mate = self._endpoint_pairs[curve]
        curves[endpoint] = curve
        if mate != NO_MATE:
            curves[mate] = curve ^ 1


def _generate_random_triples(rng: np.random.Generator) -> Iterator[list[float]]:
    """Yield three uniform numbers in 0..1 for each move, indefinitely."""
    while True:
        yield from rng.random((RANDOM_BATCH_SIZE, 3)).tolist()


def _allocate_visibility(side_labels: np.ndarray) -> Visibility:
    endpoint_count = len(side_labels)
    return Visibility(
        visible_lengths=np.zeros(endpoint_count),
        occluders=np.zeros(endpoint_count, np.int64),
        junction_positions=np.zeros(endpoint_count),
        junction_sides=np.zeros(endpoint_count, np.int64),
        final_labels=side_labels.copy(),
        labels_after_junction=side_labels.copy(),
    )


def _build_energy_tables(candidates: CurveCandidates, side_labels: np.ndarray, context: ContourContext) -> EnergyTables:
    """Precompute the geometry of `candidates`, and the costs of the color labels in `context`."""
    endpoint_centroid = candidates.points[: len(side_labels), 0].mean()
    centered_points = candidates.points - endpoint_centroid
    segments = np.diff(centered_points, prepend=centered_points[:, :1])
    mates = np.ascontiguousarray(candidates.endpoint_pairs[:, 1])

    colors = context.segmentation.colors
    contrasts = np.abs(colors[:, None] - colors).max(axis=2).astype(float)
    are_distinct = contrasts > 0
    conflict_costs = CONFLICT_COST * np.clip(contrasts / FULL_CONFLICT_CONTRAST, MIN_CONFLICT_COST_FRACTION, 1)
    scale = min(1, REFERENCE_GAP_SIZE / context.gap_size)
    edge_costs = NOVEL_EDGE_COST_PER_PIXEL * scale / (1 + context.shared_edge_lengths / HALF_COST_SHARED_EDGE_LENGTH)
    return EnergyTables(
        points=candidates.points,
        arc_lengths=np.abs(segments).cumsum(axis=1),
        swept_areas=compute_cross_product(centered_points, segments).cumsum(axis=1) / 2,
        mates=mates,
        costs_per_endpoint=np.where(mates == NO_MATE, UNPAIRED_COST, candidates.costs / 2),
        has_hidden_end=candidates.has_hidden_end,
        intersections=np.zeros((len(mates), len(mates), 3), np.float32),
        side_labels=side_labels,
        conflict_costs=np.where(are_distinct, conflict_costs, 0.0),
        edge_costs=np.where(are_distinct, edge_costs, 0.0),
        area_costs=THIN_LABEL_COST_PER_PIXEL * scale**2 * context.label_thinness,
        junction_cost=JUNCTION_COST,
        length_cost=LENGTH_COST_PER_PIXEL,
    )
