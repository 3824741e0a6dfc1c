"""The `opsolve` command."""

import click

from opsolve.cli.demo import demo
from opsolve.cli.inpaint import inpaint


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="opsolve")
def main() -> None:
    """Fill the gaps in images, rasters and arrays. Start with `opsolve demo`."""


main.add_command(demo)
main.add_command(inpaint)
