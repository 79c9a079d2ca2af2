"""Undamaged scenes: crops of photographs, with distractors that look like damage."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from distractor_layers import (
    add_eyes,
    draw_border_lines,
    draw_lattice,
    draw_panels,
    draw_stars,
    draw_strands,
    draw_wires,
    render_text_layer,
)
from layer_canvas import SAMPLE_SIZE, blur_plane, composite_over, crop_layer, render_layer
from numpy.random import Generator
from random_sampling import choose_item, generate_noise_1d, generate_noise_2d, sample_log_uniform
from sources import SourceAssets


class OverlayProbabilities(NamedTuple):
    """The statistics of one type of distractor."""

    presence: float  # That a scene has it.
    light: float  # That it is light, if present.


LAYER_COUNT = 300  # Of each type of distractor.
TEXT_LAYER_COUNT = 3 * LAYER_COUNT
OVERLAYS = {
    render_text_layer: OverlayProbabilities(presence=0.12, light=0.55),
    draw_wires: OverlayProbabilities(presence=0.05, light=0.25),
    draw_lattice: OverlayProbabilities(presence=0.08, light=0.5),
    draw_strands: OverlayProbabilities(presence=0.06, light=0.7),
}
SMOOTH_BACKGROUND_PROBABILITY = 0.1
RELIEF_PROBABILITY = 0.06
NIGHT_SKY_PROBABILITY = 0.006
BORDER_PROBABILITY = 0.09


class SceneGenerator:
    """A source of random undamaged scenes, each 3×`SAMPLE_SIZE`×`SAMPLE_SIZE` with values of about 0..1."""

    def __init__(self, rng: Generator, assets: SourceAssets) -> None:
        self.rng = rng
        self.assets = assets
        # Drawing is slow, so layers are rendered once and cropped many times. The keys are their functions.
        self.layers = {
            draw: [render_layer(rng, draw) for _ in range(LAYER_COUNT)]
            for draw in (draw_wires, draw_lattice, draw_strands, draw_stars, draw_border_lines, draw_panels)
        }
        self.layers[render_text_layer] = [render_text_layer(rng, assets.font_paths) for _ in range(TEXT_LAYER_COUNT)]

    def generate_scene(self) -> np.ndarray:
        """Return a new scene."""
        rng = self.rng
        if rng.random() < SMOOTH_BACKGROUND_PROBABILITY:
            background = self._generate_smooth_background()
        else:
            background = _crop_pyramid(rng, self.assets.photograph_levels)
        scene = self._add_subject(background)
        if rng.random() < RELIEF_PROBABILITY:
            scene = self._add_relief(scene)
        for distractor, probabilities in OVERLAYS.items():
            if rng.random() < probabilities.presence:
                color = self._sample_color(is_light=rng.random() < probabilities.light)
                scene = composite_over(scene, color, self._sample_alpha(distractor) * rng.uniform(0.4, 1))
        if rng.random() < NIGHT_SKY_PROBABILITY:
            night_sky = self._generate_smooth_background() * 0.15
            scene = composite_over(night_sky, self._sample_color(is_light=True), self._sample_alpha(draw_stars))
        if rng.random() < BORDER_PROBABILITY:
            scene = self._add_border(scene)
        return scene

    def _generate_smooth_background(self) -> np.ndarray:
        """Return a nearly uniform image, like a sky, a wall or a studio backdrop."""
        rng = self.rng
        color = rng.uniform(0, 1) + 0.05 * rng.standard_normal((3, 1, 1), np.float32)
        amplitude = sample_log_uniform(rng, 0.005, 0.08)
        return color + amplitude * generate_noise_2d(rng, SAMPLE_SIZE, sample_log_uniform(rng, 15, 128))

    def _add_subject(self, background: np.ndarray) -> np.ndarray:
        """Return `background` with a cutout, a portrait or synthetic eyes, or a face in its place, or unchanged."""
        rng = self.rng
        variate = rng.random()  # It is compared with cumulative probabilities.
        if variate < 0.2:
            cutout = _crop_pyramid(rng, choose_item(rng, self.assets.cutout_pyramids))
            return composite_over(background, cutout[:3], cutout[3])
        if variate < 0.32:
            head_position = rng.normal((0.5, 0.27), 0.08) if rng.random() < 0.7 else None
            portrait = _crop_pyramid(rng, choose_item(rng, self.assets.portrait_pyramids), head_position)
            return composite_over(background, portrait[:3], portrait[3])
        if variate < 0.335:
            return _crop_pyramid(rng, self.assets.face_pyramid)
        if variate < 0.385:
            return add_eyes(rng, background)
        return background

    def _add_relief(self, scene: np.ndarray) -> np.ndarray:
        """Return `scene` with raised panels, whose edges have a highlight on one side."""
        rng = self.rng
        height_map = blur_plane(self._sample_alpha(draw_panels), sample_log_uniform(rng, 0.5, 1.5))
        gradient_y, gradient_x = np.gradient(height_map)
        slope = gradient_y * rng.normal() + gradient_x * rng.normal()  # Along a random direction of the light.
        highlights = sample_log_uniform(rng, 0.7, 4) * np.maximum(slope, slope * rng.uniform(-0.5, 1))
        scene = composite_over(scene, self._generate_smooth_background(), (4 * height_map).clip(0, 1))
        return scene + rng.normal(0, 0.2) * height_map + highlights

    def _add_border(self, scene: np.ndarray) -> np.ndarray:
        """Return `scene` with a film's black border or a print's white margin at its left, with lines and text."""
        rng = self.rng
        is_light = rng.random() < 0.3
        width = sample_log_uniform(rng, 3, 70)
        coordinates = np.arange(SAMPLE_SIZE)
        edge_columns = width + rng.normal(0, 0.01) * coordinates + 0.4 * generate_noise_1d(rng, SAMPLE_SIZE, 15)
        transition_width = sample_log_uniform(rng, 1, 4)
        border_alpha = ((edge_columns[:, None] - coordinates) / transition_width).clip(0, 1).astype(np.float32)

        # The lines are at the left of their layer, so this crop has a fixed position and orientation.
        marking_alpha = choose_item(rng, self.layers[draw_border_lines])[:SAMPLE_SIZE, :SAMPLE_SIZE] / np.float32(255)
        if width > 20:
            marking_alpha = np.maximum(marking_alpha, self._sample_alpha(render_text_layer))
        border = np.full_like(scene, abs(is_light - rng.uniform(0, 0.08)))
        border = composite_over(border, self._sample_color(is_light=not is_light), marking_alpha)
        return composite_over(scene, border, border_alpha)

    def _sample_color(self, is_light: bool) -> np.ndarray:
        """Return a slightly tinted RGB color near white if `is_light`, else near black."""
        rng = self.rng
        gray_level = abs(is_light - rng.uniform(0, 0.25))
        return gray_level + rng.normal(0, sample_log_uniform(rng, 0.005, 0.1), 3)

    def _sample_alpha(self, distractor: Callable[..., object]) -> np.ndarray:
        """Return a random crop of a random layer of `distractor`, which is a key of `layers`."""
        return crop_layer(self.rng, choose_item(self.rng, self.layers[distractor]))


def _crop_pyramid(rng: Generator, levels: list[np.ndarray], relative_center: np.ndarray | None = None) -> np.ndarray:
    """Return a C×`SAMPLE_SIZE`×`SAMPLE_SIZE` crop with values of 0..1, from one of the H×W×C uint8 `levels`.

    `relative_center` is the center of the crop as fractions of the width and the height. By default it is random.
    """
    level = choose_item(rng, levels)
    height, width, channel_count = level.shape
    size = np.array([width, height])
    if relative_center is None:
        center = size / 2 + (size - SAMPLE_SIZE).clip(20) * rng.uniform(-0.5, 0.5, 2)
    else:
        center = size * relative_center
    if rng.random() < 0.5:  # An integer translation preserves the sharpness.
        transform = np.eye(2, 3)
        center = center.round()
    else:
        transform = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 15), sample_log_uniform(rng, 0.85, 1.5))
    transform[:, 2] = SAMPLE_SIZE / 2 - transform[:, :2] @ center
    border_mode = cv2.BORDER_CONSTANT if channel_count == 4 else cv2.BORDER_REFLECT
    crop = cv2.warpAffine(level, transform, (SAMPLE_SIZE, SAMPLE_SIZE), borderMode=border_mode)
    return np.array(cv2.split(crop), np.float32) / 255
