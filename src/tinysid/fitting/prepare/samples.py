"""From a user's records to samples that the solvers can trust."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.data.gaps import LONGEST_BRIDGE, unbroken
from tinysid.data.record import Record
from tinysid.errors import DataError
from tinysid.fitting.options import Options
from tinysid.fitting.prepare.spikes import spikes
from tinysid.model.parts import Signal
from tinysid.model.signals import fingerprint
from tinysid.training.samples import Samples, Scaling

FEWEST_ROWS, FEWEST_TABLE_ROWS = 20, 2
MOST_SIGNALS, MOST_CLASSES = 2000, 200


@dataclass(frozen=True, eq=False)
class Prepared:
    """The samples, with what the model must remember of the records and what the user should be told about them."""

    samples: Samples
    inputs: tuple[Signal, ...]
    outputs: tuple[Signal, ...]
    sample_time: float | None
    fingerprints: tuple[str, ...]
    warnings: tuple[str, ...]


def prepare(records: Record | Sequence[Record], options: Options) -> Prepared:
    given = _alike(records)
    first = given[0]
    warnings: list[str] = []
    classify = options.classify or first.labels is not None
    static = options.static or classify
    if len(first.inputs) + len(first.outputs) > MOST_SIGNALS or not first.outputs:
        raise DataError(
            f"u has {len(first.inputs)} columns and y has {len(first.outputs)}. A model needs an output, takes at most "
            f"{MOST_SIGNALS} signals, and time runs along rows."
        )
    if static and not first.inputs:
        raise DataError("A static model or a classifier needs at least one input")
    labels, pieces = _classes(given) if classify else (None, given)
    for side, names in (("u", first.inputs), ("y", first.outputs)):
        known = sum((~np.isnan(getattr(record, side))).sum(axis=0) for record in given)
        if sum(map(len, given)) and not np.all(known):
            raise DataError(f"The column {names[int(np.argmin(known))]!r} has no values")
    pieces = _complete_rows(pieces, warnings) if static else _unbroken_runs(pieces, warnings)

    needed = FEWEST_TABLE_ROWS if static else FEWEST_ROWS
    rows = min(sum(((~np.isnan(piece.y)).sum(axis=0) for piece in pieces), np.zeros(1)))
    if rows < needed:
        raise DataError(f"There is too little data: {rows:.0f} usable rows, and a fit needs at least {needed}")
    u, y = (np.ascontiguousarray(np.vstack([getattr(piece, side) for piece in pieces])) for side in "uy")
    if missing := int(np.isnan(y).sum()):
        warnings.append(f"{missing} missing output values are left out of the error")
    stops = np.cumsum([len(piece) for piece in pieces])
    bounds = np.array([[0, len(u)]]) if static else np.column_stack([np.append(0, stops[:-1]), stops])
    if not static:
        _drop_spikes(u, y, bounds[:, 0], first.outputs, warnings)
    inputs, outputs = _signals(u, first.inputs, first.units), _signals(y, first.outputs, first.units)
    input_scaling, output_scaling = _scaling(u), _scaling(y)
    names = first.outputs
    if labels:
        y, names = np.eye(len(labels))[y[:, 0].astype(np.int64)], tuple(f"{names[0]}={label}" for label in labels)
        output_scaling = Scaling(np.zeros(len(labels)), np.ones(len(labels)))
    u = input_scaling.apply(u)
    usable = _usable_inputs(u, first.inputs, warnings)
    samples = Samples(
        u, output_scaling.apply(y), bounds, first.inputs, names, input_scaling, output_scaling, usable, static, labels
    )
    sample_time = next((record.sample_time for record in given if record.sample_time), None)
    return Prepared(
        samples, inputs, outputs, None if static else sample_time, tuple(map(fingerprint, given)), tuple(warnings)
    )


def _alike(records: Record | Sequence[Record]) -> list[Record]:
    """The records, with their columns in the order of the first."""
    given = list(records) if isinstance(records, list | tuple) else [records]
    if not given or not all(isinstance(record, Record) for record in given):
        raise DataError("fit takes a Record or a list of them, from tinysid.Record(u, y) or tinysid.read(path, ...)")
    first, alike = given[0], []
    assert isinstance(first, Record)
    for number, record in enumerate(given, 1):
        assert isinstance(record, Record)
        if (set(record.inputs), set(record.outputs)) != (set(first.inputs), set(first.outputs)):
            raise DataError(f"Record {number} has other signals than the first: {record} against {first}")
        u = record.u[:, [record.inputs.index(name) for name in first.inputs]]
        alike.append(record.with_values(u, record.y[:, [record.outputs.index(name) for name in first.outputs]]))
        alike[-1].inputs, alike[-1].outputs = first.inputs, first.outputs
    return alike


def _classes(records: list[Record]) -> tuple[tuple[str, ...], list[Record]]:
    """One list of labels for all the records, and the records with places in it as their output."""
    if len(records[0].outputs) != 1:
        raise DataError("A classifier has one output, the column of labels")
    own = [record.classes() for record in records]
    labels = tuple(dict.fromkeys(label for _, names in own for label in names))
    if not 2 <= len(labels) <= MOST_CLASSES:
        raise DataError(f"{records[0].outputs[0]!r} has {len(labels)} classes; a classifier needs 2 to {MOST_CLASSES}")
    recoded = []
    for record, (codes, names) in zip(records, own, strict=True):
        places = np.array([*map(labels.index, names), np.nan])
        recoded.append(record.with_values(record.u, places[np.nan_to_num(codes, nan=-1).astype(np.int64), None]))
    return labels, recoded


def _complete_rows(records: list[Record], warnings: list[str]) -> list[Record]:
    whole = [~np.isnan(record.u).any(axis=1) & ~np.isnan(record.y).all(axis=1) for record in records]
    if lost := sum(int((~rows).sum()) for rows in whole):
        warnings.append(f"{lost} rows with a missing input or no output are left out")
    return [record.with_values(record.u[rows], record.y[rows]) for record, rows in zip(records, whole, strict=True)]


def _unbroken_runs(records: list[Record], warnings: list[str]) -> list[Record]:
    times = [record.sample_time for record in records if record.sample_time]
    if times and max(times) > 1.02 * min(times):
        raise DataError(f"The records' sample times differ, from {min(times):g} s to {max(times):g} s; resample them")
    pieces, bridged, lost = zip(*map(unbroken, records), strict=True)
    runs = [run for own in pieces for run in own if not np.isnan(run.y).all()]
    if sum(bridged):
        warnings.append(f"{sum(bridged)} rows with a missing input are interpolated")
    if sum(lost):
        warnings.append(
            f"{sum(lost)} rows in input gaps longer than {LONGEST_BRIDGE} rows are left out, leaving {len(runs)} runs"
        )
    return runs


def _drop_spikes(u: Floats, y: Floats, firsts: Ints, names: Sequence[str], warnings: list[str]) -> None:
    for name, column in zip(names, y.T, strict=True):
        if (found := spikes(u, column, firsts)).any():
            furthest = column[found][np.abs(column[found] - np.nanmedian(column)).argmax()]
            warnings.append(
                f"{found.sum()} values of {name!r}, such as {furthest:g}, are spikes that no input explains, and are "
                "left out of the error"
            )
            column[found] = np.nan


def _scaling(values: Floats) -> Scaling:
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    size = np.maximum(np.maximum(-low, high), 1e-300)  # keeps squares of huge or tiny numbers in range
    flat = high - low <= 1e-14 * size
    offset, scale = np.nanmean(values / size, axis=0) * size, np.nanstd(values / size, axis=0) * size
    return Scaling(np.where(flat, low, offset), np.where(flat, np.where(low, size, 1), scale))


def _signals(values: Floats, names: Sequence[str], units: dict[str, str]) -> tuple[Signal, ...]:
    return tuple(
        Signal(name=name, unit=units.get(name), low=np.nanmin(column), high=np.nanmax(column))
        for name, column in zip(names, values.T, strict=True)
    )


def _usable_inputs(u: Floats, names: Sequence[str], warnings: list[str]) -> Ints:
    correlation = u.T @ u / len(u)
    usable: list[int] = []
    for index, name in enumerate(names):
        # In a table of a few rows, unrelated columns agree by chance.
        twins = [other for other in usable if abs(correlation[index, other]) > 1 - 1e-12 and len(u) > 2]
        if correlation[index, index] < 0.5:
            warnings.append(f"The input {name!r} is constant, so the model does not use it")
        elif twins:
            warnings.append(f"The input {name!r} repeats {names[twins[0]]!r}, so the model does not use it")
        else:
            usable.append(index)
    return np.array(usable, dtype=np.int64)
