"""How the fast genetic search makes one child: it gains a few links and loses a few, and inherits its weights."""

from dataclasses import dataclass

import numpy as np

from tinysid.arrays import Bools, Floats
from tinysid.network.lanes import run_lanes
from tinysid.pruning.curvature import Curvature, Cut
from tinysid.pruning.problem import CALL_WORK, Problem, Subnet

SCREENED, SIMULATED = 32, 8  # masks that the Hessian ranks for one child, and the best of them that are run
MOST_CELLS = 200_000  # of Hessians in one screening
STEPS, ROUNDS = 3, 12  # a child trains in short rounds, for as long as it looks like catching up
TOLERANCE = 1e-3  # the share of the error that a step or a round must gain
PROMISING, LOOK_AHEAD = 2, 4  # a child trains on if within this factor of the score to beat, and so many rounds from it
FAILED_CUT = 20  # a child that scores this many times its parent's is cut again, gradually
SIMULATING, SHORTLIST = 0.5, 4  # the chance that masks are run to choose one; else it is drawn from the best few
OFFERED, OFFERED_SHARE = 4, 0.5  # absent links drawn for a child to gain: so many, and this share of the parent's
MOST_GAINED, GAIN_NOISE = 3, 3  # links gained beyond the need, and the scale of the noise on their logarithmic gains
WORK_PER_CELL = 3e-8


@dataclass(frozen=True, eq=False)
class Mating:
    """A child of about `links` links is wanted. It is trained in full only if it nears the `score_to_beat`."""

    parent: Subnet
    mate: Subnet
    links: int
    score_to_beat: float
    seed: tuple[int, ...]


@np.errstate(all="ignore")
def breed(problem: Problem, mating: Mating) -> tuple[Subnet, float]:
    """The child, and the work that it took."""
    problem, rng = problem.fresh(), np.random.default_rng(mating.seed)
    grown = _grown(problem, mating, rng)
    curvature = Curvature(problem, grown)
    cuts = _screened(curvature, mating, rng)
    if rng.random() < SIMULATING:
        cut = _best_simulated(curvature, cuts[:SIMULATED])
    else:
        cut = cuts[rng.integers(min(SHORTLIST, len(cuts)))]
    child = curvature.apply(cut)
    if not child.score < FAILED_CUT * mating.parent.score:
        child = problem.cut_gradually(grown, cut.kept, STEPS)
    child = problem.refit(child, STEPS, TOLERANCE)
    if child.score < PROMISING * mating.score_to_beat:
        for _ in range(ROUNDS):
            before = child.score
            child = problem.refit(child, STEPS, TOLERANCE)
            gain = before - child.score
            if not (gain > TOLERANCE * before and child.score - LOOK_AHEAD * gain < mating.score_to_beat):
                break
    return child, problem.spent


def _grown(problem: Problem, mating: Mating, rng: np.random.Generator) -> Subnet:
    """The parent with the links that its child might gain: its mate's and some at random. They start at zero."""
    network, parent = problem.network, mating.parent
    absent = problem.whole.kept & ~parent.kept
    chance = (OFFERED + OFFERED_SHARE * parent.links) / max((absent & ~network.frozen).sum(), 1)
    alive = np.isin(np.arange(len(network.kinds)), network.target[parent.kept])
    alive[: network.input_count + 1] = alive[network.outputs] = True
    between = alive[network.source] & alive[network.target]
    drawn = rng.random(len(absent)) < np.where(between, 2 * chance, chance / 2)
    keep = parent.kept | (absent & (drawn | mating.mate.kept | network.frozen))
    # A unit that comes back needs something to compute, so it takes the weights of whoever had it.
    donated = np.where(mating.mate.kept, mating.mate.weight, network.weight)
    return problem.cut(parent, keep, np.where(network.frozen | ~alive[network.target], donated, parent.weight))


def _screened(curvature: Curvature, mating: Mating, rng: np.random.Generator) -> list[Cut]:
    """Random masks near the parent's, each with its best weights by the quadratic model, the most promising first."""
    problem, columns, hessian = curvature.problem, curvature.columns, curvature.hessian
    network, old = problem.network, mating.parent.kept[columns]
    count = int(np.clip(MOST_CELLS // max(len(columns), 1) ** 2, 2, SCREENED))
    lanes, wanted = np.arange(count), curvature.gradient + hessian @ curvature.weights

    def solved(masks: Bools) -> tuple[Floats, Floats]:
        both = masks[:, :, None] & masks[:, None, :]
        inverse = np.linalg.inv(np.where(both, hessian, np.eye(len(columns)))) * both
        return inverse, inverse @ wanted

    # The links into a unit that comes back go with its readers, and are not trained until it is read.
    revived = ~np.isin(network.target[columns], [*network.target[mating.parent.kept], *network.outputs])
    # Each mask gains links, drawn by how much each would lower the cost; and then loses its least salient ones.
    inverse, weights = solved(old[None])
    unexplained = np.diag(hessian) - np.sum(hessian @ inverse[0] * hessian, axis=1)
    gains = (wanted - hessian @ weights[0]) ** 2 / np.maximum(unexplained, 1e-9 * np.diag(hessian))
    draws = np.where(old | revived, -np.inf, np.log(gains + 1e-9) + GAIN_NOISE * rng.gumbel(size=(count, len(columns))))
    gaining = max(mating.links - mating.parent.links, 0) + rng.integers(1, MOST_GAINED + 1, count)
    gained = (np.argsort(np.argsort(-draws)) < gaining[:, None]) & (draws > -np.inf)
    masks = old | gained
    inverse, weights = solved(masks)
    losing = mating.parent.links + gained.sum(axis=1) - mating.links
    for turn in range(losing.max()):
        # Keeping what was just gained makes a swap, so the search can move among masks of one size.
        removable = masks & problem.removable[columns] & ~(gained & (turn == 0))
        saliencies = weights**2 / np.diagonal(inverse, axis1=1, axis2=2) * np.exp(rng.normal(0, 1, masks.shape))
        lost = np.where(removable, saliencies, np.inf).argmin(axis=1)
        acting = (turn < losing) & removable[lanes, lost]
        move = inverse[lanes, lost] * acting[:, None]
        step = move / np.where(acting, move[lanes, lost], 1)[:, None]
        weights = weights - step * weights[lanes, lost, None]
        inverse = inverse - step[:, :, None] * move[:, None, :]
        masks[lanes, lost] &= ~acting
    problem.spent += CALL_WORK + WORK_PER_CELL * count * len(columns) ** 2
    weights = np.where(revived, curvature.weights, np.nan_to_num(weights) * masks)
    change = weights - curvature.weights
    rises = np.sum(change @ hessian * change, axis=1) - 2 * change @ curvature.gradient
    cuts: dict[bytes, Cut] = {}
    for lane in np.argsort(rises):
        kept = curvature.subnet.kept.copy()
        kept[columns] = masks[lane] | revived
        cuts.setdefault(kept.tobytes(), Cut(kept, weights[lane], rises[lane]))
    return list(cuts.values())


def _best_simulated(curvature: Curvature, cuts: list[Cut]) -> Cut:
    """The masks share the grown network's topology, so they run in lock-step."""
    problem, trained = curvature.problem, curvature.subnet.trained
    network, objective = trained.network, problem.objective
    weights = np.array([network.with_trainable(cut.weights).weight for cut in cuts])
    runs = run_lanes(
        network, weights, objective.samples.u, objective.segments, objective.states(network, trained.starts)
    )
    problem.spent += problem.run_work(network) * (1 + len(cuts) / 3)
    return cuts[int(np.argmin([objective.error(run, objective.trained_cells) for run in runs]))]
