"""The search for a model of a table."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.fitting import designs
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.options import Options
from tinysid.fitting.table import Fit, Table, solve_readouts
from tinysid.fitting.terms import Wishes, check_pool, check_size
from tinysid.fitting.trained_units import trained_units
from tinysid.network.enhancements import POLYNOMIAL, Value, count_terms, expand
from tinysid.parallel import spread
from tinysid.training.objective import Objective, softmax
from tinysid.training.result import Trained, early_stop
from tinysid.training.samples import Samples

SEARCH_ROWS = 10_000  # at normal effort
SOLVED_CELLS = 40_000_000  # rows times terms in the last direct solution


def fit_static(samples: Samples, options: Options) -> Candidate:
    wishes, order = Wishes.of(samples, options), np.random.default_rng(0).permutation(len(samples))
    whole = samples.uncentred() if wishes and not samples.labels else samples  # named terms mean the table's own units
    table = Table(whole, order[: int(SEARCH_ROWS * options.work)], options, wishes)
    contenders = _contenders(table)
    if contenders and not options.hidden and _is_truth_table(samples):
        return _exact(table)
    straight, *fits = [fit for fit in spread(_run, table, [designs.linear, *contenders], "Solving") if fit]
    if not options.given("enhance", "degree", "hidden") or not any(np.isfinite(fit.error) for fit in fits):
        fits.insert(0, straight)
    if designs.random in contenders and set(options.enhance) <= {"random"}:
        fits += _second_round(table, fits)

    limit = options.max_links or np.inf
    # A net of trained units prunes well, so it may start above the limit.
    best = min(fits, key=lambda fit: (bool(fit.design) and fit.network.link_count > limit, fit.merit))
    rivals = sorted((fit for fit in fits if np.isfinite(fit.error)), key=lambda fit: fit.merit)
    scores = "; ".join(f"{fit.name} {fit.error:.3g} ({fit.network.link_count} links)" for fit in rivals)
    candidate = _candidate(best, order)
    reasons = (f"By cross-validated error and size: {scores}.",) * (len(rivals) > 1) + candidate.reasons
    return replace(candidate, reasons=reasons, linear_error=None if best is straight else straight.error)


def _contenders(table: Table) -> list[Callable[[Table], Fit | None]]:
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
    if table.wishes or options.hidden == 0:
        return [designs.dense, designs.selected]
    return [designs.selected, designs.radial, designs.random]


def _run(table: Table, contender: Callable[[Table], Fit | None]) -> Fit | None:
    return None if contender is not designs.linear and early_stop() else contender(table)


def _second_round(table: Table, fits: list[Fit]) -> list[Fit]:
    """Trained units; and where term selection found that few inputs matter, units that read only those."""
    best, more, values = min(fits, key=lambda fit: fit.merit), [], table.values
    if best.error < 1e-7 or early_stop():
        return []
    sparse = [fit for fit in fits if fit.name.startswith("chosen") and fit.error < 1.2 * best.error]
    used: list[Value] = sorted({v for fit in sparse for own in fit.design for term in own for v in term.values})
    if used and len(used) <= 0.6 * len(values):
        values = used
        more.append(designs.radial(table, values))
        more[0] = replace(more[0], name=f"{more[0].name} on {len(values)} inputs")
    return more + trained_units(table, values, min([best, *more], key=lambda fit: fit.merit))


def _candidate(fit: Fit, order: np.ndarray) -> Candidate:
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
    trained = Trained.of(network, objective)
    if fit.design:  # the same penalty, on the scale of the objective's cost
        trained = replace(trained, decay=fit.penalty / (1 if samples.labels else trained.error**2 + 1e-12))
    residuals: Floats = np.full(samples.y.shape, np.nan)
    residuals[table.rows] = table.samples.y - (softmax(fit.predictions) if samples.labels else fit.predictions)
    description = fit.name if fit.name.startswith(("linear", "logistic")) else f"functional-link net with {fit.name}"
    return Candidate(
        trained, objective, description, reasons, final=held is None, held_error=fit.error, held_residuals=residuals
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
    network = solve_readouts(table, table.design(terms), 1e-3 if table.whole.labels else 1e-12)[0]
    objective = Objective(table.whole)
    trained = Trained.of(table.network([{t: w for t, w in own.items() if abs(w) > 1e-9} for own in network]), objective)
    reason = "The table lists every case once, so it is fitted as it stands, with no validation."
    return Candidate(trained, objective, "functional-link net of a truth table", (reason,), final=True)
