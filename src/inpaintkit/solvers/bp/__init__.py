"""Max-product belief propagation on the potential that `anneal` uses (Hsu, section 6; Weiss and Freeman 2001)."""

from inpaintkit.core.option import Option
from inpaintkit.solvers.options import FEATURES, REFERENCE

OPTIONS = (
    Option("labels", int, 2, "The number of candidate colors for each pixel.", min_value=2, max_value=3),
    Option(
        "sweeps", int, 3, "Iterations of message passing, each in all four directions.", min_value=1, max_value=1000
    ),
    FEATURES,
    REFERENCE,
)
