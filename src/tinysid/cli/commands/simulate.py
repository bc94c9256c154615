from pathlib import Path
from typing import Annotated

import typer

from tinysid.cli.arguments import LogPath, ModelPath, Warmup, check_destination
from tinysid.cli.model_logs import read_for
from tinysid.cli.progress import compile_notice
from tinysid.cli.reading import with_reading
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
    from tinysid.errors import OptionError, warn
    from tinysid.model.intervals import half_widths
    from tinysid.model.model import load

    check_destination(out, model_path, log_path)
    model = load(model_path)
    widths = None if interval is None else half_widths(model, interval)
    log = read_for(model, log_path, reading, outputs_optional=True, output_rows=warmup)
    if warmup and not model.static and all(np.isnan(record.y[:warmup]).all() for record in log.records):
        warn(f"{log_path} has no measured output in its first {warmup} rows, so the warm-up does nothing")
    with compile_notice():
        outputs = log.to_rows([model.simulate(record.u, record.y[:warmup]) for record in log.records])
    columns = dict([log.time] if log.time else [])
    if model.labels:
        columns[model.output_names[0]] = np.array(model.labels, dtype=object)[outputs.argmax(axis=1)]
    names = [f"p({label})" for label in model.labels] if model.labels else model.output_names
    columns |= zip(names, outputs.T, strict=True)
    for name, output, width in zip(names, outputs.T, widths, strict=True) if widths is not None else ():
        for edge, values in ((f"{name}_low", output - width), (f"{name}_high", output + width)):
            if columns.setdefault(edge, values) is not values:
                raise OptionError(f"--interval would write a second column named {edge!r}; rename that signal")
    write_csv(out, columns)
    print(f"Wrote {len(outputs):,} rows to {out}")
