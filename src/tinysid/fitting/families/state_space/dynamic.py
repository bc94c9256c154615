"""The search for a dynamic model, from the budget to the winner."""

from dataclasses import replace

import numpy as np

from tinysid.errors import DataError, OptionError
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.families.narx.search import search_narx
from tinysid.fitting.families.state_space.arena import Arena, View
from tinysid.fitting.families.state_space.cores import find_ladders
from tinysid.fitting.families.state_space.entrants import Entrant, Heat, Recipe
from tinysid.fitting.families.state_space.podium import Result, crown
from tinysid.fitting.families.state_space.race import Race
from tinysid.fitting.finalize.diagnostics import unstable_pole
from tinysid.fitting.options import Options
from tinysid.fitting.prepare.limits import with_limits
from tinysid.selection.folds import validation_rows
from tinysid.training.samples import Samples

WINDOW_ROWS = 7000
SERIES_HORIZON = 10  # with no input, a free run over the whole log says nothing
MOST_WEIGHTS = 4000
STANDSTILL = 0.995


def fit_dynamic(samples: Samples, options: Options, *, distil: bool = False) -> Candidate:
    states, hidden = options.states or 3, options.hidden or 3
    reads, writes = states + len(samples.usable) + 1, states + len(samples.outputs)
    if (weights := reads * writes + hidden * (reads + writes)) > MOST_WEIGHTS:
        raise OptionError(
            f"This net would have {weights:,} weights, and least squares takes at most {MOST_WEIGHTS:,}; "
            "lower --hidden or --states, or use fewer signals"
        )
    result = run_race(samples, options)
    _refuse_unstable(result, samples, options)
    return crown(result, options, distil=distil)


def _refuse_unstable(result: Result, samples: Samples, options: Options) -> None:
    if not options.horizon and result.field[0].score > 0.3 and len(samples.usable) and (pole := unstable_pole(samples)):
        raise DataError(
            f"The plant looks unstable by itself: it grows by {pole - 1:.2%} a step, so no model can run free over "
            "the log. Fit it on short runs, for instance with --horizon 20, and score it with --horizon too."
        )


def budget(samples: Samples, options: Options) -> float:
    """Work for the race. It grows more slowly than the log, and is less when there is less to choose."""
    rows = np.clip(np.count_nonzero(~np.isnan(samples.y).all(axis=1)), 800, 100_000)
    work = 5 * (rows / 1000) ** 0.56 * min(len(samples.outputs) ** 0.3, 1.4) * options.work
    return float(work * (0.12 if options.hidden is not None and options.states is not None else 1))


def run_race(samples: Samples, options: Options) -> Result:
    work, samples = budget(samples, options), with_limits(samples)
    horizon = options.horizon or (None if len(samples.usable) else SERIES_HORIZON)
    rows = WINDOW_ROWS * options.work**0.25
    arena, whole = Arena.of(samples, rows, horizon), Arena.of(samples, horizon=horizon)
    last = 0.3 * work * (arena.rows < whole.rows)
    ladders = find_ladders(Arena.of(samples, rows / min(len(samples.outputs), 3), horizon), options)
    arena, whole = (replace(one, span=ladders[0].span) for one in (arena, whole))
    race = Race(arena, ladders, options)
    linear_only = options.family == "linear" or options.hidden == 0
    race.run(race.linear_heats(), work * (0.5 if linear_only else 0.1), "Validating linear models", len(race.ladders))
    linear = race.field[0]
    if options.family == "auto" and options.states is None and options.hidden is None and not race.decided:
        race.run(_narx_heats(race), work, "Validating NARX")
    if not linear_only and (options.hidden or options.family == "recurrent"):
        race.field = [replace(one, merit=np.inf) for one in race.field]
    if not linear_only:
        _race_nets(race, work - last)
    result = Result(arena, race.leaders(), arena, linear, len(race.field))
    if last and not race.decided:
        finalists = _on_whole_log(race, whole, last)
        result = replace(result, arena=whole, field=finalists) if np.isfinite(finalists[0].score) else result
    return result


def _race_nets(race: Race, work: float) -> None:
    """Rounds until the work is spent, or two in a row bring nothing."""
    passes = 6400 * work / race.arena.rows / len(race.arena.folds)  # more rounds, where there is work for more heats
    rounds = 1 + int(np.clip(np.log2(passes), 1 if race.options.work < 1 else 2, 7))
    merits, width = [race.field[0].merit], 0
    for done in range(rounds):
        if (race.decided and merits[-1] < np.inf) or (done > 2 and merits[-1] > STANDSTILL * merits[-3]):
            break
        heats = race.later_heats(max(2, int(width * 0.55**done))) if done else race.newcomers
        share = (work - race.spent) * (1 / (rounds - done) if done else max(0.3, 1.4 / rounds))
        entered = race.run(heats, share, f"Racing, round {done + 1} of {rounds}")
        width = width or len(entered)
        merits.append(race.field[0].merit)


def _on_whole_log(race: Race, whole: Arena, work: float) -> list[Entrant]:
    leaders = [one for one in race.leaders() if one.merit <= 1.3 * race.field[0].merit][:2]
    final, heats = Race(whole, race.ladders, race.options), []
    for leader in leaders:
        steps = int(np.clip(work / 2 / whole.step_work(leader.fits[0].network), 3, 200))
        heats.append(Heat(leader.recipe, steps, leader.fits, moved=True))
    final.run(heats, work, "Training on the whole log")
    return final.field


def _narx_heats(race: Race) -> list[Heat]:
    samples, system = race.arena.samples, race.field[0].recipe.system
    assert system is not None
    delays = [
        min((lag for unit, lag in system.taps if unit == index), default=0) for index in range(len(samples.inputs))
    ]
    try:
        found = search_narx(
            samples, validation_rows(samples), race.options, delays if max(delays, default=0) > 3 else None
        )
    except (DataError, OptionError):  # too many signals, or records too short, for this one family
        return []
    network = found.trained.network
    view = View(
        skip=int(network.delay.max(initial=0)), uncentred=not found.objective.samples.output_scaling.offset.any()
    )
    handicap = 1 + 4 / np.sqrt(len(samples))  # its terms were chosen with a look at rows that are held back here
    return [Heat(Recipe((view,), network=network, label=found.description, decay=0.05, handicap=handicap), 8)]
