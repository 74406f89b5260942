"""Layers, losses and solvers lowered to ops; fusion; buffer planning. Names no device."""
