"""The openly licensed images and fonts that training uses. docs/finding-damage.md lists their licenses."""

import subprocess
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

# Each table maps the name of a Debian 12 package to glob patterns for the files that are used.
PHOTOGRAPH_PACKAGES = {
    "mate-backgrounds": ["nature/*.jpg", "Elephants.jpg"],
    "lomiri-wallpapers-16.04": [
        "*_by_Aitzol*",
        "*_by_freespace*",
        "Bridge*",
        "Dragonfly*",
        "Wine*",
        "free_*",
        "green*",
        "seeding*",
    ],
    "lomiri-wallpapers-20.04": ["Kleiber*"],
    "palapeli-data": ["collection/*.jpg"],
    "plasma-workspace-wallpapers": [
        f"{name}/contents/images/2560x1600.jpg"
        for name in (
            "BytheWater",
            "ColdRipple",
            "ColorfulCups",
            "DarkestHour",
            "EveningGlow",
            "FallenLeaf",
            "Grey",
            "Kite",
            "OneStandsOut",
            "Path",
            "summer_1am",
        )
    ],
    "scratch": ["Media/Backgrounds/*/*.jpg"],
    "tuxpaint-data": ["templates/*.jpg"],
    "opencv-doc": [
        f"examples/data/{name}.jpg"
        for name in (
            "aero1",
            "aero3",
            "board",
            "building",
            "butterfly",
            "chicky_512",
            "home",
            "leuvenA",
            "squirrel_cls",
            "starry_night",
        )
    ],
}
CUTOUT_PACKAGES = {"tuxpaint-stamps-default": ["*.png"]}
PORTRAIT_PACKAGES = {
    "wesnoth-1.16-data": [
        f"core/images/portraits/{name}/*.png" for name in ("humans", "elves", "dwarves", "dunefolk", "merfolk")
    ]
}
FONT_PACKAGES = {"fonts-dejavu-core": ["*.ttf"], "fonts-dkg-handwriting": ["*.ttf"], "fonts-breip": ["Breip.ttf"]}
# The tests use stereo_motorcycle, so it must stay out of the training data.
SKIMAGE_SAMPLE_NAMES = (
    "astronaut",
    "brick",
    "camera",
    "chelsea",
    "coffee",
    "coins",
    "grass",
    "gravel",
    "page",
    "rocket",
    "text",
)

MAX_IMAGE_SIZE = 2400  # Larger images are downsampled to this, which also hides their JPEG blocks.
MIN_CUTOUT_SIZE = 150
PYRAMID_SCALE_FACTOR = 1.5


def fetch_package_files(source_directory: Path, patterns_by_package: dict[str, list[str]]) -> list[Path]:
    """Return the matching files of each package. Download and unpack the packages that `source_directory` lacks."""
    paths = []
    for package, patterns in patterns_by_package.items():
        package_directory = source_directory / package
        if not package_directory.exists():
            subprocess.run(["apt-get", "download", package], cwd=source_directory, check=True)
            archive_path = next(source_directory.glob(f"{package}_*.deb"))
            subprocess.run(["dpkg-deb", "-x", archive_path, package_directory], check=True)
        paths += sorted({path.resolve() for pattern in patterns for path in package_directory.rglob(pattern)})
    return paths


def build_pyramid(image: Image.Image, min_size: int) -> list[np.ndarray]:
    """Return H×W×C uint8 arrays of `image` at sizes `PYRAMID_SCALE_FACTOR` apart, down to `min_size` pixels."""
    image.thumbnail((MAX_IMAGE_SIZE, MAX_IMAGE_SIZE), Image.Resampling.LANCZOS)
    levels = [np.array(image)]
    while min(image.size) >= PYRAMID_SCALE_FACTOR * min_size:
        size = [round(length / PYRAMID_SCALE_FACTOR) for length in image.size]
        image = image.resize(size, Image.Resampling.LANCZOS)
        levels.append(np.array(image))
    return levels


class SourceAssets:
    """Pyramids of the source images, and the paths of the fonts. Cutouts and portraits are RGBA, and the rest RGB."""

    def __init__(self, source_directory: Path) -> None:
        source_directory.mkdir(parents=True, exist_ok=True)

        photographs = [Image.open(path) for path in fetch_package_files(source_directory, PHOTOGRAPH_PACKAGES)]
        photographs += [Image.fromarray(getattr(skimage.data, name)()) for name in SKIMAGE_SAMPLE_NAMES]
        self.photograph_levels = [
            level for photograph in photographs for level in build_pyramid(photograph.convert("RGB"), min_size=220)
        ]

        cutout_paths = fetch_package_files(source_directory, CUTOUT_PACKAGES)
        cutouts = (Image.open(path).convert("RGBA") for path in cutout_paths)
        self.cutout_pyramids = [
            build_pyramid(cutout, min_size=90) for cutout in cutouts if min(cutout.size) >= MIN_CUTOUT_SIZE
        ]

        portrait_paths = fetch_package_files(source_directory, PORTRAIT_PACKAGES)
        portraits = (Image.open(path).convert("RGBA") for path in portrait_paths)
        self.portrait_pyramids = [build_pyramid(portrait, min_size=200) for portrait in portraits]

        face = Image.fromarray(skimage.data.astronaut()[20:220, 130:330])
        self.face_pyramid = build_pyramid(face, min_size=60)

        self.font_paths = fetch_package_files(source_directory, FONT_PACKAGES)
