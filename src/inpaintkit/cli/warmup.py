"""`inpaint warmup`: compile all kernels ahead of time."""

import click

from inpaintkit.cli import options
from inpaintkit.cli.console import logger


@click.command("warmup")
@options.quiet
def run_warmup_command() -> None:
    """Compile everything now, so that no later run waits.

    The code is cached next to the package, or in NUMBA_CACHE_DIR if that is set. It is valid only for this kind of
    processor.

    \b
    Examples:
      inpaint warmup
      NUMBA_CACHE_DIR=/var/cache/inpaint inpaint warmup
    """
    from inpaintkit.app.warmup import create_warmup_tasks

    for name, run_task in create_warmup_tasks().items():
        run_task()
        logger.info("ready: %s", name)
