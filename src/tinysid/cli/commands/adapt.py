import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tinysid.cli.arguments import ModelPath, Warmup, check_destination
from tinysid.cli.logs import read_for, result_columns
from tinysid.cli.options import with_reading
from tinysid.cli.progress import compile_notice
from tinysid.data.options import ReadOptions
from tinysid.errors import OptionError

if TYPE_CHECKING:
    from tinysid.model.comparison import Trial
    from tinysid.model.model import Model

PIPE = Path("-")


@with_reading
def adapt(
    model_path: ModelPath,
    log_path: Annotated[Path, typer.Argument(metavar="LOG", help="A log, or - for rows on standard input.")],
    out: Annotated[
        Path, typer.Option("-o", "--out", metavar="FILE", help="The CSV file to write; - is standard output.")
    ] = PIPE,
    warmup: Warmup = 0,
    delay: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Hold each measurement back for this many rows.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the adapted model, from which adapt can carry on.")
    ] = None,
    signals: Annotated[bool, typer.Option("--signals", help="Add the columns drift and outside.")] = False,
    weights: Annotated[
        list[str] | None,
        typer.Option(metavar="LINKS", help="What may move: readout, bias, all, or a link such as 'u[k] -> y'."),
    ] = None,
    rule: Annotated[str | None, typer.Option(metavar="kalman|delta", help="How to learn. Default: kalman.")] = None,
    rate: Annotated[float | None, typer.Option(metavar="X", help="Scale the rate that fit chose.")] = None,
    step_size: Annotated[float | None, typer.Option(metavar="X", help="The delta rule's step. Default: 0.1.")] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Predict each row of a log or a stream, and then learn from its measurement."""
    from tinysid.model.comparison import Trial
    from tinysid.model.model import load

    if out != PIPE:
        check_destination(out, model_path, log_path)
    if save:
        check_destination(save, log_path)
        if save == PIPE or save.resolve() == out.resolve():
            raise OptionError("--save needs a file of its own")
    model = load(model_path)
    if delay is None:
        delay = model.adaptation.checkpoint.delay if model.adaptation and model.adaptation.checkpoint else 0
    with compile_notice():
        trial = Trial(model, delay, warmup or 0, weights=weights or None, rule=rule, rate=rate, step_size=step_size)
    malformed = (_stream if log_path == PIPE else _whole)(trial, log_path, out, reading, signals)
    if save:
        trial.live.save(save)
    print(trial.summary(malformed), file=sys.stderr if out == PIPE else sys.stdout)


def _whole(trial: "Trial", path: Path, out: Path, reading: ReadOptions, signals: bool) -> int:
    import numpy as np

    from tinysid.data.writing import format_header, format_rows, write_csv

    log = read_for(trial.model, path, reading, outputs_optional=True)
    results: list[np.ndarray] = []
    for record in log.records:
        if results:
            trial.restart()
        codes, labels = record.classes() if trial.model.labels else (None, ())
        names = np.array([*labels, None], dtype=object)
        results.append(
            trial.run(record.u, record.y if codes is None else names[np.nan_to_num(codes, nan=-1).astype(int)])
        )
    columns = _columns(trial.model, log.time, log.to_rows(results), signals)
    if out != PIPE:
        write_csv(out, columns)
    else:
        sys.stdout.write(format_header(columns))
        sys.stdout.writelines(format_rows(columns.values()))
    return 0


def _stream(trial: "Trial", _: Path, out: Path, reading: ReadOptions, signals: bool) -> int:
    """Returns the number of malformed rows. Being stopped is one way for a stream to end, and loses no learning."""
    import numpy as np

    from tinysid.data.readers.stream import Stream
    from tinysid.data.writing import format_header, format_rows

    model, pipe = trial.model, sys.stdin.buffer
    stream = Stream(pipe, model.input_names, model.output_names, reading, bool(model.labels))  # type: ignore[arg-type]

    def columns(times: list[str], results: np.ndarray) -> dict[str, Any]:
        time = (stream.time_name, np.array(times, dtype=object)) if stream.time_name else None
        return _columns(model, time, results, signals)

    with suppress(KeyboardInterrupt, BrokenPipeError), ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        out.parent.mkdir(parents=True, exist_ok=True)
        file = sys.stdout if out == PIPE else stack.enter_context(out.open("w", encoding="utf-8", newline=""))
        print(format_header(columns([], np.empty((0, len(model.network.outputs) + 2)))), end="", file=file, flush=True)
        for rows in stream:
            file.writelines(format_rows(columns(rows.times, trial.run(rows.u, rows.y)).values()))
            file.flush()
    return stream.malformed


def _columns(model: "Model", time: tuple[str, Any] | None, results: Any, signals: bool) -> dict[str, Any]:
    more = [("drift", results[:, -2]), ("outside", results[:, -1].astype(int))]
    return result_columns(model, time, results[:, :-2], more if signals else ())
