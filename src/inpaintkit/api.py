"""The Python interface: arrays in, arrays out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from inpaintkit.core.array_conversion import Axes, convert_image_array, validate_array
from inpaintkit.core.filled_window import merge_windows
from inpaintkit.core.masked_frame import MaskedFrame
from inpaintkit.core.raster import Raster, to_pixel_mask
from inpaintkit.core.value_domain import ValueDomain
from inpaintkit.engine.options import FillOptions, Margins, TraceCallback
from inpaintkit.engine.preprocess import prepare_frames
from inpaintkit.engine.strategy import fill_frames
from inpaintkit.errors import InputError
from inpaintkit.masks.array_masks import convert_mask_array
from inpaintkit.runtime.progress import ProgressCallback
from inpaintkit.solvers import OPTIONS


class MethodOptions(TypedDict, total=False):
    """The keywords that belong to particular methods. `auto` accepts all. None selects the default.

    `inpaint fill --help` describes each, with hyphens for underscores.
    """

    # anneal
    model: str | None
    steps: int | None
    t_max: float | None
    t_min: float | None
    preset: str | None
    features: str | Sequence[str] | None  # Also bp.
    potential: str | None
    gradient: str | None
    zero_angle: str | None
    boundary_weight: float | None
    init: str | None
    moves: str | None
    colours: str | None
    schedule: str | None
    # bp
    labels: int | None
    sweeps: int | None
    # vb
    basis: str | None
    prior: str | None
    quality: str | None
    window: int | None
    grain: float | None
    a0: float | None
    b0: float | None
    c0: float | None
    d0: float | None
    # patch
    patch_size: int | None
    # fmm
    radius: int | None


@dataclass(frozen=True)
class Repair:
    """A filled array, and what is known about the fill.

    Attributes
    ----------
    image : ndarray
        The filled array.
    deviation : ndarray or None
        The standard deviation of each value, if `uncertainty` was requested.
    methods : dict of str to int
        The number of pixels that each method filled. "frames" counts those taken from adjacent frames.
    content : {"picture", "measurement", "classes"}
        The content type that was given or detected.
    """

    image: np.ndarray
    deviation: np.ndarray | None
    methods: dict[str, int]
    content: str


def fill(
    image: ArrayLike,
    mask: ArrayLike,
    *,
    method: str = "auto",
    seed: int = 0,
    axes: str | None = None,
    content: str = "auto",
    jobs: int | None = None,
    nodata: float | None = None,
    alpha: bool = False,
    palette: ArrayLike | None = None,
    feather: bool = False,
    extend: Margins | None = None,
    wrap: str | None = None,
    valid_range: tuple[float | None, float | None] | None = None,
    period: float | None = None,
    reference: ArrayLike | None = None,
    source: ArrayLike | None = None,
    guide: ArrayLike | None = None,
    trace: TraceCallback | None = None,
    progress: ProgressCallback | None = None,
    uncertainty: bool = False,
    **method_options: Unpack[MethodOptions],
) -> np.ndarray:
    """Return a copy of `image` with the values under `mask` filled from the rest of it.

    Parameters
    ----------
    image : array_like
        H×W or H×W×C unless `axes` says otherwise, of any bool, integer or float dtype.
    mask : array_like
        True or nonzero in the holes. It is H×W for all frames, or has the shape of `image` without its channel axis.
        A mask with the shape of `image` marks single values, except that an RGB or RGBA mask that is not bool marks
        whole pixels of a color image.
    method : {"auto", "vb", "patch", "anneal", "bp", "krige", "fmm"}
        The algorithm. "auto" chooses one for each hole.
    seed : int
        The same input and seed give the same result.
    axes : str, optional
        The axes of `image` in order, from T (time), Z (slices), Y, X and C (channels), such as "CYX" or "TYXC".
    content : {"auto", "picture", "measurement", "classes"}
        What the values mean, which decides what a good fill is. "auto" detects it.
    jobs : int, optional
        The number of cores to use; all by default. It does not affect the result.
    nodata : float, optional
        A value that, like NaN, is not data. No filled value equals it.
    alpha : bool
        Whether the last channel is straight (not premultiplied) opacity.
    palette : array_like, optional
        N×C colors. `image` and the result then hold indices into them.
    feather : bool
        Whether the original shows through the fill where `mask` is between 0 and its white level.
    extend : tuple of four ints, optional
        Pixels to add and fill on the left, top, right and bottom. The result is larger by that much.
    wrap : {"x", "y", "xy"}, optional
        The axes along which the image repeats, so that the fill continues across those borders.
    valid_range : tuple of two floats, optional
        The minimum and the maximum that a filled value may take. Either may be None.
    period : float, optional
        The values are angles that repeat after this much, such as 360 for degrees.
    reference : array_like, optional
        Another image to learn or copy from (`patch`, `anneal`, `bp`).
    source : array_like, optional
        A mask of the only pixels to copy from (`patch`).
    guide : array_like, optional
        A rough image, of any size, of what the holes should show (`patch`).
    trace : callable, optional
        Receives each row of the annealing trace as a dict (`anneal`).
    progress : callable, optional
        Receives the completed fraction of the work, from 0 to 1. If it raises, the fill stops.
    uncertainty : bool
        Whether to use only estimators that give a standard deviation, as `fill_with_uncertainty` does.
    **method_options
        The options of `method`, such as `quality="fast"` or `patch_size=9`. See `MethodOptions`.

    Returns
    -------
    ndarray
        An array with the shape and dtype of `image`. Values outside `mask` are identical.

    Raises
    ------
    InputError
        If `image`, `mask` or another array cannot be used.
    OptionError
        If `method` or an option is unknown, or a value is out of range.

    Examples
    --------
    >>> import numpy as np
    >>> import inpaintkit
    >>> ramp = np.tile(np.arange(0, 90, 10, dtype=np.uint8), (9, 1))
    >>> mask = np.zeros(ramp.shape, bool)
    >>> mask[4, 3:6] = True
    >>> inpaintkit.fill(ramp * ~mask, mask, method="fmm")[4].tolist()
    [0, 10, 20, 30, 40, 50, 60, 70, 80]
    """
    return repair(
        image,
        mask,
        method=method,
        seed=seed,
        axes=axes,
        content=content,
        jobs=jobs,
        nodata=nodata,
        alpha=alpha,
        palette=palette,
        feather=feather,
        extend=extend,
        wrap=wrap,
        valid_range=valid_range,
        period=period,
        reference=reference,
        source=source,
        guide=guide,
        trace=trace,
        progress=progress,
        uncertainty=uncertainty,
        **method_options,
    ).image


def fill_with_uncertainty(
    image: ArrayLike,
    mask: ArrayLike,
    *,
    method: str = "auto",
    seed: int = 0,
    axes: str | None = None,
    content: str = "auto",
    jobs: int | None = None,
    nodata: float | None = None,
    alpha: bool = False,
    palette: ArrayLike | None = None,
    feather: bool = False,
    extend: Margins | None = None,
    wrap: str | None = None,
    valid_range: tuple[float | None, float | None] | None = None,
    period: float | None = None,
    reference: ArrayLike | None = None,
    source: ArrayLike | None = None,
    guide: ArrayLike | None = None,
    trace: TraceCallback | None = None,
    progress: ProgressCallback | None = None,
    **method_options: Unpack[MethodOptions],
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `image` like `fill`, and also return the predictive standard deviation of each value.

    Parameters
    ----------
    image, mask : array_like
        As for `fill`.
    method : {"auto", "vb", "krige"}
        The other methods give no uncertainty.
    seed, axes, content, jobs, nodata, alpha, palette, feather, extend, wrap, valid_range, period
        As for `fill`.
    reference, source, trace, progress
        As for `fill`.
    guide : None
        A fill that follows a guide has no uncertainty, so any array raises `OptionError`.
    **method_options
        As for `fill`.

    Returns
    -------
    filled : ndarray
        An array with the shape and dtype of `image`.
    deviation : ndarray
        Floats of the same shape, in the units of `image`, and 0 outside `mask`. For classes, this is the probability
        that the class is wrong.

    Examples
    --------
    >>> import numpy as np
    >>> import inpaintkit
    >>> heights = np.random.default_rng(0).normal(500, 2, (40, 40))
    >>> mask = np.zeros(heights.shape, bool)
    >>> mask[18:22, 18:22] = True
    >>> filled, deviation = inpaintkit.fill_with_uncertainty(heights, mask)
    >>> round(filled[mask].mean()), round(deviation[mask].mean()), float(deviation[~mask].max())
    (500, 2, 0.0)
    """
    result = repair(
        image,
        mask,
        method=method,
        seed=seed,
        axes=axes,
        content=content,
        jobs=jobs,
        nodata=nodata,
        alpha=alpha,
        palette=palette,
        feather=feather,
        extend=extend,
        wrap=wrap,
        valid_range=valid_range,
        period=period,
        reference=reference,
        source=source,
        guide=guide,
        trace=trace,
        progress=progress,
        uncertainty=True,
        **method_options,
    )
    assert result.deviation is not None
    return result.image, result.deviation


def repair(
    image: ArrayLike,
    mask: ArrayLike,
    *,
    method: str = "auto",
    seed: int = 0,
    axes: str | None = None,
    content: str = "auto",
    jobs: int | None = None,
    nodata: float | None = None,
    alpha: bool = False,
    palette: ArrayLike | None = None,
    feather: bool = False,
    extend: Margins | None = None,
    wrap: str | None = None,
    valid_range: tuple[float | None, float | None] | None = None,
    period: float | None = None,
    reference: ArrayLike | None = None,
    source: ArrayLike | None = None,
    guide: ArrayLike | None = None,
    trace: TraceCallback | None = None,
    progress: ProgressCallback | None = None,
    uncertainty: bool = False,
    **method_options: Unpack[MethodOptions],
) -> Repair:
    """Fill `image` like `fill`, and report how.

    Parameters
    ----------
    image, mask : array_like
        As for `fill`.
    method, seed, axes, content, jobs, nodata, alpha, palette, feather, extend, wrap, valid_range, period
        As for `fill`.
    reference, source, guide, trace, progress
        As for `fill`.
    uncertainty : bool
        Whether to compute `Repair.deviation`, as `fill_with_uncertainty` does.
    **method_options
        As for `fill`.

    Returns
    -------
    Repair
        The filled array, the detected content, and the number of pixels that each method filled.

    Examples
    --------
    >>> import numpy as np
    >>> import inpaintkit
    >>> heights = np.add.outer(np.arange(40.0), np.arange(40.0)) * 2.5
    >>> mask = np.zeros(heights.shape, bool)
    >>> mask[18:22, 18:22] = True
    >>> result = inpaintkit.repair(heights, mask)
    >>> result.content, result.methods
    ('measurement', {'krige': 16})
    """
    array = validate_array(image, "image")
    if getattr(image, "mode", None) in ("P", "PA") and palette is None:
        raise InputError('the image holds indices into a palette; pass image.convert("RGB"), or give `palette`')
    image_axes = Axes.from_array(array, axes)
    rasters = convert_image_array(array, image_axes, alpha, nodata, palette)
    masks = convert_mask_array(mask, rasters, image_axes, feather=feather)
    if hasattr(image, "mask"):
        _check_masked_array(image, image_axes, masks)

    inputs = {"wrap": wrap, "reference": reference, "source": source, "guide": guide, "trace": trace}
    given: dict[str, Any] = {name: value for name, value in inputs.items() if value is not None}
    options = FillOptions.from_keywords(
        method,
        given | method_options,
        content=content,
        seed=seed,
        jobs=jobs,
        uncertainty=uncertainty,
        extend=extend,
        valid_range=valid_range,
        period=period,
    )
    source_masks = [] if source is None else convert_mask_array(source, rasters, image_axes, "source")
    options = replace(
        options,
        source_masks=[to_pixel_mask(source_mask) for source_mask in source_masks],
        reference=_convert_second_image(reference, "reference", image_axes, rasters[0], nodata),
        guide=_convert_second_image(guide, "guide", image_axes, rasters[0], nodata),
        trace=OPTIONS["trace"].validate_value(trace),
        progress=progress,
    )
    domain = ValueDomain().with_overrides(options.valid_range, options.period)
    frames = [MaskedFrame(raster, frame_mask, domain) for raster, frame_mask in zip(rasters, masks, strict=True)]
    return _fill_into_array(frames, options, image_axes)


def _fill_into_array(frames: Sequence[MaskedFrame[Raster]], options: FillOptions, axes: Axes) -> Repair:
    frames, options = prepare_frames(frames, options)
    planes = []
    deviations = []
    method_counts = Counter[str]()
    for frame, windows in zip(frames, fill_frames(frames, options, axes.stack_length), strict=True):
        filled = merge_windows(frame.source, windows, options.uncertainty)
        method_counts.update(filled.method_counts)
        is_indexed = filled.raster.palette is not None
        planes.append((filled.raster.to_palette_indices() if is_indexed else filled.raster).pixels)
        if filled.deviation is not None:
            deviations.append(filled.deviation.max(axis=2, keepdims=True) if is_indexed else filled.deviation)
    deviation = axes.join_frames(deviations) if deviations else None
    return Repair(axes.join_frames(planes), deviation, dict(method_counts), options.content)


def _check_masked_array(image: ArrayLike, axes: Axes, masks: list[np.ndarray]) -> None:
    """Raise `InputError` if `image` is a masked array with masked values that `masks` do not mark."""
    masked_frames = axes.split_frames(np.ma.getmaskarray(np.ma.asarray(image)))
    if any((is_masked & (mask == 0)).any() for is_masked, mask in zip(masked_frames, masks, strict=True)):
        raise InputError(
            "the image is a masked array with masked values outside the holes; "
            "add them to the mask, or pass image.filled(v) with nodata=v"
        )


def _convert_second_image(
    values: ArrayLike | None,
    parameter: Literal["reference", "guide"],
    image_axes: Axes,
    target: Raster,
    nodata: float | None,
) -> Raster | None:
    """Convert one frame with the axis order of the image. One channel more than the colors of `target` is alpha."""
    if values is None:
        return None
    array = validate_array(values, parameter)
    frame_axis_names = image_axes.drop_axes("TZ").names
    axes = Axes.from_array(array, frame_axis_names if array.ndim == len(frame_axis_names) else None, parameter)
    channel_count = axes.lengths.get("C", 1)
    is_other_color_model_with_alpha = parameter == "guide" and (target.band_count, channel_count) in ((1, 4), (3, 2))
    has_alpha = channel_count == target.band_count + 1 or is_other_color_model_with_alpha
    return convert_image_array(array, axes, has_alpha, None if target.palette else nodata)[0]
