"""`fit`: prepare the records, search one family or all, prune, and finish."""

from collections.abc import Sequence
from typing import Any

from tinysid.data.record import Record
from tinysid.errors import OptionError, warn
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.families.classic.werbos import fit_werbos
from tinysid.fitting.families.functional_link import fit_functional_link
from tinysid.fitting.families.state_space.dynamic import fit_dynamic
from tinysid.fitting.finalize.assembly import finish
from tinysid.fitting.options import Options
from tinysid.fitting.prepare.samples import prepare
from tinysid.fitting.prune import check_pruning, prune_candidate
from tinysid.model.model import Model
from tinysid.parallel.pool import workers
from tinysid.progress import time_limit
from tinysid.training.samples import Samples


def fit(records: Record | Sequence[Record], **options: Any) -> Model:
    """Fit a model to one record or many. The options are those of `tinysid fit`, with underscores for dashes."""
    chosen = Options.of(options)
    check_pruning(chosen)
    prepared = prepare(records, chosen)
    with workers(chosen.jobs, chosen.cluster), time_limit(chosen.time_limit):
        model = finish(
            prepared, prune_candidate(search(prepared.samples, chosen, distil=chosen.prune in ("auto", "none")), chosen)
        )
    for message in model.summary.warnings:
        warn(message)
    return model


def search(samples: Samples, options: Options, *, distil: bool = False) -> Candidate:
    """The best unpruned candidate of the family that the options ask for or imply.

    With `distil`, a short log may instead give a final net, taught by a committee and pruned on its answers.
    """
    functional = options.given("enhance", "degree", "lags", "activation", "force")
    functional += ["--trainer delta"] * (options.trainer == "delta")
    family = options.family
    if family == "auto" and not samples.static:
        family = "fln" if functional else "werbos" if options.trainer == "backprop" else family
    if samples.static and family in ("recurrent", "werbos"):
        raise OptionError(f"--family {family} is for logs in time; a table takes --family fln or linear")
    if functional and family not in ("auto", "fln") and not samples.static:
        raise OptionError(f"{functional[0]} goes with --family fln, not {family}")
    if options.trainer == "backprop" and family != "werbos":
        raise OptionError("--trainer backprop goes with --family werbos")
    if options.states is not None and (samples.static or family in ("fln", "werbos")):
        raise OptionError("--states goes with --family recurrent or linear, on a log in time")
    if options.hidden and family == "linear":
        raise OptionError("--family linear has no hidden units; use --family recurrent")
    if (
        (steps := options.given("step_size", "step_rule"))
        and options.trainer == "auto"
        and "classic" not in options.prune
    ):
        raise OptionError(f"{steps[0]} goes with --trainer delta or backprop")
    series = family == "auto" and not len(samples.usable) and not options.given("states", "hidden")
    if samples.static or family == "fln" or series:
        return fit_functional_link(samples, options)
    return fit_werbos(samples, options) if family == "werbos" else fit_dynamic(samples, options, distil=distil)
