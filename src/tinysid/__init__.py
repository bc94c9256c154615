"""Tiny, sparse neural models of machines."""
