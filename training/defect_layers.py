"""Layers of simulated damage. Each `draw_` function draws one type of defect on a canvas."""

from typing import NamedTuple

import numpy as np
from layer_canvas import (
    LAYER_SIZE,
    DrawFunction,
    LayerCanvas,
    blur_plane,
    integrate_curve,
    render_layer,
    sample_position,
)
from numpy.random import Generator
from random_sampling import (
    choose_item,
    generate_noise_1d,
    generate_noise_2d,
    sample_complex_normal,
    sample_heading,
    sample_log_uniform,
)
from scipy.spatial import Voronoi


class Crease(NamedTuple):
    """A crease that is still to be drawn."""

    position: complex  # The midpoint, or the start of a branch.
    width: float
    is_branch: bool


def draw_dust(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw ragged specks, most of them tiny, and some in clusters."""
    median_radius = sample_log_uniform(rng, 0.4, 2.2)
    min_opacity = sample_log_uniform(rng, 0.25, 1)
    raggedness = rng.uniform(0, 0.45)
    speck_count = int(sample_log_uniform(rng, 4, 130) / median_radius)
    for _ in range(speck_count):
        center = sample_position(rng)
        radius = min(median_radius * rng.lognormal(0, 0.5), 7)
        canvas.draw_blob(rng, center, radius, sample_log_uniform(rng, min_opacity, 1.2), raggedness)
        if radius < 1.5 and rng.random() < 0.12:
            for _ in range(rng.integers(2, 12)):
                satellite_center = center + sample_complex_normal(rng, 6)
                satellite_radius = radius * rng.uniform(0.5, 1.2)
                satellite_opacity = sample_log_uniform(rng, min_opacity, 1)
                canvas.draw_blob(rng, satellite_center, satellite_radius, satellite_opacity, raggedness)


def draw_hairs(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw fibers that curl and kink."""
    median_width = sample_log_uniform(rng, 0.5, 2.6)
    midpoint = sample_position(rng)
    for _ in range(int(sample_log_uniform(rng, 2, 10))):
        length = int(sample_log_uniform(rng, 8, 170))
        curl_period = sample_log_uniform(rng, 4, 25)
        curls = generate_noise_1d(rng, length, curl_period) * sample_log_uniform(rng, 0.03, 0.25)
        kinks = rng.normal(0, 1.1, length) * (rng.random(length) < 0.02)
        is_tangled = rng.random() < 0.3  # With the previous hair.
        midpoint = midpoint + sample_complex_normal(rng, 5) if is_tangled else sample_position(rng)
        points = integrate_curve(midpoint, sample_heading(rng) + np.cumsum(curls + kinks))
        base_width = median_width * sample_log_uniform(rng, 0.7, 1.4)
        widths = base_width * np.exp(rng.uniform(0, 0.3) * generate_noise_1d(rng, length, 6))
        opacities = rng.uniform(0.5, 1.1) + 0.12 * generate_noise_1d(rng, length, 5)
        canvas.draw_stroke(points, widths, opacities)


def draw_tramlines(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw intermittent parallel scratches along a film, from short dashes to its full length."""
    heading = rng.normal(0, 0.015) if rng.random() < 0.75 else rng.uniform(0, np.pi)
    median_length = sample_log_uniform(rng, 8, 250)
    width = sample_log_uniform(rng, 0.35, 1.8)
    line_count = int(sample_log_uniform(rng, 2, 20) * (40 / median_length) ** 0.5) + 1
    for _ in range(line_count):
        length = int(np.clip(median_length * rng.lognormal(0, 0.7), 5, 400))
        points = integrate_curve(sample_position(rng), np.full(length, heading + rng.normal(0, 0.01)))
        taper = np.sin(np.linspace(0.15, np.pi - 0.15, length)) ** rng.uniform(0, 1)
        modulation = 1 + rng.uniform(0.1, 0.5) * generate_noise_1d(rng, length, sample_log_uniform(rng, 1.5, 20))
        opacities = sample_log_uniform(rng, 0.3, 1) * taper * modulation
        canvas.draw_stroke(points, width * sample_log_uniform(rng, 0.7, 1.4), opacities)
        if rng.random() < 0.15:  # A fainter line runs next to it.
            normal = 1j * np.exp(1j * heading)
            canvas.draw_stroke(points + normal * rng.uniform(1.5, 4), width, opacities[::-1] / 2)


def draw_scuffs(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw slightly curved scratches in any direction."""
    for _ in range(int(sample_log_uniform(rng, 2, 14))):
        length = int(sample_log_uniform(rng, 8, 220))
        curvatures = rng.normal(0, 0.008) + 0.02 * generate_noise_1d(rng, length, 12)
        points = integrate_curve(sample_position(rng), sample_heading(rng) + np.cumsum(curvatures))
        base_opacity = sample_log_uniform(rng, 0.3, 1)
        modulation = 1 + rng.uniform(0.1, 0.45) * generate_noise_1d(rng, length, sample_log_uniform(rng, 2, 12))
        widths = sample_log_uniform(rng, 0.4, 2.2) * np.exp(0.25 * generate_noise_1d(rng, length, 7))
        canvas.draw_stroke(points, widths, base_opacity * modulation)


def draw_gouges(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw opaque lines of one width, where the emulsion is missing."""
    width = sample_log_uniform(rng, 1, 4.5)
    for _ in range(rng.integers(1, 6)):
        length = int(sample_log_uniform(rng, 50, 400))
        is_axis_aligned = rng.random() < 0.25
        heading = 0 if is_axis_aligned else sample_heading(rng)
        curvature_scale = 0 if is_axis_aligned else sample_log_uniform(rng, 0.002, 0.03)
        midpoint = sample_position(rng)
        curvatures = curvature_scale * generate_noise_1d(rng, length, 60)
        canvas.draw_stroke(integrate_curve(midpoint, heading + np.cumsum(curvatures)), width, opacity=1)


def draw_creases(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw the folds of a print: jagged lines of varying width, with flakes and branches."""
    median_width = sample_log_uniform(rng, 0.6, 4)
    pending_creases = [
        Crease(sample_position(rng), median_width * sample_log_uniform(rng, 0.6, 1.4), is_branch=False)
        for _ in range(int(sample_log_uniform(rng, 1.3, 8)))
    ]
    while pending_creases:
        crease = pending_creases.pop()
        points = _draw_crease(rng, canvas, crease)
        if not crease.is_branch:
            pending_creases += [
                Crease(choose_item(rng, points), crease.width * sample_log_uniform(rng, 0.3, 0.9), is_branch=True)
                for _ in range(rng.poisson(1.5))
            ]


def _draw_crease(rng: Generator, canvas: LayerCanvas, crease: Crease) -> np.ndarray:
    """Draw `crease` with its flakes, and return the points of its center line."""
    length = int(sample_log_uniform(rng, 12, 110) if crease.is_branch else sample_log_uniform(rng, 60, 400))
    drift = rng.uniform(0.03, 0.4) * generate_noise_1d(rng, length, sample_log_uniform(rng, 10, 50))
    jitter = rng.uniform(0.05, 0.45) * generate_noise_1d(rng, length, sample_log_uniform(rng, 1.5, 6))
    heading = choose_item(rng, [0, *(sample_heading(rng) for _ in range(3))])  # One in four is axis-aligned.
    points = integrate_curve(crease.position, heading + drift + jitter)

    width_variation = rng.uniform(0.15, 0.4)
    width_noise = generate_noise_1d(rng, length, 2.5) + generate_noise_1d(rng, length, 25)
    widths = crease.width * np.exp(width_variation * width_noise)
    if crease.is_branch:
        points += crease.position - points[0]
        widths *= np.linspace(1, 0.3, length)

    base_opacity = rng.uniform(0.5, 1.15)
    opacity_noise = rng.uniform(0.05, 0.25) * generate_noise_1d(rng, length, sample_log_uniform(rng, 1.5, 10))
    opacities = base_opacity + opacity_noise
    canvas.draw_stroke(points, widths.clip(max=11), opacities)
    if rng.random() < 0.2:  # A thinner line winds around it.
        offsets = 1.5 * crease.width * (1 + 1j) * generate_noise_1d(rng, length, 25)
        canvas.draw_stroke(points + offsets, widths / 2, opacities)
    for _ in range(rng.poisson(length / 120)):
        flake_center = choose_item(rng, points)
        flake_radius = min(crease.width * rng.uniform(0.6, 1.5), 6)
        canvas.draw_blob(rng, flake_center, flake_radius, opacity=1, raggedness=0.35)
    return points


def draw_craquelure(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw the hairline cracks of old paint, along the edges of a stretched Voronoi diagram."""
    cell_size = sample_log_uniform(rng, 12, 70)
    width = sample_log_uniform(rng, 0.5, 2.2)
    omission_probability = rng.uniform(0, 0.5)
    cell_count = int((2 * LAYER_SIZE / cell_size) ** 2)
    voronoi = Voronoi(rng.uniform(-LAYER_SIZE / 2, 1.5 * LAYER_SIZE, (cell_count, 2)))
    vertices = voronoi.vertices[:, 0] * sample_log_uniform(rng, 1, 2) + 1j * voronoi.vertices[:, 1]
    for vertex_indices in voronoi.ridge_vertices:
        start, end = vertices[vertex_indices]
        is_unbounded = min(vertex_indices) < 0
        is_outside = abs(start - LAYER_SIZE * (0.5 + 0.5j)) > LAYER_SIZE * 0.8
        if is_unbounded or is_outside or rng.random() < omission_probability:
            continue
        length = int(min(abs(end - start), LAYER_SIZE)) + 2
        taper = np.sin(np.linspace(0, np.pi, length))
        lateral_offsets = generate_noise_1d(rng, length, 5) * taper * 1j * np.sign(end - start)
        points = np.linspace(start, end, length) + lateral_offsets
        opacities = rng.uniform(0.5, 1) + 0.15 * generate_noise_1d(rng, length, 4)
        canvas.draw_stroke(points, width * sample_log_uniform(rng, 0.6, 1.4), opacities)


def draw_chips(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw many opaque specks of all sizes."""
    max_radius = rng.uniform(2, 7)
    raggedness = max(rng.uniform(-0.2, 0.3), 0)
    for _ in range(int(sample_log_uniform(rng, 8, 100))):
        canvas.draw_blob(rng, sample_position(rng), rng.uniform(0.6, max_radius), opacity=1, raggedness=raggedness)


def draw_slashes(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw opaque lines of all widths, which cross each other."""
    for _ in range(rng.integers(2, 11)):
        length = int(sample_log_uniform(rng, 35, 350))
        curvatures = rng.normal(0, 0.008) + sample_log_uniform(rng, 0.001, 0.015) * generate_noise_1d(rng, length, 60)
        headings = sample_heading(rng) + np.cumsum(curvatures) if rng.random() < 0.9 else np.zeros(length)
        canvas.draw_stroke(integrate_curve(sample_position(rng), headings), rng.uniform(0.8, 6.5), opacity=1)


def render_opaque_layer(rng: Generator, draw_defects: DrawFunction) -> np.ndarray:
    """Return a uint8 layer of defects that hide the image completely, with hard or soft edges."""
    layer = render_layer(rng, draw_defects)
    if rng.random() < 0.7:
        threshold = 50 if draw_defects is draw_craquelure else 100
        layer = np.uint8(255) * (layer > threshold)
    if rng.random() < 0.4:
        layer = blur_plane(layer, rng.uniform(0.4, 1))
    return layer


def render_translucent_layer(rng: Generator, draw_defects: DrawFunction) -> np.ndarray:
    """Return a uint8 layer of defects of varying opacity, with the range of sharpness that scanners produce."""
    layer = render_layer(rng, draw_defects).astype(np.float32)
    if draw_defects is not draw_gouges and rng.random() < 0.4:
        mottling = generate_noise_2d(rng, LAYER_SIZE, sample_log_uniform(rng, 1.2, 4))
        layer *= (0.9 + 0.2 * mottling).clip(0.2, 1)

    softness = rng.random()
    hard_edge_probability = {draw_gouges: 0.4, draw_dust: 0.1}.get(draw_defects, 0)
    if softness < hard_edge_probability:
        layer = 255.0 * (layer > 100)  # Dropouts in digital images have hard edges.
    elif draw_defects is draw_creases and softness > 0.2:
        layer = blur_plane(layer, rng.uniform(0.4, 1.1))
    elif softness > 0.35:
        max_sigma = 1.0 if softness < 0.9 else 1.8
        layer = blur_plane(layer, sample_log_uniform(rng, 0.35, max_sigma))
    return layer.astype(np.uint8)
