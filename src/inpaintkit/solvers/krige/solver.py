"""The `krige` method: ordinary kriging, regression kriging on covariates, or kriging of classes, for each region."""

import numpy as np

from inpaintkit.core.canvas import Crop
from inpaintkit.core.regions import MAX_COMPACT_AREA_RATIO, Region, split_into_regions
from inpaintkit.runtime.blas_threads import limit_blas_threads
from inpaintkit.solvers.hole_sizes import CONTEXT_MARGIN_FRACTION, MAX_CONTEXT_MARGIN
from inpaintkit.solvers.krige.multiscale import DEPENDENCY_RADIUS_PIXELS, KrigingContext, Prediction, predict_plane
from inpaintkit.solvers.task import Task


def solve(task: Task) -> None:
    """Fill the holes of `task` by kriging, and write the uncertainty if its canvas stores one."""

    def solve_region(region: Region) -> None:
        crop = task.canvas.crop(region, _get_context_margin(region, has_covariates=bool(task.covariates)))
        context = KrigingContext(
            origin=crop.box.translate(*task.canvas.raster.origin).origin,
            needs_variance=task.canvas.deviation is not None,
            jobs=task.jobs,
        )
        if task.canvas.content == "classes":
            _fill_categorical(task, crop, context)
        else:
            _fill_continuous(task, crop, context)
        task.progress.advance(np.count_nonzero(region.hole))

    with limit_blas_threads():
        task.solve_regions(solve_region, split_into_regions(task.hole))


def _get_context_margin(region: Region, has_covariates: bool) -> int:
    # A regression on covariates needs more pixels for training than kriging depends on.
    margin = MAX_CONTEXT_MARGIN if has_covariates else DEPENDENCY_RADIUS_PIXELS
    is_compact = np.count_nonzero(region.hole) * MAX_COMPACT_AREA_RATIO >= region.hole.size
    if is_compact:
        margin += int(CONTEXT_MARGIN_FRACTION * min(region.box.shape))
    return margin


def _fill_categorical(task: Task, crop: Crop, context: KrigingContext) -> None:
    from inpaintkit.solvers.krige.categorical import predict_labels

    label_planes = np.moveaxis(task.canvas.pixels[crop.box.slices], -1, 0)
    predictions = [predict_labels(plane, crop.known, crop.hole, context) for plane in label_planes]
    labels = np.array([prediction.labels for prediction in predictions])
    error_probabilities = np.array([prediction.error_probability for prediction in predictions])
    task.canvas.write_raw(crop, labels, error_probabilities)


def _fill_continuous(task: Task, crop: Crop, context: KrigingContext) -> None:
    deviations = None if task.canvas.deviation is None else np.zeros_like(crop.values)
    covariates, covariate_known = _read_covariates(task, crop)
    for channel, values in enumerate(crop.values):
        if task.covariates:
            prediction = _predict_from_covariates(task, crop, values, covariates, covariate_known, context)
        else:
            prediction = predict_plane(values, crop.known, crop.hole, context)
        values[crop.hole] = prediction.mean[crop.hole]
        if deviations is not None:
            deviations[channel][crop.hole] = np.sqrt(prediction.variance[crop.hole])
    task.canvas.write(crop, crop.values, deviations)


def _read_covariates(task: Task, crop: Crop) -> tuple[np.ndarray, np.ndarray]:
    """Return the B×H×W values of the task's B covariates in the box of `crop`, and where they are known."""
    shape = (len(task.covariates), *crop.box.shape)
    covariates = np.empty(shape, np.float32)
    covariate_known = np.empty(shape, bool)
    for index, canvas in enumerate(task.covariates):
        covariates[index : index + 1], covariate_known[index] = canvas.read_window(crop.box)
    return covariates, covariate_known


def _predict_from_covariates(
    task: Task,
    crop: Crop,
    values: np.ndarray,
    covariates: np.ndarray,
    covariate_known: np.ndarray,
    context: KrigingContext,
) -> Prediction:
    """Predict `crop.hole` of H×W `values` by regression kriging, as far as that is validated."""
    from inpaintkit.solvers.krige.band_regression import group_targets_by_bands, regress_on_bands
    from inpaintkit.solvers.krige.covariates import create_subsets
    from inpaintkit.solvers.krige.slice_regression import group_targets_by_slices, regress_on_slices
    from inpaintkit.solvers.krige.validation import predict_with_validation

    group_targets = group_targets_by_slices if task.covariates_are_slices else group_targets_by_bands
    regress = regress_on_slices if task.covariates_are_slices else regress_on_bands
    groups = group_targets(values, crop.known, crop.hole, covariates, covariate_known)
    subsets = create_subsets(groups, covariates, covariate_known, crop.known)
    return predict_with_validation(values, crop.known, crop.hole, subsets, regress, context)
