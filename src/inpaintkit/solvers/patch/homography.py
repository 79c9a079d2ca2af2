"""Kernels that sample, align and accumulate an image under homographies.

A point is (y, x), and the center of the first pixel is (0.5, 0.5). A homography is a 3×3 matrix that maps a target
point to its source. The last feature of each image is 1 where the pixel is known, and 0 elsewhere.
"""

import numpy as np

from inpaintkit.runtime.jit import kernel
from inpaintkit.runtime.simd import LANE_COUNT, Lanes, broadcast_scalar, load_lanes, load_scalar, store_lanes
from inpaintkit.solvers.patch.patchmatch import InterleavedImage

MIN_SAMPLE_COVERAGE = 0.99  # An interpolated sample is known if this fraction of its weight is on known pixels.

# The features of the image that `refine_homographies` takes.
GRAY_FEATURE = 0
GRADIENT_Y_FEATURE = 1
GRADIENT_X_FEATURE = 2
KNOWN_FEATURE = 3
ALIGNMENT_FEATURE_COUNT = 4

PARAMETER_COUNT = 9  # Eight entries of the homography, and a brightness offset.
# Tikhonov weights that hold the parameters near their initial values, in units of the alignment error.
# They are needed because a straight line or a uniform area leaves some parameters undetermined.
LINEAR_REGULARIZATION = 0.15
TRANSLATION_REGULARIZATION = 1e-3
PERSPECTIVE_REGULARIZATION = 0.5
BRIGHTNESS_REGULARIZATION = 1.0
OVER_RELAXATION_FACTOR = 1.5  # Far from the optimum, Gauss-Newton steps are too short.


@kernel
def _project_point(homographies: np.ndarray, k: int, y: float, x: float) -> tuple[float, float, float]:
    """Return the source y and x of a point under `homographies[k]`, and the reciprocal of its projective depth."""
    inverse_depth = 1 / max(homographies[k, 2, 0] * y + homographies[k, 2, 1] * x + homographies[k, 2, 2], 1e-6)
    linear_y = homographies[k, 0, 0] * y + homographies[k, 0, 1] * x
    linear_x = homographies[k, 1, 0] * y + homographies[k, 1, 1] * x
    source_y = (linear_y + homographies[k, 0, 2]) * inverse_depth
    source_x = (linear_x + homographies[k, 1, 2]) * inverse_depth
    return source_y, source_x, inverse_depth


@kernel
def _sample_bilinear_lanes(image: InterleavedImage, height: int, y: float, x: float, first_feature: int) -> Lanes:
    """Return the features of `image` from `first_feature` on, interpolated at a point, or 0 outside the image."""
    is_inside = (y >= 0.5) & (y < height - 0.5) & (x >= 0.5) & (x < image.width - 0.5)
    y, x = (y - 0.5, x - 0.5) if is_inside else (0.0, 0.0)
    row, column = int(y), int(x)
    top_offset = (row * image.width + column) * image.feature_count + first_feature
    bottom_offset = top_offset + image.width * image.feature_count
    left = load_lanes(image.data, top_offset)
    right = load_lanes(image.data, top_offset + image.feature_count)
    left += (load_lanes(image.data, bottom_offset) - left) * (y - row)
    right += (load_lanes(image.data, bottom_offset + image.feature_count) - right) * (y - row)
    return (left + (right - left) * (x - column)) * (1.0 if is_inside else 0.0)


@kernel
def _get_height(image: InterleavedImage) -> int:
    """Return the number of rows of `image`."""
    return (len(image.data) - LANE_COUNT) // (image.width * image.feature_count)


def sample_warped_image(image: InterleavedImage, homographies: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return K×N×F samples of `image` at the sources of N×2 `points` under K×3×3 `homographies`.

    All features of a sample are 0 if its source is not known.
    """
    samples = np.empty(len(homographies) * len(points) * image.feature_count + LANE_COUNT, np.float32)
    _sample_warped_points(image, homographies, np.ascontiguousarray(points, float), samples)
    return samples[:-LANE_COUNT].reshape(len(homographies), len(points), image.feature_count)


@kernel
def _sample_warped_points(
    image: InterleavedImage, homographies: np.ndarray, points: np.ndarray, samples: np.ndarray
) -> None:
    """Write the result of `sample_warped_image` to the flat `samples`, which needs `LANE_COUNT` values of padding."""
    height = _get_height(image)
    feature_count = image.feature_count
    for k in range(len(homographies)):
        for i in range(len(points)):
            y, x, _ = _project_point(homographies, k, load_scalar(points, (i, 0)), load_scalar(points, (i, 1)))
            offset = (k * len(points) + i) * feature_count
            for first_feature in range(0, feature_count, LANE_COUNT):
                store_lanes(samples, offset + first_feature, _sample_bilinear_lanes(image, height, y, x, first_feature))
            if load_scalar(samples, offset + feature_count - 1) < MIN_SAMPLE_COVERAGE:
                for first_feature in range(0, feature_count, LANE_COUNT):
                    store_lanes(samples, offset + first_feature, broadcast_scalar(0))


@kernel
def refine_homographies(
    image: InterleavedImage,
    points: np.ndarray,
    target_grays: np.ndarray,
    homographies: np.ndarray,
    pixels_per_unit: float,
    iteration_count: int,
) -> np.ndarray:
    """Refine K×3×3 `homographies` in place by Lucas-Kanade alignment, with robust Gauss-Newton steps.

    Each is fitted so that `image` has the N `target_grays` at the sources of the N×2 float32 `points`, which lie around
    the origin in units of `pixels_per_unit` pixels. Return the K mean squared errors before the last step, each divided
    by the fraction of the points whose source is known.
    """
    jacobian = np.zeros((PARAMETER_COUNT + 1, len(points)), np.float32)
    samples = np.empty(ALIGNMENT_FEATURE_COUNT * len(points) + LANE_COUNT, np.float32)
    system = np.zeros((PARAMETER_COUNT, PARAMETER_COUNT + 1))
    errors = np.empty(len(homographies))
    linear_regularization = LINEAR_REGULARIZATION / pixels_per_unit**2
    regularization = (
        linear_regularization,
        linear_regularization,
        TRANSLATION_REGULARIZATION,
        linear_regularization,
        linear_regularization,
        TRANSLATION_REGULARIZATION,
        PERSPECTIVE_REGULARIZATION,
        PERSPECTIVE_REGULARIZATION,
        BRIGHTNESS_REGULARIZATION,
    )
    total_update = np.zeros(PARAMETER_COUNT)  # Its last element is the brightness offset.
    projections = np.empty((3, len(points)), np.float32)
    for k in range(len(homographies)):
        origin_y, origin_x = homographies[k, 0, 2], homographies[k, 1, 2]
        error = 1.0
        # Center the sources on the origin, or the perspective parameters would act almost like a translation.
        _translate_sources(homographies[k], -origin_y, -origin_x)
        total_update[:] = 0
        for _ in range(iteration_count):
            _sample_alignment_points(image, points, homographies, k, origin_y, origin_x, projections, samples)
            error, known_count = _compute_jacobian(
                points, target_grays, projections, samples, total_update[-1], error, jacobian
            )
            errors[k] = error * len(points) / known_count
            _build_normal_equations(jacobian, system)
            for i in range(PARAMETER_COUNT):
                damping = regularization[i] * error * known_count + 1e-9
                system[i, i], system[i, -1] = system[i, i] + damping, system[i, -1] - damping * total_update[i]
            _solve_by_gaussian_elimination(system)
            total_update[-1] += system[-1, -1]
            for i in range(PARAMETER_COUNT - 1):
                total_update[i] += OVER_RELAXATION_FACTOR * system[i, -1]
                homographies[k, i // 3, i % 3] += OVER_RELAXATION_FACTOR * system[i, -1]
        _translate_sources(homographies[k], origin_y, origin_x)
    return errors


@kernel
def _translate_sources(homography: np.ndarray, offset_y: float, offset_x: float) -> None:
    """Change a 3×3 `homography` in place, so that every source point moves by the offset."""
    for column in range(3):
        homography[0, column] += offset_y * homography[2, column]
        homography[1, column] += offset_x * homography[2, column]


@kernel
def _sample_alignment_points(
    image: InterleavedImage,
    points: np.ndarray,
    homographies: np.ndarray,
    k: int,
    origin_y: float,
    origin_x: float,
    projections: np.ndarray,
    samples: np.ndarray,
) -> None:
    """Write the results of `_project_point` to 3×N `projections`, and the features there to the flat `samples`.

    `homographies[k]` maps to coordinates that are relative to `origin_y` and `origin_x`.
    """
    height = _get_height(image)
    for i in range(len(points)):
        y, x, inverse_depth = _project_point(homographies, k, load_scalar(points, (i, 0)), load_scalar(points, (i, 1)))
        projections[0, i], projections[1, i], projections[2, i] = y, x, inverse_depth
        features = _sample_bilinear_lanes(image, height, origin_y + y, origin_x + x, 0)
        store_lanes(samples, ALIGNMENT_FEATURE_COUNT * i, features)


@kernel
def _compute_jacobian(
    points: np.ndarray,
    target_grays: np.ndarray,
    projections: np.ndarray,
    samples: np.ndarray,
    brightness_offset: float,
    previous_error: float,
    jacobian: np.ndarray,
) -> tuple[float, float]:
    """Fill each column of `jacobian` with a point's derivatives by the parameters, followed by its residual.

    The columns have Cauchy weights, whose squared scale is `previous_error`. Return the unweighted mean squared
    residual, and the number of points whose source is known.
    """
    squared_sum = np.float32(1e-4)
    known_count = np.float32(1e-3)
    gray_offset = np.float32(brightness_offset)
    squared_scale = np.float32(previous_error)
    for i in range(len(points)):
        sample_offset = ALIGNMENT_FEATURE_COUNT * i
        known = np.float32(load_scalar(samples, sample_offset + KNOWN_FEATURE) > MIN_SAMPLE_COVERAGE)
        gray_difference = load_scalar(target_grays, i) - load_scalar(samples, sample_offset + GRAY_FEATURE)
        residual = known * (gray_difference - gray_offset)
        squared_sum += residual * residual
        known_count += known
        weight = known * np.sqrt(squared_scale / (squared_scale + residual * residual))
        gradient_y = load_scalar(samples, sample_offset + GRADIENT_Y_FEATURE) * weight * projections[2, i]
        gradient_x = load_scalar(samples, sample_offset + GRADIENT_X_FEATURE) * weight * projections[2, i]
        gradient_depth = -(gradient_y * projections[0, i] + gradient_x * projections[1, i])
        y, x = load_scalar(points, (i, 0)), load_scalar(points, (i, 1))
        jacobian[0, i], jacobian[1, i], jacobian[2, i] = gradient_y * y, gradient_y * x, gradient_y
        jacobian[3, i], jacobian[4, i], jacobian[5, i] = gradient_x * y, gradient_x * x, gradient_x
        jacobian[6, i], jacobian[7, i] = gradient_depth * y, gradient_depth * x
        jacobian[8, i] = weight
        jacobian[9, i] = weight * residual
    return float(squared_sum / known_count), float(known_count)


@kernel
def _build_normal_equations(jacobian: np.ndarray, system: np.ndarray) -> None:
    """Write the upper triangle of the normal equations to `system`, with the right-hand side as its last column."""
    for row in range(PARAMETER_COUNT):
        for column in range(row, PARAMETER_COUNT + 1):
            dot_product = np.float32(0)
            for i in range(jacobian.shape[1]):
                dot_product += load_scalar(jacobian, (row, i)) * load_scalar(jacobian, (column, i))
            system[row, column] = dot_product


@kernel
def _solve_by_gaussian_elimination(system: np.ndarray) -> None:
    """Replace the last column of N×(N+1) `system` by the solution of the symmetric system in its upper triangle."""
    size = len(system)
    for pivot in range(size):
        system[pivot, pivot] = max(system[pivot, pivot], 1e-9)
        for row in range(pivot + 1, size):
            factor = system[pivot, row] / system[pivot, pivot]
            for column in range(row, size + 1):
                system[row, column] -= factor * system[pivot, column]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            system[row, -1] -= system[row, column] * system[column, -1]
        system[row, -1] /= system[row, row]


@kernel
def accumulate_warped_images(
    image: InterleavedImage,
    homographies: np.ndarray,
    weights: np.ndarray,
    feature_offsets: np.ndarray,
    cell_centers: np.ndarray,
    radius: int,
    target_mask: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Add each cell's warps of `image`, plus their `feature_offsets`, to the pixels of `moments` in `target_mask`.

    `homographies`, `weights` and `feature_offsets` have the same number of consecutive rows for each of `cell_centers`.
    The weights fall linearly to 0 at `radius` pixels from the center. `moments` is H×W×2×F: the weighted sums of the
    values and of their squares. Its F, and that of `feature_offsets`, is padded to a multiple of `LANE_COUNT`.
    """
    height = _get_height(image)
    warps_per_cell = len(homographies) // len(cell_centers)
    coverage = np.empty(LANE_COUNT, np.float32)
    for cell in range(len(cell_centers)):
        center_y, center_x = cell_centers[cell, 0], cell_centers[cell, 1]
        warp_indices = range(cell * warps_per_cell, (cell + 1) * warps_per_cell)
        for y in range(max(center_y - radius, 0), min(center_y + radius, target_mask.shape[0])):
            for x in range(max(center_x - radius, 0), min(center_x + radius, target_mask.shape[1])):
                taper = (1 - abs(y + 0.5 - center_y) / radius) * (1 - abs(x + 0.5 - center_x) / radius)
                feature_count = image.feature_count if target_mask[y, x] else 0
                for first_feature in range(0, feature_count, LANE_COUNT):
                    value_sum = load_lanes(moments, (y, x, 0, first_feature))
                    squared_sum = load_lanes(moments, (y, x, 1, first_feature))
                    for k in warp_indices:
                        v, u, _ = _project_point(homographies, k, y + 0.5, x + 0.5)
                        store_lanes(coverage, 0, _sample_bilinear_lanes(image, height, v, u, image.feature_count - 1))
                        weight = taper * load_scalar(weights, k) * (load_scalar(coverage, 0) > MIN_SAMPLE_COVERAGE)
                        value = _sample_bilinear_lanes(image, height, v, u, first_feature)
                        value += load_lanes(feature_offsets, (k, first_feature))
                        value_sum += value * weight
                        squared_sum += value * value * weight
                    store_lanes(moments, (y, x, 0, first_feature), value_sum)
                    store_lanes(moments, (y, x, 1, first_feature), squared_sum)
