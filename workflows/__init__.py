"""The commands that run many trainings, or none: init, sweep, report and time."""
