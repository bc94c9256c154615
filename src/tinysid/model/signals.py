"""Matching what a caller passes to a model's signals."""

import hashlib
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.record import Record, as_columns, column_names
from tinysid.errors import DataError
from tinysid.model.parts import Signal
from tinysid.training.samples import Scaling

UNLIMITED = 1e9  # in deviations: beyond belief for any signal


class HasOutputs(Protocol):
    @property
    def outputs(self) -> tuple[Signal, ...]: ...

    @property
    def labels(self) -> tuple[str, ...] | None: ...


def scaling_of(signals: Sequence[Signal]) -> Scaling:
    return Scaling(np.array([signal.offset for signal in signals]), np.array([signal.scale for signal in signals]))


def rescaled(signals: Sequence[Signal], scaling: Scaling) -> tuple[Signal, ...]:
    """The signals with this scaling. A classifier's one output has a logit for each label, none of them scaled."""
    changes = zip(signals, scaling.offset.tolist(), scaling.scale.tolist(), strict=False)
    return tuple(signal.model_copy(update={"offset": offset, "scale": scale}) for signal, offset, scale in changes)


def matched(values: Any, signals: Sequence[Signal], role: str) -> Floats:
    """`values` with one column for each signal: a frame's columns by name, an array's by position."""
    names = [signal.name for signal in signals]
    if hasattr(values, "columns") and (given := column_names(values)) is not None:
        values = values.iloc[:, _places(names, given, role)]
    array = as_columns(values, role)
    if array.shape[1] != len(names):
        raise DataError(
            f"{role} has shape {np.shape(values)}, but the model needs (rows, {len(names)}), for: {', '.join(names)}"
        )
    return array


def matched_record(record: Record, inputs: Sequence[Signal], outputs: Sequence[Signal]) -> tuple[Floats, Floats]:
    """A record's u and y in a model's order: by name, unless the record was made from bare arrays."""

    def pick(values: Floats, given: Sequence[str], signals: Sequence[Signal], role: str) -> Floats:
        names = [signal.name for signal in signals]
        unnamed = list(given) in ([role], [f"{role}{index + 1}" for index in range(len(given))])
        if unnamed and not set(names) <= set(given):
            return matched(values, signals, role)
        return np.ascontiguousarray(values[:, _places(names, given, role)])

    return pick(record.u, record.inputs, inputs, "u"), pick(record.y, record.outputs, outputs, "y")


def measurements(model: HasOutputs, y: Any) -> Floats:
    """Rows of outputs, or one-hot rows for labels. A label that the model does not know is an outlier."""
    labels = model.labels
    if labels is None:
        return matched(y, model.outputs, "y")
    one_hot, missing = np.eye(len(labels)), np.full(len(labels), np.nan)
    rows = {_spelling(label): row for label, row in zip(labels, one_hot, strict=True)} | {"nan": missing}
    rows |= zip(labels, one_hot, strict=True)
    texts = ["nan" if value is None else str(value) for value in np.asarray(y, dtype=object).ravel()]
    unknown = np.append(UNLIMITED, missing[1:])
    found = [rows[text] if text in rows else rows.get(_spelling(text), unknown) for text in texts]
    return np.array(found).reshape(-1, len(labels))


def _spelling(label: str) -> str:
    """One way to write a number, so that 1 and 1.0 are the same label."""
    try:
        return repr(float(label.strip() or "nan"))
    except ValueError:
        return label


def fingerprint(record: Record) -> str:
    """Tells whether a record is one that a model was trained on. Rounded, so that a trip through a file keeps it."""
    return hashlib.sha256(np.nan_to_num(record.y).astype("<f4").tobytes()).hexdigest()[:16]


def _places(names: Sequence[str], given: Sequence[str], role: str) -> list[int]:
    if missing := [name for name in names if name not in given]:
        raise DataError(f"{role} has no column {missing[0]!r}, which the model needs. It has: {', '.join(given)}")
    return [list(given).index(name) for name in names]
