"""What a model stores so that it can go on learning."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from tinysid.model.checkpoint import Checkpoint
from tinysid.model.parts import Part
from tinysid.network.network import Network

MOST_MOVING = 4000  # weights; the covariance of this many takes 128 MB


class Adaptation(Part):
    """The links that move, and the variance that each gains in a row.

    `late` scales those variances for a measurement that is late or sparse. `disturbance` is the variance that a
    passing offset of each output gains in a row; it is empty unless the training errors came in runs.
    """

    links: Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(max_length=MOST_MOVING)]
    drift: list[NonNegativeFloat]
    late: Annotated[float, Field(gt=0, le=1)] = 1.0
    disturbance: list[NonNegativeFloat] = Field(default_factory=list)
    checkpoint: Checkpoint | None = None

    def check(self, network: Network) -> None:
        """Raise ValueError unless this fits the network."""
        if len(np.intersect1d(self.links, network.trainable)) != len(self.links):
            raise ValueError("adaptation.links must be different links that are not frozen")
        if len(self.drift) != len(self.links) or len(self.disturbance) not in (0, len(network.outputs)):
            raise ValueError("the size of adaptation does not fit the network")
        if self.checkpoint:
            self.checkpoint.check(network, len(self.links), len(self.disturbance))
