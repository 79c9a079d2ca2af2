"""Variational Bayesian regression in windows (Sain, Mittal and Gupta 2015), for thin damage."""

from inpaintkit.core.option import Option

MIN_HYPERPARAMETER = 1e-6
MAX_HYPERPARAMETER = 1e6


def _create_hyperparameter_option(name: str, help_text: str) -> Option:
    return Option(name, float, None, help_text, min_value=MIN_HYPERPARAMETER, max_value=MAX_HYPERPARAMETER)


OPTIONS = (
    Option(
        "basis", "word", "similar", "Regress on similar windows nearby, or the paper's plane.", ("similar", "plane")
    ),
    Option(
        "prior",
        "word",
        "gamma",
        "One precision for all weights, one per weight, or heavy-tailed noise.",
        ("gamma", "ard", "student"),
    ),
    Option("quality", "word", "normal", "Trades time for accuracy.", ("fast", "normal", "best")),
    Option("window", int, None, "The window size, in pixels. Default: 10 to 16.", min_value=4, max_value=32),
    Option(
        "grain",
        float,
        None,
        "How much texture to give a picture's fill. Default: 1; with vb, 0.",
        min_value=0,
        max_value=1,
    ),
    _create_hyperparameter_option("a0", "Shape of the Gamma prior on the weights' precision."),
    _create_hyperparameter_option("b0", "Rate of the Gamma prior on the weights' precision."),
    _create_hyperparameter_option("c0", "Shape of the Gamma prior on the noise's precision."),
    _create_hyperparameter_option("d0", "Rate of the Gamma prior on the noise's precision."),
)
