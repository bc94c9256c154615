import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tinysid.cli.arguments import CsvPath, ModelPath, Warmup, message_stream
from tinysid.cli.logs import read_for, reading_for, result_columns
from tinysid.cli.options import with_reading
from tinysid.cli.progress import compile_notice
from tinysid.cli.stopping import StopSignals
from tinysid.data.options import ReadOptions
from tinysid.errors import OptionError, TinysidError, explain
from tinysid.files import MODEL, STANDARD_STREAM, check_destination, holds_content, open_stream

if TYPE_CHECKING:
    from tinysid.arrays import Floats
    from tinysid.data.writing import ResultTable
    from tinysid.model.comparison import Comparison
    from tinysid.model.model import Model


@with_reading
def adapt(
    model_path: ModelPath,
    log_path: Annotated[Path, typer.Argument(metavar="LOG", help="A log, or - for rows on standard input.")],
    out: CsvPath = STANDARD_STREAM,
    warmup: Warmup = None,
    delay: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Delay each measurement by this many rows.")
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
    from tinysid.model.model import load

    if save:
        check_destination(save, MODEL, log_path)  # it may replace the model that it carries on from
        if save.resolve() == out.resolve():
            raise OptionError("--save needs a file of its own")
    rule_options = {"weights": weights or None, "rule": rule, "rate": rate, "step_size": step_size}
    work = _Adapting(load(model_path), [model_path, log_path], out, save, warmup, delay, signals, rule_options)
    summary = work.on_stream(reading) if log_path == STANDARD_STREAM else work.on_file(log_path, reading)
    print(summary, file=message_stream(out, save))


@dataclass(frozen=True)
class _Adapting:
    """One run of the command."""

    model: "Model"
    sources: list[Path]
    out: Path
    save: Path | None
    warmup: int | None
    delay: int | None
    signals: bool
    rule_options: dict[str, Any]

    def on_file(self, path: Path, reading: ReadOptions) -> str:
        from tinysid.model.signals import recorded_outputs
        from tinysid.model.warmup import warmup_rows

        log = read_for(self.model, path, reading, outputs_optional=True)
        table = self._table(log.time[0] if log.time else None)
        comparison = self._start(log.records[0].y)
        results: list[Floats] = []
        for record in log.records:
            if results:
                comparison.restart(warmup_rows(self.model, record.y, self.warmup))
            results.append(comparison.run(record.u, recorded_outputs(self.model, record)))
        with self._saving(comparison):
            table.write(self.out, self._columns(log.time, log.to_rows(results)))
        return comparison.summary()

    def on_stream(self, reading: ReadOptions) -> str:
        """A stop signal, or a reader that has had enough, ends the stream as its end would."""
        import numpy as np

        from tinysid.data.stream import Stream
        from tinysid.data.writing import format_rows
        from tinysid.model.warmup import warmup_rows

        model = self.model
        comparison = self._start(None)
        stream = Stream(
            sys.stdin.buffer,  # type: ignore[arg-type]
            model.input_names,
            model.output_names,
            reading_for(model, reading),
            sample_time=model.sample_time,
            units=model.units,
            ranges={signal.name: (signal.low, signal.high) for signal in model.inputs + model.outputs},
        )
        table = self._table(stream.time_name)

        def columns(times: list[str], results: "Floats") -> dict[str, Any]:
            time = (stream.time_name, np.array(times, dtype=object)) if stream.time_name else None
            return self._columns(time, results)

        header = table.header(self.out, columns([], np.empty((0, len(model.network.outputs) + 2))))
        with (
            StopSignals() as stop,
            self._saving(comparison),
            suppress(KeyboardInterrupt, BrokenPipeError),
            open_stream(self.out, table.kind) as write,
        ):
            write(header)
            batches = iter(stream)
            while True:
                with stop.interruptible():
                    rows = None if stop.received else next(batches, None)
                if rows is None:
                    break
                if rows.restart:
                    comparison.restart(warmup_rows(model, None, self.warmup))
                results = stream.to_rows(rows, comparison.run(rows.u, rows.y))
                text = "".join(format_rows(columns(rows.times, results).values()))
                with stop.interruptible():
                    write(text)
        return comparison.summary(stream.malformed)

    def _start(self, measured: "Floats | None") -> "Comparison":
        from tinysid.model.comparison import Comparison
        from tinysid.model.warmup import warmup_rows

        checkpoint = self.model.adaptation.checkpoint if self.model.adaptation else None
        delay = self.delay
        if delay is None:
            delay = checkpoint.delay if checkpoint else 0
        carries_on = checkpoint and self.warmup is None
        warmup = 0 if carries_on else warmup_rows(self.model, measured, self.warmup)
        with compile_notice():
            return Comparison(self.model, delay, warmup, **self.rule_options)

    def _table(self, time_name: str | None) -> "ResultTable":
        from tinysid.data.writing import ResultTable

        table = ResultTable(self.model.input_names, self.model.output_names, time_name)
        check_destination(self.out, table.kind, *self.sources)
        return table

    @contextmanager
    def _saving(self, comparison: "Comparison") -> Iterator[None]:
        """Save what has been learnt, however the block ends. A failed run that learnt nothing replaces no model."""
        try:
            yield
        except BaseException as failure:
            learnt = comparison.scored.any()
            if self.save and (learnt or (isinstance(failure, OSError) and not holds_content(self.save))):
                try:
                    comparison.live.save(self.save)
                    print(f"What was learnt from {comparison.rows:,} rows is saved in {self.save}", file=sys.stderr)
                except TinysidError as error:
                    print(f"error: {explain(error)}", file=sys.stderr)
            raise
        if self.save:
            comparison.live.save(self.save)

    def _columns(self, time: tuple[str, Any] | None, results: "Floats") -> dict[str, Any]:
        outputs, drift, outside = results[:, :-2], results[:, -2], results[:, -1]
        more = [("drift", drift), ("outside", outside.astype(int))] if self.signals else []
        return result_columns(self.model, time, outputs, more)
