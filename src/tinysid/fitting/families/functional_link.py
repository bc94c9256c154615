"""The functional-link family: tables and NARX models, solved directly or trained by the delta rule."""

from tinysid.errors import OptionError
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.families.classic.delta_rule import fit_delta
from tinysid.fitting.families.narx.search import search_narx
from tinysid.fitting.families.static.search import fit_static
from tinysid.fitting.options import Options
from tinysid.selection.folds import validation_rows
from tinysid.training.samples import Samples


def fit_functional_link(samples: Samples, options: Options) -> Candidate:
    if samples.static and (dynamic := options.given("lags", "horizon")):
        raise OptionError(f"{dynamic[0]} is for logs in time, not for a table")
    if options.family == "linear" and (
        bent := options.given("enhance", "degree") + ["--trainer delta"] * (options.trainer == "delta")
    ):
        raise OptionError(f"{bent[0]} goes with --family fln, not linear")
    if options.hidden and options.enhance and "random" not in options.enhance:
        raise OptionError("--hidden counts random enhancements; add --enhance random")
    if options.trainer == "delta":
        return fit_delta(samples, options)
    if options.activation == "logistic" and not samples.labels:
        raise OptionError("--activation logistic goes with --trainer delta; for probabilities, use --classify")
    return fit_static(samples, options) if samples.static else search_narx(samples, validation_rows(samples), options)
