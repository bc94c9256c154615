"""All that touches Numba's private parts: options, the cache, vector types and calls out of kernels."""
