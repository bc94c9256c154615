"""The ways to choose the terms of a net that is solved directly. Each takes a table, and returns its best fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from tinysid.arrays import Bools
from tinysid.fitting.families.static.table import SCORE, Design, SearchTable, TableFit, solve, solve_readouts
from tinysid.fitting.families.terms import MOST_BYTES, in_words, may_uncentre
from tinysid.network.enhancements import (
    POLYNOMIAL,
    Term,
    Value,
    count_terms,
    expand,
    narrow_terms,
    radial_terms,
    random_terms,
)
from tinysid.network.running import free_run
from tinysid.selection.score import ScoreRule
from tinysid.training.forward_selection import GramPool, Pool
from tinysid.training.result import early_stop

QUICK_SCORE = ScoreRule(SCORE.size_exponent, free_size=0)  # for choosing a degree, a scale or a count
DEGREE, HIGHEST_DEGREE, RICH_DEGREES = 2, 10, (3, 4, 5)
USUAL_TERMS, MOST_DENSE = 500, 4000  # in one direct solution: at normal effort, and if the degree is given
MOST_TENSOR_INPUTS = 200  # with more, the default offers no products of different inputs
SELECTED_TERMS, SELECTION_ROWS = 30, 4000  # at normal effort
MOST_GRAM_TERMS = 1000
FEWEST_TO_VALIDATE, SURE_ROWS_PER_TERM = 12, 100  # with more rows for each term, selection cannot bias the error
UNCENTRED_LOSS = 1.001  # of score, that readable terms may cost
UNITS, UNIT_LINKS = 200, 20_000  # at normal effort: random units for a thousand rows, and all their links
FEWEST_UNITS = 5
SCALE_STEP, MOST_SCALE_STEPS, SCALE_GAIN = 1.6, 6, 0.995  # the scale moves on while the score falls by this factor
NARROW_WIDTH, MOST_ROWS_TO_CHOOSE = 3, 3000
POOL_FACTOR, THRESHOLD = 3, 3.0  # narrow units drawn for each that ridge alone would take, and the t² that one needs


def linear(table: SearchTable) -> TableFit:
    name = "logistic regression" if table.whole.labels else "linear model"
    return replace(solve(table, name, table.design(expand(table.values, (), 1))), family="linear")


def dense(table: SearchTable) -> TableFit | None:
    """Every term of the enhancements asked for, at the best degree."""
    options, enhance = table.options, table.options.enhance or POLYNOMIAL
    most = min(MOST_DENSE, MOST_BYTES / 32 / len(table.rows)) if options.degree else USUAL_TERMS * options.work**0.5
    degrees = [options.degree] if options.degree else range(1 if "trig" in enhance else 2, HIGHEST_DEGREE + 1)
    degrees = [degree for degree in degrees if count_terms(len(table.values), enhance, degree) <= most]
    best, best_score = None, np.inf
    for degree in degrees:
        terms = expand(table.values, enhance, degree)
        score = _quick_score(table, terms) if len(degrees) > 1 else 0.0
        if score < best_score:
            best, best_score = degree, score
        elif (best and degree > best + 1) or early_stop():  # an odd function gains nothing from the next even degree
            break
    if best is None:
        return None
    name = f"{_named(enhance)} terms of degree {best}"
    return solve(table, name, table.design(expand(table.values, enhance, best)))


def selected(table: SearchTable) -> TableFit:
    """A few of the enhancements' terms, by forward selection."""
    options, enhance, count = table.options, table.options.enhance or POLYNOMIAL, len(table.values)
    if not options.enhance and not options.degree and count > MOST_TENSOR_INPUTS:
        enhance = ("power",)
    rich = [degree for degree in RICH_DEGREES if count_terms(count, enhance, degree) <= USUAL_TERMS * options.work]

    def fit_at(own: SearchTable, degree: int) -> TableFit:
        terms = expand(table.values, enhance, degree)
        return _chosen(own, f"chosen {_named(enhance)} terms", terms, int(SELECTED_TERMS * options.work**0.4))

    fits = {degree: fit_at(table, degree) for degree in ([options.degree] if options.degree else [DEGREE, *rich[-1:]])}
    degree = min(fits, key=lambda degree: fits[degree].score)
    if table.constraints or table.whole.labels or not may_uncentre(table.whole, degree) or early_stop():
        return fits[degree]
    uncentred = fit_at(replace(table, whole=table.whole.uncentred(), recentred=True), degree)
    return uncentred if uncentred.score < UNCENTRED_LOSS * fits[degree].score else fits[degree]


def narrow(table: SearchTable, values: Sequence[Value] = ()) -> TableFit:
    """Random units that each read a few inputs. Where rows are few, it pays to choose them from a larger pool."""
    values, options, rows = values or table.values, table.options, len(table.rows)
    choose = rows <= MOST_ROWS_TO_CHOOSE and not table.whole.labels
    count = _unit_count(table, values, NARROW_WIDTH, None if choose else options.max_links)
    columns, rng = table.inputs(values), np.random.default_rng(options.seed)
    terms = expand(values, (), 1) + narrow_terms(values, columns, POOL_FACTOR * count if choose else count, rng)
    if choose:
        return _chosen(table, f"chosen narrow units{_on(table, values)}", terms, count // 2, THRESHOLD)
    return solve(table, f"{count} narrow units{_on(table, values)}", table.design(terms))


def _chosen(
    table: SearchTable, name: str, terms: Sequence[Term], most: int, threshold: float | None = None
) -> TableFit:
    """Forward selection for each output. Validation repeats the choice in each fold."""
    samples, constraints, options = table.samples, table.constraints, table.options
    rows = min(len(table.rows), int(SELECTION_ROWS * options.work**0.5))
    roots = np.sqrt(table.weights[:rows])
    pool_type = GramPool if terms[-1].weights and len(terms) <= MOST_GRAM_TERMS else Pool
    pool = pool_type(constraints.added_to(terms), table.columns, table.ranges, samples.u[:rows], roots)
    most = min(most, rows // 4)
    if options.max_links:  # a term takes about four links
        most = min(most, options.max_links // (4 * len(samples.outputs)))
    most = max(most, 2)

    def choose(trained: Bools) -> Design:
        design = []
        for output, target in enumerate(samples.y[:rows].T * roots):
            known = np.flatnonzero(trained[:rows] & ~np.isnan(target))
            selection = constraints.select(pool.on(known), output, target[known], most, threshold)
            design.append(list(selection.readout(most)))
        return design

    def validate() -> TableFit:
        if rows < FEWEST_TO_VALIDATE:
            return replace(fit, error=np.inf)
        predictions = np.full(samples.y.shape, np.nan)
        for fold in table.folds:
            solution = solve_readouts(replace(table, rows=table.rows[~fold]), choose(~fold), fit.penalty)
            predictions[fold] = free_run(table.network(solution.readouts), samples.u[fold])
        return replace(fit, predictions=predictions, error=table.error(predictions))

    fit = solve(table, name, choose(np.ones(rows, dtype=bool)))
    if len(table.rows) > SURE_ROWS_PER_TERM * sum(map(len, fit.design)):
        return fit
    return replace(fit, validate=validate)


def random(table: SearchTable) -> TableFit:
    return _drawn(table, table.values, random_terms, "random")


def radial(table: SearchTable, values: Sequence[Value] = ()) -> TableFit:
    return _drawn(table, values or table.values, radial_terms, "radial")


def _drawn(table: SearchTable, values: Sequence[Value], draw: Callable[..., list[Term]], kind: str) -> TableFit:
    """Units drawn at random, beside any other enhancements asked for, at the scale and the count that validate best."""
    options, rows = table.options, table.inputs(values)
    fixed = expand(values, options.enhance, options.degree or DEGREE)
    most = options.hidden or _unit_count(table, values, len(values), options.max_links)

    @cache
    def terms_of(count: int, step: int) -> list[Term]:
        return fixed + draw(values, rows, count, SCALE_STEP**step, np.random.default_rng(options.seed))

    @cache
    def score(count: int, step: int) -> float:
        return _quick_score(table, terms_of(count, step))

    step = 0
    for direction in (1, -1):
        while abs(step) < MOST_SCALE_STEPS and not early_stop():
            if not score(most, step + direction) < SCALE_GAIN * score(most, step):
                break
            step += direction
    count = most
    while not options.hidden and count > FEWEST_UNITS and not early_stop():
        if not score(count // 2, step) < score(count, step):
            break
        count //= 2
    terms = terms_of(count, step)
    name = f"{len(terms) - len(fixed)} {kind} units of scale {SCALE_STEP**step:.2g}{_on(table, values)}"
    if others := _named(options.enhance):
        name += f" and {others} terms"
    return solve(table, name, table.design(terms))


def _unit_count(table: SearchTable, values: Sequence[Value], width: int, max_links: int | None) -> int:
    """How many units that read `width` inputs the rows, the effort and the limit on links allow."""
    options, rows, outputs = table.options, len(table.rows), len(table.whole.outputs)
    links = min(UNIT_LINKS * options.work, (max_links or np.inf) - (len(values) + 1) * (3 + outputs))
    count = UNITS * options.work**0.5 * max(rows / 1000, 1) ** 0.3
    return int(max(min(count, 2 * rows, links / (width + 2 + outputs)), 1))


def _quick_score(table: SearchTable, terms: Sequence[Term]) -> float:
    """By the leave-one-out error of ridge regression, for classes too."""
    predictions = solve_readouts(table, table.design(terms), squared_error=True).predictions
    error = np.sqrt(table.mean_squares(predictions - table.samples.y).mean())
    return QUICK_SCORE(float(error), len(terms))


def _on(table: SearchTable, values: Sequence[Value]) -> str:
    return f" on {len(values)} of the inputs" if len(values) < len(table.values) else ""


def _named(enhance: Sequence[str]) -> str:
    return in_words([name for name in enhance if name != "random"])
