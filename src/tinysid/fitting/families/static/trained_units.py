"""Training a table's random enhancements too, by least squares: one net, or an ensemble with a net for each fold."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tinysid.arrays import Floats
from tinysid.fitting.families.static.table import SearchTable, TableFit, solve_readouts
from tinysid.network.enhancements import Value, expand, random_terms
from tinysid.network.families import ensemble
from tinysid.network.network import Network
from tinysid.network.running import free_run
from tinysid.parallel.pool import parallel_map
from tinysid.training.least_squares import least_squares
from tinysid.training.objective import Objective
from tinysid.training.result import Trained, early_stop

STEPS, TOLERANCE = 100, 6e-3  # of least squares, at normal effort
STEP_COST, MOST_UNITS = 4e8, 14  # multiplications in one step, and units, at normal effort
MOST_WEIGHTS = 1500  # even if the user names the number of units
DECAY, START_PENALTY = 3.0, 0.01  # in training; and for each row, on the first read-out
ROWS_PER_WEIGHT, FEWEST_ROWS, FEWEST_ROWS_IF_ASKED = 4, 40, 20
NEAR = 1.1  # errors within this factor are close enough for an ensemble to help
EFFECT_ROWS, LEAST_EFFECT = 1000, 0.3  # an input matters if it moves the outputs by this share of the squared error
FEWER_INPUTS = 0.75  # if no more than this share matter, the net is trained again on those


class NetShape(NamedTuple):
    values: Sequence[Value]
    units: int
    fold: int  # the one that validates it


def trained_units(table: SearchTable, values: Sequence[Value], direct: TableFit) -> list[TableFit]:
    """A net trained on all but the last fold. If it nears the best `direct` fit, also ensembles across folds."""
    options, last = table.options, len(table.folds) - 1
    shapes = [NetShape(values, units, last) for units in _unit_counts(table, len(values))]
    if len(values) < len(table.values):  # the direct fit may have missed an input that matters
        shapes += [NetShape(table.values, units, last) for units in _unit_counts(table, len(table.values))[-1:]]
    if not shapes or early_stop():
        return []
    fits = parallel_map(_train, table, shapes, "Training enhancements")
    best, shape = min(zip(fits, shapes, strict=True), key=lambda pair: pair[0].score)
    relevant = _relevant_inputs(best, shape.values)
    if 0 < len(relevant) <= FEWER_INPUTS * len(shape.values):  # idle inputs only add noise
        leaner_shape = NetShape(relevant, shapes[-1].units, last)
        leaner = _train(table, leaner_shape)
        if leaner.score < best.score:
            best, shape = leaner, leaner_shape
    # One fold may be easier than the rest, so compare on the same rows.
    if best.error > NEAR * direct.table.error(np.where(table.folds[last][:, None], direct.predictions, np.nan)):
        return []
    members = [*parallel_map(_train, table, [shape._replace(fold=fold) for fold in range(last)], "Validating"), best]
    if early_stop():
        return []
    predictions = np.fmax.reduce([member.predictions for member in members])
    single = replace(best, predictions=predictions, error=table.error(predictions))
    if options.hidden or options.max_links or options.prune not in ("auto", "none"):
        return [single]
    return [single, *_ensembles(single, [member.network for member in members], direct)]


def _ensembles(single: TableFit, members: list[Network], direct: TableFit) -> list[TableFit]:
    """The mean of the members; and the mean of that and the direct fit, since unlike models err in unlike ways."""
    table, names = single.table, single.table.whole.outputs
    outputs = np.array([free_run(member, table.samples.u) for member in members])
    mean = replace(
        single,
        name=f"{len(members)} × {single.name}",
        network=ensemble(members, names),
        error=_ensemble_error(table, single.predictions, outputs),
    )
    if direct.table.recentred or direct.error >= NEAR * single.error or table.whole.labels:
        return [mean]
    predictions = (single.predictions + direct.predictions) / 2
    blend = replace(
        mean,
        name=f"{mean.name} beside {direct.name}",
        network=ensemble([mean.network, direct.network], names),
        predictions=predictions,
        error=_ensemble_error(table, predictions, outputs / 2),
    )
    return [mean, blend]


def _relevant_inputs(fit: TableFit, values: Sequence[Value]) -> list[Value]:
    """The inputs whose effect on the outputs is not lost in the fit's own error."""
    u, loss = fit.table.samples.u[:EFFECT_ROWS], fit.table.whole.loss
    usual = loss.predictions(free_run(fit.network, u))

    def effect(signal: int) -> float:
        fixed = u.copy()
        fixed[:, signal] = u[:, signal].mean()
        return float(np.mean(np.square(loss.residuals(usual, free_run(fit.network, fixed)))))

    floor = LEAST_EFFECT * np.nanmean(np.square(fit.residuals))
    return [(signal, lag) for signal, lag in values if effect(signal) > floor]


def _ensemble_error(table: SearchTable, predictions: Floats, outputs: Floats) -> float:
    """The error of the members' mean: their own, less their variance (Krogh and Vedelsby), and at least half of it.

    `outputs` are on rows that most members were trained on, where they agree best, so this errs on the high side.
    """
    if table.whole.labels:
        gain = np.mean([table.error(own) for own in outputs]) - table.error(outputs.mean(axis=0))
        error = table.error(predictions)
        return max(error - float(gain), error / 2)
    squares = table.mean_squares(predictions - table.samples.y)
    variance = table.mean_squares(outputs.std(axis=0))
    return float(np.sqrt(np.maximum(squares - variance, squares / 4)).mean())


def _unit_counts(table: SearchTable, inputs: int) -> list[int]:
    """How many units to try: within the work allowed, and with fewer weights than the rows can determine."""
    options = table.options
    rows, outputs = table.samples.y.shape
    affordable = np.sqrt(STEP_COST * options.work / (rows * outputs))
    per_unit, linear = inputs + 1 + outputs, (inputs + 1) * outputs
    if options.hidden:
        small = options.hidden * per_unit + linear <= min(2 * affordable, MOST_WEIGHTS)
        return [options.hidden] if small and rows >= FEWEST_ROWS_IF_ASKED else []
    weights = min(affordable, rows / ROWS_PER_WEIGHT, 3 * (options.max_links or np.inf))
    most = int(min((weights - linear) // per_unit, MOST_UNITS * options.work**0.4))
    return [units for units in (most // 3, most) if units >= 2 and rows >= FEWEST_ROWS]


def _train(table: SearchTable, shape: NetShape) -> TableFit:
    validation, work = table.folds[shape.fold], table.options.work
    objective = Objective(table.samples, validation)
    start = Trained.of(_untrained(table, shape), objective, decay=DECAY)
    steps = table.options.epochs or int(STEPS * work**0.5)
    trained = least_squares(start, objective, steps, tolerance=TOLERANCE / work**0.5)
    predictions = np.where(validation[:, None], free_run(trained.network, table.samples.u), np.nan)
    name = f"{shape.units} trained units"
    return TableFit(name, table, trained.network, predictions, table.error(predictions), DECAY, stop=trained.stop)


def _untrained(table: SearchTable, shape: NetShape) -> Network:
    """Random units under a directly solved read-out."""
    part = replace(table, rows=table.rows[~table.folds[shape.fold]])
    rng = np.random.default_rng([table.options.seed, shape.fold])
    terms = expand(shape.values, (), 1) + random_terms(shape.values, part.inputs(shape.values), shape.units, 1.0, rng)
    solution = solve_readouts(part, part.design(terms), START_PENALTY * len(part.rows))
    return table.network(solution.readouts, frozen=False)
