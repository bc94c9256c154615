"""One candidate of the search: its structure, trained once for each fold."""

from dataclasses import dataclass, field, replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.fitting.families.state_space import settings
from tinysid.fitting.families.state_space.cross_validation import CrossValidation
from tinysid.fitting.families.state_space.scoring import Errors, validation_errors
from tinysid.network.network import Network, carry_states
from tinysid.selection.correlation import error_correlation_time
from tinysid.training.linear_start import pole_start, started
from tinysid.training.objective import Objective
from tinysid.training.prediction_error import JointFit, train_jointly
from tinysid.training.result import Stop, Trained
from tinysid.training.state_space import Hidden, StateSpace


@dataclass(frozen=True, eq=False)
class Structure:
    """A linear core for each fold, with hidden units; or else a ready-made NARX `network`.

    `noise_order` is the highest order of the disturbance that it is trained with. `decay` is relative to the errors'
    correlation length. With `fresh_pole`, the core is drawn at random, for plants of which a linear model sees nothing.
    """

    systems: tuple[StateSpace, ...] = ()
    hidden: Hidden = field(default_factory=Hidden)
    noise_order: int = 0
    decay: float = 1.0
    seed: int = 0
    lineage: int = -1  # shared by a structure and its changed copies
    fresh_pole: float | None = None
    network: Network | None = None
    uncentred: bool = False

    @property
    def linear(self) -> bool:
        return bool(self.systems) and not self.hidden.kinds

    @property
    def skip(self) -> int:
        return int(self.network.delay.max(initial=0)) if self.network else self.systems[0].longest_delay

    def objective(self, cv: CrossValidation, place: int) -> Objective:
        return cv.objective(cv.folds[place], self.skip, self.uncentred)

    def build(self, objective: Objective, place: int = 0) -> Network:
        """The untrained network of the fold at this place."""
        if self.network:
            return self.network
        system, rng = self.systems[place], np.random.default_rng([self.seed, place])
        if self.fresh_pole:
            system = pole_start(system.states, system.taps, system.rates, self.fresh_pole, rng, ringing=True)
            system = system.taken_from(Trained.of(system.network(objective.samples), objective), objective)
        return system.network(objective.samples, self.hidden, rng)


@dataclass(frozen=True, eq=False)
class Job:
    """Train a structure for so many steps: afresh, or on from each fold's own parent."""

    structure: Structure
    steps: int
    parents: tuple[JointFit, ...] = ()
    moved: bool = False  # the parents trained on other segments, so their starts are no use


@dataclass(frozen=True, eq=False)
class Result:
    structure: Structure
    fits: tuple[JointFit, ...]
    errors: Errors

    @property
    def network(self) -> Network:
        return self.fits[0].trained.network

    @property
    def converged(self) -> bool:
        return all(fit.trained.stop != Stop.STEP_LIMIT for fit in self.fits)

    @property
    def size(self) -> int:
        """Its weights, and for a NARX model an allowance for having chosen its terms among many."""
        return len(self.network.trainable) + (settings.NARX_CHOICE_SIZE if self.structure.network else 0)

    @property
    def best_place(self) -> int:
        """Of the fold whose net does best over the whole log, of which it trained on three quarters."""
        return int(np.argmin([3 * fit.trained.error**2 + fit.trained.estimated_error**2 for fit in self.fits]))

    @property
    def best_fit(self) -> JointFit:
        return self.fits[self.best_place]

    def residuals(self, cv: CrossValidation) -> Floats:
        """Each fold's free-run errors on its own validation rows; NaN elsewhere."""
        residuals = np.full(cv.samples.y.shape, np.nan)
        for place, fit in enumerate(self.fits):
            objective = self.structure.objective(cv, place)
            errors = objective.y - objective.run(fit.trained.network, fit.trained.starts)
            residuals[objective.rows] = np.where(objective.validation_cells, errors, residuals[objective.rows])
        return residuals


@np.errstate(all="ignore")
def run_job(cv: CrossValidation, job: Job, bar: float = np.inf) -> Result:
    structure, fits, objectives = job.structure, [], []
    for place in range(len(cv.folds)):
        objective = structure.objective(cv, place)
        guess = job.parents[place].disturbance if job.parents else None
        start = JointFit.of(_start(job, place, objective), objective, structure.noise_order, guess)
        decay = structure.decay * error_correlation_time(start.trained, start.weighing(objective))
        start = replace(start, trained=replace(start.trained, decay=decay))
        fits.append(train_jointly(start, objective, structure.noise_order, job.steps))
        objectives.append(objective)
        if not np.isfinite(fits[-1].trained.error):
            return Result(structure, (fits[-1],) * len(cv.folds), Errors())
    # A NARX model's terms were chosen with a look at rows that are validation rows here.
    penalty = 1 + settings.NARX_PENALTY / np.sqrt(len(cv.samples)) if structure.network else 1.0
    share = settings.ONE_STEP_SHARE if cv.predictive else 0.0
    return Result(structure, tuple(fits), validation_errors(fits, objectives, share, penalty, bar))


def _start(job: Job, place: int, objective: Objective) -> Trained:
    if not job.parents:
        return started(job.structure.build(objective, place), objective)
    parent = job.parents[place].trained
    network = grafted(parent.network, replace(job.structure, fresh_pole=None).build(objective, place))
    if job.moved:
        return replace(started(network, objective), history=parent.history)
    start = Trained.of(network, objective, carry_states(parent.network, network, parent.starts))
    return replace(start, history=parent.history, damping=float(np.clip(parent.damping, *settings.RESUMED_DAMPING)))


def grafted(old: Network, new: Network) -> Network:
    """`new` with the weights of `old`, matched by name, so that it behaves the same. Added units keep theirs."""
    weights = dict(zip(old.link_names(), old.weight, strict=True))
    fresh = new.weight * ~np.isin(np.array(new.names)[new.target], old.names)
    names = new.link_names()
    return new.with_weights(np.array([weights.get(name, own) for name, own in zip(names, fresh, strict=True)]))
