"""Give each hole pixel a few candidate colors from matching patches, and choose among them by belief propagation."""

from inpaintkit import gradstat
from inpaintkit.core.box import Box
from inpaintkit.core.canvas import Canvas
from inpaintkit.core.regions import Region
from inpaintkit.gradstat import estimate_histograms
from inpaintkit.gradstat.energy_terms import STENCIL_RADIUS
from inpaintkit.matching.affine_search import ScanPlan
from inpaintkit.matching.hole_partition import find_fillable_holes, read_piece, split_hole
from inpaintkit.matching.patch_prior import PatchPrior, SearchPlan
from inpaintkit.solvers.bp.min_sum import minimize_energy
from inpaintkit.solvers.options import DEFAULT_FEATURES
from inpaintkit.solvers.task import Task

FAST_SEARCH_PLAN = SearchPlan(
    scans=(
        ScanPlan(
            rotation_count=4,
            stride=2,
            probe_count=48,
            anchors_per_axis=2,
            matches_per_anchor=12,
            refinement_pixel_count=32,
        ),
    ),
    radius_per_thickness=4,
    max_band_pixel_count=192,
    vote_count=12,
)


def solve(task: Task, *, labels: int, sweeps: int, features: tuple[str, ...] | None, reference: Canvas | None) -> None:
    """Fill `task.hole` by `sweeps` iterations of belief propagation, with `labels` candidate colors for each pixel.

    The potential consists of `features`. It is learned from `reference`, or else from `task.canvas`.
    """
    components = find_fillable_holes(task.hole, "bp")
    features = DEFAULT_FEATURES if features is None else features
    use_central_differences = False  # They would extend beyond the 2×2 cells of the graph.
    histograms = estimate_histograms(reference or task.canvas, use_central_differences, features)
    potential = gradstat.Potential.from_histograms(histograms, use_central_differences, features)

    def solve_region(region: Region) -> None:
        piece = read_piece(task.canvas, region, reference, FAST_SEARCH_PLAN.radius_per_thickness)
        prior = PatchPrior(piece, FAST_SEARCH_PLAN, task.create_rng(region.box))
        crop = piece.crop
        candidate_colors = prior.votes.find_modes(labels)
        # No energy term outside this window depends on the hole.
        window = Box.from_mask(crop.hole).expand(STENCIL_RADIUS, crop.hole.shape).slices
        unary_costs = prior.compute_unary_costs(candidate_colors)[:, *window] if "patch" in features else None
        layers = prior.build_layers(candidate_colors)[:, *window]
        field = gradstat.Field(potential, layers, crop.known[window], crop.hole[window], unary_costs)
        crop.values[:, *window] = field.compose_image(minimize_energy(field, sweeps))
        task.canvas.write(crop, crop.values)
        task.progress.advance(int(region.hole.sum()))

    task.solve_regions(solve_region, [region for component in components for region in split_hole(component)])
