"""The GPU backend: CuPy, with kernels that NVRTC compiles for the plan's shapes."""
