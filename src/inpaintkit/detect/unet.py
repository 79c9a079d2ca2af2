"""Inference, without PyTorch, for the U-Net that training/train.py trains.

Feature maps are H×W×C float32 arrays that include a one-pixel border of zeros, which is the convolutions' padding.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from inpaintkit.detect.unet_features import compute_features
from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import LANE_COUNT, broadcast_scalar, load_lanes, load_scalar, maximum, store_lanes

# Indices of the network's output planes.
LIGHT_DEFECT_OUTPUT = 0  # Dust and scratches.
DARK_DEFECT_OUTPUT = 1
ELONGATION_OUTPUT = 2  # Positive for a line, such as a scratch, and negative for a speck.
LIGHT_CRACK_OUTPUT = 3
DARK_CRACK_OUTPUT = 4
OUTPUT_COUNT = 5

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")
LEVEL_COUNT = 4
COARSEST_STRIDE = 2**LEVEL_COUNT  # In image pixels. The finest level already has a stride of 2.

# The convolution keeps the sums of this many adjacent pixels and output channels in registers.
BLOCK_PIXEL_COUNT = 4
BLOCK_CHANNEL_COUNT = 2 * LANE_COUNT
MIN_INPUT_SIZE = BLOCK_PIXEL_COUNT * COARSEST_STRIDE  # So that the coarsest level is at least one block wide.


class ConvolutionLayer(NamedTuple):
    """The float32 parameters of one layer. The output channels are zero-padded to complete blocks."""

    weights: np.ndarray  # Channel blocks × kernel rows × (kernel columns · input channels) × `BLOCK_CHANNEL_COUNT`.
    biases: np.ndarray


def predict_logits(planes: np.ndarray) -> np.ndarray:
    """Return the network's `OUTPUT_COUNT`×H×W logits for C×H×W float32 `planes` with values of about 0..1."""
    height, width = planes.shape[1:]
    padding = [(0, max(-length % COARSEST_STRIDE, MIN_INPUT_SIZE - length)) for length in (height, width)]
    inputs = compute_features(np.pad(planes, [(0, 0), *padding], "symmetric"))
    layers = iter(_load_layers())

    def apply_next_layer(maps: np.ndarray, min_value: float = 0.0) -> np.ndarray:
        """Apply a convolution and a ReLU, or no activation if `min_value` is -inf."""
        weights, biases = next(layers)
        output_maps = np.zeros((*maps.shape[:2], len(biases)), np.float32)
        _convolve_maps(maps, weights, biases, min_value, output_maps)
        return output_maps

    encoder_maps = [apply_next_layer(apply_next_layer(_convert_space_to_depth(inputs)))]
    for _ in range(LEVEL_COUNT - 1):
        encoder_maps.append(apply_next_layer(apply_next_layer(_apply_max_pooling(encoder_maps[-1]))))

    decoder_maps = encoder_maps.pop()
    while encoder_maps:
        _add_upsampled_maps(decoder_maps, encoder_maps[-1])  # The skip connections are additive.
        decoder_maps = apply_next_layer(encoder_maps.pop())

    logits = _convert_depth_to_space(apply_next_layer(decoder_maps, min_value=-np.inf), OUTPUT_COUNT)
    return logits[:, :height, :width]


@functools.cache
def _load_layers() -> list[ConvolutionLayer]:
    """Load the layers in order. The file stores each kernel as rows × columns × input channels × output channels."""
    layers = []
    with np.load(WEIGHTS_PATH, allow_pickle=False) as arrays:
        for index in range(len(arrays) // 2):
            biases = arrays[f"bias{index}"]
            channel_padding = (0, -len(biases) % BLOCK_CHANNEL_COUNT)
            biases = np.pad(biases, channel_padding)
            weights = np.pad(arrays[f"kernel{index}"], [(0, 0), (0, 0), (0, 0), channel_padding])
            block_count = len(biases) // BLOCK_CHANNEL_COUNT
            blocks = weights.reshape(len(weights), -1, block_count, BLOCK_CHANNEL_COUNT).transpose(2, 0, 1, 3)
            layers.append(ConvolutionLayer(blocks.astype(np.float32, order="C"), biases.astype(np.float32)))
    return layers


@kernel
def _convolve_maps(
    maps: np.ndarray, weights: np.ndarray, biases: np.ndarray, min_value: float, output_maps: np.ndarray
) -> None:
    """Cross-correlate `maps` with `weights`, add `biases`, clamp below at `min_value`, and store in `output_maps`.

    `weights` has the layout of `ConvolutionLayer`, so the taps of one kernel row are consecutive in `maps`. Each
    block of sums is `BLOCK_PIXEL_COUNT` pixels by two vectors: the low and the high half of its output channels.
    """
    height, width, channel_count = maps.shape
    block_count, kernel_size, tap_count, _ = weights.shape
    flat_rows = maps.reshape(height, width * channel_count)
    min_values = broadcast_scalar(min_value)
    for y in range(1, height - 1):
        for block in range(block_count):
            low_channel = block * BLOCK_CHANNEL_COUNT
            high_channel = block * BLOCK_CHANNEL_COUNT + LANE_COUNT
            for block_start in range(1, width - 1, BLOCK_PIXEL_COUNT):
                x = min(block_start, width - 1 - BLOCK_PIXEL_COUNT)  # The last block may overlap the previous one.
                low_sum0 = low_sum1 = low_sum2 = low_sum3 = load_lanes(biases, low_channel)
                high_sum0 = high_sum1 = high_sum2 = high_sum3 = load_lanes(biases, high_channel)
                for kernel_row in range(kernel_size):
                    input_row = y + kernel_row - kernel_size // 2
                    first_index = (x - kernel_size // 2) * channel_count
                    for tap in range(tap_count):
                        low_weights = load_lanes(weights, (block, kernel_row, tap, 0))
                        high_weights = load_lanes(weights, (block, kernel_row, tap, LANE_COUNT))
                        index = first_index + tap
                        input0 = load_scalar(flat_rows, (input_row, index))
                        input1 = load_scalar(flat_rows, (input_row, index + channel_count))
                        input2 = load_scalar(flat_rows, (input_row, index + 2 * channel_count))
                        input3 = load_scalar(flat_rows, (input_row, index + 3 * channel_count))
                        low_sum0 = low_sum0 + low_weights * input0
                        low_sum1 = low_sum1 + low_weights * input1
                        low_sum2 = low_sum2 + low_weights * input2
                        low_sum3 = low_sum3 + low_weights * input3
                        high_sum0 = high_sum0 + high_weights * input0
                        high_sum1 = high_sum1 + high_weights * input1
                        high_sum2 = high_sum2 + high_weights * input2
                        high_sum3 = high_sum3 + high_weights * input3
                sums = (low_sum0, high_sum0), (low_sum1, high_sum1), (low_sum2, high_sum2), (low_sum3, high_sum3)
                for offset, (low_sum, high_sum) in enumerate(sums):
                    store_lanes(output_maps, (y, x + offset, low_channel), maximum(low_sum, min_values))
                    store_lanes(output_maps, (y, x + offset, high_channel), maximum(high_sum, min_values))


@kernel
def _convert_space_to_depth(planes: np.ndarray) -> np.ndarray:
    """Convert C×H×W `planes` to feature maps of half the size, with each 2×2 block as 4 channels."""
    plane_count, height, width = planes.shape
    maps = np.zeros((height // 2 + 2, width // 2 + 2, 4 * plane_count), np.float32)
    for y in range(height):
        for plane in range(plane_count):
            for x in range(width):
                maps[y // 2 + 1, x // 2 + 1, 4 * plane + 2 * (y % 2) + x % 2] = planes[plane, y, x]
    return maps


@kernel
def _convert_depth_to_space(maps: np.ndarray, plane_count: int) -> np.ndarray:
    """Convert `maps` to `plane_count`×H×W planes. This is the inverse of `_convert_space_to_depth`."""
    height = 2 * maps.shape[0] - 4
    width = 2 * maps.shape[1] - 4
    planes = np.empty((plane_count, height, width), np.float32)
    for y in range(height):
        for plane in range(plane_count):
            for x in range(width):
                planes[plane, y, x] = maps[y // 2 + 1, x // 2 + 1, 4 * plane + 2 * (y % 2) + x % 2]
    return planes


@kernel
def _apply_max_pooling(maps: np.ndarray) -> np.ndarray:
    """Return feature maps of half the size, with the maximum of each 2×2 block of `maps`."""
    pooled_maps = np.zeros((maps.shape[0] // 2 + 1, maps.shape[1] // 2 + 1, maps.shape[2]), np.float32)
    for y in range(1, pooled_maps.shape[0] - 1):
        for x in range(1, pooled_maps.shape[1] - 1):
            for channel in range(0, maps.shape[2], LANE_COUNT):
                top_left = load_lanes(maps, (2 * y - 1, 2 * x - 1, channel))
                top_right = load_lanes(maps, (2 * y - 1, 2 * x, channel))
                bottom_left = load_lanes(maps, (2 * y, 2 * x - 1, channel))
                bottom_right = load_lanes(maps, (2 * y, 2 * x, channel))
                block_maximum = maximum(maximum(top_left, top_right), maximum(bottom_left, bottom_right))
                store_lanes(pooled_maps, (y, x, channel), block_maximum)
    return pooled_maps


@kernel
def _add_upsampled_maps(coarse_maps: np.ndarray, fine_maps: np.ndarray) -> None:
    """Add `coarse_maps`, upsampled 2× by nearest neighbor, to `fine_maps` in place."""
    for y in range(1, fine_maps.shape[0] - 1):
        for x in range(1, fine_maps.shape[1] - 1):
            for channel in range(0, fine_maps.shape[2], LANE_COUNT):
                fine_values = load_lanes(fine_maps, (y, x, channel))
                coarse_values = load_lanes(coarse_maps, ((y + 1) // 2, (x + 1) // 2, channel))
                store_lanes(fine_maps, (y, x, channel), fine_values + coarse_values)
