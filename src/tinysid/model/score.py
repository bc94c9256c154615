"""How well a model does on measured records."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.reading import SAME_STEP
from tinysid.data.record import Record
from tinysid.errors import DataError, OptionError
from tinysid.model.signals import matched_record
from tinysid.model.simulator import Simulator

WARMUP = 50


@dataclass(frozen=True)
class Score:
    """Errors by output name, over the `rows` scored. `horizon` is None for a free run.

    `nrmse` is the RMSE over the measured deviation: 1 is as bad as guessing the mean. It is None for a flat output.
    A classifier has `accuracy` and `log_loss` instead.
    """

    horizon: int | None
    warmup: int
    rows: int
    rmse: dict[str, float | None]
    nrmse: dict[str, float | None]
    accuracy: float | None = None
    log_loss: float | None = None

    def __str__(self) -> str:
        if self.accuracy is not None:
            return f"Accuracy {self.accuracy:.1%}, log loss {self.log_loss:.4g}, on {self.rows:,} rows"
        kind = "Free-run" if self.horizon is None else f"{self.horizon}-step-ahead"
        lines = [f"{kind} error on {self.rows:,} rows" + (f", after a warm-up of {self.warmup}" if self.warmup else "")]
        for name, rmse in self.rmse.items():
            share = "" if self.nrmse[name] is None else f" ({self.nrmse[name]:.2%} of its deviation)"
            lines.append(f"  {name}: not measured" if rmse is None else f"  {name}: RMSE {rmse:.4g}{share}")
        return "\n".join(lines)


def default_warmup(model: Simulator, records: Sequence[Record]) -> int:
    """WARMUP rows, but no more than a quarter of the longest record; none for a static model."""
    return 0 if model.static else min(WARMUP, max(map(len, records)) // 4)


def check_sample_time(given: float | None, fitted: float | None) -> None:
    if given and fitted and abs(given / fitted - 1) > SAME_STEP:
        raise DataError(f"The log's sample time is {given:g} s and the model's is {fitted:g} s; resample the log")


def compared(model: Simulator, record: Record, warmup: int, horizon: int | None = None) -> tuple[Floats, Floats]:
    """A record's measured outputs and the model's, row for row, warm-up included."""
    if not model.static:
        check_sample_time(record.sample_time, model.sample_time)
    u, y = matched_record(record, model.inputs, model.outputs)
    if model.labels:
        return _one_hot(record, model.labels), model.simulate(u)
    if record.labels:
        raise DataError(f"The output {record.outputs[0]!r} holds text, and this model is not a classifier")
    return y, model.simulate(u, y[:warmup]) if horizon is None else model.predict(u, y, horizon)


def score(model: Simulator, records: Record | Sequence[Record], warmup: int | None, horizon: int | None) -> Score:
    records = [records] if isinstance(records, Record) else list(records)
    if not records:
        raise DataError("There are no records to score")
    warmup = default_warmup(model, records) if warmup is None else warmup
    if warmup < 0:
        raise OptionError(f"The warm-up is a number of rows, 0 or more, not {warmup}")
    pairs = [compared(model, record, warmup, horizon) for record in records]
    measured, modelled = (np.vstack([pair[side][warmup:] for pair in pairs]) for side in (0, 1))
    known = ~np.isnan(measured)
    if not (rows := int(known.any(axis=1).sum())):
        raise DataError(f"No measured output is left to score after a warm-up of {warmup} rows; lower the warm-up")
    if model.labels:
        measured, modelled = measured[known[:, 0]], modelled[known[:, 0]]
        accuracy = measured[np.arange(rows), modelled.argmax(axis=1)].mean()
        loss = -np.log(np.maximum((measured * modelled).sum(axis=1), 1e-15)).mean()
        return Score(horizon, warmup, rows, {}, {}, float(accuracy), float(loss))
    result = Score(horizon, warmup, rows, {}, {})
    for name, wanted, got, cells in zip(model.output_names, measured.T, modelled.T, known.T, strict=True):
        rmse = float(np.sqrt(np.mean(np.square(wanted - got)[cells]))) if cells.any() else None
        result.rmse[name] = rmse
        result.nrmse[name] = rmse / float(wanted[cells].std()) if rmse is not None and np.ptp(wanted[cells]) else None
    return result


def _one_hot(record: Record, labels: tuple[str, ...]) -> Floats:
    """A label that the model never saw has a row of zeros, and so counts as a miss."""
    codes, names = record.classes()
    table = np.array([[name == label for label in labels] for name in names] + [[np.nan] * len(labels)])
    return table[np.nan_to_num(codes, nan=-1).astype(np.int64)]
