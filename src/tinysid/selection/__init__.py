"""Held-back splits, metrics and stability checks."""
