"""Sampling under a homography, and Lucas-Kanade alignment."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from inpaintkit.solvers.patch.homography import refine_homographies, sample_warped_image
from inpaintkit.solvers.patch.patchmatch import InterleavedImage


def interleave_planes(planes):
    image = InterleavedImage.create_zeros(len(planes), *planes[0].shape)
    image.planes[:] = planes
    return image


@settings(max_examples=20)
@given(seed=st.integers(0, 99), feature_count=st.sampled_from([1, 3, 20]))
def test_sample_warped_image_matches_scipy(seed, feature_count):
    rng = np.random.default_rng(seed)
    known_plane = np.ones((30, 40))
    planes = [*rng.random((feature_count, 30, 40)), known_plane]
    points = rng.uniform(-5, 45, (50, 2))
    homography = np.eye(3) + rng.normal(0, [[0.1, 0.1, 2], [0.1, 0.1, 2], [1e-3, 1e-3, 0]])
    homogeneous_points = homography @ np.vstack([points.T, np.ones(50)])
    source_coordinates = homogeneous_points[:2] / homogeneous_points[2] - 0.5
    expected = [ndimage.map_coordinates(plane, source_coordinates, order=1) for plane in planes]
    samples = sample_warped_image(interleave_planes(planes), homography[None], points)
    assert np.allclose(samples[0].T, expected, atol=1e-5)


def test_refine_homographies_with_brightness_offset_recovers_homography():
    gray = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(100, 100)), 3) * 3
    image = interleave_planes([gray, *np.gradient(gray), np.ones_like(gray)])
    expected = np.array([[[21.0, 1.0, 51.0], [-0.5, 19.0, 49.0], [0.02, -0.01, 1.0]]])
    points = np.random.default_rng(1).uniform(-1, 1, (300, 2)).astype(np.float32)
    target_grays = sample_warped_image(image, expected, points)[0, :, 0] + np.float32(0.1)
    homographies = np.array([[[20.0, 0, 50], [0, 20, 50], [0, 0, 1]]])
    refine_homographies(image, points, target_grays, homographies, pixels_per_unit=20.0, iteration_count=20)
    assert np.allclose(homographies, expected, atol=0.05)
