"""The search for a NARX model: a functional-link net whose terms read past inputs and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.errors import DataError
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.descriptions import TITLES, titled
from tinysid.fitting.families.narx.lags import find_dead_times, given_lags, lagged_values, regression
from tinysid.fitting.families.narx.trials import Trial, measured_start
from tinysid.fitting.families.terms import LINEAR_MARGIN, TermConstraints, check_pool, in_words, offset_of, ranges_of
from tinysid.fitting.options import Options
from tinysid.network.enhancements import POLYNOMIAL, Term, Value, count_terms, expand, random_terms
from tinysid.network.network import Network
from tinysid.parallel.pool import parallel_map
from tinysid.selection.folds import validation_rows
from tinysid.selection.stability import is_bounded
from tinysid.training.forward_selection import Pool, Selection
from tinysid.training.least_squares import least_squares
from tinysid.training.objective import Objective
from tinysid.training.result import early_stop
from tinysid.training.samples import Samples

DEPTHS, DEGREES, RANDOM_UNITS = (1, 2, 3, 5, 10, 20), (1, 2, 3), 60
COUNTS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, 64, 90)
# At normal effort: the candidate terms of one structure, the rows that choose among them, the rows of a trial run.
POOL, SELECTION_ROWS, TRIAL_ROWS = 2500, 6000, 12_000
OFFERED = 100  # links tried at once for growth in free run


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
class Choice:
    """A structure's terms, each output's selection from them, and the best trial with a count from that."""

    structure: Structure
    terms: list[Term]
    selections: list[Selection]
    count: int
    trial: Trial


@dataclass(frozen=True, eq=False)
class Search:
    """What every trial shares."""

    centred: Samples
    held: Bools
    options: Options
    constraints: TermConstraints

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


def fit_narx(samples: Samples, options: Options) -> Candidate:
    return search_narx(samples, validation_rows(samples), options)


def search_narx(
    samples: Samples, held: Bools | None, options: Options, dead_times: Sequence[int] | None = None
) -> Candidate:
    """The NARX model that runs free best on the `held` rows, trained on the others.

    `dead_times` holds each input's first lag; without them they are estimated. The candidate's objective may be on
    uncentred samples, and it skips the first rows of each record.
    """
    held = np.zeros(len(samples), dtype=bool) if held is None else held
    search = Search(samples, held, options, TermConstraints.of(samples, options))
    structures = _structures(search, dead_times)
    choices = [choice for choice in parallel_map(_first_choice, search, structures, "Choosing terms") if choice]
    choices = sorted(choices or [_choose(search, structures[0])], key=lambda choice: choice.trial.score)
    # Structures often agree on a model; the one of highest degree has the most to grow from.
    distinct = {
        frozenset(one.trial.slots): one
        for one in sorted(choices, key=lambda one: (one.structure.degree, -len(one.terms)))
    }
    leaders = sorted(distinct.values(), key=lambda one: one.trial.score)[: int(np.ceil(3 * options.work**0.5))]
    best, structure = min(parallel_map(_improve, search, leaders, "Refining"), key=lambda pair: pair[0].score)

    terms = [term for _, term in best.slots]
    degree = max((term.order or len(term.values) * (term.kind == "product") for term in terms), default=0)
    kind = in_words(search.enhance) if best.bent else "linear"
    reason = (
        f"The best in free run of {len(choices)} choices of lags and degree: "
        f"lags up to {best.trained.network.delay.max(initial=0)}, degree {degree}."
    )
    candidate = replace(
        _candidate(search, best, structure, titled("narx", f"{len(terms)} {kind} terms")), reasons=(reason,)
    )
    rival = next((one for one in choices if one.structure.degree == 1 and search.enhance == POLYNOMIAL), None)
    if not rival or not best.bent:
        return candidate
    linear = _candidate(search, rival.trial, rival.structure, TITLES["linear"])
    return replace(
        candidate, linear_error=linear.trained.estimated_error, linear=replace(linear, final=True, family="linear")
    )


def _candidate(search: Search, trial: Trial, structure: Structure, description: str) -> Candidate:
    """A trial on the whole log."""
    trained, objective = trial.trained, search.objective(structure, np.inf)
    if len(objective.rows) > len(trial.objective.rows):
        trained = least_squares(measured_start(trained.network, objective), objective, 10, tolerance=1e-3)
    if not trial.bent:
        trained = replace(trained, network=_widened(trained.network))
    return Candidate(trained, objective, description, family="narx", horizon=search.options.horizon)


def _widened(network: Network) -> Network:
    """A linear network with its bounds out of the way, if its poles are safely inside the unit circle."""
    free = np.full(len(network.kinds), np.inf)
    if not is_bounded(replace(network, low=-free, high=free, weight=network.weight * 1.002**network.delay)):
        return network
    margin = LINEAR_MARGIN * (network.high - network.low)
    return replace(network, low=network.low - margin, high=network.high + margin)


def _structures(search: Search, dead_times: Sequence[int] | None) -> list[Structure]:
    """Every choice of lags and degree that the options leave open and the effort allows, the smallest first."""
    samples, options = search.centred, search.options
    given, none = given_lags(samples, options.lags), [0] * len(samples.inputs)
    grid = [(depth, none if dead_times is None else dead_times) for depth in DEPTHS]
    if dead_times is None and not given.keys() >= set(samples.usable):
        found = find_dead_times(samples, search.held)
        grid += [(depth, found) for depth in (2, 3, 5) if max(found, default=0) > 1]
    choices = [tuple(sorted({*lagged_values(samples, *own, given), *search.constraints.values})) for own in grid]
    degrees = [options.degree] if options.degree else DEGREES[: 1 if tuple(search.enhance) == ("random",) else None]
    # Named terms mean the log's own units, and small offsets cost nothing to keep.
    centred = not search.constraints and offset_of(samples) > 0.5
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


def _first_choice(search: Search, structure: Structure) -> Choice | None:
    return None if early_stop() else _choose(search, structure)


def _choose(search: Search, structure: Structure) -> Choice:
    """Choose terms by their one-step error, and their number by the error in free run."""
    objective = search.objective(structure, TRIAL_ROWS * search.options.work**0.5)
    values, ranges = structure.values, ranges_of(objective.samples)
    table, targets = regression(objective.samples, values, search.held, search.selection_rows)
    terms = expand(values, search.enhance, structure.degree)
    if search.hidden:
        terms += random_terms(values, table, search.hidden, 0.7, np.random.default_rng(search.options.seed))
    pool = Pool(search.constraints.added_to(terms), values, ranges, table)
    most = int(np.clip(len(table) // 6, 3, 48 * search.options.work**0.4))
    selections = [search.constraints.select(pool, output, target, most) for output, target in enumerate(targets.T)]
    longest = max(len(selection.terms) for selection in selections)
    trials = {n: _trial(selections, n, objective, ranges) for n in [*(n for n in COUNTS if n < longest), longest]}
    count = min(trials, key=lambda count: trials[count].rough_score)
    # Noise biases the one-step weights, and more so with more terms, so a larger count is refined too.
    larger = max(n for n in trials if n <= 3 * count)
    refined = {n: trials[n].refined(6) for n in dict.fromkeys([count, larger])}
    count = min(refined, key=lambda count: refined[count].score)
    return Choice(structure, terms, selections, count, refined[count])


def _trial(selections: list[Selection], count: int, objective: Objective, ranges: Floats) -> Trial:
    weights = {(k, term): w for k, own in enumerate(selections) for term, w in own.readout(count).items()}
    return Trial.of(weights, objective, ranges)


def _improve(search: Search, choice: Choice) -> tuple[Trial, Structure]:
    """Try a leader uncentred, with other counts, and with more terms chosen in free run."""
    # Uncentred terms read better; but with a large offset they cancel, which single precision would not survive.
    if choice.structure.centred and offset_of(search.centred) ** choice.structure.degree < 500:
        plain = _choose(search, replace(choice.structure, centred=False))
        choice = min(plain, choice, key=lambda one: one.trial.score)
    objective, longest = choice.trial.objective, max(len(selection.terms) for selection in choice.selections)
    counts = {min(max(round(choice.count * factor), 1), longest) for factor in (0.6, 1.6)} - {choice.count}
    rivals = [_trial(choice.selections, n, objective, ranges_of(objective.samples)).refined(8) for n in sorted(counts)]
    best = min([choice.trial, *rivals], key=lambda trial: trial.score)

    # The simplest terms are offered first, and the rest in turn.
    terms = sorted(choice.terms, key=lambda term: (len(term.values), sum(lag for _, lag in term.values)))
    batch, failures = max(OFFERED // len(choice.selections), 1), 0
    batches = [terms[first : first + batch] for first in range(0, len(terms), batch)]
    for turn in range(int(np.ceil(5 * search.options.work))):
        if failures == min(len(batches), 2) or best.trained.estimated_error < 1e-6 or early_stop():
            break
        grown = best.grown(batches[turn % len(batches)], search.constraints)
        best, failures = (grown, 0) if grown.score < best.score else (best, failures + 1)
    return min(best, best.refined(20), key=lambda trial: trial.score), choice.structure
