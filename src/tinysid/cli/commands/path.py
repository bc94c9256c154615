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
    from tinysid.data.reading import read_all
    from tinysid.fitting.model_path import fit_path
    from tinysid.fitting.options import Options

    chosen = Options.of(options)
    check_destination(out / "model-1.json", *logs)
    reading = replace(reading, static=chosen.static or chosen.classify, classify=chosen.classify)
    records = read_all(logs, inputs or [], outputs, reading)
    with progress() as watch:
        found = fit_path(records, **options)
        print(found)
        # From the largest down, so that a size that is too small loses none of the others.
        watch.stage("Saving", len(sizes := sorted(set(links or found.errors), reverse=True)))
        for size in sizes:
            model = found.model(size)
            model.save(file := out / f"model-{model.links}.json")
            print(f"Saved {file}")
            watch.advance()
