"""The family of a log in time when the options name none."""

from tinysid.fitting.candidate import Candidate
from tinysid.fitting.families.narx.search import fit_narx
from tinysid.fitting.families.state_space.dynamic import fit_dynamic
from tinysid.fitting.options import Options
from tinysid.training.samples import Samples


def fit_default(samples: Samples, options: Options) -> Candidate:
    """A series with no input gets a NARX model, unless states or hidden units are asked for."""
    if not len(samples.usable) and not options.given("states", "hidden"):
        return fit_narx(samples, options)
    return fit_state_space(samples, options)


def fit_state_space(samples: Samples, options: Options) -> Candidate:
    return fit_dynamic(samples, options, distil=options.prune in ("auto", "none"))
