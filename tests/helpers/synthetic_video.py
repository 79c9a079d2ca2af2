"""Generated sequences whose truth is known."""

import numpy as np
from scipy import ndimage


def create_scene(shape=(160, 320), seed=0):
    """Return an H×W×3 uint8 texture."""
    noise = np.random.default_rng(seed).normal(size=(*shape, 3))
    texture = sum(ndimage.gaussian_filter(noise, (sigma, sigma, 0.7)) * sigma for sigma in (1.2, 4))
    return (128 + 35 * texture / texture.std()).clip(16, 235).astype(np.uint8)


def create_panning_video(frame_count, speed=2, shape=(64, 96), seed=0):
    """Return T×H×W×3 frames from a camera that moves right by `speed` pixels a frame."""
    panorama = create_scene((shape[0], shape[1] + speed * frame_count), seed)
    return np.stack([panorama[:, speed * index : speed * index + shape[1]] for index in range(frame_count)])


def create_dissolve(first, second, start, length):
    """Return a cross-fade from the video `first` to `second`, over `length` frames from frame `start`."""
    weight = ((np.arange(len(first)) - start + 1) / length).clip(0, 1)[:, None, None, None]
    return np.rint(first * (1 - weight) + second * weight).astype(np.uint8)


def create_moving_square_mask(video, speed=0, top=24, left=20, size=16):
    """Return T×H×W masks of a square that moves right by `speed` pixels a frame."""
    masks = np.zeros(video.shape[:3], bool)
    for index, mask in enumerate(masks):
        mask[top : top + size, left + speed * index : left + speed * index + size] = True
    return masks
