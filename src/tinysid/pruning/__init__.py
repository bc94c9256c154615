"""Removing links from a trained network. Every pruner fills a `Path` of error against size."""
