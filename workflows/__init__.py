"""The commands that run many trainings, or none, such as init, evaluate, sweep and report."""
