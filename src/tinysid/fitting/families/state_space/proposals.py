"""Which structures the search tries: linear ones, nets built on those, and changed copies of the leaders."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, cycle

import numpy as np

from tinysid.fitting.families.state_space import settings
from tinysid.fitting.families.state_space.cross_validation import CrossValidation
from tinysid.fitting.families.state_space.linear import OrderSweep
from tinysid.fitting.families.state_space.training_jobs import Result, Structure
from tinysid.fitting.options import Options
from tinysid.training.disturbance import HIGHEST_ORDER
from tinysid.training.state_space import Hidden, Placement


class Proposals:
    def __init__(self, cv: CrossValidation, sweeps: list[OrderSweep], options: Options) -> None:
        self.cv, self.sweeps, self.options = cv, sweeps, options
        self.rng = np.random.default_rng(options.seed)
        self.blind = min(sweep.chosen.fit.trained.error for sweep in sweeps) > settings.BLIND

    def linear(self) -> Iterator[Structure]:
        """Each sweep's own choice first, then with a strong decay, and then its other useful orders."""
        for decay in settings.LINEAR_DECAYS:
            yield from (self._on(sweep, sweep.best, Hidden(), decay) for sweep in self.sweeps)
        for sweep in self.sweeps:
            yield from (self._on(sweep, place, Hidden(), 1.0) for place in sweep.useful if place != sweep.best)

    def nets(self) -> Iterator[Structure]:
        """Of many shapes, orders and decays. The cycles differ in length, so even the first few differ widely."""
        options, free_shape = self.options, self.options.hidden is None
        more = settings.TANH * sum(self.cv.rows > rows for rows in settings.ROWS_FOR_ANOTHER_UNIT)
        shapes = [replace(shape, kinds=more + shape.kinds) for shape in settings.SHAPES]
        shapes = shapes if options.hidden is None else [Hidden(settings.TANH * options.hidden)]
        spare_states = cycle(settings.SPARE_STATES)
        starts = self._starts()
        for index, (sweep, noise_order), hidden, decay in zip(
            count(), cycle(starts), cycle(shapes), cycle(settings.DECAYS)
        ):
            turn = index // len(starts)
            place = sweep.for_nets[(turn + index % len(starts)) % 3]
            if sweep.integrates and free_shape and index % len(starts) == 0:  # a speed meets friction and drag
                hidden, place = Hidden(settings.TANH * (2 + turn % 3), Placement.STATE), min(sweep.for_nets)
            structure = replace(self._on(sweep, place, hidden, decay), noise_order=noise_order)
            if options.states is None and (next(spare_states) or not structure.systems[0].states):
                structure = self._with_spare_state(structure)
            if self.blind and free_shape and (turn + index) % 2 and not sweep.integrates and options.states != 0:
                structure = self._on_a_random_core(structure, index // 2)
            yield structure

    def changed(self, leader: Result) -> Structure:
        """More units, another state, another decay or the other error. A net that overfits is more often reined in."""
        structure, rng = leader.structure, self.rng
        overfits = leader.errors.free_run > settings.OVERFITTING * leader.errors.training
        odds = dict(settings.ODDS_IF_OVERFITTED if overfits else settings.ODDS)
        if self.options.hidden is not None:
            del odds["units"]
        if self.options.states is not None:
            del odds["state"]
        if self.cv.predictive or leader.network.has_integrator:
            del odds["error"]
        change = rng.choice(list(odds), p=np.array(list(odds.values())) / sum(odds.values()))
        structure = replace(structure, seed=self._seed(), fresh_pole=None)
        if change == "units":
            placement = structure.hidden.placement if rng.random() < 0.5 else Placement.ALL
            added = settings.ADDED_UNITS[rng.integers(len(settings.ADDED_UNITS))]
            return replace(structure, hidden=Hidden(structure.hidden.kinds + added, placement))
        if change == "state":
            return self._with_spare_state(structure)
        if change == "error":
            return replace(structure, noise_order=0 if structure.noise_order else settings.MILD_NOISE_ORDER)
        factor = settings.DECAY_CHANGE if change == "tighter" else 1 / settings.DECAY_CHANGE
        return replace(structure, decay=structure.decay * factor)

    def restarted(self, leader: Result) -> Structure:
        """The same structure from other starting weights, as a lineage of its own."""
        seed = self._seed()
        return replace(leader.structure, seed=seed, lineage=seed)

    def _starts(self) -> list[tuple[OrderSweep, int]]:
        """The sweeps that nets are built on in turn, each with the order of the disturbance to train with."""
        first, mild = self.sweeps[0], settings.MILD_NOISE_ORDER
        if self.cv.predictive:
            starts = [(sweep, HIGHEST_ORDER) for sweep in self.sweeps]
        else:
            others = [(sweep, min(sweep.noise_order, mild)) for sweep in self.sweeps[1:]]
            starts = [(first, 0), (first, mild), (first, 0), *others]
        # A linear model cannot show what an integrator is worth, since that sums all that the model misses.
        return [start for start in starts if start[0].integrates] + starts

    def _seed(self) -> int:
        return int(self.rng.integers(2**31))

    def _on(self, sweep: OrderSweep, place: int, hidden: Hidden, decay: float) -> Structure:
        seed = self._seed()
        return Structure(sweep.by_fold[place], hidden, sweep.noise_order, decay, seed, lineage=seed)

    def _with_spare_state(self, structure: Structure) -> Structure:
        return replace(structure, systems=tuple(one.with_spare_states(1, self.rng) for one in structure.systems))

    def _on_a_random_core(self, structure: Structure, index: int) -> Structure:
        """For a plant such as a rectifier, of which a linear model sees nothing: not even its dead time."""
        order, outputs = self.options.states or 2 + index % 3, len(self.cv.samples.outputs)
        taps = self.cv.undelayed_taps
        matrix = np.zeros((order + outputs, order + len(taps) + 1))
        return replace(
            structure,
            systems=(replace(structure.systems[0], states=order, taps=taps, matrix=matrix),) * len(self.cv.folds),
            hidden=settings.BLIND_SHAPES[index // 2 % len(settings.BLIND_SHAPES)],
            fresh_pole=self.rng.uniform(*settings.RANDOM_POLES),
            decay=min(settings.DECAYS),
            noise_order=HIGHEST_ORDER if self.cv.predictive else 0,
        )
