"""A model, and the baselines that it should beat, run on the records to be reported on."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.data.record import Record
from tinysid.errors import DivergenceError, TinysidError, TinysidWarning
from tinysid.model.evidence import checksums
from tinysid.model.model import Model
from tinysid.model.score import Score, compared, default_warmup
from tinysid.model.signals import fingerprint, matched_record
from tinysid.network.kinds import Kind

LEVEL = 0.9
RANGE_MARGIN = 0.02  # of its width; any new log passes the extremes of the old one by a little
LINEAR_VALUES, LINEAR_STATES = 4000, 4  # what a linear model fitted here may cost


def quietly() -> warnings.catch_warnings:
    """For repeated runs over the same records, whose warnings have been given once."""
    return warnings.catch_warnings(action="ignore", category=TinysidWarning)


@dataclass(frozen=True, eq=False)
class Run:
    """One record. `seen` is about what share of it the model was trained on."""

    name: str
    record: Record
    u: Floats
    measured: Floats
    modelled: Floats
    seen: float


@dataclass(frozen=True, eq=False)
class Rival:
    """A linear model. With `hindsight` it was fitted to the very records that it is scored on."""

    model: Model
    score: Score
    hindsight: bool


class Comparison:
    """Arrays hold all the records end to end. Training records are not `judged`, unless there are no others."""

    def __init__(self, model: Model, records: Sequence[Record], names: Sequence[str], warmup: int | None) -> None:
        self.model = model
        self.warmup = default_warmup(model, records) if warmup is None or model.static else warmup
        self.runs = [_run(model, record, name, self.warmup) for record, name in zip(records, names, strict=True)]
        usable = [run for run in self.runs if not np.isnan(run.measured[self.warmup :]).all()]
        self.judged = [run for run in usable if not run.seen] or usable or self.runs
        self.records = [run.record for run in self.judged]
        with quietly():
            self.score = model.score(self.records, self.warmup)
        self.u, self.measured, self.modelled = (
            np.vstack([getattr(run, part) for run in self.runs]) for part in ("u", "measured", "modelled")
        )
        self.starts: Ints = np.cumsum([0, *(len(run.u) for run in self.runs)])
        self.running_free = np.concatenate([np.arange(len(run.u)) >= self.warmup for run in self.runs])
        chosen = set(self.judged)
        judged = np.repeat([run in chosen for run in self.runs], np.diff(self.starts))
        self.counted: Bools = self.running_free & judged
        self.scored: Bools = self.counted & ~np.isnan(self.measured).all(axis=1)
        self.residuals = np.where(self.scored[:, None], self.measured - self.modelled, np.nan)

    @property
    def unseen(self) -> bool:
        return not self.judged[0].seen

    @cached_property
    def deviations(self) -> Floats:
        """Of each output over the scored rows; NaN if it is flat or was not measured."""
        known = np.ma.masked_invalid(self.measured[self.scored])
        return np.where(known.ptp(axis=0).filled(0) > 0, known.std(axis=0).filled(np.nan), np.nan)

    def errors(self, score: Score) -> Floats:
        """Each output's RMSE over its deviation; for a classifier, the share of wrong labels."""
        if score.accuracy is not None:
            return np.array([1 - score.accuracy])
        return np.array(list(score.nrmse.values()), dtype=np.float64)

    def run_error(self, run: Run) -> float:
        """The mean of `errors` for one record, over the deviations of all that are judged."""
        measured, modelled = run.measured[self.warmup :], run.modelled[self.warmup :]
        if self.model.labels:
            return 1 - average(measured[np.arange(len(measured)), modelled.argmax(axis=1)])
        return average(rms(measured - modelled) / self.deviations)

    @cached_property
    def constant_errors(self) -> Floats:
        """`errors` of always answering with the training mean or the commonest label; this log's, if not stored."""
        measured = self.measured[self.scored]
        means = np.array(self.model.evidence.means or np.ma.masked_invalid(measured).mean(axis=0).filled(0))
        if self.model.labels:
            return np.array([1 - measured[:, means.argmax()].mean()])
        return rms(measured - means) / self.deviations

    @cached_property
    def itself_linear(self) -> bool:
        """Whether the model only sums, and reaches none of its bounds on these records."""
        network = self.model.network
        if np.any(network.kinds > Kind.INTEGRATOR):
            return False
        endless = np.full(len(network.kinds), np.inf)
        unbounded = replace(self.model, network=replace(network, low=-endless, high=endless))
        with quietly(), suppress(DivergenceError):
            return all(
                np.array_equal(compared(unbounded, run.record, self.warmup)[1], run.modelled) for run in self.runs
            )
        return False

    @cached_property
    def rival(self) -> Rival | None:
        """The linear model of the training log; or if the model kept none, one fitted here."""
        stored = self.model.evidence.linear
        if self.itself_linear:
            return None
        linear = stored and Model.from_document(stored, "The linear model within the model file")
        try:
            with quietly():
                linear = linear or self._fit_linear()
                return Rival(linear, linear.score(self.records, self.warmup), hindsight=not stored)
        except TinysidError:  # too few rows, or it diverged: the verdict says that there is no linear figure
            return None

    def _fit_linear(self) -> Model:
        from tinysid.fitting.api import fit

        model, pieces, rows = self.model, [], max(LINEAR_VALUES // len(self.model.outputs), 500)
        for run in sorted(self.judged, key=lambda run: -len(run.u)):
            if rows > 0:
                y = run.record.y if model.labels else run.measured
                pieces.append(run.record.with_values(run.u, y)[:rows])
                pieces[-1].inputs, pieces[-1].outputs = tuple(model.input_names), tuple(model.output_names)
            rows -= len(run.u)
        table = {"static": True, "classify": bool(model.labels)}
        kind = table if model.static else {"states": LINEAR_STATES, "hidden": 0}
        return fit(pieces, family="linear", effort="quick", prune="none", jobs=1, **kind)

    @cached_property
    def band(self) -> Floats | None:
        return self.model.half_widths(LEVEL) if self.model.intervals and not self.model.labels else None

    @cached_property
    def coverage(self) -> Floats:
        """The share of each output's measurements within its band."""
        sizes = np.ma.masked_invalid(np.abs(self.residuals))
        return (
            np.full(sizes.shape[1], np.nan) if self.band is None else (sizes <= self.band).mean(axis=0).filled(np.nan)
        )

    @cached_property
    def outside(self) -> Bools:
        """Where an input is beyond its training range: one that the model reads, or that never moved in training."""
        low, high = (np.array([getattr(signal, end) for signal in self.model.inputs]) for end in ("low", "high"))
        margin = RANGE_MARGIN * (high - low)
        return ((self.u < low - margin) | (self.u > high + margin)) & (self.used | (low == high))

    @property
    def used(self) -> Bools:
        return np.isin(np.arange(len(self.model.inputs)), self.model.network.source)

    def worst_outputs(self, most: int) -> Ints:
        """The outputs with the largest errors, in the model's order."""
        return np.sort(np.argsort(-self.errors(self.score), kind="stable")[:most])


def rms(values: Floats) -> Floats:
    """Of each column, without its missing values."""
    known = ~np.isnan(values)
    return np.sqrt(np.square(values).sum(axis=0, where=known) / np.where(known.any(axis=0), known.sum(axis=0), np.nan))


def average(values: Floats) -> float:
    """The mean of the values that are not missing."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def _run(model: Model, record: Record, name: str, warmup: int) -> Run:
    measured, modelled = compared(model, record, max(warmup, 0))
    u = matched_record(record, model.inputs, model.outputs)[0]
    if fingerprint(record) in model.summary.fingerprints:
        return Run(name, record, u, measured, modelled, 1.0)
    y, marks = measured if model.labels else model.output_scaling.apply(measured), model.evidence.marks
    sums = np.sort(checksums(model.input_scaling.apply(u), y, model.static))  # np.isin is far slower
    found = int(np.sum(np.searchsorted(sums, marks) < np.searchsorted(sums, marks, side="right")))
    share = min(found / max(len(marks), 1) * model.summary.rows / max(len(u), 1), 1)
    # Two tables may have a few rows in common by chance.
    chance = model.static and (found < 3 or share < 0.25)
    return Run(name, record, u, measured, modelled, 0.0 if chance else share)
