"""Training a table's random enhancements too, by least squares, alone or as a committee over the folds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.fitting.families.static.table import Fit, Table, solve_readouts
from tinysid.network.enhancements import Value, expand, random_terms
from tinysid.network.families import ensemble
from tinysid.network.network import Network
from tinysid.network.running import free_run
from tinysid.parallel.pool import parallel_map
from tinysid.training.least_squares import least_squares
from tinysid.training.objective import Objective, softmax
from tinysid.training.result import Trained, early_stop

STEPS, DECAY, NEAR = 100, 3.0, 1.1
STEP_COST = 4e8  # multiplications in one step, at normal effort
Task = tuple[Sequence[Value], int, int]  # the inputs, the number of units, and the fold that is held back


def trained_units(table: Table, values: Sequence[Value], rival: Fit) -> list[Fit]:
    """A net trained on all but the last fold. If it comes near `rival`: also committees, with a net for each fold."""
    options, last = table.options, len(table.folds) - 1
    tasks = [(values, count, last) for count in _counts(table, len(values))]
    if len(values) < len(table.values):  # the rival may have missed an input that matters
        tasks += [(table.values, count, last) for count in _counts(table, len(table.values))[-1:]]
    fits = parallel_map(_train, table, tasks, "Training enhancements")
    if not fits:
        return []
    best, (values, count, _) = min(zip(fits, tasks, strict=True), key=lambda pair: pair[0].score)
    if len(felt := _felt_inputs(best, values)) <= 0.75 * len(values) and felt:  # idle inputs only add noise
        most = tasks[-1][1]
        leaner = _train(table, (felt, most, last))
        best, values, count = min((best, values, count), (leaner, felt, most), key=lambda one: one[0].score)
    # One fold may be easier than the rest, so compare on the same rows.
    if best.error > NEAR * rival.table.error(np.where(table.folds[last][:, None], rival.predictions, np.nan)):
        return []
    members = [*parallel_map(_train, table, [(values, count, fold) for fold in range(last)], "Validating"), best]
    if early_stop():
        return []
    predictions = np.fmax.reduce([member.predictions for member in members])
    single = replace(best, predictions=predictions, error=table.error(predictions))
    if options.hidden or options.max_links or options.prune not in ("auto", "none"):
        return [single]

    outputs, names = np.array([free_run(one.network, table.samples.u) for one in members]), table.whole.outputs
    network, name = ensemble([one.network for one in members], names), f"{len(members)} × {best.name}"
    fits = [single, replace(single, name=name, network=network, error=_mean_error(table, predictions, outputs))]
    if rival.table is table and rival.error < NEAR * single.error and not table.whole.labels:
        # Unlike models err in unlike ways.
        network, blend = ensemble([network, rival.network], names), (predictions + rival.predictions) / 2
        name, error = f"{name} beside {rival.name}", _mean_error(table, blend, outputs / 2)
        fits.append(replace(single, name=name, network=network, predictions=blend, error=error))
    return fits


def _felt_inputs(fit: Fit, values: Sequence[Value]) -> list[Value]:
    """The inputs whose effect on the outputs is not lost in the fit's own error."""
    u, squash = fit.table.samples.u[:1000], softmax if fit.table.whole.labels else np.asarray
    outputs, floor = squash(free_run(fit.network, u)), 0.3 * np.nanmean(np.square(fit.misses))

    def effect(signal: int) -> float:
        flat = u.copy()
        flat[:, signal] = u[:, signal].mean()
        return float(np.mean(np.square(squash(free_run(fit.network, flat)) - outputs)))

    return [value for value in values if effect(value[0]) > floor]


def _mean_error(table: Table, predictions: Floats, outputs: Floats) -> float:
    """The error of the members' mean, which is less than their own by their spread.

    `outputs` are on rows that most members were trained on, where they agree best, so this errs on the high side.
    """
    if table.whole.labels:
        gain = np.log(softmax(outputs.mean(axis=0)) + 1e-30) - np.log(softmax(outputs) + 1e-30).mean(axis=0)
        error = table.error(predictions)
        return max(error - float(np.mean(np.sum(gain * table.samples.y, axis=1))), error / 2)
    squares = np.nanmean(np.square(predictions - table.samples.y), axis=0)
    return float(np.sqrt(np.maximum(squares - outputs.var(axis=0).mean(axis=0), squares / 4)).mean())


def _counts(table: Table, inputs: int) -> list[int]:
    """How many units to try: within the work allowed, and with fewer weights than the rows can settle."""
    options, (rows, outputs) = table.options, table.samples.y.shape
    weights = np.sqrt(STEP_COST * options.work / (rows * outputs))
    each, direct = inputs + 1 + outputs, (inputs + 1) * outputs
    if options.hidden:
        return [options.hidden] if options.hidden * each + direct <= min(2 * weights, 1500) and rows >= 20 else []
    weights = min(weights, rows / 4, 3 * (options.max_links or np.inf))
    most = int(min((weights - direct) // each, 14 * options.work**0.4))
    return [count for count in (most // 3, most) if count >= 2 and rows >= 40]


def _train(table: Table, task: Task) -> Fit:
    _, count, fold = task
    held, samples = table.folds[fold], table.samples
    objective = Objective(samples, held)
    start = Trained.of(_untrained(table, task), objective, decay=DECAY)
    steps = table.options.epochs or int(STEPS * table.options.work**0.5)
    trained = least_squares(start, objective, steps, tolerance=6e-3 / table.options.work**0.5)
    network = trained.network
    predictions = np.where(held[:, None], free_run(network, samples.u), np.nan)
    return Fit(
        f"{count} trained units", table, network, predictions, table.error(predictions), DECAY, stop=trained.stop
    )


def _untrained(table: Table, task: Task) -> Network:
    """Random units under a directly solved read-out."""
    values, count, fold = task
    options, part = table.options, replace(table, rows=table.rows[~table.folds[fold]])
    rows, rng = part.samples.u[:, [signal for signal, _ in values]], np.random.default_rng([options.seed, fold])
    terms = expand(values, (), 1) + random_terms(values, rows, count, 1.0, rng)
    return table.network(solve_readouts(part, part.design(terms), 0.01 * len(rows))[0], frozen=False)
