"""Direct solutions for a read-out: ridge regression, and Newton's method for classes. Each validates its penalty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tinysid.arrays import Bools, Floats
from tinysid.training.objective import softmax
from tinysid.training.result import early_stop

WORST_CONDITION = 1e9  # beyond this the weights cancel each other, and single precision loses the output


@dataclass(frozen=True, eq=False)
class Readout:
    """outputs = features @ weights + bias. `predictions` are out of sample, and NaN on rows that were not validated."""

    weights: Floats
    bias: Floats
    penalty: float
    predictions: Floats


class Basis:
    """The features along their principal axes, where a penalty on the weights is diagonal."""

    def __init__(self, features: Floats, bias: bool) -> None:
        self.mean = features.mean(axis=0) * bias
        centred = features - self.mean
        wide = centred.shape[1] > len(centred)
        squares, axes = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
        self.largest = float(squares.max(initial=1e-30))
        self.least = 0.0 if wide else max(float(squares.min(initial=self.largest)), 0.0)
        kept = squares > 1e-13 * self.largest
        self.squares = squares[kept]
        self.axes = centred.T @ (axes[:, kept] / np.sqrt(self.squares)) if wide else axes[:, kept]
        self.scores = centred @ self.axes

    def readout(self, weights: Floats, bias: Floats, penalty: float, predictions: Floats) -> Readout:
        weights = self.axes @ weights
        return Readout(weights, bias - self.mean @ weights, penalty, predictions)


def ridge(features: Floats, targets: Floats, *, bias: bool = True, penalty: float | None = None) -> Readout:
    """Minimise |t − Φw − b|² + λ|w|², with each output's λ chosen by its exact leave-one-out error."""
    basis, rows = Basis(features, bias), len(features)
    grid = basis.largest * 10.0 ** np.arange(3, -17, -0.5)
    penalties = grid[grid + basis.least >= basis.largest / WORST_CONDITION] if penalty is None else np.array([penalty])
    shrink = 1 / (basis.squares[:, None] + penalties)
    slack = np.maximum(1 - bias / rows - np.square(basis.scores) @ shrink, 0)  # one less each row's leverage
    mean = targets.mean(axis=0) * bias
    weights, predictions, chosen = np.empty((len(shrink), len(mean))), np.empty(targets.shape), []
    for output, target in enumerate((targets - mean).T):
        path = (target @ basis.scores)[:, None] * shrink
        left_out = (target[:, None] - basis.scores @ path) / np.maximum(slack, 1e-12)
        best = int(np.argmin(np.where(slack.min(axis=0) > 1e-10, np.square(left_out).sum(axis=0), np.inf)))
        weights[:, output], predictions[:, output] = path[:, best], targets[:, output] - left_out[:, best]
        chosen.append(penalties[best])
    return basis.readout(weights, mean, float(np.median(chosen)), predictions)


def logistic(features: Floats, targets: Floats, folds: Sequence[Bools], penalty: float | None = None) -> Readout:
    """Minimise the deviance of softmax(Φw + b) + λ|w|², with λ chosen by the log loss on the rows of `folds`."""
    basis, classes = Basis(features, bias=True), targets.shape[1]
    scores = np.column_stack([basis.scores, np.ones(len(features))])
    weights = np.zeros((classes, max(len(folds), 1), scores.shape[1]))
    penalties = basis.largest * 10.0 ** np.arange(0.5, -8.1, -0.5) if penalty is None else [penalty]
    best, best_loss = (penalties[0], weights, np.full(targets.shape, np.nan)), np.inf
    for own in penalties if folds else ():
        weights = _newton(scores, targets, ~np.array(folds), own, weights, 1e-3)
        predictions = np.full(targets.shape, np.nan)
        for held, fitted in zip(folds, weights.transpose(1, 2, 0), strict=True):
            predictions[held] = scores[held] @ fitted
        loss = log_loss(predictions, targets)
        if loss < best_loss - 1e-4:
            best, best_loss = (own, weights, predictions), loss
        elif loss > 1.02 * best_loss or own < best[0] / 20 or early_stop():
            break
    every = np.ones((1, len(scores)), dtype=bool)
    fitted = _newton(scores, targets, every, best[0], best[1].mean(axis=1, keepdims=True), 1e-7)[:, 0].T
    return basis.readout(fitted[:-1], fitted[-1], best[0], best[2])


def log_loss(logits: Floats, targets: Floats) -> float:
    """The mean over the rows that have logits."""
    return float(-np.nanmean(np.log((targets * softmax(logits)).sum(axis=1) + 1e-30)))


def _newton(scores: Floats, targets: Floats, used: Bools, penalty: float, weights: Floats, tolerance: float) -> Floats:
    """Newton steps, each solved by conjugate gradients, so that many classes need no Hessian in memory.

    All folds are solved at once, since on a small table the cost is in the number of calls. `used` is by fold and row,
    and `weights` by class, fold and score.
    """
    # The bias, last, has a slight penalty of its own: a class may be absent from a fold.
    precision, squares = np.append(np.full(scores.shape[1] - 1, penalty), 0.01), np.square(scores)
    wanted = np.ascontiguousarray(targets.T)[:, None]

    def cost(weights: Floats) -> tuple[float, Floats]:
        logits = _times(weights, scores.T)
        chances = np.exp(logits - logits.max(axis=0))
        chances /= chances.sum(axis=0)
        deviance = -np.sum(used * np.log((wanted * chances).sum(axis=0) + 1e-300))
        return np.sum(precision * weights**2) / 2 + deviance, chances * used

    def times_hessian(direction: Floats) -> Floats:
        change = chances * _times(direction, scores.T)
        return _times(change - chances * change.sum(axis=0), scores) + precision * direction

    value, chances = cost(weights)
    for _ in range(50):
        downhill = _times(wanted * used - chances, scores) - precision * weights
        step = _solve(times_hessian, _times(chances * (1 - chances), squares) + precision, downhill)
        for _ in range(30):
            trial_value, trial_chances = cost(weights + step)
            if trial_value <= value:
                break
            step /= 2
        else:
            break
        weights, gained, value, chances = weights + step, value - trial_value, trial_value, trial_chances
        if gained <= tolerance * value:
            break
    return weights


def _times(stack: Floats, matrix: Floats) -> Floats:
    """stack @ matrix, as one product."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:-1], -1)


def _solve(times_hessian: Callable[[Floats], Floats], diagonal: Floats, right: Floats) -> Floats:
    """H⁻¹ right, roughly, given H's diagonal."""
    from scipy.sparse.linalg import LinearOperator, cg

    shape = right.size, right.size
    hessian = LinearOperator(shape, lambda flat: times_hessian(flat.reshape(right.shape)).ravel(), dtype=float)
    scaling = LinearOperator(shape, lambda flat: flat / diagonal.ravel(), dtype=float)
    return cg(hessian, right.ravel(), rtol=0.05, maxiter=30, M=scaling)[0].reshape(right.shape)
