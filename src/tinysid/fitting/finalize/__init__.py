"""From the chosen network to a model: its observer, adaptation rate, intervals and diagnostics."""
