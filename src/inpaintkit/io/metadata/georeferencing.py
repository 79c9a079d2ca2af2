"""GDAL's description of a raster, without the pixels: georeferencing, band metadata and storage options."""

import copy
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element, SubElement

VRT_BAND_ELEMENT = "VRTRasterBand"
GEOREFERENCING_XPATHS = ("GeoTransform", "GCPList", "Metadata[@domain='RPC']")
VALUE_DEPENDENT_OPTIONS = ("NBITS", "PHOTOMETRIC", "ALPHA", "PREDICTOR")
# A standard deviation has the name, unit and scale of its band, but no offset.
UNCERTAINTY_BAND_ELEMENTS = ("Description", "UnitType", "Scale")


@dataclass(frozen=True)
class GeoMetadata:
    """The metadata of a raster that GDAL has read."""

    # A VRT document without sources. It also holds what rasterio does not expose, such as attribute tables.
    description: Element = field(default_factory=lambda: Element("VRTDataset"))
    options: dict[str, str] = field(default_factory=dict)  # Creation options for a GeoTIFF stored like the source.
    overview_factors: tuple[int, ...] = ()  # The decimation factor of each overview.
    driver: str = ""  # GDAL's name for the source's format.
    is_cog: bool = False  # Whether the source is a Cloud Optimized GeoTIFF.
    mask_band_count: int = 0  # 0, 1 for a mask of all bands, or the number of bands.
    in_sidecars: bool = False  # Whether this came from sidecars, because the source's format cannot store it.
    has_world_file: bool = False
    prj: bytes = b""  # The content of the source's .prj sidecar.

    @property
    def is_georeferenced(self) -> bool:
        """Whether there is a geotransform, a list of ground control points, or an RPC model."""
        return any(self.description.find(xpath) is not None for xpath in GEOREFERENCING_XPATHS)

    @property
    def transform(self) -> list[float]:
        """GDAL's geotransform: x, x per column, x per row, y, y per column, y per row. Empty if there is none."""
        text = self.description.findtext("GeoTransform")
        return [float(coefficient) for coefficient in text.split(",")] if text else []

    def shift_origin(self, left: int, top: int) -> "GeoMetadata":
        """Return the metadata for this raster after `left` columns and `top` rows have been prepended."""
        root = copy.deepcopy(self.description)
        for element in root.findall("GeoTransform"):
            coefficients = self.transform
            coefficients[0] -= left * coefficients[1] + top * coefficients[2]
            coefficients[3] -= left * coefficients[4] + top * coefficients[5]
            element.text = ", ".join(map(repr, coefficients))
        for control_point in root.findall("GCPList/GCP"):
            for attribute, shift in (("Pixel", left), ("Line", top)):
                control_point.set(attribute, repr(float(control_point.attrib[attribute]) + shift))
        for key, shift in (("SAMP_OFF", left), ("LINE_OFF", top)):
            for item in root.findall(f"Metadata[@domain='RPC']/MDI[@key='{key}']"):
                rpc_offset = float((item.text or "0").split()[0])  # A unit may follow the number.
                item.text = repr(rpc_offset + shift)
        return replace(self, description=root)

    def derive_uncertainty_metadata(self) -> "GeoMetadata":
        """Return the metadata for this raster's uncertainty map.

        It has the same georeferencing and bands, but no nodata value, colors, mask band or descriptive metadata.
        """
        root = Element(self.description.tag)
        for xpath in ("SRS", *GEOREFERENCING_XPATHS):
            root.extend(self.description.findall(xpath))
        area_or_point = self.description.find("Metadata/MDI[@key='AREA_OR_POINT']")
        if area_or_point is not None:
            SubElement(root, "Metadata").append(area_or_point)
        for band in self.description.findall(VRT_BAND_ELEMENT):
            SubElement(root, VRT_BAND_ELEMENT).extend(child for child in band if child.tag in UNCERTAINTY_BAND_ELEMENTS)
        options = {name: value for name, value in self.options.items() if name not in VALUE_DEPENDENT_OPTIONS}
        return replace(self, description=root, options=options, mask_band_count=0)
