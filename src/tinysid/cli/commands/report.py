import warnings
from pathlib import Path
from typing import Annotated

from tinysid.cli.arguments import LogPaths, ModelPath, Warmup, message_stream, out_option
from tinysid.cli.logs import read_for
from tinysid.cli.options import with_reading
from tinysid.cli.progress import compile_notice
from tinysid.data.options import ReadOptions
from tinysid.errors import TinysidWarning, warn
from tinysid.files import PAGE, check_destination


@with_reading
def report(
    model_path: ModelPath,
    logs: LogPaths,
    out: Annotated[Path, out_option("FILE", "The HTML file to write.")] = Path("report.html"),
    warmup: Warmup = None,
    *,
    reading: ReadOptions,
) -> None:
    """Validate a model on logs that it has not seen, and write one offline HTML page."""
    from tinysid.model.model import load
    from tinysid.report.report import part_names, validate

    check_destination(out, PAGE, model_path, *logs)
    model = load(model_path)
    with warnings.catch_warnings(record=True, action="always", category=TinysidWarning) as caught:
        read = [(log, read_for(model, log, reading).records) for log in logs]
    # What the reader did to a log belongs on the page that is signed, without the folders of this computer.
    notes = [str(warning.message) for warning in caught]
    for note in notes:
        warn(note)
    names_differ = len({log.name for log in logs}) == len(logs)
    labels = {log: log.name if names_differ else str(log) for log in logs}
    for log, label in labels.items():
        notes = [note.replace(f"{log}:", f"{label}:") for note in notes]
    names = [name for log, own in read for name in part_names(labels[log], len(own))]
    with compile_notice():
        result = validate(model, [record for _, own in read for record in own], warmup, names=names, notes=notes)
        result.save(out)
    print(result.verdict, f"Wrote {out}", sep="\n", file=message_stream(out))
