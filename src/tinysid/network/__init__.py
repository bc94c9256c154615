"""The ordered network, its builders and its compiled kernels."""
