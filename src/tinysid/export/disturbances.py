"""Telling a model's disturbance states from its plant."""

import numpy as np

from tinysid.arrays import Bools
from tinysid.model.model import Model
from tinysid.network.graph import reached
from tinysid.network.kinds import is_linear


def disturbance_units(model: Model) -> Bools:
    """The inner linear units that start at zero, have no trainable link, and read only each other.

    In a free run they stay at zero; only a correction moves them.
    """
    network = model.network
    of_plant = ~is_linear(network.kinds)
    of_plant[network.outputs] = True
    of_plant[network.target[network.trainable]] = True
    of_plant[network.plan.slots[np.flatnonzero(model.start.state), 0]] = True
    return ~reached(np.flatnonzero(of_plant), network.source, network.target, len(of_plant))
