"""Linear models of rising order, for each guess at the dead times, the inputs that matter and the integrators."""

from dataclasses import dataclass, replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.gaps import interpolated
from tinysid.fitting.families.narx.lags import find_dead_times
from tinysid.fitting.families.state_space.arena import WINDOWS, Arena, View, redundancy
from tinysid.fitting.families.state_space.dead_times import scanned_taps
from tinysid.fitting.options import Options
from tinysid.parallel.pool import parallel_map
from tinysid.selection.correlation import autocorrelation, correlation_time
from tinysid.training.decay import Decay
from tinysid.training.least_squares import least_squares
from tinysid.training.linear_start import pole_start, started, subspace_start
from tinysid.training.objective import Objective
from tinysid.training.result import Trained, early_stop
from tinysid.training.state_space import StateSpace, Tap

ORDERS = (1, 2, 3, 4, 6, 8, 11, 15)
TRIAL_ORDER = 3  # at which guesses at the dead times are compared
MOST_WHITENING, INCREMENTS = 0.99, 0.9999
CLEARLY = 6.0  # a fall in the information criterion that is more than chance


@dataclass(frozen=True, eq=False)
class Core:
    """A linear model, trained on all of an arena."""

    system: StateSpace
    trained: Trained

    @property
    def misfit(self) -> float:
        """The root mean square of the errors as training weighed them."""
        return self.trained.history[-1]

    def criterion(self, objective: Objective, worth: float) -> float:
        """Schwarz's, counting `worth` rows as one."""
        system = self.system
        free = (system.states + len(system.rates)) * len(system.taps) + system.states * len(system.rates)
        free += system.states * max(len(objective.segments) - WINDOWS, 0)  # many short runs each fit a start
        sought = sum(CLEARLY + 2 * np.log(delay) for _, delay in system.taps if delay)  # one of many that were tried
        return self.trained.cost / worth + np.log(objective.count / worth + 2) * free + sought


@dataclass(frozen=True, eq=False)
class Ladder:
    """Cores of rising order on the same taps. `best` is the rung that the criterion picks.

    `views` are ways to weigh the errors, the likeliest first. The errors are alike over `span` rows.
    """

    cores: list[Core]
    best: int
    views: tuple[View, ...]
    span: int

    def core(self, rungs_up: int = 0) -> Core:
        return self.cores[int(np.clip(self.best + rungs_up, 0, len(self.cores) - 1))]

    @property
    def knee(self) -> int:
        """How many rungs below `best` most of the gain has been made. Higher ones may only mimic a nonlinearity."""
        if self.integrates:  # what drives an integrator is mostly a speed or a flow, of first order
            return max(self.best - 1, 0)
        return self.best - next((n for n, core in enumerate(self.cores) if core.misfit <= 1.4 * self.core().misfit), 0)

    def remembers(self, arena: Arena, share: float) -> bool:
        """Whether its slowest mode lasts this share of a record, as when it strains to mimic an integrator."""
        rows = min(np.diff(arena.stretches).max(), 2500)  # on a long log, some hundreds of rows are slow enough
        return bool(self.core().system.poles.max(initial=0) > 1 - 1 / (share * rows))

    @property
    def integrates(self) -> bool:
        return bool(self.core().system.rates.any())


@dataclass(frozen=True, eq=False)
class _Setting:
    arena: Arena
    options: Options
    memory: float  # the outputs' correlation time
    view: View

    @property
    def steps(self) -> int:
        return 8 if self.options.work < 1 else 14


def find_ladders(arena: Arena, options: Options) -> list[Ladder]:
    """The likeliest ladder first, then those that are worth a place in the race."""
    samples = arena.samples
    level, plain = np.zeros(len(samples.outputs)), tuple((int(index), 0) for index in samples.usable)
    memories = np.array([correlation_time(column[:50_000]) for column in samples.y.T])
    guesses = list(dict.fromkeys([plain, *parallel_map(_guess_taps, arena, range(3), "Looking for dead time")]))
    skip = max((delay for taps in guesses for _, delay in taps), default=0)
    setting = _Setting(arena, options, float(memories.max()), View(skip=skip))
    ladders = _ladders(setting, guesses, level)
    if ladders[0].remembers(arena, 1 / 12) and (rates := _rates(arena, memories)).any():
        ladders += _ladders(setting, guesses, rates)
    if (fewer := _relevant_taps(setting, ladders[0])) != ladders[0].core().system.taps:
        ladders.insert(1, _climb(setting, (fewer, level)))
    return ladders


def _ladders(setting: _Setting, guesses: list[tuple[Tap, ...]], rates: Floats) -> list[Ladder]:
    """With the best guess at the dead times, and with the first, which has none."""
    best = _best_taps(setting, guesses, rates) if len(guesses) > 1 else guesses[0]
    plans = [(taps, rates) for taps in dict.fromkeys([best, guesses[0]])]
    return _contenders(setting, parallel_map(_climb, setting, plans, "Fitting linear models"))


def _guess_taps(arena: Arena, method: int) -> tuple[Tap, ...]:
    samples = arena.samples
    if method < 2:
        return scanned_taps(samples, changes=bool(method))
    delays = find_dead_times(samples, np.zeros(len(samples), dtype=bool))
    return tuple((int(index), delays[index]) for index in samples.usable)


def _rates(arena: Arena, memories: Floats) -> Floats:
    """The usual change in a step of each output that wanders as slowly as any input, or more so; 0 for the others."""
    samples = arena.samples
    drive = min((correlation_time(samples.u[:50_000, index]) for index in samples.usable), default=np.inf)
    longest = np.diff(samples.records).max()
    wanders = (memories > max(0.8 * drive, min(longest, 50_000) / 60)) & (memories > memories.max() / 3)
    span = max(int(drive) // 2, 1) if wanders.any() else 1
    y = interpolated(samples.y)
    return (
        wanders * (not arena.horizon) * (1.48 * np.median(np.abs(y[span:] - y[:-span]), axis=0) / span + 0.1 / longest)
    )


def _view(setting: _Setting, rates: Floats) -> View:
    """An integrator's level is the sum of all past errors, so it is trained on its changes."""
    if not rates.any():
        return setting.view
    return replace(
        setting.view,
        whitening=tuple(np.where(rates, INCREMENTS, 0.0)),
        importance=tuple(np.where(rates, 0.3 / (rates + 1e-12), 1.0)),
    )


def _fit(setting: _Setting, objective: Objective, systems: list[StateSpace | None], steps: int | None = None) -> Core:
    """A few steps from each start, and the rest from the best."""
    samples, steps = objective.samples, steps or setting.steps
    starts = [(system, started(system.network(samples), objective)) for system in systems if system]
    fits = [(system, least_squares(start, objective, steps // 2, tolerance=1e-3)) for system, start in starts]
    system, trained = min(fits, key=lambda pair: pair[1].cost)
    trained = least_squares(trained, objective, steps, tolerance=1e-3)
    return Core(system.taken_from(trained, objective) if np.isfinite(trained.cost) else system, trained)


def _starts(
    setting: _Setting, objective: Objective, order: int, taps: tuple[Tap, ...], rates: Floats
) -> list[StateSpace | None]:
    memory = 10.0 if rates.any() else setting.memory
    stride, rng = int(memory / 10), np.random.default_rng([setting.options.seed, order])
    systems = [subspace_start(objective, order, taps, rates, horizon) for horizon in (2 * order + 4, order + 1)]
    wide = subspace_start(objective, order, taps, rates, max(order + 2, 8), stride) if stride > 1 else None
    return [systems[0] or systems[1], wide, pole_start(order, taps, rates, np.exp(-2 / max(memory, 2)), rng)]


def _best_taps(setting: _Setting, guesses: list[tuple[Tap, ...]], rates: Floats) -> tuple[Tap, ...]:
    """The best of the guesses that have a delay, with each delay then moved for as long as that helps."""
    objective, order = (
        setting.arena.objective(_view(setting, rates)),
        min(setting.options.states or TRIAL_ORDER, TRIAL_ORDER),
    )
    cores = [_fit(setting, objective, _starts(setting, objective, order, taps, rates), 6) for taps in guesses[1:]]
    worth = max(redundancy(core.trained, objective) for core in cores)
    best = min(cores, key=lambda core: core.criterion(objective, worth))
    for index in [index for index, (_, delay) in enumerate(best.system.taps) if delay][:6]:
        taps, size = best.system.taps, max(best.system.taps[index][1] // 8, 1)
        if len(taps) > 1 and (tap := (taps[index][0], 0)) not in taps:
            direct = _fit(setting, objective, [replace(best.system, taps=(*taps[:index], tap, *taps[index + 1 :]))], 6)
            if direct.criterion(objective, worth) < best.criterion(objective, worth):
                best = direct
                continue
        for _ in range(10):
            taps, before = best.system.taps, best
            for move in (-size, size):  # too short a delay costs a state; too long a one cannot be made up for
                tap = taps[index][0], int(np.clip(taps[index][1] + move, 0, setting.view.skip))
                if tap in taps:
                    continue
                moved = _fit(
                    setting, objective, [replace(before.system, taps=(*taps[:index], tap, *taps[index + 1 :]))], 4
                )
                if moved.trained.cost < before.trained.cost - worth * (CLEARLY if move > 0 else 0.5):
                    best = moved
                    break
            if best is before and not (size := size // 2):
                break
    return best.system.taps


def _climb(setting: _Setting, plan: tuple[tuple[Tap, ...], Floats]) -> Ladder:
    """Up the orders until two in a row bring nothing."""
    (taps, rates), options = plan, setting.options
    view = _view(setting, rates)
    objective, rng = setting.arena.objective(view), np.random.default_rng(options.seed)
    most = objective.count / 8 / (len(taps) + len(rates))
    orders = [order for order in (0, *ORDERS)[not rates.any() :] if order <= max(most, 2)]
    if options.states is not None:
        orders = [*[order for order in orders if 0 < order < options.states][-1:], options.states]
    cores: list[Core] = []
    worth, exact = 1.0, 1e-3 if setting.arena.horizon else 1e-7  # on short runs, a higher order only fits its starts
    for order in orders:
        systems = _starts(setting, objective, order, taps, rates)
        if cores and np.isfinite(cores[-1].trained.cost):
            systems[-1] = cores[-1].system.with_spare_states(order - cores[-1].system.states, rng)
        cores.append(_fit(setting, objective, systems))
        worth = max(worth, redundancy(cores[-1].trained, objective))  # an overfitted core's errors look too white
        best = int(np.argmin([core.criterion(objective, worth) for core in cores]))
        levelled = order > 4 * len(rates) and len(cores) > 1 and cores[-1].misfit > 0.9 * cores[-2].misfit
        if options.states is None and (
            levelled or len(cores) - best > 2 or cores[best].trained.error < exact or early_stop()
        ):
            break
    if options.states is not None:
        cores, best = cores[-1:], 0
    view = replace(view, skip=max((delay for _, delay in taps), default=0))
    plain = objective.changed(disturbance=None)
    span = max(int(redundancy(cores[best].trained, plain) / 2), 1)
    return Ladder(cores, best, _views(view, cores[best], objective), span)


def _views(view: View, core: Core, objective: Objective) -> tuple[View, ...]:
    """The plain errors, and the errors whitened by their own correlation from row to row."""
    if core.system.rates.any():
        longest = np.diff(objective.edges).max()
        slower = np.where(core.system.rates, 1 - min(30 / longest, 0.1), 0.0)
        return view, replace(view, whitening=tuple(slower))
    errors = np.where(
        objective.trained_cells, objective.y - objective.run(core.trained.network, core.trained.starts), np.nan
    )
    if np.isinf(errors).any() or not np.isfinite(core.trained.error):
        return (view,)
    sizes = np.sqrt(np.nan_to_num(errors**2).mean(axis=0)) + 1e-9
    # Outputs are scored by their mean RMSE, which weighs a squared error by one over its size.
    importance = np.sqrt(sizes.mean() / sizes).clip(0.3, 5)
    whitening = autocorrelation(errors, 1)[1].clip(0, MOST_WHITENING)
    whitened = replace(view, whitening=tuple(whitening), importance=tuple(importance / np.sqrt(1 - whitening**2)))
    return (replace(view, importance=tuple(importance)), whitened)[: 1 + bool(whitening.max() > 0.3)]


def _contenders(setting: _Setting, ladders: list[Ladder]) -> list[Ladder]:
    """Of a ladder with dead time and one without, the better; and the one without, unless it is far behind."""
    if len(ladders) < 2:
        return ladders
    objective = setting.arena.objective(_view(setting, ladders[0].core().system.rates))
    worth = max(redundancy(ladder.core().trained, objective) for ladder in ladders)
    first, second = sorted(ladders, key=lambda ladder: ladder.core().criterion(objective, worth))
    unproven = max(delay for _, delay in second.core().system.taps) > 0
    return [first, second][: 1 + (second.core().trained.error < 1.25 * first.core().trained.error and not unproven)]


def _relevant_taps(setting: _Setting, ladder: Ladder) -> tuple[Tap, ...]:
    """The taps that are left when those that fail Wald's test are dropped, one at a time."""
    core, objective = ladder.core(), setting.arena.objective(replace(ladder.views[-1], skip=setting.view.skip))
    taps, trained = list(core.system.taps), least_squares(core.trained, objective, 3)
    if len(taps) < 2 or not np.isfinite(trained.cost):
        return core.system.taps
    network, weights = trained.network, trained.network.weight.copy()
    normal = objective.normal(network, trained.starts, objective.evaluate(network, trained.starts))
    worth = redundancy(trained, objective)
    covariance = np.linalg.pinv(Decay(network, worth).pull_back(weights, normal).reduced()[0], hermitian=True) * worth
    while len(taps) > 1:
        groups = [np.flatnonzero((network.source == unit) & (network.delay == delay)) for unit, delay in taps]
        pulls = [np.linalg.pinv(covariance[np.ix_(group, group)], hermitian=True) for group in groups]
        evidence = [
            weights[group] @ pull @ weights[group] / len(group) for group, pull in zip(groups, pulls, strict=True)
        ]
        if evidence[weakest := int(np.argmin(evidence))] > 4:
            break
        gain = covariance[:, groups[weakest]] @ pulls[weakest]
        weights, covariance = weights - gain @ weights[groups[weakest]], covariance - gain @ covariance[groups[weakest]]
        del taps[weakest]
    return tuple(taps)
