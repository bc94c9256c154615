"""The functional-link family."""

from tinysid.fitting.candidate import Candidate
from tinysid.fitting.narx import search_narx
from tinysid.fitting.options import Options
from tinysid.scoring.splits import held_back
from tinysid.training.samples import Samples


def fit_functional_link(samples: Samples, options: Options) -> Candidate:
    if samples.static:
        raise NotImplementedError
    return search_narx(samples, held_back(samples), options)
