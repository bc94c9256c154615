import warnings
from pathlib import Path
from typing import Annotated

import typer

from tinysid.cli.arguments import LogPaths, ModelPath, Warmup, check_destination
from tinysid.cli.logs import read_for
from tinysid.cli.options import with_reading
from tinysid.cli.progress import compile_notice
from tinysid.data.options import ReadOptions


@with_reading
def report(
    model_path: ModelPath,
    logs: LogPaths,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="FILE", help="The HTML file to write.")] = Path(
        "report.html"
    ),
    warmup: Warmup = None,
    *,
    reading: ReadOptions,
) -> None:
    """Validate a model on logs that it has not seen, and write one offline HTML page."""
    from tinysid.errors import TinysidWarning, warn
    from tinysid.model.model import load
    from tinysid.report.report import validate

    check_destination(out, model_path, *logs)
    model = load(model_path)
    with warnings.catch_warnings(record=True, action="always", category=TinysidWarning) as caught:
        read = [(log, read_for(model, log, reading).records) for log in logs]
    # What the reader did to a log belongs on the page that is signed, without the folders of this computer.
    notes = [str(warning.message) for warning in caught]
    for note in notes:
        warn(note)
    labels = {log: log.name if len({one.name for one in logs}) == len(logs) else str(log) for log in logs}
    for log, label in labels.items():
        notes = [note.replace(f"{log}:", f"{label}:") for note in notes]
    names = [labels[log] + f", part {index + 1}" * (len(own) > 1) for log, own in read for index in range(len(own))]
    with compile_notice():
        result = validate(model, [record for _, own in read for record in own], warmup, names=names, notes=notes)
        result.save(out)
    print(result.verdict)
    print(f"Wrote {out}")
