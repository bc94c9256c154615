"""What a model stores so that it can go on learning."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from tinysid.model.parts import Part
from tinysid.network.network import Network

MOST_MOVING = 4000  # weights; the covariance of this many takes 128 MB
MOST_DELAY = 1_000_000


class Checkpoint(Part):
    """A live model in mid-stream: the weights that it started from, and its filters' memories (null for NaN)."""

    delay: Annotated[int, Field(ge=0, le=MOST_DELAY)]
    step_size: Annotated[float, Field(ge=0, lt=2)]
    fitted: list[float]
    memory: list[list[float | None]]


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
        fitted = self.checkpoint.fitted if self.checkpoint else self.links
        disturbed = len(self.disturbance) in (0, len(network.outputs))
        if {len(self.drift), len(fitted)} != {len(self.links)} or not disturbed:
            raise ValueError("the size of adaptation does not fit the network")
