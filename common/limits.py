"""The limits on options that both the command line and the Python API take."""

MAX_THREADS = 1024
MAX_FOLDS = 1000
