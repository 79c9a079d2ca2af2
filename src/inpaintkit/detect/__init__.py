"""Detection of damage in an image that has no mask.

The command line imports this module to build its options, so numpy is imported only inside functions.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from inpaintkit.core.option import Option
from inpaintkit.errors import OptionError
from inpaintkit.solvers.options import JOBS

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from inpaintkit.core.raster import Raster

KIND = Option(
    "kind", "word", "dust", "Find this kind of damage.", ("dust", "scratches", "cracks", "spots", "hot-pixels")
)
SENSITIVITY = Option("sensitivity", float, 0.5, "Higher finds more.", min_value=0, max_value=1)
MARKS = Option("marks", "word", "auto", "Whether the damage is light or dark.", ("auto", "light", "dark", "both"))

# A defect's polarity is the sign of its contrast with the background.
LIGHT_POLARITY = 1
DARK_POLARITY = -1
POLARITIES_BY_MARKS = {
    "auto": (),  # Each detector chooses.
    "light": (LIGHT_POLARITY,),
    "dark": (DARK_POLARITY,),
    "both": (LIGHT_POLARITY, DARK_POLARITY),
}


def find(
    image: "ArrayLike",
    kind: str,
    sensitivity: float = 0.5,
    *,
    marks: str = "auto",
    alpha: bool = False,
    nodata: float | None = None,
    jobs: int | None = None,
) -> "np.ndarray":
    """Detect one kind of damage in an image, and return its mask.

    Parameters
    ----------
    image : array_like, shape (H, W) or (H, W, C)
        The damaged image, of any bool, integer or float dtype. It is not modified.
    kind : {"dust", "scratches", "cracks", "spots", "hot-pixels"}
        The damage to detect: specks; scratches, hairs and creases; the hairline cracks of old paint; the soft
        shadows of dust on a camera's sensor; or isolated values that are far too bright.
    sensitivity : float, default 0.5
        From 0, which detects only unmistakable damage, to 1, which also marks some real detail.
    marks : {"auto", "light", "dark", "both"}, default "auto"
        Whether the damage is lighter or darker than its background. "auto" means dark for "spots" and light for
        "hot-pixels". For the other kinds it selects whichever is more frequent in `image`, or both if they are
        about equally frequent, and it excludes the lines of a flat drawing.
    alpha : bool, default False
        Whether the last channel of `image` is opacity. Pixels that are not opaque are never marked.
    nodata : float, optional
        The value that denotes missing data. Pixels with this value or with NaN are never marked.
    jobs : int, optional
        The number of threads. The default is the number of available CPUs. The result does not depend on it.

    Returns
    -------
    mask : ndarray of bool, shape (H, W) or (H, W, C)
        True where `image` is damaged. The shape is (H, W, C) only for "hot-pixels" in an image with several
        channels, because that detector marks single values. `inpaintkit.fill` accepts both shapes.

    Raises
    ------
    InputError
        If `image` is empty, has no known pixel, or has an unsupported shape or dtype.
    OptionError
        If `kind`, `sensitivity`, `marks` or `jobs` has an invalid value.

    See Also
    --------
    inpaintkit.fill : Fill the detected pixels.

    Examples
    --------
    >>> import numpy as np
    >>> from inpaintkit import detect
    >>> image = np.random.default_rng(0).integers(100, 110, (64, 64), dtype=np.uint8)
    >>> image[20, 30] = 255
    >>> mask = detect.find(image, "hot-pixels")
    >>> np.argwhere(mask).tolist()
    [[20, 30]]
    """
    from inpaintkit.core.array_conversion import Axes, convert_image_array, validate_array

    if kind is None:
        raise OptionError(f"kind must be one of {', '.join(KIND.choices)}, not None")
    pixels = validate_array(image, "image")
    (raster,) = convert_image_array(pixels, Axes.from_array(pixels, None), alpha, nodata)
    return find_in_raster(raster, [kind], sensitivity, marks, jobs)


def find_in_raster(
    raster: "Raster", kinds: Sequence[str], sensitivity: float, marks: str, jobs: int | None
) -> "np.ndarray":
    """Return the union of the masks of all `kinds` of damage in `raster`. The other parameters are those of `find`.

    The mask is H×W, or H×W×C if `kinds` includes "hot-pixels" and `raster` has several channels.
    """
    import numpy as np

    from inpaintkit.core.tiling import get_row_strips
    from inpaintkit.detect.defect_segmentation import segment_defects
    from inpaintkit.detect.hot_pixels import find_hot_pixels
    from inpaintkit.detect.input_pyramid import DetectorInput
    from inpaintkit.detect.sensor_spots import find_sensor_spots
    from inpaintkit.runtime.threads import get_cpu_count

    kinds = [KIND.validate_value(kind) for kind in kinds]
    sensitivity = SENSITIVITY.validate_value(sensitivity)
    polarities = POLARITIES_BY_MARKS[MARKS.validate_value(marks)]
    image = DetectorInput(raster, JOBS.validate_value(jobs) or get_cpu_count())

    mask = segment_defects(image, kinds, sensitivity, polarities)
    if "spots" in kinds:
        mask |= find_sensor_spots(image, sensitivity, polarities or [DARK_POLARITY])
    mask = mask[..., None]
    if "hot-pixels" in kinds:
        hot_pixel_mask = find_hot_pixels(image, sensitivity, polarities or [LIGHT_POLARITY])
        mask = np.logical_or(hot_pixel_mask, mask, out=hot_pixel_mask)
    for strip in get_row_strips(image.shape):
        mask[strip.slices][~image.get_known_mask(strip)] = False
    return mask[..., 0] if mask.shape[2] == 1 else mask
