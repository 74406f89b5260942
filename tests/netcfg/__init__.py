"""Tests of `netcfg/`."""
