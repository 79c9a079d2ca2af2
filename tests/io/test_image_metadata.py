"""A fill preserves metadata, and removes embedded previews of the unfilled image."""

import base64
import hashlib
import io
import re
import struct
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from inpaintkit.io.metadata.image_metadata import parse_exif

from helpers.cli_runner import MASK_RECT_OPTION, run_cli, run_fill
from helpers.comparisons import find_changed_pixels
from helpers.image_files import load_image, save_image
from helpers.sample_images import HOLE, SHAPE, corrupt_masked_pixels, create_hole_mask, create_ramp_image

ICC_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
CAPTURE_DATE = "2019:05:04 10:11:12"
ARTIST = "Zoë ©".encode()
PREVIEW_MARKER = b"UNFILLED"
EXIF_PREFIX = b"Exif\0\0"
ORIENTATION_UPRIGHT = 1
ORIENTATION_ROTATE_CLOCKWISE = 6

TIFF_TYPE_ASCII = 2
TIFF_TYPE_LONG = 4
TIFF_TYPE_UNDEFINED = 7
IFD_ENTRY_SIZE_BYTES = 12
PHOTOSHOP_LAYERS_TAG = 37724
PRIVATE_TAG = 65000
CANON_LENS_MODEL_TAG = 0x95

IPTC_RESOURCE_ID = 1028
THUMBNAIL_RESOURCE_ID = 1036
IPTC_CAPTION_RECORD = b"\x1c\2\x78\0\4Pier"
PARSED_IPTC_CAPTION = {(2, 120): b"Pier"}


def encode_thumbnail():
    """Return a small JPEG file that contains `PREVIEW_MARKER`."""
    buffer = io.BytesIO()
    Image.fromarray(create_ramp_image(shape=(8, 8))).save(buffer, "JPEG", comment=PREVIEW_MARKER)
    return buffer.getvalue()


def create_exif(tags):
    exif = Image.Exif()
    exif.update(tags)
    return exif


def encode_ifd(byte_order, *entries):
    """Return an IFD with no successor. Each of `entries` is (tag, type, count, value or offset)."""
    encoded_entries = b"".join(struct.pack(f"{byte_order}HHII", *entry) for entry in entries)
    return struct.pack(f"{byte_order}H", len(entries)) + encoded_entries + bytes(4)


def encode_exif_with_thumbnails(orientation):
    """Return an EXIF block with one thumbnail in IFD1 and another in the maker note."""
    thumbnail = encode_thumbnail()
    tags = {
        Tag.Orientation: orientation,
        Tag.Artist: ARTIST,
        IFD.Exif: {Tag.DateTimeOriginal: CAPTURE_DATE, Tag.MakerNote: thumbnail},
        IFD.GPSInfo: {GPS.GPSLatitudeRef: "N"},
    }
    block = bytearray(create_exif(tags).tobytes().removeprefix(EXIF_PREFIX))

    # Pillow writes no IFD1, so append one, and link to it from the end of IFD0.
    ifd0_offset = 8
    (entry_count,) = struct.unpack_from(">H", block, ifd0_offset)
    link_offset = ifd0_offset + 2 + IFD_ENTRY_SIZE_BYTES * entry_count
    struct.pack_into(">I", block, link_offset, len(block))
    ifd1_size = 2 + 2 * IFD_ENTRY_SIZE_BYTES + 4
    ifd1 = encode_ifd(
        ">",
        (Tag.JpegIFOffset, TIFF_TYPE_LONG, 1, len(block) + ifd1_size),
        (Tag.JpegIFByteCount, TIFF_TYPE_LONG, 1, len(thumbnail)),
    )
    return EXIF_PREFIX + bytes(block) + ifd1 + thumbnail


def encode_photoshop_resource(resource_id, data):
    padding = bytes(len(data) % 2)
    return b"8BIM" + struct.pack(">HHI", resource_id, 0, len(data)) + data + padding


def write_phone_jpeg(path):
    """Write a rotated JPEG with thumbnails in its EXIF, XMP, Photoshop resources and trailer."""
    thumbnail = encode_thumbnail()
    base64_thumbnail = base64.b64encode(thumbnail)
    xmp = (
        b'<x:xmpmeta><rdf:Description tiff:Orientation="6" GImage:Data="%s"><dc:title>Harbor</dc:title>'
        b"<xmp:Thumbnails><xmpGImg:image>%s</xmpGImg:image></xmp:Thumbnails></rdf:Description></x:xmpmeta>"
    ) % (base64_thumbnail, base64_thumbnail)
    resources = b"Photoshop 3.0\0"
    resources += encode_photoshop_resource(THUMBNAIL_RESOURCE_ID, bytes(28) + thumbnail)
    resources += encode_photoshop_resource(IPTC_RESOURCE_ID, IPTC_CAPTION_RECORD)
    app13_segment = b"\xff\xed" + struct.pack(">H", len(resources) + 2) + resources
    save_image(
        np.rot90(corrupt_masked_pixels(create_ramp_image())),
        path,
        quality=98,
        exif=encode_exif_with_thumbnails(ORIENTATION_ROTATE_CLOCKWISE),
        icc_profile=ICC_PROFILE,
        xmp=xmp,
        extra=app13_segment,
        dpi=(300, 150),
    )
    Path(path).write_bytes(Path(path).read_bytes() + thumbnail)


def load_upright_image(path):
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image))


@pytest.fixture(params=["png", "jpg", "tif", "webp", "avif"])
def filled_photo_path(request):
    """Fill a phone's JPEG into each output format, and return the output path."""
    write_phone_jpeg("in.jpg")
    save_image(create_hole_mask(), "mask.png")
    return run_fill(f"in.jpg mask.png -o out.{request.param}")


# Orientation.


def test_phone_photo_is_filled_upright(filled_photo_path):
    with Image.open(filled_photo_path) as result:
        assert result.getexif().get(Tag.Orientation, ORIENTATION_UPRIGHT) == ORIENTATION_UPRIGHT
        filled = np.asarray(result)
    assert filled.shape == (*SHAPE, 3)
    assert filled[HOLE].mean() > 60
    assert b'tiff:Orientation="1"' in filled_photo_path.read_bytes()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_orientation_mask_applies_to_displayed_image(orientation, suffix):
    exif = create_exif({Tag.Orientation: orientation})
    save_image(create_ramp_image(), "original.png", exif=exif)
    save_image(create_ramp_image(), f"in.{suffix}", exif=exif)
    filled = load_upright_image(run_fill(f"in.{suffix} {MASK_RECT_OPTION}"))
    changed = find_changed_pixels(filled, load_upright_image("original.png"))
    np.testing.assert_array_equal(changed, create_hole_mask(changed.shape))


def test_orientation_of_heic_is_applied_once():
    pixels = create_ramp_image()
    exif = create_exif({Tag.Orientation: ORIENTATION_ROTATE_CLOCKWISE})
    heif_file = pillow_heif.from_bytes("RGB", SHAPE[::-1], pixels.tobytes())
    heif_file.save("in.heic", quality=-1, chroma=444, exif=exif.tobytes())
    filled = load_upright_image(run_fill(f"in.heic {MASK_RECT_OPTION}"))
    assert np.abs(filled.astype(int) - np.rot90(pixels, -1))[20:].max() < 4


# Metadata that is preserved.


def test_phone_photo_metadata_is_preserved(filled_photo_path):
    with Image.open(filled_photo_path) as result:
        exif = result.getexif()
        assert result.info["icc_profile"] == ICC_PROFILE
        assert exif.get_ifd(IFD.Exif) == {Tag.DateTimeOriginal: CAPTURE_DATE}
        assert exif.get_ifd(IFD.GPSInfo) == {GPS.GPSLatitudeRef: "N"}
        if filled_photo_path.suffix not in (".webp", ".avif"):
            assert result.info["dpi"] == pytest.approx((150, 300), abs=0.1)
    data = filled_photo_path.read_bytes()
    assert ARTIST in data
    assert b"Harbor" in data


def test_iptc_passes_through_png_and_tiff_without_thumbnail():
    write_phone_jpeg("in.jpg")
    for input_name, output_name in [("in.jpg", "a.png"), ("a.png", "b.tif"), ("b.tif", "c.jpg")]:
        run_fill(f"{input_name} {MASK_RECT_OPTION} -o {output_name}")
    with Image.open("c.jpg") as result:
        assert IptcImagePlugin.getiptcinfo(result) == PARSED_IPTC_CAPTION
        assert list(result.info["photoshop"]) == [IPTC_RESOURCE_ID]


def write_tiff_with_iptc(path):
    iptc_tag = (Tag.IPTCNAA.value, TIFF_TYPE_UNDEFINED, len(IPTC_CAPTION_RECORD), IPTC_CAPTION_RECORD, True)
    tifffile.imwrite(path, create_ramp_image(), extratags=[iptc_tag])


def test_iptc_in_tiff_tag_is_written_to_jpeg():
    write_tiff_with_iptc("in.tif")
    with Image.open(run_fill(f"in.tif {MASK_RECT_OPTION} -o out.jpg")) as result:
        assert IptcImagePlugin.getiptcinfo(result) == PARSED_IPTC_CAPTION


def test_iptc_in_png_output_uses_exiv2_keyword():
    write_phone_jpeg("in.jpg")
    with Image.open(run_fill(f"in.jpg {MASK_RECT_OPTION}")) as result:
        hex_payload = result.text["Raw profile type iptc"].split()[-1]
    assert b"Pier" in bytes.fromhex(hex_payload)


def test_png_chunks_are_preserved_without_thumbnails():
    exif_block = encode_exif_with_thumbnails(ORIENTATION_UPRIGHT)
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Title", "Café 写真", zip=True)
    chunks.add_text("Raw profile type exif", f"\nexif\n{len(exif_block):8}\n{exif_block.hex()}\n")
    chunks.add(b"gAMA", struct.pack(">I", 55556))
    chunks.add(b"prVw", encode_thumbnail())
    save_image(create_ramp_image(), "in.png", pnginfo=chunks, dpi=(600, 600))
    output_path = run_fill(f"in.png {MASK_RECT_OPTION}")
    with Image.open(output_path) as result:
        assert result.text == {"Title": "Café 写真"}
        assert result.info["gamma"] == 0.55556
        assert result.info["dpi"] == pytest.approx((600, 600), abs=0.1)
        assert result.getexif().get_ifd(IFD.Exif)[Tag.DateTimeOriginal] == CAPTURE_DATE
    assert PREVIEW_MARKER not in output_path.read_bytes()


def test_png_repeated_text_keyword_is_preserved():
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Comment", "first")
    chunks.add_text("Comment", "second")
    save_image(create_ramp_image(), "in.png", pnginfo=chunks)
    data = run_fill(f"in.png {MASK_RECT_OPTION}").read_bytes()
    assert re.findall(rb"tEXtComment\0(first|second)", data) == [b"first", b"second"]


def test_tiff_tags_are_preserved_without_overviews_or_layers():
    pixels = create_ramp_image()
    extra_tags = [
        (Tag.Copyright.value, "s", 0, "Archive"),
        (PRIVATE_TAG, "d", 2, (1.5, 2.5)),
        (PHOTOSHOP_LAYERS_TAG, TIFF_TYPE_UNDEFINED, len(PREVIEW_MARKER), PREVIEW_MARKER),
    ]
    resolution = {"resolution": ((1181, 10), (1181, 10)), "resolutionunit": "centimeter"}
    with tifffile.TiffWriter("in.tif") as writer:
        writer.write(pixels, description="Box 7", metadata=None, extratags=extra_tags, subifds=1, **resolution)
        writer.write(pixels[::2, ::2], subfiletype=1, metadata=None)
        writer.write(pixels[::4, ::4], subfiletype=1, metadata=None)
    assert "layers" in run_cli(f"fill in.tif {MASK_RECT_OPTION} --method fmm").stderr
    with Image.open("in-filled.tif") as result:
        assert result.n_frames == 1
        tags = result.tag_v2
        assert Tag.SubIFDs not in tags
        assert PHOTOSHOP_LAYERS_TAG not in tags
        assert tags[Tag.ImageDescription] == "Box 7"
        assert tags[Tag.Copyright] == "Archive"
        assert tags[PRIVATE_TAG] == (1.5, 2.5)
        assert tags[Tag.XResolution] == 118.1
        assert tags[Tag.ResolutionUnit] == tifffile.RESUNIT.CENTIMETER


@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_bmp_icc_profile_and_resolution_round_trip(channel_count):
    pixels = create_ramp_image(channel_count)
    save_image(pixels, "in.png", icc_profile=ICC_PROFILE, dpi=(300, 100))
    data = run_fill(f"in.png {MASK_RECT_OPTION} -o out.bmp").read_bytes()
    bitmap = data[14:]  # Offsets count from the BITMAPV5HEADER, which follows the file header.
    profile_offset, profile_size = struct.unpack_from("<II", bitmap, 112)
    assert bitmap[56:60] == b"DEBM"  # The color space type PROFILE_EMBEDDED.
    assert bitmap[profile_offset:] == ICC_PROFILE
    assert profile_size == len(ICC_PROFILE)
    np.testing.assert_array_equal(load_image("out.bmp")[20:], pixels[20:])
    with Image.open(run_fill(f"out.bmp {MASK_RECT_OPTION} -o out.png")) as result:
        assert result.info["icc_profile"] == ICC_PROFILE
        assert result.info["dpi"] == pytest.approx((300, 100), abs=0.1)


def test_jpeg_resolution_only_in_exif_is_preserved():
    tags = {
        Tag.XResolution: 300,
        Tag.YResolution: 100,
        Tag.ResolutionUnit: tifffile.RESUNIT.INCH,
        Tag.Orientation: ORIENTATION_ROTATE_CLOCKWISE,
    }
    save_image(create_ramp_image(), "in.jpg", exif=create_exif(tags))
    with Image.open(run_fill(f"in.jpg {MASK_RECT_OPTION}")) as result:
        assert result.info["dpi"] == pytest.approx((100, 300), abs=0.1)
        assert result.getexif()[Tag.XResolution] == 100


@pytest.mark.parametrize("output_suffixes", [["jpg"], ["png"], ["tif", "tif"], ["tif", "jpg"]])
def test_maker_note_offsets_remain_valid(output_suffixes):
    lens_model = b"EF50mm f/1.8 STM"
    ifd_size = 2 + IFD_ENTRY_SIZE_BYTES + 4
    ifd0_offset = 8
    note_offset = 100
    note = encode_ifd("<", (CANON_LENS_MODEL_TAG, TIFF_TYPE_ASCII, len(lens_model), note_offset + ifd_size))
    note += lens_model
    block = b"II*\0" + struct.pack("<I", ifd0_offset)
    block += encode_ifd("<", (IFD.Exif, TIFF_TYPE_LONG, 1, ifd0_offset + ifd_size))
    block += encode_ifd("<", (Tag.MakerNote, TIFF_TYPE_UNDEFINED, len(note), note_offset))
    path = Path("in.jpg")
    save_image(create_ramp_image(), path, exif=EXIF_PREFIX + block.ljust(note_offset, b"\0") + note)

    for index, suffix in enumerate(output_suffixes):
        path = run_fill(f"{path} {MASK_RECT_OPTION} -o {index}.{suffix}")

    with Image.open(path) as result:
        output_note = result.getexif().get_ifd(IFD.Exif)[Tag.MakerNote]
        output_block = path.read_bytes() if path.suffix == ".tif" else result.info["exif"][len(EXIF_PREFIX) :]
    *_, lens_model_offset = struct.unpack_from("<HHHII", output_note)
    assert output_block.startswith(lens_model, lens_model_offset)


def test_xmp_longer_than_jpeg_segment_round_trips():
    long_text = b"quay mast " * 15_000
    namespaces = b'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:dc="http://purl.org/dc/elements/1.1/"'
    body = b'<rdf:Description dc:title="Harbor"><dc:description>%s</dc:description></rdf:Description>' % long_text
    xmp = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF %s>%s</rdf:RDF></x:xmpmeta>' % (namespaces, body)
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", xmp)
    save_image(create_ramp_image(), "in.png", pnginfo=chunks)

    with Image.open(run_fill(f"in.png {MASK_RECT_OPTION} -o out.jpg")) as result:
        standard_xmp = result.info["xmp"]
        segments = [data for _, data in result.applist if b"/xmp/extension/" in data[:40]]
    segment_header_size = 75  # The namespace, the digest, the total length and the offset.
    extended_xmp = b"".join(segment[segment_header_size:] for segment in segments)
    assert b"Harbor" in standard_xmp
    assert long_text in extended_xmp
    assert hashlib.md5(extended_xmp).hexdigest().upper().encode() in standard_xmp

    with Image.open(run_fill(f"out.jpg {MASK_RECT_OPTION} -o out.png")) as result:
        assert long_text.decode() in ElementTree.fromstring(result.info["xmp"]).itertext()


@given(offset=st.integers(0, 200), garbage=st.binary(min_size=1, max_size=4), length=st.integers(0, 400))
def test_parse_exif_corrupt_block_gives_bounded_result(offset, garbage, length):
    block = bytearray(encode_exif_with_thumbnails(ORIENTATION_ROTATE_CLOCKWISE))
    block[offset : offset + len(garbage)] = garbage
    directory = parse_exif(bytes(block[:length]))
    assert sum(tag.values.nbytes for tag in directory.tags.values()) <= length * len(directory.tags)


# Metadata that is removed.


def test_phone_photo_thumbnails_are_removed(filled_photo_path):
    data = filled_photo_path.read_bytes()
    assert PREVIEW_MARKER not in data
    assert base64.b64encode(encode_thumbnail())[:60] not in data


def test_iptc_unsupported_by_output_format_is_reported():
    write_tiff_with_iptc("in.tif")
    assert "IPTC" in run_cli(f"fill in.tif {MASK_RECT_OPTION} -o out.bmp --method fmm").stderr


def test_icc_profile_unsupported_by_output_format_is_reported():
    save_image(create_ramp_image(), "in.png", icc_profile=ICC_PROFILE)
    result = run_cli(f"fill in.png {MASK_RECT_OPTION} --method fmm -o out.ppm")
    assert "PNM does not keep the ICC profile" in result.stderr


@pytest.mark.parametrize(
    "encode_as_text",
    [
        pytest.param(lambda data: base64.b64encode(data).decode(), id="base64"),
        pytest.param(lambda data: base64.encodebytes(b"Nikon" + data).decode(), id="base64 in maker note"),
        pytest.param(lambda data: ", ".join(map(str, b"Nikon" + data)), id="decimal"),
        pytest.param(lambda data: data.hex(" "), id="hexadecimal"),
    ],
)
def test_text_metadata_loses_only_encoded_thumbnail(encode_as_text):
    table = encode_as_text(bytes(range(200)))
    text = f"Box 7: {encode_as_text(encode_thumbnail())} (preview); table: {table}."
    expected_words = f"Box 7: (preview); table: {table}.".split()
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("exif:MakerNote", text)
    save_image(create_ramp_image(), "in.png", pnginfo=chunks)
    save_image(create_ramp_image(), "in.tif", description=text)
    with Image.open(run_fill(f"in.png {MASK_RECT_OPTION}")) as result:
        assert result.text["exif:MakerNote"].split() == expected_words
    with Image.open(run_fill(f"in.tif {MASK_RECT_OPTION}")) as result:
        assert result.tag_v2[Tag.ImageDescription].split() == expected_words


@pytest.mark.parametrize("suffix", ["png", "gif", "bmp", "tif"])
def test_palette_color_used_only_in_hole_is_cleared(suffix):
    known_colors = [9, 9, 9, 200, 0, 0]
    hole_color = [12, 34, 56]
    indices = np.where(create_hole_mask(), 2, create_ramp_image(1) > 128).astype(np.uint8)
    image = Image.fromarray(indices)
    image.putpalette(known_colors + hole_color)
    image.save(f"in.{suffix}")
    with Image.open(run_fill(f"in.{suffix} {MASK_RECT_OPTION}")) as result:
        palette = result.getpalette()
    assert palette[:6] == known_colors
    assert not any(palette[6:9])
