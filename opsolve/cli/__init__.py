"""The `opsolve` command."""

import atexit
import gc

import click

from opsolve.cli.demo import demo
from opsolve.cli.inpaint import inpaint
from opsolve.cli.ranks import OneVoice


@click.group(
    cls=OneVoice, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="opsolve")
def main() -> None:
    """Fill the gaps in images, rasters and arrays. Start with `opsolve demo`."""
    gc.freeze()  # The imports leave no garbage to look for.
    # Collecting Numba's objects at exit would add a quarter to a small job.
    atexit.register(gc.freeze)


main.add_command(demo)
main.add_command(inpaint)
