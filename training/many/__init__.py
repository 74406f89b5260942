"""Trains many networks side by side: members, folds and trials."""
