"""`inpaint mask`: write the mask that a fill would use."""

from pathlib import Path

import click

from inpaintkit.cli import options
from inpaintkit.cli.console import logger, print_json, print_path
from inpaintkit.io.formats import STDIO_PATH
from inpaintkit.masks import MaskSpec

# From this fraction of white up, `inpaint fill` cannot assume that white marks the holes in the mask file.
MIN_AMBIGUOUS_HOLE_FRACTION = 0.5


@click.command("mask")
@click.argument("image", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, help="The mask to write, with white holes on black.")
@click.option("--preview", type=options.PATH, help="Write the image with the holes tinted, to check them.")
@options.mask_options
@options.sequence
@options.overwrite
@options.jobs
@options.max_pixels
@options.as_json
@options.quiet
def run_mask_command(
    image: Path,
    output: Path | None,
    preview: Path | None,
    mask_spec: MaskSpec,
    sequence: bool,
    overwrite: bool,
    jobs: int | None,
    max_pixels: int,
    as_json: bool,
) -> None:
    """Write the mask that fill would use, to check or edit it.

    \b
    Examples:
      inpaint mask scan.tif --detect dust -o dust.png --preview check.png
      inpaint mask photo.png --mask-color magenta --tolerance 20 --grow 2 -o mask.png
      inpaint mask photo.jpg --mask strokes.jpg --holes black -o mask.png
    """
    written_paths = [path for path in (output, preview) if path]
    if not mask_spec.is_given:
        raise click.UsageError("say where the holes are: give --detect, --mask or a --mask-* option")
    if not written_paths or output == preview:
        raise click.UsageError("give -o MASK, --preview FILE, or both with different names")
    from inpaintkit.app.mask_export import export_mask

    pixel_count, fraction = export_mask(
        image, mask_spec, output, preview, is_sequence=sequence, overwrite=overwrite, max_pixels=max_pixels
    )
    advice = "; over half is white, so give fill --holes white" if fraction >= MIN_AMBIGUOUS_HOLE_FRACTION else ""
    logger.info("marked %s pixels (%.2f%%)%s", f"{pixel_count:,}", 100 * fraction, advice)
    if STDIO_PATH in written_paths:
        return
    if as_json:
        print_json({"input": image, "output": output, "preview": preview, "pixels": pixel_count, "share": fraction})
    else:
        for path in written_paths:
            print_path(path)
