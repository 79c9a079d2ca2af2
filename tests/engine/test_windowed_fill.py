"""Georeferenced rasters that are filled one window at a time."""

import numpy as np
import pytest
import rasterio
from distributed import LocalCluster

import inpaintkit
from inpaintkit.app import inputs, pipeline
from inpaintkit.core import tiling
from inpaintkit.io.image_file import ImageFile
from inpaintkit.io.windowed_reader import GdalRasterSource

from helpers.cli_runner import run_cli
from helpers.image_files import save_image
from helpers.sample_images import create_disk_mask, create_random_field
from helpers.synthetic_terrain import (
    COLUMNS,
    DEAD_COLUMN,
    SEA_MASK,
    TERRAIN_SHAPE,
    VOID_MASK,
    create_elevation_model,
    read_geotiff,
    write_geotiff,
)


@pytest.fixture
def source_types(monkeypatch):
    """Record the type of each source that `open_input` returns to the pipeline."""
    recorded_types = []

    def open_and_record(job, exit_stack):
        source = inputs.open_input(job, exit_stack)
        recorded_types.append(type(source))
        return source

    monkeypatch.setattr(pipeline, "open_input", open_and_record)
    return recorded_types


def create_land_cover():
    class_scores = [create_random_field(TERRAIN_SHAPE, seed, blur=9) for seed in range(3)]
    codes = np.argmax(class_scores, axis=0) * 7 + 1
    return np.uint8(codes * ~VOID_MASK)[None]


def create_correlated_bands():
    first_band = create_random_field(TERRAIN_SHAPE)
    second_band = first_band + 0.1 * create_random_field(TERRAIN_SHAPE, seed=1)
    voids = np.array([VOID_MASK, create_disk_mask(TERRAIN_SHAPE, 100, 100, 9)])
    return np.array([first_band, second_band], np.float32) * ~voids


@pytest.mark.slow
@pytest.mark.parametrize(
    ("create_bands", "mask_options"),
    [
        (create_elevation_model, ""),
        (create_elevation_model, "--grow 2 --max-hole-size 2000 --mask-rect 505,100,20,9 --protect keep.png"),
        (create_land_cover, ""),
        (create_correlated_bands, ""),
    ],
)
def test_windowed_fill_from_disk_equals_fill_in_memory(create_bands, mask_options, source_types, monkeypatch):
    write_geotiff("in.tif", create_bands(), tiled=True, compress="deflate")
    save_image(COLUMNS > 1000, "keep.png")
    arguments = f"fill in.tif --mask-nodata {mask_options}"
    run_cli(f"{arguments} -o expected.tif --uncertainty expected-sd.tif")

    monkeypatch.setattr(inputs, "MIN_WINDOWED_PIXEL_COUNT", 1000)
    monkeypatch.setattr(tiling, "READ_TILE_ASPECT_RATIO", 1)
    limit_option = "" if mask_options else "--max-pixels 400000"  # Fewer pixels than the raster has.
    run_cli(f"{arguments} {limit_option} -o windowed.tif --uncertainty windowed-sd.tif")

    assert source_types == [ImageFile, GdalRasterSource]
    filled = read_geotiff("windowed.tif")
    deviation = read_geotiff("windowed-sd.tif")
    assert np.array_equal(filled, read_geotiff("expected.tif"))
    assert np.array_equal(deviation, read_geotiff("expected-sd.tif"))
    assert filled[0, :400, DEAD_COLUMN].all()
    assert deviation[0, :400, DEAD_COLUMN].any()
    with rasterio.open("windowed.tif") as dataset:
        assert dataset.profile["tiled"]
        assert dataset.profile["compress"] == "deflate"
        assert dataset.nodata == 0


@pytest.mark.cluster
def test_windowed_fill_on_cluster_equals_python_api():
    bands = create_elevation_model() | SEA_MASK  # The sea has the height 1, so only the voids are nodata.
    write_geotiff("in.tif", bands)
    with LocalCluster(
        1, threads_per_worker=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        run_cli(f"fill in.tif --mask-nodata -o out.tif --scheduler {cluster.scheduler_address}")
        assert cluster.workers[0].state.executed_count >= 2
    (heights,) = bands
    assert np.array_equal(read_geotiff("out.tif")[0], inpaintkit.fill(heights, heights == 0, nodata=0))
