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
from tinysid.fitting.families.narx.model import TOLERANCE, NarxModel, measured_start
from tinysid.fitting.families.terms import (
    LINEAR_MARGIN,
    TermConstraints,
    check_pool,
    enhancements_of,
    in_words,
    may_uncentre,
    offset_of,
    random_unit_count,
    ranges_of,
)
from tinysid.fitting.options import Options
from tinysid.network.enhancements import POLYNOMIAL, Term, Value, count_terms, expand, random_terms
from tinysid.network.network import Network
from tinysid.parallel.pool import parallel_map
from tinysid.selection.folds import validation_rows
from tinysid.selection.stability import is_bounded
from tinysid.selection.windows import is_long, split_into_runs, spread_evenly, without_leads
from tinysid.training.deadline import has_time_for, step_seconds
from tinysid.training.forward_selection import Pool, Selection
from tinysid.training.least_squares import least_squares
from tinysid.training.objective import Objective
from tinysid.training.result import early_stop
from tinysid.training.samples import Samples

DEPTHS, DEAD_TIME_DEPTHS, DEGREES = (1, 2, 3, 5, 10, 20), (2, 3, 5), (1, 2, 3)
RANDOM_UNITS, RANDOM_SCALE = 60, 0.7
SMALL_OFFSET = 0.5  # in standard deviations; such signals are not centred
FEWEST_ROWS, LEAST_ROW_SHARE = 5, 0.6  # with a full past, for a structure; the share is of those for the smallest
# At normal effort: the candidate terms of one structure, the rows that choose among them, the rows of a trial run.
POOL, SELECTION_ROWS, TRIAL_ROWS = 2500, 6000, 12_000
FIXED_LAGS_POOL = 20  # with the lags given there are few structures, so each may be this many times larger
COUNTS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, 64, 90)  # of terms, tried in free run
FEWEST_TERMS, MOST_TERMS, ROWS_PER_TERM = 3, 48, 6  # for an output; the most is at normal effort
SHORTLIST, GROWTH_TURNS = 3, 5  # at normal effort: the choices that are improved, and the turns that each may grow
OTHER_COUNTS = (0.6, 1.6)  # of terms, as factors of the count first chosen
OFFERED = 100  # links tried at once for growth in free run
CHOOSING_STEPS, OTHER_COUNT_STEPS, LAST_STEPS, WHOLE_LOG_STEPS = 6, 8, 20, 10  # of least squares
PRUNING_STEPS = 30  # the least work of pruning, in the same steps
EXACT = 1e-6  # an error that needs no more terms
POLE_MARGIN = 1.002  # a linear model's poles must stay inside the unit circle when they are this much larger


@dataclass(frozen=True)
class NarxStructure:
    """What the terms are chosen from."""

    values: tuple[Value, ...]
    degree: int
    centred: bool

    @property
    def reach(self) -> int:
        return max(lag for _, lag in self.values)


@dataclass(frozen=True, eq=False)
class Choice:
    """A structure's terms, each output's selection from them, and the best model with a count from that."""

    structure: NarxStructure
    terms: list[Term]
    selections: list[Selection]
    count: int
    model: NarxModel


@dataclass(frozen=True, eq=False)
class NarxSearch:
    """What every choice of terms shares."""

    centred: Samples
    validation: Bools
    options: Options
    constraints: TermConstraints

    @cached_property
    def uncentred(self) -> Samples:
        return self.centred.uncentred()

    @property
    def enhance(self) -> Sequence[str]:
        return enhancements_of(self.options)

    @property
    def hidden(self) -> int:
        return random_unit_count(self.options, RANDOM_UNITS)

    @property
    def selection_rows(self) -> int:
        return min(len(self.validation), int(SELECTION_ROWS * self.options.work**0.5))

    def objective(self, structure: NarxStructure, rows: float) -> Objective:
        """A free run over about this many rows."""
        samples = self.centred if structure.centred else self.uncentred
        validation, reach = self.validation, structure.reach
        segments = _windows(samples, validation, rows, reach)
        if self.options.horizon:
            segments = split_into_runs(segments + np.array([reach, 0]), self.options.horizon)
            validation = without_leads(validation, segments, np.minimum(reach + 1, np.diff(segments)[:, 0] // 2))
        return Objective(samples, validation if validation.any() else None, segments, skip=structure.reach)


def fit_narx(samples: Samples, options: Options) -> Candidate:
    return search_narx(samples, validation_rows(samples), options)


def search_narx(
    samples: Samples, validation: Bools | None, options: Options, dead_times: Sequence[int] | None = None
) -> Candidate:
    """The NARX model that runs free best on the `validation` rows, trained on the others.

    `dead_times` holds each input's first lag; without them they are estimated. The candidate's objective may be on
    uncentred samples, and it skips the first rows of each record.
    """
    validation = np.zeros(len(samples), dtype=bool) if validation is None else validation
    search = NarxSearch(samples, validation, options, TermConstraints.of(samples, options))
    structures = _structures(search, dead_times)
    choices = [choice for choice in parallel_map(_first_choice, search, structures, "Choosing terms") if choice]
    choices = sorted(choices or [_choose(search, structures[0])], key=lambda choice: choice.model.score)
    # Structures often agree on a model; the one of highest degree has the most to grow from.
    distinct = {
        frozenset(one.model.slots): one
        for one in sorted(choices, key=lambda one: (one.structure.degree, -len(one.terms)))
    }
    ranked = sorted(distinct.values(), key=lambda one: one.model.score)
    shortlist = ranked[: int(np.ceil(SHORTLIST * options.work**0.5))]
    best, structure = min(parallel_map(_improve, search, shortlist, "Refining"), key=lambda pair: pair[0].score)

    terms = [term for _, term in best.slots]
    degree = max((term.order or len(term.values) for term in terms if not term.weights), default=0)
    kind = in_words(search.enhance) if best.is_nonlinear else "linear"
    reason = (
        f"The best in free run of {len(choices)} choices of lags and degree: "
        f"lags up to {best.trained.network.delay.max(initial=0)}, degree {degree}."
    )
    candidate = replace(
        _candidate(search, best, structure, titled("narx", f"{len(terms)} {kind} terms")), reasons=(reason,)
    )
    first_degree = next((one for one in choices if one.structure.degree == 1 and search.enhance == POLYNOMIAL), None)
    if not first_degree or not best.is_nonlinear:
        return candidate
    linear = _candidate(search, first_degree.model, first_degree.structure, TITLES["linear"])
    return replace(
        candidate, linear_error=linear.trained.estimated_error, linear=replace(linear, final=True, family="linear")
    )


def _candidate(search: NarxSearch, model: NarxModel, structure: NarxStructure, description: str) -> Candidate:
    """A model on the whole log."""
    trained, objective = model.trained, search.objective(structure, np.inf)
    if len(objective.rows) > len(model.objective.rows):
        trained = least_squares(
            measured_start(trained.network, objective), objective, WHOLE_LOG_STEPS, tolerance=TOLERANCE
        )
    if not model.is_nonlinear:
        trained = replace(trained, network=_with_wide_bounds(trained.network))
    return Candidate(trained, objective, description, family="narx", horizon=search.options.horizon)


def _with_wide_bounds(network: Network) -> Network:
    """A linear network with its bounds out of the way, if its poles are safely inside the unit circle."""
    free = np.full(len(network.kinds), np.inf)
    if not is_bounded(replace(network, low=-free, high=free, weight=network.weight * POLE_MARGIN**network.delay)):
        return network
    margin = LINEAR_MARGIN * (network.high - network.low)
    return replace(network, low=network.low - margin, high=network.high + margin)


def _structures(search: NarxSearch, dead_times: Sequence[int] | None) -> list[NarxStructure]:
    """Every choice of lags and degree that the options leave open and the effort allows, the smallest first."""
    samples, options = search.centred, search.options
    given, none = given_lags(samples, options.lags), [0] * len(samples.inputs)
    grid = [(depth, none if dead_times is None else dead_times) for depth in DEPTHS]
    if dead_times is None and not given.keys() >= set(samples.usable):
        found = find_dead_times(samples, search.validation)
        grid += [(depth, found) for depth in DEAD_TIME_DEPTHS if max(found, default=0) > 1]
    choices = [tuple(sorted({*lagged_values(samples, *own, given), *search.constraints.values})) for own in grid]
    degrees: Sequence[int] = DEGREES
    if options.degree or set(search.enhance) == {"random"}:
        degrees = [options.degree or 1]
    # Named terms mean the log's own units, and small offsets cost nothing to keep.
    centred = not search.constraints and offset_of(samples) > SMALL_OFFSET
    structures = [NarxStructure(values, degree, centred) for values in dict.fromkeys(choices) for degree in degrees]

    first = structures[0]
    check_pool(
        len(first.values), search.enhance, first.degree, search.hidden, search.selection_rows, "--degree or --lags"
    )
    rows = np.flatnonzero(~search.validation & ~np.isnan(samples.y).all(axis=1))
    past = rows - samples.origins(rows)
    if np.sum(past >= first.reach) < FEWEST_ROWS:
        raise DataError(f"The records are too short for a lag of {first.reach}; lower --lags, or give longer records")
    most = POOL * options.work**0.5 * (FIXED_LAGS_POOL if len(set(choices)) == 1 else 1)
    return [first] + [
        structure
        for structure in structures[1:]
        if count_terms(len(structure.values), search.enhance, structure.degree) <= most
        and np.sum(past >= structure.reach) >= max(LEAST_ROW_SHARE * np.sum(past >= first.reach), FEWEST_ROWS)
    ]


def _windows(samples: Samples, validation: Bools, rows: float, reach: int) -> Ints:
    """The records; or for a long log, stretches along it that each run through training rows into validation rows."""
    if not is_long(len(samples), rows):
        return samples.records
    cuts = (
        np.flatnonzero(validation[:-1] & ~validation[1:]) + 1
        if validation.any()
        else np.arange(0, len(samples), int(rows) // 3)
    )
    edges = np.union1d(cuts, samples.records)
    pieces = np.column_stack([edges[:-1], edges[1:]])
    pieces = pieces[pieces[:, 1] - samples.origins(pieces[:, 0]) > reach]
    count = int(np.ceil(len(pieces) * rows / len(samples)))
    pieces = pieces[spread_evenly(len(pieces), count)]
    inside = np.concatenate([validation[first:stop] for first, stop in pieces])
    return samples.records if inside.all() or inside.any() != validation.any() else pieces


def _first_choice(search: NarxSearch, structure: NarxStructure) -> Choice | None:
    return None if early_stop() else _choose(search, structure)


def _choose(search: NarxSearch, structure: NarxStructure) -> Choice:
    """Choose terms by their one-step error, and their number by the error in free run."""
    objective = search.objective(structure, TRIAL_ROWS * search.options.work**0.5)
    values, ranges = structure.values, ranges_of(objective.samples)
    table, targets = regression(objective.samples, values, search.validation, search.selection_rows)
    terms = expand(values, search.enhance, structure.degree)
    if search.hidden:
        terms += random_terms(values, table, search.hidden, RANDOM_SCALE, np.random.default_rng(search.options.seed))
    pool = Pool(search.constraints.added_to(terms), values, ranges, table)
    most = int(np.clip(len(table) // ROWS_PER_TERM, FEWEST_TERMS, MOST_TERMS * search.options.work**0.4))
    selections = [search.constraints.select(pool, output, target, most) for output, target in enumerate(targets.T)]
    longest = max(len(selection.terms) for selection in selections)
    models = {n: _model_of(selections, n, objective, ranges) for n in [*(n for n in COUNTS if n < longest), longest]}
    models = {n: model for n, model in models.items() if _can_meet_limit(model, search.options)} or models
    count = min(models, key=lambda count: models[count].rough_score)
    # Noise biases the one-step weights, and more so with more terms, so a larger count is refined too.
    larger = max(n for n in models if n <= 3 * count)
    refined = {n: models[n].refined(CHOOSING_STEPS) for n in dict.fromkeys([count, larger])}
    count = min(refined, key=lambda count: refined[count].score)
    return Choice(structure, terms, selections, count, refined[count])


def _can_meet_limit(model: NarxModel, options: Options) -> bool:
    """Whether it is within --max-links, or there is time to prune it. Fewer terms beat a cut with no refit."""
    network = model.trained.network
    if network.link_count <= (options.max_links or np.inf):
        return True
    return has_time_for(PRUNING_STEPS * step_seconds(network, model.objective))


def _model_of(selections: list[Selection], count: int, objective: Objective, ranges: Floats) -> NarxModel:
    weights = {(k, term): w for k, own in enumerate(selections) for term, w in own.readout(count).items()}
    return NarxModel.of(weights, objective, ranges)


def _improve(search: NarxSearch, choice: Choice) -> tuple[NarxModel, NarxStructure]:
    """Try a choice uncentred, with other counts, and with more terms chosen in free run."""
    if early_stop():
        return choice.model, choice.structure
    if choice.structure.centred and may_uncentre(search.centred, choice.structure.degree):
        plain = _choose(search, replace(choice.structure, centred=False))
        choice = min(plain, choice, key=lambda one: one.model.score)
    objective, longest = choice.model.objective, max(len(selection.terms) for selection in choice.selections)
    counts = {min(max(round(choice.count * factor), 1), longest) for factor in OTHER_COUNTS} - {choice.count}
    others = [
        _model_of(choice.selections, n, objective, ranges_of(objective.samples)).refined(OTHER_COUNT_STEPS)
        for n in sorted(counts)
    ]
    others = [other for other in others if _can_meet_limit(other, search.options)]
    best = min([choice.model, *others], key=lambda model: model.score)

    # The simplest terms are offered first, and the rest in turn.
    terms = sorted(choice.terms, key=lambda term: (len(term.values), sum(lag for _, lag in term.values)))
    batch, failures = max(OFFERED // len(choice.selections), 1), 0
    batches = [terms[first : first + batch] for first in range(0, len(terms), batch)]
    for turn in range(int(np.ceil(GROWTH_TURNS * search.options.work))):
        if failures == min(len(batches), 2) or best.trained.estimated_error < EXACT or early_stop():
            break
        grown = best.grown(batches[turn % len(batches)], search.constraints)
        if grown.score < best.score:
            best, failures = grown, 0
        else:
            failures += 1
    return min(best, best.refined(LAST_STEPS), key=lambda model: model.score), choice.structure
