"""The baselines: public inpainting tools, and the script that a user would write around them.

    python benchmarks/rivals.py TOOL IMAGE MASK OUTPUT [IMAGE MASK OUTPUT ...]

Each library is imported only when it is used, so that a tool's time includes no other tool's start-up.
"""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

OPENCV_RADIUS_PIXELS = 3

# Takes an H×W×3 RGB image and an H×W bool mask, and returns the filled image.
FillFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Baseline(NamedTuple):
    """A tool to compare with."""

    requirement: str  # The name of the module or executable that must be installed.
    fill_function: FillFunction


def fill_with_opencv(flag_name: str, image: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Fill with `cv2.inpaint` and the algorithm `flag_name`."""
    import cv2

    flag = getattr(cv2, flag_name)
    mask = hole.view(np.uint8)
    if image.dtype == np.uint8:
        return cv2.inpaint(image, mask, OPENCV_RADIUS_PIXELS, flag)
    # For other dtypes, OpenCV accepts one channel only.
    return cv2.merge([cv2.inpaint(plane, mask, OPENCV_RADIUS_PIXELS, flag) for plane in cv2.split(image)])


def fill_with_xphoto(flag_name: str, color_space: str, image: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Fill with `cv2.xphoto.inpaint` and the algorithm `flag_name`, in `color_space`."""
    import cv2

    converted = cv2.cvtColor(image, getattr(cv2, f"COLOR_RGB2{color_space}"))
    filled = np.zeros_like(converted)
    cv2.xphoto.inpaint(converted, ~hole * np.uint8(255), filled, getattr(cv2.xphoto, flag_name))
    return cv2.cvtColor(filled, getattr(cv2, f"COLOR_{color_space}2RGB"))


def fill_with_biharmonic(image: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Fill with scikit-image's biharmonic inpainting, and convert an integer image back to its dtype."""
    from skimage.restoration import inpaint_biharmonic

    filled = inpaint_biharmonic(image, hole, channel_axis=2)
    return filled if image.dtype.kind == "f" else np.rint(filled * np.iinfo(image.dtype).max).astype(image.dtype)


def fill_with_pypatchmatch(image: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Fill with PyPatchMatch."""
    import patchmatch

    return patchmatch.inpaint(image, hole.view(np.uint8), patch_size=3)


def fill_with_resynthesizer(image: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Fill with Resynthesizer."""
    from PIL import Image
    from resynthesizer import resynthesize

    return np.array(resynthesize(Image.fromarray(image), Image.fromarray(hole)))


def fill_with_gmic(gmic_command: str, image: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Fill with `gmic_command` of the G'MIC executable, through temporary files."""
    import cv2

    with tempfile.TemporaryDirectory() as directory:
        cv2.imwrite(f"{directory}/image.ppm", image)
        cv2.imwrite(f"{directory}/mask.pgm", hole * np.uint8(255))
        command_line = f"gmic image.ppm mask.pgm {gmic_command}[0] [1] keep[0] round cut 0,255 output filled.ppm"
        subprocess.run(command_line.split(), cwd=directory, check=True, capture_output=True)
        return cv2.imread(f"{directory}/filled.ppm")


BASELINES = {
    "telea": Baseline("cv2", partial(fill_with_opencv, "INPAINT_TELEA")),
    "navier-stokes": Baseline("cv2", partial(fill_with_opencv, "INPAINT_NS")),
    "fsr-fast": Baseline("cv2", partial(fill_with_xphoto, "INPAINT_FSR_FAST", "BGR")),
    "shiftmap": Baseline("cv2", partial(fill_with_xphoto, "INPAINT_SHIFTMAP", "Lab")),
    "biharmonic": Baseline("skimage", fill_with_biharmonic),
    "pypatchmatch": Baseline("patchmatch", fill_with_pypatchmatch),
    "resynthesizer": Baseline("resynthesizer", fill_with_resynthesizer),
    "gmic-pde": Baseline("gmic", partial(fill_with_gmic, "inpaint_pde")),
    "gmic-patch": Baseline("gmic", partial(fill_with_gmic, "inpaint_matchpatch")),
}


def list_installed_baselines() -> list[str]:
    """Return the names of the `BASELINES` whose requirement is installed."""
    return [
        name
        for name, baseline in BASELINES.items()
        if shutil.which(baseline.requirement) or importlib.util.find_spec(baseline.requirement)
    ]


def get_fill_function(tool: str) -> FillFunction:
    """Return the fill function of `tool`, which names a baseline or else a method of inpaintkit."""
    if tool in BASELINES:
        return BASELINES[tool].fill_function
    import inpaintkit

    return partial(inpaintkit.fill, method=tool)


def main(tool: str, *paths: str) -> None:
    """Fill with `tool` for each triple of image, mask and output in `paths`."""
    import cv2

    fill_image = get_fill_function(tool)
    for image_path, mask_path, output_path in zip(paths[::3], paths[1::3], paths[2::3], strict=True):
        image = cv2.imread(image_path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
        filled = fill_image(image, cv2.imread(mask_path, cv2.IMREAD_GRAYSCALE) > 0)
        cv2.imwrite(output_path, cv2.cvtColor(filled, cv2.COLOR_RGB2BGR))


if __name__ == "__main__":
    main(*sys.argv[1:])
