"""Hsu's model (2017, sections 3 and 4): anneal the hole's pixels under the potential of the image's statistics.

Each hole pixel takes its color from one of several layers: flat colors from the neighborhood, as in the paper, and
copies of patches that match the hole's context. The state is an H×W array of labels, which are layer indices. A move
assigns one label to a pixel or to a rectangle.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inpaintkit import gradstat
from inpaintkit.core.canvas import Canvas
from inpaintkit.gradstat import estimate_histograms
from inpaintkit.matching.affine_search import ScanPlan
from inpaintkit.matching.hole_partition import Piece
from inpaintkit.matching.patch_prior import PatchPrior, SearchPlan
from inpaintkit.solvers.anneal.simanneal_adapter import CoolingSchedule, TraceCallback, draw_seed, run_annealing
from inpaintkit.solvers.options import DEFAULT_FEATURES

THOROUGH_SEARCH_PLAN = SearchPlan(
    scans=(
        ScanPlan(
            rotation_count=2,
            stride=1,
            probe_count=144,
            anchors_per_axis=3,
            matches_per_anchor=24,
            refinement_pixel_count=64,
        ),
        ScanPlan(
            rotation_count=12,
            stride=2,
            probe_count=144,
            anchors_per_axis=3,
            matches_per_anchor=24,
            refinement_pixel_count=64,
        ),
    ),
    radius_per_thickness=16,
    max_band_pixel_count=512,
    vote_count=32,
)

VOTE_MODE_LAYER_COUNT = 2
MAX_PATCH_LAYER_COUNT = 16
MAX_SAMPLED_COLOR_COUNT = 32
MIN_COMMON_COLOR_FRACTION = 0.02  # Of the pixels in the neighborhood.

MAX_RECTANGLE_SIZE = 8  # In pixels.
NEIGHBOR_LABEL_PROBABILITY = 0.5  # That a patch move takes the label of an adjacent pixel.
PROPOSAL_BATCH_SIZE = 1024

# The schedule that refines the patch vote with patch moves.
REFINEMENT_STEPS_PER_PIXEL = 12
MIN_REFINEMENT_STEP_COUNT = 1000
MAX_REFINEMENT_STEP_COUNT = 100_000
REFINEMENT_T_MAX = 3.0
# The schedule for any other initial state or kind of move.
FULL_SEARCH_STEPS_PER_PIXEL = 400
MAX_FULL_SEARCH_STEP_COUNT = 1_000_000
FULL_SEARCH_T_MAX = 12.0
T_MIN = 0.5


@dataclass(frozen=True)
class PixelSettings:
    """The options of the pixel model, with their defaults. Each field has the name of its option."""

    features: tuple[str, ...] = DEFAULT_FEATURES
    potential: str = "log"
    gradient: str = "cell"
    zero_angle: str = "apart"
    boundary_weight: float | None = 1  # None means the area of the hole.
    init: str = "vote"
    moves: str = "patch"
    colours: str = "rim"
    schedule: str = "exponential"
    steps: int | None = None
    t_max: float | None = None
    t_min: float | None = None

    @classmethod
    def from_options(cls, preset: str | None = None, **options: Any) -> "PixelSettings":
        """Return the settings of `preset`, or else the defaults, overridden by the `options` that are not None."""
        overrides = {name: value for name, value in options.items() if value is not None}
        return replace(PAPER_SETTINGS if preset else cls(), **overrides)


PAPER_SETTINGS = PixelSettings(
    features=("magnitude", "angle"),
    potential="raw",
    gradient="central",
    zero_angle="zero",
    boundary_weight=None,
    init="random",
    moves="pixel",
    colours="wide",
    schedule="log",
    t_max=10_000,
)


class PixelModel:
    """An `AnnealingModel` whose moves relabel hole pixels. `field` defines the state and the energy.

    A move relabels a rectangle if `use_patch_moves`, and else a single pixel.
    """

    def __init__(
        self, field: gradstat.Field | gradstat.Mismatch, rng: np.random.Generator, use_patch_moves: bool
    ) -> None:
        self._field = field
        self._proposals = _generate_proposals(field.hole, len(field.layers), rng, use_patch_moves)

    def energy(self, state: np.ndarray) -> float:
        """Return the energy of `state`."""
        return self._field.compute_energy(state)

    def move(self, state: np.ndarray) -> float:
        """Apply the next random proposal to `state` in place, and return the change in energy."""
        return self._field.apply_move(state, next(self._proposals))


def estimate_potential(canvas: Canvas, settings: PixelSettings) -> gradstat.Potential:
    """Return the potential that the histograms of the known pixels of `canvas` define."""
    use_central_differences = settings.gradient == "central"
    use_raw_frequencies = settings.potential == "raw"
    is_flat_angle_zero = settings.zero_angle == "zero"
    histograms = estimate_histograms(canvas, use_central_differences, settings.features)
    return gradstat.Potential.from_histograms(
        histograms, use_central_differences, settings.features, use_raw_frequencies, is_flat_angle_zero
    )


def fill_with_pixel_model(
    piece: Piece,
    potential: gradstat.Potential,
    settings: PixelSettings,
    rng: np.random.Generator,
    trace: TraceCallback | None = None,
) -> np.ndarray:
    """Return the C×H×W values of `piece.crop`, with its hole filled by annealing under `potential`."""
    prior = PatchPrior(piece, THOROUGH_SEARCH_PLAN, rng)
    hole = piece.crop.hole
    hole_area = int(hole.sum())

    flat_colors = _select_flat_colors(prior, settings, rng)
    flat_layers = np.broadcast_to(flat_colors.T, (hole_area, *flat_colors.T.shape))
    layer_colors = np.concatenate([flat_layers, *_generate_nonflat_layers(prior, settings)], axis=2)
    unary_costs = prior.compute_unary_costs(layer_colors) if "patch" in settings.features else None
    boundary_weight = hole_area if settings.boundary_weight is None else settings.boundary_weight
    field = gradstat.Field(
        potential, prior.build_layers(layer_colors), piece.crop.known, hole, unary_costs, boundary_weight
    )

    initial_labels = np.zeros(hole.shape, np.uint8)
    if settings.init == "random":
        initial_labels[hole] = rng.integers(len(flat_colors), size=hole_area)
    else:
        initial_labels[hole] = len(flat_colors)  # The first layer that is not flat.
    model = PixelModel(field, rng, use_patch_moves=settings.moves == "patch")
    best_labels, _ = run_annealing(model, initial_labels, _create_schedule(settings, hole_area), draw_seed(rng), trace)
    return field.compose_image(best_labels)


def _create_schedule(settings: PixelSettings, hole_area: int) -> CoolingSchedule:
    """Return the default schedule for a hole of `hole_area` pixels, with the overrides in `settings`."""
    if settings.init == "vote" and settings.moves == "patch":
        step_count = max(REFINEMENT_STEPS_PER_PIXEL * hole_area, MIN_REFINEMENT_STEP_COUNT)
        step_count = min(step_count, MAX_REFINEMENT_STEP_COUNT)
        t_max = REFINEMENT_T_MAX
    else:
        step_count = min(FULL_SEARCH_STEPS_PER_PIXEL * hole_area, MAX_FULL_SEARCH_STEP_COUNT)
        t_max = FULL_SEARCH_T_MAX
    default_schedule = CoolingSchedule(step_count, t_max, T_MIN, is_logarithmic=settings.schedule == "log")
    return default_schedule.with_overrides(settings.steps, settings.t_max, settings.t_min)


def _generate_proposals(
    hole: np.ndarray, layer_count: int, rng: np.random.Generator, use_patch_moves: bool
) -> Iterator[np.ndarray]:
    """Yield random moves indefinitely, each as the array (top, left, bottom, right, label).

    Each rectangle contains a pixel of the H×W `hole`. A negative label -1 - i means the current label of the pixel at
    flat index i. Moves are drawn in batches, because a single draw takes longer than an annealing step.
    """
    hole_pixels = np.argwhere(hole)
    while True:
        pixels = hole_pixels[rng.integers(len(hole_pixels), size=PROPOSAL_BATCH_SIZE)]
        labels = rng.integers(layer_count, size=PROPOSAL_BATCH_SIZE)
        if use_patch_moves:
            sizes = ((MAX_RECTANGLE_SIZE + 1) ** rng.random(pixels.shape)).astype(int)  # Log-uniform.
            neighbors = pixels + rng.integers(-1, 2, pixels.shape)
            neighbor_indices = np.ravel_multi_index(neighbors.T, hole.shape, mode="clip")
            copies_neighbor = rng.random(PROPOSAL_BATCH_SIZE) < NEIGHBOR_LABEL_PROBABILITY
            labels = np.where(copies_neighbor & hole.ravel()[neighbor_indices], -1 - neighbor_indices, labels)
        else:
            sizes = np.ones_like(pixels)
        top_left = pixels - rng.integers(sizes)
        bottom_right = np.minimum(top_left + sizes, hole.shape)
        yield from np.ascontiguousarray(np.column_stack([top_left.clip(0), bottom_right, labels]))


def _select_flat_colors(prior: PatchPrior, settings: PixelSettings, rng: np.random.Generator) -> np.ndarray:
    """Return K×C distinct colors of the hole's neighborhood.

    Patch moves need only the common colors. Pixel moves and a random initial state rely on flat colors, and get a
    sample that is weighted by frequency.
    """
    colors, counts = np.unique(prior.get_neighborhood_colors(settings.colours == "wide"), axis=0, return_counts=True)
    frequencies = counts / counts.sum()
    if settings.moves == "patch" and settings.init != "random":
        return colors[frequencies >= MIN_COMMON_COLOR_FRACTION]
    sample_size = min(MAX_SAMPLED_COLOR_COUNT, len(colors))
    return colors[rng.choice(len(colors), sample_size, replace=False, p=frequencies)]


def _generate_nonflat_layers(prior: PatchPrior, settings: PixelSettings) -> Iterator[np.ndarray]:
    """Yield groups of L layers, as N×C×L colors of the N hole pixels. The layer of the initial fill comes first."""
    if settings.init == "smooth":
        yield prior.smooth_fill[prior.crop.hole][..., None]
    if settings.init == "vote" or settings.moves == "patch":
        yield prior.votes.find_modes(VOTE_MODE_LAYER_COUNT)
    if settings.moves == "patch":
        yield prior.sample_best_matches(MAX_PATCH_LAYER_COUNT)
