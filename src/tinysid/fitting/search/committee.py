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
from tinysid.fitting.search.entrants import Entrant, Recipe, grafted, overall_error
from tinysid.fitting.thinning import thin
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.network.running import free_run, settle
from tinysid.parallel import spread
from tinysid.scoring.correlation import correlation_time
from tinysid.scoring.stability import faults, tightened
from tinysid.training.least_squares import least_squares
from tinysid.training.linear_start import started
from tinysid.training.objective import Objective
from tinysid.training.result import Trained
from tinysid.training.state_space import Hidden

MOST_LINES, MOST_LINEAR, FEWEST_MEMBERS = 10, 3, 3
LESSON_ROWS = 1500
STEPS = 25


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
    """The committee's answers, with white noise half as large as its own held-back error.

    The noise tells training and pruning how closely the answers deserve to be followed.
    """

    objective: Objective
    residuals: Floats  # the committee's errors on the log, each row from the members that did not train on it
    error: float
    members: int


def lesson_of(arena: Arena, lines: list[Entrant], seed: int) -> Lesson:
    samples, rng = arena.samples, np.random.default_rng(seed)
    runs = _variations(arena, rng)
    answers = np.concatenate(spread(_answers, (arena, runs), lines))
    votes = np.array([(lines[0].merit / line.merit) ** 3 for line in lines])
    residuals = _middle(np.array([line.residuals(arena) for line in lines]), votes)
    noise = np.sqrt(np.ma.masked_invalid(residuals**2).mean(axis=0).filled(1.0))
    y = _middle(answers, np.repeat(votes, len(arena.folds))) + noise / 2 * rng.normal(size=answers.shape[1:])
    stops = np.cumsum([len(run) for run in runs])
    taught = replace(samples, u=np.vstack(runs), y=y, records=np.column_stack([np.append(0, stops[:-1]), stops]))
    importance = np.sqrt(noise.mean() / (noise + 1e-12)).clip(0.3, 5)
    # The noise is white, so single rows can be held back, and the pupil still sees every regime.
    return Lesson(
        Objective(taught, np.arange(len(y)) % 4 == 3, importance=importance),
        residuals,
        float(noise.mean()),
        len(answers),
    )


def _middle(answers: Floats, votes: Floats) -> Floats:
    """The mean of the middle half of the votes, along the first axis: as safe as the median, and smoother."""
    order = answers.argsort(axis=0)
    shares = votes[order] / votes.sum()
    upto = shares.cumsum(axis=0)
    counted = 2 * (upto.clip(0.25, 0.75) - (upto - shares).clip(0.25, 0.75))
    return (np.take_along_axis(answers, order, axis=0) * counted).sum(axis=0)


def _variations(arena: Arena, rng: np.random.Generator) -> list[Floats]:
    """The log's inputs as they are, reversed, twice as fast, and with their parts shuffled, amplified and shifted."""
    u = np.vstack([arena.samples.u[first:stop] for first, stop in arena.stretches])
    longest = max(LESSON_ROWS, int(12 * max(correlation_time(column[:50_000]) for column in arena.samples.y.T)))
    longest = min(longest, 4 * LESSON_ROWS)
    later, last = (np.resize(np.roll(u, -len(u) * part // 3, axis=0), (longest, u.shape[1])) for part in (1, 2))
    parts = np.array_split(last, int(np.clip(8 * longest / len(u), 8, 24)))
    mixed = [
        rng.uniform(0.7, 1.2) * parts[index] + rng.normal(0, 0.15, u.shape[1]) for index in rng.permutation(len(parts))
    ]
    faster = np.resize(u, (2 * longest, u.shape[1]))[::2]
    rows = min(longest, max(len(u), 600))
    return [u[: 3 * longest], *(np.ascontiguousarray(run[:rows]) for run in (later[::-1], np.vstack(mixed), faster))]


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
    """The net that follows the lesson best, pruned on it, and started on the log. None if none follows it well."""
    shapes = [
        one for one in field if one.recipe.system and np.isfinite(one.merit) and not one.recipe.system.rates.any()
    ]
    nets = [one for one in shapes if not one.recipe.linear]
    pupils = [_pupil(arena, one, options) for one in dict.fromkeys([*nets[:1], *shapes])][: 2 + 2 * (options.work > 1)]
    if not pupils:
        return None
    trained = min(spread(_learn, lesson.objective, pupils, "Teaching one net"), key=lambda one: one.score)
    pruned = thin(Candidate(trained, lesson.objective, ""), options)
    objective = arena.objective(View(skip=int(pruned.trained.network.delay.max(initial=1)) - 1))
    result = started(pruned.trained.network, objective)
    if not options.max_links and (
        result.error > 1.2 * max(lesson.error, field[0].score)
        or "runs away on other inputs" in faults(result, objective)
    ):
        return None
    return replace(pruned, trained=replace(result, stop=trained.stop), objective=objective, final=True)


def _pupil(arena: Arena, entrant: Entrant, options: Options) -> Network:
    """An entrant's best net, with a little room to grow."""
    recipe: Recipe = entrant.recipe
    assert recipe.system is not None
    if options.hidden is None and options.family != "linear":
        recipe = replace(
            recipe, hidden=Hidden(recipe.hidden.kinds + (Kind.TANH,) * max(3 - len(recipe.hidden.kinds), 1))
        )
    if options.states is None and recipe.system and recipe.system.states < 4:
        recipe = replace(recipe, system=recipe.system.with_spare_states(1, np.random.default_rng(recipe.seed)))
    return grafted(min(entrant.fits, key=overall_error).network, recipe.build(arena.samples))


def _learn(objective: Objective, network: Network) -> Trained:
    return least_squares(started(network, objective), objective, STEPS, tolerance=1e-4)
