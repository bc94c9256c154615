"""The search for a model of a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.descriptions import titled
from tinysid.fitting.families.static import designs
from tinysid.fitting.families.static.table import Fit, Table, solve_readouts
from tinysid.fitting.families.static.trained_units import trained_units
from tinysid.fitting.families.terms import TermConstraints, check_pool, check_size
from tinysid.fitting.options import Options
from tinysid.network.enhancements import POLYNOMIAL, count_terms, expand
from tinysid.parallel.pool import parallel_map
from tinysid.training.objective import Objective
from tinysid.training.result import Trained, early_stop
from tinysid.training.samples import Samples

SEARCH_ROWS = 10_000  # at normal effort
FEW = 0.6  # of the inputs
SOLVED_CELLS = 40_000_000  # rows times terms in the last direct solution


def fit_static(samples: Samples, options: Options) -> Candidate:
    constraints, order = TermConstraints.of(samples, options), np.random.default_rng(0).permutation(len(samples))
    whole = (
        samples.uncentred() if constraints and not samples.labels else samples
    )  # named terms mean the table's own units
    table = Table(whole, order[: int(SEARCH_ROWS * options.work)], options, constraints)
    contenders = _contenders(table)
    if contenders and not options.hidden and _is_truth_table(samples):
        return _exact(table)
    straight, *fits = [fit for fit in parallel_map(_run, table, [designs.linear, *contenders], "Solving") if fit]
    if not options.given("enhance", "degree", "hidden"):
        fits.insert(0, straight)
    if designs.narrow in contenders:
        fits += _on_few_inputs(table, fits)
    fits = _ranked(fits or [straight])
    if {designs.narrow, designs.random} & {*contenders} and {*options.enhance} <= {"random"} and fits[0].error > 1e-7:
        values = fits[0].values if 0 < len(fits[0].values) <= FEW * len(table.values) else table.values
        fits = _ranked(fits + trained_units(table, values, fits[0]))

    best = fits[0] if np.isfinite(fits[0].error) else straight
    candidate, rivals = _candidate(best, order), [fit for fit in fits if np.isfinite(fit.error) and not fit.validate]
    if len(rivals) > 1:
        form = ".3g" if samples.labels else ".1%"
        scores = "; ".join(f"{fit.name} {fit.error:{form}} ({fit.network.link_count} links)" for fit in rivals)
        candidate = replace(candidate, reasons=(f"By cross-validated error and size: {scores}.", *candidate.reasons))
    if best is straight:
        return candidate
    return replace(candidate, linear_error=straight.error, linear=_candidate(straight, order))


def _ranked(fits: list[Fit]) -> list[Fit]:
    """The best first. Validation only makes a fit look worse, so it is done only for one that would win without it."""
    limit = fits[0].table.options.max_links or np.inf
    while True:
        # A net of trained units prunes well, so it may start above the limit.
        fits = sorted(fits, key=lambda fit: (bool(fit.design) and fit.network.link_count > limit, fit.score))
        if not fits[0].validate:
            return fits
        fits[0] = fits[0].validate()


def _contenders(table: Table) -> Sequence[Callable[[Table], Fit | None]]:
    """Those that the options allow, besides the linear model. Refuses at once any that would not fit in memory."""
    options, count, rows = table.options, len(table.values), len(table.rows)
    enhance, degree = options.enhance or POLYNOMIAL, options.degree or 2
    if options.family == "linear" or not count or (options.hidden == 0 and set(options.enhance) == {"random"}):
        return []
    if options.hidden or ("random" in options.enhance and options.hidden is None):
        terms = count_terms(count, options.enhance, degree) + (options.hidden or 1)
        check_size(terms, (3 * rows + 12 * count) * terms, "--degree or --hidden", designs.MOST_DENSE + 2000)
        return [designs.random]
    if options.enhance or options.degree:
        check_pool(count, enhance, degree, 0, min(rows, 8000), "--degree, or give fewer inputs")
        return [designs.dense, designs.selected]
    if table.constraints or options.hidden == 0:
        return [designs.dense, designs.selected]
    # Smooth bumps suit classes and small tables; on larger ones, trained units do the same with fewer links.
    return [designs.selected, designs.narrow] + [designs.radial] * bool(table.whole.labels or rows < 400 or count <= 3)


def _run(table: Table, contender: Callable[[Table], Fit | None]) -> Fit | None:
    return None if contender is not designs.linear and early_stop() else contender(table)


def _on_few_inputs(table: Table, fits: list[Fit]) -> list[Fit]:
    """Where a polynomial has found that few of the inputs matter, units that read only those."""
    used = fits[1].values if len(fits) > 1 else []
    if not 0 < len(used) <= FEW * len(table.values) or fits[1].error < 1e-7 or early_stop():
        return []
    fits[1] = fits[1].validate() if fits[1].validate else fits[1]
    if fits[1].error > 1.1 * min(fit.error for fit in fits if not fit.validate):
        return []
    return [designs.narrow(table, used), designs.radial(table, used)]


def _candidate(fit: Fit, order: Ints) -> Candidate:
    """The winner on all the rows. A single net of trained units still holds its fold back, for pruning."""
    table, network, samples = fit.table, fit.network, fit.table.whole
    reasons: tuple[str, ...] = ()
    if fit.design and len(table.rows) < len(samples):
        most = max(SOLVED_CELLS // (max(map(len, fit.design)) + 30), len(table.rows))
        network = table.network(solve_readouts(replace(table, rows=order[:most]), fit.design, fit.penalty)[0])
        reasons = (f"Solved on {most:,} of the rows, drawn at random.",) * (most < len(samples))
    held = None
    if not fit.design and not network.frozen.any():
        held = np.zeros(len(samples), dtype=bool)
        held[table.rows[table.folds[-1]]] = True
    objective = Objective(samples, held)
    trained = replace(Trained.of(network, objective, decay=fit.penalty), stop=fit.stop)
    if fit.design:  # the same penalty, on the scale of the objective's cost
        trained = replace(trained, decay=fit.penalty / (1 if samples.labels else trained.error**2 + 1e-12))
    residuals: Floats = np.full(samples.y.shape, np.nan)
    residuals[table.rows] = fit.misses
    description = fit.name if fit.family == "linear" else titled(fit.family, fit.name)
    return Candidate(
        trained,
        objective,
        description,
        reasons,
        final=held is None,
        validation_error=fit.error,
        validation_residuals=residuals,
        family=fit.family,
    )


def _is_truth_table(samples: Samples) -> bool:
    """Each combination of two-level inputs once, with two-level outputs: no case is unseen, and none can be spared."""
    u = samples.u[:, samples.usable]
    if len(u) != 2 ** u.shape[1] or len(u) > 256:
        return False
    return len(np.unique(u, axis=0)) == len(u) and all(len(np.unique(own)) <= 2 for own in (*u.T, *samples.y.T))


def _exact(table: Table) -> Candidate:
    options = table.options
    terms = expand(table.values, options.enhance or ("tensor",), options.degree or len(table.values))
    terms += designs.random(table).design[0] if "random" in options.enhance else []
    readouts = solve_readouts(table, table.design(terms), 1e-3 if table.whole.labels else 1e-12)[0]
    objective = Objective(table.whole)
    network = table.network([{term: weight for term, weight in own.items() if abs(weight) > 1e-9} for own in readouts])
    trained = Trained.of(network, objective)
    reason = "The table lists every case once, so it is fitted as it stands, with no validation."
    return Candidate(trained, objective, "functional-link net of a truth table", (reason,), final=True, family="fln")
