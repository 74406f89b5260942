"""Tests of `backends/native/`."""
