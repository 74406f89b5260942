"""Searching a config's `sweep` section with Optuna."""
