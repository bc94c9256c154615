"""The search for a NARX model: a functional-link net whose terms read past inputs and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.errors import DataError
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.lags import bridged, find_dead_times, given_lags, lagged_values, regression
from tinysid.fitting.options import Options
from tinysid.fitting.terms import Wishes, bounds_of, check_pool, offset_of, ranges_of
from tinysid.network.enhancements import POLYNOMIAL, Term, Value, count_terms, expand, functional_link, random_terms
from tinysid.network.network import Network
from tinysid.parallel import spread
from tinysid.training.least_squares import least_squares
from tinysid.training.objective import Objective
from tinysid.training.result import Trained, early_stop
from tinysid.training.samples import Samples
from tinysid.training.selection import Pool, Selection

DEPTHS, DEGREES, RANDOM_UNITS = (1, 2, 3, 5, 10, 20), (1, 2, 3), 60
COUNTS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, 64, 90)
# At normal effort: the candidate terms of one structure, the rows that choose among them, the rows of a trial run.
POOL, SELECTION_ROWS, TRIAL_ROWS = 2500, 6000, 12_000
SIZE_COST = 0.02  # twice the weights must lower the error by 1.4%
NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Structure:
    """What the terms are chosen from."""

    values: tuple[Value, ...]
    degree: int
    centred: bool

    @property
    def reach(self) -> int:
        return max(lag for _, lag in self.values)


@dataclass(frozen=True, eq=False)
class Trial:
    """A model from the first `count` terms of each output's selection."""

    structure: Structure
    selections: list[Selection]
    count: int
    trained: Trained
    objective: Objective

    @property
    def merit(self) -> float:
        """Lower is better. The training error counts a little, since a few held-back blocks can flatter a model."""
        error = self.trained.score**0.75 * max(self.trained.error, self.trained.score / 2) ** 0.25
        return (error + NEGLIGIBLE) * (len(self.trained.network.trainable) + 1) ** SIZE_COST


@dataclass(frozen=True, eq=False)
class Search:
    """What every trial shares."""

    centred: Samples
    held: Bools
    options: Options
    wishes: Wishes

    @cached_property
    def uncentred(self) -> Samples:
        return self.centred.uncentred()

    @property
    def enhance(self) -> Sequence[str]:
        return self.options.enhance or (("random",) if self.options.hidden else POLYNOMIAL)

    @property
    def hidden(self) -> int:
        return (self.options.hidden or RANDOM_UNITS) * ("random" in self.enhance)

    @property
    def selection_rows(self) -> int:
        return min(len(self.held), int(SELECTION_ROWS * self.options.work**0.5))

    def objective(self, structure: Structure, rows: float) -> Objective:
        """A free run over about this many rows."""
        samples, held, horizon = self.centred if structure.centred else self.uncentred, self.held, self.options.horizon
        segments = _windows(samples, held, rows, structure.reach)
        if horizon:
            firsts = [(a, b) for first, b in segments for a in range(first + structure.reach, b, horizon)]
            segments, held = np.array([(first, min(first + horizon, stop)) for first, stop in firsts]), held.copy()
            for first, stop in segments:  # a run's start is found from its first rows
                held[first : first + min(structure.reach + 1, (stop - first) // 2)] = False
        return Objective(samples, held if held.any() else None, segments, skip=structure.reach)


def search_narx(
    samples: Samples, held: Bools | None, options: Options, dead_times: Sequence[int] | None = None
) -> Candidate:
    """The NARX model that runs free best on the `held` rows, trained on the others.

    `dead_times` holds each input's first lag; without them they are estimated. The candidate's objective may be on
    uncentred samples, and it skips the first rows of each record.
    """
    held = np.zeros(len(samples), dtype=bool) if held is None else held
    search = Search(samples, held, options, Wishes.of(samples, options))
    structures = _structures(search, dead_times)
    trials = [trial for trial in spread(_first_trial, search, structures, "Choosing terms") if trial]
    trials = sorted(trials or [_select(search, structures[0])], key=lambda trial: trial.merit)
    leaders = trials[: int(np.ceil(3 * options.work**0.5))]
    linear = min((trial.trained.score for trial in trials if trial.structure.degree == 1), default=None)
    best = min(spread(_improve, search, leaders, "Refining"), key=lambda trial: trial.merit)

    trained, objective = best.trained, search.objective(best.structure, np.inf)
    if len(objective.rows) > len(best.objective.rows):
        trained = least_squares(measured_start(trained.network, objective), objective, 10, tolerance=1e-3)
    terms, degree = len(trained.network.trainable), best.structure.degree
    kind = "linear" if degree == 1 and search.enhance == POLYNOMIAL else " and ".join(search.enhance)
    reason = (
        f"The best in free run of {len(trials)} choices of lags and degree: "
        f"lags up to {trained.network.delay.max(initial=0)}, degree {degree}."
    )
    description = f"NARX model with {terms} {kind.replace('power and tensor', 'polynomial')} terms"
    return Candidate(trained, objective, description, (reason,), linear_error=None if options.enhance else linear)


def measured_start(network: Network, objective: Objective) -> Trained:
    """The network with each segment started from the outputs measured before it."""
    unit, lag = network.plan.slots[: network.plan.dynamic].T
    starts = bridged(objective.samples.y)[objective.segments[:, :1] - lag, unit - network.outputs[0]]
    return Trained.of(network, objective, starts)


def _structures(search: Search, dead_times: Sequence[int] | None) -> list[Structure]:
    """Every choice of lags and degree that the options leave open and the effort allows, the smallest first."""
    samples, options = search.centred, search.options
    given, none = given_lags(samples, options.lags), [0] * len(samples.inputs)
    grid = [(depth, none if dead_times is None else dead_times) for depth in DEPTHS]
    if dead_times is None and not given.keys() >= set(samples.usable):
        found = find_dead_times(samples, search.held)
        grid += [(depth, found) for depth in (2, 3, 5) if max(found, default=0) > 1]
    choices = [tuple(sorted({*lagged_values(samples, *own, given), *search.wishes.values})) for own in grid]
    degrees = [options.degree] if options.degree else DEGREES[: 1 if tuple(search.enhance) == ("random",) else None]
    # Named terms mean the log's own units, and small offsets cost nothing to keep.
    centred = not search.wishes and offset_of(samples) > 0.5
    structures = [Structure(values, degree, centred) for values in dict.fromkeys(choices) for degree in degrees]

    first = structures[0]
    check_pool(
        len(first.values), search.enhance, first.degree, search.hidden, search.selection_rows, "--degree or --lags"
    )
    rows = np.flatnonzero(~search.held & ~np.isnan(samples.y).all(axis=1))
    past = rows - samples.origins(rows)
    if np.sum(past >= first.reach) < 5:
        raise DataError(f"The records are too short for a lag of {first.reach}; lower --lags, or give longer records")
    # With the lags fixed there are few structures, so each may be larger.
    most = POOL * options.work**0.5 * (20 if len(set(choices)) == 1 else 1)
    return [first] + [
        structure
        for structure in structures[1:]
        if count_terms(len(structure.values), search.enhance, structure.degree) <= most
        and np.sum(past >= structure.reach) >= max(0.6 * np.sum(past >= first.reach), 5)
    ]


def _windows(samples: Samples, held: Bools, rows: float, reach: int) -> Ints:
    """The records; or for a long log, stretches along it that each run through training rows into held-back ones."""
    if len(samples) < 1.5 * rows:
        return samples.records
    cuts = np.flatnonzero(held[:-1] & ~held[1:]) + 1 if held.any() else np.arange(0, len(samples), int(rows) // 3)
    edges = np.union1d(cuts, samples.records)
    pieces = np.column_stack([edges[:-1], edges[1:]])
    pieces = pieces[pieces[:, 1] - samples.origins(pieces[:, 0]) > reach]
    count = int(np.ceil(len(pieces) * rows / len(samples)))
    pieces = pieces[((np.arange(count) + 0.5) * len(pieces) / count).astype(np.int64)]
    inside = np.concatenate([held[first:stop] for first, stop in pieces])
    return samples.records if inside.all() or inside.any() != held.any() else pieces


def _first_trial(search: Search, structure: Structure) -> Trial | None:
    return None if early_stop() else _refined(_select(search, structure), 6)


def _select(search: Search, structure: Structure) -> Trial:
    """Choose terms by their one-step error, and their number by the error in free run."""
    objective = search.objective(structure, TRIAL_ROWS * search.options.work**0.5)
    samples, values = objective.samples, structure.values
    table, targets = regression(samples, values, search.held, search.selection_rows)
    terms = expand(values, search.enhance, structure.degree)
    if search.hidden:
        terms += random_terms(values, table, search.hidden, 0.7, np.random.default_rng(search.options.seed))
    pool = Pool(search.wishes.added_to(terms), values, ranges_of(samples), table)
    most = int(np.clip(len(table) // 6, 3, 48 * search.options.work**0.4))
    selections = [search.wishes.select(pool, output, target, most) for output, target in enumerate(targets.T)]
    longest = max(len(selection.terms) for selection in selections)
    counts = [count for count in COUNTS if count < longest] + [longest]
    trials = [_trial(structure, selections, count, objective) for count in counts]
    return min(trials, key=lambda trial: trial.merit)


def _trial(structure: Structure, selections: list[Selection], count: int, objective: Objective) -> Trial:
    readouts = [selection.readout(count) for selection in selections]
    network = _network(objective.samples, readouts)
    return Trial(structure, selections, count, measured_start(network, objective), objective)


def _network(samples: Samples, readouts: list[dict[Term, float]]) -> Network:
    ranges: Floats = ranges_of(samples)
    return functional_link(samples.inputs, samples.outputs, readouts, ranges, bounds_of(ranges, readouts))


def _refined(trial: Trial, steps: int) -> Trial:
    return replace(trial, trained=least_squares(trial.trained, trial.objective, steps, tolerance=1e-3))


def _improve(search: Search, trial: Trial) -> Trial:
    """Refine a leader, and its neighbours: noise biases the one-step weights, which can mislead about the count."""
    structure, longest = trial.structure, max(len(selection.terms) for selection in trial.selections)
    counts = {min(max(round(trial.count * factor), 1), longest) for factor in (0.6, 1.5, 2.5)} - {trial.count}
    rivals = [_trial(structure, trial.selections, count, trial.objective) for count in sorted(counts)]
    # Uncentred terms read better; but with a large offset they cancel, which single precision would not survive.
    if structure.centred and offset_of(search.centred) ** structure.degree < 500:
        rivals.insert(0, _select(search, replace(structure, centred=False)))
    best = min([*(_refined(rival, 8) for rival in rivals), trial], key=lambda one: one.merit)
    return min(best, _refined(best, 25), key=lambda one: one.merit)
