"""Teaching a committee's lesson to one small net."""

from dataclasses import replace

import numpy as np

from tinysid.fitting.candidate import Candidate
from tinysid.fitting.families.state_space.arena import Arena, View
from tinysid.fitting.families.state_space.committee import Lesson
from tinysid.fitting.families.state_space.entrants import FAULT_COST, Entrant, grafted
from tinysid.fitting.finalize.observer import tuned_filter
from tinysid.fitting.options import Options
from tinysid.fitting.prune import prune_candidate
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.parallel.pool import parallel_map
from tinysid.selection.stability import FRAGILE, RUNS_AWAY, faults, tightened
from tinysid.training.least_squares import least_squares
from tinysid.training.linear_start import started
from tinysid.training.objective import Objective
from tinysid.training.result import Trained
from tinysid.training.samples import Samples
from tinysid.training.state_space import Hidden

STEPS, DECAY, WARMUP = 25, 10.0, 15
WHOLE_PUPIL_COST, WINNER_COST = 1.3, 1.35  # how much better than the pruned pupil each must do in the exam


def taught(arena: Arena, lesson: Lesson, field: list[Entrant], options: Options) -> Candidate | None:
    """The net that does best in the exam, pruned on the lesson, and started on the log. None if the winner wins."""
    shapes = [one for one in field if one.recipe.system and np.isfinite(one.merit) and not one.integrates]
    nets = [one for one in shapes if not one.recipe.linear]
    samples = replace(arena.samples, limits=None) if field[0].recipe.linear else arena.samples
    chosen = list(dict.fromkeys([*nets[:1], *shapes]))[: 4 if options.work >= 1 else 2]
    if not chosen:
        return None
    pupils = [_pupil(samples, one, options) for one in chosen]
    mark, trained = min(parallel_map(_learn, (arena, lesson), pupils, "Teaching one net"), key=lambda pair: pair[0])
    whole = Candidate(trained, lesson.objective, "")
    pupil = prune_candidate(whole, options)
    if not options.max_links:
        pruned_mark, winner = _mark(arena, lesson, pupil.trained.network), field[0]
        # A net on uncentred samples cannot sit this exam.
        bar = 3 * lesson.error if winner.recipe.view.uncentred else _mark(arena, lesson, winner.best_fit.network)
        if not min(pruned_mark, WHOLE_PUPIL_COST * mark) < WINNER_COST * bar:
            return None
        pupil = whole if WHOLE_PUPIL_COST * mark < pruned_mark else pupil
    result, objective = _on_the_log(arena, pupil.trained.network)
    result, as_good = replace(result, stop=trained.stop), result.error <= 1.2 * max(lesson.error, field[0].score)
    if not as_good and not options.max_links:
        return None
    pupil = replace(
        pupil, trained=result, objective=objective, final=True, validation_error=result.error, validation_residuals=None
    )
    # The committee's errors were taken on held-back rows, and stand for those of a net that has kept up with it.
    kept_up = result.error <= 1.05 * lesson.error
    return replace(pupil, validation_error=lesson.error, validation_residuals=lesson.residuals) if kept_up else pupil


def _pupil(samples: Samples, entrant: Entrant, options: Options) -> Network:
    """An entrant's best net, with a little room to grow."""
    recipe = entrant.recipe
    if options.hidden is None and options.family != "linear":
        kinds = recipe.hidden.kinds
        recipe = replace(recipe, hidden=Hidden(kinds + (Kind.TANH,) * max(3 - len(kinds), 1)))
    if options.states is None and recipe.system and recipe.system.states < 4:
        recipe = replace(recipe, system=recipe.system.with_spare_states(1, np.random.default_rng(recipe.seed)))
    return grafted(entrant.best_fit.network, recipe.build(samples))


def _learn(shared: tuple[Arena, Lesson], network: Network) -> tuple[float, Trained]:
    arena, lesson = shared
    trained = least_squares(started(network, lesson.objective, DECAY), lesson.objective, STEPS, tolerance=1e-4)
    return _mark(arena, lesson, trained.network), trained


def _on_the_log(arena: Arena, network: Network) -> tuple[Trained, Objective]:
    objective = arena.objective(View(skip=int(network.delay.max(initial=1)) - 1))
    return started(network, objective), objective


@np.errstate(all="ignore")
def _mark(arena: Arena, lesson: Lesson, network: Network) -> float:
    """A net's error in the exam, in runs begun as a user would begin them, with its faults counted."""
    trained, objective = _on_the_log(arena, network)
    trained, rows = tightened(trained, objective), len(lesson.exam.rows)
    if not np.isfinite(trained.error) or {RUNS_AWAY, FRAGILE} & set(found := faults(trained, objective)):
        return np.inf
    start, places = tuned_filter(trained, objective, quick=True), range(0, rows - 4 * WARMUP, rows // 16)
    runs = [start.restart(trained.network, lesson.exam, 0, at, WARMUP, rows // 6) for at in places]
    return float(np.sqrt(np.nanmean(np.square(np.vstack(runs)), axis=0)).mean()) * (1 + FAULT_COST * len(found))
