"""Coarse-to-fine exemplar inpainting of wide holes (Wexler et al. 2007; Barnes et al. 2009; Newson et al. 2017)."""

from inpaintkit.core.option import Option
from inpaintkit.solvers.options import REFERENCE

OPTIONS = (
    Option(
        "patch_size",
        int,
        7,
        "The width in pixels of the patches that are compared and copied.",
        min_value=3,
        max_value=31,
    ),
    Option("source", "mask", None, "A mask of the only pixels to copy from."),
    REFERENCE,
    Option("guide", "image", None, "A rough image, at any size, of what the holes should show."),
)
