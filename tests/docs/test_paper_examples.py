"""The scripts that repeat the experiments of Hsu, Levin et al. and Sain et al."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers.comparisons import compute_error_fraction

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_script(name, monkeypatch):
    """Run an example that draws a sheet, and return its variables and the sheet."""
    monkeypatch.setattr(sys, "argv", [name, "sheet.png"])
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__"), np.array(Image.open("sheet.png"))


@pytest.mark.slow
def test_hsu_experiments_default_model_restores_all_five(monkeypatch, capsys):
    script, sheet = run_script("hsu_experiments.py", monkeypatch)
    rows = re.findall(r"(\d+) of \d+ pixels wrong; (\d+) with the paper's", capsys.readouterr().out)
    default_errors, paper_errors = np.array(rows, int).T
    _, default_fills, paper_fills, originals = np.split(sheet[:: script["ZOOM_FACTOR"], :: script["ZOOM_FACTOR"]], 4)
    assert (default_fills != originals).sum() == default_errors.sum()
    assert (paper_fills != originals).sum() == paper_errors.sum()
    assert len(default_errors) == 5
    assert max(default_errors) <= 2
    assert all(len(np.unique(image[hole])) == 2 for image, hole in script["create_experiments"]().values())


def test_levin_sheet_anneal_restores_what_fmm_blurs(monkeypatch):
    script, sheet = run_script("levin.py", monkeypatch)
    size = script["PANEL_SIZE_PIXELS"]
    stride = size + script["PANEL_GAP_PIXELS"]
    for row, shape in enumerate(("rectangle", "ellipse")):
        errors = {}
        for column, method in enumerate(("fmm", "anneal"), 1):
            top = script["CAPTION_HEIGHT_PIXELS"] + row * stride
            left = script["PANEL_GAP_PIXELS"] + column * stride
            panel = sheet[top : top + size, left : left + size]
            errors[method] = compute_error_fraction(panel, script["draw_shapes"](shape), script["HOLE_SLICES"])
        assert errors["anneal"] < 0.005
        assert errors["fmm"] > 0.03


@pytest.mark.slow
def test_sain_table_similar_basis_beats_plane_and_fmm(capsys):
    runpy.run_path(str(EXAMPLES / "sain_table.py"), run_name="__main__")
    table = np.array([line.split()[1:] for line in capsys.readouterr().out.splitlines()[2:]], float)
    damaged_psnr = table[:, :1]
    psnr = table[:, 1::2]
    isnr = table[:, 2::2]
    assert psnr.shape == (4, 3)
    assert np.allclose(isnr, psnr - damaged_psnr, atol=0.02)
    assert isnr.min() > 10
    plane, similar, fmm = isnr.mean(axis=0)
    assert similar > max(plane, fmm)
