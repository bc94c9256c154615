"""The classic functional-link net: every term of fixed enhancements, and a read-out trained by the delta rule."""

from dataclasses import replace

import numpy as np

from tinysid.arrays import Bools, Floats
from tinysid.errors import DataError, OptionError
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.descriptions import titled
from tinysid.fitting.families.classic.schedules import advice_on, schedule_of
from tinysid.fitting.families.narx.lags import given_lags, lagged_values, regression
from tinysid.fitting.families.narx.trials import measured_start
from tinysid.fitting.families.terms import TermConstraints, bounds_of, check_size, ranges_of
from tinysid.fitting.options import Options
from tinysid.network.enhancements import (
    POLYNOMIAL,
    Features,
    Term,
    Value,
    count_terms,
    expand,
    functional_link,
    random_terms,
)
from tinysid.network.kinds import Kind
from tinysid.selection.folds import validation_rows
from tinysid.training.delta import DeltaRule
from tinysid.training.descent import Schedule, descend
from tinysid.training.objective import Objective, softmax
from tinysid.training.result import Stop, Trained
from tinysid.training.samples import Samples, Scaling

DEPTH, RANDOM_UNITS, EPOCHS, MOST_TERMS = 2, 20, 5000, 6000
FEWEST_TO_VALIDATE = 100


def fit_delta(samples: Samples, options: Options) -> Candidate:
    """Trained on all rows. A second run, which holds some back, gives the error to expect."""
    if samples.labels and options.activation == "linear":
        raise OptionError("A classifier's outputs are logistic; leave out --activation linear")
    constraints = TermConstraints.of(samples, options)
    samples = samples.uncentred() if constraints and not samples.labels else samples
    if options.activation == "logistic" and not samples.labels:
        samples = _between_0_and_1(samples)
    trained, objective, schedule = _train(samples, None, options, constraints)
    family = "fln" if samples.static else "narx"
    description = titled(family, f"{len(trained.network.trainable)} weights", "delta")
    warnings = advice_on(trained, schedule)
    candidate = Candidate(
        trained, objective, description, warnings=warnings, final=True, family=family, trainer="delta"
    )
    if len(objective.rows) < FEWEST_TO_VALIDATE:
        return candidate
    trial, objective, _ = _train(samples, validation_rows(samples), options, constraints)
    if trial.stop in (Stop.DIVERGED, Stop.INTERRUPTED, Stop.TIME_LIMIT):
        return candidate
    outputs, residuals = objective.run(trial.network, trial.starts), np.full(samples.y.shape, np.nan)
    misses = objective.y - (softmax(outputs) if samples.labels else outputs)
    residuals[objective.rows] = np.where(objective.validation_cells, misses, np.nan)
    return replace(candidate, validation_error=trial.validation_error, validation_residuals=residuals)


def _train(
    samples: Samples, held: Bools | None, options: Options, constraints: TermConstraints
) -> tuple[Trained, Objective, Schedule]:
    values, table, targets = _patterns(samples, held, options, constraints)
    enhance = options.enhance or (("random",) if options.hidden else POLYNOMIAL)
    degree = options.degree or (3 if samples.static and len(values) <= 4 else 2)
    hidden = (RANDOM_UNITS if options.hidden is None else options.hidden) * ("random" in enhance and bool(values))
    count, rng = count_terms(len(values), enhance, degree) + hidden, np.random.default_rng(options.seed)
    check_size(count, count * len(table), "--degree, --lags or --hidden", MOST_TERMS)
    terms = expand(values, enhance, degree)
    terms = constraints.added_to(terms + (random_terms(values, table, hidden, 1.5, rng) if hidden else []))
    others = {term for own in constraints.forced for term in own} - set(
        expand(values, enhance, degree) if constraints else ()
    )
    pairs = zip(constraints.forced, constraints.forbidden, strict=True)
    linked = np.array([[t in own or not (t in banned or t in others) for t in terms] for own, banned in pairs]).T
    silent = len(samples.labels or ()) == 2  # two classes share one logistic output, so the first logit is zero
    targets, linked = targets[:, silent:], linked[:, silent:]

    ranges, logistic = ranges_of(samples), bool(samples.labels) or options.activation == "logistic"
    rule = DeltaRule(Features(terms, values, ranges)(table), targets, logistic, linked)
    schedule = schedule_of(options, Schedule(rule.safe_step(), epochs=int(EPOCHS * options.work)))
    descent = descend(rule, linked * rng.uniform(-0.5, 0.5, linked.shape) / np.sqrt(len(terms)), schedule)
    readouts: list[dict[Term, float]] = [{}] * silent + [
        {term: weight for term, weight, link in zip(terms, weights, links, strict=True) if link}
        for weights, links in zip(descent.parameters.T.tolist(), linked.T, strict=True)
    ]
    bounds = bounds_of(ranges, readouts)
    if logistic:
        bounds[len(samples.inputs) :] = -np.inf, np.inf
    kind = Kind.LOGISTIC if logistic and not samples.labels else Kind.LINEAR
    network = functional_link(samples.inputs, samples.outputs, readouts, ranges, bounds, kind=kind)
    objective = Objective(samples, held, skip=max((lag for _, lag in values), default=0))
    return replace(measured_start(network, objective), stop=descent.stop, history=descent.history), objective, schedule


def _patterns(
    samples: Samples, held: Bools | None, options: Options, constraints: TermConstraints
) -> tuple[list[Value], Floats, Floats]:
    """The values that the net reads, a table of them, and the targets. A log's past outputs are the measured ones."""
    held = np.zeros(len(samples), dtype=bool) if held is None else held
    if samples.static:
        return [(int(signal), 0) for signal in samples.usable], samples.u[~held][:, samples.usable], samples.y[~held]
    lagged = lagged_values(samples, DEPTH, [0] * len(samples.inputs), given_lags(samples, options.lags))
    values = sorted({*lagged, *constraints.values})
    table, targets = regression(samples, values, held, len(samples))
    if not len(table):
        raise DataError("The records are too short for these lags; lower --lags, or give longer records")
    return values, table, targets


def _between_0_and_1(samples: Samples) -> Samples:
    """Outputs that a logistic unit can reach: as they are if within 0 to 1, else mapped to 0.1 to 0.9."""
    raw = samples.output_scaling.undo(samples.y)
    low, high = np.nanmin(raw, axis=0), np.nanmax(raw, axis=0)
    inside, scale = (low > -1e-9) & (high < 1 + 1e-9), np.where(high > low, (high - low) / 0.8, 1)
    scaling = Scaling(np.where(inside, 0, low - 0.1 * scale), np.where(inside, 1, scale))
    return replace(samples, y=scaling.apply(raw), output_scaling=scaling)
