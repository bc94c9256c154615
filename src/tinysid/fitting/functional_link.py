"""The functional-link family."""

from tinysid.fitting.candidate import Candidate
from tinysid.fitting.options import Options
from tinysid.training.samples import Samples


def fit_functional_link(samples: Samples, options: Options) -> Candidate:
    raise NotImplementedError
