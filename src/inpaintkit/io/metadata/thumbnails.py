"""Strip embedded thumbnails and previews from metadata, because they would still show what the fill removed."""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace

from inpaintkit.io.metadata.ifd import Directory, Tag

# JPEG and PNG. Some cameras zero the first byte of a JPEG preview, so the first alternative omits that byte.
IMAGE_SIGNATURE_PATTERN = re.compile(rb"\xd8\xff[\xdb\xc4\xe0\xe1]\x00|\xff\xd8\xff|\x89PNG\r\n")
# JPEG, PNG and GIF. This is stricter, because decoded text may be megabytes of arbitrary bytes.
STRICT_IMAGE_SIGNATURE_PATTERN = re.compile(
    rb"\xd8\xff(?:[\xdb\xc4]\x00|[\xe0-\xef]..[A-Za-z]{3}|\xfe\x00)|\x89PNG\r\n|GIF8[79]a", re.DOTALL
)
# Base64 that starts with the signature of a JPEG, PNG or GIF.
BASE64_IMAGE_REGEX = r"(?<![A-Za-z0-9+/]{4})(?:/9j/|iVBORw0KGgo|R0lGOD[dl]h)(?:[\w+/=\r\n]|&#x?\w+;){40,}"
# Runs of bytes that are encoded as text. An image may start anywhere in a run, as it does in a maker note.
DECIMAL_RUN_PATTERN = re.compile(r"\b\d{1,3}(?:[,;\s]++\d{1,3}\b){63,}+")
HEXADECIMAL_RUN_PATTERN = re.compile(r"\b(?:[0-9A-Fa-f]{2}\s*+){64,}+")
BASE64_RUN_PATTERN = re.compile(r"[A-Za-z0-9+/]{60,}+(?:(?:\r?\n|\\n|&#x?\w+;)[A-Za-z0-9+/]++)*+=*")
BASE64_SEPARATOR_PATTERN = re.compile(r"\s|\\n|&#x?\w+;|=")

PHOTOSHOP_RESOURCE_HEADER_PATTERN = re.compile(rb"8BIM(?P<id>..)(?P<name_length>.)", re.DOTALL)
PHOTOSHOP_THUMBNAIL_IDS = (1033, 1036)
PHOTOSHOP_METADATA_COPY_IDS = (1058, 1059, 1060)  # Copies of the EXIF and the XMP, which contain thumbnails too.

XMP_PREVIEW_ELEMENT_PATTERN = re.compile(
    rb"<(\w+:Thumbnails|\w*Container:Directory|(?:GImage|GDepth):\w+|xmpNote:HasExtendedXMP)\b(?:[^>]*/>|.*?</\1>)",
    re.DOTALL,
)
# These declare a gain map, a depth map or a video that is appended to the image, and such data is dropped.
XMP_APPENDED_MEDIA_ATTRIBUTE_PATTERN = re.compile(
    rb"""\s(?:(?:GImage|GDepth|hdrgm):|G?Camera:(?:MotionPhoto|MicroVideo)|xmpNote:Has)\w*=(?:"[^"]*"|'[^']*')"""
)


def strip_ifd_previews(directory: Directory) -> Directory:
    """Return `directory` and its children without the byte tags that contain an image, and without images as text."""
    tags = {}
    for code, tag in directory.tags.items():
        if tag.values.itemsize > 1:
            tags[code] = tag
            continue
        data = tag.to_bytes()
        if not IMAGE_SIGNATURE_PATTERN.search(data):
            tags[code] = Tag.from_values(tag.type, _strip_encoded_images(data) or b"\0")
    children = {code: strip_ifd_previews(child) for code, child in directory.children.items()}
    return replace(directory, tags=tags, children=children)


def strip_xmp_previews(xmp: bytes) -> bytes:
    """Return the packet `xmp` without thumbnails, other encoded images, and references to appended media."""
    xmp = XMP_PREVIEW_ELEMENT_PATTERN.sub(b"", xmp)
    xmp = XMP_APPENDED_MEDIA_ATTRIBUTE_PATTERN.sub(b"", xmp)
    return _strip_encoded_images(xmp)


def strip_text_previews(text: str) -> str:
    """Return `text` without the runs of base64, hexadecimal or decimal bytes that contain an image."""
    text = re.sub(BASE64_IMAGE_REGEX, "", text)
    text = DECIMAL_RUN_PATTERN.sub(lambda run: "" if _is_decimal_image(run[0]) else run[0], text)
    text = HEXADECIMAL_RUN_PATTERN.sub(lambda run: "" if _is_hexadecimal_image(run[0]) else run[0], text)
    return BASE64_RUN_PATTERN.sub(lambda run: "" if _is_base64_image(run[0]) else run[0], text)


def strip_photoshop_previews(resources: bytes) -> bytes:
    """Return the Photoshop image `resources` without the blocks that contain, or may contain, an image."""
    dropped_ids = PHOTOSHOP_THUMBNAIL_IDS + PHOTOSHOP_METADATA_COPY_IDS
    return b"".join(
        block
        for resource_id, block in _iter_resource_blocks(resources)
        if resource_id not in dropped_ids and not IMAGE_SIGNATURE_PATTERN.search(block)
    )


def _strip_encoded_images(data: bytes) -> bytes:
    """Apply `strip_text_previews` to `data`. Latin-1 round-trips all bytes."""
    return strip_text_previews(data.decode("latin-1")).encode("latin-1")


def _is_decimal_image(run: str) -> bool:
    return _has_image_signature(bytes(int(number) % 256 for number in re.findall(r"\d+", run)))


def _is_hexadecimal_image(run: str) -> bool:
    return _has_image_signature(bytes.fromhex("".join(run.split())))


def _is_base64_image(run: str) -> bool:
    """Return whether `run` decodes to an image in any of the four alignments, since other letters may precede it."""
    characters = BASE64_SEPARATOR_PATTERN.sub("", run)
    for start in range(4):
        end = len(characters) - (len(characters) - start) % 4
        if _has_image_signature(base64.b64decode(characters[start:end])):
            return True
    return False


def _has_image_signature(data: bytes) -> bool:
    return STRICT_IMAGE_SIGNATURE_PATTERN.search(data) is not None


def _iter_resource_blocks(resources: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the ID and the bytes of each block in the Photoshop image `resources`.

    A block is "8BIM", its ID, a length-prefixed name and length-prefixed data. The last two are padded to even sizes.
    """
    start = 0
    while header := PHOTOSHOP_RESOURCE_HEADER_PATTERN.match(resources, start):
        padded_name_length = header["name_length"][0] | 1  # Odd, since the length byte counts toward the even size.
        size_offset = header.end() + padded_name_length
        data_offset = size_offset + 4
        data_size = int.from_bytes(resources[size_offset:data_offset])
        padding_size = data_size % 2
        end = data_offset + data_size + padding_size
        block = resources[start:end]
        if end > len(resources):  # The last block may lack its padding.
            block += bytes(padding_size)
        yield int.from_bytes(header["id"]), block
        start = end
