"""Changing a net's states to the basis in which fewest links matter.

Any invertible x′ = T x + t gives the same outputs, and training ends in a basis where every link is needed. Cuts alone
do not leave it, since the way out is curved. Here T is moved exactly, to lower Σ log(floor + w² p q) over the links,
where p is the mean square of a link's source and q is how sensitive the cost is to its target.
"""

from dataclasses import dataclass

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.pruning.path import TOLERANCE
from tinysid.pruning.problem import Problem, Subnet
from tinysid.selection.score import is_close
from tinysid.training.objective import Objective
from tinysid.training.result import Trained

MOST_STATES = 20  # a step solves for every entry of T
FLOORS = (3e-3, 3e-4, 3e-5, 1e-6)  # as shares of the most salient link that reads a state
STEPS = 12  # at each floor
RANDOM_STARTS = 2
STEP_LENGTHS, LEAST_GAIN = (0.9, 0.3, 0.1), 0.02  # the first length that lowers the density by so much is taken
BASE_WORK, WORK_PER_ENTRY = 0.03, 1e-8


@dataclass(frozen=True, eq=False)
class StateBasis:
    """`weights` has a row for each state, the constant and each unit that reads the states; and a column for each
    state, the constant and each value that the states read. `change` takes the first [x; 1] to this basis.
    """

    weights: Floats
    moments: Floats  # of the columns
    effects: Floats  # of the rows
    change: Floats

    @property
    def saliency(self) -> Floats:
        """The rise in cost if one link were cut, and no other made up for it."""
        return self.weights**2 * np.outer(np.diag(self.effects), np.diag(self.moments))

    def density(self, floor: float) -> float:
        """A smooth count of the links whose saliency is above `floor`."""
        return float(np.log1p(self.saliency / floor).sum())

    def transformed(self, change: Floats) -> "StateBasis":
        """After this change, and then one that gives each state a mean square of 1."""
        size = len(change)
        change = change / np.sqrt(np.diag(change @ self.moments[:size, :size] @ change.T))[:, None]
        weights, moments, effects = self.weights.copy(), self.moments.copy(), self.effects.copy()
        inverse = np.linalg.inv(change)
        weights[:size] = change @ weights[:size]
        weights[:, :size] = weights[:, :size] @ inverse
        moments[:size, :size] = change @ moments[:size, :size] @ change.T
        effects[: size - 1, : size - 1] = inverse[:-1, :-1].T @ effects[: size - 1, : size - 1] @ inverse[:-1, :-1]
        return StateBasis(weights, moments, effects, change @ self.change)

    def improved(self, floor: float) -> "StateBasis":
        """A step of reweighted least squares in E, where the change I + E moves the weights by E W − W E."""
        weights, size = self.weights, len(self.change)
        p, q, saliency = np.diag(self.moments), np.diag(self.effects), self.saliency
        share, emphasis = saliency / (floor + saliency), np.outer(q, p) / (floor + saliency)
        moves = np.zeros((size - 1, size, *weights.shape))
        for state in range(size):
            moves[state : state + 1, :, state] += weights[:size]
            moves[:, state, :, state] -= weights[:, : size - 1].T
        moves = moves.reshape(-1, weights.size)
        by_source = share.sum(axis=0)[: size - 1, None] * self.moments[: size - 1, :size]
        by_target = self.effects[: size - 1, :size] * (share.sum(axis=1) / (q + 1e-300))[:size]
        slope = moves @ (emphasis * weights).ravel() + (by_source - by_target).ravel()
        step = np.linalg.solve((moves * emphasis.ravel()) @ moves.T + np.eye(len(moves)), slope).reshape(-1, size)
        step = np.vstack([step, np.zeros(size)]) / max(np.linalg.norm(step), 1)
        before = self.density(floor)
        for length in STEP_LENGTHS:
            trial = self.transformed(np.eye(size) - length * step)
            if trial.density(floor) < before - LEAST_GAIN:
                return trial
        return self


def free_states(problem: Problem) -> int:
    """How many states may be mixed. None may if links are protected, since a named state must keep its meaning."""
    places = None if problem.protected.any() else _places(problem.network)
    return 0 if places is None else len(_slots(problem.network, places))


def rebased(problem: Problem, subnet: Subnet, seed: int = 0) -> Subnet:
    """The subnet with all its links back, in a basis where many are next to nothing; or as it is, if that fails."""
    dense = problem.reopened(subnet)
    if (places := _places(dense.network)) is None:
        return subnet
    with np.errstate(all="ignore"):
        try:
            best = _sparsest(_first_basis(dense.trained, problem.objective, places), np.random.default_rng(seed))
        except np.linalg.LinAlgError:  # as when two states are one
            return subnet
    problem.spent += BASE_WORK + WORK_PER_ENTRY * places.size * best.change.size**2 + problem.step_work(dense.network)
    weight = dense.weight
    weight[np.flatnonzero(dense.kept)[places[places >= 0]]] = best.weights[places >= 0]
    starts, slots = dense.trained.starts.copy(), _slots(dense.network, places)
    starts[:, slots] = starts[:, slots] @ best.change[:-1, :-1].T + best.change[:-1, -1]
    result = problem.cut(dense, dense.kept, weight, starts)
    # The change is exact unless a state meets its bounds.
    return result if is_close(result.score, dense.score, TOLERANCE) else subnet


def _sparsest(first: StateBasis, rng: np.random.Generator) -> StateBasis:
    """Descend from the given basis, the modal one and random ones, while the floor sinks."""
    count = len(first.change) - 1
    scale = first.saliency[len(first.change) :].max(initial=0)
    found = []
    poles, modes = np.linalg.eig(first.weights[:count, :count])
    modal = np.linalg.pinv(np.where(poles.imag < 0, modes.imag, modes.real))
    for start in (np.eye(count), modal, *np.linalg.qr(rng.normal(size=(RANDOM_STARTS, count, count)))[0]):
        change = np.eye(count + 1)
        change[:count, :count] = start
        basis = first.transformed(change)
        for floor in FLOORS:
            for _ in range(STEPS):
                improved = basis.improved(floor * scale)
                if improved is basis:
                    break
                basis = improved
        found.append(basis)
    return min(found, key=lambda one: one.density(FLOORS[-1] * scale))


def _places(network: Network) -> Ints | None:
    """The link at each entry of a basis's weights, or −1. None unless the states all read, and are read, alike."""
    states = np.flatnonzero((network.kinds == Kind.LINEAR) & (network.plan.depth == 1))
    states = np.setdiff1d(states, network.outputs).tolist()
    into, out = np.isin(network.target, states), np.isin(network.source, states)
    own = [*((state, 1) for state in states), (network.input_count, 0)]
    values = list(zip(network.source.tolist(), network.delay.tolist(), strict=True))
    columns = list(dict.fromkeys([*own, *(values[link] for link in np.flatnonzero(into))]))
    rows = list(dict.fromkeys([*states, network.input_count, *network.target[out].tolist()]))
    links = {(network.target[link], values[link]): link for link in network.trainable}
    places = np.array([[links.get((row, column), -1) for column in columns] for row in rows])
    places[len(own) :, len(own) :] = -1
    count = len(states)
    dense = (places[:count] >= 0).all() and (places[len(own) :, : len(own)] >= 0).all()
    return places if dense and 0 < count <= MOST_STATES and (network.delay[out] == 1).all() else None


def _slots(network: Network, places: Ints) -> Ints:
    states = network.target[places[: np.argmin(places[:, 0] >= 0), 0]]
    return np.searchsorted(network.plan.slots[: network.plan.dynamic, 0], states)


def _first_basis(trained: Trained, objective: Objective, places: Ints) -> StateBasis:
    """The effects come from the Hessian, taken as a product of a factor for targets and one for sources."""
    network, starts = trained.network, trained.starts
    count = len(_slots(network, places))
    values = objective.run(network, starts, network.source[places[0]])
    moments = values.T @ values / len(values) + 1e-12 * np.eye(values.shape[1])
    hessian = objective.normal(network, starts, objective.evaluate(network, starts)).ww
    columns = np.searchsorted(network.trainable, places[:, : count + 1])
    effects = np.mean(hessian[columns[:, None], columns] / np.diag(moments)[: count + 1], axis=2)
    weights = np.where(places >= 0, network.weight[places], 0)
    weights[count, count] = 1  # the constant is carried as a state that stays as it is, and costs nothing
    effects[count] = effects[:, count] = 0
    return StateBasis(weights, moments, effects, np.eye(count + 1))
