"""Preparation of frames and options for a fill: padding, content detection and conversion of the reference."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inpaintkit.core.color_conversion import convert_to_match
from inpaintkit.core.content_detection import detect_content_type, find_class_bands
from inpaintkit.core.dtypes import get_white_level
from inpaintkit.core.masked_frame import FULL_COVERAGE, MaskedFrame
from inpaintkit.core.palette import Palette
from inpaintkit.core.raster import Raster
from inpaintkit.engine.options import FillOptions, Margins
from inpaintkit.engine.value_encodings import select_encoding
from inpaintkit.errors import InputError


def prepare_frames(frames: Sequence[MaskedFrame], options: FillOptions) -> tuple[Sequence[MaskedFrame], FillOptions]:
    """Return `frames` padded by `options.extend`, and `options` with the detected content in place of "auto"."""
    if options.extend:
        margins = options.extend
        frames = [_pad_frame(frame, margins) for frame in frames]
        options = replace(options, source_masks=[_pad_array(mask, margins) for mask in options.source_masks])
    if options.content == "auto" and select_encoding(frames[0]):
        options = replace(options, content="measurement")
    if options.content == "auto":
        content = detect_content_type(frames)
        class_bands = find_class_bands(frames) if content == "measurement" else ()
        options = replace(options, content=content, class_bands=class_bands)
    if options.guide and options.content == "classes":
        raise InputError("guide is not supported for an image whose content is classes; set content to picture")
    return frames, options


def pad_raster(raster: Raster, margins: Margins | None) -> Raster:
    """Return `raster` enlarged by `margins`. The new pixels repeat the border, so that an empty band stays empty."""
    if not margins:
        return raster
    left, top, right, bottom = margins
    return replace(
        raster,
        pixels=np.pad(raster.pixels, [(top, bottom), (left, right), (0, 0)], "edge"),
        valid=None if raster.valid is None else _pad_array(raster.valid, margins),
        palette=raster.palette and Palette(raster.palette.colors, _pad_array(raster.palette.indices, margins)),
    )


def convert_reference(reference: Raster, target: Raster) -> Raster:
    """Return `reference` in the channels and units of `target`.

    Gray is accepted for RGB, an unsigned dtype for one of another depth, and alpha is optional.
    """
    if reference.channel_count == target.channel_count and not reference.has_alpha:
        reference = replace(reference, has_alpha=target.has_alpha)  # A fourth channel that the file does not name.
    is_gray_for_rgb = reference.band_count == 1 and target.color_model == "RGB" and target.band_count == 3
    if reference.band_count != target.band_count and not is_gray_for_rgb:
        raise InputError(
            f"the reference has {reference.band_count} channels of color but the image has {target.band_count}; "
            "convert it"
        )
    if reference.dtype.kind != target.dtype.kind:
        raise InputError(f"the reference is {reference.dtype} but the image is {target.dtype}; convert it to that type")

    white_level = get_white_level(reference.dtype)
    target_levels = (0, get_white_level(target.dtype) if target.dtype.kind == "u" else white_level)
    colors = reference.pixels[..., : reference.band_count]
    pixels = convert_to_match(colors, target.band_count, white_level, target_levels)
    valid = reference.get_known_mask()
    if target.has_alpha:
        opaque = np.full((*reference.shape, 1), white_level, reference.dtype)
        alpha = reference.pixels[..., -1:] if reference.has_alpha else opaque
        pixels = np.dstack([pixels, convert_to_match(alpha, 1, white_level, target_levels)])
    elif reference.has_alpha:
        valid &= reference.pixels[..., -1] != 0
    return replace(target.without_hole(), pixels=pixels, valid=valid, palette=None, nodata=None)


def _pad_frame(frame: MaskedFrame, margins: Margins) -> MaskedFrame:
    raster = frame.load_source().source.with_palette_nodata_as_mask()
    return MaskedFrame(
        pad_raster(raster, margins), _pad_array(frame.mask[:, :], margins, FULL_COVERAGE), frame.domain_override
    )


def _pad_array(array: np.ndarray, margins: Margins, value: int = 0) -> np.ndarray:
    left, top, right, bottom = margins
    return np.pad(array, [(top, bottom), (left, right), (0, 0)][: array.ndim], constant_values=value)
