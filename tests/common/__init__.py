"""Tests of what every folder shares."""
