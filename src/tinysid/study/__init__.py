"""A fair comparison of the pruning methods."""
