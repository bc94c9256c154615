import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from tinysid.cli.arguments import Inputs, LogPaths, out_option
from tinysid.cli.options import with_fit_options, with_reading
from tinysid.cli.progress import INTERRUPTED, progress
from tinysid.data.options import ReadOptions
from tinysid.errors import DataError


@with_reading
@with_fit_options("fleet")
def fleet(
    logs: LogPaths,
    *,
    inputs: Inputs = None,
    outputs: Annotated[
        list[str] | None, typer.Option("-y", "--output", metavar="COLUMN", help="An output. Repeatable.")
    ] = None,
    out: Annotated[Path, out_option("FOLDER", "The folder to write.")] = Path("models"),
    start: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Keep this model's structure, and retrain it on each log.")
    ] = None,
    options: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Fit one model to each log, and rank them. A rerun skips what is done and unchanged."""
    from tinysid.fleet.fitting import Fleet
    from tinysid.fleet.summary import as_text

    work = Fleet(logs, inputs or [], outputs or [], out, start, reading, options)
    with progress():
        entries = work.run()
    counts = Counter(entry.status for entry in entries)
    summary = work.folder.summary
    if counts["failed"] == len(entries):
        raise DataError(f"No log could be fitted; {summary} says why for each. {entries[0].name}: {entries[0].notes}")
    print(as_text(entries))
    fitted = counts["ok"] + counts["poor"] - work.unchanged
    print(
        f"\n{fitted} fitted, {work.unchanged} unchanged and skipped, {counts['failed']} failed; "
        f"{counts['poor']} of the models are poor. Saved in {out}, with {summary.name}"
    )
    for entry in entries:
        if entry.status == "kept":
            print(f"warning: {entry.notes}", file=sys.stderr)
        if entry.status == "failed":
            print(f"error: {entry.name} was not fitted: {entry.notes}", file=sys.stderr)
    if counts["pending"]:
        print(f"Interrupted with {counts['pending']} logs to go. The same command carries on.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED)
    raise typer.Exit(1 if counts["failed"] else 0)
