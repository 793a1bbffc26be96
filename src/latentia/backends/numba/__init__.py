"""The CPU's kernels, in NumPy and Numba."""
