"""Extended XMP: a packet that exceeds one JPEG segment is split in two (XMP Specification, part 3)."""

import re
import struct
from collections.abc import Iterable
from typing import Any

EXTENSION_SIGNATURE = b"http://ns.adobe.com/xmp/extension/\0"
DIGEST_BYTES = 32
# The extension's MD5 digest in hexadecimal, its length, and the offset of this chunk in it.
CHUNK_HEADER = struct.Struct(f">{DIGEST_BYTES}sII")
MAX_STANDARD_PACKET_BYTES = 65502
MAX_CHUNK_BYTES = 65400
EXTENSION_REFERENCE_BYTES = 200  # Reserved in the standard packet for the property that holds the digest.
RDF_NAMESPACE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
XMP_NOTE_NAMESPACE = "http://ns.adobe.com/xmp/note/"
RDF_ELEMENT_PATTERN = re.compile(rb"<rdf:RDF\b(?P<attributes>[^>]*)>(?P<content>.*)</rdf:RDF>", re.DOTALL)
NAMESPACE_DECLARATION_PATTERN = re.compile(rb"""\s(?P<name>xmlns:[\w.-]+)=(?:"[^"]*"|'[^']*')""")


def merge_extended_xmp(standard_packet: bytes, segments: Iterable[bytes]) -> bytes:
    """Return `standard_packet`, merged with the extension that it references among the APP1 payloads `segments`."""
    standard_rdf = RDF_ELEMENT_PATTERN.search(standard_packet)
    extension_rdf = RDF_ELEMENT_PATTERN.search(_assemble_extension(standard_packet, segments))
    if not standard_rdf or not extension_rdf:
        return standard_packet
    missing_declarations = b"".join(
        declaration[0]
        for declaration in NAMESPACE_DECLARATION_PATTERN.finditer(extension_rdf["attributes"])
        if declaration["name"] + b"=" not in standard_rdf["attributes"]
    )
    attributes_end = standard_rdf.end("attributes")
    content_end = standard_rdf.end("content")
    return (
        standard_packet[:attributes_end]
        + missing_declarations
        + standard_packet[attributes_end:content_end]
        + extension_rdf["content"]
        + standard_packet[content_end:]
    )


def split_extended_xmp(packet: bytes) -> tuple[bytes, list[bytes]]:
    """Return a standard packet, and APP1 payloads with the largest properties of `packet` if they do not all fit."""
    if len(packet) <= MAX_STANDARD_PACKET_BYTES:
        return packet, []
    import hashlib

    standard_packet, extension = _partition_properties(packet)
    digest = hashlib.md5(extension, usedforsecurity=False).hexdigest().upper()
    reference = (
        f'<rdf:Description rdf:about="" xmlns:xmpNote="{XMP_NOTE_NAMESPACE}" xmpNote:HasExtendedXMP="{digest}"/>'
    )
    standard_packet = standard_packet.replace(b"</rdf:RDF>", reference.encode() + b"</rdf:RDF>")
    segments = []
    for offset in range(0, len(extension), MAX_CHUNK_BYTES):
        chunk_header = CHUNK_HEADER.pack(digest.encode(), len(extension), offset)
        segments.append(EXTENSION_SIGNATURE + chunk_header + extension[offset : offset + MAX_CHUNK_BYTES])
    return standard_packet, segments


def _assemble_extension(standard_packet: bytes, segments: Iterable[bytes]) -> bytes:
    """Concatenate the chunks in `segments` whose digest occurs in `standard_packet`."""
    chunks = [
        segment.removeprefix(EXTENSION_SIGNATURE) for segment in segments if segment.startswith(EXTENSION_SIGNATURE)
    ]
    # The offsets in the headers are big-endian, so sorting the bytes sorts by offset.
    referenced_chunks = sorted(chunk for chunk in chunks if chunk[:DIGEST_BYTES] in standard_packet)
    return b"".join(chunk[CHUNK_HEADER.size :] for chunk in referenced_chunks)


def _partition_properties(packet: bytes) -> tuple[bytes, bytes]:
    """Return a standard packet and an extension, which takes the largest properties until the former fits."""
    standard_rdf = _parse_rdf_element(packet)
    extension_rdf = _parse_rdf_element(packet)
    standard_properties = _list_properties(standard_rdf)
    extension_properties = _list_properties(extension_rdf)
    excess_bytes = len(_serialize_document(standard_rdf)) + EXTENSION_REFERENCE_BYTES - MAX_STANDARD_PACKET_BYTES
    sizes_and_indices = [(_get_property_size(node), index) for index, node in enumerate(standard_properties)]
    for size, index in sorted(sizes_and_indices, reverse=True):
        _remove_property(standard_properties[index] if excess_bytes > 0 else extension_properties[index])
        excess_bytes -= size
    return _serialize_document(standard_rdf), _serialize_document(extension_rdf)


def _parse_rdf_element(packet: bytes) -> Any:
    from xml.dom import minidom
    from xml.parsers.expat import ExpatError

    try:
        return minidom.parseString(packet.rstrip(b"\0")).getElementsByTagNameNS(RDF_NAMESPACE, "RDF")[0]
    except (ExpatError, IndexError) as error:
        raise ValueError(
            f"the XMP of {len(packet)} bytes exceeds one segment, and is too malformed to split"
        ) from error


def _serialize_document(element: Any) -> bytes:
    """Return the XML of the document that contains `element`."""
    return bytes(element.ownerDocument.documentElement.toxml().encode())


def _list_properties(rdf_element: Any) -> list[Any]:
    """Return the DOM nodes of all properties, which are the child elements and attributes of each rdf:Description."""
    properties = []
    for description in _list_child_elements(rdf_element):
        properties += _list_child_elements(description)
        properties += [node for node in description.attributes.values() if node.prefix not in ("xmlns", "rdf", None)]
    return properties


def _list_child_elements(element: Any) -> list[Any]:
    return [node for node in element.childNodes if node.nodeType == node.ELEMENT_NODE]


def _get_property_size(node: Any) -> int:
    """Return the size in bytes of an element's XML, or of an attribute's value."""
    text = node.toxml() if node.nodeType == node.ELEMENT_NODE else node.value
    return len(text.encode())


def _remove_property(node: Any) -> None:
    if node.nodeType == node.ELEMENT_NODE:
        node.parentNode.removeChild(node)
    else:
        node.ownerElement.removeAttribute(node.name)
