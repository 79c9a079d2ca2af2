"""Edit a FITS header as raw cards, so that cards which violate the standard are preserved."""

import re
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from astropy.io.fits import Header

CARD_BYTES = 80
KEYWORD_BYTES = 8
BLOCK_BYTES = 2880
END_KEYWORD = b"END".ljust(KEYWORD_BYTES)
# The cards that describe the binary table of a tile-compressed image, and the encoding of its tiles.
COMPRESSION_CARD_PATTERN = re.compile(
    rb"(XTENSION|BITPIX|NAXIS\d*|PCOUNT|GCOUNT|TFIELDS|T(TYPE|FORM|UNIT)\d+|THEAP|ZIMAGE|ZCMPTYPE"
    rb"|ZTILE\d+|Z(NAME|VAL)\d+|ZQUANTIZ|ZDITHER0|ZSCALE|ZZERO) *="
)
# The keywords under which a compressed image stores the checksums of the uncompressed image.
UNCOMPRESSED_CHECKSUM_KEYWORDS = {b"CHECKSUM": b"ZHECKSUM", b"DATASUM ": b"ZDATASUM"}
ZERO_CHECKSUM = b"0" * 16
EXCLUDED_CHECKSUM_CHARACTERS = frozenset(b":;<=>?@[\\]^_`")
MAX_UINT32 = 0xFFFFFFFF


def get_card_text(header: "Header", keyword: str) -> str:
    """Return the value of `keyword` in upper case and without spaces. It is empty if absent or unparsable."""
    from astropy.io.fits import VerifyError

    try:
        value = header.get(keyword)
    except VerifyError:
        return ""
    return "" if value is None else str(value).replace(" ", "").upper()


def split_cards(header: bytes) -> list[bytes]:
    """Return the cards of `header` that precede its END card."""
    cards = [header[start : start + CARD_BYTES] for start in range(0, len(header), CARD_BYTES)]
    end_index = next(index for index, card in enumerate(cards) if card[:KEYWORD_BYTES] == END_KEYWORD)
    return cards[:end_index]


def replace_compression_cards(cards: list[bytes], table_cards: list[bytes]) -> list[bytes]:
    """Return the `cards` of a compressed image, with the compression cards of a new table's header, `table_cards`."""
    compression_cards = [card for card in table_cards if COMPRESSION_CARD_PATTERN.match(card)]
    retained_cards = [card for card in cards if not COMPRESSION_CARD_PATTERN.match(card)]
    return compression_cards + retained_cards


def update_uncompressed_checksums(cards: list[bytes], image_header: bytes, image_data: bytes) -> list[bytes]:
    """Return the `cards` of a compressed image, with the checksums of its uncompressed header and data updated."""
    updated_header, _ = serialize_hdu(split_cards(image_header), image_data)
    checksum_values = {}
    for card in split_cards(updated_header):
        if keyword := UNCOMPRESSED_CHECKSUM_KEYWORDS.get(card[:KEYWORD_BYTES]):
            checksum_values[keyword] = card[KEYWORD_BYTES:]
    return _replace_values(cards, checksum_values)


def serialize_hdu(cards: list[bytes], data: bytes) -> tuple[bytes, bytes]:
    """Return the header and the `data` of an HDU, padded to full blocks. Update any checksums among `cards`."""
    data += bytes(-len(data) % BLOCK_BYTES)
    data_sum = _compute_ones_complement_sum(data)
    hdu_sum = _compute_ones_complement_sum(_serialize_header(cards, ZERO_CHECKSUM, data_sum), data_sum)
    checksum = _encode_checksum(MAX_UINT32 - hdu_sum)
    return _serialize_header(cards, checksum, data_sum), data


def _serialize_header(cards: list[bytes], checksum: bytes, data_sum: int) -> bytes:
    cards = _replace_values(cards, {b"CHECKSUM": b"= '%s'" % checksum, b"DATASUM ": b"= '%d'" % data_sum})
    header = b"".join(card.ljust(CARD_BYTES) for card in [*cards, END_KEYWORD])
    return header + b" " * (-len(header) % BLOCK_BYTES)


def _replace_values(cards: list[bytes], values: dict[bytes, bytes]) -> list[bytes]:
    """Return `cards`, with the text after each keyword replaced by that keyword's entry in `values`, if any."""
    return [card[:KEYWORD_BYTES] + values.get(card[:KEYWORD_BYTES], card[KEYWORD_BYTES:]) for card in cards]


def _compute_ones_complement_sum(data: bytes, initial_sum: int = 0) -> int:
    """Return the ones' complement sum of `initial_sum` and the big-endian 32-bit words of `data`."""
    total = initial_sum + int(np.frombuffer(data, ">u4").sum(dtype=np.uint64))
    return (total - 1) % MAX_UINT32 + 1 if total else 0


def _encode_checksum(value: int) -> bytes:
    """Return 16 alphanumeric characters that add `value` to the sum when they replace `ZERO_CHECKSUM`.

    This is the ASCII encoding of the FITS Standard 4.0, appendix J.
    """
    encoded_bytes = []
    for byte in value.to_bytes(4):
        quotient, remainder = divmod(byte, 4)
        characters = [ord("0") + quotient] * 4
        characters[0] += remainder
        for index in (0, 2):
            while EXCLUDED_CHECKSUM_CHARACTERS.intersection(characters[index : index + 2]):
                characters[index] += 1
                characters[index + 1] -= 1
        encoded_bytes.append(characters)
    text = bytes(characters[word_index] for word_index in range(4) for characters in encoded_bytes)
    return text[-1:] + text[:-1]  # The card's value starts one byte before a word boundary.
