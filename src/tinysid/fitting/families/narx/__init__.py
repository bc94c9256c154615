"""NARX models: functional-link nets that read past inputs and outputs."""
