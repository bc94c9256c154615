"""`fit`: prepare the records, search one family, prune, and finish."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

from tinysid.data.record import Record, as_records
from tinysid.errors import warn
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.compatibility import check_options, family_for
from tinysid.fitting.finalize.assembly import finish
from tinysid.fitting.options import Options
from tinysid.fitting.prepare.samples import Prepared, prepare
from tinysid.fitting.prune import prune_candidate
from tinysid.model.model import Model
from tinysid.parallel.pool import workers
from tinysid.progress import time_limit
from tinysid.training.samples import Samples


def fit(records: Record | Sequence[Record], **options: Any) -> Model:
    """Fit a model to one record or many. The options are those of `tinysid fit`, with underscores for dashes."""
    chosen = Options.of(options)
    given = as_records(records, static=True)
    model = fit_prepared(prepare(given, chosen), chosen, given)
    for message in model.summary.warnings:
        warn(message)
    return model


def fit_prepared(prepared: Prepared, options: Options, records: Sequence[Record] = ()) -> Model:
    """`fit`, from samples on. The `records` identify the search in a checkpoint."""
    check_options(options, prepared.samples.static)
    with workers(options.jobs, options.cluster), time_limit(options.time_limit):
        candidate = search(prepared.samples, options)
        return finish(prepared, prune_candidate(candidate, options, records), options.max_links)


def search(samples: Samples, options: Options) -> Candidate:
    """The best candidate of the family that the options ask for or imply."""
    family = family_for(options, samples.static)
    candidate = resolve_name(f"tinysid.fitting.families.{family.function}")(samples, options)
    return candidate
