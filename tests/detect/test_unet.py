"""The U-Net's kernels, compared with a direct implementation in scipy."""

import numpy as np
import pytest
from scipy import ndimage, signal
from skimage import data

from inpaintkit.detect.unet import WEIGHTS_PATH, predict_logits
from inpaintkit.detect.unet_features import compute_features

POOLING_COUNT = 3


def load_layers():
    """Return the kernel and the biases of each layer, in the order of use."""
    with np.load(WEIGHTS_PATH) as arrays:
        return [(arrays[f"kernel{index}"], arrays[f"bias{index}"]) for index in range(len(arrays) // 2)]


def apply_convolution(activations, layer):
    """Apply a zero-padded `layer` to H×W×C `activations`."""
    kernel, biases = layer
    radius = len(kernel) // 2
    padded = np.pad(activations, [(radius, radius), (radius, radius), (0, 0)])
    output_kernels = np.moveaxis(kernel.astype(float), -1, 0)
    return np.dstack([signal.correlate(padded, output_kernel, "valid") for output_kernel in output_kernels]) + biases


def predict_reference_logits(planes):
    """Return the 5×64×80 logits of 3×64×80 `planes`."""
    layers = iter(load_layers())

    def apply_relu_layer(activations):
        return np.maximum(apply_convolution(activations, next(layers)), 0)

    # Space to depth: each 2×2 block of the 4 features becomes 16 channels.
    activations = compute_features(planes).reshape(4, 32, 2, 40, 2).transpose(1, 3, 0, 2, 4).reshape(32, 40, 16)
    activations = apply_relu_layer(apply_relu_layer(activations))
    skip_connections = []
    for _ in range(POOLING_COUNT):
        skip_connections.append(activations)
        pooled = ndimage.maximum_filter(activations, (2, 2, 1))[1::2, 1::2]
        activations = apply_relu_layer(apply_relu_layer(pooled))
    for skip_connection in reversed(skip_connections):
        upsampled = activations.repeat(2, axis=0).repeat(2, axis=1)
        activations = apply_relu_layer(skip_connection + upsampled)
    logits = apply_convolution(activations, next(layers))
    return logits.reshape(32, 40, 5, 2, 2).transpose(2, 0, 3, 1, 4).reshape(5, 64, 80)  # Depth to space.


@pytest.mark.slow
def test_predict_logits_matches_scipy():
    photo = data.stereo_motorcycle()[0][80:144, 200:280]
    planes = np.ascontiguousarray(np.moveaxis(photo, -1, 0) / np.float32(255))
    np.testing.assert_allclose(predict_logits(planes), predict_reference_logits(planes), atol=1e-3)
