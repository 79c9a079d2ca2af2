"""Indexed color, and quantization of a fill to the colors that an image already has."""

from dataclasses import dataclass

import numpy as np

from inpaintkit.core.dtypes import get_white_level

MAX_COLOR_PAIR_COUNT = 1 << 20  # Pairs of colors that are compared at a time.


@dataclass(frozen=True)
class Palette:
    """An image in indexed form."""

    colors: np.ndarray  # N×C, with the dtype of the pixels.
    indices: np.ndarray  # H×W. They are kept because two classes may share a color.

    def to_pixels(self) -> np.ndarray:
        """Return the H×W×C colors of the pixels."""
        return self.colors.take(self.indices, axis=0, mode="clip")

    def get_used_entries(self, mask: np.ndarray | None = None) -> np.ndarray:
        """Return, for each color, whether a pixel has it. An H×W `mask` limits the pixels."""
        indices = self.indices if mask is None else self.indices[mask]
        is_used = np.zeros(len(self.colors), bool)
        is_used[indices.clip(max=min(len(is_used) - 1, np.iinfo(indices.dtype).max))] = True
        return is_used


def extract_palette(pixels: np.ndarray) -> Palette:
    """Return the distinct colors of H×W or H×W×C `pixels`, with each pixel's index."""
    colors, indices = find_unique_rows(pixels.reshape(pixels.shape[0] * pixels.shape[1], -1))
    return Palette(colors, indices.astype(np.min_scalar_type(len(colors) - 1)).reshape(pixels.shape[:2]))


def find_unique_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of N×C `values`, and each row's index among them."""
    keys = np.zeros(len(values), np.int64)
    for channel in values.T:  # Sorting integers is far quicker than sorting rows.
        ranks = channel if channel.dtype == np.uint8 else np.unique(channel, return_inverse=True)[1]
        rank_count = int(ranks.max(initial=0)) + 1
        if (int(keys.max(initial=0)) + 1) * rank_count > np.iinfo(np.int64).max:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * rank_count + ranks
    _, first_rows, indices = np.unique(keys, return_index=True, return_inverse=True)
    return values[first_rows], indices


def quantize_to_palette(
    palette: Palette, pixels: np.ndarray, hole: np.ndarray, known: np.ndarray, has_alpha: bool
) -> Palette:
    """Return `palette` with each pixel of `hole` set to the entry nearest `pixels` that a `known` pixel uses."""
    entries = np.flatnonzero(palette.get_used_entries(known))
    indices = palette.indices.copy()
    indices[hole] = entries[find_nearest_colors(pixels[hole], palette.colors[entries], has_alpha)]
    return Palette(palette.colors, indices)


def find_nearest_colors(colors: np.ndarray, candidates: np.ndarray, has_alpha: bool) -> np.ndarray:
    """Return, for each of N×C `colors`, the index of the nearest of M×C `candidates`."""
    candidates = premultiply_colors(candidates, has_alpha)
    unique_colors, color_indices = find_unique_rows(colors)
    batch_count = len(unique_colors) * len(candidates) // MAX_COLOR_PAIR_COUNT + 1
    batches = np.array_split(premultiply_colors(unique_colors, has_alpha), batch_count)
    nearest = np.concatenate([np.square(batch[:, None] - candidates).sum(axis=2).argmin(axis=1) for batch in batches])
    return nearest[color_indices]


def premultiply_colors(colors: np.ndarray, has_alpha: bool) -> np.ndarray:
    """Return N×C `colors` in 0..1, multiplied by alpha so that the hidden color of a transparent entry is ignored."""
    normalized = colors / np.float32(get_white_level(colors.dtype))
    if has_alpha:
        normalized[:, :-1] *= normalized[:, -1:]
    return normalized
