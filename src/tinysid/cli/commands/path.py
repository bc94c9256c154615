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
def path(
    logs: LogPaths,
    *,
    inputs: Inputs = None,
    outputs: Outputs,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="FOLDER", help="Where to write model-N.json files.")],
    links: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="N", help="Write only the best model of up to N links. Repeatable."),
    ] = None,
    options: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Fit and prune once, and save the model of each size on the path of error against links."""
    from tinysid.fitting.model_path import fit_path

    check_destination(out / "model-1.json", *logs)
    records = read_to_fit(logs, inputs, outputs, reading, options)
    with progress() as shown:
        found = fit_path(records, **options)
        print(found)
        # From the largest down, so that a size that is too small loses none of the others.
        shown.stage("Saving", len(sizes := sorted(set(links or found.errors), reverse=True)))
        for size in sizes:
            model = found.model(size)
            model.save(file := out / f"model-{model.links}.json")
            print(f"Saved {file}")
            shown.advance()
