"""Simulated annealing on the image's global statistics (Hsu 2017, after Levin, Zomet and Weiss 2003)."""

from collections.abc import Mapping
from typing import Any

from inpaintkit.core.option import Option
from inpaintkit.errors import OptionError
from inpaintkit.solvers.options import FEATURES, REFERENCE

# Giving any of these chooses the pixel model, though the texture model has features too.
# Their defaults are in pixel_model.PixelSettings, since `preset` changes them.
PIXEL_OPTIONS = (
    Option("preset", "word", None, "All of the paper's own choices at once. Other options override it.", ("paper",)),
    FEATURES,
    Option("potential", "word", None, "Score by log frequency (default), or by frequency (paper).", ("log", "raw")),
    Option("gradient", "word", None, "Of 2×2 cells (default), or central differences (paper).", ("cell", "central")),
    Option("zero_angle", "word", None, "Where a gradient is zero: a class apart (default), or 0.", ("apart", "zero")),
    Option(
        "boundary_weight",
        float,
        None,
        "Of magnitudes on the boundary. Default: 1; paper: the hole's area.",
        min_value=0,
    ),
    Option("init", "word", None, "The starting fill. Default: the patches' vote.", ("vote", "smooth", "random")),
    Option("moves", "word", None, "Copy patches (default), or recolor single pixels (paper).", ("patch", "pixel")),
    Option(
        "colours",
        "word",
        None,
        "Sample them from the hole's boundary (default), or 3× the hole (paper).",
        ("rim", "wide"),
    ),
    Option("schedule", "word", None, "Cool exponentially (default), or as C/log n (paper).", ("exponential", "log")),
)

OPTIONS = (
    Option("model", "word", None, "What is annealed. Default: chosen for each hole.", ("contour", "texture", "pixel")),
    Option("steps", int, None, "Annealing steps for each hole. Default: from its size.", min_value=1),
    Option("t_max", float, None, "The starting temperature. Default: from the model.", min_value=1e-9),
    Option("t_min", float, None, "The final temperature. Default: from the model.", min_value=1e-9),
    Option("trace", "trace", None, "Record step, temperature, energy and acceptance."),
    REFERENCE,
    *PIXEL_OPTIONS,
)


def select_model(options: Mapping[str, Any]) -> str | None:
    """Return the model that `options` name or imply, if any, or raise `OptionError` if they are contradictory."""
    model = options["model"]
    t_max = options["t_max"]
    t_min = options["t_min"]
    if t_max and t_min and t_min > t_max:
        raise OptionError(f"t_min ({t_min:g}) must not be above t_max ({t_max:g})")
    pixel_option_names = [option.name for option in PIXEL_OPTIONS if options[option.name] is not None]
    if model == "texture":
        if options["reference"] is not None or "patch" in (options["features"] or ()):
            raise OptionError("model texture takes no reference and has no feature patch; use model pixel")
        pixel_option_names = [name for name in pixel_option_names if name != "features"]
    if pixel_option_names and model in ("contour", "texture"):
        raise OptionError(f"{pixel_option_names[0]} is an option of the pixel model; leave it out, or use model pixel")
    return "pixel" if pixel_option_names else model
