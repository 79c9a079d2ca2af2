"""The PyTorch definition of the U-Net. `inpaintkit.detect.unet` runs the same architecture without PyTorch."""

from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from inpaintkit.detect.unet import LEVEL_COUNT, OUTPUT_COUNT

# The input and output channels of each 3×3 convolution.
LAYER_CHANNEL_COUNTS = [
    # The encoder has two layers for each level.
    (16, 32),
    (32, 32),
    (32, 32),
    (32, 32),
    (32, 64),
    (64, 64),
    (64, 64),
    (64, 64),
    # The decoder has one layer for each skip connection.
    (64, 32),
    (32, 32),
    (32, 32),
]
INITIAL_LOGIT = -4  # Most pixels are undamaged.


class UNet(torch.nn.Module):
    """A U-Net with additive skip connections, which operates on blocks of 2×2 pixels."""

    def __init__(self) -> None:
        super().__init__()
        # Kernels are stored as matrices, because the Muon optimizer requires 2-D parameters.
        self.kernels = torch.nn.ParameterList(
            torch.randn(out_channels, 9 * in_channels) * (1.5 / (9 * in_channels)) ** 0.5
            for in_channels, out_channels in LAYER_CHANNEL_COUNTS
        )
        self.norms = torch.nn.ModuleList(
            torch.nn.BatchNorm2d(out_channels, momentum=0.02) for _, out_channels in LAYER_CHANNEL_COUNTS
        )
        self.head = torch.nn.Conv2d(LAYER_CHANNEL_COUNTS[-1][1], 4 * OUTPUT_COUNT, kernel_size=1)
        torch.nn.init.constant_(self.head.bias, INITIAL_LOGIT)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return N×`OUTPUT_COUNT`×H×W logits for N×4×H×W `inputs` from `compute_features`."""
        layers = zip(self.kernels, self.norms, strict=True)

        def apply_next_layer(maps: torch.Tensor) -> torch.Tensor:
            kernel, norm = next(layers)
            weights = kernel.view(len(kernel), 3, 3, -1).permute(0, 3, 1, 2)
            return norm(functional.conv2d(maps, weights, padding=1)).relu_()

        input_maps = functional.pixel_unshuffle(inputs, 2).contiguous(memory_format=torch.channels_last)
        encoder_maps = [apply_next_layer(apply_next_layer(input_maps))]
        for _ in range(LEVEL_COUNT - 1):
            encoder_maps.append(apply_next_layer(apply_next_layer(functional.max_pool2d(encoder_maps[-1], 2))))

        decoder_maps = encoder_maps.pop()
        while encoder_maps:
            decoder_maps = apply_next_layer(encoder_maps.pop() + functional.interpolate(decoder_maps, scale_factor=2))
        return functional.pixel_shuffle(self.head(decoder_maps).contiguous(), 2)

    def export_weights(self, path: Path) -> None:
        """Write the float16 kernels and biases to the .npz file `path`, with batch normalization folded in.

        Each kernel has the axes rows × columns × input channels × output channels.
        """
        layers = []
        for kernel, norm in zip(self.kernels, self.norms, strict=True):
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            weights = kernel.T.reshape(3, 3, -1, len(kernel)) * gain
            layers.append((weights, norm.bias - gain * norm.running_mean))
        layers.append((self.head.weight.permute(2, 3, 1, 0), self.head.bias))

        arrays = {}
        for index, (weights, biases) in enumerate(layers):
            arrays[f"kernel{index}"] = weights.detach().half().contiguous().numpy()
            arrays[f"bias{index}"] = biases.detach().half().contiguous().numpy()
        np.savez_compressed(path, **arrays)
