"""A model's signals: their scaling, its class labels, and the mark by which a training record is known again."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.frames import select
from tinysid.data.names import find_signals
from tinysid.data.readers.dataframe import as_frame
from tinysid.data.record import Record
from tinysid.model.parts import Signal
from tinysid.model.simulator import Simulator
from tinysid.training.samples import Scaling

UNLIMITED = 1e9  # in standard deviations: beyond belief for any signal


def rescaled(signals: Sequence[Signal], scaling: Scaling) -> tuple[Signal, ...]:
    """The signals with this scaling. A classifier's one output has a logit for each label, none of them scaled."""
    changes = zip(signals, scaling.offset.tolist(), scaling.scale.tolist(), strict=False)
    return tuple(signal.model_copy(update={"offset": offset, "scale": scale}) for signal, offset, scale in changes)


def matched_record(record: Record, inputs: Sequence[Signal], outputs: Sequence[Signal]) -> tuple[Floats, Floats]:
    """A record's u and y in the order of these signals."""
    units = {signal.name: signal.unit for signal in (*inputs, *outputs)}
    return record.select([signal.name for signal in inputs], [signal.name for signal in outputs], units)


def measurements(model: Simulator, y: Any) -> Floats:
    """Rows of outputs, or one-hot rows for labels, as a filter takes them. An unknown label is an outlier."""
    if model.labels is None:
        return select(y, model.output_names, "y", model.units)
    rows = one_hot(model.labels, _label_column(y, model.outputs[0].name))
    unknown = ~rows.any(axis=1)
    rows[unknown] = np.nan
    rows[unknown, 0] = UNLIMITED
    return rows


def one_hot(labels: Sequence[str], values: Iterable[Any]) -> Floats:
    """A row for each value, with 1 in its label's column. It is all 0 for an unknown label, and NaN for none."""
    identity, unknown, missing = np.eye(len(labels)), np.zeros(len(labels)), np.full(len(labels), np.nan)
    exact = dict(zip(labels, identity, strict=True))
    alike = {_spelling(label): row for label, row in exact.items()} | {"nan": missing}
    texts = ["nan" if value is None else str(value) for value in values]
    rows = [exact[text] if text in exact else alike.get(_spelling(text), unknown) for text in texts]
    return np.array(rows).reshape(-1, len(labels))


def fingerprint(record: Record) -> str:
    """Tells whether a record is one that a model was trained on. Rounded, so that a trip through a file keeps it."""
    return hashlib.sha256(np.nan_to_num(record.y).astype("<f4").tobytes()).hexdigest()[:16]


def _label_column(y: Any, name: str) -> Iterable[Any]:
    frame = as_frame(y)
    if frame is None:
        return np.asarray(y, dtype=object).ravel()
    [place] = [0] if len(frame.columns) == 1 else find_signals([name], list(map(str, frame.columns)), "y")
    column = frame[:, place]
    return [None if missing else label for label, missing in zip(column.to_list(), column.is_null(), strict=True)]


def _spelling(label: str) -> str:
    """One way to write a number, so that 1 and 1.0 are the same label."""
    try:
        return repr(float(label.strip() or "nan"))
    except ValueError:
        return label
