"""The kinds of model, each with its own search."""
