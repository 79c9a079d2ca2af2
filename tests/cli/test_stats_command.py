"""`inpaint stats`."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import inpaintkit.app
from inpaintkit.app import statistics_plots
from inpaintkit.app.statistics_plots import draw_figure
from inpaintkit.stats import FEATURE_NAMES

from helpers.cli_runner import run_cli
from helpers.image_files import save_image

STEP_EDGE = np.array([[0, 0, 255, 255]] * 2, np.uint8)


@pytest.fixture(autouse=True)
def step_edge_file(working_directory):
    save_image(STEP_EDGE, "step.png")


def test_stats_json_of_step_edge_has_exact_counts():
    report = json.loads(run_cli("stats step.png --format json").stdout)
    assert report["magnitude"]["counts"] == [4] + [0] * 9 + [4] + [0] * 18
    assert report["magnitude"]["edges"][10:12] == [0.5, 0.55]
    assert report["angle"]["counts"][0] == 10
    assert report["angle"]["zero_gradient_pairs"] == 6
    assert report["potential"] == pytest.approx(14)


def test_stats_masked_pixels_are_not_counted():
    mask = np.pad(np.full((3, 3), 255, np.uint8), 4)
    save_image(mask, "mask.png")
    save_image(mask // 2 + 9, "damaged.png")
    report = json.loads(run_cli("stats damaged.png --mask mask.png --format json").stdout)
    pixel_count = 121 - 9 - 12  # Without the hole and its 4-neighbors.
    assert report["magnitude"]["counts"] == [pixel_count] + [0] * 28


def test_stats_csv_escapes_formula_names_after_failed_file():
    save_image(STEP_EDGE, "=1,2.png")
    result = run_cli("stats missing.png =1,2.png step.png --format csv", status=1)
    # The last row of each file is its potential.
    potentials = {row["file"]: row["value"] for row in csv.DictReader(result.stdout.splitlines())}
    assert potentials == {"./=1,2.png": "14.0", "step.png": "14.0"}
    assert "missing.png" in result.stderr


def test_stats_table_shows_bars_and_potential():
    rows = [line.split() for line in run_cli("stats step.png --feature all").stdout.splitlines()]
    assert ["0.500", "to", "0.550", "4", "#" * 40] in rows
    assert ["potential:", "14.0000"] in rows


@pytest.mark.slow
def test_stats_plot_has_one_panel_per_feature():
    run_cli("stats step.png --feature all --plot figure.svg")
    svg = Path("figure.svg").read_text()
    for title in (*FEATURE_NAMES, "magnitude map", "angle map"):
        assert f"<!-- {title} -->" in svg


def test_stats_plot_existing_file_is_rejected():
    Path("figure.svg").touch()
    run_cli("stats step.png --plot figure.svg", status=1)


def test_stats_plot_unknown_suffix_is_usage_error():
    run_cli("stats step.png --plot figure.doc", status=2)


@pytest.mark.slow
def test_stats_plot_overlays_hole_histogram_on_known_histogram(monkeypatch):
    figures = []

    def draw_and_record(plots):
        figures.append(draw_figure(plots))
        return figures[-1]

    monkeypatch.setattr(statistics_plots, "draw_figure", draw_and_record)
    # The slope is 1/8, except for a flat fill that ends in a step edge.
    np.save("filled.npy", np.tile(np.array([0, 1, 2, 3, 3, 3, 6, 7, 8], np.float32) / 8, (4, 1)))

    run_cli("stats filled.npy --mask-rect 4,0,2,4 --feature all --plot match.png")

    (panel,) = [axes for axes in figures[0].axes if axes.get_title() == "magnitude"]
    known_histogram, hole_histogram = panel.patches
    assert known_histogram.get_data().values[:6].tolist() == [0, 0, 20, 0, 0, 0]
    # The magnitudes 0, 1/16, 3/16 and 1/4, scaled to the total count of the known pixels.
    assert hole_histogram.get_data().values[:6].tolist() == [5, 5, 0, 5, 0, 5]


def test_stats_plot_without_matplotlib_names_extra(monkeypatch):
    monkeypatch.delattr(inpaintkit.app, "statistics_plots")
    monkeypatch.delitem(sys.modules, statistics_plots.__name__)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "inpaintkit[plot]" in run_cli("stats step.png --plot figure.png", status=1).stderr
