"""Property tests: for any variant of a format that another library writes, a fill changes only the masked pixels."""

import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import GifImagePlugin, Image, ImageSequence

from helpers.cli_runner import run_fill
from helpers.geo_rasters import PIXEL_SCALE_TAG, TIEPOINT_TAG
from helpers.png_encoder import COLOR_TYPE_GRAY, COLOR_TYPE_PALETTE, encode_png, pack_scanlines
from helpers.sample_images import create_hole_mask

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

SHAPE = (19, 21)  # Odd sizes leave partial tiles, and rows that end within a byte.
MASK_RECT_OPTION = "--mask-rect 5,4,3,2"
KNOWN = ~create_hole_mask(SHAPE, np.s_[4:6, 5:8])
NAN_FRACTION = 0.05
RANDOM_GENERATORS = st.integers(0, 999).map(np.random.default_rng)

# Pairs of a dtype and a bit depth, which is None if the samples use all bits of the dtype.
PACKED_SAMPLE_TYPES = [
    *(("uint8", bit_depth) for bit_depth in (1, 3, 4)),
    *(("uint16", bit_depth) for bit_depth in (10, 12)),
    *(("uint32", bit_depth) for bit_depth in (20, 24)),
]
UNPACKED_SAMPLE_TYPES = [
    (dtype, None) for dtype in ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")
]

# APNG's codes. Those of GIF are greater by 1.
DISPOSE_NONE = 0
DISPOSE_BACKGROUND = 1
DISPOSE_PREVIOUS = 2


class FrameControl(NamedTuple):
    """How one frame of an animation is composited."""

    disposal: int
    is_blended: bool
    has_transparency: bool


@contextmanager
def use_temporary_directory():
    """Give a Hypothesis example an empty working directory, since all examples of a test share its fixtures."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        yield


def create_noise(rng, channel_count, dtype, bit_depth=None):
    """Return H×W×C noise: integers over the full range of `bit_depth` or `dtype`, or floats with some NaN."""
    shape = (*SHAPE, channel_count)
    if np.dtype(dtype).kind == "f":
        values = rng.normal(0, 1000, shape)
        is_nan = rng.random((*SHAPE, 1)) < NAN_FRACTION
        return np.where(is_nan, np.nan, values).astype(dtype)
    if bit_depth:
        return rng.integers(0, 2**bit_depth - 1, shape, dtype, endpoint=True)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_fill_preserves_known_pixels(path, read_pixels):
    original = read_pixels(path)
    filled = read_pixels(run_fill(f"{path} {MASK_RECT_OPTION}"))
    np.testing.assert_array_equal(filled[KNOWN], original[KNOWN], strict=True)


def read_bands_and_masks(path):
    with rasterio.open(path) as dataset:
        return np.moveaxis(np.concatenate([dataset.read(), dataset.read_masks()]), 0, -1)


def supports_compression(compression, dtype, bit_depth, channel_count):
    """Return whether GDAL can write these samples with `compression`."""
    if compression == "lerc":
        return bit_depth is None
    if compression == "jpeg":
        return dtype == "uint8" and bit_depth is None and channel_count <= 4
    return True


@pytest.mark.slow
@settings(max_examples=120)
@given(
    rng=RANDOM_GENERATORS,
    sample_type=st.sampled_from(PACKED_SAMPLE_TYPES + UNPACKED_SAMPLE_TYPES),
    channel_count=st.sampled_from([1, 2, 3, 4, 5]),
    options=st.fixed_dictionaries(
        {
            "endianness": st.sampled_from(["little", "big"]),
            "interleave": st.sampled_from(["pixel", "band"]),
            "tiled": st.booleans(),
            "bigtiff": st.sampled_from(["no", "yes"]),
            "compress": st.sampled_from(["none", "lzw", "deflate", "zstd", "packbits", "lerc", "jpeg"]),
        }
    ),
    is_georeferenced=st.booleans(),
)
def test_tiff_from_gdal_round_trips(rng, sample_type, channel_count, options, is_georeferenced):
    dtype, bit_depth = sample_type
    options = options | {"blockxsize": 16, "blockysize": 16}
    if not supports_compression(options["compress"], dtype, bit_depth, channel_count):
        options["compress"] = "lzw"
    if bit_depth:
        options["nbits"] = bit_depth
    if is_georeferenced:
        options |= {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 5, 0, -2, 9)}

    preserved_attributes = ["bitspersample", "tilewidth", "photometric", "extrasamples"]
    if channel_count > 1:
        preserved_attributes.append("planarconfig")
    if options["compress"] not in ("lerc", "jpeg"):
        preserved_attributes.append("compression")

    with use_temporary_directory():
        with rasterio.open("in.tif", "w", "GTiff", *SHAPE[::-1], channel_count, dtype=dtype, **options) as dataset:
            dataset.write(np.moveaxis(create_noise(rng, channel_count, dtype, bit_depth), -1, 0))
        assert_fill_preserves_known_pixels("in.tif", read_bands_and_masks)
        with tifffile.TiffFile("in.tif") as original, tifffile.TiffFile("in-filled.tif") as result:
            assert result.byteorder == original.byteorder
            assert result.is_bigtiff == original.is_bigtiff
            for name in preserved_attributes:
                assert getattr(result.pages[0], name) == getattr(original.pages[0], name), name


@pytest.mark.slow
@given(
    rng=RANDOM_GENERATORS,
    channel_layout=st.sampled_from(
        [("miniswhite", 1), ("minisblack", 2), ("rgb", 3), ("rgb", 4), ("separated", 4), ("palette", 1)]
    ),
    dtype=st.sampled_from(["uint8", "uint16"]),
    byte_order=st.sampled_from("<>"),
    is_georeferenced=st.booleans(),
)
def test_tiff_any_color_model_round_trips(rng, channel_layout, dtype, byte_order, is_georeferenced):
    photometric, channel_count = channel_layout
    options = {}
    if is_georeferenced:
        options["extratags"] = [(PIXEL_SCALE_TAG, "d", 3, (1, 1, 0)), (TIEPOINT_TAG, "d", 6, (0, 0, 0, 5, 9, 0))]
    if channel_count > 1:
        options["planarconfig"] = "contig"
    if photometric == "palette":
        dtype = "uint8"
        options["colormap"] = rng.integers(256, size=(3, 256), dtype="u2") * 257
    pixels = np.squeeze(create_noise(rng, channel_count, dtype))
    with use_temporary_directory():
        tifffile.imwrite("in.tif", pixels, photometric=photometric, byteorder=byte_order, metadata=None, **options)
        assert_fill_preserves_known_pixels("in.tif", tifffile.imread)
        with tifffile.TiffFile("in-filled.tif") as result:
            assert result.pages[0].photometric.name == photometric.upper()


@given(
    rng=RANDOM_GENERATORS,
    pixel_format=st.sampled_from(
        [
            *((COLOR_TYPE_GRAY, bit_depth) for bit_depth in (1, 2, 4)),
            *((COLOR_TYPE_PALETTE, bit_depth) for bit_depth in (1, 2, 4, 8)),
        ]
    ),
    has_transparency=st.booleans(),
)
def test_png_packed_samples_round_trip(rng, pixel_format, has_transparency):
    color_type, bit_depth = pixel_format
    scanlines = pack_scanlines(create_noise(rng, 1, "uint8", bit_depth)[..., 0], bit_depth)
    chunks = []
    transparency = b"\0\1"  # Gray level 1.
    if color_type == COLOR_TYPE_PALETTE:
        palette_size = 2**bit_depth
        chunks.append((b"PLTE", rng.bytes(3 * palette_size)))
        transparency = rng.bytes(palette_size)
    if has_transparency:
        chunks.append((b"tRNS", transparency))
    with use_temporary_directory():
        Path("in.png").write_bytes(encode_png(SHAPE, bit_depth, color_type, scanlines, chunks))
        assert_fill_preserves_known_pixels("in.png", lambda path: imagecodecs.png_decode(Path(path).read_bytes()))


@given(
    rng=RANDOM_GENERATORS,
    variant=st.sampled_from(
        [
            *(("png", channel_count, dtype) for channel_count in (1, 3, 4) for dtype in ("uint8", "uint16")),
            *(("pnm", channel_count, dtype) for channel_count in (1, 3) for dtype in ("uint8", "uint16")),
            *(("bmp", channel_count, "uint8") for channel_count in (1, 3, 4)),
            ("webp", 3, "uint8"),
        ]
    ),
    is_binary=st.booleans(),
)
def test_file_from_opencv_round_trips(rng, variant, is_binary):
    suffix, channel_count, dtype = variant
    parameters = [cv2.IMWRITE_PXM_BINARY, int(is_binary)] if suffix == "pnm" else []
    with use_temporary_directory():
        cv2.imwrite(f"in.{suffix}", create_noise(rng, channel_count, dtype), parameters)
        assert_fill_preserves_known_pixels(f"in.{suffix}", lambda path: cv2.imread(str(path), cv2.IMREAD_UNCHANGED))


def create_palette_image(palette, indices):
    image = Image.fromarray(indices)
    image.putpalette(palette[:, :3].tobytes())
    return image


def write_gif(path, palette, index_frames, controls):
    """Write a GIF one frame at a time, so that Pillow's optimizer changes no frame."""
    images = [create_palette_image(palette, indices) for indices in index_frames]
    blocks, _ = GifImagePlugin.getheader(images[0].copy(), None, {"loop": 0, "optimize": False})
    for image, control in zip(images, controls, strict=True):
        options = {"transparency": 0} if control.has_transparency else {}
        blocks += GifImagePlugin.getdata(image, duration=50, disposal=control.disposal + 1, **options)
    Path(path).write_bytes(b"".join(blocks) + b";")


def write_apng(path, palette, index_frames, controls, is_indexed):
    options = {
        "disposal": [control.disposal for control in controls],
        "blend": [int(control.is_blended) for control in controls],
    }
    if is_indexed:
        images = [create_palette_image(palette, indices) for indices in index_frames]
        options["transparency"] = palette[:, 3].tobytes()
    else:
        images = [Image.fromarray(palette[indices]) for indices in index_frames]
    images[0].save(path, save_all=True, append_images=images[1:], **options)


def composite_frames(palette, index_frames, controls, always_blend):
    """Return the RGBA frames that a viewer displays for an animation."""
    empty_canvas = Image.new("RGBA", SHAPE[::-1])
    canvas = empty_canvas
    frames = []
    for indices, control in zip(index_frames, controls, strict=True):
        frame = Image.fromarray(palette[indices])
        if control.is_blended or always_blend:
            frame = Image.alpha_composite(canvas, frame)
        frames.append(np.asarray(frame))
        if control.disposal == DISPOSE_NONE:
            canvas = frame
        elif control.disposal == DISPOSE_BACKGROUND:
            canvas = empty_canvas
    return frames


def clear_transparent_pixels(frame):
    return frame.astype(int) * (frame[..., 3:] > 0)


@pytest.mark.slow
@settings(max_examples=40)
@given(
    rng=RANDOM_GENERATORS,
    variant=st.sampled_from(["gif", "png", "indexed png"]),
    controls=st.lists(
        st.builds(
            FrameControl,
            disposal=st.sampled_from([DISPOSE_NONE, DISPOSE_BACKGROUND, DISPOSE_PREVIOUS]),
            is_blended=st.booleans(),
            has_transparency=st.booleans(),
        ),
        min_size=2,
        max_size=4,
    ),
)
def test_animation_any_disposal_and_blending_round_trips(rng, variant, controls):
    is_gif = variant == "gif"
    palette = rng.integers(256, size=(8, 4), dtype=np.uint8)
    palette[:, 3] = 255
    palette[0, 3] = 0
    if not is_gif:
        palette[5:, 3] = 128
    index_frames = [rng.integers(0 if control.has_transparency else 1, 8, SHAPE, np.uint8) for control in controls]
    expected_frames = composite_frames(palette, index_frames, controls, always_blend=is_gif)

    with use_temporary_directory():
        path = "in.gif" if is_gif else "in.png"
        if is_gif:
            write_gif(path, palette, index_frames, controls)
        else:
            write_apng(path, palette, index_frames, controls, is_indexed=variant == "indexed png")
        with Image.open(run_fill(f"{path} {MASK_RECT_OPTION}")) as result:
            frames = [np.asarray(frame.convert("RGBA")) for frame in ImageSequence.Iterator(result)]

    tolerance = 0 if is_gif else 1  # Alpha blending may round either way.
    for frame, expected in zip(frames, expected_frames, strict=True):
        difference = clear_transparent_pixels(frame) - clear_transparent_pixels(expected)
        assert np.abs(difference[KNOWN]).max() <= tolerance
