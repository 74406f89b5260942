"""Trains a network: the loop, run folders, checkpoints and resuming."""
