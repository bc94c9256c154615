import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from tinysid.cli.arguments import Inputs, LogPaths, Outputs, check_destination, with_fit_options
from tinysid.cli.progress import progress
from tinysid.cli.reading import with_reading
from tinysid.data.options import ReadOptions


@with_reading
@with_fit_options()
def fit(
    logs: LogPaths,
    *,
    inputs: Inputs = None,
    outputs: Outputs,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="FILE", help="The model file to write.")] = Path(
        "model.json"
    ),
    options: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Fit a model to logs. Ctrl-C saves the best model so far."""
    from tinysid.data.reading import read_all
    from tinysid.fitting.fit import fit as fit_records
    from tinysid.fitting.options import Options
    from tinysid.model.describe import describe

    chosen = Options.of(options)
    check_destination(out, *logs)
    reading = replace(reading, static=chosen.static or chosen.classify, classify=chosen.classify)
    records = read_all(logs, inputs or [], outputs, reading)
    with progress() as watch:
        model = fit_records(records, **options)
        model.save(out)
    if watch.interrupted:
        print(f"Interrupted: saved the best model so far to {out}", file=sys.stderr)
    print(describe(model))
    print(f"Saved {out}")
