"""Tests of `backends/cuda/`."""
