"""The CPU backend. Its kernels are written in Python and compiled for the plan's shapes."""
