"""Times and series, whichever kind of file they came from."""
