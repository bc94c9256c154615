"""Pruning a candidate as the options ask."""

from tinysid.fitting.candidate import Candidate
from tinysid.fitting.options import Options


def thin(candidate: Candidate, options: Options) -> Candidate:
    return candidate
