"""Reading, filling and writing one file after another."""

import json
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import click

from opsolve.cli import console, report
from opsolve.cli.jobs import Job
from opsolve.cli.panels import preview
from opsolve.cli.ranks import Process
from opsolve.core import team
from opsolve.files import FileError, Picture, atomic, parts, read, sidecars, writer
from opsolve.files.filling import Fill, Filler
from opsolve.files.formats import format_of
from opsolve.files.gaps import Selection
from opsolve.files.limits import size_limit
from opsolve.inpainting.pixels import channel_axis_of
from opsolve.kernels.jit import Array
from opsolve.kernels.notice import notice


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
    process: Process

    def run(self, jobs: list[Job]) -> int:
        """Do every job, whichever of them fail, and return the exit code."""
        codes = set()
        with ExitStack() as stack:
            bar, watched = None, sys.stderr.isatty() and not (self.quiet or team.current().rank)
            notice.wanted = watched
            if watched and len(jobs) > 1:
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
                if not team.current().rank:
                    self._tell(record)
                if bar:
                    bar.update()
                    bar.refresh()
        # A rank with no rows cannot tell why a solve failed, so the first rank decides.
        return team.current().collect(min(codes, default=0))[0]

    def _tell(self, record: report.Report) -> None:
        if record["error"]:
            click.echo(f"Error: {record['input']}: {record['error']}", err=True)
        if self.as_json:
            click.echo(json.dumps(record))
        elif not (self.quiet or record["error"]):
            click.echo(report.summary(record))

    def _do(self, job: Job, record: report.Report) -> None:
        for path in filter(None, (job.output, job.preview)):
            parts.led(partial(atomic.check_writable, path, self.overwrite))
        picture = read(job.source, self.max_memory, self._channel_axis, self.filler.options)
        self.process.on_rows(picture.grid, partial(self._fill, job, picture, record))

    def _fill(self, job: Job, picture: Picture, record: report.Report) -> None:
        write, notes = writer(picture, job.output)
        notes = [*picture.notes, *notes, *sidecars.notes(picture, job.source, job.output)]
        gaps = self.selection.gaps(picture)
        if self.filler.options.get("lam") == "auto":  # The fewer are known, the more are searched.
            known, pixels = (~(gaps.missing | gaps.ignore)).all(-1).sum(), picture.pixels
            admit = size_limit(self.max_memory, self.filler.options, known)
            admit(picture.grid, pixels.shape[-1], pixels.itemsize, parts=True)
        fill = self.filler.fill(picture, gaps)
        record |= report.measure(fill, gaps) | {"regularizer": self.regularizer, "notes": notes}
        if fill.result and not fill.result.converged:
            raise FileError(
                f"the solve did not converge, so nothing is written: {fill.result.reason}"
            )

        def save(old: Array, new: Array, invalid: Array | None, filled: Array, left: Array) -> None:
            after = replace(fill.picture, pixels=new, invalid=invalid)
            whole = Fill(after, filled, left, fill.result, fill.seconds)
            drawing = preview(replace(picture, pixels=old), whole) if job.preview else b""
            replacing = job.output.exists()
            with atomic.replacing(job.output, self.overwrite) as target:
                if fill.result is None and picture.format == format_of(job.output) == "jpeg":
                    target.write_bytes(job.source.read_bytes())  # Encoding again would lose.
                    notes.clear()
                else:
                    write(after, target)
            record["output"] = str(job.output)
            if replacing:
                notes.extend(sidecars.remove_stale(job.output))
            if job.preview:
                atomic.write(job.preview, drawing, self.overwrite)

        done = fill.picture
        parts.led(save, picture.pixels, done.pixels, done.invalid, fill.filled, fill.left)

    def _channel_axis(self, shape: tuple[int, ...]) -> int | None:
        """The axis of a .npy file's bands."""
        if self.channel_axis == "none":
            return None
        axis, mask = ... if self.channel_axis is None else self.channel_axis, self.selection.mask
        if axis is ... and len(shape) == 3 and mask is not None:
            # A flat mask shows which axis is left over.
            spare = [a for a in (0, 2) if shape[:a] + shape[a + 1 :] == mask.shape]
            axis = spare[0] if len(spare) == 1 else ...
        try:
            return channel_axis_of(shape, axis)
        except ValueError as error:
            text = str(error).replace("channel_axis", "--channel-axis").replace("None", "none")
            raise FileError(text) from error
