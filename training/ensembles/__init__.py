"""Trains several networks into one model, which predicts their mean."""
