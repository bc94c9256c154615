"""A network with its signals and scaling: simulation, the model file and equations."""
