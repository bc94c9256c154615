"""A table of cases, and the direct fit of a read-out to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.fitting.families.terms import TermConstraints, bounds_of, ranges_of
from tinysid.fitting.options import Options
from tinysid.network.enhancements import CONSTANT, Features, Term, Value, functional_link
from tinysid.network.network import Network
from tinysid.selection.folds import FOLDS, validation_rows
from tinysid.training.objective import softmax
from tinysid.training.readout import log_loss, logistic, ridge
from tinysid.training.result import Stop
from tinysid.training.samples import Samples

SIZE_COST = 0.025  # twice the links must lower the error by 1.7%; by less where many rows make a gain surer
Design = Sequence[Sequence[Term]]  # each output's terms


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of `whole` that a search works on."""

    whole: Samples
    rows: Ints
    options: Options
    constraints: TermConstraints

    @cached_property
    def samples(self) -> Samples:
        u, y = self.whole.u[self.rows], self.whole.y[self.rows]
        return replace(self.whole, u=u, y=y, records=np.array([[0, len(u)]]))

    @cached_property
    def ranges(self) -> Floats:
        return ranges_of(self.whole)

    @cached_property
    def folds(self) -> list[Bools]:
        return [held for fold in range(FOLDS) if (held := validation_rows(self.samples, fold)).any()]

    @property
    def values(self) -> list[Value]:
        return [(int(signal), 0) for signal in self.whole.usable]

    @property
    def columns(self) -> list[Value]:
        return [(signal, 0) for signal in range(len(self.whole.inputs))]

    def features(self, terms: Sequence[Term]) -> Floats:
        if not terms:
            return np.empty((len(self.rows), 0))
        return Features(terms, self.columns, self.ranges)(self.samples.u)

    def design(self, terms: Sequence[Term]) -> Design:
        """The same terms for every output, but for those that the user forces or forbids."""
        if not self.constraints:  # a random unit's term is slow to hash
            return [list(dict.fromkeys(terms))] * len(self.constraints.forced)
        pairs = zip(self.constraints.forced, self.constraints.forbidden, strict=True)
        return [[term for term in dict.fromkeys([*terms, *forced]) if term not in banned] for forced, banned in pairs]

    def network(self, readouts: Sequence[dict[Term, float]], *, frozen: bool = True) -> Network:
        samples, bounds = self.whole, bounds_of(self.ranges, readouts)
        if samples.labels:
            bounds[len(samples.inputs) :] = -np.inf, np.inf
        return functional_link(samples.inputs, samples.outputs, readouts, self.ranges, bounds, frozen=frozen)

    def error(self, predictions: Floats) -> float:
        """As `Objective.error`, over the rows that have predictions."""
        if self.whole.labels:
            return log_loss(predictions, self.samples.y)
        squares = np.square(self.samples.y - predictions)
        counts = (~np.isnan(squares)).sum(axis=0)
        return float(np.sqrt(np.nansum(squares, axis=0)[counts > 0] / counts[counts > 0]).mean())


@dataclass(frozen=True, eq=False)
class Fit:
    """A contender, with its out-of-sample `predictions` and their `error`. One with a `design` was solved directly.

    If its terms were chosen on the same rows, the error flatters it until `validate` has been called.
    """

    name: str
    table: Table
    network: Network
    predictions: Floats
    error: float
    penalty: float = 1.0
    design: Design = ()
    stop: Stop = Stop.SOLVED
    validate: "Callable[[], Fit] | None" = None
    family: str = "fln"

    @property
    def values(self) -> list[Value]:
        """The inputs that it reads."""
        return [value for value in self.table.values if value[0] in self.network.source]

    @property
    def misses(self) -> Floats:
        """Measured less predicted: for classes, in probabilities."""
        return self.table.samples.y - (softmax(self.predictions) if self.table.whole.labels else self.predictions)

    @property
    def score(self) -> float:
        """Lower is better. Errors too small to matter count as equal, and a few links cost next to nothing."""
        size_cost = SIZE_COST * min(1000 / len(self.table.rows), 1) ** 0.5
        return (self.error + (0.25 if self.table.whole.labels else 1e-9)) * (self.network.link_count + 50) ** size_cost


def solve(table: Table, name: str, design: Design) -> Fit:
    """The read-out by ridge regression, or by Newton's method for classes."""
    readouts, predictions, penalty = solve_readouts(table, design)
    return Fit(name, table, table.network(readouts), predictions, table.error(predictions), penalty, design)


def solve_readouts(
    table: Table, design: Design, penalty: float | None = None, *, squared_error: bool = False
) -> tuple[list[dict[Term, float]], Floats, float]:
    """Each output's weights, the out-of-sample predictions, and the penalty.

    `squared_error` treats classes as numbers, which is far quicker and ranks designs much alike.
    """
    y = table.samples.y
    classes = bool(table.whole.labels) and not squared_error
    if table.whole.labels:
        banned = frozenset().union(*table.constraints.forbidden)
        shared = dict.fromkeys(term for own in design for term in own if term.values and term not in banned)
        design = [[CONSTANT, *shared]] * y.shape[1]
    groups: dict[tuple[tuple[Term, ...], bytes], list[int]] = {}
    for output, own in enumerate(design):
        groups.setdefault((tuple(own), np.isnan(y[:, output]).tobytes()), []).append(output)

    readouts: list[dict[Term, float]] = [{} for _ in design]
    predictions, penalties = np.full(y.shape, np.nan), []
    for (own, _), outputs in groups.items():
        terms, known = [term for term in own if term != CONSTANT], np.flatnonzero(~np.isnan(y[:, outputs[0]]))
        if not len(known):
            continue
        cells = np.ix_(known, np.array(outputs))
        features, targets, bias = table.features(terms)[known], y[cells], CONSTANT in own
        gains = _gains(terms, features)
        features *= gains
        if classes:
            folds = table.folds[-1:] if y.size > 8000 else table.folds
            solved = logistic(features, targets, folds if penalty is None else [], penalty)
        else:
            solved = ridge(features, targets, bias=bias, penalty=penalty)
        weights = np.vstack([solved.weights * gains[:, None], solved.bias])
        for output, column in zip(outputs, weights.T, strict=True):
            readouts[output] = dict(zip(terms + [CONSTANT] * bias, column.tolist(), strict=False))
        predictions[cells] = solved.predictions
        penalties.append(solved.penalty)
    if classes and len(readouts) == 2:  # only the difference of two logits matters
        readouts = [{}, {term: weight - readouts[0][term] for term, weight in readouts[1].items()}]
    return readouts, predictions, float(np.median(penalties))


def _gains(terms: Sequence[Term], features: Floats) -> Floats:
    """How each feature is scaled before the penalty: high powers down, and the inputs not to swamp random units."""
    variance, drawn = features.var(axis=0), np.array([bool(term.weights) for term in terms], dtype=bool)
    gains = 1 / np.sqrt(np.maximum(variance, 1))
    if drawn.any() and not drawn.all():
        gains[~drawn] *= min(np.sqrt(0.03 * variance[drawn].sum() / np.sum(~drawn) + 1e-6), 1)
    return gains
