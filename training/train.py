"""Train the U-Net that detects dust, scratches and cracks, and write its weights. Requires Debian's apt-get."""

import argparse
import collections
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from random_sampling import choose_item
from sample_generator import Sample, SampleGenerator
from scene_generator import SceneGenerator
from sources import SourceAssets
from unet_model import UNet

from inpaintkit.detect.unet import DARK_DEFECT_OUTPUT, LIGHT_DEFECT_OUTPUT, WEIGHTS_PATH
from inpaintkit.detect.unet_features import compute_features

SEED = 0
DEFAULT_STEP_COUNT = 36_000
CHECKPOINT_INTERVAL_STEPS = 2000
BATCH_SIZE = 12

PEAK_LEARNING_RATE = 3e-3
WARMUP_STEP_COUNT = 200
DECAY_FRACTION = 0.5  # The learning rate falls linearly to zero over this final fraction of the steps.
MAX_GRADIENT_NORM = 2000

# Hard negative mining: the new scene of each batch with the most false positives goes into a replay buffer.
REPLAY_BUFFER_SIZE = 2000
REPLAYED_SCENES_PER_BATCH = 3
NEW_SCENES_PER_BATCH = BATCH_SIZE - REPLAYED_SCENES_PER_BATCH

TRANSLUCENT_ONLY_STEP_COUNT = 10_000  # Opaque samples are used only after this many steps.
OPAQUE_SAMPLES_PER_BATCH = 2

OUTPUT_LOSS_WEIGHTS = torch.tensor([1, 1, 0.3, 0.3, 0.3])[:, None, None]


class Trainer:
    """The state of a training run of `step_count` steps."""

    def __init__(self, assets: SourceAssets, step_count: int) -> None:
        self.step_count = step_count
        self.rng = np.random.default_rng(SEED)
        torch.manual_seed(SEED)
        self.scene_generator = SceneGenerator(self.rng, assets)
        self.sample_generator = SampleGenerator(self.rng)
        self.model = UNet()
        self.optimizers = [
            torch.optim.Muon(self.model.kernels, PEAK_LEARNING_RATE, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam([*self.model.norms.parameters(), *self.model.head.parameters()], PEAK_LEARNING_RATE),
        ]
        self.replay_buffer = collections.deque([self.scene_generator.generate_scene()], REPLAY_BUFFER_SIZE)
        self.error_history: list[float] = []  # One element for each completed step.

    def run_step(self, step: int) -> None:
        """Generate a batch and update the model. `step` counts from 1."""
        scenes = [self.scene_generator.generate_scene() for _ in range(NEW_SCENES_PER_BATCH)]
        scenes += [choose_item(self.rng, self.replay_buffer) for _ in range(REPLAYED_SCENES_PER_BATCH)]
        opaque_count = OPAQUE_SAMPLES_PER_BATCH if step > TRANSLUCENT_ONLY_STEP_COUNT else 0
        samples = [self.sample_generator.generate_opaque_sample(scene) for scene in scenes[:opaque_count]]
        samples += [self.sample_generator.generate_sample(scene) for scene in scenes[opaque_count:]]

        mean_error, false_positive_errors = compute_gradients(self.model, samples)
        self.replay_buffer.append(scenes[false_positive_errors[:NEW_SCENES_PER_BATCH].argmax()])
        self.error_history.append(mean_error)

        torch.nn.utils.clip_grad_norm_(self.model.parameters(), MAX_GRADIENT_NORM)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = compute_learning_rate(step, self.step_count)
            optimizer.step()
            optimizer.zero_grad()

    def save_checkpoint(self, path: Path) -> None:
        """Write the state that an interrupted run needs to continue to `path`."""
        state_dicts = [component.state_dict() for component in (self.model, *self.optimizers)]
        replay_scenes = [torch.from_numpy(scene) for scene in self.replay_buffer]
        torch.save((state_dicts, self.rng.bit_generator.state, replay_scenes, self.error_history), path)

    def load_checkpoint(self, path: Path) -> None:
        """Restore the state that `save_checkpoint` wrote to `path`."""
        state_dicts, rng_state, replay_scenes, error_history = torch.load(path)
        for component, state_dict in zip((self.model, *self.optimizers), state_dicts, strict=True):
            component.load_state_dict(state_dict)
        self.rng.bit_generator.state = rng_state
        self.replay_buffer = collections.deque((scene.numpy() for scene in replay_scenes), REPLAY_BUFFER_SIZE)
        self.error_history = error_history


def compute_learning_rate(step: int, step_count: int) -> float:
    """Return the learning rate of a trapezoidal schedule at `step`, which counts from 1 to `step_count`."""
    warmup_factor = step / WARMUP_STEP_COUNT
    decay_factor = (step_count + 1 - step) / (DECAY_FRACTION * step_count)
    return PEAK_LEARNING_RATE * min(warmup_factor, 1, decay_factor)


def compute_gradients(model: UNet, samples: list[Sample]) -> tuple[float, np.ndarray]:
    """Backpropagate the weighted binary cross-entropy of `samples` through `model`.

    Return the weighted squared error of the two defect outputs: its mean over `samples`, and for each sample the
    part of it that is due to false positives.
    """
    inputs = torch.from_numpy(np.array([compute_features(sample.image) for sample in samples]))
    targets = torch.from_numpy(np.array([sample.targets for sample in samples]))
    loss_weights = torch.from_numpy(np.array([sample.loss_weights for sample in samples]))
    # An error matters more at high contrast. This factor depends only on the inputs, so the logits stay calibrated.
    compressed_detail = inputs[:, 2:3]
    loss_weights *= 0.5 + compressed_detail.abs()
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(inputs.bfloat16())

    # The derivative of the cross-entropy with respect to a logit is the probability minus the target.
    residuals = logits.detach().float().sigmoid_().sub_(targets)
    logit_gradients = loss_weights.mul_(residuals).mul_(OUTPUT_LOSS_WEIGHTS)
    logits.backward((logit_gradients / len(samples)).bfloat16())

    defect_outputs = slice(LIGHT_DEFECT_OUTPUT, DARK_DEFECT_OUTPUT + 1)
    defect_gradients = logit_gradients[:, defect_outputs]
    defect_residuals = residuals[:, defect_outputs]
    mean_error = float((defect_gradients * defect_residuals).sum()) / len(samples)
    false_positive_errors = (defect_gradients.clamp(min=0) * defect_residuals).sum(dim=(1, 2, 3))
    return mean_error, false_positive_errors.numpy()


def train_model(assets: SourceAssets, step_count: int, output_path: Path, checkpoint_path: Path | None) -> None:
    """Train for `step_count` steps, and write the weights to `output_path`. Resume from any `checkpoint_path`."""
    trainer = Trainer(assets, step_count)
    if checkpoint_path and checkpoint_path.exists():
        trainer.load_checkpoint(checkpoint_path)
    for step in range(len(trainer.error_history) + 1, step_count + 1):
        trainer.run_step(step)
        if step % CHECKPOINT_INTERVAL_STEPS == 0 or step == step_count:
            recent_error = np.mean(trainer.error_history[-CHECKPOINT_INTERVAL_STEPS:])
            print(f"step {step}: error {recent_error:.1f}, {time.process_time():.0f} CPU s", flush=True)
            trainer.model.export_weights(output_path)
            if checkpoint_path:
                trainer.save_checkpoint(checkpoint_path)


def main() -> None:
    """Parse the command line and train."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source_directory", type=Path, help="where the Debian packages are downloaded and unpacked")
    parser.add_argument("--steps", type=int, default=DEFAULT_STEP_COUNT, help="the number of optimizer steps")
    parser.add_argument("--output", type=Path, default=WEIGHTS_PATH, help="the .npz file to write the weights to")
    parser.add_argument("--checkpoint", type=Path, help="save the state in this file, and resume from it if it exists")
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # The order of summation, and so the weights, would depend on the number of threads.
    cv2.setNumThreads(1)
    assets = SourceAssets(arguments.source_directory.resolve())
    train_model(assets, arguments.steps, arguments.output, arguments.checkpoint)


if __name__ == "__main__":
    main()
