import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from tinysid.cli.arguments import Inputs, LogPaths, Outputs, Warmup, out_option
from tinysid.cli.logs import read_to_fit
from tinysid.cli.options import with_fit_options, with_reading
from tinysid.cli.progress import INTERRUPTED, progress
from tinysid.data.options import ReadOptions
from tinysid.files import PAGE, STUDY, check_destination


@with_reading
@with_fit_options("compare")
def compare(
    logs: LogPaths,
    *,
    inputs: Inputs = None,
    outputs: Outputs,
    test: Annotated[list[Path], typer.Option(metavar="LOG", help="A log to score on. Repeatable.")],
    out: Annotated[Path, out_option("FILE", "The page to write; its JSON goes beside it.")] = Path("study.html"),
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="born, ga, obs, born-classic, ga-classic, magnitude or random. Repeatable. Default: all.",
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Runs of each method.")] = 5,
    condition: Annotated[
        list[Path] | None, typer.Option(metavar="LOG", help="A log under other conditions, scored apart. Repeatable.")
    ] = None,
    warmup: Warmup = None,
    options: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Compare the pruning methods on your logs: which is more accurate, smaller, more stable and more robust."""
    from tinysid.study.comparison import compare as compare_records
    from tinysid.study.result import files_of

    page, figures = files_of(out)
    sources = [*logs, *test, *(condition or [])]
    check_destination(page, PAGE, *sources)
    check_destination(figures, STUDY, *sources)
    records = read_to_fit(logs, inputs, outputs, reading, options)
    tests = read_to_fit(test, inputs, outputs, reading, options)
    conditions = {str(log): read_to_fit([log], inputs, outputs, reading, options) for log in condition or []}
    with progress() as shown:
        study = compare_records(records, tests, method or None, seeds, conditions, warmup, **options)
        if shown.interrupted:
            print("Interrupted: an unfinished study is not fair to every method, so none was written", file=sys.stderr)
            raise typer.Exit(INTERRUPTED)
        study.save(out)
    print(study)
    print(f"Saved {page} and {figures}")
