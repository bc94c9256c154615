"""A model as C, ONNX, an FMU, a CasADi function or a linear system."""
