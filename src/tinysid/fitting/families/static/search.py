"""The search for a model of a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tinysid.arrays import Ints
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.descriptions import titled
from tinysid.fitting.families.static import designs
from tinysid.fitting.families.static.table import SearchTable, TableFit, solve_readouts
from tinysid.fitting.families.static.trained_units import trained_units
from tinysid.fitting.families.terms import TermConstraints, check_pool, check_size
from tinysid.fitting.options import Options
from tinysid.network.enhancements import POLYNOMIAL, count_terms, expand
from tinysid.parallel.pool import parallel_map
from tinysid.training.objective import Objective
from tinysid.training.result import Trained, early_stop
from tinysid.training.samples import Samples

SEARCH_ROWS = 10_000  # at normal effort
FEW_INPUTS = 0.6  # a fit that reads no more than this share has found that the others do not matter
NEAR_BEST = 1.1  # provided that its error is within this factor of the best
EXACT = 1e-7  # an error that nothing more need be tried for
RADIAL_ROWS, RADIAL_INPUTS = 400, 3  # radial units suit smaller tables, and those with no more inputs
MOST_RANDOM_TERMS = 6000
SOLVED_CELLS, TERM_OVERHEAD = 40_000_000, 30  # rows times terms in the last direct solution, with so many terms more
MOST_TRUTH_ROWS = 256
TRUTH_PENALTY, TRUTH_CLASS_PENALTY = 1e-12, 1e-3  # separable classes need enough to keep the weights finite
NEGLIGIBLE_WEIGHT = 1e-9
Method = Callable[[SearchTable], TableFit | None]  # one of those in designs.py


def fit_static(samples: Samples, options: Options) -> Candidate:
    constraints = TermConstraints.of(samples, options)
    order = np.random.default_rng(0).permutation(len(samples))
    table = SearchTable(constraints.scaled(samples), order[: int(SEARCH_ROWS * options.work)], options, constraints)
    methods = _methods(table)
    if methods and not options.hidden and _is_truth_table(samples):
        return _exact(table)
    linear, *fits = [fit for fit in parallel_map(_run, table, [designs.linear, *methods], "Solving") if fit]
    if not options.given("enhance", "degree", "hidden"):
        fits.insert(0, linear)
    if designs.narrow in methods:
        fits += _on_few_inputs(table, fits)
    fits = _ranked(fits or [linear])
    only_random = designs.narrow in methods or (designs.random in methods and set(options.enhance) <= {"random"})
    if only_random and fits[0].error > EXACT:
        values = fits[0].values if _reads_few_inputs(fits[0]) else table.values
        fits = _ranked(fits + trained_units(table, values, fits[0]))

    best = fits[0] if np.isfinite(fits[0].error) else linear
    candidate = _candidate(best, order)
    validated = [fit for fit in fits if np.isfinite(fit.error) and not fit.validate]
    if len(validated) > 1:
        in_words = samples.loss.in_words
        scores = "; ".join(f"{fit.name} {in_words(fit.error)} ({fit.network.link_count} links)" for fit in validated)
        candidate = replace(candidate, reasons=(f"By cross-validated error and size: {scores}.", *candidate.reasons))
    if best is linear:
        return candidate
    return replace(candidate, linear_error=linear.error, linear=_candidate(linear, order))


def _ranked(fits: list[TableFit]) -> list[TableFit]:
    """The best first. Validation only makes a fit look worse, so it is done only for one that would win without it."""
    limit = fits[0].table.options.max_links or np.inf
    while True:
        # A net of trained units prunes well, so it may start above the limit.
        fits = sorted(fits, key=lambda fit: (bool(fit.design) and fit.network.link_count > limit, fit.score))
        if not fits[0].validate:
            return fits
        fits[0] = fits[0].validate()


def _methods(table: SearchTable) -> Sequence[Method]:
    """Those that the options allow, besides the linear model. Refuses at once any that would not fit in memory."""
    options, inputs, rows = table.options, len(table.values), len(table.rows)
    degree = options.degree or designs.DEGREE
    if options.family == "linear" or not inputs or (options.hidden == 0 and set(options.enhance) == {"random"}):
        return []
    if options.hidden or ("random" in options.enhance and options.hidden is None):
        terms = count_terms(inputs, options.enhance, degree) + (options.hidden or 1)
        cells = (3 * rows + 12 * inputs) * terms  # three copies of the features, and each unit's links
        check_size(terms, cells, "--degree or --hidden", MOST_RANDOM_TERMS)
        return [designs.random]
    if options.enhance or options.degree:
        selection_rows = min(rows, 2 * designs.SELECTION_ROWS)  # as at the greatest effort
        check_pool(inputs, options.enhance or POLYNOMIAL, degree, 0, selection_rows, "--degree, or give fewer inputs")
        return [designs.dense, designs.selected]
    if table.constraints or options.hidden == 0:
        return [designs.dense, designs.selected]
    # Radial units suit classes and small tables; on larger ones, trained units do the same with fewer links.
    if table.whole.labels or rows < RADIAL_ROWS or inputs <= RADIAL_INPUTS:
        return [designs.selected, designs.narrow, designs.radial]
    return [designs.selected, designs.narrow]


def _run(table: SearchTable, method: Method) -> TableFit | None:
    return None if method is not designs.linear and early_stop() else method(table)


def _reads_few_inputs(fit: TableFit) -> bool:
    return 0 < len(fit.values) <= FEW_INPUTS * len(fit.table.values)


def _on_few_inputs(table: SearchTable, fits: list[TableFit]) -> list[TableFit]:
    """Where the polynomial, which is the second fit, reads few of the inputs: units that read only those."""
    if len(fits) < 2 or not _reads_few_inputs(fits[1]) or fits[1].error < EXACT or early_stop():
        return []
    if fits[1].validate:
        fits[1] = fits[1].validate()
    if fits[1].error > NEAR_BEST * min(fit.error for fit in fits if not fit.validate):
        return []
    return [designs.narrow(table, fits[1].values), designs.radial(table, fits[1].values)]


def _candidate(fit: TableFit, order: Ints) -> Candidate:
    """The chosen fit on all the rows. A single net of trained units keeps its validation fold, for pruning."""
    table, network, samples = fit.table, fit.network, fit.table.whole
    reasons = []
    if fit.design and len(table.rows) < len(samples):
        most = max(SOLVED_CELLS // (max(map(len, fit.design)) + TERM_OVERHEAD), len(table.rows))
        network = table.network(solve_readouts(replace(table, rows=order[:most]), fit.design, fit.penalty).readouts)
        if most < len(samples):
            reasons.append(f"Solved on {most:,} of the rows, drawn at random.")
    validation = None
    if not fit.design and not network.frozen.any():
        validation = np.zeros(len(samples), dtype=bool)
        validation[table.rows[table.folds[-1]]] = True
    objective = Objective(samples, validation)
    trained = replace(Trained.of(network, objective, decay=fit.penalty), stop=fit.stop)
    if fit.design and not samples.labels:  # the same penalty, on the scale of N log(variance)
        trained = replace(trained, decay=fit.penalty / (trained.error**2 + 1e-12))
    residuals = np.full(samples.y.shape, np.nan)
    residuals[table.rows] = fit.residuals
    return Candidate(
        trained,
        objective,
        fit.name if fit.family == "linear" else titled(fit.family, fit.name),
        tuple(reasons),
        final=validation is None,
        validation_error=fit.error,
        validation_residuals=residuals,
        family=fit.family,
    )


def _is_truth_table(samples: Samples) -> bool:
    """Each combination of two-level inputs once, with two-level outputs: no case is unseen, and none can be spared."""
    u = samples.u[:, samples.usable]
    if len(u) != 2 ** u.shape[1] or len(u) > MOST_TRUTH_ROWS:
        return False
    return len(np.unique(u, axis=0)) == len(u) and all(len(np.unique(own)) <= 2 for own in (*u.T, *samples.y.T))


def _exact(table: SearchTable) -> Candidate:
    options = table.options
    terms = expand(table.values, options.enhance or ("tensor",), options.degree or len(table.values))
    if "random" in options.enhance and options.hidden is None:
        terms += designs.random(table).design[0]
    penalty = TRUTH_CLASS_PENALTY if table.whole.labels else TRUTH_PENALTY
    readouts = [
        {term: weight for term, weight in readout.items() if abs(weight) > NEGLIGIBLE_WEIGHT}
        for readout in solve_readouts(table, table.design(terms), penalty).readouts
    ]
    objective = Objective(table.whole)
    trained = Trained.of(table.network(readouts), objective)
    reason = "The table lists every case once, so it is fitted as it stands, with no validation."
    return Candidate(trained, objective, "functional-link net of a truth table", (reason,), final=True, family="fln")
