"""One runner in the race: a recipe, trained once for each fold, and what it scored."""

from dataclasses import dataclass, field, replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.fitting.families.state_space.arena import Arena, View, redundancy
from tinysid.fitting.families.state_space.judging import restart_errors, sizes, through_errors
from tinysid.network.kinds import Kind
from tinysid.network.network import Network, carry_states
from tinysid.selection.stability import FRAGILE, faults, tightened
from tinysid.training.least_squares import least_squares
from tinysid.training.linear_start import pole_start, started
from tinysid.training.objective import Objective
from tinysid.training.result import Stop, Trained
from tinysid.training.samples import Samples
from tinysid.training.state_space import Hidden, StateSpace

SIZE_COST = 0.025  # twice the links must lower the error by 1.7%
FAULT_COST, BENT_INPUT_COST = 0.25, 2.0
DECAY_WORTH = 0.02
GRAVITY = {FRAGILE: 12}  # in ordinary faults
NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class Recipe:
    """A linear core with hidden units; or else a ready-made `network`, of which `label` tells.

    `decay` is relative to the errors' redundancy. With `fresh_pole`, each fold draws a core of its own at random, for
    plants of which a linear model sees nothing. `handicap` multiplies the error in comparisons.
    """

    views: tuple[View, ...]
    system: StateSpace | None = None
    hidden: Hidden = field(default_factory=Hidden)
    decay: float = 1.0
    seed: int = 0
    line: int = -1  # shared by a recipe and its changed copies
    fresh_pole: float | None = None
    network: Network | None = None
    label: str = ""
    handicap: float = 1.0

    @property
    def view(self) -> View:
        return self.views[0]

    @property
    def linear(self) -> bool:
        return self.system is not None and not self.hidden.kinds

    def build(self, samples: Samples, fold: int = 0, objective: Objective | None = None) -> Network:
        system, rng = self.system, np.random.default_rng([self.seed, fold])
        if system is None:
            assert self.network is not None
            return self.network
        if self.fresh_pole and objective:
            system = pole_start(system.states, system.taps, system.rates, self.fresh_pole, rng, ringing=True)
            system = system.taken_from(Trained.of(system.network(samples), objective), objective)
        return system.network(samples, self.hidden, rng)


@dataclass(frozen=True, eq=False)
class Entrant:
    """`score` is the error on held-back rows; `merit` is a steadier one, with size, faults and handicap counted."""

    recipe: Recipe
    fits: tuple[Trained, ...]
    score: float
    merit: float

    @property
    def converged(self) -> bool:
        return all(fit.stop != Stop.STEP_LIMIT for fit in self.fits)

    @property
    def training_error(self) -> float:
        return float(np.mean([fit.error for fit in self.fits]))

    @property
    def overfits(self) -> bool:
        return self.score > 1.3 * self.training_error

    @property
    def integrates(self) -> bool:
        return Kind.INTEGRATOR in self.fits[0].network.kinds

    @property
    def best_fit(self) -> Trained:
        """Of its folds, the one that does best over the whole log."""
        return min(self.fits, key=_overall_error)

    def residuals(self, arena: Arena) -> Floats:
        """Each fold's errors on its own held-back rows; NaN elsewhere."""
        residuals = np.full(arena.samples.y.shape, np.nan)
        for fold, fit in zip(arena.folds, self.fits, strict=True):
            objective = arena.objective(self.recipe.view, fold)
            residuals[objective.rows] = np.fmin(through_errors(fit, objective), residuals[objective.rows])
        return residuals


@dataclass(frozen=True, eq=False)
class Heat:
    """Train a recipe for so many steps: afresh, or on from a parent's networks."""

    recipe: Recipe
    steps: int
    parents: tuple[Trained, ...] = ()
    moved: bool = False  # the parents trained on other segments, so their starts are no use


@np.errstate(all="ignore")
def run_heat(arena: Arena, heat: Heat) -> Entrant:
    recipe, fits, flawed = heat.recipe, [], 0
    through, restarted = [], []
    for place, fold in enumerate(arena.folds):
        objective = arena.objective(recipe.view, fold)
        start = _start(heat, place, objective)
        start = replace(start, decay=recipe.decay * redundancy(start, objective))
        fits.append(fit := least_squares(start, objective, heat.steps, tolerance=2e-4))
        if not np.isfinite(fit.error):
            return Entrant(recipe, (fit,) * len(arena.folds), np.inf, np.inf)
        through.append(through_errors(fit, objective))
        if not arena.horizon:
            tight = tightened(fit, objective)
            restarted += restart_errors(tight, objective)
            flawed += 0 if recipe.linear else sum(GRAVITY.get(fault, 1) for fault in faults(tight, objective))
    found = [size for runs in (through, restarted) if (size := sizes(runs, arena.span)) is not None]
    score, steady = map(float, np.mean(found, axis=0) if found else [fits[0].error] * 2)
    # Holding rows back is hard on a net whose bend shows only in them, so the training error has a small say.
    trained = max(float(np.mean([fit.error for fit in fits])), steady / 6)
    merit = (steady**0.85 * trained**0.15 + NEGLIGIBLE) * recipe.handicap
    # Where nets overfit, the held-back rows can hardly tell decays apart, and the stronger one is the safer.
    merit *= recipe.decay ** (-DECAY_WORTH * np.log2(np.clip(score / (trained + NEGLIGIBLE), 1, 3)))
    merit *= (len(fits[0].network.trainable) + 1) ** SIZE_COST
    if Kind.INTEGRATOR in fits[0].network.kinds:  # its error goes on growing past the length of this log
        merit *= 1.1 + 2.5 * score
        # A servo that repeats one path ties its input to its state, in the held-back rows too, and a bend in the one
        # passes for a bend in the other. Friction and drag bend with the state.
        if recipe.hidden.kinds and recipe.hidden.place in ("all", "input") and arena.repeats:
            merit *= BENT_INPUT_COST
    return Entrant(recipe, tuple(fits), score, merit * (1 + FAULT_COST * flawed / len(fits)))


def _overall_error(fit: Trained) -> float:
    """Over the rows that it trained on and the quarter held back."""
    return float(np.sqrt(0.75 * fit.error**2 + 0.25 * fit.estimated_error**2))


def _start(heat: Heat, place: int, objective: Objective) -> Trained:
    if not heat.parents:
        return started(heat.recipe.build(objective.samples, place, objective), objective)
    parent = heat.parents[place]
    # A fold that is stuck takes over from a sibling that trained clearly better, and has not overfitted.
    sibling = min(heat.parents, key=_overall_error)
    if sibling.error < 0.75 * parent.error and _overall_error(sibling) < 0.8 * _overall_error(parent):
        parent = sibling
    network = grafted(parent.network, heat.recipe.build(objective.samples, place))
    if heat.moved:
        return replace(started(network, objective), history=parent.history)
    start = Trained.of(network, objective, carry_states(parent.network, network, parent.starts))
    return replace(start, history=parent.history, damping=min(max(parent.damping, 1e-7), 1e-2))


def grafted(old: Network, new: Network) -> Network:
    """`new` with the weights of `old`, matched by name, so that it behaves the same. Added units keep theirs."""
    weights = dict(zip(old.link_names(), old.weight, strict=True))
    fresh = new.weight * ~np.isin(np.array(new.names)[new.target], old.names)
    return new.with_weights(
        np.array([weights.get(name, own) for name, own in zip(new.link_names(), fresh, strict=True)])
    )
