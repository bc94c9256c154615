"""Many nets that the log cannot tell apart, and what they answer together.

On a short or disturbed log the winner of a race is partly lucky, and the median of all the plausible nets does better.
That median is run on the log's inputs and on variations of them, to make a lesson for one small net.
"""

from dataclasses import dataclass, replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.fitting.families.state_space.arena import Arena
from tinysid.fitting.families.state_space.entrants import Entrant
from tinysid.fitting.finalize.observer import tuned_filter
from tinysid.fitting.options import Options
from tinysid.network.running import free_run, settle
from tinysid.parallel.pool import parallel_map
from tinysid.selection.correlation import correlation_time
from tinysid.selection.stability import tightened
from tinysid.training.objective import Objective

MOST_LINES, MOST_LINEAR, FEWEST_MEMBERS = 6, 3, 3
LESSON_ROWS, LESSON_CELLS = 1500, 3500
MOST_DOUBT = 8  # the answers that members least agree on are taught this many times more rarely


def plausible(arena: Arena, field: list[Entrant]) -> list[Entrant]:
    """The entrants whose held-back error is within chance of the winner's; none if a committee would not help."""
    if arena.horizon or field[0].integrates or field[0].score < 1e-3:
        return []
    errors = [column[~np.isnan(column)] for column in field[0].residuals(arena).T]
    independent = np.mean([len(own) / correlation_time(own) for own in errors if len(own) > 3] or [1])
    limit = field[0].merit * min(1 + 3.5 / np.sqrt(independent), 2)
    lines = [one for one in field if one.merit <= limit and not one.integrates]
    spare = [one for one in lines if one.recipe.linear][MOST_LINEAR:]  # they are much alike, and would outvote the rest
    lines = [one for one in lines if one not in spare]
    return lines[:MOST_LINES] if len(lines) * len(arena.folds) >= FEWEST_MEMBERS else []


@dataclass(frozen=True, eq=False)
class Lesson:
    """The committee's answers to one long run of inputs, and in `exam` to another.

    The exam is as noisy as the log. The lesson is half as noisy, which tells training and pruning how closely the
    answers deserve to be followed.
    """

    objective: Objective
    exam: Objective
    residuals: Floats  # the committee's errors on the log, each row from the members that did not train on it
    error: float
    members: int


def lesson_of(arena: Arena, lines: list[Entrant], options: Options) -> Lesson:
    rng, votes = np.random.default_rng(options.seed), np.array([(lines[0].merit / one.merit) ** 3 for one in lines])
    residuals = _middle(np.array([line.residuals(arena) for line in lines]), votes)
    errors = np.sqrt(np.ma.masked_invalid(residuals**2).mean(axis=0).filled(1.0)) + 1e-12
    # A held-back error can come from one regime that the other rows never visit, and is then no measure of noise.
    trained = np.average([line.training_error for line in lines], weights=votes)
    usual = max(1.2 * trained, 1.5 * np.ma.median(np.ma.masked_invalid(np.abs(residuals))))
    noise = errors * min(usual / errors.mean(), 1)

    runs, votes = _variations(arena, rng, options.work), np.repeat(votes, len(arena.folds))
    answers = np.concatenate(parallel_map(_answers, (arena, runs), lines))
    middle, rows = _middle(answers, votes), len(runs[0])
    blur = noise * rng.normal(size=middle.shape)
    y, asked = middle[:rows] + blur[:rows] / 2, middle[rows:] + blur[rows:]
    # Each answer costs time, so only some are taught: mostly those on which the members agree.
    sure = 1 / np.minimum(1 + (2 * _middle(np.abs(answers - middle), votes)[:rows] / noise) ** 2, MOST_DOUBT)
    wanted = LESSON_CELLS * (2 + len(noise)) / 3 * options.work**0.4
    y[rng.random(y.shape) > sure * min(wanted / sure.sum(), 1)] = np.nan

    taught, exam = (
        replace(arena.samples, u=u, y=own, records=np.array([[0, len(u)]]))
        for u, own in zip(runs, (y, asked), strict=True)
    )
    # The noise is white, so single rows can be held back, and the pupil still sees every regime.
    objective = Objective(taught, np.arange(rows) % 4 == 3, importance=np.sqrt(errors.mean() / errors).clip(0.3, 5))
    return Lesson(objective, Objective(exam), residuals, float(errors.mean()), len(answers))


def _middle(answers: Floats, votes: Floats) -> Floats:
    """The mean of the middle half of the votes, along the first axis: as safe as the median, and smoother."""
    order = answers.argsort(axis=0)
    shares = votes[order] / votes.sum()
    upto = shares.cumsum(axis=0)
    counted = 2 * (upto.clip(0.25, 0.75) - (upto - shares).clip(0.25, 0.75))
    return (np.take_along_axis(answers, order, axis=0) * counted).sum(axis=0)


def _variations(arena: Arena, rng: np.random.Generator, work: float) -> list[Floats]:
    """Inputs for the lesson and the exam: the log's own, reversed, faster, slower, shuffled, amplified and shifted.

    Each is one run, since a pupil with many free starts would lean on slow modes.
    """
    u = np.vstack([arena.samples.u[first:stop] for first, stop in arena.stretches])
    memory = max(correlation_time(column[:50_000]) for column in arena.samples.y.T)
    longest = int(np.clip(12 * memory, LESSON_ROWS, 4 * LESSON_ROWS))
    rows = int(min(longest, max(len(u), 600)) * min(work, 1) ** 0.4)

    def somewhere(count: int) -> Floats:
        return u[(rng.integers(len(u)) + np.arange(count)) % len(u)]

    def shuffled(most_gain: float, shift: float) -> Floats:
        parts = [somewhere(rows // 8) * rng.uniform(0.7, most_gain) for _ in range(8)]
        return np.vstack([part + rng.normal(0, shift, u.shape[1]) for part in parts])

    paced = somewhere(rows)[::-1], somewhere(rows)[::2], somewhere(rows // 4).repeat(2, axis=0)
    lesson = u[: 2 * longest], *paced, shuffled(1.2, 0.15), shuffled(1.6, 0.35), shuffled(1.4, 0.25)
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
