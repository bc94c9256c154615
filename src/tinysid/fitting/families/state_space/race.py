"""The race: many recipes briefly, then the leaders and changed copies of them, round after round."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count, cycle

import numpy as np

from tinysid.fitting.families.state_space.arena import Arena
from tinysid.fitting.families.state_space.cores import Ladder
from tinysid.fitting.families.state_space.entrants import Entrant, Heat, Recipe, run_heat
from tinysid.fitting.options import Options
from tinysid.network.kinds import Kind
from tinysid.parallel.pool import parallel_map
from tinysid.training.result import early_stop
from tinysid.training.state_space import Hidden, StateSpace

LINEAR_STEPS, FIRST_STEPS, LATER_STEPS = 6, 20, 25
SIBLINGS = 3
JUDGING_STEPS = 10  # what scoring a fit costs, in steps
LINEAR_SEES_LITTLE = 0.65
GOOD_ENOUGH = 5e-5  # finer than any sensor
TANH, ABS, PRODUCT = (Kind.TANH,), (Kind.ABS,), (Kind.PRODUCT,)
RUNGS, DECAYS = (1, 1, 0, 0, 2, 0, -1, 0, 1), (0.3, 2, 0.05, 0.5, 10)
BLIND_SHAPES = Hidden(ABS, "output"), Hidden(TANH * 2 + PRODUCT), Hidden(ABS + TANH, "output"), Hidden(ABS, "output")


def _shapes(rows: int) -> list[Hidden]:
    few = TANH * (1 + (rows > 1500) + (rows > 5000))
    return [
        Hidden(few + TANH * 2),
        Hidden(few + ABS),
        Hidden(few + TANH, "state"),
        Hidden(TANH * 2, "input"),
        Hidden(few + TANH * 3),
        Hidden(TANH * 2 + PRODUCT),
        Hidden(few + TANH + ABS),
        Hidden(few + TANH * 2),
        Hidden(few + ABS, "state"),
        Hidden(TANH + ABS, "output"),
        Hidden(few + TANH),
    ]


def _run_unless_stopped(arena: Arena, task: tuple[Heat, bool]) -> Entrant | None:
    heat, needed = task
    return run_heat(arena, heat) if needed or not early_stop() else None


class Race:
    """Holds every entrant so far, best first."""

    def __init__(self, arena: Arena, ladders: list[Ladder], options: Options) -> None:
        self.arena, self.ladders, self.options = arena, ladders, options
        self.rng = np.random.default_rng(options.seed)
        self.field: list[Entrant] = []
        self.carried_on: list[Entrant] = []
        self.spent = 0.0
        self.newcomers = self._first_heats()

    @property
    def decided(self) -> bool:
        return bool(self.field) and (self.field[0].score < GOOD_ENOUGH or early_stop() is not None)

    def run(self, heats: Iterable[Heat], work: float, stage: str, fewest: int = 2) -> list[Entrant]:
        """As many of the heats as the work pays for."""
        chosen: list[tuple[float, Heat]] = []
        for heat in heats:
            network = heat.recipe.build(self.arena.samples)
            cost = (heat.steps * self.arena.step_work(network) + JUDGING_STEPS * 1e-3) * len(self.arena.folds)
            if cost > work and len(chosen) >= fewest:
                break
            work, self.spent = work - cost, self.spent + cost
            chosen.append((cost, heat))
        chosen.sort(key=lambda pair: -pair[0])  # the longest first, so that the cores finish together
        empty = not self.field or self.field[0].merit == np.inf  # there must be a best so far, however short the time
        tasks = [(heat, empty and place == len(chosen) - 1) for place, (_, heat) in enumerate(chosen)]
        entrants = [entrant for entrant in parallel_map(_run_unless_stopped, self.arena, tasks, stage) if entrant]
        self.field = sorted(self.field + entrants, key=lambda entrant: entrant.merit)
        return entrants

    def linear_heats(self) -> Iterator[Heat]:
        """Every ladder's own choice first, then other views, orders and decays."""
        seen = set()
        for rung, decay in [(0, 1), (0, 200), (-1, 1), (1, 20), (0, 20), (2, 20), (-2, 1), (1, 1)]:
            for turn in range(2):
                for ladder in self.ladders:
                    recipe = self._recipe(ladder, rung, turn, decay=decay)
                    if (key := (id(recipe.system), recipe.view, decay)) not in seen:
                        seen.add(key)
                        yield Heat(recipe, LINEAR_STEPS)

    def _first_heats(self) -> Iterator[Heat]:
        """Nets of many shapes, orders, decays and views, mostly on the likeliest ladder.

        The cycles have different lengths, so that even the first few heats differ in every way.
        """
        ladders, options = self._promising_ladders(), self.options
        blind = min(ladder.core().trained.error for ladder in ladders) > LINEAR_SEES_LITTLE
        shapes = _shapes(self.arena.rows) if options.hidden is None else [Hidden(TANH * options.hidden)]
        for index, hidden, rung, decay in zip(count(), cycle(shapes), cycle(RUNGS), cycle(DECAYS)):
            ladder = ladders[0] if index % 4 < 3 else ladders[(index // 4 + 1) % len(ladders)]
            from_knee = index % 8 != 6 if ladder.integrates else index % 4 < 2
            if ladder.integrates and index % 2 and options.hidden is None:  # a speed meets friction and drag
                hidden = Hidden(TANH * (2 + index // 2 % 3), "state")
            recipe = self._recipe(ladder, rung - ladder.knee * from_knee, index % 8 in (2, 4, 7), hidden, decay)
            assert recipe.system is not None
            if options.states is None and (index % 7 in (2, 6) or not recipe.system.states):
                recipe = replace(recipe, system=recipe.system.with_spare_states(1, self.rng))
            if blind and index % 2 and options.states != 0 and options.hidden is None and not ladder.integrates:
                recipe = self._blind(recipe, ladder.core().system, index // 2)
            yield Heat(recipe, FIRST_STEPS)

    def _blind(self, recipe: Recipe, like: StateSpace, index: int) -> Recipe:
        """A recipe on random cores, for a plant such as a rectifier, of which a linear model sees nothing."""
        order = self.options.states or 2 + index % 3
        blank = replace(like, states=order, matrix=np.zeros((order + len(like.rates), order + len(like.taps) + 1)))
        hidden = BLIND_SHAPES[index % len(BLIND_SHAPES)]
        return replace(recipe, system=blank, hidden=hidden, fresh_pole=self.rng.uniform(0.7, 0.93), decay=0.05)

    def leaders(self) -> list[Entrant]:
        """The best of each line of descent, so that one family of near copies cannot fill the race."""
        best: dict[int, Entrant] = {}
        for entrant in self.field:
            best.setdefault(entrant.recipe.line, entrant)
        return list(best.values())

    def later_heats(self, width: int) -> Iterator[Heat]:
        """The first `width` nets carry on, or are changed once they have converged. Newcomers use the work left."""
        nets = [one for one in self.leaders() if one.recipe.hidden.kinds and np.isfinite(one.score)][:width]
        moving = [one for one in nets if not one.converged and one not in self.carried_on]
        for rank, leader in enumerate(nets):
            if rank == 1 or len(nets) == 1:
                yield from self._siblings(nets[0])
            if leader in moving:
                self.carried_on.append(leader)
                yield Heat(leader.recipe, LATER_STEPS, leader.fits)
            if rank < width / 2 or leader not in moving:
                yield Heat(self._changed(leader), LATER_STEPS, leader.fits)
        for leader in cycle(nets[:2]):
            if leader.merit < 1.1 * self.field[0].merit:
                yield Heat(self._changed(leader), LATER_STEPS, leader.fits)
            if width > 2 or leader.merit > self.field[0].merit:
                yield next(self.newcomers)

    def _siblings(self, leader: Entrant) -> Iterator[Heat]:
        """A recipe that fits well but not safely, from other starts. The median of such nets is safer than any."""
        if len(self.arena.folds) > 1 and leader.overfits and leader.merit < 1.15 * self.field[0].merit:
            for line in self.rng.integers(2**31, size=SIBLINGS).tolist():
                yield Heat(replace(leader.recipe, seed=line, line=line), FIRST_STEPS + LATER_STEPS)

    def _recipe(self, ladder: Ladder, rung: int, turn: int, hidden: Hidden | None = None, decay: float = 1.0) -> Recipe:
        line = int(self.rng.integers(2**31))
        views = ladder.views[:: -1 if turn else 1]
        return Recipe(views, ladder.core(rung).system, hidden or Hidden(), decay, seed=line, line=line)

    def _promising_ladders(self) -> list[Ladder]:
        def merit(ladder: Ladder) -> float:
            systems = [core.system for core in ladder.cores]
            return min((one.merit for one in self.field if one.recipe.system in systems), default=0.0)

        ranked = sorted(self.ladders, key=merit)
        close = [ladder for ladder in ranked if merit(ladder) <= 1.6 * merit(ranked[0])]
        # An integrator sums what a linear model misses, so judge it instead by whether the others strain to mimic one.
        # Many outputs that all wander are more often a drift that they share.
        strains = self.ladders[0].remembers(self.arena, 1 / 6)
        summing = [ladder for ladder in ranked if 0 < np.count_nonzero(ladder.core().system.rates) <= 2 and strains]
        return list(dict.fromkeys(summing[:1] + close))

    def _changed(self, leader: Entrant) -> Recipe:
        """More units, another state, another decay or the other view. A net that overfits is more often reined in."""
        recipe, rng, options = leader.recipe, self.rng, self.options
        system = recipe.system
        assert system is not None
        overfits = leader.overfits
        odds = {
            "units": (1 if overfits else 4) * (options.hidden is None),
            "state": (0.5 if overfits else 1.5) * (options.states is None),
            "looser": 1.0 if overfits else 1.5,
            "tighter": 2.0 if overfits else 0.3,
            "view": len(recipe.views) - 1.0,
        }
        change = rng.choice(list(odds), p=np.array(list(odds.values())) / sum(odds.values()))
        recipe = replace(recipe, seed=int(rng.integers(2**31)))
        if change == "units":
            place = recipe.hidden.place if rng.random() < 0.5 else "all"
            added = (TANH * 2, TANH * 2, TANH, TANH + ABS, PRODUCT)[rng.integers(5)]
            return replace(recipe, hidden=Hidden(recipe.hidden.kinds + added, place))
        if change == "state":
            return replace(recipe, system=system.with_spare_states(1, rng))
        if change == "view":
            return replace(recipe, views=recipe.views[::-1])
        return replace(recipe, decay=recipe.decay * (15 if change == "tighter" else 1 / 15))
