"""Time the fill of generated terrain, compared with scikit-image's biharmonic fill and with gdal_fillnodata.

python benchmarks/rasters.py arrays
python benchmarks/rasters.py large --side 20000
"""

import argparse
import itertools
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from measure import measure_command
from rasterio.windows import Window
from scipy import fft
from skimage.restoration import inpaint_biharmonic

import inpaintkit
from inpaintkit.ops.arithmetic import divide_ceil

TERRAIN_SIZE_PIXELS = 2048
NODATA = -32768
VOID_COUNT = 300
VOID_RADIUS_RANGE_PIXELS = (5, 40)
DISK_MARGIN_PIXELS = 20  # Between a disk and the border of its mask.
MIN_TILE_SIZE_PIXELS = 200  # A tile of the large raster must exceed this to get voids.
TIMEOUT_SECONDS = 1800
GEOREFERENCING = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
STORAGE_OPTIONS = {"tiled": True, "compress": "deflate", "predictor": 2, "zlevel": 1}
GDAL_CREATION_OPTIONS = ["-co", "TILED=YES", "-co", "COMPRESS=DEFLATE", "-co", "PREDICTOR=2", "-co", "ZLEVEL=2"]


def generate_terrain(size: int = TERRAIN_SIZE_PIXELS, seed: int = 0) -> np.ndarray:
    """Return `size`×`size` float32 heights with a power-law spectrum. They are periodic, so they tile."""
    frequencies = np.hypot(fft.fftfreq(size)[:, None], fft.rfftfreq(size)) + 2 / size
    noise = np.random.default_rng(seed).normal(size=(size, size))
    heights = fft.irfft2(fft.rfft2(noise) * frequencies**-2)
    return np.float32(2000 + 400 * (heights - heights.mean()) / heights.std())


def generate_disk_mask(
    shape: tuple[int, ...], disk_count: int, radius_range: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    """Return a mask of `shape` with `disk_count` disks, whose radii in pixels are uniform in `radius_range`."""
    mask = np.zeros(shape, bool)
    for radius in rng.uniform(*radius_range, disk_count):
        half_size = int(radius) + 1
        size = 2 * half_size
        top, left = rng.integers(DISK_MARGIN_PIXELS, np.subtract(shape, size + DISK_MARGIN_PIXELS))
        mask[top : top + size, left : left + size] |= np.hypot(*np.indices((size, size)) - half_size) < radius
    return mask


def measure_call(function: Callable[..., np.ndarray], *arguments: Any, **options: Any) -> tuple[np.ndarray, float]:
    """Call `function`, and return its result and its duration in seconds."""
    start_time = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start_time


def print_array_table() -> None:
    """Time fills of arrays in memory, and compare their speed and RMSE with those of the biharmonic fill."""
    rng = np.random.default_rng(0)
    terrain = generate_terrain()
    wide_void = generate_disk_mask(terrain.shape, 1, (565, 565), rng)
    voids = generate_disk_mask(terrain.shape, VOID_COUNT, VOID_RADIUS_RANGE_PIXELS, rng)
    specks = generate_disk_mask(terrain.shape, 100_000, (1, 2), rng)
    holes = {"a void of a million pixels": wide_void, "300 voids, 10 to 80 px wide": voids, "100,000 specks": specks}
    inpaintkit.fill(terrain[:200, :200], specks[:200, :200])  # Loads the kernels.
    for label, hole in holes.items():
        baseline, baseline_seconds = measure_call(inpaint_biharmonic, terrain * ~hole, hole)
        baseline_mse = np.square(baseline - terrain)[hole].mean()
        for method in ("krige", "auto"):
            filled, seconds = measure_call(inpaintkit.fill, terrain, hole, method=method)
            speedup = baseline_seconds / seconds
            rmse_ratio = np.sqrt(np.square(filled - terrain)[hole].mean() / baseline_mse)
            print(f"{label:30}{method:6}{seconds:7.2f} s, {speedup:5.1f}× biharmonic, {rmse_ratio:.2f}× its error")

    classes = np.argmax([generate_terrain(seed=seed) for seed in range(6)], axis=0)
    _, seconds = measure_call(inpaintkit.fill, classes, voids, content="classes")
    print(f"{'the same voids in classes':36}{seconds:7.2f} s")

    bands = np.dstack([terrain + 0.3 * generate_terrain(seed=seed) for seed in range(1, 5)])
    second_band_voids = voids[..., None] & (np.arange(4) == 1)
    _, seconds = measure_call(inpaintkit.fill, bands, second_band_voids, content="measurement")
    print(f"{'the same in one of four bands':36}{seconds:7.2f} s")


def write_large_raster(path: Path, size: int) -> None:
    """Write a `size`×`size` int16 GeoTIFF of tiled terrain, with about `VOID_COUNT` nodata voids, to `path`."""
    terrain = generate_terrain().astype(np.int16)
    rng = np.random.default_rng(0)
    tile_origins = list(itertools.product(range(0, size, TERRAIN_SIZE_PIXELS), repeat=2))
    voids_per_tile = divide_ceil(VOID_COUNT, len(tile_origins))
    with rasterio.open(
        path, "w", "GTiff", size, size, 1, dtype="int16", nodata=NODATA, **STORAGE_OPTIONS, **GEOREFERENCING
    ) as dataset:
        for top, left in tile_origins:
            tile = terrain[: size - top, : size - left]
            height, width = tile.shape
            void_count = voids_per_tile if min(height, width) > MIN_TILE_SIZE_PIXELS else 0
            hole = generate_disk_mask(tile.shape, void_count, VOID_RADIUS_RANGE_PIXELS, rng)
            dataset.write(np.where(hole, NODATA, tile)[None], window=Window(left, top, width, height))


def print_large_raster_table(size: int) -> None:
    """Time `inpaint fill`, and gdal_fillnodata if it is installed, on a GeoTIFF of `size`×`size` pixels."""
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "in.tif")
        output_path = Path(directory, "out.tif")
        write_large_raster(input_path, size)
        commands = {
            "inpaint fill": [sys.executable, "-m", "inpaintkit", "fill", input_path, "--mask-nodata", "-o", output_path]
        }
        gdal_executable = shutil.which("gdal_fillnodata") or shutil.which("gdal_fillnodata.py")
        if gdal_executable:
            commands["gdal_fillnodata"] = [gdal_executable, input_path, output_path, *GDAL_CREATION_OPTIONS]
        for label, command in commands.items():
            print(f"{size * size / 1e6:.0f} MP, {label:20}", measure_command(command, TIMEOUT_SECONDS), flush=True)
            output_path.unlink(missing_ok=True)


def main() -> None:
    """Print the selected table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=("arrays", "large"))
    parser.add_argument("--side", type=int, default=20000, help="of the large raster, in pixels")
    arguments = parser.parse_args()
    if arguments.table == "arrays":
        print_array_table()
    else:
        print_large_raster_table(arguments.side)


if __name__ == "__main__":
    main()
