"""Synthetic distractors: real detail that looks like damage, and that the network must learn not to detect."""

import string
from pathlib import Path

import cv2
import numpy as np
from layer_canvas import (
    LAYER_SIZE,
    SAMPLE_SIZE,
    SUPERSAMPLING,
    LayerCanvas,
    blur_plane,
    composite_over,
    integrate_curve,
    sample_position,
)
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont
from random_sampling import (
    choose_item,
    generate_noise_1d,
    generate_noise_2d,
    sample_complex_normal,
    sample_heading,
    sample_log_uniform,
)

ALPHABETS = (
    string.ascii_uppercase + "-.  ",
    string.ascii_lowercase + "ii.,'    ",
    string.digits + "-./: A",
    "<>^◇△▶●+    ",
)
FILLED = -1  # OpenCV's line thickness for a filled shape.


def render_text_layer(rng: Generator, font_paths: list[Path]) -> np.ndarray:
    """Return a uint8 layer with lines of random characters in one of `font_paths`."""
    page_size = 2 * LAYER_SIZE  # The text is drawn at twice the resolution.
    font_size = sample_log_uniform(rng, 7, 48)
    font = ImageFont.truetype(choose_item(rng, font_paths), round(2 * font_size))
    page = Image.new("L", (page_size, page_size))
    top = rng.uniform(0, 80)
    alphabet = list(choose_item(rng, ALPHABETS))
    line_spacing = max(font_size * 1.2, sample_log_uniform(rng, 10, 130))
    while top < LAYER_SIZE:
        text = "".join(rng.choice(alphabet, int(sample_log_uniform(rng, 3, 40))))
        ImageDraw.Draw(page).text((rng.uniform(-40, LAYER_SIZE), 2 * top), text, 255, font)
        top += line_spacing

    rotation_degrees = rng.uniform(0, 90) if rng.random() < 0.3 else rng.normal(0, 1)
    layer = np.array(page.rotate(rotation_degrees, Image.Resampling.BILINEAR), np.float32)
    if rng.random() < 0.4:  # Handwritten or worn.
        displacements = np.float32([generate_noise_2d(rng, page_size, font_size) for _ in range(2)])
        rows, columns = np.indices(layer.shape, np.float32) + font_size / 14 * displacements
        wear = (0.85 + 0.25 * generate_noise_2d(rng, page_size, 4)).clip(0, 1)
        layer = cv2.remap(layer, columns, rows, cv2.INTER_LINEAR) * wear
    return cv2.resize(layer, (LAYER_SIZE, LAYER_SIZE), interpolation=cv2.INTER_AREA).astype(np.uint8)


def draw_wires(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw cables, rigging or railings: a group of uniform, continuous and nearly parallel lines."""
    first_midpoint = sample_position(rng)
    heading = sample_heading(rng)
    curvature = rng.normal(0, 0.001)
    width = sample_log_uniform(rng, 0.4, 2.5)
    spacing = sample_log_uniform(rng, 4, 35)
    heading_increment = rng.normal(0, 0.05)
    normal = 1j * np.exp(1j * heading)
    for index in range(rng.integers(2, 9)):
        headings = heading + heading_increment * index + curvature * np.arange(-300, 300)
        points = integrate_curve(first_midpoint + normal * spacing * index, headings)
        canvas.draw_stroke(points[::10], width, opacity=1)


def draw_lattice(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw window frames, tiles, or rows of rivets or lamps, in perspective."""
    column_period = int(SUPERSAMPLING * sample_log_uniform(rng, 5, 60))
    row_period = int(SUPERSAMPLING * sample_log_uniform(rng, 5, 60))
    row_width = int(SUPERSAMPLING * sample_log_uniform(rng, 0.5, 3))
    is_dotted = rng.random() < 0.4
    column_width = row_width * sample_log_uniform(rng, 0.7, 3)
    coordinates = np.arange(LAYER_SIZE * SUPERSAMPLING)
    rows = coordinates % row_period < min(row_width, row_period / 2)
    columns = coordinates % column_period < min(column_width, column_period / 2)
    if not is_dotted:
        pattern = np.logical_or.outer(rows, columns)
    elif max(column_period, row_period) > 25 * SUPERSAMPLING:
        pattern = np.logical_xor.outer(rows, columns)
    else:
        pattern = np.logical_and.outer(rows, columns)

    corners = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]]) * LAYER_SIZE * SUPERSAMPLING
    corner_offsets = rng.normal(0, sample_log_uniform(rng, 3, 130), (4, 2)).astype(np.float32)
    homography = cv2.getPerspectiveTransform(corners, corners + corner_offsets)
    canvas.pixels = cv2.warpPerspective(np.uint8(255) * pattern, homography, pattern.shape)


def draw_strands(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw bundles of hair, fur or grass."""
    for _ in range(rng.integers(2, 7)):
        bundle_midpoint = sample_position(rng)
        length = int(sample_log_uniform(rng, 25, 150))
        thickness = sample_log_uniform(rng, 4, 18)
        start_heading = sample_heading(rng)
        curvatures = sample_log_uniform(rng, 0.005, 0.04) * generate_noise_1d(rng, length, 40)
        bundle_headings = start_heading + np.cumsum(curvatures)
        for _ in range(int(thickness * sample_log_uniform(rng, 1.5, 4))):
            heading_offsets = rng.normal(0, 0.15) + 0.15 * generate_noise_1d(rng, length, 25)
            midpoint = bundle_midpoint + sample_complex_normal(rng, thickness)
            points = integrate_curve(midpoint, bundle_headings + heading_offsets)[::3]
            opacities = np.sin(np.linspace(0, np.pi, len(points))) * sample_log_uniform(rng, 0.15, 1)
            canvas.draw_stroke(points, sample_log_uniform(rng, 0.5, 1.8), opacities)


def draw_stars(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw many round points of light, most of them dim. All have one radius, except the saturated ones."""
    radius = sample_log_uniform(rng, 0.7, 1.6)
    for _ in range(int(sample_log_uniform(rng, 200, 1200))):
        brightness = 0.07 * (1 + rng.pareto(1.1))
        radius_scale = min(max(brightness, 1) ** 0.4, 3)
        canvas.draw_blob(rng, sample_position(rng), radius * radius_scale, brightness)
    canvas.pixels = blur_plane(canvas.pixels, SUPERSAMPLING * radius * 0.5)


def draw_panels(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw dials, buttons and plates as superellipses, which are often nested."""
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 90))
    circle_points = np.stack([circle.real, circle.imag], axis=1)
    for _ in range(rng.integers(3, 14)):
        center = SUPERSAMPLING * rng.uniform(0, LAYER_SIZE, 2)
        radius = SUPERSAMPLING * sample_log_uniform(rng, 5, 70)
        exponent = choose_item(rng, [1, 1, 0.5, 0.15])  # From a circle to nearly a square.
        aspect_ratio = choose_item(rng, [1, sample_log_uniform(rng, 1, 5)])
        outline = np.sign(circle_points) * np.abs(circle_points) ** exponent * [aspect_ratio, 1]
        for _ in range(rng.integers(1, 4)):
            cv2.fillPoly(canvas.pixels, [np.int32(center + radius * outline)], rng.uniform(0, 255))
            radius *= rng.uniform(0.5, 0.92)


def draw_border_lines(rng: Generator, canvas: LayerCanvas) -> None:
    """Draw thin lines along the edge of a film or a print, which is at the left of `canvas`."""
    length = 300
    for _ in range(rng.integers(0, 4)):
        midpoint = complex(rng.uniform(0, 45), LAYER_SIZE / 2)
        points = integrate_curve(midpoint, np.pi / 2 + 0.012 * generate_noise_1d(rng, length, 20))
        widths = sample_log_uniform(rng, 0.6, 6) * np.exp(0.15 * generate_noise_1d(rng, length, 30))
        opacities = 1 + 0.2 * generate_noise_1d(rng, length, 20)
        canvas.draw_stroke(points, widths, opacities)


def add_eyes(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Return the 3×H×W `image` with a patch of skin that has two eyes, with eyelids, eyebrows and catchlights."""
    canvas_shape = (2 * SAMPLE_SIZE, 2 * SAMPLE_SIZE)  # The eyes are drawn at twice the resolution.
    skin_lightness = rng.uniform(0.35, 0.85)
    skin_level = 255 * skin_lightness
    eye_radius = sample_log_uniform(rng, 4, 24) * 2
    face_center = rng.uniform(60, 196, 2)
    tilt_degrees = rng.normal(0, 8)
    opening_height = rng.uniform(0.3, 0.55)
    gaze_offset = rng.normal(0, 0.15 * eye_radius) * np.array([1, 0])
    catchlight_offset = rng.normal(0, 0.13 * eye_radius, 2)
    relative_levels = rng.uniform([0.8, 0.1, 0.05, 0.15], [1.3, 0.6, 0.45, 0.7])
    sclera_level, iris_level, lash_level, brow_level = skin_level * relative_levels
    catchlight_level = rng.uniform(170, 255)
    brow_height = rng.uniform(0.3, 0.7)

    def draw_ellipse(
        plane: np.ndarray,
        center: np.ndarray,
        semi_axes: tuple[float, float],
        level: float,
        arc_degrees: tuple[int, int] = (0, 360),
        line_width: float | None = None,
    ) -> None:
        """Draw an arc of `line_width` pixels, or else a filled ellipse. `semi_axes` are multiples of `eye_radius`."""
        axes = [max(1, round(semi_axis * eye_radius)) for semi_axis in semi_axes]
        thickness = FILLED if line_width is None else max(1, round(line_width))
        cv2.ellipse(plane, np.rint(center).astype(int).tolist(), axes, tilt_degrees, *arc_degrees, level, thickness)

    alpha = np.zeros(canvas_shape, np.uint8)
    draw_ellipse(alpha, face_center, (4.6, 5.5), 255)

    face = np.full(canvas_shape, skin_level, np.uint8)
    eye_offset = 2 * eye_radius * np.array([1, np.radians(tilt_degrees)])
    eye_centers = [face_center - eye_offset, face_center + eye_offset]
    for eye_center in eye_centers:
        draw_ellipse(face, eye_center, (1.3, 0.9), skin_level * rng.uniform(0.55, 0.9))  # The shadow of the socket.
    face = blur_plane(face, eye_radius / 3)

    for eye_center in eye_centers:
        iris_center = eye_center + gaze_offset
        eyeball = np.full_like(face, min(sclera_level, 255))
        draw_ellipse(eyeball, iris_center, (0.45, 0.45), iris_level)
        draw_ellipse(eyeball, iris_center, (0.2, 0.2), 10)  # The pupil.
        draw_ellipse(eyeball, iris_center + catchlight_offset, (0.1, 0.09), catchlight_level)
        opening_mask = np.zeros_like(face)
        draw_ellipse(opening_mask, eye_center, (1, opening_height), 1)
        face = np.where(opening_mask, eyeball, face)

        eyelid_level = 150 * skin_lightness
        brow_center = eye_center - [0, 0.8 * eye_radius]
        draw_ellipse(face, eye_center, (1, opening_height), lash_level, (180, 360), eye_radius / 7)
        draw_ellipse(face, eye_center, (1.1, opening_height + 0.25), eyelid_level, (200, 340), eye_radius / 14)
        draw_ellipse(face, brow_center, (1.5, brow_height), brow_level, (205, 335), eye_radius * brow_height / 2.5)

    face = blur_plane(_downsample_to_sample(face), sample_log_uniform(rng, 0.4, 0.9))
    alpha = blur_plane(_downsample_to_sample(alpha), 2)
    skin_tint = np.float32([1.1, 0.95, 0.85])[:, None, None]
    return composite_over(image, face * skin_tint, alpha)


def _downsample_to_sample(plane: np.ndarray) -> np.ndarray:
    """Convert a square uint8 `plane` to `SAMPLE_SIZE`×`SAMPLE_SIZE` float32 values of 0..1."""
    return cv2.resize(plane, (SAMPLE_SIZE, SAMPLE_SIZE), interpolation=cv2.INTER_AREA) / np.float32(255)
