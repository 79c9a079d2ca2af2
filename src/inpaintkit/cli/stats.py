"""`inpaint stats`: print the statistics of images as a table, JSON or CSV."""

import csv
import io
import math
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from inpaintkit.cli import EXIT_FAILED, options
from inpaintkit.cli.console import logger, print_error, print_json, print_path
from inpaintkit.errors import InputError, format_error
from inpaintkit.masks import MaskSpec
from inpaintkit.stats import FEATURE_NAMES, HSU_FEATURES

if TYPE_CHECKING:
    from inpaintkit.stats.report import Report, Series

OPTIONAL_FEATURES = tuple(name for name in FEATURE_NAMES if name not in HSU_FEATURES)
MAX_PLOTTED_IMAGE_COUNT = 12
MAX_BAR_LENGTH = 40  # In characters.
BIN_EDGE_DECIMAL_COUNT = 6
CSV_HEADER = "file,page,feature,low,high,value"


class _Bin(NamedTuple):
    low: float
    high: float
    value: float


def _parse_features(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> set[str]:
    """Return the feature names in `values`, each of which is a comma-separated list. "all" stands for every feature."""
    choice = click.Choice((*FEATURE_NAMES, "all"))
    names = {choice.convert(name, parameter, context) for value in values for name in value.split(",")}
    return set(FEATURE_NAMES) if "all" in names else names


@click.command("stats")
@click.argument("images", nargs=-1, required=True, type=options.PATH, metavar="IMAGE...")
@click.option(
    "--feature",
    "features",
    multiple=True,
    callback=_parse_features,
    metavar="NAME",
    help=f"Also report this: {', '.join(OPTIONAL_FEATURES)} or all. Repeat it, or use commas.",
)
@click.option(
    "--format", "output_format", type=click.Choice(["table", "json", "csv"]), default="table", show_default=True
)
@click.option("--plot", "plot_path", type=options.PATH, help="Also draw the maps and histograms: .png, .svg or .pdf.")
@options.mask_options
@options.overwrite
@options.jobs
@options.max_pixels
@options.quiet
def run_stats_command(
    images: tuple[Path, ...],
    features: set[str],
    output_format: str,
    plot_path: Path | None,
    mask_spec: MaskSpec,
    overwrite: bool,
    jobs: int | None,
    max_pixels: int,
) -> None:
    """Print an image's gradient histograms and potential.

    Holes are excluded from every count. A plot draws their histograms over those of the known pixels, to show whether
    a fill matches.

    \b
    Examples:
      inpaint stats drawing.png --mask gap.png
      inpaint stats filled.png --mask gap.png --plot match.png
      inpaint stats square.png circle.png --plot figures.png
      inpaint stats scans/*.tif --feature spectrum --format csv > spectra.csv
    """
    if plot_path and len(images) > MAX_PLOTTED_IMAGE_COUNT:
        raise click.UsageError(f"--plot draws at most {MAX_PLOTTED_IMAGE_COUNT} images, not {len(images)}; give fewer")
    from inpaintkit.app.image_statistics import ImageAnalyzer, check_plot_output

    if plot_path:
        check_plot_output(plot_path, [*images, mask_spec.file], overwrite)
    if output_format == "csv":
        click.echo(CSV_HEADER)
    print_report = PRINTERS_BY_FORMAT[output_format]
    analyzer = ImageAnalyzer(mask_spec, features, collects_plot_data=bool(plot_path), jobs=jobs, max_pixels=max_pixels)
    has_failure = False
    for image in images:
        try:
            for page_number, report in enumerate(analyzer.iter_page_reports(image), start=1):
                print_report(image, page_number, report)
        except InputError as error:
            print_error(format_error(error))
            has_failure = True
    if plot_path and analyzer.plot_data:
        analyzer.save_plot(plot_path, overwrite)
        logger.info("wrote %s", plot_path)
    if has_failure:
        sys.exit(EXIT_FAILED)


def _print_json_report(image: Path, page_number: int, report: "Report") -> None:
    print_json({"input": image, "page": page_number, **report.to_dict()})


def _print_csv_report(image: Path, page_number: int, report: "Report") -> None:
    # A spreadsheet would parse a name such as =A1.png as a formula, and 1e3 as a number. The prefix ./ prevents that.
    is_safe_name = str(image)[0].isalpha() or image.is_absolute()
    file_name = str(image) if is_safe_name else f"./{image}"
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    for series_name, series in report.series.items():
        writer.writerows([file_name, page_number, series_name, *series_bin] for series_bin in _list_bins(series))
    writer.writerow([file_name, page_number, "zero_gradient_pairs", "", "", report.zero_gradient_pairs])
    writer.writerow([file_name, page_number, "potential", "", "", report.potential])
    click.echo(os.fsencode(buffer.getvalue()), nl=False)


def _print_table_report(image: Path, page_number: int, report: "Report") -> None:
    title = f"{image}, page {page_number}" if page_number > 1 else str(image)
    print_path(f"{title}: {report.pixel_count:,} pixels")
    for series_name, series in report.series.items():
        click.echo(f"\n{series_name}: {series.quantity} by {series.axis}")
        _print_bar_chart(series)
        if series_name == "angle":
            click.echo(f"  Of the first bin's pairs, {report.zero_gradient_pairs:,} have a zero gradient.")
    click.echo(f"\npotential: {report.potential:.4f}\n")


def _print_bar_chart(series: "Series") -> None:
    """Print a row for each nonzero bin of `series`. The bars are logarithmic, because one bin usually dominates."""
    bins = [series_bin for series_bin in _list_bins(series) if series_bin.value]
    if not bins:
        return
    is_histogram = series.quantity == "counts"
    unit = 1 if is_histogram else min(series_bin.value for series_bin in bins)
    log_values = [math.log1p(series_bin.value / unit) for series_bin in bins]
    max_log_value = max(log_values)
    for (low, high, value), log_value in zip(bins, log_values, strict=True):
        value_text = f"{value:,}" if is_histogram else f"{value:.3e}"
        bar = "#" * math.ceil(MAX_BAR_LENGTH * log_value / max_log_value)
        click.echo(f"{low:8.3f} to {high:6.3f} {value_text:>12}  {bar}")


def _list_bins(series: "Series") -> list[_Bin]:
    edges = series.edges.round(BIN_EDGE_DECIMAL_COUNT).tolist()
    values = series.values.tolist()
    return [_Bin(low, high, value) for low, high, value in zip(edges[:-1], edges[1:], values, strict=True)]


PRINTERS_BY_FORMAT = {"table": _print_table_report, "json": _print_json_report, "csv": _print_csv_report}
