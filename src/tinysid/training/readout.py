"""Direct solutions for a read-out: ridge regression, and Newton's method for classes. Each validates its penalty."""

from collections.abc import Sequence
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
    parts = [(scores[~held], targets[~held]) for held in folds]
    weights = [np.zeros((scores.shape[1], classes))] * max(len(folds), 1)
    penalties = basis.largest * 10.0 ** np.arange(0.5, -8.1, -0.5) if penalty is None else [penalty]
    best, best_loss = (penalties[0], weights, np.full(targets.shape, np.nan)), np.inf
    for own in penalties if folds else ():
        weights = [_newton(*part, own, start, 1e-3) for part, start in zip(parts, weights, strict=True)]
        predictions = np.full(targets.shape, np.nan)
        for held, fitted in zip(folds, weights, strict=True):
            predictions[held] = scores[held] @ fitted
        loss = log_loss(predictions, targets)
        if loss < best_loss - 1e-4:
            best, best_loss = (own, weights, predictions), loss
        elif loss > 1.02 * best_loss or own < best[0] / 20 or early_stop():
            break
    fitted = _newton(scores, targets, best[0], np.mean(best[1], axis=0), 1e-7)
    return basis.readout(fitted[:-1], fitted[-1], best[0], best[2])


def log_loss(logits: Floats, targets: Floats) -> float:
    """The mean over the rows that have logits."""
    return float(-np.nanmean(np.log((targets * softmax(logits)).sum(axis=1) + 1e-30)))


def _newton(scores: Floats, targets: Floats, penalty: float, weights: Floats, tolerance: float) -> Floats:
    """Newton steps, each solved by conjugate gradients, so that many classes need no Hessian in memory."""
    # The bias, last, has a slight penalty of its own: a class may be absent from a fold.
    precision, squares = np.append(np.full(len(weights) - 1, penalty), 0.01)[:, None], np.square(scores)

    def cost(weights: Floats) -> tuple[float, Floats]:
        chances = softmax(scores @ weights)
        return np.sum(precision * weights**2) / 2 - np.sum(np.log((targets * chances).sum(axis=1) + 1e-300)), chances

    value, chances = cost(weights)
    for _ in range(50):
        downhill = scores.T @ (targets - chances) - precision * weights
        step = _solve(scores, chances, precision, squares.T @ (chances * (1 - chances)) + precision, downhill)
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


def _solve(scores: Floats, chances: Floats, precision: Floats, diagonal: Floats, right: Floats) -> Floats:
    """H⁻¹ right, roughly, where H is the Hessian of the penalised log loss and `diagonal` is its diagonal."""
    from scipy.sparse.linalg import LinearOperator, cg

    def times_hessian(flat: Floats) -> Floats:
        direction = flat.reshape(right.shape)
        change = chances * (scores @ direction)
        return (scores.T @ (change - chances * change.sum(axis=1, keepdims=True)) + precision * direction).ravel()

    hessian = LinearOperator((right.size, right.size), times_hessian, dtype=float)
    scaling = LinearOperator((right.size, right.size), lambda flat: flat / diagonal.ravel(), dtype=float)
    return cg(hessian, right.ravel(), rtol=0.05, maxiter=30, M=scaling)[0].reshape(right.shape)
