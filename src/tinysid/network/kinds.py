"""What a unit can do with its links."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np


class Kind(IntEnum):
    """Kinds up to ABS apply a function to the weighted sum of their links; PRODUCT and MEDIAN ignore weights.

    Any unit may also have bounds that clip its value: a saturation is a LINEAR unit with bounds.
    An INTEGRATOR is a LINEAR unit with a frozen link of weight 1 from its own last value; the start rule holds it.
    """

    INPUT = 0
    CONSTANT = 1
    LINEAR = 2
    INTEGRATOR = 3
    TANH = 4
    LOGISTIC = 5
    SINE = 6
    ABS = 7
    PRODUCT = 8
    MEDIAN = 9

    @property
    def label(self) -> str:
        """The name in model files and in print."""
        return self.name.lower()

    @classmethod
    def labelled(cls, label: str) -> "Kind":
        return cls[label.upper()]


SQUASHING = (Kind.TANH, Kind.LOGISTIC, Kind.SINE)
UNWEIGHTED = (Kind.PRODUCT, Kind.MEDIAN)
KIND_LABELS = tuple(kind.label for kind in Kind if kind != Kind.MEDIAN)


def _among(*kinds: Kind) -> Callable[[Any], Any]:
    """A test of one kind, or of each in an array."""
    return np.isin(list(Kind), kinds).__getitem__


is_source = _among(Kind.INPUT, Kind.CONSTANT)
is_computed = _among(*(kind for kind in Kind if not is_source(kind)))
is_linear = _among(Kind.LINEAR, Kind.INTEGRATOR)
is_nonlinear = _among(*(kind for kind in Kind if is_computed(kind) and not is_linear(kind)))
is_unweighted = _among(*UNWEIGHTED)
has_bounded_range = _among(*SQUASHING)
is_zero_at_zero = _among(*(kind for kind in Kind if is_computed(kind) and kind != Kind.LOGISTIC))
