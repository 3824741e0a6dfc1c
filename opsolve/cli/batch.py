"""Reading, filling and writing one file after another."""

import json
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import click

from opsolve.cli import console, report
from opsolve.cli.jobs import Job
from opsolve.cli.panels import preview
from opsolve.files import FileError, Picture, atomic, encoder, npy, read, sidecars
from opsolve.files.filling import Filler
from opsolve.files.formats import format_of
from opsolve.files.gaps import Selection
from opsolve.inpainting.pixels import channel_axis_of


@dataclass
class Batch:
    """The settings that all the files of one command share."""

    selection: Selection
    filler: Filler
    regularizer: str
    channel_axis: int | str | None
    max_memory: float | None
    overwrite: bool
    as_json: bool
    quiet: bool

    def run(self, jobs: list[Job]) -> int:
        """Do every job, whichever of them fail, and return the exit code."""
        codes = set()
        with ExitStack() as stack:
            bar, watched = None, sys.stderr.isatty() and not self.quiet
            if watched and len(jobs) == 1:
                stack.enter_context(console.if_slow("Working. A first run also compiles...", 5))
            elif watched:
                from tqdm import tqdm

                bar = stack.enter_context(tqdm(total=len(jobs), unit="file", leave=False))
            for job in jobs:
                record: report.Report = {"input": str(job.source), "output": None, "error": None}
                try:
                    self._do(job, record)
                except console.REFUSALS as error:
                    record["error"] = console.reason(error)
                    codes.add(
                        console.FAILED if record.get("converged", True) else console.UNCONVERGED
                    )
                if bar:
                    bar.clear()
                self._tell(record)
                if bar:
                    bar.update()
                    bar.refresh()
        return min(codes, default=0)

    def _tell(self, record: report.Report) -> None:
        if record["error"]:
            click.echo(f"Error: {record['input']}: {record['error']}", err=True)
        if self.as_json:
            click.echo(json.dumps(record))
        elif not (self.quiet or record["error"]):
            click.echo(report.summary(record))

    def _do(self, job: Job, record: report.Report) -> None:
        for path in filter(None, (job.output, job.preview)):
            atomic.check_writable(path, self.overwrite)
        picture = self._read(job.source)
        encode, notes = encoder(picture, job.output)
        notes = [*picture.notes, *notes, *sidecars.notes(picture, job.source, job.output)]
        gaps = self.selection.gaps(picture)
        fill = self.filler.fill(picture, gaps)
        record |= report.measure(fill, gaps) | {"regularizer": self.regularizer, "notes": notes}
        if fill.result and not fill.result.converged:
            raise FileError(
                f"the solve did not converge, so nothing is written: {fill.result.reason}"
            )
        drawing = preview(picture, fill) if job.preview else b""
        replacing = job.output.exists()
        if fill.result is None and picture.format == format_of(job.output) == "jpeg":
            content, record["notes"] = job.source.read_bytes(), []  # Encoding again would lose.
        else:
            content = encode(fill.picture)
        atomic.write(job.output, content, self.overwrite)
        record["output"] = str(job.output)
        if replacing:
            notes += sidecars.remove_stale(job.output)
        if job.preview:
            atomic.write(job.preview, drawing, self.overwrite)

    def _read(self, path: Path) -> Picture:
        picture = read(path, self.max_memory)
        if picture.format != "npy" or self.channel_axis == "none":
            return picture
        shape, mask = picture.grid, self.selection.mask
        axis = ... if self.channel_axis is None else self.channel_axis
        if axis is ... and len(shape) == 3 and mask is not None:
            # A flat mask shows which axis is left over.
            spare = [a for a in (0, 2) if shape[:a] + shape[a + 1 :] == mask.shape]
            axis = spare[0] if len(spare) == 1 else ...
        try:
            return npy.with_channels(picture, channel_axis_of(shape, axis))
        except ValueError as error:
            text = str(error).replace("channel_axis", "--channel-axis").replace("None", "none")
            raise FileError(text) from error
