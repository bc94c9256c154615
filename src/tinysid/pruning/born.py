"""BORN, fast and classic: train a gate on every link, and cut the links whose gates close."""

from dataclasses import dataclass, replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.pruning.classic import epochs_within, retrained
from tinysid.pruning.gates import Gates
from tinysid.pruning.path import Path, is_close
from tinysid.pruning.problem import Problem, Subnet
from tinysid.pruning.settings import Settings
from tinysid.training.backprop import Backpropagation
from tinysid.training.decay import Decay
from tinysid.training.descent import descend
from tinysid.training.result import early_stop

CLOSED = 0.02  # a gate of the fast form below this is cut
SMALL_WEIGHT, TINY_WEIGHT = 0.1, 0.01  # the least size s at first, and in the end
THRESHOLDS = 8  # sizes that the classic form tries beside its own
STEPS = 15


@dataclass(frozen=True, eq=False)
class _Gated:
    """A subnet under the penalty, with W, C and s for each link of the whole network."""

    subnet: Subnet
    inner: Floats
    levels: Floats
    sizes: Floats

    @staticmethod
    def of(problem: Problem, subnet: Subnet) -> "_Gated":
        """The gates switch on at g(0) = ½, so W is doubled."""
        weight = subnet.weight
        return _Gated(subnet, weight * (1 + problem.removable), 0 * weight, np.hypot(weight, SMALL_WEIGHT))

    def at_price(self, problem: Problem, price: float, variance: float) -> "_Gated":
        """Train W and C together, and cut the links whose gates have closed. An open gate costs as much as a sum of
        squared errors of `price` times `variance`.
        """
        subnet, objective, inner, levels = self.subnet, problem.objective, self.inner.copy(), self.levels.copy()
        columns, blurred = subnet.columns, problem.fresh()
        heat = 1.0 if objective.samples.labels else max(price * len(columns) / objective.count, 1.0)
        # The cost is the logarithm of the variance, so a penalty weighs more as the fit worsens. Without a floor, a
        # high price then closes every gate at once.
        blurred.objective = objective.changed(floor=objective.floor + (heat - 1) * variance)
        decay = Decay(subnet.network, subnet.trained.decay / heat, objective.memory)
        gates = Gates(problem.removable[columns], decay, price / heat, self.sizes[columns])
        start = np.append(inner[columns], levels[columns[gates.gated]])
        trained, parameters = blurred.minimise(
            subnet.trained, gates, start, STEPS, 0.05 * gates.price / objective.count
        )
        problem.spent += blurred.spent
        inner[columns], levels[columns[gates.gated]] = np.split(parameters, [gates.count])
        keep = self.subnet.kept.copy()
        keep[columns] = gates.openings(parameters) > CLOSED
        subnet = problem.cut(problem.subnet(self.subnet.kept, trained), keep)
        subnet = replace(subnet, trained=replace(subnet.trained, damping=min(trained.damping, 1e-5)))
        # s follows the weights, so that the penalty comes to count links more than it weighs them.
        return _Gated(subnet, inner, levels, np.sqrt(self.sizes * np.hypot(subnet.weight, TINY_WEIGHT)))


def born(problem: Problem, settings: Settings) -> Path:
    """Raise the price of an open gate in stages. While the budget lasts, sweep again from a good model, at random."""
    path, end, rng = Path(problem), problem.spent + settings.budget, np.random.default_rng(settings.seed)
    _sweep(path, _Gated.of(problem, problem.whole), end, None)
    while problem.spent < end and problem.removable.any() and not early_stop():
        front = path.front()
        knee = next(one.links for one in front if is_close(one.score, path.least_score))
        size = min(knee, 2 * (settings.most or knee)) * rng.uniform(0.6, 1.3)
        start = min(front, key=lambda one: abs(one.links - size))
        _sweep(path, _reopened(problem, start, rng), end, settings.most or start.links)
    return path


def _reopened(problem: Problem, subnet: Subnet, rng: np.random.Generator) -> _Gated:
    """Every link between the subnet's units, with random sizes s, so that its states may turn to another basis."""
    gated = _Gated.of(problem, problem.reopened(subnet))
    return replace(gated, sizes=np.sqrt(gated.sizes) * np.exp(rng.normal(0, 1, len(subnet.kept))))


def _sweep(path: Path, gated: _Gated, end: float, enough: int | None) -> None:
    """Go down to the smallest network, or until at most `enough` links are left and the error has grown fourfold."""
    problem, best = path.problem, gated.subnet
    price, growth, settled = max(0.02 * problem.objective.count, 1.0), 3.0, 0.0
    variance = max(problem.objective.evaluate(best.network, best.trained.starts).variance, 1e-12)
    while (
        not early_stop() and price * variance < 8 * problem.objective.count and (problem.spent < end or enough is None)
    ):
        trial = gated.at_price(problem, price, variance)
        lost, refitted = best.links - trial.subnet.links, best
        if lost:
            path.offer(refitted := problem.refit(trial.subnet, STEPS))
        usable = problem.allows(refitted.kept) and refitted.score < np.inf
        jump = 0.02 if is_close(best.score, path.least_score) else 0.2  # the last good sizes matter most
        skipped = lost > max(1, 0.15 * best.links) and not is_close(refitted.score, best.score, jump)
        if (skipped or not usable) and growth > 1.2 and problem.spent < end:
            growth **= 0.5  # back off, to find the sizes between
        elif not usable or (best.links <= (enough or 0) and not is_close(refitted.score, path.least_score, 3)):
            return
        else:
            gated, best, settled = trial, refitted, price
            growth = min(growth**1.5, 3.0) if lost < 2 or problem.spent > end else min(growth, 2.0)
        price = settled * growth if settled else price / 2


def born_classic(problem: Problem, settings: Settings) -> Path:
    """Gradient descent on weights and gates together, from C = 0. The verdict keeps the links with C > 0.

    The rest of the path comes from other thresholds on C.
    """
    whole, path = problem.whole, Path(problem)
    gates = Gates(problem.removable[whole.columns], Decay(whole.network, 0.0, None))
    error = Backpropagation(whole.trained, problem.objective)

    def error_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        problem.spent += problem.epoch_work(whole.network)
        value, by_weight = error(gates.weights(parameters))
        return value, gates.gradient(parameters, by_weight)

    epochs = settings.schedule.epochs or epochs_within(problem, settings.budget / 2)
    start = np.append(whole.weight[whole.columns], np.zeros(len(gates.gated)))
    parameters = descend(error_and_gradient, start, replace(settings.schedule, epochs=epochs)).parameters
    weight, levels = whole.weight, np.full(len(whole.kept), np.inf)
    weight[whole.columns], levels[whole.columns[gates.gated]] = gates.weights(parameters), parameters[gates.count :]

    def above(threshold: float) -> Subnet:
        subnet = problem.cut(whole, whole.kept & (levels > threshold), weight)
        path.offer(subnet := retrained(problem, subnet, settings, max(epochs // THRESHOLDS, 1)))
        return subnet

    path.verdict = above(0.0)
    thresholds = np.sort(parameters[gates.count :])
    for threshold in thresholds[np.unique(np.arange(1, THRESHOLDS) * len(thresholds) // THRESHOLDS)[: len(thresholds)]]:
        if not early_stop():
            above(threshold)
    return path
