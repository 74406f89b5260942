"""Describes the windows that a series model takes, and the lines that plot its forecasts."""
