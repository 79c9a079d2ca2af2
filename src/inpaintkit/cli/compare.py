"""`inpaint compare`: draw each method's fill on a contact sheet."""

from dataclasses import replace
from pathlib import Path

import click

from inpaintkit.cli import options
from inpaintkit.cli.console import iter_with_progress, print_path
from inpaintkit.engine.options import FillOptions
from inpaintkit.errors import prefix_errors
from inpaintkit.masks import MaskSpec
from inpaintkit.solvers import METHODS


@click.command("compare")
@click.argument("image", type=options.PATH)
@click.argument("mask", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, metavar="SHEET", help="The contact sheet to write.")
@click.option("--original", type=options.PATH, help="The undamaged image: adds its panel, and scores.")
@click.option(
    "--method", "methods", type=click.Choice(list(METHODS)), multiple=True, help="Repeatable.  [default: all]"
)
@options.content
@options.mask_file_options
@options.sequence
@options.overwrite
@options.seed
@options.jobs
@options.max_pixels
@options.quiet
def run_compare_command(
    image: Path,
    mask: Path,
    output: Path,
    original: Path | None,
    methods: tuple[str, ...],
    content: str,
    mask_spec: MaskSpec,
    sequence: bool,
    overwrite: bool,
    seed: int,
    jobs: int | None,
    max_pixels: int,
) -> None:
    """Fill with each method, and draw the results on one sheet.

    Each panel has the method's time, without compiling, and a close-up of the most damaged area. Of a file with many
    pages, the first is used. Of a video, a stack or a directory of frames, one frame is shown, and auto also uses the
    neighboring frames.

    \b
    Examples:
      inpaint compare photo.png mask.png -o sheet.png
      inpaint compare damaged.png mask.png --original photo.png --method vb --method fmm -o sheet.png
    """
    from inpaintkit.app.contact_sheet import draw_contact_sheet
    from inpaintkit.app.method_comparison import iter_panels, load_comparison_input
    from inpaintkit.io.atomic_write import check_output_path, check_paths_distinct
    from inpaintkit.io.formats import get_output_format
    from inpaintkit.io.writer import write_array

    check_paths_distinct([output], [image, mask, original])
    check_output_path(output, overwrite)
    with prefix_errors(output):
        get_output_format(output)  # Reject an unknown suffix before any fill runs.
    comparison = load_comparison_input(image, original, replace(mask_spec, file=mask), sequence, max_pixels)
    with prefix_errors(image):
        fill_options = [
            FillOptions.from_keywords(method, content=content, seed=seed, jobs=jobs) for method in methods or METHODS
        ]
        input_panel_count = 2 if original else 1  # The damaged image, and any original.
        sheet_panels = iter_with_progress(iter_panels(comparison, fill_options), input_panel_count + len(fill_options))
        sheet = draw_contact_sheet(sheet_panels, comparison.displayed_hole)
    write_array(sheet, output, overwrite=overwrite)
    print_path(output)
