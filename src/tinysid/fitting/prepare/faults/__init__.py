"""Sensor faults: a few wrong values can outweigh all the rest of a log in least squares. Start at `screening`."""
