"""Select the HDUs of a FITS file that are to be filled."""

import re
from typing import TYPE_CHECKING

from inpaintkit.errors import InputError

if TYPE_CHECKING:
    from astropy.io.fits import HDUList, ImageHDU

SCIENCE_NAME_PATTERN = re.compile(r"SCI(ENCE)?|FLUX|DATA|IMAGE")
# Words in the name of an extension that describes the quality or the errors of an image, and is no image of the sky.
AUXILIARY_NAME_PATTERN = re.compile(
    r"(^|[^A-Z])(\w*DQ|QUAL(ITY)?|FLAGS?|\w*MASKS?|MSK|BPM|BAD\w*|I?VAR(IANCE)?|INVVAR|STAT|ERR(ORS?|S)?|UNC(ERT\w*)?"
    r"|SIGMA|STD(DEV)?|RMS|NOISE|WHT|WGT|WEIGHTS?|EXP(OSURE)?|COV(ERAGE)?|SEG\w*|PSF|BKG|BACKGROUND|CTX|CON|SAMP|TIME"
    r"|AREA|WCSDVARR|D2IMARR)(MAP)?($|[^A-Z])"
)


def select_hdu_indices(hdus: "HDUList", extension: str | None) -> list[int]:
    """Return the indices of the images in `hdus` whose number or name is `extension`, or else of the science images."""
    image_names = _get_image_names(hdus)
    if not image_names:
        raise InputError("the FITS file holds no image with two or more axes")
    if extension:
        indices = [index for index, name in image_names.items() if extension.upper() in (str(index), name)]
    else:
        indices = find_science_images(hdus)
    if not indices:
        requested_image = f"extension {extension}" if extension else "science image"
        choices = ", ".join(f"{index} ({name})" for index, name in image_names.items())
        raise InputError(f"the FITS file has no {requested_image}; give --page one of {choices}")
    return indices


def find_science_images(hdus: "HDUList") -> list[int]:
    """Return the indices of the science images in `hdus`."""
    image_names = _get_image_names(hdus)
    science_indices = [index for index, name in image_names.items() if SCIENCE_NAME_PATTERN.fullmatch(name)]
    if science_indices:
        return science_indices
    candidate_indices = [index for index, name in image_names.items() if not AUXILIARY_NAME_PATTERN.search(name)]
    if candidate_indices:  # Take the first, and those of its type, such as a camera's other chips.
        first_hdu = hdus[candidate_indices[0]]
        return [index for index in candidate_indices if _has_same_image_type(hdus[index], first_hdu)]
    return list(image_names) if len(image_names) == 1 else []  # For example, the file is only a mask.


def _get_image_names(hdus: "HDUList") -> dict[int, str]:
    """Return the upper-case name of each image with two or more axes, by its index in `hdus`."""
    return {
        index: hdu.name.upper()
        for index, hdu in enumerate(hdus)
        if hdu.is_image and len(hdu.shape) > 1 and all(hdu.shape)
    }


def _has_same_image_type(hdu: "ImageHDU", first_hdu: "ImageHDU") -> bool:
    """Return whether both have the same axis count and BITPIX. A named extension never matches a primary image."""
    if hdu is first_hdu:
        return True
    if first_hdu.name == "PRIMARY" and hdu.name:
        return False
    return (len(hdu.shape), hdu.header["BITPIX"]) == (len(first_hdu.shape), first_hdu.header["BITPIX"])
