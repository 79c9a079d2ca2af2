"""The registry of methods. It imports neither numpy nor a solver, so that the command line starts quickly."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from inpaintkit.core.option import Option
from inpaintkit.errors import OptionError
from inpaintkit.solvers import anneal, bp, patch, vb
from inpaintkit.solvers.hole_sizes import MAX_CONTEXT_MARGIN
from inpaintkit.solvers.options import WRAP

if TYPE_CHECKING:
    from inpaintkit.solvers.task import SolverReport, Task

BACKGROUND_METHOD = "background"  # In reports, the name of auto's fill with a plain background.

FILE_OPTION_KINDS = ("image", "mask", "trace")  # A path on the command line; an array or a callback in Python.


@dataclass(frozen=True)
class Method:
    """One value of `--method`."""

    module: str  # The module in this package that defines `solve(task, **options)`.
    summary: str
    options: tuple[Option, ...]
    gives_uncertainty: bool = False
    # How far around a hole it reads, in a measurement or a class map. None means that it may read anywhere.
    context_margin: int | None = None

    @property
    def defaults(self) -> dict[str, Any]:
        """The default value of each option."""
        return {option.name: option.default for option in self.options}

    @property
    def solve(self) -> Callable[..., "SolverReport | None"]:
        """The solver, imported on first use."""
        return importlib.import_module(f"{__name__}.{self.module}").solve

    def select_options(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of `values` that are options of this method."""
        return {option.name: values[option.name] for option in self.options}


RADIUS = Option("radius", int, 3, "How far from a pixel its neighbors may be.", min_value=1, max_value=64)

BASE_METHODS = {
    "anneal": Method("anneal.solver", "gaps in drawings, from their global statistics", anneal.OPTIONS),
    "bp": Method("bp.solver", "belief propagation on the same statistics", bp.OPTIONS),
    "vb": Method(
        "vb.solver",
        "scratches, dust, text and lost pixels",
        vb.OPTIONS,
        gives_uncertainty=True,
        context_margin=MAX_CONTEXT_MARGIN,
    ),
    "krige": Method(
        "krige.solver", "measurements and classes", (), gives_uncertainty=True, context_margin=MAX_CONTEXT_MARGIN
    ),
    "patch": Method("patch.solver", "whole objects, by copying texture", patch.OPTIONS),
    "fmm": Method("fmm", "fast marching: the quickest, and smooth", (RADIUS,), context_margin=MAX_CONTEXT_MARGIN),
}
_SOLVER_OPTIONS = {option.name: option for method in BASE_METHODS.values() for option in method.options}
COMMON_OPTIONS = (WRAP,)  # Every method accepts these, and the engine implements them.
OPTIONS = _SOLVER_OPTIONS | {option.name: option for option in COMMON_OPTIONS}
METHODS = {
    "auto": Method(
        "auto",
        "the best method for each hole",
        tuple(_SOLVER_OPTIONS.values()),
        gives_uncertainty=True,
        context_margin=MAX_CONTEXT_MARGIN,
    ),
    **BASE_METHODS,
}


def validate_method_options(method: str, given: Mapping[str, Any], uncertainty: bool = False) -> dict[str, Any]:
    """Return the value or the default of each numeric and choice option of `method`, or raise `OptionError`."""
    if method not in METHODS:
        raise OptionError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if uncertainty and not METHODS[method].gives_uncertainty:
        alternatives = " or ".join(name for name, other in METHODS.items() if other.gives_uncertainty)
        raise OptionError(f"method {method} gives no uncertainty; use {alternatives}")
    if uncertainty and given.get("guide") is not None:
        raise OptionError("a fill that follows a guide has no uncertainty; leave out one of the two")
    accepted = {option.name: option for option in METHODS[method].options + COMMON_OPTIONS}
    if unknown_names := sorted(given.keys() - accepted.keys()):
        name = unknown_names[0]
        owners = [owner for owner, other in BASE_METHODS.items() if name in other.defaults]
        remedy = f"it belongs to {' and '.join(owners)}" if owners else f"it has {', '.join(accepted)}"
        raise OptionError(f"method {method} has no option {name}; {remedy}")
    return {
        name: option.validate_value(given.get(name))
        for name, option in accepted.items()
        if option.kind not in FILE_OPTION_KINDS
    }


def fill_without_grain(task: "Task") -> None:
    """Fill `task` with the default method and no grain. This is the engine's `Task.fill_initial_estimate`."""
    METHODS["auto"].solve(task, **METHODS["auto"].defaults | {"grain": 0})
