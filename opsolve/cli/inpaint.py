"""`opsolve inpaint`."""

import sys
from pathlib import Path
from typing import Any

import click

from opsolve.cli import console, jobs, ranks
from opsolve.cli.batch import Batch
from opsolve.cli.options import Amount, Axis, Numbers
from opsolve.files import parts
from opsolve.files.filling import Filler
from opsolve.files.formats import SUFFIXES
from opsolve.files.gaps import Selection
from opsolve.files.masks import MaskFile
from opsolve.inpainting.regularizers import NAMED
from opsolve.kernels.threads import set_threads

_FILE = click.Path(path_type=Path, readable=False)
_EPILOG = """\b
Examples:
  opsolve inpaint photo.jpg --mask scratches.png -o mended.png
  opsolve inpaint elevation.tif -o filled.tif --preview look.png
  opsolve inpaint scans/*.tif --mask dust.png --grow 2 -o clean/
  mpiexec -n 4 opsolve inpaint continent.tif -o filled.tif --mpi

\b
Exit codes:
  0 done   1 a file was refused or not written   2 bad usage   3 not converged   130 interrupted
"""


def _option(*names: str, help: str, **settings: Any) -> Any:
    """An option, which is a flag unless it has a type."""
    return click.option(*names, help=help, **(settings or {"is_flag": True}))


@click.command(epilog=_EPILOG, no_args_is_help=True)
@click.argument("inputs", nargs=-1, required=True, type=_FILE)
@_option("-o", "--output", type=str, metavar="PATH", required=True, help="A file, or a folder.")
@_option("--mask", type=_FILE, help="An image or .npy that is white where pixels are to be filled.")
@_option("--invert", help="Fill where the mask is black instead.")
@_option("--value", type=Numbers(), metavar="V|R,G,B", help="Fill pixels of this value or colour.")
@_option("--transparent", help="Fill fully transparent pixels.")
@_option("--grow", type=Amount(), default=0, metavar="PIXELS", help="Widen what those select.")
@_option("--fill-border", help="In a georeferenced file, also fill nodata that touches the border.")
@_option("--holes-only", help="Leave every gap that touches the border.")
@_option("--max-distance", type=Amount(), help="Leave gaps this far from any known pixel.")
@_option("--ignore", type=_FILE, help="A mask of pixels to neither read nor fill.")
@_option(
    "--regularizer",
    type=click.Choice(list(NAMED)),
    default="tension",
    show_default=True,
    help="What makes a fill smooth.",
)
@_option(
    "--lam",
    type=Amount("auto"),
    metavar="NUMBER|auto",
    help="Above 0, also smooth the known pixels.  [default: 0]",
)
@_option(
    "--loss", type=click.Choice(["squared", "huber"]), help="With --lam, huber resists outliers."
)
@_option("--bounds", type=Numbers(2), metavar="LOW,HIGH", help="Keep the result in this range.")
@_option(
    "--spacing", type=Numbers(), metavar="DY,DX", help="The pixel size.  [default: the file's]"
)
@_option("--channel-axis", type=Axis(), metavar="N|none", help="The axis of a .npy file's bands.")
@_option("--tol", type=Amount(positive=True), help="The largest error, as a share of the range.")
@_option("--maxiter", type=click.IntRange(1), metavar="N", help="Fail after this many iterations.")
@_option(
    "--format",
    "suffix",
    type=click.Choice([suffix[1:] for suffix in SUFFIXES]),
    help="The format of the files in an output folder.  [default: each input's]",
)
@_option("--preview", type=str, metavar="PATH", help="Also write a before-and-after PNG.")
@_option("--overwrite", help="Replace files that exist.")
@_option("--json", "as_json", help="Report each file as one line of JSON.")
@_option("-q", "--quiet", help="Show no progress and no summary.")
@_option("--threads", type=click.IntRange(1), metavar="N", help="Use this many threads.")
@_option(
    "--mpi/--no-mpi",
    is_flag=True,
    default=None,
    help="Under mpiexec or srun: split each file over the ranks, or let each work alone.",
)
@_option(
    "--max-memory",
    type=Amount(positive=True),
    metavar="GB",
    help="Refuse files that need more, on each rank.  [default: the machine's memory]",
)
def inpaint(
    inputs: tuple[Path, ...],
    output: str,
    mask: Path | None,
    invert: bool,
    value: tuple[float, ...] | None,
    transparent: bool,
    grow: float,
    fill_border: bool,
    ignore: Path | None,
    channel_axis: int | str | None,
    suffix: str | None,
    preview: str | None,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
    threads: int | None,
    mpi: bool | None,
    max_memory: float | None,
    **solving: Any,
) -> None:
    """Fill the gaps in PNG, JPEG, TIFF, GeoTIFF and .npy files.

    The gaps are a file's nodata, mask band and NaNs, and whatever --mask, --value and
    --transparent select. Known pixels, depth, colour profile and coordinates are kept.
    """
    if invert and not mask:
        raise click.UsageError("--invert needs --mask")
    if grow and not (mask or value or transparent):
        raise click.UsageError("--grow needs --mask, --value or --transparent")
    if fill_border and solving["holes_only"]:
        raise click.UsageError("--fill-border and --holes-only contradict each other")
    process = ranks.process(mpi)
    if threads:
        set_threads(threads)
    options = {name: v for name, v in solving.items() if v is not None and v is not False}
    max_memory = max_memory or process.memory
    with console.guarded(), process.started():
        painted = MaskFile(mask, "--mask", max_memory, invert, grow) if mask else None
        ignored = MaskFile(ignore, "--ignore", max_memory) if ignore else None
        masks = [path for path in (mask, ignore) if path]
        work = parts.led(lambda: jobs.plan(inputs, output, preview, suffix, masks))
        batch = Batch(
            Selection(painted, ignored, value, transparent, grow, fill_border),
            Filler(**options, progress=False if quiet else process.progress),
            *(options["regularizer"], channel_axis, max_memory, overwrite, as_json, quiet, process),
        )
        code = batch.run(work)
    sys.exit(code)
