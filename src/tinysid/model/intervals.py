"""What a model stores so that it can give prediction intervals."""

from tinysid.model.parts import Part
from tinysid.network.network import Network


class Intervals(Part):
    def check(self, network: Network) -> None:
        """Raise ValueError unless this fits the network."""
