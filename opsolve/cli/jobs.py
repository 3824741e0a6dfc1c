"""Which file goes where, settled before any is read."""

import os
from pathlib import Path
from typing import NamedTuple

import click

from opsolve.files.formats import SUFFIXES, format_of
from opsolve.files.picture import FileError


class Job(NamedTuple):
    source: Path
    output: Path
    preview: Path | None


def plan(
    sources: tuple[Path, ...],
    output: str,
    preview: str | None,
    suffix: str | None,
    masks: list[Path],
) -> list[Job]:
    """Name every output, and refuse names that would destroy an input or each other."""
    batch = len(sources) > 1
    into_folder = _is_folder(output, batch, "--output")
    previews_into_folder = preview is not None and _is_folder(preview, batch, "--preview")
    jobs = []
    for source in sources:
        target, picture = Path(output), Path(preview) if preview else None
        if into_folder:
            target /= f"{source.stem}.{suffix}" if suffix else source.name
        if picture and previews_into_folder:
            picture /= f"{target.stem}.preview.png"
        if picture and picture.suffix.lower() != ".png":
            raise click.BadParameter("must end in .png", param_hint="--preview")
        jobs.append(Job(source, target, picture))
    if not into_folder:
        try:
            name = format_of(Path(output))
        except FileError as error:
            raise click.BadParameter(
                f"{error}, or in / for a folder", param_hint="--output"
            ) from None
        if suffix and SUFFIXES[f".{suffix}"] != name:
            raise click.BadParameter(f"{output} is not {suffix}", param_hint="--format")
    _refuse_collisions(jobs, masks)
    for folder, wanted in (output, into_folder), (preview, previews_into_folder):
        if folder and wanted:
            try:
                Path(folder).mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise FileError(f"cannot make the folder {folder}: {error.strerror}") from error
    return jobs


def _is_folder(path: str, batch: bool, option: str) -> bool:
    if os.path.isdir(path) or path.endswith(("/", os.sep)):
        return True
    if batch and Path(path).suffix.lower() in SUFFIXES:
        raise click.BadParameter("several inputs need a folder, not a file", param_hint=option)
    return batch


def _refuse_collisions(jobs: list[Job], masks: list[Path]) -> None:
    inputs = {path.resolve() for path in (*masks, *(job.source for job in jobs))}
    written: dict[str, Path] = {}
    for source, output, preview in jobs:
        for target in filter(None, (output, preview)):
            path = target.resolve()
            in_place = target is output and path == source.resolve()
            if path in inputs and (not in_place or path in map(Path.resolve, masks)):
                raise click.UsageError(f"writing {target} would destroy another of the inputs")
            # Some file systems ignore case.
            name = str(path).casefold()
            if name in written:
                raise click.UsageError(f"{written[name]} and {source} would both write {target}")
            written[name] = source
