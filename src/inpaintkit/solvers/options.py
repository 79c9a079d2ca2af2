"""Options that several methods share."""

from inpaintkit.core.option import Option

SEED = Option("seed", int, 0, "Seed of the random number generator. The same seed gives the same fill.", min_value=0)
JOBS = Option("jobs", int, None, "Number of CPU cores to use.", min_value=1)
CONTENT = Option(
    "content",
    "word",
    "auto",
    "What the values represent: picture gets a visually plausible fill, measurement the best estimate, "
    "and classes only values that occur in the image.",
    ("auto", "picture", "measurement", "classes"),
)
WRAP = Option(
    "wrap",
    "word",
    "",
    "The axes along which the image is periodic: x for a 360° panorama, xy for a tile.",
    ("x", "y", "xy"),
)
REFERENCE = Option(
    "reference",
    "image",
    None,
    "A second image to learn statistics or copy patches from, such as an undamaged original.",
)
DEFAULT_FEATURES = ("magnitude", "angle", "patch")
FEATURES = Option(
    "features",
    "words",
    None,
    f"The image statistics that make up the potential. Default: {','.join(DEFAULT_FEATURES)}.",
    ("magnitude", "angle", "intensity", "wavelet", "patch"),
)


PERIOD = Option(
    "period", float, None, "The values are angles that repeat after this much, such as 360.", min_value=1e-9
)
