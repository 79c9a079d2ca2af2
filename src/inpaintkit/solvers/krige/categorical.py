"""Kriging of class labels.

The signed distance from the outline of each class is kriged, and a pixel takes the class with the largest result.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from inpaintkit.core.box import Box
from inpaintkit.solvers.krige.multiscale import KrigingContext, predict_plane
from inpaintkit.solvers.krige.neighborhoods import compute_chamfer_distance

# Signed distances saturate at this scale, because a hole may hide a nearer outline.
DISTANCE_SCALE_PIXELS = 12.0
# A class is a candidate if it comes this near to a target, or holds the nearest known pixel of one.
MAX_CANDIDATE_DISTANCE_PIXELS = 3
# A target can take a class whose distance is at most this ratio times that of the nearest known pixel, plus the slack.
MAX_CLASS_DISTANCE_RATIO = 2
CLASS_DISTANCE_SLACK_PIXELS = 6
CLASS_CONTEXT_MARGIN_PIXELS = 20  # Around the pixels that can take a class.
DEVIATION_EPSILON = 1e-6


class LabelPrediction(NamedTuple):
    """Predicted class labels and their uncertainty, both H×W."""

    labels: np.ndarray
    error_probability: np.ndarray  # Zero unless `KrigingContext.needs_variance` is set.


def predict_labels(
    labels: np.ndarray, known: np.ndarray, target_mask: np.ndarray, context: KrigingContext
) -> LabelPrediction:
    """Predict the most probable label of each pixel of `target_mask` from the `known` pixels of H×W `labels`."""
    context = context._replace(scales_variance=False)  # A signed distance is not a signal level.
    depth = compute_chamfer_distance(~known)
    nearest_known_indices = ndimage.distance_transform_cdt(~known, return_distances=False, return_indices=True)
    predicted_labels = labels[*nearest_known_indices]
    is_near_target = compute_chamfer_distance(~target_mask) <= MAX_CANDIDATE_DISTANCE_PIXELS
    candidate_labels = np.union1d(labels[known & is_near_target], predicted_labels[target_mask])
    # The candidates are numbered from 1, and all other pixels are 0.
    class_numbers = np.where(
        known & np.isin(labels, candidate_labels), np.searchsorted(candidate_labels, labels) + 1, 0
    )
    max_class_distance = int(MAX_CLASS_DISTANCE_RATIO * depth[target_mask].max()) + CLASS_DISTANCE_SLACK_PIXELS
    margin = max_class_distance + CLASS_CONTEXT_MARGIN_PIXELS

    best_score = np.full(known.shape, -1, np.float32)
    second_score = np.full(known.shape, -1, np.float32)
    best_variance = np.zeros(known.shape, np.float32)
    for class_number, (rows, columns) in enumerate(ndimage.find_objects(class_numbers), 1):
        box = Box(rows.start, columns.start, rows.stop, columns.stop).expand(margin, known.shape)
        window = box.slices
        class_mask = class_numbers[window] == class_number
        outside_distance = compute_chamfer_distance(~class_mask)
        inside_distance = compute_chamfer_distance(class_mask | ~known[window])
        signed_distance = np.tanh((inside_distance - outside_distance) / np.float32(DISTANCE_SCALE_PIXELS))
        max_distance = MAX_CLASS_DISTANCE_RATIO * depth[window] + CLASS_DISTANCE_SLACK_PIXELS
        class_targets = target_mask[window] & (outside_distance <= max_distance)
        score, variance = predict_plane(signed_distance, known[window], class_targets, context.crop_to(box))

        is_best = class_targets & (score > best_score[window])
        losing_score = np.minimum(score, best_score[window])
        second_score[window][class_targets] = np.maximum(second_score[window], losing_score)[class_targets]
        best_score[window][is_best] = score[is_best]
        best_variance[window][is_best] = variance[is_best]
        predicted_labels[window][is_best] = candidate_labels[class_number - 1]

    if not context.needs_variance:
        return LabelPrediction(predicted_labels, best_variance)  # All zeros.
    z_scores = (second_score - best_score) / (2 * np.sqrt(best_variance) + DEVIATION_EPSILON)
    return LabelPrediction(predicted_labels, special.ndtr(z_scores))
