"""What a model stores so that it can go on learning."""

from tinysid.model.parts import Part
from tinysid.network.network import Network


class Adaptation(Part):
    def check(self, network: Network) -> None:
        """Raise ValueError unless this fits the network."""
