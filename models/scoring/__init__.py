"""Scores a model on samples whose targets are known."""
