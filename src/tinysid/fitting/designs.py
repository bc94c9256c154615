"""The contenders for a table that are solved directly: each takes a table, and returns its best fit or None."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from tinysid.fitting.table import Design, Fit, Table, solve, solve_readouts
from tinysid.fitting.terms import offset_of
from tinysid.network.enhancements import POLYNOMIAL, Term, Value, count_terms, expand, radial_terms, random_terms
from tinysid.network.running import free_run
from tinysid.training.result import early_stop
from tinysid.training.selection import Pool

MOST_DENSE = 4000  # terms in one direct solution
UNITS, UNIT_LINKS = 200, 20_000  # at normal effort: random units for a thousand rows, and all their links
SCALE_STEP = 1.6


def linear(table: Table) -> Fit:
    name = "logistic regression" if table.whole.labels else "linear model"
    return solve(table, name, table.design(expand(table.values, (), 1)))


def dense(table: Table) -> Fit | None:
    """Every term of the enhancements asked for, at the best degree."""
    options, enhance = table.options, table.options.enhance or POLYNOMIAL
    most = MOST_DENSE if options.degree else 500 * options.work**0.5
    degrees = [options.degree] if options.degree else range(1 if "trig" in enhance else 2, 11)
    degrees = [degree for degree in degrees if count_terms(len(table.values), enhance, degree) <= most]
    best, best_error = None, np.inf
    for degree in degrees:
        terms = expand(table.values, enhance, degree)
        error = _quick_error(table, terms) * len(terms) ** 0.015 if len(degrees) > 1 else 0.0
        if error < best_error:
            best, best_error = degree, error
        elif (best and degree > best + 1) or early_stop():  # an odd function gains nothing from the next even degree
            break
    if best is None:
        return None
    name = f"{_named(enhance)} terms of degree {best}"
    return solve(table, name, table.design(expand(table.values, enhance, best)))


def selected(table: Table) -> Fit:
    """A few terms by forward selection. Each fold repeats the choice, or the error would flatter it."""
    options, enhance, count = table.options, table.options.enhance or POLYNOMIAL, len(table.values)
    if not options.enhance and not options.degree and count > 200:
        enhance = ("power",)
    rich = [degree for degree in (3, 4, 5) if count_terms(count, enhance, degree) <= 600 * options.work]
    degrees = [options.degree] if options.degree else [2, *rich[-1:]]
    choices = [(table, expand(table.values, enhance, degree)) for degree in degrees]
    if not table.wishes and not table.whole.labels:  # uncentred terms read better, but cancel if the offset is large
        plain = replace(table, whole=table.whole.uncentred())
        choices += [(plain, own[1]) for own, d in zip(choices, degrees, strict=True) if offset_of(table.whole) ** d < 500]
    name = f"chosen {_named(enhance)} terms"
    fits = [(solve(own, name, _choose(own, terms)), terms) for own, terms in reversed(choices)]
    fit, terms = min(fits, key=lambda pair: pair[0].merit * (1 if pair[0].table is table else 0.999))
    if len(table.rows) < 12:
        return replace(fit, error=np.inf)
    if len(table.rows) > 100 * max(map(len, fit.design)):
        return fit
    predictions, table = np.full(fit.predictions.shape, np.nan), fit.table
    for held in table.folds:
        part = replace(table, rows=table.rows[~held])
        readouts = solve_readouts(part, _choose(part, terms), fit.penalty)[0]
        predictions[held] = free_run(table.network(readouts), table.samples.u[held])
    return replace(fit, predictions=predictions, error=table.error(predictions))


def _choose(table: Table, terms: Sequence[Term]) -> Design:
    samples, wishes, options = table.samples, table.wishes, table.options
    design, pool, pooled = [], None, None
    for output, target in enumerate(samples.y.T):
        known = np.flatnonzero(~np.isnan(target))[: int(4000 * options.work**0.5)]
        if not len(known):
            design.append(list(wishes.forced[output]))
            continue
        if pool is None or not np.array_equal(known, pooled):
            pool, pooled = Pool(wishes.added_to(terms), table.columns, table.ranges, samples.u[known]), known
        most = int(np.clip(len(known) // 4, 2, min(40 * options.work**0.4, (options.max_links or 1000) // 2 + 1)))
        design.append(list(wishes.select(pool, output, target[known], most).readout(most)))
    return design


def random(table: Table, values: Sequence[Value] = ()) -> Fit:
    return _drawn(table, values or table.values, random_terms, "random")


def radial(table: Table, values: Sequence[Value] = ()) -> Fit:
    return _drawn(table, values or table.values, radial_terms, "radial")


def _drawn(table: Table, values: Sequence[Value], draw: Callable[..., list[Term]], kind: str) -> Fit:
    """Units drawn at random, beside any other enhancements asked for, at the scale and the count that validate best."""
    options, rows = table.options, table.samples.u[:, [signal for signal, _ in values]]
    fixed = expand(values, options.enhance, options.degree or 2)
    links = min(UNIT_LINKS * options.work, (options.max_links or np.inf) - 4 * len(fixed) * len(table.whole.outputs))
    most = UNITS * options.work**0.5 * max(len(rows) / 1000, 1) ** 0.4
    most = options.hidden or int(max(min(most, 2 * len(rows), links / (len(values) + 2 + len(table.whole.outputs))), 1))

    @cache
    def tried(count: int, step: int) -> tuple[float, list[Term]]:
        terms = fixed + draw(values, rows, count, SCALE_STEP**step, np.random.default_rng(options.seed))
        return _quick_error(table, terms) * len(terms) ** 0.015, terms

    step = 0
    for direction in (1, -1):
        while abs(step) < 6 and not early_stop() and tried(most, step + direction)[0] < 0.995 * tried(most, step)[0]:
            step += direction
    count = most
    while not options.hidden and count > 5 and tried(count // 2, step)[0] < tried(count, step)[0]:
        count //= 2
    terms = tried(count, step)[1]
    name = f"{len(terms) - len(fixed)} {kind} units of scale {SCALE_STEP**step:.2g}"
    others = [own for own in options.enhance if own != "random"]
    return solve(table, name + f" and {_named(others)} terms" * bool(others), table.design(terms))


def _quick_error(table: Table, terms: Sequence[Term]) -> float:
    """The leave-one-out error of ridge regression, for classes too."""
    predictions = solve_readouts(table, table.design(terms), squared_error=True)[1]
    return float(np.sqrt(np.nanmean(np.square(predictions - table.samples.y)))) + 1e-9


def _named(enhance: Sequence[str]) -> str:
    return " and ".join(name for name in enhance if name != "random").replace("power and tensor", "polynomial")
