"""Generate the README's sample files and the figures in docs/images. Needs scikit-image, for its photographs.

python examples/gallery.py [DIRECTORY]      DIRECTORY replaces the repository's root as the destination
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import levin
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data

import inpaintkit
from inpaintkit import detect

PANEL_GAP_PIXELS = 8
JPEG_QUALITY = 90
SCRATCHES = [  # The line width, and the (x, y) vertices.
    (3, [(0, 60), (120, 95), (230, 170), (384, 200)]),
    (4, [(300, 0), (285, 110), (240, 288)]),
    (2, [(40, 0), (90, 150), (180, 288)]),
]
DUST_SPECK_COUNT = 120
DUST_BRIGHTNESS = 250.0
MAST_POLYGON = [(160, 12), (184, 12), (190, 280), (128, 280)]
TERRAIN_SHAPE = (288, 300)
TERRAIN_OCTAVE_SIGMAS = (2, 5, 11, 24)
VIDEO_FRAME_COUNT = 24
PAN_PIXELS_PER_FRAME = 8
DISPLAYED_FRAMES = np.s_[6:22:5]


def create_scratched_photo() -> tuple[np.ndarray, np.ndarray]:
    """Return a photograph (CC0, Stefan van der Walt) with scratches and a caption, and their mask."""
    photo = data.chelsea()[:288, 20:404]
    height, width = photo.shape[:2]
    mask_image = Image.new("1", (width, height))
    draw = ImageDraw.Draw(mask_image)
    for line_width, vertices in SCRATCHES:
        draw.line(vertices, fill=1, width=line_width, joint="curve")
    draw.text((20, 236), "PROOF COPY 0417", fill=1, font=ImageFont.load_default(38))
    hole = np.array(mask_image) > 0
    return np.where(hole[..., None], 255, photo).astype(np.uint8), hole


def create_dusty_scan() -> np.ndarray:
    """Return a photograph (CC0, Rachel Michetti) with blurred, translucent dust."""
    photo = data.coffee()[60:348, 110:494]
    height, width = photo.shape[:2]
    rng = np.random.default_rng(1)
    dust_image = Image.new("L", (width, height))
    draw = ImageDraw.Draw(dust_image)
    for x, y in rng.uniform(0, (width, height), (DUST_SPECK_COUNT, 2)):
        radius = rng.uniform(0.8, 2.5)
        opacity = int(rng.uniform(150, 255))
        draw.circle((x, y), radius, fill=opacity)
    coverage = ndimage.gaussian_filter(np.array(dust_image) / 255, sigma=0.6)[..., None]
    return np.rint(photo + coverage * (DUST_BRIGHTNESS - photo)).astype(np.uint8)


def create_object_removal_input() -> tuple[np.ndarray, np.ndarray]:
    """Return a photograph of a launch pad (public domain, SpaceX), and a mask of one of its masts."""
    photo = data.rocket()[100:, 30:414]
    height, width = photo.shape[:2]
    mask_image = Image.new("1", (width, height))
    ImageDraw.Draw(mask_image).polygon(MAST_POLYGON, fill=1)
    return photo, np.array(mask_image) > 0


def create_terrain() -> tuple[np.ndarray, np.ndarray]:
    """Return the elevations of synthetic hills, which are ridged noise, and a mask of three voids."""
    rng = np.random.default_rng(5)
    elevations = np.zeros(TERRAIN_SHAPE)
    for sigma in TERRAIN_OCTAVE_SIGMAS:
        octave = ndimage.gaussian_filter(rng.normal(size=TERRAIN_SHAPE), sigma)
        elevations -= np.abs(octave) * sigma**2.4
    y, x = np.indices(TERRAIN_SHAPE)
    ellipse = np.hypot(y - 130, (x - 150) / 1.5) < 30
    stripe = abs(y - 0.2 * x - 200) < 4
    disk = np.hypot(y - 50, x - 60) < 14
    return elevations, ellipse | stripe | disk


def render_terrain_panels() -> list[np.ndarray]:
    """Return RGB panels of shaded terrain with voids, of the filled terrain, and of the fill's standard deviation."""
    elevations, hole = create_terrain()
    filled, deviation = inpaintkit.fill_with_uncertainty(elevations, hole)
    diagonal_slope = sum(np.gradient(filled))
    slope_scale = np.std(sum(np.gradient(elevations)))
    hillshade = 150 + 45 * diagonal_slope / slope_scale
    gray_panels = [np.where(hole, 0, hillshade), hillshade, 255 * deviation / deviation.max()]
    return [np.dstack([panel.clip(0, 255).astype(np.uint8)] * 3) for panel in gray_panels]


def render_video_panels() -> list[np.ndarray]:
    """Return a panel for each of a few frames of a pan over a photograph (CC0, Rachel Michetti).

    From top to bottom, a panel has the frame with a logo, the frame filled alone, and the frame filled in the video.
    """
    photo = data.coffee()
    pan_offsets = [PAN_PIXELS_PER_FRAME * index for index in range(VIDEO_FRAME_COUNT)]
    video = np.array([photo[40:280:2, left : left + 400 : 2] for left in pan_offsets])
    hole = np.zeros(video.shape[1:3], bool)
    hole[42:78, 70:130] = True
    video[:, hole] = 255

    damaged_frames = video[DISPLAYED_FRAMES]
    spatial_fills = [inpaintkit.fill(frame, hole) for frame in damaged_frames]
    temporal_fills = inpaintkit.fill(video, hole, axes="TYXC")[DISPLAYED_FRAMES]
    return [join_panels(frames, axis=0) for frames in zip(damaged_frames, spatial_fills, temporal_fills, strict=True)]


def join_panels(panels: Sequence[np.ndarray], axis: int) -> np.ndarray:
    """Concatenate the H×W×3 uint8 `panels` along `axis`, with white gaps between them."""
    gap_shape = list(panels[0].shape)
    gap_shape[axis] = PANEL_GAP_PIXELS
    gap = np.full(gap_shape, 255, np.uint8)
    arrays = [panels[0]]
    for panel in panels[1:]:
        arrays += [gap, panel]
    return np.concatenate(arrays, axis=axis)


def save_panels(path: Path, *panels: np.ndarray) -> None:
    """Write the H×W×3 uint8 `panels` to `path`, from left to right."""
    Image.fromarray(join_panels(panels, axis=1)).save(path, quality=JPEG_QUALITY)


def main(root_directory: Path) -> None:
    """Write the files to examples/ and docs/images/ under `root_directory`."""
    example_directory = root_directory / "examples"
    figure_directory = root_directory / "docs" / "images"
    example_directory.mkdir(parents=True, exist_ok=True)
    figure_directory.mkdir(parents=True, exist_ok=True)

    damaged, hole = create_scratched_photo()
    save_panels(example_directory / "cat.png", damaged)
    Image.fromarray(hole).save(example_directory / "cat-mask.png")
    save_panels(figure_directory / "before-after.jpg", damaged, inpaintkit.fill(damaged, hole))

    filled, deviation = inpaintkit.fill_with_uncertainty(damaged, hole)
    relative_deviation = np.minimum(deviation / np.percentile(deviation[hole], 99), 1)
    save_panels(figure_directory / "uncertainty.jpg", filled, np.uint8(255 * relative_deviation))

    scan = create_dusty_scan()
    save_panels(figure_directory / "scan.jpg", scan, inpaintkit.fill(scan, detect.find(scan, "dust")))

    photo, object_mask = create_object_removal_input()
    save_panels(figure_directory / "object.jpg", photo, inpaintkit.fill(photo, object_mask))

    save_panels(figure_directory / "void.jpg", *render_terrain_panels())
    save_panels(figure_directory / "video.jpg", *render_video_panels())
    levin.render_contact_sheet().save(figure_directory / "levin.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1])
