"""The search for a dynamic model, from the budget to the winner."""

from dataclasses import replace

import numpy as np

from tinysid.fitting.candidate import Candidate
from tinysid.fitting.narx import search_narx
from tinysid.fitting.options import Options
from tinysid.fitting.search.arena import Arena, View
from tinysid.fitting.search.cores import find_ladders
from tinysid.fitting.search.entrants import Entrant, Heat, Recipe
from tinysid.fitting.search.podium import crown
from tinysid.fitting.search.race import Race
from tinysid.scoring.splits import held_back
from tinysid.training.samples import Samples

WINDOW_ROWS = 7000
NARX_HANDICAP = 1.05  # its terms were chosen with a look at rows that are held back here
SERIES_HORIZON = 10


def fit_dynamic(samples: Samples, options: Options) -> Candidate:
    return crown(*run_race(samples, options), options)


def budget(samples: Samples, options: Options) -> float:
    """Work for the race. It grows more slowly than the log, and is less when there is less to choose."""
    rows = np.clip(np.count_nonzero(~np.isnan(samples.y).all(axis=1)), 600, 100_000)
    work = 6 * (rows / 1000) ** 0.66 * min(len(samples.outputs) ** 0.35, 1.6) * options.work
    return float(work * (0.16 if options.hidden is not None and options.states is not None else 1))


def run_race(samples: Samples, options: Options) -> tuple[Arena, list[Entrant], Entrant | None]:
    """The arena that the last round ran in, its entrants in order, and the best linear one."""
    work = budget(samples, options)
    horizon = options.horizon or (None if len(samples.usable) else SERIES_HORIZON)
    arena, whole = Arena.of(samples, WINDOW_ROWS * options.work**0.25, horizon), Arena.of(samples, horizon=horizon)
    last = 0.3 * work * (arena.rows < whole.rows)
    race = Race(arena, find_ladders(arena, options), options)
    linear_only = options.family == "linear" or options.hidden == 0
    race.run(race.linear_heats(), work * (0.5 if linear_only else 0.12), "Validating linear models", len(race.ladders))
    linear = race.field[0]
    if options.family == "auto" and options.states is None and options.hidden is None and not race.decided:
        race.run([_narx_heat(race)], work, "Validating NARX")
    if not linear_only:
        if options.hidden or options.family == "recurrent":
            race.field = [replace(one, merit=np.inf) for one in race.field]
        rounds = int(np.clip(np.log2(work / arena.rows / len(arena.folds) * 4000), 2, 7))
        width = 0
        for done in range(rounds + 1):
            if race.decided and (done or race.field[0].merit < np.inf):
                break
            share = (work - last - race.spent) * (0.4 if not done else 1 / (rounds + 1 - done))
            heats = race.later_heats(max(2, int(width * 0.55**done))) if done else race.newcomers
            entered = race.run(heats, share, f"Racing, round {done + 1} of {rounds + 1}")
            width = width if done else len(entered)
    if not last or race.decided:
        return arena, race.leaders(), linear
    leaders = [one for one in race.leaders() if one.merit < 1.3 * race.field[0].merit][:2]
    final, heats = Race(whole, race.ladders, options), []
    for leader in leaders or race.field[:1]:
        steps = int(np.clip(last / 2 / whole.step_work(leader.fits[0].network), 3, 200))
        heats.append(Heat(leader.recipe, steps, leader.fits, moved=True))
    final.run(heats, last, "Training on the whole log")
    return (whole, final.field, linear) if np.isfinite(final.field[0].score) else (arena, race.leaders(), linear)


def _narx_heat(race: Race) -> Heat:
    samples, system = race.arena.samples, race.field[0].recipe.system
    assert system is not None
    delays = [
        min((delay for unit, delay in system.taps if unit == index), default=0) for index in range(len(samples.inputs))
    ]
    found = search_narx(samples, held_back(samples), race.options, delays if max(delays, default=0) > 3 else None)
    network = found.trained.network
    view = View(
        skip=int(network.delay.max(initial=0)),
        uncentred=found.objective.samples is not samples and not found.objective.samples.output_scaling.offset.any(),
    )
    return Heat(Recipe((view,), network=network, label=found.description, decay=0.05, handicap=NARX_HANDICAP), 8)
