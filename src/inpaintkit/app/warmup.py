"""Run every kernel once on small synthetic images, so that its machine code is cached."""

from collections.abc import Callable
from functools import partial

import numpy as np

from inpaintkit import detect, repair
from inpaintkit.core.raster import Raster
from inpaintkit.detect.temporal_dirt import find_dirt
from inpaintkit.runtime.jit import initialize_numba
from inpaintkit.solvers import METHODS
from inpaintkit.stats.metrics import compute_ssim
from inpaintkit.stats.report import describe

IMAGE_SIZE = 64
DISK_RADIUS = 18
HOLE_CENTER = 20  # The row and the column. The edge of the disk passes through the hole.
SMALL_HOLE_RADIUS = 4
LARGE_HOLE_RADIUS = 9
NOISE_MEAN = 0.25
NOISE_SIGMA = 0.02


def create_warmup_tasks() -> dict[str, Callable[[], object]]:
    """Return functions that together call every kernel, by the name that `inpaint warmup` prints for each."""
    y, x = np.indices((IMAGE_SIZE, IMAGE_SIZE))
    hole_center_distance = np.maximum(abs(y - HOLE_CENTER), abs(x - HOLE_CENTER))
    hole = hole_center_distance <= SMALL_HOLE_RADIUS
    large_hole = hole_center_distance <= LARGE_HOLE_RADIUS

    image_center = IMAGE_SIZE // 2
    disk = np.clip(DISK_RADIUS - np.hypot(y - image_center, x - image_center), 0, 1)
    drawing = np.dstack([disk] * 3)
    photo = drawing / 2 + np.random.default_rng(0).normal(NOISE_MEAN, NOISE_SIGMA, drawing.shape)
    damaged_photo = np.where(hole[..., None], 1, photo)
    return {
        "numba": initialize_numba,
        **{method: partial(repair, photo, hole, method=method) for method in METHODS},
        "measurement": partial(repair, photo[..., 0], hole, uncertainty=True),
        "summit": partial(repair, -hole_center_distance, hole, method="fmm", content="measurement"),
        "labels": partial(repair, drawing.round(), hole, method="fmm"),
        "structure": partial(repair, photo, large_hole, method="patch"),
        "uncertainty": partial(repair, photo, hole, uncertainty=True),
        "pixels": partial(repair, photo, hole, method="anneal", model="pixel"),
        "contours": partial(repair, drawing, hole, method="anneal", model="contour"),
        "frames": partial(repair, np.array([photo, photo]), np.array([hole, hole[::-1]]), axes="TYXC"),
        "dirt": partial(find_dirt, Raster(damaged_photo), [Raster(photo)] * 2, hole, 0.5, "auto"),
        "stats": partial(describe, disk.astype(np.float32), ~hole, ("contour",)),
        "score": partial(compute_ssim, drawing, photo),
        **{kind: partial(detect.find, damaged_photo, kind) for kind in detect.KIND.choices},
    }
