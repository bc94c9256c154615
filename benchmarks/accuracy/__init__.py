"""Compares two versions of tinysid on simulated and measured plants. Only the worker processes import it."""
