"""The contenders for a table that are solved directly: each takes a table, and returns its best fit or None."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from tinysid.arrays import Bools
from tinysid.fitting.families.static.table import SIZE_COST, Design, Fit, Table, solve, solve_readouts
from tinysid.fitting.families.terms import MOST_BYTES, in_words, offset_of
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
from tinysid.training.forward_selection import GramPool, Pool
from tinysid.training.result import early_stop

MOST_DENSE = 4000  # terms in one direct solution
UNITS, UNIT_LINKS = 200, 20_000  # at normal effort: random units for a thousand rows, and all their links
SCALE_STEP = 1.6
POOL_FACTOR, THRESHOLD = 3, 3.0  # narrow units drawn for each that ridge alone would take, and the t² that one needs


def linear(table: Table) -> Fit:
    name = "logistic regression" if table.whole.labels else "linear model"
    return replace(solve(table, name, table.design(expand(table.values, (), 1))), family="linear")


def dense(table: Table) -> Fit | None:
    """Every term of the enhancements asked for, at the best degree."""
    options, enhance = table.options, table.options.enhance or POLYNOMIAL
    most = min(MOST_DENSE, MOST_BYTES / 32 / len(table.rows)) if options.degree else 500 * options.work**0.5
    degrees = [options.degree] if options.degree else range(1 if "trig" in enhance else 2, 11)
    degrees = [degree for degree in degrees if count_terms(len(table.values), enhance, degree) <= most]
    best, best_error = None, np.inf
    for degree in degrees:
        terms = expand(table.values, enhance, degree)
        error = _quick_error(table, terms) * len(terms) ** SIZE_COST if len(degrees) > 1 else 0.0
        if error < best_error:
            best, best_error = degree, error
        elif (best and degree > best + 1) or early_stop():  # an odd function gains nothing from the next even degree
            break
    if best is None:
        return None
    name = f"{_named(enhance)} terms of degree {best}"
    return solve(table, name, table.design(expand(table.values, enhance, best)))


def selected(table: Table) -> Fit:
    """A few of the enhancements' terms, by forward selection."""
    options, enhance, count = table.options, table.options.enhance or POLYNOMIAL, len(table.values)
    if not options.enhance and not options.degree and count > 200:
        enhance = ("power",)
    rich = [degree for degree in (3, 4, 5) if count_terms(count, enhance, degree) <= 500 * options.work]

    def fit_at(own: Table, degree: int) -> Fit:
        terms = expand(table.values, enhance, degree)
        return _chosen(own, f"chosen {_named(enhance)} terms", terms, int(30 * options.work**0.4))

    fits = {degree: fit_at(table, degree) for degree in ([options.degree] if options.degree else [2, *rich[-1:]])}
    degree = min(fits, key=lambda degree: fits[degree].score)
    # Uncentred terms read better; but with a large offset they cancel, which single precision would not survive.
    if table.constraints or table.whole.labels or offset_of(table.whole) ** degree > 500:
        return fits[degree]
    plain = fit_at(replace(table, whole=table.whole.uncentred()), degree)
    return plain if plain.score < 1.001 * fits[degree].score else fits[degree]


def narrow(table: Table, values: Sequence[Value] = ()) -> Fit:
    """Random units that each read a few inputs. Where rows are few, it pays to choose them from a larger pool."""
    values, options, rows = values or table.values, table.options, len(table.rows)
    choose = rows <= 3000 and not table.whole.labels
    count = _unit_count(table, values, 3, None if choose else options.max_links)
    columns, rng = table.samples.u[:, [signal for signal, _ in values]], np.random.default_rng(options.seed)
    terms = expand(values, (), 1) + narrow_terms(values, columns, POOL_FACTOR * count if choose else count, rng)
    if choose:
        return _chosen(table, f"chosen narrow units{_on(table, values)}", terms, count // 2, THRESHOLD)
    return solve(table, f"{count} narrow units{_on(table, values)}", table.design(terms))


def _chosen(table: Table, name: str, terms: Sequence[Term], most: int, threshold: float | None = None) -> Fit:
    """Forward selection for each output. Validation repeats the choice in each fold."""
    samples, constraints, rows = (
        table.samples,
        table.constraints,
        min(len(table.rows), int(4000 * table.options.work**0.5)),
    )
    kind = GramPool if terms[-1].weights and len(terms) <= 1000 else Pool
    pool = kind(constraints.added_to(terms), table.columns, table.ranges, samples.u[:rows])
    most = max(min(most, rows // 4, (table.options.max_links or 10**6) // (4 * len(samples.outputs))), 2)

    def choose(trained: Bools) -> Design:
        design = []
        for output, target in enumerate(samples.y[:rows].T):
            known = np.flatnonzero(trained[:rows] & ~np.isnan(target))
            design.append(
                list(constraints.select(pool.on(known), output, target[known], most, threshold).readout(most))
            )
        return design

    def validate() -> Fit:
        if rows < 12:
            return replace(fit, error=np.inf)
        predictions = np.full(samples.y.shape, np.nan)
        for held in table.folds:
            readouts = solve_readouts(replace(table, rows=table.rows[~held]), choose(~held), fit.penalty)[0]
            predictions[held] = free_run(table.network(readouts), samples.u[held])
        return replace(fit, predictions=predictions, error=table.error(predictions))

    fit = solve(table, name, choose(np.ones(rows, dtype=bool)))
    return fit if len(table.rows) > 100 * sum(map(len, fit.design)) else replace(fit, validate=validate)


def random(table: Table) -> Fit:
    return _drawn(table, table.values, random_terms, "random")


def radial(table: Table, values: Sequence[Value] = ()) -> Fit:
    return _drawn(table, values or table.values, radial_terms, "radial")


def _drawn(table: Table, values: Sequence[Value], draw: Callable[..., list[Term]], kind: str) -> Fit:
    """Units drawn at random, beside any other enhancements asked for, at the scale and the count that validate best."""
    options, rows = table.options, table.samples.u[:, [signal for signal, _ in values]]
    fixed = expand(values, options.enhance, options.degree or 2)
    most = options.hidden or _unit_count(table, values, len(values), options.max_links)

    @cache
    def tried(count: int, step: int) -> tuple[float, list[Term]]:
        terms = fixed + draw(values, rows, count, SCALE_STEP**step, np.random.default_rng(options.seed))
        return _quick_error(table, terms) * len(terms) ** SIZE_COST, terms

    step = 0
    for direction in (1, -1):
        while abs(step) < 6 and not early_stop() and tried(most, step + direction)[0] < 0.995 * tried(most, step)[0]:
            step += direction
    count = most
    while not options.hidden and count > 5 and tried(count // 2, step)[0] < tried(count, step)[0]:
        count //= 2
    terms = tried(count, step)[1]
    name = f"{len(terms) - len(fixed)} {kind} units of scale {SCALE_STEP**step:.2g}{_on(table, values)}"
    others = [own for own in options.enhance if own != "random"]
    return solve(table, name + f" and {_named(others)} terms" * bool(others), table.design(terms))


def _unit_count(table: Table, values: Sequence[Value], width: int, max_links: int | None) -> int:
    """How many units that read `width` inputs the rows, the effort and the limit on links allow."""
    options, rows, outputs = table.options, len(table.rows), len(table.whole.outputs)
    links = min(UNIT_LINKS * options.work, (max_links or np.inf) - (len(values) + 1) * (3 + outputs))
    count = UNITS * options.work**0.5 * max(rows / 1000, 1) ** 0.3
    return int(max(min(count, 2 * rows, links / (width + 2 + outputs)), 1))


def _quick_error(table: Table, terms: Sequence[Term]) -> float:
    """The leave-one-out error of ridge regression, for classes too."""
    predictions = solve_readouts(table, table.design(terms), squared_error=True)[1]
    return float(np.sqrt(np.nanmean(np.square(predictions - table.samples.y)))) + 1e-9


def _on(table: Table, values: Sequence[Value]) -> str:
    return f" on {len(values)} of the inputs" * (len(values) < len(table.values))


def _named(enhance: Sequence[str]) -> str:
    return in_words([name for name in enhance if name != "random"])
