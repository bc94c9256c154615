"""Many nets that the log cannot tell apart, taught to one.

On a short or disturbed log the winner of a race is partly lucky, and the median of all the plausible nets does better.
That median is run on the log's inputs and on variations of them, and one small net is trained on what it answers.
"""

from dataclasses import dataclass, replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.filter_tuning import tuned_filter
from tinysid.fitting.options import Options
from tinysid.fitting.search.arena import Arena, View
from tinysid.fitting.search.entrants import FAULT_COST, Entrant, Recipe, grafted, overall_error
from tinysid.fitting.search.judging import WARMUP
from tinysid.fitting.thinning import thin
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.network.running import free_run, settle
from tinysid.parallel import spread
from tinysid.scoring.correlation import correlation_time
from tinysid.scoring.stability import RUNS_AWAY, faults, tightened
from tinysid.training.least_squares import least_squares
from tinysid.training.linear_start import started
from tinysid.training.objective import Objective
from tinysid.training.result import Trained
from tinysid.training.samples import Samples
from tinysid.training.state_space import Hidden

MOST_LINES, MOST_LINEAR, FEWEST_MEMBERS = 6, 3, 3
LESSON_ROWS, LESSON_CELLS = 1500, 3500
STEPS, PUPIL_DECAY = 25, 10.0
RESORTS = (1.0, 1.3, 1.35)  # what the pruned pupil, the whole pupil and the winner must make up for


def plausible(arena: Arena, field: list[Entrant]) -> list[Entrant]:
    """The entrants whose held-back error is within chance of the winner's; none if a committee would not help."""
    if arena.horizon or Kind.INTEGRATOR in field[0].fits[0].network.kinds or field[0].score < 1e-3:
        return []
    errors = [column[~np.isnan(column)] for column in field[0].residuals(arena).T]
    independent = np.mean([len(own) / correlation_time(own) for own in errors if len(own) > 3] or [1])
    limit = field[0].merit * min(1 + 3.5 / np.sqrt(independent), 2)
    lines = [one for one in field if one.merit <= limit and Kind.INTEGRATOR not in one.fits[0].network.kinds]
    spare = [one for one in lines if one.recipe.linear][MOST_LINEAR:]  # they are much alike, and would outvote the rest
    lines = [one for one in lines if one not in spare]
    return lines[:MOST_LINES] if len(lines) * len(arena.folds) >= FEWEST_MEMBERS else []


@dataclass(frozen=True, eq=False)
class Lesson:
    """The committee's answers to one long run of inputs, and in `exam` to another.

    The first carry white noise, half as large as the members' `misfit` on the log. That tells training and pruning how
    closely the answers deserve to be followed.
    """

    objective: Objective
    exam: Objective
    residuals: Floats  # the committee's errors on the log, each row from the members that did not train on it
    error: float
    misfit: float
    members: int


def lesson_of(arena: Arena, lines: list[Entrant], options: Options) -> Lesson:
    samples, rng, work = arena.samples, np.random.default_rng(options.seed), options.work
    runs = _variations(arena, rng, work)
    answers = np.concatenate(spread(_answers, (arena, runs), lines))
    votes = np.array([(lines[0].merit / line.merit) ** 3 for line in lines])
    residuals = _middle(np.array([line.residuals(arena) for line in lines]), votes)
    errors = np.sqrt(np.ma.masked_invalid(residuals**2).mean(axis=0).filled(1.0))
    # A held-back error can come from one regime that the other rows never visit.
    trained = np.average([np.mean([fit.error for fit in line.fits]) for line in lines], weights=votes)
    misfit = min(errors.mean(), max(1.2 * trained, 1.5 * np.ma.median(np.ma.masked_invalid(np.abs(residuals)))))
    y, asked = np.split(_middle(answers, np.repeat(votes, len(arena.folds))), [len(runs[0])])
    noise = errors * misfit / (errors.mean() + 1e-12)
    y, asked = y + noise / 2 * rng.normal(size=y.shape), asked + noise * rng.normal(size=asked.shape)
    # Neighbouring answers say much the same, and each one costs time.
    y[rng.random(y.shape) > LESSON_CELLS * (2 + y.shape[1]) / 3 * work**0.4 / y.size] = np.nan
    taught, exam = (
        replace(samples, u=u, y=own, records=np.array([[0, len(u)]])) for u, own in zip(runs, (y, asked), strict=True)
    )
    importance = np.sqrt(errors.mean() / (errors + 1e-12)).clip(0.3, 5)
    # The noise is white, so single rows can be held back, and the pupil still sees every regime.
    objective = Objective(taught, np.arange(len(y)) % 4 == 3, importance=importance)
    return Lesson(objective, Objective(exam), residuals, float(errors.mean()), float(misfit), len(answers))


def _middle(answers: Floats, votes: Floats) -> Floats:
    """The mean of the middle half of the votes, along the first axis: as safe as the median, and smoother."""
    order = answers.argsort(axis=0)
    shares = votes[order] / votes.sum()
    upto = shares.cumsum(axis=0)
    counted = 2 * (upto.clip(0.25, 0.75) - (upto - shares).clip(0.25, 0.75))
    return (np.take_along_axis(answers, order, axis=0) * counted).sum(axis=0)


def _variations(arena: Arena, rng: np.random.Generator, work: float) -> list[Floats]:
    """The log's inputs as they are, reversed, with their parts shuffled, faster and slower; and shuffled anew.

    The first is one run, since a pupil with a free start for each would lean on slow modes.
    """
    u = np.vstack([arena.samples.u[first:stop] for first, stop in arena.stretches])
    longest = max(LESSON_ROWS, int(12 * max(correlation_time(column[:50_000]) for column in arena.samples.y.T)))
    longest = min(longest, 4 * LESSON_ROWS)
    rows = int(min(longest, max(len(u), 600)) * min(work, 1) ** 0.4)

    def somewhere(count: int) -> Floats:
        return u[(rng.integers(len(u)) + np.arange(count)) % len(u)]

    def shuffled(most_gain: float, shift: float) -> Floats:
        parts = [somewhere(rows // 8) * rng.uniform(0.7, most_gain) for _ in range(8)]
        return np.vstack([part + rng.normal(0, shift, u.shape[1]) for part in parts])

    paced = somewhere(rows // 2).repeat(2, axis=0)[: rows // 2], somewhere(rows)[::2]
    lesson = (
        u[: 2 * longest],
        somewhere(rows)[::-1],
        shuffled(1.2, 0.15),
        *paced,
        shuffled(1.6, 0.35),
        shuffled(1.4, 0.25),
    )
    return [np.vstack(lesson), np.vstack([shuffled(1.1, 0.1), 1.15 * somewhere(rows), shuffled(1.3, 0.25)])]


def _answers(shared: tuple[Arena, list[Floats]], line: Entrant) -> Floats:
    """What each of an entrant's nets makes of the runs, started as a model is."""
    arena, runs = shared
    answers = []
    for fold, fit in zip(arena.folds, line.fits, strict=True):
        objective = arena.objective(line.recipe.view, fold)
        fit, own, usual = tightened(fit, objective), objective.samples, arena.samples
        start = tuned_filter(fit, objective, quick=True)
        inputs = [own.input_scaling.apply(usual.input_scaling.undo(run)) for run in runs]
        outputs = [free_run(fit.network, u, settle(fit.network, start.state, u[0], start.steps)) for u in inputs]
        answers.append(usual.output_scaling.apply(own.output_scaling.undo(np.vstack(outputs))))
    return np.nan_to_num(answers).clip(-50, 50)


def taught(arena: Arena, lesson: Lesson, field: list[Entrant], options: Options) -> Candidate | None:
    """The net that follows the lesson best, pruned on it, and started on the log. None if the winner does better."""
    shapes = [
        one for one in field if one.recipe.system and np.isfinite(one.merit) and not one.recipe.system.rates.any()
    ]
    nets = [one for one in shapes if not one.recipe.linear]
    samples = replace(arena.samples, limits=None) if field[0].recipe.linear else arena.samples
    chosen = list(dict.fromkeys([*nets[:1], *shapes]))[: 4 if options.work >= 1 else 2]
    pupils = [_pupil(samples, one, options) for one in chosen]
    if not pupils:
        return None
    mark, trained = min(spread(_learn, (arena, lesson), pupils, "Teaching one net"), key=lambda pair: pair[0])
    pupil = Candidate(trained, lesson.objective, "")
    pruned = thin(pupil, options)
    if not options.max_links:
        marks = [_mark(arena, lesson, pruned.trained.network), mark]
        if not field[0].recipe.view.uncentred:
            marks.append(_mark(arena, lesson, min(field[0].fits, key=overall_error).network))
        best = int(np.argmin(np.multiply(marks, RESORTS[: len(marks)])))
        if best == 2 or not marks[best] < (np.inf if len(marks) > 2 else 3 * lesson.error):
            return None
        pruned = (pruned, pupil)[best]
    result, objective = _on_the_log(arena, pruned.trained.network)
    return replace(pruned, trained=replace(result, stop=trained.stop), objective=objective, final=True)


def _on_the_log(arena: Arena, network: Network) -> tuple[Trained, Objective]:
    objective = arena.objective(View(skip=int(network.delay.max(initial=1)) - 1))
    return started(network, objective), objective


@np.errstate(all="ignore")
def _mark(arena: Arena, lesson: Lesson, network: Network) -> float:
    """The error to expect of a net: the committee's own, with how far it strays in the exam from a user's starts."""
    trained, objective = _on_the_log(arena, network)
    trained, rows = tightened(trained, objective), len(lesson.exam.rows)
    if not np.isfinite(trained.error) or RUNS_AWAY in (found := faults(trained, objective)):
        return np.inf
    start, places = tuned_filter(trained, objective, quick=True), range(0, rows - 2 * WARMUP, rows // 16)
    runs = [start.restart(trained.network, lesson.exam, 0, at, WARMUP // 2, rows // 6) for at in places]
    return float(np.sqrt(np.nanmean(np.square(np.vstack(runs)), axis=0)).mean()) * (1 + FAULT_COST * len(found))


def _pupil(samples: Samples, entrant: Entrant, options: Options) -> Network:
    """An entrant's best net, with a little room to grow."""
    recipe: Recipe = entrant.recipe
    assert recipe.system is not None
    if options.hidden is None and options.family != "linear":
        recipe = replace(
            recipe, hidden=Hidden(recipe.hidden.kinds + (Kind.TANH,) * max(3 - len(recipe.hidden.kinds), 1))
        )
    if options.states is None and recipe.system and recipe.system.states < 4:
        recipe = replace(recipe, system=recipe.system.with_spare_states(1, np.random.default_rng(recipe.seed)))
    return grafted(min(entrant.fits, key=overall_error).network, recipe.build(samples))


def _learn(shared: tuple[Arena, Lesson], network: Network) -> tuple[float, Trained]:
    arena, lesson = shared
    trained = least_squares(started(network, lesson.objective, PUPIL_DECAY), lesson.objective, STEPS, tolerance=1e-4)
    return _mark(arena, lesson, trained.network), trained
