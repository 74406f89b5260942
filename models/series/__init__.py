"""What a model of a series adds: forecasts, their windows and their lines in a plot."""
