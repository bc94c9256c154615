"""What a unit can do with its links."""

from enum import IntEnum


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


SQUASHING = (Kind.TANH, Kind.LOGISTIC, Kind.SINE)
UNWEIGHTED = (Kind.PRODUCT, Kind.MEDIAN)
