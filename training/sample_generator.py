"""Training samples: a scene is aged, damaged and scanned, and each pixel gets a target and a loss weight."""

from typing import NamedTuple

import cv2
import numpy as np
from defect_layers import (
    draw_chips,
    draw_craquelure,
    draw_creases,
    draw_dust,
    draw_gouges,
    draw_hairs,
    draw_scuffs,
    draw_slashes,
    draw_tramlines,
    render_opaque_layer,
    render_translucent_layer,
)
from layer_canvas import SAMPLE_SIZE, DrawFunction, blur_plane, composite_over, crop_layer
from numpy.random import Generator
from random_sampling import choose_item, sample_log_uniform

from inpaintkit.detect.unet import (
    DARK_CRACK_OUTPUT,
    DARK_DEFECT_OUTPUT,
    ELONGATION_OUTPUT,
    LIGHT_CRACK_OUTPUT,
    LIGHT_DEFECT_OUTPUT,
    OUTPUT_COUNT,
)


class Sample(NamedTuple):
    """One training example. Its height and width are `SAMPLE_SIZE`."""

    image: np.ndarray  # 3×H×W, with values of 0..1.
    targets: np.ndarray  # `OUTPUT_COUNT`×H×W, 0 or 1.
    loss_weights: np.ndarray  # `OUTPUT_COUNT`×H×W.


class DefectParameters(NamedTuple):
    """The frequency and the importance of one type of defect."""

    probability: float  # That a damaged sample has this type.
    light_probability: float
    loss_weight: float  # Of its pixels. Without it, wide defects would dominate the loss.


# A type of defect is identified by the function that draws it.
TRANSLUCENT_DEFECTS = {  # A sample has any number of these.
    draw_dust: DefectParameters(probability=0.55, light_probability=0.5, loss_weight=2.5),
    draw_hairs: DefectParameters(probability=0.25, light_probability=0.5, loss_weight=1.5),
    draw_tramlines: DefectParameters(probability=0.25, light_probability=0.65, loss_weight=1.5),
    draw_scuffs: DefectParameters(probability=0.15, light_probability=0.7, loss_weight=1),
    draw_gouges: DefectParameters(probability=0.05, light_probability=0.55, loss_weight=0.5),
    draw_creases: DefectParameters(probability=0.16, light_probability=0.94, loss_weight=1.2),
    draw_craquelure: DefectParameters(probability=0.06, light_probability=0.3, loss_weight=1),
}
OPAQUE_DEFECTS = {  # An opaque sample has exactly one of these.
    draw_chips: DefectParameters(probability=0.3, light_probability=0.45, loss_weight=1.5),
    draw_slashes: DefectParameters(probability=0.45, light_probability=0.4, loss_weight=0.7),
    draw_craquelure: TRANSLUCENT_DEFECTS[draw_craquelure]._replace(probability=0.25),
}
ALL_DEFECTS = TRANSLUCENT_DEFECTS | OPAQUE_DEFECTS
SPECK_DEFECTS = draw_dust, draw_chips
CRACK_DEFECTS = draw_creases, draw_craquelure, draw_scuffs, draw_gouges

TRANSLUCENT_LAYER_COUNT = 1000  # Of each type of defect.
OPAQUE_LAYER_COUNT = 500
GRAIN_TEXTURE_COUNT = 64
UNDAMAGED_PROBABILITY = 0.22
OLD_PRINT_CREASE_FACTOR = 2.5  # Multiplies the probability of creases.
BOUNDARY_LOSS_WEIGHT = 0.15  # For the pixels next to a defect. Filling one of them does little harm.
MIN_VISIBLE_CONTRAST = 0.02  # For a defect on a smooth background without grain.


class SampleGenerator:
    """A converter of undamaged 3×`SAMPLE_SIZE`×`SAMPLE_SIZE` scenes to random training samples."""

    def __init__(self, rng: Generator) -> None:
        self.rng = rng
        self.translucent_layers = {
            defect: [render_translucent_layer(rng, defect) for _ in range(TRANSLUCENT_LAYER_COUNT)]
            for defect in TRANSLUCENT_DEFECTS
        }
        self.grain_textures = [_generate_grain_texture(rng) for _ in range(GRAIN_TEXTURE_COUNT)]
        (opaque_rng,) = rng.spawn(1)
        self.opaque_layers = {
            defect: [render_opaque_layer(opaque_rng, defect) for _ in range(OPAQUE_LAYER_COUNT)]
            for defect in OPAQUE_DEFECTS
        }

    def generate_sample(self, scene: np.ndarray) -> Sample:
        """Return a sample of `scene` with a random subset of `TRANSLUCENT_DEFECTS`, which may be empty."""
        rng = self.rng
        is_old_print = rng.random() < 0.5
        image = self._simulate_aging(scene, is_old_print)
        grain_sigma = sample_log_uniform(rng, 0.002, 0.04)
        targets, loss_weights = _create_undamaged_labels()
        if rng.random() > UNDAMAGED_PROBABILITY:
            min_contrast = _compute_visibility_threshold(image, grain_sigma)
            # All types usually use this one variate, because the defects of one scan mostly have one polarity.
            common_variate = rng.random()
            for defect, parameters in TRANSLUCENT_DEFECTS.items():
                factor = OLD_PRINT_CREASE_FACTOR if is_old_print and defect is draw_creases else 1
                if rng.random() < parameters.probability * factor:
                    polarity_variate = common_variate if rng.random() < 0.9 else rng.random()
                    is_light = polarity_variate < parameters.light_probability
                    alpha = crop_layer(rng, choose_item(rng, self.translucent_layers[defect]))
                    image, contrast = self._add_defect(image, defect, alpha, is_light)
                    _label_defect(targets, loss_weights, defect, is_light, alpha, contrast > min_contrast)
        return Sample(self._simulate_scanner(image, grain_sigma), targets, loss_weights)

    def generate_opaque_sample(self, scene: np.ndarray) -> Sample:
        """Return a sample of `scene` with one of `OPAQUE_DEFECTS`, in nearly white or nearly black."""
        rng = self.rng
        image = self._simulate_aging(scene, is_old_print=rng.random() < 0.35)
        probabilities = [parameters.probability for parameters in OPAQUE_DEFECTS.values()]
        defect = list(OPAQUE_DEFECTS)[rng.choice(len(OPAQUE_DEFECTS), p=probabilities)]
        is_light = rng.random() < OPAQUE_DEFECTS[defect].light_probability
        alpha = crop_layer(rng, choose_item(rng, self.opaque_layers[defect]))
        color_offset = max(rng.uniform(-0.06, 0.15), 0) * rng.uniform(0.8, 1.2, 3)  # From pure white or black.
        opacity = min(rng.uniform(0.7, 1.5), 1)
        damaged_image = composite_over(image, np.abs(is_light - color_offset), alpha * opacity)

        contrast = (damaged_image - image).mean(axis=0) * (1 if is_light else -1)
        targets, loss_weights = _create_undamaged_labels()
        _label_defect(targets, loss_weights, defect, is_light, alpha, contrast > 2 * MIN_VISIBLE_CONTRAST)
        grain_sigma = sample_log_uniform(rng, 0.0005, 0.015)
        return Sample(self._simulate_scanner(damaged_image, grain_sigma), targets, loss_weights)

    def _simulate_aging(self, scene: np.ndarray, is_old_print: bool) -> np.ndarray:
        """Return `scene` with a random orientation, color, tone and sharpness. An old print is gray or sepia."""
        rng = self.rng
        image = np.rot90(scene, choose_item(rng, [0, 0, 1, 2, 3]), axes=(1, 2))
        image = image[:, :, :: choose_item(rng, [1, -1])]
        gamma = sample_log_uniform(rng, 0.6, 1.6)
        image = np.ascontiguousarray(image).clip(1e-4, 1) ** gamma

        gray = image.mean(axis=0)
        if is_old_print and rng.random() < 0.5:
            image = np.array([gray, gray, gray])
        elif is_old_print:
            sepia_gammas = sample_log_uniform(rng, 1.03, 1.5) ** np.float32([-0.7, 0, 1])
            image = np.array([gray**channel_gamma for channel_gamma in sepia_gammas])
        else:
            saturation = rng.uniform(0.3, 1.2)
            color_cast = 0.03 * rng.standard_normal((3, 1, 1), np.float32)
            image = gray + (image - gray) * saturation + color_cast

        if rng.random() < 0.08:  # A negative.
            image = 1 - image
        gain = sample_log_uniform(rng, 0.6, 1.4)
        image = image * gain + rng.random() * (1 - gain) * 0.7
        if rng.random() < 0.45:
            sigma = sample_log_uniform(rng, 0.45, 2)
            image = np.array([blur_plane(plane, sigma) for plane in image])
        return image.clip(0, 1)

    def _add_defect(
        self, image: np.ndarray, defect: DrawFunction, alpha: np.ndarray, is_light: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `image` with `defect` composited by the H×W `alpha`, and the H×W contrast of the defect."""
        rng = self.rng
        opacity = 1 if defect is draw_gouges else min(sample_log_uniform(rng, 0.28, 1.6), 1)
        gray_level = abs(is_light - sample_log_uniform(rng, 0.01, 0.25))
        color = gray_level + rng.normal(0, sample_log_uniform(rng, 0.003, 0.06), 3)
        original_gray = image.mean(axis=0)
        if defect is draw_creases and is_light:
            color -= sample_log_uniform(rng, 0.01, 0.35) * np.array([0, 0.35, 1])  # Exposed paper turns yellow.
            if rng.random() < 0.5:  # The fold casts a shadow.
                shadow = np.roll(blur_plane(alpha, 0.9), rng.integers(-2, 3, 2), (0, 1))
                image = image * (1 - rng.uniform(0.1, 0.6) * opacity * shadow)
        elif defect is draw_tramlines and rng.random() < 0.3:  # The scratch removes only some of the dye layers.
            color += rng.normal(0, 0.15, 3)
        image = composite_over(image, color.clip(0, 1), alpha * opacity)
        return image, (image.mean(axis=0) - original_gray) * (1 if is_light else -1)

    def _simulate_scanner(self, image: np.ndarray, grain_sigma: float) -> np.ndarray:
        """Return `image` with grain and 8-bit quantization, and at random sharpened, JPEG-compressed or grayscale."""
        rng = self.rng
        if rng.random() < 0.35:  # Unsharp masking.
            gray = image.mean(axis=0)
            amount = rng.uniform(0.2, 1.3)
            image = image + amount * (gray - blur_plane(gray, rng.uniform(0.6, 1.5)))
        image = image + grain_sigma * self._sample_grain()
        if rng.random() < 0.3:  # Color grain.
            image += grain_sigma * 0.6 * np.array([self._sample_grain() for _ in image])

        pixels = cv2.merge(list((255 * image + 0.5).clip(0, 255).astype(np.uint8)))
        if rng.random() < 0.4:
            quality = int(rng.integers(60, 98))
            _, jpeg_bytes = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
            pixels = cv2.imdecode(jpeg_bytes, cv2.IMREAD_COLOR)
        planes = np.array(cv2.split(pixels), np.float32) / 255
        if rng.random() < 0.15:
            gray = planes.mean(axis=0)
            return np.array([gray, gray, gray])
        return planes

    def _sample_grain(self) -> np.ndarray:
        top, left = self.rng.integers(SAMPLE_SIZE, size=2)
        return choose_item(self.rng, self.grain_textures)[top : top + SAMPLE_SIZE, left : left + SAMPLE_SIZE]


def _generate_grain_texture(rng: Generator) -> np.ndarray:
    """Return blurred Gaussian noise of unit variance, with twice the height and width of a sample."""
    white_noise = rng.standard_normal((2 * SAMPLE_SIZE, 2 * SAMPLE_SIZE), np.float32)
    grain = blur_plane(white_noise, sample_log_uniform(rng, 0.25, 1.1))
    return grain / grain.std()


def _compute_visibility_threshold(image: np.ndarray, grain_sigma: float) -> np.ndarray:
    """Return the H×W contrast above which a defect is visible in the texture of `image` and in the grain.

    An invisible defect must not be a target, or the network would learn to detect all texture.
    """
    gray = image.mean(axis=0)
    roughness = cv2.blur(np.abs(gray - cv2.blur(gray, (5, 5))), (9, 9))
    return MIN_VISIBLE_CONTRAST + 1.3 * grain_sigma + 0.8 * roughness


def _dilate_plane(plane: np.ndarray, size: int) -> np.ndarray:
    return cv2.dilate(plane, np.ones((size, size), np.uint8))


def _create_undamaged_labels() -> tuple[np.ndarray, np.ndarray]:
    """Return the targets and the loss weights of a sample without defects."""
    shape = (OUTPUT_COUNT, SAMPLE_SIZE, SAMPLE_SIZE)
    targets = np.zeros(shape, np.float32)
    loss_weights = np.ones(shape, np.float32)
    loss_weights[ELONGATION_OUTPUT] = 0  # It is defined only on defects.
    return targets, loss_weights


def _label_defect(
    targets: np.ndarray,
    loss_weights: np.ndarray,
    defect: DrawFunction,
    is_light: bool,
    alpha: np.ndarray,
    is_visible: np.ndarray,
) -> None:
    """Update `targets` and `loss_weights` in place for a layer of `defect`. `alpha` and `is_visible` are H×W."""
    defect_mask = is_visible & (alpha > 0.2 * _dilate_plane(alpha, 5))
    affected_mask = _dilate_plane((alpha > 0.02).view(np.uint8), 3).view(bool)
    boundary_weights = _dilate_plane(defect_mask.view(np.uint8), 5) * np.float32(BOUNDARY_LOSS_WEIGHT)
    defect_weights = np.where(defect_mask, ALL_DEFECTS[defect].loss_weight, boundary_weights)

    # An output has no loss on the lines that it need not detect. Specks stay negative examples for the crack outputs.
    is_line = defect not in SPECK_DEFECTS
    defect_output = LIGHT_DEFECT_OUTPUT if is_light else DARK_DEFECT_OUTPUT
    crack_output = LIGHT_CRACK_OUTPUT if is_light else DARK_CRACK_OUTPUT
    is_target_by_output = {defect_output: defect is not draw_craquelure}
    if is_line:
        is_target_by_output[crack_output] = defect in CRACK_DEFECTS
    for output, is_target in is_target_by_output.items():
        is_unlabeled = affected_mask & (targets[output] == 0)
        np.copyto(loss_weights[output], defect_weights if is_target else 0, where=is_unlabeled)
        np.maximum(targets[output], defect_mask & is_target, out=targets[output])

    np.copyto(loss_weights[ELONGATION_OUTPUT], 1, where=defect_mask)
    np.copyto(targets[ELONGATION_OUTPUT], is_line, where=defect_mask)
