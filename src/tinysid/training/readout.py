"""Direct solutions for a read-out: ridge regression, and Newton's method for classes. Each validates its penalty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tinysid.arrays import Bools, Floats
from tinysid.training.losses import LOG
from tinysid.training.result import early_stop

WORST_CONDITION = 1e9  # beyond this the weights cancel each other, and single precision loses the output
# The penalties tried, as shares of the largest squared singular value.
RIDGE_PENALTIES = 10.0 ** np.arange(3, -17, -0.5)
LOGISTIC_PENALTIES = 10.0 ** np.arange(0.5, -8.1, -0.5)
# The search down them takes gains above the first figure. It ends this far above the best loss, or below its penalty.
LEAST_GAIN, WORSE_LOSS, PAST_BEST = 1e-4, 1.02, 20
BIAS_PENALTY = 0.01  # a class may be absent from a fold
NEWTON_STEPS, HALVINGS = 50, 30
SEARCH_TOLERANCE, FINAL_TOLERANCE = 1e-3, 1e-7
CG_STEPS, CG_TOLERANCE = 30, 0.05


@dataclass(frozen=True, eq=False)
class Readout:
    """outputs = features @ weights + bias. `predictions` are out of sample, and NaN on rows that were not validated."""

    weights: Floats
    bias: Floats
    penalty: float
    predictions: Floats


class PrincipalAxes:
    """The features along their principal axes, where a penalty on the weights is diagonal. `scores` are unweighted."""

    def __init__(self, features: Floats, bias: bool, row_weights: Floats) -> None:
        self.mean = row_weights @ features / row_weights.sum() if bias else np.zeros(features.shape[1])
        roots = np.sqrt(row_weights)[:, None]
        centred = features - self.mean
        centred *= roots
        wide = centred.shape[1] > len(centred)
        squares, axes = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
        self.largest = float(squares.max(initial=1e-30))
        self.least = 0.0 if wide else max(float(squares.min(initial=self.largest)), 0.0)
        kept = squares > 1e-13 * self.largest
        self.squares = squares[kept]
        self.axes = centred.T @ (axes[:, kept] / np.sqrt(self.squares)) if wide else axes[:, kept]
        self.scores = centred @ self.axes
        self.scores /= roots

    def readout(self, weights: Floats, bias: Floats, penalty: float, predictions: Floats) -> Readout:
        weights = self.axes @ weights
        return Readout(weights, bias - self.mean @ weights, penalty, predictions)


def ridge(
    features: Floats,
    targets: Floats,
    *,
    bias: bool = True,
    penalty: float | None = None,
    row_weights: Floats | None = None,
) -> Readout:
    """Minimise |t − Φw − b|² + λ|w|², with each output's λ chosen by its exact leave-one-out error."""
    row_weights = np.ones(len(features)) if row_weights is None else row_weights
    basis, total = PrincipalAxes(features, bias, row_weights), row_weights.sum()
    grid = basis.largest * RIDGE_PENALTIES
    penalties = grid[grid + basis.least >= basis.largest / WORST_CONDITION] if penalty is None else np.array([penalty])
    shrink = 1 / (basis.squares[:, None] + penalties)
    leverage = row_weights[:, None] * (np.square(basis.scores) @ shrink + (1 / total if bias else 0))
    slack = np.maximum(1 - leverage, 1e-12)
    interpolates = slack.min(axis=0) <= 1e-10  # so that the leave-one-out error is lost in rounding
    mean = row_weights @ targets / total if bias else np.zeros(targets.shape[1])
    weights, predictions = np.empty((len(shrink), len(mean))), np.empty(targets.shape)
    chosen = []
    for output, target in enumerate((targets - mean).T):
        path = ((row_weights * target) @ basis.scores)[:, None] * shrink
        left_out = (target[:, None] - basis.scores @ path) / slack
        best = int(np.argmin(np.where(interpolates, np.inf, row_weights @ np.square(left_out))))
        weights[:, output] = path[:, best]
        predictions[:, output] = targets[:, output] - left_out[:, best]
        chosen.append(penalties[best])
    return basis.readout(weights, mean, float(np.median(chosen)), predictions)


def logistic(
    features: Floats,
    targets: Floats,
    folds: Sequence[Bools],
    penalty: float | None = None,
    row_weights: Floats | None = None,
) -> Readout:
    """Minimise the deviance of softmax(Φw + b) + λ|w|², with λ chosen by the log loss on the rows of `folds`."""
    row_weights = np.ones(len(features)) if row_weights is None else row_weights
    basis = PrincipalAxes(features, True, row_weights)
    scores = np.column_stack([basis.scores, np.ones(len(features))])
    weights = np.zeros((targets.shape[1], max(len(folds), 1), scores.shape[1]))
    penalties = basis.largest * LOGISTIC_PENALTIES if penalty is None else [penalty]
    best_loss, best_penalty, best_weights = np.inf, penalties[0], weights
    best_predictions = np.full(targets.shape, np.nan)
    for own in penalties if folds else ():
        weights = _newton(scores, targets, ~np.array(folds) * row_weights, own, weights, SEARCH_TOLERANCE)
        predictions = np.full(targets.shape, np.nan)
        for fold, fitted in zip(folds, weights.transpose(1, 2, 0), strict=True):
            predictions[fold] = scores[fold] @ fitted
        loss = LOG.error(targets, predictions, ~np.isnan(predictions) * row_weights[:, None])
        if loss < best_loss - LEAST_GAIN:
            best_loss, best_penalty, best_weights, best_predictions = loss, own, weights, predictions
        elif loss > WORSE_LOSS * best_loss or own < best_penalty / PAST_BEST or early_stop():
            break
    start = best_weights.mean(axis=1, keepdims=True)
    fitted = _newton(scores, targets, row_weights[None], best_penalty, start, FINAL_TOLERANCE)[:, 0].T
    return basis.readout(fitted[:-1], fitted[-1], best_penalty, best_predictions)


def _newton(scores: Floats, targets: Floats, used: Floats, penalty: float, weights: Floats, tolerance: float) -> Floats:
    """Newton steps, each solved by conjugate gradients, so that many classes need no Hessian in memory.

    All folds are solved at once, since on a small table the cost is in the number of calls. `used` holds each row's
    weight in each fold. `weights` are by class, fold and score, and the last score is the bias.
    """
    precision, squares = np.append(np.full(scores.shape[1] - 1, penalty), BIAS_PENALTY), np.square(scores)
    wanted = np.ascontiguousarray(targets.T)[:, None]

    def cost(weights: Floats) -> tuple[float, Floats]:
        logits = _times(weights, scores.T)
        chances = np.exp(logits - logits.max(axis=0))
        chances /= chances.sum(axis=0)
        deviance = -np.sum(used * np.log((wanted * chances).sum(axis=0) + 1e-300))
        return np.sum(precision * weights**2) / 2 + deviance, chances

    def times_hessian(direction: Floats) -> Floats:
        change = weighted * _times(direction, scores.T)
        return _times(change - chances * change.sum(axis=0), scores) + precision * direction

    value, chances = cost(weights)
    for _ in range(NEWTON_STEPS):
        weighted = chances * used
        downhill = _times(wanted * used - weighted, scores) - precision * weights
        step = _solve(times_hessian, _times(weighted * (1 - chances), squares) + precision, downhill)
        for _ in range(HALVINGS):
            trial_value, trial_chances = cost(weights + step)
            if trial_value <= value:
                break
            step /= 2
        else:
            break
        gained = value - trial_value
        weights, value, chances = weights + step, trial_value, trial_chances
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
    return cg(hessian, right.ravel(), rtol=CG_TOLERANCE, maxiter=CG_STEPS, M=scaling)[0].reshape(right.shape)
