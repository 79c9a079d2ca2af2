"""An input file cannot make GDAL fetch a URL, or read a file outside the input's directory."""

import http.server
import threading
from pathlib import Path

import pytest

from helpers.cli_runner import MASK_RECT_OPTION, run_cli_expecting_error, run_fill
from helpers.comparisons import assert_repaired
from helpers.geo_rasters import read_geo_raster, write_geo_raster
from helpers.sample_images import corrupt_masked_pixels, create_ramp_image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

POLL_INTERVAL_SECONDS = 0.01
# Templates, in which the test replaces {url}.
WMTS_XML = "<GDAL_WMTS><GetCapabilitiesUrl>{url}</GetCapabilitiesUrl></GDAL_WMTS>"
PAM_XML = '<PAMDataset><Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{url}</MDI></Metadata></PAMDataset>'


def format_vrt(source, tag="SourceFilename"):
    """Return the XML of a one-band VRT that reads `source`."""
    source_xml = f'<SimpleSource><{tag} relativeToVRT="1">{source}</{tag}></SimpleSource>'
    band_xml = f'<VRTRasterBand band="1">{source_xml}</VRTRasterBand>'
    return f'<VRTDataset rasterXSize="48" rasterYSize="40">{band_xml}</VRTDataset>'


@pytest.fixture
def server_url():
    """Yield a URL on a loopback server, and assert afterwards that the server received no request."""
    request_log = []

    class RequestRecorder(http.server.BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            request_log.append(arguments)

    with http.server.HTTPServer(("127.0.0.1", 0), RequestRecorder) as server:
        threading.Thread(target=server.serve_forever, args=[POLL_INTERVAL_SECONDS], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/a.tif"
        server.shutdown()
    assert not request_log


@pytest.mark.parametrize(
    "file_templates",
    [
        pytest.param({"in.vrt": format_vrt("{url}")}, id="url"),
        pytest.param({"in.vrt": format_vrt("/vsicurl/{url}")}, id="vsicurl"),
        pytest.param({"in.vrt": format_vrt("WMS:{url}")}, id="wms"),
        pytest.param({"in.vrt": format_vrt("vrt://{url}")}, id="vrt scheme"),
        pytest.param({"in.vrt": format_vrt("{url}", "SOURCEFILENAME")}, id="uppercase tag"),
        pytest.param({"in.vrt": format_vrt("inner.vrt"), "inner.vrt": format_vrt("{url}")}, id="nested vrt"),
        pytest.param({"in.vrt": format_vrt("inner.bil"), "inner.bil": WMTS_XML}, id="nested wmts"),
        pytest.param({"in.vrt": WMTS_XML}, id="wmts"),
        pytest.param({"a.tif.ovr": format_vrt("{url}")}, id="ovr sidecar"),
        pytest.param({"a.tif.msk": WMTS_XML}, id="msk sidecar"),
        pytest.param({"a.aux": f"EHFA_HEADER_TAG{WMTS_XML}"}, id="aux sidecar"),
        pytest.param({"a.tif.aux.xml": PAM_XML}, id="pam sidecar"),
    ],
)
def test_file_referencing_url_is_rejected_without_request(file_templates, server_url):
    directory = Path("rasters")
    directory.mkdir()
    write_geo_raster(directory / "a.tif", create_ramp_image(1))
    for filename, template in file_templates.items():
        (directory / filename).write_text(template.format(url=server_url))
    input_name = "in.vrt" if "in.vrt" in file_templates else "a.tif"
    run_cli_expecting_error(f"fill rasters/{input_name} {MASK_RECT_OPTION}")


def test_vrt_source_outside_its_directory_is_rejected():
    write_geo_raster("private.tif", corrupt_masked_pixels(create_ramp_image(1)))
    Path("rasters").mkdir()
    Path("rasters/link.tif").symlink_to("../private.tif")
    for source in ("../private.tif", Path("private.tif").absolute(), "link.tif"):
        Path("rasters/in.vrt").write_text(format_vrt(source))
        error = run_cli_expecting_error(f"fill rasters/in.vrt {MASK_RECT_OPTION}")
        assert "not a file in the VRT's directory" in error


def test_vrt_source_in_subdirectory_is_read():
    truth = create_ramp_image(1)
    Path("rasters/tiles").mkdir(parents=True)
    write_geo_raster("rasters/tiles/a.tif", corrupt_masked_pixels(truth))
    Path("rasters/in.vrt").write_text(format_vrt("tiles/a.tif"))
    assert_repaired(read_geo_raster(run_fill(f"rasters/in.vrt {MASK_RECT_OPTION}")), truth)
