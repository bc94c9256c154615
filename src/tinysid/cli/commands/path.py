import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from tinysid.cli.arguments import Inputs, LogPaths, Outputs, out_option
from tinysid.cli.logs import read_to_fit
from tinysid.cli.options import with_fit_options, with_reading
from tinysid.cli.progress import INTERRUPTED, progress
from tinysid.data.options import ReadOptions
from tinysid.errors import DestinationError
from tinysid.files import MODEL, check_destination, check_folder, free_name


@with_reading
@with_fit_options()
def path(
    logs: LogPaths,
    *,
    inputs: Inputs = None,
    outputs: Outputs,
    out: Annotated[Path, out_option("FOLDER", "Where to write model-N.json files.")],
    links: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="N", help="Write only the best model of up to N links. Repeatable."),
    ] = None,
    options: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Fit and prune once, and save the model of each size on the path of error against links."""
    from tinysid.fitting.model_path import fit_path

    check_folder(out)
    earlier = [file for file in out.glob("model-*.json") if file.stem.removeprefix("model-").isdecimal()]
    for file in (out / "model-1.json", *earlier):
        check_destination(file, MODEL, *logs)
    records = read_to_fit(logs, inputs, outputs, reading, options)
    status = 0
    with progress() as shown:
        found = fit_path(records, **options)
        print(found)
        # From the largest down, so that a size that is too small loses none of the others.
        sizes = sorted(set(links or found.errors), reverse=True)
        shown.stage("Saving", len(sizes))
        for size in sizes:
            model = found.model(size)
            file = out / f"model-{model.links}.json"
            if shown.interrupted and (earlier or file.exists()):
                file = free_name(file, "partial")
            try:
                model.save(file)
                print(f"Saved {file}")
            except DestinationError as error:  # the other sizes may still be saved
                print(f"error: {error}", file=sys.stderr)
                status = 2
            shown.advance()
    if shown.interrupted:
        print("Interrupted: saved the path so far, and replaced no earlier model with it", file=sys.stderr)
        status = INTERRUPTED
    raise typer.Exit(status)
