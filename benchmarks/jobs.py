"""Time each type of job through Python, one command and a batch, at one size and at ten times that size.

python benchmarks/jobs.py
python benchmarks/jobs.py terrain slices --via command
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from damage import generate_dust_mask, load_images
from measure import Measurement, measure_command
from rasters import generate_disk_mask, generate_terrain

INPAINT_COMMAND = [sys.executable, "-m", "inpaintkit"]
IMAGE_SIZE_PIXELS = 512
BATCH_IMAGE_COUNT = 8
TIMEOUT_SECONDS = 600
INTERFACES = ("python", "command", "batch")
# Times a warm call, in a process that has loaded nothing else.
TIMING_SCRIPT = """
import sys
import time

import numpy as np

import inpaintkit
import inpaintkit.detect

job = dict(np.load(sys.argv[1]))
image = job.pop("image")
hole = job.pop("hole", None)
options = {name: value if value.ndim else value.item() for name, value in job.items()}
for _ in range(2):
    start_time = time.perf_counter()
    inpaintkit.fill(image, inpaintkit.detect.find(image, "dust") if hole is None else hole, **options)
print(time.perf_counter() - start_time)
"""

# The "image", the "hole" unless it is to be detected, and keyword arguments of `inpaintkit.fill`.
Job = dict[str, Any]


def generate_terrain_strip(aspect_ratio: int, seed: int = 0) -> np.ndarray:
    """Return terrain that is `IMAGE_SIZE_PIXELS` high and `aspect_ratio` times as wide."""
    return np.hstack([generate_terrain(IMAGE_SIZE_PIXELS, 100 * seed + index) for index in range(aspect_ratio)])


def generate_void_mask(aspect_ratio: int, voids_per_square: int = 20, seed: int = 0) -> np.ndarray:
    """Return a mask of disks that is `IMAGE_SIZE_PIXELS` high and `aspect_ratio` times as wide."""
    shape = (IMAGE_SIZE_PIXELS, IMAGE_SIZE_PIXELS * aspect_ratio)
    return generate_disk_mask(shape, voids_per_square * aspect_ratio, (3, 20), np.random.default_rng(seed))


def build_photograph_strip(aspect_ratio: int) -> np.ndarray:
    """Return a mosaic of sample photographs that is `IMAGE_SIZE_PIXELS` high and `aspect_ratio` times as wide."""
    tiles = list(load_images(None, IMAGE_SIZE_PIXELS // 2).values())
    rows = [
        np.hstack([tiles[(first_tile + column) % len(tiles)] for column in range(2 * aspect_ratio)])
        for first_tile in (0, 2)
    ]
    return np.vstack(rows)


def create_terrain_job(scale: int) -> Job:
    """Return terrain with voids, whose area is proportional to `scale`."""
    return {"image": generate_terrain_strip(scale), "hole": generate_void_mask(scale)}


def create_holes_job(scale: int) -> Job:
    """Return terrain of a fixed size, whose void count is proportional to `scale`."""
    return {"image": generate_terrain_strip(4), "hole": generate_void_mask(4, 5 * scale)}


def create_classes_job(scale: int) -> Job:
    """Return a raster of six classes with voids, whose area is proportional to `scale`."""
    labels = np.argmax([generate_terrain_strip(scale, seed) for seed in range(6)], axis=0).astype(np.uint8)
    return {"image": labels, "hole": generate_void_mask(scale)}


def create_bands_job(scale: int) -> Job:
    """Return 5 × `scale` correlated bands, each with different voids."""
    band_count = 5 * scale
    bands = [generate_terrain_strip(1) + 0.3 * generate_terrain_strip(1, seed) for seed in range(1, band_count + 1)]
    holes = [generate_void_mask(1, 4, seed) for seed in range(band_count)]
    return {"image": np.dstack(bands), "hole": np.dstack(holes)}


def create_slices_job(scale: int) -> Job:
    """Return a volume of 5 × `scale` shifted slices, each with different voids."""
    slice_count = 5 * scale
    slices = [np.roll(generate_terrain_strip(1), shift, axis=1) for shift in range(slice_count)]
    holes = [generate_void_mask(1, 4, seed) for seed in range(slice_count)]
    return {"image": np.array(slices), "hole": np.array(holes), "axes": "ZYX"}


def create_frames_job(scale: int) -> Job:
    """Return 10 × `scale` frames of a panning photograph, with static holes."""
    frames = [np.roll(build_photograph_strip(1), 3 * index, axis=1) for index in range(10 * scale)]
    return {"image": np.array(frames), "hole": generate_void_mask(1, 4), "axes": "TYXC"}


def create_guide_job(scale: int) -> Job:
    """Return a photograph with `scale` wide holes and a low-resolution guide."""
    image = build_photograph_strip(scale)
    disk = np.hypot(*np.indices((IMAGE_SIZE_PIXELS, IMAGE_SIZE_PIXELS)) - IMAGE_SIZE_PIXELS / 2) < 50
    return {"image": image, "hole": np.tile(disk, scale), "guide": image[::8, ::8]}


def create_detection_job(scale: int) -> Job:
    """Return a photograph with dust and no mask, whose area is proportional to `scale`."""
    image = build_photograph_strip(scale)
    dust_mask = generate_dust_mask(image.shape[:2], np.random.default_rng(0), coverage=0.005)
    return {"image": np.where(dust_mask[..., None], 240, image)}


JOB_FACTORIES = {
    "terrain": create_terrain_job,
    "holes": create_holes_job,
    "classes": create_classes_job,
    "bands": create_bands_job,
    "slices": create_slices_job,
    "frames": create_frames_job,
    "guide": create_guide_job,
    "detect": create_detection_job,
}


def write_job_files(job: Job, image_path: Path) -> list[str | Path]:
    """Write the image of `job` to `image_path` and its other files next to it, and return the other arguments."""
    image = job["image"]
    hole = job.get("hole")
    if image.dtype.kind == "f":
        image = np.where(hole, np.nan, image)
        arguments = ["--mask-nodata"]
    elif hole is None:
        arguments = ["--detect", "dust"]
    else:
        mask_path = image_path.with_name("mask.tif")
        tifffile.imwrite(mask_path, np.uint8(255) * hole)
        arguments = [mask_path]
    if "guide" in job:
        guide_path = image_path.with_name("guide.tif")
        tifffile.imwrite(guide_path, job["guide"])
        arguments += ["--guide", guide_path]
    if "axes" in job:
        tifffile.imwrite(image_path, image, imagej=True, metadata={"axes": job["axes"].replace("C", "S")})
    elif image.ndim == 3 and image.shape[2] > 3:
        tifffile.imwrite(image_path, image, photometric="minisblack", planarconfig="contig")
    else:
        tifffile.imwrite(image_path, image)
    return arguments


def measure_job(job: Job, interface: str, directory: Path) -> Measurement:
    """Run `job` through one of the `INTERFACES`, with its files in the empty `directory`."""
    if interface == "python":
        np.savez(directory / "job.npz", **job)
        measurement = measure_command([sys.executable, "-c", TIMING_SCRIPT, directory / "job.npz"], TIMEOUT_SECONDS)
        return measurement if measurement.failure else measurement._replace(seconds=float(measurement.output))
    image_path = directory / "0.tif"
    arguments = write_job_files(job, image_path)
    input_path = image_path
    if interface == "batch":
        input_path = directory / "batch"
        input_path.mkdir()
        for index in range(BATCH_IMAGE_COUNT):
            os.link(image_path, input_path / f"{index}.tif")
    command = [*INPAINT_COMMAND, "fill", input_path, *arguments, "-o", f"{directory}/out/"]
    return measure_command(command, TIMEOUT_SECONDS)


def main() -> None:
    """Print one row for each selected job and interface."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOB_FACTORIES)}; default: all")
    parser.add_argument("--via", nargs="+", choices=INTERFACES, default=INTERFACES)
    arguments = parser.parse_args()
    for name in arguments.jobs or JOB_FACTORIES:
        jobs = [JOB_FACTORIES[name](scale) for scale in (1, 10)]
        for interface in arguments.via:
            measurements = []
            for job in jobs:
                with tempfile.TemporaryDirectory() as directory:
                    measurements.append(measure_job(job, interface, Path(directory)))
            small, large = measurements
            ratios = f"{large.seconds / small.seconds:5.1f}× time {large.megabytes / small.megabytes:4.1f}× memory"
            print(f"{name:8}{interface:8}{small}   ten times: {large}  {ratios}", flush=True)


if __name__ == "__main__":
    main()
