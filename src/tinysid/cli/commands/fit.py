import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from tinysid.cli.arguments import Inputs, LogPaths, Outputs, check_destination
from tinysid.cli.logs import read_to_fit
from tinysid.cli.options import with_fit_options, with_reading
from tinysid.cli.progress import progress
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
    from tinysid.fitting.api import fit as fit_records
    from tinysid.model.describe import describe

    check_destination(out, *logs)
    records = read_to_fit(logs, inputs, outputs, reading, options)
    with progress() as shown:
        model = fit_records(records, **options)
        model.save(out)
    if shown.interrupted:
        print(f"Interrupted: saved the best model so far to {out}", file=sys.stderr)
    print(describe(model))
    print(f"Saved {out}")
