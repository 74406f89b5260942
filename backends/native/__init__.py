"""The CPU backend: Python kernels, compiled by Numba for the plan's shapes."""
