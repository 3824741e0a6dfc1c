"""`opsolve demo`."""

import itertools
import time
from pathlib import Path

import click
import numpy as np

from opsolve.cli import console
from opsolve.cli.panels import side_by_side
from opsolve.files import atomic, read
from opsolve.inpainting import Inpainter
from opsolve.kernels.jit import Array


def damage(height: int, width: int) -> Array:
    """Scratches everywhere, and four in five pixels lost from the right half."""
    random = np.random.default_rng(0)
    rows, columns = np.ogrid[:height, :width]
    missing = (random.random((height, width)) < 0.8) & (columns >= width // 2)
    for row, column, angle, thickness in random.random((14, 4)) * (height, width, np.pi, 2):
        distance = (rows - row) * np.cos(angle) + (columns - column) * np.sin(angle)
        missing |= np.abs(distance) < 1.5 + thickness
    return missing


def _free_name() -> Path:
    names = (Path(f"opsolve-demo{f'-{n}' * (n > 1)}.png") for n in itertools.count(1))
    return next(name for name in names if not name.exists())


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="The PNG to write.  [default: opsolve-demo.png, numbered if that exists]",
)
@click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
def demo(output: Path | None, overwrite: bool) -> None:
    """Damage a photograph, fill it, and write a before-and-after picture."""
    with console.guarded():
        from matplotlib.cbook import get_sample_data

        output = output or (Path("opsolve-demo.png") if overwrite else _free_name())
        if output.suffix.lower() != ".png":
            raise click.BadParameter("must end in .png", param_hint="--output")
        atomic.check_writable(output, overwrite)
        photo = read(str(get_sample_data("grace_hopper.jpg", asfileobj=False))).pixels
        missing = damage(*photo.shape[:2])
        damaged = np.where(missing[..., None], np.uint8(255), photo)
        Inpainter(missing, channel_axis=-1, progress=False).solve(damaged)  # Compiles, if need be.
        start = time.perf_counter()
        result = Inpainter(missing, channel_axis=-1, progress=False).solve(damaged)
        seconds = time.perf_counter() - start
        psnr = 10 * np.log10(255**2 / np.mean((result.x - photo.astype(float)) ** 2))
        panels = {
            "Original": photo,
            f"Before: {missing.mean():.0%} missing": damaged,
            f"After: {seconds:.2f} s, PSNR {psnr:.1f} dB": result.x,
        }
        atomic.write(output, side_by_side(panels, len(photo)), overwrite)
    click.echo(
        f"Filled {missing.sum():,} of {missing.size:,} colour pixels in {seconds:.3f} s "
        f"and {result.iterations} iterations; PSNR {psnr:.1f} dB.\nWrote {output}"
    )
