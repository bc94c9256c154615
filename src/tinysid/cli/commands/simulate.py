from pathlib import Path
from typing import Annotated

import typer

from tinysid.cli.arguments import LogPath, ModelPath, Warmup, check_destination
from tinysid.cli.logs import read_for, result_columns
from tinysid.cli.options import with_reading
from tinysid.cli.progress import compile_notice
from tinysid.data.options import ReadOptions


@with_reading
def simulate(
    model_path: ModelPath,
    log_path: LogPath,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="FILE", help="The CSV file to write.")],
    warmup: Warmup = 0,
    interval: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Add the edges of a prediction band, such as 0.9 for 90%.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Run a model freely on a log's inputs, and write one row for each row read."""
    import numpy as np

    from tinysid.data.writing import write_csv
    from tinysid.errors import warn
    from tinysid.model.model import load

    check_destination(out, model_path, log_path)
    model = load(model_path)
    widths = None if interval is None else model.half_widths(interval)
    log = read_for(model, log_path, reading, outputs_optional=True, output_rows=warmup)
    if warmup and not model.static and all(np.isnan(record.y[:warmup]).all() for record in log.records):
        warn(f"{log_path} has no measured output in its first {warmup} rows, so the warm-up does nothing")
    with compile_notice():
        outputs = log.to_rows([model.simulate(record.u, record.y[:warmup]) for record in log.records])
    bands = [] if widths is None else zip(model.output_names, outputs.T, widths, strict=True)
    edges = [edge for name, y, half in bands for edge in ((f"{name}_low", y - half), (f"{name}_high", y + half))]
    write_csv(out, result_columns(model, log.time, outputs, edges))
    print(f"Wrote {len(outputs):,} rows to {out}")
