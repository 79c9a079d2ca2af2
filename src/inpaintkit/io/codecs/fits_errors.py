"""Find the extensions of a FITS file that hold the errors of a science image, such as ERR, VAR and IVAR."""

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from inpaintkit.io.codecs.fits_cards import get_card_text
from inpaintkit.io.codecs.fits_selection import SCIENCE_NAME_PATTERN

if TYPE_CHECKING:
    from astropy.io.fits import HDUList, ImageHDU

# An error extension holds the standard deviation raised to one of these exponents.
EXPONENTS_BY_NAME = {
    **dict.fromkeys(("ERR", "ERRS", "ERROR", "ERRORS", "SIGMA", "STDDEV", "UNCERT"), 1),
    **dict.fromkeys(("VAR", "VARIANCE", "STAT"), 2),
    **dict.fromkeys(("IVAR", "INVVAR"), -2),
}
EXPONENTS_BY_TYPE_KEYWORD = {  # These cards take precedence over the name.
    "UTYPE": {"STDDEVUNCERTAINTY": 1, "VARIANCEUNCERTAINTY": 2, "INVERSEVARIANCE": -2},  # astropy's CCDData.
    "ERRTYPE": {"RMSE": 1, "MSE": 2, "INVRMSE": -1, "INVMSE": -2},  # ESO's data products.
}
# These words imply errors too, but in no certain form.
AMBIGUOUS_WORDS = ("UNC", "UNCERTAINTY", "STD", "RMS", "NOISE", "WHT", "WGT", "WEIGHT", "WEIGHTS")
WORD_TEMPLATE = "(?<![A-Z])(?:{})(?![A-Z])"
ERROR_WORD_PATTERN = re.compile(WORD_TEMPLATE.format("|".join([*EXPONENTS_BY_NAME, *AMBIGUOUS_WORDS])))
SCIENCE_WORD_PATTERN = re.compile(WORD_TEMPLATE.format(SCIENCE_NAME_PATTERN.pattern))


class ErrorExtension(NamedTuple):
    """An HDU that holds errors of a science image."""

    hdu_index: int
    name: str
    exponent: int | None  # It holds the standard deviation to this power. None if its form or its image is uncertain.

    @property
    def label(self) -> str:
        """The number and the name, for a message."""
        return f"extension {self.hdu_index} ({self.name})"

    def convert_deviations(self, deviations: np.ndarray) -> np.ndarray:
        """Return `deviations` in the form of this extension. An unknown one stays NaN, or becomes a weight of 0."""
        assert self.exponent is not None
        values = deviations.astype(float) ** self.exponent
        return np.nan_to_num(values, nan=0) if self.exponent < 0 else values


def find_error_extensions(hdus: "HDUList", science_indices: list[int]) -> dict[int, list[ErrorExtension]]:
    """Return the error extensions of each of `science_indices`.

    An extension belongs to the image with the same EXTVER, shape and rest of the name, as in SCI_A and ERR_A.
    Extensions with one name and EXTVER are paired with the images in order. One that pairs with no image is
    listed, without an exponent, for every image of its EXTVER.
    """
    extensions: dict[int, list[ErrorExtension]] = {index: [] for index in science_indices}
    image_keys = {index: _get_pairing_key(hdus[index], SCIENCE_WORD_PATTERN) for index in science_indices}
    error_keys = {
        index: _get_pairing_key(hdu, ERROR_WORD_PATTERN)
        for index, hdu in enumerate(hdus)
        if hdu.is_image and index not in extensions and ERROR_WORD_PATTERN.search(hdu.name.upper())
    }
    for index, key in error_keys.items():
        hdu = hdus[index]
        image_indices = [other for other, other_key in image_keys.items() if other_key == key]
        peer_indices = [
            other for other, other_key in error_keys.items() if other_key == key and hdus[other].name == hdu.name
        ]
        if len(image_indices) == len(peer_indices):
            image_index = image_indices[peer_indices.index(index)]
            extensions[image_index].append(ErrorExtension(index, hdu.name, _get_exponent(hdu, hdus[image_index])))
        else:
            for image_index in science_indices:
                if hdus[image_index].ver == hdu.ver:
                    extensions[image_index].append(ErrorExtension(index, hdu.name, None))
    return extensions


def _get_pairing_key(hdu: "ImageHDU", word_pattern: re.Pattern[str]) -> tuple[str, int, tuple[int, ...]]:
    """Return the name of `hdu` without the word that says what it holds, its EXTVER, and its shape."""
    remainder, word_count = word_pattern.subn("", hdu.name.upper())
    return remainder if word_count else "", hdu.ver, tuple(hdu.shape)


def _get_exponent(error_hdu: "ImageHDU", image_hdu: "ImageHDU") -> int | None:
    """Return the power of the standard deviation that `error_hdu` holds, or None if that is not certain."""
    exponent = EXPONENTS_BY_NAME.get(ERROR_WORD_PATTERN.findall(error_hdu.name.upper())[0])
    for keyword, exponents in EXPONENTS_BY_TYPE_KEYWORD.items():
        if error_type := get_card_text(error_hdu.header, keyword):
            exponent = exponents.get(error_type)
    units = {get_card_text(hdu.header, "BUNIT") for hdu in (error_hdu, image_hdu)} - {""}
    has_other_unit = exponent == 1 and len(units) > 1  # Such as a relative error in percent.
    return None if has_other_unit else exponent
